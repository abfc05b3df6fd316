//! How often each claim had something to judge, so that no check passes by never applying.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeMap;

use permitsim::{Counts, Excuse, Invariant, OutsideCause};
use serde_json::{Value, json};

/// Whether an input gave an oracle anything to judge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Trial {
    /// The claim's premise did not hold.
    Vacuous,
    /// It held, and so did the claim.
    Judged,
}

impl Trial {
    pub(crate) fn judged_if(premise: bool) -> Self {
        if premise { Self::Judged } else { Self::Vacuous }
    }
}

/// What one input gave a target to judge.
#[derive(Debug, Default)]
pub struct Premises {
    /// By claim. Every input names every claim, if only with zeros. Only the invariants ever abstain or excuse.
    pub(crate) counts: Vec<(Cow<'static, str>, Counts)>,
    pub(crate) excuses: Vec<Excuse>,
}

pub(crate) fn premises<const N: usize>(trials: [(&'static str, Trial); N]) -> Premises {
    let counts = trials.map(|(name, trial)| (name.into(), Counts::new((trial == Trial::Judged).into(), 0, 0)));
    Premises { counts: counts.into(), excuses: Vec::new() }
}

/// How often many inputs exercised each claim.
#[derive(Debug, Default)]
pub struct Tally(pub BTreeMap<String, u64>);

impl Tally {
    /// Adds one input's.
    pub fn add(&mut self, premises: Premises) {
        premises
            .counts
            .into_iter()
            .for_each(|(name, counts)| *self.0.entry(name.into_owned()).or_default() += counts.exercised);
    }
}

/// All that a fuzzer has counted.
#[derive(Default)]
struct FuzzerTotals {
    counts: BTreeMap<Cow<'static, str>, Counts>,
    /// The first of each kind, and how many there were.
    excuses: BTreeMap<(Invariant, OutsideCause), (Excuse, u64)>,
}

impl Drop for FuzzerTotals {
    fn drop(&mut self) {
        let group = |(example, count): &(Excuse, u64)| {
            let mut group = json!(example);
            group["count"] = json!(count);
            group
        };
        eprintln!("premises: {}", json!(self.counts));
        eprintln!("excuses: {}", self.excuses.values().map(group).collect::<Value>());
    }
}

/// Adds to a fuzzer's totals, which are printed for fuzz/run.py when the process exits.
pub fn report(premises: Premises) {
    thread_local!(static TOTALS: RefCell<FuzzerTotals> = RefCell::default());
    TOTALS.with_borrow_mut(|totals| {
        premises.counts.into_iter().for_each(|(name, counts)| *totals.counts.entry(name).or_default() += counts);
        for excuse in premises.excuses {
            totals.excuses.entry((excuse.invariant, excuse.cause)).or_insert((excuse, 0)).1 += 1;
        }
    });
}
