//! What `revoke` and `repair` share: a change only removes bytes, can be shown first, and goes through the atomic commit.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use permitsim_engine::ports::{BoxFuture, Ports, Reviewer};
use permitsim_engine::review::{Answer, Review};
use permitsim_engine::rules::RulesFile;
use serde::Serialize;

use super::Location;
use crate::policy::{evaluator, sources};

/// Bytes to take out of a file, and why.
pub(super) struct Removal {
    pub(super) bytes: Range<usize>,
    pub(super) reason: &'static str,
}

pub(super) struct Change {
    path: PathBuf,
    before: Vec<u8>,
    pub(super) after: Vec<u8>,
    shown: Vec<RemovedText>,
}

#[derive(Serialize)]
pub(crate) struct RemovedText {
    #[serde(flatten)]
    pub(crate) place: Location,
    pub(crate) reason: &'static str,
    pub(crate) removed: String,
}

impl Change {
    /// `removals` are in order and do not overlap.
    pub(super) fn new(path: &Path, before: Vec<u8>, removals: &[Removal]) -> Self {
        let lines = |bytes: &[u8]| bytes.iter().filter(|&&byte| byte == b'\n').count() as u32;
        let (mut after, mut shown, mut line, mut kept_from) = (Vec::new(), Vec::new(), 1, 0);
        for Removal { bytes, reason } in removals {
            let (kept, removed) = (&before[kept_from..bytes.start], &before[bytes.clone()]);
            after.extend_from_slice(kept);
            line += lines(kept);
            let place = Location::new(path, Some(line));
            shown.push(RemovedText { place, reason, removed: String::from_utf8_lossy(removed).into_owned() });
            line += lines(removed);
            kept_from = bytes.end;
        }
        after.extend_from_slice(&before[kept_from..]);
        Self { path: path.to_owned(), before, after, shown }
    }

    fn commit(&self) -> anyhow::Result<()> {
        let text = str::from_utf8(&self.after)?;
        Ok(sources::on_system(async |system| {
            let mut ports = Ports::new(Arc::new(system), Arc::new(NoReviewer));
            ports.evaluator = evaluator::evaluator();
            RulesFile::new(&self.path, &ports).replace(&self.before, text).await
        })??)
    }
}

/// A commit asks for no review.
struct NoReviewer;

impl Reviewer for NoReviewer {
    fn user<'a>(&'a self, _review: &'a Review) -> BoxFuture<'a, Answer> {
        Box::pin(async { Answer::Lost })
    }
}

/// The changes to some files, none of them made yet.
pub(crate) struct Plan {
    changes: Vec<Change>,
    /// What the user should know about the rules that will be left.
    pub(crate) notes: Vec<String>,
}

impl Plan {
    pub(super) fn new(mut changes: Vec<Change>, notes: Vec<String>) -> Self {
        // A file that is named twice, or also through a symlink, is changed once.
        let mut seen = BTreeSet::new();
        changes.retain(|change| seen.insert((change.path.canonicalize().ok(), change.after.clone())));
        Self { changes, notes }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    pub(crate) fn removed(&self) -> impl Iterator<Item = &RemovedText> {
        self.changes.iter().flat_map(|change| &change.shown)
    }

    /// Commits one file at a time.
    pub(crate) fn commit(&self) -> anyhow::Result<()> {
        self.changes.iter().enumerate().try_for_each(|(done, change)| {
            change.commit().with_context(|| format!("stopped after changing {done} of {} files", self.changes.len()))
        })
    }
}
