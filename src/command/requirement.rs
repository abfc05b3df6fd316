//! From the decisions on a command's parts to what must happen before it runs, and why.

use std::borrow::Cow;

use super::lower::Construct;
use super::segment::{Basis, Segment};
use super::{CommandRequest, Context, Danger, proposal};
use crate::permissions::{ApprovalPolicy, SandboxPermissions};
use crate::rules::Decision;

const FORCED_RM: &str = "rm -f style commands are not permitted. Use a safer approach";

/// What must happen before a command runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Requirement {
    /// Nothing.
    #[non_exhaustive]
    Skip {
        /// Whether an allow rule covers every segment, which lifts the sandbox.
        bypass_sandbox: bool,
        /// The prefix that a retry prompt offers to allow from now on.
        amendment: Option<Vec<String>>,
    },
    /// A review.
    #[non_exhaustive]
    NeedsApproval {
        /// Present if a rule asked for it.
        reason: Option<String>,
        /// The prefix that the prompt offers to allow from now on.
        amendment: Option<Vec<String>>,
        /// A `prompt-user` rule asked: only a person may approve, and only once.
        human_only: bool,
    },
    /// It does not run.
    #[non_exhaustive]
    Forbidden {
        /// What the model is told.
        reason: String,
    },
}

impl Requirement {
    /// The reason for a prompt or a refusal.
    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Skip { .. } => None,
            Self::NeedsApproval { reason, .. } => reason.as_deref(),
            Self::Forbidden { reason } => Some(reason),
        }
    }

    /// The prefix that a prompt for this command offers to allow from now on.
    pub fn amendment(&self) -> Option<&[String]> {
        match self {
            Self::Skip { amendment, .. } | Self::NeedsApproval { amendment, .. } => amendment.as_deref(),
            Self::Forbidden { .. } => None,
        }
    }

    /// Whether the rules alone lift the sandbox.
    pub fn bypasses_sandbox(&self) -> bool {
        matches!(self, Self::Skip { bypass_sandbox: true, .. })
    }
}

/// What is known of a command's parts.
#[derive(Clone, Copy)]
pub(super) struct Evidence<'a> {
    pub(super) segments: &'a [Segment],
    pub(super) hidden: &'a [Segment],
    pub(super) unread: Option<Construct>,
    /// The words that reasons quote.
    pub(super) shown: &'a [String],
}

/// The segment whose rule supplies the reason: the strictest, then the longest match, then the last.
pub(super) fn deciding<'a>(segments: &'a [Segment], hidden: &'a [Segment]) -> Option<&'a Segment> {
    // `git -p log` hides `git log`, but to a rule on `git` that is the same command over again, and not a later one.
    let is_new = |found: &&Segment| segments.iter().all(|segment| segment.basis != found.basis);
    let inside = hidden.iter().max_by_key(|found| found.rank()).filter(is_new);
    segments.iter().chain(inside).max_by_key(|segment| segment.rank())
}

pub(super) fn decide(evidence: Evidence<'_>, request: &CommandRequest, context: &Context<'_>) -> Requirement {
    if refuses_escalation(request, context) {
        let policy = context.approval_policy;
        return forbidden(format!(
            "approval policy is {policy}; reject command — you cannot ask for escalated permissions if the approval \
             policy is {policy}"
        ));
    }
    let strictest = deciding(evidence.segments, evidence.hidden).expect("a command has at least one segment");
    match strictest.decision {
        Decision::Allow if evidence.unread.is_none() => Requirement::Skip {
            bypass_sandbox: evidence.segments.iter().all(Segment::has_rule),
            amendment: proposal::for_retry(evidence.segments, context),
        },
        Decision::Allow | Decision::Prompt | Decision::PromptUser => prompt(strictest, evidence, request, context),
        Decision::Forbidden => {
            let why = match &strictest.basis {
                Basis::Rule(found) => found.rule().justification().map_or_else(
                    || format!("policy forbids commands starting with `{}`", quote(found.matched_prefix())).into(),
                    Cow::from,
                ),
                Basis::Heuristic(_) if danger(evidence) == Some(Danger::ForcedRm) => FORCED_RM.into(),
                Basis::Heuristic(_) => "blocked by policy".into(),
            };
            forbidden(format!("`{}` rejected: {why}", quote(evidence.shown)))
        }
    }
}

fn prompt(strictest: &Segment, evidence: Evidence<'_>, request: &CommandRequest, context: &Context<'_>) -> Requirement {
    let human_only = strictest.decision == Decision::PromptUser;
    let asks = |how: &str| {
        let approval = if human_only { "human approval" } else { "approval" };
        format!("`{}` requires {approval}{how}", quote(evidence.shown))
    };
    let rule_reason = match (&strictest.basis, evidence.unread) {
        (Basis::Rule(found), _) if strictest.decision != Decision::Allow => {
            Some(found.rule().justification().map_or_else(|| asks(" by policy"), |why| asks(&format!(": {why}"))))
        }
        (_, Some(unread)) => Some(asks(&format!(": it has {unread}, so it cannot be checked against the rules"))),
        (_, None) => None,
    };
    match (context.approval_policy, rule_reason) {
        (ApprovalPolicy::Never, _) => forbidden("approval required by policy, but AskForApproval is set to Never"),
        (ApprovalPolicy::Granular(flags), Some(_)) if !flags.rules => {
            forbidden("approval required by policy rule, but AskForApproval::Granular.rules is false")
        }
        (ApprovalPolicy::Granular(flags), None) if !flags.sandbox_approval => {
            match (danger(evidence), request.sandbox_permissions) {
                (Some(_), SandboxPermissions::UseDefault) => {
                    Requirement::NeedsApproval { reason: None, amendment: None, human_only }
                }
                (Some(Danger::ForcedRm), _) => forbidden(FORCED_RM),
                (Some(Danger::Unchecked) | None, _) => {
                    forbidden("approval required by policy, but AskForApproval::Granular.sandbox_approval is false")
                }
            }
        }
        (_, reason @ Some(_)) => Requirement::NeedsApproval { reason, amendment: None, human_only },
        (_, None) => {
            let amendment = proposal::for_prompt(evidence.segments, request, context);
            Requirement::NeedsApproval { reason: None, amendment, human_only }
        }
    }
}

/// Whether the request is refused for asking to leave the sandbox, whatever its command.
pub(super) fn refuses_escalation(request: &CommandRequest, context: &Context<'_>) -> bool {
    let may_ask = match context.approval_policy {
        ApprovalPolicy::Untrusted | ApprovalPolicy::OnRequest => true,
        ApprovalPolicy::Granular(flags) => flags.sandbox_approval,
        ApprovalPolicy::Never => false,
    };
    request.sandbox_permissions == SandboxPermissions::RequireEscalated && !may_ask
}

fn danger(evidence: Evidence<'_>) -> Option<Danger> {
    evidence.segments.iter().find_map(|segment| match segment.basis {
        Basis::Heuristic(danger) => danger,
        Basis::Rule(_) => None,
    })
}

fn forbidden(reason: impl Into<String>) -> Requirement {
    Requirement::Forbidden { reason: reason.into() }
}

fn quote(words: &[String]) -> String {
    // Only a NUL cannot be quoted.
    shlex::try_join(words.iter().map(String::as_str)).unwrap_or_else(|_| words.join(" "))
}
