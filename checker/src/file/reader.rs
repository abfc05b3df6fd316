//! From the lines of a history file to the checker's entries.
//!
//! A history whose first event is `simulator` is seen from inside, and one whose first is `live` from outside. Both may
//! have every kind of event. Any other is an engine's own log, and has only those that any engine can write.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use strum::VariantNames;

use super::lines::Line;
use super::names::{NamedActor, Names};
use crate::checker::{Checker, Finding};
use crate::history::{
    Actor, CallEvent, CallNo, Cause, ClientEvent, ClientNo, Command, Entry, Evaluated, Event, HostRequest,
    RequestEvent, RequestKind, RuleFile, SessionEvent, SessionNo, View, WorldEvent,
};
use crate::ledger::ONLY_FILE;
use crate::read::{Protocol, Semantics, Settings};

/// The events of a log, each with the fields that are read. An engine may add others of any name.
const LOG_EVENTS: [(&str, &[&str]); 15] = [
    ("start", &["session", "rules", "evaluated", "settings", "refused"]),
    ("turn", &["session", "policy", "reviewer", "profile", "environments", "honours-prefix-rules"]),
    ("end-turn", &["session"]),
    ("request", &["session", "id", "host", "protocol", "port", "method", "call", "environment", "addresses"]),
    ("command", &["session", "id", "argv", "escalated", "environment", "cwd", "spells"]),
    ("prompt", &["id", "proposed"]),
    ("withdraw", &["id"]),
    ("answer", &["id", "with", "host", "prefix"]),
    ("save", &["id", "outcome", "rule"]),
    ("verdict", &["id", "allowed", "reason", "sandboxed"]),
    ("drop", &["id"]),
    ("crash", &["session"]),
    ("edit", &["rules", "evaluated"]),
    ("power-loss", &[]),
    ("end", &[]),
];

pub(super) struct Reader<'a> {
    pub(super) checker: Checker,
    /// Not yet taken.
    pub(super) findings: Vec<Finding>,
    names: Names,
    is_a_log: bool,
    evaluate: &'a dyn Fn(&str) -> Option<Evaluated>,
    /// Most starts show the same text as the one before.
    latest_rules: Option<(String, Arc<RuleFile>)>,
    /// Of the line in hand.
    at: Duration,
    actor: Actor,
}

impl<'a> Reader<'a> {
    pub(super) fn new(semantics: Option<Semantics>, evaluate: &'a dyn Fn(&str) -> Option<Evaluated>) -> Self {
        Self {
            checker: Checker::new(View::Outside, semantics, Settings::default()),
            findings: Vec::new(),
            names: Names::default(),
            is_a_log: true,
            evaluate,
            latest_rules: None,
            at: Duration::ZERO,
            actor: Actor::Scenario,
        }
    }

    /// Returns how many things are kept.
    pub(super) fn forget(&mut self) -> usize {
        let kept = self.checker.forget();
        self.names.forget(&self.checker.ledger);
        kept
    }

    pub(super) fn read(&mut self, mut line: Line) -> Result<(), String> {
        let ledger = &self.checker.ledger;
        let kind: String = match line.get("event") {
            None if line.contains_key("format") => {
                return Err("this is a second header; give each history a file".into());
            }
            _ => required(&line, "event")?,
        };
        if self.checker.has_ended() {
            return Err("this event follows `end`; give each history a file".to_owned());
        } else if ledger.now >= u64::from(u32::MAX) {
            return Err(format!("this is past the limit of {} events; split the history", u32::MAX));
        } else if matches!(&*kind, "simulator" | "live") && ledger.now == 0 {
            let view = if kind == "live" { View::Outside } else { View::Inside };
            self.checker = Checker::new(view, ledger.semantics, optional(&line, "settings")?.unwrap_or_default());
            self.is_a_log = false;
            return Ok(());
        } else if !self.is_a_log {
            return self.read_any_event(&kind, line);
        }
        let Some((_, fields)) = LOG_EVENTS.iter().find(|(known, _)| *known == kind) else {
            let known: Vec<_> = LOG_EVENTS.iter().map(|(known, _)| *known).collect();
            return Err(format!("unknown event {kind:?}; it can be {}", known.join(", ")));
        };
        line.retain(|field, value| !value.is_null() && (field == "event" || fields.contains(&field.as_str())));
        match kind.as_str() {
            "start" => self.start_from_outside(&line),
            "edit" => self.show_rules(&line, Cause::Edit).map(drop),
            _ => self.read_from_either_side(&kind, line),
        }
    }

    fn observe(&mut self, event: Event) {
        self.findings.extend(self.checker.observe(&Entry { at: self.at, actor: self.actor, event }));
    }

    fn read_any_event(&mut self, kind: &str, line: Line) -> Result<(), String> {
        self.at = optional(&line, "at")?.unwrap_or_default();
        self.actor = match optional::<NamedActor>(&line, "actor")? {
            // A request that arrives on a connection acts before it has a number.
            Some(NamedActor::Request(_)) if kind == "request" => Actor::Scenario,
            Some(actor) => self.names.actor(&actor, &self.checker.ledger)?,
            None => Actor::Scenario,
        };
        let session = |field| self.names.session(Some(&name(&line, field)?));
        let event = match kind {
            "loading" => {
                let parent = line.contains_key("parent").then(|| session("parent")).transpose()?;
                self.begin_loading(name(&line, "session")?, parent, true);
                return Ok(());
            }
            "copy" => Event::Copied { from: session("from")?, to: session("to")? },
            "call" => {
                let (call, name) = (CallNo::next_in(&self.checker.ledger.calls), name(&line, "call")?);
                let (session, environment) = (session("session")?, required(&line, "environment")?);
                self.names.calls.insert(name.clone(), call);
                Event::CallBegan { call, name, session, environment, profile: optional(&line, "profile")? }
            }
            "sent" => {
                let (client, own) = (ClientNo::next_in(&self.checker.ledger.wire.clients), name(&line, "client")?);
                let reuses =
                    line.contains_key("reuses").then(|| self.names.client(&name(&line, "reuses")?)).transpose()?;
                let (session, target) = (session("session")?, self.target(&line)?);
                self.names.clients.insert(own.clone(), client);
                Event::Sent { client, name: own, session, target, reuses }
            }
            // Its request may be long over.
            "late-answer" => return Ok(()),
            _ if CallEvent::VARIANTS.contains(&kind) => {
                Event::Call(self.names.call(&name(&line, "call")?)?, whole(line)?)
            }
            _ if ClientEvent::VARIANTS.contains(&kind) => {
                Event::Client(self.names.client(&name(&line, "client")?)?, whole(line)?)
            }
            _ => return self.read_from_either_side(kind, line),
        };
        self.observe(event);
        Ok(())
    }

    fn read_from_either_side(&mut self, kind: &str, line: Line) -> Result<(), String> {
        let session = line.contains_key("session").then(|| name(&line, "session")).transpose()?;
        match kind {
            "request" | "command" | "patch" => self.arrive(kind, session, line)?,
            "crash" if session.as_ref().is_some_and(|name| self.names.has_stopped(name)) => {}
            "crash" if session.is_none() => self.crash_all(),
            _ if SessionEvent::VARIANTS.contains(&kind) => {
                self.in_session(self.names.session(session.as_deref())?, whole(line)?);
            }
            _ if RequestEvent::VARIANTS.contains(&kind) => {
                let request = self.names.request(&name(&line, "id")?, &self.checker.ledger)?;
                self.observe(Event::Request(request, whole(line)?));
            }
            _ if WorldEvent::VARIANTS.contains(&kind) => {
                let event = whole(line)?;
                if matches!(event, WorldEvent::PowerLoss { .. }) {
                    self.crash_all();
                }
                self.observe(Event::World(event));
            }
            _ => return Err(format!("unknown event {kind:?}; judge the history with the release that wrote it")),
        }
        Ok(())
    }

    fn in_session(&mut self, session: SessionNo, event: SessionEvent) {
        let stops = matches!(event, SessionEvent::Crash | SessionEvent::Start { refused: true, .. });
        self.observe(Event::Session(session, event));
        let ledger = &mut self.checker.ledger;
        if let Some(nameless) = stops.then(|| self.names.stop(&ledger.sessions[session].name, session)).flatten() {
            ledger.replace_session(nameless);
        }
    }

    fn crash_all(&mut self) {
        let running: Vec<_> = self.names.running.values().copied().collect();
        running.into_iter().for_each(|session| self.in_session(session, SessionEvent::Crash));
    }

    /// As in a scenario, a session that still has the name is killed first.
    fn make_way_for(&mut self, name: &str) {
        if let Some(namesake) = self.names.running.get(name).copied() {
            self.in_session(namesake, SessionEvent::Crash);
        }
        self.names.take_stopped(name).into_iter().for_each(|namesake| self.checker.ledger.replace_session(namesake));
    }

    fn begin_loading(&mut self, name: Arc<str>, parent: Option<SessionNo>, shows_rules: bool) -> SessionNo {
        self.make_way_for(&name);
        let session = self.checker.ledger.sessions.next_number();
        self.names.running.insert(name.clone(), session);
        self.names.latest_session = Some(name.clone());
        self.observe(Event::Loading { session, name, parent, shows_rules });
        session
    }

    fn start_from_outside(&mut self, line: &Line) -> Result<(), String> {
        let (name, refused) = (name(line, "session")?, optional(line, "refused")?.unwrap_or(false));
        self.checker.configure(optional(line, "settings")?.unwrap_or_default());
        self.make_way_for(&name);
        let shows_rules = line.contains_key("rules") && self.show_rules(line, Cause::Unexplained)?;
        let session = self.begin_loading(name, None, shows_rules);
        self.in_session(session, SessionEvent::Start { refused, error: String::new() });
        Ok(())
    }

    /// Says whether the line shows which rules are on disk.
    fn show_rules(&mut self, line: &Line, cause: Cause) -> Result<bool, String> {
        let evaluated: Option<Evaluated> = optional(line, "evaluated")?;
        let content = optional::<String>(line, "rules")?.map(|text| match self.latest_rules.take() {
            Some((same, file)) if same == text && evaluated.is_none() => (text, file),
            _ => {
                let file =
                    RuleFile::read(text.clone().into_bytes(), |text| evaluated.or_else(|| (self.evaluate)(text)));
                (text, Arc::new(file))
            }
        });
        let file = content.as_ref().map(|(_, file)| file.clone()).filter(|file| !file.is_unread());
        self.latest_rules = content;
        let is_shown = file.is_some();
        let shown = |file| WorldEvent::File { path: ONLY_FILE.into(), content: Some(file), cause };
        self.observe(Event::World(file.map_or(WorldEvent::UnseenEdit, shown)));
        Ok(is_shown)
    }

    fn arrive(&mut self, kind: &str, session: Option<Arc<str>>, line: Line) -> Result<(), String> {
        let (id, session) = (name(&line, "id")?, self.names.session(session.as_deref())?);
        if let Some(namesake) = self.names.open_request(&id, &self.checker.ledger) {
            if self.checker.ledger.requests[namesake].end.is_none() {
                return Err(format!("a request with the id {id:?} is still open; give this one another id"));
            }
            self.checker.ledger.replace_request(namesake);
        }
        let ledger = &self.checker.ledger;
        let client = line.contains_key("client").then(|| self.names.client(&name(&line, "client")?)).transpose()?;
        let retry_of = line.contains_key("retry-of").then(|| self.names.request(&name(&line, "retry-of")?, ledger));
        let kind = match kind {
            "request" => RequestKind::Host(self.target(&line)?),
            "patch" => RequestKind::Patch(whole(line)?),
            _ => RequestKind::Command {
                retry_of: retry_of.transpose()?,
                command: Arc::new(whole::<Command>(line)?.with_shape()),
            },
        };
        let request = self.checker.ledger.requests.next_number();
        self.names.requests.insert(id.clone(), request);
        self.observe(Event::Requested { request, name: id, session, kind, client });
        Ok(())
    }

    fn target(&mut self, line: &Line) -> Result<Arc<HostRequest>, String> {
        let protocol = optional(line, "protocol")?.unwrap_or(Protocol::Https);
        let call = match line.contains_key("call").then(|| name(line, "call")).transpose()? {
            Some(label) if self.checker.ledger.view == View::Outside => Some(self.names.label(&label)),
            Some(name) => Some(self.names.call(&name)?),
            None => None,
        };
        Ok(Arc::new(HostRequest {
            host: required(line, "host")?,
            protocol,
            port: optional(line, "port")?.unwrap_or(protocol.usual_port()),
            method: optional(line, "method")?,
            call,
            environment: optional(line, "environment")?,
            addresses: optional::<Vec<IpAddr>>(line, "addresses")?,
        }))
    }
}

fn whole<T: DeserializeOwned>(line: Line) -> Result<T, String> {
    T::deserialize(Value::Object(line)).map_err(|error| format!("{error}; correct this event"))
}

fn optional<T: DeserializeOwned>(line: &Line, field: &str) -> Result<Option<T>, String> {
    let read = line.get(field).map(Option::<T>::deserialize).transpose();
    read.map(Option::flatten).map_err(|error| match line[field].as_i64() {
        // The error does not always show a number.
        Some(number) => format!("`{field}` cannot be {number}: {error}; correct that field"),
        None => format!("in `{field}`: {error}; correct that field"),
    })
}

fn required<T: DeserializeOwned>(line: &Line, field: &str) -> Result<T, String> {
    optional(line, field)?.ok_or_else(|| format!("missing field `{field}`; add it"))
}

/// A text, or a whole number.
fn name(line: &Line, field: &str) -> Result<Arc<str>, String> {
    match line.get(field).and_then(Value::as_number) {
        Some(number) if !number.is_f64() => Ok(number.to_string().into()),
        Some(_) | None => required(line, field),
    }
}
