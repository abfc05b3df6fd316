//! What each rule really covers.

use std::path::PathBuf;

use permitsim_engine::network::{Host, Protocol};
use permitsim_engine::rules::{Decision, NetworkRule, Policy, PrefixRule, RuleFile};
use serde::Serialize;

use super::findings::{self, Cover, Covers};
use super::{Location, from_file};
use crate::policy::sources::{self, ProcessDirectories};
use crate::policy::words::pattern_json;

#[derive(Serialize)]
pub(crate) struct ListedRule {
    #[serde(flatten)]
    pub(crate) place: Location,
    #[serde(flatten)]
    pub(crate) subject: RuleSubject,
    pub(crate) scope: String,
    pub(crate) justification: Option<String>,
    /// Another rule that leaves this one without effect.
    pub(crate) covered_by: Option<Cover>,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum RuleSubject {
    Prefix { pattern: serde_json::Value, decision: Decision, canonical_matching: bool },
    Network { host: Host, protocol: Protocol, decision: Decision },
    HostExecutable { name: String, paths: Vec<String> },
}

pub(crate) fn list(paths: &[PathBuf]) -> anyhow::Result<Vec<ListedRule>> {
    let files = sources::files(paths)?;
    let executables: Vec<_> = files.iter().flat_map(RuleFile::host_executables).cloned().collect();
    let policy = Policy::new_in(files, ProcessDirectories::new()?.directories())?;
    let covers = Covers::new(&policy);

    let prefix = policy.prefix_rules().zip(covers.prefix).map(|(rule, covered_by)| ListedRule {
        place: Location::of(from_file(rule.source())),
        subject: RuleSubject::Prefix {
            pattern: pattern_json(rule),
            decision: rule.decision(),
            canonical_matching: rule.is_canonical(),
        },
        scope: prefix_scope(rule, &policy),
        justification: rule.justification().map(str::to_owned),
        covered_by,
    });
    let network = policy.network_rules().zip(covers.network).map(|(rule, covered_by)| ListedRule {
        place: Location::of(from_file(rule.source())),
        subject: RuleSubject::Network {
            host: rule.host().clone(),
            protocol: rule.protocol(),
            decision: rule.decision(),
        },
        scope: network_scope(rule),
        justification: rule.justification().map(str::to_owned),
        covered_by,
    });
    let executables = executables.iter().map(|entry| ListedRule {
        place: Location::of(entry.source()),
        subject: RuleSubject::HostExecutable { name: entry.name().to_owned(), paths: entry.paths().to_vec() },
        scope: "the only paths at which allow rules for this name apply".to_owned(),
        justification: None,
        covered_by: findings::replaced(entry, &policy),
    });
    Ok(prefix.chain(network).chain(executables).collect())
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
