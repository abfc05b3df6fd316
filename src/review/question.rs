//! What a reviewer is shown. Texts are made only when they are asked for.

use std::fmt;

use uuid::Uuid;

use super::Answer;
use crate::command::{CommandRequest, PatchRequest};
use crate::network::{CallState, HostKey};
use crate::rules::{Action, Amendment};
use crate::sync::Arc;
use crate::{EnvironmentId, RequestId};

/// One request, put to a hook, Guardian or the user.
#[derive(Clone)]
pub struct Review {
    request: RequestId,
    nonce: u128,
    subject: Subject,
    call: Option<Arc<CallState>>,
    /// The request's environment has domain lists of its own, which saved allow rules do not reach.
    pub(crate) has_own_lists: bool,
}

/// What a review is about.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Subject {
    /// Reaching a host.
    Host(HostKey),
    /// Running a command.
    Command(Arc<CommandReview>),
    /// Changing files.
    Patch(Arc<PatchRequest>),
}

/// A command under review.
#[derive(Debug)]
#[non_exhaustive]
pub struct CommandReview {
    /// What the model asked for.
    pub request: Arc<CommandRequest>,
    /// Where it would run.
    pub environment: EnvironmentId,
    /// Only a person can approve it, and only once.
    pub human_only: bool,
    pub(crate) reason: Option<String>,
    pub(crate) prefix: Option<Vec<String>>,
}

impl Review {
    pub(crate) fn new(request: RequestId, nonce: u128, subject: Subject, call: Option<Arc<CallState>>) -> Self {
        Self { request, nonce, subject, call, has_own_lists: false }
    }

    /// The request that is waiting.
    pub fn request(&self) -> RequestId {
        self.request
    }

    /// What it is about.
    pub fn subject(&self) -> &Subject {
        &self.subject
    }

    /// The tool that caused it.
    pub fn tool(&self) -> &str {
        match (&self.subject, &self.call) {
            (_, Some(call)) => &call.tool,
            (Subject::Host(_), None) => "network-access",
            (Subject::Command(_), None) => "exec_command",
            (Subject::Patch(_), None) => "apply_patch",
        }
    }

    /// An id that no other prompt has, such as `network#local#https#example.com#443#UUID`.
    pub fn prompt_id(&self) -> String {
        format!("{}#{}", self.base_id(), Uuid::from_u128(self.nonce))
    }

    /// The id of the hooks' run. For a host, it is the same for the same question from the same call.
    pub fn hook_run_id(&self) -> String {
        match (&self.subject, &self.call) {
            (_, Some(call)) => format!("{}#{}", self.base_id(), Uuid::from_u128(call.id.0)),
            (Subject::Host(_), None) => self.base_id(),
            (Subject::Command(_) | Subject::Patch(_), None) => self.prompt_id(),
        }
    }

    /// The command that hooks are given: that of the call, or else the description.
    pub fn hook_input(&self) -> String {
        self.call.as_ref().map_or_else(|| self.to_string(), |call| call.command.clone())
    }

    /// Why approval is needed. For a command, the first there is of: a retry, a rule, the model's justification.
    pub fn reason(&self) -> Option<String> {
        match &self.subject {
            Subject::Host(key) => Some(format!("Network access to {} requires approval", key.host)),
            Subject::Command(command) => command.reason.clone(),
            Subject::Patch(patch) => patch.reason.clone(),
        }
    }

    /// The rules that an answer may save.
    pub fn proposed(&self) -> Vec<Amendment> {
        match &self.subject {
            Subject::Host(key) => [Action::Allow, Action::Deny]
                .map(|action| Amendment::Network { host: key.host.clone(), protocol: key.protocol, action })
                .into(),
            Subject::Command(command) => command.prefix.iter().cloned().map(Amendment::Prefix).collect(),
            Subject::Patch(_) => Vec::new(),
        }
    }

    /// The choices that Codex shows. Others are honoured too.
    pub fn offered(&self) -> Vec<Answer> {
        let between = match &self.subject {
            Subject::Host(key) => vec![Answer::ForSession, Answer::SaveHost(key.host.clone(), Action::Allow)],
            Subject::Command(command) if command.human_only => vec![Answer::declined()],
            Subject::Command(command) if command.request.additional_permissions.is_some() => Vec::new(),
            Subject::Command(command) => command.prefix.iter().cloned().map(Answer::SavePrefix).collect(),
            Subject::Patch(_) => vec![Answer::ForSession],
        };
        [Answer::Once].into_iter().chain(between).chain([Answer::Abort]).collect()
    }

    /// How far an answer from the user would reach under strict semantics, in words to show beside it. `None` for one
    /// that settles this request alone.
    pub fn scope(&self, answer: &Answer) -> Option<String> {
        Some(match (&self.subject, answer) {
            (Subject::Host(key), Answer::ForSession) => {
                format!("{key} from the environment {}, until this session ends", key.environment)
            }
            (Subject::Host(key), Answer::SaveHost(host, Action::Allow)) if self.has_own_lists => format!(
                "{key} from the environment {}, until this session ends; where an environment has no lists of its own, \
                 {host} over {}, on every port, from now on",
                key.environment,
                key.protocol.label()
            ),
            (Subject::Host(key), Answer::SaveHost(host, Action::Allow)) => {
                format!("{host} over {}, on every port, from now on", key.protocol.label())
            }
            (Subject::Host(_), Answer::SaveHost(host, Action::Deny)) => {
                format!("{host} over every protocol, on every port, from now on")
            }
            (Subject::Command(command), Answer::ForSession) if !command.human_only => {
                format!("this command in {} only, until this session ends", command.request.cwd.display())
            }
            (Subject::Command(command), Answer::SavePrefix(prefix)) if !command.human_only => {
                format!("every command that starts with `{}`, outside the sandbox, from now on", quoted(prefix))
            }
            (Subject::Patch(patch), Answer::ForSession) if patch.reason.is_none() => {
                "any change to these files, deletion included, until this session ends".to_owned()
            }
            _ => return None,
        })
    }

    fn base_id(&self) -> String {
        match &self.subject {
            Subject::Host(HostKey { environment, protocol, host, port }) => {
                format!("network#{environment}#{}#{host}#{port}", protocol.label())
            }
            Subject::Command(command) => format!("command#{}", command.environment),
            Subject::Patch(_) => "patch".to_owned(),
        }
    }
}

/// Describes the request, as in `network-access https://example.com:443`.
impl fmt::Display for Review {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.subject {
            Subject::Host(key) => write!(f, "network-access {key}"),
            Subject::Command(command) => f.write_str(&quoted(&command.request.argv)),
            Subject::Patch(patch) => {
                let paths: Vec<_> = patch.paths.iter().map(|path| path.display().to_string()).collect();
                write!(f, "apply_patch {}", quoted(&paths))
            }
        }
    }
}

impl fmt::Debug for Review {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Review").field("request", &self.request).field("subject", &self.subject).finish_non_exhaustive()
    }
}

fn quoted(words: &[String]) -> String {
    let quoter = shlex::Quoter::new().allow_nul(true);
    quoter.join(words.iter().map(String::as_str)).expect("only NUL bytes can be refused")
}
