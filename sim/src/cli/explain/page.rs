//! An explanation as a page for a terminal: a label, then one fact a line.

use std::cmp::Reverse;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use permitsim_engine::command::Construct;

use crate::helpers::Text;
use crate::policy::explain::explanation::{CitedRule, Explanation, Opaque, Outcome, Part, ScriptExcerpt};
use crate::policy::words;

const MOST_PARTS: usize = 20;

pub(super) fn write(out: &mut impl Write, explanation: &Explanation) -> io::Result<()> {
    let Explanation { outcome, reason, deciding_rule, parts, opaque, near_misses, always, notes, .. } = explanation;
    let (colour, meaning) = match (outcome, explanation.sandboxed) {
        (Outcome::Skip, Some(true)) => (AnsiColor::Green, "runs without a prompt, in the sandbox"),
        (Outcome::Skip, Some(false)) => (AnsiColor::Green, "runs without a prompt, outside the sandbox"),
        (Outcome::Skip, None) => (AnsiColor::Green, "passes without a prompt"),
        (Outcome::Prompt, Some(true)) => (AnsiColor::Yellow, "asks first, then runs in the sandbox"),
        (Outcome::Prompt, Some(false)) => (AnsiColor::Yellow, "asks first, then runs outside the sandbox"),
        (Outcome::Prompt, None) => (AnsiColor::Yellow, "asks first"),
        (Outcome::Forbidden, _) => (AnsiColor::Red, "refused without a prompt"),
    };
    let style = colour.on_default().bold();
    writeln!(out, "{style}{outcome}{style:#}: {meaning}\n")?;

    if let Some(reason) = reason {
        row(out, "reason", reason)?;
    }
    if let Some(deciding) = deciding_rule {
        row(out, "rule", &rule(deciding))?;
    }
    if let Some(opaque) = opaque {
        row(out, "script", &not_split(opaque))?;
    }
    for part in strictest(parts) {
        row(out, &part.kind.to_string(), &part.text)?;
        row(out, "", &format!("{}: {}", part.decision, part.why))?;
    }
    if parts.len() > MOST_PARTS {
        row(out, "", &format!("and {} more, none of them stricter; --json lists all", parts.len() - MOST_PARTS))?;
    }
    for miss in near_misses {
        row(out, "near miss", &rule(&miss.rule))?;
        row(out, "", &miss.problem)?;
        row(out, "advice", &miss.advice)?;
    }
    if let Some(always) = always {
        row(out, "always", &format!("saves {}", always.rule))?;
        row(out, "", &format!("which allows {}", always.scope))?;
    }
    notes.iter().try_for_each(|note| row(out, "note", note))
}

/// Every text but the outcome is written here, and so goes through [`Text`].
fn row(out: &mut impl Write, label: &str, text: &str) -> io::Result<()> {
    let style = Style::new().bold();
    writeln!(out, "{style}{label:10}{style:#} {}", Text::brief(text, words::GLANCE))
}

fn rule(rule: &CitedRule) -> String {
    let place = rule.file.as_ref().zip(rule.line).map(|(file, line)| format!("{file}:{line}: "));
    format!("{}{} {}", place.unwrap_or_default(), rule.decision, rule.text)
}

fn not_split(Opaque { construct, place }: &Opaque) -> String {
    match (construct, place) {
        (Construct::PowerShell, _) => "not split: a PowerShell script is always judged whole".to_owned(),
        (_, None) => format!("not split: it has {construct}"),
        (_, Some(ScriptExcerpt { line, column, text })) => {
            let quoted = if text.is_empty() { String::new() } else { format!(": `{text}`") };
            format!("not split: it has {construct} at line {line}, column {column}{quoted}")
        }
    }
}

/// As many parts as fit on a page, in their own order.
fn strictest(parts: &[Part]) -> impl Iterator<Item = &Part> {
    let mut shown: Vec<_> = (0..parts.len()).collect();
    shown.sort_by_key(|&at| Reverse(parts[at].decision));
    shown.truncate(MOST_PARTS);
    shown.sort_unstable();
    shown.into_iter().map(|at| &parts[at])
}
