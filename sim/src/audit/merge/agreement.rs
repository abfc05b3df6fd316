//! Results can be merged only if they are of one build, under one semantics.

use anyhow::{bail, ensure};
use permitsim_engine::semantics::Semantics;

use crate::audit::results::{Results, Switches};

pub(super) fn one_build(all: &[Results]) -> anyhow::Result<String> {
    let first = &all[0];
    if let Some(other) = all.iter().find(|other| other.source_hash != first.source_hash) {
        bail!(
            "{} has source hash {}, and {} has {}; an audit is of one build, so make the results again with one",
            first.file,
            first.source_hash,
            other.file,
            other.source_hash
        );
    }
    Ok(first.source_hash.clone())
}

/// The semantics of our engine's runs. Loom, the fuzzers and the planted bugs run under `strict`. A file of scenarios
/// may well hold several semantics, and then has no say; nor has a history or a live run, which are reported apart.
pub(super) fn one_semantics(all: &[Results], asked: impl Fn(Semantics) -> Semantics) -> anyhow::Result<Switches> {
    let strict = Switches::from(Semantics::STRICT);
    let mut had = Vec::new();
    for results in all {
        let is_strict = !(results.models.is_empty() && results.targets.is_empty() && results.mutants.is_empty());
        let scenarios = of_scenarios(results);
        let of_scenarios = scenarios.clone().next().filter(|first| scenarios.clone().all(|other| other == *first));
        let own = results
            .searches
            .iter()
            .filter(|search| search.target.is_none())
            .map(|search| &search.semantics)
            .chain(of_scenarios);
        had.extend(own.chain(is_strict.then_some(&strict)).map(|semantics| (&results.file, semantics)));
    }
    // The one that names the most switches can disagree with the most others.
    let Some(&(file, first)) = had.iter().rev().max_by_key(|(_, semantics)| semantics.unknown.len()) else {
        let known = asked(Semantics::STRICT);
        let like_it = all.iter().flat_map(of_scenarios).find(|semantics| semantics.agree_with(&known.into()));
        return Ok(like_it.cloned().unwrap_or(known.into()));
    };
    if let Some((other_file, other)) = had.iter().find(|(_, other)| !other.agree_with(first)) {
        bail!("{file} has semantics {first}, and {other_file} has {other}; audit each semantics apart");
    }
    ensure!(
        asked(first.known) == first.known,
        "{file} has semantics {first}, and the flags ask for others; leave them out"
    );
    Ok(first.clone())
}

/// A scenario that is written to break a claim picks its semantics to that end.
fn of_scenarios(results: &Results) -> impl Iterator<Item = &Switches> + Clone {
    results.scenarios.iter().filter(|run| run.expected().is_empty() && run.target.is_none()).map(|run| &run.semantics)
}
