//! The world as one session sees it: the engine's ports.

use std::future::poll_fn;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use permitsim_checker::history::{
    Actor, Event, Op, PortResult, Report, RequestEvent, Role, SessionEvent, SessionNo, WorldEvent,
};
use permitsim_engine::Event as EngineEvent;
use permitsim_engine::network::Host;
use permitsim_engine::ports::{BoxFuture, Clock, EventSink, Ids, IoFuture, Net, Reviewer, Spawn};
use permitsim_engine::review::{Answer, Asked, HookVerdict, Review};

use super::disk::{Injection, PortCall};
use super::{World, WorldState};
use crate::scenario::for_checker::reviewer;
use crate::scenario::{Dns, word_for};
use crate::simulator::events;

#[derive(Clone)]
pub(crate) struct Machine {
    pub(crate) world: World,
    pub(crate) session: SessionNo,
    pub(crate) name: Arc<str>,
}

/// A port call that may now act.
#[derive(Clone, Copy)]
pub(super) struct ClearedCall {
    pub(super) op: Op,
    /// For schedules, faults and holds: `op` itself, or [`Op::Recheck`].
    pub(super) counts_as: Op,
    pub(super) injection: Option<Injection>,
}

impl Machine {
    /// The start of every call to the disk or to name lookup: others may move first, a hold may park it, and a fault
    /// may strike. Delays are served here; any other fault is left to the caller.
    pub(super) async fn approach(&self, op: Op, target: &Arc<str>, length: usize) -> ClearedCall {
        let counts_as = self.world.lock().rechecks.entry(self.session).or_default().count_as(op);
        let injection = if counts_as == Op::Recheck {
            self.meet_faults(counts_as, target, 0).await
        } else {
            futures_lite::future::yield_now().await;
            self.meet_faults(op, target, length).await
        };
        ClearedCall { op, counts_as, injection }
    }

    async fn meet_faults(&self, op: Op, target: &Arc<str>, length: usize) -> Option<Injection> {
        let call = PortCall { op, target, session: &self.name, length };
        let parked = |delay| Event::World(WorldEvent::Parked { op, target: target.clone(), delay });
        let ticket = self.world.lock().faults.park(&call);
        if let Some(ticket) = ticket {
            self.world.observe(parked(None));
            self.world.lock().show_traps();
            let released =
                |context: &mut std::task::Context<'_>| self.world.lock().faults.is_released(ticket, context.waker());
            poll_fn(|context| if released(context) { Poll::Ready(()) } else { Poll::Pending }).await;
        }
        let injection = {
            let state = &mut *self.world.lock();
            let injection = state.faults.fault(&call, || state.chooser.fault(&call));
            state.show_traps();
            injection
        };
        let Some(Injection::Delay(delay)) = injection else { return injection };
        self.world.observe(parked(Some(delay)));
        self.world.sleep_until(self.now() + delay).await;
        None
    }
}

impl Clock for Machine {
    fn now(&self) -> Duration {
        self.world.lock().clock.now()
    }

    fn sleep_until(&self, deadline: Duration) -> BoxFuture<'_, ()> {
        Box::pin(self.world.sleep_until(deadline))
    }
}

impl Net for Machine {
    fn lookup<'a>(&'a self, name: &'a Host) -> IoFuture<'a, Vec<IpAddr>> {
        Box::pin(async move {
            self.world.observe_of_request(RequestEvent::LookingUp);
            let target = name.as_str().into();
            let injection = self.approach(Op::Lookup, &target, 0).await.injection;
            let mut state = self.world.lock();
            let (result, found) = match (injection, state.addresses.get(name)) {
                (Some(Injection::Fail(errno)), _) => {
                    (PortResult::Failed(errno.code()), Err(io::Error::from_raw_os_error(errno.code())))
                }
                (_, Some(addresses)) => (PortResult::Unusual, Ok(addresses.clone())),
                (_, None) => (PortResult::Done, Ok(vec![Dns::USUAL_ADDRESS])),
            };
            state.observe(Event::World(WorldEvent::Port { op: Op::Lookup, target, result }));
            found
        })
    }
}

impl Spawn for Machine {
    fn spawn(&self, _name: &'static str, task: BoxFuture<'static, ()>) {
        let mut state = self.world.lock();
        let request = state.actor.request().expect("the engine starts tasks for requests only");
        state.observe(Event::Request(request, RequestEvent::CommitBegan));
        state.spawned.push((Actor::Commit(request), self.session, task));
    }
}

impl Ids for Machine {
    fn fresh(&self) -> u128 {
        let WorldState { ids, .. } = &mut *self.world.lock();
        *ids += 1;
        *ids
    }
}

impl Reviewer for Machine {
    fn hook<'a>(&'a self, review: &'a Review) -> BoxFuture<'a, Option<HookVerdict>> {
        Box::pin(async move {
            if !self.world.lock().reviewers.hooks {
                return None;
            }
            self.world.ask(Asked::Hook, review).await.map(|answer| match answer {
                Answer::Denied(message) => HookVerdict::Deny(message),
                Answer::Once => HookVerdict::Allow,
                other => unreachable!("a hook cannot answer {other:?}"),
            })
        })
    }

    fn guardian<'a>(&'a self, review: &'a Review) -> BoxFuture<'a, Answer> {
        Box::pin(async move { self.world.ask(Asked::Guardian, review).await.expect("only hooks pass") })
    }

    fn user<'a>(&'a self, review: &'a Review) -> BoxFuture<'a, Answer> {
        Box::pin(async move { self.world.ask(Asked::User, review).await.expect("only hooks pass") })
    }
}

impl EventSink for Machine {
    fn emit(&self, event: EngineEvent) {
        let of_session = |event| self.world.observe(Event::Session(self.session, event));
        let of_request = |event| self.world.observe_of_request(event);
        let assign = |role, generation| of_request(RequestEvent::RoleAssigned { role, generation });
        let report = |report| of_request(RequestEvent::Reported { report });
        if let EngineEvent::Owner { request, .. }
        | EngineEvent::Waiter { request, .. }
        | EngineEvent::Queued { request, .. }
        | EngineEvent::CommitEnded { request, .. }
        | EngineEvent::Reviewed { request, .. }
        | EngineEvent::Blocked { request, .. }
        | EngineEvent::TurnInterrupted { request, .. } = event
        {
            self.world.lock().identify(self.session, request);
        }
        match event {
            EngineEvent::Owner { generation, .. } => assign(Role::Owner, generation.number()),
            EngineEvent::Waiter { generation, .. } => assign(Role::Waiter, generation.number()),
            EngineEvent::Queued { .. } => of_request(RequestEvent::Queued),
            EngineEvent::CommitEnded { outcome, rule, .. } => {
                report(Report::CommitEnded { rule: events::rule(rule) });
                of_request(RequestEvent::Save { outcome: events::commit_outcome(outcome), rule: None });
            }
            EngineEvent::Warning(text) => of_session(SessionEvent::Warning { text }),
            EngineEvent::Notice(text) => of_session(SessionEvent::Notice { text }),
            EngineEvent::Reviewed { by, answer, tool, .. } => {
                report(Report::Reviewed { by: reviewer(by), with: word_for(&answer), tool })
            }
            EngineEvent::Blocked { refusal, target, .. } => report(events::blocked(refusal, &target)),
            EngineEvent::TurnInterrupted { .. } => report(Report::TurnInterrupted),
            // The proxy's own events come through its network interface.
            _ => {}
        }
    }
}
