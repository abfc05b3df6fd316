//! The checker's own readers of hosts, domain patterns, rule files and settings.
//!
//! They share no code with an engine, so a mistake on either side shows as a disagreement.

mod banned;
mod domains;
mod host;
mod managed;
mod rule;
mod rule_text;
mod semantics;
mod settings;
mod turn;

pub use banned::{BANNED_PREFIXES, is_banned};
pub use domains::{Domains, Pattern};
pub use host::{Host, is_public};
pub use managed::ManagedRules;
pub use rule::{Decision, Executable, Prefix, Protocol, Rule};
pub(crate) use rule_text::Size;
pub use rule_text::{Health, RuleText, read_rules};
pub use semantics::{Amendments, Append, BrokenRules, Commit, NetworkRules, Restrictions, Semantics};
pub use settings::{DomainSettings, Mode, NetworkSettings, Settings, Unlisted};
pub use turn::{ApprovalPolicy, EnvironmentId, Profile, Routing, Turn, TurnSettings};

/// A text that is not one of the values that its place takes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct BadValue {
    text: String,
    expected: &'static str,
}

impl BadValue {
    fn new(text: &str, expected: &'static str) -> Self {
        Self { text: text.to_owned(), expected }
    }
}

/// Makes serde write these types with `Display`, and read them with `FromStr`.
macro_rules! serde_as_text {
    ($($name:ty),+) => {$(
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <String as serde::Deserialize>::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    )+};
}
use serde_as_text;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
