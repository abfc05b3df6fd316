//! The turmoil tier, as a user runs it. Its built-in scenarios run with all the others, in `replay.rs`.

mod common;

use std::fs;
use std::path::Path;
use std::sync::Arc;

use common::{Ran, permitsim, run};
use permitsim::{Invariant, Replay, Scenario};
use permitsim_engine::ports::{BoxFuture, RuleEvaluator};
use permitsim_engine::rules::{RuleError, RuleFile};
use serde_json::{Value, json};

const ASKS: &str = "{ request = { id = 'a', host = 'a.example' } }";

fn explore_in(dir: impl AsRef<Path>, args: &str) -> Ran {
    run(permitsim(dir).args(["explore", "--net", "turmoil", "--json"]).args(args.split(' ')))
}

fn explore(args: &str) -> Ran {
    explore_in(tempfile::tempdir().unwrap().path(), args)
}

fn scenario(net: &str, steps: &str) -> String {
    format!("format = 1\nnet = '{net}'\nsteps = [{steps}]")
}

/// Runs the command beside the scenario `s.toml`.
fn beside(scenario: &str, command: &str) -> Ran {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("s.toml"), scenario).unwrap();
    run(permitsim(&dir).args(command.split(' ')))
}

#[test]
fn strict_semantics_hold_and_every_invariant_is_exercised() {
    let ran = explore("--seeds 300");
    let result = ran.json();
    assert_eq!((ran.code, &result["violations"], &result["failures"]), (0, &json!([]), &json!([])));
    assert_eq!((&result["net"], &result["runs"], &result["rechecked"]), (&json!("turmoil"), &json!(300), &json!(15)));
    let invariants = result["invariants"].as_array().unwrap();
    assert_eq!(invariants.len(), Invariant::ALL.len());
    invariants.iter().for_each(|one| assert_ne!(one["exercised"], 0, "{one}"));
}

#[test]
fn the_failed_commit_is_found_and_shrunk_to_a_scenario_in_which_the_origin_receives_bytes() {
    let dir = tempfile::tempdir().unwrap();
    let result = explore_in(&dir, "--seeds 30 --set commit=live-first").json();
    let found = &result["violations"][0];
    assert_eq!(
        (&found["invariant"], &found["steps"], &found["reproduces"]),
        (&json!("no-allow-after-failed-commit"), &json!(3), &json!(true))
    );
    let replay =
        |flags: &[&str]| run(permitsim(&dir).args(["replay", found["scenario"].as_str().unwrap()]).args(flags));
    let (again, fixed) = (replay(&[]), replay(&["--semantics", "strict"]));
    assert!(again.code == 1 && again.out.contains("receives the bytes of a"), "{again:?}");
    assert!(fixed.code == 0 && !fixed.out.contains("receives"), "{fixed:?}");
}

#[test]
fn the_digest_is_the_same_in_any_process_job_count_and_split_into_shards() {
    let digest = |result: Value| u64::from_str_radix(result["digest"].as_str().unwrap(), 16).unwrap();
    let [one, three] = [1, 3].map(|jobs| explore(&format!("--seeds 30 --jobs {jobs}")));
    assert_eq!(one.out, three.out);
    let shards = [1, 2].map(|k| digest(explore(&format!("--seeds 30 --shard {k}/2")).json()));
    assert_eq!(shards[0].wrapping_add(shards[1]), digest(one.json()));

    let direct = run(permitsim("/").args(["explore", "--seeds", "30", "--json"])).json();
    assert_eq!(direct["net"], "direct");
    assert_ne!(digest(direct), digest(one.json()));
}

#[test]
fn a_schedule_decides_whether_a_hang_up_arrives_before_the_answer() {
    let race = |schedule: &str, expected: &str| {
        let steps = "{ disconnect = 'a' }, { answer = { to = 'a', with = 'allow-always' } }";
        let race = format!("{{ race = {{ schedule = [{schedule}], steps = [{steps}] }} }}");
        let ran = beside(&scenario("turmoil", &format!("{ASKS}, {race}, {{ expect = {expected} }}")), "replay s.toml");
        assert_eq!(ran.code, 0, "{ran:?}");
    };
    race("'disconnect:a', 'net*2', 'a', 'answer:a'", "{ no-file = true, unreached = 'a' }");
    race("'disconnect:a', 'answer:a', 'a'", "{ commit = { of = 'a', ended = 'committed' } }");
}

#[test]
fn an_exhaustive_search_keeps_to_its_scenarios_tier() {
    let race = "{ race = [{ disconnect = 'a' }, { answer = { to = 'a', with = 'allow-once' } }] }";
    let story = scenario("turmoil", &format!("{ASKS}, {race}, {{ expect = {{ unreached = 'a' }} }}"));
    let result = beside(&story, "explore --exhaustive s.toml --faults 0 --preemptions 0 --json").json();
    assert_eq!((&result["net"], &result["complete"]), (&json!("turmoil"), &json!(true)));
    // In some order, the answer is first.
    assert!(result["failures"][0]["message"].as_str().unwrap().contains("expected a to reach no origin"), "{result}");
}

#[test]
fn expectations_are_judged_by_what_the_origin_and_the_client_saw() {
    // The engine allows the request, and nothing gets through.
    let story = format!("{ASKS}, {{ hold-link = 'origins' }}, {{ answer = {{ to = 'a', with = 'allow-once' }} }}");
    for (expected, complaint) in [
        ("allowed = 'a'", "expected a to be allowed"),
        ("denied = 'a'", "expected a to be denied"),
        ("pending = 'a'", "expected a to be pending"),
        ("reached.a = '*'", "it reached no origin"),
        ("heard.a = 'origin'", "heard `nothing`"),
    ] {
        let ran = beside(&scenario("turmoil", &format!("{story}, {{ expect = {{ {expected} }} }}")), "replay s.toml");
        assert!(ran.code == 1 && ran.out.contains(complaint), "{expected}: {ran:?}");
    }
}

#[test]
fn a_step_that_its_tier_cannot_take_exits_2_and_says_what_next() {
    for (net, step, advice) in [
        ("direct", "{ partition = 'clients' }", "add `net = \"turmoil\"`"),
        ("direct", "{ expect = { unreached = 'a' } }", "add `net = \"turmoil\"`"),
        ("direct", "{ race = { schedule = ['net'], steps = [{ drop = 'a' }] } }", "names no step"),
        ("turmoil", "{ heal = 'proxy' }", "\"clients\", \"origins\""),
        ("turmoil", "{ partition = '10.0.0.1' }", "use `hold-link`"),
        ("turmoil", "{ request = { id = 'b', host = 'a.example', reuses = 'a' } }", "add `protocol = \"http\"`"),
        ("turmoil", "{ request = { id = 'b', host = 'é.example' } }", "printable ASCII"),
        ("turmoil", "{ request = { id = 'b', host = 'b', protocol = 'http', method = 'G T' } }", "use letters"),
    ] {
        let ran = beside(&scenario(net, &format!("{ASKS}, {step}")), "replay s.toml");
        assert!(ran.code == 2 && ran.err.contains("s.toml:3:") && ran.err.contains(advice), "{step}: {ran:?}");
    }
    let ran = run(permitsim("/").args(["explore", "--net", "tcp"]));
    assert!(ran.code == 2 && ran.err.contains("direct or turmoil"), "{ran:?}");
}

struct Panicky;

impl RuleEvaluator for Panicky {
    fn evaluate<'a>(&'a self, _: &'a Path, _: &'a str) -> BoxFuture<'a, Result<RuleFile, RuleError>> {
        panic!("planted")
    }
}

#[test]
fn a_panic_inside_a_host_fails_the_run() {
    let story = scenario("turmoil", &format!("{ASKS}, {{ answer = {{ to = 'a', with = 'allow-always' }} }}"));
    let outcome = Replay::new(&Scenario::parse("s.toml", &story).unwrap()).evaluator(Arc::new(Panicky)).run();
    assert!(!outcome.ok() && outcome.timeline().to_string().contains("panic: planted"), "{}", outcome.timeline());
}
