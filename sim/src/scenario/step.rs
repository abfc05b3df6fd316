//! The steps of a scenario. Where a step names no session, it means that of the latest `start`.

use std::collections::BTreeMap;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use permitsim_engine::network::Protocol;
use permitsim_engine::permissions::{ApprovalPolicy, Profile};
use permitsim_engine::review::{Answer, Asked};
use permitsim_engine::rules::{Action, ManagedRules};
use permitsim_engine::{EnvironmentId, Routing};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::{
    Command, EnvironmentPolicy, Expect, Fault, Hold, HostName, Latency, Link, Located, Name, Op, Patch, Peers,
    PowerLoss, SandboxDenial, With, is_default,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Step {
    Start(Start),
    Restart(InSession),
    /// With no session named, every one.
    Crash(InSession),
    PowerLoss(PowerLoss),
    Close(InSession),
    Turn(Box<TurnSettings>),
    EndTurn(InSession),
    Interrupt(InSession),
    Refresh(Refresh),
    StopProxy(InSession),
    CloseProxy(InSession),
    Copy(CopyApprovals),

    Call(Box<Call>),
    Finish(Finish),
    Cancel(Name),
    Discard(Name),

    Request(Box<Request>),
    Answer(Box<Reply>),
    Drop(Name),
    Disconnect(Name),
    Withdraw(Name),

    Command(Box<Command>),
    SandboxDenial(SandboxDenial),
    Patch(Box<Patch>),
    EnvironmentPolicy(Box<EnvironmentPolicy>),

    Advance(Span),
    Fault(Box<Fault>),
    Hold(Box<Hold>),
    Release(Located<Op>),
    Dns(Dns),

    Reset(Name),
    Latency(Latency),
    HoldLink(Link),
    Partition(Link),
    Heal(Link),
    ResetLink(Link),

    Write(Content),
    Append(Content),
    /// By a program that opened the file before a commit's rename.
    AppendLate(String),
    Truncate(Truncate),
    Remove(AtPath),
    Mkdir(AtPath),
    Symlink(Symlink),
    Lock(AtPath),
    Unlock(AtPath),

    #[serde(deserialize_with = "race")]
    Race(Race),
    Expect(Box<Expect>),
}

impl Step {
    /// The steps of a race, or else the step itself.
    pub(crate) fn members(&self) -> impl Iterator<Item = &Self> {
        let (own, members) = if let Self::Race(race) = self { (None, &race.steps[..]) } else { (Some(self), &[][..]) };
        own.into_iter().chain(members.iter().map(|member| &member.value))
    }

    /// For a step that acts in a session, the session that it names.
    pub(crate) fn session(&self) -> Option<&Option<Name>> {
        match self {
            Self::Restart(step)
            | Self::Crash(step)
            | Self::Close(step)
            | Self::EndTurn(step)
            | Self::Interrupt(step)
            | Self::StopProxy(step)
            | Self::CloseProxy(step) => Some(&step.session),
            Self::Turn(step) => Some(&step.session),
            Self::Refresh(step) => Some(&step.session),
            Self::Call(step) => Some(&step.session),
            Self::Request(step) => Some(&step.session),
            Self::Command(step) => Some(&step.session),
            Self::Patch(step) => Some(&step.session),
            Self::EnvironmentPolicy(step) => Some(&step.session),
            _ => None,
        }
    }

    /// The id of the request that this step makes.
    pub(crate) fn new_request(&self) -> Option<&Name> {
        match self {
            Self::Request(step) => Some(&step.id),
            Self::Command(step) => Some(&step.id),
            Self::SandboxDenial(step) => Some(&step.id),
            Self::Patch(step) => Some(&step.id),
            _ => None,
        }
    }

    /// The request that this step acts on.
    pub(crate) fn request(&self) -> Option<&Name> {
        match self {
            Self::Answer(reply) => Some(&reply.to),
            Self::SandboxDenial(denial) => Some(&denial.of),
            Self::Drop(name) | Self::Disconnect(name) | Self::Withdraw(name) | Self::Reset(name) => Some(name),
            _ => None,
        }
    }

    /// The call that this step acts on, or stamps on its request.
    pub(crate) fn call(&self) -> Option<&Name> {
        match self {
            Self::Finish(finish) => Some(&finish.call),
            Self::Cancel(name) | Self::Discard(name) => Some(name),
            Self::Request(request) => request.call.as_ref(),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct InSession {
    pub(crate) session: Option<Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Start {
    pub(crate) id: Option<Name>,
    pub(crate) parent: Option<Name>,
    /// In place of the scenario's. A child that has other ones than its parent loads its own rules.
    pub(crate) managed: Option<ManagedRules>,
}

impl Start {
    pub(crate) fn name(&self) -> Name {
        self.id.clone().unwrap_or_else(|| Name::made("main"))
    }
}

/// What a step leaves out is as the scenario's own `turn` has it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct TurnSettings {
    pub(crate) session: Option<Name>,
    pub(crate) policy: Option<ApprovalPolicy>,
    pub(crate) reviewer: Option<Routing>,
    pub(crate) profile: Option<Profile>,
    /// Those of the environments that have one of their own.
    pub(crate) profiles: Option<BTreeMap<EnvironmentId, Profile>>,
    pub(crate) environments: Option<Vec<EnvironmentId>>,
    pub(crate) honours_prefix_rules: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Refresh {
    pub(crate) session: Option<Name>,
    pub(crate) profile: Option<Profile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CopyApprovals {
    pub(crate) from: Name,
    pub(crate) to: Name,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Call {
    pub(crate) id: Name,
    pub(crate) session: Option<Name>,
    pub(crate) tool: Option<String>,
    pub(crate) command: Option<String>,
    pub(crate) environment: Option<EnvironmentId>,
    pub(crate) profile: Option<Profile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Finish {
    pub(crate) call: Name,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) after_exit: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Request {
    pub(crate) id: Name,
    pub(crate) host: HostName,
    pub(crate) protocol: Option<Protocol>,
    pub(crate) port: Option<u16>,
    pub(crate) method: Option<String>,
    pub(crate) call: Option<Name>,
    pub(crate) environment: Option<EnvironmentId>,
    pub(crate) session: Option<Name>,
    /// The request whose kept-alive connection it is sent on.
    pub(crate) reuses: Option<Name>,
    /// On turmoil, how its client and its origin behave.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) peers: Peers,
}

impl Request {
    /// One that leaves all else to the defaults.
    pub(crate) fn new(id: Name, host: HostName) -> Self {
        let (protocol, port, method, call, environment, session, reuses, peers) = Default::default();
        Self { id, host, protocol, port, method, call, environment, session, reuses, peers }
    }

    pub(crate) fn protocol(&self) -> Protocol {
        self.protocol.unwrap_or(Protocol::Https)
    }

    pub(crate) fn port(&self) -> u16 {
        self.port.unwrap_or(Self::usual_port(self.protocol()))
    }

    pub(crate) fn method(&self) -> Option<String> {
        self.method.clone().or_else(|| (self.protocol() == Protocol::Http).then(|| "GET".to_owned()))
    }

    /// The port of a request that names none.
    pub(crate) fn usual_port(protocol: Protocol) -> u16 {
        if protocol == Protocol::Http { 80 } else { 443 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Reply {
    pub(crate) to: Name,
    pub(crate) with: With,
    pub(crate) by: Option<Asked>,
    pub(crate) host: Option<HostName>,
    pub(crate) prefix: Option<Vec<String>>,
    pub(crate) text: Option<String>,
    /// The review has been closed, so the answer should go nowhere.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) late: bool,
    /// If the answer cannot be given, it is skipped.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) optional: bool,
}

impl Reply {
    pub(crate) const NOBODY_ANSWERED: &str = "nobody answered";

    pub(crate) fn new(to: Name, with: With) -> Self {
        Self { to, with, by: None, host: None, prefix: None, text: None, late: false, optional: false }
    }

    /// The refusal that ends a review which no step answers.
    pub(crate) fn of_nobody(to: Name) -> Self {
        Self { text: Some(Self::NOBODY_ANSWERED.to_owned()), ..Self::new(to, With::Deny) }
    }
}

/// The word for an answer.
pub(crate) fn word_for(answer: &Answer) -> With {
    match answer {
        Answer::Once => With::AllowOnce,
        Answer::ForSession => With::AllowForSession,
        Answer::SavePrefix(_) | Answer::SaveHost(_, Action::Allow) => With::AllowAlways,
        Answer::SaveHost(..) => With::DenyAlways,
        Answer::Denied(_) => With::Deny,
        Answer::TimedOut => With::Timeout,
        Answer::Abort => With::Abort,
        Answer::McpAmendment => With::McpAmendment,
        Answer::Lost => With::Lost,
        _ => With::Error,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Dns {
    pub(crate) host: HostName,
    pub(crate) addresses: Vec<IpAddr>,
}

impl Dns {
    /// What a name resolves to until a step says otherwise. Nothing is ever sent to the real one.
    pub(crate) const USUAL_ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::new(93, 184, 215, 14));
}

/// A path is relative to the home folder. Where a step names none, it means `rules/default.rules`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct AtPath {
    pub(crate) path: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Content {
    pub(crate) path: Option<String>,
    #[serde(default)]
    pub(crate) text: String,
    /// Bytes to follow the text, for what is not UTF-8.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) bytes: Vec<u8>,
    /// The file's permissions from now on.
    pub(crate) mode: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Truncate {
    pub(crate) path: Option<String>,
    /// How many bytes to take off the end.
    pub(crate) by: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Symlink {
    pub(crate) path: Option<String>,
    pub(crate) to: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Race {
    pub(crate) steps: Vec<Located<Step>>,
    /// Who moves, in order. Without it the seed decides.
    pub(crate) schedule: Option<Vec<String>>,
}

/// A race with no schedule may be written as its list of steps.
fn race<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Race, D::Error> {
    struct Either;

    impl<'de> Visitor<'de> for Either {
        type Value = Race;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a list of steps, or a table with `steps` and `schedule`")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, steps: A) -> Result<Race, A::Error> {
            Ok(Race { steps: Deserialize::deserialize(SeqAccessDeserializer::new(steps))?, schedule: None })
        }

        fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Race, A::Error> {
            Race::deserialize(MapAccessDeserializer::new(table))
        }
    }

    deserializer.deserialize_any(Either)
}

/// A length of simulated time, such as `"100ms"` or `"2s"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Span(pub(crate) Duration);

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // Small enough that no sum of them overflows the clock.
        const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);
        match humantime::parse_duration(&text) {
            Ok(span) if span <= LONGEST => Ok(Self(span)),
            Ok(_) => Err(format!("{text:?} is longer than the limit of a year")),
            Err(error) => Err(format!("{text:?} is no length of time ({error}); write it like \"100ms\" or \"2s\"")),
        }
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        humantime::format_duration(span.0).to_string()
    }
}
