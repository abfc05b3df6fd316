//! The ports of a real Unix machine, on tokio.

#![allow(clippy::disallowed_methods, clippy::disallowed_types, reason = "this is where the engine meets the world")]

mod fs;
mod net;

use std::time::Duration;

use tokio::runtime::Handle;
use tokio::time::Instant;

use super::{BoxFuture, Clock, Ids, Spawn};

/// The system's clock, files, network, tasks and randomness.
#[derive(Debug)]
pub struct System {
    runtime: Handle,
    origin: Instant,
}

impl System {
    /// Uses the tokio runtime that the caller runs on, which must have its timer enabled, and for a proxy its I/O.
    ///
    /// # Panics
    /// Outside a tokio runtime.
    pub fn current() -> Self {
        Self { runtime: Handle::current(), origin: Instant::now() }
    }
}

impl Clock for System {
    fn now(&self) -> Duration {
        self.origin.elapsed()
    }

    fn sleep_until(&self, deadline: Duration) -> BoxFuture<'_, ()> {
        Box::pin(tokio::time::sleep(deadline.saturating_sub(self.now())))
    }
}

impl Spawn for System {
    fn spawn(&self, _name: &'static str, task: BoxFuture<'static, ()>) {
        self.runtime.spawn(task);
    }
}

impl Ids for System {
    fn fresh(&self) -> u128 {
        uuid::Uuid::new_v4().as_u128()
    }
}
