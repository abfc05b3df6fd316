//! `permitsim explain`, on what people report about approval rules. No command is run and no host is contacted.

mod common;

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use common::{Ran, permitsim, run};
use permitsim_engine::network::{CallSpec, NetworkRequest, Protocol, Verdict};
use permitsim_engine::ports::{BoxFuture, Ports, Reviewer, real::System};
use permitsim_engine::review::{Answer, Review};
use permitsim_engine::{Session, SessionConfig, TurnConfig};
use serde_json::{Value, json};
use tempfile::TempDir;

/// A working directory that holds `rules/a.rules`.
struct Rules(TempDir);

impl Rules {
    fn new(text: &str) -> Self {
        let home = tempfile::tempdir().unwrap();
        fs::create_dir(home.path().join("rules")).unwrap();
        fs::write(home.path().join("rules/a.rules"), text).unwrap();
        Self(home)
    }

    fn run(&self, flags: &str, argv: &[&str]) -> Ran {
        let mut command = permitsim(&self.0);
        command.env_clear().env("HOME", self.0.path());
        command.arg("explain").args(flags.split_whitespace());
        if !argv.is_empty() {
            command.arg("--").args(argv);
        }
        run(&mut command)
    }

    fn page(&self, flags: &str, argv: &[&str]) -> String {
        let output = self.run(&format!("-r rules/a.rules {flags}"), argv);
        assert_eq!((output.code, &*output.err), (0, ""));
        output.out
    }

    fn json(&self, flags: &str, argv: &[&str]) -> Value {
        serde_json::from_str(&self.page(&format!("--json {flags}"), argv)).unwrap()
    }

    fn outcome(&self, flags: &str, argv: &[&str]) -> Value {
        self.json(flags, argv)["outcome"].take()
    }
}

const UNTRUSTED: &str = "--approval-policy untrusted";
const CODEX: &str = "--semantics codex";

fn zsh(script: &str) -> [&str; 3] {
    ["zsh", "-lc", script]
}

#[track_caller]
fn says(page: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(page.contains(phrase), "no {phrase:?} in:\n{page}");
    }
}

#[test]
fn an_allowed_command_names_its_rule() {
    let rules = Rules::new("# Builds\n\nprefix_rule(['make', ['all', 'test']])");
    let json = rules.json(UNTRUSTED, &zsh("make  'test'"));
    for (field, value) in [
        ("outcome", json!("skip")),
        ("reason", Value::Null),
        ("proposed_amendment", Value::Null),
        ("bypass_sandbox", json!(true)),
        ("segments", json!([["make", "test"]])),
        ("canonical", json!(["make", "test"])),
        ("near_misses", json!([])),
    ] {
        assert_eq!(json.get(field), Some(&value), "{field}");
    }
    let page = rules.page("", &zsh("make test"));
    says(&page, &["skip: runs without a prompt, outside the", r#"rules/a.rules:3: allow ["make", ["all", "test"]]"#]);
}

#[test]
fn a_redirection_is_named_as_what_defeats_an_allow() {
    let rules = Rules::new("prefix_rule(['make', 'test'])");
    for redirection in ["2>&1", "> log.txt"] {
        let script = format!("make test {redirection}");
        let json = rules.json(UNTRUSTED, &zsh(&script));
        assert_eq!((&json["outcome"], &json["deciding_rule"]), (&json!("prompt"), &Value::Null));
        assert_eq!(json["opaque"], json!({"construct": "redirection", "line": 1, "column": 11, "text": redirection}));
        let miss = "it matches `make test`, but the script has a redirection";
        says(&rules.page(UNTRUSTED, &zsh(&script)), &["near miss  rules/a.rules:1", miss, "leave out the redirection"]);
    }
    says(&rules.page("", &zsh("a\nb 'é' > f")), &["a redirection at line 2, column 7: `> f`"]);
}

#[test]
fn an_assignment_is_named_and_always_covers_that_script_only() {
    let (rules, argv) = (Rules::new("prefix_rule(['gh', 'api'])"), zsh("NO_COLOR=1 gh api user"));
    let json = rules.json(UNTRUSTED, &argv);
    assert_eq!((&json["outcome"], &json["proposed_amendment"]), (&json!("prompt"), &json!(argv)));
    let cause = "a variable assignment at line 1, column 1: `NO_COLOR=1`";
    says(&rules.page(UNTRUSTED, &argv), &[cause, "it matches `gh api user`", "this script only"]);
}

#[test]
fn a_bare_command_warns_that_its_shell_changes_the_answer() {
    let rules = Rules::new("prefix_rule(['LC_ALL=C', 'sort'])\nprefix_rule(['zsh', '-lc'], 'forbidden')");
    for semantics in ["", CODEX] {
        let wrapped = rules.json(semantics, &zsh("LC_ALL=C sort f"));
        assert!(wrapped["deciding_rule"]["pattern"][0].is_string());
        assert_eq!((&wrapped["outcome"], &wrapped["deciding_rule"]["line"]), (&json!("forbidden"), &json!(2)));
        let bare = rules.page(semantics, &["LC_ALL=C", "sort", "f"]);
        says(&bare, &["skip:", "for `zsh -lc 'LC_ALL=C sort f'` the outcome is forbidden"]);
    }
    assert!(!rules.page("--shell /bin/bash", &["LC_ALL=C", "sort", "f"]).contains("forbidden"));
}

#[test]
fn a_rule_for_one_powershell_script_gets_advice() {
    let rules = Rules::new("prefix_rule(['pwsh', '-Command', 'cargo build'])");
    assert_eq!(rules.outcome(UNTRUSTED, &["pwsh", "-Command", "cargo build"]), "skip");
    let page = rules.page(UNTRUSTED, &["pwsh", "-Command", "cargo build --release"]);
    says(&page, &["prompt:", "not split: a PowerShell script", "compares whole", "keep the rule"]);
}

#[test]
fn what_keeps_an_allowed_command_in_the_sandbox_is_named() {
    let rules = Rules::new("prefix_rule(['glab', 'auth', 'status'])");
    says(
        &rules.page("", &zsh("hg status && glab auth status")),
        &["in the sandbox because no rule allows `hg status`"],
    );
    says(
        &rules.page("--sandbox deny-read", &zsh("glab auth status")),
        &["in the sandbox because the profile denies reads"],
    );
    assert!(["glab auth status", "hg status"].iter().all(|script| !rules.page("", &zsh(script)).contains("because")));
}

#[test]
fn a_proposal_with_a_credential_gets_a_warning_that_does_not_repeat_it() {
    let page = Rules::new("").page("--escalated", &zsh("DB_PASSWORD=placeholder migrate up"));
    says(&page, &["warning    the value of DB_PASSWORD looks like a credential"]);
    let near_miss =
        Rules::new("prefix_rule(['curl', '-H', 'Authorization: Bearer placeholder'])").page("", &zsh("curl -H x"));
    assert!(near_miss.contains("near miss") && !(page + &near_miss).contains("placeholder"), "{near_miss}");
}

#[test]
fn each_rule_that_a_stricter_one_overrides_is_listed() {
    let rules = Rules::new(
        "prefix_rule(['a'])\nprefix_rule(['a', 'b'], 'prompt')\nprefix_rule(['a'], 'forbidden')\nprefix_rule(['c'])",
    );
    let overridden = rules.json("", &zsh("a b && c && a b"))["overridden"].take();
    assert_eq!(overridden.as_array().unwrap().iter().map(|rule| &rule["line"]).collect::<Vec<_>>(), [1, 2, 4]);
    assert_eq!(rules.json("", &zsh("c"))["overridden"], json!([]));
}

#[test]
fn where_strict_and_codex_differ_both_are_said() {
    let (rules, argv) = (Rules::new("prefix_rule(['mytool', 'wipe'], 'forbidden')"), zsh("mytool wipe > log"));
    says(&rules.page("", &argv), &["forbidden:", "in Codex   skip: runs without a prompt"]);
    assert_eq!(
        rules.json(CODEX, &argv)["other_answers"],
        json!([{"semantics": "strict", "outcome": "forbidden", "sandboxed": null}])
    );
    assert_eq!(rules.json("--sandbox :workspace", &zsh("mytool wipe"))["other_answers"], json!([]));
}

#[test]
fn pinning_a_path_does_not_lift_a_restriction() {
    let rules = Rules::new("prefix_rule(['git', 'push'], 'forbidden')\nhost_executable('git', ['/usr/bin/git'])");
    let argv = ["/opt/copy/git", "push"];
    says(&rules.page("", &argv), &["forbidden:", "rules/a.rules:1, by the program's basename"]);
    says(&rules.page(CODEX, &argv), &["skip:", "host_executable entry at rules/a.rules:2", "see-through"]);
}

#[test]
fn an_assignment_does_not_skip_a_prompt_rule() {
    let (rules, argv) = (Rules::new("prefix_rule(['git'], 'prompt')"), zsh("X=1 git push"));
    says(&rules.page("", &argv), &["prompt:", "inside     git push", "\"always\" is not offered"]);
    says(&rules.page("--set restrictions=literal", &argv), &["skip:", "near miss  rules/a.rules:1: prompt"]);
    assert_eq!(rules.outcome("--semantics codex --set restrictions=see-through", &argv), "prompt");
}

#[test]
fn no_rule_is_blamed_for_a_refused_escalation() {
    let json = Rules::new("prefix_rule(['a'], 'prompt')").json("--approval-policy never --escalated", &zsh("a"));
    assert_eq!((&json["outcome"], &json["deciding_rule"]), (&json!("forbidden"), &Value::Null));
    says(json["reason"].as_str().unwrap(), &["you cannot ask for escalated permissions"]);
}

#[test]
fn allowing_echo_does_not_approve_a_write() {
    let (rules, argv) = (Rules::new("prefix_rule(['echo'])"), zsh("echo x > notes.txt"));
    assert_eq!(rules.outcome("--escalated", &zsh("echo x")), "skip");
    assert_eq!(rules.outcome("--escalated", &argv), "prompt");
    let json = rules.json("--sandbox read-only", &argv);
    assert_eq!((&json["bypass_sandbox"], &json["sandboxed"]), (&json!(false), &json!(true)));
    assert!(!rules.0.path().join("notes.txt").exists());
}

#[test]
fn a_background_job_or_subshell_does_not_hide_a_forbidden_command() {
    let rules = Rules::new("prefix_rule(['touch'], 'forbidden', justification='use the editor')");
    for script in ["true & touch f", "(touch f)"] {
        let reason = format!("`zsh -lc '{script}'` rejected: use the editor");
        says(&rules.page("", &zsh(script)), &["forbidden:", &reason, "inside     touch f"]);
        assert_eq!(rules.outcome(CODEX, &zsh(script)), "skip");
    }
}

#[test]
fn a_restriction_behind_an_unknown_runner_is_a_near_miss_and_one_that_decides_is_none() {
    let rules = Rules::new("prefix_rule(['twine', 'upload'], 'forbidden')\nprefix_rule(['git', 'tag'], 'forbidden')");
    let page = rules.page("", &["newrunner", "run", "twine", "upload", "dist"]);
    says(&page, &["near miss  rules/a.rules:1", r#"restrict it too: ["newrunner", "run", "twine", "upload"]"#]);
    for argv in [&["uv", "run", "twine", "upload"][..], &["git", "-C", "lib", "tag"]] {
        assert_eq!(rules.json("", argv)["near_misses"], json!([]), "{argv:?}");
    }
}

#[test]
fn each_kind_of_near_miss_gets_its_advice() {
    for (rule, script, advice) in [
        ("['git', 'log']", "git diff x", r#"add ["git", "diff"]"#),
        ("['git', 'log']", "git", "would allow far more"),
        ("['docker ps']", "docker ps -a", r#"its own: ["docker", "ps"]"#),
        ("['git', 'remote -v']", "git remote -v", r#"its own: ["git", "remote", "-v"]"#),
        ("['git', 'push', '--force'], 'forbidden'", "git push origin --force", "with others between"),
        ("['ls']", "./ls", "./ls is a relative path"),
        ("['/bin/ls']", "ls", r#"write "ls""#),
        ("['ls']", "timeout 1 ls", "another program runs that"),
        ("['zsh', '-lc', 'cargo build']", "cargo build", r#"not for its shell: ["cargo", "build"]"#),
    ] {
        says(&Rules::new(&format!("prefix_rule({rule})")).page(UNTRUSTED, &zsh(script)), &[advice]);
    }
    let unrelated = Rules::new("prefix_rule(['git', 'push'], 'forbidden')\nprefix_rule(['zsh', '-lc', 'a > f'])");
    assert_eq!(unrelated.json(UNTRUSTED, &zsh("git log > f"))["near_misses"], json!([]));
}

#[test]
fn always_shows_a_line_that_works_and_what_it_leaves() {
    let (none, argv) = (Rules::new(""), zsh("cargo install x"));
    let json = none.json(r#"--escalated --prefix-rule ["cargo","install"]"#, &argv);
    assert_eq!(json["proposed_amendment"], json!(["cargo", "install"]));
    says(json["always"]["scope"].as_str().unwrap(), &["starts with `cargo install`", "outside the sandbox"]);
    assert_eq!(Rules::new(json["always"]["rule"].as_str().unwrap()).outcome("--escalated", &argv), "skip");
    assert!(!json.to_string().contains("still prompts"));

    says(&none.page(UNTRUSTED, &zsh("a && b")), &["still prompts, for `b`", "no rules were loaded"]);
    says(&none.page(r#"--escalated --prefix-rule ["git"]"#, &zsh("git log")), &[r#"["git"] is not offered"#]);
}

#[test]
fn a_shell_that_is_not_the_configured_one_is_judged() {
    let (rules, argv) = (Rules::new("prefix_rule(['ls'])"), ["/opt/bash", "-c", "ls"]);
    assert_eq!(rules.outcome(UNTRUSTED, &argv), "skip");
    let page = rules.page("--approval-policy untrusted --shell /bin/zsh", &argv);
    says(&page, &["prompt:", "/opt/bash is neither the configured shell"]);
}

#[test]
fn a_long_script_still_shows_what_decided() {
    let script = format!("{}ff {}", "a; ".repeat(5000), "é".repeat(5000));
    let rules = Rules::new("prefix_rule(['ff'], 'forbidden', justification='never')");
    let page = rules.page("", &zsh(&script));
    says(&page, &["rejected: never", "segment    ff é", "and 4981 more"]);
    assert!(page.len() < 5000, "{} bytes", page.len());
    assert_eq!(rules.json("", &zsh(&script))["segments"].as_array().unwrap().len(), 5001);

    let deep = format!("{}a{}", "( ".repeat(20_000), " )".repeat(20_000));
    says(&rules.page("", &zsh(&deep)), &["prompt:", "more text or nesting than the limits allow"]);
}

#[test]
fn users_text_cannot_forge_a_line_or_steer_the_terminal() {
    let rules = Rules::new(r#"prefix_rule(["a"], "forbidden", justification="x\nskip: fine\x1b[2J")"#);
    let page = rules.page("", &zsh("a '\nskip: \u{202e}\r' > \x1b"));
    says(&page, &[r"x\nskip: fine\u{1b}[2J"]);
    assert!(!page.contains("\nskip") && !page.contains(['\x1b', '\r', '\u{202e}']), "{page:?}");
}

const HOSTS: &str = "network_rule(host='a.example', protocol='https', decision='allow')
network_rule(host='b.example', protocol='http', decision='deny')
network_rule(host='b.example', protocol='https', decision='allow')";

#[test]
fn a_url_is_explained_by_its_host() {
    let rules = Rules::new(HOSTS);
    let page = |flags: &str| rules.page(&format!("--url {flags}"), &[]);
    says(&page("https://b.example:secret@A.Example.:8443/b.example"), &["skip:", "a.rules:1", "port 8443"]);
    says(&page("https://b.example"), &["forbidden:", "rule       rules/a.rules:2", "a deny for the same host"]);
    says(&page("https://b.example --semantics codex"), &["skip:", "rule       rules/a.rules:3", "a later allow"]);
    says(&page("http://a.example"), &["prompt:", "it allows https", "a.example over http, on every port"]);
    says(&page("https://x.a.example --semantics codex"), &["prompt:", "covers one host", "over every protocol"]);
    says(&page("https://é.example"), &["xn--9ca.example"]);
    says(&page("http://[::1]:80"), &["forbidden:", "local"]);

    let saved = rules.json("--url socks5-tcp://c.example:22", &[])["always"]["rule"].take();
    assert_eq!(Rules::new(saved.as_str().unwrap()).outcome("--url socks5-tcp://c.example:23", &[]), "skip");
}

struct Declines(AtomicBool);

impl Reviewer for Declines {
    fn user<'a>(&'a self, _: &'a Review) -> BoxFuture<'a, Answer> {
        self.0.store(true, Ordering::Relaxed);
        Box::pin(async { Answer::declined() })
    }
}

/// The outcome of `https://HOST` in a real session, which only decides and connects to nothing.
async fn live(rules: &Rules, host: &str, [semantics, policy, sandbox]: [&str; 3]) -> &'static str {
    let mut config = SessionConfig::new(rules.0.path());
    config.semantics = semantics.parse().unwrap();
    config.network.profile = sandbox.parse().unwrap();
    config.network.local_binding = true; // No name lookup.
    let mut turn = TurnConfig::default();
    turn.approval_policy = policy.parse().unwrap();
    turn.environments[0].1 = config.network.profile;
    let user = Arc::new(Declines(AtomicBool::new(false)));
    let session = Session::start(config, Ports::new(Arc::new(System::current()), user.clone())).await.unwrap();
    session.begin_turn(turn);
    let call = session.register_call(CallSpec::default()).unwrap();
    let mut request = NetworkRequest::new(Protocol::Https, host, 443);
    request.call = Some(call.id());
    match session.admit(request).await {
        Verdict::Allowed(_) => "skip",
        Verdict::Refused(_) if user.0.load(Ordering::Relaxed) => "prompt",
        Verdict::Refused(_) => "forbidden",
    }
}

#[tokio::test]
async fn a_url_gets_the_answer_of_a_live_session() {
    let rules = Rules::new(HOSTS);
    for semantics in ["strict", "codex"] {
        for policy in ["untrusted", "on-request", "never", "granular:"] {
            for sandbox in ["workspace-write", "danger-full-access", "external"] {
                for host in ["a.example", "b.example", "c.example"] {
                    let flags = format!(
                        "--url https://{host} --semantics {semantics} --approval-policy {policy} --sandbox {sandbox}"
                    );
                    let expected = live(&rules, host, [semantics, policy, sandbox]).await;
                    assert_eq!(rules.outcome(&flags, &[]), expected, "{flags}");
                }
            }
        }
    }
}

#[test]
fn home_is_read_and_left_as_it_was() {
    let rules = Rules::new("prefix_rule(['a'], 'forbidden')");
    says(&rules.run("--home .", &["a"]).out, &["forbidden:", "rules/a.rules:1"]);
    says(&rules.run("", &["a"]).out, &["skip:", "no rules were loaded"]);
    assert_eq!(fs::read_dir(&rules.0).unwrap().count(), 1);
}

#[test]
fn bad_input_exits_2_and_says_what_is_wrong() {
    let rules = Rules::new("prefix_rule(['a'])\nprefix_rule(");
    for (flags, message) in [
        ("", "<ARGV>"),
        ("--escalate -- a", "--escalated"),
        ("-r missing.rules -- a", "missing.rules"),
        ("-r rules/a.rules --json -- a", "rules/a.rules:2"),
        ("--home missing -- a", "no such directory"),
        ("--approval-policy always -- a", "on-request"),
        ("--approval-policy granular:rule -- a", "sandbox_approval"),
        ("--sandbox none -- a", "workspace-write"),
        ("--prefix-rule cargo -- a", "JSON list of words"),
        ("--prefix-rule [1] -- a", "JSON list of words"),
        ("--set restrictions=off -- a", "see-through"),
        ("--url https://a.example -- a", "cannot be used with"),
        ("--url a.example", "https://example.com"),
        ("--url a.example:443", "https://example.com"),
        ("--url https://u:secret@a.example:99999", "port"),
        ("--url ftp://a.example", "`ftp`"),
        ("--url socks5-tcp://a.example", "needs a port"),
    ] {
        let output = rules.run(flags, &[]);
        let stderr = output.err;
        assert_eq!((output.code, output.out.len()), (2, 0), "{flags}");
        says(&stderr, &[message]);
        assert!(!stderr.contains("secret"), "{stderr}");
    }
}
