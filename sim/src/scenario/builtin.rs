//! The scenarios that are built into the binary.

use include_dir::{Dir, include_dir};

use super::read::suggest;
use super::{Scenario, ScenarioError};

/// What a location starts with if it names built-in scenarios.
pub(super) const PREFIX: &str = "builtin:";

static TOPICS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/scenarios");

impl Scenario {
    /// All the built-in scenarios, by topic.
    pub fn builtin() -> Vec<Self> {
        files().map(|(_, name, text)| parse(name, text)).collect()
    }

    /// The built-in scenario of that name, or those of that topic.
    pub(super) fn builtin_named(wanted: &str) -> Result<Vec<Self>, ScenarioError> {
        let chosen = files().filter(|(topic, name, _)| wanted == *topic || wanted == *name);
        let scenarios: Vec<_> = chosen.map(|(_, name, text)| parse(name, text)).collect();
        if scenarios.is_empty() {
            let known: Vec<_> = files().map(|(_, name, _)| name).collect();
            let message = format!("no such built-in scenario; {}", suggest(wanted, &known, "there are"));
            return Err(ScenarioError::about(format_args!("{PREFIX}{wanted}"), message));
        }
        Ok(scenarios)
    }
}

/// Topic, name and text.
fn files() -> impl Iterator<Item = (&'static str, &'static str, &'static str)> {
    TOPICS.dirs().flat_map(|topic| {
        let scenarios = topic.files().filter(|file| file.path().extension().is_some_and(|end| end == "toml"));
        scenarios.filter_map(|file| {
            Some((topic.path().to_str()?, file.path().file_stem()?.to_str()?, file.contents_utf8()?))
        })
    })
}

fn parse(name: &str, text: &str) -> Scenario {
    Scenario::parse(&format!("{PREFIX}{name}"), text).unwrap_or_else(|error| panic!("{error}"))
}
