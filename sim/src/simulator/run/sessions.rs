//! The lives of sessions: starts, turns, crashes and power loss.

use std::collections::BTreeSet;
use std::sync::Arc;

use permitsim_engine::ports::Ports;
use permitsim_engine::rules::Policy;
use permitsim_engine::{EnvironmentId, Session, StartError, TurnConfig};

use super::Run;
use super::tasks::{Body, Done};
use crate::scenario::{Name, PowerLoss, TurnSettings, matches};
use crate::simulator::history::{Actor, CallNo, Cause, Observation, Rule, SessionNo};
use crate::simulator::world::Machine;

pub(super) struct Running {
    pub(super) name: Name,
    pub(super) phase: Phase,
    /// Its calls, so that a crash need not search for them.
    pub(super) calls: Vec<CallNo>,
    /// Itself and its descendants, if it is no child.
    family: Vec<SessionNo>,
    snapshot: Option<Arc<Policy>>,
    remembered: BTreeSet<Rule>,
}

pub(super) enum Phase {
    Loading,
    Up(Session),
    Refused(String),
    Crashed,
}

impl Run<'_> {
    /// The session that a step means, whatever has become of it.
    pub(crate) fn session_meant(&self, name: Option<&Name>) -> Option<SessionNo> {
        self.session_named.get(name.or(self.default_session.as_ref())?).copied()
    }

    /// The names of the sessions that have crashed, and have not been started again.
    pub(crate) fn crashed_sessions(&self) -> Vec<Name> {
        let crashed =
            self.session_named.iter().filter(|(_, session)| matches!(self.sessions[**session].phase, Phase::Crashed));
        crashed.map(|(name, _)| name.clone()).collect()
    }

    pub(crate) fn is_up(&self, name: Option<&Name>) -> bool {
        self.session_meant(name).and_then(|session| self.handle(session)).is_some()
    }

    pub(super) fn handle(&self, session: SessionNo) -> Option<&Session> {
        if let Phase::Up(handle) = &self.sessions[session].phase { Some(handle) } else { None }
    }

    /// A session that still has this name is killed first.
    pub(super) fn start(&mut self, name: Name, parent: Option<SessionNo>) {
        if let Some(namesake) = self.session_named.get(&name).copied() {
            self.crash(namesake);
        }
        let session = SessionNo::next_in(&self.sessions);
        let machine = Arc::new(Machine { world: self.world.clone(), session, name: name.value.clone() });
        let mut ports = Ports::new(machine.clone(), machine.clone());
        (ports.evaluator, ports.events) = (self.evaluator.clone(), machine.clone());
        self.turmoil.iter().for_each(|turmoil| turmoil.plug_in(&machine, &mut ports));
        self.ledger.names.sessions.push(name.value.clone());
        self.session_named.insert(name.clone(), session);
        self.sessions.push(Running {
            name,
            phase: Phase::Loading,
            calls: Vec::new(),
            family: Vec::new(),
            snapshot: None,
            remembered: BTreeSet::new(),
        });
        self.observe(Observation::Starting { session, parent });
        self.sessions[self.ledger.sessions[session].process].family.push(session);

        let (config, parent) = (self.ledger.config.clone(), parent.and_then(|parent| self.handle(parent).cloned()));
        let body = Body::of(async move {
            Done::Started(match parent {
                Some(parent) => parent.start_child(config, ports).await,
                None => Session::start(config, ports).await,
            })
        });
        self.launch(Actor::Start(session), session, body);
    }

    pub(super) fn conclude_start(&mut self, session: SessionNo, result: Result<Session, StartError>) {
        match result {
            Ok(handle) => {
                self.turmoil.iter_mut().for_each(|turmoil| turmoil.start_proxy(session, &handle));
                self.sessions[session].phase = Phase::Up(handle);
                self.look_into_memory(session, true);
                self.world.observe(Observation::Started { session });
                self.begin_turn(session, &TurnSettings::default());
            }
            Err(error) => {
                self.sessions[session].phase = Phase::Refused(error.to_string());
                self.world.observe(Observation::NotStarted { session, error: error.to_string() });
            }
        }
    }

    /// Logs the rules that are new in a session's memory. At its start, that is logged even if there are none.
    pub(super) fn look_into_memory(&mut self, session: SessionNo, at_start: bool) {
        let Some(policy) = self.handle(session).map(Session::rules) else { return };
        let running = &mut self.sessions[session];
        if running.snapshot.as_ref().is_some_and(|seen| Arc::ptr_eq(seen, &policy)) {
            return;
        }
        let seen = running.snapshot.as_deref();
        let hosts = unshared(policy.network_rules(), seen.into_iter().flat_map(Policy::network_rules)).map(Rule::from);
        let prefixes = unshared(policy.prefix_rules(), seen.into_iter().flat_map(Policy::prefix_rules)).map(Rule::from);
        let rules: Vec<_> = hosts.chain(prefixes).filter(|rule| running.remembered.insert(rule.clone())).collect();
        running.snapshot = Some(policy);
        if at_start || !rules.is_empty() {
            self.world.observe(Observation::Remembered { session, rules });
        }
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
        self.handle(session).expect("turns begin in sessions that are up").begin_turn(turn.clone());
        self.world.observe(Observation::TurnBegan { session, turn: Arc::new(turn) });
    }

    /// Kills a session's process. It is cut off from the world before its tasks are dropped, or their guards would act
    /// after its death.
    pub(super) fn crash(&mut self, session: SessionNo) {
        if !self.ledger.sessions[session].alive {
            return;
        }
        let family = std::mem::take(&mut self.sessions[self.ledger.sessions[session].process].family);
        family.iter().for_each(|member| self.observe(Observation::Crashed { session: *member }));
        self.world.lock().cut_off = true;
        let doomed = self.executor.alive().filter(|(_, task)| family.contains(&task.session));
        for task in doomed.map(|(number, _)| number).collect::<Vec<_>>() {
            drop(self.executor.remove(task));
        }
        for member in family {
            self.turmoil.iter_mut().for_each(|turmoil| drop(turmoil.proxies.remove(&member)));
            let running = &mut self.sessions[member];
            (running.phase, running.snapshot, running.remembered) = (Phase::Crashed, None, BTreeSet::new());
            std::mem::take(&mut running.calls).into_iter().for_each(|call| self.calls[call].release());
        }
        let stillborn = std::mem::take(&mut self.world.lock().spawned);
        drop(stillborn);
        self.world.lock().cut_off = false;
    }

    pub(super) fn crash_all(&mut self) {
        for session in self.session_named.values().copied().collect::<Vec<_>>() {
            self.crash(session);
        }
    }

    pub(super) fn lose_power(&mut self, step: &PowerLoss) {
        self.crash_all();
        self.locks.clear();
        let (mut kept, mut lost) = (Vec::new(), Vec::new());
        let state = &mut *self.world.lock();
        state.disk.lose_power(|change| {
            let name = change.to_string();
            let survives = match &step.keep {
                Some(patterns) => patterns.iter().any(|pattern| matches(pattern, &name)),
                None => {
                    self.record.choices += 1;
                    state.chooser.survives(change)
                }
            };
            if survives { &mut kept } else { &mut lost }.push(name);
            survives
        });
        self.step_recorder.iter_mut().for_each(|step_recorder| step_recorder.note_survivors(&kept));
        state.observe(Observation::PowerLost { kept, lost });
        state.survey(Cause::PowerLoss);
    }
}

/// Leaves out the rules that two snapshots share in memory, which after an amendment is nearly all of them.
fn unshared<'a, T: 'a>(
    new: impl Iterator<Item = &'a T>,
    mut old: impl Iterator<Item = &'a T>,
) -> impl Iterator<Item = &'a T> {
    new.filter(move |rule| !old.next().is_some_and(|seen| std::ptr::eq(*rule, seen)))
}
