//! Scenario files: a story told in steps, with what should come of it. docs/scenarios.md describes the format.

mod builtin;
pub(crate) mod change;
mod command;
mod draft;
mod expect;
mod fault;
pub(crate) mod for_checker;
mod limits;
mod name;
mod net;
mod print;
mod read;
pub(crate) mod schedule;
pub(crate) mod semantics;
mod spelled;
mod step;
mod unmet;
mod validate;

use std::collections::BTreeMap;
use std::num::{NonZeroU16, NonZeroUsize};
use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use command::*;
pub(crate) use draft::Draft;
pub(crate) use expect::*;
pub(crate) use fault::*;
pub(crate) use limits::{MAX_RACE_STEPS, MAX_STEPS};
pub(crate) use name::{Located, Name};
pub use net::Net;
pub(crate) use net::{Habit, Latency, Peers};
pub(crate) use permitsim_checker::history::{Link, Op, With};
use permitsim_engine::SessionConfig;
use permitsim_engine::rules::ManagedRules;
use permitsim_engine::semantics::Semantics;
pub(crate) use print::inline;
pub use read::ScenarioError;
use serde::{Deserialize, Serialize};
pub(crate) use spelled::{DomainLists, HostName, NetworkSettings, PatternText};
pub(crate) use step::*;
pub(crate) use unmet::Unmet;

use permitsim_checker::Invariant;

/// The newest format that this build reads, and the one that it writes.
pub(crate) const FORMAT: u32 = 1;

/// A scenario that has been read and checked.
#[derive(Clone, Debug)]
pub struct Scenario {
    pub(crate) script: Arc<Script>,
    pub(crate) semantics: Semantics,
    pub(crate) source: Arc<read::Source>,
    pub(crate) changed: Option<Arc<change::Changed>>,
}

impl Scenario {
    /// The file's name without its extension.
    pub fn name(&self) -> &str {
        self.source.stem()
    }

    /// What to give `permitsim replay` to get this scenario.
    pub fn location(&self) -> &str {
        &self.source.location
    }

    /// Of its settings and steps. It holds for one build.
    pub(crate) fn hash(&self) -> String {
        format!("{:016x}", crate::helpers::hash(self.script.to_string()))
    }

    /// The scenario's own one-line description.
    pub fn title(&self) -> Option<&str> {
        self.script.title.as_deref()
    }

    /// The semantics that the scenario was written for.
    pub fn semantics(&self) -> Semantics {
        self.semantics
    }
}

/// A scenario file's content.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Script {
    pub(crate) format: u32,
    pub(crate) title: Option<String>,
    pub(crate) semantics: Option<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) set: BTreeMap<Name, Name>,
    /// The invariants that the story breaks: no more and no fewer.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) violations: Vec<Invariant>,
    /// The recordings that it was imported from. Each violation is then called observed or modelled.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) transcripts: Vec<String>,
    /// The release that those were made with.
    pub(crate) codex_version: Option<String>,
    /// No recorded line shows its rules, so nothing that rests on them is observed.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) guessed_rules: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) net: Net,
    pub(crate) home: Option<PathBuf>,
    pub(crate) system: Option<PathBuf>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) projects: Vec<PathBuf>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) ignore_user_and_projects: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) managed: ManagedRules,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) network: NetworkSettings,
    /// The turn that each session starts in.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) turn: TurnSettings,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) hooks: bool,
    pub(crate) shell: Option<String>,
    pub(crate) lock_deadline: Option<Span>,
    pub(crate) proxy_connections: Option<NonZeroU16>,
    pub(crate) sector: Option<NonZeroUsize>,
    #[serde(skip_serializing)]
    pub(crate) steps: Vec<Located<Step>>,
}

impl Script {
    pub(crate) fn home(&self) -> PathBuf {
        self.home.clone().unwrap_or_else(|| "/home/user/.permitsim".into())
    }

    /// Sets `semantics` and `set` to the shortest way of saying this.
    pub(crate) fn name_semantics(&mut self, semantics: Semantics) {
        let (preset, changed) = crate::scenario::semantics::nearest_preset(semantics);
        self.semantics = Some(Name::made(preset));
        self.set = changed.into_iter().map(|(switch, value)| (Name::made(switch), Name::made(value))).collect();
    }

    /// Its steps, with a race counted as its members.
    pub(crate) fn length(&self) -> usize {
        self.steps.iter().map(|step| step.members().count()).sum()
    }

    pub(crate) fn shell(&self) -> &str {
        self.shell.as_deref().unwrap_or("/bin/bash")
    }

    pub(crate) fn session_config(&self, semantics: Semantics) -> SessionConfig {
        let mut config = SessionConfig::new(self.home());
        config.rules.system.clone_from(&self.system);
        config.rules.projects.clone_from(&self.projects);
        config.rules.ignore_user_and_projects = self.ignore_user_and_projects;
        config.rules.managed = self.managed.clone();
        config.network = self.network.for_engine();
        (config.shell, config.user_home) = (Some(self.shell().to_owned()), Some("/home/user".into()));
        // A scenario means the same on every machine.
        (config.semantics, config.disk_ignores_case) = (semantics, false);
        config.lock_deadline = self.lock_deadline.map_or(config.lock_deadline, |span| span.0);
        config
    }

    /// The directories whose rule files count, in load order, each with a final slash.
    pub(crate) fn rule_dirs(&self) -> Vec<String> {
        let home = self.home();
        let own = std::iter::once(&home).chain(&self.projects).filter(|_| !self.ignore_user_and_projects);
        self.system.iter().chain(own).map(|folder| folder.join("rules/").to_string_lossy().into_owned()).collect()
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
