//! The models. Each is one race, and panics if an interleaving of it ends wrongly. One that leaves a thread waiting for
//! ever is reported by loom as a deadlock.

mod machine;
mod pending;
mod session;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use loom::thread::{Builder, JoinHandle};
pub use pending::*;
pub use session::*;

/// In words. Loom's default is too small for an unoptimized commit.
const STACK: usize = 1 << 15;

/// Runs `model` in every interleaving with at most that many preemptions, and says how many there were.
pub fn explore(model: fn(), preemptions: usize) -> u64 {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    // Variables in the environment can set these, and each ends a search early with a silent pass.
    (builder.max_duration, builder.max_permutations, builder.checkpoint_file) = (None, None, None);
    let count = Arc::new(AtomicU64::new(0));
    let counter = count.clone();
    builder.check(move || {
        counter.fetch_add(1, Ordering::Relaxed);
        join(spawn(model));
    });
    count.load(Ordering::Relaxed)
}

fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    Builder::new().stack_size(STACK).spawn(work).expect("loom's threads always start")
}

fn join<T>(thread: JoinHandle<T>) -> T {
    thread.join().expect("a panic ends the whole model")
}

/// Runs the two on a thread each.
fn race<A: Send + 'static, B>(one: impl FnOnce() -> A + Send + 'static, other: impl FnOnce() -> B) -> (A, B) {
    let thread = spawn(one);
    let other = other();
    (join(thread), other)
}
