//! Reading a result file: that of `explore`, of `replay --json`, or of a part of the nightly.
//!
//! These types are apart from the ones that are written, because they must go on reading what earlier releases wrote.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, bail, ensure};
use permitsim_engine::semantics::Semantics;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::helpers::files;
use crate::helpers::{RESULT_FORMAT, shell};
use crate::replay::picture::Picture;
use crate::scenario::Net;
use crate::scenario::semantics::semantics_flags;
use crate::search::{Bounds, Coverage, ScenarioId, SeedRange, Shard};
use crate::simulator::coverage::FaultCoverage;
use permitsim_checker::Invariant;

const MAX_BYTES: usize = 256 << 20;
const SOURCES: &str = "give results of `permitsim explore --json`, `permitsim replay --json` or the nightly";

/// What one file holds. A part of the nightly has this very shape.
#[derive(Default, Deserialize)]
pub(crate) struct Results {
    #[serde(skip)]
    pub(super) file: String,
    pub(super) ok: bool,
    pub(super) source_hash: String,
    pub(super) commit: Option<String>,
    pub(super) part: Option<String>,
    pub(super) night: Option<u64>,
    pub(super) shard: Option<Shard>,
    #[serde(default)]
    pub(super) problems: Vec<String>,
    #[serde(default)]
    pub(super) searches: Vec<Search>,
    #[serde(default)]
    pub(super) scenarios: Vec<Replayed>,
    #[serde(default)]
    pub(super) models: Vec<Model>,
    #[serde(default)]
    pub(super) targets: Vec<FuzzTarget>,
    #[serde(default)]
    pub(super) mutants: Vec<PlantedBug>,
    #[serde(default)]
    pub(super) untried: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct Search {
    pub(super) ok: bool,
    pub(super) source_hash: String,
    pub(super) semantics: Semantics,
    pub(super) net: Net,
    pub(super) seeds: Vec<SeedRange>,
    pub(super) shard: Option<Shard>,
    pub(super) scenario: Option<String>,
    pub(super) origin: Option<ScenarioId>,
    pub(super) bounds: Option<Bounds>,
    pub(super) complete: bool,
    pub(super) runs: u64,
    pub(super) events: u64,
    pub(super) invariants: Vec<Coverage>,
    pub(super) census: FaultCoverage,
    pub(super) violations: Vec<Finding>,
    pub(super) failures: Vec<Finding>,
}

impl Search {
    /// What runs it again, on these seeds if it has any.
    pub(super) fn commands(&self, seeds: &[SeedRange]) -> Vec<String> {
        let semantics = semantics_flags(self.semantics);
        if let (Some(ScenarioId { location, .. }), Some(Bounds { faults, preemptions })) = (&self.origin, self.bounds) {
            let place = shell::quote(location);
            return vec![format!(
                "permitsim explore --exhaustive {place} --faults {faults} --preemptions {preemptions}{semantics}"
            )];
        }
        let net = if self.net == Net::Turmoil { " --net turmoil" } else { "" };
        let command = |SeedRange { first, last }: &SeedRange| {
            format!("permitsim explore --first-seed {first} --seeds {}{net}{semantics}", u128::from(last - first) + 1)
        };
        seeds.iter().map(command).collect()
    }
}

/// A violation, or with no invariant another failure.
#[derive(Deserialize)]
pub(super) struct Finding {
    pub(super) invariant: Option<Invariant>,
    #[serde(default)]
    pub(super) message: String,
    pub(super) seed: Option<u64>,
    pub(super) text: Option<String>,
    pub(super) picture: Option<Picture>,
}

#[derive(Deserialize)]
pub(super) struct Replayed {
    pub(super) name: String,
    pub(super) ok: bool,
    pub(super) semantics: Semantics,
    pub(super) trace_hash: String,
    pub(super) violations: Vec<Violation>,
    pub(super) first_divergence: Option<Mismatch>,
    pub(super) failure: Option<String>,
    pub(super) exercised: BTreeMap<Invariant, u64>,
    pub(super) census: FaultCoverage,
    pub(super) repeat: String,
    pub(super) text: Option<String>,
    pub(super) picture: Option<Picture>,
}

impl Replayed {
    /// The invariants that it broke, and was written to.
    pub(super) fn expected(&self) -> BTreeSet<Invariant> {
        self.violations.iter().filter(|found| found.expected).map(|found| found.invariant).collect()
    }
}

#[derive(Deserialize)]
pub(super) struct Violation {
    pub(super) invariant: Invariant,
    pub(super) expected: bool,
    pub(super) message: String,
}

#[derive(Deserialize)]
pub(super) struct Mismatch {
    pub(super) message: String,
}

/// A loom model.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Model {
    pub(super) name: String,
    pub(super) invariant: Invariant,
    pub(super) preemptions: u64,
    pub(super) interleavings: u64,
    pub(super) ok: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct FuzzTarget {
    pub(super) name: String,
    pub(super) oracle: String,
    pub(super) seconds: u64,
    pub(super) runs: u64,
    pub(super) ok: bool,
    /// If it runs the engine under the invariants.
    #[serde(default, skip_serializing)]
    pub(super) invariants: Vec<Coverage>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct PlantedBug {
    pub(super) name: String,
    pub(super) mistake: String,
    pub(super) layer: String,
    pub(super) caught: bool,
    /// What has to catch it: an invariant in a search, or else a test.
    pub(super) invariant: Option<Invariant>,
    pub(super) test: Option<String>,
    pub(super) runs: Option<u64>,
}

/// The fields that tell one kind of file from another.
#[derive(Deserialize)]
struct Marks {
    format: Option<u64>,
    digest: Option<IgnoredAny>,
    part: Option<IgnoredAny>,
    scenarios: Option<IgnoredAny>,
    verdict: Option<IgnoredAny>,
}

impl Results {
    pub(crate) fn read(path: &Path) -> anyhow::Result<Self> {
        let file = path.display().to_string();
        let bytes = files::read(path, MAX_BYTES).with_context(|| format!("{file}: cannot read it"))?;
        let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
        let text =
            text.with_context(|| format!("{file}: this is not UTF-8 text; if it is a result, save it as UTF-8"))?;
        Self::parse(&file, text.trim_start_matches('\u{feff}'))
    }

    pub(super) fn parse(file: &str, text: &str) -> anyhow::Result<Self> {
        let results = Self::from_json(text).with_context(|| file.to_owned())?;
        results.check().map_err(|error| anyhow::anyhow!("{file}: it is damaged: {error}; make the result again"))?;
        Ok(Self { file: file.to_owned(), ..results })
    }

    fn from_json(text: &str) -> anyhow::Result<Self> {
        let damaged = |error| anyhow::anyhow!("it is damaged or cut short: {error}; make the result again");
        ensure!(text.trim_start().starts_with('{'), "this is not a result file; {SOURCES}");
        match serde_json::from_str(text).map_err(damaged)? {
            Marks { verdict: Some(_), .. } => {
                bail!("this is an audit's own report; give the results that it was made from")
            }
            Marks { format: None, .. } | Marks { digest: None, part: None, scenarios: None, .. } => {
                bail!("this is not a result file; {SOURCES}")
            }
            Marks { format: Some(other), .. } if other != u64::from(RESULT_FORMAT) => {
                bail!(
                    "it has format {other}, and this permitsim reads format {RESULT_FORMAT}; use the one that wrote it"
                )
            }
            Marks { digest: Some(_), .. } => {
                let search: Search = serde_json::from_str(text).map_err(damaged)?;
                let (ok, source_hash, shard) = (search.ok, search.source_hash.clone(), search.shard);
                Ok(Self { ok, source_hash, shard, searches: vec![search], ..Self::default() })
            }
            Marks { .. } => serde_json::from_str(text).map_err(damaged),
        }
    }

    /// What any result that we write keeps to.
    fn check(&self) -> anyhow::Result<()> {
        ensure!(self.shard.is_none_or(|shard| (1..=shard.of).contains(&shard.number)), "there is no such shard");
        for search in &self.searches {
            ensure!(search.source_hash == self.source_hash, "it holds results of two builds");
            let is_exhaustive = [search.origin.is_some(), search.bounds.is_some()];
            ensure!(is_exhaustive == [search.scenario.is_some(); 2], "it has part of a scenario's description");
            let names: BTreeSet<_> = search.invariants.iter().map(|coverage| coverage.name).collect();
            ensure!(names.len() == search.invariants.len(), "it counts an invariant twice");
            let ranges = &search.seeds;
            let in_order =
                ranges.iter().all(|range| range.first <= range.last) && ranges.is_sorted_by(|a, b| a.last < b.first);
            ensure!(in_order, "its seeds are not in order");
            let seeds: u128 = ranges.iter().map(|range| u128::from(range.last - range.first) + 1).sum();
            ensure!(
                search.scenario.is_some() || seeds == search.runs.into(),
                "it has {} runs for {seeds} seeds",
                search.runs
            );
            let counts = search.invariants.iter().map(|coverage| coverage.exercised);
            ensure!(search.runs > 0 || counts.max().unwrap_or(0) == 0, "it has counts and no runs");
            ensure!(search.violations.iter().all(|found| found.invariant.is_some()), "a violation names no invariant");
        }
        let findings = self.searches.iter().flat_map(|search| search.violations.iter().chain(&search.failures));
        let pictures = findings.map(|found| &found.picture).chain(self.scenarios.iter().map(|run| &run.picture));
        ensure!(pictures.flatten().all(Picture::is_whole), "a picture has an event in no lane");
        Ok(())
    }
}
