//! An administrator's rules: the `[rules]` table of `requirements.toml`. They can only restrict.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::rule::{Position, Word};
use super::{Decision, Policy, PrefixRule};

/// The `[rules]` table. Deserializing it validates it.
///
/// ```toml
/// [rules]
/// prefix_rules = [{ pattern = [{ token = "git" }, { any_of = ["push", "pull"] }], decision = "forbidden" }]
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ManagedRules {
    #[serde(default)]
    prefix_rules: Vec<ManagedRule>,
}

impl ManagedRules {
    /// The rules, to overlay on those of the files.
    pub fn policy(&self) -> Policy {
        let rules = self.prefix_rules.iter().flat_map(|ManagedRule(rule)| {
            let pattern = rule.pattern.iter().map(|element| match element {
                Element::Token(word) => Position::One(word.clone()),
                Element::AnyOf(words) => Position::any_of(words.clone()),
            });
            PrefixRule::for_each_program(pattern.collect(), rule.decision, rule.justification.clone())
        });
        Policy::from_prefix_rules(rules.collect())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
struct ManagedRule(Unchecked);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Unchecked {
    pattern: Vec<Element>,
    decision: Decision,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    justification: Option<Arc<str>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Element {
    Token(Word),
    AnyOf(Vec<Word>),
}

impl TryFrom<Unchecked> for ManagedRule {
    type Error = &'static str;

    fn try_from(rule: Unchecked) -> Result<Self, Self::Error> {
        if rule.decision == Decision::Allow {
            Err("a managed rule cannot allow: its decision is `prompt`, `prompt-user` or `forbidden`")
        } else if rule.pattern.is_empty() {
            Err("pattern cannot be empty")
        } else if rule.pattern.contains(&Element::AnyOf(Vec::new())) {
            Err("any_of cannot be empty")
        } else if rule.justification.as_ref().is_some_and(|text| text.trim().is_empty()) {
            Err("justification cannot be empty")
        } else {
            Ok(Self(rule))
        }
    }
}
