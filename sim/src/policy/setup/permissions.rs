//! Which permission profile is in force, and what it lets a command do.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{anyhow, bail};
use permitsim_engine::permissions::{ApprovalPolicy, FileSystem, Profile};
use serde::Deserialize;

use super::approvals;
use super::document::{Entry, Node, Value};
use super::layers::Layers;
use super::setting::Setting;

const KEY: &str = "default_permissions";
const READ_ONLY: &str = ":read-only";
const WORKSPACE: &str = ":workspace";
const FULL_ACCESS: &str = ":danger-full-access";

/// The values of `sandbox_mode`, as requirements list them.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
enum Mode {
    #[strum(to_string = "read-only", serialize = "readOnly")]
    ReadOnly,
    #[default]
    #[strum(to_string = "workspace-write", serialize = "workspaceWrite")]
    WorkspaceWrite,
    #[strum(to_string = "danger-full-access", serialize = "dangerFullAccess")]
    DangerFullAccess,
    #[strum(disabled)]
    ExternalSandbox,
}

#[derive(Clone, Default)]
pub(crate) struct Permissions {
    name: String,
    pub(crate) profile: Profile,
    /// What `allowed_sandbox_modes` takes it for.
    mode: Mode,
}

impl Permissions {
    fn of_mode(name: &str, mode: Mode) -> Self {
        let profile = if mode == Mode::DangerFullAccess { Profile::Disabled } else { Profile::default() };
        Self { name: name.to_owned(), profile, mode }
    }

    fn built_in(name: &str) -> Option<Self> {
        let all =
            [(READ_ONLY, Mode::ReadOnly), (WORKSPACE, Mode::WorkspaceWrite), (FULL_ACCESS, Mode::DangerFullAccess)];
        all.into_iter().find(|(known, _)| *known == name).map(|(_, mode)| Self::of_mode(name, mode))
    }

    pub(super) fn may_write(&self) -> bool {
        self.mode != Mode::ReadOnly
    }

    pub(super) fn of_profile(profile: Profile) -> Self {
        let mode = match profile {
            Profile::External => Mode::ExternalSandbox,
            _ if profile.is_restricted() => Mode::WorkspaceWrite,
            _ => Mode::DangerFullAccess,
        };
        Self { name: profile.to_string(), profile, mode }
    }
}

impl fmt::Display for Permissions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

pub(super) struct Resolved {
    pub(super) permissions: Setting<Permissions>,
    /// The entry that makes the profile hide paths.
    pub(super) hides: Option<Setting<String>>,
    /// The name of what was chosen, and whether a requirement has then put `read-only` in its place.
    pub(super) chosen: String,
    pub(super) fell_back: bool,
    /// The chosen profile, with all that it extends merged in. Its domain lists outlive a fallback.
    pub(super) table: Node,
    /// Whether a choice that has no table opens the network.
    pub(super) network_access: Option<Setting<bool>>,
}

enum Choice {
    Mode(Mode),
    Named(String),
    /// One of ours that Codex's files have no name for.
    Other(Profile),
}

pub(super) fn resolve(layers: &Layers, flag: Option<&str>, policy: ApprovalPolicy) -> anyhow::Result<Resolved> {
    let (config, requirements) = (layers.config.root(), layers.requirements.root());
    let profiles = Profiles::new(layers)?;
    let choice = profiles.held_to_the_allowed(profiles.choice(flag)?)?;
    let (mut table, mut network_access) = (Node::empty(), None);
    let mut permissions = choice.with(match &choice.value {
        Choice::Other(profile) => Permissions::of_profile(*profile),
        Choice::Mode(mode) => {
            let access = config.value("sandbox_workspace_write.network_access")?;
            network_access =
                access.filter(|_| *mode == Mode::WorkspaceWrite).map(|(on, entry)| Setting::at(on, &entry));
            Permissions::of_mode(&mode.to_string(), *mode)
        }
        Choice::Named(name) => match Permissions::built_in(name) {
            Some(built_in) => built_in,
            None => {
                let base;
                (table, base) = profiles.merged(name, &choice.origin())?;
                // Even one that may write everywhere runs in the sandbox.
                Permissions { name: name.clone(), profile: Profile::default(), mode: mode_of(&table.root(), base)? }
            }
        },
    });

    if !permissions.value.profile.is_managed() {
        network_access = Some(permissions.with(true));
    }
    let (chosen, mut fell_back) = (permissions.value.name.clone(), false);
    let own_table = Entry { name: format!("permissions.{chosen}"), node: &table };
    let mut hides = file_entries(&own_table)?.into_iter().find(|(access, _)| access == "deny" || access == "none");
    let mut allowed = match layers.managed_config.root().value("sandbox_mode")? {
        Some((mode, entry)) => Some((vec![Mode::ReadOnly, mode], entry)),
        None => approvals::allowed(layers, "allowed_sandbox_modes")?,
    };
    if let Some((_, entry)) = allowed.as_ref().filter(|(modes, _)| !modes.contains(&Mode::ReadOnly)) {
        return Err(entry.error("must include `read-only`"));
    }
    let denied =
        requirements.value::<Vec<String>>("permissions.filesystem.deny_read")?.filter(|(all, _)| !all.is_empty());
    // Only Codex's own sandbox can hide a path.
    if let Some((_, entry)) = denied.clone().filter(|_| !permissions.value.profile.is_restricted()) {
        allowed = Some((vec![Mode::ReadOnly], entry));
    }
    if let Some((_, entry)) = allowed.filter(|(modes, _)| !modes.contains(&permissions.value.mode)) {
        if permissions.value.profile == Profile::Disabled && policy == ApprovalPolicy::Never {
            let cure = "choose another approval policy, or an allowed sandbox";
            return Err(
                entry.error(format_args!("rules out full access, and `never` cannot go with the fallback; {cure}"))
            );
        }
        permissions = permissions.overruled(Permissions::of_mode("read-only", Mode::ReadOnly), &entry);
        (hides, fell_back) = (None, true);
    }
    let hides =
        denied.map(|(paths, entry)| (paths.join(", "), entry)).or(hides).map(|(it, entry)| Setting::at(it, &entry));
    if hides.is_some() {
        permissions.value.profile = Profile::Managed(FileSystem::DeniesReads);
    }
    Ok(Resolved { permissions, hides, chosen, fell_back, table, network_access })
}

/// Each access of a profile's `filesystem`, also those in a table of paths below one root.
fn file_entries<'a>(profile: &Entry<'a>) -> anyhow::Result<Vec<(String, Entry<'a>)>> {
    let mut accesses = Vec::new();
    for (key, entry) in profile.entries("filesystem")?.into_iter().filter(|(key, _)| *key != "glob_scan_max_depth") {
        let entries = if let Value::Table(_) = entry.node.value { entry.children()? } else { vec![(key, entry)] };
        for (_, entry) in entries {
            let access: String = entry.parse()?;
            if !["read", "write", "deny", "none"].contains(&&*access) {
                return Err(entry.error("must be `read`, `write` or `deny`"));
            }
            accesses.push((access, entry));
        }
    }
    Ok(accesses)
}

fn mode_of(profile: &Entry<'_>, base: Mode) -> anyhow::Result<Mode> {
    let entries = file_entries(profile)?;
    let writes = |name: &str| entries.iter().any(|(access, entry)| access == "write" && entry.name.ends_with(name));
    Ok(match (writes("\":root\""), writes("")) {
        (true, _) if entries.iter().all(|(access, _)| access == "write") => Mode::DangerFullAccess,
        (_, true) => Mode::WorkspaceWrite,
        (_, false) => base,
    })
}

/// The named profiles of the user and of the administrator.
struct Profiles<'a> {
    layers: &'a Layers,
    defined: BTreeMap<&'a str, Entry<'a>>,
}

impl<'a> Profiles<'a> {
    fn new(layers: &'a Layers) -> anyhow::Result<Self> {
        let required = layers.requirements.root().entries("permissions")?.into_iter().filter(|it| it.0 != "filesystem");
        let mut defined = BTreeMap::new();
        for (name, entry) in required.chain(layers.config.root().entries("permissions")?) {
            if name.starts_with(':') {
                return Err(entry.error("has a name that starts with `:`, which only built-in profiles may"));
            } else if let Some(other) = defined.insert(name, entry.clone()) {
                return Err(entry.error(format_args!("is also defined at {}; rename it", other.place())));
            }
        }
        Ok(Self { layers, defined })
    }

    fn knows(&self, name: &str) -> bool {
        self.defined.contains_key(name) || Permissions::built_in(name).is_some()
    }

    /// `None` leaves it to the defaults.
    fn choice(&self, flag: Option<&str>) -> anyhow::Result<Option<Setting<Choice>>> {
        let config = self.layers.config.root();
        let (mode, name) = (config.value::<Mode>("sandbox_mode")?, config.value(KEY)?);
        if let Some((Mode::ExternalSandbox, entry)) = &mode {
            return Err(entry.error("must be `read-only`, `workspace-write` or `danger-full-access`"));
        }
        let Some(flag) = flag else {
            let mode = mode.map(|(mode, entry)| Setting::at(Choice::Mode(mode), &entry));
            return Ok(name.map(|(name, entry)| Setting::at(Choice::Named(name), &entry)).or(mode));
        };
        let choice = match flag.parse() {
            Ok(mode) => Choice::Mode(mode),
            Err(_) if self.knows(flag) => Choice::Named(flag.to_owned()),
            Err(_) => Choice::Other(flag.parse().map_err(|error| anyhow!("--sandbox: {error}, or a profile's name"))?),
        };
        Ok(Some(Setting::from_flag(KEY, choice, "--sandbox")))
    }

    fn held_to_the_allowed(&self, choice: Option<Setting<Choice>>) -> anyhow::Result<Setting<Choice>> {
        let requirements = self.layers.requirements.root();
        let default = requirements.value::<String>(KEY)?;
        let Some((allowed, list)) = requirements.value::<BTreeMap<String, bool>>("allowed_permission_profiles")? else {
            return match default {
                Some((_, entry)) => Err(entry.error("needs `allowed_permission_profiles` beside it")),
                None => choice.map_or_else(|| self.by_trust(), Ok),
            };
        };
        if let Some(unknown) = allowed.keys().find(|name| !self.knows(name)) {
            return Err(list.error(format_args!("names the profile `{unknown}`, which is not defined")));
        }
        let allows = |name: &str| allowed.get(name) == Some(&true);
        let (default, entry) = match default {
            Some((name, entry)) if !allows(&name) => return Err(entry.error("is not among the allowed profiles")),
            Some(default) => default,
            None if allows(WORKSPACE) && allows(READ_ONLY) => (WORKSPACE.to_owned(), list.clone()),
            None => {
                return Err(list.error("needs `default_permissions`, unless it allows `:workspace` and `:read-only`"));
            }
        };
        let why = match choice {
            Some(choice) if matches!(&choice.value, Choice::Named(name) if allows(name)) => return Ok(choice),
            Some(choice) => format!("the required default, as the choice ({}) is no allowed profile", choice.origin()),
            None => "the required default".to_owned(),
        };
        Ok(Setting::following(KEY, Choice::Named(default), &entry, &why))
    }

    fn by_trust(&self) -> anyhow::Result<Setting<Choice>> {
        let config = self.layers.config.root();
        if let Some((_, entry)) = config.entries("permissions")?.first() {
            return Err(entry.error("is defined, so `default_permissions` must be set"));
        }
        Ok(match self.layers.project.trust(&config)? {
            Some((_, entry)) => {
                let why = "the default for a project with a trust level";
                Setting::following("sandbox_mode", Choice::Mode(Mode::WorkspaceWrite), &entry, why)
            }
            None => Setting::by_default("sandbox_mode", Choice::Mode(Mode::ReadOnly)),
        })
    }

    /// The profile over all that it extends, and the built-in one at the bottom.
    fn merged(&self, name: &str, named_at: &str) -> anyhow::Result<(Node, Mode)> {
        let Some(top) = self.defined.get(name) else {
            bail!("{named_at}: the permission profile `{name}` is not defined")
        };
        let mut chain = vec![top];
        let base = loop {
            let Some((parent, entry)) = chain[chain.len() - 1].value::<String>("extends")? else {
                break Mode::ReadOnly;
            };
            match (&*parent, self.defined.get(&*parent)) {
                (READ_ONLY, _) => break Mode::ReadOnly,
                (WORKSPACE, _) => break Mode::WorkspaceWrite,
                (_, None) => return Err(entry.error("must be `:read-only`, `:workspace` or a profile that is defined")),
                _ if chain.len() == self.defined.len() => return Err(entry.error("leads round in a circle")),
                (_, Some(parent)) => chain.push(parent),
            }
        };
        let mut table = Node::empty();
        chain.iter().rev().for_each(|profile| table.merge(profile.node.clone()));
        Ok((table, base))
    }
}
