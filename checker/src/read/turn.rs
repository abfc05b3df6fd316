//! The settings of a turn, spelled as in scenarios.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{BadValue, serde_as_text};

/// When a reviewer may be asked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ApprovalPolicy {
    /// For every command that no rule allows.
    Untrusted,
    /// When a rule, a danger or the model calls for it.
    #[default]
    OnRequest,
    /// Not at all.
    Never,
    /// As on request, for the kinds of prompt whose flag is on.
    Granular {
        /// Prompts to leave the sandbox.
        sandbox_approval: bool,
        /// Prompts that a rule calls for.
        rules: bool,
    },
}

impl FromStr for ApprovalPolicy {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let flags = match text {
            "untrusted" => return Ok(Self::Untrusted),
            "on-request" | "on-failure" => return Ok(Self::OnRequest),
            "never" => return Ok(Self::Never),
            _ => text.strip_prefix("granular:").ok_or_else(|| {
                BadValue::new(text, "an approval policy: use untrusted, on-request, never or granular:FLAG,FLAG")
            })?,
        };
        let (mut sandbox_approval, mut rules) = (false, false);
        for flag in flags.split(',') {
            match flag.trim() {
                "sandbox_approval" => sandbox_approval = true,
                "rules" => rules = true,
                "" | "mcp_elicitations" | "skill_approval" | "request_permissions" => {}
                _ => return Err(BadValue::new(flag, "a flag of granular, such as sandbox_approval or rules")),
            }
        }
        Ok(Self::Granular { sandbox_approval, rules })
    }
}

impl fmt::Display for ApprovalPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Untrusted => "untrusted",
            Self::OnRequest => "on-request",
            Self::Never => "never",
            Self::Granular { sandbox_approval: false, rules: false } => "granular:",
            Self::Granular { sandbox_approval: true, rules: false } => "granular:sandbox_approval",
            Self::Granular { sandbox_approval: false, rules: true } => "granular:rules",
            Self::Granular { sandbox_approval: true, rules: true } => "granular:sandbox_approval,rules",
        })
    }
}

/// A permission profile, as far as approvals depend on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, strum::Display, strum::EnumString)]
#[strum(parse_err_ty = BadValue, parse_err_fn = unknown_profile)]
pub enum Profile {
    /// Proxied, and writes are restricted.
    #[default]
    #[strum(to_string = "workspace-write", serialize = "read-only")]
    Restricted,
    /// Proxied, and some reads are denied too.
    #[strum(to_string = "deny-read")]
    DeniesReads,
    /// Proxied, with the whole file system open.
    #[strum(to_string = "unrestricted")]
    Unrestricted,
    /// There is no sandbox.
    #[strum(to_string = "danger-full-access")]
    Disabled,
    /// Somebody else runs the sandbox.
    #[strum(to_string = "external")]
    External,
}

fn unknown_profile(text: &str) -> BadValue {
    BadValue::new(
        text,
        "a profile: use workspace-write, read-only, deny-read, unrestricted, danger-full-access or external",
    )
}

serde_as_text!(ApprovalPolicy, Profile);

impl Profile {
    /// Whether it is proxied: the agent runs the sandbox itself.
    pub fn is_managed(self) -> bool {
        matches!(self, Self::Restricted | Self::DeniesReads | Self::Unrestricted)
    }

    /// Whether it is proxied, and restricts the file system.
    pub fn is_restricted(self) -> bool {
        matches!(self, Self::Restricted | Self::DeniesReads)
    }

    /// Whether some reads are denied, so that no command may leave the sandbox.
    pub fn denies_reads(self) -> bool {
        self == Self::DeniesReads
    }
}

/// Who reviews what no hook has decided.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Routing {
    /// The user.
    #[default]
    User,
    /// Guardian under `on-request` and `granular`, else the user.
    AutoReview,
    /// Guardian, always.
    StrictAutoReview,
}

/// The name of a place where tools run. The default is `local`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct EnvironmentId(Arc<str>);

impl EnvironmentId {
    /// The environment of this name.
    pub fn new(name: &str) -> Self {
        Self(name.into())
    }

    /// Its name.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Default for EnvironmentId {
    fn default() -> Self {
        Self::new("local")
    }
}

impl fmt::Display for EnvironmentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// The settings that a `turn` gives. Each may be left out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct TurnSettings {
    /// See [`Turn::policy`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<ApprovalPolicy>,
    /// See [`Turn::reviewer`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reviewer: Option<Routing>,
    /// See [`Turn::profile`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profile: Option<Profile>,
    /// See [`Turn::profiles`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profiles: Option<BTreeMap<EnvironmentId, Profile>>,
    /// See [`Turn::environments`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub environments: Option<Vec<EnvironmentId>>,
    /// See [`Turn::honours_prefix_rules`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub honours_prefix_rules: Option<bool>,
}

impl TurnSettings {
    /// The turn with these settings. What they leave out is as in `first`, or else the default.
    pub fn over(&self, first: &TurnSettings) -> Turn {
        let environments = self.environments.as_ref().or(first.environments.as_ref());
        Turn {
            policy: self.policy.or(first.policy).unwrap_or_default(),
            reviewer: self.reviewer.or(first.reviewer).unwrap_or_default(),
            profile: self.profile.or(first.profile).unwrap_or_default(),
            profiles: self.profiles.as_ref().or(first.profiles.as_ref()).cloned().unwrap_or_default(),
            environments: environments.map_or_else(|| vec![EnvironmentId::default()], Vec::clone),
            honours_prefix_rules: self.honours_prefix_rules.or(first.honours_prefix_rules).unwrap_or(true),
        }
    }
}

/// The settings in force during a turn.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Turn {
    /// When a reviewer may be asked.
    pub policy: ApprovalPolicy,
    /// Who is asked.
    pub reviewer: Routing,
    /// The permission profile.
    pub profile: Profile,
    /// Those of the environments that have one of their own.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub profiles: BTreeMap<EnvironmentId, Profile>,
    /// Where tools may run. The first is the primary one.
    pub environments: Vec<EnvironmentId>,
    /// Whether allow rules for commands count.
    pub honours_prefix_rules: bool,
}

impl Default for Turn {
    fn default() -> Self {
        TurnSettings::default().over(&TurnSettings::default())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json, to_value};

    use super::*;

    #[test]
    fn a_policy_reads_back() {
        let granular = |sandbox_approval, rules| ApprovalPolicy::Granular { sandbox_approval, rules };
        for (text, policy) in [
            ("untrusted", ApprovalPolicy::Untrusted),
            ("on-request", ApprovalPolicy::OnRequest),
            ("never", ApprovalPolicy::Never),
            ("granular:", granular(false, false)),
            ("granular:rules,skill_approval", granular(false, true)),
            ("granular:sandbox_approval", granular(true, false)),
            ("granular:rules,sandbox_approval", granular(true, true)),
        ] {
            assert_eq!(text.parse(), Ok(policy));
            assert_eq!(policy.to_string().parse(), Ok(policy));
        }
        assert!("granular:rule".parse::<ApprovalPolicy>().is_err() && "always".parse::<ApprovalPolicy>().is_err());
    }

    #[test]
    fn each_profile_has_its_traits() {
        for (text, managed, restricted, denies_reads) in [
            ("workspace-write", true, true, false),
            ("deny-read", true, true, true),
            ("unrestricted", true, false, false),
            ("danger-full-access", false, false, false),
            ("external", false, false, false),
        ] {
            let profile: Profile = text.parse().unwrap();
            assert_eq!(profile.to_string(), text);
            assert_eq!(
                (profile.is_managed(), profile.is_restricted(), profile.denies_reads()),
                (managed, restricted, denies_reads)
            );
        }
        assert_eq!("read-only".parse(), Ok(Profile::Restricted));
        assert!("Restricted".parse::<Profile>().is_err());
    }

    #[test]
    fn a_turn_falls_back_on_the_first_and_then_on_the_defaults() {
        let defaults = json!({"policy": "on-request", "reviewer": "user", "profile": "workspace-write", "environments": ["local"], "honours-prefix-rules": true});
        let others = json!({"policy": "never", "reviewer": "strict-auto-review", "profile": "external", "environments": ["remote"], "honours-prefix-rules": false});
        let over = |turn: &serde_json::Value, first: &serde_json::Value| {
            let turn: TurnSettings = from_value(turn.clone()).unwrap();
            to_value(turn.over(&from_value(first.clone()).unwrap())).unwrap()
        };
        assert_eq!(over(&json!({}), &json!({})), defaults);
        assert_eq!(over(&json!({}), &others), others);
        assert_eq!(over(&defaults, &others), defaults);
    }
}
