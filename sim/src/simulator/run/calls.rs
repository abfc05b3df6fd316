//! Tool calls, with a stand-in for each call's process that watches its cancel flag.

use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use permitsim_engine::network::{self, CallId, CallSpec};
use permitsim_engine::ports::BoxFuture;

use super::Run;
use super::tasks::{Body, Done};
use crate::scenario;
use crate::simulator::history::{Actor, CallNo, Observation, SessionNo};
use crate::simulator::world::World;

pub(super) struct Registered {
    /// Still known once the call is gone, so that a straggling request can carry it.
    pub(super) id: CallId,
    pub(super) handle: Option<network::Call>,
    watch: Option<BoxFuture<'static, ()>>,
}

impl Registered {
    pub(super) fn release(&mut self) {
        (self.handle, self.watch) = (None, None);
    }
}

/// Logs the cancellation as it happens, and so under the name of whoever caused it.
struct Process {
    world: World,
    call: CallNo,
}

impl Wake for Process {
    fn wake(self: Arc<Self>) {
        self.world.observe(Observation::Cancelled { call: self.call });
    }
}

impl Run<'_> {
    pub(super) fn register(&mut self, session: SessionNo, step: &scenario::Call) -> Result<(), String> {
        let mut spec = CallSpec::default();
        spec.tool = step.tool.clone().unwrap_or_else(|| "exec_command".to_owned());
        spec.command = step.command.clone().unwrap_or_default();
        (spec.environment, spec.profile) = (step.environment.clone(), step.profile);
        let handle = self.handle(session).expect("calls are made in sessions that are up").register_call(spec);
        let handle = handle.map_err(|error| error.to_string())?;

        let call = CallNo::next_in(&self.calls);
        let mut watch: BoxFuture<'static, ()> = Box::pin(handle.cancelled());
        let process = Waker::from(Arc::new(Process { world: self.world.clone(), call }));
        if watch.as_mut().poll(&mut Context::from_waker(&process)).is_ready() {
            return Err("the engine cancelled the call before it began".to_owned());
        }
        let turn = self.ledger.sessions[session].active_turn().ok_or("the engine registered a call outside a turn")?;
        let environment = step.environment.clone().unwrap_or_else(|| turn.environments[0].0.clone());
        let of_turn = turn.environments.iter().find(|(id, _)| *id == environment).map(|(_, profile)| *profile);
        self.calls.push(Registered { id: handle.id(), handle: Some(handle), watch: Some(watch) });
        self.call_named.insert(step.id.clone(), call);
        self.ledger.names.calls.push(step.id.value.clone());
        self.sessions[session].calls.push(call);
        self.observe(Observation::Registered { call, session, environment, profile: step.profile.or(of_turn) });
        Ok(())
    }

    /// Each finish works on a clone of its own, as a deferred one does.
    pub(super) fn finish(&mut self, call: CallNo, after_exit: bool) {
        let handle = self.calls[call].handle.clone().expect("only calls that are in hand are finished");
        let body = Body::of(async move {
            Done::Finished(if after_exit { handle.finish_after_exit().await } else { handle.finish() })
        });
        self.launch(Actor::Finish(call), self.ledger.calls[call].session, body);
    }

    /// Drops every handle to the call, those of waiting finishers too.
    pub(super) fn discard(&mut self, call: CallNo) {
        let finishers = self.executor.alive().filter(|(_, task)| task.actor == Actor::Finish(call));
        for task in finishers.map(|(number, _)| number).collect::<Vec<_>>() {
            drop(self.executor.remove(task));
        }
        self.calls[call].handle = None;
        self.observe(Observation::Discarded { call });
    }
}
