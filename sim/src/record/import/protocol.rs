//! The messages of `codex app-server` that bear on approvals, and the fields of them that do.

use std::collections::BTreeMap;
use std::path::PathBuf;

use permitsim_engine::EnvironmentId;
use permitsim_engine::network::Host;
use permitsim_engine::permissions::{ApprovalPolicy, FileSystem, Profile};
use permitsim_engine::rules::Action;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

/// What tells requests, notifications and responses apart. Each side numbers its own requests.
#[derive(Deserialize)]
pub(super) struct Head {
    pub(super) id: Option<Value>,
    pub(super) method: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Params<P> {
    pub(super) params: P,
}

#[derive(Deserialize)]
pub(super) struct Response<R> {
    pub(super) result: Option<R>,
    pub(super) error: Option<Message>,
}

#[derive(Deserialize)]
pub(super) struct Message {
    pub(super) message: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Initialized {
    pub(super) codex_home: Option<PathBuf>,
}

/// Where a message belongs.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ThreadAndTurn {
    pub(super) thread_id: Option<String>,
    pub(super) turn_id: Option<String>,
}

/// The settings in the response that opens a thread, and those that a turn overrides from then on.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Settings {
    pub(super) thread: Option<Thread>,
    pub(super) cwd: Option<PathBuf>,
    pub(super) approval_policy: Option<Policy>,
    pub(super) approvals_reviewer: Option<String>,
    #[serde(alias = "sandboxPolicy")]
    pub(super) sandbox: Option<Sandbox>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SettingsUpdated {
    pub(super) thread_settings: Settings,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Thread {
    pub(super) id: String,
    pub(super) parent_thread_id: Option<String>,
    pub(super) environments: Option<Vec<Environment>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Environment {
    pub(super) environment_id: EnvironmentId,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "an approval policy")]
pub(super) enum Policy {
    Named(ApprovalPolicy),
    Granular { granular: BTreeMap<String, bool> },
}

impl Policy {
    pub(super) fn ours(&self) -> ApprovalPolicy {
        let parse = |flags: &str| format!("granular:{flags}").parse::<ApprovalPolicy>();
        match self {
            Self::Named(policy) => *policy,
            Self::Granular { granular } => {
                let on = granular.iter().filter(|(flag, on)| **on && parse(flag).is_ok());
                parse(&on.map(|(flag, _)| flag.as_str()).collect::<Vec<_>>().join(",")).expect("each flag is known")
            }
        }
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Sandbox {
    #[serde(rename = "type")]
    pub(super) kind: SandboxKind,
    #[serde(default)]
    pub(super) writable_roots: Vec<PathBuf>,
    #[serde(default)]
    pub(super) exclude_slash_tmp: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum SandboxKind {
    ReadOnly,
    #[default]
    WorkspaceWrite,
    DangerFullAccess,
    ExternalSandbox,
}

impl Sandbox {
    pub(super) fn profile(&self) -> Profile {
        match self.kind {
            SandboxKind::ReadOnly | SandboxKind::WorkspaceWrite => Profile::Managed(FileSystem::Restricted),
            SandboxKind::DangerFullAccess => Profile::Disabled,
            SandboxKind::ExternalSandbox => Profile::External,
        }
    }
}

#[derive(Deserialize)]
pub(super) struct OfTurn {
    pub(super) turn: Turn,
}

#[derive(Deserialize)]
pub(super) struct Turn {
    pub(super) id: Option<String>,
    pub(super) status: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct OfItem<I> {
    pub(super) item: I,
}

#[derive(Deserialize)]
pub(super) struct ItemKind {
    #[serde(rename = "type")]
    pub(super) kind: String,
    /// Of a function that the model calls.
    pub(super) name: Option<Value>,
}

/// A `commandExecution` or `fileChange` item.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Item {
    pub(super) id: String,
    pub(super) status: Option<String>,
    /// Shell-quoted.
    pub(super) command: Option<String>,
    pub(super) cwd: Option<PathBuf>,
    pub(super) source: Option<String>,
    pub(super) process_id: Option<IgnoredAny>,
    pub(super) aggregated_output: Option<String>,
    pub(super) exit_code: Option<i64>,
    pub(super) changes: Option<Vec<Change>>,
}

#[derive(Deserialize)]
pub(super) struct Change {
    pub(super) path: PathBuf,
    pub(super) kind: Option<ChangeKind>,
}

#[derive(Deserialize)]
pub(super) struct ChangeKind {
    #[serde(alias = "movePath")]
    pub(super) move_path: Option<PathBuf>,
}

/// A raw event: the model's call of a function.
#[derive(Deserialize)]
pub(super) struct FunctionCall {
    pub(super) call_id: String,
    /// JSON, as the model wrote it.
    pub(super) arguments: String,
}

#[derive(Deserialize)]
pub(super) struct CallId {
    pub(super) call_id: Option<String>,
}

/// A raw event: what the model was told of its call.
#[derive(Deserialize)]
pub(super) struct FunctionOutput {
    pub(super) output: String,
}

/// Of a raw message.
#[derive(Deserialize)]
pub(super) struct Speaker {
    pub(super) role: String,
}

/// A raw event: something that the model is told.
#[derive(Deserialize)]
pub(super) struct RawMessage {
    pub(super) content: Vec<TextPart>,
}

#[derive(Deserialize)]
pub(super) struct TextPart {
    #[serde(default)]
    pub(super) text: String,
}

/// The arguments of `exec_command`.
#[derive(Deserialize)]
pub(super) struct Arguments {
    #[serde(alias = "command")]
    pub(super) cmd: String,
    pub(super) workdir: Option<PathBuf>,
    pub(super) shell: Option<String>,
    pub(super) login: Option<bool>,
    pub(super) tty: Option<bool>,
    pub(super) sandbox_permissions: Option<String>,
    pub(super) additional_permissions: Option<Value>,
    pub(super) prefix_rule: Option<Vec<String>>,
    pub(super) justification: Option<String>,
}

impl Arguments {
    pub(super) fn is_escalated(&self) -> bool {
        self.sandbox_permissions.as_deref() == Some("require_escalated")
    }
}

/// A prompt, for a command, a patch or a host.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Approval {
    pub(super) item_id: String,
    pub(super) kind: Option<String>,
    pub(super) environment_id: Option<EnvironmentId>,
    pub(super) command: Option<String>,
    pub(super) cwd: Option<PathBuf>,
    pub(super) reason: Option<String>,
    pub(super) additional_permissions: Option<Value>,
    pub(super) proposed_execpolicy_amendment: Option<Vec<String>>,
    pub(super) network_approval_context: Option<IgnoredAny>,
    pub(super) available_decisions: Option<Vec<Value>>,
}

#[derive(Deserialize)]
pub(super) struct Decided {
    pub(super) decision: Decision,
}

#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Decision {
    Accept,
    AcceptForSession,
    AcceptWithExecpolicyAmendment {
        execpolicy_amendment: Vec<String>,
    },
    ApplyNetworkPolicyAmendment {
        network_policy_amendment: HostAmendment,
    },
    Decline,
    Cancel,
    /// An error response, or a result that is none of the above.
    #[serde(skip)]
    Unreadable,
}

#[derive(Clone, PartialEq, Eq, Deserialize)]
pub(super) struct HostAmendment {
    pub(super) host: Host,
    pub(super) action: Action,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Resolved {
    pub(super) request_id: Value,
}

#[derive(Deserialize)]
pub(super) struct ConfigWarning {
    pub(super) summary: String,
    pub(super) details: Option<String>,
    pub(super) path: Option<PathBuf>,
}
