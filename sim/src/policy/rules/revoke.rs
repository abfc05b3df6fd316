//! Revoking removes whole calls, and only if evaluating the result shows that no other rule changed.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use permitsim_engine::network::Host;
use permitsim_engine::rules::{Decision, NetworkRule, Policy, PrefixRule, RuleFile, Source};

use super::change::{Change, Plan, Removal};
use super::from_file;
use crate::policy::sources::{self, ProcessDirectories};
use crate::policy::words::pattern_json;

/// Which rules are to go.
pub(crate) struct Selection<'a> {
    /// The rules that start on these lines, whatever they decide.
    pub(crate) at: &'a [(PathBuf, u32)],
    /// The allow rules for this host.
    pub(crate) host: Option<&'a str>,
    /// The allow rules whose pattern is exactly these words.
    pub(crate) words: &'a [String],
}

/// A rule of any kind, and whether it is to go.
struct Candidate<'a> {
    source: &'a Source,
    /// All that it says.
    meaning: String,
    chosen: bool,
}

impl Selection<'_> {
    fn names_words_of(&self, rule: &PrefixRule) -> bool {
        rule.decision() == Decision::Allow && pattern_json(rule) == serde_json::Value::from(self.words)
    }

    fn names_host_of(&self, rule: &NetworkRule) -> bool {
        rule.decision() == Decision::Allow && self.host.is_some_and(|host| Host::new(host) == *rule.host())
    }

    fn rules<'a>(&self, file: &'a RuleFile) -> Vec<Candidate<'a>> {
        let prefix = file.prefix_rules().iter().map(|rule| {
            let pattern = pattern_json(rule);
            Candidate {
                source: from_file(rule.source()),
                meaning: format!("{pattern} {:?}", (rule.decision(), rule.is_canonical(), rule.justification())),
                chosen: self.names_words_of(rule),
            }
        });
        let network = file.network_rules().iter().map(|rule| Candidate {
            source: from_file(rule.source()),
            meaning: format!("{:?}", (rule.host(), rule.protocol(), rule.decision(), rule.justification())),
            chosen: self.names_host_of(rule),
        });
        let executables = file.host_executables().iter().map(|entry| Candidate {
            source: entry.source(),
            meaning: format!("{:?}", (entry.name(), entry.paths())),
            chosen: false,
        });
        let rules = prefix.chain(network).chain(executables);
        rules
            .map(|rule| Candidate { chosen: rule.chosen || self.at.iter().any(|at| is_at(rule.source, at)), ..rule })
            .collect()
    }
}

fn is_at(source: &Source, (file, line): &(PathBuf, u32)) -> bool {
    source.line() == *line && source.path().ends_with(file)
}

/// Its notes cite the lines that the reader will find in the files, which a dry run leaves as they are.
pub(crate) fn plan(paths: &[PathBuf], selection: &Selection<'_>, is_dry_run: bool) -> anyhow::Result<Plan> {
    let mut places_after_and_before = Vec::new();
    let (mut changes, mut files, mut chosen) = (Vec::new(), Vec::new(), Vec::new());
    let (mut by_words, mut by_host) = (false, false);
    for path in paths {
        let bytes = sources::read(path)?;
        let mut file = sources::evaluate(path, &bytes)?;
        by_words |= file.prefix_rules().iter().any(|rule| selection.names_words_of(rule));
        by_host |= file.network_rules().iter().any(|rule| selection.names_host_of(rule));
        let rules = selection.rules(&file);
        chosen.extend(rules.iter().filter(|rule| rule.chosen).map(|rule| rule.source.clone()));
        if rules.iter().any(|rule| rule.chosen) {
            let (change, after) = without_chosen(selection, path, bytes, &rules)?;
            let kept = rules.iter().filter(|rule| !rule.chosen).map(|rule| rule.source.clone());
            places_after_and_before.extend(selection.rules(&after).iter().map(|rule| rule.source.clone()).zip(kept));
            changes.push(change);
            file = after;
        }
        files.push(file);
    }
    for at @ (file, line) in selection.at {
        let paths: BTreeSet<_> = chosen.iter().filter(|source| is_at(source, at)).map(Source::path).collect();
        ensure!(!paths.is_empty(), "no rule starts at {}:{line}; `permitsim rules list` shows them", file.display());
        ensure!(paths.len() == 1, "several files are named {}: give the whole path", file.display());
    }
    let advice = "find the rule with `permitsim rules list`, and pass --at";
    ensure!(
        selection.words.is_empty() || by_words,
        "no allow rule has exactly the pattern {:?}: {advice}",
        selection.words
    );
    if let Some(host) = selection.host {
        ensure!(by_host, "no allow rule is for the host {host}: {advice}");
    }

    let left =
        Policy::new_in(files, ProcessDirectories::new()?.directories()).context("the files would no longer load")?;
    let matches = left.exact_matches(selection.words);
    let notes = matches.iter().filter(|_| matches.iter().all(|found| !found.decision().restricts()));
    let notes = notes.map(|found| {
        let place = from_file(found.rule().source());
        let moved = places_after_and_before.iter().find(|(after, _)| is_dry_run && after == place);
        format!("the rule at {} still allows this command", moved.map_or(place, |(_, before)| before))
    });
    Ok(Plan::new(changes, notes.collect()))
}

fn without_chosen(
    selection: &Selection<'_>,
    path: &Path,
    bytes: Vec<u8>,
    rules: &[Candidate<'_>],
) -> anyhow::Result<(Change, RuleFile)> {
    let chosen = || rules.iter().filter(|rule| rule.chosen).map(|rule| rule.source);
    let mut calls: Vec<_> = chosen().map(|source| with_its_line(source.bytes(), &bytes)).collect();
    calls.sort_by_key(|call| call.start);
    calls.dedup_by(|later, earlier| later.start < earlier.end);
    let removals: Vec<_> = calls.into_iter().map(|bytes| Removal { bytes, reason: "revoked" }).collect();
    let change = Change::new(path, bytes, &removals);

    let kept = rules.iter().filter(|rule| !rule.chosen).map(|rule| &rule.meaning);
    let after = sources::evaluate(path, &change.after).ok();
    let after =
        after.filter(|after| selection.rules(after).iter().map(|rule| &rule.meaning).eq(kept)).with_context(|| {
            let place = chosen().next().expect("the caller found one");
            format!("{place}: this call makes other rules too, or is part of a larger statement: edit the file by hand")
        })?;
    Ok((change, after))
}

/// A call that has its lines to itself goes with its line end. A comment after it stays.
fn with_its_line(call: Range<usize>, file: &[u8]) -> Range<usize> {
    let blanks = file[call.end..].iter().take_while(|byte| matches!(byte, b' ' | b'\r')).count();
    let starts_line = matches!(file[..call.start].last(), None | Some(b'\n'));
    match file.get(call.end + blanks) {
        Some(b'\n') if starts_line => call.start..call.end + blanks + 1,
        _ => call,
    }
}
