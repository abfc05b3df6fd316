//! The same work on each of several things, a few at a time.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// The results are in the order of the items. A panic is raised again here.
pub(crate) fn map<T: Sync, R: Send>(items: &[T], jobs: NonZeroUsize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let places = || std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|it| *it < items.len());
    let mut results: Vec<_> = thread::scope(|scope| {
        let worker = || places().map(|place| (place, work(&items[place]))).collect::<Vec<_>>();
        let workers: Vec<_> = (0..jobs.get()).map(|_| scope.spawn(worker)).collect();
        workers.into_iter().flat_map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    });
    results.sort_by_key(|(place, _)| *place);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Whether the system gives this process so many more threads, each with some memory to work in.
#[cfg(feature = "cli")]
pub(crate) fn try_threads(count: usize) -> std::io::Result<()> {
    const ROOM: usize = 4 << 20;
    let gate = std::sync::RwLock::new(());
    thread::scope(|scope| {
        let _closed = gate.write();
        let start = |_| {
            let mut room = Vec::<u8>::new();
            room.try_reserve_exact(ROOM)?;
            thread::Builder::new().spawn_scoped(scope, || drop(gate.read()))?;
            Ok(room)
        };
        (0..count).map(start).collect::<std::io::Result<Vec<_>>>().map(drop)
    })
}

/// For work that spends a third of its time waiting, as a live run does.
pub(crate) fn three_jobs_to_two_cores() -> NonZeroUsize {
    one_job_a_core().saturating_add(one_job_a_core().get().div_ceil(2))
}

pub(crate) fn one_job_a_core() -> NonZeroUsize {
    thread::available_parallelism().unwrap_or(NonZeroUsize::MIN)
}
