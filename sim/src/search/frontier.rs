//! The runs that an exhaustive search has still to make.
//!
//! The reduced search enters the branches of a fork only the first time that it meets the fork's state. Every run goes
//! on to its end, and that end is part of what is compared. So two states that only seem the same are told apart as
//! soon as their own runs differ.
//!
//! Some faults are *twins*: the errors that one call can meet, and the ways of giving up one request. All of them are run
//! where they first come up. If those runs end in one state, the first twin stands for the others from then on.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};

use super::enumerator::{Branch, BranchKind, Fork, Likeness, Path, Visit};
use super::space::NextRun;

/// The branches that an exhaustive search did not enter, because it entered them from an equivalent state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Covered {
    /// Another task or step moves next.
    pub orders: u64,
    /// A call to the disk or to name lookup goes wrong.
    pub faults: u64,
    /// A request or a call is given up, a session crashes, or the power goes.
    pub interruptions: u64,
    /// A power loss keeps one more change that was not synced.
    pub survivals: u64,
}

impl Covered {
    /// Of every kind.
    pub fn total(&self) -> u64 {
        [self.orders, self.faults, self.interruptions, self.survivals].into_iter().fold(0, u64::saturating_add)
    }

    fn count(&mut self, kind: BranchKind) {
        *match kind {
            BranchKind::Order | BranchKind::Preemption => &mut self.orders,
            BranchKind::Fault => &mut self.faults,
            BranchKind::Interruption => &mut self.interruptions,
            BranchKind::Survival => &mut self.survivals,
        } += 1;
    }
}

pub(super) trait Frontier: Send {
    fn take(&mut self) -> NextRun<Path>;

    fn finish(&mut self, path: &Path, visit: Visit);

    /// A run that is under way counts.
    fn unvisited(&self) -> usize;

    fn covered(&self) -> Option<Covered>;
}

/// Enters every branch.
pub(super) struct Full {
    /// Taken from the end, so that it stays as small as a depth-first search's.
    unvisited: Vec<Path>,
    under_way: usize,
}

impl Default for Full {
    fn default() -> Self {
        Self { unvisited: vec![Path::default()], under_way: 0 }
    }
}

impl Frontier for Full {
    fn take(&mut self) -> NextRun<Path> {
        let Some(path) = self.unvisited.pop() else {
            return if self.under_way > 0 { NextRun::NotYet } else { NextRun::Done };
        };
        self.under_way += 1;
        NextRun::Run(path)
    }

    fn finish(&mut self, path: &Path, visit: Visit) {
        self.unvisited.extend(visit.forks.iter().flat_map(|fork| &fork.branches).map(|branch| path.then(branch)));
        self.under_way -= 1;
    }

    fn unvisited(&self) -> usize {
        self.unvisited.len() + self.under_way
    }

    fn covered(&self) -> Option<Covered> {
        None
    }
}

/// Makes all the runs that have no preemption, then all that have one, and so on. A state is thus first met with the
/// most preemptions left, and what can follow it later could follow it then.
pub(super) struct Reduced {
    unvisited: VecDeque<Planned>,
    with_one_more_preemption: VecDeque<Planned>,
    /// In the order in which they were taken. They are followed up in that order too, so which of two equivalent runs is
    /// made does not depend on the threads.
    taken: VecDeque<(Planned, Option<Visit>)>,
    states: BTreeSet<u64>,
    twins: BTreeMap<u64, Twins>,
    covered: Covered,
}

#[derive(Default)]
struct Planned {
    path: Path,
    /// The twins that this run helps to compare.
    compares: Option<u64>,
}

#[derive(Default)]
struct Twins {
    /// How many of the runs that compare them have not been followed up.
    awaited: usize,
    last_states: BTreeSet<u64>,
    /// Later branches, until it is known whether they must be entered.
    waiting: Vec<(Path, BranchKind)>,
}

impl Default for Reduced {
    fn default() -> Self {
        let (with_one_more_preemption, taken, states, twins, covered) = Default::default();
        Self { unvisited: [Planned::default()].into(), with_one_more_preemption, taken, states, twins, covered }
    }
}

impl Reduced {
    fn follow_up(&mut self, Planned { path, compares }: &Planned, visit: &Visit) {
        if let Some(key) = compares {
            let twins = self.twins.get_mut(key).expect("they were noted when the run was planned");
            twins.awaited -= 1;
            twins.last_states.insert(visit.last_state);
            self.settle(*key);
        }
        for Fork { state, branches } in &visit.forks {
            if self.states.insert(*state) {
                let are_twins =
                    |a: &Branch, b: &Branch| matches!(a.likeness, Likeness::Twins(_)) && a.likeness == b.likeness;
                branches.chunk_by(are_twins).for_each(|branches| self.plan(path, branches));
            } else {
                branches.iter().for_each(|branch| self.covered.count(branch.kind));
            }
        }
    }

    /// `branches` are twins, or one alone.
    fn plan(&mut self, path: &Path, branches: &[Branch]) {
        let planned = |branch, compares| Planned { path: path.then(branch), compares };
        match branches {
            [one @ Branch { kind: BranchKind::Preemption, .. }] => {
                self.with_one_more_preemption.push_back(planned(one, None));
            }
            [Branch { likeness: Likeness::Leaves(state), kind, .. }] if !self.states.insert(*state) => {
                self.covered.count(*kind)
            }
            [first @ Branch { likeness: Likeness::Twins(key), .. }, others @ ..] if !others.is_empty() => {
                if let Some(twins) = self.twins.get_mut(key) {
                    self.unvisited.push_back(planned(first, None));
                    twins.waiting.extend(others.iter().map(|branch| (path.then(branch), branch.kind)));
                    self.settle(*key);
                } else {
                    self.twins.insert(*key, Twins { awaited: branches.len(), ..Twins::default() });
                    self.unvisited.extend(branches.iter().map(|branch| planned(branch, Some(*key))));
                }
            }
            _ => self.unvisited.extend(branches.iter().map(|branch| planned(branch, None))),
        }
    }

    fn settle(&mut self, key: u64) {
        let Some(twins) = self.twins.get_mut(&key).filter(|twins| twins.awaited == 0) else { return };
        for (path, kind) in std::mem::take(&mut twins.waiting) {
            if twins.last_states.len() > 1 {
                self.unvisited.push_back(Planned { path, compares: None });
            } else {
                self.covered.count(kind);
            }
        }
    }
}

impl Frontier for Reduced {
    fn take(&mut self) -> NextRun<Path> {
        if self.unvisited.is_empty() && self.taken.is_empty() {
            std::mem::swap(&mut self.unvisited, &mut self.with_one_more_preemption);
        }
        let Some(planned) = self.unvisited.pop_front() else {
            return if self.taken.is_empty() { NextRun::Done } else { NextRun::NotYet };
        };
        let path = planned.path.clone();
        self.taken.push_back((planned, None));
        NextRun::Run(path)
    }

    fn finish(&mut self, path: &Path, visit: Visit) {
        let (_, slot) = self.taken.iter_mut().rfind(|(taken, _)| taken.path == *path).expect("it was taken from here");
        *slot = Some(visit);
        while let Some((planned, Some(visit))) = self.taken.pop_front_if(|(_, visit)| visit.is_some()) {
            self.follow_up(&planned, &visit);
        }
    }

    fn unvisited(&self) -> usize {
        let under_way = self.taken.iter().filter(|(_, visit)| visit.is_none()).count();
        let waiting: usize = self.twins.values().map(|twins| twins.waiting.len()).sum();
        self.unvisited.len() + self.with_one_more_preemption.len() + under_way + waiting
    }

    fn covered(&self) -> Option<Covered> {
        Some(self.covered)
    }
}
