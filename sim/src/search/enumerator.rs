//! Visiting every sequence of choices within bounds, by running again from the start.
//!
//! A run follows its [`Path`] and takes the first option everywhere else. Each other option after the path's end makes
//! a longer path, so every sequence is reached by exactly one.

use std::sync::{Arc, MutexGuard};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::helpers::Lock;
use crate::scenario::{Errno, Fault, Op, Span};
use crate::simulator::world::disk::Unsynced;
use crate::simulator::world::{Chooser, PortCall, Runnable};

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
}

struct Walk {
    path: Path,
    /// How much of it has been followed.
    followed: usize,
    choices: u32,
    left: Bounds,
    faulted: bool,
    last_mover: Option<Runnable>,
    /// The choices after the path's end, and how many options each had.
    forks: Vec<(u32, u32)>,
}

/// The chooser of one run. Clones share it.
#[derive(Clone)]
pub(super) struct Enumerator(Arc<Lock<Walk>>);

impl Enumerator {
    pub(super) fn new(path: &Path, left: Bounds) -> Self {
        let walk = Walk {
            path: path.clone(),
            followed: 0,
            choices: 0,
            left,
            faulted: false,
            last_mover: None,
            forks: Vec::new(),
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

    /// The paths that branch off after this run's own.
    pub(super) fn branches(&self) -> Vec<Path> {
        let Walk { path, forks, .. } = &*self.walk();
        let turns = forks.iter().flat_map(|(choice, options)| (1..*options).map(|option| (*choice, option)));
        turns.map(|turn| Path(path.0 + 1, [&path.1[..], &[turn]].concat())).collect()
    }
}

impl Walk {
    fn choose(&mut self, options: usize) -> usize {
        self.choices += 1;
        match self.path.1.get(self.followed) {
            Some(&(choice, option)) if choice == self.choices => {
                self.followed += 1;
                assert!((option as usize) < options, "not deterministic: choice {choice} had more options before");
                option as usize
            }
            Some(_) => 0,
            None => {
                self.forks.extend((options > 1).then_some((self.choices, options as u32)));
                0
            }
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
        self.faults_left() > 0
    }

    fn next(&mut self, runnables: &[Runnable]) -> usize {
        let mut walk = self.walk();
        let is_strike = |index: usize| matches!(runnables[index], Runnable::OptionalFault(_));
        let running = runnables.iter().position(|runnable| Some(*runnable) == walk.last_mover);
        let may_switch = running.is_none() || walk.left.preemptions > 0;
        let others = (0..runnables.len()).filter(|index| Some(*index) != running && (may_switch || is_strike(*index)));
        let mut options = running.into_iter().chain(others);
        let choice = options.nth(walk.choose(options.clone().count())).expect("it is one of those counted");
        if is_strike(choice) {
            walk.spend_fault();
        } else {
            walk.left.preemptions -= u32::from(running.is_some_and(|running| running != choice));
            walk.last_mover = Some(runnables[choice]);
        }
        choice
    }

    fn fault(&mut self, call: &PortCall<'_>) -> Option<Fault> {
        let mut walk = self.walk();
        let mut faults = if walk.left.faults > 0 { faults_of(call) } else { return None };
        let choice = walk.choose(1 + faults.len()).checked_sub(1)?;
        walk.spend_fault();
        Some(faults.swap_remove(choice))
    }

    fn survives(&mut self, _: &Unsynced) -> bool {
        self.walk().choose(2) == 1
    }
}

/// Every error; an error after the work is done; a delay past every deadline; and for a write, a cut after its first
/// byte, in its middle and before its last, with the disk then full or not.
fn faults_of(call: &PortCall<'_>) -> Vec<Fault> {
    let plain = || Fault::of(call.op);
    let errors = if call.op == Op::Lookup { &Errno::FAILURES[..1] } else { Errno::FAILURES };
    let mut faults: Vec<_> = errors.iter().map(|error| Fault { error: Some(*error), ..plain() }).collect();
    faults.push(Fault { delay: Some(Span(Duration::from_secs(3600))), ..plain() });
    faults.extend(call.op.can_fail_afterwards().then(|| Fault { takes_effect: true, ..plain() }));
    let mut cuts = if call.length > 1 { vec![1, call.length / 2, call.length - 1] } else { Vec::new() };
    cuts.dedup();
    for cut in cuts {
        faults.extend([None, Some(Errno::Enospc)].map(|error| Fault { after: Some(cut), error, ..plain() }));
    }
    faults
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// How many runs there are. No two may give the same trace.
    fn count<T: Ord>(faults: u32, preemptions: u32, run: impl Fn(&mut Enumerator) -> T) -> usize {
        let (mut unvisited, mut traces) = (vec![Path::default()], BTreeSet::new());
        while let Some(path) = unvisited.pop() {
            let mut enumerator = Enumerator::new(&path, Bounds { faults, preemptions });
            assert!(traces.insert(run(&mut enumerator)), "{path:?} repeats a run");
            unvisited.extend(enumerator.branches());
        }
        traces.len()
    }

    /// Threads that never block, each with that many moves, and some optional_faults that change nothing.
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
    fn a_strike_can_come_before_any_move_and_is_no_preemption() {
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
