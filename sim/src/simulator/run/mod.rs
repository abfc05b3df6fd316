//! One run: steps go into the world, and what is seen goes to the checkers.

mod answer;
mod calls;
mod commands;
mod expect;
mod expect_clients;
mod outside;
mod race;
mod sessions;
mod step_recorder;
mod steps;
mod tasks;
mod turmoil;
mod wind_down;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash, Hasher};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use permitsim_engine::command::Permit;
use permitsim_engine::ports::RuleEvaluator;
use permitsim_engine::review::Asked;
use permitsim_engine::semantics::Semantics;

pub(crate) use race::Field;

use crate::helpers::watchdog::Heartbeat;
use crate::scenario::{Located, Name, Net, Script, Step};
use crate::simulator::coverage::{Counter, FaultCoverage};
use crate::simulator::history::{CallNo, Entry, Line, Names, Observation, RequestNo, SessionNo};
use crate::simulator::invariants::Checkers;
use crate::simulator::ledger::Ledger;
use crate::simulator::world::disk::Handle;
use crate::simulator::world::{Chooser, Executor, TaskNo, World};
use permitsim_checker::{Counts, Excuse, Invariant};

/// What a run needs besides its steps.
pub(crate) struct Setup {
    pub(crate) semantics: Semantics,
    pub(crate) evaluator: Arc<dyn RuleEvaluator>,
    pub(crate) chooser: Box<dyn Chooser>,
    pub(crate) heartbeat: Arc<Heartbeat>,
    pub(crate) detail: Detail,
}

/// How much of a run is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    Findings,
    /// Also its events, as [`Record::lines`].
    Events,
    /// Also its steps, there and as [`Record::transcript`].
    Story,
}

/// All that a run leaves behind. Offsets are those of steps.
#[derive(Default)]
pub(crate) struct Record {
    pub(crate) trace_hash: u64,
    pub(crate) events: u64,
    /// The steps that were taken, the members of races among them.
    pub(crate) steps: u64,
    /// How often the chooser had a say in a race or a power loss.
    pub(crate) choices: u64,
    /// User prompts, before the run was wound down.
    pub(crate) prompts: usize,
    pub(crate) violations: Vec<(Invariant, Option<usize>, String)>,
    pub(crate) mismatches: Vec<(usize, String)>,
    /// Mismatches that an exhaustive search under other semantics has set aside.
    pub(crate) differences: Vec<String>,
    /// A panic, or tasks that never come to rest. The run stopped there.
    pub(crate) failure: Option<String>,
    pub(crate) counts: [Counts; Invariant::ALL.len()],
    /// Each with the offset of its step.
    pub(crate) excuses: Vec<(Option<usize>, Excuse)>,
    /// What is worth saying and fails nothing, such as a schedule entry that made no move.
    pub(crate) warnings: Vec<(usize, String)>,
    /// How often the checker took a rule file's rules on trust from the evaluator.
    pub(crate) evaluated_on_trust: u64,
    pub(crate) census: FaultCoverage,
    /// By request: how many reviews it had.
    pub(crate) reviews: Vec<u32>,
    pub(crate) names: Names,
    pub(crate) lines: Vec<Line>,
    /// Steps that repeat the run, and leave nothing to a chooser.
    pub(crate) transcript: Vec<Located<Step>>,
}

impl Record {
    /// A message for each of these invariants that the run did not break.
    pub(crate) fn missing_violations(&self, foreseen: &[Invariant]) -> Vec<String> {
        let held = foreseen.iter().filter(|foreseen| self.violations.iter().all(|(broken, ..)| broken != *foreseen));
        held.map(|invariant| format!("expected a violation of {invariant}, but it held")).collect()
    }
}

pub(crate) struct Run<'a> {
    script: &'a Script,
    evaluator: Arc<dyn RuleEvaluator>,
    world: World,
    executor: Executor<tasks::Task>,
    turmoil: Option<Box<turmoil::Turmoil>>,
    pub(crate) ledger: Ledger,
    checkers: Checkers,
    counter: Counter,
    hasher: foldhash::quality::FoldHasher<'static>,
    detail: Detail,
    step_recorder: Option<step_recorder::StepRecorder>,
    heartbeat: Arc<Heartbeat>,
    record: Record,
    /// The offset of the step in hand. None while winding down.
    offset: Option<usize>,
    /// Polls since the step began.
    polls: u64,
    /// A spare buffer to swap with the world's log.
    unread: Vec<Entry>,

    sessions: Vec<sessions::Running>,
    /// The latest to have each name.
    session_named: BTreeMap<Name, SessionNo>,
    /// The name in the latest `start` step.
    default_session: Option<Name>,
    /// Those whose memory may have changed since the last rest.
    stirred: Vec<SessionNo>,
    request_tasks: Vec<TaskNo>,
    request_named: BTreeMap<Name, RequestNo>,
    /// Of the commands that are running.
    permits: BTreeMap<RequestNo, Box<Permit>>,
    calls: Vec<calls::Registered>,
    call_named: BTreeMap<Name, CallNo>,
    /// The locks that `lock` steps hold, by path.
    locks: BTreeMap<String, Handle>,
    /// Since an expectation last looked.
    warnings: Vec<String>,
    notices: Vec<String>,
}

impl<'a> Run<'a> {
    /// Takes the script's steps.
    pub(crate) fn script(script: &'a Script, setup: Setup) -> Record {
        Self::perform(script, setup, |run| script.steps.iter().for_each(|step| run.step(step)))
    }

    /// Lets `drive` take steps, then winds the run down. A panic becomes the record's failure.
    pub(crate) fn perform(script: &'a Script, setup: Setup, drive: impl FnOnce(&mut Self)) -> Record {
        let mut run = Self::new(script, setup);
        let performed = panic::catch_unwind(AssertUnwindSafe(|| {
            drive(&mut run);
            run.wind_down();
        }));
        let read = panic::catch_unwind(AssertUnwindSafe(|| run.read_log()));
        run.close_step();
        let mut record = std::mem::take(&mut run.record);
        record.transcript = run.step_recorder.take().unwrap_or_default().steps;
        record.trace_hash = run.hasher.finish();
        record.counts = run.checkers.counts();
        record.census = std::mem::take(&mut run.counter).finish(run.checkers.failed_commit_cases());
        record.reviews = run.ledger.requests.iter().map(|facts| facts.reviews).collect();
        record.names = std::mem::take(&mut run.ledger.names);
        let dropped = panic::catch_unwind(AssertUnwindSafe(|| run.tear_down()));
        if let Err(payload) = performed.and(read).and(dropped) {
            let message =
                payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
            record.failure = Some(format!("panic: {}", message.unwrap_or("no message")));
        }
        record
    }

    fn new(script: &'a Script, Setup { semantics, evaluator, chooser, heartbeat, detail }: Setup) -> Self {
        let world = World::new(script, evaluator.clone(), chooser);
        Self {
            script,
            turmoil: (script.net == Net::Turmoil).then(|| Box::new(turmoil::Turmoil::new(&world))),
            world,
            evaluator,
            executor: Executor::new(),
            ledger: Ledger::new(script, semantics),
            checkers: Checkers::default(),
            counter: Counter::default(),
            hasher: foldhash::quality::FixedState::with_seed(0).build_hasher(),
            detail,
            step_recorder: (detail == Detail::Story).then(Default::default),
            heartbeat,
            record: Record::default(),
            offset: None,
            polls: 0,
            unread: Vec::new(),
            sessions: Vec::new(),
            session_named: BTreeMap::new(),
            default_session: None,
            stirred: Vec::new(),
            request_tasks: Vec::new(),
            request_named: BTreeMap::new(),
            permits: BTreeMap::new(),
            calls: Vec::new(),
            call_named: BTreeMap::new(),
            locks: BTreeMap::new(),
            warnings: Vec::new(),
            notices: Vec::new(),
        }
    }

    /// Takes a step, and runs until nothing can move.
    pub(crate) fn step(&mut self, step: &Located<Step>) {
        match &step.value {
            Step::Race(race) => {
                for left_out in self.step_in_any_order(Field::of(race), step.offset) {
                    self.blame_if_unfit(&race.steps[left_out]);
                }
            }
            _ if !self.open_step(step.offset) => {}
            Step::Expect(expect) => self.expect(expect, step),
            _ => {
                let take = |run: &mut Self| {
                    if let Err(why) = run.try_step(step, steps::Pace::Alone) {
                        run.cannot_take(step, &why);
                    }
                    run.run_tasks();
                };
                // While time passes the network moves, which it cannot do from inside a host.
                if let Step::Advance(_) = step.value {
                    take(self)
                } else {
                    self.on_host(take)
                }
                self.settle();
                self.rest();
            }
        }
    }

    /// Runs a race until nothing can move. Returns the members that never got their chance.
    pub(crate) fn step_in_any_order(&mut self, field: Field<'_>, offset: usize) -> Vec<usize> {
        if !self.open_step(offset) {
            return Vec::new();
        }
        let left_out = self.race(field);
        self.rest();
        left_out
    }

    pub(crate) fn cannot_take(&mut self, step: &Step, why: &str) {
        if !matches!(step, Step::Answer(reply) if reply.optional) {
            let kind: &str = step.into();
            self.mismatch(format!("this `{kind}` cannot be taken: {why}"));
        }
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.record.failure.is_some()
    }

    /// Says whether the run can go on.
    fn open_step(&mut self, offset: usize) -> bool {
        self.close_step();
        (self.offset, self.polls) = (Some(offset), 0);
        self.heartbeat.beat();
        self.record.failure.is_none()
    }

    fn close_step(&mut self) {
        if let Some(step_recorder) = &mut self.step_recorder {
            step_recorder.close(self.world.lock().faults.take_improvised());
        }
    }

    /// The same, but a step that cannot be taken is no mismatch.
    pub(crate) fn step_if_possible(&mut self, step: &Located<Step>) {
        match self.obstacle(step) {
            Some(why) => self.narrate(|| Line::Skipped { step: step.value.clone(), why: why.to_owned() }),
            None => self.step(step),
        }
    }

    fn rest(&mut self) {
        for place in 0..self.stirred.len() {
            self.look_into_memory(self.stirred[place], false);
        }
        self.stirred.clear();
        self.observe(Observation::Idle);
    }

    fn observe(&mut self, what: Observation) {
        self.world.observe(what);
        self.read_log();
    }

    /// Hands what the world has logged to the checkers.
    fn read_log(&mut self) {
        std::mem::swap(&mut self.world.lock().log, &mut self.unread);
        let Self { record, ledger, detail, offset, .. } = self;
        for entry in self.unread.drain(..) {
            entry.hash(&mut self.hasher);
            record.events += 1;
            match &entry.what {
                Observation::Asked { by: Asked::User, .. } if offset.is_some() => record.prompts += 1,
                Observation::Warned { text, .. } => self.warnings.push(text.clone()),
                Observation::Told { text, .. } => self.notices.push(text.clone()),
                _ => {}
            }
            ledger.record(&entry);
            self.counter.observe(&entry, ledger);
            let known = record.violations.len();
            self.checkers.observe(&entry, ledger, |invariant, how| record.violations.push((invariant, *offset, how)));
            if *detail != Detail::Findings {
                record.lines.push(Line::Seen(entry));
                record.lines.extend((known..record.violations.len()).map(Line::Violation));
            }
        }
    }

    fn narrate(&mut self, line: impl FnOnce() -> Line) {
        if self.detail == Detail::Story {
            self.record.lines.push(line());
        }
    }

    fn mismatch(&mut self, what: String) {
        let index = self.record.mismatches.len();
        self.record.mismatches.push((self.offset.unwrap_or(0), what));
        self.narrate(|| Line::Mismatch(index));
    }

    /// Tasks refer to the world and the world to tasks, so what is left has to be dropped by hand.
    fn tear_down(self) {
        let world = self.world.clone();
        world.lock().cut_off = true;
        drop(self);
        let spawned = std::mem::take(&mut world.lock().spawned);
        drop(spawned);
    }
}
