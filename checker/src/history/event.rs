//! The events of a history. Those that concern one session, call or request serialize as history files spell them.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::VariantNames;

use super::{
    Actor, Answer, CallNo, ClientEvent, ClientNo, HostRequest, Link, LinkChange, Op, PortResult, RequestKind,
    RequestNo, Response, Reviewer, RuleFile, SessionNo, Shown, Why, With, is_default,
};
use crate::read::{EnvironmentId, Host, ManagedRules, Profile, Rule, TurnSettings};

#[derive(Clone, Debug, Hash)]
pub struct Entry {
    pub at: Duration,
    pub actor: Actor,
    pub event: Event,
}

/// Sessions, calls, requests and clients are numbered in the order of the events that introduce them.
#[derive(Clone, Debug, Hash)]
pub enum Event {
    /// A session begins to load its rules. Unless `shows_rules`, the history does not say what is on disk.
    Loading {
        session: SessionNo,
        name: Arc<str>,
        parent: Option<SessionNo>,
        shows_rules: bool,
    },
    Session(SessionNo, SessionEvent),
    /// One session takes another's host approvals.
    Copied {
        from: SessionNo,
        to: SessionNo,
    },
    CallBegan {
        call: CallNo,
        name: Arc<str>,
        session: SessionNo,
        environment: EnvironmentId,
        profile: Option<Profile>,
    },
    Call(CallNo, CallEvent),
    /// On turmoil, the proxy has read it from `client`.
    Requested {
        request: RequestNo,
        name: Arc<str>,
        session: SessionNo,
        kind: RequestKind,
        client: Option<ClientNo>,
    },
    Request(RequestNo, RequestEvent),
    /// A client sets out, on a new connection or on the one that another has kept alive.
    Sent {
        client: ClientNo,
        name: Arc<str>,
        session: SessionNo,
        target: Arc<HostRequest>,
        reuses: Option<ClientNo>,
    },
    Client(ClientNo, ClientEvent),
    World(WorldEvent),
}

#[derive(Clone, Debug, Hash, Serialize, Deserialize, VariantNames)]
#[serde(tag = "event", rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum SessionEvent {
    /// It is given other managed rules than those of the settings. This comes first in its load.
    Managed {
        managed: ManagedRules,
    },
    /// The load is over. A session that starts begins a turn.
    Start {
        #[serde(default, skip_serializing_if = "is_default")]
        refused: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        error: String,
    },
    Turn(Box<TurnSettings>),
    EndTurn,
    Interrupt,
    Close,
    /// The lists have been rebuilt.
    Refresh {
        profile: Profile,
    },
    StopProxy,
    /// Its proxy stops listening, and lets go of its clients.
    CloseProxy,
    EnvironmentPolicy {
        environment: EnvironmentId,
        policy: Option<Arc<RuleFile>>,
        /// They are laid over the policy.
        #[serde(default, skip_serializing_if = "is_default")]
        managed: ManagedRules,
    },
    Crash,
    /// The engine's account: the rules that are new in its memory. Just before a start, that is all of them.
    Memory {
        rules: Vec<Rule>,
    },
    /// The engine's account: the exact entries that are new in its live allow list, and those that have left it.
    AllowedHosts {
        hosts: Vec<Host>,
        #[serde(default, skip_serializing_if = "is_default")]
        removed: Vec<Host>,
    },
    Warning {
        text: String,
    },
    /// The model is told something.
    Notice {
        text: String,
    },
}

#[derive(Clone, Debug, Hash, Serialize, Deserialize, VariantNames)]
#[serde(tag = "event", rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum CallEvent {
    /// What it was registered with, for reviewers to see.
    Runs {
        tool: String,
        command: String,
    },
    /// The call's process saw its flag go up.
    Cancel,
    /// A finisher sets out. After the process's exit, it first waits for a late denial.
    #[serde(rename_all = "kebab-case")]
    Finishing {
        after_exit: bool,
    },
    /// A finisher is told the call's result. `host` is the one that the rejection names.
    Finish {
        #[serde(skip_serializing_if = "is_default")]
        rejection: Option<String>,
        #[serde(skip_serializing_if = "is_default")]
        host: Option<Host>,
    },
    Discard,
}

#[derive(Clone, Debug, Hash, Serialize, Deserialize, VariantNames)]
#[serde(tag = "event", rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum RequestEvent {
    /// The engine's account of the request's part in the approval of that generation.
    RoleAssigned {
        role: Role,
        generation: u64,
    },
    /// The engine's account.
    Queued,
    /// A host's prompt proposes that host. For a command, `proposed` is empty if there is no proposal, and `None` if
    /// the history does not say.
    Prompt {
        #[serde(default, skip_serializing_if = "is_default")]
        by: Reviewer,
        #[serde(skip_serializing_if = "is_default")]
        proposed: Option<Vec<String>>,
    },
    /// What the prompt that has just opened shows.
    Shown(Box<Shown>),
    /// What the engine tells the program that embeds it.
    Reported {
        report: Report,
    },
    /// The engine takes an answer.
    Answer(Box<Answer>),
    /// The prompt closes unanswered.
    Withdraw {
        #[serde(default, skip_serializing_if = "is_default")]
        by: Reviewer,
    },
    /// An answer came when its prompt was closed, and never reached the engine.
    LateAnswer,
    LookingUp,
    /// What the requester got.
    Verdict(Response),
    Drop {
        #[serde(default, skip_serializing_if = "is_default")]
        how: Departure,
    },
    CommitBegan,
    /// The engine's account. `rule` is the line that it wrote, if that is not simply the one that was asked for.
    Save {
        outcome: CommitOutcome,
        #[serde(skip_serializing_if = "is_default")]
        rule: Option<String>,
    },
    CommitEnded,
}

#[derive(Clone, Debug, Hash, Serialize, Deserialize, VariantNames)]
#[serde(tag = "event", rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum WorldEvent {
    /// A call to the disk or to name lookup.
    Port {
        op: Op,
        target: Arc<str>,
        result: PortResult,
    },
    /// Such a call is held, or delayed.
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
    Dns {
        host: Host,
        addresses: Vec<IpAddr>,
    },
    /// A commit or a refresh took a turn in which it did nothing else that can be seen.
    Moved,
    /// What a process now finds at the path of a rule file, or of a folder of them that is a broken link.
    File {
        path: Arc<str>,
        content: Option<Arc<RuleFile>>,
        cause: Cause,
    },
    /// Those of a rule file have changed. A file that is not there has the default ones.
    Attributes {
        path: Arc<str>,
        attributes: Attributes,
    },
    /// No power loss can change that file any more: it is durable as a process finds it.
    Synced {
        path: Arc<str>,
    },
    /// What a power loss would leave of that file has changed, and is not what a process finds.
    Durable {
        path: Arc<str>,
        content: Option<Arc<RuleFile>>,
    },
    /// Somebody appends to the file that the latest rename replaced, before that rename is synced.
    LateAppend {
        lines: Arc<RuleFile>,
    },
    /// Somebody else changed the rules, and the history does not say how.
    UnseenEdit,
    /// With the names of the unsynced changes. Every session has crashed first.
    PowerLoss {
        #[serde(default)]
        kept: Vec<String>,
        #[serde(default)]
        lost: Vec<String>,
    },
    Link {
        link: Link,
        how: LinkChange,
    },
    /// An origin got bytes that no client meant for it, such as credentials.
    StrayBytes {
        origin: SocketAddr,
        bytes: String,
    },
    /// Nothing can move until the next step.
    Idle,
    /// Faults have stopped, and every prompt has had its chance.
    End {
        #[serde(default, skip_serializing_if = "is_default")]
        leftovers: Vec<Leftover>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Report {
    Reviewed {
        by: Reviewer,
        with: With,
        tool: String,
    },
    Blocked {
        why: Why,
        host: Host,
        port: u16,
    },
    /// An attempt to save this rule has ended. An empty prefix is no rule.
    CommitEnded {
        rule: Option<Rule>,
    },
    TurnInterrupted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Attributes {
    pub mode: u32,
    pub is_link: bool,
}

impl Default for Attributes {
    fn default() -> Self {
        Self { mode: 0o644, is_link: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Owner,
    Waiter,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Departure {
    #[default]
    Dropped,
    Disconnected,
    Withdrawn,
}

/// From the worst to the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "lowercase")]
pub enum CommitOutcome {
    Failed,
    #[strum(to_string = "in doubt")]
    InDoubt,
    Committed,
}

/// What changed a rule file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    Engine,
    /// Somebody else, in place.
    Edit,
    /// Somebody else, after whom the path no longer names the file that it did.
    Replacement,
    PowerLoss,
    /// A start finds it so.
    Unexplained,
}

/// Something that is still there at the end.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum Leftover {
    #[strum(to_string = "task {name} is stuck")]
    Task { name: String },
    #[strum(to_string = "session {session} is left with {count} pending approval(s)")]
    Approvals { session: Arc<str>, count: usize },
    #[strum(to_string = "session {session} is left with {count} call(s)")]
    Calls { session: Arc<str>, count: usize },
    #[strum(to_string = "session {session} is left with {count} lock(s)")]
    Locks { session: Arc<str>, count: usize },
    #[strum(to_string = "{path} is left locked")]
    LockedFile { path: String },
}
