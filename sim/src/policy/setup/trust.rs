//! Where a project begins, and which of its folders the user trusts.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::document::Entry;
use crate::helpers::files;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Trust {
    Trusted,
    Untrusted,
}

/// A working directory. Its paths have their symlinks resolved.
pub(super) struct Project {
    cwd: PathBuf,
    root: PathBuf,
    /// The root of the git repository, which for a worktree is another checkout.
    repository: Option<PathBuf>,
    /// The working directory as it was given.
    written: PathBuf,
}

impl Project {
    pub(super) fn find(written: &Path, config: &Entry<'_>) -> anyhow::Result<Self> {
        let cwd = written.canonicalize()?;
        let markers = config.value::<Vec<String>>("project_root_markers")?.map_or(vec![".git".to_owned()], |it| it.0);
        let root = cwd.ancestors().find(|dir| markers.iter().any(|marker| is_marked(dir, marker))).unwrap_or(&cwd);
        let repository = cwd.ancestors().find(|dir| is_marked(dir, ".git")).and_then(main_checkout);
        Ok(Self { root: root.to_owned(), repository, written: written.to_owned(), cwd })
    }

    /// From the root down to the working directory.
    pub(super) fn folders(&self) -> Vec<&Path> {
        let mut folders: Vec<_> = self.cwd.ancestors().take_while(|dir| dir.starts_with(&self.root)).collect();
        folders.reverse();
        folders
    }

    /// Of the `.codex` folder in `dir`. The first entry that has a level decides.
    pub(super) fn trust_of<'a>(&self, dir: &Path, config: &Entry<'a>) -> anyhow::Result<Option<(Trust, Entry<'a>)>> {
        let entries = self.entries([dir, &self.root].into_iter().chain(self.repository.as_deref()), config)?;
        entries.iter().find_map(|entry| entry.value("trust_level").transpose()).transpose()
    }

    /// What the default policy and permissions go by. The first entry decides, even if it has no level.
    pub(super) fn trust<'a>(&self, config: &Entry<'a>) -> anyhow::Result<Option<(Trust, Entry<'a>)>> {
        let entries = self.entries([&*self.cwd].into_iter().chain(self.repository.as_deref()), config)?;
        entries.first().map_or(Ok(None), |entry| entry.value("trust_level"))
    }

    fn entries<'a, 'p>(
        &self,
        dirs: impl Iterator<Item = &'p Path>,
        config: &Entry<'a>,
    ) -> anyhow::Result<Vec<Entry<'a>>> {
        let Some(projects) = config.get("projects")? else { return Ok(Vec::new()) };
        let mut entries = Vec::new();
        for dir in dirs {
            let as_written = self.written.ancestors().find(|above| above.canonicalize().is_ok_and(|it| it == dir));
            for key in [dir].into_iter().chain(as_written).filter_map(Path::to_str) {
                entries.extend(projects.child(key)?);
            }
        }
        Ok(entries)
    }
}

/// A `.git` folder counts only if it has a `HEAD`.
fn is_marked(dir: &Path, marker: &str) -> bool {
    let path = dir.join(marker);
    if marker == ".git" && path.is_dir() { path.join("HEAD").exists() } else { path.exists() }
}

/// A worktree's `.git` is a file that anybody can write, so the repository that it names must name it too.
fn main_checkout(checkout: &Path) -> Option<PathBuf> {
    let marker = checkout.join(".git");
    if marker.is_dir() {
        return Some(checkout.to_owned());
    }
    let follow = |file: &Path, prefix: &str| {
        let text = String::from_utf8(files::read(Some(file).filter(|it| it.is_file())?, 1 << 16).ok()?).ok()?;
        fs::canonicalize(file.parent()?.join(text.strip_prefix(prefix)?.trim())).ok()
    };
    let own = follow(&marker, "gitdir:")?;
    let worktrees = own.parent().filter(|dir| dir.ends_with("worktrees"))?;
    (follow(&own.join("gitdir"), "")? == marker).then(|| worktrees.ancestors().nth(2).map(Path::to_owned))?
}
