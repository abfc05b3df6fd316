//! Every choice that a scenario leaves open goes through one [`Chooser`], so a run depends on nothing else.

use permitsim_checker::history::{Actor, Entry};
use rand_core::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::disk::PortCall;
use super::disk::Unsynced;
use crate::scenario::{Fault, Step};

/// Something that can move next in a race.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Runnable {
    Task(Actor),
    /// One of the race's steps, which may cancel or crash whatever stands at a suspension point.
    Member(usize),
    /// A step that need not be taken at all.
    OptionalFault(usize),
}

/// What a chooser is told of its run, so that it can know a state again. A hash is worked out only if it asks.
pub(crate) enum Seen<'a> {
    Events(&'a [Entry]),
    /// It is about to be taken.
    Step(&'a Step),
    /// What a call to the disk gave this task.
    Returned(Actor, &'a dyn Fn() -> u64),
    /// A `sync-dir` has found changes to make durable. Most find none.
    FolderSynced,
    /// The faults and holds that are armed, how near each is to springing, and the calls that are held.
    Traps(&'a dyn Fn() -> u64),
    DiskAfterPowerLoss(&'a dyn Fn() -> u64),
}

pub(crate) trait Chooser: Send {
    fn begin_race(&mut self) {}

    /// Whether it may still choose a [`Runnable::OptionalFault`].
    fn may_add_fault(&self) -> bool {
        false
    }

    /// The index of the one that moves. Tasks are listed first, and optional faults last.
    fn next(&mut self, runnables: &[Runnable]) -> usize;

    /// What goes wrong with a port call for which no fault is armed.
    fn fault(&mut self, _call: &PortCall<'_>) -> Option<Fault> {
        None
    }

    /// Whether a change that was never synced outlasts a power loss.
    fn survives(&mut self, change: &Unsynced) -> bool;

    fn see(&mut self, _seen: Seen<'_>) {}
}

/// Uniform choices from a seed.
pub(crate) struct Seeded {
    generator: Xoshiro256PlusPlus,
    /// Choices that were made in advance, and come first.
    tape: std::vec::IntoIter<u8>,
}

impl Seeded {
    pub(crate) fn new(seed: u64) -> Self {
        Self { generator: Xoshiro256PlusPlus::seed_from_u64(seed), tape: Default::default() }
    }

    /// One byte makes one choice, so that a fuzzer can change it and leave the others. Seed 0 makes the rest.
    pub(crate) fn from_tape(tape: &[u8]) -> Self {
        Self { tape: Vec::from(tape).into_iter(), ..Self::new(0) }
    }

    /// A number below `bound`.
    pub(crate) fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.bits()) * bound as u128) >> 64) as usize
    }

    pub(crate) fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    pub(crate) fn pick<'a, T>(&mut self, options: &'a [T]) -> &'a T {
        &options[self.below(options.len())]
    }

    /// One of the words of a list that spaces part.
    pub(crate) fn word<'a>(&mut self, list: &'a str) -> &'a str {
        self.any(list.split_whitespace()).unwrap_or_default()
    }

    /// Something, in one case out of `odds`.
    pub(crate) fn sometimes<T>(&mut self, odds: usize, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.one_in(odds).then(|| make(self))
    }

    /// One of the items, if there are any.
    pub(crate) fn any<T>(&mut self, mut items: impl Iterator<Item = T> + Clone) -> Option<T> {
        items.nth(self.below(items.clone().count()))
    }

    pub(crate) fn bits(&mut self) -> u64 {
        self.tape.next().map_or_else(|| self.generator.next_u64(), |byte| u64::from_ne_bytes([byte; 8]))
    }
}

/// A chooser that makes every choice by one draw. Two that draw the same numbers make the same run.
pub(crate) trait Draw: Send {
    /// A number below `options`.
    fn draw(&mut self, options: usize) -> usize;
}

impl Draw for Seeded {
    fn draw(&mut self, options: usize) -> usize {
        self.below(options)
    }
}

impl<T: Draw> Chooser for T {
    fn next(&mut self, runnables: &[Runnable]) -> usize {
        self.draw(runnables.len())
    }

    fn survives(&mut self, _: &Unsynced) -> bool {
        self.draw(2) == 0
    }
}
