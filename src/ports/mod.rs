//! Everything that the engine needs from the world.
//!
//! The engine reads no clock, opens no file and starts no task except through these traits, so the same code runs
//! live and in simulation. [`real`] has the implementations for real programs.

mod evaluator;
mod fs;
mod net;
#[cfg(feature = "tokio")]
pub mod real;

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

pub use evaluator::RuleEvaluator;
pub use fs::{File, FileId, FileKind, Fs, IoFuture, Metadata, Presence};
pub use net::{Listener, Net, Resettable, Stream};

use crate::event::Event;
use crate::review::{Answer, HookVerdict, Review};

/// What an asynchronous port call returns.
pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Monotonic time.
pub trait Clock: Send + Sync {
    /// The time since some fixed moment.
    fn now(&self) -> Duration;

    /// Waits until [`Clock::now`] has reached `deadline`.
    fn sleep_until(&self, deadline: Duration) -> BoxFuture<'_, ()>;
}

/// Starts work that must outlive its caller.
pub trait Spawn: Send + Sync {
    /// Runs `task` to its end, in the background. `name` says what kind of task it is.
    fn spawn(&self, name: &'static str, task: BoxFuture<'static, ()>);
}

/// Fresh identifiers.
pub trait Ids: Send + Sync {
    /// A number that no process using the same disk has had or will have. The proxy's passwords are such numbers, so
    /// outside a simulation they must be unpredictable.
    fn fresh(&self) -> u128;
}

/// Whoever can answer a request. Dropping one of these futures withdraws its question: a later answer goes nowhere.
pub trait Reviewer: Send + Sync {
    /// Runs the permission hooks, which come first. `None` passes the review on.
    fn hook<'a>(&'a self, _review: &'a Review) -> BoxFuture<'a, Option<HookVerdict>> {
        Box::pin(async { None })
    }

    /// Asks Guardian, the automatic reviewer, in turns that use it.
    fn guardian<'a>(&'a self, _review: &'a Review) -> BoxFuture<'a, Answer> {
        Box::pin(async { Answer::Lost })
    }

    /// Asks the user.
    fn user<'a>(&'a self, review: &'a Review) -> BoxFuture<'a, Answer>;
}

/// Hears what the engine does. It is also called while futures are dropped, so it must not block or panic.
pub trait EventSink: Send + Sync {
    /// Takes one event.
    fn emit(&self, event: Event);
}

impl<F: Fn(Event) + Send + Sync> EventSink for F {
    fn emit(&self, event: Event) {
        self(event);
    }
}

/// One of each port.
#[derive(Clone)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each field is described by its trait")]
pub struct Ports {
    pub clock: Arc<dyn Clock>,
    pub fs: Arc<dyn Fs>,
    pub net: Arc<dyn Net>,
    pub spawn: Arc<dyn Spawn>,
    pub ids: Arc<dyn Ids>,
    pub reviewer: Arc<dyn Reviewer>,
    pub evaluator: Arc<dyn RuleEvaluator>,
    pub events: Arc<dyn EventSink>,
}

impl Ports {
    /// Takes the machine's five ports from `system`. Rule files may hold literal calls only, and events are
    /// discarded, until [`Ports::evaluator`] and [`Ports::events`] are replaced.
    pub fn new<S>(system: Arc<S>, reviewer: Arc<dyn Reviewer>) -> Self
    where
        S: Clock + Fs + Net + Spawn + Ids + 'static,
    {
        Self {
            clock: system.clone(),
            fs: system.clone(),
            net: system.clone(),
            spawn: system.clone(),
            ids: system,
            reviewer,
            evaluator: Arc::new(crate::rules::LiteralEvaluator),
            events: Arc::new(|_| ()),
        }
    }
}

/// Runs `work`, unless the clock reaches `deadline` first. Work that is ready wins the tie.
pub(crate) async fn before<T>(clock: &dyn Clock, deadline: Duration, work: impl Future<Output = T>) -> Option<T> {
    let expiry = async {
        clock.sleep_until(deadline).await;
        None
    };
    futures_lite::future::or(async { Some(work.await) }, expiry).await
}
