//! A race, live: its steps follow each other in a seeded order, after seeded delays, without waiting for the target.

use std::time::{Duration, Instant};

use super::{Driver, Progress};
use crate::live::Seen;
use crate::scenario::schedule::{member_names, split_count};
use crate::scenario::{Race, Step};

/// In microseconds. A save takes Codex a millisecond or two.
const DELAYS: [u64; 8] = [0, 0, 100, 300, 1000, 2000, 4000, 10_000];

impl Driver<'_> {
    pub(super) fn run_race(&mut self, race: &Race) {
        let first = self.step + 1;
        self.seen.push(Seen::Step(self.step));
        let mut waiting: Vec<_> = (first..first + race.steps.len()).collect();
        if let Some(schedule) = &race.schedule {
            let names = member_names(&race.steps);
            let turn = |member: &usize| schedule.iter().position(|entry| split_count(entry).0 == names[member - first]);
            waiting.sort_by_key(|member| turn(member).unwrap_or(usize::MAX));
            let what =
                "no schedule can be kept live: the steps come in its order, and the target's own moves as they will";
            self.has_left_a_schedule = true;
            self.seen.push(Seen::Warning { step: self.step, what: what.to_owned() });
        }
        self.announce_requests(&waiting);
        let mut is_settled = true;
        while !waiting.is_empty() && self.progress == Progress::Going {
            let ready: Vec<_> = waiting.iter().copied().filter(|it| self.obstacle(self.steps[*it]).is_none()).collect();
            let choice = if race.schedule.is_some() { 0 } else { Self::draw(&mut self.dice, ready.len().max(1)) };
            match ready.get(choice) {
                None if is_settled => break,
                Some(&member) if is_settled || !self.must_follow_a_rest(self.steps[member]) => {
                    waiting.retain(|other| *other != member);
                    // A step that finds its chance gone has simply lost.
                    drop(self.try_step(member));
                    let delay = DELAYS[Self::draw(&mut self.dice, DELAYS.len())];
                    self.listen_until(Instant::now() + Duration::from_micros(delay));
                    is_settled = matches!(self.steps[member].value, Step::Patch(_));
                    if is_settled {
                        self.settle();
                    }
                }
                _ => {
                    self.settle();
                    is_settled = true;
                }
            }
        }
        for member in waiting {
            let why = self.obstacle(self.steps[member]).unwrap_or_default().to_owned();
            self.seen.push(Seen::Untaken { step: member, why });
        }
        for request in self.requests.iter_mut().filter(|request| !request.is_sent) {
            request.doom = Some(super::requests::End::Dropped(Default::default()));
        }
        self.settle();
        self.seen.push(Seen::RaceOver);
    }

    /// The target may see a request before an answer that was sent just ahead of it. The checker takes a request to be
    /// decided at any moment after it is noted, so all of a race's are noted first.
    fn announce_requests(&mut self, members: &[usize]) {
        let restarts = |member: &usize| matches!(self.steps[*member].value, Step::Start(_) | Step::Restart(_));
        for &member in members.iter().filter(|_| !members.iter().any(restarts)).collect::<Vec<_>>() {
            let step = self.steps[member];
            if let (Step::Request(request), Some(session), None) =
                (&step.value, self.session_of(step), self.obstacle(step))
            {
                self.step = member;
                // If this fails, it does so again when its turn comes.
                drop(self.prepare_request(request, session));
            }
        }
    }

    /// So it is with a request that was not announced, with one whose prompt could not be told from another's, and with a
    /// patch, which could overwrite another before that is seen.
    fn must_follow_a_rest(&self, step: &Step) -> bool {
        let Step::Request(step) = step else { return matches!(step, Step::Patch(_)) };
        self.request_named(&step.id).is_none_or(|own| {
            let mut unprompted =
                self.requests.iter().filter(|it| it.is_sent && it.end.is_none() && it.prompt.is_none());
            unprompted.any(|other| other.shares_its_key_with(&self.requests[own]))
        })
    }
}
