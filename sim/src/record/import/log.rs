//! What one server process did, with each message joined to the thread, call or prompt that it is about.
//!
//! A step often needs a later line: a call's ending says why its prompt closed, and a warning follows the answer that
//! met the fault. So the whole process is gathered here first.

use std::collections::BTreeSet;
use std::path::PathBuf;

use permitsim_engine::EnvironmentId;
use permitsim_engine::network::{Host, Protocol, Reason};
use permitsim_engine::permissions::ApprovalPolicy;
use serde::Deserialize;
use serde::de::IntoDeserializer;

use crate::codex::protocol::{Approval, Arguments, Decision, Sandbox};
use crate::codex::wording::{self, Ending, ParseFailure};

pub(super) type ThreadNo = usize;
pub(super) type CallNo = usize;
pub(super) type PromptNo = usize;
pub(super) type RequestNo = usize;

/// Something, and the line that shows it. The lines of a home's files are numbered together, in the order of their times.
#[derive(Clone)]
pub(super) struct AtLine<T> {
    pub(super) what: T,
    pub(super) line: usize,
}

#[derive(Default)]
pub(super) struct Log {
    pub(super) home: Option<PathBuf>,
    pub(super) version: Option<String>,
    pub(super) threads: Vec<Thread>,
    pub(super) calls: Vec<Call>,
    pub(super) prompts: Vec<Prompt>,
    /// Only a home shows them. In a transcript, each network prompt stands for one.
    pub(super) requests: Vec<HostRequest>,
    pub(super) events: Vec<AtLine<Event>>,
    /// The last line up to which no answer is missing, if any can be.
    pub(super) evidence_ends: Option<usize>,
    /// The latest word that a rule file does not parse.
    pub(super) damage: Option<AtLine<ParseFailure>>,
}

/// What a log was read from.
#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    /// With its name.
    Transcript(&'a str),
    /// With the file and the number of each line. It holds the answers, but not the prompts.
    Home(&'a [(&'a str, u64)]),
}

impl Source<'_> {
    pub(super) fn cite(self, line: usize) -> String {
        match self {
            Self::Transcript(name) => format!("{name}:{line}"),
            Self::Home(lines) => format!("{}:{}", lines[line].0, lines[line].1),
        }
    }

    pub(super) fn shows_prompts(self) -> bool {
        matches!(self, Self::Transcript(_))
    }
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
    Requested(RequestNo),
    Decided(RequestNo),
    /// It has had no answer and no verdict, and its call's ending says that it went away.
    Left(RequestNo),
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
    /// The rules that Codex says it loaded, of all files together.
    pub(super) rules: Option<String>,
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
    /// Whether it may have had a prompt of which no line tells.
    pub(super) is_unlogged: bool,
}

impl Call {
    pub(super) fn has_succeeded(&self) -> bool {
        self.ending.as_ref().is_some_and(|ending| ending.what == Ending::Succeeded)
    }

    /// An item and the model's output may both report it. What the model was told of a rejection outranks the item's status.
    pub(super) fn end(&mut self, ending: AtLine<Ending>) {
        let is_rejection = matches!(ending.what, Ending::Refused(Some(_)) | Ending::Stopped(_));
        let is_news =
            |known: &AtLine<Ending>| known.what != ending.what && (is_rejection || known.what == Ending::Other);
        if self.ending.as_ref().is_none_or(is_news) {
            self.ending = Some(ending);
        }
    }
}

/// A request that reached the proxy.
pub(super) struct HostRequest {
    pub(super) target: Target,
    pub(super) method: Option<String>,
    pub(super) owner: CallNo,
    /// How many commands could have been its owner.
    pub(super) candidates: usize,
    pub(super) prompt: Option<PromptNo>,
    pub(super) verdict: Option<AtLine<Verdict>>,
}

#[derive(Clone, Copy)]
pub(super) struct Verdict {
    pub(super) is_allowed: bool,
    pub(super) reason: Option<Reason>,
    /// Whether the lists decided, so that nobody could have been asked.
    pub(super) is_by_the_lists: bool,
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
    /// Whether the evidence ends too soon after the answer for a warning to be in it.
    pub(super) is_cut_off: bool,
}

pub(super) enum PromptSubject {
    Call(CallNo),
    /// With the calls that may have made the request.
    Host(Target, BTreeSet<CallNo>),
    Request(Target, RequestNo),
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Target {
    pub(super) environment: EnvironmentId,
    pub(super) protocol: Protocol,
    pub(super) host: Host,
    pub(super) port: u16,
}

impl Target {
    /// From a prompt's id, the only place that has the port: `network#ENVIRONMENT#PROTOCOL#HOST#PORT#UUID`, or in
    /// 0.140.0 `network#PROTOCOL#HOST#PORT`.
    pub(super) fn of(id: &str) -> Option<Self> {
        let id = id.strip_prefix("network#")?;
        let is_short = id.matches('#').count() == 2;
        let mut parts = id.rsplitn(5, '#').skip(usize::from(!is_short)).chain(is_short.then_some("local"));
        let (port, host) = (parts.next()?.parse().ok()?, Host::new(parts.next()?));
        let protocol: Result<_, serde::de::value::Error> = Protocol::deserialize(parts.next()?.into_deserializer());
        Some(Self { environment: EnvironmentId::new(parts.next()?), protocol: protocol.ok()?, host, port })
    }
}

impl Prompt {
    pub(super) fn new(thread: ThreadNo, turn: usize, line: usize, approval: Approval, about: PromptSubject) -> Self {
        let (answer, withdrawn, warning, notice, is_cut_off) = Default::default();
        Self { thread, turn, line, approval, about, answer, withdrawn, warning, notice, is_cut_off }
    }

    /// If its answer saves a rule, how a warning about that would start.
    pub(super) fn start_of_warning(&self) -> Option<&'static str> {
        match &self.decision()?.what {
            Decision::AcceptWithExecpolicyAmendment { .. } => Some(wording::PREFIX_NOT_SAVED),
            Decision::ApplyNetworkPolicyAmendment { .. } => self.target().and(Some(wording::HOST_NOT_SAVED)),
            _ => None,
        }
    }

    pub(super) fn target(&self) -> Option<&Target> {
        if let PromptSubject::Host(target, _) | PromptSubject::Request(target, _) = &self.about {
            Some(target)
        } else {
            None
        }
    }

    /// The answer, unless it came too late to count.
    pub(super) fn decision(&self) -> Option<&AtLine<Decision>> {
        self.answer.as_ref().filter(|_| !self.withdrawn)
    }
}
