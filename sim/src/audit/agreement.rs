//! Results can be merged only if they are of one build, under one semantics.

use anyhow::{bail, ensure};
use permitsim_engine::semantics::Semantics;

use super::results::Results;
use crate::scenario::semantics::describe_semantics;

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

/// Loom, the fuzzers and the planted bugs run under `strict`. A file of scenarios may well hold several semantics, and
/// then has no say.
pub(super) fn one_semantics(all: &[Results], asked: impl Fn(Semantics) -> Semantics) -> anyhow::Result<Semantics> {
    let mut had = Vec::new();
    for results in all {
        let is_strict = !(results.models.is_empty() && results.targets.is_empty() && results.mutants.is_empty());
        let scenarios = results.scenarios.iter().filter(|run| run.expected().is_empty()).map(|run| run.semantics);
        let of_scenarios = scenarios.clone().next().filter(|first| scenarios.clone().all(|other| other == *first));
        let own = results.searches.iter().map(|search| search.semantics).chain(of_scenarios);
        had.extend(own.chain(is_strict.then_some(Semantics::STRICT)).map(|semantics| (&results.file, semantics)));
    }
    let Some(&(file, first)) = had.first() else { return Ok(asked(Semantics::STRICT)) };
    let described = describe_semantics(first);
    if let Some((other_file, other)) = had.iter().find(|(_, other)| *other != first) {
        let other = describe_semantics(*other);
        bail!("{file} has semantics {described}, and {other_file} has {other}; audit each semantics apart");
    }
    ensure!(asked(first) == first, "{file} has semantics {described}, and the flags ask for others; leave them out");
    Ok(first)
}
