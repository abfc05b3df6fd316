//! A session's configuration: a scenario's top-level keys, with the same spellings and defaults.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{EnvironmentId, ManagedRules, Pattern, Profile, TurnSettings, is_default};

/// What a session starts with. Unknown keys are ignored, and defaults are not written.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Settings {
    /// See [`Self::home()`].
    #[serde(skip_serializing_if = "is_default")]
    pub home: Option<String>,
    /// A folder whose rules load before the home's.
    #[serde(skip_serializing_if = "is_default")]
    pub system: Option<String>,
    /// The folders whose rules load after the home's.
    #[serde(skip_serializing_if = "is_default")]
    pub projects: Vec<String>,
    /// Whether only the system's and the managed rules load.
    #[serde(skip_serializing_if = "is_default")]
    pub ignore_user_and_projects: bool,
    /// An administrator's prefix rules.
    #[serde(skip_serializing_if = "is_default")]
    pub managed: ManagedRules,
    /// The domain lists, and what becomes of other hosts.
    #[serde(skip_serializing_if = "is_default")]
    pub network: NetworkSettings,
    /// The settings of the first turn.
    #[serde(skip_serializing_if = "is_default")]
    pub turn: TurnSettings,
    /// Whether a permission hook sees each review first.
    #[serde(skip_serializing_if = "is_default")]
    pub hooks: bool,
    /// See [`Self::shell()`].
    #[serde(skip_serializing_if = "is_default")]
    pub shell: Option<String>,
    /// How long a commit waits for the file's lock.
    #[serde(skip_serializing_if = "is_default", with = "duration_text")]
    pub lock_deadline: Option<Duration>,
    /// How many clients a session's proxy serves at once.
    #[serde(skip_serializing_if = "is_default")]
    pub proxy_connections: Option<u16>,
}

impl Settings {
    /// The folder whose `rules/default.rules` takes saved rules.
    pub fn home(&self) -> &str {
        self.home.as_deref().unwrap_or("/home/user/.permitsim")
    }

    /// The user's shell.
    pub fn shell(&self) -> &str {
        self.shell.as_deref().unwrap_or("/bin/bash")
    }

    /// The folders whose rule files count, in load order. Each ends in `/rules/`.
    pub fn rule_dirs(&self) -> Vec<String> {
        let users = [self.home()].into_iter().chain(self.projects.iter().map(String::as_str));
        let layers = self.system.as_deref().into_iter().chain(users.filter(|_| !self.ignore_user_and_projects));
        layers.map(|layer| format!("{}/rules/", layer.trim_end_matches('/'))).collect()
    }
}

/// A scenario's `network` table.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct NetworkSettings {
    /// The user's allow list.
    #[serde(skip_serializing_if = "is_default")]
    pub allow: Vec<Pattern>,
    /// The user's deny list.
    #[serde(skip_serializing_if = "is_default")]
    pub deny: Vec<Pattern>,
    /// An administrator's lists.
    #[serde(skip_serializing_if = "is_default")]
    pub managed: DomainSettings,
    /// The hosts that count as unlisted, whatever list or rule allows them.
    #[serde(skip_serializing_if = "is_default")]
    pub review: Vec<Pattern>,
    /// What becomes of a host that is on no list.
    #[serde(skip_serializing_if = "is_default")]
    pub unlisted: Unlisted,
    /// Whether local and private addresses are treated like any other.
    #[serde(skip_serializing_if = "is_default")]
    pub local_binding: bool,
    /// Which requests the proxy passes at all.
    #[serde(skip_serializing_if = "is_default")]
    pub mode: Mode,
    /// The permission profile that the lists are built for.
    #[serde(skip_serializing_if = "is_default")]
    pub profile: Profile,
    /// The environments that have lists of their own.
    #[serde(skip_serializing_if = "is_default")]
    pub environments: BTreeMap<EnvironmentId, DomainSettings>,
}

/// A pair of domain lists.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct DomainSettings {
    /// The allow list.
    #[serde(skip_serializing_if = "is_default")]
    pub allow: Vec<Pattern>,
    /// The deny list.
    #[serde(skip_serializing_if = "is_default")]
    pub deny: Vec<Pattern>,
}

/// What becomes of a host that is on no list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Unlisted {
    /// It is reviewed.
    #[default]
    Ask,
    /// It is refused.
    Refuse,
    /// It is refused, and only the managed allows count.
    ManagedOnly,
}

/// Which requests the proxy passes at all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// All of them.
    #[default]
    Full,
    /// Only plain HTTP `GET`, `HEAD` and `OPTIONS`.
    Limited,
}

/// A length of time, written like `100ms` or `2s`.
mod duration_text {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

    pub(super) fn serialize<S: Serializer>(time: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
        time.map(|time| humantime::format_duration(time).to_string()).serialize(serializer)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
        let text = Option::<String>::deserialize(deserializer)?;
        text.map(|text| humantime::parse_duration(&text).map_err(de::Error::custom)).transpose()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json, to_value};

    use super::*;

    #[test]
    fn defaults_and_unknown_keys_are_not_written() {
        let settings: Settings =
            from_value(json!({"sector": 16, "hooks": false, "network": {"mode": "full"}})).unwrap();
        assert_eq!(to_value(&settings).unwrap(), json!({}));
        assert_eq!(settings.shell(), "/bin/bash");
        assert_eq!(settings.rule_dirs(), ["/home/user/.permitsim/rules/"]);
    }

    #[test]
    fn every_key_reads_back() {
        let all = json!({
            "home": "/h", "system": "/s", "projects": ["/p"], "ignore-user-and-projects": true,
            "managed": {"prefix_rules": [{"pattern": [{"token": "a"}], "decision": "prompt-user"}]},
            "network": {
                "allow": ["**.a.com"], "deny": ["b.com"], "managed": {"deny": ["c.com"]}, "unlisted": "managed-only",
                "review": ["*.a.com"], "local-binding": true, "mode": "limited", "profile": "external",
                "environments": {"remote": {"allow": ["d.com"]}, "bare": {}},
            },
            "turn": {"policy": "never"}, "hooks": true, "shell": "/bin/zsh", "lock-deadline": "100ms",
        });
        let settings: Settings = from_value(all.clone()).unwrap();
        assert_eq!((settings.shell(), settings.lock_deadline), ("/bin/zsh", Some(Duration::from_millis(100))));
        assert_eq!(to_value(settings).unwrap(), all);
    }

    #[test]
    fn folders_load_from_the_system_to_the_projects() {
        let mut settings: Settings =
            from_value(json!({"home": "/h/", "system": "/", "projects": ["/q", "/p"]})).unwrap();
        assert_eq!(settings.rule_dirs(), ["/rules/", "/h/rules/", "/q/rules/", "/p/rules/"]);
        settings.ignore_user_and_projects = true;
        assert_eq!(settings.rule_dirs(), ["/rules/"]);
    }
}
