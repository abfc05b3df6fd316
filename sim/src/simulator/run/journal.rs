//! Reads the world's log as it grows, hands each event to the checker, and keeps the run's record.

use std::hash::{BuildHasher, Hash, Hasher};

use permitsim_checker::history::{Entry, Event, RequestEvent, Reviewer, View};
use permitsim_checker::internal::Checker;
use permitsim_engine::semantics::Semantics;

use super::step_recorder::StepRecorder;
use super::{Detail, Record, StoryItem};
use crate::scenario::{Script, for_checker};
use crate::simulator::coverage::FaultCounter;
use crate::simulator::state::RunState;
use crate::simulator::world::{Seen, World};

pub(super) struct RunJournal {
    world: World,
    pub(super) state: RunState,
    pub(super) checker: Checker,
    pub(super) record: Record,
    /// The offset of the step in hand. None while winding down.
    pub(super) offset: Option<usize>,
    pub(super) step_recorder: Option<StepRecorder>,
    detail: Detail,
    faults: FaultCounter,
    hasher: foldhash::quality::FoldHasher<'static>,
    /// A spare buffer to swap with the world's log.
    unread: Vec<Entry>,
}

impl RunJournal {
    pub(super) fn new(world: &World, script: &Script, semantics: Semantics, detail: Detail) -> Self {
        Self {
            world: world.clone(),
            state: RunState::default(),
            checker: Checker::new(View::Inside, Some(for_checker::semantics(semantics)), for_checker::settings(script)),
            record: Record::default(),
            offset: None,
            step_recorder: (detail == Detail::Story).then(Default::default),
            detail,
            faults: FaultCounter::default(),
            hasher: foldhash::quality::FixedState::with_seed(0).build_hasher(),
            unread: Vec::new(),
        }
    }

    pub(super) fn has_failed(&self) -> bool {
        self.record.failure.is_some()
    }

    pub(super) fn observe(&mut self, event: Event) {
        self.world.observe(event);
        self.read_log();
    }

    pub(super) fn read_log(&mut self) {
        {
            let world = &mut *self.world.lock();
            std::mem::swap(&mut world.log, &mut self.unread);
            world.chooser.see(Seen::Events(&self.unread));
        }
        let Self { record, detail, offset, .. } = self;
        for entry in self.unread.drain(..) {
            entry.hash(&mut self.hasher);
            record.events += 1;
            let is_prompt = matches!(entry.event, Event::Request(_, RequestEvent::Prompt { by: Reviewer::User, .. }));
            record.prompts += usize::from(is_prompt && offset.is_some());
            self.state.record(&entry.event);
            self.faults.observe(&entry, &self.state);
            if *detail != Detail::Findings {
                record.story.push(StoryItem::Event(entry.clone()));
            }
            self.checker.observe(&entry).for_each(|finding| record.add_finding(finding, *offset, *detail));
        }
    }

    pub(super) fn tells_story(&self) -> bool {
        self.detail == Detail::Story
    }

    pub(super) fn narrate(&mut self, item: impl FnOnce() -> StoryItem) {
        if self.tells_story() {
            self.record.story.push(item());
        }
    }

    pub(super) fn mismatch(&mut self, what: String) {
        let index = self.record.mismatches.len();
        self.record.mismatches.push((self.offset.unwrap_or(0), what));
        self.narrate(|| StoryItem::Mismatch(index));
    }

    pub(super) fn warn(&mut self, offset: usize, what: String) {
        let index = self.record.warnings.len();
        self.record.warnings.push((offset, what));
        self.narrate(|| StoryItem::Warning(index));
    }

    pub(super) fn close_step(&mut self) {
        if let Some(step_recorder) = &mut self.step_recorder {
            step_recorder.close(self.world.lock().faults.take_improvised());
        }
    }

    /// Reads what is left of the log, and lets the checker count what was still open.
    pub(super) fn finish(&mut self) {
        self.read_log();
        self.checker.finish();
    }

    pub(super) fn take_record(&mut self) -> Record {
        self.close_step();
        Record {
            trace_hash: self.hasher.finish(),
            counts: self.checker.counts(),
            evaluated_on_trust: self.checker.evaluated_on_trust(),
            fault_coverage: std::mem::take(&mut self.faults).finish(self.checker.failed_commit_cases()),
            reviews: self.state.requests.iter().map(|request| request.reviews).collect(),
            names: std::mem::take(&mut self.state.names),
            transcript: self.step_recorder.take().unwrap_or_default().steps,
            ..std::mem::take(&mut self.record)
        }
    }
}
