//! What a reader of the verdict must also know: why it is incomplete, and what else the evidence leaves open.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use super::{Audit, ClaimReport, EngineReport, Status};
use crate::audit::merge::{MergedResults, SearchSummary};
use crate::helpers::style::count;

/// Of files and scenarios. Past it, a note only counts the rest.
const MOST_LISTED: usize = 20;

/// The claims that are under their floors, as a sentence for each engine.
pub(super) fn under_floors(engines: &[EngineReport]) -> Vec<String> {
    let sentence = |report: &EngineReport| {
        let lead = format!("Under the floor, for {}", report.engine);
        if report.invariants.iter().all(ClaimReport::is_under_floor) {
            return listed(&lead, ["every claim"]);
        }
        listed(&lead, report.invariants.iter().filter(|claim| claim.is_under_floor()).map(|claim| claim.name))
    };
    engines.iter().filter_map(sentence).collect()
}

/// The searches and histories that did not finish, a sentence each.
pub(super) fn unfinished_work(merged: &MergedResults) -> Vec<String> {
    let mut notes: Vec<_> = merged.missing_shards.iter().map(|shards| format!("Missing shard {shards}.")).collect();
    let cut_short = merged.searches.iter().filter(|search| search.cut_short);
    let random = cut_short.clone().filter(|search| search.scenario.is_none());
    notes.extend(listed("Stopped before the last seed, by a time limit or Ctrl-C", random.map(|search| &search.file)));
    let exhaustive = cut_short.filter(|search| !merged.searches.iter().any(|other| covers(other, search)));
    let scenarios: BTreeSet<_> = exhaustive.filter_map(|search| search.scenario.as_ref()).collect();
    notes.extend(listed("Exhaustive searches that did not finish", scenarios));
    let mostly_cut_short = merged.live.iter().filter(|runs| runs.stories_cut_short > runs.stories / 2);
    notes.extend(listed("Most stories ended at a step that could not be done", mostly_cut_short.map(|it| &it.target)));
    let histories = merged.histories.iter().filter(|history| !history.ended);
    notes.extend(listed(
        "Histories that were cut short, in which no hang can show",
        histories.map(|history| &history.file),
    ));
    for (file, invariants) in merged.engines().flat_map(|(_, evidence)| &evidence.unlisted) {
        notes.extend(listed(&format!("Not run in {file}"), invariants));
    }
    notes
}

/// Whether one exhaustive search finished all that another set out to do.
fn covers(one: &SearchSummary, other: &SearchSummary) -> bool {
    let is_as_wide =
        one.bounds.zip(other.bounds).is_some_and(|(a, b)| a.faults >= b.faults && a.preemptions >= b.preemptions);
    one.complete && one.scenario_hash == other.scenario_hash && is_as_wide
}

impl Audit {
    /// What does not make the audit incomplete, and still limits what it shows. A sentence each.
    pub(crate) fn caveats(&self) -> Vec<String> {
        let merged = &self.merged;
        let mut notes = Vec::new();
        if merged.is_about_ours() {
            let not_run = self.extents.iter().filter(|(_, extent)| extent.is_none());
            notes.extend(listed("Not run", not_run.map(|(layer, _)| layer.plain_name())));
            let untested = self.matrix.values().flat_map(BTreeMap::values).filter(|count| **count == 0).count() as u64;
            notes.extend(
                (untested > 0)
                    .then(|| format!("Never tested: {} of an operation and a fault.", count(untested, "combination"))),
            );
        }
        let policies: BTreeSet<_> =
            merged.searches.iter().filter_map(|it| Some(it.policy.as_ref()?.flags.trim())).collect();
        notes.extend(listed("Generated stories, but no scenario, started from the rules and settings of", policies));
        let repeats = merged.searches.iter().filter(|search| !search.counted && search.scenario.is_none());
        notes.extend(repeats.map(|search| {
            format!("Not counted: {} repeats seeds of another result ({}).", search.file, count(search.runs, "run"))
        }));
        let unmeasured = merged.engines().flat_map(|(_, evidence)| &evidence.unmeasured);
        notes.extend(listed("Abstained and excused cases were not measured in", unmeasured));
        notes.extend(listed("Not known to this build, which has no row for them", &merged.unknown_names));
        notes.extend(listed("Scenarios with warnings, which `replay` shows", &merged.scenarios_with_warnings));
        for runs in &merged.live {
            let target = &runs.target;
            notes.extend(listed(
                &format!("Skipped on {target}, since a step cannot be done live"),
                &runs.scenarios_skipped,
            ));
            notes.extend(listed(
                &format!("Scenarios that go otherwise on {target} than in our model"),
                &runs.scenarios_that_differ,
            ));
            let cut_short = Some(runs.stories_cut_short).filter(|stories| *stories > 0);
            notes.extend(
                cut_short.map(|it| {
                    format!("On {target}, {} ended at a step that could not be done live.", count(it, "run"))
                }),
            );
            let differing = Some(runs.stories_that_differ).filter(|stories| *stories > 0);
            notes.extend(
                differing
                    .map(|it| format!("For no known cause, {target} differs from our model in {}.", count(it, "run"))),
            );
        }
        for report in &self.engines {
            if report.evaluated_on_trust > 0 {
                let cases = count(report.evaluated_on_trust, "case");
                notes.push(format!(
                    "Taken on trust, for {}: in {cases} a rule file was a program, and the checker relied on the engine's reading of it.",
                    report.engine
                ));
            }
            let unviolated = report.invariants.iter().filter(|claim| claim.status != Status::Violated);
            notes.extend(
                unviolated
                    .filter_map(|claim| Some(format!("Not modelled for {}: {}", claim.name, claim.not_modelled?))),
            );
        }
        notes
    }
}

/// As in `Not run: the fuzzers, the planted bugs.` `None` if there are no items.
fn listed(lead: &str, items: impl IntoIterator<Item = impl Display>) -> Option<String> {
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(MOST_LISTED).map(|item| item.to_string()).collect();
    let rest = Some(items.count()).filter(|rest| *rest > 0).map(|rest| format!(" and {rest} more"));
    (!shown.is_empty()).then(|| format!("{lead}: {}{}.", shown.join(", "), rest.unwrap_or_default()))
}
