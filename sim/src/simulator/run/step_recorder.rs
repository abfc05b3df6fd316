//! Writing a run down as steps that repeat it with no chooser: every choice is recorded by name.

use crate::scenario::schedule::{abbreviate, member_names};
use crate::scenario::{Fault, Located, Race, Step};

#[derive(Default)]
pub(super) struct StepRecorder {
    pub(super) steps: Vec<Located<Step>>,
    /// The step in hand, or the members of the race in hand, as they were taken.
    taken: Vec<Located<Step>>,
    /// In a race: a task's name, or `None` for the next of `taken`.
    moves: Vec<Option<String>>,
    /// How many of those moves a schedule has to name. The rest are made without one.
    scheduled: usize,
}

impl StepRecorder {
    pub(super) fn take(&mut self, step: &Located<Step>) {
        self.taken.push(step.clone());
    }

    /// The step could not be taken after all.
    pub(super) fn take_back(&mut self) {
        self.taken.pop();
        self.moves.pop();
        self.scheduled = self.scheduled.min(self.moves.len());
    }

    pub(super) fn note_move(&mut self, task: Option<String>, needs_schedule: bool) {
        self.moves.push(task);
        if needs_schedule {
            self.scheduled = self.moves.len();
        }
    }

    /// What the power loss in hand has kept.
    pub(super) fn note_survivors(&mut self, kept: &[String]) {
        if let Some(Step::PowerLoss(loss)) = self.taken.last_mut().map(|step| &mut step.value) {
            loss.keep = Some(kept.to_vec());
        }
    }

    /// Once the bug is fixed, the prompt that this answers may never open. That must not keep the scenario failing.
    pub(super) fn note_answer_after_violation(&mut self) {
        if let Some(Step::Answer(reply)) = self.taken.last_mut().map(|step| &mut step.value) {
            reply.optional = true;
        }
    }

    /// Ends the step in hand. The faults that the chooser put into it are armed before it.
    pub(super) fn close(&mut self, faults: Vec<Fault>) {
        self.steps.extend(faults.into_iter().map(|fault| Located::made(Step::Fault(Box::new(fault)))));
        let (steps, moves) = (std::mem::take(&mut self.taken), std::mem::take(&mut self.moves));
        let scheduled = std::mem::take(&mut self.scheduled);
        if scheduled == 0 || steps.is_empty() {
            return self.steps.extend(steps);
        }
        let mut members = member_names(&steps).into_iter();
        let moves: Vec<_> =
            moves.into_iter().take(scheduled).filter_map(|task| task.or_else(|| members.next())).collect();
        self.steps.push(Located::made(Step::Race(Race { steps, schedule: Some(abbreviate(&moves)) })));
    }
}
