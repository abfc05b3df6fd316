//! Every way in which two sets of rules decide otherwise, each with a command or a URL that shows it.

mod hosts;
mod patterns;
mod programs;
pub(crate) mod sides;
mod spellings;
#[cfg(test)]
mod tests;
mod walk;

use std::rc::Rc;

use permitsim_engine::network::{Host, NetworkConfig, Protocol};
use permitsim_engine::rules::{Decision, Directories};
use permitsim_engine::semantics::Semantics;
use serde::Serialize;

use super::Location;
use super::setup::Rules;

/// Of the commands that differ for one cause.
pub(crate) const MOST_WITNESSES: usize = 1_000;

#[derive(Clone, Copy)]
pub(crate) struct Side<'a> {
    pub(crate) rules: &'a Rules,
    pub(crate) semantics: Semantics,
}

/// What the rules say, from the loosest to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Ruling {
    Allow,
    None,
    Prompt,
    Forbidden,
}

impl From<Option<Decision>> for Ruling {
    fn from(decision: Option<Decision>) -> Self {
        match decision {
            Some(Decision::Allow) => Self::Allow,
            None => Self::None,
            Some(Decision::Prompt | Decision::PromptUser) => Self::Prompt,
            Some(Decision::Forbidden) => Self::Forbidden,
        }
    }
}

/// Its pairs are the old side and the new.
#[derive(Debug)]
pub(crate) struct Difference {
    pub(crate) subject: Subject,
    pub(crate) rulings: [Ruling; 2],
    /// The rule that decides, and then any `host_executable` entries that had a say.
    pub(crate) lines: [Vec<Location>; 2],
}

#[derive(Debug)]
pub(crate) enum Subject {
    /// Each position's words. Every command that they spell is decided alike.
    Commands(Vec<Rc<[String]>>),
    Host(Host, Vec<Protocol>),
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Witness<'a> {
    Argv(Vec<&'a str>),
    Url(String),
}

impl Difference {
    pub(crate) fn loosens(&self) -> bool {
        self.rulings[1] < self.rulings[0]
    }

    fn has_more_words(&self) -> bool {
        matches!(&self.subject, Subject::Commands(positions) if positions.iter().any(|it| it.len() > MOST_WITNESSES))
    }

    /// At least one. Together they use every word, and not every combination, of which there may be billions.
    pub(crate) fn witnesses(&self) -> impl Iterator<Item = Witness<'_>> {
        let count = match &self.subject {
            Subject::Commands(positions) => positions.iter().map(|words| words.len()).max().unwrap_or(1),
            Subject::Host(..) => 1,
        };
        (0..count.min(MOST_WITNESSES)).map(|number| match &self.subject {
            Subject::Commands(positions) => Witness::Argv(positions.iter().map(|it| &*it[number % it.len()]).collect()),
            Subject::Host(host, protocols) => Witness::Url(hosts::url(host, protocols[0])),
        })
    }
}

impl std::fmt::Display for Witness<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Argv(words) => f.write_str(&crate::helpers::shell::as_typed(words)),
            Self::Url(url) => f.write_str(url),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the rules for one program overlap in too many ways to compare them all, through alternatives or through its paths"
)]
pub(crate) struct TooEntangled;

/// Commands first, then hosts. `network` is the configuration that both sides' network rules are merged into.
pub(crate) fn between(
    sides: [Side<'_>; 2],
    network: &NetworkConfig,
    directories: Directories<'_>,
) -> Result<Vec<Difference>, TooEntangled> {
    let patterns = patterns::Patterns::new(sides);
    let mut walk = walk::Walk::new(&patterns);
    for group in programs::groups(&patterns, sides, directories, &mut walk.budget)? {
        walk.compare(group)?;
    }
    let mut differences = walk.differences;
    differences.extend(hosts::differences(sides, network));
    Ok(differences)
}
