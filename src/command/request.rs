//! What is asked, and the settings under which it is judged.

use std::path::{Path, PathBuf};

use crate::permissions::{ApprovalPolicy, Profile, SandboxPermissions};
use crate::rules::Policy;
use crate::semantics::Semantics;

/// A command that the model wants to run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct CommandRequest {
    /// The program and its arguments, with the shell wrapper if there is one.
    pub argv: Vec<String>,
    /// The absolute directory that it would run in.
    pub cwd: PathBuf,
    /// Whether it would get a terminal.
    pub tty: bool,
    /// What it asks of the sandbox.
    pub sandbox_permissions: SandboxPermissions,
    /// The rights that it asks for, in any rendering that is equal for equal rights.
    pub additional_permissions: Option<String>,
    /// The prefix that the model suggests allowing from now on.
    pub requested_prefix: Option<Vec<String>>,
    /// The model's words for why it should run.
    pub justification: Option<String>,
}

impl CommandRequest {
    /// A request that asks for nothing special.
    pub fn new(argv: impl IntoIterator<Item = impl Into<String>>, cwd: impl Into<PathBuf>) -> Self {
        Self {
            argv: argv.into_iter().map(Into::into).collect(),
            cwd: cwd.into(),
            tty: false,
            sandbox_permissions: SandboxPermissions::UseDefault,
            additional_permissions: None,
            requested_prefix: None,
            justification: None,
        }
    }
}

/// Everything but the request that a decision depends on.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Context<'a> {
    /// The effective rules: the session's, with those of the command's environment laid over them.
    pub policy: &'a Policy,
    /// Only `amendments` and `restrictions` matter here.
    pub semantics: Semantics,
    /// When the user may be asked.
    pub approval_policy: ApprovalPolicy,
    /// The sandbox.
    pub profile: Profile,
    /// The user's shell. A wrapper that is neither this nor directly in `/bin` or `/usr/bin` is itself judged.
    pub shell: Option<&'a str>,
    /// What `~` means in a program's path.
    pub home: Option<&'a Path>,
    /// If false, allow rules do not count and no amendment is proposed.
    pub honours_prefix_rules: bool,
    /// Whether `GIT` starts `git`, as on the default disk of macOS. Restrictions that see through then ignore a program's case.
    pub disk_ignores_case: bool,
}

impl<'a> Context<'a> {
    /// Strict semantics, `on-request`, a restricted sandbox, and no known shell or home.
    pub fn new(policy: &'a Policy) -> Self {
        Self {
            policy,
            semantics: Semantics::STRICT,
            approval_policy: ApprovalPolicy::default(),
            profile: Profile::default(),
            shell: None,
            home: None,
            honours_prefix_rules: true,
            disk_ignores_case: cfg!(target_os = "macos"),
        }
    }
}
