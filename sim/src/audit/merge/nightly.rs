//! Merging the layers that need a checkout: loom, the fuzzers and the planted bugs.

use std::cmp::Reverse;

use super::{MergedResults, Reach};
use crate::audit::layer::Layer;
use crate::audit::results::{CaseCounts, Results};

impl MergedResults {
    /// Of two results for one name, a failure is kept, and else the larger.
    pub(super) fn add_nightly_layers(&mut self, all: &[Results]) {
        for (_, model) in greatest(all, |one| &one.models, |it| (&it.name, (!it.ok, it.interleavings))) {
            if let Some(invariant) = model.invariant.known().filter(|_| model.interleavings > 0) {
                let counts = CaseCounts { exercised: model.interleavings, ..CaseCounts::default() };
                self.ours().add(Layer::Loom, invariant, Reach::Counted(counts));
            }
            self.models.push(model.clone());
        }
        for (file, target) in greatest(all, |one| &one.targets, |it| (&it.name, (!it.ok, it.runs))) {
            if target.runs > 0 {
                let evidence = self.ours();
                evidence.layers.entry(Layer::Fuzz).or_default();
                if !target.invariants.is_empty() {
                    evidence.add_counts(Layer::Fuzz, file, &target.invariants, 0);
                }
                target.excuses.iter().for_each(|excuse| evidence.add_excuse(excuse, file, None));
            }
            self.fuzz_targets.push(target.clone());
        }
        self.untried_bugs = all.iter().flat_map(|results| results.untried.iter().cloned()).collect();
        for (_, bug) in greatest(all, |one| &one.mutants, |it| (&it.name, !it.caught)) {
            let mut bug = bug.clone();
            let model = self.models.iter().find(|model| Some(&model.name) == bug.test.as_ref());
            bug.invariant = bug.invariant.or(model.map(|model| model.invariant.clone()));
            self.untried_bugs.remove(&bug.name);
            self.planted_bugs.push(bug);
        }
    }
}

/// For each name, the item of the highest rank, with its file.
fn greatest<T, R: Ord>(
    all: &[Results],
    items: fn(&Results) -> &Vec<T>,
    name_and_rank: fn(&T) -> (&String, R),
) -> Vec<(&str, &T)> {
    let mut items: Vec<_> = all.iter().flat_map(|one| items(one).iter().map(|item| (&*one.file, item))).collect();
    items.sort_by_key(|(_, item)| (name_and_rank(item).0, Reverse(name_and_rank(item).1)));
    items.dedup_by_key(|(_, item)| name_and_rank(item).0);
    items
}
