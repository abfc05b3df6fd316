//! Writing steps down so that a replay's tasks move in the order that the real ones did.
//!
//! In a replay each step runs until the engine is idle. Really, the next thing may have happened while a task still had
//! work to do. Such a task *lags*, and the steps from then until it has caught up become a race with a schedule.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use permitsim_engine::network::Verdict;

use super::journal::RequestIndex;

use crate::scenario::schedule::member_names;
use crate::scenario::{Draft, Expect, Located, MAX_RACE_STEPS, Name, Names, Race, Step};

/// So many requests that nobody was asked about share an expectation.
const BATCH: usize = 12;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Task {
    Request(RequestIndex),
    Commit(RequestIndex),
}

enum Move {
    /// The next of the steps.
    Step,
    /// The request takes its answer, and goes on to its next wait.
    Hear(RequestIndex),
    /// The task goes as far as it can.
    Run(Task),
}

pub(super) struct RaceWriter {
    draft: Draft,
    /// Not yet written, with their comments. Outside a race there is at most one.
    steps: Vec<(Step, Option<String>)>,
    moves: Vec<Move>,
    is_race: bool,
    lagging: BTreeSet<Task>,
    /// Not yet expected, by why they were denied. A verdict stands, so it can be expected at any later time.
    verdicts: BTreeMap<Option<String>, Vec<Name>>,
    expectations: Vec<Expect>,
}

pub(super) fn name(who: RequestIndex) -> Name {
    Name::made(format!("r{}", who + 1))
}

impl RaceWriter {
    pub(super) fn new(draft: Draft) -> Self {
        let (steps, moves, lagging, verdicts, expectations) = Default::default();
        Self { draft, steps, moves, is_race: false, lagging, verdicts, expectations }
    }

    pub(super) fn step(&mut self, step: Step) {
        self.noted(step, None);
    }

    pub(super) fn noted(&mut self, step: Step, note: Option<String>) {
        if self.lagging.is_empty() || self.steps.len() == MAX_RACE_STEPS {
            let is_request = |step: &Step| matches!(step, Step::Request(_));
            let in_batch = !self.is_race && is_request(&step) && self.steps.iter().all(|(step, _)| is_request(step));
            self.write_steps();
            if !in_batch || self.verdicts.values().map(Vec::len).sum::<usize>() >= BATCH {
                self.write_expectations();
            }
        }
        self.steps.push((step, note));
        self.moves.push(Move::Step);
    }

    pub(super) fn hear(&mut self, who: RequestIndex) {
        self.moves.push(Move::Hear(who));
    }

    pub(super) fn run(&mut self, task: Task) {
        self.lagging.remove(&task);
        self.moves.push(Move::Run(task));
    }

    /// The task stays where it is until it is [run](RaceWriter::run) or [gone](RaceWriter::gone).
    pub(super) fn lag(&mut self, task: Task) {
        self.lagging.insert(task);
        self.is_race = true;
    }

    pub(super) fn gone(&mut self, task: Task) {
        self.lagging.remove(&task);
    }

    /// Whether it still lags, and will after one more step. A race that is full lets every task go.
    pub(super) fn lags(&self, task: Task) -> bool {
        self.lagging.contains(&task) && self.steps.len() < MAX_RACE_STEPS
    }

    pub(super) fn expect_verdict(&mut self, who: RequestIndex, verdict: &Verdict) {
        let why = if let Verdict::Refused(refusal) = verdict { Some(refusal.to_string()) } else { None };
        self.verdicts.entry(why).or_default().push(name(who));
    }

    pub(super) fn expect(&mut self, expect: Expect) {
        self.expectations.push(expect);
    }

    pub(super) fn finish(mut self) -> Draft {
        self.write_steps();
        self.write_expectations();
        self.draft
    }

    fn write_steps(&mut self) {
        let (steps, notes): (Vec<_>, Vec<_>) = mem::take(&mut self.steps).into_iter().unzip();
        let (moves, mut notes) = (mem::take(&mut self.moves), notes.into_iter().flatten().collect::<Vec<_>>());
        self.lagging.clear();
        let mut steps = steps;
        if mem::take(&mut self.is_race) {
            let members: Vec<Located<Step>> = steps.drain(..).map(Located::made).collect();
            let mut names = member_names(&members).into_iter();
            // More moves than either needs: a schedule passes over a task that cannot move.
            let schedule = moves.into_iter().map(|next| match next {
                Move::Step => names.next().expect("each step has its move"),
                Move::Hear(who) => name(who).to_string(),
                Move::Run(Task::Request(who)) => format!("{}*3", name(who)),
                Move::Run(Task::Commit(who)) => format!("commit:{}*99", name(who)),
            });
            steps.push(Step::Race(Race { schedule: Some(schedule.collect()), steps: members }));
            notes.insert(0, "these overlapped, in this order".to_owned());
        }
        match steps.pop() {
            Some(step) if !notes.is_empty() => self.draft.push_noted(step, notes.join("; ")),
            step => step.into_iter().for_each(|step| self.draft.push(step)),
        }
    }

    fn write_expectations(&mut self) {
        let verdicts = mem::take(&mut self.verdicts).into_iter().map(|(why, names)| match why {
            None => Expect { allowed: Some(Names(names)), ..Expect::default() },
            why => Expect { denied: Some(Names(names)), why, ..Expect::default() },
        });
        let before = self.draft.script.steps.len();
        verdicts.chain(self.expectations.drain(..)).for_each(|expect| self.draft.push(Step::Expect(Box::new(expect))));
        if self.draft.script.steps.len() > before {
            self.draft.paragraph();
        }
    }
}
