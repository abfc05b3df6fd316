//! Simulated time. It moves only when a scenario says so.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::World;

#[derive(Default)]
pub(crate) struct Timers {
    now: Duration,
    sleepers: BTreeMap<(Duration, u64), Waker>,
    created: u64,
}

impl Timers {
    pub(crate) fn now(&self) -> Duration {
        self.now
    }

    pub(crate) fn next_deadline(&self) -> Option<Duration> {
        self.sleepers.first_key_value().map(|((deadline, _), _)| *deadline)
    }

    pub(crate) fn advance_to(&mut self, time: Duration) {
        self.now = self.now.max(time);
        while let Some(due) = self.sleepers.first_entry().filter(|first| first.key().0 <= self.now) {
            due.remove().wake();
        }
    }
}

pub(super) struct Sleep<'a> {
    world: &'a World,
    deadline: Duration,
    number: Option<u64>,
}

impl World {
    pub(super) fn sleep_until(&self, deadline: Duration) -> Sleep<'_> {
        Sleep { world: self, deadline, number: None }
    }
}

impl Future for Sleep<'_> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let this = self.get_mut();
        let timers = &mut this.world.lock().clock;
        if timers.now >= this.deadline {
            return Poll::Ready(());
        }
        let number = *this.number.get_or_insert_with(|| {
            timers.created += 1;
            timers.created
        });
        timers.sleepers.insert((this.deadline, number), context.waker().clone());
        Poll::Pending
    }
}

impl Drop for Sleep<'_> {
    fn drop(&mut self) {
        if let Some(number) = self.number {
            self.world.lock().clock.sleepers.remove(&(self.deadline, number));
        }
    }
}
