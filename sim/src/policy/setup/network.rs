//! Whether commands reach the network, and through which lists.

use std::collections::BTreeMap;

use permitsim_engine::network::{Host, NetworkConfig, Pattern, Unlisted};
use serde::Deserialize;

use super::document::Entry;
use super::layers::Layers;
use super::permissions::Resolved;
use super::setting::Setting;

#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Reach {
    /// The sandbox lets nothing out.
    Closed,
    /// No proxy runs, so no list and no rule counts.
    Open,
    Proxied,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum DomainAction {
    Allow,
    Deny,
    #[serde(skip)]
    Review,
}

pub(crate) struct Network {
    pub(crate) reach: Setting<Reach>,
    /// It is filled in even if no proxy runs.
    pub(crate) config: NetworkConfig,
    /// What becomes of a host that is on no list.
    pub(crate) unlisted: Setting<&'static str>,
    pub(crate) local_binding: Setting<bool>,
    /// Present if it is `limited`.
    pub(crate) mode: Option<Setting<&'static str>>,
    domains: Vec<(Pattern, Setting<DomainAction>)>,
}

impl Network {
    /// With no configuration: a proxy that asks about every host.
    pub(super) fn unconfigured() -> Self {
        Self {
            reach: Setting::by_default("network", Reach::Proxied),
            config: NetworkConfig::default(),
            unlisted: Setting::by_default(UNLISTED, "asked about"),
            local_binding: Setting::by_default("allow_local_binding", false),
            mode: None,
            domains: Vec::new(),
        }
    }

    /// The entries of the configured lists that cover `host`.
    pub(crate) fn entries_for(&self, host: &Host) -> impl Iterator<Item = &Setting<DomainAction>> {
        self.domains.iter().filter(move |(pattern, _)| pattern.matches(host)).map(|(_, entry)| entry)
    }
}

const UNLISTED: &str = "a host on no list";

pub(super) fn resolve(layers: &Layers, permissions: &Resolved) -> anyhow::Result<Network> {
    let (config, requirements) = (layers.config.root(), layers.requirements.root());
    let (profile, managed) = (&permissions.permissions, requirements.get("experimental_network")?);
    let flag =
        |table: &Entry<'_>, key| Ok::<_, anyhow::Error>(table.value(key)?.map(|(on, at)| Setting::<bool>::at(on, &at)));
    let is_on = |setting: &Option<Setting<bool>>| setting.as_ref().is_some_and(|it| it.value);
    let own_table = Entry { name: format!("permissions.{}", permissions.chosen), node: &permissions.table };
    let enabled = flag(&own_table, "network.enabled")?.or(permissions.network_access.clone());
    let feature = flag(&requirements, "features.network_proxy")?.or(flag(&config, "features.network_proxy.enabled")?);
    let forced = flag(&requirements, "experimental_network.enabled")?;
    let has_a_proxy = forced.as_ref().map_or(is_on(&enabled) && is_on(&feature), |forced| forced.value);

    let mut network = Network::unconfigured();
    let because = |setting: &Setting<bool>, reach| setting.leading_to("network", reach);
    network.reach = match (&enabled, forced.as_ref().or(feature.as_ref())) {
        _ if !profile.value.profile.is_managed() => profile.leading_to("network", Reach::Open),
        (_, Some(cause)) if has_a_proxy => because(cause, Reach::Proxied),
        (Some(enabled), _) if !enabled.value => because(enabled, Reach::Closed),
        (Some(enabled), cause) if !permissions.fell_back => because(cause.unwrap_or(enabled), Reach::Open),
        _ => profile.leading_to("network", Reach::Closed),
    };

    // The feature's own settings go over the profile's, but only where the two would start the proxy.
    let of_feature = config.get("features.network_proxy")?.filter(|_| is_on(&enabled) && is_on(&feature));
    let mut domains = BTreeMap::new();
    for table in own_table.get("network")?.into_iter().chain(of_feature) {
        for (pattern, entry) in table.entries("domains")? {
            domains.insert(pattern, (entry.parse::<DomainAction>()?, entry));
        }
        network.local_binding = flag(&table, "allow_local_binding")?.unwrap_or(network.local_binding);
        if let Some((mode, entry)) = table.value("mode")? {
            network.config.mode = mode;
            network.mode = (mode != NetworkConfig::default().mode).then(|| Setting::at("limited", &entry));
        }
    }
    for (pattern, (action, entry)) in domains {
        // Codex reads the patterns only when it starts the proxy.
        if network.reach.value == Reach::Proxied || pattern.parse::<Pattern>().is_ok() {
            network.add(pattern, action, &entry, Owner::User)?;
        }
    }
    (network.config.unlisted, network.unlisted) = match &managed {
        None => (
            Unlisted::Refuse,
            Setting::from_flag(UNLISTED, "refused", "the requirements have no [experimental_network]"),
        ),
        Some(table) => {
            network.add_managed(table)?;
            match flag(table, "managed_allowed_domains_only")?.filter(|only| only.value) {
                Some(only) => {
                    (Unlisted::ManagedOnly, only.leading_to(UNLISTED, "refused, and only managed allows count"))
                }
                None => (Unlisted::Ask, Setting::following(UNLISTED, "asked about", table, "[experimental_network]")),
            }
        }
    };
    network.local_binding =
        flag(&requirements, "experimental_network.allow_local_binding")?.unwrap_or(network.local_binding);
    network.config.local_binding = network.local_binding.value;
    Ok(network)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    User,
    Administrator,
}

impl Network {
    fn add_managed(&mut self, table: &Entry<'_>) -> anyhow::Result<()> {
        for (pattern, entry) in table.entries("domains")? {
            self.add(pattern, entry.parse()?, &entry, Owner::Administrator)?;
        }
        use DomainAction::{Allow, Deny, Review};
        for (key, action) in [("allowed_domains", Allow), ("denied_domains", Deny), ("review_domains", Review)] {
            let Some(list) = table.get(key)? else { continue };
            if table.get("domains")?.is_some() && action != Review {
                return Err(list.error("cannot stand beside `domains`; keep one of them"));
            }
            for item in list.items()? {
                self.add(&item.parse::<String>()?, action, &item, Owner::Administrator)?;
            }
        }
        Ok(())
    }

    fn add(&mut self, text: &str, action: DomainAction, entry: &Entry<'_>, owner: Owner) -> anyhow::Result<()> {
        let pattern: Pattern = text.parse().map_err(|error| entry.error(format_args!("has an {error}")))?;
        let (config, may_be_everything) =
            (&mut self.config, action == DomainAction::Review || (action, owner) == (DomainAction::Allow, Owner::User));
        if pattern.matches_everything() && !may_be_everything {
            return Err(entry.error("cannot cover every host; name a host, or a domain as in `*.example.com`"));
        }
        let list = match (action, owner) {
            (DomainAction::Allow, Owner::User) => &mut config.allow,
            (DomainAction::Deny, Owner::User) => &mut config.deny,
            (DomainAction::Allow, Owner::Administrator) => &mut config.managed.allow,
            (DomainAction::Deny, Owner::Administrator) => &mut config.managed.deny,
            (DomainAction::Review, _) => &mut config.review,
        };
        list.push(pattern.clone());
        let mut setting = Setting::at(action, entry);
        if !setting.name.contains(text) {
            setting.name += &format!(" {text:?}");
        }
        self.domains.push((pattern, setting));
        Ok(())
    }
}
