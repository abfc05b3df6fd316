//! A verdict says no more than is known: floors, unfinished work, `--require`, excuses, and what is not modelled.

use serde_json::{Value, json};

use crate::Folder;

#[test]
fn fifty_seeds_are_under_every_floor() {
    let folder = Folder::new();
    folder.keep("few.json", "explore --seeds 50");
    let report = folder.audit("few.json");
    assert!(report.claims().iter().all(|claim| claim["exercised"].as_u64() < claim["floor"].as_u64()));
    assert!(report.json["complete"] == false && !report.ran.out.contains("PASSED"));
}

#[test]
fn one_case_under_a_floor_is_incomplete_and_fails_only_if_completeness_is_required() {
    let folder = Folder::new();
    let mut result = folder.ample_search();
    let report = folder.audit("ample.json --require complete");
    assert_eq!(report.headline(), ("PASSED", 0));
    report.assert_says("claims held (the permitsim engine under strict semantics)");

    let (name, floor) = (report.claims()[1]["name"].as_str().unwrap(), report.claims()[1]["floor"].as_u64().unwrap());
    result["invariants"][1]["exercised"] = floor.into();
    assert_eq!(folder.audit_of(&result, "").headline(), ("PASSED", 0));
    result["invariants"][1]["exercised"] = (floor - 1).into();
    // Cases that were not judged are no evidence.
    result["invariants"][1]["abstained"] = floor.into();
    result["invariants"][1]["excused"] = floor.into();
    let report = folder.audit_of(&result, "");
    assert_eq!((report.headline(), &report.claim(name)["status"]), (("INCOMPLETE", 0), &json!("held")));
    report.assert_says("held, under its floor");
    let report = folder.audit_of(&result, "--require complete");
    assert_eq!(report.headline(), ("FAILED", 1));
    report.assert_says(&format!(
        "the audit is incomplete. Under the floor, for the permitsim engine under strict semantics: {name}."
    ));
}

#[test]
fn work_that_did_not_finish_is_incomplete() {
    let folder = Folder::new();
    let search = folder.ample_search();
    let with = |result: &Value, changes: Value| {
        let mut result = result.clone();
        result.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        result
    };
    let exhaustive = folder
        .keep("narrow.json", "explore --exhaustive builtin:finishers_against_a_denial --faults 0 --preemptions 0");
    let wider = with(&exhaustive, json!({ "complete": false, "bounds": { "faults": 1, "preemptions": 0 } }));
    let bugs =
        json!({ "format": 1, "part": "mutants", "ok": true, "source_hash": search["source_hash"], "untried": ["a"] });
    let (stopped, unfinished) = ("Stopped before the last seed", "Exhaustive searches that did not finish");
    for (result, why) in [
        (with(&search, json!({ "shard": { "number": 1, "of": 2 } })), Some("Missing shard 2/2")),
        (with(&search, json!({ "complete": false })), Some(stopped)),
        (with(&search, json!({ "complete": false, "open_ended": true })), None),
        (with(&search, json!({ "complete": false, "open_ended": true, "interrupted": true })), Some(stopped)),
        (with(&exhaustive, json!({ "complete": false })), None),
        (with(&wider, json!({ "open_ended": true })), None),
        (wider, Some(unfinished)),
        (bugs, Some("Not tried: 1 planted bug.")),
    ] {
        let report = folder.audit_of(&result, "ample.json narrow.json");
        assert_eq!(report.headline(), (if why.is_some() { "INCOMPLETE" } else { "PASSED" }, 0), "{why:?}");
        why.into_iter().for_each(|why| report.assert_says(why));
    }
}

#[test]
fn the_verdict_counts_the_planted_bugs_that_were_left_untried() {
    let folder = Folder::new();
    let hash = &folder.ample_search()["source_hash"];
    let bugs = json!({ "format": 1, "part": "mutants", "ok": true, "source_hash": hash, "untried": ["a", "b"] });
    folder.audit_of(&bugs, "ample.json").assert_says("strict semantics); 2 planted bugs left untried");
}

#[test]
fn only_a_search_that_asks_for_no_number_of_seeds_is_open_ended() {
    let folder = Folder::new();
    for (flags, open_ended) in [("--time 1ms", true), ("--time 1ms --seeds 1000000", false), ("--seeds 1", false)] {
        assert_eq!(folder.keep("a.json", &format!("explore {flags}"))["open_ended"], open_ended, "{flags}");
    }
}

#[test]
fn a_required_layer_must_have_run() {
    let folder = Folder::new();
    folder.ample_search();
    assert_eq!(folder.audit("ample.json --require search").headline(), ("PASSED", 0));
    let report = folder.audit("ample.json --require search --require planted-bugs --require loom,histories");
    assert_eq!((report.headline(), report.json["problems"].as_array().unwrap().len()), (("FAILED", 1), 3));
    for layer in ["planted bugs", "loom", "histories"] {
        report.assert_says(&format!("the layer `{layer}` was not run"));
    }
    assert_eq!(folder.run(report.json["command"].as_str().unwrap().strip_prefix("permitsim ").unwrap()).code, 1);
    let ran = folder.run("audit ample.json --require lom");
    assert!(ran.code == 2 && ran.err.contains("loom, fuzz, histories, live, planted-bugs"), "{ran:?}");
}

#[test]
fn the_three_counts_and_the_excuses_of_every_layer_are_shown() {
    let folder = Folder::new();
    let name = "saved-rule-survives";
    let excuse = |cause: &str, count: Value| json!({ "invariant": name, "rule": "R", "file": "a.rules", "cause": cause, "count": count, "seed": 7 });
    let row = json!({ "name": name, "exercised": 900_000, "abstained": 20, "excused": 3 });
    let mut search = folder.ample_search();
    *search["invariants"].as_array_mut().unwrap().iter_mut().find(|row| row["name"] == name).unwrap() = row.clone();
    (search["excuses"], search["evaluated_on_trust"]) = (json!([excuse("rename-window", 3.into())]), 2.into());

    folder.write("story.toml", "format = 1\nsteps = [{ start = {} }]");
    let mut part = folder.keep("story.json", "replay story.toml");
    let run = &mut part["scenarios"][0];
    (run["abstained"][name], run["excused"][name]) = (5.into(), 1.into());
    run["excuses"] = json!([excuse("removed", Value::Null)]);
    run["excuses_under_other_seeds"] = json!([excuse("removed", 10.into())]);
    run["warnings"] = json!([{ "line": 2, "message": "idle" }]);
    part["searches"] = json!([search]);
    part["targets"] = json!([{
        "name": "engine", "oracle": "It holds.", "seconds": 1, "runs": 5, "ok": true,
        "invariants": [row], "excuses": [excuse("rename-window", 3.into())],
    }]);

    let report = folder.audit_of(&part, "edited.json");
    assert_eq!(["exercised", "abstained", "excused"].map(|count| &report.claim(name)[count]), [1_800_000, 45, 17]);
    assert!(
        report.row(name).starts_with("1,800,000 ") && report.row(name).ends_with(" 45 17 held"),
        "{}",
        report.ran.out
    );
    assert!(report.junit.contains("Abstained: 45. Excused: 17.") && report.page.contains("<td>45</td><td>17</td>"));
    let excuses = &report.json["excuses"];
    assert_eq!((report.ran.code, [&excuses[0]["count"], &excuses[1]["count"]]), (0, [&json!(11), &json!(6)]));
    assert!(excuses[0]["examples"][1]["command"].as_str().unwrap().ends_with("story.toml --seed 7"));
    for text in
        ["R in a.rules", "somebody else removed it", "just before a commit's rename", "Taken on trust", "warnings"]
    {
        report.assert_says(text);
    }
}

#[test]
fn a_claim_that_rests_on_the_engines_own_account_says_so() {
    let folder = Folder::new();
    folder.ample_search();
    let report = folder.audit("ample.json");
    report.assert_says("the engine's own account");
    for invariant in permitsim::Invariant::ALL {
        let (name, account) = (invariant.to_string(), invariant.engine_account());
        assert_eq!(report.claim(&name)["engine_account"], json!(account));
        assert_eq!(report.row(&name).contains("own account"), account.is_some());
    }
}

#[test]
fn under_codex_semantics_what_the_model_leaves_out_is_never_plainly_held() {
    let folder = Folder::new();
    let mut result = folder.ample_search();
    assert!(folder.audit("ample.json").claims().iter().all(|claim| claim["not_modelled"].is_null()));
    result["semantics"] = json!(permitsim_engine::semantics::Semantics::CODEX);
    let report = folder.audit_of(&result, "");
    report.assert_says("held in our model only (the permitsim engine under codex semantics, not Codex itself)");
    assert!(report.ran.code == 0 && !report.ran.out.contains("All "));

    let exhaustive =
        "explore --exhaustive builtin:finishers_against_a_denial --faults 0 --preemptions 0 --semantics codex";
    let (table, found) = (folder.run(exhaustive).out, folder.keep("found.json", exhaustive));
    assert!(table.lines().any(|line| line.starts_with("finishers-agree") && line.ends_with("held in our model only")));
    let junit = roxmltree::Document::parse(&report.junit).unwrap();
    for name in ["finishers-agree", "blame-is-exact"] {
        let how = report.claim(name)["not_modelled"].as_str().unwrap();
        assert_eq!((&report.claim(name)["status"], &found["not_modelled"][name]), (&json!("held"), &json!(how)));
        assert!(report.row(name).ends_with("held in our model only"));
        report.assert_says(how);
        let case = junit.descendants().find(|node| node.attribute("name") == Some(name)).unwrap();
        assert!(case.children().any(|node| node.has_tag_name("skipped")));
        let row = report.page.split_once(&format!(">{name}</a></th>")).unwrap().1.split_once("</td>").unwrap().0;
        assert!(row.contains("tag absent\">held in our model only"), "{row}");
    }
}

#[test]
fn the_manual_has_the_floors() {
    let folder = Folder::new();
    folder.ample_search();
    let manual = include_str!("../../../docs/audit.md").replace(',', "");
    for claim in folder.audit("ample.json").claims() {
        let (name, floor) = (format!("`{}`", claim["name"].as_str().unwrap()), format!("| {} |", claim["floor"]));
        assert!(manual.lines().any(|line| line.starts_with(&floor) && line.contains(&name)), "{name}");
    }
}
