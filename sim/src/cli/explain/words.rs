//! Commands and patterns, written as their users would type them.

use std::borrow::Cow;

use permitsim_engine::rules::{PrefixRule, Source};

/// How many characters can be read at a glance.
pub(super) const GLANCE: usize = 300;

/// `argv` as a line for a shell. Unlike `shlex`, this leaves `X=1` bare, as it would have been typed.
pub(super) fn command(argv: &[String]) -> String {
    let is_bare = |letter: char| letter.is_alphanumeric() || "-_./=:,+@…".contains(letter);
    let quoted = argv.iter().map(|word| match word.as_str() {
        word if !word.is_empty() && word.chars().all(is_bare) => Cow::from(word),
        word => format!("'{}'", word.replace('\'', r"'\''")).into(),
    });
    quoted.collect::<Vec<_>>().join(" ")
}

/// The pattern of `rule`, as in `["git", ["pull", "push"]]`.
pub(super) fn pattern(rule: &PrefixRule) -> String {
    let positions =
        rule.pattern().map(|words| if words.len() == 1 { words.map(string).collect() } else { list(words) });
    format!("[{}]", positions.collect::<Vec<_>>().join(", "))
}

pub(super) fn list(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    format!("[{}]", words.into_iter().map(|word| string(word.as_ref())).collect::<Vec<_>>().join(", "))
}

pub(super) fn string(word: &str) -> String {
    serde_json::Value::from(word).to_string()
}

pub(super) fn rule_at(source: Option<&Source>) -> String {
    source.map_or_else(|| "a managed rule".to_owned(), |source| format!("the rule at {source}"))
}
