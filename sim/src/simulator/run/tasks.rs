//! The run's tasks: starting them, polling them, and logging how they end.

use std::pin::Pin;
use std::task::{Context, Poll};

use permitsim_engine::command::Permit;
use permitsim_engine::network::Admission;
use permitsim_engine::permissions::Profile;
use permitsim_engine::ports::BoxFuture;
use permitsim_engine::{Rejection, Session, StartError};

use super::Run;
use crate::simulator::history::{Actor, Departure, Got, Observation, RequestNo, SessionNo};
use crate::simulator::world::TaskNo;

/// Far more than any step needs: waking 100,000 waiters takes a fifth of it.
const MOST_POLLS: u64 = 1_000_000;

pub(super) struct Task {
    pub(super) actor: Actor,
    pub(super) session: SessionNo,
    body: Body,
}

pub(super) enum Body {
    /// Kept as it is, so that it can be told why it is dropped.
    Admission(Admission),
    Other(BoxFuture<'static, Done>),
}

pub(super) enum Done {
    Got(Got),
    Permitted(Box<Permit>),
    /// A task that the engine started has ended.
    Spawned,
    Started(Result<Session, StartError>),
    Refreshed(Profile),
    Finished(Result<(), Rejection>),
}

impl Body {
    pub(super) fn of(work: impl Future<Output = Done> + Send + 'static) -> Self {
        Self::Other(Box::pin(work))
    }
}

impl Future for Task {
    type Output = Done;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Done> {
        match &mut self.body {
            Body::Admission(admission) => Pin::new(admission).poll(context).map(|verdict| Done::Got(verdict.into())),
            Body::Other(work) => work.as_mut().poll(context),
        }
    }
}

impl Run<'_> {
    /// Starts a task and runs it to its first suspension point, so that it meets the world as its step left it.
    pub(super) fn launch(&mut self, actor: Actor, session: SessionNo, body: Body) {
        let task = self.executor.spawn(Task { actor, session, body });
        if let Actor::Request(_) = actor {
            self.request_tasks.push(task);
        }
        self.poll(task);
    }

    /// Runs until nothing can move. The network moves only when no task is ready.
    pub(super) fn settle(&mut self) {
        if self.executor.first_ready().is_some() {
            self.on_host(Self::run_tasks);
        }
        while self.network_can_move() && self.record.failure.is_none() {
            self.move_network(Self::run_tasks);
        }
    }

    /// Runs the ready tasks, in the order in which they became so, until there is none.
    pub(super) fn run_tasks(&mut self) {
        while let Some(task) = self.executor.first_ready().filter(|_| self.record.failure.is_none()) {
            self.poll(task);
        }
    }

    pub(super) fn poll(&mut self, task: TaskNo) {
        let &Task { actor, session, .. } = self.executor.get(task).expect("only live tasks are polled");
        self.polls += 1;
        self.heartbeat.beat();
        if self.polls > MOST_POLLS {
            let name = self.ledger.names.of(actor);
            self.record.failure =
                Some(format!("stuck: task {name} is still busy after {MOST_POLLS} turns in one step"));
            return;
        }
        if !self.stirred.contains(&session) {
            self.stirred.push(session);
        }
        self.act_as(actor, |run| {
            let polled =
                if let Actor::Connection(_) = actor { run.poll_connection(task) } else { run.executor.poll(task) };
            if let Poll::Ready(done) = polled {
                run.conclude(actor, session, done);
            }
        });
    }

    pub(super) fn abandon(&mut self, request: RequestNo, how: Departure) {
        let task = self.executor.remove(self.request_tasks[request]).expect("only live requests are dropped");
        self.act_as(task.actor, |run| {
            run.world.observe(Observation::Abandoned { request, how });
            match (task.body, how) {
                (Body::Admission(admission), Departure::Disconnected) => admission.disconnect(),
                (Body::Admission(admission), Departure::Withdrawn) => admission.withdraw(),
                (body, _) => drop(body),
            }
        });
    }

    /// Runs engine code on somebody's behalf, then takes up the tasks that it started and reads what it did.
    fn act_as(&mut self, actor: Actor, act: impl FnOnce(&mut Self)) {
        self.world.lock().actor = actor;
        act(self);
        let (spawned, logged) = {
            let mut state = self.world.lock();
            if state.log.is_empty() && matches!(actor, Actor::Commit(_) | Actor::Refresh(_)) {
                state.observe(Observation::Moved);
            }
            state.actor = Actor::Scenario;
            (std::mem::take(&mut state.spawned), !state.log.is_empty())
        };
        for (actor, session, work) in spawned {
            let body = Body::of(async {
                work.await;
                Done::Spawned
            });
            self.executor.spawn(Task { actor, session, body });
        }
        if logged {
            self.read_log();
        }
    }

    fn conclude(&mut self, actor: Actor, session: SessionNo, done: Done) {
        let what = match (done, actor) {
            (Done::Got(got), Actor::Request(request)) => Observation::Delivered { request, got },
            (Done::Permitted(permit), Actor::Request(request)) => {
                let got = Got::Runs { sandboxed: permit.is_sandboxed() };
                self.permits.insert(request, permit);
                Observation::Delivered { request, got }
            }
            (Done::Spawned, Actor::Commit(request)) => Observation::CommitEnded { request },
            (Done::Spawned, Actor::Listener(_) | Actor::Connection(_)) => return,
            (Done::Refreshed(profile), _) => Observation::Refreshed { session, profile },
            (Done::Finished(result), Actor::Finish(call)) => {
                Observation::Finished { call, rejection: result.err().map(|rejection| rejection.to_string()) }
            }
            (Done::Started(result), _) => return self.conclude_start(session, result),
            _ => unreachable!("a task ended with another kind's result"),
        };
        self.world.observe(what);
    }
}
