//! What the ledger knows about each session, request and call.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use super::waiters::Group;
use super::{Approvals, Commit, Justification, Moment};
use crate::config::Config;
use crate::history::{
    Actor, CallNo, ClientNo, Command, HostRequest, RequestKind, RequestNo, Response, Reviewer, Role, RuleFile,
    SessionNo, With,
};
use crate::matching::RuleMap;
use crate::read::{ApprovalPolicy, EnvironmentId, Host, ManagedRules, Profile, Protocol, Rule, Turn, TurnSettings};

/// What an approval for the session covers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct HostKey {
    pub(crate) port: u16,
    pub(crate) protocol: Protocol,
    pub(crate) host: Host,
    pub(crate) environment: EnvironmentId,
}

/// Prefix rules with their justifications, sorted.
pub(crate) type Fingerprint = Rc<[(Rule, Option<String>)]>;

/// An environment's own rules.
#[derive(Clone)]
pub(crate) struct OwnPolicy {
    pub(crate) file: Arc<RuleFile>,
    managed: Rc<ManagedRules>,
    pub(super) fingerprint: Fingerprint,
}

impl OwnPolicy {
    pub(super) fn of(file: &Arc<RuleFile>, managed: &ManagedRules) -> Self {
        let prefixes =
            file.justified_rules().chain(managed.justified_rules()).filter(|(rule, _)| rule.prefix().is_some());
        let mut rules: Vec<_> = prefixes.map(|(rule, why)| (rule.clone(), why.map(str::to_owned))).collect();
        rules.sort();
        Self { file: file.clone(), managed: Rc::new(managed.clone()), fingerprint: rules.into() }
    }

    /// In the order of their definition.
    pub(crate) fn justified_rules(&self) -> impl Iterator<Item = (&Rule, Option<&str>)> {
        self.file.justified_rules().chain(self.managed.justified_rules())
    }

    pub(crate) fn rules(&self) -> impl Iterator<Item = &Rule> + Clone {
        self.fingerprint.iter().map(|(rule, _)| rule)
    }
}

pub(crate) struct SessionFacts {
    pub(crate) name: Arc<str>,
    pub(crate) config: Rc<Config>,
    /// The session that loaded the rules: this one, or its oldest ancestor. They crash together.
    pub(crate) process: SessionNo,
    pub(crate) began: Moment,
    pub(crate) alive: bool,
    pub(crate) closed: bool,
    /// Another session has taken its name, so nothing more will be heard of its requests.
    pub(super) is_replaced: bool,
    turn: Option<Rc<Turn>>,
    /// How many turns have begun.
    pub(crate) turns: u32,
    /// The latest that the user's answer has ended.
    pub(super) aborted_turn: Option<u32>,
    /// Each policy and profile that a turn has had, with the number of the latest such turn.
    latest_turns: Vec<((ApprovalPolicy, Profile), u32)>,
    /// How many have begun or ended.
    pub(crate) turn_changes: u32,
    pub(crate) active_calls: BTreeSet<CallNo>,
    pub(crate) in_flight: BTreeSet<RequestNo>,
    /// The managed rules, and the restrictions that were on disk for the whole of the load.
    pub(crate) restrictions: RuleMap<()>,
    /// While it loads, the latter by file.
    pub(super) steady: BTreeSet<(Arc<str>, Rule)>,
    /// The allow rules that were on disk at any time during the load, and those that answers have asked for since.
    pub(super) allowances: RuleMap<Vec<Justification>>,
    /// If the history does not show what it loaded: what it has prompted for, which none of those rules can allow.
    pub(super) prompted_despite_rules: Option<BTreeSet<Rule>>,
    pub(super) granted: BTreeMap<HostKey, Vec<Justification>>,
    /// The hosts that answers have denied always.
    pub(crate) denied: BTreeMap<Host, Denial>,
    pub(super) groups: BTreeMap<(Option<CallNo>, HostKey), Group>,
    /// The commands and files that the user has approved for the session.
    pub(crate) approved: Approvals,
    pub(super) policies: BTreeMap<EnvironmentId, Option<OwnPolicy>>,
    /// By generation.
    pub(super) owners: BTreeMap<u64, RequestNo>,
}

/// What is known of an "always deny".
#[derive(Clone, Copy)]
pub(crate) enum Denial {
    Taken {
        at: Moment,
        by: RequestNo,
    },
    /// Its request was dropped with nothing to show that the answer had reached the engine.
    InDoubt,
}

impl SessionFacts {
    pub(super) fn deny(&mut self, host: Host, at: Moment, by: RequestNo) {
        if let denial @ Denial::InDoubt = self.denied.entry(host).or_insert(Denial::InDoubt) {
            *denial = Denial::Taken { at, by };
        }
    }

    pub(super) fn new(name: Arc<str>, config: Rc<Config>, process: SessionNo, began: Moment) -> Self {
        Self {
            name,
            config,
            process,
            began,
            alive: true,
            closed: false,
            is_replaced: false,
            turn: None,
            turns: 0,
            aborted_turn: None,
            latest_turns: Vec::new(),
            turn_changes: 0,
            active_calls: BTreeSet::new(),
            in_flight: BTreeSet::new(),
            restrictions: RuleMap::default(),
            steady: BTreeSet::new(),
            allowances: RuleMap::default(),
            prompted_despite_rules: None,
            granted: BTreeMap::new(),
            denied: BTreeMap::new(),
            groups: BTreeMap::new(),
            approved: Approvals::default(),
            policies: BTreeMap::new(),
            owners: BTreeMap::new(),
        }
    }

    pub(super) fn begin_turn(&mut self, settings: &TurnSettings) {
        let turn = self.turn.insert(Rc::new(settings.over(&self.config.settings.turn)));
        self.turns += 1;
        self.turn_changes += 1;
        self.latest_turns.retain(|(old, _)| *old != (turn.policy, turn.profile));
        self.latest_turns.push(((turn.policy, turn.profile), self.turns));
    }

    /// The policies and profiles of the turns that have begun since the one with this number.
    pub(super) fn turns_after(&self, number: u32) -> impl Iterator<Item = (ApprovalPolicy, Profile)> {
        self.latest_turns.iter().filter(move |(_, latest)| *latest > number).map(|(settings, _)| *settings)
    }

    pub(super) fn end_turn(&mut self) {
        self.turn_changes += u32::from(self.turn.take().is_some());
    }

    pub(crate) fn active_turn(&self) -> Option<&Rc<Turn>> {
        self.turn.as_ref().filter(|_| !self.closed)
    }

    pub(super) fn primary_environment(&self) -> Option<&EnvironmentId> {
        self.active_turn()?.environments.first()
    }

    /// Whether the history shows which rules it loaded.
    pub(crate) fn shows_rules(&self) -> bool {
        self.prompted_despite_rules.is_none()
    }
}

pub(crate) struct RequestFacts {
    pub(crate) name: Arc<str>,
    pub(crate) session: SessionNo,
    pub(crate) kind: RequestKind,
    pub(crate) client: Option<ClientNo>,
    pub(crate) began: Moment,
    /// Of its latest event.
    pub(super) named_at: Moment,
    /// The number of the latest turn when it began.
    pub(crate) turn_number: u32,
    /// The turn that was active then, with the profile of its environment.
    pub(crate) turn: Option<Rc<Turn>>,
    pub(crate) environment: Option<EnvironmentId>,
    /// Whether that turn has that environment.
    pub(super) is_in_its_turn: bool,
    /// That environment's own policy then.
    pub(crate) own_policy: Option<OwnPolicy>,
    /// For a network request that can be attributed.
    pub(crate) key: Option<HostKey>,
    /// The call that it is attributed to.
    pub(crate) call: Option<CallNo>,
    pub(crate) role: Option<Role>,
    /// The owner of its approval, which may be itself.
    pub(crate) owner: Option<RequestNo>,
    /// Seen from outside, its verdict differs from its approval's for a cause of its own.
    pub(crate) has_own_cause: bool,
    pub(crate) queued: bool,
    /// More than one is a fault.
    pub(crate) open_prompts: u32,
    /// Who was asked last.
    pub(crate) reviewer: Option<Reviewer>,
    /// The prefix that its latest prompt proposed: empty if none, and `None` if the history does not say.
    pub(crate) proposed: Option<Vec<String>>,
    /// The latest that came while it was waiting for one.
    pub(crate) answer: Option<With>,
    /// If an answer asked to save a rule.
    pub(crate) commit: Option<Box<Commit>>,
    pub(crate) end: Option<End>,
    pub(super) ended_at: Moment,
    /// How many verdicts and drops it has had.
    pub(crate) endings: u32,
    /// It runs in the sandbox, whose denial may bring it back.
    pub(super) may_be_retried: bool,
    /// Another request has taken its id.
    pub(super) is_replaced: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    Allowed,
    Denied,
    /// `undecided` if it was being reviewed, or was in line for that.
    Dropped {
        undecided: bool,
    },
    Crashed,
}

impl End {
    pub(super) fn of(response: &Response) -> Self {
        if response.allowed { Self::Allowed } else { Self::Denied }
    }
}

impl RequestFacts {
    pub(super) fn new(
        name: Arc<str>,
        number: SessionNo,
        session: &SessionFacts,
        kind: RequestKind,
        now: Moment,
    ) -> Self {
        Self {
            name,
            session: number,
            kind,
            client: None,
            began: now,
            named_at: now,
            turn_number: session.turns,
            turn: session.active_turn().cloned(),
            environment: None,
            is_in_its_turn: false,
            own_policy: None,
            key: None,
            call: None,
            role: None,
            owner: None,
            has_own_cause: false,
            queued: false,
            open_prompts: 0,
            reviewer: None,
            proposed: None,
            answer: None,
            commit: None,
            end: None,
            ended_at: Moment::MAX,
            endings: 0,
            may_be_retried: false,
            is_replaced: false,
        }
    }

    /// What a network request asks for.
    pub(crate) fn target(&self) -> Option<&HostRequest> {
        if let RequestKind::Host(target) = &self.kind { Some(target) } else { None }
    }

    pub(crate) fn command(&self) -> Option<&Command> {
        if let RequestKind::Command { command, .. } = &self.kind { Some(command) } else { None }
    }

    /// Those of its turn and environment, if it has both.
    pub(crate) fn policy_and_profile(&self) -> Option<(ApprovalPolicy, Profile)> {
        self.turn.as_ref().filter(|_| self.is_in_its_turn).map(|turn| (turn.policy, turn.profile))
    }

    pub(crate) fn was_prompted(&self) -> bool {
        self.reviewer.is_some()
    }

    pub(crate) fn is_before_the_user(&self) -> bool {
        self.open_prompts > 0 && self.reviewer == Some(Reviewer::User)
    }

    /// Whether its own review said yes, in whatever way.
    pub(crate) fn was_answered_yes(&self) -> bool {
        self.answer.is_some_and(With::is_yes)
    }

    pub(crate) fn was_dropped_undecided(&self) -> bool {
        self.end == Some(End::Dropped { undecided: true })
    }

    /// Whether the world can see that this owner's approval is still open.
    pub(crate) fn is_deciding(&self) -> bool {
        let committing = self.commit.as_ref().is_some_and(|commit| commit.outcome().is_none() && commit.has_task);
        committing || self.end.is_none() && (self.open_prompts > 0 || self.queued)
    }

    pub(crate) fn approval_key(&self) -> Option<ApprovalKey> {
        let origin = self.call.map_or(Origin::Turn(self.turn_number), Origin::Call);
        Some(ApprovalKey { origin, host_key: self.key.clone()? })
    }

    pub(super) fn group(&self) -> Option<(Option<CallNo>, HostKey)> {
        Some((self.call, self.key.clone()?))
    }
}

pub(crate) struct CallFacts {
    pub(crate) name: Arc<str>,
    pub(crate) session: SessionNo,
    pub(super) environment: EnvironmentId,
    pub(crate) profile: Option<Profile>,
    pub(crate) cancelled_by: Option<Actor>,
}

impl CallFacts {
    pub(super) fn new(
        name: &Arc<str>,
        session: SessionNo,
        environment: &EnvironmentId,
        profile: Option<Profile>,
    ) -> Self {
        Self { name: name.clone(), session, environment: environment.clone(), profile, cancelled_by: None }
    }
}

/// Requests of a session that agree in this share an approval.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ApprovalKey {
    origin: Origin,
    pub(crate) host_key: HostKey,
}

/// A call brings its own turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    Call(CallNo),
    Turn(u32),
}
