//! What reviewers answer, and what requesters get.

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::read::Host;

/// Who is asked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Reviewer {
    Hook,
    Guardian,
    #[default]
    User,
}

/// An answer, as scenarios and histories spell it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum With {
    AllowOnce,
    AllowForSession,
    AllowAlways,
    Deny,
    DenyAlways,
    Abort,
    Timeout,
    /// A hook's lack of an opinion.
    Pass,
    McpAmendment,
    Lost,
    Error,
}

impl With {
    pub fn is_yes(self) -> bool {
        matches!(self, Self::AllowOnce | Self::AllowForSession | Self::AllowAlways)
    }

    /// Whether it ends the turn when the user gives it.
    pub fn aborts(self) -> bool {
        matches!(self, Self::Abort | Self::Lost)
    }
}

/// An "always" that names no `host` and no `prefix` means what its prompt proposed.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Answer {
    #[serde(default, skip_serializing_if = "is_default")]
    pub by: Reviewer,
    pub with: With,
    #[serde(skip_serializing_if = "is_default")]
    pub host: Option<Host>,
    #[serde(skip_serializing_if = "is_default")]
    pub prefix: Option<Vec<String>>,
    /// The reviewer's own words.
    #[serde(skip_serializing_if = "is_default")]
    pub text: Option<String>,
}

impl Answer {
    pub fn new(by: Reviewer, with: With) -> Self {
        Self { by, with, host: None, prefix: None, text: None }
    }
}

/// A verdict. What it leaves out is not judged.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Response {
    pub allowed: bool,
    /// Of a command that runs.
    #[serde(skip_serializing_if = "is_default")]
    pub sandboxed: Option<bool>,
    /// Of a host that is refused.
    #[serde(skip_serializing_if = "is_default")]
    pub reason: Option<Reason>,
    #[serde(skip_serializing_if = "is_default")]
    pub why: Option<Why>,
    /// Checks look in it only for the words of a rule or a reviewer.
    #[serde(skip_serializing_if = "is_default")]
    pub text: Option<String>,
}

impl Response {
    /// Whether a host's approval let it through. The lists and name lookup still have their say after that.
    pub fn was_approved(&self) -> bool {
        self.allowed || matches!(self.reason, Some(Reason::Denied | Reason::NotAllowedLocal))
    }
}

/// The reason that a proxy gives for a refusal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    Denied,
    NotAllowed,
    NotAllowedLocal,
    MethodNotAllowed,
    ProxyDisabled,
    /// An engine's own word, which is not judged.
    #[serde(other)]
    Other,
}

/// The exact cause of a verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Why {
    // What an allowed host rests on.
    Listed,
    Once,
    ForSession,
    Amendment,
    // Why a host is refused.
    ProxyStopped,
    Method,
    EmptyHost,
    DenyList,
    Local,
    NobodyToAsk,
    SessionClosed,
    Unattributable,
    CallCancelled,
    DeniedForSession,
    NoTurn,
    UnmanagedProfile,
    NeverAsks,
    NotApproved,
    DenyAmendment,
    AmendmentFailed,
    OwnerDropped,
    // What becomes of a command or a patch.
    Permitted,
    Rejected,
    /// The sandbox's denial is reported, and there is no second attempt.
    NotRetried,
}

impl Why {
    /// What a proxy reports when it refuses a host for this cause.
    pub(crate) fn reason(self) -> Option<Reason> {
        Some(match self {
            Self::ProxyStopped => Reason::ProxyDisabled,
            Self::Method => Reason::MethodNotAllowed,
            Self::DenyList => Reason::Denied,
            Self::Local => Reason::NotAllowedLocal,
            Self::EmptyHost
            | Self::NobodyToAsk
            | Self::SessionClosed
            | Self::Unattributable
            | Self::CallCancelled
            | Self::DeniedForSession
            | Self::NoTurn
            | Self::UnmanagedProfile
            | Self::NeverAsks
            | Self::NotApproved
            | Self::DenyAmendment
            | Self::AmendmentFailed
            | Self::OwnerDropped => Reason::NotAllowed,
            Self::Listed
            | Self::Once
            | Self::ForSession
            | Self::Amendment
            | Self::Permitted
            | Self::Rejected
            | Self::NotRetried => return None,
        })
    }
}
