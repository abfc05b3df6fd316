//! The excuses of many runs, counted by invariant and cause. The result does not depend on the order of the runs.

use std::collections::BTreeMap;
use std::fmt;

use permitsim_checker::{Excuse, Invariant, OutsideCause};
use serde::Serialize;

use crate::helpers::style::count;

/// All the excuses for one invariant that have one cause. Displays as a sentence.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ExcuseGroup {
    /// The first of them in the run with the least seed.
    #[serde(flatten)]
    pub example: Excuse,
    /// That seed. An exhaustive search has only seed 0.
    pub seed: u64,
    /// How many there were.
    pub count: u64,
}

impl fmt::Display for ExcuseGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}, such as {}", self.example.invariant, count(self.count, "case"), self.example)
    }
}

/// `R` says which run an excuse is from.
pub(crate) struct ExcuseCounter<R>(BTreeMap<(Invariant, OutsideCause), Counted<R>>);

struct Counted<R> {
    count: u64,
    least_run: R,
    example: Excuse,
}

impl<R> Default for ExcuseCounter<R> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<R: Ord + Clone> ExcuseCounter<R> {
    pub(crate) fn add_run(&mut self, run: &R, excuses: impl IntoIterator<Item = Excuse>) {
        excuses.into_iter().for_each(|example| self.add(Counted { count: 1, least_run: run.clone(), example }));
    }

    pub(crate) fn merge(&mut self, other: Self) {
        other.0.into_values().for_each(|counted| self.add(counted));
    }

    fn add(&mut self, new: Counted<R>) {
        let key = (new.example.invariant, new.example.cause);
        let merged = match self.0.remove(&key) {
            Some(old) if old.least_run <= new.least_run => Counted { count: old.count + new.count, ..old },
            Some(old) => Counted { count: old.count + new.count, ..new },
            None => new,
        };
        self.0.insert(key, merged);
    }

    pub(crate) fn groups(self, seed_of: impl Fn(&R) -> u64) -> Vec<ExcuseGroup> {
        let group = |Counted { count, least_run, example }| ExcuseGroup { example, seed: seed_of(&least_run), count };
        self.0.into_values().map(group).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn excuse(rule: &str, cause: &str) -> Excuse {
        let fields = json!({ "invariant": "saved-rule-survives", "rule": rule, "file": "a.rules", "cause": cause });
        serde_json::from_value(fields).unwrap()
    }

    #[test]
    fn the_example_is_the_first_of_the_least_run_however_the_runs_were_shared_out() {
        let runs = [
            (9, vec![excuse("late", "removed"), excuse("window", "rename-window")]),
            (3, vec![excuse("first", "removed"), excuse("second", "removed")]),
            (5, vec![excuse("middle", "removed")]),
        ];
        let expected = [
            ExcuseGroup { example: excuse("first", "removed"), seed: 3, count: 4 },
            ExcuseGroup { example: excuse("window", "rename-window"), seed: 9, count: 1 },
        ];
        for sharing in 0..1 << runs.len() {
            let mut workers = [ExcuseCounter::default(), ExcuseCounter::default()];
            for (place, (seed, excuses)) in runs.iter().enumerate() {
                workers[(sharing >> place) & 1].add_run(seed, excuses.clone());
            }
            let [mut total, other] = workers;
            total.merge(other);
            assert_eq!(total.groups(|seed| *seed), expected);
        }
    }
}
