//! What reviewers can say.

use serde::{Deserialize, Serialize};

use crate::network::Host;
use crate::rules::Action;

/// An answer from the user or Guardian. Any may be given to any review, offered or not.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Answer {
    /// Allow this request, and those that wait with it.
    Once,
    /// Allow the same request for the rest of the session.
    ForSession,
    /// Save an allow rule for commands that start with these tokens.
    SavePrefix(Vec<String>),
    /// Save a rule for this host. A rule has no port and no environment, so it covers them all.
    SaveHost(Host, Action),
    /// Refuse, and tell the model this.
    Denied(String),
    /// The reviewer ran out of time.
    TimedOut,
    /// Refuse. From the user, this also interrupts the turn.
    Abort,
    /// An amendment of MCP policy, which answers none of our reviews.
    McpAmendment,
    /// No answer will come: the user's reply channel was dropped, or Guardian's task failed.
    Lost,
    /// Asking failed in some other way.
    Failed(String),
}

impl Answer {
    /// The user's plain no.
    pub fn declined() -> Self {
        Self::Denied(super::REJECTED_BY_USER.to_owned())
    }
}

/// Why a call, a command or a patch was refused, in words for the model.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("{text}")]
pub struct Rejection {
    pub(crate) text: String,
    host: Option<Host>,
}

impl Rejection {
    pub(crate) fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), host: None }
    }

    pub(crate) fn naming(host: &Host, text: String) -> Self {
        Self { text, host: Some(host.clone()) }
    }

    /// The host that the engine's text names. A reviewer's own words are not searched for one.
    pub fn host(&self) -> Option<&Host> {
        self.host.as_ref()
    }
}

/// What a permission hook decided.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum HookVerdict {
    /// The same as [`Answer::Once`].
    Allow,
    /// The same as [`Answer::Denied`].
    Deny(String),
}

/// Who was asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Asked {
    /// A permission hook.
    Hook,
    /// The automatic reviewer.
    Guardian,
    /// A person.
    User,
}
