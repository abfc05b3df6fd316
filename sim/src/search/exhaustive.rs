//! Exhaustive search: every step of a scenario runs as a race, into which a fault, a cancellation or a crash may come.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use permitsim_engine::ports::RuleEvaluator;
use permitsim_engine::semantics::Semantics;

use super::enumerator::{Enumerator, Interruption, Path};
use super::frontier::{Frontier, Full, Reduced};
use super::space::{NextRun, SearchSpace};
use super::{Bounds, Exploration, Explore, Outcomes, Reduction, ScenarioId};
use crate::helpers::watchdog::Heartbeat;
use crate::helpers::{Lock, hash};
use crate::scenario::{InSession, Located, PowerLoss, Scenario, Script, Span, Step};
use crate::simulator::run::{Detail, RaceSteps, Record, Run, Setup};

/// A shorter run is finished even if the search is to stop.
const LONG_RUN: Duration = Duration::from_secs(1);

pub(super) struct Exhaustive {
    scenario: Scenario,
    bounds: Bounds,
    semantics: Semantics,
    evaluator: Arc<dyn RuleEvaluator>,
    optional_faults: Vec<Located<Step>>,
    /// What each of them does.
    interruptions: Arc<[Interruption]>,
    frontier: Lock<Box<dyn Frontier>>,
    endings: Lock<BTreeSet<u64>>,
    deadline: Option<Instant>,
    interrupt: Arc<AtomicBool>,
}

impl Exhaustive {
    pub(super) fn new(scenario: &Scenario, bounds: Bounds, explore: &Explore) -> Self {
        let mut optional_faults = vec![Step::PowerLoss(PowerLoss::default())];
        for step in scenario.script.steps.iter().flat_map(|step| step.members()) {
            match step {
                Step::Start(start) => {
                    let crash = Step::Crash(InSession { session: Some(start.name()) });
                    optional_faults.extend(Some(crash).filter(|crash| !optional_faults.contains(crash)));
                }
                Step::Call(call) => {
                    optional_faults.extend([Step::Cancel, Step::Discard].map(|way| way(call.id.clone())))
                }
                Step::Request(request) => {
                    optional_faults
                        .extend([Step::Drop, Step::Disconnect, Step::Withdraw].map(|way| way(request.id.clone())));
                }
                _ => optional_faults.extend(step.new_request().cloned().map(Step::Drop)),
            }
        }
        Self {
            scenario: scenario.clone(),
            bounds,
            semantics: explore.semantics,
            evaluator: explore.evaluator.clone(),
            interruptions: optional_faults.iter().map(interruption).collect(),
            optional_faults: optional_faults.into_iter().map(Located::made).collect(),
            frontier: Lock::new(match explore.reduction {
                Reduction::EquivalentStates => Box::new(Reduced::default()),
                Reduction::None => Box::new(Full::default()),
            }),
            endings: Lock::default(),
            deadline: explore.time.and_then(|time| Instant::now().checked_add(time)),
            interrupt: explore.interrupt.clone(),
        }
    }

    fn enumerator(&self, path: &Path) -> Enumerator {
        Enumerator::new(path, self.bounds, self.interruptions.clone())
    }

    fn perform(
        &self,
        enumerator: &Enumerator,
        heartbeat: &Arc<Heartbeat>,
        detail: Detail,
        mut goes_on: impl FnMut() -> bool,
    ) -> Record {
        let (evaluator, chooser) = (self.evaluator.clone(), Box::new(enumerator.clone()));
        let setup = Setup { semantics: self.semantics, evaluator, chooser, heartbeat: heartbeat.clone(), detail };
        let script = &*self.scenario.script;
        let mut record = Run::perform(script, setup, |run| {
            script.steps.iter().take_while(|_| goes_on()).for_each(|step| self.take(step, run, enumerator));
            // So that a fault can come after the last step too.
            self.race(&[pause(Duration::ZERO)], 0, run, enumerator);
        });
        // The scenario says what happens when nothing else does.
        if enumerator.has_faulted() {
            record.mismatches.clear();
            return record;
        }
        let missing = record.missing_violations(&script.violations);
        record.mismatches.extend(missing.into_iter().map(|message| (0, message)));
        if self.semantics != self.scenario.semantics {
            record.differences = record.mismatches.drain(..).map(|(_, how)| how).collect();
        }
        record
    }

    fn take(&self, step: &Located<Step>, run: &mut Run<'_>, enumerator: &Enumerator) {
        match &step.value {
            Step::Expect(_) if enumerator.has_faulted() => {}
            Step::Expect(_) | Step::Fault(_) | Step::Hold(_) => run.step(step),
            Step::Race(race) => {
                for left_out in self.race(&race.steps, step.offset, run, enumerator) {
                    run.blame_if_unfit(&race.steps[left_out]);
                }
            }
            Step::Advance(Span(span)) => {
                let mut left = *span;
                while !left.is_zero() && !run.has_failed() {
                    let stretch = run.time_to_next_timer().map_or(left, |next| next.min(left));
                    self.race(&[pause(stretch)], step.offset, run, enumerator);
                    left -= stretch;
                }
            }
            _ => {
                let left_out = self.race(std::slice::from_ref(step), step.offset, run, enumerator);
                if !left_out.is_empty() && !enumerator.has_faulted() {
                    run.cannot_take(step, run.obstacle(step).unwrap_or_default());
                }
            }
        }
    }

    /// Returns the members that were not taken. A session that a fault kills is started again, to see what it makes
    /// of the disk.
    fn race(&self, members: &[Located<Step>], offset: usize, run: &mut Run<'_>, enumerator: &Enumerator) -> Vec<usize> {
        let faults_left = enumerator.faults_left();
        let dead_before = if faults_left > 0 { run.sessions.crashed() } else { Vec::new() };
        let left_out = run
            .step_in_any_order(RaceSteps { members, schedule: None, optional_faults: &self.optional_faults }, offset);
        if enumerator.faults_left() < faults_left {
            for name in run.sessions.crashed().into_iter().filter(|name| !dead_before.contains(name)) {
                self.race(&[Located::made(Step::Restart(InSession { session: Some(name) }))], offset, run, enumerator);
            }
        }
        left_out
    }
}

fn interruption(step: &Step) -> Interruption {
    match (step, step.request()) {
        (Step::PowerLoss(_), _) => Interruption::LosesPower,
        (Step::Crash(InSession { session: Some(name) }), _) => Interruption::Crashes { session: name.value.clone() },
        (_, Some(name)) => Interruption::GivesUp { request: name.value.clone() },
        _ => Interruption::Other,
    }
}

fn pause(span: Duration) -> Located<Step> {
    Located::made(Step::Advance(Span(span)))
}

impl SearchSpace for Exhaustive {
    type RunId = Path;
    type ThreadState = ();

    fn thread_state(&self) {}

    fn next_run(&self) -> NextRun<Path> {
        self.frontier.lock().take()
    }

    fn run(&self, path: &Path, (): &(), heartbeat: &Arc<Heartbeat>, detail: Detail) -> (Record, Arc<Script>) {
        (self.perform(&self.enumerator(path), heartbeat, detail, || true), self.scenario.script.clone())
    }

    fn visit(&self, path: &Path, (): &(), heartbeat: &Arc<Heartbeat>, detail: Detail) -> Option<Record> {
        let (enumerator, began, mut is_abandoned) = (self.enumerator(path), Instant::now(), false);
        let record = self.perform(&enumerator, heartbeat, detail, || {
            let is_over =
                self.interrupt.load(Ordering::Relaxed) || self.deadline.is_some_and(|end| Instant::now() >= end);
            is_abandoned = is_over && began.elapsed() > LONG_RUN;
            !is_abandoned
        });
        // It stays under way, and so counts as unvisited.
        if is_abandoned {
            return None;
        }
        let visit = enumerator.finish(&record);
        self.endings.lock().insert(visit.ending);
        self.frontier.lock().finish(path, visit);
        Some(record)
    }

    fn is_rechecked(path: &Path) -> bool {
        path.checksum().is_multiple_of(20)
    }

    fn seed(_: &Path) -> u64 {
        0
    }

    fn evaluator(&self) -> Arc<dyn RuleEvaluator> {
        self.evaluator.clone()
    }

    fn describe(&self, result: &mut Exploration) {
        let (frontier, endings) = (self.frontier.lock(), self.endings.lock());
        result.scenario = Some(self.scenario.name().to_owned());
        result.net = self.scenario.script.net;
        result.origin = Some(ScenarioId { location: self.scenario.location().to_owned(), hash: self.scenario.hash() });
        result.bounds = Some(self.bounds);
        result.unvisited = Some(frontier.unvisited() as u64);
        result.covered = frontier.covered();
        result.outcomes = Some(Outcomes { count: endings.len() as u64, digest: hash(&*endings) });
        result.complete = result.unvisited == Some(0);
    }
}
