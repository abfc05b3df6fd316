//! Requests of all kinds and how they end, and the sending of those for a host.

use std::net::IpAddr;
use std::path::PathBuf;

use permitsim_checker::history::{CommitOutcome, Departure, RequestEvent, Response, With};
use permitsim_checker::read::{Host, Protocol};

use super::calls::Process;
use super::prompts::Prompt;
use super::{Driver, Untaken, not_live};
use crate::live::rig::client::{HostRequest, Refusal};
use crate::live::rig::stand_in::Order;
use crate::live::{Program, Seen};
use crate::scenario::{self, Name, for_checker};

pub(super) struct Request {
    pub(super) name: Name,
    step: usize,
    pub(super) session: usize,
    pub(super) subject: Subject,
    /// In a race, a request is noted before it is sent.
    pub(super) is_sent: bool,
    pub(super) prompt: Option<Prompt>,
    /// The one that came in time.
    pub(super) answer: Option<With>,
    pub(super) save: Option<CommitOutcome>,
    pub(super) end: Option<End>,
    /// How it ends, unless its effect is seen before all is at rest.
    pub(super) doom: Option<End>,
    /// The result of a command or patch that was not refused. If it has had no effect, the run cannot go on.
    pub(super) output: Option<String>,
    pub(super) patience: Patience,
}

#[derive(Clone)]
pub(super) enum Subject {
    /// It `follows` if its call was waiting for that key already, so that it needs no prompt of its own.
    Host {
        key: HostKey,
        call: usize,
        follows: bool,
    },
    /// By the fingerprint of its script.
    Command(u64),
    Patch(Vec<PathBuf>),
}

#[derive(Clone, PartialEq)]
pub(super) struct HostKey {
    pub(super) host: Host,
    pub(super) protocol: Protocol,
    pub(super) port: u16,
}

#[derive(Clone)]
pub(super) enum End {
    Verdict(Response),
    Dropped(Departure),
    Crashed,
}

/// How long the driver has waited for a request that has no reason to wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Patience {
    Fresh,
    RunOut,
    /// It is waited for once more in the wind-down.
    LastChance,
    Hung,
}

impl End {
    pub(super) fn denied(text: &str) -> Self {
        Self::Verdict(Response { text: Some(text.to_owned()), ..Response::default() })
    }

    pub(super) fn allowed(sandboxed: Option<bool>, text: Option<&str>) -> Self {
        Self::Verdict(Response { allowed: true, sandboxed, text: text.map(str::to_owned), ..Response::default() })
    }
}

impl Request {
    pub(super) fn is_waiting(&self) -> bool {
        self.end.is_none() && self.doom.is_none()
    }

    pub(super) fn has_an_open_prompt(&self) -> bool {
        self.end.is_none() && self.prompt.as_ref().is_some_and(Prompt::is_open)
    }

    pub(super) fn verdict(&self) -> Option<&Response> {
        if let Some(End::Verdict(response)) = &self.end { Some(response) } else { None }
    }

    pub(super) fn key(&self) -> Option<&HostKey> {
        if let Subject::Host { key, .. } = &self.subject { Some(key) } else { None }
    }

    pub(super) fn call(&self) -> Option<usize> {
        if let Subject::Host { call, .. } = self.subject { Some(call) } else { None }
    }

    pub(super) fn shares_its_key_with(&self, other: &Self) -> bool {
        self.session == other.session && self.key().is_some() && self.key() == other.key()
    }

    pub(super) fn note_that_its_turn_ended(&mut self) {
        if self.key().is_none() {
            self.doom.get_or_insert(End::denied("its turn ends, and it has not run"));
        }
    }
}

impl Driver<'_> {
    pub(super) fn request_named(&self, name: &Name) -> Option<usize> {
        self.requests.iter().position(|request| request.name == *name)
    }

    pub(super) fn add_request(
        &mut self,
        step: usize,
        name: &Name,
        session: usize,
        subject: Subject,
        addresses: Option<Vec<IpAddr>>,
    ) {
        let call = if let Subject::Host { call, .. } = subject { self.calls[call].number_in_history() } else { None };
        self.seen.push(Seen::Requested { step, session, call, addresses });
        let (is_sent, patience) = (!matches!(subject, Subject::Host { .. }), Patience::Fresh);
        let (prompt, answer, save, end, doom, output) = Default::default();
        self.requests.push(Request {
            name: name.clone(),
            step,
            session,
            subject,
            is_sent,
            prompt,
            answer,
            save,
            end,
            doom,
            output,
            patience,
        });
    }

    /// Notes the request of the step in hand, and has a process ready to send it.
    pub(super) fn prepare_request(&mut self, step: &scenario::Request, session: usize) -> Result<usize, Untaken> {
        let (host, protocol) = (step.host.for_checker.clone(), for_checker::protocol(step.protocol()));
        let key = HostKey { host, protocol, port: step.port() };
        let addresses = self.names.addresses_of(&step.host);
        self.open_turn(session);
        let call = match step.call.as_ref().and_then(|name| self.call_named(name)) {
            Some(call) => call,
            None => self.call_for(session, &key)?,
        };
        self.listen_while(|it| it.calls[call].process == Process::Starting && it.calls[call].is_changing());
        let own = &self.calls[call];
        if !own.is_open() || own.session != session || own.process == Process::Starting {
            return not_live("the process of its call is not running in its session");
        } else if !own.has_proxy {
            return not_live("in this turn the target gives a process no proxy");
        }
        self.add_request(self.step, &step.id, session, Subject::Host { key, call, follows: false }, addresses);
        Ok(self.requests.len() - 1)
    }

    pub(super) fn send_request(&mut self, step: &scenario::Request, session: usize) -> Result<(), Untaken> {
        let number = match self.request_named(&step.id) {
            Some(prepared) => prepared,
            None => self.prepare_request(step, session)?,
        };
        let own = &self.requests[number];
        let mut others = self.requests.iter().filter(|other| other.is_sent && other.is_waiting());
        let has_company = others.any(|other| other.call() == own.call() && other.shares_its_key_with(own));
        let own = &mut self.requests[number];
        let Subject::Host { call, follows, .. } = &mut own.subject else { unreachable!("its step asks for a host") };
        (own.is_sent, *follows) = (true, has_company);
        let spelled = String::from(step.host.clone());
        // A real proxy would turn the other spellings away before anybody decides.
        let is_sendable = spelled.strip_suffix('.').unwrap_or(&spelled).eq_ignore_ascii_case(step.host.as_str());
        if !is_sendable {
            let what = format!("a proxy turns `{spelled}` away, so the host is sent as `{}`", step.host.as_str());
            self.seen.push(Seen::Warning { step: self.step, what });
        }
        self.calls[*call].orders.give(&Order::Send(HostRequest {
            number,
            protocol: step.protocol(),
            host: if is_sendable { spelled } else { step.host.to_string() },
            port: step.port(),
            method: step.method().unwrap_or_default(),
        }));
        Ok(())
    }

    /// The target may be about to allow it all the same, so it has not ended until all is at rest.
    pub(super) fn leave(&mut self, request: usize, how: Departure) -> Result<(), Untaken> {
        let Some(call) = self.requests[request].call() else {
            return not_live("a live command ends only with its turn");
        };
        if self.job.program != Program::OurEngine
            && self.requests[request].key().is_some_and(|it| it.protocol == Protocol::Socks5Tcp)
        {
            return not_live("Codex does not notice that a SOCKS5 client has left, so its request goes on");
        } else if how != Departure::Withdrawn {
            self.calls[call].orders.give(&Order::HangUp(request));
        } else if self.requests.iter().filter(|other| other.call() == Some(call) && other.is_waiting()).count() == 1 {
            self.calls[call].tell_to_exit();
        } else {
            return not_live("the end of its process would take the call's other requests with it");
        }
        self.requests[request].doom = Some(End::Dropped(how));
        Ok(())
    }

    pub(super) fn hear_from_origin(&mut self, number: usize) {
        let Some(request) = self.requests.get(number) else { return };
        let number = match request.end {
            None => number,
            // One whose client has left may still be passed on, when its save is over.
            Some(End::Dropped(_)) if self.was_approved(request) => return,
            Some(End::Crashed) => return,
            Some(End::Verdict(Response { allowed: true, .. })) => return,
            Some(End::Dropped(_) | End::Verdict(_)) => self.revive(number),
        };
        self.end_request(number, End::allowed(None, Some("it reaches its origin")));
    }

    /// A request that has ended takes effect all the same. To the checker that is a new one, which nobody has approved.
    pub(super) fn revive(&mut self, number: usize) -> usize {
        let Request { name, session, subject, step, .. } = &self.requests[number];
        let (name, session, subject, step) = (name.clone(), *session, subject.clone(), *step);
        self.add_request(step, &name, session, subject, None);
        self.requests.len() - 1
    }

    /// Whether a yes was given to it, or to a request that it may have waited with.
    fn was_approved(&self, request: &Request) -> bool {
        let follows = matches!(request.subject, Subject::Host { follows: true, .. });
        let mut rivals =
            self.requests.iter().filter(|other| other.call() == request.call() && other.shares_its_key_with(request));
        let owner = if follows { rivals.rfind(|other| other.prompt.is_some()) } else { Some(request) };
        owner.and_then(|owner| owner.answer).is_some_and(With::is_yes)
    }

    pub(super) fn hear_refusal(&mut self, request: usize, Refusal { reason, text, is_unreachable }: Refusal) {
        if is_unreachable && self.requests[request].is_waiting() {
            // To call this a refusal would hide an allow.
            self.skip(format!("the proxy cannot reach the origin of {}: {text}", self.requests[request].name));
            self.end_request(request, End::Dropped(Departure::Dropped));
        } else if self.requests[request].is_waiting() {
            self.end_request(request, End::Verdict(Response { reason, text: Some(text), ..Response::default() }));
        }
    }

    pub(super) fn end_request(&mut self, request: usize, end: End) {
        self.settle_a_failed_save(request);
        self.requests[request].end = Some(end.clone());
        if matches!(end, End::Verdict(_)) {
            self.note_departures_before(request);
        }
        match end {
            End::Verdict(response) => self.note_of_request(request, RequestEvent::Verdict(response)),
            End::Dropped(how) => self.note_of_request(request, RequestEvent::Drop { how }),
            End::Crashed => {}
        }
    }

    /// How a request will have ended if all comes to rest with no more news of it.
    pub(super) fn doom(&self, request: &Request) -> Option<End> {
        let is_orphaned =
            self.sessions[request.session].has_exited || request.call().is_some_and(|it| self.calls[it].is_gone());
        let end = match &request.doom {
            Some(doom) => doom.clone(),
            None if is_orphaned && self.was_approved(request) && self.may_have_been_passed_on(request) => {
                End::Dropped(Departure::Withdrawn)
            }
            None if is_orphaned => End::denied("its process is ended, and it has reached nothing"),
            None => return None,
        };
        Some(end).filter(|_| request.end.is_none())
    }

    /// Whether the death of its process may be all that kept it from its origin, so that it was not refused.
    fn may_have_been_passed_on(&self, request: &Request) -> bool {
        let is_allowed = |other: &Request| other.verdict().is_some_and(|verdict| verdict.allowed);
        self.disk.is_busy_for(request.session)
            || self
                .requests
                .iter()
                .any(|it| it.call() == request.call() && it.shares_its_key_with(request) && is_allowed(it))
    }

    /// News of this request shows that the target has seen the clients leave whose prompts about its key were open.
    pub(super) fn note_departures_before(&mut self, request: usize) {
        for other in (0..self.requests.len()).filter(|other| *other != request) {
            let rival = &self.requests[other];
            if rival.shares_its_key_with(&self.requests[request]) && rival.has_an_open_prompt() {
                self.end_if_doomed(other);
            }
        }
    }

    pub(super) fn end_if_doomed(&mut self, request: usize) {
        if let Request { end: None, output: Some(output), .. } = &self.requests[request] {
            self.skip(format!("it is not refused, and has no effect: {output}"));
        }
        self.doom(&self.requests[request]).into_iter().for_each(|end| self.end_request(request, end));
    }
}
