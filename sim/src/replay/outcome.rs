//! What a replay found.

use std::collections::BTreeMap;

use permitsim_engine::semantics::Semantics;
use serde::{Serialize, Serializer};

use crate::helpers::shell;
use crate::replay::evidence::{self, Evidence};
use crate::replay::picture::Picture;
use crate::replay::{Replay, timeline};
use crate::simulator::coverage::FaultCoverage;
use crate::simulator::run::Record;
use permitsim_checker::Invariant;

/// The result of replaying one scenario. Serializes as an element of `scenarios` in `replay --json`.
#[derive(Clone, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The scenario's name.
    pub name: String,
    ok: bool,
    /// The seed of the run that this describes.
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
    /// A panic or a stuck task.
    pub failure: Option<String>,
    /// How often each invariant's premise held.
    pub exercised: BTreeMap<Invariant, u64>,
    census: FaultCoverage,
    /// The command that shows this run again.
    pub repeat: String,
    #[serde(skip)]
    pub(crate) replay: Replay,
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

/// What `replay --json` prints.
#[derive(Serialize)]
pub(crate) struct Replays<'a> {
    format: u32,
    ok: bool,
    source_hash: &'static str,
    scenarios: Vec<Illustrated<'a>>,
}

#[derive(Serialize)]
struct Illustrated<'a> {
    #[serde(flatten)]
    outcome: &'a Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    picture: Option<Picture>,
}

impl<'a> Replays<'a> {
    pub(crate) fn of(outcomes: &'a [Outcome]) -> Self {
        let illustrate = |outcome: &'a Outcome| {
            let shown = Some(outcome).filter(|outcome| !outcome.ok || !outcome.violations.is_empty());
            Illustrated { outcome, text: shown.and_then(Outcome::text), picture: shown.map(Outcome::picture) }
        };
        let (ok, scenarios) = (outcomes.iter().all(Outcome::ok), outcomes.iter().map(illustrate).collect());
        Self { format: crate::helpers::RESULT_FORMAT, ok, source_hash: crate::helpers::SOURCE_HASH, scenarios }
    }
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

    /// The scenario's file, unless it is too long to show.
    pub(crate) fn text(&self) -> Option<&str> {
        self.replay.scenario.source.text.as_deref()
    }

    /// The run again, with its lines. One that got stuck would only do so again.
    fn story(&self) -> Record {
        let is_stuck =
            self.failure.is_some() && self.exercised.values().all(|count| *count == 0) && self.trace_hash == 0;
        if is_stuck { None } else { self.replay.narrate() }.unwrap_or_default()
    }

    pub(crate) fn judge(replay: Replay, record: Record, seeds_tried: u64) -> Self {
        let (scenario, what_if) = (&replay.scenario, replay.is_what_if());
        let line = |offset| scenario.source.line(offset);
        let foreseen = &scenario.script.violations;
        let is_imported = !scenario.script.transcripts.is_empty();
        // What would have happened is not what was recorded.
        let diverged = record.mismatches.iter().map(|(offset, _)| *offset).min();
        let agreed_until = if what_if { 0 } else { diverged.unwrap_or(usize::MAX) };
        let missing = record.missing_violations(foreseen);
        let violations: Vec<_> = (record.violations.into_iter())
            .map(|(invariant, offset, message)| {
                let confirming = |offset| evidence::confirming(&scenario.script, invariant, offset, agreed_until);
                let seen = offset.filter(|_| is_imported).map(confirming).unwrap_or_default();
                Violation {
                    invariant,
                    expected: !what_if && foreseen.contains(&invariant),
                    line: offset.map(line),
                    message,
                    evidence: is_imported.then_some(if seen.is_empty() {
                        Evidence::Modelled
                    } else {
                        Evidence::Observed
                    }),
                    seen,
                }
            })
            .collect();
        let unmet = (record.mismatches.into_iter())
            .map(|(offset, message)| Mismatch {
                line: Some(line(offset)),
                message,
                seen: evidence::cited_at(&scenario.script, offset),
            })
            .chain(missing.into_iter().map(|message| Mismatch { line: None, message, seen: Vec::new() }))
            .collect();
        let (mismatches, differences) = if what_if { (Vec::new(), unmet) } else { (unmet, Vec::new()) };
        Self {
            name: scenario.name().to_owned(),
            ok: record.failure.is_none() && mismatches.is_empty() && violations.iter().all(|found| found.expected),
            seed: replay.seed,
            seeds_tried,
            semantics: replay.semantics,
            trace_hash: record.trace_hash,
            prompts: record.prompts,
            violations,
            first_divergence: mismatches.first().cloned(),
            mismatches,
            differences,
            failure: record.failure,
            exercised: Invariant::ALL.iter().copied().zip(record.counts.map(|counts| counts.exercised)).collect(),
            census: record.census,
            repeat: repeat_command(&replay),
            replay,
        }
    }
}

fn repeat_command(replay: &Replay) -> String {
    let location = replay.scenario.location();
    let path = if location.starts_with('-') { format!("./{location}") } else { location.to_owned() };
    let mut command = format!("permitsim replay {}", shell::quote(&path));
    if replay.is_what_if() {
        command += &crate::scenario::semantics::semantics_flags(replay.semantics);
    }
    command + &format!(" --seed {}", replay.seed)
}
