//! All that the results say of one engine under one semantics. Nothing is ever added up across two of these.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use permitsim_checker::{Invariant, OutsideCause, Status};
use serde::Serialize;

use super::ViolatingRuns;
use crate::audit::layer::Layer;
use crate::audit::results::{CaseCounts, Excuse, InvariantRow, Name, Switches};
use crate::helpers::style::count;
use crate::live::TargetId;
use crate::replay::picture::Picture;
use crate::search::Confirmed;

/// As the simulator's histories name the engine.
pub(super) const OUR_ENGINE: &str = concat!("permitsim ", env!("CARGO_PKG_VERSION"));
/// Whatever program an imported scenario was recorded from.
const RECORDING: &str = "recording";
/// Of the excuses with one invariant and one cause.
const MOST_EXAMPLES: usize = 20;

/// What was checked. Displays as in `the permitsim engine under strict semantics`.
#[derive(Clone, PartialEq, Serialize)]
pub(crate) struct Engine {
    pub(crate) name: String,
    /// A history need not state any.
    pub(crate) semantics: Option<Switches>,
    /// A history's header may give any name, so the name does not say.
    #[serde(skip)]
    pub(crate) is_recording: bool,
    /// If it is a real program that was run live.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) target: Option<TargetId>,
}

impl Engine {
    pub(super) fn recording() -> Self {
        Self { name: RECORDING.to_owned(), semantics: None, is_recording: true, target: None }
    }

    pub(super) fn live(target: &TargetId) -> Self {
        Self { name: target.to_string(), semantics: None, is_recording: false, target: Some(target.clone()) }
    }

    pub(crate) fn is_ours(&self) -> bool {
        self.name == OUR_ENGINE && self.target.is_none()
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_recording {
            return f.write_str("the recording, not our engine");
        } else if let Some(target) = &self.target {
            return write!(f, "{target}, run live");
        }
        if self.is_ours() { f.write_str("the permitsim engine") } else { write!(f, "the engine `{}`", self.name) }?;
        self.semantics.iter().try_for_each(|semantics| write!(f, " under {semantics} semantics"))
    }
}

/// Something that went wrong, with what shows it.
#[derive(Clone, Default, Serialize)]
pub(crate) struct Counterexample {
    pub(crate) message: String,
    /// The result that it is from.
    pub(crate) source: String,
    pub(crate) command: Option<String>,
    /// The scenario.
    pub(crate) text: Option<String>,
    #[serde(skip)]
    pub(crate) picture: Option<Picture>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) confirmed: Option<Confirmed>,
    #[serde(flatten)]
    pub(crate) in_history: Option<HistoryLine>,
}

/// Displays as in `a.jsonl:7, by my-engine 1.2`.
#[derive(Clone, Serialize)]
pub(crate) struct HistoryLine {
    pub(super) engine: String,
    pub(super) file: String,
    pub(super) line: Option<u64>,
    #[serde(skip)]
    pub(super) digest: String,
}

impl fmt::Display for HistoryLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        self.line.iter().try_for_each(|line| write!(f, ":{line}"))?;
        write!(f, ", by {}", self.engine)
    }
}

/// The same thing, found twice, is in it once.
#[derive(Default, Serialize)]
#[serde(transparent)]
pub(crate) struct Counterexamples {
    pub(crate) list: Vec<Counterexample>,
    #[serde(skip)]
    seen: BTreeSet<(String, Option<String>, Option<u64>)>,
}

impl Counterexamples {
    pub(crate) fn add(&mut self, new: Counterexample) {
        let (content, line) = match &new.in_history {
            Some(place) => (Some(place.digest.clone()), place.line),
            None => (new.text.clone(), None),
        };
        if self.seen.insert((new.message.clone(), content, line)) {
            self.list.push(new);
        }
    }
}

/// The excuses for one invariant that have one cause. Displays as a sentence, with the first example.
#[derive(Clone, Serialize)]
pub(crate) struct Excuses {
    pub(crate) invariant: Name<Invariant>,
    pub(crate) cause: Name<OutsideCause>,
    pub(crate) count: u64,
    /// Never empty.
    pub(crate) examples: Vec<ExcuseExample>,
}

#[derive(Clone, Serialize)]
pub(crate) struct ExcuseExample {
    pub(crate) rule: String,
    pub(crate) file: String,
    pub(crate) line: Option<u64>,
    pub(crate) source: String,
    pub(crate) command: Option<String>,
}

impl fmt::Display for Excuses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { invariant, cause, .. }, ExcuseExample { rule, file, .. }) = (self, &self.examples[0]);
        write!(f, "{invariant} in {}, such as the rule {rule} in {file}: {cause}", count(self.count, "case"))
    }
}

/// What some results say of one invariant.
#[derive(Clone, Copy)]
pub(crate) enum Reach {
    /// They do not list it, as when it was added after they were made.
    NotRun,
    NotObservable,
    Counted(CaseCounts),
}

impl Reach {
    pub(crate) fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Counted(mut sum), Self::Counted(counts)) => {
                sum += counts;
                Self::Counted(sum)
            }
            (Self::Counted(_), _) | (_, Self::NotRun) => self,
            (Self::NotRun | Self::NotObservable, _) => other,
        }
    }
}

#[derive(Default)]
pub(crate) struct Evidence {
    /// Has the layers that ran something. A layer may be about only some invariants, as loom is.
    pub(crate) layers: BTreeMap<Layer, BTreeMap<Invariant, Reach>>,
    pub(crate) violations: BTreeMap<Invariant, Counterexamples>,
    pub(crate) violating_runs: BTreeMap<Invariant, ViolatingRuns>,
    pub(crate) excuses: BTreeMap<(Name<Invariant>, Name<OutsideCause>), Excuses>,
    pub(crate) evaluated_on_trust: u64,
    /// By result file: the invariants that it does not list.
    pub(crate) unlisted: BTreeMap<String, BTreeSet<Invariant>>,
    /// The result files that have no counts of abstained or excused cases.
    pub(crate) unmeasured: BTreeSet<String>,
}

impl Evidence {
    pub(super) fn add(&mut self, layer: Layer, invariant: Invariant, reach: Reach) {
        let sum = self.layers.entry(layer).or_default().entry(invariant).or_insert(Reach::NotRun);
        *sum = sum.and(reach);
    }

    /// Counts runs that were checked against every invariant of their build.
    pub(super) fn add_counts(&mut self, layer: Layer, source: &str, rows: &[InvariantRow], evaluated_on_trust: u64) {
        for &invariant in Invariant::ALL {
            let reach = match rows.iter().find(|row| row.name == Name::Known(invariant)) {
                Some(InvariantRow { status: Some(Status::NotObservable), .. }) => Reach::NotObservable,
                Some(InvariantRow { counts, .. }) => {
                    if counts.abstained.and(counts.excused).is_none() {
                        self.unmeasured.insert(source.to_owned());
                    }
                    Reach::Counted(*counts)
                }
                None => {
                    self.unlisted.entry(source.to_owned()).or_default().insert(invariant);
                    Reach::NotRun
                }
            };
            self.add(layer, invariant, reach);
        }
        self.evaluated_on_trust = self.evaluated_on_trust.saturating_add(evaluated_on_trust);
    }

    pub(super) fn add_excuse(&mut self, excuse: &Excuse, source: &str, command: Option<String>) {
        let Excuse { invariant, cause, rule, file, count, line, .. } = excuse.clone();
        let key = (invariant.clone(), cause.clone());
        let group = self.excuses.entry(key).or_insert(Excuses { invariant, cause, count: 0, examples: Vec::new() });
        group.count = group.count.saturating_add(count.unwrap_or(1));
        if group.examples.len() < MOST_EXAMPLES {
            group.examples.push(ExcuseExample { rule, file, line, source: source.to_owned(), command });
        }
    }
}
