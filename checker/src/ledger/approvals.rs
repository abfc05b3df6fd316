//! The commands and files that a user has approved for a session.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::RequestFacts;
use super::facts::Fingerprint;
use crate::history::{Command, RequestKind};
use crate::read::EnvironmentId;
use crate::shape::{Shape, Wrapper, fold, outline, wrapper};

/// One thing that the user can approve for a session.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Approval {
    Command {
        words: Words,
        first_word: Option<String>,
        directory: PathBuf,
        tty: bool,
        escalated: bool,
        additional_permissions: Option<String>,
        environment: EnvironmentId,
        policy: Option<Fingerprint>,
    },
    File(EnvironmentId, PathBuf),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Words {
    /// The one command that it comes to.
    Single(Vec<String>),
    /// The whole argv has to be the same.
    Whole(Vec<String>),
    /// Its script has to be the same, and its flags need not.
    PowerShell(String),
    /// All that is known of a script that cannot be read.
    Outline(String),
}

#[derive(Default)]
pub(crate) struct Approvals {
    exact: BTreeSet<Approval>,
    /// The same commands by their outlines, and whether the checker is unsure of any with that outline.
    outlines: BTreeMap<Approval, bool>,
}

impl Approvals {
    pub(crate) fn add(&mut self, facts: &RequestFacts) {
        self.exact.extend(needed_by(facts));
        self.add_outline(facts, is_unread(facts));
    }

    /// It may or may not have been approved.
    pub(crate) fn add_in_doubt(&mut self, facts: &RequestFacts) {
        self.add_outline(facts, true);
    }

    fn add_outline(&mut self, facts: &RequestFacts, is_unsure: bool) {
        if let Some(outline) = outline_of(facts) {
            *self.outlines.entry(outline).or_default() |= is_unsure;
        }
    }

    /// Whether all of the request is approved. `None` if it may come to the same command as an approved one.
    pub(crate) fn cover(&self, facts: &RequestFacts) -> Option<bool> {
        if self.exact.is_empty() && self.outlines.is_empty() {
            return Some(false);
        }
        let needed = needed_by(facts);
        if !needed.is_empty() && needed.iter().all(|approval| self.exact.contains(approval)) {
            return Some(true);
        }
        let alike = outline_of(facts).and_then(|outline| self.outlines.get(&outline));
        (!alike.is_some_and(|is_unsure| *is_unsure || is_unread(facts))).then_some(false)
    }
}

fn is_unread(facts: &RequestFacts) -> bool {
    facts.command().is_some_and(|command| command.segments().is_none())
}

/// What approving the request for the session would cover.
fn needed_by(facts: &RequestFacts) -> Vec<Approval> {
    match &facts.kind {
        RequestKind::Host(_) => Vec::new(),
        RequestKind::Patch(patch) => {
            let environment = facts.environment.clone().unwrap_or_default();
            let paths = patch.paths.iter().filter(|_| patch.reason.is_none());
            paths.map(|path| Approval::File(environment.clone(), fold(&patch.cwd.join(path)))).collect()
        }
        RequestKind::Command { command, .. } => {
            let words = match (wrapper(command.argv()), command.shape()) {
                (Some(Wrapper::PowerShell(script)), _) => Words::PowerShell(script.clone()),
                (_, Shape::Bare) => Words::Single(command.argv().to_vec()),
                (_, Shape::Plain(commands)) if commands.len() == 1 => Words::Single(commands[0].clone()),
                (_, Shape::Plain(_) | Shape::Opaque | Shape::Unsure) => Words::Whole(command.argv().to_vec()),
            };
            vec![of_command(facts, command, words)]
        }
    }
}

fn outline_of(facts: &RequestFacts) -> Option<Approval> {
    let command = facts.command()?;
    let words = match (wrapper(command.argv()), command.shape()) {
        (Some(Wrapper::Posix(script) | Wrapper::PowerShell(script)), _) => outline([script]),
        // Another kind of shell, whose script is somewhere among its flags.
        (None, Shape::Unsure) => String::new(),
        (None, _) => outline(command.argv()),
    };
    Some(of_command(facts, command, Words::Outline(words)))
}

fn of_command(facts: &RequestFacts, command: &Command, words: Words) -> Approval {
    Approval::Command {
        words,
        first_word: command.argv().first().cloned(),
        directory: fold(&command.cwd),
        tty: command.tty,
        escalated: command.escalated,
        additional_permissions: command.additional_permissions.clone(),
        environment: facts.environment.clone().unwrap_or_default(),
        policy: facts.own_policy.as_ref().map(|own| own.fingerprint.clone()),
    }
}
