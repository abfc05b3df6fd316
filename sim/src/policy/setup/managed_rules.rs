//! The `[rules]` table of `requirements.toml`.

use std::path::Path;

use permitsim_engine::rules::{ManagedRules, Policy};

use super::document::Entry;

const KNOWN_KEYS: [&str; 4] = ["pattern", "decision", "justification", "canonical_matching"];

/// The rules as a session takes them, and again with their lines.
pub(super) fn read(requirements: &Entry<'_>, warnings: &mut Vec<String>) -> anyhow::Result<(ManagedRules, Policy)> {
    let Some(table) = requirements.get("rules")? else { return Ok(Default::default()) };
    let entries = table.get("prefix_rules")?.map_or(Ok(Vec::new()), |list| list.items())?;
    if entries.is_empty() {
        return Err(table.error("needs `prefix_rules` with at least one rule; add one, or remove the table"));
    }
    let managed =
        |rules: Vec<toml::Table>| toml::Table::from_iter([("prefix_rules".to_owned(), rules.into())]).try_into();
    let mut rules = Vec::new();
    for entry in &entries {
        let mut rule: toml::Table = entry.parse()?;
        for (key, unknown) in entry.children()?.into_iter().filter(|(key, _)| !KNOWN_KEYS.contains(key)) {
            warnings.push(unknown.says("is no key of a rule, and is ignored"));
            rule.remove(key);
        }
        // One at a time, so that a mistake has its line.
        let alone: ManagedRules =
            managed(vec![rule.clone()]).map_err(|error| entry.error(format_args!("is wrong: {}", error.message())))?;
        let policy = alone.policy();
        let (programs, mut first) = (policy.prefix_rules().map(|it| it.program()), policy.prefix_rules().take(1));
        if programs.chain(first.by_ref().flat_map(|it| it.pattern().flatten())).any(|word| word.trim().is_empty()) {
            return Err(entry.error("has a blank word in its pattern"));
        }
        rules.push(rule);
    }
    let rules: ManagedRules = managed(rules)?;
    let policy = rules.policy_from(Path::new(&table.place().file), entries.iter().map(Entry::line));
    Ok((rules, policy))
}
