//! From the logs of successive processes to steps: sessions, turns, and the life of a prompt.
//!
//! Every expectation comes from recorded lines, and cites them. None comes from our engine.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use permitsim_engine::EnvironmentId;
use permitsim_engine::rules::{self, Action};

use super::commands::{self, Grant};
use super::files::RuleFileState;
use super::log::{CallNo, Context, Event, Log, PromptNo, PromptSubject, RequestNo, Source, ThreadNo};
use super::owner::{self, Ownership};
use super::traffic::ListState;
use super::{Imported, tmpdir};
use crate::codex::protocol::Decision;
use crate::codex::wording::{MODELLED_VERSION, UNREADABLE_ANSWER};
use crate::record::RecordingError;
use crate::record::kept_setup::KeptSetup;
use crate::record::start_rules::StartRules;
use crate::scenario::{
    Draft, Expect, ExpectedReview, InSession, Name, Names, Reply, Scenario, Start, Step, TurnSettings, TurnState, With,
};

/// What lasts from one process to the next.
pub(super) struct ScenarioBuilder {
    pub(super) draft: Draft,
    pub(super) files: RuleFileState,
    pub(super) prompts: usize,
    pub(super) inferred: usize,
    warnings: Vec<String>,
    pub(super) lists: ListState,
    pub(super) knows_human_rules: bool,
    tmpdir: Option<PathBuf>,
    /// How many names have been given out, by their first letter.
    names: BTreeMap<char, usize>,
    /// The session that a step means if it names none.
    latest: Option<Name>,
}

impl ScenarioBuilder {
    pub(super) fn new(rules: Option<StartRules>, setup: Option<KeptSetup>) -> Self {
        let mut draft = Draft::default();
        draft.script.semantics = Some(Name::made("codex"));
        // Where the lists are not known, this lets a prompt about any host be replayed.
        draft.script.network.local_binding = true;
        let tmpdir = setup.as_ref().and_then(|setup| setup.tmpdir.clone());
        setup.into_iter().for_each(|setup| setup.apply_to(&mut draft.script));
        let managed = draft.script.managed.policy();
        let knows_human_rules = managed.prefix_rules().any(|rule| rule.decision() == rules::Decision::PromptUser);
        let files = RuleFileState::new(rules, &mut draft);
        let (prompts, inferred, names, latest, warnings, lists) = Default::default();
        Self { draft, files, prompts, inferred, warnings, lists, knows_human_rules, tmpdir, names, latest }
    }

    pub(super) fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Adds what one process did.
    pub(super) fn add_process(&mut self, source: Source<'_>, log: &Log) {
        if let Some(version) = log.version.as_ref().filter(|version| *version != MODELLED_VERSION) {
            self.warn(format!(
                "this was recorded with Codex {version}, and our model has been checked against {MODELLED_VERSION} \
                 only; a divergence may be a difference between the two"
            ));
        }
        let script = &mut self.draft.script;
        script.codex_version = script.codex_version.take().or_else(|| log.version.clone());
        script.home = script.home.take().or_else(|| log.home.clone().filter(|home| home.has_root()));
        if self.latest.is_none() {
            script.shell = commands::configured_shell(&log.calls).filter(|shell| shell != script.shell());
        }
        let tmpdir = self.tmpdir.clone().or_else(|| {
            let folder = tmpdir::infer(log, &self.draft.script.home())?;
            let taken =
                "no line says where $TMPDIR was; since files there were patched with no prompt, it is taken to be";
            self.warn(format!("{taken} {}", folder.display()));
            Some(folder)
        });
        if self.latest.is_some() && !log.threads.is_empty() {
            self.draft.paragraph();
            self.draft.push_noted(Step::Crash(InSession::default()), "the server is restarted");
        }
        let owners = owner::infer(log);
        let mut writer = StepWriter {
            builder: self,
            source,
            log,
            tmpdir,
            traffic: BTreeMap::new(),
            unclear_turns: owner::unclear_turns(log, &owners),
            owners,
            sessions: Vec::new(),
            commands: BTreeMap::new(),
            calls: BTreeMap::new(),
            registered: BTreeSet::new(),
            requests: BTreeMap::new(),
            open: BTreeMap::new(),
            concluded: BTreeSet::new(),
        };
        log.events.iter().for_each(|event| writer.event(&event.what, event.line));
    }

    /// The scenario, with `preface` at its top. `recording` is blamed if it cannot be read back.
    pub(super) fn finish(mut self, preface: &[&str], recording: &Path) -> Result<Imported, RecordingError> {
        if self.latest.is_none() {
            self.draft.push(Step::Start(Start::default()));
        }
        let Self { mut draft, prompts, inferred, warnings, .. } = self;
        draft.script.title.get_or_insert_with(|| format!("Imported from {}", draft.script.transcripts.join(", ")));
        let inferences = "A comment that starts with \"inferred\" marks an input that no line holds.";
        draft.preface = preface.iter().chain([&inferences]).map(|line| (*line).to_owned()).collect();
        draft.preface.extend(warnings.iter().map(|warning| format!("Warning: {warning}")));
        let text = draft.to_string();
        match Scenario::parse("the scenario", &text) {
            Ok(_) => Ok(Imported { text, prompts, inferred, rules: None, warnings }),
            Err(error) => {
                Err(RecordingError::about(recording, format_args!("replay could not read the result: {error}")))
            }
        }
    }
}

/// A thread, as far as the steps have taken it.
pub(super) struct Session {
    name: Name,
    pub(super) context: Context,
    turn: TurnProgress,
    /// How many turns have had a step.
    turns: usize,
    pub(super) grants: Vec<Grant>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum TurnProgress {
    /// It has begun, and gets its step when something happens in it.
    Due,
    Active,
    /// An answer on this line has ended it.
    Aborted(usize),
    Interrupted,
    Ended,
}

/// A tool call that has made network requests.
pub(super) struct Owner {
    pub(super) name: Name,
    pub(super) prompts: Vec<PromptNo>,
    pub(super) requests: Vec<RequestNo>,
}

/// Writes the steps of one process.
pub(super) struct StepWriter<'a> {
    pub(super) builder: &'a mut ScenarioBuilder,
    pub(super) source: Source<'a>,
    pub(super) tmpdir: Option<PathBuf>,
    pub(super) traffic: BTreeMap<RequestNo, Name>,
    pub(super) log: &'a Log,
    pub(super) owners: BTreeMap<PromptNo, Ownership>,
    pub(super) unclear_turns: BTreeSet<usize>,
    pub(super) sessions: Vec<Session>,
    /// The latest step of each command or patch.
    pub(super) commands: BTreeMap<CallNo, Name>,
    /// Those that have not finished.
    pub(super) calls: BTreeMap<CallNo, Owner>,
    /// Those that have had a `call` step.
    pub(super) registered: BTreeSet<CallNo>,
    pub(super) requests: BTreeMap<PromptNo, Name>,
    /// The prompts that our engine should have open, each with the number of its turn.
    pub(super) open: BTreeMap<PromptNo, usize>,
    /// The prompts about commands and patches whose outcome has had its turn to be expected.
    pub(super) concluded: BTreeSet<PromptNo>,
}

pub(super) fn one(name: &Name) -> Option<Names> {
    Some(Names(vec![name.clone()]))
}

impl StepWriter<'_> {
    fn event(&mut self, event: &Event, line: usize) {
        match *event {
            Event::ThreadOpened(thread) => self.start(thread, line),
            Event::ThreadClosed(thread) => {
                self.push(Step::Close(self.in_session(thread)));
                self.open.retain(|prompt, _| self.log.prompts[*prompt].thread != thread);
            }
            Event::TurnBegan(thread, ref context) => {
                (self.sessions[thread].turn, self.sessions[thread].context) = (TurnProgress::Due, (**context).clone());
            }
            Event::Interrupted(thread) => {
                if self.sessions[thread].turn == TurnProgress::Active {
                    self.push(Step::Interrupt(self.in_session(thread)));
                    self.close_turn(thread);
                }
                self.leave_turn(thread, TurnProgress::Interrupted, line);
            }
            Event::TurnEnded(thread) => {
                if self.sessions[thread].turn == TurnProgress::Active {
                    self.push(Step::EndTurn(self.in_session(thread)));
                }
                self.leave_turn(thread, TurnProgress::Ended, line);
            }
            Event::Judged(call) if self.log.calls[call].prompts.is_empty() => self.unprompted(call),
            Event::Judged(_) => {}
            Event::Ran(call) => self.expect_if_unanswered(call),
            Event::Ended(call) => {
                self.expect_if_unanswered(call);
                self.finish(call);
            }
            Event::Asked(prompt) => self.ask(prompt),
            Event::Answered(prompt) => self.answer(prompt),
            Event::Resolved(prompt) => self.withdraw(prompt),
            Event::Requested(request) => self.send(request),
            Event::Left(request) => self.leave_unanswered(request),
            Event::Decided(request) => self.expect_verdict(request),
        }
    }

    pub(super) fn push(&mut self, step: Step) {
        self.builder.draft.push(step);
    }

    /// A step, with those of its inputs that no line holds.
    pub(super) fn infer(&mut self, step: Step, inputs: &[impl AsRef<str>]) {
        let inputs: Vec<_> = inputs.iter().map(AsRef::as_ref).collect();
        if inputs.is_empty() {
            return self.push(step);
        }
        self.builder.inferred += 1;
        self.builder.draft.push_noted(step, format!("inferred: {}", inputs.join("; ")));
    }

    pub(super) fn expect(&mut self, expect: Expect, lines: impl IntoIterator<Item = usize>) {
        let mut lines: Vec<_> = lines.into_iter().collect();
        lines.sort_unstable();
        lines.dedup();
        let seen = lines.iter().map(|line| self.source.cite(*line)).collect();
        self.push(Step::Expect(Box::new(Expect { seen, ..expect })));
    }

    /// A home does not show a prompt that got no answer, so there they cannot be counted.
    pub(super) fn prompts_so_far(&self) -> Option<usize> {
        self.source.shows_prompts().then_some(self.builder.prompts)
    }

    pub(super) fn name(&mut self, letter: char) -> Name {
        let count = self.builder.names.entry(letter).or_default();
        *count += 1;
        Name::made(format!("{letter}{count}"))
    }

    /// The thread's session, where a step has to name it.
    pub(super) fn session(&self, thread: ThreadNo) -> Option<Name> {
        Some(&self.sessions[thread].name).filter(|name| Some(*name) != self.builder.latest.as_ref()).cloned()
    }

    /// An environment, where a step has to name it.
    pub(super) fn environment(&self, thread: ThreadNo, named: Option<&EnvironmentId>) -> Option<EnvironmentId> {
        let primary = self.log.threads[thread].environments.first().cloned().unwrap_or_default();
        named.filter(|named| **named != primary).cloned()
    }

    fn in_session(&self, thread: ThreadNo) -> InSession {
        InSession { session: self.session(thread) }
    }

    fn start(&mut self, number: ThreadNo, line: usize) {
        let (thread, name) = (&self.log.threads[number], self.name('t'));
        self.builder.draft.paragraph();
        self.before_start(thread);
        let parent = thread.parent.map(|parent| self.sessions[parent].name.clone());
        self.push(Step::Start(Start { id: Some(name.clone()), parent, managed: None }));
        self.after_start(thread, &name, line);
        self.builder.latest = Some(name.clone());
        let context = thread.context.clone();
        self.sessions.push(Session { name, context, turn: TurnProgress::Due, turns: 0, grants: Vec::new() });
    }

    /// Gives the thread's turn its step, if that is due. False if the turn has been cut short, and what the server
    /// still says of it crossed that on the wire.
    pub(super) fn enter(&mut self, thread: ThreadNo) -> bool {
        let Session { context, turn, turns, .. } = &self.sessions[thread];
        if *turn == TurnProgress::Due {
            let environments = &self.log.threads[thread].environments;
            let settings = TurnSettings {
                policy: Some(context.policy).filter(|policy| *policy != Default::default()),
                profile: Some(context.sandbox.profile()).filter(|profile| *profile != Default::default()),
                environments: environments.iter().any(|id| *id != Default::default()).then(|| environments.clone()),
                ..TurnSettings::default()
            };
            // A session starts in a turn.
            if *turns > 0 || settings != TurnSettings::default() {
                self.builder.draft.paragraph();
                self.push(Step::Turn(Box::new(TurnSettings { session: self.session(thread), ..settings })));
            }
            self.sessions[thread].turn = TurnProgress::Active;
            self.sessions[thread].turns += 1;
        }
        !self.was_cut_short(thread)
    }

    pub(super) fn was_cut_short(&self, thread: ThreadNo) -> bool {
        matches!(self.sessions[thread].turn, TurnProgress::Aborted(_) | TurnProgress::Interrupted)
    }

    fn is_active(&self, thread: ThreadNo) -> bool {
        self.sessions[thread].turn == TurnProgress::Active
    }

    fn leave_turn(&mut self, thread: ThreadNo, how: TurnProgress, line: usize) {
        if let (TurnProgress::Aborted(answer), None) = (self.sessions[thread].turn, self.session(thread)) {
            let turn = Some(if how == TurnProgress::Interrupted { TurnState::Ended } else { TurnState::Active });
            self.expect(Expect { turn, ..Expect::default() }, [answer, line]);
        }
        self.sessions[thread].turn = how;
    }

    /// The reviews of an interrupted turn close with it.
    fn close_turn(&mut self, thread: ThreadNo) {
        let (prompts, current) = (&self.log.prompts, self.sessions[thread].turns);
        let of_turn = |prompt: &PromptNo, turn: &mut usize| prompts[*prompt].thread == thread && *turn == current;
        for (prompt, _) in self.open.extract_if(.., of_turn).collect::<Vec<_>>() {
            self.after_command_prompt(prompt);
        }
    }

    fn ask(&mut self, number: PromptNo) {
        let prompt = &self.log.prompts[number];
        if !self.enter(prompt.thread) {
            return;
        }
        let mut review = match &prompt.about {
            PromptSubject::Call(call) => self.ask_about_call(*call, number),
            PromptSubject::Host(target, _) => self.ask_about_host(target, number),
            PromptSubject::Request(target, request) => self.ask_about_request(target, *request, number),
        };
        let choices = prompt.approval.available_decisions.as_ref();
        let read = |choice| serde::Deserialize::deserialize(choice).ok().as_ref().map(with);
        review.offered = choices.and_then(|choices| choices.iter().map(read).collect());
        self.builder.prompts += 1;
        self.requests.insert(number, review.of.clone());
        self.open.insert(number, self.sessions[prompt.thread].turns);
        let prompts = self.prompts_so_far();
        self.expect(Expect { review: Some(review), prompts, ..Expect::default() }, [prompt.line]);
    }

    fn answer(&mut self, number: PromptNo) {
        let prompt = &self.log.prompts[number];
        let (Some(name), Some(answer)) = (self.requests.get(&number), &prompt.answer) else { return };
        let mut reply = Reply::new(name.clone(), with(&answer.what));
        match &answer.what {
            Decision::AcceptWithExecpolicyAmendment { execpolicy_amendment: prefix } => {
                reply.prefix = Some(prefix.clone()).filter(|prefix| !prefix.is_empty() || self.source.shows_prompts())
            }
            Decision::ApplyNetworkPolicyAmendment { network_policy_amendment: rule } => {
                reply.host = Some(rule.host.clone().into())
            }
            Decision::Unreadable => reply.text = Some(UNREADABLE_ANSWER.to_owned()),
            Decision::Accept | Decision::AcceptForSession | Decision::Decline | Decision::Cancel => {}
        }
        if self.open.remove(&number).is_none() {
            return self.push(Step::Answer(Box::new(Reply { late: true, ..reply })));
        }
        let saves = prompt.start_of_warning().is_some();
        self.before_host_answer(number);
        if saves {
            self.before_saving(prompt);
        }
        self.push(Step::Answer(Box::new(reply)));
        if saves && !prompt.is_cut_off {
            self.after_saving(prompt, self.requests[&number].clone(), answer.line);
        }
        self.after_command_prompt(number);
        self.after_host_answer(number);
        if answer.what == Decision::Cancel && self.is_active(prompt.thread) {
            self.close_turn(prompt.thread);
            self.sessions[prompt.thread].turn = TurnProgress::Aborted(answer.line);
        }
    }

    /// The prompt has gone with no answer, if it is still open.
    pub(super) fn withdraw(&mut self, prompt: PromptNo) {
        if self.open.remove(&prompt).is_none() {
            return;
        }
        match self.log.prompts[prompt].about {
            PromptSubject::Call(_) => self.push(Step::Drop(self.requests[&prompt].clone())),
            PromptSubject::Host(..) | PromptSubject::Request(..) => self.depart(prompt),
        }
    }
}

/// What a review is expected to show, so far only whose it is.
pub(super) fn review_of(of: Name) -> ExpectedReview {
    ExpectedReview { of, ..ExpectedReview::default() }
}

fn with(decision: &Decision) -> With {
    match decision {
        Decision::Accept => With::AllowOnce,
        Decision::AcceptForSession => With::AllowForSession,
        Decision::AcceptWithExecpolicyAmendment { .. } => With::AllowAlways,
        Decision::ApplyNetworkPolicyAmendment { network_policy_amendment: rule } => match rule.action {
            Action::Allow => With::AllowAlways,
            Action::Deny => With::DenyAlways,
        },
        Decision::Decline | Decision::Unreadable => With::Deny,
        Decision::Cancel => With::Abort,
    }
}
