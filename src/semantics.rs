//! The six switches on which this engine can differ from Codex CLI 0.177.3.
//!
//! [`Semantics::STRICT`] is the default. [`Semantics::CODEX`] exists so that recordings of Codex replay as they
//! happened; it breaks invariants, and is not meant for live use.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr, VariantNames};

macro_rules! switches {
    ($(
        $(#[$doc:meta])* $field:ident $name:literal: $kind:ident {
            $(#[$strict_doc:meta])* $strict:ident,
            $(#[$codex_doc:meta])* $codex:ident,
        }
    )*) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
            #[derive(EnumString, IntoStaticStr, VariantNames)]
            #[serde(rename_all = "kebab-case")]
            #[strum(serialize_all = "kebab-case")]
            #[non_exhaustive]
            pub enum $kind {
                $(#[$strict_doc])* $strict,
                $(#[$codex_doc])* $codex,
            }
        )*

        /// A value for every switch.
        ///
        /// When it is deserialized, a missing switch takes its strict value and an unknown one is ignored, so that what
        /// was stored stays readable when a switch is added.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(rename_all = "kebab-case", default)]
        #[non_exhaustive]
        pub struct Semantics {
            $($(#[$doc])* pub $field: $kind,)*
        }

        impl Semantics {
            /// The values under which every invariant holds.
            pub const STRICT: Self = Self { $($field: $kind::$strict,)* };
            /// The values that reproduce Codex CLI 0.177.3.
            pub const CODEX: Self = Self { $($field: $kind::$codex,)* };

            /// Each switch's name and value, as [`Semantics::set`] takes them.
            pub fn switches(self) -> impl Iterator<Item = (&'static str, &'static str)> {
                [$(($name, self.$field.into()),)*].into_iter()
            }

            /// Sets one switch by name. `strict` and `codex` stand for that switch's value in the preset.
            pub fn set(&mut self, switch: &str, value: &str) -> Result<(), UnknownName> {
                match switch {
                    $($name => {
                        self.$field = match value.parse::<Self>() {
                            Ok(preset) => preset.$field,
                            Err(_) => value.parse().map_err(|_| UnknownName::new("value", value, $kind::VARIANTS))?,
                        }
                    })*
                    _ => return Err(UnknownName::new("switch", switch, &[$($name),*])),
                }
                Ok(())
            }
        }
    };
}

switches! {
    /// When a network amendment starts to count.
    commit "commit": Commit {
        /// An allow counts once it is saved. A deny counts at once, saved or not, and survives a refresh.
        DurableFirst,
        /// Both enter the live lists before they are saved, and stay there until a refresh if saving fails.
        LiveFirst,
    }
    /// How a rule gets into the file.
    append "append": Append {
        /// Write a new file, sync it, rename it into place, sync the directory.
        Atomic,
        /// Append in place, with no sync and no undo.
        Plain,
    }
    /// What a rule file that does not parse, or a broken link to a folder of them, does to a starting session.
    broken_rules "broken-rules": BrokenRules {
        /// The session does not start.
        Refuse,
        /// The session starts with a warning, and with the rules of no file. A broken link to a folder counts as
            /// an empty folder.
        DropAll,
    }
    /// How the network rules for one host combine.
    network_rules "network-rules": NetworkRules {
        /// A deny covers every protocol, whatever the order. An allow covers its own protocol.
        DenyWins,
        /// The last rule decides, for every protocol.
        LastWins,
    }
    /// Which prefix rules an answer may save.
    amendments "amendments": Amendments {
        /// Only the one that its prompt proposed. A banned prefix is never proposed.
        ProposedOnly,
        /// Any.
        Trusted,
    }
    /// How far forbidden and prompt rules look into a command.
    restrictions "restrictions": Restrictions {
        /// Into opaque scripts, behind wrappers, and by basename at any path.
        SeeThrough,
        /// No further than allow rules do.
        Literal,
    }
}

impl Default for Semantics {
    fn default() -> Self {
        Self::STRICT
    }
}

/// Reads the name of a preset: `strict` or `codex`.
impl FromStr for Semantics {
    type Err = UnknownName;

    fn from_str(preset: &str) -> Result<Self, UnknownName> {
        match preset {
            "strict" => Ok(Self::STRICT),
            "codex" => Ok(Self::CODEX),
            _ => Err(UnknownName::new("semantics", preset, &["strict", "codex"])),
        }
    }
}

/// A preset, switch or value that does not exist.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown {kind} `{given}`, expected one of `{}`", known.join("`, `"))]
pub struct UnknownName {
    kind: &'static str,
    given: String,
    known: &'static [&'static str],
}

impl UnknownName {
    pub(crate) fn new(kind: &'static str, given: &str, known: &'static [&'static str]) -> Self {
        Self { kind, given: given.to_owned(), known }
    }
}

#[cfg(test)]
mod tests {
    use super::{Append, Semantics};

    #[test]
    fn stored_semantics_may_lack_a_switch_or_have_a_later_one() {
        let read = |json| serde_json::from_str::<Semantics>(json).ok();
        assert_eq!(read("{}"), Some(Semantics::STRICT));
        let plain = Semantics { append: Append::Plain, ..Semantics::STRICT };
        assert_eq!(read(r#"{"append": "plain", "added-later": "on"}"#), Some(plain));
        assert_eq!(read(r#"{"append": "neither"}"#), None);
    }
}
