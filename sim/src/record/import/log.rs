//! What one server process did, with each message joined to the thread, call or prompt that it is about.
//!
//! A step often needs a later line: a call's ending says why its prompt closed, and a warning follows the answer that
//! met the fault. So the whole process is gathered here first.

use std::collections::BTreeSet;
use std::path::PathBuf;

use permitsim_engine::EnvironmentId;
use permitsim_engine::network::{Host, Protocol};
use permitsim_engine::permissions::ApprovalPolicy;
use serde::Deserialize;
use serde::de::IntoDeserializer;

use crate::codex::protocol::{Approval, Arguments, Decision, Sandbox};
use crate::codex::wording::{Ending, ParseFailure};

pub(super) type ThreadNo = usize;
pub(super) type CallNo = usize;
pub(super) type PromptNo = usize;

/// Something, and the transcript line that shows it.
#[derive(Clone)]
pub(super) struct AtLine<T> {
    pub(super) what: T,
    pub(super) line: usize,
}

#[derive(Default)]
pub(super) struct Log {
    pub(super) home: Option<PathBuf>,
    pub(super) threads: Vec<Thread>,
    pub(super) calls: Vec<Call>,
    pub(super) prompts: Vec<Prompt>,
    pub(super) events: Vec<AtLine<Event>>,
    /// The latest word that a rule file does not parse.
    pub(super) damage: Option<AtLine<ParseFailure>>,
}

pub(super) enum Event {
    ThreadOpened(ThreadNo),
    ThreadClosed(ThreadNo),
    TurnBegan(ThreadNo, Box<Context>),
    /// The client asked for it, or the turn's end says so.
    Interrupted(ThreadNo),
    TurnEnded(ThreadNo),
    /// The first sign that the server has judged the call.
    Judged(CallNo),
    /// The first sign that its process is running.
    Ran(CallNo),
    Ended(CallNo),
    Asked(PromptNo),
    Answered(PromptNo),
    Resolved(PromptNo),
}

/// The settings that a thread has at some point.
#[derive(Clone, Default)]
pub(super) struct Context {
    pub(super) policy: ApprovalPolicy,
    pub(super) sandbox: Sandbox,
    pub(super) cwd: PathBuf,
}

#[derive(Default)]
pub(super) struct Thread {
    pub(super) parent: Option<ThreadNo>,
    pub(super) context: Context,
    pub(super) environments: Vec<EnvironmentId>,
    pub(super) damage: Option<AtLine<ParseFailure>>,
    /// The error that kept it from starting.
    pub(super) refusal: Option<String>,
}

/// A command or a patch.
#[derive(Default)]
pub(super) struct Call {
    pub(super) thread: ThreadNo,
    /// Shell-quoted, as its item or its prompt has it.
    pub(super) command: Option<String>,
    pub(super) cwd: Option<PathBuf>,
    /// From raw events.
    pub(super) arguments: Option<Arguments>,
    /// The files of a patch.
    pub(super) paths: Option<Vec<PathBuf>>,
    /// The line that began its turn.
    pub(super) turn: usize,
    /// The first line that names it.
    pub(super) began: usize,
    /// The first line that shows its process running.
    pub(super) ran: Option<usize>,
    pub(super) ending: Option<AtLine<Ending>>,
    /// The prompts about the call itself.
    pub(super) prompts: Vec<PromptNo>,
}

pub(super) struct Prompt {
    pub(super) thread: ThreadNo,
    /// The line that began its turn.
    pub(super) turn: usize,
    pub(super) line: usize,
    pub(super) approval: Approval,
    pub(super) about: PromptSubject,
    pub(super) answer: Option<AtLine<Decision>>,
    /// Whether it was withdrawn before any answer.
    pub(super) withdrawn: bool,
    /// That the rule of its answer was not saved.
    pub(super) warning: Option<AtLine<String>>,
    /// The line on which the model is told that it was.
    pub(super) notice: Option<usize>,
}

pub(super) enum PromptSubject {
    Call(CallNo),
    /// With the calls that may have made the request.
    Host(Target, BTreeSet<CallNo>),
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Target {
    pub(super) environment: EnvironmentId,
    pub(super) protocol: Protocol,
    pub(super) host: Host,
    pub(super) port: u16,
}

impl Target {
    /// From a prompt's id, the only place that has the port: `network#ENVIRONMENT#PROTOCOL#HOST#PORT#UUID`.
    pub(super) fn of(id: &str) -> Option<Self> {
        let mut parts = id.strip_prefix("network#")?.rsplitn(5, '#').skip(1);
        let (port, host) = (parts.next()?.parse().ok()?, Host::new(parts.next()?));
        let protocol: Result<_, serde::de::value::Error> = Protocol::deserialize(parts.next()?.into_deserializer());
        Some(Self { environment: EnvironmentId::new(parts.next()?), protocol: protocol.ok()?, host, port })
    }
}

impl Prompt {
    pub(super) fn target(&self) -> Option<&Target> {
        if let PromptSubject::Host(target, _) = &self.about { Some(target) } else { None }
    }

    /// The answer, unless it came too late to count.
    pub(super) fn decision(&self) -> Option<&AtLine<Decision>> {
        self.answer.as_ref().filter(|_| !self.withdrawn)
    }
}
