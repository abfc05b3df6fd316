//! Following a race's stored schedule.

use crate::scenario::schedule::split_count;

pub(super) struct Schedule<'a> {
    entries: &'a [String],
    /// The place of the entry in hand, and how many moves it has made.
    place: usize,
    moves: usize,
    passed_over: Vec<&'a str>,
}

impl<'a> Schedule<'a> {
    pub(super) fn new(entries: &'a [String]) -> Self {
        Self { entries, place: 0, moves: 0, passed_over: Vec::new() }
    }

    /// An entry whose runnable cannot move is passed over, so that a schedule outlives small changes to the engine. When
    /// none is left, tasks move first and then the steps in their order: just as if there were no race.
    pub(super) fn next(&mut self, runnables: impl FnOnce() -> Vec<String>) -> usize {
        let runnables = if self.place < self.entries.len() { runnables() } else { Vec::new() };
        while let Some(entry) = self.entries.get(self.place) {
            let (name, count) = split_count(entry);
            if let Some(choice) = runnables.iter().position(|runnable| runnable == name).filter(|_| self.moves < count)
            {
                self.moves += 1;
                return choice;
            }
            self.leave_entry();
        }
        0
    }

    /// The entries that made no move at all.
    pub(super) fn idle_entries(mut self) -> Vec<&'a str> {
        while self.place < self.entries.len() {
            self.leave_entry();
        }
        self.passed_over
    }

    fn leave_entry(&mut self) {
        self.passed_over.extend((self.moves == 0).then(|| self.entries[self.place].as_str()));
        (self.place, self.moves) = (self.place + 1, 0);
    }
}
