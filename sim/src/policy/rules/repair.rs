//! A repair removes what a crash or an editor left behind, and only if the file then loads.

use std::path::PathBuf;

use permitsim_engine::rules::RuleError;

use super::change::{Change, Plan, Removal};
use super::torn::torn;
use crate::policy::sources;

const BOM: &[u8] = "\u{feff}".as_bytes();
const BYTE_ORDER_MARK: &str = "byte order mark";
const NUL_BYTES: &str = "NUL bytes";

/// What can be repaired, and the error of each file that cannot.
pub(crate) fn plan(paths: &[PathBuf]) -> anyhow::Result<(Plan, Vec<RuleError>)> {
    let (mut changes, mut beyond_repair) = (Vec::new(), Vec::new());
    for path in paths {
        let bytes = sources::read(path)?;
        let start = if bytes.starts_with(BOM) { BOM.len() } else { 0 };
        let mut removals = Vec::from_iter((start > 0).then_some(Removal { bytes: 0..start, reason: BYTE_ORDER_MARK }));
        let error = sources::evaluate(path, &bytes[start..]).err();
        if error.is_some() {
            removals.extend(damage(&bytes, start));
        }
        if removals.is_empty() {
            beyond_repair.extend(error);
            continue;
        }
        let change = Change::new(path, bytes, &removals);
        match (sources::evaluate(path, &change.after), error) {
            (Ok(_), _) => changes.push(change),
            // The first error's position is in the file as it stays.
            (Err(later), first) => beyond_repair.push(first.unwrap_or(later)),
        }
    }
    let notes: Vec<_> =
        beyond_repair.iter().map(|error| format!("{} still does not load", error.path().display())).collect();
    Ok((Plan::new(changes, notes), beyond_repair))
}

/// Torn lines, runs of NUL bytes, and the marks of files that were joined. A torn line need not be the last: Codex goes
/// on appending after one.
fn damage(file: &[u8], mut start: usize) -> Vec<Removal> {
    let mut removals = Vec::new();
    for line in file[start..].split_inclusive(|&byte| byte == b'\n') {
        let end = start + line.len();
        let content = line.trim_ascii_end();
        let (leading, what_leads) = match content.starts_with(BOM) {
            true => (BOM.len(), BYTE_ORDER_MARK),
            false => (content.iter().take_while(|&&byte| byte == 0).count(), NUL_BYTES),
        };
        let trailing = content[leading..].iter().rev().take_while(|&&byte| byte == 0).count();
        let call = &content[leading..content.len() - trailing];
        // A call that goes on in the next line is not torn.
        if let Some(reason) = torn(call).filter(|_| starts_afresh(&file[end..])) {
            removals.push(Removal { bytes: start..end, reason });
        } else {
            let content_end = start + content.len();
            let runs = [(start..start + leading, what_leads), (content_end - trailing..content_end, NUL_BYTES)];
            let runs = runs.into_iter().filter(|(run, _)| !run.is_empty());
            removals.extend(runs.map(|(bytes, reason)| Removal { bytes, reason }));
        }
        start = end;
    }
    removals
}

/// Whether what follows a line is nothing, or a statement of its own.
fn starts_afresh(rest: &[u8]) -> bool {
    let mut lines = rest.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_end);
    let next = lines.find(|line| !line.is_empty() && !line.starts_with(b"#"));
    next.is_none_or(|line| begins(line, &["prefix_rule(", "network_rule(", "host_executable(", "\0"]))
}

/// Whether `line` starts with one of `openings`, as far as it goes.
fn begins(line: &[u8], openings: &[&str]) -> bool {
    openings.iter().any(|opening| line.iter().zip(opening.as_bytes()).all(|(a, b)| a == b))
}
