//! The model of a command. It reads no shell: it knows plain scripts, and what a step says that a script `spells`.

use permitsim_engine::Routing;
use permitsim_engine::permissions::{ApprovalPolicy, Profile, SandboxPermissions};
use permitsim_engine::rules::Decision;
use permitsim_engine::semantics::Restrictions;

use super::{Model, Session, Stage};
use crate::scenario::spelling::Shape;
use crate::simulator::history::{CommandWish, OwnPolicy, RequestNo, Rule, Wish};
use crate::simulator::ledger::{Ledger, RequestFacts};

/// On what terms a command runs.
#[derive(Clone, Copy, Default)]
pub(super) struct Terms {
    pub(super) sandboxed: bool,
    pub(super) human_only: bool,
    /// `None` if the model does not know.
    reviewed: Option<bool>,
}

/// A command, and the policy and profile that it meets.
struct Case<'a> {
    wish: &'a CommandWish,
    rules: Vec<&'a Rule>,
    policy: ApprovalPolicy,
    profile: Profile,
}

impl Session {
    pub(super) fn has_approved(&self, facts: &RequestFacts) -> bool {
        !self.approved.is_empty() && {
            let needed = facts.approvals();
            !needed.is_empty() && needed.iter().all(|approval| self.approved.contains(approval))
        }
    }
}

impl Model {
    pub(super) fn assess(
        &mut self,
        request: RequestNo,
        wish: &CommandWish,
        retry_of: Option<RequestNo>,
        ledger: &Ledger,
    ) -> Stage {
        let facts = &ledger.requests[request];
        let (Some(turn), Some((policy, profile))) = (&facts.turn_config, facts.policy_and_profile()) else {
            return Stage::Denied;
        };
        let Some((decision, by_rules_alone)) = self.decide(facts, wish, facts.own_policy.as_ref(), ledger) else {
            return Stage::Unjudged;
        };

        let human_only = decision == Decision::PromptUser;
        let (sandboxed, reviewed) = match retry_of.map(|first| self.requests[first].command) {
            None => {
                let escalated = wish.request.sandbox_permissions == SandboxPermissions::RequireEscalated;
                let confined = profile.denies_reads() || profile.is_managed() && !escalated && !by_rules_alone;
                (confined, decision != Decision::Allow || turn.routing == Routing::StrictAutoReview)
            }
            Some(_) if profile.denies_reads() || !may_retry(policy) => return Stage::Denied,
            Some(Terms { reviewed: None, .. }) => return Stage::Unjudged,
            Some(first) => (false, first.reviewed != Some(true) || human_only && !first.human_only),
        };
        self.requests[request].command = Terms { sandboxed, human_only, reviewed: Some(reviewed) };
        match decision {
            Decision::Forbidden => Stage::Denied,
            _ if reviewed => self.review(request, ledger),
            _ => Stage::Approved,
        }
    }

    /// Whether its environment has come to forbid a command that was under review. `None` if the model cannot know.
    pub(super) fn is_forbidden_since(&self, facts: &RequestFacts, ledger: &Ledger) -> Option<bool> {
        let (Wish::Command { command, .. }, Some(own)) = (&facts.wish, ledger.changed_policy(facts)) else {
            return Some(false);
        };
        Some(self.decide(facts, command, own, ledger)?.0 == Decision::Forbidden)
    }

    fn decide(
        &self,
        facts: &RequestFacts,
        wish: &CommandWish,
        own: Option<&OwnPolicy>,
        ledger: &Ledger,
    ) -> Option<(Decision, bool)> {
        let (turn, (policy, profile)) = (facts.turn_config.as_ref()?, facts.policy_and_profile()?);
        let saved = self.sessions[ledger.sessions[facts.session].process].rules.iter();
        let rules = saved.chain(own.into_iter().flat_map(OwnPolicy::rules));
        let counts = |rule: &&Rule| rule.prefix().is_some() && (turn.model_honours_prefix_rules || rule.restricts());
        Case { wish, rules: rules.filter(counts).collect(), policy, profile }.decide(ledger)
    }
}

fn may_retry(policy: ApprovalPolicy) -> bool {
    policy == ApprovalPolicy::Untrusted || matches!(policy, ApprovalPolicy::Granular(flags) if flags.sandbox_approval)
}

impl Case<'_> {
    /// The decision, and whether allow rules cover every segment. `None` if the model cannot know.
    fn decide(&self, ledger: &Ledger) -> Option<(Decision, bool)> {
        let wish = self.wish;
        let is_own_shell = wish.shape == Shape::Bare || wish.request.argv.first() == ledger.config.shell.as_ref();
        let segments = wish.segments().filter(|_| is_own_shell)?;
        let (mut by_rule, mut unruled, mut dangerous) = (Decision::Allow, false, false);
        for segment in segments {
            match self.strictest_rule(segment)? {
                Some(decision) => by_rule = by_rule.max(decision),
                None => (unruled, dangerous) = (true, dangerous | is_dangerous(segment)?),
            }
        }
        let literal = self.weigh(by_rule, unruled, dangerous);
        if ledger.config.semantics.restrictions == Restrictions::SeeThrough
            && self.rules.iter().any(|rule| rule.restricts())
        {
            if wish.spells.is_none() && !segments.iter().all(|segment| self.hides_nothing(segment)) {
                return None;
            }
            for hidden in wish.spells.iter().flatten() {
                by_rule = by_rule.max(self.strictest_rule(hidden)?.unwrap_or(Decision::Allow));
            }
        }
        let decision = literal.max(self.weigh(by_rule, unruled, dangerous));
        Some((decision, decision == Decision::Allow && !unruled))
    }

    /// Matches by path or without case are left to the other checks.
    fn strictest_rule(&self, argv: &[String]) -> Option<Option<Decision>> {
        let mut candidates = self.rules.iter().filter_map(|rule| Some((rule.prefix()?, rule.decision())));
        candidates.try_fold(None, |strictest, (prefix, decision)| match prefix.may_match(argv) {
            false => Some(strictest),
            true => prefix.starts(argv).then(|| strictest.max(Some(decision))),
        })
    }

    /// Whether no argument could be, or hold, a restricted command.
    fn hides_nothing(&self, segment: &[String]) -> bool {
        let is_inert = |word: &String| {
            word.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
                && !word.contains("sh")
                && !self
                    .rules
                    .iter()
                    .any(|rule| rule.restricts() && rule.prefix().is_some_and(|it| it.may_be_program(word)))
        };
        segment.iter().skip(1).all(is_inert)
    }

    fn weigh(&self, by_rule: Decision, unruled: bool, dangerous: bool) -> Decision {
        let asked = self.wish.request.sandbox_permissions;
        let escalated = asked == SandboxPermissions::RequireEscalated;
        let leaves = unruled && self.profile.is_restricted() && asked != SandboxPermissions::UseDefault;
        let (rule_prompts, prompts) = (by_rule != Decision::Allow, dangerous || leaves);
        let refused = match self.policy {
            ApprovalPolicy::Never => escalated || rule_prompts || dangerous,
            ApprovalPolicy::Granular(flags) if escalated && !flags.sandbox_approval => true,
            ApprovalPolicy::Granular(flags) if rule_prompts => !flags.rules,
            ApprovalPolicy::Granular(flags) => {
                prompts && !flags.sandbox_approval && asked != SandboxPermissions::UseDefault
            }
            _ => false,
        };
        match self.policy {
            _ if refused => Decision::Forbidden,
            ApprovalPolicy::Never => by_rule,
            ApprovalPolicy::Untrusted if unruled => by_rule.max(Decision::Prompt),
            _ if prompts => by_rule.max(Decision::Prompt),
            _ => by_rule,
        }
    }
}

/// Only the plainest spelling of a forced `rm` is known, and commands that do not mention it.
fn is_dangerous(segment: &[String]) -> Option<bool> {
    match segment {
        [program, flag, ..] if program == "rm" && matches!(flag.as_str(), "-f" | "-rf") => Some(true),
        _ if segment.iter().any(|word| word.contains("rm") || word.len() > 1000) || segment.len() > 9 => None,
        _ => Some(false),
    }
}
