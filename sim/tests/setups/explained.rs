//! What `explain` and `rules` say of a setup besides the outcome: where each setting is, and what was left out.

use serde_json::json;

use super::{Machine, PROXY, TRUSTED, says};

const FORBID: &str = "prefix_rule(['ff'], 'forbidden')\n";
const MANAGED: &str = "# Ours\n[[rules.prefix_rules]]\npattern = [{ token = 'zz' }]\ndecision = 'prompt'\n\
                       [[rules.prefix_rules]]\npattern = [{ token = 'ff' }]\ndecision = 'forbidden'\ncanonical_matching = true\n";

#[test]
fn a_managed_rule_is_cited_with_its_line_and_with_what_it_overrides() {
    let machine = Machine::with([("system/requirements.toml", MANAGED), ("home/rules/a.rules", "prefix_rule(['FF'])")]);
    let page = machine.run("explain --codex -- FF x").out;
    says(
        &page,
        &["forbidden:", "rule       system/requirements.toml:5: forbidden", "overrides  home/rules/a.rules:1: allow"],
    );
    says(
        &machine.run("rules list --codex").out,
        &["system/requirements.toml:2: prompt", "shadowed: the stricter rule at system/"],
    );
    says(&machine.run("rules lint --codex").out, &["home/rules/a.rules:1: warning[shadowed]"]);
}

#[test]
fn each_setting_names_its_line_and_a_flag_goes_over_the_user_but_not_over_requirements() {
    let machine = Machine::with([
        ("home/config.toml", "model = 'x'\n\napproval_policy = 'never'\nsandbox_mode = 'read-only'\n"),
        ("system/requirements.toml", "\nallowed_sandbox_modes = ['read-only', 'workspace-write']\n"),
    ]);
    let settings = |flags: &str| machine.run(&format!("explain --json --codex {flags} -- a")).json()["settings"].take();
    let policy =
        json!({"name": "approval_policy", "value": "never", "file": "home/config.toml", "line": 3, "why": null});
    assert_eq!(settings("")[0], policy);
    assert_eq!(settings("--sandbox :workspace")[1]["why"], "--sandbox");
    let held = settings("--approval-policy untrusted --sandbox danger-full-access");
    assert_eq!(
        [&held[0]["value"], &held[1]["value"], &held[1]["file"]],
        ["untrusted", "read-only", "system/requirements.toml"]
    );
    says(held[1]["why"].as_str().unwrap(), &["does not allow danger-full-access (--sandbox)"]);
}

#[test]
fn what_is_skipped_is_named_with_the_cause() {
    let config = format!("{TRUSTED}[projects.'@ROOT/project/sub']\ntrust_level = 'untrusted'\n");
    let machine = Machine::with([
        ("home/config.toml", &*config),
        ("project/.git/HEAD", ""),
        ("project/sub/.codex/rules/a.rules", FORBID),
        ("dotfiles/a.rules", FORBID),
        ("home/rules/a.rules", "->../../dotfiles/a.rules"),
    ]);
    says(
        &machine.run("explain --codex --cwd sub --profile work -- ff").out,
        &[
            "no rule matches",
            "skipped    project/sub/.codex (project): home/config.toml:4 says that it is untrusted",
            "skipped    home/work.config.toml (profile): there is no such file",
            "skipped    home/rules/a.rules (user): it is a symlink",
        ],
    );
    says(
        &machine.run("explain --home ../home -- ff").out,
        &["forbidden:", "config.toml was not read", "Codex skips a symlink"],
    );
    says(&machine.run("rules list --home ../home").out, &["config.toml was not read"]);
    says(&machine.run("rules lint --codex").out, &["home/rules/a.rules: warning[symlink]"]);
}

#[test]
fn a_profile_goes_over_the_home_and_under_the_project() {
    let machine = Machine::with([
        ("home/config.toml", &*format!("approval_policy = 'on-request'\n{TRUSTED}")),
        ("home/work.config.toml", "approval_policy = 'never'\nsandbox_mode = 'read-only'\n"),
        ("project/.codex/config.toml", "default_permissions = ':workspace'\n"),
    ]);
    let page = machine.run("explain --codex --profile work --escalated -- a").out;
    says(&page, &["forbidden:", "never: home/work.config.toml:1", ":workspace: project/.codex/config.toml:1"]);
}

#[test]
fn trust_is_found_under_the_path_as_it_was_written() {
    let config = TRUSTED.replace("/project", "/link");
    let machine = Machine::with([
        ("home/config.toml", &*config),
        ("link", "->project"),
        ("project/.codex/rules/a.rules", FORBID),
    ]);
    let outcome = |cwd: &str| {
        machine.run(&format!("explain --json --codex --cwd {}/{cwd} -- ff", machine.root.display())).json()["outcome"]
            .take()
    };
    assert_eq!(["link", "link/", "project"].map(outcome), ["forbidden", "forbidden", "skip"]);
}

#[test]
fn a_file_with_a_mistake_takes_all_the_others_with_it() {
    let machine = Machine::with([("system/rules/a.rules", FORBID), ("home/rules/b.rules", "\nprefix_rule(")]);
    says(&machine.run("explain --codex -- ff").out, &["skip:", "the rules of no file at all", "home/rules/b.rules:2"]);
    assert_eq!(machine.run("explain --codex --semantics strict -- ff").code, 2);
    let lint = machine.run("rules lint --codex");
    assert!(lint.code == 1 && lint.out.contains("applies the rules of no file"), "{lint:?}");
}

#[test]
fn other_keys_are_ignored_unless_they_bear_on_approvals() {
    let harmless =
        "model = 'x'\nnotify = ['a']\nsince = 2026-01-01\n[tui]\nwidth = 1.5\n[mcp_servers.a]\ncommand = 'a'\n";
    let warnings = |config: &str| {
        Machine::with([("home/config.toml", config)]).run("explain --json --codex -- a").json()["warnings"].take()
    };
    assert_eq!(warnings(harmless), json!([]));
    assert_eq!(warnings(&format!("\u{feff}{}", harmless.replace('\n', "\r\n"))), json!([]));
    let hooks = warnings(&format!("{harmless}[[hooks.PermissionRequest]]\nmatcher = 'Bash'\n"));
    says(hooks[0].as_str().unwrap(), &["home/config.toml:8: `hooks` is not followed"]);
}

#[test]
fn a_model_that_ignores_allow_rules_is_named() {
    let machine = Machine::with([
        ("home/config.toml", "model = 'gpt-daybreak-blue'"),
        ("home/rules/a.rules", "prefix_rule(['a'])"),
    ]);
    says(
        &machine.run("explain --codex --escalated -- a").out,
        &["prompt:", "home/config.toml:1, this model ignores allow rules"],
    );
}

#[test]
fn a_host_names_the_entries_that_cover_it() {
    let machine = Machine::with([
        (
            "home/config.toml",
            &*format!("{PROXY}network.domains = {{ '*.a.example' = 'allow', 'x.a.example' = 'deny' }}\n"),
        ),
        ("system/requirements.toml", "[experimental_network]\nreview_domains = [\n  'b.example',\n]\n"),
        ("home/rules/a.rules", "network_rule('b.example', 'https', 'allow')"),
    ]);
    let page = |host: &str| machine.run(&format!("explain --codex --url https://{host}")).out;
    says(
        &page("y.a.example"),
        &["skip:", r#"permissions.net.network.domains."*.a.example" is allow: home/config.toml:6"#],
    );
    says(&page("x.a.example"), &["forbidden:", r#""x.a.example" is deny"#]);
    says(
        &page("b.example"),
        &["prompt:", "review: system/requirements.toml:3", "overrides  home/rules/a.rules:1", "this session only"],
    );
    says(&Machine::with([]).run("explain --codex --url https://a.example").out, &["forbidden:", "network is closed"]);
}

#[test]
fn a_diff_is_judged_within_the_setup() {
    let machine = Machine::with([
        ("system/requirements.toml", MANAGED),
        ("home/config.toml", TRUSTED),
        ("project/.codex/rules/a.rules", "prefix_rule(['gg'], 'forbidden')"),
        ("project/old.rules", ""),
        ("project/new.rules", "prefix_rule([['ff', 'gg']])"),
    ]);
    let loosened =
        |flags: &str| machine.run(&format!("rules diff old.rules new.rules --json {flags}")).json()["loosened"].take();
    assert_eq!(loosened("").as_array().unwrap().len(), 2);
    assert_eq!((&loosened("--codex")[0]["argv"], loosened("--codex").get(1)), (&json!(["gg"]), None));
}

#[test]
fn a_diff_keeps_the_projects_other_folders() {
    let machine = Machine::with([
        ("home/config.toml", TRUSTED),
        ("project/.git/HEAD", ""),
        ("project/.codex/rules/a.rules", FORBID),
        ("project/sub/.codex/rules/a.rules", "prefix_rule(['/bin/ff'], 'prompt')"),
    ]);
    let ran = machine.run("rules diff /dev/null sub/.codex --codex --cwd sub");
    says(&ran.out, &["looser    /bin/ff", "before  forbidden, by project/.codex/rules/a.rules:1"]);
}

#[test]
fn a_wrong_place_or_kind_of_file_exits_2_and_names_the_flag() {
    let machine = Machine::with([
        ("home/config.toml", "model = 'x'\n"),
        ("project/required", MANAGED),
        ("bad/config.toml", "\na = "),
    ]);
    for (flags, message) in [
        ("-r ../home/config.toml", "pass --codex"),
        ("-r required", "pass --codex"),
        ("--codex --home nowhere", "Codex's home is not there"),
        ("--codex --home ../bad", "config.toml:2: this is not valid TOML"),
        ("--codex --cwd nowhere", "--cwd"),
        ("--codex --profile ../x", "--profile takes the NAME"),
        ("--codex --sandbox nothing", "or a profile's name"),
        ("--profile work", "--codex"),
    ] {
        let ran = machine.run(&format!("explain {flags} -- a"));
        assert!(ran.code == 2 && ran.err.contains(message), "{flags}: {ran:?}");
    }
}
