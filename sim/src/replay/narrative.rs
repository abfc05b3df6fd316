//! A sentence for each step and event that a reader needs.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;
use std::sync::Arc;

use anstyle::Style;
use permitsim_checker::history::{
    Actor, Answer, CallEvent, Cause, ClientEvent, ClientNo, ClientResponse, CommitOutcome, Departure, Entry, Event,
    LinkChange, PortResult, RequestEvent, RequestKind, RequestNo, Reviewer, Role, RuleFile, SessionEvent, SessionNo,
    View, WorldEvent,
};
use permitsim_checker::internal::ONLY_FILE;
use permitsim_checker::read::{Health, Rule, TurnSettings};

use crate::helpers::shell;
use crate::helpers::style::{FAINT, GOOD, NOTABLE, count};
use crate::scenario::{Content, Fault, Op, Script, Step, With, for_checker, inline};
use crate::simulator::events::explain;
use crate::simulator::state::NameTable;

pub(super) struct Sentence {
    pub(super) who: String,
    pub(super) text: String,
    pub(super) style: Style,
}

fn say(who: impl ToString, text: impl Into<String>) -> Option<Sentence> {
    Some(Sentence { who: who.to_string(), text: text.into(), style: Style::new() })
}

fn styled(style: Style, who: impl ToString, text: impl Into<String>) -> Option<Sentence> {
    say(who, text).map(|sentence| Sentence { style, ..sentence })
}

pub(super) struct Narrator<'a> {
    names: &'a NameTable,
    /// With a final slash.
    home: String,
    first_turn: TurnSettings,
    view: View,
    /// Each approval's owner, by its request's session and its generation.
    owners: BTreeMap<(SessionNo, u64), RequestNo>,
    sessions_of_requests: Vec<SessionNo>,
    several_sessions: bool,
    several_folders: bool,
    files: BTreeMap<Arc<str>, Arc<RuleFile>>,
}

impl<'a> Narrator<'a> {
    pub(super) fn new(names: &'a NameTable, script: &Script, view: View) -> Self {
        let folders = script.steps.iter().flat_map(|step| step.members()).filter_map(|step| match step {
            Step::Command(command) => Some(command.directory()),
            Step::Patch(patch) => Some(patch.directory()),
            _ => None,
        });
        Self {
            names,
            home: format!("{}/", script.home().display()),
            first_turn: for_checker::turn(&script.turn),
            view,
            owners: BTreeMap::new(),
            sessions_of_requests: Vec::new(),
            several_sessions: names.sessions.iter().any(|name| *name != names.sessions[0]),
            several_folders: folders.collect::<BTreeSet<_>>().len() > 1,
            files: BTreeMap::new(),
        }
    }

    /// Nothing for a step whose effect the next events tell.
    pub(super) fn step(&self, step: &Step) -> Option<Sentence> {
        let file = |path: &Option<String>| path.clone().unwrap_or_else(|| "rules/default.rules".to_owned());
        let size = |content: &Content| count((content.text.len() + content.bytes.len()) as u64, "byte");
        match step {
            Step::Write(new) => say("outside", format!("writes {} ({})", file(&new.path), size(new))),
            Step::Append(new) => say("outside", format!("appends {} to {}", size(new), file(&new.path))),
            Step::AppendLate(text) => say(
                "outside",
                format!("appends {} to the file that was just replaced", count(text.len() as u64, "byte")),
            ),
            Step::Truncate(cut) => {
                say("outside", format!("cuts {} off {}", count(cut.by as u64, "byte"), file(&cut.path)))
            }
            Step::Remove(at) => say("outside", format!("removes {}", file(&at.path))),
            Step::Mkdir(at) => say("outside", format!("makes {} a directory", file(&at.path))),
            Step::Symlink(link) => say("outside", format!("makes {} a symlink to {}", file(&link.path), link.to)),
            Step::Lock(at) => say("outside", format!("takes the lock on {}", file(&at.path))),
            Step::Unlock(at) => say("outside", format!("releases the lock on {}", file(&at.path))),
            Step::Dns(dns) => say("dns", format!("{} now resolves to {:?}", *dns.host, dns.addresses)),
            Step::Advance(span) => say("clock", format!("moves on by {}", String::from(*span))),
            Step::Fault(fault) => say("fault", describe_fault(fault)),
            Step::Hold(hold) => say("hold", format!("will park a coming {} call", hold.op)),
            Step::Release(op) => say("hold", format!("lets the {op} call go on")),
            Step::Disconnect(name) if self.names.clients.contains(name) => say(name, "its client hangs up"),
            Step::Reset(name) => say(name, "its client resets its connection"),
            Step::Cancel(call) => say(format_args!("call {call}"), "is stopped from outside"),
            Step::Expect(expect) => {
                let text = inline(expect);
                styled(FAINT, "expect", shorten(text[1..text.len() - 1].trim()))
            }
            _ => None,
        }
    }

    pub(super) fn entry(&mut self, entry: &Entry) -> Option<Sentence> {
        let NameTable { sessions, calls, clients, .. } = self.names;
        match &entry.event {
            Event::Loading { name, parent, .. } => say(name, format!("is a child of {}", sessions[(*parent)?])),
            Event::Session(session, event) => self.of_session(&sessions[*session], event, entry.actor),
            Event::Copied { from, to } => say(&sessions[*to], format!("copies the approvals of {}", sessions[*from])),
            Event::CallBegan { name, environment, .. } => {
                say(format_args!("call {name}"), format!("begins in the environment {environment}"))
            }
            Event::Call(call, event) => say(
                format_args!("call {}", calls[*call]),
                match event {
                    CallEvent::Runs { .. } | CallEvent::Finishing { .. } => return None,
                    CallEvent::Cancel => "is cancelled".to_owned(),
                    CallEvent::Finish { rejection: None, .. } => "finishes".to_owned(),
                    CallEvent::Finish { rejection: Some(text), .. } => format!("finishes, rejected: {text}"),
                    CallEvent::Discard => "is dropped without a result".to_owned(),
                },
            ),
            Event::Requested { name, session, kind, .. } => {
                self.sessions_of_requests.push(*session);
                let place =
                    if self.several_sessions { format!(", in session {}", sessions[*session]) } else { String::new() };
                say(name, self.what_is_asked(kind) + &place)
            }
            Event::Request(request, event) => self.of_request(*request, event),
            Event::Sent { name, reuses: None, .. } => styled(FAINT, name, "its client connects to the proxy"),
            Event::Sent { name, reuses: Some(earlier), .. } => {
                styled(FAINT, name, format!("is sent on the connection of {}", clients[*earlier]))
            }
            Event::Client(client, event) => self.of_client(*client, event),
            Event::World(event) => self.of_world(event, entry.actor),
        }
    }

    fn of_session(&self, name: &str, event: &SessionEvent, actor: Actor) -> Option<Sentence> {
        match event {
            SessionEvent::Memory { rules } if matches!(actor, Actor::Start(_)) => {
                say(name, format!("session starts with {}", list(rules)))
            }
            SessionEvent::Start { refused: false, .. } if self.view == View::Outside => say(name, "session starts"),
            SessionEvent::Start { refused: true, error } => styled(NOTABLE, name, format!("does not start: {error}")),
            SessionEvent::Turn(turn) => {
                say(name, format!("begins a turn, with approval policy {}", turn.over(&self.first_turn).policy))
            }
            SessionEvent::EndTurn => say(name, "ends its turn"),
            SessionEvent::Interrupt => say(name, "has its turn interrupted"),
            SessionEvent::Close => say(name, "is closed"),
            SessionEvent::Refresh { profile } => say(name, format!("rebuilds its lists for the profile {profile}")),
            SessionEvent::StopProxy => say(name, "stops its proxy"),
            SessionEvent::CloseProxy => say(name, "closes its proxy"),
            SessionEvent::Managed { managed } => say(name, format!("is managed with {}", list(managed.rules()))),
            SessionEvent::EnvironmentPolicy { environment, policy, managed } => {
                let rules = policy
                    .as_ref()
                    .map_or("no policy".to_owned(), |policy| list(&[policy.rules(), managed.rules()].concat()));
                say(name, format!("gives the environment {environment} {rules} of its own"))
            }
            SessionEvent::Crash => styled(NOTABLE, name, "its process dies"),
            SessionEvent::Warning { text } => styled(NOTABLE, name, format!("warns: {text}")),
            SessionEvent::Notice { text } => say(name, format!("tells the model: {text}")),
            SessionEvent::Start { .. } | SessionEvent::Memory { .. } | SessionEvent::AllowedHosts { .. } => None,
        }
    }

    fn of_request(&mut self, request: RequestNo, event: &RequestEvent) -> Option<Sentence> {
        let (name, session) = (&self.names.requests[request], self.sessions_of_requests[request]);
        match event {
            RequestEvent::RoleAssigned { role: Role::Owner, generation } => {
                self.owners.insert((session, *generation), request);
                say(name, format!("becomes the owner of approval {generation}"))
            }
            RequestEvent::RoleAssigned { role: Role::Waiter, generation } => {
                let owner = self.owners.get(&(session, *generation));
                let owner = owner.map_or("nobody", |owner| &self.names.requests[*owner]);
                say(name, format!("waits for the result of approval {generation}, which {owner} owns"))
            }
            RequestEvent::Queued => say(name, "queues behind another prompt about the same target"),
            RequestEvent::Prompt { by, .. } => say(by, format!("is asked about {name}")),
            RequestEvent::Answer(answer) => say(answer.by, format!("answers {name}: {}", describe_answer(answer))),
            RequestEvent::Withdraw { by } => say(by, format!("is no longer asked about {name}")),
            RequestEvent::LateAnswer => say("user", format!("answers {name} too late; that goes nowhere")),
            RequestEvent::Verdict(verdict) => {
                let (style, word) = if verdict.allowed { (GOOD, "ALLOWED") } else { (NOTABLE, "DENIED") };
                styled(style, name, format!("{word}: {}", explain(verdict)))
            }
            RequestEvent::Drop { how: Departure::Dropped } => say(name, "is dropped"),
            RequestEvent::Drop { how: Departure::Disconnected } => say(name, "is dropped: its client has hung up"),
            RequestEvent::Drop { how: Departure::Withdrawn } => say(name, "is withdrawn: its process has ended"),
            RequestEvent::CommitBegan => say("commit", format!("begins for {name}")),
            RequestEvent::Save { outcome, .. } => {
                let outcome = match outcome {
                    CommitOutcome::Committed => "is done: the rule is saved",
                    CommitOutcome::Failed => "has failed: the rule is not saved",
                    CommitOutcome::InDoubt => "is in doubt: the rule may or may not be saved",
                };
                say("commit", format!("for {name} {outcome}"))
            }
            RequestEvent::Shown(_)
            | RequestEvent::Reported { .. }
            | RequestEvent::LookingUp
            | RequestEvent::CommitEnded => None,
        }
    }

    fn of_client(&self, client: ClientNo, event: &ClientEvent) -> Option<Sentence> {
        let name = &self.names.clients[client];
        match event {
            ClientEvent::Dialed { origin } => styled(FAINT, "proxy", format!("for {name}: connects to {origin}")),
            ClientEvent::Received { origin } => say("origin", format!("{origin} receives the bytes of {name}")),
            ClientEvent::Heard { response: ClientResponse::Origin } => say(name, "its client hears from the origin"),
            ClientEvent::Heard { response: ClientResponse::Closed } => {
                say(name, "its connection ends with no response")
            }
            ClientEvent::Heard { response } => say(name, format!("its client hears {response} from the proxy")),
            ClientEvent::Left { how } if *how != Departure::Disconnected => say(name, "loses its credentials"),
            ClientEvent::Misbehaves { flaw } => styled(NOTABLE, name, format!("its client misbehaves: {flaw}")),
            ClientEvent::OriginFails { origin, flaw } => {
                styled(NOTABLE, "origin", format!("{origin} fails {name}: {flaw}"))
            }
            ClientEvent::Resolved { .. }
            | ClientEvent::Left { .. }
            | ClientEvent::Message { .. }
            | ClientEvent::ProxyReported { .. } => None,
        }
    }

    fn of_world(&mut self, event: &WorldEvent, actor: Actor) -> Option<Sentence> {
        match event {
            WorldEvent::Port { op, target, result } => self.port_call(actor, *op, target, *result),
            WorldEvent::Parked { op, target, delay } => {
                let how = delay.map_or("is held".to_owned(), |delay| format!("is delayed by {delay:?}"));
                styled(NOTABLE, device(*op), format!("{}{op} {}: {how}", self.caller(actor), self.path(target)))
            }
            WorldEvent::Contended { target } => {
                styled(NOTABLE, "disk", format!("{}waits for the lock on {}", self.caller(actor), self.path(target)))
            }
            WorldEvent::File { path, content, cause } => self.file_change(path, content.as_ref(), *cause),
            WorldEvent::PowerLoss { kept, lost } if kept.is_empty() && lost.is_empty() => {
                styled(NOTABLE, "disk", "POWER LOSS; everything had been synced")
            }
            WorldEvent::PowerLoss { kept, lost } => styled(
                NOTABLE,
                "disk",
                format!("POWER LOSS; of what was not synced it keeps {kept:?} and loses {lost:?}"),
            ),
            WorldEvent::Link { link, how } => {
                let how = match how {
                    LinkChange::Slowed(latency) => &format!("takes {latency:?} each way"),
                    LinkChange::Held => "is held",
                    LinkChange::Partitioned => "is partitioned",
                    LinkChange::Healed => "is healed",
                    LinkChange::Reset => "has its connections reset",
                };
                styled(NOTABLE, "net", format!("the link to {link} {how}"))
            }
            WorldEvent::StrayBytes { origin, bytes } => {
                styled(NOTABLE, "origin", format!("{origin} receives {bytes:?}"))
            }
            WorldEvent::Dns { .. }
            | WorldEvent::Attributes { .. }
            | WorldEvent::Moved
            | WorldEvent::Synced { .. }
            | WorldEvent::Durable { .. }
            | WorldEvent::LateAppend { .. }
            | WorldEvent::UnseenEdit
            | WorldEvent::Idle
            | WorldEvent::End { .. } => None,
        }
    }

    /// What an edit adds is told by its step, and what a later look finds added by its save.
    fn file_change(&mut self, path: &Arc<str>, new: Option<&Arc<RuleFile>>, cause: Cause) -> Option<Sentence> {
        let old = match new {
            Some(new) => self.files.insert(path.clone(), new.clone()),
            None => self.files.remove(path),
        };
        let (old, new) = (old.as_deref(), new.map(Arc::as_ref));
        let is_told = matches!(cause, Cause::Edit | Cause::Replacement | Cause::Unexplained);
        let lacking = |lead: &str, this, other| {
            RuleFile::only_in(this, other).next().map(|_| format!("{lead} {}", list(RuleFile::only_in(this, other))))
        };
        let damage = new.filter(|_| old != new).and_then(|file| match file.health() {
            _ if file.is_broken_link() => Some("now is a link to nowhere"),
            Health::Unparsable => Some("now does not parse"),
            Health::Unreadable => Some("now cannot be read as text"),
            Health::Sound | Health::Program => None,
        });
        let gained = lacking("now has", new, old).filter(|_| !is_told);
        let news: Vec<_> =
            [lacking("no longer has", old, new), gained, damage.map(str::to_owned)].into_iter().flatten().collect();
        let style = if damage.is_some() { NOTABLE } else { Style::new() };
        // A live run sees all rule files as one text.
        let file = if &**path == ONLY_FILE { "a rules file" } else { self.path(path) };
        styled(style, "disk", format!("{file} {}", news.join(", and "))).filter(|_| !news.is_empty())
    }

    /// A folder decides whether an approval covers a later request, and which program a relative path names.
    fn what_is_asked(&self, kind: &RequestKind) -> String {
        let folder =
            |path: &Path, decides: bool| if decides { format!(" in {}", path.display()) } else { String::new() };
        match kind {
            RequestKind::Host(target) => {
                let call = target.call.map(|call| format!(", from call {}", self.names.calls[call]));
                let environment = target.environment.as_ref().map(|id| format!(", in the environment {id}"));
                let target = format!("asks for {}://{}:{}", target.protocol.label(), target.host, target.port);
                [Some(target), call, environment].into_iter().flatten().collect()
            }
            RequestKind::Command { retry_of: Some(first), .. } => {
                format!("follows the sandbox's denial of {}", self.names.requests[*first])
            }
            RequestKind::Command { command, .. } => {
                let place = if command.escalated { ", outside the sandbox" } else { "" };
                let folder = folder(&command.cwd, self.several_folders || has_a_relative_path(command.argv()));
                format!("asks to run `{}`{folder}{place}", shell::join(command.argv()))
            }
            RequestKind::Patch(patch) => {
                format!("asks to patch {:?}{}", patch.paths, folder(&patch.cwd, self.several_folders))
            }
        }
    }

    /// Calls that only look are told when they go wrong.
    fn port_call(&self, actor: Actor, op: Op, target: &str, result: PortResult) -> Option<Sentence> {
        let only_looks = matches!(op, Op::List | Op::Stat | Op::Resolve | Op::Lookup | Op::Recheck)
            || matches!(actor, Actor::Start(_));
        let error = io::Error::from_raw_os_error;
        let (style, outcome) = match result {
            PortResult::Done if only_looks => return None,
            PortResult::Failed(libc::ENOENT) if op == Op::List => return None,
            PortResult::Failed(libc::EEXIST) if op == Op::CreateDir => return None,
            PortResult::Done => (FAINT, String::new()),
            PortResult::Unusual => (FAINT, ": as set above".to_owned()),
            PortResult::Wrote(bytes) => (FAINT, format!(": {}", count(bytes as u64, "byte"))),
            PortResult::Short { wrote, of } => (NOTABLE, format!(": only {wrote} of {}", count(of as u64, "byte"))),
            PortResult::Failed(code) => (NOTABLE, format!(": FAILS, {}", error(code))),
            PortResult::DoneButFailed(code) => (NOTABLE, format!(": takes effect, but FAILS, {}", error(code))),
        };
        styled(style, device(op), format!("{}{op} {}{outcome}", self.caller(actor), self.path(target)))
    }

    fn caller(&self, actor: Actor) -> String {
        match actor {
            Actor::Request(request) | Actor::Commit(request) => format!("for {}: ", self.names.requests[request]),
            Actor::Start(session) => format!("for {}: ", self.names.sessions[session]),
            _ => String::new(),
        }
    }

    fn path<'p>(&self, path: &'p str) -> &'p str {
        path.strip_prefix(&self.home).unwrap_or(path)
    }
}

/// It does not read shell, so an argument such as `src/main.rs` counts too.
fn has_a_relative_path(argv: &[String]) -> bool {
    let mut words = argv.iter().flat_map(|word| word.split_whitespace());
    words.any(|word| word.contains('/') && !word.starts_with('/') && !word.contains("://"))
}

fn list<'r>(rules: impl IntoIterator<Item = &'r Rule>) -> String {
    let listed: Vec<_> = rules.into_iter().map(ToString::to_string).collect();
    if listed.is_empty() { "no rules".to_owned() } else { shorten(&listed.join(", ")) }
}

fn device(op: Op) -> &'static str {
    if op == Op::Lookup { "dns" } else { "disk" }
}

fn describe_fault(fault: &Fault) -> String {
    let which = fault
        .nth
        .map_or_else(|| format!("the next {} call", fault.op), |nth| format!("{} call number {nth}", fault.op));
    let on = fault.path.as_ref().map_or(String::new(), |path| format!(" on {path}"));
    let error = fault.error.map_or("EIO".to_owned(), |error| error.to_string());
    match (fault.after, fault.delay) {
        (Some(room), _) if fault.error.is_some() => {
            format!("armed: writes{on} will fail with {error} after {}", count(room as u64, "byte"))
        }
        (Some(room), _) => format!("armed: a write{on} will be cut short after {}", count(room as u64, "byte")),
        (_, Some(delay)) => format!("armed: {which}{on} will take {}", String::from(delay)),
        _ if fault.on_close => format!("armed: closing the file after {which}{on} will report {error}"),
        _ if fault.takes_effect => format!("armed: {which}{on} will take effect and report {error}"),
        _ => format!("armed: {which}{on} will fail with {error}"),
    }
}

fn describe_answer(answer: &Answer) -> String {
    let (host, text) = (answer.host.as_ref().map_or("", |host| host.as_str()), answer.text.as_deref().unwrap_or(""));
    match (answer.with, &answer.prefix) {
        (With::Pass, _) => "no opinion".to_owned(),
        (With::AllowOnce, _) if answer.by == Reviewer::Hook => "allow".to_owned(),
        (With::AllowOnce, _) => "allow once".to_owned(),
        (With::AllowForSession, _) => "allow for the session".to_owned(),
        (With::AllowAlways, Some(prefix)) => format!("always allow commands that start with {prefix:?}"),
        (With::AllowAlways, None) => format!("always allow {host}"),
        (With::DenyAlways, _) => format!("always deny {host}"),
        (With::Deny, _) => format!("no ({text})"),
        (With::Timeout, _) => "timed out".to_owned(),
        (With::Abort, _) => "abort".to_owned(),
        (With::McpAmendment, _) => "amend the MCP policy".to_owned(),
        (With::Error, _) => format!("error ({text})"),
        (With::Lost, _) => "nothing, since the prompt is lost".to_owned(),
    }
}

fn shorten(text: &str) -> String {
    const LONGEST: usize = 110;
    if text.len() <= LONGEST {
        text.to_owned()
    } else {
        format!("{}...", &text[..text.floor_char_boundary(LONGEST - 3)])
    }
}
