//! An administrator's prefix rules, which can only restrict.

use serde::{Deserialize, Serialize};

use super::rule::prefix_rules;
use super::{Decision, Rule, is_default};

/// A scenario's `managed` table.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "Table", into = "Table")]
pub struct ManagedRules {
    table: Table,
    rules: Vec<Rule>,
}

impl ManagedRules {
    /// Its rules, in order.
    pub fn rules(&self) -> &[Rule] {
        &self.rules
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
        let mut rules = Vec::new();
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
            prefix_rules(positions, entry.canonical_matching, entry.decision, &mut rules);
        }
        Ok(Self { table, rules })
    }
}

impl From<ManagedRules> for Table {
    fn from(managed: ManagedRules) -> Self {
        managed.table
    }
}
