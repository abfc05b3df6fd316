//! What configuration says about the network.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Pattern;
use crate::EnvironmentId;
use crate::permissions::Profile;

/// A session's network settings. The default lists nothing, and asks about every public host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct NetworkConfig {
    /// The user's allow list.
    pub allow: Vec<Pattern>,
    /// The user's deny list.
    pub deny: Vec<Pattern>,
    /// An administrator's lists. No rule or answer removes an entry from them.
    pub managed: Domains,
    /// An administrator's hosts that no allow list or rule lets through: each counts as unlisted, unless it is denied.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub review: Vec<Pattern>,
    /// What becomes of a host that is on no list.
    pub unlisted: Unlisted,
    /// Whether loopback and private addresses are treated like any other.
    pub local_binding: bool,
    /// Which HTTP methods pass.
    pub mode: Mode,
    /// The permission profile at the start. One that is not proxied pins the managed lists.
    pub profile: Profile,
    /// Environments with a policy of their own. They use their own entries, and the session's denies.
    pub environments: BTreeMap<EnvironmentId, Domains>,
}

impl Default for NetworkConfig {
    fn default() -> Self {
        Self {
            allow: Vec::new(),
            deny: Vec::new(),
            managed: Domains::default(),
            review: Vec::new(),
            unlisted: Unlisted::Ask,
            local_binding: false,
            mode: Mode::Full,
            profile: Profile::default(),
            environments: BTreeMap::new(),
        }
    }
}

/// An allow list and a deny list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Domains {
    /// Hosts that pass.
    pub allow: Vec<Pattern>,
    /// Hosts that do not, whatever else allows them.
    pub deny: Vec<Pattern>,
}

/// What becomes of a host that is on no list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Unlisted {
    /// It is reviewed. Codex does this when managed network requirements exist.
    Ask,
    /// It is refused. Codex does this when there are none.
    Refuse,
    /// It is refused, and only the managed allow list counts (Codex's `managed_allowed_domains_only`).
    ManagedOnly,
}

/// Which HTTP methods pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Mode {
    /// All.
    Full,
    /// `GET`, `HEAD` and `OPTIONS`. Tunnels hide their methods, so none passes.
    Limited,
}

impl NetworkConfig {
    /// A deny pattern that matches everything, which is refused: an empty allow list already says that.
    pub(crate) fn global_deny(&self) -> Option<&Pattern> {
        let of_environments = self.environments.values().flat_map(|domains| &domains.deny);
        self.deny.iter().chain(&self.managed.deny).chain(of_environments).find(|pattern| pattern.matches_everything())
    }
}
