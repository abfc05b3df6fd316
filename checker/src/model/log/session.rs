//! What a session knows, going by a log, and what is therefore due to one of its requests at this moment.

use std::collections::BTreeMap;

use crate::config::Config;
use crate::history::{Command, CommitOutcome, HostRequest, RequestKind, Reviewer, Why, With};
use crate::ledger::{HostKey, Ledger, Proposal, RequestFacts};
use crate::matching::RuleMap;
use crate::model::Move;
use crate::model::decision::decide;
use crate::model::hosts::gate;
use crate::model::lists::{Listed, Lists, are_public, is_looked_up, screen};
use crate::model::prefix_rules::PrefixRules;
use crate::model::reviews::{is_refused_as_unproposed, uses_guardian};
use crate::read::{Commit, Decision, Host, NetworkRules, Rule, Turn};

#[derive(Default)]
pub(super) struct Session {
    lists: Lists,
    grants: BTreeMap<HostKey, bool>,
    /// Of the hosts that an answer has asked to save a rule for.
    amendments: BTreeMap<Host, Amendments>,
    restrictions: RuleMap<()>,
    /// The prefixes that it allows, and those whose save has not been reported or whose words are not known.
    allowed: RuleMap<()>,
    prefixes_saved: u32,
    prefixes_in_doubt: RuleMap<u32>,
}

#[derive(Clone, Copy, Default)]
struct Amendments {
    applied: u32,
    unreported: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Snapshot {
    /// `None` if the model cannot know.
    pub(super) due: Option<Move>,
    pub(super) turn_changes: u32,
    /// It grows with each change to the rules or approvals that bears on the request.
    pub(super) changes: u32,
    pub(super) is_in_flux: bool,
}

impl Session {
    /// `rules` are in the order of their loading.
    pub(super) fn new(rules: Vec<Rule>, config: &Config, combine: NetworkRules) -> Self {
        let mut lists = Lists::default();
        lists.rebuild(config, combine, config.settings.network.profile, &rules);
        let (allowed, restrictions): (Vec<_>, Vec<_>) =
            rules.into_iter().filter(|it| it.prefix().is_some()).partition(Rule::allows);
        let (allowed, restrictions) = (RuleMap::from_iter(allowed), RuleMap::from_iter(restrictions));
        Self { lists, restrictions, allowed, ..Self::default() }
    }

    pub(super) fn take_answer(&mut self, facts: &RequestFacts, ledger: &Ledger) {
        let commit = facts.commit.as_ref().filter(|commit| commit.attempt.began == ledger.now);
        if let (Some(key), Some(With::AllowForSession)) = (&facts.key, facts.answer) {
            self.grants.entry(key.clone()).or_insert(true);
        }
        match (commit.map(|commit| commit.rule()), &facts.key) {
            (Some(rule @ Rule::Host(host, ..)), Some(key)) => {
                let (config, live_first) = (ledger.config_of(facts), ledger.switches().commit == Commit::LiveFirst);
                let is_its_own = *host == key.host && facts.answer.is_some();
                let is_taken = is_its_own && self.lists.takes(config, host, rule.decision());
                if is_taken && live_first || is_its_own && !live_first && !rule.allows() {
                    self.lists.add(rule);
                    self.grants.insert(key.clone(), rule.allows());
                    self.amendments.entry(host.clone()).or_default().applied += 1;
                } else if !rule.allows() && facts.answer.is_some() {
                    self.grants.insert(key.clone(), false);
                }
                self.amendments.entry(host.clone()).or_default().unreported += u32::from(rule.allows());
            }
            (Some(_), _) => facts.rules_in_doubt().into_iter().for_each(|rule| {
                let count = self.prefixes_in_doubt.get(&rule).copied().unwrap_or(0);
                self.prefixes_in_doubt.insert(rule, count + 1);
            }),
            (None, _) => {}
        }
    }

    pub(super) fn take_report(&mut self, facts: &RequestFacts, ledger: &Ledger) {
        let Some(commit) = facts.commit.as_ref().filter(|commit| commit.rule().allows()) else { return };
        let (rule, saved) = (commit.rule(), commit.outcome() == Some(CommitOutcome::Committed));
        if let (Some(host), Some(key)) = (rule.host(), &facts.key) {
            let amendments = self.amendments.entry(host.clone()).or_default();
            amendments.unreported = amendments.unreported.saturating_sub(1);
            if saved && *host == key.host && self.lists.takes(ledger.config_of(facts), host, Decision::Allow) {
                self.lists.add(rule);
                self.grants.insert(key.clone(), true);
                amendments.applied += u32::from(ledger.switches().commit == Commit::DurableFirst);
            }
            if amendments.applied == 0 && amendments.unreported == 0 {
                self.amendments.remove(host);
            }
        } else if !saved || commit.proposal != Proposal::Guessed {
            for rule in facts.rules_in_doubt() {
                match self.prefixes_in_doubt.get_mut(&rule) {
                    Some(count @ 2..) => *count -= 1,
                    Some(_) | None => self.prefixes_in_doubt.remove(&rule),
                }
            }
            if saved {
                self.allowed.insert(rule.clone(), ());
                self.prefixes_saved += 1;
            }
        }
    }

    pub(super) fn snapshot(&self, facts: &RequestFacts, ledger: &Ledger) -> Snapshot {
        let of_session = &ledger.sessions[facts.session];
        let turn = of_session.active_turn().map(|turn| &**turn);
        let (due, changes, is_in_flux) = match &facts.kind {
            RequestKind::Host(target) => {
                let amendments = self.amendments.get(&target.host).copied().unwrap_or_default();
                let is_granted =
                    amendments.applied == 0 && facts.key.as_ref().is_some_and(|key| self.grants.contains_key(key));
                let due = match facts.answer {
                    Some(_) => self.due_after_answer(facts, target, facts, ledger),
                    None => self.due_for_host(facts, target, turn, ledger),
                };
                (due, amendments.applied + u32::from(is_granted), amendments.unreported > 0)
            }
            RequestKind::Command { command, .. } => {
                let is_in_flux = command.spelled().any(|argv| !self.prefixes_in_doubt.for_command(argv).is_empty());
                let turn = if facts.answer.is_some() { facts.turn.as_deref().or(turn) } else { turn };
                (
                    self.due_for_command(facts, command, turn, ledger),
                    self.prefixes_saved,
                    is_in_flux && facts.answer.is_none(),
                )
            }
            RequestKind::Patch(_) => (None, 0, false),
        };
        Snapshot { due, turn_changes: of_session.turn_changes, changes, is_in_flux }
    }

    fn due_for_host(
        &self,
        facts: &RequestFacts,
        target: &HostRequest,
        turn: Option<&Turn>,
        ledger: &Ledger,
    ) -> Option<Move> {
        if !ledger.sessions[facts.session].shows_rules() {
            return None;
        }
        Some(match (screen(&self.lists, facts, target, ledger)?, self.grants.get(facts.key.as_ref()?), turn) {
            (Listed::Refused(why), ..) => Move::Deny(why),
            (Listed::Allowed, ..) => self.after_approval(facts, target, Why::Listed, ledger),
            (Listed::Nowhere, Some(true), _) => self.after_approval(facts, target, Why::ForSession, ledger),
            (Listed::Nowhere, Some(false), _) => Move::Deny(Why::DeniedForSession),
            (Listed::Nowhere, None, None) => Move::Deny(Why::NoTurn),
            (Listed::Nowhere, None, Some(turn)) => {
                gate(Some(turn.profile), turn.policy).map_or(Move::Ask(Reviewer::User), Move::Deny)
            }
        })
    }

    pub(super) fn due_to_waiter(
        &self,
        facts: &RequestFacts,
        target: &HostRequest,
        owner: &RequestFacts,
        ledger: &Ledger,
    ) -> Option<Move> {
        match owner.answer {
            Some(_) => self.due_after_answer(facts, target, owner, ledger),
            None if owner.end.is_some() || owner.open_prompts == 0 => Some(Move::Deny(Why::NotApproved)),
            None => Some(Move::Wait),
        }
    }

    /// What the owner's answer means for it, or for one of its waiters.
    fn due_after_answer(
        &self,
        facts: &RequestFacts,
        target: &HostRequest,
        owner: &RequestFacts,
        ledger: &Ledger,
    ) -> Option<Move> {
        let grant = self.grants.get(facts.key.as_ref()?);
        let commit = owner.commit.as_ref().filter(|_| owner.answer == Some(With::AllowAlways));
        let counts = |outcome| outcome == CommitOutcome::Committed || ledger.switches().commit == Commit::LiveFirst;
        Some(match commit.map(|commit| (commit.rule().host(), commit.outcome())) {
            _ if !owner.was_answered_yes() => Move::Deny(Why::NotApproved),
            Some((Some(host), _)) if *host != target.host => Move::Deny(Why::AmendmentFailed),
            Some((Some(_), outcome)) if outcome.is_none_or(|outcome| counts(outcome) && grant == Some(&true)) => {
                self.after_approval(facts, target, Why::Amendment, ledger)
            }
            Some((Some(_), _)) => Move::Deny(Why::AmendmentFailed),
            Some((None, _)) if is_refused_as_unproposed(owner, ledger) => Move::Deny(Why::NotApproved),
            _ if grant == Some(&false) => Move::Deny(Why::DeniedForSession),
            _ => self.after_approval(facts, target, Why::Once, ledger),
        })
    }

    fn after_approval(&self, facts: &RequestFacts, target: &HostRequest, why: Why, ledger: &Ledger) -> Move {
        let is_private = target.addresses.as_ref().is_some_and(|addresses| !are_public(addresses));
        match self.lists.look_up(facts, target, ledger) {
            Listed::Refused(why) => Move::Deny(why),
            Listed::Allowed | Listed::Nowhere if is_private && is_looked_up(target, ledger.config_of(facts)) => {
                Move::Deny(Why::Local)
            }
            Listed::Allowed | Listed::Nowhere => Move::Allow { why, sandboxed: None },
        }
    }

    fn due_for_command(
        &self,
        facts: &RequestFacts,
        command: &Command,
        turn: Option<&Turn>,
        ledger: &Ledger,
    ) -> Option<Move> {
        let (of_session, deny) = (&ledger.sessions[facts.session], Some(Move::Deny(Why::Rejected)));
        let Some(turn) = turn else { return deny };
        let first = command.argv().get(..1);
        let allowed =
            command.spelled().chain(first).flat_map(|argv| self.allowed.for_command(argv)).map(|(rule, ())| rule);
        let rules = allowed.chain(self.restrictions.bearing_on(command)).map(|rule| (rule, None));
        let rules = PrefixRules::new(rules, None, turn);
        let ruling = decide(command, &rules, turn, of_session.config.settings.shell(), ledger.switches())
            .filter(|_| of_session.shows_rules());
        let allow = Some(Move::Allow { why: Why::Permitted, sandboxed: ruling.as_ref().map(|it| it.sandboxed) });
        match (facts.answer, ruling) {
            (Some(With::AllowAlways), _) if is_refused_as_unproposed(facts, ledger) => deny,
            (Some(with), _) if with.is_yes() => allow,
            (Some(_), _) => deny,
            (None, None) => None,
            (None, Some(ruling)) if ruling.decision == Decision::Forbidden => deny,
            (None, Some(ruling)) if !ruling.is_reviewed => allow,
            (None, Some(ruling)) => {
                let reads_cache = ruling.decision != Decision::PromptUser && !uses_guardian(turn);
                if reads_cache && of_session.approved.cover(facts)? { allow } else { Some(Move::Ask(Reviewer::User)) }
            }
        }
    }
}
