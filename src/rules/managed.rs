//! An administrator's rules: the `[rules]` table of `requirements.toml`. They can only restrict.

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::rule::{Position, Word};
use super::{Decision, Policy, PrefixRule, Source};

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
        self.policy_with(std::iter::repeat(None))
    }

    /// The same, for rules that were read from a file: `lines` has the line on which each entry starts.
    pub fn policy_from(&self, path: &Path, lines: impl IntoIterator<Item = u32>) -> Policy {
        let path = Arc::<Path>::from(path);
        let sources = lines.into_iter().map(|line| Some(Source { path: path.clone(), line, bytes: 0..0 }));
        self.policy_with(sources.chain(std::iter::repeat(None)))
    }

    fn policy_with(&self, sources: impl Iterator<Item = Option<Source>>) -> Policy {
        let rules = self.prefix_rules.iter().zip(sources).flat_map(|(ManagedRule(rule), source)| {
            let pattern = rule.pattern.iter().map(|element| match element {
                Element::Token(word) => Position::One(word.clone()),
                Element::AnyOf(words) => Position::any_of(words.clone()),
            });
            PrefixRule::for_each_program(pattern.collect(), rule.decision, rule.justification.clone())
                .map(move |made| PrefixRule { canonical: rule.canonical_matching, source: source.clone(), ..made })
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
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    canonical_matching: bool,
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
