//! Scenario files, and runs of the engine in the simulator.

use std::sync::Arc;

use permitsim::fuzzing::{Tapes, print, run_unwatched, same};
use permitsim::{Invariant, Outcome, Replay, Scenario};
use permitsim_engine::rules::LiteralEvaluator;
use permitsim_engine::semantics::Semantics;

use crate::{Effort, Premises, Trial};

/// Without Starlark, which cannot be bounded in this process. A run that panics fails here.
pub(super) fn replay(scenario: &Scenario) -> Outcome {
    let outcome = run_unwatched(Replay::new(scenario).evaluator(Arc::new(LiteralEvaluator)));
    assert_eq!(outcome.failure, None, "{}", print(scenario));
    outcome
}

/// The scenario's printed form reads back as the same scenario, and runs the same way. Returns how.
pub fn printing_round_trips(scenario: &Scenario, effort: Effort) -> Outcome {
    let printed = print(scenario);
    let read = Scenario::parse("printed.toml", &printed).unwrap_or_else(|error| panic!("{error}\n{printed}"));
    assert!(same(&read, scenario), "{scenario:?} was printed as\n{printed}\nwhich reads as {read:?}");
    let outcome = replay(&read);
    if effort.covers(1, 8) {
        assert_eq!(outcome.trace_hash, replay(scenario).trace_hash, "{printed}");
    }
    outcome
}

/// Any text is refused at a place inside it, or is a scenario that round-trips and, if strict, breaks no invariant. A
/// BOM and CRLF change nothing.
pub fn any_text_is_read_or_refused(text: &str, effort: Effort) -> Trial {
    let read = Scenario::parse("a.toml", text);
    if effort.covers(0, 8) && !text.contains('\r') {
        match (&read, Scenario::parse("a.toml", &format!("\u{feff}{}", text.replace('\n', "\r\n")))) {
            (Ok(plain), Ok(dressed)) => assert!(same(plain, &dressed), "{text}"),
            (plain, dressed) => assert_eq!(plain.as_ref().err(), dressed.as_ref().err(), "{text}"),
        }
    }
    match read {
        Ok(scenario) => {
            let outcome = printing_round_trips(&scenario, effort);
            // `spells` tells the checkers what a command runs, and may lie.
            let may_lie = || print(&scenario).contains("spells");
            if scenario.semantics() == Semantics::STRICT && !outcome.violations.is_empty() {
                assert!(may_lie(), "{:?} in\n{text}", outcome.violations);
            }
            Trial::Judged
        }
        Err(error) => {
            let error = error.to_string();
            let place: Vec<usize> = error.split(':').skip(1).take(2).flat_map(str::parse).collect();
            let [line @ (1..), column @ (1..)] = place[..] else { panic!("{error} names no place") };
            let length = text.split('\n').nth(line - 1).map(|line| line.chars().count());
            assert!(Some(column - 1) <= length, "{error} is outside {text:?}");
            Trial::Vacuous
        }
    }
}

/// The checker may abstain on a command that it cannot read, but must not accuse the engine of misreading it.
pub fn no_false_alarm(text: &str) -> Trial {
    let outcome = replay(&Scenario::parse("a.toml", text).unwrap_or_else(|error| panic!("{error}\n{text}")));
    assert_eq!(outcome.violations, [], "{text}");
    if outcome.abstained.get(&Invariant::MatchesModel) > Some(&0) { Trial::Vacuous } else { Trial::Judged }
}

/// The run breaks no invariant, and neither panics nor gets stuck.
pub fn invariants_hold(tapes: Tapes<'_>) -> Premises {
    match tapes.judge() {
        Ok((counts, excuses)) => Premises {
            counts: Invariant::ALL.iter().map(|name| name.to_string().into()).zip(counts).collect(),
            excuses,
        },
        Err(trouble) => panic!("{trouble}\n\nFor `permitsim replay`:\n\n{}", print(&tapes.scenario())),
    }
}
