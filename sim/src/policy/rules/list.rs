//! What each rule really covers.

use permitsim_engine::network::{Host, Protocol};
use permitsim_engine::rules::{Decision, Directories, NetworkRule, Policy, PrefixRule, RuleFile};
use permitsim_engine::semantics::{NetworkRules, Restrictions, Semantics};
use serde::Serialize;

use super::covers::{self, Cover, Covers};
use super::{Location, from_file};
use crate::policy::setup::Rules;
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

pub(crate) fn list(
    Rules { files, policy, .. }: &Rules,
    semantics: Semantics,
    directories: Directories<'_>,
) -> Vec<ListedRule> {
    let covers = Covers::new(policy, semantics, directories);

    let prefix = policy.prefix_rules().zip(covers.prefix).map(|(rule, covered_by)| ListedRule {
        place: Location::of(from_file(rule.source())),
        subject: RuleSubject::Prefix {
            pattern: pattern_json(rule),
            decision: rule.decision(),
            canonical_matching: rule.is_canonical(),
        },
        scope: prefix_scope(rule, policy, semantics),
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
        scope: network_scope(rule, semantics),
        justification: rule.justification().map(str::to_owned),
        covered_by,
    });
    let executables = files.iter().flat_map(RuleFile::host_executables).map(|entry| ListedRule {
        place: Location::of(entry.source()),
        subject: RuleSubject::HostExecutable { name: entry.name().to_owned(), paths: entry.paths().to_vec() },
        scope: match semantics.restrictions {
            Restrictions::SeeThrough => "the only paths at which allow rules for this name apply".to_owned(),
            _ => "the only paths at which rules for this name apply, restrictions included".to_owned(),
        },
        justification: None,
        covered_by: covers::replaced(entry, policy),
    });
    prefix.chain(network).chain(executables).collect()
}

fn prefix_scope(rule: &PrefixRule, policy: &Policy, semantics: Semantics) -> String {
    let mut scope = "with any further arguments, in any directory".to_owned();
    if rule.is_canonical() {
        scope += ", in any letter case";
    }
    if !rule.program().contains('/') {
        let sees_through = semantics.restrictions == Restrictions::SeeThrough;
        scope += match policy.host_executable(rule.program()) {
            _ if sees_through && rule.decision().restricts() => ", by name or at any path",
            Some(_) => ", by name or at its host_executable paths",
            None if sees_through => ", by name or at any absolute path",
            None => ", by name or at any path",
        };
    }
    if !rule.decision().restricts() {
        scope += ", outside the sandbox";
    }
    scope
}

fn network_scope(rule: &NetworkRule, semantics: Semantics) -> String {
    match rule.decision() {
        Decision::Allow if semantics.network_rules == NetworkRules::LastWins => {
            "every port and every protocol".to_owned()
        }
        Decision::Allow => format!("every port, over {} (in Codex, every protocol)", rule.protocol().in_rule()),
        Decision::Forbidden => "every port and every protocol".to_owned(),
        Decision::Prompt | Decision::PromptUser => "nothing: a network rule that prompts has no effect".to_owned(),
    }
}
