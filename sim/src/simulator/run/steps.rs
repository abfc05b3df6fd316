//! Whether a step can be taken now, and what taking it does.

use std::time::Duration;

use permitsim_engine::network::{NetworkRequest, Protocol};

use super::Run;
use super::tasks::{Body, Done};
use crate::scenario::{Located, Name, Request, Step};
use crate::simulator::history::{Actor, Departure, HostWish, Line, Observation, RequestNo, SessionNo, Wish};

/// Whether other steps compete with this one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pace {
    Alone,
    InRace,
}

const NO_SESSION: &str = "its session is not running";

impl Run<'_> {
    /// What keeps a step from being taken now.
    pub(crate) fn obstacle(&self, step: &Step) -> Option<&'static str> {
        if self.turmoil.is_some()
            && let Some(obstacle) = self.obstacle_of_client(step)
        {
            return obstacle;
        }
        let is_up = |name| self.is_up(name);
        let call = step.call().map(|name| self.call_named.get(name));
        let request = step.request().map(|name| self.request_named.get(name));
        if call == Some(None) || request == Some(None) {
            return Some("what it names has not begun");
        }
        let (call, request) = (call.flatten().copied(), request.flatten().copied());
        let unless = |fine: bool, obstacle| (!fine).then_some(obstacle);
        match step {
            Step::Start(start) => {
                let parent = start.parent.as_ref().and_then(|parent| self.session_meant(Some(parent)));
                let process = |session: SessionNo| self.ledger.sessions[session].process;
                let namesake = self.session_named.get(&start.name()).copied();
                let kills_parent = parent.is_some() && namesake.map(process) == parent.map(process);
                unless(start.parent.is_none() || is_up(start.parent.as_ref()), "its parent is not running")
                    .or(unless(!kills_parent, "it would replace a session of its parent's own process"))
            }
            Step::Restart(step) => unless(self.session_meant(step.session.as_ref()).is_some(), NO_SESSION),
            Step::Crash(step) => {
                let victim = step.session.as_ref().map(|name| self.session_meant(Some(name)));
                unless(
                    victim.is_none_or(|victim| victim.is_some_and(|one| self.ledger.sessions[one].alive)),
                    NO_SESSION,
                )
            }
            Step::Copy(copy) => unless(is_up(Some(&copy.from)) && is_up(Some(&copy.to)), NO_SESSION),
            Step::Finish(_) | Step::Cancel(_) | Step::Discard(_) => {
                unless(self.calls[call?].handle.is_some(), "the call was discarded, or its session has crashed")
            }
            Step::Drop(_) | Step::Disconnect(_) | Step::Withdraw(_) => {
                unless(self.ledger.requests[request?].end.is_none(), "the request has ended")
            }
            Step::SandboxDenial(_) => unless(
                self.permits.get(&request?).is_some_and(|permit| permit.is_sandboxed()),
                "that is no command running in the sandbox",
            )
            .or(unless(self.handle(self.ledger.requests[request?].session).is_some(), NO_SESSION)),
            Step::Answer(reply) => self.answer_for(request?, reply).err(),
            Step::Release(op) => unless(self.world.lock().faults.has_parked(op.value), "no such call is being held"),
            Step::Lock(at) => {
                let disk = &self.world.lock().disk;
                unless(!disk.is_locked(&disk.locate(at.path.as_deref())), "the lock is taken")
            }
            Step::Unlock(at) => {
                let path = self.world.lock().disk.locate(at.path.as_deref());
                unless(self.locks.contains_key(&path), "no `lock` step holds that lock")
            }
            _ => {
                step.session()?;
                let Some(session) = self.session_of(step).filter(|session| self.handle(*session).is_some()) else {
                    return Some(NO_SESSION);
                };
                let turn = self.ledger.sessions[session].active_turn();
                let can_call = turn.is_some_and(|turn| !turn.environments.is_empty());
                unless(can_call || !matches!(step, Step::Call(_)), "no turn with an environment is active")
            }
        }
    }

    /// The session that a step acts in. A request that names none goes to the latest namesake of its call's.
    pub(super) fn session_of(&self, step: &Step) -> Option<SessionNo> {
        let call = step.call().and_then(|name| self.call_named.get(name));
        let of_call = call.map(|call| &self.sessions[self.ledger.calls[*call].session].name);
        self.session_meant(step.session()?.as_ref().or(of_call))
    }

    pub(super) fn try_step(&mut self, step: &Located<Step>, pace: Pace) -> Result<(), String> {
        self.narrate(|| Line::Step { offset: step.offset, step: step.value.clone() });
        self.step_recorder.iter_mut().for_each(|step_recorder| step_recorder.take(step));
        let taken = match self.obstacle(step) {
            Some(obstacle) => Err(obstacle.to_owned()),
            None => self.take(step, pace),
        };
        self.read_log();
        self.record.steps += u64::from(taken.is_ok());
        if let Err(why) = &taken {
            self.step_recorder.iter_mut().for_each(|step_recorder| step_recorder.take_back());
            self.narrate(|| Line::Skipped { step: step.value.clone(), why: why.clone() });
        }
        taken
    }

    fn take(&mut self, step: &Located<Step>, pace: Pace) -> Result<(), String> {
        if self.turmoil.is_some() && self.take_on_network(step) {
            return Ok(());
        }
        let call = step.call().map(|name| self.call_named[name]);
        let request = step.request().map(|name| self.request_named[name]);
        match (&step.value, self.session_of(step), call, request) {
            (Step::Start(start), ..) => {
                self.default_session = Some(start.name());
                self.start(start.name(), start.parent.as_ref().map(|name| self.session_named[name]));
            }
            (Step::Restart(_), Some(session), ..) => self.start(self.sessions[session].name.clone(), None),
            (Step::Crash(crash), Some(session), ..) if crash.session.is_some() => self.crash(session),
            (Step::Crash(_), ..) => self.crash_all(),
            (Step::PowerLoss(loss), ..) => self.lose_power(loss),
            (Step::Copy(copy), ..) => {
                let (from, to) = (self.session_named[&copy.from], self.session_named[&copy.to]);
                self.handle(to)
                    .zip(self.handle(from))
                    .ok_or(NO_SESSION)
                    .map(|(to, from)| to.copy_approvals_from(from))?;
                self.observe(Observation::Copied { from, to });
            }
            (_, Some(session), ..) => return self.take_in_session(step, session),

            (Step::Finish(finish), _, Some(call), _) => self.finish(call, finish.after_exit),
            (Step::Cancel(_), _, Some(call), _) => self.calls[call].handle.iter().for_each(|handle| handle.cancel()),
            (Step::Discard(_), _, Some(call), _) => self.discard(call),
            (Step::Answer(reply), .., Some(request)) => self.answer(request, reply),
            (Step::SandboxDenial(denial), .., Some(request)) => self.sandbox_denial(&denial.id, request),
            (Step::Drop(_), .., Some(request)) => self.abandon(request, Departure::Dropped),
            (Step::Disconnect(_), .., Some(request)) => self.abandon(request, Departure::Disconnected),
            (Step::Withdraw(_), .., Some(request)) => self.abandon(request, Departure::Withdrawn),

            (Step::Advance(span), ..) => self.advance(span.0, pace),
            (Step::Fault(fault), ..) => self.world.lock().faults.arm(fault, step.offset),
            (Step::Hold(hold), ..) => self.world.lock().faults.hold(hold, step.offset),
            (Step::Release(op), ..) => self.world.lock().faults.release(Some(op.value)),
            (Step::Dns(dns), ..) => {
                self.world.lock().addresses.insert((*dns.host).clone(), dns.addresses.clone());
                self.observe(Observation::Addresses { host: (*dns.host).clone(), addresses: dns.addresses.clone() });
            }
            (outside, ..) => return self.act_from_outside(outside).map_err(|error| error.to_string()),
        }
        Ok(())
    }

    fn take_in_session(&mut self, step: &Step, session: SessionNo) -> Result<(), String> {
        let handle = self.handle(session).ok_or(NO_SESSION)?.clone();
        match step {
            Step::Turn(settings) => self.begin_turn(session, settings),
            Step::EndTurn(_) => {
                handle.end_turn();
                self.observe(Observation::TurnEnded { session });
            }
            Step::Interrupt(_) => {
                handle.interrupt_turn();
                self.observe(Observation::Interrupted { session });
            }
            Step::Close(_) => {
                handle.close();
                self.observe(Observation::Closed { session });
            }
            Step::StopProxy(_) => {
                handle.stop_proxy();
                self.observe(Observation::ProxyStopped { session });
            }
            Step::Refresh(refresh) => {
                let profile = refresh.profile.unwrap_or(self.script.network.profile);
                let body = Body::of(async move {
                    handle.refresh(profile).await;
                    Done::Refreshed(profile)
                });
                self.launch(Actor::Refresh(session), session, body);
            }
            Step::Call(call) => return self.register(session, call),
            Step::Command(command) => self.command(session, handle, command),
            Step::Patch(patch) => self.patch(session, handle, patch),
            Step::EnvironmentPolicy(policy) => return self.set_policy(session, &handle, policy),
            Step::Request(step) => {
                let (wish, request) = self.network_request(step);
                if self.turmoil.is_some() {
                    self.send(step, session, wish, request);
                } else {
                    self.make_request(&step.id, session, Wish::Host(wish), Body::Admission(handle.admit(request)));
                }
            }
            _ => unreachable!("{step} acts in no session"),
        }
        Ok(())
    }

    fn network_request(&self, step: &Request) -> (HostWish, NetworkRequest) {
        let protocol = step.protocol.unwrap_or(Protocol::Https);
        let is_http = protocol == Protocol::Http;
        let port = step.port.unwrap_or(Request::usual_port(protocol));
        let method = step.method.clone().or_else(|| is_http.then(|| "GET".to_owned()));
        let call = step.call.as_ref().map(|name| self.call_named[name]);
        let wish = HostWish {
            host: (*step.host).clone(),
            port,
            protocol,
            method,
            call,
            environment: step.environment.clone(),
        };
        let mut request = NetworkRequest::to(protocol, (*step.host).clone(), port);
        (request.method, request.environment) = (wish.method.clone(), wish.environment.clone());
        request.call = call.map(|call| self.calls[call].id);
        (wish, request)
    }

    pub(super) fn make_request(&mut self, id: &Name, session: SessionNo, wish: Wish, body: Body) {
        let request = self.name_request(id);
        self.world.observe(Observation::Requested { request, session, wish });
        self.launch(Actor::Request(request), session, body);
    }

    pub(super) fn name_request(&mut self, id: &Name) -> RequestNo {
        let request = RequestNo::next_in(&self.request_tasks);
        self.request_named.insert(id.clone(), request);
        self.ledger.names.requests.push(id.value.clone());
        request
    }

    /// Alone, time stops at each timer until the engine is idle. In a race it jumps, and the timers join the race.
    fn advance(&mut self, span: Duration, pace: Pace) {
        let target = self.world.lock().clock.now() + span;
        while pace == Pace::Alone && self.run_to_next_timer(target) {}
        self.world.lock().clock.advance_to(target);
    }

    pub(crate) fn time_to_next_timer(&self) -> Option<Duration> {
        self.next_timer().map(|deadline| deadline.saturating_sub(self.world.lock().clock.now()))
    }

    /// The arrival of a segment on a slow link is one too.
    fn next_timer(&self) -> Option<Duration> {
        let arrival = self.turmoil.as_ref().and_then(|turmoil| turmoil.network.next_arrival());
        self.world.lock().clock.next_deadline().into_iter().chain(arrival).min()
    }

    /// Says whether there was one, no later than `limit`.
    pub(super) fn run_to_next_timer(&mut self, limit: Duration) -> bool {
        let next = self.next_timer();
        let Some(deadline) = next.filter(|deadline| *deadline <= limit && self.record.failure.is_none()) else {
            return false;
        };
        self.world.lock().clock.advance_to(deadline);
        self.settle();
        true
    }
}
