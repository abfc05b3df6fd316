//! Noticing a run that has stopped inside one poll: a loop or a deadlock that the executor never gets back from.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

/// Longer than the evaluation of any rule file may take, which is the slowest thing that one poll can do.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// A sign of life from one thread, and the seed that it is on.
#[derive(Default)]
// Each on a cache line of its own, or workers would slow each other down.
#[repr(align(128))]
pub(crate) struct Heartbeat {
    beats: AtomicU64,
    seed: AtomicU64,
}

impl Heartbeat {
    pub(crate) fn beat(&self) {
        self.beats.store(self.beats() + 1, Ordering::Relaxed);
    }

    pub(crate) fn beats(&self) -> u64 {
        self.beats.load(Ordering::Relaxed)
    }

    pub(crate) fn begin(&self, seed: u64) {
        self.seed.store(seed, Ordering::Relaxed);
        self.beat();
    }

    pub(crate) fn seed(&self) -> u64 {
        self.seed.load(Ordering::Relaxed)
    }
}

pub(crate) fn stuck(patience: Duration) -> String {
    format!("stuck: a task did not reach a suspension point within {patience:?}")
}

/// Does `work` on a thread of its own. If its heartbeat stops, the thread is abandoned and its seed is returned.
pub(crate) fn supervise<T: Send + 'static>(
    patience: Duration,
    work: impl FnOnce(Arc<Heartbeat>) -> T + Send + 'static,
) -> Result<T, u64> {
    let heartbeat = Arc::new(Heartbeat::default());
    let (sender, receiver) = mpsc::channel();
    let worker = std::thread::spawn({
        let heartbeat = heartbeat.clone();
        move || drop(sender.send(work(heartbeat)))
    });
    let mut beats = 0;
    loop {
        match receiver.recv_timeout(patience) {
            Ok(result) => return Ok(result),
            Err(RecvTimeoutError::Timeout) if heartbeat.beats() == beats => return Err(heartbeat.seed()),
            Err(RecvTimeoutError::Timeout) => beats = heartbeat.beats(),
            Err(RecvTimeoutError::Disconnected) => {
                std::panic::resume_unwind(worker.join().expect_err("it sends unless it panics"))
            }
        }
    }
}
