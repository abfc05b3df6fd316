//! The five answers, whether typed or given by `--answer`.

use permitsim_engine::network::{Host, HostKey, Protocol};
use permitsim_engine::ports::{BoxFuture, Reviewer};
use permitsim_engine::review::{Answer, Review, Subject};
use permitsim_engine::rules::Action;
use permitsim_engine::semantics::{NetworkRules, Semantics};

#[derive(Clone, Copy, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Choice {
    /// Allow the request, and those that wait with it
    #[value(alias = "o")]
    Once,
    /// Allow that host, protocol and port until the command ends
    #[value(alias = "s")]
    Session,
    /// Save a rule that allows the host
    #[value(alias = "a")]
    Always,
    /// Refuse the request, and those that wait with it
    #[value(alias = "d")]
    Deny,
    /// Save a rule that refuses the host
    // Not `n`, which people type for a plain no.
    #[value(alias = "v")]
    Never,
}

/// What a review is about. Nothing but the proxy asks the session anything.
pub(super) fn key(review: &Review) -> &HostKey {
    let Subject::Host(key) = review.subject() else { unreachable!("only hosts are reviewed") };
    key
}

/// As in a URL, where an IPv6 address has brackets.
pub(super) fn origin(protocol: Protocol, host: &Host, port: u16) -> String {
    let (open, close) = if host.as_str().contains(':') { ("[", "]") } else { ("", "") };
    format!("{}://{open}{host}{close}:{port}", protocol.label())
}

impl Choice {
    pub(super) fn answer(self, key: &HostKey) -> Answer {
        match self {
            Self::Once => Answer::Once,
            Self::Session => Answer::ForSession,
            Self::Always => Answer::SaveHost(key.host.clone(), Action::Allow),
            Self::Deny => Answer::declined(),
            Self::Never => Answer::SaveHost(key.host.clone(), Action::Deny),
        }
    }

    pub(super) fn letter(self) -> char {
        if let Self::Never = self { 'v' } else { self.to_string().remove(0) }
    }

    /// What it would do, and how far that reaches.
    pub(super) fn scope(self, key: &HostKey, semantics: Semantics) -> String {
        let (host, origin) = (&key.host, origin(key.protocol, &key.host, key.port));
        let covered = if semantics.network_rules == NetworkRules::DenyWins { key.protocol.label() } else { EVERY };
        match self {
            Self::Once => format!("allow the requests or tunnels to {origin} that are waiting now"),
            Self::Session => format!("allow {origin} until the command ends"),
            Self::Always => format!("save a rule: allow {host} over {covered}, on every port, from now on"),
            Self::Deny => "refuse those that are waiting now; the next is asked about again".to_owned(),
            Self::Never => format!("save a rule: refuse {host} over {EVERY}, on every port, from now on"),
        }
    }
}

const EVERY: &str = "every protocol";

impl Reviewer for Choice {
    fn user<'a>(&'a self, review: &'a Review) -> BoxFuture<'a, Answer> {
        Box::pin(async { self.answer(key(review)) })
    }
}
