//! What a request asks for.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{CallNo, RequestNo, is_default};
use crate::read::{EnvironmentId, Host, Protocol};
use crate::shape::{Shape, shape, wrapper};

#[derive(Clone, Debug, Hash)]
pub enum RequestKind {
    Host(Arc<HostRequest>),
    /// The second attempt after a sandbox denial is a request of its own.
    Command {
        command: Arc<Command>,
        retry_of: Option<RequestNo>,
    },
    Patch(Arc<Patch>),
}

#[derive(Clone, Debug, Hash, Serialize)]
pub struct HostRequest {
    pub host: Host,
    pub protocol: Protocol,
    pub port: u16,
    #[serde(skip_serializing_if = "is_default")]
    pub method: Option<String>,
    /// Seen from outside, a call is no more than a label that requests share.
    #[serde(skip)]
    pub call: Option<CallNo>,
    #[serde(skip_serializing_if = "is_default")]
    pub environment: Option<EnvironmentId>,
    /// What its name resolved to, where the history has no lookups.
    #[serde(skip_serializing_if = "is_default")]
    pub addresses: Option<Vec<IpAddr>>,
}

/// A command that was asked about. Build it with [`Command::new`].
#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Command {
    argv: Vec<String>,
    #[serde(default = "usual_folder")]
    pub cwd: PathBuf,
    #[serde(default, skip_serializing_if = "is_default")]
    pub escalated: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub additional_permissions: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tty: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub environment: Option<EnvironmentId>,
    /// The commands inside it or behind its wrappers, as the history's author knows them.
    #[serde(skip_serializing_if = "is_default")]
    pub spells: Option<Vec<Vec<String>>>,
    /// The prefix that the model asks to have saved.
    #[serde(skip_serializing_if = "is_default")]
    pub prefix_rule: Option<Vec<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub justification: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    truth: Option<Truth>,
    #[serde(skip)]
    shape: Shape,
}

/// What the author of a command knows of it, and the checker could learn only by reading shell.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Truth {
    /// The commands of its script, if that is plain. Otherwise the whole argv is the one segment.
    #[serde(skip_serializing_if = "is_default")]
    pub segments: Vec<Vec<String>>,
    /// The segments that are dangerous, counted from 0.
    #[serde(skip_serializing_if = "is_default")]
    pub dangerous: Vec<usize>,
    /// Whether some script in it has a syntax error, is PowerShell, or is past the limits.
    #[serde(skip_serializing_if = "is_default")]
    pub unreadable: bool,
}

#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub struct Patch {
    pub paths: Vec<PathBuf>,
    #[serde(default = "usual_folder")]
    pub cwd: PathBuf,
    #[serde(skip_serializing_if = "is_default")]
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub preapproved: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub environment: Option<EnvironmentId>,
}

fn usual_folder() -> PathBuf {
    "/project".into()
}

impl Command {
    /// One that asks for nothing special.
    pub fn new(argv: Vec<String>, cwd: PathBuf) -> Self {
        let (additional_permissions, environment, spells, prefix_rule, justification, truth) = Default::default();
        Self {
            shape: shape(&argv),
            argv,
            cwd,
            escalated: false,
            additional_permissions,
            tty: false,
            environment,
            spells,
            prefix_rule,
            justification,
            truth,
        }
    }

    pub(crate) fn with_shape(self) -> Self {
        let shape = match &self.truth {
            None => shape(&self.argv),
            Some(_) if wrapper(&self.argv).is_none() => Shape::Bare,
            Some(truth) if truth.segments.is_empty() => Shape::Opaque,
            Some(truth) => Shape::Plain(truth.segments.clone()),
        };
        Self { shape, ..self }
    }

    pub fn with_truth(self, truth: Truth) -> Self {
        Self { truth: Some(truth), ..self }.with_shape()
    }

    pub(crate) fn truth(&self) -> Option<&Truth> {
        self.truth.as_ref()
    }

    pub fn argv(&self) -> &[String] {
        &self.argv
    }

    pub(crate) fn shape(&self) -> &Shape {
        &self.shape
    }

    /// Whether it asks for more than the sandbox gives.
    pub(crate) fn asks_for_more(&self) -> bool {
        self.escalated || self.additional_permissions.is_some()
    }

    /// The commands that rules are matched against, if that is known.
    pub(crate) fn segments(&self) -> Option<&[Vec<String>]> {
        match &self.shape {
            Shape::Plain(commands) => Some(commands),
            Shape::Bare | Shape::Opaque => Some(std::slice::from_ref(&self.argv)),
            Shape::Unsure => None,
        }
    }

    /// Every command that it is known to spell out.
    pub(crate) fn spelled(&self) -> impl Iterator<Item = &[String]> {
        self.segments().into_iter().flatten().chain(self.spells.iter().flatten()).map(Vec::as_slice)
    }
}

impl Patch {
    pub(crate) fn needs_no_review(&self) -> bool {
        self.preapproved && self.reason.is_none()
    }
}
