//! The ports of a real Unix machine, on tokio.

#![allow(clippy::disallowed_methods, clippy::disallowed_types, reason = "this is where the engine meets the world")]

mod fs;

use std::net::IpAddr;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::time::Instant;

use super::{BoxFuture, Clock, Ids, IoFuture, Net, Spawn};
use crate::network::Host;

/// The system's clock, files, name lookup, tasks and randomness.
#[derive(Debug)]
pub struct System {
    runtime: Handle,
    origin: Instant,
}

impl System {
    /// Uses the tokio runtime that the caller runs on, which must have its timer enabled.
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

impl Net for System {
    fn lookup<'a>(&'a self, name: &'a Host) -> IoFuture<'a, Vec<IpAddr>> {
        Box::pin(async { Ok(tokio::net::lookup_host((name.as_str(), 0)).await?.map(|found| found.ip()).collect()) })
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
