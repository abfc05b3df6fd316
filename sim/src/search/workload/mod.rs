//! Generated workloads. Each step is chosen while the run goes on, from what the world has seen: a request is dropped
//! or answered because it is there.

mod edits;
mod network_faults;
mod requests;
mod swarm;
mod vocabulary;

use std::time::Duration;

use permitsim_checker::history::{CallNo, RequestNo};
use swarm::{Kind, Swarm};
pub(super) use vocabulary::Vocabulary;

use crate::scenario::{
    AtPath, Call, CopyApprovals, Dns, Finish, Hold, InSession, Located, Name, Net, Op, PowerLoss, Race, Refresh,
    Script, Span, Start, Step, TurnSettings,
};
use crate::simulator::run::{RaceSteps, Run};
use crate::simulator::world::Seeded;

pub(super) struct Workload<'a> {
    dice: Seeded,
    swarm: Swarm,
    words: &'a Vocabulary,
    /// How many names have been given out.
    requests: usize,
    calls: usize,
    /// Calls for which a hold has been set.
    held: Vec<Op>,
    /// Steps that follow the one in hand, last first.
    planned: Vec<Step>,
    network_faults: Option<network_faults::NetworkFaults>,
}

impl<'a> Workload<'a> {
    /// The workload, and the settings to run it with.
    pub(super) fn new(mut dice: Seeded, words: &'a Vocabulary, net: Net, seed: u64) -> (Self, Script) {
        let swarm = Swarm::new(&mut dice);
        let mut script = swarm.script(&mut dice, words);
        script.net = net;
        let network_faults = if net == Net::Turmoil { network_faults::NetworkFaults::new(seed) } else { None };
        (
            Self { dice, swarm, words, requests: 0, calls: 0, held: Vec::new(), planned: Vec::new(), network_faults },
            script,
        )
    }

    pub(super) fn drive(mut self, run: &mut Run<'_>) {
        if self.dice.one_in(3) {
            run.step(&Located::made(self.edit()));
        }
        let mut left: usize = 12 + self.dice.below(48);
        // Most draws can be taken, but a swarm may leave out all that could.
        for _ in 0..4 * left {
            let Some(step) = self.planned.pop().or_else(|| self.next(run)).filter(|step| run.obstacle(step).is_none())
            else {
                continue;
            };
            left = left.saturating_sub(step.members().count());
            match &mut self.network_faults {
                Some(network_faults) => network_faults.take(step, run),
                None => take(step, run),
            }
            if left == 0 {
                break;
            }
        }
    }

    fn next(&mut self, run: &Run<'_>) -> Option<Step> {
        let session = self.session();
        if !run.sessions.is_up(Some(&session)) {
            // A session that is refused for a damaged file needs the file mended first.
            let was_refused = run.sessions.meant(Some(&session)).is_some() && self.dice.one_in(4);
            return Some(if was_refused {
                self.mend()
            } else {
                Step::Start(Start { id: Some(session), parent: None })
            });
        }
        let state = &run.state().sessions[run.sessions.meant(Some(&session))?];
        let kind = if !state.has_active_turn() && self.dice.one_in(3) {
            [Kind::Turn, Kind::Restart][usize::from(state.closed)]
        } else {
            self.swarm.kinds.draw(&mut self.dice)?
        };
        self.step(kind, session, run)
    }

    fn session(&mut self) -> Name {
        self.dice.pick(&self.words.sessions[..self.swarm.sessions]).clone()
    }

    fn step(&mut self, kind: Kind, name: Name, run: &Run<'_>) -> Option<Step> {
        let session = Some(name.clone());
        Some(match kind {
            Kind::Request => self.request(name, run),
            Kind::Command => self.command(name),
            Kind::Patch => self.patch(name),
            Kind::SandboxDenial => self.sandbox_denial(run)?,
            Kind::Answer | Kind::UnproposedAnswer | Kind::LateAnswer => self.answer(kind, run)?,
            Kind::Retry | Kind::Leave => {
                let in_flight = run.state().sessions[run.sessions.meant(Some(&name))?].in_flight.iter();
                let request = *self.dice.any(in_flight)?;
                if kind == Kind::Retry { self.retry(request, run)? } else { self.leave(request_name(request, run)) }
            }

            Kind::Call => {
                self.calls += 1;
                let (id, environment) = (self.words.calls[self.calls].clone(), self.environment());
                let profile = self.dice.one_in(3).then(|| swarm::profile(&mut self.dice)).flatten();
                Step::Call(Box::new(Call { id, session, environment, profile, ..Call::default() }))
            }
            Kind::Finish => Step::Finish(Finish { call: self.recent_call(run)?, after_exit: self.dice.one_in(3) }),
            Kind::Cancel => Step::Cancel(self.recent_call(run)?),
            Kind::Discard => Step::Discard(self.recent_call(run)?),

            Kind::Start => Step::Start(Start { id: session, parent: self.dice.one_in(2).then(|| self.session()) }),
            Kind::Restart => Step::Restart(InSession { session }),
            Kind::Crash => Step::Crash(InSession { session }),
            Kind::PowerLoss => Step::PowerLoss(PowerLoss::default()),
            Kind::Close => Step::Close(InSession { session }),
            Kind::Turn => Step::Turn(Box::new(TurnSettings { session, ..swarm::turn(&mut self.dice) })),
            Kind::EndTurn => Step::EndTurn(InSession { session }),
            Kind::Interrupt => Step::Interrupt(InSession { session }),
            Kind::Refresh => Step::Refresh(Refresh { session, profile: swarm::profile(&mut self.dice) }),
            Kind::StopProxy => Step::StopProxy(InSession { session }),
            Kind::Copy => {
                Step::Copy(CopyApprovals { from: Some(self.session()).filter(|from| *from != name)?, to: name })
            }
            Kind::EnvironmentPolicy => self.environment_policy(name),

            Kind::Advance => Step::Advance(Span(Duration::from_millis(*self.dice.pick(&[50, 100, 2000, 10_000])))),
            Kind::Hold if self.held.len() < 2 => {
                let op = if self.dice.one_in(3) { Op::Lookup } else { *self.dice.pick(Op::ALL) };
                self.held.push(op);
                Step::Hold(Box::new(Hold { op, nth: None, path: None, session: None }))
            }
            Kind::Hold | Kind::Release => {
                let release = |op: &Op| Step::Release(Located::made(*op));
                let place = self.held.iter().position(|op| run.obstacle(&release(op)).is_none())?;
                release(&self.held.swap_remove(place))
            }
            Kind::Dns => {
                let address = *self.dice.pick(&[[192, 168, 0, 1], [93, 184, 215, 15]]);
                Step::Dns(Dns { host: self.host(), addresses: vec![address.into()] })
            }
            Kind::Edit => self.edit(),
            Kind::EditDuringCommit => self.edit_during_commit(run)?,
            Kind::Damage => self.damage(),
            Kind::Lock => Step::Lock(AtPath::default()),
            Kind::Unlock => Step::Unlock(AtPath::default()),
            Kind::Race => self.race(run)?,
            Kind::Handover => self.handover(run)?,
        })
    }

    /// Most races are about an answer: that is where commits begin.
    fn race(&mut self, run: &Run<'_>) -> Option<Step> {
        let size = 2 + self.dice.below(3);
        let mut steps = Vec::with_capacity(size);
        steps.extend(self.answer(Kind::Answer, run));
        for _ in 0..3 * size {
            if steps.len() >= size {
                return Some(race_of(steps));
            }
            let kind = self
                .swarm
                .kinds
                .draw(&mut self.dice)
                .filter(|kind| !matches!(kind, Kind::Race | Kind::Handover | Kind::EditDuringCommit));
            let session = self.session();
            // A request may be dropped in the very race that makes it, and so at any of its suspension points.
            let newest = steps.last().and_then(Step::new_request).filter(|_| kind == Some(Kind::Leave)).cloned();
            steps.extend(newest.map(|name| self.leave(name)).or_else(|| self.step(kind?, session, run)));
        }
        None
    }

    /// An approval ends while clients retry, so that one generation meets the next.
    fn handover(&mut self, run: &Run<'_>) -> Option<Step> {
        let (owner, by) = run.reviews().pick(|count| self.dice.below(count))?;
        let mut steps = (0..2 + self.dice.below(2)).map(|_| self.retry(owner, run)).collect::<Option<Vec<_>>>()?;
        let leaves = self.dice.one_in(2);
        steps.push(if leaves {
            self.leave(request_name(owner, run))
        } else {
            self.reply(Kind::Answer, owner, by, run)
        });
        Some(race_of(steps))
    }

    fn leave(&mut self, request: Name) -> Step {
        self.dice.pick(&[Step::Drop, Step::Disconnect, Step::Withdraw])(request)
    }

    fn recent_call(&mut self, run: &Run<'_>) -> Option<Name> {
        let names = &run.state().names.calls;
        let back = 1 + self.dice.below(names.len().min(3));
        Some(Name::made(names[CallNo(names.len().checked_sub(back)? as u32)].clone()))
    }
}

fn take(step: Step, run: &mut Run<'_>) {
    match step {
        // Its answers were drawn before their reviews opened, so they need not fit.
        Step::Race(race) => drop(run.step_in_any_order(RaceSteps::of(&race), 0)),
        step => run.step(&Located::made(step)),
    }
}

fn race_of(steps: Vec<Step>) -> Step {
    Step::Race(Race { steps: steps.into_iter().map(Located::made).collect(), schedule: None })
}

fn request_name(request: RequestNo, run: &Run<'_>) -> Name {
    Name::made(run.state().names.requests[request].clone())
}
