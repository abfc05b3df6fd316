//! The model of a command: whether it is reviewed, where it runs, and what follows the sandbox's denial.

use super::decision::{Ruling, decide};
use super::prefix_rules::PrefixRules;
use super::{Model, Stage};
use crate::history::{Command, RequestNo, Why};
use crate::ledger::{Ledger, OwnPolicy, RequestFacts};
use crate::read::{ApprovalPolicy, Decision};

/// On what terms a command runs.
#[derive(Default)]
pub(super) struct Terms {
    pub(super) sandboxed: bool,
    pub(super) human_only: bool,
    pub(super) is_forbidden: bool,
    /// `None` if the model does not know.
    reviewed: Option<bool>,
    /// As in its [`Ruling`].
    pub(super) proposal: Vec<String>,
    pub(super) by_rule: Option<Vec<Option<String>>>,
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
        let (sandboxed, reviewed) = match retry_of.map(|first| &self.requests[first].command) {
            None => (ruling.sandboxed, ruling.is_reviewed),
            Some(Terms { reviewed: None, .. }) => return Stage::Unjudged,
            Some(first) => (false, first.reviewed != Some(true) || human_only && !first.human_only),
        };
        // Strict auto-review shows commands that need no approval, and proposes nothing for them.
        let proposal =
            if ruling.decision != Decision::Allow || retry_of.is_some() { ruling.proposal } else { Vec::new() };
        let (is_forbidden, by_rule) = (ruling.decision == Decision::Forbidden, ruling.by_rule);
        self.requests[request].command =
            Terms { sandboxed, human_only, is_forbidden, reviewed: Some(reviewed), proposal, by_rule };
        if is_forbidden {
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
        let (process, turn) = (ledger.sessions[facts.session].process, facts.turn.as_deref()?);
        let (session, settings) = (&self.sessions[process], &ledger.sessions[process].config.settings);
        let loaded = session.files.iter().flat_map(|file| file.justified_rules());
        let saved = session.rules.iter().skip(session.loaded).map(|rule| (rule, None));
        let rules = loaded.chain(settings.managed.justified_rules()).chain(saved);
        let rules = rules.chain(own.into_iter().flat_map(OwnPolicy::justified_rules));
        let executables: Option<Vec<_>> =
            session.files.iter().chain(own.map(|own| &own.file)).map(|file| file.executables()).collect();
        let rules = PrefixRules::new(rules, executables.map(|files| files.into_iter().flatten().collect()), turn);
        decide(command, &rules, turn, settings.shell(), ledger.switches())
    }
}

fn may_retry(policy: ApprovalPolicy) -> bool {
    matches!(policy, ApprovalPolicy::Untrusted | ApprovalPolicy::Granular { sandbox_approval: true, .. })
}
