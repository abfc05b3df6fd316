//! The properties. Each tries the same cases every time, and fails if too few of them gave it anything to judge.
//!
//! `PROPTEST_CASES` and `PROPTEST_RNG_SEED` ask for more cases, or for others.

use std::cell::{Cell, RefCell};

use arbitrary::{Arbitrary, Result, Unstructured};
use permitsim::fuzzing::Tapes;
use permitsim_proptests::inputs::{self, Argv, Saved};
use permitsim_proptests::oracles::{canonical, hosts, policy, reduction, rule_text, scenarios, transcripts};
use permitsim_proptests::{Effort, Tally, Trial, targets};
use proptest::collection::vec;
use proptest::prelude::any;
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// A case is a string of choices, so shrinking that shrinks whatever is made from it.
fn check(cases: u32, percent_judged: u32, property: impl Fn(&mut Unstructured<'_>) -> Result<Trial>) {
    let mut config = Config { failure_persistence: None, ..Config::default() };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = cases;
    }
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(0);
    }
    let (cases, judged) = (config.cases, Cell::new(0));
    let ran = TestRunner::new(config).run(&vec(any::<u8>(), 0..500), |choices| {
        judged.set(judged.get() + u32::from(property(&mut Unstructured::new(&choices)) == Ok(Trial::Judged)));
        Ok(())
    });
    ran.unwrap_or_else(|failure| panic!("{failure}"));
    assert!(100 * judged.get() >= cases * percent_judged, "only {} of {cases} cases were judged", judged.get());
    println!("{} of {cases} cases were judged", judged.get());
}

#[test]
fn respacing_and_requoting_keep_the_key() {
    check(2000, 30, |choices| canonical::respelling_keeps_the_key(&Argv::arbitrary(choices)?.0, choices));
}

#[test]
fn equal_keys_mean_the_same_command() {
    check(2000, 10, |choices| canonical::equal_keys_mean_the_same(&Argv::arbitrary(choices)?.0, choices));
}

#[test]
#[cfg(target_os = "linux")]
fn plain_scripts_run_their_segments() {
    use permitsim_proptests::oracles::lowering;
    check(500, 20, |choices| Ok(lowering::plain_scripts_run_their_segments(&inputs::script(choices)?)));
}

#[test]
fn host_normalization_is_idempotent() {
    check(4000, 50, |choices| Ok(hosts::normalizing_is_idempotent(&inputs::host(choices)?)));
}

#[test]
fn rule_lines_round_trip() {
    check(500, 80, |choices| {
        Ok(rule_text::lines_read_back(&<[Saved; 3]>::arbitrary(choices)?.map(|saved| saved.0), Effort::Full))
    });
}

#[test]
fn a_cut_append_leaves_the_earlier_rules() {
    check(200, 50, |choices| {
        let (probe, saved): (u8, [Saved; 3]) = choices.arbitrary()?;
        Ok(rule_text::a_cut_leaves_the_earlier_rules(&saved.map(|saved| saved.0), probe.into(), Effort::Full))
    });
}

#[test]
fn the_literal_parser_agrees_with_starlark() {
    check(1000, 30, |choices| {
        let verdict = rule_text::literal_parser_agrees_with_starlark(&inputs::rule_file(choices)?);
        Ok(if verdict == rule_text::Verdict::Rules { Trial::Judged } else { Trial::Vacuous })
    });
}

#[test]
fn the_fingerprint_ignores_order_and_nothing_else() {
    check(1000, 50, |choices| policy::fingerprint_ignores_only_order(&choices.arbitrary()?, choices));
}

#[test]
fn an_allow_never_lifts_a_restriction() {
    check(2000, 30, |choices| policy::allow_lifts_no_restriction(&Argv::arbitrary(choices)?.0, choices));
}

#[test]
fn an_allow_never_lifts_a_deny() {
    check(1000, 40, policy::allow_lifts_no_deny);
}

#[test]
fn an_accepted_amendment_matches_its_command() {
    check(2000, 20, |choices| policy::amendment_matches_its_command(&Argv::arbitrary(choices)?.0, choices));
}

#[test]
fn the_index_agrees_with_a_linear_scan() {
    check(2000, 50, |choices| policy::index_agrees_with_a_scan(&choices.arbitrary()?, choices));
}

#[test]
fn scenarios_round_trip_through_their_printer() {
    check(100, 100, |choices| {
        let (chooser, workload) = (choices.arbitrary()?, choices.bytes(choices.len())?);
        let outcome = scenarios::printing_round_trips(&Tapes { workload, chooser }.scenario(), Effort::Full);
        assert_eq!(outcome.violations, []);
        Ok(Trial::Judged)
    });
}

#[test]
fn plain_words_raise_no_false_alarm() {
    check(1500, 40, |choices| Ok(scenarios::no_false_alarm(&inputs::plain_words(choices)?)));
}

#[test]
fn the_reduced_search_finds_what_the_full_one_does() {
    check(16, 50, |choices| Ok(reduction::finds_what_the_full_search_finds(&inputs::race(choices)?)));
}

#[test]
fn reading_only_what_was_added_gives_what_reading_it_all_does() {
    check(2000, 5, |choices| {
        Ok(rule_text::a_longer_file_reads_the_same(&inputs::rule_file(choices)?, &inputs::rule_file(choices)?))
    });
}

#[test]
fn an_import_keeps_the_prompts_and_answers() {
    check(100, 70, |choices| Ok(transcripts::prompts_and_answers_are_kept(&choices.arbitrary()?, Effort::Full)));
}

#[test]
fn runs_from_bytes_exercise_every_invariant() {
    let tally = RefCell::new(Tally::default());
    check(400, 100, |choices| {
        tally.borrow_mut().add(targets::engine(choices.bytes(choices.len())?));
        Ok(Trial::Judged)
    });
    assert!(tally.borrow().0.values().min() > Some(&0), "{tally:?}");
}
