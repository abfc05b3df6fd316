//! An administrator's prefix rules, which can only restrict.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::rule::prefix_rules;
use super::{Decision, Rule, is_default};

const MAX_COPIED_BYTES: usize = 256 << 20;

/// A scenario's `managed` table.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "Table", into = "Table")]
pub struct ManagedRules {
    table: Table,
    rules: Vec<Rule>,
    /// By rule.
    justifications: Vec<Option<Arc<str>>>,
}

impl ManagedRules {
    /// Its rules, in order.
    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    pub(crate) fn justified_rules(&self) -> impl Iterator<Item = (&Rule, Option<&str>)> + Clone {
        self.rules.iter().zip(self.justifications.iter().map(Option::as_deref))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Table {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    prefix_rules: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Entry {
    pattern: Vec<Position>,
    decision: Decision,
    #[serde(skip_serializing_if = "Option::is_none")]
    justification: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    canonical_matching: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Position {
    Token(String),
    AnyOf(Vec<String>),
}

impl TryFrom<Table> for ManagedRules {
    type Error = String;

    fn try_from(table: Table) -> Result<Self, String> {
        let (mut rules, mut justifications) = (Vec::new(), Vec::new());
        let mut size = 0_usize;
        for (index, entry) in table.prefix_rules.iter().enumerate() {
            let refuse = |why| Err(format!("managed prefix rule {}: {why}", index + 1));
            let positions = entry.pattern.iter().map(|position| match position {
                Position::Token(word) => vec![word.clone()],
                Position::AnyOf(words) => words.clone(),
            });
            let positions: Vec<_> = positions.collect();
            if positions.is_empty() || positions.iter().any(Vec::is_empty) {
                return refuse("neither `pattern` nor an `any_of` can be empty");
            }
            if entry.decision == Decision::Allow {
                return refuse("it can only restrict, so `decision` must be prompt, prompt-user or forbidden");
            }
            if entry.justification.as_ref().is_some_and(|text| text.trim().is_empty()) {
                return refuse("`justification` is blank: write one or leave it out");
            }
            // Each alternative in the first position copies the rest of the pattern.
            let copied: usize = positions[1..].iter().flatten().map(|word| size_of::<String>() + word.len()).sum();
            size = size.saturating_add((positions[0].len() - 1).saturating_mul(copied));
            if size > MAX_COPIED_BYTES {
                return refuse("its rules would take over 256 MiB: give the first position fewer alternatives");
            }
            prefix_rules(positions, entry.canonical_matching, entry.decision, &mut rules);
            justifications.resize(rules.len(), entry.justification.as_deref().map(Arc::from));
        }
        Ok(Self { table, rules, justifications })
    }
}

impl From<ManagedRules> for Table {
    fn from(managed: ManagedRules) -> Self {
        managed.table
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json, to_value};

    use super::*;

    #[test]
    fn each_program_gets_a_rule_and_the_table_reads_back() {
        let pattern = json!([{"any_of": ["git", "hg"]}, {"any_of": ["push", "pull"]}, {"token": "-f"}]);
        let table = json!({"prefix_rules": [{"pattern": pattern, "decision": "forbidden", "justification": "no"}]});
        let managed: ManagedRules = from_value(table.clone()).unwrap();
        let shown: Vec<_> = managed.rules().iter().map(Rule::to_string).collect();
        assert_eq!(shown, ["`forbid git push|pull -f`", "`forbid hg push|pull -f`"]);
        assert_eq!(to_value(managed).unwrap(), table);
    }

    #[test]
    fn an_invalid_rule_is_refused_with_its_cause() {
        let huge = json!([{"any_of": vec!["a"; 1000]}, {"token": "b".repeat(1 << 20)}]);
        for (rule, cause) in [
            (json!({"pattern": [{"token": "a"}], "decision": "allow"}), "rule 1: it can only restrict"),
            (json!({"pattern": [{"token": "a"}]}), "missing field `decision`"),
            (json!({"pattern": [], "decision": "prompt"}), "empty"),
            (json!({"pattern": [{"any_of": []}], "decision": "prompt"}), "empty"),
            (json!({"pattern": [{"token": "a"}], "decision": "prompt", "justification": " "}), "blank"),
            (json!({"pattern": huge, "decision": "prompt"}), "256 MiB"),
        ] {
            let error = from_value::<ManagedRules>(json!({"prefix_rules": [rule]})).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
