//! A run's history, written to a file and read back, is judged exactly as the run was.

use permitsim_checker::internal::Verifier;

use crate::{Replay, Scenario};

#[track_caller]
fn assert_verify_agrees(replay: Replay) {
    let (history, record) = (replay.clone().run().history().unwrap(), replay.narrate().unwrap());
    let name = replay.scenario.name();
    for forgets_after in [0, usize::MAX] {
        let report = Verifier { forgets_after, ..Verifier::default() }.verify(&history[..]).expect(name);
        let found: Vec<_> = report.violations.iter().map(|found| (found.invariant, &found.message)).collect();
        let expected: Vec<_> = record.violations.iter().map(|(invariant, _, how)| (*invariant, how)).collect();
        assert_eq!(found, expected, "{name}");
        let counts: Vec<_> = report.invariants.iter().map(|verdict| verdict.counts).collect();
        assert_eq!(counts, record.counts, "{name}");
        assert_eq!(
            (report.excuses.len(), report.evaluated_on_trust),
            (record.excuses.len(), record.evaluated_on_trust)
        );
    }
}

#[test]
fn every_built_in_scenario_has_a_history_that_is_judged_alike() {
    for scenario in Scenario::builtin() {
        assert_verify_agrees(Replay::new(&scenario));
        assert_verify_agrees(Replay::new(&scenario).semantics(permitsim_engine::semantics::Semantics::CODEX).seed(1));
    }
}
