//! The messages of `codex app-server` that bear on approvals, and the fields of them that do.

use std::collections::BTreeMap;
use std::path::PathBuf;

use permitsim_engine::EnvironmentId;
use permitsim_engine::network::Host;
use permitsim_engine::permissions::{ApprovalPolicy, FileSystem, Profile};
use permitsim_engine::rules::Action;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What tells requests, notifications and responses apart. Each side numbers its own requests.
#[derive(Deserialize)]
pub(crate) struct Head {
    pub(crate) id: Option<Value>,
    pub(crate) method: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Params<P> {
    pub(crate) params: P,
}

#[derive(Deserialize)]
pub(crate) struct Response<R> {
    pub(crate) result: Option<R>,
    pub(crate) error: Option<Message>,
}

#[derive(Deserialize)]
pub(crate) struct Message {
    pub(crate) message: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Initialized {
    pub(crate) codex_home: Option<PathBuf>,
    /// `CLIENT/VERSION (SYSTEM) ...`, with the version of Codex.
    pub(crate) user_agent: Option<String>,
}

/// Where a message belongs.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ThreadAndTurn {
    pub(crate) thread_id: Option<String>,
    pub(crate) turn_id: Option<String>,
}

/// The settings in the response that opens a thread, and those that a turn overrides from then on.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Settings {
    pub(crate) thread: Option<Thread>,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) approval_policy: Option<Policy>,
    pub(crate) approvals_reviewer: Option<String>,
    #[serde(alias = "sandboxPolicy")]
    pub(crate) sandbox: Option<Sandbox>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SettingsUpdated {
    pub(crate) thread_settings: Settings,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Thread {
    pub(crate) id: String,
    pub(crate) parent_thread_id: Option<String>,
    pub(crate) environments: Option<Vec<Environment>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Environment {
    pub(crate) environment_id: EnvironmentId,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "an approval policy")]
pub(crate) enum Policy {
    Named(ApprovalPolicy),
    Granular { granular: BTreeMap<String, bool> },
}

impl Policy {
    pub(crate) fn ours(&self) -> ApprovalPolicy {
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

/// The aliases are the spellings of a rollout.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Sandbox {
    #[serde(rename = "type")]
    pub(crate) kind: SandboxKind,
    #[serde(default, alias = "writable_roots")]
    pub(crate) writable_roots: Vec<PathBuf>,
    #[serde(default, alias = "exclude_slash_tmp")]
    pub(crate) exclude_slash_tmp: bool,
    #[serde(alias = "exclude_tmpdir_env_var")]
    pub(crate) exclude_tmpdir_env_var: Option<bool>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum SandboxKind {
    #[serde(alias = "read-only")]
    ReadOnly,
    #[default]
    #[serde(alias = "workspace-write")]
    WorkspaceWrite,
    #[serde(alias = "danger-full-access")]
    DangerFullAccess,
    #[serde(alias = "external-sandbox")]
    ExternalSandbox,
}

impl Sandbox {
    pub(crate) fn profile(&self) -> Profile {
        match self.kind {
            SandboxKind::ReadOnly | SandboxKind::WorkspaceWrite => Profile::Managed(FileSystem::Restricted),
            SandboxKind::DangerFullAccess => Profile::Disabled,
            SandboxKind::ExternalSandbox => Profile::External,
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct OfTurn {
    pub(crate) turn: Turn,
}

#[derive(Deserialize)]
pub(crate) struct Turn {
    pub(crate) id: Option<String>,
    pub(crate) status: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct OfItem<I> {
    pub(crate) item: I,
}

#[derive(Deserialize)]
pub(crate) struct ItemKind {
    #[serde(rename = "type")]
    pub(crate) kind: String,
    /// Of a function that the model calls.
    pub(crate) name: Option<Value>,
}

/// A `commandExecution` or `fileChange` item.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Item {
    pub(crate) id: String,
    pub(crate) status: Option<String>,
    /// Shell-quoted.
    pub(crate) command: Option<String>,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) source: Option<String>,
    pub(crate) process_id: Option<IgnoredAny>,
    pub(crate) aggregated_output: Option<String>,
    pub(crate) exit_code: Option<i64>,
    pub(crate) changes: Option<Vec<Change>>,
}

/// A `subAgentActivity` or `collabAgentToolCall` item. Nothing else says that a thread is another's child.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AgentItem {
    kind: Option<String>,
    agent_thread_id: Option<String>,
    tool: Option<String>,
    #[serde(default)]
    receiver_thread_ids: Vec<String>,
}

impl AgentItem {
    /// The threads that it starts.
    pub(crate) fn children(self) -> Vec<String> {
        match (self.kind.as_deref(), self.tool.as_deref()) {
            (Some("started"), _) | (_, Some("spawnAgent")) => {
                self.agent_thread_id.into_iter().chain(self.receiver_thread_ids).collect()
            }
            _ => Vec::new(),
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct Change {
    pub(crate) path: PathBuf,
    pub(crate) kind: Option<ChangeKind>,
}

#[derive(Deserialize)]
pub(crate) struct ChangeKind {
    #[serde(alias = "movePath")]
    pub(crate) move_path: Option<PathBuf>,
}

/// A raw event: the model's call of a function.
#[derive(Deserialize)]
pub(crate) struct FunctionCall {
    pub(crate) call_id: String,
    /// JSON, as the model wrote it.
    pub(crate) arguments: String,
}

/// A raw event: the model's call of a tool that takes free text.
#[derive(Deserialize)]
pub(crate) struct CustomCall {
    pub(crate) input: String,
}

/// A raw event: what the model was told of a script.
#[derive(Deserialize)]
pub(crate) struct ScriptOutput {
    pub(crate) output: Vec<TextPart>,
}

#[derive(Deserialize)]
pub(crate) struct CallId {
    pub(crate) call_id: Option<String>,
}

/// A raw event: what the model was told of its call.
#[derive(Deserialize)]
pub(crate) struct FunctionOutput {
    pub(crate) output: String,
}

/// Of a raw message.
#[derive(Deserialize)]
pub(crate) struct Speaker {
    pub(crate) role: String,
}

/// A raw event: something that the model is told.
#[derive(Deserialize)]
pub(crate) struct RawMessage {
    pub(crate) content: Vec<TextPart>,
}

#[derive(Deserialize)]
pub(crate) struct TextPart {
    #[serde(default)]
    pub(crate) text: String,
}

/// The arguments of `exec_command`.
#[derive(Clone, Deserialize)]
pub(crate) struct Arguments {
    #[serde(alias = "command")]
    pub(crate) cmd: String,
    pub(crate) workdir: Option<PathBuf>,
    pub(crate) shell: Option<String>,
    pub(crate) login: Option<bool>,
    pub(crate) tty: Option<bool>,
    pub(crate) sandbox_permissions: Option<String>,
    pub(crate) additional_permissions: Option<Value>,
    pub(crate) prefix_rule: Option<Vec<String>>,
    pub(crate) justification: Option<String>,
}

impl Arguments {
    pub(crate) fn is_escalated(&self) -> bool {
        self.sandbox_permissions.as_deref() == Some("require_escalated")
    }
}

/// A prompt, for a command, a patch or a host.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Approval {
    pub(crate) item_id: String,
    pub(crate) kind: Option<String>,
    pub(crate) environment_id: Option<EnvironmentId>,
    pub(crate) command: Option<String>,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) reason: Option<String>,
    pub(crate) additional_permissions: Option<Value>,
    pub(crate) proposed_execpolicy_amendment: Option<Vec<String>>,
    pub(crate) network_approval_context: Option<HostContext>,
    pub(crate) available_decisions: Option<Vec<Value>>,
}

impl Approval {
    /// The `kind` of a prompt that a managed `prompt-user` rule brings.
    pub(crate) const HUMAN: &str = "humanCommand";
}

#[derive(Deserialize)]
pub(crate) struct HostContext {
    pub(crate) host: Option<String>,
    pub(crate) protocol: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Decided {
    pub(crate) decision: Decision,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Decision {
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

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct HostAmendment {
    pub(crate) host: Host,
    pub(crate) action: Action,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Resolved {
    pub(crate) request_id: Value,
}

#[derive(Deserialize)]
pub(crate) struct ConfigWarning {
    pub(crate) summary: String,
    pub(crate) details: Option<String>,
    pub(crate) path: Option<PathBuf>,
    /// Where in that file, as `{"start": {"line": 1, "column": 1}, ...}`.
    pub(crate) range: Option<Value>,
}
