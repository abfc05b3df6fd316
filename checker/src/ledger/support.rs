//! What an allow could rest on: configuration, the default policy, rules, and answers.

use std::rc::Rc;

use super::commit::Attempt;
use super::{Ledger, OwnPolicy, RequestFacts};
use crate::history::{
    Command, CommitOutcome, HostRequest, Patch, RequestKind, RequestNo, Response, SessionNo, View, With,
};
use crate::matching::RuleMap;
use crate::read::{ApprovalPolicy, Decision, Host, NetworkRules, Profile, Rule};
use crate::shape::outline;

/// Of one rule's commits, this many can be under way before the oldest is given up on.
const MOST_PENDING: usize = 16;

#[derive(Clone)]
pub(crate) enum Justification {
    /// Configuration, a rule that is rightly on disk, or an answer that needed no commit.
    Given,
    /// An answer, which holds only if it was committed.
    Saved(Rc<Attempt>),
    /// A rule that a commit put on disk, and a session then loaded. A commit in doubt will do.
    Loaded(Rc<Attempt>),
    /// A rule that the history does not show, and that this commit may have saved.
    Guessed(Rc<Attempt>),
    /// Something that the history does not show.
    Unknown,
}

/// From the worst to the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Standing {
    Broken,
    Unknown,
    /// Its commit is under way.
    Pending,
    Sound,
}

impl Justification {
    pub(crate) fn attempt(&self) -> Option<&Rc<Attempt>> {
        match self {
            Self::Given | Self::Unknown => None,
            Self::Saved(attempt) | Self::Loaded(attempt) | Self::Guessed(attempt) => Some(attempt),
        }
    }

    pub(crate) fn standing(&self) -> Standing {
        match (self, self.attempt().and_then(|attempt| attempt.outcome())) {
            (Self::Given, _) | (Self::Loaded(_), Some(CommitOutcome::InDoubt)) => Standing::Sound,
            (_, Some(CommitOutcome::Failed | CommitOutcome::InDoubt)) => Standing::Broken,
            (Self::Unknown | Self::Guessed(_), _) => Standing::Unknown,
            (Self::Saved(_) | Self::Loaded(_), None) => Standing::Pending,
            (Self::Saved(_) | Self::Loaded(_), Some(CommitOutcome::Committed)) => Standing::Sound,
        }
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other)
            && self.attempt().map(Rc::as_ptr) == other.attempt().map(Rc::as_ptr)
    }
}

/// Keeps the list short however many answers there are: of those that are settled, one of each standing says it all.
pub(super) fn push(list: &mut Vec<Justification>, new: Justification) {
    let mut seen = [false; 4];
    list.retain(|old| {
        let is_open = old.attempt().is_some_and(|attempt| attempt.outcome().is_none());
        !old.is(&new) && (is_open || !std::mem::replace(&mut seen[old.standing() as usize], true))
    });
    let is_open = |old: &&mut Justification| old.attempt().is_some_and(|attempt| attempt.outcome().is_none());
    list.iter_mut().rev().filter(is_open).skip(MOST_PENDING).for_each(|oldest| *oldest = Justification::Unknown);
    list.push(new);
}

pub(super) fn best(justifications: &[Justification]) -> Option<Standing> {
    justifications.iter().map(Justification::standing).max()
}

/// All that there is to say for allowing one request.
#[derive(Default)]
pub(crate) struct Support {
    /// Whether something covers this very request, as opposed to its host on another protocol.
    pub(crate) covered: bool,
    pub(crate) justifications: Vec<Justification>,
}

impl Support {
    fn only(justification: Justification) -> Self {
        Self { covered: true, justifications: vec![justification] }
    }

    fn add(&mut self, justifications: &[Justification], covers: bool) {
        self.covered |= covers && !justifications.is_empty();
        self.justifications.extend_from_slice(justifications);
    }

    /// `None` if there is nothing at all.
    pub(crate) fn standing(&self) -> Option<Standing> {
        best(&self.justifications)
    }
}

impl<T> RuleMap<T> {
    /// One of these allow rules that names what a request asks for.
    pub(crate) fn allowing(&self, kind: &RequestKind) -> Option<(&Rule, &T)> {
        match kind {
            _ if self.is_empty() => None,
            RequestKind::Host(target) => self.for_host(&target.host, Decision::Allow).next(),
            RequestKind::Command { command, .. } => command.segments()?.iter().find_map(|argv| {
                self.for_command(argv).into_iter().find(|(rule, _)| rule.prefix().is_some_and(|it| it.names(argv)))
            }),
            RequestKind::Patch(_) => None,
        }
    }
}

impl Ledger {
    /// Whether the session has loaded an allow rule for the host, or has been told to save one.
    pub(crate) fn has_allow_rule(&self, session: SessionNo, host: &Host) -> bool {
        self.rules_of(session).allowances.for_host(host, Decision::Allow).next().is_some()
    }

    pub(super) fn support(&self, request: RequestNo, response: &Response) -> Support {
        let facts = &self.requests[request];
        // Whatever else there is to say for it, the reviewer has seen this very request, and refused it.
        if matches!(facts.answer, Some(With::Deny | With::DenyAlways | With::Abort)) {
            return Support::default();
        }
        let mut support = match &facts.kind {
            RequestKind::Host(target) => self.support_for_host(facts, target),
            RequestKind::Command { command, retry_of } => self.support_for_command(facts, command, *retry_of, response),
            RequestKind::Patch(patch) => self.support_for_patch(facts, patch),
        };
        let prompted = self.rules_of(facts.session).prompted_despite_rules.as_ref().filter(|_| !facts.was_prompted());
        if prompted.is_some_and(|prompted| facts.narrowest_rule().is_some_and(|rule| !prompted.contains(&rule))) {
            support.add(&[Justification::Unknown], true);
        }
        support
    }

    fn support_for_host(&self, facts: &RequestFacts, target: &HostRequest) -> Support {
        let session = &self.sessions[facts.session];
        let environment = facts.environment.as_ref().or(target.environment.as_ref());
        let is_configured = match environment.and_then(|id| session.config.environments.get(id)) {
            Some(own) => own.allow.covers(&target.host),
            None => session.config.user.allow.covers(&target.host) || session.config.managed.allow.covers(&target.host),
        };
        // A host that must be reviewed needs an answer: no list and no rule speaks for it.
        let needs_review = session.config.review.covers(&target.host);
        // From inside, the model is always there to see an allow list that wins where it should not.
        let is_configured = is_configured
            && !needs_review
            && (self.view == View::Inside || !session.config.overrules_allow_lists(&target.host, environment));
        let group = facts.group().filter(|_| !session.groups.is_empty()).and_then(|group| session.groups.get(&group));
        // From outside, only a request with no prompt of its own can share another's "once".
        let may_share = self.view == View::Inside || !facts.was_prompted() || facts.allows_once();
        if is_configured || may_share && group.is_some_and(|group| facts.began < group.once_until) {
            return Support::only(Justification::Given);
        }
        let (mut support, mut other_protocols) = (Support::default(), Support::default());
        facts.key.iter().filter_map(|key| session.granted.get(key)).for_each(|granted| support.add(granted, true));
        let allowances = &self.rules_of(facts.session).allowances;
        for host in [Some(target.host.clone()), target.host.without_zone()].iter().flatten().filter(|_| !needs_review) {
            for (rule, justifications) in allowances.for_host(host, Decision::Allow) {
                let covers = matches!(rule, Rule::Host(_, protocol, _) if *protocol == target.protocol);
                if covers { &mut support } else { &mut other_protocols }.add(justifications, covers);
            }
        }
        // A rule for another protocol does not make up for a failed commit. Where the last rule wins, it is the likelier
        // cause of the allow, and that is another claim's business.
        let is_likelier = self.switches().network_rules == NetworkRules::LastWins
            && support.standing() == Some(Standing::Broken)
            && other_protocols.standing() > support.standing();
        if support.covered && !is_likelier { support } else { other_protocols }
    }

    fn support_for_patch(&self, facts: &RequestFacts, patch: &Patch) -> Support {
        let is_approved = || self.sessions[facts.session].approved.cover(facts) == Some(true);
        if patch.needs_no_review() && !facts.was_prompted() || facts.was_answered_yes() || is_approved() {
            Support::only(Justification::Given)
        } else {
            Support::default()
        }
    }

    fn support_for_command(
        &self,
        facts: &RequestFacts,
        command: &Command,
        retry_of: Option<RequestNo>,
        response: &Response,
    ) -> Support {
        let session = &self.sessions[facts.session];
        let attempts = [Some(facts), retry_of.and_then(|first| self.requests.get(first))];
        let attempts = attempts.iter().flatten();
        // Once somebody has been asked, neither the default nor an older rule speaks for the command: only an answer.
        let is_up_to_policy = retry_of.is_none() && !facts.was_prompted() && facts.answer.is_none();
        let is_up_to_policy = is_up_to_policy && !(self.view == View::Outside && self.has_prompt_rule(facts, command));
        let later = session.turns_after(facts.turn_number).filter(|_| self.view == View::Outside);
        let mut turns = facts.policy_and_profile().into_iter().chain(later);
        if is_up_to_policy && turns.any(|(policy, profile)| runs_by_default(policy, profile, command, response))
            || attempts.clone().any(|facts| facts.was_answered_yes() || session.approved.cover(facts) == Some(true))
        {
            return Support::only(Justification::Given);
        }
        let mut support = Support::default();
        if retry_of.is_none() {
            let mut by_rules = self.rules_for_command(facts, command);
            by_rules.retain(|it| is_up_to_policy || it.attempt().is_some_and(|attempt| attempt.began > facts.began));
            support.add(&by_rules, true);
        }
        if attempts.clone().any(|facts| session.approved.cover(facts).is_none()) {
            support.add(&[Justification::Unknown], true);
        }
        support
    }

    /// Whether a rule, in so many words, wants somebody to be asked.
    fn has_prompt_rule(&self, facts: &RequestFacts, command: &Command) -> bool {
        let restrictions = &self.rules_of(facts.session).restrictions;
        command.segments().into_iter().flatten().any(|argv| {
            restrictions.for_command(argv).into_iter().any(|(rule, ())| {
                rule.decision() != Decision::Forbidden && rule.prefix().is_some_and(|prefix| prefix.starts(argv))
            })
        })
    }

    fn rules_for_command(&self, facts: &RequestFacts, command: &Command) -> Vec<Justification> {
        let allowances = &self.rules_of(facts.session).allowances;
        let own = facts.own_policy.iter().flat_map(OwnPolicy::rules).filter(|rule| rule.allows());
        let own = own.filter_map(Rule::prefix);
        let Some(segments) = command.segments() else {
            // Which rules match is unknown. A broken one is no support whether or not it does.
            let script = outline(command.argv());
            let saved = allowances.prefixes().filter(|(rule, _)| rule.prefix().is_some_and(|it| it.may_be_in(&script)));
            let blur = |it: &Justification| {
                if it.standing() == Standing::Broken { it.clone() } else { Justification::Unknown }
            };
            let own = own.filter(|prefix| prefix.may_be_in(&script)).map(|_| Justification::Unknown);
            return own.chain(saved.flat_map(|(_, justifications)| justifications).map(blur)).collect();
        };
        let for_segment = |argv: &Vec<String>| -> Vec<_> {
            let own = own.clone().filter(|prefix| prefix.may_match(argv)).map(|_| Justification::Given);
            own.chain(allowances.for_command(argv).into_iter().flat_map(|(_, saved)| saved).cloned()).collect()
        };
        // Every segment needs a rule, so the command is as well supported as the least of them.
        segments.iter().map(for_segment).min_by_key(|justifications| best(justifications)).unwrap_or_default()
    }
}

/// Whether the approval policy lets it run, as it did, with no rule and no answer.
fn runs_by_default(policy: ApprovalPolicy, profile: Profile, command: &Command, response: &Response) -> bool {
    let left_sandbox = response.sandboxed.map_or(command.escalated && !profile.denies_reads(), |sandboxed| !sandboxed);
    match policy {
        ApprovalPolicy::Untrusted => false,
        ApprovalPolicy::Never | ApprovalPolicy::OnRequest | ApprovalPolicy::Granular { .. }
            if !profile.is_restricted() =>
        {
            command.asks_for_more() || !left_sandbox || !profile.is_managed()
        }
        ApprovalPolicy::Never => !left_sandbox,
        ApprovalPolicy::OnRequest | ApprovalPolicy::Granular { .. } => !command.asks_for_more() && !left_sandbox,
    }
}
