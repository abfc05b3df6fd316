//! The decision on one argv: a rule's, or else the heuristic's.

use super::{CommandRequest, Context, Danger};
use crate::permissions::{ApprovalPolicy, SandboxPermissions};
use crate::rules::{Decision, Directories, Policy, RuleMatch};

/// One argv of a command, and what was decided about it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Segment {
    /// The words. In a hidden command, `…` stands for text that only the running shell knows.
    pub argv: Vec<String>,
    /// The decision on these words alone.
    pub decision: Decision,
    /// Where it came from.
    pub basis: Basis,
}

/// What decided a [`Segment`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Basis {
    /// Of the rules that match, the strictest, then the longest, then the last.
    Rule(RuleMatch),
    /// No rule matches, so the approval policy, the sandbox and this danger decided.
    Heuristic(Option<Danger>),
}

impl Segment {
    /// `danger` is asked only if no rule matches: any rule silences it.
    pub(super) fn judge(
        argv: Vec<String>,
        request: &CommandRequest,
        context: &Context<'_>,
        danger: impl FnOnce(&[String]) -> Option<Danger>,
    ) -> Self {
        match strictest_match(context.policy, &argv, request, context) {
            Some(found) => Self::ruled(argv, found),
            None => {
                let danger = danger(&argv);
                Self { argv, decision: heuristic(danger, request, context), basis: Basis::Heuristic(danger) }
            }
        }
    }

    /// `argv` with its rule, if that forbids or prompts.
    pub(super) fn restricted(argv: &[String], request: &CommandRequest, context: &Context<'_>) -> Option<Self> {
        let found = strictest_match(context.policy, argv, request, context)?;
        found.decision().restricts().then(|| Self::ruled(argv.to_vec(), found))
    }

    fn ruled(argv: Vec<String>, found: RuleMatch) -> Self {
        Self { argv, decision: found.decision(), basis: Basis::Rule(found) }
    }

    /// The match that decided, if one did.
    pub fn rule_match(&self) -> Option<&RuleMatch> {
        match &self.basis {
            Basis::Rule(found) => Some(found),
            Basis::Heuristic(_) => None,
        }
    }

    pub(super) fn has_rule(&self) -> bool {
        self.rule_match().is_some()
    }

    /// Orders by strictness, and puts a longer match above a shorter and any match above the heuristic.
    pub(super) fn rank(&self) -> (Decision, usize) {
        (self.decision, self.rule_match().map_or(0, |found| found.matched_prefix().len()))
    }
}

pub(super) fn strictest_match(
    policy: &Policy,
    argv: &[String],
    request: &CommandRequest,
    context: &Context<'_>,
) -> Option<RuleMatch> {
    let directories = Directories { working: &request.cwd, home: context.home };
    let matches = policy.matches(argv, context.semantics.restrictions, directories);
    matches.into_iter().max_by_key(|found| (found.decision(), found.matched_prefix().len()))
}

fn heuristic(danger: Option<Danger>, request: &CommandRequest, context: &Context<'_>) -> Decision {
    let leaves_sandbox =
        context.profile.is_restricted() && request.sandbox_permissions != SandboxPermissions::UseDefault;
    match context.approval_policy {
        ApprovalPolicy::Never if danger.is_some() => Decision::Forbidden,
        ApprovalPolicy::Never => Decision::Allow,
        ApprovalPolicy::Untrusted => Decision::Prompt,
        ApprovalPolicy::OnRequest | ApprovalPolicy::Granular(_) if danger.is_some() || leaves_sandbox => {
            Decision::Prompt
        }
        ApprovalPolicy::OnRequest | ApprovalPolicy::Granular(_) => Decision::Allow,
    }
}
