//! Finds the layers of a setup, and merges their configuration, lowest first.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, mem};

use anyhow::{Context, ensure};
use permitsim_engine::network::Pattern;
use serde::Serialize;

use super::CodexPlaces;
use super::document::{Node, Value};
use super::trust::{Project, Trust};
use crate::policy::sources;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum LayerKind {
    System,
    User,
    Profile,
    Project,
    /// A file that `-r` names.
    Named,
    ManagedConfig,
    Requirements,
}

/// A folder or a file that Codex looks at.
#[derive(Clone, Serialize)]
pub(crate) struct Layer {
    pub(crate) kind: LayerKind,
    pub(crate) path: String,
    /// Why it does not count.
    pub(crate) skipped: Option<String>,
}

impl Layer {
    pub(super) fn new(kind: LayerKind, path: &Path, skipped: Option<String>) -> Self {
        Self { kind, path: path.display().to_string(), skipped }
    }
}

pub(super) struct Layers {
    pub(super) seen: Vec<Layer>,
    /// Those whose `rules` folder counts.
    pub(super) folders: Vec<(LayerKind, PathBuf)>,
    pub(super) config: Node,
    pub(super) managed_config: Node,
    pub(super) requirements: Node,
    pub(super) project: Project,
    /// Whether a `.codex` folder was skipped for want of any entry.
    pub(super) awaits_trust: bool,
}

/// They have been found to exist, but for the usual system folder.
pub(super) struct Folders {
    home: PathBuf,
    system: PathBuf,
    pub(super) cwd: PathBuf,
}

impl Folders {
    pub(super) fn of(places: &CodexPlaces<'_>) -> anyhow::Result<Self> {
        let home = places.home.map(Path::to_owned).or_else(sources::codex_home).context("set CODEX_HOME")?;
        ensure!(home.is_dir(), "{}: Codex's home is not there; set CODEX_HOME, or pass --home DIR", home.display());
        let system = places.system.unwrap_or(Path::new("/etc/codex")).to_owned();
        // A misspelt name would leave out every requirement.
        ensure!(places.system.is_none_or(Path::is_dir), "{}: no such directory for --system-dir", system.display());
        let cwd = places
            .cwd
            .map_or_else(env::current_dir, std::path::absolute)
            .context("cannot find the working directory")?;
        ensure!(cwd.is_dir(), "{}: no such directory for --cwd", cwd.display());
        let is_a_name = |name: &str| !name.is_empty() && !name.contains('/');
        ensure!(places.profile.is_none_or(is_a_name), "--profile takes the NAME of NAME.config.toml in Codex's home");
        Ok(Self { home, system, cwd: cwd.components().collect() })
    }
}

pub(super) fn find(Folders { home, system, cwd }: &Folders, profile: Option<&str>) -> anyhow::Result<Layers> {
    let (mut seen, mut folders, mut config) = (Vec::new(), Vec::new(), Node::empty());
    for (kind, folder) in [(LayerKind::System, system), (LayerKind::User, home)] {
        lay_over(&mut config, read_config(&folder.join("config.toml"))?.unwrap_or_else(Node::empty));
        seen.extend(folder.is_dir().then(|| Layer::new(kind, folder, None)));
        folders.push((kind, folder.to_owned()));
    }
    if let Some(name) = profile {
        let path = home.join(format!("{name}.config.toml"));
        let profile = read_config(&path)?;
        let skipped = profile.is_none().then(|| "there is no such file, and Codex goes on without it".to_owned());
        seen.push(Layer::new(LayerKind::Profile, &path, skipped));
        lay_over(&mut config, profile.unwrap_or_else(Node::empty));
    }

    let (managed_path, requirements_path) = (system.join("managed_config.toml"), system.join("requirements.toml"));
    let (managed_config, requirements) = (read_config(&managed_path)?, Node::read(&requirements_path)?);
    // A project has no say in where it begins, or in whether it is trusted.
    let mut outside = config.clone();
    outside.merge(managed_config.clone().unwrap_or_else(Node::empty));
    let (project, mut awaits_trust) = (Project::find(cwd, &outside.root())?, false);
    for dir in project.folders() {
        let folder = dir.join(".codex");
        if !folder.is_dir() || folder.canonicalize().ok() == home.canonicalize().ok() {
            continue;
        }
        let skipped = match project.trust_of(dir, &outside.root())? {
            Some((Trust::Trusted, _)) => None,
            Some((Trust::Untrusted, entry)) => Some(format!("{} says that it is untrusted", entry.place())),
            None => {
                awaits_trust = true;
                Some("it is not trusted: [projects] has no entry for its folder or for the project's root".to_owned())
            }
        };
        if skipped.is_none() {
            let mut own = read_config(&folder.join("config.toml"))?.unwrap_or_else(Node::empty);
            own.table_mut().and_then(|keys| keys.remove("profile"));
            lay_over(&mut config, own);
            folders.push((LayerKind::Project, folder.clone()));
        }
        seen.push(Layer::new(LayerKind::Project, &folder, skipped));
    }

    seen.extend(managed_config.is_some().then(|| Layer::new(LayerKind::ManagedConfig, &managed_path, None)));
    seen.extend(requirements.is_some().then(|| Layer::new(LayerKind::Requirements, &requirements_path, None)));
    let [managed_config, requirements] = [managed_config, requirements].map(|file| file.unwrap_or_else(Node::empty));
    lay_over(&mut config, managed_config.clone());
    Ok(Layers { seen, folders, config, managed_config, requirements, project, awaits_trust })
}

/// Two keys choose the sandbox. `default_permissions` goes first, unless a higher layer has `sandbox_mode`.
fn lay_over(config: &mut Node, mut layer: Node) {
    if layer.get_mut(&["sandbox_mode"]).is_some() {
        config.table_mut().and_then(|keys| keys.remove("default_permissions"));
    }
    config.merge(layer);
}

/// In the form in which layers merge: a feature's bare flag is its `enabled`, and each domain has one spelling.
fn read_config(path: &Path) -> anyhow::Result<Option<Node>> {
    let Some(mut config) = Node::read(path)? else { return Ok(None) };
    if let Some(proxy) = config.get_mut(&["features", "network_proxy"]) {
        if let Value::Scalar(_) = proxy.value {
            proxy.value = Value::Table(BTreeMap::from([("enabled".to_owned(), proxy.clone())]));
        }
        respell(proxy.get_mut(&["domains"]));
    }
    for profile in config.get_mut(&["permissions"]).and_then(Node::table_mut).into_iter().flat_map(BTreeMap::values_mut)
    {
        respell(profile.get_mut(&["network", "domains"]));
    }
    Ok(Some(config))
}

/// Of two spellings in one table, the one that sorts last stays.
fn respell(domains: Option<&mut Node>) {
    let Some(domains) = domains.and_then(Node::table_mut) else { return };
    for (key, action) in mem::take(domains) {
        domains.insert(key.parse::<Pattern>().map_or(key, String::from), action);
    }
}
