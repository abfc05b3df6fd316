//! The run's tasks: whose each is, and how it ends.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use permitsim_checker::history::{Actor, RequestNo, Response, SessionNo};
use permitsim_engine::command::Permit;
use permitsim_engine::network::Admission;
use permitsim_engine::permissions::Profile;
use permitsim_engine::ports::BoxFuture;
use permitsim_engine::{Rejection, Session, StartError};

use crate::helpers::watchdog::Heartbeat;
use crate::simulator::events;
use crate::simulator::world::{Executor, TaskNo};

/// Far more than any step needs: waking 100,000 waiters takes a fifth of it.
pub(super) const MOST_POLLS: u64 = 1_000_000;

pub(super) struct Tasks {
    pub(super) executor: Executor<Task>,
    /// Of the requests that come from no client.
    of_requests: BTreeMap<RequestNo, TaskNo>,
    /// Since the step began.
    polls: u64,
    heartbeat: Arc<Heartbeat>,
}

pub(super) struct Task {
    pub(super) actor: Actor,
    pub(super) session: SessionNo,
    pub(super) work: Work,
}

pub(super) enum Work {
    /// Kept as it is, so that it can be told why it is dropped.
    Admission(Admission),
    Other(BoxFuture<'static, TaskResult>),
}

pub(super) enum TaskResult {
    Verdict(Response),
    Permitted(Box<Permit>),
    /// A task that the engine started has ended.
    Spawned,
    Started(Result<Session, StartError>),
    Refreshed(Profile),
    Finished(Result<(), Rejection>),
}

impl Tasks {
    pub(super) fn new(heartbeat: Arc<Heartbeat>) -> Self {
        Self { executor: Executor::new(), of_requests: BTreeMap::new(), polls: 0, heartbeat }
    }

    pub(super) fn spawn(&mut self, task: Task) -> TaskNo {
        let actor = task.actor;
        let number = self.executor.spawn(task);
        if let Actor::Request(request) = actor {
            self.of_requests.insert(request, number);
        }
        number
    }

    pub(super) fn take_request(&mut self, request: RequestNo) -> Option<Task> {
        self.executor.remove(self.of_requests.remove(&request)?)
    }

    pub(super) fn drop_all(&mut self, is_doomed: impl Fn(&Task) -> bool) {
        let doomed = self.executor.alive().filter(|(_, task)| is_doomed(task));
        for task in doomed.map(|(number, _)| number).collect::<Vec<_>>() {
            drop(self.executor.remove(task));
        }
    }

    pub(super) fn begin_step(&mut self) {
        self.polls = 0;
        self.heartbeat.beat();
    }

    /// Counts a poll, and says whether the step may have another.
    pub(super) fn may_poll(&mut self) -> bool {
        self.polls += 1;
        self.heartbeat.beat();
        self.polls <= MOST_POLLS
    }
}

impl Work {
    pub(super) fn of(work: impl Future<Output = TaskResult> + Send + 'static) -> Self {
        Self::Other(Box::pin(work))
    }
}

impl Future for Task {
    type Output = TaskResult;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<TaskResult> {
        match &mut self.work {
            Work::Admission(admission) => {
                Pin::new(admission).poll(context).map(|verdict| TaskResult::Verdict(events::host_verdict(verdict)))
            }
            Work::Other(work) => work.as_mut().poll(context),
        }
    }
}
