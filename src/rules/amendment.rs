//! A rule that an answer saves, and the line that saves it. No line is given out that would read back differently.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::rule::Position;
use super::{Decision, NetworkRule, PrefixRule, RuleFile, language};
use crate::network::{Host, Protocol};

/// What a network amendment does to its host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Let requests through.
    Allow,
    /// Refuse them.
    Deny,
}

/// A rule to add to the rules file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Amendment {
    /// Allow every command that starts with these words.
    Prefix(Vec<String>),
    /// Allow or deny a host, on every port.
    Network {
        /// The host.
        host: Host,
        /// The protocol of the request that was asked about.
        protocol: Protocol,
        /// Allow or deny.
        action: Action,
    },
}

/// An amendment that cannot be saved.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AmendmentError {
    /// The prefix has no words.
    #[error("prefix rule requires at least one token")]
    EmptyPrefix,
    /// A rule file cannot name this host.
    #[error("invalid network rule: {0}")]
    InvalidHost(String),
    /// The line would not load as this one rule.
    #[error("the rule would not read back as it was written")]
    Unreadable,
}

impl Amendment {
    /// The line that saves it, without a line end.
    ///
    /// ```
    /// # use permitsim_engine::rules::Amendment;
    /// let amendment = Amendment::Prefix(vec!["cargo".into(), "install".into()]);
    /// assert_eq!(amendment.line().unwrap(), r#"prefix_rule(pattern=["cargo", "install"], decision="allow")"#);
    /// ```
    pub fn line(&self) -> Result<String, AmendmentError> {
        let line = match self {
            Self::Prefix(words) if words.is_empty() => return Err(AmendmentError::EmptyPrefix),
            Self::Prefix(words) => {
                let words: Vec<_> = words.iter().map(|word| quoted(word)).collect();
                format!(r#"prefix_rule(pattern=[{}], decision="allow")"#, words.join(", "))
            }
            Self::Network { host, protocol, action } => {
                language::check_host(host.as_str()).map_err(AmendmentError::InvalidHost)?;
                let decision = match action {
                    Action::Allow => "allow",
                    Action::Deny => "deny",
                };
                format!(
                    r#"network_rule(host={}, protocol="{}", decision="{decision}", justification={})"#,
                    quoted(host.as_str()),
                    protocol.in_rule(),
                    quoted(&justification(host, *protocol, *action)),
                )
            }
        };
        let RuleFile(read, _) =
            RuleFile::parse_literal(Path::new(""), &line).map_err(|_| AmendmentError::Unreadable)?;
        let prefix = read.prefix_rules.into_iter().map(|rule| PrefixRule { source: None, ..rule });
        let network = read.network_rules.into_iter().map(|rule| NetworkRule { source: None, ..rule });
        let same = prefix.eq(self.prefix_rule()) && network.eq(self.network_rule());
        if same { Ok(line) } else { Err(AmendmentError::Unreadable) }
    }

    pub(super) fn prefix_rule(&self) -> Option<PrefixRule> {
        let Self::Prefix(words) = self else { return None };
        let pattern = words.iter().map(|word| Position::One(word.as_str().into())).collect();
        PrefixRule::for_each_program(pattern, Decision::Allow, None).next()
    }

    pub(super) fn network_rule(&self) -> Option<NetworkRule> {
        let Self::Network { host, protocol, action } = self else { return None };
        Some(NetworkRule {
            host: host.clone(),
            written_host: host.as_str().into(),
            protocol: *protocol,
            decision: match action {
                Action::Allow => Decision::Allow,
                Action::Deny => Decision::Forbidden,
            },
            justification: Some(justification(host, *protocol, *action).into()),
            source: None,
        })
    }
}

/// serde_json writes neither `\/` nor surrogate pairs, the two JSON escapes that Starlark reads differently.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn justification(host: &Host, protocol: Protocol, action: Action) -> String {
    let verb = match action {
        Action::Allow => "Allow",
        Action::Deny => "Deny",
    };
    let protocol = if protocol == Protocol::Https { "https_connect" } else { protocol.in_rule() };
    format!("{verb} {protocol} access to {host}")
}
