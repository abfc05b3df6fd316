//! Sessions and their turns. Each session is one process of the target, with one thread.

use permitsim_checker::history::{Cause, SessionEvent};
use permitsim_engine::permissions::{ApprovalPolicy, Profile};
use serde_json::{Value, json};

use super::requests::{End, Subject};
use super::saves::Saves;
use super::{Driver, Untaken, not_live};
use crate::codex::wording::{NOT_LOADED, RULES_DROPPED};
use crate::live::Seen;
use crate::live::rig::machine::PROJECT;
use crate::live::rig::server::{Message, Method, Server, in_our_words};
use crate::live::rig::{config, model};
use crate::scenario::{Name, Script, TurnSettings};

pub(super) struct Session {
    pub(super) name: Name,
    pub(super) server: Server,
    pub(super) phase: Phase,
    pub(super) has_exited: bool,
    /// As the scenario has it. The target is told of it only when something is to happen in it.
    pub(super) turn: Option<(ApprovalPolicy, Profile)>,
    pub(super) saves: Saves,
    thread_id: Value,
    real_turn: RealTurn,
    turn_id: Option<Value>,
    /// The target keeps that of its latest turn.
    profile: Profile,
    /// A start can say so twice.
    has_warned_of_its_rules: bool,
}

#[derive(PartialEq, Eq)]
pub(super) enum Phase {
    Loading,
    Up,
    Closed,
    Refused(String),
    Crashed,
}

/// The turn as the target has it.
enum RealTurn {
    None,
    Starting,
    Open(model::Response),
    /// An interrupted response stays open, or the turn would fail before it is interrupted.
    Ending {
        _response: Option<model::Response>,
    },
}

impl Session {
    pub(super) fn is_alive(&self) -> bool {
        matches!(self.phase, Phase::Loading | Phase::Up | Phase::Closed)
    }

    /// Whether it is on its way from one state to another.
    pub(super) fn is_changing(&self) -> bool {
        match (&self.phase, &self.real_turn) {
            (Phase::Loading, _) | (Phase::Up, RealTurn::Starting | RealTurn::Ending { .. }) => true,
            (Phase::Up, RealTurn::Open(_)) => self.turn_id.is_none(),
            (Phase::Up, RealTurn::None) => false,
            (Phase::Closed | Phase::Refused(_) | Phase::Crashed, _) => !self.has_exited,
        }
    }

    pub(super) fn take_turn_settings(&mut self, settings: &TurnSettings, Script { turn: first, .. }: &Script) {
        let (policy, profile) = (settings.policy.or(first.policy), settings.profile.or(first.profile));
        self.turn = Some((policy.unwrap_or_default(), profile.unwrap_or_default())).filter(|_| self.phase == Phase::Up);
    }

    /// The target is about to end its turn early.
    pub(super) fn expect_an_interrupt(&mut self) {
        self.turn = None;
        self.real_turn = match std::mem::replace(&mut self.real_turn, RealTurn::None) {
            RealTurn::Open(response) => RealTurn::Ending { _response: Some(response) },
            other => other,
        };
    }
}

impl Driver<'_> {
    /// The latest of that name, or of the latest `start`'s.
    pub(super) fn session_named(&self, name: Option<&Name>) -> Option<usize> {
        let name = name.or(self.default_session.as_ref())?;
        self.sessions.iter().rposition(|session| session.name == *name)
    }

    pub(super) fn start(&mut self, name: Name) -> Result<(), Untaken> {
        if let Some(namesake) = self.session_named(Some(&name)) {
            self.crash(namesake);
            self.listen_while(|it| !it.sessions[namesake].has_exited);
        }
        let server = Server::start(&self.job.program, self.script, self.sessions.len(), &self.to_inputs)?;
        self.disk.add_process(server.id(), name.clone());
        self.show_rules(Cause::Unexplained);
        self.seen.push(Seen::Loading { name: name.to_string() });
        let capabilities = json!({ "experimentalApi": true, "requiredHumanApproval": true });
        let client = json!({ "name": "permitsim", "version": "1" });
        server.request(Method::Initialize, json!({ "clientInfo": client, "capabilities": capabilities }));
        self.sessions.push(Session {
            name,
            server,
            phase: Phase::Loading,
            has_exited: false,
            turn: None,
            saves: Saves::default(),
            thread_id: Value::Null,
            real_turn: RealTurn::None,
            turn_id: None,
            profile: Profile::default(),
            has_warned_of_its_rules: false,
        });
        Ok(())
    }

    pub(super) fn crash_all(&mut self) {
        self.wait_for_the_log();
        (0..self.sessions.len()).for_each(|session| self.crash_at_once(session));
    }

    pub(super) fn crash(&mut self, session: usize) {
        if self.sessions[session].is_alive() {
            self.wait_for_the_log();
        }
        self.crash_at_once(session);
    }

    fn crash_at_once(&mut self, session: usize) {
        if self.sessions[session].is_alive() {
            self.kill(session, Phase::Crashed, SessionEvent::Crash);
        }
    }

    fn refuse_start(&mut self, session: usize, error: &str) {
        let about_rules = error.find(NOT_LOADED).map(|start| &error[start..]);
        let said = in_our_words(about_rules.unwrap_or(error));
        self.kill(session, Phase::Refused(said.clone()), SessionEvent::Start { refused: true, error: said });
        if about_rules.is_none() {
            self.skip(format!("the target does not start with the scenario's settings: {error}"));
        }
    }

    fn kill(&mut self, number: usize, phase: Phase, event: SessionEvent) {
        let session = &mut self.sessions[number];
        session.server.kill();
        (session.phase, session.turn, session.saves) = (phase, None, Saves::default());
        self.disk.cut_off(number);
        for request in self.requests.iter_mut().filter(|request| request.session == number) {
            request.end.get_or_insert(End::Crashed);
        }
        self.note_of_session(number, event);
    }

    /// Its client goes away.
    pub(super) fn close(&mut self, number: usize) {
        let session = &mut self.sessions[number];
        session.server.close_input();
        (session.phase, session.turn) = (Phase::Closed, None);
        self.note_of_session(number, SessionEvent::Close);
    }

    /// Tells the target of the scenario's turn, if there is one and it has not been told.
    pub(super) fn open_turn(&mut self, number: usize) {
        self.listen_while(|it| it.sessions[number].is_changing());
        let session = &mut self.sessions[number];
        let (Some((policy, profile)), RealTurn::None) = (session.turn, &session.real_turn) else { return };
        let input = json!([{ "type": "text", "text": "Go on." }]);
        let mut params =
            json!({ "threadId": session.thread_id, "input": input, "approvalPolicy": config::policy(policy) });
        if std::mem::replace(&mut session.profile, profile) != profile {
            let (name, value) = config::profile(profile);
            params[name] = value;
        }
        (session.real_turn, session.turn_id) = (RealTurn::Starting, None);
        session.server.request(Method::StartTurn, params);
        self.listen_while(|it| it.sessions[number].is_changing());
    }

    /// Has the model ask for `exec_command`.
    pub(super) fn call_tool(&mut self, session: usize, id: &str, arguments: &Value) -> Result<(), Untaken> {
        self.open_turn(session);
        match &mut self.sessions[session].real_turn {
            RealTurn::Open(response) => response.call_tool(id, arguments),
            RealTurn::Starting if !self.disk.keeps_somebody_waiting() => {
                self.fail("it hangs in the start of a turn".to_owned());
                return not_live("its turn has not begun");
            }
            _ => return not_live("the model asks for nothing outside a turn"),
        }
        Ok(())
    }

    pub(super) fn end_turn(&mut self, number: usize) -> Result<(), Untaken> {
        let mut waiting = self.requests.iter().filter(|request| request.session == number && request.end.is_none());
        if waiting.any(|request| request.has_an_open_prompt() || !matches!(request.subject, Subject::Host { .. }))
            || self.calls.iter().any(|call| call.session == number && call.holds_up_its_turn())
        {
            return not_live("a live turn ends only when no prompt is open, and every command in it has ended");
        }
        let session = &mut self.sessions[number];
        session.turn = None;
        if let RealTurn::Open(_) = session.real_turn
            && let RealTurn::Open(response) =
                std::mem::replace(&mut session.real_turn, RealTurn::Ending { _response: None })
        {
            response.end();
        }
        self.listen_while(|it| it.sessions[number].is_changing());
        if self.sessions[number].is_changing() { not_live("the target does not end its turn now") } else { Ok(()) }
    }

    pub(super) fn interrupt(&mut self, number: usize) {
        let session = &mut self.sessions[number];
        if let (Phase::Up, RealTurn::Open(_)) = (&session.phase, &session.real_turn) {
            session
                .server
                .request(Method::Interrupt, json!({ "threadId": session.thread_id, "turnId": session.turn_id }));
        }
        session.expect_an_interrupt();
        self.note_of_session(number, SessionEvent::Interrupt);
    }

    /// The first request of a turn is its script. Any later one only brings the results, and gets nothing more.
    pub(super) fn hear_from_model(&mut self, session: usize, response: model::Response) {
        match &mut self.sessions[session].real_turn {
            turn @ RealTurn::Starting => *turn = RealTurn::Open(response),
            _ => response.end(),
        }
    }

    pub(super) fn hear_from_server(&mut self, number: usize, message: Message) {
        let session = &mut self.sessions[number];
        match message {
            Message::Exited { last_words } => {
                session.has_exited = true;
                match session.phase {
                    Phase::Loading => self.refuse_start(number, &format!("it exits: {last_words}")),
                    Phase::Up => self.fail(format!("the target exits unasked: {last_words}")),
                    Phase::Closed | Phase::Refused(_) | Phase::Crashed => {}
                }
            }
            _ if !session.is_alive() => {}
            Message::NotUnderstood(why) => self.fail(why),
            Message::Response(method, result) => self.hear_response(number, method, result),
            Message::Warning(text) if text.starts_with(RULES_DROPPED) => {
                if !std::mem::replace(&mut session.has_warned_of_its_rules, true) {
                    self.warn(number, text);
                }
            }
            Message::Warning(text) => {
                session.saves.note_warning();
                self.warn(number, text);
            }
            Message::TurnEnded => self.hear_that_the_turn_ended(number),
            Message::Prompt { id, approval } => self.hear_prompt(number, id, *approval),
            Message::Resolved(id) => self.hear_that_a_prompt_closed(number, &id),
            Message::ToolResult { id, output } => {
                self.hear_result_of_command(&id, &output);
                self.hear_result_of_call(&id, &output);
            }
            Message::ProcessEnded { id, ending, output } => {
                self.claim_start(&id, &output);
                self.hear_end_of_call(&id, ending);
            }
        }
    }

    fn warn(&mut self, session: usize, text: String) {
        self.warnings.push(text.clone());
        self.note_of_session(session, SessionEvent::Warning { text });
    }

    fn hear_response(&mut self, number: usize, method: Method, result: Result<Value, String>) {
        let session = &mut self.sessions[number];
        match (method, result) {
            (Method::Initialize, Ok(result)) => {
                // As in `permitsim/0.177.3 (Ubuntu 24.4.0; x86_64)`.
                let version = result["userAgent"].as_str().and_then(|agent| agent.split(['/', ' ']).nth(1));
                self.seen.extend(version.map(|version| Seen::Version(version.to_owned())));
                session.server.send(&json!({ "method": "initialized" }));
                session.server.request(Method::StartThread, json!({ "cwd": PROJECT, "approvalsReviewer": "user" }));
            }
            (Method::StartThread, Ok(result)) => {
                (session.phase, session.thread_id) = (Phase::Up, result["thread"]["id"].clone());
                session.take_turn_settings(&TurnSettings::default(), self.script);
                self.disk.end_load(number);
                self.note_of_session(number, SessionEvent::Start { refused: false, error: String::new() });
            }
            (Method::StartThread, Err(error)) => self.refuse_start(number, &error),
            (Method::StartTurn, Ok(result)) => session.turn_id = Some(result["turn"]["id"].clone()),
            // The turn may have ended by itself just then.
            (Method::Interrupt, _) => {}
            (Method::Initialize | Method::StartTurn, Err(error)) => {
                self.fail(format!("it refuses `{method}`: {error}"))
            }
        }
    }

    fn hear_that_the_turn_ended(&mut self, number: usize) {
        let session = &mut self.sessions[number];
        session.real_turn = RealTurn::None;
        if session.turn.take().is_some() {
            self.note_of_session(number, SessionEvent::EndTurn);
        }
        self.calls.iter_mut().filter(|call| call.session == number).for_each(|call| call.note_that_its_turn_ended());
        for request in self.requests.iter_mut().filter(|request| request.session == number) {
            request.note_that_its_turn_ended();
        }
    }
}
