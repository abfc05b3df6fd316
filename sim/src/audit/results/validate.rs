//! What every result that any build writes keeps to. One that does not is damaged.

use std::collections::BTreeSet;

use anyhow::{bail, ensure};
use permitsim_checker::Invariant;

use super::{InvariantRow, Name, Results, SearchResult, VerifyResult};
use crate::helpers::SOURCE_HASH;
use crate::replay::picture::Picture;

impl Results {
    pub(super) fn validate(&self) -> anyhow::Result<()> {
        ensure!(self.shard.is_none_or(|shard| (1..=shard.of).contains(&shard.number)), "there is no such shard");
        for search in &self.searches {
            ensure!(search.source_hash == self.source_hash, "it holds results of two builds");
            search.validate()?;
        }
        self.targets.iter().try_for_each(|target| each_once(&target.invariants))?;
        self.verified.validate()?;
        let findings = self.searches.iter().flat_map(|search| search.violations.iter().chain(&search.failures));
        let pictures = findings.map(|found| &found.picture).chain(self.scenarios.iter().map(|run| &run.picture));
        ensure!(pictures.flatten().all(Picture::is_whole), "a picture has an event in no lane");
        Ok(())
    }
}

impl SearchResult {
    fn validate(&self) -> anyhow::Result<()> {
        let is_exhaustive = [self.origin.is_some(), self.bounds.is_some()];
        ensure!(is_exhaustive == [self.scenario.is_some(); 2], "it has part of a scenario's description");
        each_once(&self.invariants)?;
        // Another build may list more invariants or fewer, but this one cannot have misspelled its own.
        let is_listed = |name: &Invariant| self.invariants.iter().any(|row| row.name == Name::Known(*name));
        if self.source_hash == SOURCE_HASH
            && let Some(unknown) = self.invariants.iter().find_map(|row| row.name.unknown())
            && let Some(missing) = Invariant::ALL.iter().find(|name| !is_listed(name))
        {
            bail!("it has {unknown} in place of the invariant {missing}");
        }
        let ranges = &self.seeds;
        let in_order =
            ranges.iter().all(|range| range.first <= range.last) && ranges.is_sorted_by(|a, b| a.last < b.first);
        ensure!(in_order, "its seeds are not in order");
        let seeds: u128 = ranges.iter().map(|range| u128::from(range.last - range.first) + 1).sum();
        ensure!(self.scenario.is_some() || seeds == self.runs.into(), "it has {} runs for {seeds} seeds", self.runs);
        let counts = self.invariants.iter().map(|row| row.counts.exercised);
        ensure!(self.runs > 0 || counts.max().unwrap_or(0) == 0, "it has counts and no runs");
        ensure!(self.violations.iter().all(|found| found.invariant.is_some()), "a violation names no invariant");
        Ok(())
    }
}

impl VerifyResult {
    fn validate(&self) -> anyhow::Result<()> {
        self.histories.iter().try_for_each(|history| each_once(&history.invariants))?;
        let files: BTreeSet<_> = self.histories.iter().map(|history| Some(&history.file)).collect();
        let violations = self.violations.iter().map(|found| Some(&found.file));
        let mut cited = violations.chain(self.excuses.iter().map(|excuse| excuse.history.as_ref()));
        ensure!(cited.all(|file| files.contains(&file)), "a violation or an excuse is in none of its histories");
        Ok(())
    }
}

fn each_once(rows: &[InvariantRow]) -> anyhow::Result<()> {
    let names: BTreeSet<_> = rows.iter().map(|row| &row.name).collect();
    ensure!(names.len() == rows.len(), "it counts an invariant twice");
    Ok(())
}
