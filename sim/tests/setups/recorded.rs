//! Setups on which Codex CLI 0.177.3 was started, with what it then reported and decided.

use serde_json::{Value, json};

use super::{Machine, run};

#[test]
fn every_recorded_setup_gets_the_answers_of_codex() {
    let mut answers = 0;
    for row in include_str!("../recorded/setups.jsonl").lines().map(|line| serde_json::from_str::<Value>(line).unwrap())
    {
        let files = row["files"].as_object().unwrap().iter().map(|(name, text)| (&**name, text.as_str().unwrap()));
        let (machine, name) = (Machine::with(files), &row["name"]);
        let explain =
            |words: &[&str]| run(machine.command(row["cwd"].as_str().unwrap(), "explain --json --codex").args(words));
        let started = explain(&["--", "true"]);
        if row["starts"] == false {
            assert!(
                started.code == 2 && started.err.contains("would not start") && started.err.contains(".toml:"),
                "{name}: {started:?}"
            );
            continue;
        }
        let settings = &started.json()["settings"];
        assert_eq!(settings[0]["value"], row["approval_policy"], "{name}");
        let sandbox =
            settings[1]["value"].as_str().unwrap().trim_start_matches(':').replace("workspace-write", "workspace");
        let is_built_in = ["read-only", "workspace", "danger-full-access"].contains(&&*sandbox);
        assert!(!is_built_in || row["sandbox"] == json!(sandbox), "{name}: {sandbox}");
        for probe in row["probes"].as_array().unwrap() {
            let words = match (probe["url"].as_str(), probe["run"].as_str()) {
                (Some(url), _) => vec!["--url", url],
                (_, run) => ["--escalated", "--", "/bin/bash", "-lc", run.unwrap()]
                    [usize::from(probe["escalated"] == false)..]
                    .to_vec(),
            };
            assert_eq!(explain(&words).json()["outcome"], probe["outcome"], "{name}: {probe}");
            answers += 1;
        }
    }
    assert!(answers > 300, "{answers}");
}
