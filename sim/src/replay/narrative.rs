//! A sentence for each step and event that a reader needs.

use std::io;

use anstyle::Style;
use permitsim_engine::permissions::SandboxPermissions;
use permitsim_engine::review::{Answer, Asked};
use permitsim_engine::rules::{Action, CommitOutcome};

use crate::helpers::shell;
use crate::helpers::style::{FAINT, GOOD, NOTABLE, count};
use crate::scenario::{Content, Fault, Op, Step, inline};
use crate::simulator::history::{
    Actor, CallNo, Cause, Change, ClientNo, Departure, Entry, Health, Names, Observation, PortResult, RequestNo,
    Response, Role, Rule, Wire, Wish,
};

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
    names: &'a Names,
    /// With a final slash.
    home: String,
    /// Each approval's owner, by its request's session and its generation.
    owners: std::collections::BTreeMap<(u32, u64), RequestNo>,
    sessions_of_requests: Vec<u32>,
    several_sessions: bool,
}

impl<'a> Narrator<'a> {
    pub(super) fn new(names: &'a Names, home: String) -> Self {
        let several_sessions = names.sessions.iter().any(|name| *name != names.sessions[0]);
        Self { names, home: home + "/", owners: Default::default(), sessions_of_requests: Vec::new(), several_sessions }
    }

    /// Nothing for a step whose effect the next events tell.
    pub(super) fn step(&self, step: &Step) -> Option<Sentence> {
        let file = |path: &Option<String>| path.clone().unwrap_or_else(|| "rules/default.rules".to_owned());
        let size = |content: &Content| count((content.text.len() + content.bytes.len()) as u64, "byte");
        match step {
            Step::Write(new) => say("outside", format!("writes {} ({})", file(&new.path), size(new))),
            Step::Append(new) => say("outside", format!("appends {} to {}", size(new), file(&new.path))),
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
        use Observation as O;
        let Names { sessions, requests, calls, .. } = self.names;
        let call_named = |call: CallNo| format!("call {}", calls[call]);
        match entry.what {
            O::Starting { session, parent: Some(parent) } => {
                say(&sessions[session], format!("is a child of {}", sessions[parent]))
            }
            O::Remembered { session, ref rules } if matches!(entry.actor, Actor::Start(_)) => {
                say(&sessions[session], format!("session starts with {}", list(rules)))
            }
            O::NotStarted { session, ref error } => {
                styled(NOTABLE, &sessions[session], format!("does not start: {error}"))
            }
            O::TurnBegan { session, ref turn } if entry.actor == Actor::Scenario => {
                say(&sessions[session], format!("begins a turn, with approval policy {}", turn.approval_policy))
            }
            O::TurnEnded { session } => say(&sessions[session], "ends its turn"),
            O::Interrupted { session } => say(&sessions[session], "has its turn interrupted"),
            O::Closed { session } => say(&sessions[session], "is closed"),
            O::Refreshed { session, profile } => {
                say(&sessions[session], format!("rebuilds its lists for the profile {profile}"))
            }
            O::ProxyStopped { session } => say(&sessions[session], "stops its proxy"),
            O::Copied { from, to } => say(&sessions[to], format!("copies the approvals of {}", sessions[from])),
            O::PolicySet { session, ref environment, ref policy } => {
                let rules = policy.as_ref().map_or("no policy".to_owned(), |policy| list(policy.rules()));
                say(&sessions[session], format!("gives the environment {environment} {rules} of its own"))
            }
            O::Crashed { session } => styled(NOTABLE, &sessions[session], "its process dies"),
            O::PowerLost { ref kept, ref lost } if kept.is_empty() && lost.is_empty() => {
                styled(NOTABLE, "disk", "POWER LOSS; everything had been synced")
            }
            O::PowerLost { ref kept, ref lost } => styled(
                NOTABLE,
                "disk",
                format!("POWER LOSS; of what was not synced it keeps {kept:?} and loses {lost:?}"),
            ),
            O::Warned { session, ref text } => styled(NOTABLE, &sessions[session], format!("warns: {text}")),
            O::Told { session, ref text } => say(&sessions[session], format!("tells the model: {text}")),

            O::Registered { call, ref environment, .. } => {
                say(call_named(call), format!("begins in the environment {environment}"))
            }
            O::Cancelled { call } => say(call_named(call), "is cancelled"),
            O::Finished { call, rejection: None } => say(call_named(call), "finishes"),
            O::Finished { call, rejection: Some(ref text) } => {
                say(call_named(call), format!("finishes, rejected: {text}"))
            }
            O::Discarded { call } => say(call_named(call), "is dropped without a result"),

            O::Requested { request, session, ref wish } => {
                self.sessions_of_requests.push(session.0);
                let place =
                    if self.several_sessions { format!(", in session {}", sessions[session]) } else { String::new() };
                say(&requests[request], self.wish(wish) + &place)
            }
            O::Cast { request, role: Role::Owner(generation) } => {
                self.owners.insert((self.sessions_of_requests[request], generation), request);
                say(&requests[request], format!("becomes the owner of approval {generation}"))
            }
            O::Cast { request, role: Role::Waiter(generation) } => {
                let owner = self.owners.get(&(self.sessions_of_requests[request], generation));
                let owner = owner.map_or("nobody", |owner| &requests[*owner]);
                say(&requests[request], format!("waits for the result of approval {generation}, which {owner} owns"))
            }
            O::Queued { request } => say(&requests[request], "queues behind another prompt about the same target"),
            O::Asked { request, by, .. } => say(by, format!("is asked about {}", requests[request])),
            O::Answered { request, by, ref answer } => {
                say(by, format!("answers {}: {}", requests[request], describe_answer(by, answer.as_ref())))
            }
            O::Withdrawn { request, by } => say(by, format!("is no longer asked about {}", requests[request])),
            O::AnsweredLate { request } => {
                say("user", format!("answers {} too late; that goes nowhere", requests[request]))
            }
            O::Delivered { request, ref got } => {
                let text = got.to_string();
                let (verdict, why) = text.split_once(':').unwrap_or((&text, ""));
                let style = if got.is_allow() { GOOD } else { NOTABLE };
                styled(style, &requests[request], format!("{}:{why}", verdict.to_uppercase()))
            }
            O::Abandoned { request, how } => say(
                &requests[request],
                match how {
                    Departure::Dropped => "is dropped",
                    Departure::Disconnected => "is dropped: its client has hung up",
                    Departure::Withdrawn => "is withdrawn: its process has ended",
                },
            ),

            O::CommitBegan { request } => say("commit", format!("begins for {}", requests[request])),
            O::CommitReported { request, outcome } => say(
                "commit",
                format!(
                    "for {} {}",
                    requests[request],
                    match outcome {
                        CommitOutcome::Committed => "is done: the rule is saved",
                        CommitOutcome::Failed => "has failed: the rule is not saved",
                        CommitOutcome::InDoubt => "is in doubt: the rule may or may not be saved",
                    }
                ),
            ),
            O::Port { op, ref target, result } => self.port_call(entry.actor, op, target, result),
            O::Parked { op, ref target, delay } => {
                let how = delay.map_or("is held".to_owned(), |delay| format!("is delayed by {delay:?}"));
                styled(NOTABLE, device(op), format!("{}{op} {}: {how}", self.caller(entry.actor), self.path(target)))
            }
            O::Contended { ref target } => styled(
                NOTABLE,
                "disk",
                format!("{}waits for the lock on {}", self.caller(entry.actor), self.path(target)),
            ),
            O::Appeared { ref file, ref rule, cause } if cause != Cause::Edit => {
                say("disk", format!("{} now has {rule}", self.path(file)))
            }
            O::Vanished { ref file, ref rule, .. } => say("disk", format!("{} no longer has {rule}", self.path(file))),
            O::Reads { ref file, health, .. } if health != Health::Sound => {
                let how = if health == Health::Unparsable { "does not parse" } else { "cannot be read as text" };
                styled(NOTABLE, "disk", format!("{} now {how}", self.path(file)))
            }
            O::Wire(ref what) => self.wire(what),
            _ => None,
        }
    }

    fn wire(&self, what: &Wire) -> Option<Sentence> {
        let name = |client: &ClientNo| &self.names.clients[*client];
        match what {
            Wire::Sent { client, reuses: None, .. } => styled(FAINT, name(client), "its client connects to the proxy"),
            Wire::Sent { client, reuses: Some(earlier), .. } => {
                styled(FAINT, name(client), format!("is sent on the connection of {}", name(earlier)))
            }
            Wire::Dialed { client, origin } => {
                styled(FAINT, "proxy", format!("for {}: connects to {origin}", name(client)))
            }
            Wire::Received { client, origin } => {
                say("origin", format!("{origin} receives the bytes of {}", name(client)))
            }
            Wire::Strayed { origin, bytes } => styled(NOTABLE, "origin", format!("{origin} receives {bytes:?}")),
            Wire::Heard { client, response: Response::Origin } => say(name(client), "its client hears from the origin"),
            Wire::Heard { client, response: Response::Closed } => {
                say(name(client), "its connection ends with no response")
            }
            Wire::Heard { client, response } => {
                say(name(client), format!("its client hears {response} from the proxy"))
            }
            Wire::Left { client, how } if *how != Departure::Disconnected => say(name(client), "loses its credentials"),
            Wire::Changed { link, how } => {
                let how = match how {
                    Change::Slowed(latency) => &format!("takes {latency:?} each way"),
                    Change::Held => "is held",
                    Change::Partitioned => "is partitioned",
                    Change::Healed => "is healed",
                    Change::Reset => "has its connections reset",
                };
                styled(NOTABLE, "net", format!("the link to {link} {how}"))
            }
            Wire::Arrived { .. } | Wire::Resolved { .. } | Wire::Left { .. } => None,
        }
    }

    fn wish(&self, wish: &Wish) -> String {
        match wish {
            Wish::Host(wish) => {
                let call = wish.call.map(|call| format!(", from call {}", self.names.calls[call]));
                let environment = wish.environment.as_ref().map(|id| format!(", in the environment {id}"));
                let target = format!("asks for {}://{}:{}", wish.protocol.label(), wish.host, wish.port);
                [Some(target), call, environment].into_iter().flatten().collect()
            }
            Wish::Command { retry_of: Some(first), .. } => {
                format!("follows the sandbox's denial of {}", self.names.requests[*first])
            }
            Wish::Command { command, .. } => {
                let words = shell::join(&command.request.argv);
                let escalated = command.request.sandbox_permissions == SandboxPermissions::RequireEscalated;
                let place = if escalated { ", outside the sandbox" } else { "" };
                format!("asks to run `{words}`{place}")
            }
            Wish::Patch { patch, .. } => format!("asks to patch {:?}", patch.paths),
        }
    }

    /// Calls that only look are told when they go wrong.
    fn port_call(&self, actor: Actor, op: Op, target: &str, result: PortResult) -> Option<Sentence> {
        let only_looks =
            matches!(op, Op::List | Op::Stat | Op::Resolve | Op::Lookup) || matches!(actor, Actor::Start(_));
        let error = io::Error::from_raw_os_error;
        let (style, outcome) = match result {
            PortResult::Done if only_looks => return None,
            PortResult::Failed(libc::ENOENT) if op == Op::List => return None,
            PortResult::Failed(libc::EEXIST) if op == Op::CreateDir => return None,
            PortResult::Done => (FAINT, String::new()),
            PortResult::Unusual => (FAINT, ": as set above".to_owned()),
            PortResult::Wrote(bytes) => (FAINT, format!(": {}", count(bytes as u64, "byte"))),
            PortResult::Short { wrote, of } => (NOTABLE, format!(": only {wrote} of {of} bytes")),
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
            format!("armed: writes{on} will fail with {error} after {room} bytes")
        }
        (Some(room), _) => format!("armed: a write{on} will be cut short after {room} bytes"),
        (_, Some(delay)) => format!("armed: {which}{on} will take {}", String::from(delay)),
        _ if fault.takes_effect => format!("armed: {which}{on} will take effect and report {error}"),
        _ => format!("armed: {which}{on} will fail with {error}"),
    }
}

fn describe_answer(by: Asked, answer: Option<&Answer>) -> String {
    match answer {
        None => "no opinion".to_owned(),
        Some(Answer::Once) if by == Asked::Hook => "allow".to_owned(),
        Some(Answer::Once) => "allow once".to_owned(),
        Some(Answer::ForSession) => "allow for the session".to_owned(),
        Some(Answer::SavePrefix(prefix)) => format!("always allow commands that start with {prefix:?}"),
        Some(Answer::SaveHost(host, Action::Allow)) => format!("always allow {host}"),
        Some(Answer::SaveHost(host, _)) => format!("always deny {host}"),
        Some(Answer::Denied(text)) => format!("no ({text})"),
        Some(Answer::TimedOut) => "timed out".to_owned(),
        Some(Answer::Abort) => "abort".to_owned(),
        Some(Answer::McpAmendment) => "amend the MCP policy".to_owned(),
        Some(Answer::Failed(error)) => format!("error ({error})"),
        Some(_) => "nothing, and never will".to_owned(),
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
