//! What a replay found.

use std::collections::BTreeMap;
use std::sync::Arc;

use permitsim_checker::{Excuse, Invariant};
use permitsim_engine::semantics::Semantics;
use serde::{Serialize, Serializer};

use crate::replay::comparison::Comparison;
use crate::replay::live::LiveOutcome;
use crate::replay::picture::Picture;
use crate::replay::{Evidence, ExcuseGroup, Replay, timeline};
use crate::simulator::coverage::FaultCoverage;
use crate::simulator::run::Record;

/// The result of replaying one scenario. Serializes as an element of `scenarios` in `replay --json`.
#[derive(Clone, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The scenario's name.
    pub name: String,
    pub(super) ok: bool,
    /// The seed of the run that this describes. Its counts, excuses and warnings are of that one run.
    pub seed: u64,
    /// How many seeds were run. A scenario that leaves nothing to its seed is run once.
    pub seeds_tried: u64,
    /// The semantics that it ran under.
    pub semantics: Semantics,
    /// A hash of every event. One build gives the same for the same scenario, semantics and seed.
    #[serde(serialize_with = "hex")]
    pub trace_hash: u64,
    /// How many prompts the user was shown.
    pub prompts: usize,
    /// Every violation, expected or not.
    pub violations: Vec<Violation>,
    /// The expectations that were not met, and the steps that could not be taken.
    pub mismatches: Vec<Mismatch>,
    /// The same under other semantics than the scenario's own, where they fail nothing.
    pub differences: Vec<Mismatch>,
    /// The first of the `mismatches`. Later ones may only follow from it.
    pub first_divergence: Option<Mismatch>,
    /// For an imported scenario, what most likely made our engine depart from the recording there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub likely_cause: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) what_if: Option<Comparison>,
    /// A panic or a stuck task.
    pub failure: Option<String>,
    /// How often each invariant was judged, and could have failed.
    pub exercised: BTreeMap<Invariant, u64>,
    /// How often its premise held, and the checker could not tell.
    pub abstained: BTreeMap<Invariant, u64>,
    /// How often it broke for an outside cause.
    pub excused: BTreeMap<Invariant, u64>,
    /// Those cases.
    pub excuses: Vec<ExcusedCase>,
    /// What was excused under the other seeds that were tried, so that no passing run hides an excuse.
    pub excuses_under_other_seeds: Vec<ExcuseGroup>,
    /// These fail nothing.
    pub warnings: Vec<Warning>,
    /// How often the checker took a rule file's rules on trust from the Starlark evaluator.
    pub evaluated_on_trust: u64,
    #[serde(rename = "census")]
    pub(super) fault_coverage: FaultCoverage,
    /// The command that shows this run again.
    pub repeat: String,
    #[serde(flatten)]
    pub(crate) live: Option<LiveOutcome>,
    #[serde(rename = "scenario_hash", serialize_with = "hash_of_scenario")]
    pub(crate) replay: Replay,
}

fn hash_of_scenario<S: serde::Serializer>(replay: &Replay, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&replay.scenario.hash())
}

/// A broken invariant.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Violation {
    /// Which.
    pub invariant: Invariant,
    /// Whether the scenario says that it breaks it.
    pub expected: bool,
    /// The line of the step that led to it. None if it came while the run was wound down.
    pub line: Option<usize>,
    /// What happened.
    pub message: String,
    /// For an imported scenario: whether the recording confirms it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Evidence>,
    /// The recorded lines that do, as `FILE:LINE`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub seen: Vec<String>,
    /// The recording broke the claim, and our engine did not when it replayed it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub recording_only: bool,
}

/// A way in which a run departed from its scenario.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Mismatch {
    /// The line of the step. None if it concerns the whole scenario.
    pub line: Option<usize>,
    /// What was expected, and what was found.
    pub message: String,
    /// The recorded lines that the expectation cites, as `FILE:LINE`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub seen: Vec<String>,
}

/// A case in which a claim broke for an outside cause. It fails nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ExcusedCase {
    /// The claim, the rule, its file and the cause.
    #[serde(flatten)]
    pub excuse: Excuse,
    /// The line of the step that led to it. None if it came while the run was wound down.
    pub line: Option<usize>,
}

/// Something about a scenario that its author should know, such as a schedule entry that made no move.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Warning {
    /// The line of the step.
    pub line: usize,
    /// What is wrong with it.
    pub message: String,
}

pub(crate) fn hex<S: Serializer>(hash: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{hash:016x}"))
}

impl Outcome {
    /// Whether all held: no failure, no mismatch, and no violation but those that the scenario expects.
    pub fn ok(&self) -> bool {
        self.ok
    }

    /// The run told event by event, for a person. It holds ANSI styles.
    pub fn timeline(&self) -> String {
        timeline::render(self, &self.story())
    }

    pub(crate) fn picture(&self) -> Picture {
        Picture::of(self, &self.story())
    }

    /// The scenario's file, unless it is too long to show or was not run as it is.
    pub(crate) fn text(&self) -> Option<&str> {
        self.replay.scenario.source.text.as_deref().filter(|_| self.replay.scenario.changed.is_none())
    }

    /// The run again, with its lines. One that got stuck would only do so again.
    fn story(&self) -> Arc<Record> {
        if let Some(live) = &self.live {
            return live.story.clone();
        }
        let is_stuck =
            self.failure.is_some() && self.exercised.values().all(|count| *count == 0) && self.trace_hash == 0;
        if is_stuck { None } else { self.replay.narrate() }.unwrap_or_default().into()
    }

    /// The run as a history file.
    #[cfg(any(feature = "cli", test))]
    pub(crate) fn history(&self) -> std::io::Result<Vec<u8>> {
        use permitsim_checker::history::View;

        use crate::scenario::for_checker;

        let (record, mut history) = (self.story(), Vec::new());
        if let (true, Some(failure)) = (record.story.is_empty(), &self.failure) {
            return Err(std::io::Error::other(failure.clone()));
        }
        let (engine, view, semantics) = match &self.live {
            Some(live) => (format!("{}, live", live.target), View::Outside, None),
            None => {
                let engine = concat!("permitsim ", env!("CARGO_PKG_VERSION")).to_owned();
                (engine, View::Inside, Some(for_checker::semantics(self.semantics)))
            }
        };
        let settings = for_checker::settings(&self.replay.scenario.script);
        let mut writer =
            permitsim_checker::internal::HistoryWriter::new(&mut history, engine, view, semantics, settings)?;
        let mut entries = record.events_seen().filter(|entry| view == View::Inside || super::live::is_judged(entry));
        entries.try_for_each(|entry| writer.write(entry))?;
        Ok(history)
    }
}
