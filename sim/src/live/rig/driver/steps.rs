//! Whether a step can be taken now, and what taking it does.

use std::time::Instant;

use permitsim_checker::history::{Departure, SessionEvent, WorldEvent};

use super::sessions::Phase;
use super::{Driver, Untaken};
use crate::live::Seen;
use crate::scenario::{Step, TurnSettings};

const NO_SESSION: &str = "its session is not running";

impl Driver<'_> {
    /// Returns what was in the way, if that is no reason to skip the scenario.
    pub(super) fn try_step(&mut self, number: usize) -> Result<(), String> {
        let step = self.steps[number];
        self.step = number;
        self.seen.push(Seen::Step(number));
        let taken = self.obstacle(step).map_or_else(|| self.take(step), |why| Err(Untaken::Obstacle(why.to_owned())));
        self.follow_disk();
        let Err(Untaken::Obstacle(why) | Untaken::NotLive(why)) = &taken else { return Ok(()) };
        self.seen.push(Seen::Untaken { step: number, why: why.clone() });
        match taken {
            Err(Untaken::Obstacle(why)) => return Err(why),
            _ => self.skip(why.clone()),
        }
        Ok(())
    }

    /// In the simulator's words, where it has the same obstacle.
    pub(super) fn obstacle(&self, step: &Step) -> Option<&'static str> {
        let call = step.call().map(|name| self.call_named(name));
        let request = step.request().map(|name| self.request_named(name).filter(|it| self.requests[*it].is_sent));
        if call == Some(None) || request == Some(None) {
            return Some("what it names has not begun");
        }
        let (call, request) = (call.flatten(), request.flatten());
        let session = self.session_of(step).map(|session| &self.sessions[session]);
        let unless = |fine: bool, obstacle| (!fine).then_some(obstacle);
        match step {
            Step::Restart(_) => unless(session.is_some(), NO_SESSION),
            Step::Crash(crash) => {
                unless(crash.session.is_none() || session.is_some_and(|it| it.is_alive()), NO_SESSION)
            }
            Step::Finish(_) => unless(self.sessions[self.calls[call?].session].is_alive(), "its session has crashed"),
            Step::Drop(_) | Step::Disconnect(_) | Step::Withdraw(_) => {
                unless(self.requests[request?].is_waiting(), "the request has ended")
            }
            Step::Answer(reply) => self.decision(request?, reply).err(),
            Step::Release(op) => unless(self.disk.faults.has_parked(op.value), "no such call is being held"),
            Step::Lock(_) | Step::Unlock(_) => self.editor.obstacle(step, &self.disk.disk),
            _ => {
                step.session()?;
                let Some(session) = session.filter(|it| matches!(it.phase, Phase::Up | Phase::Closed)) else {
                    return Some(NO_SESSION);
                };
                unless(
                    session.turn.is_some() || !matches!(step, Step::Call(_)),
                    "no turn with an environment is active",
                )
            }
        }
    }

    /// The session that a step acts in. A request that names none goes to the latest namesake of its call's.
    pub(super) fn session_of(&self, step: &Step) -> Option<usize> {
        let call = step.call().and_then(|name| self.call_named(name));
        self.session_named(step.session()?.as_ref().or(call.map(|call| &self.sessions[self.calls[call].session].name)))
    }

    fn take(&mut self, step: &Step) -> Result<(), Untaken> {
        let call = step.call().and_then(|name| self.call_named(name));
        let request = step.request().and_then(|name| self.request_named(name));
        match (step, self.session_of(step), call, request) {
            (Step::Start(start), ..) => {
                self.default_session = Some(start.name());
                self.start(start.name())?;
            }
            (Step::Restart(_), Some(session), ..) => self.start(self.sessions[session].name.clone())?,
            (Step::Crash(crash), Some(session), ..) if crash.session.is_some() => self.crash(session),
            (Step::Crash(_), ..) => self.crash_all(),
            (Step::PowerLoss(loss), ..) => self.lose_power(loss),
            (Step::Close(_), Some(session), ..) => self.close(session),
            (Step::Turn(settings), Some(session), ..) => self.begin_turn(session, settings)?,
            (Step::EndTurn(_), Some(session), ..) => {
                self.end_turn(session)?;
                self.note_of_session(session, SessionEvent::EndTurn);
            }
            (Step::Interrupt(_), Some(session), ..) => self.interrupt(session),

            (Step::Call(call), Some(session), ..) => self.begin_call(session, &call.id)?,
            (Step::Finish(_), _, Some(call), _) => self.finish(call)?,
            (Step::Request(request), Some(session), ..) => self.send_request(request, session)?,
            (Step::Command(command), Some(session), ..) => self.ask_to_run(command, session)?,
            (Step::Patch(patch), Some(session), ..) => self.ask_to_patch(patch, session)?,
            (Step::Answer(reply), .., Some(request)) => self.answer(request, reply),
            (Step::Drop(_), .., Some(request)) => self.leave(request, Departure::Dropped)?,
            (Step::Disconnect(_), .., Some(request)) => self.leave(request, Departure::Disconnected)?,
            (Step::Withdraw(_), .., Some(request)) => self.leave(request, Departure::Withdrawn)?,

            (Step::Advance(span), ..) => {
                self.listen_until(Instant::now() + span.0);
                self.disk.now += span.0;
            }
            (Step::Fault(fault), ..) => self.disk.faults.arm(fault, self.step),
            (Step::Hold(hold), ..) => self.disk.faults.hold(hold, self.step),
            (Step::Release(op), ..) => self.disk.faults.release(Some(op.value)),
            (Step::Dns(dns), ..) => {
                self.names.set(&dns.host, dns.addresses.clone())?;
                self.note_of_world(WorldEvent::Dns {
                    host: dns.host.for_checker.clone(),
                    addresses: dns.addresses.clone(),
                });
            }
            (outside, ..) => self.edit(outside)?,
        }
        Ok(())
    }

    fn begin_turn(&mut self, session: usize, settings: &TurnSettings) -> Result<(), Untaken> {
        self.end_turn(session)?;
        self.sessions[session].take_turn_settings(settings, self.script);
        self.note_of_session(session, SessionEvent::Turn(Box::new(crate::scenario::for_checker::turn(settings))));
        Ok(())
    }
}
