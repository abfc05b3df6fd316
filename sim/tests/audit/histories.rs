//! Results of `verify`, alone and beside others.

use permitsim::Invariant;
use serde_json::{Value, json};

use crate::Folder;

const THEIRS: &str = "my-engine 1.2";
const OURS: &str = concat!("permitsim ", env!("CARGO_PKG_VERSION"));
const CLAIM: &str = "allow-has-consent";
const UNOBSERVABLE: &str = "memory-matches-disk";

/// It exercised each claim but [`UNOBSERVABLE`] that often.
fn history(file: &str, engine: &str, exercised: u64) -> Value {
    let row = |name: String| {
        let (status, exercised) = match exercised {
            _ if name == UNOBSERVABLE => ("not-observable", 0),
            0 => ("not-exercised", 0),
            _ => ("held", exercised),
        };
        json!({ "name": name, "status": status, "exercised": exercised, "abstained": 0, "excused": 0 })
    };
    json!({
        "file": file, "engine": engine, "semantics": (engine == OURS).then_some("strict"), "events": 10, "ended": true,
        "digest": format!("{exercised:016x}"), "evaluated_on_trust": 0,
        "invariants": Invariant::ALL.iter().map(Invariant::to_string).map(row).collect::<Vec<_>>(),
    })
}

/// Of the same build as `search`.
fn verified(search: &Value, histories: &[Value]) -> Value {
    json!({
        "format": 1, "ok": true, "source_hash": search["source_hash"], "histories": histories,
        "invariants": histories[0]["invariants"], "violations": [], "excuses": [],
    })
}

#[test]
fn alone_they_are_an_audit_of_the_engine_that_they_name() {
    let folder = Folder::new();
    let search = folder.ample_search();
    let report = folder.audit_of(&verified(&search, &[history("a.jsonl", THEIRS, 1_000_000)]), "--require histories");
    assert_eq!(
        (report.headline(), &report.claim(UNOBSERVABLE)["status"]),
        (("INCOMPLETE", 0), &json!("not-observable"))
    );
    assert_eq!(
        (&report.claim(CLAIM)["layers"]["histories"], &report.json["semantics"]),
        (&json!(1_000_000), &Value::Null)
    );
    report.assert_says("claims not observable (the engine `my-engine 1.2`)");
    assert!([&report.ran.out, &report.page, &report.junit].iter().all(|text| !text.contains("permitsim engine")));

    assert_eq!(folder.audit_of(&verified(&search, &[history("a.jsonl", THEIRS, 0)]), "").headline(), ("FAILED", 1));
    assert!(!folder.audit("ample.json").json.to_string().contains("\"histories\":null"));
}

#[test]
fn one_engines_counts_are_no_evidence_about_another() {
    let folder = Folder::new();
    let search = folder.ample_search();
    folder.keep("few.json", "explore --seeds 1");
    let few = folder.audit("few.json");
    let mut under_codex = history("b.jsonl", OURS, 2_000_000);
    under_codex["semantics"] = "codex".into();
    let report = folder.audit_of(&verified(&search, &[history("a.jsonl", THEIRS, 1_000_000), under_codex]), "few.json");
    assert_eq!((report.headline(), report.exercised()), (("FAILED", 1), few.exercised()));
    assert_eq!(report.json["engines"].as_array().unwrap().len(), 3);

    let report = folder.audit_of(&verified(&search, &[history("a.jsonl", THEIRS, 0)]), "ample.json");
    assert_eq!(report.headline(), ("INCOMPLETE", 0));
    assert_eq!(report.json["engines"][1]["invariants"][1]["status"], "not-exercised");
    report.assert_says("claims held (the permitsim engine under strict semantics); ");
    report.assert_says("1 not observable (the engine `my-engine 1.2`)");

    // Our own history does count for us.
    let report = folder.audit_of(&verified(&search, &[history("a.jsonl", OURS, 7)]), "ample.json");
    assert_eq!((report.headline(), &report.claim(CLAIM)["exercised"]), (("PASSED", 0), &json!(1_000_007)));
}

#[test]
fn a_violation_fails_the_audit_with_its_file_its_line_and_its_command() {
    let folder = Folder::new();
    let mut result = verified(&folder.ample_search(), &[history("my log.jsonl", THEIRS, 3)]);
    result["violations"] =
        json!([{ "invariant": CLAIM, "message": "a was allowed", "line": 7, "file": "my log.jsonl" }]);
    for others in ["", "ample.json edited.json"] {
        let report = folder.audit_of(&result, others);
        assert_eq!((report.headline(), &report.claim(CLAIM)["status"]), (("FAILED", 1), &json!("violated")));
        assert_eq!(report.claim(CLAIM)["violations"].as_array().unwrap().len(), 1);
        assert_eq!(report.claim(CLAIM)["violations"][0]["line"], 7);
        for text in ["my log.jsonl:7, by my-engine 1.2", "a was allowed", "permitsim verify 'my log.jsonl'"] {
            report.assert_says(text);
        }
        assert_eq!(report.row(CLAIM).ends_with("held"), !others.is_empty());
    }

    result["violations"][0]["file"] = "absent.jsonl".into();
    folder.write("bad.json", result.to_string());
    assert!(folder.run("audit bad.json").err.contains("in none of its histories"));
    result["violations"] = json!([]);
    result["histories"][0]["invariants"][1]["status"] = "violated".into();
    assert_eq!(folder.audit_of(&result, "ample.json").headline(), ("FAILED", 1));
}

#[test]
fn a_history_counts_once_and_what_it_leaves_open_is_said() {
    let folder = Folder::new();
    let search = folder.ample_search();
    let mut one = history("a.jsonl", OURS, 3);
    (one["ended"], one["evaluated_on_trust"]) = (false.into(), 1.into());
    let mut result =
        verified(&search, &[one.clone(), one, history("copy.jsonl", OURS, 3), history("b.jsonl", OURS, 4)]);
    let excuse = |history| json!({ "invariant": CLAIM, "rule": "R", "file": "rules", "cause": "removed", "line": 3, "history": history });
    result["excuses"] = ["a.jsonl", "a.jsonl", "copy.jsonl"].map(excuse).into();
    let report = folder.audit_of(&result, "edited.json ample.json");
    assert_eq!(
        (&report.claim(CLAIM)["layers"]["histories"], &report.json["excuses"][0]["count"]),
        (&json!(7), &json!(1))
    );
    assert_eq!(report.headline(), ("INCOMPLETE", 0));
    for text in ["no hang can show: a.jsonl.", "in 1 case a rule file was a program", "20 events in 2 files"] {
        report.assert_says(text);
    }
}
