//! Rules and their patterns, written as their users would type them.

use permitsim_engine::rules::{PrefixRule, Source};

/// How many characters can be read at a glance.
pub(crate) const GLANCE: usize = 300;

/// The pattern of `rule`, as in `["git", ["pull", "push"]]`.
pub(super) fn pattern(rule: &PrefixRule) -> String {
    let positions =
        rule.pattern().map(|words| if words.len() == 1 { words.map(string).collect() } else { list(words) });
    format!("[{}]", positions.collect::<Vec<_>>().join(", "))
}

/// The same for any positions, with up to `most` words of each.
pub(crate) fn some_of(positions: &[impl AsRef<[String]>], most: usize) -> String {
    let positions = positions.iter().map(|words| match words.as_ref() {
        [word] => string(word),
        words if words.len() <= most => list(words),
        words => format!("{} and {} more]", list(&words[..most]).trim_end_matches(']'), words.len() - most),
    });
    format!("[{}]", positions.collect::<Vec<_>>().join(", "))
}

/// The pattern of `rule` as JSON.
pub(super) fn pattern_json(rule: &PrefixRule) -> serde_json::Value {
    rule.pattern()
        .map(|words| match *words.collect::<Vec<_>>() {
            [word] => word.into(),
            ref words => serde_json::Value::from(words),
        })
        .collect()
}

pub(crate) fn list(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    format!("[{}]", words.into_iter().map(|word| string(word.as_ref())).collect::<Vec<_>>().join(", "))
}

pub(crate) fn string(word: &str) -> String {
    serde_json::Value::from(word).to_string()
}

pub(super) fn rule_at(source: Option<&Source>) -> String {
    source.map_or_else(|| "a managed rule".to_owned(), |source| format!("the rule at {source}"))
}
