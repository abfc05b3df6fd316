//! What a search found, and how hard it tried.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use permitsim_engine::semantics::Semantics;
use serde::{Deserialize, Serialize};

use super::pool::{Search, Suspects, Tally, Trouble};
use super::shrink::{Shrinker, polish, with_short_names};
use super::{Bounds, Explore, Space};
use crate::helpers::files::{self, Readers};
use crate::helpers::watchdog;
use crate::replay::Replay;
use crate::replay::outcome::hex;
use crate::replay::picture::Picture;
use crate::scenario::{Net, Scenario, Script};
use crate::simulator::coverage::FaultCoverage;
use crate::simulator::run::Detail;
use permitsim_checker::Invariant;

/// A scenario this short is not worth trying to beat.
const SHORT_ENOUGH: usize = 4;

/// The result of a search. Serializes as `explore --json`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Exploration {
    format: u32,
    ok: bool,
    /// SHA-256 of the source of the engine and the simulator that ran.
    pub source_hash: String,
    /// The switches that it ran under.
    pub semantics: Semantics,
    /// The tier that it ran on.
    pub net: Net,
    /// The seeds that finished. Empty for an exhaustive search.
    pub seeds: Vec<SeedRange>,
    pub(crate) shard: Option<Shard>,
    /// The name of the scenario, for an exhaustive search.
    pub scenario: Option<String>,
    pub(super) origin: Option<Origin>,
    /// Its bounds.
    pub bounds: Option<Bounds>,
    /// How many branches it had found and not entered when it stopped.
    pub unvisited: Option<u64>,
    /// Whether it ran every seed, or everything within the bounds.
    pub complete: bool,
    /// Whether it was told to stop.
    pub interrupted: bool,
    /// How many runs finished.
    pub runs: u64,
    /// How many of them were run again and compared.
    pub rechecked: u64,
    /// The steps that they took.
    pub steps: u64,
    /// The events that were checked.
    pub events: u64,
    /// The sum of the runs' trace hashes, modulo 2⁶⁴. The digests of shards add up to that of the whole.
    #[serde(serialize_with = "hex")]
    pub digest: u64,
    /// Every invariant.
    pub invariants: Vec<Coverage>,
    census: FaultCoverage,
    /// One for each invariant that was broken.
    pub violations: Vec<Finding>,
    /// All else that went wrong.
    pub failures: Vec<Failure>,
    /// What a scenario expected and did not get under semantics other than its own. These fail nothing.
    pub differences: Vec<String>,
}

/// Which scenario was searched. Two may have one name, and one may be in two places.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub(crate) location: String,
    /// Of its settings and steps. It holds for one build.
    pub(crate) hash: String,
}

/// One of the equal parts of a larger piece of work, counted from 1.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Shard {
    pub(crate) number: u64,
    pub(crate) of: u64,
    /// The seeds of all the parts together, if it is a search.
    pub(crate) whole: Option<SeedRange>,
}

/// Consecutive seeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SeedRange {
    /// The first.
    pub first: u64,
    /// The last, which is included.
    pub last: u64,
}

/// How hard one invariant was tested.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Coverage {
    /// Which.
    pub name: Invariant,
    /// How often its premise held.
    pub exercised: u64,
}

/// A broken invariant, and the shortest scenario that was found to break it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// Which.
    pub invariant: Invariant,
    /// The rest.
    #[serde(flatten)]
    pub evidence: Failure,
}

/// Something that went wrong. Alone it is a panic, a stuck task, a run that did not repeat, or an unmet expectation.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Failure {
    /// What happened.
    pub message: String,
    /// In how many runs.
    pub runs: u64,
    /// The least seed among them. An exhaustive search has only seed 0.
    pub first_seed: u64,
    /// The seed that the scenario was shrunk from.
    pub seed: u64,
    /// The scenario's steps, faults and race members.
    pub steps: usize,
    /// Whether a replay of the scenario has shown it again.
    pub reproduces: bool,
    /// Where [`Exploration::save`] put the scenario.
    pub scenario: Option<PathBuf>,
    /// The scenario, if a run could be written down.
    pub text: Option<String>,
    picture: Option<Picture>,
    #[serde(skip)]
    pub(super) hung: bool,
}

impl Exploration {
    pub(super) fn new<S: Search>(explore: &Explore, search: &Arc<S>, tally: Tally<S::Case>) -> Self {
        let coverage = Invariant::ALL.iter().zip(tally.exercised);
        let mut result = Self {
            format: crate::helpers::RESULT_FORMAT,
            ok: tally.runs > 0 && tally.troubles.is_empty(),
            source_hash: crate::helpers::SOURCE_HASH.to_owned(),
            semantics: explore.semantics,
            net: explore.net,
            seeds: Vec::new(),
            shard: None,
            scenario: None,
            origin: None,
            bounds: None,
            unvisited: None,
            complete: false,
            interrupted: false,
            runs: tally.runs,
            rechecked: tally.rechecked,
            steps: tally.steps,
            events: tally.events,
            digest: tally.digest,
            invariants: coverage.map(|(name, exercised)| Coverage { name: *name, exercised }).collect(),
            census: tally.census,
            violations: Vec::new(),
            failures: Vec::new(),
            differences: tally.differences.into_iter().collect(),
        };
        for (trouble, suspects) in tally.troubles {
            let mut each = failures::<S>(trouble, &suspects);
            match trouble {
                Trouble::Broke(invariant) => {
                    let evidence = shortest(explore, search, trouble, suspects, each.swap_remove(0));
                    result.violations.push(Finding { invariant, evidence });
                }
                Trouble::Failed | Trouble::Unmet => {
                    result.failures.push(shortest(explore, search, trouble, suspects, each.swap_remove(0)));
                }
                Trouble::Differed => result.failures.push(each.swap_remove(0)),
                Trouble::Hung => result.failures.append(&mut each),
            }
        }
        search.describe(&mut result);
        result.interrupted = !result.complete && explore.interrupt.load(Ordering::Relaxed);
        result
    }

    /// Whether runs were made, and nothing went wrong in them.
    pub fn ok(&self) -> bool {
        self.ok
    }

    /// Writes each scenario into `dir`, which is made if there is any, and then the result as `result.json`.
    pub fn save(&mut self, dir: &Path) -> io::Result<()> {
        std::fs::create_dir_all(dir)?;
        let violations = self.violations.iter_mut().map(|found| (found.invariant.to_string(), &mut found.evidence));
        let failures =
            self.failures.iter_mut().enumerate().map(|(number, one)| (format!("failure{}", number + 1), one));
        for (what, failure) in violations.chain(failures) {
            let Some(text) = &failure.text else { continue };
            let path = dir.join(format!("{what}-{}.toml", self.scenario.clone().unwrap_or(failure.seed.to_string())));
            files::write(&path, text.as_bytes(), Readers::Anybody)?;
            failure.scenario = Some(path);
        }
        files::write(&dir.join("result.json"), &serde_json::to_vec_pretty(self)?, Readers::Anybody)
    }
}

/// Each suspect as it was seen, with no scenario.
fn failures<S: Search>(trouble: Trouble, suspects: &Suspects<S::Case>) -> Vec<Failure> {
    let failure = |(case, message): (_, &String)| Failure {
        message: message.clone(),
        runs: suspects.runs,
        first_seed: S::seed(case),
        seed: S::seed(case),
        steps: 0,
        reproduces: false,
        scenario: None,
        text: None,
        picture: None,
        hung: trouble == Trouble::Hung,
    };
    suspects.cases.iter().map(failure).collect()
}

/// Shrinks the suspects in turn, and replays each from its text as `replay` would.
fn shortest<S: Search>(
    explore: &Explore,
    search: &Arc<S>,
    trouble: Trouble,
    suspects: Suspects<S::Case>,
    mut best: Failure,
) -> Failure {
    let is_generated = matches!(explore.space, Space::Seeds(_));
    for case in suspects.cases.into_keys() {
        let (search, semantics, seed) = (search.clone(), explore.semantics, S::seed(&case));
        let shrunk = watchdog::supervise(watchdog::PATIENCE, move |heartbeat| {
            let (record, settings) = search.run(&case, &search.tools(), &heartbeat, Detail::Story);
            let mut script =
                Script { title: None, violations: Vec::new(), steps: record.transcript, ..Script::clone(&settings) };
            script.name_semantics(semantics);
            let (text, steps) =
                polish(Shrinker { trouble, semantics, evaluator: search.evaluator(), heartbeat }.shrink(script));
            (if is_generated { with_short_names(&text) } else { text }, steps)
        });
        let Ok((text, steps)) = shrunk else { continue };
        let Ok(scenario) = Scenario::parse("", &text) else { continue };
        let outcome = Replay::new(&scenario).evaluator(explore.evaluator.clone()).run();
        let message = match trouble {
            Trouble::Broke(invariant) => {
                outcome.violations.into_iter().find(|found| found.invariant == invariant).map(|found| found.message)
            }
            Trouble::Unmet => outcome.mismatches.into_iter().next().map(|mismatch| mismatch.message),
            _ => outcome.failure,
        };
        if best.text.is_none() || message.is_some() && (!best.reproduces || steps < best.steps) {
            let reproduces = message.is_some();
            let message = message.unwrap_or(best.message);
            let text = format!("# Found by `permitsim explore`: {}\n{text}", crate::helpers::Text(&message));
            best = Failure { message, seed, steps, reproduces, text: Some(text), ..best };
        }
        if best.reproduces && (best.steps <= SHORT_ENOUGH || trouble == Trouble::Unmet) {
            break;
        }
    }
    // From the finished text, so that its line numbers are those of the file.
    let scenario = best.text.as_ref().and_then(|text| Scenario::parse("", text).ok());
    best.picture = scenario.map(|scenario| Replay::new(&scenario).evaluator(explore.evaluator.clone()).run().picture());
    best
}
