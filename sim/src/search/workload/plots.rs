//! Runs of steps that are aimed at one moment: inside a commit or a lookup, at a deadline, or just after a rule is saved.

use permitsim_checker::history::{RequestKind, RequestNo};
use permitsim_checker::read::Decision;
use permitsim_engine::review::Asked;

use super::swarm::{Kind, Plot};
use super::{Plan, Workload, advance, hold, request_name};
use crate::scenario::{
    AtPath, EnvironmentPolicy, Finish, InSession, Located, Name, Op, PowerLoss, Refresh, SandboxDenial, Start, Step,
    With,
};
use crate::simulator::run::Run;

impl Workload {
    /// Plans its steps, but for a first one that it may return.
    pub(super) fn plot(&mut self, plot: Plot, session: Name, run: &Run<'_>) -> Option<Step> {
        let release = |op| Plan::Step(Step::Release(Located::made(op)));
        let echo = || Plan::Kind(Kind::Echo);
        match plot {
            Plot::EditDuringCommit | Plot::AnythingDuringCommit => {
                let (answer, _) = self.always(run)?;
                let ops = [
                    Op::Lock,
                    Op::Resolve,
                    Op::Read,
                    Op::Write,
                    Op::Sync,
                    Op::Rename,
                    Op::Rename,
                    Op::Rename,
                    Op::Recheck,
                    Op::SyncDir,
                    Op::Recheck,
                ];
                let op = *self.dice.pick(&ops);
                let nth = 1 + self.dice.below(if op == Op::Recheck { 4 } else { 1 + usize::from(op == Op::SyncDir) });
                self.plan([answer]);
                for _ in 0..=self.dice.below(3) / 2 {
                    let next = match (plot, self.dice.below(6)) {
                        (Plot::EditDuringCommit, 0) => Plan::Step(Step::Remove(AtPath::default())),
                        (Plot::EditDuringCommit, 1) => Plan::Kind(Kind::Damage),
                        (Plot::EditDuringCommit, _) => Plan::Kind(Kind::Edit),
                        (_, 0..=2) => {
                            self.planned.push_back(echo());
                            Plan::Kind(Kind::Answer)
                        }
                        _ => Plan::Anything,
                    };
                    self.planned.push_back(next);
                }
                if plot == Plot::EditDuringCommit && op != Op::Recheck && self.dice.one_in(3) {
                    // Another edit comes while the commit starts again, or carries the first one over.
                    let again = Plan::Step(hold(Op::Recheck, 1 + self.dice.below(12) as u32));
                    self.planned.extend([again, release(op), Plan::Kind(Kind::Edit), release(Op::Recheck)]);
                }
                self.planned.extend([release(op), echo()]);
                Some(hold(op, nth as u32))
            }
            Plot::RivalHosts => self.plan_rivals(Kind::Request, session, run).and(None),
            Plot::RivalCommands => self.plan_rivals(Kind::Command, session, run).and(None),
            Plot::RivalPatches => self.plan_rivals(Kind::Patch, session, run).and(None),
            Plot::AfterSaving => {
                let (answer, request) = self.always(run)?;
                let own = Some(Name::made(run.state().names.sessions[run.state().requests[request].session].clone()));
                match self.dice.below(6) {
                    0 | 1 => self.plan([
                        Step::PowerLoss(PowerLoss::default()),
                        Step::Start(Start { id: own, ..Start::default() }),
                    ]),
                    2 => self.plan([Step::Restart(InSession { session: own })]),
                    3 => self.plan([Step::Start(Start { id: Some(session), parent: own, managed: None })]),
                    _ => self.plan([Step::Refresh(Refresh { session: own, profile: None })]),
                }
                self.planned.extend([echo(), echo()]);
                Some(answer)
            }
            Plot::SlowLookup => {
                self.planned.extend([echo(), echo(), Plan::Kind(Kind::Answer)]);
                self.planned.push_back(match self.dice.below(4) {
                    0 => Plan::Step(advance(*self.dice.pick(&[1999, 2000]))),
                    1 => Plan::Kind(Kind::Dns),
                    2 => Plan::Kind(Kind::Answer),
                    _ => Plan::Anything,
                });
                self.planned.push_back(release(Op::Lookup));
                Some(hold(Op::Lookup, 1))
            }
            Plot::LockedOut => {
                let (answer, _) = self.always(run)?;
                let wait = advance(*self.dice.pick(&[1999, 2000, 9999, 10_000, 30_000]));
                self.plan([answer, wait]);
                self.planned.extend([Plan::Anything, Plan::Kind(Kind::Unlock)]);
                Some(Step::Lock(AtPath::default()))
            }
            Plot::LateDenial => {
                let (call, wait) = (self.recent_call(run)?, advance(*self.dice.pick(&[1, 99])));
                self.planned.extend([Plan::Step(wait), Plan::Kind(Kind::Answer), Plan::Step(advance(99))]);
                Some(Step::Finish(Finish { call, after_exit: true }))
            }
            Plot::PolicyDuringReview => {
                let (request, _) = run.reviews().pick(|count| self.dice.below(count))?;
                let RequestKind::Command { command, .. } = &run.state().requests[request].kind else { return None };
                let decision = *self.dice.pick(&[Decision::Forbidden, Decision::Forbidden, Decision::Prompt]);
                let rule = self.words.prefix_rule(decision, &mut self.dice);
                let (rules, with) =
                    (Some(self.text_of(&[rule])), *self.dice.pick(&[With::AllowOnce, With::AllowForSession]));
                let answer = Step::Answer(Box::new(self.reply_with(with, request, run)));
                self.planned.extend([Plan::Step(answer), echo()]);
                let environment =
                    command.environment.as_ref().map(|id| permitsim_engine::EnvironmentId::new(id.as_str()));
                Some(Step::EnvironmentPolicy(Box::new(EnvironmentPolicy {
                    environment,
                    rules,
                    managed: None,
                    session: Some(session),
                })))
            }
            Plot::PolicyBeforeRetry => {
                let of = self.dice.any(run.sandboxed_commands())?;
                let Step::Command(command) = self.asked.get(self.place_of(of, run)?)?.0.clone() else { return None };
                let denial = SandboxDenial { id: Name::default(), of: request_name(of, run) };
                let denial = self.ask(Step::SandboxDenial(denial), None);
                self.plan([denial]);
                let (environment, session) = (command.environment, command.session);
                let managed = Some(self.words.managed(&mut self.dice));
                Some(Step::EnvironmentPolicy(Box::new(EnvironmentPolicy {
                    environment,
                    rules: None,
                    managed,
                    session,
                })))
            }
            Plot::LateAppend => {
                let (answer, _) = self.always(run)?;
                let (op, nth) = *self.dice.pick(&[(Op::SyncDir, 2), (Op::SyncDir, 2), (Op::Recheck, 3)]);
                let line = self.words.rule(&mut self.dice).text(false, &mut self.dice);
                self.plan([answer, Step::AppendLate(line + "\n")]);
                self.planned.extend(self.dice.one_in(4).then_some(Plan::Anything));
                self.planned.push_back(release(op));
                Some(hold(op, nth))
            }
        }
    }

    /// An answer that saves a rule, to one of the open prompts.
    fn always(&mut self, run: &Run<'_>) -> Option<(Step, RequestNo)> {
        let (request, _) = run.reviews().pick(|count| self.dice.below(count)).filter(|(_, by)| *by != Asked::Hook)?;
        let may_deny = matches!(run.state().requests[request].kind, RequestKind::Host(_));
        let with = if may_deny && self.dice.one_in(3) { With::DenyAlways } else { With::AllowAlways };
        Some((Step::Answer(Box::new(self.reply_with(with, request, run))), request))
    }
}
