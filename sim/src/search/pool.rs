//! Working through a search's cases on several threads. What comes out does not depend on who ran which.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use permitsim_engine::ports::RuleEvaluator;

use super::{Exploration, Explore};
use crate::helpers::Lock;
use crate::helpers::watchdog::{self, Heartbeat};
use crate::scenario::Script;
use crate::simulator::coverage::FaultCoverage;
use crate::simulator::history::Line;
use crate::simulator::run::{Detail, Record};
use permitsim_checker::Invariant;

/// How many cases of each kind of trouble are kept to be shrunk: one alone may stop at a poor local minimum.
const SUSPECTS: usize = 8;
const TICK: Duration = Duration::from_millis(100);

/// A set of runs.
pub(super) trait Search: Send + Sync + 'static {
    /// Says which run. The least are the ones reported.
    type Case: Ord + Clone + Send + 'static;
    /// What each thread has for itself.
    type Tools;

    fn tools(&self) -> Self::Tools;

    fn claim(&self) -> Claim<Self::Case>;

    /// Runs a case, and returns the settings that it ran with.
    fn run(
        &self,
        case: &Self::Case,
        tools: &Self::Tools,
        heartbeat: &Arc<Heartbeat>,
        detail: Detail,
    ) -> (Record, Arc<Script>);

    /// The first run of a case that was claimed.
    fn visit(&self, case: &Self::Case, tools: &Self::Tools, heartbeat: &Arc<Heartbeat>, detail: Detail) -> Record {
        self.run(case, tools, heartbeat, detail).0
    }

    /// Whether the case is one of those that are run twice.
    fn is_rechecked(case: &Self::Case) -> bool;

    fn seed(case: &Self::Case) -> u64;

    /// What reads the rule files while a case is shrunk.
    fn evaluator(&self) -> Arc<dyn RuleEvaluator>;

    /// Says how far it got.
    fn describe(&self, result: &mut Exploration);
}

pub(super) enum Claim<C> {
    Case(C),
    /// A run that is under way may yet find more.
    NotYet,
    Done,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Trouble {
    Broke(Invariant),
    /// A panic, or tasks that never come to rest.
    Failed,
    /// A poll that never returned.
    Hung,
    Differed,
    /// An expectation of the scenario.
    Unmet,
}

/// The runs that had one kind of trouble.
pub(super) struct Suspects<C> {
    pub(super) runs: u64,
    /// The least of them, and what happened.
    pub(super) cases: BTreeMap<C, String>,
}

pub(super) struct Tally<C> {
    pub(super) runs: u64,
    pub(super) rechecked: u64,
    pub(super) steps: u64,
    pub(super) events: u64,
    pub(super) digest: u64,
    pub(super) exercised: [u64; Invariant::ALL.len()],
    pub(super) census: FaultCoverage,
    pub(super) troubles: BTreeMap<Trouble, Suspects<C>>,
    pub(super) differences: BTreeSet<String>,
    in_hand: Option<C>,
}

impl<C: Ord + Clone> Tally<C> {
    fn new() -> Self {
        let (exercised, census, troubles, differences) = Default::default();
        Self {
            runs: 0,
            rechecked: 0,
            steps: 0,
            events: 0,
            digest: 0,
            exercised,
            census,
            troubles,
            differences,
            in_hand: None,
        }
    }

    fn add(&mut self, runs: u64, steps: u64, events: u64, digest: u64, exercised: &[u64]) {
        (self.runs, self.steps, self.events) = (self.runs + runs, self.steps + steps, self.events + events);
        self.digest = self.digest.wrapping_add(digest);
        self.exercised.iter_mut().zip(exercised).for_each(|(total, count)| *total += count);
    }

    fn count(&mut self, case: &C, record: Record) {
        self.add(1, record.steps, record.events, record.trace_hash, &record.counts.map(|counts| counts.exercised));
        self.census += &record.census;
        self.differences.extend(record.differences);
        let broken = record.violations.into_iter().map(|(invariant, _, how)| (Trouble::Broke(invariant), how));
        let unmet = record.mismatches.into_iter().map(|(_, how)| (Trouble::Unmet, how));
        // Backwards, so that the first of each kind is the one that stays.
        let troubles: BTreeMap<_, _> =
            broken.chain(unmet).chain(record.failure.map(|how| (Trouble::Failed, how))).rev().collect();
        troubles.into_iter().for_each(|(trouble, how)| self.suspect(trouble, 1, [(case.clone(), how)]));
    }

    fn suspect(&mut self, trouble: Trouble, runs: u64, cases: impl IntoIterator<Item = (C, String)>) {
        let suspects = self.troubles.entry(trouble).or_insert(Suspects { runs: 0, cases: BTreeMap::new() });
        suspects.runs += runs;
        suspects.cases.extend(cases);
        while suspects.cases.len() > SUSPECTS {
            suspects.cases.pop_last();
        }
    }

    fn absorb(&mut self, other: &mut Self) {
        self.add(other.runs, other.steps, other.events, other.digest, &other.exercised);
        self.census += &other.census;
        self.rechecked += other.rechecked;
        self.differences.append(&mut other.differences);
        for (trouble, Suspects { runs, cases }) in std::mem::take(&mut other.troubles) {
            self.suspect(trouble, runs, cases);
        }
    }
}

struct Worker<C> {
    heartbeat: Arc<Heartbeat>,
    tally: Lock<Tally<C>>,
}

impl<C> Worker<C> {
    fn tally(&self) -> MutexGuard<'_, Tally<C>> {
        self.tally.lock()
    }
}

pub(super) fn work_through<S: Search>(
    search: &Arc<S>,
    explore: &Explore,
    mut progress: impl FnMut(u64),
) -> Tally<S::Case> {
    let (began, stop) = (Instant::now(), Arc::new(AtomicBool::new(false)));
    let (alive, all_ended) = mpsc::channel::<()>();
    let hire = |_| {
        let worker = Arc::new(Worker { heartbeat: Arc::default(), tally: Lock::new(Tally::new()) });
        let (search, explore, stop, alive, own) =
            (search.clone(), explore.clone(), stop.clone(), alive.clone(), worker.clone());
        let thread = thread::spawn(move || {
            let is_over = || {
                stop.load(Ordering::Relaxed)
                    || explore.interrupt.load(Ordering::Relaxed)
                    || explore.time.is_some_and(|time| began.elapsed() >= time)
            };
            work(&*search, &own, is_over);
            drop(alive);
        });
        (worker, thread, (0, began))
    };
    let mut workers: Vec<_> = (0..explore.jobs.get()).map(hire).collect();
    drop(alive);

    let mut total = Tally::new();
    while !workers.is_empty() {
        let ended = all_ended.recv_timeout(TICK) == Err(RecvTimeoutError::Disconnected);
        let leaving = workers.extract_if(.., |(worker, thread, (beats, since))| {
            if worker.heartbeat.beats() != *beats {
                (*beats, *since) = (worker.heartbeat.beats(), Instant::now());
            }
            ended || thread.is_finished() || since.elapsed() > watchdog::PATIENCE
        });
        for (worker, thread, _) in leaving {
            if ended || thread.is_finished() {
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            } else {
                // Its thread is abandoned.
                stop.store(true, Ordering::Relaxed);
                let case = worker.tally().in_hand.take();
                total.suspect(Trouble::Hung, 1, case.map(|case| (case, watchdog::stuck(watchdog::PATIENCE))));
            }
            total.absorb(&mut worker.tally());
        }
        progress(total.runs + workers.iter().map(|(worker, ..)| worker.tally().runs).sum::<u64>());
    }
    total
}

fn work<S: Search>(search: &S, worker: &Worker<S::Case>, is_over: impl Fn() -> bool) {
    let (tools, heartbeat) = (search.tools(), &worker.heartbeat);
    while !is_over() {
        heartbeat.beat();
        let case = match search.claim() {
            Claim::Case(case) => case,
            Claim::NotYet => {
                thread::sleep(Duration::from_micros(200));
                continue;
            }
            Claim::Done => return,
        };
        worker.tally().in_hand = Some(case.clone());
        let rechecked = S::is_rechecked(&case);
        let record = search.visit(&case, &tools, heartbeat, if rechecked { Detail::Events } else { Detail::Findings });
        if rechecked {
            let difference = first_difference(&record, &search.run(&case, &tools, heartbeat, Detail::Events).0);
            let mut tally = worker.tally();
            tally.rechecked += 1;
            difference.into_iter().for_each(|how| tally.suspect(Trouble::Differed, 1, [(case.clone(), how)]));
        }
        worker.tally().count(&case, record);
    }
}

fn first_difference(first: &Record, second: &Record) -> Option<String> {
    if first.trace_hash == second.trace_hash {
        return None;
    }
    let [first, second] = [first, second].map(|record| {
        let seen = record.lines.iter().filter_map(|line| if let Line::Seen(entry) = line { Some(entry) } else { None });
        seen.map(Some).chain([None])
    });
    let hasher = foldhash::quality::FixedState::default();
    let (number, (one, other)) =
        first.zip(second).enumerate().find(|(_, (a, b))| hasher.hash_one(a) != hasher.hash_one(b))?;
    let [one, other] = [one, other].map(|entry| entry.map_or("missing".to_owned(), |entry| format!("{entry:?}")));
    Some(format!("not deterministic: event {} was {one} in one run, and {other} in the next", number + 1))
}
