//! The sessions that a Codex home holds: each is a thread, with those of its sub-agents.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use walkdir::WalkDir;

use super::database::Database;
use super::rollout::{self, Meta};

const FOLDERS: [&str; 2] = ["sessions", "archived_sessions"];

pub(crate) struct Session {
    /// Its own first, and each child after its parent.
    pub(super) threads: Vec<(PathBuf, Meta)>,
    /// When it was last at work, since 1970.
    pub(crate) active: Duration,
    /// Whether the log has any row of it.
    pub(super) is_logged: bool,
}

impl Session {
    fn meta(&self) -> &Meta {
        &self.threads[0].1
    }

    pub(crate) fn id(&self) -> &str {
        &self.meta().id
    }

    pub(crate) fn began(&self) -> Duration {
        self.meta().began
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.meta().cwd
    }

    pub(crate) fn version(&self) -> Option<&str> {
        self.meta().cli_version.as_deref()
    }
}

/// The latest comes first. Returns also the files that look like rollouts and cannot be read as one.
pub(super) fn find(home: &Path, database: Option<&Database>) -> anyhow::Result<(Vec<Session>, Vec<PathBuf>)> {
    let files = FOLDERS.iter().flat_map(|folder| WalkDir::new(home.join(folder)).sort_by_file_name()).flatten();
    let rollouts =
        files.filter(|file| file.path().is_file() && file.file_name().to_string_lossy().starts_with("rollout-"));
    let (mut threads, mut unreadable) = (Vec::new(), Vec::new());
    for path in rollouts.map(walkdir::DirEntry::into_path) {
        match rollout::meta(&path) {
            Some(meta) => threads.push((path, meta)),
            None => unreadable.push(path),
        }
    }
    threads.sort_by_key(|(_, meta)| meta.began);
    let (mut sessions, mut places) = (Vec::<Session>::new(), BTreeMap::new());
    for (path, meta) in threads {
        if places.contains_key(&meta.id) {
            continue;
        }
        let place =
            meta.parent_thread_id.as_ref().and_then(|parent| places.get(parent).copied()).unwrap_or(sessions.len());
        if place == sessions.len() {
            sessions.push(Session { threads: Vec::new(), active: meta.began, is_logged: false });
        }
        let session = &mut sessions[place];
        if let Some(Some(last)) = database.map(|database| database.last_activity(&meta.id)).transpose()? {
            (session.active, session.is_logged) = (session.active.max(last), true);
        }
        places.insert(meta.id.clone(), place);
        session.threads.push((path, meta));
    }
    sessions.sort_by_key(|session| std::cmp::Reverse(session.active));
    Ok((sessions, unreadable))
}

/// The one with a thread whose id starts so, or else the latest.
pub(super) fn choose<'a>(sessions: &'a [Session], id: Option<&str>) -> anyhow::Result<&'a Session> {
    let latest = sessions
        .first()
        .context("it has no session that can be read; name the folder that holds `sessions`, such as ~/.codex")?;
    let Some(id) = id else { return Ok(latest) };
    let mut named = sessions.iter().filter(|session| session.threads.iter().any(|(_, meta)| meta.id.starts_with(id)));
    let Some(session) = named.next() else { bail!("it has no session {id}; --list shows those that it has") };
    ensure!(named.next().is_none(), "the ids of several sessions start with {id:?}; give more of it");
    Ok(session)
}
