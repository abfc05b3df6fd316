//! The end of every run: faults stop, reviews are declined, time runs out and calls finish. Nothing should be left.

use std::time::Duration;

use permitsim_engine::review::Answer;

use super::Run;
use crate::simulator::history::{Actor, CallNo, Line, Observation, SessionNo};

impl Run<'_> {
    pub(super) fn wind_down(&mut self) {
        if self.record.failure.is_some() {
            return;
        }
        self.close_step();
        let unsprung = self.world.lock().faults.disarm();
        for (offset, kind, op) in unsprung {
            self.offset = Some(offset);
            self.mismatch(format!("this {kind} never fired: no `{op}` call met it"));
        }
        (self.offset, self.polls) = (None, 0);
        self.narrate(|| Line::WindDown);
        self.world.lock().faults.release(None);
        self.locks.clear();
        self.heal_links();
        self.settle();
        while self.record.failure.is_none() && (self.decline_reviews() || self.run_to_next_timer(Duration::MAX)) {}
        for call in (0..self.calls.len() as u32).map(CallNo) {
            if self.calls[call].handle.is_some() && self.ledger.calls[call].result.is_none() {
                self.on_host(|run| run.finish(call, false));
            }
        }
        self.rest();
        if self.record.failure.is_none() {
            let leftovers = self.leftovers();
            self.observe(Observation::End { leftovers });
        }
    }

    /// Says whether there were any.
    fn decline_reviews(&mut self) -> bool {
        let open = self.open_reviews();
        open.iter().for_each(|(request, _)| self.world.lock().reviewers.answer(*request, Some(Answer::declined())));
        self.settle();
        !open.is_empty()
    }

    fn leftovers(&self) -> Vec<String> {
        let names = &self.ledger.names;
        let wire = &self.ledger.wire;
        let stuck = self.executor.alive().filter(|(_, task)| match task.actor {
            Actor::Request(_) | Actor::Listener(_) => false,
            Actor::Connection(client) => !wire.may_have_lost(&wire.clients[client]),
            _ => true,
        });
        let mut leftovers: Vec<_> = stuck.map(|(_, task)| format!("task {} is stuck", names.of(task.actor))).collect();
        for session in (0..self.sessions.len() as u32).map(SessionNo) {
            let Some(left) = self.handle(session).map(|handle| handle.outstanding()) else { continue };
            for (count, what) in [(left.approvals, "pending approval"), (left.calls, "call"), (left.locks, "lock")] {
                if count > 0 {
                    leftovers.push(format!("session {} is left with {count} {what}(s)", names.sessions[session]));
                }
            }
        }
        let locked = self.world.lock().disk.locked_files();
        leftovers.extend(locked.iter().map(|file| format!("{file} is left locked")));
        leftovers
    }
}
