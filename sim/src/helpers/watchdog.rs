//! Noticing a run that has stopped inside one poll: a loop or a deadlock that the executor never gets back from.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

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

    fn beats(&self) -> u64 {
        self.beats.load(Ordering::Relaxed)
    }

    pub(crate) fn begin(&self, seed: u64) {
        self.seed.store(seed, Ordering::Relaxed);
        self.beat();
    }

    fn seed(&self) -> u64 {
        self.seed.load(Ordering::Relaxed)
    }
}

pub(crate) fn stuck(patience: Duration) -> String {
    format!("stuck: a task did not reach a suspension point within {patience:?}")
}

/// The heartbeat stopped. Its thread is abandoned, since it cannot be ended.
pub(crate) struct Stuck {
    pub(crate) seed: u64,
}

/// Work on a thread of its own, whose heartbeat is watched.
pub(crate) struct Watchdog<T> {
    thread: Option<JoinHandle<()>>,
    result: Receiver<T>,
    heartbeat: Arc<Heartbeat>,
    patience: Duration,
    beats_seen: u64,
    last_change: Instant,
}

impl<T: Send + 'static> Watchdog<T> {
    pub(crate) fn spawn(patience: Duration, work: impl FnOnce(Arc<Heartbeat>) -> T + Send + 'static) -> Self {
        let heartbeat = Arc::new(Heartbeat::default());
        let (sender, result) = mpsc::channel();
        let thread = Some(thread::spawn({
            let heartbeat = heartbeat.clone();
            move || drop(sender.send(work(heartbeat)))
        }));
        Self { thread, result, heartbeat, patience, beats_seen: 0, last_change: Instant::now() }
    }

    /// How the work ended, or `None` if it is still going after `time`. Its panic is raised again here.
    pub(crate) fn wait(&mut self, time: Duration) -> Option<Result<T, Stuck>> {
        match self.result.recv_timeout(time) {
            Ok(result) => Some(Ok(result)),
            Err(RecvTimeoutError::Timeout) => {
                let beats = self.heartbeat.beats();
                if beats != self.beats_seen {
                    (self.beats_seen, self.last_change) = (beats, Instant::now());
                }
                (self.last_change.elapsed() >= self.patience).then(|| Err(Stuck { seed: self.heartbeat.seed() }))
            }
            Err(RecvTimeoutError::Disconnected) => {
                let thread = self.thread.take().expect("work ends only once");
                std::panic::resume_unwind(thread.join().expect_err("it sends unless it panics"))
            }
        }
    }
}

/// Does `work` under a [`Watchdog`], and waits for its end.
pub(crate) fn supervise<T: Send + 'static>(
    patience: Duration,
    work: impl FnOnce(Arc<Heartbeat>) -> T + Send + 'static,
) -> Result<T, Stuck> {
    let mut watchdog = Watchdog::spawn(patience, work);
    loop {
        if let Some(end) = watchdog.wait(patience) {
            return end;
        }
    }
}
