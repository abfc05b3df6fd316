//! What a commit makes of a file's content.

use super::changes::{carry_appended, merge};
use super::error::{Cause, failed_to};
use super::{RulesFile, has_line, missing_newline};
use crate::rules::load::decode;
use crate::rules::{Amendment, NetworkRule, Policy, PrefixRule, RuleFile};

pub(super) enum Edit<'a> {
    /// Add a rule's line, unless the file has it.
    Add { rule: &'a Amendment, line: &'a str },
    /// Put `text` in the place of `expected`.
    Replace { expected: &'a [u8], text: &'a str },
    /// Make again a change that somebody made to a file that we replaced. Their bytes need not load.
    CarryOver { from: Vec<u8>, to: Vec<u8> },
}

impl Edit<'_> {
    /// What a message calls it.
    pub(super) fn name(&self) -> String {
        match self {
            Self::Add { line, .. } => format!("the rule `{line}`"),
            Self::Replace { .. } | Self::CarryOver { .. } => "the change".to_owned(),
        }
    }

    /// The content that is to take the place of `content`.
    pub(super) async fn apply(&self, content: &[u8], file: &RulesFile<'_>) -> Result<Vec<u8>, Cause> {
        let evaluator = &file.ports.evaluator;
        match *self {
            Self::Add { rule, line } => {
                let mut text = file.decode(content.to_vec())?;
                // A string that is torn just behind a backslash goes on into the next line, whose words would then be code.
                if text.trim_end().ends_with('\\') {
                    evaluator.evaluate(file.path, &text).await?;
                }
                // A duplicate still takes every later step, since the line that is there may not be durable yet.
                if !has_line(&text, line) {
                    text.extend([missing_newline(content), line, "\n"]);
                }
                let text = decode(text.into_bytes()).map_err(failed_to("write to policy file", file.path))?;
                if !file.loads_with(&text, |rules| holds(rules, rule)).await? {
                    return Err(Cause::WouldNotReadBack);
                }
                Ok(text.into_bytes())
            }
            Self::Replace { expected, .. } if content != expected => Err(Cause::Changed),
            Self::Replace { text, .. } => {
                Policy::new(vec![evaluator.evaluate(file.path, text).await?])?;
                Ok(text.into())
            }
            Self::CarryOver { ref from, ref to } => {
                file.check_size(content)?;
                merge(from, to, content).ok_or(Cause::Conflict)
            }
        }
    }

    /// The same for `theirs`, which the file has come to hold since this edit made `ours` of `read`.
    pub(super) async fn reapply(
        &self,
        read: &[u8],
        ours: &[u8],
        theirs: &[u8],
        file: &RulesFile<'_>,
    ) -> Result<Vec<u8>, Cause> {
        let cause = match self.apply(theirs, file).await {
            Ok(content) => return Ok(content),
            Err(cause) => cause,
        };
        match self {
            // As if the damage had come just after the commit. Our line goes above it, where it cannot be read as code.
            Self::Add { line, .. } if !loads(theirs, file).await => {
                Ok(carry_appended(read, theirs, ours).unwrap_or_else(|| [line.as_bytes(), b"\n", theirs].concat()))
            }
            Self::Replace { .. } => carry_appended(read, theirs, ours).ok_or(cause),
            Self::Add { .. } | Self::CarryOver { .. } => Err(cause),
        }
    }
}

async fn loads(content: &[u8], file: &RulesFile<'_>) -> bool {
    let Ok(text) = str::from_utf8(content) else { return false };
    file.ports.evaluator.evaluate(file.path, text).await.is_ok()
}

/// Whether a file's rules include this one.
fn holds(file: &RuleFile, rule: &Amendment) -> bool {
    let network = rule.network_rule().is_some_and(|new| {
        let says = |rule: &NetworkRule| (rule.host().clone(), rule.protocol(), rule.decision());
        file.network_rules().iter().rev().any(|old| says(old) == says(&new))
    });
    let prefix = rule.prefix_rule().is_some_and(|new| {
        let same =
            |old: &PrefixRule| old.decision() == new.decision() && old.pattern().flatten().eq(new.pattern().flatten());
        file.prefix_rules().iter().rev().any(same)
    });
    network || prefix
}
