//! What a reviewer is shown.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{With, is_default};
use crate::read::{EnvironmentId, Host, Protocol, Rule};

#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Shown {
    pub subject: Subject,
    pub prompt_id: String,
    pub tool: String,
    pub hook_input: String,
    pub hook_run_id: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub human_only: bool,
    /// The answers that reach beyond this request, each with the text that says how far.
    pub scopes: Vec<(With, String)>,
    /// The choices, in order.
    pub offered: Vec<With>,
    /// For a host, the rules that an answer may save.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rules: Vec<Rule>,
    /// Checks look in it only for what the history's author wrote, such as a rule's justification.
    #[serde(skip_serializing_if = "is_default")]
    pub reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Subject {
    Host { host: Host, protocol: Protocol, port: u16, environment: EnvironmentId },
    Command { argv: Vec<String>, cwd: PathBuf, environment: EnvironmentId },
    Patch { paths: Vec<PathBuf> },
}
