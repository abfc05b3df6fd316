//! When the user may be asked, and what a command may do unasked.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::semantics::UnknownName;

/// When the user may be asked. Written `untrusted`, `on-request`, `never` or `granular:FLAG,FLAG`.
///
/// ```
/// # use permitsim_engine::permissions::ApprovalPolicy;
/// let policy: ApprovalPolicy = "granular:rules".parse().unwrap();
/// assert!(matches!(policy, ApprovalPolicy::Granular(flags) if flags.rules && !flags.sandbox_approval));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub enum ApprovalPolicy {
    /// For every command that no rule allows.
    Untrusted,
    /// When a rule says so, a command looks dangerous, or it asks to leave the sandbox.
    #[default]
    OnRequest,
    /// Never: what would need an answer is refused.
    Never,
    /// As [`Self::OnRequest`], but only for the kinds of prompt that are switched on.
    Granular(Granular),
}

/// The kinds of prompt that [`ApprovalPolicy::Granular`] lets through. The default is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Granular {
    /// Prompts to leave the sandbox.
    pub sandbox_approval: bool,
    /// Prompts that a rule asks for.
    pub rules: bool,
    /// Questions from MCP servers. Kept for the embedder; the engine does not read it.
    pub mcp_elicitations: bool,
    /// Prompts for skills. Kept for the embedder; the engine does not read it.
    pub skill_approval: bool,
    /// Requests for more permissions. Kept for the embedder; the engine does not read it.
    pub request_permissions: bool,
}

impl Granular {
    const NAMES: [&str; 5] = ["sandbox_approval", "rules", "mcp_elicitations", "skill_approval", "request_permissions"];

    /// In the order of [`Self::NAMES`].
    fn flags(&mut self) -> [&mut bool; 5] {
        let Self { sandbox_approval, rules, mcp_elicitations, skill_approval, request_permissions } = self;
        [sandbox_approval, rules, mcp_elicitations, skill_approval, request_permissions]
    }

    fn parse(list: &str) -> Result<Self, UnknownName> {
        let mut granular = Self::default();
        for name in list.split(',').map(str::trim).filter(|name| !name.is_empty()) {
            let place = Self::NAMES.iter().position(|known| *known == name);
            *granular.flags()[place.ok_or_else(|| UnknownName::new("granular flag", name, &Self::NAMES))?] = true;
        }
        Ok(granular)
    }
}

impl FromStr for ApprovalPolicy {
    type Err = UnknownName;

    fn from_str(text: &str) -> Result<Self, UnknownName> {
        const KNOWN: [&str; 4] = ["untrusted", "on-request", "never", "granular:FLAG,FLAG"];
        match (text, text.strip_prefix("granular:")) {
            (_, Some(list)) => Granular::parse(list).map(Self::Granular),
            ("untrusted", _) => Ok(Self::Untrusted),
            ("on-request" | "on-failure", _) => Ok(Self::OnRequest),
            ("never", _) => Ok(Self::Never),
            _ => Err(UnknownName::new("approval policy", text, &KNOWN)),
        }
    }
}

impl fmt::Display for ApprovalPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Untrusted => f.pad("untrusted"),
            Self::OnRequest => f.pad("on-request"),
            Self::Never => f.pad("never"),
            Self::Granular(mut granular) => {
                let flags = Granular::NAMES.into_iter().zip(granular.flags());
                let on: Vec<_> = flags.filter_map(|(name, on)| on.then_some(name)).collect();
                f.pad(&format!("granular:{}", on.join(",")))
            }
        }
    }
}

/// Who confines a command, and how far.
///
/// Written `workspace-write` (or `read-only`, which decides alike), `deny-read`, `unrestricted`, `danger-full-access`
/// or `external`. Codex's other spellings, such as `:workspace` and `readOnly`, are read too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub enum Profile {
    /// The agent's own sandbox. Only such a profile is proxied.
    Managed(FileSystem),
    /// Nobody.
    Disabled,
    /// A sandbox around the agent.
    External,
}

/// What the agent's own sandbox does to the file system.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FileSystem {
    /// Writes are limited.
    Restricted,
    /// Writes are limited, and some paths may not be read. No approval lifts this sandbox.
    DeniesReads,
    /// Nothing is limited.
    Unrestricted,
}

impl Profile {
    /// Whether it is proxied: the agent runs the sandbox itself.
    pub fn is_managed(self) -> bool {
        matches!(self, Self::Managed(_))
    }

    /// Whether the agent's sandbox limits the file system.
    pub fn is_restricted(self) -> bool {
        matches!(self, Self::Managed(FileSystem::Restricted | FileSystem::DeniesReads))
    }

    /// Whether the agent's sandbox hides some paths.
    pub fn denies_reads(self) -> bool {
        self == Self::Managed(FileSystem::DeniesReads)
    }
}

impl Default for Profile {
    fn default() -> Self {
        Self::Managed(FileSystem::Restricted)
    }
}

impl FromStr for Profile {
    type Err = UnknownName;

    fn from_str(text: &str) -> Result<Self, UnknownName> {
        const KNOWN: [&str; 6] =
            ["read-only", "workspace-write", "danger-full-access", "deny-read", "unrestricted", "external"];
        match text {
            "read-only" | ":read-only" | "readOnly" | "workspace-write" | ":workspace" | "workspaceWrite" => {
                Ok(Self::Managed(FileSystem::Restricted))
            }
            "deny-read" => Ok(Self::Managed(FileSystem::DeniesReads)),
            "unrestricted" => Ok(Self::Managed(FileSystem::Unrestricted)),
            "danger-full-access" | ":danger-full-access" | "dangerFullAccess" => Ok(Self::Disabled),
            "external" | "external-sandbox" | "externalSandbox" => Ok(Self::External),
            _ => Err(UnknownName::new("sandbox", text, &KNOWN)),
        }
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Managed(FileSystem::Restricted) => "workspace-write",
            Self::Managed(FileSystem::DeniesReads) => "deny-read",
            Self::Managed(FileSystem::Unrestricted) => "unrestricted",
            Self::Disabled => "danger-full-access",
            Self::External => "external",
        })
    }
}

/// What one command asks of the sandbox.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SandboxPermissions {
    /// Nothing.
    #[default]
    UseDefault,
    /// To run outside it.
    RequireEscalated,
    /// To run inside it, with more rights.
    WithAdditionalPermissions,
}

macro_rules! stored_as_text {
    ($($kind:ty),*) => {$(
        impl TryFrom<String> for $kind {
            type Error = UnknownName;

            fn try_from(text: String) -> Result<Self, UnknownName> {
                text.parse()
            }
        }

        impl From<$kind> for String {
            fn from(value: $kind) -> Self {
                value.to_string()
            }
        }
    )*};
}

stored_as_text!(ApprovalPolicy, Profile);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_round_trip() {
        let singles = Granular::NAMES.map(|flag| format!("granular:{flag}"));
        let others = ["untrusted", "on-request", "never", "granular:", "granular:sandbox_approval,rules"];
        for text in singles.iter().map(String::as_str).chain(others) {
            let policy: ApprovalPolicy = serde_json::from_value(text.into()).unwrap();
            assert_eq!(serde_json::to_value(policy).unwrap(), text);
        }
        for text in ["workspace-write", "deny-read", "unrestricted", "danger-full-access", "external"] {
            let profile: Profile = serde_json::from_value(text.into()).unwrap();
            assert_eq!(serde_json::to_value(profile).unwrap(), text);
        }
        assert_eq!(["read-only", ":workspace"].map(str::parse), [Ok(Profile::default()), Ok(Profile::default())]);
        assert_eq!(":danger-full-access".parse(), Ok(Profile::Disabled));
    }

    #[test]
    fn an_unknown_flag_is_named() {
        let error = "granular:rules,rule".parse::<ApprovalPolicy>().unwrap_err().to_string();
        assert!(error.starts_with("unknown granular flag `rule`, expected one of `sandbox_approval`, `rules`"));
    }
}
