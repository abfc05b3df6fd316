//! What a run is seen to do: the only thing that checkers and reports read.
//!
//! Nearly all of it comes from the world's side of a port. The few variants that repeat the engine's own account say
//! so, and are there to be held against the rest.

mod rule;
mod wire;

pub(crate) use rule::{OwnPolicy, Rule};
use std::fmt;
use std::net::IpAddr;
use std::ops::{Index, IndexMut};
use std::sync::Arc;
use std::time::Duration;
pub(crate) use wire::{Change, Response, Wire};

use permitsim_engine::command::{CommandRequest, PatchRequest};
use permitsim_engine::network::{Consent, Host, Protocol, Refusal, Verdict};
use permitsim_engine::permissions::Profile;
use permitsim_engine::review::{Answer, Asked};
use permitsim_engine::rules::{Amendment, CommitOutcome};
use permitsim_engine::{EnvironmentId, TurnConfig};

use crate::scenario::spelling::Shape;
use crate::scenario::{Op, Step};

macro_rules! numbers {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) struct $name(pub(crate) u32);

        impl $name {
            /// The number of the next thing to be pushed onto `table`.
            pub(crate) fn next_in<T>(table: &[T]) -> Self {
                Self(table.len() as u32)
            }
        }

        impl<T> Index<$name> for Vec<T> {
            type Output = T;

            fn index(&self, number: $name) -> &T {
                &self[number.0 as usize]
            }
        }

        impl<T> Index<$name> for [T] {
            type Output = T;

            fn index(&self, number: $name) -> &T {
                &self[number.0 as usize]
            }
        }

        impl<T> IndexMut<$name> for Vec<T> {
            fn index_mut(&mut self, number: $name) -> &mut T {
                &mut self[number.0 as usize]
            }
        }
    )*};
}

numbers! {
    /// Sessions in the order of their starts. A restart makes a new one.
    SessionNo
    /// Requests in the order of their arrival.
    RequestNo
    /// Calls in the order of their registration.
    CallNo
    /// On turmoil, network requests in the order of their sending. One gets its [`RequestNo`] if it arrives.
    ClientNo
}

/// Who is moving.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Actor {
    /// A step itself.
    Scenario,
    Request(RequestNo),
    /// A task that the engine started on a request's behalf.
    Commit(RequestNo),
    Start(SessionNo),
    Refresh(SessionNo),
    Finish(CallNo),
    /// The task in which a session's proxy accepts connections.
    Listener(SessionNo),
    /// The proxy's task for the connection that this client opened. Once a request has arrived, it acts as that.
    Connection(ClientNo),
    /// Turmoil's links, clients and origins, which move together.
    Network,
}

impl Actor {
    pub(crate) fn request(self) -> Option<RequestNo> {
        match self {
            Self::Request(request) | Self::Commit(request) => Some(request),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Hash)]
pub(crate) struct Entry {
    pub(crate) at: Duration,
    pub(crate) actor: Actor,
    pub(crate) what: Observation,
}

#[derive(Clone, Debug, Hash)]
pub(crate) enum Observation {
    Starting {
        session: SessionNo,
        parent: Option<SessionNo>,
    },
    /// Rules that a look into the session's memory found for the first time.
    Remembered {
        session: SessionNo,
        rules: Vec<Rule>,
    },
    Started {
        session: SessionNo,
    },
    NotStarted {
        session: SessionNo,
        error: String,
    },
    TurnBegan {
        session: SessionNo,
        turn: Arc<TurnConfig>,
    },
    TurnEnded {
        session: SessionNo,
    },
    Interrupted {
        session: SessionNo,
    },
    Closed {
        session: SessionNo,
    },
    Refreshed {
        session: SessionNo,
        profile: Profile,
    },
    ProxyStopped {
        session: SessionNo,
    },
    Copied {
        from: SessionNo,
        to: SessionNo,
    },
    PolicySet {
        session: SessionNo,
        environment: EnvironmentId,
        policy: Option<OwnPolicy>,
    },
    Crashed {
        session: SessionNo,
    },
    PowerLost {
        kept: Vec<String>,
        lost: Vec<String>,
    },

    Registered {
        call: CallNo,
        session: SessionNo,
        environment: EnvironmentId,
        profile: Option<Profile>,
    },
    /// The call's process saw its flag go up.
    Cancelled {
        call: CallNo,
    },
    Finished {
        call: CallNo,
        rejection: Option<String>,
    },
    Discarded {
        call: CallNo,
    },

    Requested {
        request: RequestNo,
        session: SessionNo,
        wish: Wish,
    },
    /// The engine's account.
    Cast {
        request: RequestNo,
        role: Role,
    },
    /// The engine's account.
    Queued {
        request: RequestNo,
    },
    Asked {
        request: RequestNo,
        by: Asked,
        proposed: Vec<Amendment>,
    },
    /// The engine took the answer. A hook that passes gives none.
    Answered {
        request: RequestNo,
        by: Asked,
        answer: Option<Answer>,
    },
    Withdrawn {
        request: RequestNo,
        by: Asked,
    },
    /// An answer came when its review was closed.
    AnsweredLate {
        request: RequestNo,
    },
    LookingUp {
        request: RequestNo,
    },
    /// What the requester got.
    Delivered {
        request: RequestNo,
        got: Got,
    },
    Abandoned {
        request: RequestNo,
        how: Departure,
    },

    CommitBegan {
        request: RequestNo,
    },
    /// The engine's account.
    CommitReported {
        request: RequestNo,
        outcome: CommitOutcome,
    },
    CommitEnded {
        request: RequestNo,
    },
    Warned {
        session: SessionNo,
        text: String,
    },
    Told {
        session: SessionNo,
        text: String,
    },

    /// A call to the disk or to name lookup.
    Port {
        op: Op,
        target: Arc<str>,
        result: PortResult,
    },
    Parked {
        op: Op,
        target: Arc<str>,
        delay: Option<Duration>,
    },
    /// Another holds the lock on this file.
    Contended {
        target: Arc<str>,
    },
    /// What a name resolves to from now on.
    Addresses {
        host: Host,
        addresses: Vec<IpAddr>,
    },
    /// A commit or a refresh took a turn in which it did nothing else that can be seen.
    Moved,
    /// Something outside the engine has changed the files. What that did to the rules follows.
    Edited,
    Appeared {
        file: Arc<str>,
        rule: Rule,
        cause: Cause,
    },
    Vanished {
        file: Arc<str>,
        rule: Rule,
        cause: Cause,
    },
    /// How a rule file reads now. One that is gone is sound and empty.
    Reads {
        file: Arc<str>,
        health: Health,
        rules: Arc<[Rule]>,
    },
    /// No power loss can take this restriction away any more.
    Durable {
        file: Arc<str>,
        rule: Rule,
    },

    /// Nothing can move until the next step.
    Idle,
    /// Faults have stopped, reviews have been answered and time has run out. This is what is still there.
    End {
        leftovers: Vec<String>,
    },

    Wire(Wire),
}

/// What a request asks for.
#[derive(Clone, Debug, Hash)]
pub(crate) enum Wish {
    Host(HostWish),
    /// The second attempt after a sandbox denial is a request of its own.
    Command {
        command: Arc<CommandWish>,
        retry_of: Option<RequestNo>,
    },
    Patch {
        patch: Arc<PatchRequest>,
        environment: Option<EnvironmentId>,
    },
}

#[derive(Debug, Hash)]
pub(crate) struct CommandWish {
    pub(crate) request: Arc<CommandRequest>,
    pub(crate) environment: Option<EnvironmentId>,
    pub(crate) shape: Shape,
    /// What the scenario says is inside it.
    pub(crate) spells: Option<Vec<Vec<String>>>,
}

impl CommandWish {
    /// The commands that rules are matched against, if that is known.
    pub(crate) fn segments(&self) -> Option<&[Vec<String>]> {
        match &self.shape {
            Shape::Plain(commands) => Some(commands),
            Shape::Bare | Shape::Opaque => Some(std::slice::from_ref(&self.request.argv)),
            Shape::Unsure => None,
        }
    }

    /// Every command that it is known to spell out.
    pub(crate) fn spelled(&self) -> impl Iterator<Item = &[String]> {
        self.segments().into_iter().flatten().chain(self.spells.iter().flatten()).map(Vec::as_slice)
    }
}

#[derive(Clone, Debug, Hash)]
pub(crate) struct HostWish {
    pub(crate) host: Host,
    pub(crate) port: u16,
    pub(crate) protocol: Protocol,
    pub(crate) method: Option<String>,
    pub(crate) call: Option<CallNo>,
    pub(crate) environment: Option<EnvironmentId>,
}

/// A request's part in the approval of that generation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    Owner(u64),
    Waiter(u64),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Got {
    Connected(Consent),
    Refused(Refusal),
    Runs { sandboxed: bool },
    Applied,
    Rejected(String),
    NotRetried,
}

impl Got {
    pub(crate) fn is_allow(&self) -> bool {
        matches!(self, Self::Connected(_) | Self::Runs { .. } | Self::Applied)
    }

    /// Whether its approval let it through. The lists and name lookup still have their say after that.
    pub(crate) fn was_approved(&self) -> bool {
        matches!(self, Self::Connected(_) | Self::Refused(Refusal::DenyList | Refusal::Local))
    }
}

impl From<Verdict> for Got {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Allowed(allowed) => Self::Connected(allowed.consent),
            Verdict::Refused(refusal) => Self::Refused(refusal),
        }
    }
}

impl fmt::Display for Got {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Connected(consent) => write!(f, "allowed: {consent}"),
            Self::Refused(refusal) => write!(f, "denied: {refusal}"),
            Self::Runs { sandboxed: true } => f.write_str("allowed: it runs in the sandbox"),
            Self::Runs { sandboxed: false } => f.write_str("allowed: it runs outside the sandbox"),
            Self::Applied => f.write_str("allowed: the patch is applied"),
            Self::Rejected(text) => write!(f, "denied: {text}"),
            Self::NotRetried => f.write_str("denied: the failure is reported, with no retry"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Departure {
    Dropped,
    Disconnected,
    Withdrawn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum PortResult {
    Done,
    /// A write that took all its bytes.
    Wrote(usize),
    Short {
        wrote: usize,
        of: usize,
    },
    /// With the system's error number.
    Failed(i32),
    /// The call did its work, and reported an error all the same.
    DoneButFailed(i32),
    /// A lookup found what a `dns` step had set.
    Unusual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Cause {
    Engine,
    Edit,
    PowerLoss,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Health {
    Sound,
    Unparsable,
    /// Not UTF-8, or a link to nowhere.
    Unreadable,
}

/// One line of a run's record.
#[derive(Clone, Debug)]
pub(crate) enum Line {
    /// A step, or a member of a race, is taken.
    Step {
        offset: usize,
        step: Step,
    },
    /// The same, but it could not be.
    Skipped {
        step: Step,
        why: String,
    },
    Race {
        offset: usize,
    },
    /// With the schedule that repeats it.
    RaceOver {
        schedule: Vec<String>,
    },
    WindDown,
    Seen(Entry),
    /// The line above broke an invariant: the index of the violation.
    Violation(usize),
    /// The index of the mismatch.
    Mismatch(usize),
}

/// What the scenario calls the numbered things.
#[derive(Clone, Debug, Default)]
pub(crate) struct Names {
    pub(crate) sessions: Vec<Arc<str>>,
    pub(crate) requests: Vec<Arc<str>>,
    pub(crate) calls: Vec<Arc<str>>,
    pub(crate) clients: Vec<Arc<str>>,
}

impl Names {
    /// The name of a task in a schedule.
    pub(crate) fn of(&self, actor: Actor) -> String {
        match actor {
            Actor::Scenario => String::new(),
            Actor::Request(request) => self.requests[request].to_string(),
            Actor::Commit(request) => format!("commit:{}", self.requests[request]),
            Actor::Start(session) => format!("load:{}", self.sessions[session]),
            Actor::Refresh(session) => format!("rebuild:{}", self.sessions[session]),
            Actor::Finish(call) => format!("finisher:{}", self.calls[call]),
            Actor::Listener(session) => format!("listener:{}", self.sessions[session]),
            Actor::Connection(client) => self.clients[client].to_string(),
            Actor::Network => "net".to_owned(),
        }
    }
}
