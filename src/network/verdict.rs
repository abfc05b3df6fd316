//! How a network request ends, and why.

use std::fmt;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

/// The proxy's last word on a request.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub enum Verdict {
    /// Connect.
    Allowed(Allowed),
    /// Do not connect.
    Refused(Refusal),
}

/// Leave to connect.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Allowed {
    /// What it rests on.
    pub consent: Consent,
    /// The addresses that were found to be public. Connect to one of these: a second lookup could answer otherwise.
    /// Empty if there was nothing to look up or to check.
    pub addresses: Vec<IpAddr>,
}

/// What an allow rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant is described by its text")]
pub enum Consent {
    #[strum(to_string = "the host is on the allow list")]
    Listed,
    #[strum(to_string = "it was approved once")]
    Once,
    #[strum(to_string = "it was approved for the session")]
    ForSession,
    #[strum(to_string = "the answer was to allow the host always")]
    Amendment,
}

/// Why a request was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant is described by its text")]
pub enum Refusal {
    #[strum(to_string = "the proxy is stopped")]
    ProxyStopped,
    #[strum(to_string = "limited mode passes only GET, HEAD and OPTIONS")]
    Method,
    #[strum(to_string = "the host is empty")]
    EmptyHost,
    #[strum(to_string = "the host is on the deny list")]
    DenyList,
    #[strum(to_string = "the host is local, private or cannot be looked up")]
    Local,
    #[strum(to_string = "the host is not on the allow list, and the configuration lets nobody be asked")]
    NobodyToAsk,
    #[strum(to_string = "the session is closed")]
    SessionClosed,
    #[strum(to_string = "it cannot be attributed to a call or an environment")]
    Unattributable,
    #[strum(to_string = "its call was cancelled")]
    CallCancelled,
    #[strum(to_string = "it was denied for the session")]
    DeniedForSession,
    #[strum(to_string = "no turn is active")]
    NoTurn,
    #[strum(to_string = "the permission profile is not a proxied one")]
    UnmanagedProfile,
    #[strum(to_string = "the approval policy is never to ask")]
    NeverAsks,
    #[strum(to_string = "the review did not approve it")]
    NotApproved,
    #[strum(to_string = "the answer was to deny the host always")]
    DenyAmendment,
    #[strum(to_string = "the allow rule could not be saved or applied")]
    AmendmentFailed,
    #[strum(to_string = "its owner went away before an answer")]
    OwnerDropped,
}

/// The coarser reason that Codex gives for a refusal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// On the deny list.
    Denied,
    /// Not on the allow list, and not approved.
    NotAllowed,
    /// Local or private.
    NotAllowedLocal,
    /// Stopped by limited mode.
    MethodNotAllowed,
    /// The proxy is stopped.
    ProxyDisabled,
}

impl Refusal {
    /// The reason to report.
    pub fn reason(self) -> Reason {
        match self {
            Self::ProxyStopped => Reason::ProxyDisabled,
            Self::Method => Reason::MethodNotAllowed,
            Self::DenyList => Reason::Denied,
            Self::Local => Reason::NotAllowedLocal,
            _ => Reason::NotAllowed,
        }
    }
}

impl Reason {
    /// The value of `x-proxy-error` in the HTTP 403 response.
    pub fn header(self) -> &'static str {
        match self {
            Self::NotAllowed | Self::NotAllowedLocal => "blocked-by-allowlist",
            Self::Denied => "blocked-by-denylist",
            Self::MethodNotAllowed => "blocked-by-method-policy",
            Self::ProxyDisabled => "blocked-by-policy",
        }
    }

    pub(super) fn detail(self) -> impl fmt::Display {
        match self {
            Self::Denied => "domain is explicitly denied by policy and cannot be approved from this prompt",
            Self::NotAllowed => "domain is not on the allowlist for the current sandbox mode",
            Self::NotAllowedLocal => "local/private network addresses are blocked by the sandbox policy",
            Self::MethodNotAllowed => "request method is blocked by the current network mode",
            Self::ProxyDisabled => "network proxy is disabled",
        }
    }
}

/// How an approval ends, for its owner and its waiters alike.
pub(super) type Resolution = Result<Consent, Refusal>;
