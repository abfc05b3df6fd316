//! A hash of the state that a run is in, made from its events.
//!
//! The engine's memory cannot be looked into, so two states count as one if all that led to them was the same, but for
//! orders and details that neither the checker nor a task can tell apart. Three [`Order`]s keep the orders that do
//! matter. What a task has only looked at counts for as long as the task lives.

use std::sync::Arc;

use permitsim_checker::history::{
    Actor, CallEvent, Cause, Entry, Event, Op, PortResult, RequestEvent, RequestNo, Response, Role, SessionEvent,
    SessionNo, WorldEvent,
};

use crate::helpers::hash;
use crate::scenario::{Errno, Step};
use crate::simulator::world::{Runnable, Seen};

/// The events that have touched one thing. Writes keep their order. Reads keep only their place among the writes.
#[derive(Clone, Copy, Default, Hash)]
struct Order {
    writes: u64,
    reads: u64,
}

impl Order {
    fn write(&mut self, event: u64) {
        *self = Self { writes: hash((*self, event)), reads: 0 };
    }

    fn read(&mut self, event: u64) {
        self.reads = self.reads.wrapping_add(event);
    }
}

/// What an event touches.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    /// Only the task that looked at the disk.
    Task,
    /// It changes the disk or fails, and no rule file looks different for that.
    Disk,
    /// It changes what a rule file holds, or what a power loss would leave of one.
    Files,
    /// One request goes its way, and changes nothing for another. When it did so counts until it ends.
    Request,
    /// A request is allowed while a rule is being saved. The checker judges that once the commit has ended.
    EarlyAllow,
    /// It opens an approval, or changes who has one.
    Approvals,
    /// A commit acts in memory, or ends. That is judged by the rule files as they stand.
    Memory,
    Everything,
}

/// A task that has not ended, and all that it has done and seen.
struct LiveTask {
    actor: Actor,
    past: u64,
}

struct Request {
    name: Arc<str>,
    session: SessionNo,
    is_owner: bool,
}

#[derive(Default)]
pub(super) struct Fingerprint {
    approvals: Order,
    files: Order,
    disk: Order,
    /// The sum of what lasts and has no order: the steps that have been taken, and how each request has fared.
    facts: u64,
    tasks: Vec<LiveTask>,
    requests: Vec<Request>,
    /// Their names.
    sessions: Vec<Arc<str>>,
    traps: u64,
    /// In the move whose events come next.
    has_synced_a_folder: bool,
    /// The move that has been chosen, until something shows what it did.
    silent_move: Option<Runnable>,
    /// Requests can also meet in a call, which takes the first refusal, and on turmoil at the sockets.
    requests_meet: bool,
}

impl Fingerprint {
    /// Call [`Self::end_move`] first, unless a move is under way.
    pub(super) fn state(&self) -> u64 {
        self.state_with(|_| true)
    }

    /// The state with only the tasks that are `kept`.
    pub(super) fn state_with(&self, kept: impl Fn(Actor) -> bool) -> u64 {
        let tasks = self.tasks.iter().filter(|task| kept(task.actor)).map(|task| hash((task.actor, task.past)));
        hash((self.approvals, self.files, self.disk, self.facts, tasks.fold(0, u64::wrapping_add), self.traps))
    }

    /// Whether a task is known to die with the latest session of this name.
    pub(super) fn dies_with(&self, actor: Actor, name: &str) -> bool {
        let session = self.sessions.iter().rposition(|known| &**known == name).map(|place| SessionNo(place as u32));
        session.is_some() && session == session_of(actor, &self.requests)
    }

    /// The part of the state that one task can know of: its own past, the approvals and the rule files.
    pub(super) fn view_of(&self, actor: Actor) -> u64 {
        let past = self.tasks.iter().find(|task| task.actor == actor).map(|task| task.past);
        hash((actor, past, self.approvals.writes, self.files.writes))
    }

    pub(super) fn request_named(&self, name: &str) -> Option<Actor> {
        let place = self.requests.iter().rposition(|request| &*request.name == name)?;
        Some(Actor::Request(RequestNo(place as u32)))
    }

    /// Whether it may move again.
    pub(super) fn is_alive(&self, runnable: Runnable) -> bool {
        matches!(runnable, Runnable::Task(actor) if self.tasks.iter().any(|task| task.actor == actor))
    }

    pub(super) fn begin_move(&mut self, runnable: Runnable) {
        self.silent_move = Some(runnable);
        match runnable {
            Runnable::Task(actor) => self.remember(actor, 0),
            Runnable::Member(_) => self.add_fact(hash(runnable)),
            Runnable::OptionalFault(_) => {}
        }
    }

    /// A move that logged nothing may have done anything.
    pub(super) fn end_move(&mut self) {
        if let Some(runnable) = self.silent_move.take() {
            self.touch(Reach::Everything, hash(runnable));
        }
    }

    pub(super) fn see(&mut self, seen: &Seen<'_>) {
        match seen {
            Seen::Events(entries) => {
                entries.iter().for_each(|entry| self.see_event(entry));
                self.has_synced_a_folder = false;
            }
            Seen::FolderSynced => self.has_synced_a_folder = true,
            // These only let a task go on, and its own events show when it did.
            Seen::Step(Step::Answer(_) | Step::Release(_)) => self.silent_move = None,
            Seen::Step(_) => {}
            Seen::Returned(actor, value) => self.remember(*actor, value()),
            Seen::Traps(traps) => self.traps = traps(),
            Seen::DiskAfterPowerLoss(disk) => self.disk = Order { writes: disk(), reads: 0 },
        }
    }

    fn see_event(&mut self, entry: &Entry) {
        if matches!(entry.event, Event::World(WorldEvent::Idle)) {
            self.end_move();
        }
        self.silent_move = None;
        let (event, reach) = (hash((entry.at, entry.actor, essence(&entry.event))), self.reach(entry));
        self.touch(reach, event);
        let actor =
            if let Event::Requested { request, .. } = entry.event { Actor::Request(request) } else { entry.actor };
        if actor != Actor::Scenario {
            self.remember(actor, if reach == Reach::Request { hash((event, self.approvals.writes)) } else { event });
        }
        match &entry.event {
            Event::Requested { name, session, .. } => {
                self.requests.push(Request { name: name.clone(), session: *session, is_owner: false });
                self.add_fact(event);
            }
            // What the checker makes of an edit depends on how far each commit and load had come, and it remembers that.
            Event::World(
                WorldEvent::File { cause: Cause::Edit | Cause::Replacement, .. } | WorldEvent::LateAppend { .. },
            ) => {
                self.files.write(self.state_with(|actor| matches!(actor, Actor::Commit(_) | Actor::Start(_))));
            }
            Event::Loading { name, .. } => self.sessions.push(name.clone()),
            Event::Sent { .. } | Event::CallBegan { .. } => self.requests_meet = true,
            Event::Request(request, RequestEvent::RoleAssigned { role, .. }) => {
                self.requests[*request].is_owner = *role == Role::Owner;
                self.add_fact(event);
            }
            Event::Request(request, RequestEvent::Verdict(_) | RequestEvent::Drop { .. }) => {
                self.tasks.retain(|task| task.actor != Actor::Request(*request));
                self.add_fact(event);
            }
            Event::Request(request, RequestEvent::CommitEnded) => {
                self.tasks.retain(|task| task.actor != Actor::Commit(*request));
            }
            Event::Session(session, SessionEvent::Start { .. }) => {
                self.tasks.retain(|task| task.actor != Actor::Start(*session));
            }
            Event::Session(session, SessionEvent::Crash) => {
                self.tasks.retain(|task| session_of(task.actor, &self.requests) != Some(*session));
            }
            _ => {}
        }
    }

    fn add_fact(&mut self, fact: u64) {
        self.facts = self.facts.wrapping_add(fact);
    }

    fn remember(&mut self, actor: Actor, what: u64) {
        match self.tasks.iter_mut().find(|task| task.actor == actor) {
            Some(task) => task.past = hash((task.past, what)),
            None => self.tasks.push(LiveTask { actor, past: what }),
        }
    }

    fn touch(&mut self, reach: Reach, event: u64) {
        let Self { approvals, files, disk, .. } = self;
        match reach {
            Reach::Task | Reach::Request => {}
            Reach::Disk => disk.write(event),
            Reach::Files => [files, disk].into_iter().for_each(|order| order.write(event)),
            Reach::EarlyAllow => [approvals, files].into_iter().for_each(|order| order.read(event)),
            Reach::Approvals => approvals.write(event),
            Reach::Memory => {
                files.read(event);
                approvals.write(event);
            }
            Reach::Everything => [approvals, files, disk].into_iter().for_each(|order| order.write(event)),
        }
    }

    /// An event that is not named here keeps its order with all others, which is always safe.
    fn reach(&self, entry: &Entry) -> Reach {
        use RequestEvent::{Drop, LookingUp, Prompt, Queued, Reported, RoleAssigned, Shown, Verdict};
        use WorldEvent::{Attributes, Contended, Durable, File, Parked, Port, Synced};
        let is_saving = || self.tasks.iter().any(|task| matches!(task.actor, Actor::Commit(_)));
        match (entry.actor, &entry.event) {
            (Actor::Commit(_) | Actor::Start(_), Event::World(event)) => match event {
                Port { op: Op::SyncDir, result: PortResult::Done, .. } if !self.has_synced_a_folder => Reach::Task,
                Port { op, result, .. } => reach_of_call(*op, *result),
                Contended { .. } => Reach::Task,
                Parked { .. } => Reach::Disk,
                File { cause: Cause::Engine, .. } | Attributes { .. } | Synced { .. } | Durable { .. } => Reach::Files,
                _ => Reach::Everything,
            },
            (Actor::Commit(_), Event::Request(..) | Event::Session(..)) => Reach::Memory,
            _ if self.requests_meet => Reach::Everything,
            (Actor::Scenario, Event::Requested { .. })
            | (Actor::Request(_), Event::World(Port { op: Op::Lookup, .. })) => Reach::Request,
            (Actor::Request(_), Event::Request(request, event)) => match event {
                RoleAssigned { role: Role::Owner, .. } | Queued | Prompt { .. } | Shown(_) => Reach::Approvals,
                Drop { .. } if self.requests[*request].is_owner => Reach::Approvals,
                Verdict(Response { allowed: true, .. }) if is_saving() => Reach::EarlyAllow,
                RoleAssigned { .. } | LookingUp | Drop { .. } | Verdict(_) | Reported { .. } => Reach::Request,
                _ => Reach::Everything,
            },
            _ => Reach::Everything,
        }
    }
}

fn session_of(actor: Actor, requests: &[Request]) -> Option<SessionNo> {
    match actor {
        Actor::Request(request) | Actor::Commit(request) => Some(requests[request.0 as usize].session),
        Actor::Start(session) => Some(session),
        _ => None,
    }
}

fn reach_of_call(op: Op, result: PortResult) -> Reach {
    match (op, result) {
        _ if result.fails_a_commit(op) => Reach::Disk,
        (Op::CreateDir, PortResult::Failed(_))
        | (Op::List | Op::Open | Op::Read | Op::Stat | Op::Resolve | Op::Lock | Op::Recheck, _) => Reach::Task,
        (Op::CreateDir | Op::Create | Op::Write | Op::Sync | Op::Remove | Op::SyncDir, _) => Reach::Disk,
        (Op::Rename, _) => Reach::Files,
        (Op::Lookup, _) => Reach::Everything,
    }
}

/// The hash of an event, without which of the usual errors a call met, the texts that would name it, and the way in
/// which a request was given up. If the engine does tell those apart, its other events show that.
fn essence(event: &Event) -> u64 {
    let is_usual = |code: &i32| Errno::FAILURES.iter().any(|errno| errno.code() == *code);
    match event {
        Event::World(WorldEvent::Port { op, target, result: PortResult::Failed(code) }) if is_usual(code) => {
            hash(("failed", op, target))
        }
        // What it left is in the disk's own hash. The checker asks only whether it kept everything.
        Event::World(WorldEvent::PowerLoss { kept, lost }) => hash(("power", lost.is_empty() && !kept.is_empty())),
        Event::Session(session, SessionEvent::Warning { .. }) => hash(("warning", session)),
        Event::Session(session, SessionEvent::Notice { .. }) => hash(("notice", session)),
        Event::Session(session, SessionEvent::Start { refused, .. }) => hash(("start", session, refused)),
        Event::Call(call, CallEvent::Finish { rejection, host }) => hash(("finish", call, rejection.is_some(), host)),
        Event::Request(request, RequestEvent::Verdict(Response { allowed, sandboxed, reason, why, text: _ })) => {
            hash(("verdict", request, allowed, sandboxed, reason, why))
        }
        Event::Request(request, RequestEvent::Drop { .. }) => hash(("drop", request)),
        other => hash(other),
    }
}
