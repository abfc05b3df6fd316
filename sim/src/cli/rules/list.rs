//! `rules list`: what each rule really covers.

use std::io::Write;

use crate::helpers::Text;
use permitsim_engine::network::{Host, Protocol};
use permitsim_engine::rules::{Decision, NetworkRule, Policy, PrefixRule, RuleFile};
use serde::Serialize;

use super::findings::{self, Cover, Covers};
use super::{Common, Place, from_file, pattern_json};
use crate::cli::sources::{self, Here};
use crate::cli::{Status, output};

#[derive(Serialize)]
struct Entry<'a> {
    #[serde(flatten)]
    place: Place,
    #[serde(flatten)]
    subject: Subject<'a>,
    scope: String,
    justification: Option<&'a str>,
    /// Another rule that leaves this one without effect.
    covered_by: Option<Cover>,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Subject<'a> {
    Prefix { pattern: serde_json::Value, decision: Decision, canonical_matching: bool },
    Network { host: &'a Host, protocol: Protocol, decision: Decision },
    HostExecutable { name: &'a str, paths: &'a [String] },
}

#[derive(Serialize)]
struct Report<'a> {
    rules: Vec<Entry<'a>>,
}

pub(super) fn run(args: &Common) -> anyhow::Result<Status> {
    let paths = args.sources.paths()?;
    let files = sources::files(&paths)?;
    let executables: Vec<_> = files.iter().flat_map(RuleFile::host_executables).cloned().collect();
    let policy = Policy::new_in(files, Here::new()?.directories())?;
    let covers = Covers::new(&policy);

    let prefix = policy.prefix_rules().zip(covers.prefix).map(|(rule, covered_by)| Entry {
        place: Place::of(from_file(rule.source())),
        subject: Subject::Prefix {
            pattern: pattern_json(rule),
            decision: rule.decision(),
            canonical_matching: rule.is_canonical(),
        },
        scope: prefix_scope(rule, &policy),
        justification: rule.justification(),
        covered_by,
    });
    let network = policy.network_rules().zip(covers.network).map(|(rule, covered_by)| Entry {
        place: Place::of(from_file(rule.source())),
        subject: Subject::Network { host: rule.host(), protocol: rule.protocol(), decision: rule.decision() },
        scope: network_scope(rule),
        justification: rule.justification(),
        covered_by,
    });
    let executables = executables.iter().map(|entry| Entry {
        place: Place::of(entry.source()),
        subject: Subject::HostExecutable { name: entry.name(), paths: entry.paths() },
        scope: "the only paths at which allow rules for this name apply".to_owned(),
        justification: None,
        covered_by: findings::replaced(entry, &policy),
    });
    let rules: Vec<_> = prefix.chain(network).chain(executables).collect();
    if args.json {
        output::json(&Report { rules })?;
        return Ok(Status::Held);
    }

    let mut out = output::stdout();
    for entry in &rules {
        let subject = match &entry.subject {
            Subject::Prefix { pattern, decision, .. } => format!("{decision} {pattern}"),
            Subject::Network { host, decision, .. } => format!("{decision} host {host}"),
            Subject::HostExecutable { name, paths } => format!("host_executable {name} {paths:?}"),
        };
        writeln!(out, "{}: {}\n    {}", Text(&entry.place), Text(subject), entry.scope)?;
        if let Some(justification) = entry.justification {
            writeln!(out, "    because: {}", Text(justification))?;
        }
        if let Some(cover) = &entry.covered_by {
            writeln!(out, "    {}: {}", cover.kind, Text(cover))?;
        }
    }
    writeln!(out, "rules: {}, files: {}", rules.len(), paths.len())?;
    out.flush()?;
    Ok(Status::Held)
}

fn prefix_scope(rule: &PrefixRule, policy: &Policy) -> String {
    let mut scope = "with any further arguments, in any directory".to_owned();
    if rule.is_canonical() {
        scope += ", in any letter case";
    }
    if !rule.program().contains('/') {
        scope += match (rule.decision().restricts(), policy.host_executable(rule.program())) {
            (true, _) => ", by name or at any path",
            (false, Some(_)) => ", by name or at its host_executable paths",
            (false, None) => ", by name or at any absolute path",
        };
    }
    if !rule.decision().restricts() {
        scope += ", outside the sandbox";
    }
    scope
}

fn network_scope(rule: &NetworkRule) -> String {
    match rule.decision() {
        Decision::Allow => format!("every port, over {} (in Codex, every protocol)", rule.protocol().in_rule()),
        Decision::Forbidden => "every port and every protocol".to_owned(),
        Decision::Prompt | Decision::PromptUser => "nothing: a network rule that prompts has no effect".to_owned(),
    }
}
