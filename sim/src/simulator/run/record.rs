//! All that a run leaves behind.

use permitsim_checker::history::Entry;
use permitsim_checker::internal::Finding;
use permitsim_checker::{Counts, Excuse, Invariant};

use crate::scenario::{Located, Step};
use crate::simulator::coverage::FaultCoverage;
use crate::simulator::state::NameTable;

/// How much of a run is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Detail {
    Findings,
    /// Also its events, in [`Record::story`].
    Events,
    /// Also its steps, there and as [`Record::transcript`].
    Story,
}

/// Offsets are those of steps.
#[derive(Default)]
pub(crate) struct Record {
    pub(crate) trace_hash: u64,
    pub(crate) events: u64,
    /// The steps that were taken, the members of races among them.
    pub(crate) steps: u64,
    /// How often the chooser had a say in a race or a power loss.
    pub(crate) choices: u64,
    /// User prompts, before the run was wound down.
    pub(crate) prompts: usize,
    pub(crate) violations: Vec<(Invariant, Option<usize>, String)>,
    pub(crate) mismatches: Vec<(usize, String)>,
    /// Mismatches that an exhaustive search under other semantics has set aside.
    pub(crate) differences: Vec<String>,
    /// A panic, or tasks that never come to rest. The run stopped there.
    pub(crate) failure: Option<String>,
    pub(crate) counts: [Counts; Invariant::ALL.len()],
    /// Each with the offset of its step.
    pub(crate) excuses: Vec<(Option<usize>, Excuse)>,
    /// What is worth saying and fails nothing, such as a schedule entry that made no move.
    pub(crate) warnings: Vec<(usize, String)>,
    /// How often the checker took a rule file's rules on trust from the evaluator.
    pub(crate) evaluated_on_trust: u64,
    pub(crate) fault_coverage: FaultCoverage,
    /// By request: how many reviews it had.
    pub(crate) reviews: Vec<u32>,
    pub(crate) names: NameTable,
    pub(crate) story: Vec<StoryItem>,
    /// Steps that repeat the run, and leave nothing to a chooser.
    pub(crate) transcript: Vec<Located<Step>>,
}

/// One thing that happened in a run.
#[derive(Clone, Debug)]
pub(crate) enum StoryItem {
    /// A step, or a member of a race, is taken.
    Step {
        offset: usize,
        step: Step,
    },
    /// The same, but it could not be.
    Skipped {
        step: Step,
        why: String,
    },
    Race {
        offset: usize,
    },
    /// With the schedule that repeats it.
    RaceOver {
        schedule: Vec<String>,
    },
    WindDown,
    Event(Entry),
    /// The event above broke an invariant. This and the next three hold an index into the record's list of their kind.
    Violation(usize),
    Excuse(usize),
    Mismatch(usize),
    Warning(usize),
}

impl Record {
    /// `offset` is that of the step in hand.
    pub(crate) fn add_finding(&mut self, finding: Finding, offset: Option<usize>, detail: Detail) {
        let item = match finding {
            Finding::Violation(invariant, how) => {
                self.violations.push((invariant, offset, how));
                StoryItem::Violation(self.violations.len() - 1)
            }
            Finding::Excuse(excuse) => {
                self.excuses.push((offset, excuse));
                StoryItem::Excuse(self.excuses.len() - 1)
            }
        };
        self.story.extend((detail != Detail::Findings).then_some(item));
    }

    /// A message for each of these invariants that the run did not break.
    pub(crate) fn missing_violations(&self, foreseen: &[Invariant]) -> Vec<String> {
        let held = foreseen.iter().filter(|foreseen| self.violations.iter().all(|(broken, ..)| broken != *foreseen));
        held.map(|invariant| format!("expected a violation of {invariant}, but it held")).collect()
    }

    pub(crate) fn events_seen(&self) -> impl Iterator<Item = &Entry> {
        self.story.iter().filter_map(|item| if let StoryItem::Event(entry) = item { Some(entry) } else { None })
    }
}
