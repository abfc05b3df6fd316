//! Every choice that a scenario leaves open goes through one [`Chooser`], so a run depends on nothing else.

use rand_core::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::disk::Unsynced;
use super::traps::{Injection, PortCall};
use crate::history::Actor;

/// Something that can move next in a race.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mover {
    Task(Actor),
    /// One of the race's steps, which may cancel or crash whatever stands at a suspension point.
    Member(usize),
}

pub(crate) trait Chooser: Send {
    /// The index of the one that moves. There are at least two.
    fn next(&mut self, movers: &[Mover]) -> usize;

    /// What goes wrong with a port call for which no fault is armed.
    fn fault(&mut self, _call: &PortCall<'_>) -> Option<Injection> {
        None
    }

    /// Whether a change that was never synced outlasts a power loss.
    fn survives(&mut self, change: &Unsynced) -> bool;
}

/// Uniform choices from a seed.
pub(crate) struct Seeded(Xoshiro256PlusPlus);

impl Seeded {
    pub(crate) fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    /// A number below `bound`.
    pub(crate) fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.0.next_u64()) * bound as u128) >> 64) as usize
    }
}

impl Chooser for Seeded {
    fn next(&mut self, movers: &[Mover]) -> usize {
        self.below(movers.len())
    }

    fn survives(&mut self, _: &Unsynced) -> bool {
        self.below(2) == 0
    }
}
