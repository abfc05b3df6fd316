//! What `revoke` and `repair` share: a change only removes bytes, is shown, and goes through the atomic commit.

use std::collections::BTreeSet;
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::helpers::Text;
use anyhow::Context;
use permitsim_engine::ports::{BoxFuture, Ports, Reviewer};
use permitsim_engine::review::{Answer, Review};
use permitsim_engine::rules::RulesFile;
use serde::Serialize;

use super::{Common, Place};
use crate::cli::{Status, evaluator, output, sources};

#[derive(clap::Args)]
pub(super) struct ChangeArgs {
    #[command(flatten)]
    pub(super) common: Common,

    /// Show the changes, and make none
    #[arg(long)]
    dry_run: bool,
}

/// Bytes to take out of a file, and why.
pub(super) struct Removal {
    pub(super) bytes: Range<usize>,
    pub(super) reason: &'static str,
}

pub(super) struct Change {
    path: PathBuf,
    before: Vec<u8>,
    pub(super) after: Vec<u8>,
    shown: Vec<Shown>,
}

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    place: Place,
    reason: &'static str,
    removed: String,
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
            let place = Place::new(path, Some(line));
            shown.push(Shown { place, reason, removed: String::from_utf8_lossy(removed).into_owned() });
            line += lines(removed);
            kept_from = bytes.end;
        }
        after.extend_from_slice(&before[kept_from..]);
        Self { path: path.to_owned(), before, after, shown }
    }

    fn commit(&self) -> anyhow::Result<()> {
        let text = str::from_utf8(&self.after)?;
        Ok(sources::on_system(async |system| {
            let mut ports = Ports::new(Arc::new(system), Arc::new(Nobody));
            ports.evaluator = evaluator::evaluator();
            RulesFile::new(&self.path, &ports).replace(&self.before, text).await
        })??)
    }
}

/// A commit asks for no review.
struct Nobody;

impl Reviewer for Nobody {
    fn user<'a>(&'a self, _review: &'a Review) -> BoxFuture<'a, Answer> {
        Box::pin(async { Answer::Lost })
    }
}

#[derive(Serialize)]
struct Report<'a> {
    changes: Vec<&'a Shown>,
    written: bool,
    notes: &'a [String],
}

/// Shows `changes` and, unless this is a dry run, commits them one file at a time.
pub(super) fn apply(args: &ChangeArgs, changes: &[Change], notes: &[String]) -> anyhow::Result<Status> {
    // A file that is named twice, or also through a symlink, is changed once.
    let mut seen = BTreeSet::new();
    let changes: Vec<_> =
        changes.iter().filter(|change| seen.insert((change.path.canonicalize().ok(), &change.after))).collect();
    let shown: Vec<_> = changes.iter().flat_map(|change| &change.shown).collect();
    let mut out = output::stdout();
    if !args.common.json {
        for Shown { place, reason, removed } in &shown {
            writeln!(out, "{}: {reason}", Text(place))?;
            for line in removed.lines() {
                writeln!(out, "  - {}", Text(line.replace('\u{feff}', r"\u{feff}")))?;
            }
        }
        out.flush()?;
    }
    let written = !args.dry_run && !changes.is_empty();
    for (done, change) in changes.iter().filter(|_| written).enumerate() {
        change.commit().with_context(|| format!("stopped after changing {done} of {} files", changes.len()))?;
    }
    if args.common.json {
        output::json(&Report { changes: shown, written, notes })?;
        return Ok(Status::Held);
    }
    for note in notes {
        writeln!(out, "note: {}", Text(note))?;
    }
    let ending = match (written, changes.is_empty()) {
        (true, _) => "Saved. Sessions that are running keep the rules that they started with.",
        (false, true) => "Nothing to change.",
        (false, false) => "Nothing was written: this is a dry run.",
    };
    writeln!(out, "{ending}")?;
    out.flush()?;
    Ok(Status::Held)
}
