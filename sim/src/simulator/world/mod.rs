//! The simulated machine: clock, disk, name lookup and reviewers, behind the engine's ports.
//!
//! All of it sits behind one mutex. Never drop an engine future while holding it: its guards call back in.

mod chooser;
mod clock;
pub(crate) mod disk;
mod executor;
mod files;
mod machine;
pub(crate) mod net;
mod rechecks;
mod reviewers;
mod watcher;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, MutexGuard};

pub(crate) use chooser::{Chooser, Draw, Runnable, Seeded, Seen};
pub(crate) use disk::PortCall;
pub(crate) use executor::{Executor, TaskNo};
pub(crate) use machine::Machine;
use permitsim_checker::history::{Actor, Cause, Entry, Event, RequestEvent, RequestNo, SessionNo, WorldEvent};
use permitsim_engine::RequestId;
use permitsim_engine::network::Host;
use permitsim_engine::ports::{BoxFuture, RuleEvaluator};

use crate::helpers::Lock;
use crate::scenario::Script;

#[derive(Clone)]
pub(crate) struct World(Arc<Lock<WorldState>>);

pub(crate) struct WorldState {
    pub(crate) clock: clock::Timers,
    pub(crate) disk: disk::Disk,
    pub(crate) reviewers: reviewers::SimReviewers,
    pub(crate) faults: disk::FaultInjector,
    pub(crate) chooser: Box<dyn Chooser>,
    /// Names that do not resolve to the usual public address.
    pub(crate) addresses: BTreeMap<Host, Vec<IpAddr>>,
    /// Whoever is being polled or dropped.
    pub(crate) actor: Actor,
    /// Set while a crashed process's tasks are dropped: what their guards do, nobody sees.
    pub(crate) cut_off: bool,
    /// Not yet read by the checker.
    pub(crate) log: Vec<Entry>,
    /// Not yet taken up by the executor.
    pub(crate) spawned: Vec<(Actor, SessionNo, BoxFuture<'static, ()>)>,
    watcher: watcher::RuleFileWatcher,
    rechecks: BTreeMap<SessionNo, rechecks::Rechecks>,
    requests: u32,
    /// Whom the engine's ids have stood for.
    request_ids: BTreeMap<(SessionNo, RequestId), RequestNo>,
    ids: u128,
}

impl World {
    pub(crate) fn new(script: &Script, evaluator: Arc<dyn RuleEvaluator>, chooser: Box<dyn Chooser>) -> Self {
        Self(Arc::new(Lock::new(WorldState {
            clock: clock::Timers::default(),
            disk: disk::Disk::new(&script.home().to_string_lossy(), script.sector),
            reviewers: reviewers::SimReviewers::new(script.hooks),
            faults: disk::FaultInjector::default(),
            chooser,
            addresses: BTreeMap::new(),
            actor: Actor::Scenario,
            cut_off: false,
            log: Vec::new(),
            spawned: Vec::new(),
            watcher: watcher::RuleFileWatcher::new(script, evaluator),
            rechecks: BTreeMap::new(),
            requests: 0,
            request_ids: BTreeMap::new(),
            ids: 0,
        })))
    }

    /// A panic in the engine is reported and the world then torn down, so poison is no reason to stop.
    pub(crate) fn lock(&self) -> MutexGuard<'_, WorldState> {
        self.0.lock()
    }

    pub(crate) fn observe(&self, event: Event) {
        self.lock().observe(event);
    }

    /// Logs an event of the request that is moving, if one is.
    fn observe_of_request(&self, event: RequestEvent) {
        let mut state = self.lock();
        if let Some(request) = state.actor.request() {
            state.observe(Event::Request(request, event));
        }
    }
}

impl WorldState {
    pub(crate) fn observe(&mut self, event: Event) {
        if !self.cut_off {
            self.log.push(Entry { at: self.clock.now(), actor: self.actor, event });
        }
    }

    pub(crate) fn show_traps(&mut self) {
        self.chooser.see(Seen::Traps(&|| self.faults.hash_of_traps()));
    }

    /// An event that names this id comes from the request that is moving.
    fn identify(&mut self, session: SessionNo, id: RequestId) {
        if let Some(request) = self.actor.request().filter(|_| !self.cut_off) {
            assert_eq!(*self.request_ids.entry((session, id)).or_insert(request), request, "two requests go by {id:?}");
        }
    }

    /// Gives out the next number for a request. Its `Requested` must be the next one in the log.
    pub(crate) fn number_request(&mut self) -> RequestNo {
        self.requests += 1;
        RequestNo(self.requests - 1)
    }

    /// Somebody writes to the file that a commit has just replaced.
    pub(crate) fn append_late(&mut self, text: &str) {
        self.disk.append_late(text.as_bytes());
        let lines = Arc::new(self.watcher.read("rules", text.as_bytes()));
        self.observe(Event::World(WorldEvent::LateAppend { lines }));
    }

    /// Logs how the rule files have changed since the last look.
    pub(crate) fn watch_files(&mut self, cause: Cause) {
        if self.disk.take_changed() {
            let (at, actor) = (self.clock.now(), self.actor);
            self.watcher
                .look(&self.disk, cause, |event| self.log.push(Entry { at, actor, event: Event::World(event) }));
        }
    }
}
