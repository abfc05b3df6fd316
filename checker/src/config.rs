//! Settings, with their domain lists made ready to be asked.

use std::collections::BTreeMap;

use crate::read::{Domains, EnvironmentId, Host, Pattern, Settings, Unlisted};

pub(crate) struct Config {
    pub(crate) settings: Settings,
    pub(crate) user: ListPair,
    pub(crate) managed: ListPair,
    pub(crate) review: Domains,
    pub(crate) environments: BTreeMap<EnvironmentId, ListPair>,
}

pub(crate) struct ListPair {
    pub(crate) allow: Domains,
    pub(crate) deny: Domains,
}

impl Config {
    pub(crate) fn new(settings: Settings) -> Self {
        let pair =
            |allow: &[Pattern], deny: &[Pattern]| ListPair { allow: Domains::new(allow), deny: Domains::new(deny) };
        let network = &settings.network;
        let environments = network.environments.iter().map(|(id, own)| (id.clone(), pair(&own.allow, &own.deny)));
        Self {
            user: pair(&network.allow, &network.deny),
            managed: pair(&network.managed.allow, &network.managed.deny),
            review: Domains::new(&network.review),
            environments: environments.collect(),
            settings,
        }
    }

    /// Whether a deny list covers the host, or only the managed allow list counts and does not.
    pub(crate) fn overrules_allow_lists(&self, host: &Host, environment: Option<&EnvironmentId>) -> bool {
        let own = environment.and_then(|id| self.environments.get(id));
        [&self.user, &self.managed].into_iter().chain(own).any(|lists| lists.deny.covers(host))
            || self.settings.network.unlisted == Unlisted::ManagedOnly && !self.managed.allow.covers(host)
    }

    /// Whether a deny list matches every host, which stops a start.
    pub(crate) fn denies_everything(&self) -> bool {
        let network = &self.settings.network;
        let own = network.environments.values().flat_map(|own| &own.deny);
        network.deny.iter().chain(&network.managed.deny).chain(own).any(Pattern::matches_everything)
    }
}
