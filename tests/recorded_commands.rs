//! The engine against single-command decisions recorded from Codex CLI 0.177.3.

use std::collections::BTreeMap;
use std::path::Path;

use permitsim_engine::command::{Assessment, CommandRequest, Context, Requirement, assess};
use permitsim_engine::permissions::{ApprovalPolicy, Profile, SandboxPermissions};
use permitsim_engine::rules::{Policy, RuleFile};
use permitsim_engine::semantics::Semantics;
use serde::Deserialize;

#[derive(Deserialize)]
struct Recording {
    rules: BTreeMap<String, String>,
    settings: Vec<Setting>,
    commands: Vec<Command>,
}

#[derive(Debug, Deserialize)]
struct Setting {
    rules: String,
    approval_policy: ApprovalPolicy,
    sandbox: Profile,
    escalated: bool,
    prefix_rule: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Command {
    argv: Vec<String>,
    answers: Vec<Answer>,
}

#[derive(Deserialize)]
struct Answer {
    outcome: Outcome,
    reason: Option<String>,
    /// Codex's reason then prints one of its own types.
    #[serde(default)]
    escalation_refused: bool,
    amendment: Option<Vec<String>>,
    sandboxed: Option<bool>,
    settings: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Skip,
    Prompt,
    Forbidden,
}

fn outcome(assessment: &Assessment) -> Outcome {
    match assessment.requirement {
        Requirement::Skip { .. } => Outcome::Skip,
        Requirement::NeedsApproval { .. } => Outcome::Prompt,
        Requirement::Forbidden { .. } => Outcome::Forbidden,
    }
}

/// Gives `check` each row's label, argv and recorded answer, and our assessment.
fn each_row(semantics: Semantics, mut check: impl FnMut(&str, &[String], &Answer, Assessment)) {
    let recording: Recording = serde_json::from_str(include_str!("recorded/commands.json")).unwrap();
    let load = |text| Policy::new(vec![RuleFile::parse_literal(Path::new("default.rules"), text).unwrap()]).unwrap();
    let policies: BTreeMap<_, _> = recording.rules.iter().map(|(name, text)| (name, load(text))).collect();
    let mut rows = 0;
    for Command { argv, answers } in &recording.commands {
        for (answer, index) in answers.iter().flat_map(|answer| answer.settings.iter().map(move |at| (answer, at))) {
            let setting = &recording.settings[*index];
            let mut request = CommandRequest::new(argv, "/home/user/project");
            request.requested_prefix = setting.prefix_rule.clone();
            if setting.escalated {
                request.sandbox_permissions = SandboxPermissions::RequireEscalated;
            }
            let mut context = Context::new(&policies[&setting.rules]);
            context.semantics = semantics;
            context.approval_policy = setting.approval_policy;
            context.profile = setting.sandbox;
            check(&format!("{argv:?} {setting:?}"), argv, answer, assess(&request, &context));
            rows += 1;
        }
    }
    assert_eq!(rows, 2600);
}

#[test]
fn codex_semantics_gives_the_recorded_answers() {
    each_row(Semantics::CODEX, |row, argv, recorded, ours| {
        // Codex splits this script, but the shell passes the CR on as part of the last word.
        if argv[2] == "cargo test\r\n" {
            assert_eq!(ours.segments.iter().map(|segment| &segment.argv).collect::<Vec<_>>(), [argv]);
            return;
        }
        assert_eq!(outcome(&ours), recorded.outcome, "{row}");
        if recorded.escalation_refused {
            assert!(ours.requirement.reason().unwrap().contains("you cannot ask for escalated permissions"), "{row}");
        } else {
            assert_eq!(ours.requirement.reason(), recorded.reason.as_deref(), "{row}");
        }
        if recorded.outcome == Outcome::Prompt {
            assert_eq!(ours.requirement.amendment(), recorded.amendment.as_deref(), "{row}");
        }
        if let Some(sandboxed) = recorded.sandboxed {
            assert_eq!(ours.sandboxed, sandboxed, "{row}");
        }
    });
}

#[test]
fn strict_semantics_only_tightens_them() {
    let mut tightened = 0;
    each_row(Semantics::STRICT, |row, _, recorded, ours| {
        assert!(outcome(&ours) >= recorded.outcome, "{row}");
        assert!(ours.sandboxed || recorded.sandboxed != Some(true), "{row}");
        tightened += usize::from(outcome(&ours) > recorded.outcome);
    });
    assert!(tightened > 30, "only {tightened} rows differ");
}
