//! The rig on Codex 0.177.3 itself.

use serde_json::Value;

use crate::{Folder, codex};

fn broken(violations: &Value) -> Vec<&str> {
    violations.as_array().unwrap().iter().map(|found| found["invariant"].as_str().unwrap()).collect()
}

#[test]
fn recorded_scenarios_agree() {
    let Some(codex) = codex() else { return };
    let names = "net_allow_unwritable net_concurrent net_interrupt net_no_active_turn net_client_disconnect net_allow_locked late_answers_save_nothing \
                 patch_session disk_full torn_utf8 allow_flush_fails owner_leaves_during_allow_write start_read_fails";
    let names: Vec<_> = names.split(' ').map(|name| format!("builtin:{name}")).collect();
    let arguments: Vec<_> =
        ["replay", "--target", &codex].into_iter().chain(names.iter().map(String::as_str)).collect();
    let ran = Folder::new().run(&arguments);
    assert!(
        ran.code == 0 && ran.out.contains("13 passed, 0 failed, 0 skipped; live on codex 0.177.3"),
        "{}{}",
        ran.out,
        ran.err
    );
    assert!(!ran.out.contains("unlike our model"), "{}", ran.out);
}

#[test]
fn a_scenario_for_other_semantics_asks_what_if() {
    let Some(codex) = codex() else { return };
    let folder = Folder::new();
    let ran = folder.run(&[
        "replay",
        "builtin:net_allow_unwritable_strict",
        "--target",
        &codex,
        "--json",
        "--history",
        "h.jsonl",
    ]);
    let result = &ran.json()["scenarios"][0];
    assert_eq!((ran.code, &result["mismatches"]), (1, &Value::Array(Vec::new())));
    assert!(
        result["differences"][0].is_object() && broken(&result["violations"]).contains(&"no-allow-after-failed-commit")
    );
    // Its history is judged alike.
    assert_eq!(
        broken(&folder.run(&["verify", "h.jsonl", "--json"]).json()["violations"]),
        broken(&result["violations"])
    );
}

#[test]
fn a_difference_from_our_model_is_reported_with_its_cause() {
    let Some(codex) = codex() else { return };
    let text = r#"violations = ["forbidden-never-runs"]
        steps = [
          { write = { path = "rules/shared/team.txt", text = 'prefix_rule(["wipe"], decision="forbidden")' } },
          { symlink = { path = "rules/team.rules", to = "shared/team.txt" } },
          { command = { id = "a", run = "wipe" } },
        ]"#;
    let (code, result) = Folder::new().replay(&codex, text);
    assert_eq!(
        (code, result["model_differences"][0]["listed_as"].as_str()),
        (0, Some("loading skips symlinked rule files"))
    );
}

#[test]
fn an_interrupt_during_a_save_keeps_the_rule_and_stops_the_command() {
    let Some(codex) = codex() else { return };
    let text = r#"steps = [
          { command = { id = "a", run = "make", escalated = true } },
          { hold = { op = "write" } },
          { answer = { to = "a", with = "allow-always" } },
          { interrupt = {} },
          { release = "write" },
          { turn = {} },
          { command = { id = "b", run = "make", escalated = true } },
          { expect = { denied = "a", allowed = "b", prompts = 1 } },
        ]"#;
    let (code, result) = Folder::new().replay(&codex, text);
    let cause = result["model_differences"][0]["listed_as"].as_str().unwrap_or_default();
    assert!(code == 0 && cause.contains("its turn or its call is stopped first"), "{}", result["model_differences"]);
}

#[test]
fn what_fails_for_another_cause_is_no_refusal() {
    let Some(codex) = codex() else { return };
    let texts = [
        // The folder is not on the served disk.
        r#"steps = [{ command = { id = "a", run = "ls", cwd = "/home/user/.permitsim/rules/absent" } }]"#,
        // The first patch makes `src` a folder.
        r#"steps = [
          { patch = { id = "a", paths = ["src/x"] } }, { answer = { to = "a", with = "deny" } },
          { patch = { id = "b", paths = ["src"] } }, { answer = { to = "b", with = "allow-once" } },
        ]"#,
        r#"network = { deny = ["*"] }
        steps = [{ request = { id = "a", host = "a.example" } }]"#,
    ];
    for text in texts {
        let (code, result) = Folder::new().replay(&codex, text);
        assert!(code == 1 && result["skipped"].is_string(), "{result:#}");
    }
}

#[test]
fn a_violation_stands_although_its_scenario_is_skipped_later() {
    let Some(codex) = codex() else { return };
    let text = r#"format = 1
        semantics = "codex"
        violations = ["no-allow-after-failed-commit"]
        steps = [
          { request = { id = "a", host = "a.example" } },
          { fault = { op = "write" } },
          { answer = { to = "a", with = "allow-always" } },
          { request = { id = "b", host = "b.example" } },
          { end-turn = {} },
        ]"#;
    let folder = Folder::new();
    folder.write("story.toml", text);
    let ran = folder.run(&["replay", "story.toml", "--target", &codex, "--json"]);
    assert!(ran.json()["scenarios"][0]["skipped"].is_string(), "{}", ran.out);
    folder.write("result.json", &ran.out);
    let claim = &folder.run(&["audit", "result.json", "--json"]).json()["invariants"][0];
    assert_eq!([&claim["name"], &claim["status"]], ["no-allow-after-failed-commit", "violated"]);
}

#[test]
fn the_search_finds_shrinks_and_confirms() {
    let Some(codex) = codex() else { return };
    let folder = Folder::new();
    let ran = folder.run(&["explore", "--target", &codex, "--seeds", "16", "--json"]);
    let result = ran.json();
    assert_eq!((ran.code, &result["stories_with_other_differences"]), (1, &0.into()), "{}", ran.out);
    let found = result["violations"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["invariant"] == "no-allow-after-failed-commit")
        .unwrap();
    assert!(found["steps"].as_u64() <= Some(4) && found["confirmed"]["seen"] == found["confirmed"]["of"], "{found:#}");
    assert_eq!(folder.run(&["replay", found["scenario"].as_str().unwrap(), "--target", &codex]).code, 1);

    assert_eq!(folder.run(&["audit", "permitsim-out/result.json"]).code, 1);
    let page = std::fs::read_to_string(folder.path().join("permitsim-audit/index.html")).unwrap();
    for text in [
        "codex 0.177.3, run live",
        result["target"]["sha256"].as_str().unwrap(),
        "not-observable",
        "--seeds 1 --target",
    ] {
        assert!(page.contains(text), "{text}");
    }
}

#[test]
fn a_kept_home_imports_to_what_the_live_run_showed() {
    let Some(codex) = codex() else { return };
    let folder = Folder::new();
    let live = folder.run(&["replay", "builtin:net_allow_unwritable", "--target", &codex, "--keep-homes", "homes"]);
    assert_eq!(live.code, 0, "{}{}", live.out, live.err);
    let source =
        ["import", "--codex-home", "homes/net_allow_unwritable", "--system-dir", "homes/net_allow_unwritable/system"];
    let sessions = folder.run(&[&source[..], &["--list", "--json"]].concat()).json()["sessions"].take();
    let first = sessions.as_array().unwrap().last().unwrap()["id"].as_str().unwrap();
    let import = folder.run(&[&source[..], &["--session", first, "--out", "story.toml"]].concat());
    assert_eq!((import.code, import.err.as_str()), (0, ""));
    let replay = folder.run(&["replay", "story.toml"]).out;
    assert!(replay.contains("no-allow-after-failed-commit (observed)") && !replay.contains("MISMATCH"), "{replay}");
}

const TORN_BY_A_FULL_DISK: &str = r#"format = 1
semantics = "codex"
steps = [
  { write = { text = "prefix_rule(['git', 'push'], 'forbidden')\n" } },
  { request = { id = "fetch", host = "a.example" } },
  { fault = { op = "write", error = "ENOSPC", after = 1 } },
  { answer = { to = "fetch", with = "allow-always" } },
  { start = {} },
]"#;

#[test]
fn a_live_what_if_compares_two_live_runs() {
    let Some(codex) = codex() else { return };
    let folder = Folder::new();
    let table = |story: &str, change: [&str; 2]| {
        folder.write("story.toml", story);
        let out = folder.run(&[&["replay", "story.toml", "--target", &codex], &change[..]].concat()).out;
        assert!(out.contains("a rules file now does not parse") && !out.contains("memory-matches-disk"), "{out}");
        out.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    // Only the model sees that rules are lost before a request shows it.
    let out = table(TORN_BY_A_FULL_DISK, ["--insert", r#"9:command = { id = "push", run = "git push" }"#]);
    assert!(
        out.contains("as written with the change") && out.contains("* crash-never-loosens holds violated"),
        "{out}"
    );

    let not_live = TORN_BY_A_FULL_DISK.replace("{ start = {} },", "{ start = {} },\n{ refresh = {} },");
    let out = table(&not_live, ["--remove", "9"]);
    assert!(out.contains("modelled with the change"), "{out}");
}
