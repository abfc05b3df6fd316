//! The allow rules whose latest commit went wrong, and how each request that they would allow stands to that commit.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::history::{CommitOutcome, Response, SessionNo, View};
use crate::ledger::{Commit, Direction, Ledger, MOST_FAILED_SAVES, Moment, RequestFacts, RuleChange};
use crate::matching::RuleMap;
use crate::read::Rule;

/// How a request stands to a commit that went wrong. The first six divide up the premise of
/// `no-allow-after-failed-commit`; the last two are its edges, and are among those.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, VariantArray)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs, reason = "docs/audit.md describes each")]
pub enum FailedCommitCase {
    Owner,
    Waiter,
    LaterRequest,
    OtherSession,
    Restart,
    PowerLoss,
    DoubtfulRuleLoaded,
    CommandRanOnce,
}

/// By [`FailedCommitCase`].
pub type FailedCommitCounts = [u64; FailedCommitCase::VARIANTS.len()];

#[derive(Default)]
pub(super) struct UnsavedRules {
    pub(super) counts: FailedCommitCounts,
    setbacks: RuleMap<Setback>,
    /// Of an engine's own log, only these latest ones are remembered.
    latest: VecDeque<(Rule, Moment)>,
    pub(super) power_lost: Moment,
}

#[derive(Clone, Copy)]
pub(super) struct Setback {
    session: SessionNo,
    ended: Moment,
    /// It is in doubt, and the rule is on disk through it alone.
    left_its_rule: bool,
}

impl UnsavedRules {
    pub(super) fn follow(&mut self, owner: &RequestFacts, commit: &Commit, ledger: &Ledger) {
        if commit.outcome() == Some(CommitOutcome::Committed) {
            return self.setbacks.remove(commit.rule());
        }
        let is_in_doubt = commit.outcome() == Some(CommitOutcome::InDoubt);
        let left_its_rule = is_in_doubt && commit.added_its_rule && ledger.disk.has(commit.rule());
        self.setbacks
            .insert(commit.rule().clone(), Setback { session: owner.session, ended: ledger.now, left_its_rule });
        self.latest.extend((ledger.view == View::Outside).then(|| (commit.rule().clone(), ledger.now)));
        if self.latest.len() > MOST_FAILED_SAVES
            && let Some((rule, ended)) = self.latest.pop_front()
            && self.setbacks.get(&rule).is_some_and(|setback| setback.ended == ended)
        {
            self.setbacks.remove(&rule);
        }
    }

    pub(super) fn see(&mut self, change: &RuleChange) {
        if let (Direction::Removed, Some(setback)) = (change.direction, self.setbacks.get_mut(&change.rule)) {
            setback.left_its_rule = false;
        }
    }

    /// How the commit went of one of these rules that would have allowed the request.
    pub(super) fn allowing(&self, facts: &RequestFacts) -> Option<Setback> {
        self.setbacks.allowing(&facts.kind).map(|(_, setback)| *setback)
    }

    pub(super) fn count(&mut self, facts: &RequestFacts, response: &Response, setback: &Setback, ledger: &Ledger) {
        let went_wrong = |owner: &RequestFacts| {
            owner.commit.as_ref().and_then(|commit| commit.outcome()).is_some_and(|it| it != CommitOutcome::Committed)
        };
        let loaded_later = ledger.rules_of(facts.session).began > setback.ended;
        let case = if went_wrong(facts) {
            FailedCommitCase::Owner
        } else if facts.owner.and_then(|owner| ledger.requests.get(owner)).is_some_and(went_wrong) {
            FailedCommitCase::Waiter
        } else if facts.session == setback.session {
            FailedCommitCase::LaterRequest
        } else if self.power_lost >= setback.ended {
            FailedCommitCase::PowerLoss
        } else if loaded_later && ledger.sessions.get(setback.session).is_none_or(|session| !session.alive) {
            FailedCommitCase::Restart
        } else {
            FailedCommitCase::OtherSession
        };
        self.counts[case as usize] += 1;

        let was_unasked = !facts.was_prompted() && facts.owner.is_none();
        if response.allowed && was_unasked && loaded_later && setback.left_its_rule {
            self.counts[FailedCommitCase::DoubtfulRuleLoaded as usize] += 1;
        } else if response.allowed && facts.command().is_some() && case == FailedCommitCase::Owner {
            self.counts[FailedCommitCase::CommandRanOnce as usize] += 1;
        }
    }
}
