//! The chooser of a random run: who moves, what fails, and what survives.

use std::time::Duration;

use crate::scenario::{Errno, Fault, Op, Span};
use crate::simulator::world::disk::Unsynced;
use crate::simulator::world::{Chooser, PortCall, Runnable, Seeded};

/// About as many moves as a race around one commit has.
const RACE_LENGTH: usize = 24;

pub(super) struct Scheduler {
    dice: Seeded,
    /// Without it, every runnable is as likely as any other.
    pct: Option<Pct>,
    /// A bit for each [`Op`] that may fail in this run.
    fallible: u64,
    fault_odds: usize,
}

/// Probabilistic concurrency testing (Burckhardt et al., 2010): the runnable with the highest priority moves, and at a few
/// random moves it drops below all others. Unlike a uniform choice, that often lets a crash wait for the last call of a
/// commit.
struct Pct {
    change_points: usize,
    priorities: Vec<(Runnable, i64)>,
    /// A bit for each coming move, set at the change points.
    changes: u64,
    lowest: i64,
}

impl Scheduler {
    pub(super) fn new(mut dice: Seeded) -> Self {
        let pct = Pct { change_points: 1 + dice.below(3), priorities: Vec::new(), changes: 0, lowest: 0 };
        let (fallible, fault_odds) = match dice.below(5) {
            0 => (0, 1),
            1 => (1 << dice.below(Op::ALL.len()), 2),
            2 => (1 << *dice.pick(&[Op::Write, Op::Write, Op::Sync, Op::Rename, Op::SyncDir]) as u8, 3),
            3 => (dice.bits() & dice.bits(), 6),
            _ => (u64::MAX, 30),
        };
        Self { pct: (!dice.one_in(3)).then_some(pct), dice, fallible, fault_odds }
    }

    /// Most bugs are at the ends of a write.
    fn cut(&mut self, length: usize) -> usize {
        let anywhere = 1 + self.dice.below(length - 1);
        *self.dice.pick(&[1, length - 1, length - 1, (length - 2).max(1), anywhere, anywhere])
    }
}

impl Chooser for Scheduler {
    fn begin_race(&mut self) {
        if let Some(pct) = &mut self.pct {
            pct.priorities.clear();
            pct.changes = (0..pct.change_points).fold(0, |changes, _| changes | 1 << self.dice.below(RACE_LENGTH));
        }
    }

    fn next(&mut self, runnables: &[Runnable]) -> usize {
        let Some(pct) = &mut self.pct else { return self.dice.next(runnables) };
        let mut highest = (i64::MIN, 0, 0);
        for (choice, runnable) in runnables.iter().enumerate() {
            let place = pct.priorities.iter().position(|(known, _)| known == runnable).unwrap_or_else(|| {
                pct.priorities.push((*runnable, (self.dice.bits() >> 1) as i64));
                pct.priorities.len() - 1
            });
            highest = highest.max((pct.priorities[place].1, choice, place));
        }
        let (_, choice, place) = highest;
        if pct.changes & 1 == 1 {
            pct.lowest -= 1;
            pct.priorities[place].1 = pct.lowest;
        }
        pct.changes >>= 1;
        choice
    }

    fn fault(&mut self, call: &PortCall<'_>) -> Option<Fault> {
        if self.fallible >> call.op as u8 & 1 == 0 || !self.dice.one_in(self.fault_odds) {
            return None;
        }
        let error = match self.dice.below(6) {
            0 => Errno::Eintr,
            // To the other calls it would be the disk's word that nothing is there, and the disk does not lie.
            1 if !matches!(call.op, Op::List | Op::Stat | Op::Recheck | Op::Remove) => Errno::Enoent,
            _ => *self.dice.pick(Errno::FAILURES),
        };
        let (plain, error) = (Fault::of(call.op), Some(error));
        Some(match self.dice.below(8) {
            0 => Fault { delay: Some(Span(Duration::from_secs(*self.dice.pick(&[1, 3, 11])))), ..plain },
            1 if call.length > 1 => Fault { after: Some(self.cut(call.length)), ..plain },
            2..=6 if call.length > 1 => Fault { after: Some(self.cut(call.length)), error, ..plain },
            1..=3 if call.op.can_fail_afterwards() => Fault { takes_effect: true, error, ..plain },
            _ => Fault { error, ..plain },
        })
    }

    fn survives(&mut self, change: &Unsynced) -> bool {
        self.dice.survives(change)
    }
}
