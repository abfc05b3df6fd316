//! What is in the rule files, found without the engine's loader and read by the checker.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use permitsim_checker::history::{Cause, RuleFile, WorldEvent};
use permitsim_engine::ports::{Presence, RuleEvaluator};

use super::disk::{Disk, View, WatchedFile};
use crate::scenario::{Script, for_checker};

type Files = BTreeMap<Arc<str>, WatchedFile>;

pub(super) struct RuleFileWatcher {
    /// Each with a final slash.
    dirs: Vec<String>,
    evaluator: Arc<dyn RuleEvaluator>,
    cached: Files,
    durable: Files,
}

impl RuleFileWatcher {
    pub(super) fn new(script: &Script, evaluator: Arc<dyn RuleEvaluator>) -> Self {
        Self { dirs: script.rule_dirs(), evaluator, cached: Files::new(), durable: Files::new() }
    }

    /// Tells how the files have changed since the last look.
    pub(super) fn look(&mut self, disk: &Disk, cause: Cause, mut tell: impl FnMut(WorldEvent)) {
        let (cached, durable) = (self.files(disk, View::Cached), self.files(disk, View::Durable));
        let mut changed = BTreeSet::new();
        for path in differences(&self.cached, &cached) {
            let inode = |files: &Files| files.get(path).and_then(WatchedFile::inode);
            let is_replaced = inode(&self.cached).is_some_and(|old| inode(&cached) != Some(old));
            let cause = if cause == Cause::Edit && is_replaced { Cause::Replacement } else { cause };
            tell(WorldEvent::File { path: path.clone(), content: self.reading(&cached, path), cause });
            let [old, attributes] =
                [&self.cached, &cached].map(|files| files.get(path).map(WatchedFile::attributes).unwrap_or_default());
            if old != attributes {
                tell(WorldEvent::Attributes { path: path.clone(), attributes });
            }
            changed.insert(path);
        }
        changed.extend(differences(&self.durable, &durable));
        for path in changed {
            if cached.get(path) == durable.get(path) {
                tell(WorldEvent::Synced { path: path.clone() });
            } else if self.durable.get(path) != durable.get(path) {
                tell(WorldEvent::Durable { path: path.clone(), content: self.reading(&durable, path) });
            }
        }
        (self.cached, self.durable) = (cached, durable);
    }

    fn files(&self, disk: &Disk, view: View) -> Files {
        let mut files = Files::new();
        for dir in &self.dirs {
            let is_there =
                disk.watch_rule_files(dir, view, |name, file| drop(files.insert([dir, name].concat().into(), file)));
            let dir = dir.trim_end_matches('/');
            if !is_there && view == View::Cached && matches!(disk.presence(dir), Ok(Presence::BrokenLink(_))) {
                files.insert(dir.into(), WatchedFile::BrokenLink);
            }
        }
        files
    }

    pub(super) fn read(&self, path: &str, bytes: &[u8]) -> RuleFile {
        for_checker::rule_file(&*self.evaluator, Path::new(path), bytes.to_vec())
    }

    fn reading(&self, files: &Files, path: &str) -> Option<Arc<RuleFile>> {
        Some(match files.get(path)? {
            WatchedFile::BrokenLink => Arc::new(RuleFile::broken_link()),
            WatchedFile::File { content, .. } => {
                let read = || {
                    let earlier = self.cached.get(path).and_then(WatchedFile::reading);
                    let longer = earlier.and_then(|earlier| for_checker::longer_rule_file(earlier, &content.bytes));
                    Arc::new(longer.unwrap_or_else(|| self.read(path, &content.bytes)))
                };
                content.reading.get_or_init(read).clone()
            }
        })
    }
}

/// The paths that have gone, and then those that are new or differ.
fn differences<'a>(old: &'a Files, new: &'a Files) -> impl Iterator<Item = &'a Arc<str>> {
    let removed = old.keys().filter(|path| !new.contains_key(*path));
    removed.chain(new.iter().filter(|(path, file)| old.get(*path) != Some(file)).map(|(path, _)| path))
}
