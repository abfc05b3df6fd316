//! The reduced exhaustive search against the full one.

use std::num::NonZeroUsize;

use permitsim::{Bounds, Exploration, Explore, Reduction, Scenario};

use crate::Trial;

/// Both reach the same outcomes, and break the same invariants. That says something only if one has made fewer runs.
pub fn finds_what_the_full_search_finds(text: &str) -> Trial {
    let scenario = Scenario::parse("race.toml", text).unwrap_or_else(|error| panic!("{error}\n{text}"));
    // Faults multiply the runs by hundreds, so only a story with few orders gets one. The others get preemptions.
    let mut bounds = Bounds::default();
    (bounds.faults, bounds.preemptions) = (0, 0);
    let orders = Explore::exhaustive(&scenario, bounds).reduction(Reduction::None).run().runs;
    (bounds.faults, bounds.preemptions) = if orders <= 4 { (1, 0) } else { (0, 2) };
    let search = |reduction| Explore::exhaustive(&scenario, bounds).reduction(reduction).jobs(NonZeroUsize::MIN).run();
    let [reduced, full] = [Reduction::EquivalentStates, Reduction::None].map(search);
    let found = |result: &Exploration| {
        let broken: Vec<_> = result.violations.iter().map(|found| found.invariant).collect();
        (result.complete, result.outcomes, broken, result.failures.len())
    };
    assert_eq!(found(&reduced), found(&full), "within {bounds:?}, for\n{text}");
    Trial::judged_if(reduced.runs < full.runs && full.outcomes.is_some_and(|outcomes| outcomes.count > 1))
}
