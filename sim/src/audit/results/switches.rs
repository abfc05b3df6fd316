//! The semantics of a result. An earlier build wrote fewer switches, and a later one may write more.

use std::collections::BTreeMap;
use std::fmt;

use permitsim_engine::semantics::Semantics;
use serde::{Deserialize, Serialize, Serializer};

use crate::helpers::shell;
use crate::scenario::semantics::{describe_semantics, semantics_flags};

/// Displays as in `strict with commit=live-first`.
#[derive(Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Written")]
pub(crate) struct Switches {
    /// A switch that the result leaves out has its strict value.
    pub(crate) known: Semantics,
    /// The settings whose switch or value this build lacks.
    pub(crate) unknown: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "semantics must be the name of a preset, or each switch with its value")]
enum Written {
    Preset(String),
    Each(BTreeMap<String, String>),
}

impl TryFrom<Written> for Switches {
    type Error = permitsim_engine::semantics::UnknownName;

    fn try_from(written: Written) -> Result<Self, Self::Error> {
        match written {
            Written::Preset(name) => name.parse::<Semantics>().map(Self::from),
            Written::Each(mut unknown) => {
                let mut known = Semantics::STRICT;
                unknown.retain(|switch, value| known.set(switch, value).is_err());
                Ok(Self { known, unknown })
            }
        }
    }
}

impl From<Semantics> for Switches {
    fn from(known: Semantics) -> Self {
        Self { known, unknown: BTreeMap::new() }
    }
}

impl Switches {
    /// Each switch and its value.
    pub(crate) fn each(&self) -> Vec<(&str, &str)> {
        let known = self.known.switches().filter(|(switch, _)| !self.unknown.contains_key(*switch));
        let mut each: Vec<(&str, &str)> = known.collect();
        each.extend(self.unknown.iter().map(|(switch, value)| (&**switch, &**value)));
        each
    }

    /// Whether no switch has one value here and another there. Nothing says which value of an unknown switch is the
    /// strict one, so a result that leaves it out agrees with any.
    pub(crate) fn agree_with(&self, other: &Self) -> bool {
        let theirs = BTreeMap::from_iter(other.each());
        self.each().iter().all(|(switch, value)| theirs.get(switch).is_none_or(|their| their == value))
    }

    /// The flags that ask for them, each after a space.
    pub(crate) fn flags(&self) -> String {
        let unknown = self.unknown_settings().map(|setting| format!(" --set {}", shell::quote(&setting)));
        semantics_flags(self.known) + &unknown.collect::<String>()
    }

    pub(super) fn unknown_settings(&self) -> impl Iterator<Item = String> {
        self.unknown.iter().map(|(switch, value)| format!("{switch}={value}"))
    }
}

impl fmt::Display for Switches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&describe_semantics(self.known))?;
        self.unknown_settings().try_for_each(|setting| write!(f, " and {setting}"))
    }
}

impl Serialize for Switches {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.each())
    }
}
