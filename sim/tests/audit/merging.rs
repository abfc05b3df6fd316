//! Several result files in one report.

use serde_json::{Value, json};

use crate::Folder;

#[test]
fn shards_add_up_to_the_whole_and_the_missing_ones_are_named() {
    let folder = Folder::new();
    folder.keep("whole.json", "explore --seeds 40");
    (1..=4).for_each(|number| {
        drop(folder.keep(&format!("{number}.json"), &format!("explore --seeds 40 --shard {number}/4")))
    });
    let (whole, parts) = (folder.audit("whole.json"), folder.audit("3.json 1.json 4.json 2.json"));
    assert_eq!(parts.exercised(), whole.exercised());
    for field in ["matrix", "failed_commit", "missing_shards"] {
        assert_eq!(parts.json[field], whole.json[field]);
    }
    assert!(parts.page.contains("40 runs of generated stories, from seeds 0 to 39."));

    // The second shard of another search is not the second of this one.
    folder.keep("other.json", "explore --first-seed 100 --seeds 4 --shard 2/4");
    let report = folder.audit("1.json 3.json other.json");
    for shard in [
        "2/4 of the search of seeds 0 to 39",
        "4/4 of the search of seeds 0 to 39",
        "3/4, 4/4 of the search of seeds 100",
    ] {
        assert!(
            [&report.ran.out, &report.page, &report.junit]
                .iter()
                .all(|text| text.contains(&format!("Missing shard {shard}"))),
            "{shard}"
        );
    }
}

#[test]
fn no_run_is_counted_twice_and_no_violation_is_lost() {
    let folder = Folder::new();
    let search = |name, flags| folder.keep(name, &format!("explore --set commit=live-first {flags}"));
    assert_eq!(search("small.json", "--first-seed 8 --seeds 4")["ok"], false);
    let mut large = search("large.json", "--first-seed 11 --seeds 5");
    (large["ok"], large["violations"]) = (true.into(), json!([]));
    folder.write("large.json", large.to_string());
    let (alone, both) = (folder.audit("large.json"), folder.audit("small.json large.json large.json"));
    assert_eq!((both.exercised(), &both.json["matrix"]), (alone.exercised(), &alone.json["matrix"]));
    assert_eq!(both.claim("no-allow-after-failed-commit")["status"], "violated");
    assert!(both.ran.out.contains("Not counted: small.json repeats seeds"), "{}", both.ran.out);

    // The same seeds on turmoil are other runs.
    search("turmoil.json", "--first-seed 11 --seeds 5 --net turmoil");
    assert!(
        folder.audit("large.json turmoil.json").json["searches"]
            .as_array()
            .unwrap()
            .iter()
            .all(|one| one["counted"] == true)
    );

    for faults in [0, 1] {
        let line = format!("explore --exhaustive builtin:finishers_against_a_denial --preemptions 0 --faults {faults}");
        folder.keep(&format!("{faults}.json"), &line);
    }
    assert_eq!(folder.audit("0.json 1.json").exercised(), folder.audit("1.json").exercised());

    // A namesake is another scenario.
    folder.write("finishers_against_a_denial.toml", "format = 1\nsteps = [{ start = {} }]");
    folder.keep("namesake.json", "explore --exhaustive finishers_against_a_denial.toml --faults 0");
    let report = folder.audit("1.json namesake.json");
    assert!(
        report.page.contains("of 2 scenarios") && report.page.contains("--exhaustive finishers_against_a_denial.toml")
    );
}

#[test]
fn builds_and_semantics_are_not_mixed() {
    let folder = Folder::new();
    let mut other = folder.keep("strict.json", "explore --seeds 1");
    let loom = part(&other, "loom", json!({ "models": [model(true)] }));
    other["source_hash"] = "0".repeat(64).into();
    folder.write("build.json", other.to_string());
    folder.write("loom.json", loom.to_string());
    folder.keep("switch.json", "explore --first-seed 1 --seeds 1 --set amendments=trusted");
    folder.keep("what-if.json", "replay builtin:net_allow_unwritable_strict --semantics codex");
    for (arguments, why) in [
        ("strict.json build.json", "source hash"),
        ("strict.json switch.json", "semantics"),
        ("strict.json what-if.json", "semantics"),
        ("loom.json switch.json", "semantics"),
        ("strict.json --semantics=codex", "semantics"),
    ] {
        let ran = folder.run(&format!("audit {arguments}"));
        let mut files = arguments.split(' ').filter(|word| word.ends_with(".json"));
        assert!(ran.code == 2 && ran.err.contains(why) && files.all(|file| ran.err.contains(file)), "{ran:?}");
    }
}

/// A result of the nightly, of the same build as `search`.
fn part(search: &Value, name: &str, mut fields: Value) -> Value {
    let head = json!({ "format": 1, "source_hash": search["source_hash"], "part": name, "ok": true, "night": 7 });
    head.as_object()
        .unwrap()
        .iter()
        .for_each(|(key, value)| _ = fields.as_object_mut().unwrap().entry(key).or_insert(value.clone()));
    fields
}

fn model(ok: bool) -> Value {
    json!({ "name": "race", "invariant": "deny-is-final", "preemptions": 3, "interleavings": 900, "ok": ok })
}

#[test]
fn whatever_went_wrong_at_night_fails_the_audit() {
    let folder = Folder::new();
    let search = folder.keep("scenarios.json", "replay");
    let bug =
        |caught| json!({ "name": "slip", "mistake": "A slip.", "layer": "loom", "caught": caught, "test": "race" });
    let target = |ok| json!({ "name": "engine", "oracle": "It holds.", "seconds": 1, "runs": 5, "ok": ok });
    let good = json!({ "models": [model(true)], "mutants": [bug(true)], "targets": [target(true)], "shard": { "number": 1, "of": 2 } });
    folder.write("good.json", part(&search, "all", good).to_string());
    let report = folder.audit("scenarios.json good.json");
    assert_eq!((report.ran.code, &report.json["not_run"]), (0, &json!(["search", "turmoil", "exhaustive"])));
    assert_eq!(report.claim("deny-is-final")["layers"]["loom"], 900);
    assert_eq!(report.json["planted_bugs"][0]["invariant"], "deny-is-final");
    assert_eq!(report.exercised(), folder.audit("scenarios.json").exercised());
    assert!(report.ran.out.contains("Missing shard 2/2 of the part `all` of night 7"));

    for (fields, shown) in [
        (json!({ "models": [model(false)] }), "the loom model race failed"),
        (json!({ "mutants": [bug(false)] }), "the planted bug slip survived"),
        (json!({ "targets": [target(false)] }), "the fuzzer engine failed"),
        (json!({ "problems": ["the build failed"] }), "the build failed"),
        (json!({ "ok": false }), "bad.json says that it failed"),
    ] {
        folder.write("bad.json", part(&search, "other", fields).to_string());
        let report = folder.audit("scenarios.json good.json bad.json");
        assert!(report.ran.code == 1 && report.page.contains(shown) && report.junit.contains(shown), "{shown}");
    }
}
