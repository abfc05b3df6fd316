//! The engine's sessions in a run: their starts, their turns, and what is in their memory.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use futures_lite::future::block_on;
use permitsim_checker::history::{Event, SessionEvent, SessionNo};
use permitsim_checker::read::Rule;
use permitsim_engine::network::Host;
use permitsim_engine::ports::{Ports, RuleEvaluator};
use permitsim_engine::rules::{ManagedRules, Policy};
use permitsim_engine::semantics::Semantics;
use permitsim_engine::{EnvironmentId, Session, SessionConfig, StartError, TurnConfig};

use super::tasks::{TaskResult, Work};
use super::turmoil::Turmoil;
use crate::scenario::{EnvironmentPolicy, Name, Script, TurnSettings, for_checker};
use crate::simulator::events;
use crate::simulator::state::RunState;
use crate::simulator::world::{Machine, World};

pub(crate) struct Sessions<'a> {
    world: World,
    script: &'a Script,
    config: Arc<SessionConfig>,
    evaluator: Arc<dyn RuleEvaluator>,
    all: Vec<Started>,
    /// The latest to have each name.
    named: BTreeMap<Name, SessionNo>,
    /// The name in the latest `start` step.
    pub(super) default: Option<Name>,
    /// Those whose memory may have changed since the last rest.
    stirred: Vec<SessionNo>,
}

/// A session whose start has begun, whatever has become of it.
pub(super) struct Started {
    pub(super) name: Name,
    config: Arc<SessionConfig>,
    pub(super) phase: Phase,
    /// The session that loaded the rules: this one, or its oldest ancestor. They crash together.
    pub(super) process: SessionNo,
    /// Itself and its descendants, if it is no child.
    family: Vec<SessionNo>,
    /// The latest to begin.
    pub(super) turn: Option<TurnConfig>,
    memory: Memory,
}

pub(super) enum Phase {
    Loading,
    Up(Session),
    Refused(String),
    Crashed,
}

/// What the history has been told of a session's memory.
#[derive(Default)]
struct Memory {
    policy: Option<Arc<Policy>>,
    rules: BTreeSet<Rule>,
    allowed_hosts: Vec<Host>,
    /// [`SessionState::list_events`](crate::simulator::state::SessionState) at the last look at those.
    list_events: Option<u64>,
}

impl<'a> Sessions<'a> {
    pub(super) fn new(
        world: &World,
        script: &'a Script,
        semantics: Semantics,
        evaluator: Arc<dyn RuleEvaluator>,
    ) -> Self {
        let (all, named, default, stirred) = Default::default();
        let config = Arc::new(script.session_config(semantics));
        Self { world: world.clone(), script, config, evaluator, all, named, default, stirred }
    }

    /// The session that a step means, whatever has become of it.
    pub(crate) fn meant(&self, name: Option<&Name>) -> Option<SessionNo> {
        self.named.get(name.or(self.default.as_ref())?).copied()
    }

    /// The names of the sessions that have crashed, and have not been started again.
    pub(crate) fn crashed(&self) -> Vec<Name> {
        let crashed = self.named.iter().filter(|(_, session)| matches!(self.all[**session].phase, Phase::Crashed));
        crashed.map(|(name, _)| name.clone()).collect()
    }

    /// Its latest.
    pub(crate) fn turn(&self, session: SessionNo) -> Option<&TurnConfig> {
        self.get(session).turn.as_ref()
    }

    pub(crate) fn is_up(&self, name: Option<&Name>) -> bool {
        self.meant(name).and_then(|session| self.handle(session)).is_some()
    }

    pub(super) fn get(&self, session: SessionNo) -> &Started {
        &self.all[session]
    }

    /// Those that its `start` gave it in place of the scenario's.
    pub(super) fn own_managed_rules(&self, session: SessionNo) -> Option<ManagedRules> {
        let managed = &self.all[session].config.rules.managed;
        (*managed != self.config.rules.managed).then(|| managed.clone())
    }

    /// The latest of each name.
    pub(super) fn latest(&self) -> Vec<SessionNo> {
        self.named.values().copied().collect()
    }

    pub(super) fn is_alive(&self, session: SessionNo) -> bool {
        matches!(self.all[session].phase, Phase::Loading | Phase::Up(_))
    }

    pub(super) fn handle(&self, session: SessionNo) -> Option<&Session> {
        if let Phase::Up(handle) = &self.all[session].phase { Some(handle) } else { None }
    }

    /// Returns the new session, and the work of loading it.
    pub(super) fn start(
        &mut self,
        name: Name,
        parent: Option<SessionNo>,
        managed: Option<&ManagedRules>,
        turmoil: Option<&Turmoil>,
    ) -> (SessionNo, Work) {
        let session = SessionNo::next_in(&self.all);
        let machine = Arc::new(Machine { world: self.world.clone(), session, name: name.value.clone() });
        let mut ports = Ports::new(machine.clone(), machine.clone());
        (ports.evaluator, ports.events) = (self.evaluator.clone(), machine.clone());
        turmoil.iter().for_each(|turmoil| turmoil.plug_in(&machine, &mut ports));
        let mut config = self.config.clone();
        managed.into_iter().for_each(|managed| Arc::make_mut(&mut config).rules.managed = managed.clone());
        let sharing = parent.filter(|parent| self.all[*parent].config.rules.managed == config.rules.managed);
        self.world.observe(Event::Loading { session, name: name.value.clone(), parent: sharing, shows_rules: true });
        if let Some(managed) = managed.map(for_checker::managed) {
            self.world.observe(Event::Session(session, SessionEvent::Managed { managed }));
        }
        self.named.insert(name.clone(), session);
        let process = sharing.map_or(session, |parent| self.all[parent].process);
        let (family, turn, memory) = Default::default();
        self.all.push(Started { name, config: config.clone(), phase: Phase::Loading, process, family, turn, memory });
        self.all[process].family.push(session);

        let parent = parent.and_then(|parent| self.handle(parent).cloned());
        let work = Work::of(async move {
            TaskResult::Started(match parent {
                Some(parent) => parent.start_child(config, ports).await,
                None => Session::start(config, ports).await,
            })
        });
        (session, work)
    }

    pub(super) fn conclude_start(&mut self, session: SessionNo, result: Result<Session, StartError>) {
        let error = result.as_ref().err().map(ToString::to_string);
        self.all[session].phase = result.map_or_else(|error| Phase::Refused(error.to_string()), Phase::Up);
        if error.is_none() {
            self.look_at_rules(session);
            self.begin_turn(session, &TurnSettings::default());
        }
        let event = SessionEvent::Start { refused: error.is_some(), error: error.unwrap_or_default() };
        self.world.observe(Event::Session(session, event));
    }

    pub(super) fn begin_turn(&mut self, session: SessionNo, settings: &TurnSettings) {
        let first = &self.script.turn;
        let profile = settings.profile.or(first.profile).unwrap_or_default();
        let mut turn = TurnConfig::default();
        turn.approval_policy = settings.policy.or(first.policy).unwrap_or_default();
        turn.routing = settings.reviewer.or(first.reviewer).unwrap_or_default();
        turn.model_honours_prefix_rules = settings.honours_prefix_rules.or(first.honours_prefix_rules).unwrap_or(true);
        match settings.environments.as_ref().or(first.environments.as_ref()) {
            Some(listed) => turn.environments = listed.iter().map(|id: &EnvironmentId| (id.clone(), profile)).collect(),
            None => turn.environments[0].1 = profile,
        }
        if let Some(own) = settings.profiles.as_ref().or(first.profiles.as_ref()) {
            turn.environments.iter_mut().for_each(|(id, profile)| *profile = own.get(id).copied().unwrap_or(*profile));
        }
        self.handle(session).expect("turns begin in sessions that are up").begin_turn(turn.clone());
        self.all[session].turn = Some(turn);
    }

    /// The engine and the checker each read the step's text for themselves.
    pub(super) fn set_policy(&self, handle: &Session, step: &EnvironmentPolicy) -> Result<SessionEvent, String> {
        let path = Path::new("rules");
        let for_engine = |text| Policy::new(vec![block_on(self.evaluator.evaluate(path, text))?]);
        let text = step.rules.as_deref().or(step.managed.as_ref().map(|_| ""));
        let managed = step.managed.clone().unwrap_or_default();
        let policy = text.map(for_engine).transpose().map_err(|error| error.to_string())?;
        let environment = step.environment.clone().unwrap_or_default();
        handle.set_environment_policy(environment.clone(), policy.map(|policy| policy.overlay(&managed.policy())));
        Ok(SessionEvent::EnvironmentPolicy {
            environment: for_checker::environment(&environment),
            policy: text.map(|text| Arc::new(for_checker::rule_file(&*self.evaluator, path, text.into()))),
            managed: for_checker::managed(&managed),
        })
    }

    /// The sessions that die with this one, itself among them. Each must then be [buried](Self::bury).
    pub(super) fn take_family(&mut self, session: SessionNo) -> Vec<SessionNo> {
        let process = self.all[session].process;
        std::mem::take(&mut self.all[process].family)
    }

    pub(super) fn bury(&mut self, session: SessionNo) {
        let dead = &mut self.all[session];
        (dead.phase, dead.memory) = (Phase::Crashed, Memory::default());
    }

    pub(super) fn stir(&mut self, session: SessionNo) {
        if !self.stirred.contains(&session) {
            self.stirred.push(session);
        }
    }

    /// Logs what is new in the memory of the sessions that have moved.
    pub(super) fn look_into_stirred(&mut self, state: &RunState) {
        while let Some(session) = self.stirred.pop() {
            self.look_at_rules(session);
            let list_events = Some(state.sessions[session].list_events);
            if std::mem::replace(&mut self.all[session].memory.list_events, list_events) != list_events {
                self.look_at_hosts(session);
            }
        }
    }

    /// The same for all, whatever they have or have not done.
    pub(super) fn look_into_all(&mut self) {
        for session in self.latest() {
            self.look_at_rules(session);
            self.look_at_hosts(session);
        }
    }

    /// The first look is logged even if it finds no rule.
    fn look_at_rules(&mut self, session: SessionNo) {
        let Some(policy) = self.handle(session).map(Session::rules) else { return };
        let memory = &mut self.all[session].memory;
        if memory.policy.as_ref().is_some_and(|seen| Arc::ptr_eq(seen, &policy)) {
            return;
        }
        let seen = memory.policy.as_deref();
        let hosts = unshared(policy.network_rules(), seen.into_iter().flat_map(Policy::network_rules));
        let prefixes = unshared(policy.prefix_rules(), seen.into_iter().flat_map(Policy::prefix_rules));
        let rules = hosts.map(for_checker::network_rule).chain(prefixes.map(for_checker::prefix_rule));
        let rules: Vec<_> = rules.filter(|rule| memory.rules.insert(rule.clone())).collect();
        if memory.policy.replace(policy).is_none() || !rules.is_empty() {
            self.world.observe(Event::Session(session, SessionEvent::Memory { rules }));
        }
    }

    fn look_at_hosts(&mut self, session: SessionNo) {
        let Some(allowed) = self.handle(session).map(Session::allowed_hosts) else { return };
        let memory = &mut self.all[session].memory;
        let [old, new] = differing_parts(&memory.allowed_hosts, &allowed);
        if !old.is_empty() || !new.is_empty() {
            let only_in = |these: &[Host], others: &[Host]| {
                let others: BTreeSet<_> = others.iter().collect();
                these.iter().filter(|host| !others.contains(host)).map(events::host).collect()
            };
            let event = SessionEvent::AllowedHosts { hosts: only_in(new, old), removed: only_in(old, new) };
            self.world.observe(Event::Session(session, event));
            memory.allowed_hosts = allowed;
        }
    }
}

/// Each list without what both begin and end with.
fn differing_parts<'a, T: PartialEq>(one: &'a [T], other: &'a [T]) -> [&'a [T]; 2] {
    let start = one.iter().zip(other).take_while(|(a, b)| a == b).count();
    let (one, other) = (&one[start..], &other[start..]);
    let end = one.iter().rev().zip(other.iter().rev()).take_while(|(a, b)| a == b).count();
    [one, other].map(|list| &list[..list.len() - end])
}

/// Leaves out the rules that two snapshots share in memory, which after an amendment is nearly all of them.
fn unshared<'a, T: 'a>(
    new: impl Iterator<Item = &'a T>,
    mut old: impl Iterator<Item = &'a T>,
) -> impl Iterator<Item = &'a T> {
    new.filter(move |rule| !old.next().is_some_and(|seen| std::ptr::eq(*rule, seen)))
}
