//! A commit adds one line to the default rules file, under its lock. It keeps the file's other bytes, its mode and a
//! symlink to it, and clears up after itself.
//!
//! Premise: a commit changes a file that nobody else has touched since it opened it. What becomes of an edit that does
//! come in that time is the model's business.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Check, Tally};
use crate::history::{Actor, Entry, Event, Op, PortResult, RequestEvent, RequestNo, RuleFile, View, WorldEvent};
use crate::ledger::{Commit, Ledger};
use crate::read::Rule;

#[derive(Default)]
pub(super) struct CommitOnlyAddsItsLine {
    /// As they were before the entry in hand.
    files: BTreeMap<Arc<str>, Arc<RuleFile>>,
    under_way: BTreeMap<RequestNo, Progress>,
}

#[derive(Default)]
struct Progress {
    has_locked: bool,
    has_temporary_file: bool,
    /// How often its file had been edited when it last synced its own. It looks for those edits before it renames.
    edits_at_sync: u32,
}

impl Check for CommitOnlyAddsItsLine {
    fn entry(&mut self, entry: &Entry, ledger: &Ledger, tally: &mut Tally<'_>) {
        if ledger.view == View::Outside {
            return;
        }
        let mut old = None;
        if let Event::World(WorldEvent::File { path, content, .. }) = &entry.event {
            old = self.files.remove(path);
            self.files.extend(content.clone().map(|new| (path.clone(), new)));
        }
        let Actor::Commit(request) = entry.actor else { return };
        let facts = &ledger.requests[request];
        let (name, Some(commit)) = (&facts.name, facts.commit.as_deref()) else { return };
        let is_alone = ledger.had_its_file_to_itself(commit);
        let has_seen_every_edit =
            self.under_way.get(&request).is_some_and(|it| it.edits_at_sync == commit.interference.edits)
                && ledger.kept_its_file(commit);
        let fault = if let Event::World(WorldEvent::Port { op, target, result }) = &entry.event {
            let home = ledger.config_of(facts).settings.home();
            self.under_way.entry(request).or_default().see(*op, target, *result, commit, home)
        } else if let (Event::World(WorldEvent::File { path, content, .. }), true) = (&entry.event, is_alone) {
            let [old, new] = [&old, content].map(|file| file.as_deref().map_or(&[][..], RuleFile::bytes));
            if old != new {
                tally.exercise();
            }
            misfit(old, new, commit.rule(), ledger.appends_in_place()).map(|how| format!("{how} {path}"))
        } else if let (Event::World(WorldEvent::Attributes { path, .. }), true) =
            (&entry.event, is_alone || has_seen_every_edit)
        {
            Some(format!("changed the mode of {path}, or replaced it where it was a symlink"))
        } else if let Event::Request(_, RequestEvent::CommitEnded) = &entry.event {
            let has_littered = self.under_way.remove(&request).is_some_and(|progress| progress.has_temporary_file);
            has_littered.then(|| "left its temporary file behind".to_owned())
        } else {
            None
        };
        fault.into_iter().for_each(|fault| tally.violate(format_args!("the commit of {name} {fault}")));
    }

    fn forget(&mut self, ledger: &Ledger, _: &mut Tally<'_>) {
        self.under_way.retain(|request, _| ledger.requests.get(*request).is_some());
    }
}

impl Progress {
    fn see(&mut self, op: Op, target: &str, result: PortResult, commit: &Commit, home: &str) -> Option<String> {
        let is_done = result == PortResult::Done;
        if op == Op::Sync {
            self.edits_at_sync = commit.interference.edits;
        }
        self.has_locked |= op == Op::Lock && is_done;
        self.has_temporary_file |= op == Op::Create && is_done;
        self.has_temporary_file &= op != Op::Remove && !(op == Op::Rename && is_done);
        let is_default = |file: &str| file.strip_prefix(home.trim_end_matches('/')) == Some("/rules/default.rules");
        if op == Op::Open && commit.file.as_deref() == Some(target) && !is_default(target) {
            Some(format!("opened {target}, which is not the default rules file"))
        } else {
            (matches!(op, Op::Read | Op::Write) && !self.has_locked).then(|| format!("made a {op} without the lock"))
        }
    }
}

/// What is wrong with the change from `old` to `new`. In place, the line may come in pieces.
fn misfit(old: &[u8], new: &[u8], rule: &Rule, is_in_place: bool) -> Option<&'static str> {
    let Some(added) = new.strip_prefix(old) else { return Some("changed or dropped bytes that were in") };
    if added.is_empty() || is_in_place {
        return None;
    }
    let added = if old.is_empty() || old.ends_with(b"\n") { Some(added) } else { added.strip_prefix(b"\n") };
    let line =
        added.and_then(|added| str::from_utf8(added).ok()?.strip_suffix('\n')).filter(|line| !line.contains('\n'));
    match line.filter(|line| line.starts_with(&start_of_line(rule))) {
        None => Some("added something other than its rule, on a line of its own, to"),
        Some(line) => has_line(old, line.as_bytes()).then_some("repeated a line of"),
    }
}

fn has_line(text: &[u8], line: &[u8]) -> bool {
    let mut start = 0;
    let is_it = |end: usize| {
        let own = &text[std::mem::replace(&mut start, end + 1)..end];
        own.strip_suffix(b"\r").unwrap_or(own) == line
    };
    memchr::memchr_iter(b'\n', text).any(is_it) || &text[start..] == line
}

/// As Codex writes it, up to the justification.
fn start_of_line(rule: &Rule) -> String {
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    match rule {
        Rule::Prefix(prefix, _) => {
            let words: Vec<_> = prefix.positions.iter().flatten().map(|word| quoted(word)).collect();
            format!("prefix_rule(pattern=[{}], decision=\"allow\")", words.join(", "))
        }
        Rule::Host(host, protocol, _) => {
            let (host, decision) = (quoted(host.as_str()), if rule.allows() { "allow" } else { "deny" });
            let protocol = protocol.label().replace('-', "_");
            format!("network_rule(host={host}, protocol=\"{protocol}\", decision=\"{decision}\", justification=\"")
        }
    }
}
