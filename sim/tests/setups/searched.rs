//! `explore` and `audit` on a user's own rules and settings.

use std::fs;

use super::common::is_at_hand;
use super::{Machine, PROXY, TRUSTED, says};

const RULES: &str = r#"
prefix_rule(["mytool", ["wipe", "drop"]], "forbidden")
prefix_rule(["mytool", "build"])
prefix_rule(["rm", "-rf"], "prompt")
prefix_rule(["sudo", "mytool"], "prompt")
prefix_rule(["bash", "-lc", "mytool sync > log"])
prefix_rule([["echo", "cat"]], "prompt")
prefix_rule(["X=1", "mytool"])
host_executable("mytool", ["/opt/bin/mytool"])
network_rule("mine.example", "https", "allow")
"#;

fn machine() -> Machine {
    Machine::with([
        (
            "home/config.toml",
            &*format!(
                "{PROXY}network.domains = {{ '*.listed.example' = 'allow' }}\n{TRUSTED}[mcp_servers.a]\ncommand = 'private'\n"
            ),
        ),
        ("system/requirements.toml", "[experimental_network]\nreview_domains = ['mine.example']\n"),
        ("project/.codex/rules/team.rules", RULES),
    ])
}

#[test]
fn the_strict_engine_keeps_every_claim_on_a_users_rules() {
    for flags in ["-r .codex/rules/team.rules", "--codex --semantics strict"] {
        let ran = machine().run(&format!("explore {flags} --seeds 300"));
        assert_eq!(ran.code, 0, "{}{}", ran.out, ran.err);
    }
}

#[test]
fn what_is_found_is_about_the_users_commands() {
    let found =
        machine().run("explore -r .codex/rules/team.rules --set restrictions=literal --seeds 300 --json").json();
    let violations = found["violations"].as_array().unwrap();
    let escaped = violations.iter().find(|it| it["invariant"] == "forbidden-never-runs").unwrap();
    says(escaped["text"].as_str().unwrap(), &["mytool"]);
}

#[test]
fn an_audit_says_how_to_search_that_policy_again_and_counts_it_apart() {
    let machine = machine();
    for (name, flags) in [("own", "--codex"), ("any", "--semantics codex")] {
        let found = machine.run(&format!("explore {flags} --seeds 3 --out {name}"));
        assert!(found.code < 2, "{found:?}");
    }
    let audit = machine.run("audit own/result.json any/result.json --json").json();
    let searches = audit["searches"].as_array().unwrap();
    assert!(searches.iter().all(|search| search["counted"] == true));
    says(
        &searches.iter().map(|it| it["commands"].to_string()).collect::<String>(),
        &["--seeds 3 --codex --system-dir="],
    );
    let own = machine.run("audit -r .codex/rules/team.rules --time 2s");
    says(&own.out, &["started from the rules and settings of: --rules=.codex/rules/team.rules"]);
}

#[test]
fn a_real_codex_gets_those_settings_and_no_others() {
    let codex = std::env::var("PERMITSIM_CODEX").ok();
    if !is_at_hand(codex.is_some(), "PERMITSIM_CODEX") {
        return;
    }
    let machine = machine();
    let before = fs::read_dir(machine.root.join("home")).unwrap().count();
    let ran =
        machine.run(&format!("explore --codex --target {} --first-seed 2 --seeds 3 --time 20s --json", codex.unwrap()));
    let found = ran.json();
    assert_eq!((&found["runs"], &found["stories_with_other_differences"]), (&3.into(), &0.into()), "{}", ran.out);
    assert!(found["policy"]["hash"].is_string() && !ran.out.contains("private"));
    assert_eq!(fs::read_dir(machine.root.join("home")).unwrap().count(), before);
}
