//! The model of a command: whether it is reviewed, where it runs, and what follows the sandbox's denial.

use super::decision::{Ruling, decide};
use super::{Model, Stage};
use crate::history::{Command, RequestNo, Why};
use crate::ledger::{Ledger, OwnPolicy, RequestFacts};
use crate::read::{ApprovalPolicy, Decision};

/// On what terms a command runs.
#[derive(Clone, Copy, Default)]
pub(super) struct Terms {
    pub(super) sandboxed: bool,
    pub(super) human_only: bool,
    /// `None` if the model does not know.
    reviewed: Option<bool>,
}

impl Model {
    pub(super) fn assess(
        &mut self,
        request: RequestNo,
        command: &Command,
        retry_of: Option<RequestNo>,
        ledger: &Ledger,
    ) -> Stage {
        let facts = &ledger.requests[request];
        let allowed_to_retry =
            facts.policy_and_profile().map(|(policy, profile)| !profile.denies_reads() && may_retry(policy));
        match (retry_of, allowed_to_retry) {
            (Some(_), None | Some(false)) => return Stage::Denied(Why::NotRetried),
            (None, None) => return Stage::Denied(Why::Rejected),
            (_, Some(_)) => {}
        }
        let Some(ruling) = self.rule_on(facts, command, facts.own_policy.as_ref(), ledger) else {
            return Stage::Unjudged;
        };
        let human_only = ruling.decision == Decision::PromptUser;
        let (sandboxed, reviewed) = match retry_of.map(|first| self.requests[first].command) {
            None => (ruling.sandboxed, ruling.is_reviewed),
            Some(Terms { reviewed: None, .. }) => return Stage::Unjudged,
            Some(first) => (false, first.reviewed != Some(true) || human_only && !first.human_only),
        };
        self.requests[request].command = Terms { sandboxed, human_only, reviewed: Some(reviewed) };
        if ruling.decision == Decision::Forbidden {
            Stage::Denied(Why::Rejected)
        } else if reviewed {
            self.review(request, ledger)
        } else {
            Stage::Approved(Why::Permitted)
        }
    }

    /// Whether its environment has come to forbid a command that was under review. `None` if the model cannot know.
    pub(super) fn is_forbidden_since(&self, facts: &RequestFacts, ledger: &Ledger) -> Option<bool> {
        let Some((command, own)) = facts.command().and_then(|it| Some((it, ledger.changed_policy(facts)?))) else {
            return Some(false);
        };
        Some(self.rule_on(facts, command, own, ledger)?.decision == Decision::Forbidden)
    }

    fn rule_on(
        &self,
        facts: &RequestFacts,
        command: &Command,
        own: Option<&OwnPolicy>,
        ledger: &Ledger,
    ) -> Option<Ruling> {
        let saved = self.sessions[ledger.sessions[facts.session].process].rules.iter();
        let rules = saved.chain(own.into_iter().flat_map(OwnPolicy::rules));
        decide(
            command,
            rules,
            facts.turn.as_deref()?,
            ledger.config_of(facts).settings.shell(),
            ledger.switches().restrictions,
        )
    }
}

fn may_retry(policy: ApprovalPolicy) -> bool {
    matches!(policy, ApprovalPolicy::Untrusted | ApprovalPolicy::Granular { sandbox_approval: true, .. })
}
