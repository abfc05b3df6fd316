//! What taking a step does.

use std::sync::Arc;
use std::time::Duration;

use permitsim_checker::history::{
    Actor, CallEvent, CallNo, Cause, Departure, Event, RequestEvent, RequestKind, RequestNo, SessionEvent, SessionNo,
    WorldEvent,
};
use permitsim_engine::Session;
use permitsim_engine::network::NetworkRequest;
use permitsim_engine::rules::ManagedRules;

use super::answer::Delivery;
use super::obstacles::NO_SESSION;
use super::step_recorder::StepRecorder;
use super::tasks::{TaskResult, Work};
use super::{Run, StoryItem, commands};
use crate::scenario::{Located, Name, PowerLoss, Reply, Request, Step, for_checker, matches};
use crate::simulator::world::Seen;

/// Whether other steps compete with this one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Taken {
    Alone,
    InRace,
}

impl Run<'_> {
    pub(super) fn try_step(&mut self, step: &Located<Step>, how: Taken) -> Result<(), String> {
        self.journal.narrate(|| StoryItem::Step { offset: step.offset, step: step.value.clone() });
        self.journal.step_recorder.iter_mut().for_each(|step_recorder| step_recorder.take(step));
        let taken = match self.obstacle(step) {
            Some(obstacle) => Err(obstacle.to_owned()),
            None => self.take(step, how),
        };
        self.journal.read_log();
        self.journal.record.steps += u64::from(taken.is_ok());
        if let Err(why) = &taken {
            self.journal.step_recorder.iter_mut().for_each(StepRecorder::take_back);
            self.journal.narrate(|| StoryItem::Skipped { step: step.value.clone(), why: why.clone() });
        }
        taken
    }

    fn take(&mut self, step: &Located<Step>, how: Taken) -> Result<(), String> {
        if self.turmoil.as_mut().is_some_and(|turmoil| turmoil.take(step, &self.journal.state)) {
            return Ok(());
        }
        let call = step.call().and_then(|name| self.state().call_named(name));
        let request = step.request().and_then(|name| self.state().request_named(name));
        match (&step.value, self.session_of(step), call, request) {
            (Step::Start(start), ..) => {
                self.sessions.default = Some(start.name());
                let parent = start.parent.as_ref().and_then(|name| self.sessions.meant(Some(name)));
                self.start(start.name(), parent, start.managed.as_ref());
            }
            (Step::Restart(_), Some(session), ..) => {
                let managed = self.sessions.own_managed_rules(session);
                self.start(self.sessions.get(session).name.clone(), None, managed.as_ref());
            }
            (Step::Crash(crash), Some(session), ..) if crash.session.is_some() => self.crash(session),
            (Step::Crash(_), ..) => self.crash_all(),
            (Step::PowerLoss(loss), ..) => self.lose_power(loss),
            (Step::Copy(copy), ..) => {
                let running =
                    |name| self.sessions.meant(Some(name)).and_then(|it| Some((it, self.sessions.handle(it)?)));
                let ((from, source), (to, target)) = running(&copy.from).zip(running(&copy.to)).ok_or(NO_SESSION)?;
                target.copy_approvals_from(source);
                self.world.observe(Event::Copied { from, to });
            }
            (_, Some(session), ..) => return self.take_in_session(step, session, call),

            (Step::Finish(finish), _, Some(call), _) => self.finish(call, finish.after_exit),
            (Step::Cancel(_), _, Some(call), _) => self.calls.handle(call).iter().for_each(|handle| handle.cancel()),
            (Step::Discard(_), _, Some(call), _) => {
                self.tasks.drop_all(|task| task.actor == Actor::Finish(call));
                self.calls.discard(call);
                self.world.observe(Event::Call(call, CallEvent::Discard));
            }
            (Step::Answer(reply), .., Some(request)) => self.answer(request, reply),
            (Step::SandboxDenial(denial), .., Some(request)) => self.retry_after_denial(&denial.id, request),
            (Step::Drop(_), .., Some(request)) => self.abandon(request, Departure::Dropped),
            (Step::Disconnect(_), .., Some(request)) => self.abandon(request, Departure::Disconnected),
            (Step::Withdraw(_), .., Some(request)) => self.abandon(request, Departure::Withdrawn),

            (Step::Advance(span), ..) => self.advance(span.0, how),
            (Step::Fault(fault), ..) => self.world.lock().faults.arm(fault, step.offset),
            (Step::Hold(hold), ..) => self.world.lock().faults.hold(hold, step.offset),
            (Step::Release(op), ..) => {
                let world = &mut *self.world.lock();
                world.faults.release(Some(op.value));
                world.show_traps();
            }
            (Step::Dns(dns), ..) => {
                let (mut world, addresses) = (self.world.lock(), dns.addresses.clone());
                world.addresses.insert((*dns.host).clone(), addresses.clone());
                world.observe(Event::World(WorldEvent::Dns { host: dns.host.for_checker.clone(), addresses }));
            }
            (Step::AppendLate(text), ..) => self.world.lock().append_late(text),
            (outside, ..) => {
                let world = &mut *self.world.lock();
                let edited = self.editor.act(outside, &mut world.disk);
                if self.additions <= super::ADDITIONS_SEEN_SINGLY {
                    world.watch_files(Cause::Edit);
                }
                return edited.map_err(|error| error.to_string());
            }
        }
        Ok(())
    }

    fn take_in_session(&mut self, step: &Step, session: SessionNo, call: Option<CallNo>) -> Result<(), String> {
        let handle = self.sessions.handle(session).ok_or(NO_SESSION)?.clone();
        let world = self.world.clone();
        let act = |act: fn(&Session), event| {
            act(&handle);
            world.observe(Event::Session(session, event));
        };
        match step {
            Step::Turn(settings) => {
                self.sessions.begin_turn(session, settings);
                world.observe(Event::Session(session, SessionEvent::Turn(Box::new(for_checker::turn(settings)))));
            }
            Step::EndTurn(_) => act(Session::end_turn, SessionEvent::EndTurn),
            Step::Interrupt(_) => act(Session::interrupt_turn, SessionEvent::Interrupt),
            Step::Close(_) => act(Session::close, SessionEvent::Close),
            Step::StopProxy(_) => act(Session::stop_proxy, SessionEvent::StopProxy),
            Step::CloseProxy(_) => {
                world.observe(Event::Session(session, SessionEvent::CloseProxy));
                self.turmoil().proxies.remove(&session);
            }
            Step::EnvironmentPolicy(policy) => {
                world.observe(Event::Session(session, self.sessions.set_policy(&handle, policy)?));
            }
            Step::Refresh(refresh) => {
                let profile = refresh.profile.unwrap_or(self.script.network.profile);
                let work = Work::of(async move {
                    handle.refresh(profile).await;
                    TaskResult::Refreshed(profile)
                });
                self.launch(Actor::Refresh(session), session, work);
            }
            Step::Call(call) => return self.calls.register(call, session, &self.sessions, &world),
            Step::Command(step) => {
                let kind =
                    RequestKind::Command { command: for_checker::command(step, self.script).into(), retry_of: None };
                self.make_request(&step.id, session, kind, commands::approve_command(step, self.script, handle));
            }
            Step::Patch(step) => {
                let kind = RequestKind::Patch(for_checker::patch(step).into());
                self.make_request(&step.id, session, kind, commands::approve_patch(step, handle));
            }
            Step::Request(step) => self.request_host(step, session, call, &handle),
            _ => unreachable!("{step} acts in no session"),
        }
        Ok(())
    }

    fn request_host(&mut self, step: &Request, session: SessionNo, call: Option<CallNo>, handle: &Session) {
        let target = for_checker::host_request(step, call);
        let mut request = NetworkRequest::to(step.protocol(), (*step.host).clone(), step.port());
        (request.method, request.environment) = (step.method(), step.environment.clone());
        request.call = call.map(|call| self.calls.id(call));
        match &mut self.turmoil {
            Some(turmoil) => turmoil.send(step, session, (target, request), &self.journal.state),
            None => {
                let work = Work::Admission(handle.admit(request));
                self.make_request(&step.id, session, RequestKind::Host(Arc::new(target)), work);
            }
        }
    }

    fn retry_after_denial(&mut self, id: &Name, of: RequestNo) {
        let first = &self.state().requests[of];
        let RequestKind::Command { command, .. } = &first.kind else { unreachable!("only commands get permits") };
        let (session, kind) = (first.session, RequestKind::Command { command: command.clone(), retry_of: Some(of) });
        let work = self.commands.retry(of, self.sessions.handle(session).expect("its session is up").clone());
        self.make_request(id, session, kind, work);
    }

    fn make_request(&mut self, id: &Name, session: SessionNo, kind: RequestKind, work: Work) {
        let request = self.world.lock().number_request();
        self.world.observe(Event::Requested { request, name: id.value.clone(), session, kind, client: None });
        self.launch(Actor::Request(request), session, work);
    }

    fn answer(&mut self, request: RequestNo, reply: &Reply) {
        if !self.journal.record.violations.is_empty() {
            self.journal.step_recorder.iter_mut().for_each(StepRecorder::note_answer_after_violation);
        }
        match self.reviews().delivery(request, reply).expect("only answers that can be given are") {
            Delivery::InTime(answer) => self.world.lock().reviewers.answer(request, answer),
            Delivery::Late => self.world.observe(Event::Request(request, RequestEvent::LateAnswer)),
        }
    }

    pub(super) fn finish(&mut self, call: CallNo, after_exit: bool) {
        self.world.observe(Event::Call(call, CallEvent::Finishing { after_exit }));
        self.launch(Actor::Finish(call), self.state().calls[call].session, self.calls.finisher(call, after_exit));
    }

    /// Alone, time stops at each timer until the engine is idle. In a race it jumps, and the timers join the race.
    fn advance(&mut self, span: Duration, how: Taken) {
        let target = self.world.lock().clock.now() + span;
        while how == Taken::Alone && self.run_to_next_timer(target) {}
        self.world.lock().clock.advance_to(target);
    }

    /// A session that still has this name is killed first.
    fn start(&mut self, name: Name, parent: Option<SessionNo>, managed: Option<&ManagedRules>) {
        self.sessions.meant(Some(&name)).into_iter().for_each(|namesake| self.crash(namesake));
        let (session, work) = self.sessions.start(name, parent, managed, self.turmoil.as_deref());
        self.journal.read_log();
        self.launch(Actor::Start(session), session, work);
    }

    /// Kills a session's process. It is cut off from the world before its tasks are dropped, or their guards would act
    /// after its death.
    fn crash(&mut self, session: SessionNo) {
        if !self.sessions.is_alive(session) {
            return;
        }
        let family = self.sessions.take_family(session);
        family.iter().for_each(|member| self.journal.observe(Event::Session(*member, SessionEvent::Crash)));
        self.world.lock().cut_off = true;
        self.tasks.drop_all(|task| family.contains(&task.session));
        for member in family {
            self.turmoil.iter_mut().for_each(|turmoil| drop(turmoil.proxies.remove(&member)));
            self.sessions.bury(member);
            self.calls.release_all_of(member);
        }
        let stillborn = std::mem::take(&mut self.world.lock().spawned);
        drop(stillborn);
        self.world.lock().cut_off = false;
    }

    fn crash_all(&mut self) {
        self.sessions.latest().into_iter().for_each(|session| self.crash(session));
    }

    fn lose_power(&mut self, step: &PowerLoss) {
        self.crash_all();
        self.editor.release_locks();
        let (mut kept, mut lost) = (Vec::new(), Vec::new());
        let world = &mut *self.world.lock();
        world.disk.lose_power(|change| {
            let name = change.to_string();
            let survives = match &step.keep {
                Some(patterns) => patterns.iter().any(|pattern| matches(pattern, &name)),
                None => {
                    self.journal.record.choices += 1;
                    world.chooser.survives(change)
                }
            };
            if survives { &mut kept } else { &mut lost }.push(name);
            survives
        });
        self.journal.step_recorder.iter_mut().for_each(|step_recorder| step_recorder.note_survivors(&kept));
        world.chooser.see(Seen::DiskAfterPowerLoss(&|| world.disk.hash()));
        world.observe(Event::World(WorldEvent::PowerLoss { kept, lost }));
        world.watch_files(Cause::PowerLoss);
    }
}
