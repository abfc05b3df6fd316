//! What `assess` does where the recordings are silent.

use std::path::Path;

use permitsim_engine::command::{
    AfterDenial, Assessment, Basis, Canonical, CommandRequest, Construct, Context, Danger, MAX_SCRIPT_BYTES,
    Requirement, assess, is_banned_prefix,
};
use permitsim_engine::permissions::SandboxPermissions;
use permitsim_engine::rules::{Amendment, Policy, RuleFile};
use permitsim_engine::semantics::Semantics;

const FORBID_FF: &str = r#"prefix_rule(["ff"], "forbidden")"#;
const PROMPT_FF: &str = r#"prefix_rule(["ff"], "prompt")"#;

fn policy(rules: &str) -> Policy {
    Policy::new(vec![RuleFile::parse_literal(Path::new("a.rules"), rules).unwrap()]).unwrap()
}

fn bash(script: &str) -> CommandRequest {
    CommandRequest::new(["/bin/bash", "-lc", script], "/p")
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_owned).collect()
}

fn under(approval_policy: &str, semantics: Semantics, rules: &Policy, request: &CommandRequest) -> Assessment {
    let mut context = Context::new(rules);
    context.approval_policy = approval_policy.parse().unwrap();
    context.semantics = semantics;
    assess(request, &context)
}

fn strict(rules: &str, script: &str) -> Assessment {
    assess(&bash(script), &Context::new(&policy(rules)))
}

fn outcome(assessment: &Assessment) -> &'static str {
    match assessment.requirement {
        Requirement::Skip { .. } => "skip",
        Requirement::NeedsApproval { .. } => "prompt",
        Requirement::Forbidden { .. } => "forbidden",
    }
}

#[test]
fn the_canonical_form_cannot_be_forged() {
    let canonical =
        |argv: &[&str]| assess(&CommandRequest::new(argv.to_vec(), "/"), &Context::new(&Policy::default())).canonical;
    assert_eq!(canonical(&["bash", "-lc", "cargo  'test'"]), Canonical::Command(words("cargo test")));
    assert_eq!(canonical(&["bash", "-ec", "a"]), Canonical::Command(words("bash -ec a")));
    let powershell = canonical(&["pwsh.exe", "-NOPROFILE", "-c", "a", "ignored"]);
    assert_eq!(powershell.words(), ["__codex_powershell_script__", "a"]);

    let script = canonical(&["zsh", "-c", "a; b"]);
    let forged = canonical(&["zsh", "-c", "__codex_shell_script__ -c 'a; b'"]);
    assert_eq!(script.words(), forged.words());
    assert_ne!(script, forged);
}

#[test]
fn the_dangerous_test_has_the_reach_and_the_gaps_of_codex() {
    let danger = |script: &str| strict("", script).segments[0].basis.clone();
    for script in ["rm x -f", "/bin/rm -fr x", "rm -f $X", "echo $(rm -f x)", "\"rm\" -f x", "env -i A=1 -- rm --force"]
    {
        assert_eq!(danger(script), Basis::Heuristic(Some(Danger::ForcedRm)), "{script}");
    }
    assert_eq!(danger(&format!("{}a", "env ".repeat(9))), Basis::Heuristic(Some(Danger::Unchecked)));
    assert_eq!(danger(&format!("{}a", "env ".repeat(8))), Basis::Heuristic(None));
    let gaps = "rm -r x;rm -- -f;rm --forc x;\\rm -f x;rm -{r,f} x;sudo -u a rm -f x;env -u A rm -f x;eval 'rm -f x'";
    for script in gaps.split(';') {
        assert_eq!(danger(script), Basis::Heuristic(None), "{script}");
    }
}

#[test]
fn an_unfamiliar_shell_is_judged_too() {
    let rules = policy("prefix_rule(['ls'])\nprefix_rule(['a'], 'prompt')");
    let request = |script| CommandRequest::new(["/tmp/bash", "-c", script], "/p");
    let mut context = Context::new(&rules);
    let unfamiliar = assess(&request("ls"), &context);
    assert_eq!(unfamiliar.segments.iter().map(|it| it.argv.join(" ")).collect::<Vec<_>>(), ["/tmp/bash", "ls"]);
    assert!(unfamiliar.sandboxed);
    assert_eq!(assess(&request("a"), &context).requirement.reason(), Some("`/tmp/bash` requires approval by policy"));
    context.shell = Some("/tmp/bash");
    assert!(!assess(&request("ls"), &context).sandboxed);
}

#[test]
fn a_banned_prefix_is_proposed_by_no_path() {
    let none = Policy::default();
    for script in ["python3", "/usr/bin/python3 -c", "git", "npm run"] {
        for approval_policy in ["untrusted", "on-request"] {
            let proposal = |semantics| under(approval_policy, semantics, &none, &bash(script)).requirement;
            assert_eq!(proposal(Semantics::CODEX).amendment(), Some(&words(script)[..]));
            assert_eq!(proposal(Semantics::STRICT).amendment(), None, "{script}");
        }
    }
    let mut request = bash("/usr/bin/python3 x.py");
    request.requested_prefix = Some(words("/usr/bin/python3"));
    assert!(!is_banned_prefix(&words("/usr/bin/python3")));
    let proposal = under("untrusted", Semantics::STRICT, &none, &request).requirement;
    assert_eq!(proposal.amendment().unwrap(), ["/usr/bin/python3", "x.py"]);
}

#[test]
fn a_saved_proposal_allows_the_command_that_proposed_it() {
    for (script, requested) in [("/opt/t/fmt x", ""), ("./fmt x", "fmt"), ("cat <<'E'\na)\"\\\nE", "cat"), ("a b", "b")]
    {
        let mut request = bash(script);
        request.requested_prefix = Some(words(requested));
        let before = under("untrusted", Semantics::STRICT, &Policy::default(), &request);
        let line = Amendment::Prefix(before.requirement.amendment().unwrap().to_vec()).line().unwrap();
        assert_eq!(outcome(&under("untrusted", Semantics::STRICT, &policy(&line), &request)), "skip", "{line}");
    }
}

#[test]
fn a_model_that_ignores_prefix_rules_gets_no_allows_and_no_proposal() {
    let rules = policy(&format!("prefix_rule(['ls'])\n{FORBID_FF}"));
    let mut context = Context::new(&rules);
    context.honours_prefix_rules = false;
    context.approval_policy = "untrusted".parse().unwrap();
    let listing = assess(&bash("ls"), &context);
    assert_eq!((outcome(&listing), listing.requirement.amendment()), ("prompt", None));
    assert_eq!(outcome(&assess(&bash("ff"), &context)), "forbidden");
}

#[test]
fn restrictions_see_through_and_allows_do_not() {
    for script in ["ff > f", "env ff", "a | xargs ff", "time ! ff", "echo ff | sh"] {
        let refused = strict(FORBID_FF, script);
        assert!(refused.requirement.reason().unwrap().ends_with("policy forbids commands starting with `ff`"));
        assert_eq!(refused.deciding().unwrap().argv, ["ff"]);
        let asked = strict(PROMPT_FF, script);
        assert_eq!((outcome(&asked), asked.requirement.amendment()), ("prompt", None));
        assert_eq!(outcome(&under("on-request", Semantics::CODEX, &policy(FORBID_FF), &bash(script))), "skip");
        assert!(strict("prefix_rule(['ff'])\nprefix_rule(['gg'], 'prompt')", script).sandboxed);
    }
    assert_eq!(outcome(&strict(&format!("prefix_rule(['env'])\n{FORBID_FF}"), "env ff")), "forbidden");
    let unwrapped = CommandRequest::new(["dash", "-ec", "ff"], "/");
    assert_eq!(outcome(&assess(&unwrapped, &Context::new(&policy(FORBID_FF)))), "forbidden");
}

#[test]
fn skipping_a_tools_options_does_not_change_which_rule_gives_the_reason() {
    let rules = "prefix_rule(['git'], 'forbidden')\nprefix_rule(['ff'], 'forbidden')";
    for script in ["git log; ff", "git -p; ff", "git -C lib log; ff"] {
        assert_eq!(strict(rules, script).deciding().unwrap().argv, ["ff"], "{script}");
    }
}

#[test]
fn a_script_that_cannot_be_read_prompts_only_if_a_rule_restricts() {
    for script in ["a 'b", "sh -c 'if a'", &format!("{}a{}", "( ".repeat(100), " )".repeat(100))] {
        assert_eq!(outcome(&strict("prefix_rule(['a'])", script)), "skip");
        let asked = strict(FORBID_FF, script);
        assert!(asked.requirement.reason().unwrap().ends_with("cannot be checked against the rules"));
        assert_eq!((outcome(&asked), asked.requirement.amendment()), ("prompt", None));
        assert_eq!(outcome(&under("never", Semantics::STRICT, &policy(FORBID_FF), &bash(script))), "forbidden");
    }
}

#[test]
fn seeing_a_prompt_rule_does_not_turn_a_refusal_into_a_prompt() {
    let mut request = bash("env ff");
    request.sandbox_permissions = SandboxPermissions::WithAdditionalPermissions;
    for semantics in [Semantics::CODEX, Semantics::STRICT] {
        assert_eq!(outcome(&under("granular:rules", semantics, &policy(PROMPT_FF), &request)), "forbidden");
    }
}

#[test]
fn a_script_past_the_limits_never_runs_unasked() {
    for script in ["a; ".repeat(3_500_000), "a|".repeat(100_000)] {
        let assessment = under("on-request", Semantics::CODEX, &Policy::default(), &bash(&script));
        assert_eq!(outcome(&assessment), "prompt");
        assert_eq!(assessment.obstacle.unwrap().construct, Construct::OverLimit);
    }
}

#[test]
fn a_command_past_the_size_limit_is_not_proposed() {
    let proposes = |bytes| {
        let request = CommandRequest::new(["a".to_owned(), "b".repeat(bytes)], "/");
        under("untrusted", Semantics::CODEX, &Policy::default(), &request).requirement.amendment().is_some()
    };
    assert!(proposes(MAX_SCRIPT_BYTES / 2));
    assert!(!proposes(MAX_SCRIPT_BYTES + 1));
}

#[test]
fn the_ban_list_has_88_prefixes() {
    let programs = "bash sh zsh /bin/bash /bin/sh /bin/zsh dash fish ksh cmd cmd.exe powershell powershell.exe pwsh \
        python python3 py julia lua node nodejs perl ruby bun deno php npm pnpm yarn Rscript env git osascript pypy \
        pypy3 pythonw pyw rm sudo npx Git /bin/rm";
    let seconds = ",-c,-lc,/c,/k,-Command,-EncodedCommand,-File,-e,-ec,-f,-,-3,run,eval,-r,-command,-c x,run x";
    let prefixes = programs.split(' ').flat_map(|program| seconds.split(',').map(move |it| format!("{program} {it}")));
    assert_eq!(prefixes.filter(|prefix| is_banned_prefix(&words(prefix))).count(), 88);
}

#[test]
fn a_sandbox_that_denies_reads_is_never_left() {
    let rules = policy("prefix_rule(['ls'])");
    let mut context = Context::new(&rules);
    context.profile = "deny-read".parse().unwrap();
    let assessment = assess(&bash("ls"), &context);
    assert!(assessment.requirement.bypasses_sandbox() && assessment.sandboxed);
    assert_eq!(AfterDenial::decide("untrusted".parse().unwrap(), context.profile, true), AfterDenial::Report);
}

#[test]
fn what_follows_a_denial_depends_on_the_policy_and_an_earlier_approval() {
    use AfterDenial::{Prompt, Report, Retry};
    for (policy, expected) in [
        ("never", [Report, Report]),
        ("on-request", [Report, Report]),
        ("granular:rules", [Report, Report]),
        ("granular:sandbox_approval", [Prompt, Retry]),
        ("untrusted", [Prompt, Retry]),
    ] {
        let after = |approved| AfterDenial::decide(policy.parse().unwrap(), Default::default(), approved);
        assert_eq!([false, true].map(after), expected, "{policy}");
    }
}

#[test]
fn only_a_person_answers_a_prompt_user_rule() {
    let managed = r#"{"prefix_rules": [{"pattern": [{"token": "ff"}], "decision": "prompt-user"}]}"#;
    let managed: permitsim_engine::rules::ManagedRules = serde_json::from_str(managed).unwrap();
    let rules = policy("prefix_rule(['ff', 'x'], 'prompt')").overlay(&managed.policy());
    for script in ["ff x", "env ff x"] {
        let asked = assess(&bash(script), &Context::new(&rules)).requirement;
        assert!(matches!(asked, Requirement::NeedsApproval { human_only: true, amendment: None, .. }));
        assert!(asked.reason().unwrap().ends_with("requires human approval by policy"));
    }
}

#[test]
fn on_a_disk_that_ignores_case_a_restriction_ignores_that_of_its_program() {
    use permitsim_engine::command::{CommandRequest, Context, Requirement, assess};
    use permitsim_engine::rules::{Policy, RuleFile};

    let rules = "prefix_rule(['git', 'push'], 'forbidden')\nprefix_rule(['Rscript'], 'forbidden')";
    let policy = Policy::new(vec![RuleFile::parse_literal("a.rules".as_ref(), rules).unwrap()]).unwrap();
    let is_forbidden = |line: &str, disk_ignores_case| {
        let mut context = Context::new(&policy);
        context.disk_ignores_case = disk_ignores_case;
        matches!(
            assess(&CommandRequest::new(line.split('|'), "/"), &context).requirement,
            Requirement::Forbidden { .. }
        )
    };
    for line in ["GIT|push", "/usr/bin/Git|-C|a|push", "ENV|git|push", "/bin/zsh|-lc|ls && GIT push", "rscript|a"] {
        assert!(is_forbidden(line, true) && !is_forbidden(line, false), "{line}");
    }
    assert!(!is_forbidden("git|PUSH", true));
}
