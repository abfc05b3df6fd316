//! `permitsim explore`, as a user runs it.

mod common;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use common::{Ran, permitsim, run};
use permitsim::{Bounds, Explore, Invariant, Scenario};
use permitsim_engine::ports::{BoxFuture, RuleEvaluator};
use permitsim_engine::rules::{RuleError, RuleFile};
use serde_json::{Value, json};

fn explore_in(dir: impl AsRef<Path> + Copy, args: &str) -> Ran {
    run(permitsim(dir).arg("explore").args(args.split(' ')))
}

fn explore(args: &str) -> Ran {
    explore_in(tempfile::tempdir().unwrap().path(), args)
}

fn exhaustive(steps: &str, args: &str) -> Ran {
    exhaustive_with("", steps, args)
}

fn exhaustive_with(settings: &str, steps: &str, args: &str) -> Ran {
    let dir = tempfile::tempdir().unwrap();
    fs::write(
        dir.path().join("s.toml"),
        format!("format = 1\nnetwork.local-binding = true\n{settings}\nsteps = [{steps}]"),
    )
    .unwrap();
    explore_in(&dir, &format!("--exhaustive s.toml {args}"))
}

fn digest(result: &Value) -> u64 {
    u64::from_str_radix(result["digest"].as_str().unwrap(), 16).unwrap()
}

#[test]
fn strict_semantics_hold_and_every_invariant_is_exercised() {
    let dir = tempfile::tempdir().unwrap();
    let ran = explore_in(&dir, "--seeds 2000 --json");
    let result = ran.json();
    assert_eq!((ran.code, &result["violations"], &result["failures"]), (0, &json!([]), &json!([])));
    assert_eq!((&result["runs"], &result["rechecked"]), (&json!(2000), &json!(100)));
    assert_eq!(result["seeds"], json!([{ "first": 0, "last": 1999 }]));
    let invariants = result["invariants"].as_array().unwrap();
    assert_eq!(invariants.len(), Invariant::ALL.len());
    invariants.iter().for_each(|one| assert!(one["exercised"].as_u64().unwrap() >= 20, "{one}"));
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 0, "a clean search leaves nothing behind");
}

#[test]
fn each_switch_is_found_out_and_shrunk_to_a_scenario_that_fails_until_it_is_put_back() {
    for (switch, invariants) in [
        ("commit=live-first", &["no-allow-after-failed-commit"][..]),
        ("append=plain", &["saved-rule-survives", "no-allow-after-failed-commit"]),
        ("broken-rules=drop-all", &["crash-never-loosens"]),
        ("network-rules=last-wins", &["deny-is-final", "allow-has-consent"]),
        ("amendments=trusted", &["saved-rule-was-proposed"]),
        ("restrictions=literal", &["forbidden-never-runs"]),
    ] {
        let dir = tempfile::tempdir().unwrap();
        let ran = explore_in(&dir, &format!("--seeds 1000 --set {switch} --out found --json"));
        assert_eq!(ran.code, 1, "{switch}");
        let result = ran.json();
        assert_eq!(
            result,
            serde_json::from_slice::<Value>(&fs::read(dir.path().join("found/result.json")).unwrap()).unwrap()
        );
        let violations = result["violations"].as_array().unwrap();
        assert!(violations.iter().all(|found| found["invariant"] != "matches-model"), "the model knows {switch}");
        for invariant in invariants {
            let found = violations.iter().find(|found| found["invariant"] == *invariant);
            let found = found.unwrap_or_else(|| panic!("{switch} should break {invariant}"));
            assert!(found["steps"].as_u64().unwrap() <= 8, "{found}");
            let path = dir.path().join(found["scenario"].as_str().unwrap());
            let replay = || run(permitsim(&dir).args(["replay", "--json"]).arg(&path));
            let again = replay();
            let broken = again.json()["scenarios"][0]["violations"].as_array().unwrap().clone();
            assert!(again.code == 1 && broken.iter().any(|one| one["invariant"] == *invariant), "{found}");
            // In the file: under `--semantics`, a step that cannot be taken would fail nothing.
            let fixed: Vec<_> =
                found["text"].as_str().unwrap().lines().filter(|line| !line.starts_with("set =")).collect();
            fs::write(&path, fixed.join("\n")).unwrap();
            assert_eq!(replay().code, 0, "{found}");
        }
    }
}

/// The switches meet here, and a model that knows each alone may still be wrong about two together.
#[test]
fn under_codex_semantics_claims_break_but_the_model_agrees() {
    let ran = explore("--seeds 2000 --semantics codex --json");
    let result = ran.json();
    assert_eq!((ran.code, &result["failures"]), (1, &json!([])));
    for found in result["violations"].as_array().unwrap() {
        assert_ne!(found["invariant"], "matches-model", "{found}");
    }
}

#[test]
fn the_result_is_the_same_for_any_number_of_jobs() {
    let [one, three] = [1, 3].map(|jobs| explore(&format!("--seeds 150 --set commit=live-first --jobs {jobs} --json")));
    assert_eq!(one.code, 1);
    assert_eq!(one.out, three.out);
    let [one, three] =
        [1, 3].map(|jobs| explore(&format!("--exhaustive builtin:finishers_against_a_denial --jobs {jobs} --json")));
    assert_eq!(one.out, three.out);
}

#[test]
fn shards_split_the_seeds_and_their_digests_add_up() {
    let whole = explore("--first-seed 7 --seeds 100 --json").json();
    let shards = [1, 2, 3].map(|k| explore(&format!("--first-seed 7 --seeds 100 --shard {k}/3 --json")).json());
    let ranges = shards.each_ref().map(|shard| (shard["seeds"][0]["first"].clone(), shard["seeds"][0]["last"].clone()));
    assert_eq!(json!(ranges), json!([[7, 39], [40, 72], [73, 106]]));
    assert_eq!(shards.iter().map(digest).fold(0, u64::wrapping_add), digest(&whole));
    assert_eq!(shards.iter().map(digest).collect::<BTreeSet<_>>().len(), 3);
}

#[test]
fn an_invariant_that_was_never_exercised_is_flagged() {
    let ran = exhaustive("{ request = { id = 'a', host = 'a.example' } }", "--faults 0");
    let line = |name| ran.out.lines().find(|line| line.starts_with(name)).unwrap();
    assert!(line("finishers-agree").ends_with("0  NEVER EXERCISED") && line("every-request-ends").ends_with("1  held"));
}

#[test]
fn bad_arguments_exit_2_before_any_work() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("file"), "").unwrap();
    fs::create_dir_all(dir.path().join("odd/result.json")).unwrap();
    for (args, advice) in [
        ("--shard 0/2", "K from 1"),
        ("--shard 3/2", "K from 1"),
        ("--shard 1", "K from 1"),
        ("--time soon", "such as 30s"),
        ("--time 0s", "such as 30s"),
        ("--jobs 0", "from 1"),
        ("--out file/below", "cannot write to file/below"),
        ("--out odd", "cannot write to odd"),
        ("--first-seed 18446744073709551615", "lower --first-seed"),
        ("--set commit=never", "live-first"),
        ("--faults 2", "cannot be used"),
    ] {
        // So many seeds would never end.
        let ran = explore_in(&dir, &format!("--seeds 1000000000000 {args}"));
        assert!(ran.code == 2 && ran.out.is_empty() && ran.err.contains(advice), "{args}: {ran:?}");
    }
    assert!(explore("--exhaustive builtin:exhaustive").err.contains("takes one scenario"));
    assert!(explore("--seeds 2 --shard 1/3").err.contains("no seeds"));
}

#[test]
fn a_time_limit_ends_the_search_and_the_result_names_the_seeds_that_ran() {
    let result = explore("--time 1s --json").json();
    let runs = result["runs"].as_u64().unwrap();
    assert_eq!((&result["complete"], &result["interrupted"]), (&json!(false), &json!(false)));
    assert_eq!(result["seeds"], json!([{ "first": 0, "last": runs - 1 }]));
    assert_eq!(digest(&result), digest(&explore(&format!("--seeds {runs} --json")).json()));
}

#[test]
fn ctrl_c_still_writes_the_result_so_far() {
    let dir = tempfile::tempdir().unwrap();
    let mut command = permitsim(&dir);
    command.args(["explore", "--seeds", "1000000000000", "--out", "so-far"]);
    let child = command.stdout(Stdio::piped()).spawn().unwrap();
    // The handler is in place before the directory is made.
    while !dir.path().join("so-far").exists() {
        std::thread::sleep(Duration::from_millis(200));
    }
    assert!(Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success());
    let ran = Ran::from(child.wait_with_output().unwrap());
    assert!(ran.out.contains("interrupted after"), "{ran:?}");
    let result: Value = serde_json::from_slice(&fs::read(dir.path().join("so-far/result.json")).unwrap()).unwrap();
    assert_eq!((&result["interrupted"], &result["complete"]), (&json!(true), &json!(false)));
    assert_eq!(ran.code == 0, result["runs"] != 0);
}

#[test]
fn a_search_that_ran_nothing_fails() {
    let ran = explore("--time 1ns");
    assert!(ran.code == 1 && ran.out.contains("FAILED: stopped after 0 runs"), "{ran:?}");
}

#[test]
fn an_exhaustive_search_of_the_engine_makes_as_many_runs_as_arithmetic_says() {
    let runs = |steps: &str, args| {
        let result = exhaustive(steps, args).json();
        assert_eq!((&result["complete"], &result["ok"]), (&json!(true), &json!(true)));
        result["runs"].as_u64().unwrap()
    };
    // A request goes straight to its prompt, in one move: four of them have 4! orders.
    let requests = ["a", "b", "c", "d"].map(|id| format!("{{ request = {{ id = '{id}', host = '{id}.example' }} }}"));
    assert_eq!(runs(&format!("{{ race = [{}] }}", requests.join(",")), "--faults 0 --json"), 24);
    // A start on an empty disk is two moves, the step and one listing: 4! / (2! 2!) interleavings.
    let starts = "{ race = [{ start = { id = 'x' } }, { start = { id = 'y' } }] }";
    assert_eq!(runs(starts, "--faults 0 --json"), 6);
    // No fault; a power loss before, within or after the start; a crash within or after it; four errors and a delay,
    // for the listing and for the recheck of the folder that it did not find.
    assert_eq!(runs("{ start = {} }", "--json"), 1 + 3 + 2 + 2 * 5);
}

#[test]
fn an_exhaustive_search_finds_the_one_fault_that_matters() {
    let story = "{ request = { id = 'a', host = 'a.example' } }, { answer = { to = 'a', with = 'allow-always' } }";
    assert_eq!(exhaustive(story, "--set commit=live-first --faults 0").code, 0);
    for (switch, invariant) in
        [("commit=live-first", "no-allow-after-failed-commit"), ("append=plain", "saved-rule-survives")]
    {
        let result = exhaustive(story, &format!("--set {switch} --json")).json();
        let found = &result["violations"][0];
        assert_eq!(
            (&found["invariant"], &found["steps"], &found["reproduces"]),
            (&json!(invariant), &json!(3), &json!(true))
        );
    }
}

#[test]
fn an_expectation_that_fails_under_one_schedule_fails_the_exhaustive_search() {
    let [a, b] = ["a", "b"].map(|id| format!("{{ request = {{ id = '{id}', host = 'a.example' }} }}"));
    let ran = exhaustive(&format!("{{ race = [{a}, {b}] }}, {{ expect = {{ owner = 'a' }} }}"), "--faults 0");
    assert!(ran.code == 1 && ran.out.contains("expected a to be an owner"), "{ran:?}");
}

const ASKS: &str = "{ request = { id = 'a', host = 'a.example' } }";

#[test]
fn a_story_that_does_not_happen_as_written_fails_the_exhaustive_search() {
    let unfit = "{ race = [{ answer = { to = 'a', with = 'allow-always', by = 'guardian' } }, { advance = '1s' }] }";
    let ran = exhaustive(&format!("{ASKS}, {unfit}"), "--faults 0");
    assert!(ran.code == 1 && ran.out.contains("this `answer` cannot be taken"), "{ran:?}");
    let ran = exhaustive_with("violations = ['deny-is-final']", ASKS, "--faults 0");
    assert!(ran.code == 1 && ran.out.contains("expected a violation of deny-is-final"), "{ran:?}");
}

#[test]
fn under_other_semantics_an_exhaustive_search_lists_what_differs() {
    let fails = "{ fault = { op = 'rename' } }, { answer = { to = 'a', with = 'allow-always' } }";
    let story = format!("{ASKS}, {fails}, {{ expect = {{ denied = 'a' }} }}");
    assert_eq!(exhaustive(&story, "--faults 0 --json").json()["differences"], json!([]));
    let ran = exhaustive(&story, "--faults 0 --set append=plain");
    assert!(ran.code == 0 && ran.out.matches("difference: ").count() == 2, "{ran:?}");
}

#[test]
fn an_exhaustive_search_keeps_the_names_in_its_scenario() {
    let asks = "{ request = { id = 'request1', host = 'a.example', port = 1 } }";
    let denies = "{ answer = { to = 'request1', with = 'deny-always' } }";
    let allows =
        "{ answer = { to = 'a', with = 'allow-always' } }, { request = { id = 'z', host = 'a.example', port = 2 } }";
    let story = format!("{asks}, {ASKS}, {denies}, {allows}");
    let found = &exhaustive(&story, "--faults 0 --set network-rules=last-wins --json").json()["violations"][0];
    assert!(found["reproduces"] == true && found["text"].as_str().unwrap().contains("\"request1\""), "{found}");
}

#[test]
fn the_reduced_search_reaches_every_outcome_in_fewer_runs_whatever_the_jobs() {
    for story in Scenario::read_all(Path::new("builtin:exhaustive")).unwrap() {
        let search = |flags| {
            let bounds = if story.name().starts_with("two") { "--faults 0 --preemptions 3" } else { "--preemptions 0" };
            explore(&format!("--exhaustive {} {bounds} --json {flags}", story.location())).json()
        };
        let [one, three, full] = ["--jobs 1", "--jobs 3", "--full"].map(search);
        assert_eq!(one, three);
        assert_eq!((&one["outcomes"], &one["ok"], &full["covered"]), (&full["outcomes"], &json!(true), &json!(null)));
        assert!(one["runs"].as_u64() < full["runs"].as_u64() && one["covered"].is_object(), "{one}");
    }
}

#[test]
fn an_exhaustive_search_that_is_stopped_is_not_complete() {
    let args = "--exhaustive builtin:two_sessions_one_file --faults 9 --preemptions 9 --time 100ms";
    let ran = explore(args);
    assert!(ran.out.contains("at most 9 preemptions and 9 faults") && ran.out.contains("nothing is proved"), "{ran:?}");
    assert!(!ran.out.contains("complete"));
    assert_eq!(explore(&format!("{args} --json")).json()["complete"], false);
}

/// Finds a mistake in every seventh file that it reads, whatever is in it.
struct Moody(AtomicU32);

impl RuleEvaluator for Moody {
    fn evaluate<'a>(&'a self, path: &'a Path, text: &'a str) -> BoxFuture<'a, Result<RuleFile, RuleError>> {
        let refuses = self.0.fetch_add(1, Ordering::Relaxed).is_multiple_of(7);
        Box::pin(
            async move { if refuses { Err(RuleError::new(path, "no")) } else { RuleFile::parse_literal(path, text) } },
        )
    }
}

#[test]
fn a_run_that_does_not_repeat_is_a_failure_that_names_the_first_differing_event() {
    let scenario = &Scenario::read_all(Path::new("builtin:saving_a_command_rule")).unwrap()[0];
    let mut bounds = Bounds::default();
    bounds.preemptions = 0;
    let search = Explore::exhaustive(scenario, bounds).jobs(1.try_into().unwrap());
    let result = search.evaluator(Arc::new(Moody(AtomicU32::new(0)))).run();
    assert!(!result.ok());
    assert!(
        result.failures.iter().any(|failure| failure.message.starts_with("not deterministic: event ")),
        "{result:#?}"
    );
}
