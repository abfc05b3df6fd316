//! How much each layer ran, in words.

use std::collections::BTreeMap;

use indicatif::HumanCount;

use crate::audit::layer::Layer;
use crate::audit::merge::MergedResults;
use crate::helpers::style::count;

/// `None` if it was not run.
pub(super) fn extent(layer: Layer, merged: &MergedResults) -> Option<String> {
    if layer != Layer::PlantedBugs && merged.engines().all(|(_, evidence)| !evidence.layers.contains_key(&layer)) {
        return None;
    }
    let searches = merged.searches.iter().filter(|search| search.layer == layer);
    let counted = searches.clone().filter(|search| search.counted);
    let runs = total(counted.clone().map(|search| search.runs));
    let runs = format!("{} run{}", HumanCount(runs), if runs == 1 { "" } else { "s" });
    Some(match layer {
        Layer::Scenarios => count(merged.scenarios_counted, "written or recorded scenario"),
        Layer::Search | Layer::Turmoil => {
            let mut ranges: Vec<_> = counted.flat_map(|search| search.seeds.iter().copied()).collect();
            ranges.sort_by_key(|range| range.first);
            let joined = ranges.chunk_by(|a, b| a.last + 1 == b.first);
            let joined: Vec<_> = joined.map(|run| format!("{} to {}", run[0].first, run[run.len() - 1].last)).collect();
            format!("{runs} of generated stories, from seeds {}", joined.join(", "))
        }
        Layer::Exhaustive => {
            // The widest bounds within which each scenario was finished, and then the narrowest of those.
            let mut reach = BTreeMap::new();
            for search in searches {
                let bounds =
                    search.bounds.filter(|_| search.complete).map(|bounds| (bounds.faults, bounds.preemptions));
                reach.entry(&search.scenario_hash).and_modify(|widest| *widest = bounds.max(*widest)).or_insert(bounds);
            }
            let finished = reach.values().flatten();
            let within = finished.clone().copied().reduce(|a, b| (a.0.min(b.0), a.1.min(b.1)));
            let within = within.map(|(faults, preemptions)| {
                format!(" up to {} and {}", count(faults, "fault"), count(preemptions, "preemption"))
            });
            let scenarios = count(reach.len() as u64, "scenario");
            let covered = match total(counted.filter_map(|search| Some(search.covered?.total()))) {
                0 => String::new(),
                branches => format!(", which cover {} more branches from equivalent states", HumanCount(branches)),
            };
            format!("{runs} of {scenarios}{covered}; {} finished{}", finished.count(), within.unwrap_or_default())
        }
        Layer::Loom => {
            let interleavings = HumanCount(total(merged.models.iter().map(|model| model.interleavings)));
            format!("{interleavings} interleavings of {}", count(merged.models.len() as u64, "model"))
        }
        Layer::Fuzz => {
            let inputs = HumanCount(total(merged.fuzz_targets.iter().map(|target| target.runs)));
            format!("{inputs} inputs to {}", count(merged.fuzz_targets.len() as u64, "target"))
        }
        Layer::Histories => {
            let events = HumanCount(total(merged.histories.iter().map(|history| history.events)));
            format!("{events} events in {}", count(merged.histories.len() as u64, "file"))
        }
        Layer::Live => {
            let each = merged.live.iter().map(|runs| {
                let scenarios = count(runs.scenarios.len() as u64, "scenario");
                format!("{scenarios} and {} of generated stories on {}", count(runs.stories, "run"), runs.target)
            });
            each.collect::<Vec<_>>().join("; ")
        }
        Layer::PlantedBugs => return extent_of_planted_bugs(merged),
    })
}

fn extent_of_planted_bugs(merged: &MergedResults) -> Option<String> {
    let (bugs, untried) = (&merged.planted_bugs, merged.untried_bugs.len());
    let caught = bugs.iter().filter(|bug| bug.caught).count();
    let rest = if untried > 0 { format!("; {untried} more not tried") } else { String::new() };
    (!bugs.is_empty()).then(|| format!("{caught} of {} caught{rest}", bugs.len()))
}

fn total(counts: impl Iterator<Item = u64>) -> u64 {
    counts.fold(0, u64::saturating_add)
}
