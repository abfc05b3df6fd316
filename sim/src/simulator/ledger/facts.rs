//! What the ledger knows about each session, request and call.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use permitsim_engine::network::{Host, Protocol};
use permitsim_engine::permissions::{ApprovalPolicy, Profile};
use permitsim_engine::review::{Answer, Asked};
use permitsim_engine::rules::Amendment;
use permitsim_engine::{EnvironmentId, TurnConfig};

use super::commands::Approval;
use super::{Commit, Ground, Moment};
use crate::simulator::history::{CallNo, Got, OwnPolicy, RequestNo, Role, Rule, SessionNo, Wish};

/// What an approval for the session covers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key {
    pub(crate) port: u16,
    pub(crate) protocol: Protocol,
    pub(crate) host: Host,
    pub(crate) environment: EnvironmentId,
}

pub(crate) struct SessionFacts {
    /// The session that loaded the rules: this one, or its oldest ancestor. They crash together.
    pub(crate) process: SessionNo,
    pub(crate) began: Moment,
    pub(crate) alive: bool,
    pub(crate) closed: bool,
    pub(super) turn: Option<Arc<TurnConfig>>,
    /// How many turns have begun.
    pub(crate) turns: u32,
    pub(crate) active_calls: BTreeSet<CallNo>,
    pub(crate) in_flight: BTreeSet<RequestNo>,
    /// The restrictions that were on disk for the whole of the load.
    pub(crate) restrictions: BTreeSet<Rule>,
    /// While it loads, the same by file.
    pub(super) steady: BTreeSet<(Arc<str>, Rule)>,
    /// The allow rules that were on disk at any time during the load, and those that answers have asked for since.
    pub(super) allowances: BTreeMap<Rule, Vec<Ground>>,
    pub(super) granted: BTreeMap<Key, Vec<Ground>>,
    /// A "once" covers the requests for its key, from its call, that began before this.
    pub(super) once_until: BTreeMap<(Option<CallNo>, Key), Moment>,
    /// The commands and files that the user has approved for the session.
    pub(super) approved: BTreeSet<Approval>,
    /// One of those commands is a script that the checkers cannot read.
    pub(super) approved_unread: bool,
    /// The forbidden prefix rules in its memory.
    pub(crate) forbidden: Vec<Rule>,
    pub(super) policies: BTreeMap<EnvironmentId, Option<OwnPolicy>>,
    /// By generation.
    pub(super) owners: BTreeMap<u64, RequestNo>,
}

impl SessionFacts {
    pub(super) fn new(process: SessionNo, began: Moment) -> Self {
        Self {
            process,
            began,
            alive: true,
            closed: false,
            turn: None,
            turns: 0,
            active_calls: BTreeSet::new(),
            in_flight: BTreeSet::new(),
            restrictions: BTreeSet::new(),
            steady: BTreeSet::new(),
            allowances: BTreeMap::new(),
            granted: BTreeMap::new(),
            once_until: BTreeMap::new(),
            approved: BTreeSet::new(),
            approved_unread: false,
            forbidden: Vec::new(),
            policies: BTreeMap::new(),
            owners: BTreeMap::new(),
        }
    }

    pub(super) fn dead(process: SessionNo) -> Self {
        Self { alive: false, ..Self::new(process, 0) }
    }

    pub(super) fn finish_loading(&mut self) {
        self.restrictions = std::mem::take(&mut self.steady).into_iter().map(|(_, rule)| rule).collect();
    }

    pub(super) fn primary_environment(&self) -> Option<&EnvironmentId> {
        self.active_turn()?.environments.first().map(|(id, _)| id)
    }

    pub(crate) fn active_turn(&self) -> Option<&Arc<TurnConfig>> {
        self.turn.as_ref().filter(|_| !self.closed)
    }
}

pub(crate) struct RequestFacts {
    pub(crate) session: SessionNo,
    pub(crate) wish: Wish,
    pub(crate) began: Moment,
    /// The number of the latest turn when it began.
    pub(crate) turn: u32,
    /// The turn that was active then.
    pub(crate) turn_config: Option<Arc<TurnConfig>>,
    pub(crate) environment: Option<EnvironmentId>,
    /// That environment's own policy then.
    pub(crate) own_policy: Option<OwnPolicy>,
    /// For a network request that can be attributed.
    pub(crate) key: Option<Key>,
    /// The call that it is attributed to.
    pub(crate) call: Option<CallNo>,
    pub(crate) role: Option<Role>,
    /// The owner of its approval, which may be itself.
    pub(crate) owner: Option<RequestNo>,
    pub(crate) queued: bool,
    /// Who has its review in hand now.
    pub(crate) review: Option<Asked>,
    pub(crate) reviews: u32,
    pub(crate) proposed: Vec<Amendment>,
    pub(crate) answer: Option<Answer>,
    /// If the answer asked to save a rule.
    pub(crate) commit: Option<Commit>,
    pub(crate) end: Option<End>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum End {
    Got(Got),
    /// `undecided` if it was being reviewed, or was in line for that.
    Abandoned {
        undecided: bool,
    },
    Crashed,
}

impl RequestFacts {
    pub(super) fn new(session: SessionNo, of_session: &SessionFacts, wish: Wish, began: Moment) -> Self {
        Self {
            session,
            wish,
            began,
            turn: of_session.turns,
            turn_config: of_session.active_turn().cloned(),
            environment: None,
            own_policy: None,
            key: None,
            call: None,
            role: None,
            owner: None,
            queued: false,
            review: None,
            reviews: 0,
            proposed: Vec::new(),
            answer: None,
            commit: None,
            end: None,
        }
    }

    /// The host of a network request.
    pub(crate) fn host(&self) -> Option<&Host> {
        if let Wish::Host(wish) = &self.wish { Some(&wish.host) } else { None }
    }

    /// Whether it is a script that the checkers cannot read.
    pub(crate) fn is_unread(&self) -> bool {
        matches!(&self.wish, Wish::Command { command, .. } if command.segments().is_none())
    }

    /// Those of its turn and environment, if it has both.
    pub(crate) fn policy_and_profile(&self) -> Option<(ApprovalPolicy, Profile)> {
        let turn = self.turn_config.as_ref()?;
        let (_, profile) = turn.environments.iter().find(|(id, _)| Some(id) == self.environment.as_ref())?;
        Some((turn.approval_policy, *profile))
    }

    /// Whether the world can see that this owner's approval is still open.
    pub(crate) fn is_deciding(&self) -> bool {
        let committing = self.commit.as_ref().is_some_and(|commit| commit.outcome.is_none() && commit.is_detached());
        committing || self.end.is_none() && (self.review.is_some() || self.queued)
    }
}

pub(crate) struct CallFacts {
    pub(crate) session: SessionNo,
    pub(crate) environment: EnvironmentId,
    pub(crate) profile: Option<Profile>,
    pub(crate) cancelled: bool,
    /// What its latest finisher was told: a rejection, or none.
    pub(crate) result: Option<Option<String>>,
}
