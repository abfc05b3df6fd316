//! Hosts and domain patterns as a scenario spells them. The engine and the checker each read that text for themselves,
//! so a mistake in either's reading shows as a disagreement.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::str::FromStr;
use std::sync::Arc;

use permitsim_checker::read;
use permitsim_engine::EnvironmentId;
use permitsim_engine::network::{Domains, Host, Mode, NetworkConfig, Pattern, Unlisted};
use permitsim_engine::permissions::Profile;
use serde::{Deserialize, Serialize};

/// Dereferences to the engine's reading.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub(crate) struct HostName {
    text: Arc<str>,
    for_engine: Host,
    pub(crate) for_checker: read::Host,
}

impl HostName {
    pub(crate) fn new(text: &str) -> Self {
        Self { text: text.into(), for_engine: Host::new(text), for_checker: read::Host::new(text) }
    }
}

impl Deref for HostName {
    type Target = Host;

    fn deref(&self) -> &Host {
        &self.for_engine
    }
}

impl From<Host> for HostName {
    fn from(host: Host) -> Self {
        Self::new(host.as_str())
    }
}

impl From<String> for HostName {
    fn from(text: String) -> Self {
        Self::new(&text)
    }
}

impl From<HostName> for String {
    fn from(host: HostName) -> Self {
        host.text.to_string()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct PatternText {
    text: Arc<str>,
    for_engine: Pattern,
    /// `None` if the checker finds it invalid. Its lists then lack the entry, and it objects to what rests on that.
    pub(super) for_checker: Option<read::Pattern>,
}

impl TryFrom<String> for PatternText {
    type Error = <Pattern as FromStr>::Err;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(Self { for_engine: text.parse()?, for_checker: text.parse().ok(), text: text.into() })
    }
}

impl PatternText {
    pub(crate) fn matches(&self, host: &Host) -> bool {
        self.for_engine.matches(host)
    }

    /// `None` if the checker finds it invalid.
    ///
    /// # Panics
    /// If the engine and the checker disagree on that.
    pub(crate) fn if_valid(text: String) -> Option<Self> {
        let is_valid = text.parse::<read::Pattern>().is_ok();
        let pattern = Self::try_from(text.clone()).ok();
        assert_eq!(pattern.is_some(), is_valid, "whether the engine takes the domain pattern {text:?}");
        pattern
    }
}

impl From<&Pattern> for PatternText {
    fn from(pattern: &Pattern) -> Self {
        let text = pattern.to_string();
        Self { for_engine: pattern.clone(), for_checker: text.parse().ok(), text: text.into() }
    }
}

impl From<PatternText> for String {
    fn from(pattern: PatternText) -> Self {
        pattern.text.to_string()
    }
}

/// A scenario's `network`: the engine's [`NetworkConfig`], with its patterns as they are spelled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct NetworkSettings {
    pub(crate) allow: Vec<PatternText>,
    pub(crate) deny: Vec<PatternText>,
    pub(crate) managed: DomainLists,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) review: Vec<PatternText>,
    pub(crate) unlisted: Unlisted,
    pub(crate) local_binding: bool,
    pub(crate) mode: Mode,
    pub(crate) profile: Profile,
    pub(crate) environments: BTreeMap<EnvironmentId, DomainLists>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct DomainLists {
    pub(crate) allow: Vec<PatternText>,
    pub(crate) deny: Vec<PatternText>,
}

impl Default for NetworkSettings {
    fn default() -> Self {
        Self::from(&NetworkConfig::default())
    }
}

impl From<&NetworkConfig> for NetworkSettings {
    fn from(config: &NetworkConfig) -> Self {
        let spell = |patterns: &[Pattern]| patterns.iter().map(PatternText::from).collect();
        let lists = |own: &Domains| DomainLists { allow: spell(&own.allow), deny: spell(&own.deny) };
        Self {
            allow: spell(&config.allow),
            deny: spell(&config.deny),
            managed: lists(&config.managed),
            review: spell(&config.review),
            unlisted: config.unlisted,
            local_binding: config.local_binding,
            mode: config.mode,
            profile: config.profile,
            environments: config.environments.iter().map(|(id, own)| (id.clone(), lists(own))).collect(),
        }
    }
}

impl NetworkSettings {
    pub(super) fn for_engine(&self) -> NetworkConfig {
        let read = |patterns: &[PatternText]| patterns.iter().map(|pattern| pattern.for_engine.clone()).collect();
        let domains = |own: &DomainLists| {
            let mut domains = Domains::default();
            (domains.allow, domains.deny) = (read(&own.allow), read(&own.deny));
            domains
        };
        let mut config = NetworkConfig::default();
        (config.allow, config.deny, config.managed) = (read(&self.allow), read(&self.deny), domains(&self.managed));
        (config.review, config.unlisted, config.local_binding) =
            (read(&self.review), self.unlisted, self.local_binding);
        (config.mode, config.profile) = (self.mode, self.profile);
        config.environments = self.environments.iter().map(|(id, own)| (id.clone(), domains(own))).collect();
        config
    }
}
