//! Tool calls, with a stand-in for each call's process that watches its cancel flag.

use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use permitsim_checker::history::{CallEvent, CallNo, Event, SessionNo};
use permitsim_engine::network::{self, CallId, CallSpec};
use permitsim_engine::ports::BoxFuture;

use super::sessions::Sessions;
use super::tasks::{TaskResult, Work};
use crate::scenario::{self, for_checker};
use crate::simulator::world::World;

#[derive(Default)]
pub(super) struct Calls {
    all: Vec<Registered>,
    /// By session, so that a crash need not search for them.
    of_sessions: std::collections::BTreeMap<SessionNo, Vec<CallNo>>,
}

struct Registered {
    /// Still known once the call is gone, so that a straggling request can carry it.
    id: CallId,
    handle: Option<network::Call>,
    watch: Option<BoxFuture<'static, ()>>,
}

/// Logs the cancellation as it happens, and so under the name of whoever caused it.
struct Process {
    world: World,
    call: CallNo,
}

impl Wake for Process {
    fn wake(self: Arc<Self>) {
        self.world.observe(Event::Call(self.call, CallEvent::Cancel));
    }
}

impl Calls {
    pub(super) fn id(&self, call: CallNo) -> CallId {
        self.all[call].id
    }

    /// `None` once it is discarded, or its session has crashed.
    pub(super) fn handle(&self, call: CallNo) -> Option<&network::Call> {
        self.all[call].handle.as_ref()
    }

    pub(super) fn register(
        &mut self,
        step: &scenario::Call,
        session: SessionNo,
        sessions: &Sessions<'_>,
        world: &World,
    ) -> Result<(), String> {
        let mut spec = CallSpec::default();
        spec.tool = step.tool.clone().unwrap_or_else(|| "exec_command".to_owned());
        spec.command = step.command.clone().unwrap_or_default();
        (spec.environment, spec.profile) = (step.environment.clone(), step.profile);
        let runs = CallEvent::Runs { tool: spec.tool.clone(), command: spec.command.clone() };
        let handle = sessions.handle(session).expect("calls are made in sessions that are up").register_call(spec);
        let handle = handle.map_err(|error| error.to_string())?;

        let call = CallNo::next_in(&self.all);
        let mut watch: BoxFuture<'static, ()> = Box::pin(handle.cancelled());
        let process = Waker::from(Arc::new(Process { world: world.clone(), call }));
        if watch.as_mut().poll(&mut Context::from_waker(&process)).is_ready() {
            return Err("the engine cancelled the call before it began".to_owned());
        }
        self.all.push(Registered { id: handle.id(), handle: Some(handle), watch: Some(watch) });
        self.of_sessions.entry(session).or_default().push(call);

        let turn = sessions.get(session).turn.as_ref().expect("a session that is up has begun a turn");
        let environment = step.environment.as_ref().unwrap_or_else(|| &turn.environments[0].0);
        let of_turn = turn.environments.iter().find(|(id, _)| id == environment).map(|(_, profile)| *profile);
        let (environment, profile) =
            (for_checker::environment(environment), step.profile.or(of_turn).map(for_checker::profile));
        world.observe(Event::CallBegan { call, name: step.id.value.clone(), session, environment, profile });
        world.observe(Event::Call(call, runs));
        Ok(())
    }

    /// Each finish works on a clone of its own, as a deferred one does.
    pub(super) fn finisher(&self, call: CallNo, after_exit: bool) -> Work {
        let handle = self.handle(call).expect("only calls that are in hand are finished").clone();
        Work::of(async move {
            TaskResult::Finished(if after_exit { handle.finish_after_exit().await } else { handle.finish() })
        })
    }

    pub(super) fn discard(&mut self, call: CallNo) {
        self.all[call].handle = None;
    }

    pub(super) fn release_all_of(&mut self, session: SessionNo) {
        for call in self.of_sessions.remove(&session).into_iter().flatten() {
            let call = &mut self.all[call];
            (call.handle, call.watch) = (None, None);
        }
    }
}
