//! The steps of a workload that answer.

use permitsim_checker::history::RequestNo;
use permitsim_engine::review::Asked;

use super::swarm::Kind;
use super::{Workload, request_name};
use crate::scenario::{Reply, Step, With};
use crate::search::grammar::hosts;
use crate::simulator::run::Run;

impl Workload {
    pub(super) fn answer(&mut self, kind: Kind, run: &Run<'_>) -> Option<Step> {
        let (request, by) = match kind {
            Kind::LateAnswer => (self.dice.any((0..run.state().requests.len() as u32).map(RequestNo))?, Asked::User),
            _ => run.reviews().pick(|count| self.dice.below(count))?,
        };
        Some(self.reply(kind, request, by, run))
    }

    pub(super) fn reply(&mut self, kind: Kind, request: RequestNo, by: Asked, run: &Run<'_>) -> Step {
        let with = match by {
            Asked::Hook => *self.dice.pick(&[With::Pass, With::Pass, With::Pass, With::AllowOnce, With::Deny]),
            _ => self.swarm.answers.draw(&mut self.dice).unwrap_or(With::AllowAlways),
        };
        let mut reply = Reply { late: kind == Kind::LateAnswer, ..self.reply_with(with, request, run) };
        if kind == Kind::UnproposedAnswer && self.may_save {
            self.name_another_rule(&mut reply, request, run);
        }
        if reply.with == With::Deny && self.dice.one_in(2) {
            // A call is told no more than 3,600 bytes.
            let padding = "é".repeat(if self.dice.one_in(20) { *self.dice.pick(&[1700, 2500]) } else { 0 });
            reply.text = Some(format!("no, {padding}says reviewer {}", self.dice.below(10)));
        }
        Step::Answer(Box::new(reply))
    }

    pub(super) fn reply_with(&mut self, with: With, request: RequestNo, run: &Run<'_>) -> Reply {
        let saves = matches!(with, With::AllowAlways | With::DenyAlways);
        let with = if saves && !self.may_save { With::AllowForSession } else { with };
        if let Some(place) = self.place_of(request, run).filter(|_| saves || with == With::AllowForSession) {
            self.answered.push(place);
            if let (Step::Request(request), false) = (&self.asked[place].0, self.dice.one_in(4)) {
                self.words.retire(request.host.for_checker.as_str(), &mut self.dice);
            }
        }
        Reply::new(request_name(request, run), with)
    }

    /// One that is near to what the prompt proposed, and may be that very one.
    fn name_another_rule(&mut self, reply: &mut Reply, request: RequestNo, run: &Run<'_>) {
        let asked = self.place_of(request, run).map(|place| &self.asked[place].0);
        let (own_words, own_host) = match asked {
            Some(Step::Command(command)) => (self.dice.any(command.spells.iter().flatten()).cloned(), None),
            Some(Step::Request(request)) => (None, Some(request.host.for_checker.clone())),
            _ => (None, None),
        };
        if self.dice.one_in(if own_host.is_some() { 3 } else { 1 }) && !self.dice.one_in(6) {
            let mut words = own_words.unwrap_or_else(|| self.words.command(&mut self.dice).words);
            match self.dice.below(4) {
                0 => words.push("x".to_owned()),
                _ => words.truncate(1 + self.dice.below(words.len())),
            }
            (reply.with, reply.prefix) = (With::AllowAlways, Some(words));
            return;
        }
        reply.with = *self.dice.pick(&[With::AllowAlways, With::DenyAlways]);
        reply.host = Some(match (own_host, self.dice.below(3)) {
            (Some(host), 0) => hosts::look_alike(&mut self.dice, host.as_str()).into(),
            (Some(host), 1) => hosts::spelling(&mut self.dice, host.as_str()).into(),
            _ => self.words.host(&mut self.dice),
        });
    }
}
