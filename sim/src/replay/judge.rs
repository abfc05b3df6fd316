//! Comparing the record of a run with what its scenario expects.

use std::collections::BTreeMap;

use permitsim_checker::{Counts, Invariant};

use super::evidence::{self, Evidence};
use super::recorded::{self, RecordedViolation};
use super::{ExcusedCase, Mismatch, Outcome, Replay, Violation, Warning, cause};
use crate::helpers::shell;
use crate::scenario::change::Change;
use crate::simulator::run::Record;

impl Outcome {
    pub(crate) fn judge(replay: Replay, record: Record) -> Self {
        Self::judge_against(replay, record, |_| true)
    }

    /// A violation that the scenario foresees is missed only if the run `could_show` it.
    pub(super) fn judge_against(replay: Replay, record: Record, could_show: impl Fn(Invariant) -> bool) -> Self {
        let (scenario, what_if) = (&replay.scenario, replay.is_what_if());
        let line = |offset| scenario.source.line(offset);
        let foreseen = &scenario.script.violations;
        let is_imported = !scenario.script.transcripts.is_empty() && replay.target.is_none();
        // What would have happened is not what was recorded.
        let diverged = record.mismatches.iter().map(|(offset, _)| *offset).min();
        let agreed_until = if what_if { 0 } else { diverged.unwrap_or(usize::MAX) };
        // A run that got stuck may have done so in the evaluator.
        let evaluator = record.failure.is_none().then_some(&*replay.evaluator);
        let recorded =
            if is_imported && !what_if { recorded::violations(&scenario.script, evaluator) } else { Vec::new() };
        let is_recorded = |invariant: &&Invariant| recorded.iter().any(|found| found.invariant == **invariant);
        let due: Vec<_> = foreseen.iter().filter(|it| !is_recorded(it) && could_show(**it)).copied().collect();
        let missing = record.missing_violations(&due);
        let mut replayed: BTreeMap<_, _> = (record.violations.iter().enumerate())
            .filter_map(|(place, (invariant, offset, message))| {
                Some(((*invariant, evidence::request_at(&scenario.script, (*offset)?, message)?.clone()), place))
            })
            .collect();
        let mut violations: Vec<_> = (record.violations.into_iter())
            .map(|(invariant, offset, message)| {
                let confirming =
                    |offset| evidence::confirming(&scenario.script, (invariant, &message), offset, agreed_until);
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
                    recording_only: false,
                }
            })
            .collect();
        for RecordedViolation { invariant, message, request, offset, seen } in recorded {
            let evidence = Some(Evidence::Observed);
            match replayed.remove(&(invariant, request)) {
                Some(same) => (violations[same].evidence, violations[same].seen) = (evidence, seen),
                None => {
                    let (expected, line) = (foreseen.contains(&invariant), Some(line(offset)));
                    violations.push(Violation {
                        invariant,
                        expected,
                        line,
                        message,
                        evidence,
                        seen,
                        recording_only: true,
                    });
                }
            }
        }
        // A change that could not be made has answered nothing.
        let fails: Vec<_> = record.mismatches.iter().map(|(offset, _)| !what_if || replay.is_new(*offset)).collect();
        let first = record.mismatches.first().filter(|_| is_imported && !what_if);
        let likely_cause = first.map(|(offset, _)| cause::likely(&scenario.script, *offset));
        let unmet = (record.mismatches.into_iter())
            .map(|(offset, message)| Mismatch {
                line: Some(line(offset)),
                message,
                seen: evidence::cited_at(&scenario.script, offset),
            })
            .chain(missing.into_iter().map(|message| Mismatch { line: None, message, seen: Vec::new() }))
            .zip(fails.into_iter().chain(std::iter::repeat(!what_if)));
        let (mut mismatches, mut differences) = (Vec::new(), Vec::new());
        unmet.for_each(|(unmet, fails)| if fails { mismatches.push(unmet) } else { differences.push(unmet) });
        let by_invariant =
            |count: fn(Counts) -> u64| Invariant::ALL.iter().copied().zip(record.counts.map(count)).collect();
        let excuses = record.excuses.into_iter().map(|(offset, excuse)| ExcusedCase { excuse, line: offset.map(line) });
        let warnings = record.warnings.into_iter().map(|(offset, message)| Warning { line: line(offset), message });
        Self {
            name: scenario.name().to_owned(),
            ok: record.failure.is_none() && mismatches.is_empty() && violations.iter().all(|found| found.expected),
            seed: replay.seed,
            seeds_tried: 1,
            semantics: replay.semantics,
            trace_hash: record.trace_hash,
            prompts: record.prompts,
            violations,
            first_divergence: mismatches.first().cloned(),
            likely_cause,
            what_if: None,
            mismatches,
            differences,
            failure: record.failure,
            exercised: by_invariant(|counts| counts.exercised),
            abstained: by_invariant(|counts| counts.abstained),
            excused: by_invariant(|counts| counts.excused),
            excuses: excuses.collect(),
            excuses_under_other_seeds: Vec::new(),
            warnings: warnings.collect(),
            evaluated_on_trust: record.evaluated_on_trust,
            fault_coverage: record.fault_coverage,
            repeat: repeat_command(&replay),
            live: None,
            replay,
        }
    }
}

fn repeat_command(replay: &Replay) -> String {
    let location = replay.scenario.location();
    let path = if location.starts_with('-') { format!("./{location}") } else { location.to_owned() };
    let mut command = format!("permitsim replay {}", shell::quote(&path));
    if let Some(target) = &replay.target {
        command += &target.id.flag();
    } else if replay.has_other_semantics() {
        command += &crate::scenario::semantics::semantics_flags(replay.semantics);
    }
    command.extend(replay.scenario.changed.iter().flat_map(|changed| &changed.changes).map(Change::flag));
    command + &format!(" --seed {}", replay.seed)
}
