//! All that decides a user's requests: the rule files that they name, or the whole setup of their Codex.
//!
//! docs/setups.md describes what is read, and which of it was recorded from Codex. Nothing is ever written.

mod approvals;
mod document;
mod layers;
mod managed_rules;
mod network;
mod permissions;
mod rule_files;
mod setting;
mod trust;
mod unfollowed;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Context;
pub(crate) use approvals::Reviewer;
pub(crate) use layers::{Layer, LayerKind};
pub(crate) use network::{DomainAction, Network, Reach};
use permissions::Permissions;
use permitsim_engine::permissions::{ApprovalPolicy, Profile};
use permitsim_engine::rules::{ManagedRules, Policy, RuleError};
pub(crate) use rule_files::Rules;
pub(crate) use setting::Setting;

use super::sources::{self, ProcessDirectories};

/// Where a Codex is set up. What is left out is where Codex would look.
#[derive(Default)]
pub(crate) struct CodexPlaces<'a> {
    pub(crate) home: Option<&'a Path>,
    pub(crate) system: Option<&'a Path>,
    pub(crate) cwd: Option<&'a Path>,
    pub(crate) profile: Option<&'a str>,
}

/// Flags. They go over the user's layers, but not over requirements.
#[derive(Clone, Copy, Default)]
pub(crate) struct Overrides<'a> {
    pub(crate) rule_files: &'a [PathBuf],
    pub(crate) approval_policy: Option<ApprovalPolicy>,
    pub(crate) sandbox: Option<&'a str>,
}

pub(crate) struct Setup {
    /// In load order.
    pub(crate) rule_files: Vec<(LayerKind, PathBuf)>,
    /// Rule files that are symlinks, and were left out for that.
    pub(crate) skipped_links: Vec<PathBuf>,
    pub(crate) managed: ManagedRules,
    /// The same rules, with their lines.
    pub(crate) managed_policy: Policy,
    pub(crate) approval_policy: Setting<ApprovalPolicy>,
    pub(crate) permissions: Setting<Permissions>,
    /// What makes the permission profile hide paths.
    pub(crate) hides: Option<Setting<String>>,
    pub(crate) reviewer: Setting<Reviewer>,
    /// The model, if it is one that ignores allow rules.
    pub(crate) distrusted_model: Option<Setting<String>>,
    pub(crate) network: Network,
    pub(crate) directories: ProcessDirectories,
    /// Empty unless it is a Codex's setup.
    pub(crate) layers: Vec<Layer>,
    pub(crate) warnings: Vec<String>,
    texts: RefCell<BTreeMap<PathBuf, Result<Rc<str>, RuleError>>>,
}

impl Setup {
    /// No rule and no configuration.
    pub(crate) fn empty() -> anyhow::Result<Self> {
        Ok(Self {
            rule_files: Vec::new(),
            skipped_links: Vec::new(),
            managed: ManagedRules::default(),
            managed_policy: Policy::default(),
            approval_policy: Setting::by_default("approval_policy", ApprovalPolicy::default()),
            permissions: Setting::by_default("sandbox_mode", Permissions::of_profile(Profile::default())),
            hides: None,
            reviewer: Setting::by_default("approvals_reviewer", Reviewer::User),
            distrusted_model: None,
            network: Network::unconfigured(),
            directories: ProcessDirectories::new()?,
            layers: Vec::new(),
            warnings: Vec::new(),
            texts: RefCell::default(),
        })
    }

    /// Rule files and flags alone. With no `home` and no file, the files are those of our own home.
    pub(crate) fn of_files(home: Option<&Path>, flags: Overrides<'_>) -> anyhow::Result<Self> {
        let mut setup = Self::empty()?;
        let profile = flags.sandbox.map_or(Ok(Profile::default()), str::parse).context("--sandbox")?;
        (setup.permissions.value, setup.network.config.profile) = (Permissions::of_profile(profile), profile);
        setup.approval_policy.value = flags.approval_policy.unwrap_or_default();
        let paths = sources::paths(home, flags.rule_files)?;
        let in_home = paths.len() - flags.rule_files.len();
        let kinds = std::iter::repeat_n(LayerKind::User, in_home).chain(std::iter::repeat(LayerKind::Named));
        setup.rule_files = kinds.zip(paths).collect();
        if let Some(config) = home.map(|home| home.join("config.toml")).filter(|config| config.is_file()) {
            let others = "nor were requirements or a project's rules; --codex reads them";
            setup.warnings.push(format!("{} was not read, {others}", config.display()));
        }
        Ok(setup)
    }

    /// What a new thread of Codex would start with.
    pub(crate) fn of_codex(places: &CodexPlaces<'_>, flags: Overrides<'_>) -> anyhow::Result<Self> {
        let found = layers::Folders::of(places)?;
        Self::read(&found, places.profile, flags).context("Codex 0.177.3 would not start on this setup")
    }

    fn read(folders: &layers::Folders, profile: Option<&str>, flags: Overrides<'_>) -> anyhow::Result<Self> {
        let layers = layers::find(folders, profile)?;
        if let Some(entry) = layers.config.root().get("profile")? {
            return Err(
                entry.error("is no longer supported; put the profile in NAME.config.toml, and pass --profile NAME")
            );
        }
        let mut warnings = unfollowed::warnings(&layers);
        let (managed, managed_policy) = managed_rules::read(&layers.requirements.root(), &mut warnings)?;
        let approval_policy = approvals::policy(&layers, flags.approval_policy)?;
        let resolved = permissions::resolve(&layers, flags.sandbox, approval_policy.value)?;
        if layers.awaits_trust && resolved.permissions.value.may_write() {
            warnings.push(
                "the project has no trust level, so its .codex was skipped; an app-server thread that starts there with \
                 these permissions marks it as trusted, and loads it"
                    .to_owned(),
            );
        }
        let mut setup = Self {
            managed,
            managed_policy,
            approval_policy,
            reviewer: approvals::reviewer(&layers)?,
            distrusted_model: approvals::distrusted_model(&layers)?,
            network: network::resolve(&layers, &resolved)?,
            permissions: resolved.permissions,
            hides: resolved.hides,
            directories: ProcessDirectories::at(folders.cwd.clone()),
            layers: layers.seen,
            warnings,
            ..Self::empty()?
        };
        layers.folders.iter().try_for_each(|(kind, folder)| setup.add_rule_files(*kind, folder))?;
        setup.rule_files.extend(flags.rule_files.iter().map(|path| (LayerKind::Named, path.clone())));
        Ok(setup)
    }

    pub(crate) fn is_of_codex(&self) -> bool {
        !self.layers.is_empty()
    }

    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        self.rule_files.iter().map(|(_, path)| path.clone()).collect()
    }

    /// What was left out or not followed, a sentence each.
    pub(crate) fn caveats(&self) -> Vec<String> {
        let skipped =
            self.layers.iter().filter_map(|it| Some(format!("skipped {}: {}", it.path, it.skipped.as_ref()?)));
        skipped.chain(self.warnings.iter().cloned()).collect()
    }
}
