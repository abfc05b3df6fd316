//! From the steps of an imported scenario to the checker's entries: sessions, turns and restarts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use permitsim_checker::history::{Actor, Cause, Entry, Event, SessionEvent, SessionNo, View, WorldEvent};
use permitsim_checker::internal::{Checker, Finding};
use permitsim_engine::ports::RuleEvaluator;

use super::RecordedViolation;
use super::requests::Requests;
use super::rules::KnownRules;
use crate::scenario::{Located, Name, Script, Step, for_checker};

pub(super) struct RecordedHistory<'a> {
    pub(super) script: &'a Script,
    evaluator: Option<&'a dyn RuleEvaluator>,
    checker: Checker,
    pub(super) rules: KnownRules,
    pub(super) requests: Requests<'a>,
    /// Those that are running.
    sessions: BTreeMap<Name, SessionNo>,
    pub(super) crashed: BTreeSet<SessionNo>,
    starts: u32,
    latest: Option<Name>,
    /// Of the step in hand.
    pub(super) offset: usize,
    pub(super) violations: Vec<RecordedViolation>,
}

impl<'a> RecordedHistory<'a> {
    pub(super) fn new(script: &'a Script, evaluator: Option<&'a dyn RuleEvaluator>) -> Self {
        Self {
            script,
            evaluator,
            checker: Checker::new(View::Outside, None, for_checker::settings(script)),
            rules: KnownRules::default(),
            requests: Requests::new(script),
            sessions: BTreeMap::new(),
            crashed: BTreeSet::new(),
            starts: 0,
            latest: None,
            offset: 0,
            violations: Vec::new(),
        }
    }

    pub(super) fn add(&mut self, step: &'a Located<Step>) {
        self.offset = step.offset;
        let named = step.session().and_then(|named| named.as_ref().or(self.latest.as_ref())).cloned();
        let session = named.as_ref().and_then(|name| self.sessions.get(name).copied());
        match &step.value {
            Step::Start(start) => self.start(start.name(), start.parent.as_ref()),
            Step::Restart(_) => {
                self.rules.restart();
                named.into_iter().for_each(|name| self.start(name, None));
            }
            Step::Crash(only) if only.session.is_some() => named.iter().for_each(|name| self.crash(name)),
            Step::Crash(_) | Step::PowerLoss(_) => {
                self.rules.restart();
                self.sessions.clone().keys().for_each(|name| self.crash(name));
            }
            Step::Turn(turn) => self.in_session(session, SessionEvent::Turn(Box::new(for_checker::turn(turn)))),
            Step::EndTurn(_) => self.in_session(session, SessionEvent::EndTurn),
            Step::Interrupt(_) | Step::Close(_) => {
                session.into_iter().for_each(|session| self.close_prompts_of(session));
                let is_closed = matches!(step.value, Step::Close(_));
                self.in_session(session, if is_closed { SessionEvent::Close } else { SessionEvent::Interrupt });
            }

            Step::Request(_) | Step::Command(_) | Step::SandboxDenial(_) | Step::Patch(_) => {
                self.arrive(step, session);
            }
            Step::Answer(reply) => self.answer(reply),
            Step::Drop(name) | Step::Disconnect(name) | Step::Withdraw(name) => self.depart(name),
            Step::Expect(expect) if !expect.seen.is_empty() => self.see(expect),

            Step::Write(_) | Step::Append(_) if self.script.guessed_rules => self.rules.forget(),
            Step::Write(content) => self.rules.write(content, self.script),
            Step::Append(content) => self.rules.append(content, self.script),
            Step::Truncate(_) | Step::Remove(_) | Step::Mkdir(_) | Step::Symlink(_) => self.rules.forget(),

            // These only make our engine meet what the recorded one did. What came of them is in the expectations.
            Step::Call(_) | Step::Finish(_) | Step::Advance(_) | Step::Fault(_) | Step::Dns(_) => {}
            // No line of a transcript shows these.
            Step::Expect(_)
            | Step::Refresh(_)
            | Step::StopProxy(_)
            | Step::CloseProxy(_)
            | Step::Copy(_)
            | Step::Cancel(_)
            | Step::Discard(_)
            | Step::EnvironmentPolicy(_)
            | Step::AppendLate(_)
            | Step::Hold(_)
            | Step::Release(_)
            | Step::Reset(_)
            | Step::Latency(_)
            | Step::HoldLink(_)
            | Step::Partition(_)
            | Step::Heal(_)
            | Step::ResetLink(_)
            | Step::Lock(_)
            | Step::Unlock(_)
            | Step::Race(_) => {}
        }
    }

    /// Only what befalls a request can show a violation here: no line shows the disk.
    pub(super) fn observe(&mut self, event: Event) -> Vec<Finding> {
        self.checker.observe(&Entry { at: Duration::ZERO, actor: Actor::Scenario, event }).collect()
    }

    fn in_session(&mut self, session: Option<SessionNo>, event: SessionEvent) {
        if let Some(session) = session {
            self.observe(Event::Session(session, event));
        }
    }

    fn crash(&mut self, name: &Name) {
        let session = self.sessions.remove(name);
        self.crashed.extend(session);
        self.in_session(session, SessionEvent::Crash);
    }

    fn start(&mut self, name: Name, parent: Option<&Name>) {
        self.crash(&name);
        if let Some(file) = self.rules.take_if_changed(self.evaluator) {
            let content = Some(Arc::new(file));
            self.observe(Event::World(WorldEvent::File { path: "rules".into(), content, cause: Cause::Edit }));
        }
        let (session, parent) = (SessionNo(self.starts), parent.and_then(|parent| self.sessions.get(parent).copied()));
        self.starts += 1;
        self.observe(Event::Loading { session, name: name.value.clone(), parent, shows_rules: true });
        self.in_session(Some(session), SessionEvent::Start { refused: false, error: String::new() });
        self.sessions.insert(name.clone(), session);
        self.latest = Some(name);
    }
}
