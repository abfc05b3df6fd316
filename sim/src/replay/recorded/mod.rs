//! Judging a recording on what it shows, with no part for our engine.
//!
//! An imported scenario has the recorded inputs as steps, and the recorded outcomes as expectations that cite their
//! lines. Those make a history, which goes to the checker as any engine's own log would. An expectation that cites no
//! line is somebody's opinion, and is left out.

mod history;
mod requests;
mod rules;

use permitsim_checker::Invariant;
use permitsim_engine::ports::RuleEvaluator;

use self::history::RecordedHistory;
use crate::scenario::{Name, Script, Step};

pub(super) struct RecordedViolation {
    pub(super) invariant: Invariant,
    pub(super) message: String,
    /// The request that it is about.
    pub(super) request: Name,
    /// Of the expectation that shows it.
    pub(super) offset: usize,
    pub(super) seen: Vec<String>,
}

/// Without an `evaluator`, rule files count only as far as they are literal calls.
pub(super) fn violations(script: &Script, evaluator: Option<&dyn RuleEvaluator>) -> Vec<RecordedViolation> {
    let mut history = RecordedHistory::new(script, evaluator);
    // No recording has a race. If somebody has added one, the order of events is unknown from there on.
    let steps = script.steps.iter().take_while(|step| !matches!(step.value, Step::Race(_)));
    steps.for_each(|step| history.add(step));
    history.violations
}
