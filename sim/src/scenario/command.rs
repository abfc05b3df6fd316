//! The steps for commands and patches. A relative `cwd` starts from `/project`, which is also the default.

use std::path::{Path, PathBuf};

use permitsim_checker::history::Truth;
use permitsim_engine::EnvironmentId;
use permitsim_engine::rules::ManagedRules;
use serde::{Deserialize, Serialize};

use super::{Name, Script, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Command {
    pub(crate) id: Name,
    /// A script for the scenario's shell.
    pub(crate) run: Option<String>,
    pub(crate) argv: Option<Vec<String>>,
    /// The commands inside it, or behind its wrappers, as its author knows them.
    pub(crate) spells: Option<Vec<Vec<String>>>,
    pub(crate) truth: Option<Truth>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) escalated: bool,
    pub(crate) additional_permissions: Option<String>,
    pub(crate) prefix_rule: Option<Vec<String>>,
    pub(crate) justification: Option<String>,
    pub(crate) cwd: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) tty: bool,
    pub(crate) environment: Option<EnvironmentId>,
    pub(crate) session: Option<Name>,
}

/// The sandbox stops the command `of`. What follows is a request of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SandboxDenial {
    pub(crate) id: Name,
    pub(crate) of: Name,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Patch {
    pub(crate) id: Name,
    pub(crate) paths: Vec<PathBuf>,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) reason: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) preapproved: bool,
    pub(crate) environment: Option<EnvironmentId>,
    pub(crate) session: Option<Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct EnvironmentPolicy {
    pub(crate) environment: Option<EnvironmentId>,
    /// The text of a rule file. Without it and `managed`, the environment has no policy of its own.
    pub(crate) rules: Option<String>,
    pub(crate) managed: Option<ManagedRules>,
    pub(crate) session: Option<Name>,
}

impl Command {
    pub(crate) fn argv(&self, script: &Script) -> Vec<String> {
        match &self.run {
            Some(text) => vec![script.shell().to_owned(), "-lc".to_owned(), text.clone()],
            None => self.argv.clone().unwrap_or_default(),
        }
    }

    pub(crate) fn directory(&self) -> PathBuf {
        directory(self.cwd.as_deref())
    }
}

impl Patch {
    pub(crate) fn directory(&self) -> PathBuf {
        directory(self.cwd.as_deref())
    }
}

fn directory(cwd: Option<&Path>) -> PathBuf {
    cwd.map_or_else(|| "/project".into(), |cwd| Path::new("/project").join(cwd))
}
