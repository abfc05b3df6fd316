//! Waiting for the target. No wait has a deadline on the clock, so a slow machine only makes a run slow.
//!
//! The driver gives up on something only when every thread of the run has been asleep for a while, or when the target
//! has used far more processor time than any step takes.

use std::time::{Duration, Instant};

use nix::time::{clock_getcpuclockid, clock_gettime};

use super::requests::{Patience, Request};
use super::sessions::Phase;
use super::{Driver, Progress};
use crate::live::Seen;
use crate::live::rig::activity::{Activity, KernelWaits};

/// How long all may sleep while something is due. Codex's own pauses on the way to a verdict are below 300 ms.
const MOST_IDLE: Duration = Duration::from_secs(2);
/// Of processor time in one wait. A start takes less than a second.
const MOST_WORK: Duration = Duration::from_secs(20);
/// For a thread that is stuck in the kernel, which neither sleeps nor works.
const LONGEST_WAIT: Duration = Duration::from_secs(600);
/// Between looks at the threads: when only rest is awaited, and when something is due.
const SHORT_PAUSE: Duration = Duration::from_millis(3);
const LONG_PAUSE: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Until {
    Done,
    DoneAndAtRest,
}

impl Driver<'_> {
    /// Waits for all that the steps so far must lead to, and then for rest.
    pub(super) fn settle(&mut self) {
        if self.wait(Until::DoneAndAtRest, MOST_IDLE, |it| !it.is_anything_due()) {
            return;
        }
        for number in 0..self.requests.len() {
            if self.is_due(&self.requests[number]) && !self.take_over_prompt(number) {
                let patience = &mut self.requests[number].patience;
                *patience = if *patience == Patience::Fresh { Patience::RunOut } else { Patience::Hung };
            }
        }
        let is_loading = self.sessions.iter().any(|session| session.phase == Phase::Loading);
        if is_loading && !self.disk.keeps_somebody_waiting() {
            self.fail("it hangs in its start".to_owned());
        }
        self.give_up_on_calls();
    }

    /// Waits once more for the requests that have not ended. Says whether there were any.
    pub(super) fn give_a_last_chance(&mut self) -> bool {
        let overdue = self.requests.iter_mut().filter(|it| it.end.is_none() && it.patience == Patience::RunOut);
        let were_any = overdue.map(|request| request.patience = Patience::LastChance).count() > 0;
        if were_any {
            self.settle();
        }
        were_any && self.progress != Progress::Failed
    }

    /// Waits for a condition, but not for rest.
    pub(super) fn listen_while(&mut self, goes_on: impl Fn(&Self) -> bool) {
        self.wait(Until::Done, MOST_IDLE, |it| !goes_on(it));
    }

    /// Waits for a condition, and then for rest. It gives up sooner, for what may never come.
    pub(super) fn settle_until(&mut self, is_done: impl Fn(&Self) -> bool) {
        self.wait(Until::DoneAndAtRest, MOST_IDLE / 4, is_done);
    }

    pub(super) fn listen_until(&mut self, end: Instant) {
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            self.hear_within(left.min(LONG_PAUSE));
        }
    }

    fn hear_within(&mut self, time: Duration) -> bool {
        let input = self.inputs.recv_timeout(time).map(|input| self.hear(input));
        self.follow_disk();
        input.is_ok()
    }

    /// Says whether it was done.
    fn wait(&mut self, until: Until, most_idle: Duration, is_done: impl Fn(&Self) -> bool) -> bool {
        let (began, work_before, mut idle) = (Instant::now(), self.work_done(), Duration::ZERO);
        while self.progress != Progress::Failed {
            let pause = match (is_done(self), until) {
                (true, Until::Done) => return true,
                (true, Until::DoneAndAtRest) => SHORT_PAUSE,
                (false, _) => LONG_PAUSE,
            };
            if !self.hear_within(pause) && self.is_at_rest() {
                if until == Until::DoneAndAtRest && self.draw_conclusions() {
                    continue;
                }
                idle += pause;
                if is_done(self) || idle >= most_idle {
                    return is_done(self);
                }
            } else if began.elapsed() > MOST_WORK && self.work_done().saturating_sub(work_before) > MOST_WORK {
                self.fail(format!("it hangs: it has worked for {MOST_WORK:?} on one step, and does not come to rest"));
            } else if began.elapsed() > LONGEST_WAIT {
                self.fail(format!("it hangs: it has not come to rest in {LONGEST_WAIT:?}"));
            }
        }
        false
    }

    fn is_at_rest(&mut self) -> bool {
        let waits = if self.disk.keeps_somebody_waiting() { KernelWaits::MayLast } else { KernelWaits::AreWork };
        let first = Activity::now(waits);
        !first.is_at_work() && first == Activity::now(waits) && !self.hear_within(Duration::ZERO)
    }

    /// The processor time of all the sessions.
    fn work_done(&self) -> Duration {
        let times =
            self.sessions.iter().map(|session| clock_getcpuclockid(session.server.id()).and_then(clock_gettime));
        times.flatten().map(Duration::from).sum()
    }

    /// What follows from there being no more news. Says whether that sets anything going.
    fn draw_conclusions(&mut self) -> bool {
        self.look_for_effects();
        (0..self.requests.len()).for_each(|request| self.end_if_doomed(request));
        (0..self.sessions.len()).for_each(|session| self.settle_saves(session));
        for (number, request) in self.requests.iter().enumerate() {
            let is_stalled = self.awaits_the_target(request) && self.disk.is_busy_for(request.session);
            self.seen.extend((is_stalled && request.answer.is_none()).then_some(Seen::Stalled(number)));
        }
        self.finish_unused_calls()
    }

    fn is_anything_due(&self) -> bool {
        let is_up = |session: usize| self.sessions[session].phase == Phase::Up;
        // What is behind a parked call may be held up by it.
        !self.disk.keeps_somebody_waiting()
            && (self.sessions.iter().any(|session| session.is_changing())
                || self.calls.iter().any(|call| call.is_changing() && is_up(call.session))
                || self.requests.iter().any(|request| self.is_due(request)))
    }

    fn is_due(&self, request: &Request) -> bool {
        matches!(request.patience, Patience::Fresh | Patience::LastChance) && self.awaits_the_target(request)
    }

    /// Whether it has neither ended nor got a prompt to wait for, its own or another's.
    fn awaits_the_target(&self, request: &Request) -> bool {
        let mut asked = self.requests.iter().filter(|other| other.has_an_open_prompt());
        request.is_sent
            && request.end.is_none()
            && self.doom(request).is_none()
            && !asked.any(|other| std::ptr::eq(other, request) || other.shares_its_key_with(request))
    }
}
