//! The ways of checking whose results an audit merges.

use serde::Serialize;

#[derive(
    Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display, strum::EnumString, strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Layer {
    Scenarios,
    Search,
    Turmoil,
    Exhaustive,
    Loom,
    Fuzz,
    Histories,
    Live,
    /// They test the other layers, and count no cases of their own.
    #[strum(to_string = "planted bugs", serialize = "planted-bugs", serialize = "mutants")]
    PlantedBugs,
}

impl Layer {
    /// For a reader who does not know our tools.
    pub(super) fn plain_name(self) -> &'static str {
        match self {
            Self::Scenarios => "the written scenarios",
            Self::Search => "the random search",
            Self::Turmoil => "the search through the proxy",
            Self::Exhaustive => "the exhaustive search",
            Self::Loom => "the tests of threads",
            Self::Fuzz => "the fuzzers",
            Self::Histories => "other engines' logs",
            Self::Live => "runs of a real program",
            Self::PlantedBugs => "the planted bugs",
        }
    }

    /// What it sees, and what it cannot.
    pub(super) fn description(self) -> &'static str {
        match self {
            Self::Scenarios => "Stories that somebody wrote or recorded. They miss whatever nobody thought of.",
            Self::Search => "Random stories, orders and faults. It samples, so it can miss.",
            Self::Turmoil => {
                "The same through the real proxy on a simulated network, judged by what the host received."
            }
            Self::Exhaustive => "Every order and fault of a few short stories, and nothing past its bounds.",
            Self::Loom => "Every order of threads in small races. It sees no disk and no clock.",
            Self::Fuzz => "Generated text and bytes, for the parsers and the engine.",
            Self::Histories => "What an engine logged of itself. Whatever it left out of its log is not judged.",
            Self::Live => {
                "Scenarios and random stories on a real program, judged from outside. It samples, so it can miss."
            }
            Self::PlantedBugs => "Regression tests of the checks: known mistakes, which the search was tuned to find.",
        }
    }
}
