//! The form under which a command is remembered.

use super::wrapper::Wrapper;

/// A command with the differences that cannot matter taken out, for use in cache keys.
///
/// The kinds never compare equal, although a command can be made to print like a script.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Canonical {
    /// An argv, or the only command of a plain script.
    Command(Vec<String>),
    /// Any other script for `bash`, `zsh` or `sh`.
    Script {
        /// `-c` or `-lc`.
        flag: String,
        /// The text, byte for byte.
        script: String,
    },
    /// The text of a PowerShell script.
    PowerShell(String),
}

impl Canonical {
    /// `commands` are those of the wrapper's script, if it is plain.
    pub(super) fn new(argv: &[String], wrapper: Option<Wrapper<'_>>, commands: &[Vec<String>]) -> Self {
        match (wrapper, commands) {
            (Some(Wrapper::Bash { .. }), [only]) => Self::Command(only.clone()),
            (Some(Wrapper::Bash { flag, script }), _) => Self::Script { flag: flag.into(), script: script.into() },
            (Some(Wrapper::PowerShell { script }), _) => Self::PowerShell(script.into()),
            (None, _) => Self::Command(argv.to_vec()),
        }
    }

    /// The form that Codex CLI prints. For display only: two different values can give the same words.
    pub fn words(&self) -> Vec<&str> {
        match self {
            Self::Command(argv) => argv.iter().map(String::as_str).collect(),
            Self::Script { flag, script } => vec!["__codex_shell_script__", flag, script],
            Self::PowerShell(script) => vec!["__codex_powershell_script__", script],
        }
    }
}
