//! Merging live runs. Each is evidence about its own target, and is never added to simulated counts or to another target's.

use std::collections::BTreeSet;

use serde::Serialize;

use super::scenarios::{counterexample, each_scenario, seen_in};
use super::{Engine, MergedResults};
use crate::audit::layer::Layer;
use crate::audit::results::{Results, SearchResult};
use crate::live::TargetId;

/// How much ran on one target.
#[derive(Serialize)]
pub(crate) struct LiveRuns {
    pub(crate) target: TargetId,
    pub(crate) scenarios: BTreeSet<String>,
    pub(crate) scenarios_skipped: BTreeSet<String>,
    /// Those that our model ends otherwise.
    pub(crate) scenarios_that_differ: BTreeSet<String>,
    pub(crate) stories: u64,
    pub(crate) stories_cut_short: u64,
    /// Those that our model ends otherwise, for no cause that docs/differences.md lists.
    pub(crate) stories_that_differ: u64,
}

impl MergedResults {
    fn live_runs(&mut self, target: &TargetId) -> &mut LiveRuns {
        self.evidence_of(&Engine::live(target));
        let place = self.live.iter().position(|runs| runs.target == *target).unwrap_or_else(|| {
            let (scenarios, scenarios_skipped, scenarios_that_differ, stories, stories_cut_short, stories_that_differ) =
                Default::default();
            let target = target.clone();
            self.live.push(LiveRuns {
                target,
                scenarios,
                scenarios_skipped,
                scenarios_that_differ,
                stories,
                stories_cut_short,
                stories_that_differ,
            });
            self.live.len() - 1
        });
        &mut self.live[place]
    }

    pub(super) fn count_live_stories(&mut self, target: &TargetId, search: &SearchResult, is_counted: bool) {
        let runs = self.live_runs(target);
        if is_counted {
            runs.stories = runs.stories.saturating_add(search.runs);
            runs.stories_cut_short = runs.stories_cut_short.saturating_add(search.stories_cut_short);
            runs.stories_that_differ = runs.stories_that_differ.saturating_add(search.stories_with_other_differences);
        }
    }

    /// A violation on the real program refutes its claim, even if the scenario foresaw it or was skipped later.
    pub(super) fn add_live_scenarios(&mut self, all: &[Results]) {
        for (file, run, target) in each_scenario(all).filter_map(|(file, run)| Some((file, run, run.target.as_ref()?)))
        {
            let (engine, runs, name) = (Engine::live(target), self.live_runs(target), run.name.clone());
            if run.skipped.is_some() {
                runs.scenarios_skipped.insert(name);
            } else {
                runs.scenarios_that_differ.extend((!run.model_differences.is_empty()).then(|| name.clone()));
                if runs.scenarios.insert(name) {
                    self.evidence_of(&engine).add_scenario(Layer::Live, file, run);
                }
            }
            let mut broken = BTreeSet::new();
            for found in run.violations.iter().filter(|found| broken.insert(&found.invariant)) {
                self.add_violation(&engine, &found.invariant, counterexample(file, run, &found.message), seen_in(run));
            }
            let unexplained = (!run.ok && run.skipped.is_none() && run.violations.is_empty()).then_some("it failed");
            let unmet = run.first_divergence.as_ref().map(|unmet| &*unmet.message);
            if let Some(failure) = run.failure.as_deref().or(unmet).or(unexplained) {
                self.problems.add(counterexample(file, run, &format!("the scenario {}: {failure}", run.name)));
            }
        }
    }
}
