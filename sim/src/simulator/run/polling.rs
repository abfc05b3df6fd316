//! Moving a run's tasks, its network and its clock, and logging how tasks end.

use std::task::Poll;
use std::time::Duration;

use permitsim_checker::history::{
    Actor, CallEvent, Departure, Event, RequestEvent, RequestNo, SessionEvent, SessionNo, WorldEvent,
};

use super::Run;
use super::tasks::{MOST_POLLS, Task, TaskResult, Work};
use crate::scenario::for_checker;
use crate::simulator::events;
use crate::simulator::world::TaskNo;
use crate::simulator::world::net::{Hosts, Side};

impl Run<'_> {
    /// Starts a task and runs it to its first suspension point, so that it meets the world as its step left it.
    pub(super) fn launch(&mut self, actor: Actor, session: SessionNo, work: Work) {
        let task = self.tasks.spawn(Task { actor, session, work });
        self.poll(task);
    }

    /// Runs until nothing can move. The network moves only when no task is ready.
    pub(super) fn settle(&mut self) {
        if self.tasks.executor.first_ready().is_some() {
            self.on_host(Self::run_tasks);
        }
        while self.network_can_move() && !self.has_failed() {
            self.move_network(Self::run_tasks);
        }
    }

    /// Runs the ready tasks, in the order in which they became so, until there is none.
    pub(super) fn run_tasks(&mut self) {
        while let Some(task) = self.tasks.executor.first_ready().filter(|_| !self.has_failed()) {
            self.poll(task);
        }
    }

    pub(super) fn poll(&mut self, task: TaskNo) {
        let &Task { actor, session, .. } = self.tasks.executor.get(task).expect("only live tasks are polled");
        if !self.tasks.may_poll() {
            let name = self.state().names.of(actor);
            self.journal.record.failure =
                Some(format!("stuck: task {name} is still busy after {MOST_POLLS} turns in one step"));
            return;
        }
        self.sessions.stir(session);
        self.act_as(actor, |run| {
            if let Poll::Ready(result) = run.tasks.executor.poll(task) {
                run.conclude(actor, session, result);
            }
        });
    }

    pub(super) fn abandon(&mut self, request: RequestNo, how: Departure) {
        let task = self.tasks.take_request(request).expect("only live requests are dropped");
        self.sessions.stir(task.session);
        self.act_as(task.actor, |run| {
            run.world.observe(Event::Request(request, RequestEvent::Drop { how }));
            match (task.work, how) {
                (Work::Admission(admission), Departure::Disconnected) => admission.disconnect(),
                (Work::Admission(admission), Departure::Withdrawn) => admission.withdraw(),
                (work, _) => drop(work),
            }
        });
    }

    /// Runs engine code on somebody's behalf, then takes up the tasks that it started and reads what it did.
    fn act_as(&mut self, actor: Actor, act: impl FnOnce(&mut Self)) {
        self.world.lock().actor = actor;
        act(self);
        let (spawned, logged) = {
            let mut world = self.world.lock();
            if world.log.is_empty() && matches!(actor, Actor::Commit(_) | Actor::Refresh(_)) {
                world.observe(Event::World(WorldEvent::Moved));
            }
            world.actor = Actor::Scenario;
            (std::mem::take(&mut world.spawned), !world.log.is_empty())
        };
        for (actor, session, work) in spawned {
            let work = Work::of(async {
                work.await;
                TaskResult::Spawned
            });
            self.tasks.spawn(Task { actor, session, work });
        }
        if logged {
            self.journal.read_log();
        }
    }

    fn conclude(&mut self, actor: Actor, session: SessionNo, result: TaskResult) {
        let event = match (result, actor) {
            (TaskResult::Verdict(response), Actor::Request(request)) => {
                Event::Request(request, RequestEvent::Verdict(response))
            }
            (TaskResult::Permitted(permit), Actor::Request(request)) => {
                let response = events::permitted(Some(permit.is_sandboxed()));
                self.commands.keep(request, permit);
                Event::Request(request, RequestEvent::Verdict(response))
            }
            (TaskResult::Spawned, Actor::Commit(request)) => Event::Request(request, RequestEvent::CommitEnded),
            (TaskResult::Spawned, Actor::Listener(_) | Actor::Connection(_)) => return,
            (TaskResult::Refreshed(profile), _) => {
                Event::Session(session, SessionEvent::Refresh { profile: for_checker::profile(profile) })
            }
            (TaskResult::Finished(result), Actor::Finish(call)) => {
                let host = result.as_ref().err().and_then(|rejection| rejection.host()).map(events::host);
                Event::Call(call, CallEvent::Finish { rejection: result.err().map(|it| it.to_string()), host })
            }
            (TaskResult::Started(result), _) => {
                if let (Some(turmoil), Ok(handle)) = (&mut self.turmoil, &result) {
                    turmoil.start_proxy(session, handle);
                }
                return self.sessions.conclude_start(session, result);
            }
            _ => unreachable!("a task ended with another kind's result"),
        };
        self.world.observe(event);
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
        let Some(deadline) = self.next_timer().filter(|deadline| *deadline <= limit && !self.has_failed()) else {
            return false;
        };
        self.world.lock().clock.advance_to(deadline);
        self.settle();
        true
    }

    /// Does something that may touch a socket: on turmoil, in a tick of the sessions' host.
    pub(super) fn on_host(&mut self, job: impl FnOnce(&mut Self)) {
        match self.turmoil.as_mut().and_then(|turmoil| turmoil.hosts.take()) {
            Some(hosts) => self.tick(hosts, &[Side::Sessions], job),
            None => job(self),
        }
    }

    pub(super) fn network_can_move(&self) -> bool {
        self.turmoil.as_ref().is_some_and(|turmoil| turmoil.network.can_move())
    }

    /// Delivers what is due, and lets the clients and origins act. `then` follows on the sessions' host.
    pub(super) fn move_network(&mut self, then: impl FnOnce(&mut Self)) {
        let turmoil = self.turmoil();
        let hosts = turmoil.hosts.take().expect("the network moves between ticks");
        turmoil.network.deliver(&hosts);
        self.tick(hosts, &Side::ALL, |run| {
            run.journal.read_log();
            then(run);
        });
    }

    #[inline(never)]
    fn tick(&mut self, mut hosts: Hosts, sides: &[Side], job: impl FnOnce(&mut Self)) {
        let mut job = Some(job);
        hosts.tick(sides, |side| match side {
            Side::Sessions => job.take().expect("a host has one turn in a tick")(self),
            peers => self.turmoil().network.run_peers(peers),
        });
        let turmoil = self.turmoil();
        turmoil.network.catch_up(&hosts);
        turmoil.hosts = Some(hosts);
    }

    pub(super) fn turmoil(&mut self) -> &mut super::turmoil::Turmoil {
        self.turmoil.as_mut().expect("only a run on turmoil has clients and links")
    }
}
