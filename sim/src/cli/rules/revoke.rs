//! `rules revoke`: removes whole calls, and only if evaluating the result shows that no other rule changed.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use permitsim_engine::network::Host;
use permitsim_engine::rules::{Decision, NetworkRule, Policy, PrefixRule, RuleFile, Source};

use super::change::{self, Change, ChangeArgs, Removal};
use super::{from_file, pattern_json};
use crate::cli::Status;
use crate::cli::sources::{self, Here};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("rule").required(true).multiple(true)))]
#[command(override_usage = "permitsim rules revoke [OPTIONS] <--at FILE:LINE | --host HOST | -- WORDS...>")]
pub(super) struct RevokeArgs {
    #[command(flatten)]
    change: ChangeArgs,

    /// The rule that starts on this line, whatever it decides, as `rules list` shows it
    #[arg(long, value_name = "FILE:LINE", group = "rule", value_parser = file_and_line)]
    at: Vec<(PathBuf, u32)>,

    /// The allow rules for this host
    #[arg(long, group = "rule")]
    host: Option<String>,

    /// The allow rules whose pattern is exactly these words
    #[arg(value_name = "WORDS", group = "rule", last = true)]
    words: Vec<String>,
}

fn file_and_line(text: &str) -> anyhow::Result<(PathBuf, u32)> {
    let (file, line) = text.rsplit_once(':').context("write it as FILE:LINE, such as default.rules:3")?;
    Ok((file.into(), line.parse()?))
}

/// A rule of any kind, and whether it is to go.
struct Rule<'a> {
    source: &'a Source,
    /// All that it says.
    meaning: String,
    chosen: bool,
}

impl RevokeArgs {
    fn names_words_of(&self, rule: &PrefixRule) -> bool {
        rule.decision() == Decision::Allow && pattern_json(rule) == serde_json::Value::from(&self.words[..])
    }

    fn names_host_of(&self, rule: &NetworkRule) -> bool {
        rule.decision() == Decision::Allow && self.host.as_deref().is_some_and(|host| Host::new(host) == *rule.host())
    }

    fn rules<'a>(&self, file: &'a RuleFile) -> Vec<Rule<'a>> {
        let prefix = file.prefix_rules().iter().map(|rule| {
            let pattern = pattern_json(rule);
            Rule {
                source: from_file(rule.source()),
                meaning: format!("{pattern} {:?}", (rule.decision(), rule.is_canonical(), rule.justification())),
                chosen: self.names_words_of(rule),
            }
        });
        let network = file.network_rules().iter().map(|rule| Rule {
            source: from_file(rule.source()),
            meaning: format!("{:?}", (rule.host(), rule.protocol(), rule.decision(), rule.justification())),
            chosen: self.names_host_of(rule),
        });
        let executables = file.host_executables().iter().map(|entry| Rule {
            source: entry.source(),
            meaning: format!("{:?}", (entry.name(), entry.paths())),
            chosen: false,
        });
        let rules = prefix.chain(network).chain(executables);
        rules
            .map(|rule| Rule { chosen: rule.chosen || self.at.iter().any(|at| is_at(rule.source, at)), ..rule })
            .collect()
    }
}

fn is_at(source: &Source, (file, line): &(PathBuf, u32)) -> bool {
    source.line() == *line && source.path().ends_with(file)
}

pub(super) fn run(args: &RevokeArgs) -> anyhow::Result<Status> {
    let (mut changes, mut files, mut chosen) = (Vec::new(), Vec::new(), Vec::new());
    let (mut by_words, mut by_host) = (false, false);
    for path in args.change.common.paths()? {
        let bytes = sources::read(&path)?;
        let mut file = sources::evaluate(&path, &bytes)?;
        by_words |= file.prefix_rules().iter().any(|rule| args.names_words_of(rule));
        by_host |= file.network_rules().iter().any(|rule| args.names_host_of(rule));
        let rules = args.rules(&file);
        chosen.extend(rules.iter().filter(|rule| rule.chosen).map(|rule| rule.source.clone()));
        if rules.iter().any(|rule| rule.chosen) {
            let (change, after) = without_chosen(args, &path, bytes, &rules)?;
            changes.push(change);
            file = after;
        }
        files.push(file);
    }
    for at @ (file, line) in &args.at {
        let paths: BTreeSet<_> = chosen.iter().filter(|source| is_at(source, at)).map(Source::path).collect();
        ensure!(!paths.is_empty(), "no rule starts at {}:{line}; `permitsim rules list` shows them", file.display());
        ensure!(paths.len() == 1, "several files are named {}: give the whole path", file.display());
    }
    let advice = "find the rule with `permitsim rules list`, and pass --at";
    ensure!(args.words.is_empty() || by_words, "no allow rule has exactly the pattern {:?}: {advice}", args.words);
    if let Some(host) = &args.host {
        ensure!(by_host, "no allow rule is for the host {host}: {advice}");
    }

    let left = Policy::new_in(files, Here::new()?.directories()).context("the files would no longer load")?;
    let matches = left.exact_matches(&args.words);
    let notes = matches.iter().filter(|_| matches.iter().all(|found| !found.decision().restricts()));
    let notes =
        notes.map(|found| format!("the rule at {} still allows this command", from_file(found.rule().source())));
    change::apply(&args.change, &changes, &notes.collect::<Vec<_>>())
}

fn without_chosen(
    args: &RevokeArgs,
    path: &Path,
    bytes: Vec<u8>,
    rules: &[Rule<'_>],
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
        after.filter(|after| args.rules(after).iter().map(|rule| &rule.meaning).eq(kept)).with_context(|| {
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
