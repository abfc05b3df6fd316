//! An episode about one new host, command or file. A few requests for it, which differ in one respect each, are made
//! again and again and get answers that last, while one kind of thing goes on around them.

use permitsim_engine::network::Protocol;
use permitsim_engine::review::Asked;

use super::swarm::Kind;
use super::{Plan, Workload, hold};
use crate::scenario::{CopyApprovals, HostName, InSession, Located, Name, Op, Refresh, Start, Step, With};
use crate::simulator::run::Run;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Backdrop {
    Wait(Op),
    Copies,
    Lifecycle,
    Anything,
}

impl Workload {
    /// Plans it. All its steps are drawn later.
    pub(super) fn plan_rivals(&mut self, kind: Kind, session: Name, run: &Run<'_>) -> Option<()> {
        let first = self.asked.len();
        self.step(kind, session.clone(), run)?;
        if let Step::Request(request) = &mut self.asked[first].0 {
            (request.host, request.call) = (HostName::new(&format!("h{first}.example")), None);
        }
        let op = *self.dice.pick(&[Op::Lookup, Op::Lookup, Op::Lock, Op::Write, Op::Rename]);
        let backdrops =
            [Backdrop::Wait(op), Backdrop::Wait(op), Backdrop::Copies, Backdrop::Lifecycle, Backdrop::Anything];
        let backdrop = *self.dice.pick(&backdrops);
        let mut parties = [session.clone(), session.clone()];
        if backdrop == Backdrop::Copies || self.dice.one_in(2) {
            parties[1] = Name::made(if session == Name::made("two") { "main" } else { "two" });
            let parent = (backdrop != Backdrop::Copies && !self.dice.one_in(4)).then_some(session);
            self.plan([Step::Start(Start { id: Some(parties[1].clone()), parent, managed: None })]);
        }
        for number in 0..=self.dice.below(2) {
            self.add_rival(first, parties[1 - number].clone(), backdrop != Backdrop::Copies);
        }
        let places = first..self.asked.len();
        let opening = if backdrop == Backdrop::Copies { first..first + 1 } else { places.clone() };
        self.planned.extend(opening.map(Plan::Again));
        let held_round = self.dice.below(2);
        for round in 0..2 + self.dice.below(3) {
            if let (Backdrop::Wait(op), true) = (backdrop, round == held_round) {
                // Whatever has been granted by now is used while the next answer comes.
                self.plan([hold(op, 1)]);
                self.planned.extend(places.clone().filter(|_| round > 0).map(Plan::Again));
            }
            if round == 0 || backdrop != Backdrop::Copies || self.dice.one_in(3) {
                self.planned.push_back(Plan::LastingAnswer);
            }
            self.plan_backdrop(backdrop, round, &parties);
            if self.dice.one_in(2) {
                self.planned.push_back(Plan::Again(first + self.dice.below(places.len())));
            }
        }
        if let Backdrop::Wait(op) = backdrop {
            self.plan([Step::Release(Located::made(op))]);
        }
        self.planned.extend(places.map(Plan::Again));
        Some(())
    }

    /// Remembers a request that is like that one, without making it.
    fn add_rival(&mut self, place: usize, session: Name, may_differ: bool) {
        let differs = may_differ && !self.dice.one_in(4);
        match self.asked[place].clone() {
            (Step::Request(mut request), _) => {
                match self.dice.below(if differs { 4 } else { usize::MAX }) {
                    0 => request.port = Some(8000),
                    1 => request.environment = self.words.environment(&mut self.dice),
                    2 | 3 if request.protocol == Some(Protocol::Http) => request.protocol = None,
                    2 | 3 => request.protocol = Some(Protocol::Http),
                    _ => {}
                }
                self.ask(Step::Request(request), None)
            }
            (Step::Command(command), Some(invocation)) if differs => self.command_like(*command, &invocation),
            (Step::Patch(patch), _) if differs => self.patch_like(*patch),
            (step, invocation) => self.ask(step, invocation),
        };
        match self.asked.last_mut() {
            Some((Step::Request(request), _)) => request.session = Some(session),
            Some((Step::Command(command), _)) => command.session = Some(session),
            Some((Step::Patch(patch), _)) => patch.session = Some(session),
            _ => {}
        }
    }

    fn plan_backdrop(&mut self, backdrop: Backdrop, round: usize, parties: &[Name; 2]) {
        let session = Some(self.dice.pick(parties).clone());
        match (backdrop, self.dice.below(4)) {
            (Backdrop::Wait(_), _) => {}
            (Backdrop::Copies, _) => {
                let is_reversed = round > 0 && self.dice.one_in(4);
                let [from, to] = [is_reversed, !is_reversed].map(|second| parties[usize::from(second)].clone());
                let restart = Step::Restart(InSession { session: Some(from.clone()) });
                let restart = (round > 0 && self.dice.one_in(2)).then_some(restart);
                self.plan(restart.into_iter().chain([Step::Copy(CopyApprovals { from, to })]));
            }
            (Backdrop::Lifecycle, 0) => self.plan([Step::Restart(InSession { session })]),
            (Backdrop::Lifecycle, 1) => self.planned.push_back(Plan::Kind(Kind::Turn)),
            (Backdrop::Lifecycle, _) => self.plan([Step::Refresh(Refresh { session, profile: None })]),
            (Backdrop::Anything, _) => self.planned.push_back(Plan::Anything),
        }
    }

    /// The very same request, under a new name.
    pub(super) fn again(&mut self, place: usize) -> Option<Step> {
        match self.asked[place].clone() {
            (Step::Request(request), _) => self.send(*request),
            (step, invocation) => Some(self.ask(step, invocation)),
        }
    }

    /// To one of the latest reviews.
    pub(super) fn lasting_answer(&mut self, run: &Run<'_>) -> Option<Step> {
        let (request, by) = run.reviews().pick(|count| count.saturating_sub(1 + self.dice.below(count.min(3))))?;
        let is_for_a_host = matches!(self.asked.get(self.place_of(request, run)?), Some((Step::Request(_), _)));
        let answers = [With::AllowForSession, With::AllowAlways, With::DenyAlways];
        let with = *self.dice.pick(&answers[..2 + usize::from(is_for_a_host)]);
        Some(Step::Answer(Box::new(self.reply_with(if by == Asked::Hook { With::Pass } else { with }, request, run))))
    }
}
