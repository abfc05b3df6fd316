//! Generated stories for a real program. They use only what can be done live, and are short and dense, since a live
//! step costs as much as a thousand simulated ones.
//!
//! The simulator takes each step as it is drawn, so that the next can be aimed at what is open in our model. The target
//! may differ from that model, so a live run passes over what does not fit.

use std::num::NonZeroUsize;

use permitsim_checker::history::{RequestKind, RequestNo};
use permitsim_checker::read;
use permitsim_engine::network::{Protocol, Unlisted};
use permitsim_engine::permissions::Profile;

use super::edits::write;
use super::vocabulary::{Focus, Vocabulary};
use super::{race_of, request_name};
use crate::live::{why_not_this_patch, why_not_this_step};
use crate::scenario::{
    AtPath, Call, Command, Content, DomainLists, Errno, FORMAT, Fault, Finish, Hold, HostName, InSession, Located,
    Name, Op, Patch, PatternText, PowerLoss, Reply, Request, Script, Start, Step, Symlink, Truncate, TurnSettings,
    With, inline,
};
use crate::search::OwnPolicy;
use crate::search::grammar::invocations::{Invocation, Style};
use crate::search::grammar::rules;
use crate::simulator::run::Run;
use crate::simulator::world::Seeded;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Move {
    Request,
    /// An earlier request, command or patch again, or one that differs from it in one way.
    Echo,
    Command,
    Patch,
    Answer,
    LateAnswer,
    Leave,
    Finish,
    Turn,
    Interrupt,
    Save,
    FaultySave,
    HeldSave,
    TwoSaves,
    Race,
    Edit,
    Damage,
    Restart,
    PowerLoss,
}

/// What a story is about: its focus, and the weight of each move.
type Theme = (Focus, &'static [(Move, usize)]);

#[rustfmt::skip]
const THEMES: [Theme; 6] = {
    use Move::*;
    [
        // Who shares an approval, and what becomes of it when they go.
        (Focus::Hosts, &[(Request, 3), (Echo, 10), (Answer, 7), (Leave, 4), (LateAnswer, 2), (Finish, 1), (Race, 2)]),
        // The same across turns.
        (Focus::Hosts, &[(Request, 3), (Echo, 8), (Answer, 6), (Leave, 1), (LateAnswer, 2), (Turn, 2), (Interrupt, 2)]),
        // Saving a host's rule, on a disk that fails.
        (Focus::Hosts, &[(Save, 2), (FaultySave, 5), (HeldSave, 3), (Echo, 5), (Answer, 3), (PowerLoss, 2), (Restart, 1)]),
        // Rule files over a session's lives.
        (Focus::Both, &[(Save, 4), (FaultySave, 3), (TwoSaves, 2), (Echo, 2), (Edit, 1), (Damage, 2), (PowerLoss, 3), (Restart, 2)]),
        // What rules and the cache make of commands.
        (Focus::Commands, &[(Command, 8), (Echo, 6), (Answer, 8), (Save, 1), (Patch, 1), (Turn, 1)]),
        // The same when the answer comes late, or cannot be saved.
        (Focus::Commands, &[(Command, 3), (Echo, 5), (Answer, 5), (FaultySave, 2), (Patch, 3), (Interrupt, 2), (LateAnswer, 2), (Race, 1)]),
    ]
};
const ANSWERS: [With; 12] = {
    use With::{Abort, AllowAlways, AllowForSession, AllowOnce, Deny, DenyAlways};
    [
        AllowOnce,
        AllowOnce,
        AllowOnce,
        AllowOnce,
        AllowForSession,
        AllowForSession,
        AllowAlways,
        AllowAlways,
        Deny,
        Deny,
        DenyAlways,
        Abort,
    ]
};
/// The calls of any save, and those that only a careful one makes.
const USUAL_CALLS: [Op; 5] = [Op::Open, Op::Lock, Op::Read, Op::Write, Op::Write];
const CAREFUL_CALLS: [Op; 4] = [Op::Create, Op::Sync, Op::Rename, Op::SyncDir];
const MOST_STARTS: usize = 4;
/// A command that most stories forbid, and that each later session is asked to run.
const FORBIDDEN: &str = "wipe";

pub(in crate::search) struct Story<'a, 'r> {
    dice: Seeded,
    words: Vocabulary,
    run: &'a mut Run<'r>,
    script: &'a Script,
    steps: Vec<Located<Step>>,
    /// What has been asked for. A command comes with what it was built from.
    asked: Vec<(Step, Option<Invocation>)>,
    /// The session that the next step is for.
    session: Name,
    names_given: usize,
    /// The script that each later session is asked to run.
    forbidden: String,
}

/// What a seed has settled before its first step.
pub(in crate::search) struct Opening {
    dice: Seeded,
    words: Vocabulary,
    theme: Theme,
    /// The steps that write a user's rule files, if the story starts from those.
    files: Option<Vec<Step>>,
    forbidden: String,
}

/// An older release fails on these words, which would hide whatever else the story has to show. So most are left out.
fn is_too_new(rules: &str, dice: &mut Seeded) -> bool {
    ["canonical_matching", "prompt-user"].iter().any(|word| rules.contains(word)) && !dice.one_in(8)
}

fn is_a_label(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '-')
}

/// Of the folders that a save syncs, only this one is on the live disk.
fn path_for(op: Op) -> Option<String> {
    (op == Op::SyncDir).then(|| "rules".to_owned())
}

fn hold(op: Op) -> Step {
    Step::Hold(Box::new(Hold { op, nth: None, path: path_for(op), session: None }))
}

impl Opening {
    /// Returns also the story's settings.
    pub(in crate::search) fn new(seed: u64, policy: Option<&OwnPolicy>) -> (Self, Script) {
        let (mut dice, mut theme) = (Seeded::new(seed), THEMES[(seed % THEMES.len() as u64) as usize]);
        if policy.is_some_and(|policy| !policy.has_a_proxy()) {
            let without_hosts = &THEMES[THEMES.partition_point(|(focus, _)| *focus == Focus::Hosts)..];
            theme = (Focus::Commands, without_hosts[(seed % without_hosts.len() as u64) as usize].1);
        }
        let mut words = Vocabulary::new(&mut dice, theme.0);
        words.hosts = ["a.example", dice.word("b.example www.a.example aa.example")].map(str::to_owned).into();
        words.protocols.retain(|protocol| *protocol != Protocol::Socks5Udp);
        words.environments.truncate(1);
        let mut script =
            Script { format: FORMAT, sector: NonZeroUsize::new(*dice.pick(&[0, 32])), ..Script::default() };
        script.network.local_binding = dice.one_in(2);
        if let Some(policy) = policy {
            let usual_hosts = words.hosts.clone();
            words.adopt(policy, &mut dice);
            // No client can ask for the others.
            words.hosts.retain(|host| host.len() < 100 && host.split('.').all(is_a_label));
            words.hosts.extend(usual_hosts.into_iter().take(2_usize.saturating_sub(words.hosts.len())));
            script = policy.settings_over(&script);
        } else if theme.0 == Focus::Commands {
            script.turn.policy = words.turn(&mut dice).policy.filter(|_| dice.one_in(2));
            let managed = dice.sometimes(3, |dice| words.managed(dice));
            script.managed = managed.filter(|it| !is_too_new(&inline(it), &mut dice)).unwrap_or_default();
        } else if dice.one_in(5) {
            let (network, pattern) = (&mut script.network, dice.word("a.example *.a.example **.a.example b.example"));
            let DomainLists { allow, deny } = &mut network.managed;
            [&mut network.allow, &mut network.deny, allow, deny, &mut network.review][dice.below(5)]
                .extend(PatternText::if_valid(pattern.to_owned()));
            network.unlisted = if dice.one_in(8) { Unlisted::ManagedOnly } else { Unlisted::Ask };
        }
        let forbidden = policy.and_then(|policy| policy.restricted_script(&mut dice)).unwrap_or(FORBIDDEN.to_owned());
        (Self { dice, words, theme, files: policy.map(|policy| policy.files().collect()), forbidden }, script)
    }

    /// Returns the steps that it has taken in the simulator.
    pub(in crate::search) fn tell(self, run: &mut Run<'_>, script: &Script) -> Vec<Located<Step>> {
        let (Self { dice, words, theme: (_, moves), files, forbidden }, session) = (self, Start::default().name());
        let mut story = Story {
            dice,
            words,
            run,
            script,
            steps: Vec::new(),
            asked: Vec::new(),
            session,
            names_given: 0,
            forbidden,
        };
        if let Some(files) = files {
            files.into_iter().for_each(|file| _ = story.take(file));
        } else if !story.dice.one_in(6) {
            let rules = if story.words.focus != Focus::Commands && story.dice.one_in(2) {
                String::new()
            } else {
                story.rules()
            };
            story.take(write(None, format!("prefix_rule(pattern=[\"{FORBIDDEN}\"], decision=\"forbidden\")\n{rules}")));
        }
        story.take(Step::Start(Start::default()));
        let length = 12 + story.dice.below(10);
        for _ in 0..10 * length {
            let weighted = moves.iter().flat_map(|(one, weight)| std::iter::repeat_n(*one, *weight));
            if let Some(next) = story.dice.any(weighted).filter(|_| story.steps.len() < length) {
                story.make(next);
            }
        }
        story.steps
    }
}

impl Story<'_, '_> {
    /// `None` if the step cannot be taken, here or live.
    fn take(&mut self, step: Step) -> Option<()> {
        let fits =
            step.members().all(|it| why_not_this_step(it, self.script).is_none()) && self.run.obstacle(&step).is_none();
        fits.then(|| {
            self.steps.push(Located::made(step.clone()));
            super::take(step, self.run);
        })
    }

    fn name(&mut self, kind: &str) -> Name {
        self.names_given += 1;
        Name::made(format!("{kind}{}", self.names_given))
    }

    fn in_session(&self) -> InSession {
        InSession { session: Some(self.session.clone()).filter(|_| self.has_two_sessions()) }
    }

    fn has_two_sessions(&self) -> bool {
        self.run.state().names.sessions.iter().any(|name| **name != *"main")
    }

    fn state(&self) -> Option<&crate::simulator::state::SessionState> {
        self.run.sessions.meant(Some(&self.session)).map(|session| &self.run.state().sessions[session])
    }

    /// `None` if the move does not fit where the story stands.
    fn make(&mut self, next: Move) -> Option<()> {
        if self.has_two_sessions() {
            self.session = Name::made(self.dice.word("main two"));
        }
        if !self.run.sessions.is_up(Some(&self.session)) {
            return self.restart(None);
        } else if !self.state()?.has_active_turn() && !self.dice.one_in(4) {
            return self.turn();
        }
        match next {
            Move::Request => self.request(None).and_then(|step| self.take(step)),
            Move::Echo => self.echo().and_then(|step| self.take(step)),
            Move::Command => self.command(None).and_then(|step| self.take(step)),
            Move::Patch => self.patch().and_then(|step| self.take(step)),
            Move::Answer => self.answer().and_then(|step| self.take(step)),
            Move::LateAnswer => {
                let asked = self.run.state().requests.iter().zip(0..).filter(|(request, _)| request.reviews > 0);
                let to = request_name(RequestNo(self.dice.any(asked)?.1), self.run);
                let with = *self.dice.pick(&[With::AllowOnce, With::AllowForSession, With::AllowAlways]);
                self.take(Step::Answer(Box::new(Reply { late: true, optional: true, ..Reply::new(to, with) })))
            }
            Move::Leave => self.leave().and_then(|step| self.take(step)),
            Move::Finish => {
                let call = self.usable_calls().into_iter().find(|call| self.waiting_in(call).next().is_none())?;
                self.take(Step::Finish(Finish { call, after_exit: false }))
            }
            Move::Turn => self.turn(),
            Move::Interrupt => self.take(Step::Interrupt(self.in_session())),
            Move::Save => self.answer_to_save().and_then(|step| self.take(step)),
            Move::FaultySave => {
                let (answer, fault) = (self.answer_to_save()?, self.fault());
                self.take(Step::Fault(Box::new(fault))).and_then(|()| self.take(answer))?;
                self.dice.one_in(3).then(|| self.restart(None))?
            }
            Move::HeldSave => self.held_save(),
            Move::TwoSaves => self.two_saves(),
            Move::Race => {
                let answer = self.answer()?;
                let other = match self.dice.below(4) {
                    0 | 1 => self.echo(),
                    2 => self.leave(),
                    _ => Some(Step::Interrupt(self.in_session())),
                };
                self.take(race_of(vec![answer, other?]))
            }
            Move::Edit | Move::Damage => {
                let step = if next == Move::Edit { self.edit() } else { self.damage() };
                self.take(step).and_then(|()| self.restart(None))
            }
            Move::Restart if self.asked.is_empty() => None,
            Move::Restart => self.restart(None),
            Move::PowerLoss if self.run.default_rules().is_none() || self.asked.is_empty() => None,
            Move::PowerLoss => {
                let parts = ["*entry*", "*length", "*sector 0", "*sector 1", "*sector 2", "*sector 3"];
                let keep = parts.into_iter().filter(|_| self.dice.one_in(2)).map(str::to_owned).collect();
                self.restart(Some(Step::PowerLoss(PowerLoss { keep: Some(keep) })))
            }
        }
    }

    /// What the new session has loaded shows only in what it is asked.
    fn restart(&mut self, before: Option<Step>) -> Option<()> {
        if self.run.state().sessions.len() >= MOST_STARTS {
            return None;
        }
        before.into_iter().try_for_each(|step| self.take(step))?;
        self.take(Step::Restart(self.in_session()))?;
        if self.run.sessions.is_up(Some(&self.session)) {
            let (id, session) = (self.name("request"), self.in_session().session);
            self.take(Step::Command(Box::new(Command {
                id,
                session,
                run: Some(self.forbidden.clone()),
                ..Command::default()
            })));
            self.echo().and_then(|step| self.take(step));
            self.answer().and_then(|step| self.take(step));
        }
        Some(())
    }

    /// A live turn ends only when nothing in it waits.
    fn turn(&mut self) -> Option<()> {
        let state = self.state().filter(|state| state.in_flight.is_empty())?;
        let (is_active, session) = (state.has_active_turn(), self.in_session().session);
        if is_active && self.words.focus == Focus::Hosts && self.dice.one_in(3) {
            return self.take(Step::EndTurn(self.in_session()));
        }
        let policy = self.words.turn(&mut self.dice).policy.filter(|_| is_active || self.dice.one_in(4));
        let profile = (self.words.focus == Focus::Commands && self.dice.one_in(5)).then_some(Profile::Disabled);
        self.take(Step::Turn(Box::new(TurnSettings { session, policy, profile, ..TurnSettings::default() })))
    }

    /// Those whose process is still there.
    fn usable_calls(&self) -> Vec<Name> {
        let (state, active) = (self.run.state(), self.state().into_iter().flat_map(|it| &it.active_calls));
        let usable = active.filter(|call| !state.calls[**call].cancelled);
        usable.map(|call| Name::made(state.names.calls[*call].clone())).collect()
    }

    fn waiting_in(&self, call: &Name) -> impl Iterator<Item = RequestNo> {
        let state = self.run.state();
        self.state().into_iter().flat_map(|it| &it.in_flight).copied().filter(move |request| {
            matches!(&state.requests[*request].kind, RequestKind::Host(it) if it.call.is_some_and(|it| state.names.calls[it] == call.value))
        })
    }

    fn fresh_request(&mut self) -> Option<Step> {
        let is_for_a_host = self.words.focus == Focus::Hosts || self.words.focus == Focus::Both && self.dice.one_in(2);
        if is_for_a_host { self.request(None) } else { self.command(None) }
    }

    fn host(&mut self) -> HostName {
        let host = self.dice.pick(&self.words.hosts);
        HostName::new(&match self.dice.below(12) {
            0 => host.to_uppercase(),
            1 => format!("{host}."),
            _ => host.clone(),
        })
    }

    /// A new call is taken at once, where it needs one.
    fn request(&mut self, like: Option<Request>) -> Option<Step> {
        let usable = self.usable_calls();
        let is_in_a_turn = self.state()?.has_active_turn();
        let call =
            match self.dice.any(usable.iter()).filter(|_| !is_in_a_turn || usable.len() > 2 || !self.dice.one_in(3)) {
                Some(call) => call.clone(),
                None => {
                    let (id, session) = (self.name("call"), self.in_session().session);
                    self.take(Step::Call(Box::new(Call { id: id.clone(), session, ..Call::default() }))).map(|()| id)?
                }
            };
        let protocol = Some(*self.dice.pick(&self.words.protocols)).filter(|protocol| *protocol != Protocol::Https);
        let fresh = Request { protocol, ..Request::new(Name::default(), self.host()) };
        let request = match (like, self.dice.below(8)) {
            (None, _) => fresh,
            (Some(like), 0) => Request { port: Some(8000).filter(|_| like.port.is_none()), ..like },
            (Some(like), 1) => Request {
                protocol: Some(*self.dice.pick(&[Protocol::Https, Protocol::Http, Protocol::Socks5Tcp])),
                ..like
            },
            (Some(like), _) => like,
        };
        let step = Step::Request(Box::new(Request { id: self.name("request"), call: Some(call), ..request }));
        self.asked.push((step.clone(), None));
        Some(step)
    }

    fn command(&mut self, like: Option<(Command, Invocation)>) -> Option<Step> {
        self.state().filter(|state| state.has_active_turn())?;
        let (command, other) = (self.words.command(&mut self.dice), self.words.command(&mut self.dice));
        let (mut step, invocation) = match like {
            Some((step, invocation)) if self.dice.one_in(2) => (step, invocation),
            Some((step, invocation)) => (step, invocation.relative(other, &mut self.dice)),
            None => {
                let style = if self.words.focus == Focus::Commands { self.words.style } else { Style::Plain };
                (
                    Command { escalated: !self.dice.one_in(3), ..Command::default() },
                    Invocation::draw(command, other, style, &mut self.dice),
                )
            }
        };
        match self.dice.below(12) {
            0 => step.cwd = Some("sub".into()),
            1 => step.escalated ^= true,
            _ => {}
        }
        let (Command { run, argv, spells, truth, .. }, session) =
            (self.words.step(&invocation), self.in_session().session);
        let step =
            Step::Command(Box::new(Command { id: self.name("request"), run, argv, spells, truth, session, ..step }));
        why_not_this_step(&step, self.script).is_none().then(|| self.asked.push((step.clone(), Some(invocation))))?;
        Some(step)
    }

    fn patch(&mut self) -> Option<Step> {
        self.state().filter(|state| state.has_active_turn())?;
        let turn = self.run.sessions.turn(self.run.sessions.meant(Some(&self.session))?)?;
        why_not_this_patch(false, turn.approval_policy, turn.environments[0].1).is_none().then_some(())?;
        let paths = self.dice.word("a a ./a b a,b sub/../a").split(',').map(Into::into).collect();
        let patch = Patch { id: self.name("request"), paths, session: self.in_session().session, ..Patch::default() };
        self.asked.push((Step::Patch(Box::new(patch)), None));
        self.asked.last().map(|(step, _)| step.clone())
    }

    /// Most often of the latest.
    fn echo(&mut self) -> Option<Step> {
        let back = if self.dice.one_in(3) { self.dice.below(self.asked.len()) } else { 0 };
        match self.asked.iter().nth_back(back).cloned() {
            Some((Step::Request(request), _)) => self.request(Some(*request)),
            Some((Step::Command(command), Some(invocation))) => self.command(Some((*command, invocation))),
            Some(_) => self.patch(),
            None => self.fresh_request(),
        }
    }

    fn answer(&mut self) -> Option<Step> {
        let (request, _) = self.run.reviews().pick(|count| self.dice.below(count))?;
        let reply = Reply::new(request_name(request, self.run), *self.dice.pick(&ANSWERS));
        let saves = matches!(reply.with, With::AllowAlways | With::DenyAlways);
        let step = Step::Answer(Box::new(Reply { optional: true, ..reply }));
        let is_for_a_patch = matches!(self.run.state().requests[request].kind, RequestKind::Patch(_));
        Some(step).filter(|step| self.run.obstacle(step).is_none() && !(saves && is_for_a_patch))
    }

    /// Something new is asked for first, and the answer to that is returned.
    fn answer_to_save(&mut self) -> Option<Step> {
        let asked = self.fresh_request()?;
        let is_denied = matches!(asked, Step::Request(_)) && self.dice.one_in(4);
        let reply =
            Reply::new(asked.new_request()?.clone(), if is_denied { With::DenyAlways } else { With::AllowAlways });
        self.take(asked)?;
        Some(Step::Answer(Box::new(Reply { optional: true, ..reply }))).filter(|step| self.run.obstacle(step).is_none())
    }

    fn leave(&mut self) -> Option<Step> {
        let usable = self.usable_calls();
        let is_noticed = |request: &RequestNo| matches!(&self.run.state().requests[*request].kind, RequestKind::Host(it) if it.protocol != read::Protocol::Socks5Tcp);
        let waiting: Vec<_> = usable.iter().flat_map(|call| self.waiting_in(call)).filter(is_noticed).collect();
        // Most often the owner.
        let request = if self.dice.one_in(3) { self.dice.any(waiting.iter()) } else { waiting.iter().min() };
        Some(Step::Disconnect(request_name(*request?, self.run)))
    }

    fn call_of_a_save(&mut self) -> Op {
        let saves_with_care = self.script.semantics.as_ref().is_some_and(|name| &*name.value == "strict");
        if self.dice.one_in(if saves_with_care { 2 } else { 16 }) {
            *self.dice.pick(&CAREFUL_CALLS)
        } else {
            *self.dice.pick(&USUAL_CALLS)
        }
    }

    fn fault(&mut self) -> Fault {
        let op = self.call_of_a_save();
        let mut fault = Fault { path: path_for(op), ..Fault::of(op) };
        fault.takes_effect = fault.op.can_fail_afterwards() && self.dice.one_in(3);
        if fault.op == Op::Write && !self.dice.one_in(3) {
            (fault.after, fault.error) = (Some(1 + self.dice.below(45)), Some(Errno::Enospc));
        }
        fault
    }

    fn held_save(&mut self) -> Option<()> {
        let (answer, op) = (self.answer_to_save()?, self.call_of_a_save());
        let is_locked_out = op == Op::Lock && self.take(Step::Lock(AtPath::default())).is_some();
        if !is_locked_out {
            self.take(hold(op))?;
        }
        self.take(answer)?;
        let meanwhile = match self.dice.below(6) {
            0 | 1 => self.leave(),
            2 | 3 => self.echo(),
            4 => Some(self.edit()),
            _ => Some(Step::Crash(self.in_session())),
        };
        meanwhile.and_then(|step| self.take(step));
        self.take(if is_locked_out { Step::Unlock(AtPath::default()) } else { Step::Release(Located::made(op)) })
    }

    /// Two sessions save at once, and each may be held at a call of its own.
    fn two_saves(&mut self) -> Option<()> {
        let [main, two] = ["main", "two"].map(Name::made);
        if !self.run.sessions.is_up(Some(&two)) && self.run.state().sessions.len() < MOST_STARTS {
            self.take(Step::Start(Start { id: Some(two.clone()), ..Start::default() }))?;
        }
        let mut saves = Vec::new();
        for session in [main, two] {
            self.session = Some(session).filter(|session| self.run.sessions.is_up(Some(session)))?;
            saves.push((self.answer_to_save()?, self.call_of_a_save()));
        }
        for (answer, op) in &saves {
            self.take(hold(*op)).and_then(|()| self.take(answer.clone()))?;
        }
        // A call may be held only once the other has let go of the lock, so each is released twice. Live, it may be sooner.
        for (_, op) in saves.iter().chain(&saves) {
            let release = Step::Release(Located::made(*op));
            self.take(release.clone()).unwrap_or_else(|| self.steps.push(Located::made(release)));
        }
        Some(())
    }

    fn rules(&mut self) -> String {
        let count = self.dice.below(3) + usize::from(self.words.focus == Focus::Commands);
        let calls: Vec<_> = (0..count).map(|_| self.words.rule(&mut self.dice)).collect();
        let (decoy, is_fancy) =
            (self.words.rule(&mut self.dice), self.words.style > Style::Plain && self.dice.one_in(4));
        let text = rules::file(&calls, &decoy, is_fancy, &mut self.dice);
        if is_too_new(&text, &mut self.dice) { self.rules() } else { text }
    }

    fn edit(&mut self) -> Step {
        let text = self.rules();
        match self.dice.below(4) {
            0 => Step::Remove(AtPath::default()),
            1 => write(Some("rules/z.rules".to_owned()), text),
            _ => Step::Append(Content { text, ..Content::default() }),
        }
    }

    fn damage(&mut self) -> Step {
        match self.dice.below(6) {
            0 => {
                let (shared, rules) = ("shared/team.txt", self.rules());
                self.take(write(Some(format!("rules/{shared}")), rules));
                Step::Symlink(Symlink { path: Some("rules/team.rules".to_owned()), to: shared.to_owned() })
            }
            1 => Step::Append(Content { text: "# ".to_owned(), bytes: vec![0xe4, 0xb8], ..Content::default() }),
            2 => Step::Truncate(Truncate { path: None, by: *self.dice.pick(&[2, 9]) }),
            3 => write(Some("rules/z.rules".to_owned()), "prefix_rule(pattern=[\"ca".to_owned()),
            _ => Step::Append(Content { text: (*self.dice.pick(rules::MISTAKES)).to_owned(), ..Content::default() }),
        }
    }
}
