//! The six switches in which engines may differ.

use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// When a network amendment begins to count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Commit {
    /// An allow counts once it is saved.
    #[default]
    #[serde(alias = "strict")]
    DurableFirst,
    /// It enters the live lists before it is saved.
    #[serde(alias = "codex")]
    LiveFirst,
}

/// How a rule is added to its file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Append {
    /// The file is replaced by a synced rename.
    #[default]
    #[serde(alias = "strict")]
    Atomic,
    /// The line is appended in place, with no sync and no undo.
    #[serde(alias = "codex")]
    Plain,
}

/// What a rule file that does not parse does to a start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BrokenRules {
    /// The session does not start.
    #[default]
    #[serde(alias = "strict")]
    Refuse,
    /// The session starts with the managed rules alone.
    #[serde(alias = "codex")]
    DropAll,
}

/// How the rules for one host combine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NetworkRules {
    /// A deny covers every protocol, whatever the order. An allow covers its own protocol.
    #[default]
    #[serde(alias = "strict")]
    DenyWins,
    /// The last rule decides, for every protocol.
    #[serde(alias = "codex")]
    LastWins,
}

/// What an answer may save.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Amendments {
    /// Only what its prompt proposed.
    #[default]
    #[serde(alias = "strict")]
    ProposedOnly,
    /// Any prefix.
    #[serde(alias = "codex")]
    Trusted,
}

/// How far forbidden and prompt rules look.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Restrictions {
    /// Into scripts and behind wrappers.
    #[default]
    #[serde(alias = "strict")]
    SeeThrough,
    /// No further than allow rules.
    #[serde(alias = "codex")]
    Literal,
}

/// A value for each switch. It is written as a preset's name or as a map, in which a missing switch is strict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Semantics {
    /// When a network amendment begins to count.
    pub commit: Commit,
    /// How a rule is added to its file.
    pub append: Append,
    /// What a rule file that does not parse does to a start.
    pub broken_rules: BrokenRules,
    /// How the rules for one host combine.
    pub network_rules: NetworkRules,
    /// What an answer may save.
    pub amendments: Amendments,
    /// How far forbidden and prompt rules look.
    pub restrictions: Restrictions,
}

impl Semantics {
    /// The values under which every invariant holds.
    pub const STRICT: Self = Self {
        commit: Commit::DurableFirst,
        append: Append::Atomic,
        broken_rules: BrokenRules::Refuse,
        network_rules: NetworkRules::DenyWins,
        amendments: Amendments::ProposedOnly,
        restrictions: Restrictions::SeeThrough,
    };

    /// The values that model Codex CLI 0.177.3.
    pub const CODEX: Self = Self {
        commit: Commit::LiveFirst,
        append: Append::Plain,
        broken_rules: BrokenRules::DropAll,
        network_rules: NetworkRules::LastWins,
        amendments: Amendments::Trusted,
        restrictions: Restrictions::Literal,
    };

    const PRESETS: [(&str, Self); 2] = [("strict", Self::STRICT), ("codex", Self::CODEX)];
}

/// [`Semantics`] as a map.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Semantics", rename_all = "kebab-case")]
struct Switches {
    #[serde(default)]
    commit: Commit,
    #[serde(default)]
    append: Append,
    #[serde(default)]
    broken_rules: BrokenRules,
    #[serde(default)]
    network_rules: NetworkRules,
    #[serde(default)]
    amendments: Amendments,
    #[serde(default)]
    restrictions: Restrictions,
}

impl Serialize for Semantics {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match Self::PRESETS.iter().find(|(_, preset)| preset == self) {
            Some((name, _)) => serializer.serialize_str(name),
            None => Switches::serialize(self, serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Semantics {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NameOrMap)
    }
}

struct NameOrMap;

impl<'de> Visitor<'de> for NameOrMap {
    type Value = Semantics;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#""strict", "codex" or a map of switches"#)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Semantics, E> {
        let preset = Semantics::PRESETS.iter().find(|(name, _)| *name == text);
        preset.map(|(_, preset)| *preset).ok_or_else(|| E::invalid_value(Unexpected::Str(text), &self))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Semantics, A::Error> {
        Switches::deserialize(MapAccessDeserializer::new(map))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json, to_value};

    use super::*;

    #[test]
    fn a_preset_is_written_by_name() {
        let codex = json!({
            "commit": "live-first", "append": "plain", "broken-rules": "drop-all",
            "network-rules": "last-wins", "amendments": "trusted", "restrictions": "literal",
        });
        for (map, name, preset) in [(json!({}), "strict", Semantics::STRICT), (codex, "codex", Semantics::CODEX)] {
            assert_eq!(from_value::<Semantics>(map).unwrap(), preset);
            assert_eq!(from_value::<Semantics>(json!(name)).unwrap(), preset);
            assert_eq!(to_value(preset).unwrap(), name);
        }
    }

    #[test]
    fn a_missing_switch_is_strict_and_an_unknown_one_is_ignored() {
        let semantics: Semantics = from_value(json!({"append": "plain", "later": 1})).unwrap();
        assert_eq!(semantics, Semantics { append: Append::Plain, ..Semantics::STRICT });
        let written = json!({
            "commit": "durable-first", "append": "plain", "broken-rules": "refuse",
            "network-rules": "deny-wins", "amendments": "proposed-only", "restrictions": "see-through",
        });
        assert_eq!(to_value(semantics).unwrap(), written);
    }

    #[test]
    fn an_unknown_name_or_value_is_refused() {
        assert!(from_value::<Semantics>(json!("loose")).is_err());
        assert!(from_value::<Semantics>(json!({"append": "loose"})).is_err());
    }
}
