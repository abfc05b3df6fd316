//! Generated workloads. Each step is chosen while the run goes on, from what the world has seen: a request is dropped
//! or answered because it is there.

mod answers;
mod commands;
mod edits;
mod large;
mod network_faults;
mod peers;
mod plots;
mod requests;
mod rivals;
mod settings;
pub(super) mod stories;
mod swarm;
mod vocabulary;

use std::collections::VecDeque;
use std::num::NonZeroU32;
use std::time::Duration;

use permitsim_checker::history::{CallNo, RequestNo};
use swarm::{Kind, Swarm};
use vocabulary::{Focus, Vocabulary};

use super::OwnPolicy;
use super::grammar::invocations::Invocation;
use super::grammar::{addresses, rules};
use crate::scenario::{
    AtPath, Call, CopyApprovals, Dns, Finish, Hold, InSession, Located, Name, Net, Op, PowerLoss, Race, Refresh,
    Script, Span, Start, Step, TurnSettings,
};
use crate::simulator::run::{RaceSteps, Run};
use crate::simulator::world::Seeded;

pub(super) struct Workload {
    dice: Seeded,
    swarm: Swarm,
    words: Vocabulary,
    net: Net,
    /// Every request that has been drawn, in the order of their names. A command comes with what it was built from.
    asked: Vec<(Step, Option<Invocation>)>,
    /// The places there of those that got an answer which lasts.
    answered: Vec<usize>,
    /// The rules that an environment was given last.
    policy: Vec<rules::Call>,
    calls: usize,
    /// Calls for which a hold has been set.
    held: Vec<Op>,
    /// What comes before anything more is drawn.
    planned: VecDeque<Plan>,
    /// How many steps are still to be taken.
    left: usize,
    /// The folders that hold rules, or would if they were not ignored.
    layers: Vec<String>,
    /// Whether a rule that is saved will be loaded again. If not, that alone breaks two invariants.
    may_save: bool,
    network_faults: Option<network_faults::NetworkFaults>,
    peers: Option<peers::PeerVariety>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sizes {
    SometimesLarge,
    /// One large story takes as long as hundreds of others, and a fuzzer keeps an input for doing more.
    Small,
}

enum Plan {
    Step(Step),
    /// It is drawn when its turn comes, from the state that the run is in then.
    Kind(Kind),
    Anything,
    /// The request at this place in `asked`.
    Again(usize),
    LastingAnswer,
}

impl Workload {
    /// The workload, and the settings to run it with.
    pub(super) fn new(
        mut dice: Seeded,
        net: Net,
        seed: u64,
        policy: Option<&OwnPolicy>,
        sizes: Sizes,
    ) -> (Self, Script) {
        let focus = match (net, dice.below(10)) {
            _ if policy.is_some_and(|policy| !policy.has_a_proxy()) => Focus::Commands,
            (Net::Direct, 0..=3) => Focus::Commands,
            (_, 4) => Focus::Both,
            _ => Focus::Hosts,
        };
        let (swarm, mut words) = (Swarm::new(&mut dice, focus), Vocabulary::new(&mut dice, focus));
        let mut script = words.script(net, &mut dice);
        if let Some(policy) = policy {
            words.adopt(policy, &mut dice);
            script = policy.settings_over(&script);
        }
        let on_turmoil = net == Net::Turmoil;
        let layers = script.system.iter().chain(&script.projects).map(|folder| format!("{}/", folder.display()));
        let mut workload = Self {
            left: if sizes == Sizes::Small { 4 + dice.below(24) } else { 12 + dice.below(48) },
            peers: on_turmoil.then(|| peers::PeerVariety::new(&mut dice)),
            network_faults: if on_turmoil { network_faults::NetworkFaults::new(seed) } else { None },
            layers: layers.collect(),
            may_save: !script.ignore_user_and_projects,
            dice,
            swarm,
            words,
            net,
            asked: Vec::new(),
            answered: Vec::new(),
            policy: Vec::new(),
            calls: 0,
            held: Vec::new(),
            planned: VecDeque::new(),
        };
        if let Some(policy) = policy {
            workload.plan(policy.files());
        } else {
            workload.plan_first_files();
            if sizes == Sizes::SometimesLarge {
                workload.maybe_enlarge(&mut script);
            }
        }
        workload.left += workload.planned.len();
        (workload, script)
    }

    pub(super) fn drive(mut self, run: &mut Run<'_>) {
        // Most draws can be taken, but a swarm may leave out all that could.
        for _ in 0..4 * self.left {
            let step = match self.planned.pop_front() {
                Some(Plan::Step(step)) => Some(step),
                Some(Plan::Kind(kind)) => self.in_some_session(kind, run),
                Some(Plan::Anything) => self.single_kind().and_then(|kind| self.in_some_session(kind, run)),
                Some(Plan::Again(place)) => self.again(place),
                Some(Plan::LastingAnswer) => self.lasting_answer(run),
                None if self.left == 0 => break,
                None => self.next(run),
            };
            let Some(step) = step.filter(|step| run.obstacle(step).is_none()) else { continue };
            self.left = self.left.saturating_sub(step.members().count());
            match &mut self.network_faults {
                Some(network_faults) => network_faults.take(step, run),
                None => take(step, run),
            }
        }
    }

    fn next(&mut self, run: &Run<'_>) -> Option<Step> {
        let session = self.session();
        if !run.sessions.is_up(Some(&session)) {
            // A session that is refused for a damaged file needs the file mended first.
            let was_refused = run.sessions.meant(Some(&session)).is_some() && self.dice.one_in(3);
            return Some(if was_refused {
                self.mend()
            } else {
                Step::Start(Start { id: Some(session), ..Start::default() })
            });
        }
        let state = &run.state().sessions[run.sessions.meant(Some(&session))?];
        let kind = if (!state.has_active_turn() || state.has_closed_its_proxy) && self.dice.one_in(3) {
            [Kind::Turn, Kind::Restart][usize::from(state.closed || state.has_closed_its_proxy)]
        } else {
            self.swarm.kinds.draw(&mut self.dice)?
        };
        self.step(kind, session, run)
    }

    fn session(&mut self) -> Name {
        self.dice.pick(&self.words.sessions).clone()
    }

    /// One that makes a single step.
    fn single_kind(&mut self) -> Option<Kind> {
        self.swarm
            .kinds
            .draw(&mut self.dice)
            .filter(|kind| !matches!(kind, Kind::Race | Kind::Handover | Kind::Plot(_)))
    }

    fn in_some_session(&mut self, kind: Kind, run: &Run<'_>) -> Option<Step> {
        let session = self.session();
        self.step(kind, session, run)
    }

    fn plan(&mut self, steps: impl IntoIterator<Item = Step>) {
        self.planned.extend(steps.into_iter().map(Plan::Step));
    }

    /// Gives a request its name, and remembers it.
    fn ask(&mut self, mut step: Step, invocation: Option<Invocation>) -> Step {
        let name = Name::made(format!("request{}", self.asked.len()));
        match &mut step {
            Step::Request(request) => request.id = name,
            Step::Command(command) => command.id = name,
            Step::Patch(patch) => patch.id = name,
            Step::SandboxDenial(denial) => denial.id = name,
            _ => unreachable!("{step} makes no request"),
        }
        self.asked.push((step.clone(), invocation));
        step
    }

    /// The place in `asked` of a request that has been made.
    fn place_of(&self, request: RequestNo, run: &Run<'_>) -> Option<usize> {
        run.state().names.requests[request].strip_prefix("request")?.parse().ok()
    }

    fn echo(&mut self, place: usize, run: &Run<'_>) -> Option<Step> {
        match self.asked.get(place)?.clone() {
            (Step::Request(request), _) => self.request_like(*request, run),
            (Step::Command(command), Some(invocation)) => Some(self.command_like(*command, &invocation)),
            (Step::Patch(patch), _) => Some(self.patch_like(*patch)),
            (Step::SandboxDenial(denial), _) => self.echo(denial.of.strip_prefix("request")?.parse().ok()?, run),
            _ => None,
        }
    }

    fn step(&mut self, kind: Kind, name: Name, run: &Run<'_>) -> Option<Step> {
        let session = Some(name.clone());
        Some(match kind {
            Kind::Request => self.request(name, run)?,
            Kind::Echo => {
                // Most often one that was answered, since that may have changed what becomes of the next.
                let place = match self.answered.len() {
                    count @ 1.. if !self.dice.one_in(4) => {
                        let back = if self.dice.one_in(2) { 0 } else { self.dice.below(count) };
                        self.answered[count - 1 - back]
                    }
                    _ => self.dice.below(self.asked.len()),
                };
                self.echo(place, run)?
            }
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
                let (id, environment) = (self.new_call(), self.words.environment(&mut self.dice));
                let profile = settings::profile(&mut self.dice, 12);
                let (tool, command) =
                    self.dice.one_in(2).then(|| (format!("tool of {id}"), format!("run {id}"))).unzip();
                Step::Call(Box::new(Call { id, session, environment, profile, tool, command }))
            }
            Kind::Finish => Step::Finish(Finish { call: self.recent_call(run)?, after_exit: self.dice.one_in(3) }),
            Kind::Cancel => Step::Cancel(self.recent_call(run)?),
            Kind::Discard => Step::Discard(self.recent_call(run)?),

            Kind::Start => {
                let has_its_own = self.words.focus != Focus::Hosts && self.dice.one_in(4);
                let managed = has_its_own.then(|| self.words.managed(&mut self.dice));
                Step::Start(Start { id: session, parent: (!self.dice.one_in(3)).then(|| self.session()), managed })
            }
            Kind::Restart => Step::Restart(InSession { session }),
            Kind::Crash => Step::Crash(InSession { session }),
            Kind::PowerLoss => Step::PowerLoss(PowerLoss::default()),
            Kind::Close => Step::Close(InSession { session }),
            Kind::Turn => Step::Turn(Box::new(TurnSettings { session, ..self.words.turn(&mut self.dice) })),
            Kind::EndTurn => Step::EndTurn(InSession { session }),
            Kind::Interrupt => Step::Interrupt(InSession { session }),
            Kind::Refresh => Step::Refresh(Refresh { session, profile: settings::profile(&mut self.dice, 5) }),
            Kind::StopProxy => Step::StopProxy(InSession { session }),
            Kind::CloseProxy => Some(Step::CloseProxy(InSession { session })).filter(|_| self.net == Net::Turmoil)?,
            Kind::Copy => {
                Step::Copy(CopyApprovals { from: Some(self.session()).filter(|from| *from != name)?, to: name })
            }
            Kind::EnvironmentPolicy => self.environment_policy(name),

            Kind::Advance => advance(*self.dice.pick(&[50, 100, 2000, 10_000, 10_000, 90_000_000])),
            Kind::Hold if self.held.len() < 2 => {
                let op = if self.dice.one_in(3) { Op::Lookup } else { *self.dice.pick(Op::ALL) };
                self.held.push(op);
                hold(op, 1)
            }
            Kind::Hold | Kind::Release => {
                let release = |op: &Op| Step::Release(Located::made(*op));
                let place = self.held.iter().position(|op| run.obstacle(&release(op)).is_none())?;
                release(&self.held.swap_remove(place))
            }
            Kind::Dns => {
                Step::Dns(Dns { host: self.words.host(&mut self.dice), addresses: addresses::answer(&mut self.dice) })
            }
            Kind::Edit => self.edit(run),
            Kind::Plot(plot) => self.plot(plot, name, run)?,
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
            let kind = self.single_kind();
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

    fn new_call(&mut self) -> Name {
        self.calls += 1;
        Name::made(format!("call{}", self.calls))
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

fn hold(op: Op, nth: u32) -> Step {
    Step::Hold(Box::new(Hold { op, nth: NonZeroU32::new(nth).filter(|_| nth > 1), path: None, session: None }))
}

fn advance(milliseconds: u64) -> Step {
    Step::Advance(Span(Duration::from_millis(milliseconds)))
}

fn race_of(steps: Vec<Step>) -> Step {
    Step::Race(Race { steps: steps.into_iter().map(Located::made).collect(), schedule: None })
}

fn request_name(request: RequestNo, run: &Run<'_>) -> Name {
    Name::made(run.state().names.requests[request].clone())
}
