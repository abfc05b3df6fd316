//! Visiting every sequence of choices within bounds, by running again from the start.
//!
//! A run follows its [`Path`] and takes the first option everywhere else. Each other option after the path's end makes
//! a longer path, so every sequence is reached by exactly one.

use std::sync::{Arc, MutexGuard};
use std::time::Duration;

use permitsim_checker::history::Actor;
use serde::{Deserialize, Serialize};

use super::ending::Ending;
use super::fingerprint::Fingerprint;
use crate::helpers::{Lock, hash};
use crate::scenario::{Errno, Fault, Op, Span};
use crate::simulator::run::Record;
use crate::simulator::world::disk::Unsynced;
use crate::simulator::world::{Chooser, PortCall, Runnable, Seen};

/// How far an exhaustive search goes. The default is one fault and two preemptions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Bounds {
    /// Faults in one run. A dropped request, a cancelled call, a crash and a power loss each count as one.
    pub faults: u32,
    /// How often in one run a task that could go on is passed over for something else.
    pub preemptions: u32,
}

impl Default for Bounds {
    fn default() -> Self {
        Self { faults: 1, preemptions: 2 }
    }
}

/// The choices at which a run does not take the first option: their numbers, and the options. Shorter paths sort first.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Path(usize, Vec<(u32, u32)>);

impl Path {
    pub(super) fn checksum(&self) -> u32 {
        self.1.iter().fold(0, |sum, (choice, option)| sum.wrapping_add(choice + option))
    }

    pub(super) fn then(&self, branch: &Branch) -> Self {
        Self(self.0 + 1, [&self.1[..], &[(branch.choice, branch.option)]].concat())
    }
}

/// A choice at which a run took the first of several options.
pub(super) struct Fork {
    /// A hash of the run's state there, and of how the run went on.
    pub(super) state: u64,
    /// The other options.
    pub(super) branches: Vec<Branch>,
}

#[derive(Clone, Copy)]
pub(super) struct Branch {
    choice: u32,
    option: u32,
    pub(super) kind: BranchKind,
    pub(super) likeness: Likeness,
}

/// What is known of a branch before it is entered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Likeness {
    Unknown,
    /// The same for faults that the engine may not tell apart, wherever they meet a task that knows the same. Within one
    /// fork they stand together.
    Twins(u64),
    /// It kills tasks, whose memory then counts for nothing. This is the hash of what is left.
    Leaves(u64),
}

/// What an optional fault does.
pub(super) enum Interruption {
    GivesUp { request: Arc<str> },
    Crashes { session: Arc<str> },
    LosesPower,
    Other,
}

#[derive(Clone, Copy)]
pub(super) enum BranchKind {
    Order,
    Preemption,
    Fault,
    Interruption,
    Survival,
}

/// What a run has shown.
pub(super) struct Visit {
    /// The hash of its [`Ending`].
    pub(super) ending: u64,
    /// A hash of that and of its last state.
    pub(super) last_state: u64,
    /// Those after its path's end.
    pub(super) forks: Vec<Fork>,
}

struct Walk {
    path: Path,
    /// How much of it has been followed.
    followed: usize,
    choices: u32,
    left: Bounds,
    faulted: bool,
    last_mover: Option<Runnable>,
    /// Those after the path's end.
    forks: Vec<Fork>,
    fingerprint: Fingerprint,
    /// A hash of the choices that have been made since the last move began or was logged.
    unlogged: u64,
    ending: Ending,
    /// By optional fault.
    interruptions: Arc<[Interruption]>,
}

/// The chooser of one run. Clones share it.
#[derive(Clone)]
pub(super) struct Enumerator(Arc<Lock<Walk>>);

impl Enumerator {
    pub(super) fn new(path: &Path, left: Bounds, interruptions: Arc<[Interruption]>) -> Self {
        let walk = Walk {
            path: path.clone(),
            followed: 0,
            choices: 0,
            left,
            faulted: false,
            last_mover: None,
            forks: Vec::new(),
            fingerprint: Fingerprint::default(),
            unlogged: 0,
            ending: Ending::default(),
            interruptions,
        };
        Self(Arc::new(Lock::new(walk)))
    }

    fn walk(&self) -> MutexGuard<'_, Walk> {
        self.0.lock()
    }

    pub(super) fn faults_left(&self) -> u32 {
        self.walk().left.faults
    }

    pub(super) fn has_faulted(&self) -> bool {
        self.walk().faulted
    }

    pub(super) fn finish(&self, record: &Record) -> Visit {
        let mut walk = self.walk();
        let ending = walk.ending.hash_with(record);
        let last_state = hash((walk.fingerprint.state(), ending));
        walk.forks.iter_mut().for_each(|fork| fork.state = hash((fork.state, last_state)));
        Visit { ending, last_state, forks: std::mem::take(&mut walk.forks) }
    }
}

impl Walk {
    /// `question` tells this choice from others that the same state may offer, and `describe` gives an option's kind and likeness.
    fn choose(
        &mut self,
        options: usize,
        question: impl FnOnce() -> u64,
        describe: impl Fn(&Self, usize) -> (BranchKind, Likeness),
    ) -> usize {
        self.choices += 1;
        let option = match self.path.1.get(self.followed) {
            Some(&(choice, option)) if choice == self.choices => {
                self.followed += 1;
                assert!((option as usize) < options, "not deterministic: choice {choice} had more options before");
                option as usize
            }
            None if options > 1 => {
                let last_mover = self.last_mover.filter(|mover| self.fingerprint.is_alive(*mover));
                let state = hash((self.fingerprint.state(), self.unlogged, last_mover, self.left.faults, question()));
                let branch = |option| {
                    let (kind, likeness) = describe(self, option);
                    Branch { choice: self.choices, option: option as u32, kind, likeness }
                };
                let branches = (1..options).map(branch).collect();
                self.forks.push(Fork { state, branches });
                0
            }
            _ => 0,
        };
        self.unlogged = hash((self.unlogged, option));
        option
    }

    /// Whether the next choice can only take its first option, since the path goes on past it. The others need not be
    /// worked out then.
    fn passes_next_choice(&self) -> bool {
        self.path.1.get(self.followed).is_some_and(|(choice, _)| *choice > self.choices + 1)
    }

    fn likeness_of(&self, fault: usize) -> Likeness {
        let state = &self.fingerprint;
        let leaving = |survives: &dyn Fn(Actor) -> bool| {
            let mover = self
                .last_mover
                .filter(|it| state.is_alive(*it) && matches!(it, Runnable::Task(actor) if survives(*actor)));
            Likeness::Leaves(hash((fault, state.state_with(survives), mover, self.left.faults)))
        };
        match &self.interruptions[fault] {
            Interruption::GivesUp { request } => state
                .request_named(request)
                .map_or(Likeness::Unknown, |request| Likeness::Twins(state.view_of(request))),
            Interruption::Crashes { session } => leaving(&|actor| !state.dies_with(actor, session)),
            Interruption::LosesPower => leaving(&|_| false),
            Interruption::Other => Likeness::Unknown,
        }
    }

    fn spend_fault(&mut self) {
        self.left.faults -= 1;
        self.faulted = true;
    }
}

impl Chooser for Enumerator {
    fn begin_race(&mut self) {
        self.walk().last_mover = None;
    }

    fn may_add_fault(&self) -> bool {
        let walk = self.walk();
        walk.left.faults > 0 && !walk.passes_next_choice()
    }

    fn next(&mut self, runnables: &[Runnable]) -> usize {
        let mut walk = self.walk();
        walk.fingerprint.end_move();
        walk.unlogged = 0;
        let is_interruption = |index: &usize| matches!(runnables[*index], Runnable::OptionalFault(_));
        let running = runnables.iter().position(|runnable| Some(*runnable) == walk.last_mover);
        let may_switch = running.is_none() || walk.left.preemptions > 0;
        let others = (0..runnables.len()).filter(|it| Some(*it) != running && (may_switch || is_interruption(it)));
        let mut indexes = running.into_iter().chain(others);
        let in_any_order = || runnables.iter().map(hash).fold(0, u64::wrapping_add);
        let describe = |walk: &Walk, option| match indexes.clone().nth(option).map(|index| runnables[index]) {
            Some(Runnable::OptionalFault(fault)) => (BranchKind::Interruption, walk.likeness_of(fault)),
            _ => (if running.is_some() { BranchKind::Preemption } else { BranchKind::Order }, Likeness::Unknown),
        };
        let option = walk.choose(indexes.clone().count(), in_any_order, describe);
        let choice = indexes.nth(option).expect("it is one of those counted");
        if is_interruption(&choice) {
            walk.spend_fault();
        } else {
            walk.left.preemptions -= u32::from(running.is_some_and(|running| running != choice));
            walk.last_mover = Some(runnables[choice]);
        }
        walk.fingerprint.begin_move(runnables[choice]);
        walk.unlogged = hash(runnables[choice]);
        choice
    }

    fn fault(&mut self, call: &PortCall<'_>) -> Option<Fault> {
        let mut walk = self.walk();
        if walk.left.faults == 0 {
            return None;
        } else if walk.passes_next_choice() {
            walk.choose(1, || 0, |_, _| (BranchKind::Fault, Likeness::Unknown));
            return None;
        }
        let faults = faults_of(call);
        let question = || hash((call.op, call.target, call.session));
        let describe = |walk: &Walk, option| {
            let twins = match walk.last_mover.filter(|_| option <= errors_of(call.op).len()) {
                Some(Runnable::Task(actor)) => {
                    Likeness::Twins(hash((walk.fingerprint.view_of(actor), walk.unlogged, question())))
                }
                _ => Likeness::Unknown,
            };
            (BranchKind::Fault, twins)
        };
        let choice = walk.choose(1 + faults.clone().count(), question, describe).checked_sub(1)?;
        walk.spend_fault();
        faults.into_iter().nth(choice)
    }

    fn survives(&mut self, _: &Unsynced) -> bool {
        self.walk().choose(2, || 0, |_, _| (BranchKind::Survival, Likeness::Unknown)) == 1
    }

    fn see(&mut self, seen: Seen<'_>) {
        let mut walk = self.walk();
        walk.fingerprint.see(&seen);
        if let Seen::Events(entries @ [_, ..]) = seen {
            walk.unlogged = 0;
            entries.iter().for_each(|entry| walk.ending.see(entry));
        }
    }
}

fn errors_of(op: Op) -> &'static [Errno] {
    if op == Op::Lookup { &Errno::FAILURES[..1] } else { Errno::FAILURES }
}

/// Every error; an error after the work is done; a delay past every deadline; and for a write, a cut after its first
/// byte, in its middle and before its last, with the disk then full or not.
fn faults_of(call: &PortCall<'_>) -> impl Iterator<Item = Fault> + Clone {
    let PortCall { op, length, .. } = *call;
    let errors = errors_of(op).iter().map(move |error| Fault { error: Some(*error), ..Fault::of(op) });
    let delay = Fault { delay: Some(Span(Duration::from_secs(3600))), ..Fault::of(op) };
    let afterwards = op.can_fail_afterwards().then(|| Fault { takes_effect: true, ..Fault::of(op) });
    let mut cuts = if length > 1 { vec![1, length / 2, length - 1] } else { Vec::new() };
    cuts.dedup();
    let cut = move |cut| [None, Some(Errno::Enospc)].map(|error| Fault { after: Some(cut), error, ..Fault::of(op) });
    errors.chain([delay]).chain(afterwards).chain(cuts.into_iter().flat_map(cut))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// How many runs there are. No two may give the same trace.
    fn count<T: Ord>(faults: u32, preemptions: u32, run: impl Fn(&mut Enumerator) -> T) -> usize {
        let (mut unvisited, mut traces) = (vec![Path::default()], BTreeSet::new());
        while let Some(path) = unvisited.pop() {
            let mut enumerator =
                Enumerator::new(&path, Bounds { faults, preemptions }, (0..3).map(|_| Interruption::Other).collect());
            assert!(traces.insert(run(&mut enumerator)), "{path:?} repeats a run");
            let forks = enumerator.finish(&Record::default()).forks;
            unvisited.extend(forks.iter().flat_map(|fork| &fork.branches).map(|branch| path.then(branch)));
        }
        traces.len()
    }

    /// Threads that never block, each with that many moves, and some optional faults that change nothing.
    fn threads<const N: usize>(lengths: [u32; N], optional_faults: usize) -> impl Fn(&mut Enumerator) -> Vec<Runnable> {
        move |chooser| {
            let (mut left, mut trace) = (lengths, Vec::new());
            while left != [0; N] {
                let mut runnables: Vec<_> = (0..N).filter(|thread| left[*thread] > 0).map(Runnable::Member).collect();
                runnables.extend((0..optional_faults).filter(|_| chooser.may_add_fault()).map(Runnable::OptionalFault));
                trace.push(runnables[chooser.next(&runnables)]);
                if let Some(Runnable::Member(thread)) = trace.last() {
                    left[*thread] -= 1;
                }
            }
            trace
        }
    }

    #[test]
    fn without_a_bound_schedules_number_the_multinomial_coefficient() {
        assert_eq!(count(0, 99, threads([4, 3], 0)), 5040 / (24 * 6));
        assert_eq!(count(0, 99, threads([2, 2, 3], 0)), 5040 / (2 * 2 * 6));
    }

    #[test]
    fn each_preemption_adds_a_block() {
        assert_eq!(count(0, 0, threads([3, 3, 3, 3], 0)), 4 * 3 * 2);
        // AB and BA; then ABA and BAB, with the outer one cut; then ABAB and BABA, with both cut.
        assert_eq!(count(0, 1, threads([5, 4], 0)), 2 + (4 + 3));
        assert_eq!(count(0, 2, threads([5, 4], 0)), 2 + (4 + 3) + 2 * 4 * 3);
    }

    #[test]
    fn an_interruption_can_come_before_any_move_and_is_no_preemption() {
        assert_eq!(count(1, 0, threads([5, 4], 3)), 2 * (1 + 9 * 3));
    }

    #[test]
    fn faults_are_chosen_among_the_calls() {
        let calls = |chooser: &mut Enumerator| -> Vec<_> {
            let call = PortCall { op: Op::Open, target: "", session: "", length: 0 };
            (0..6).map(|_| format!("{:?}", chooser.fault(&call))).collect()
        };
        // Four errors and a delay.
        assert_eq!(count(1, 0, calls), 1 + 6 * 5);
        assert_eq!(count(2, 0, calls), 1 + 6 * 5 + 15 * 5 * 5);
    }
}
