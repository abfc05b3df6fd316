//! An explanation as a page for a terminal: a label, then one fact a line.

use std::cmp::Reverse;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use permitsim_engine::command::Construct;

use crate::helpers::Text;
use crate::policy::explain::explanation::{CitedRule, Explanation, Opaque, OtherAnswer, Outcome, Part, ScriptExcerpt};
use crate::policy::setup::Layer;
use crate::policy::{credentials, words};

const MOST_PARTS: usize = 20;

pub(super) fn write(out: &mut impl Write, explanation: &Explanation) -> io::Result<()> {
    let Explanation { outcome, reason, deciding_rule, parts, opaque, near_misses, always, overridden, .. } =
        explanation;
    let (colour, headline) = meaning(*outcome, explanation.sandboxed);
    let style = colour.on_default().bold();
    writeln!(out, "{style}{outcome}{style:#}: {headline}\n")?;

    // Every text but the outcome is written here, and so goes through `Text`.
    let mut row = |label: &str, text: &str| {
        let (style, text) =
            (Style::new().bold(), credentials::hide(&credentials::mask(text, &explanation.credentials)));
        writeln!(out, "{style}{label:10}{style:#} {}", Text::brief(&text, words::GLANCE))
    };
    for OtherAnswer { semantics, outcome, sandboxed } in &explanation.other_answers {
        let (label, whose) = match *semantics {
            "codex" => ("in Codex", "Codex 0.177.3 answers otherwise, by our model (--semantics codex)"),
            _ => ("strict", "our engine answers otherwise (--semantics strict)"),
        };
        row(label, &format!("{outcome}: {}. Here {whose}", meaning(*outcome, *sandboxed).1))?;
    }
    explanation.warnings.iter().try_for_each(|warning| row("warning", warning))?;
    reason.iter().try_for_each(|reason| row("reason", reason))?;
    deciding_rule.iter().try_for_each(|deciding| row("rule", &rule(deciding)))?;
    overridden.iter().take(MOST_PARTS).try_for_each(|weaker| row("overrides", &rule(weaker)))?;
    if overridden.len() > MOST_PARTS {
        row("", &format!("and {} more; --json lists all", overridden.len() - MOST_PARTS))?;
    }
    opaque.iter().try_for_each(|opaque| row("script", &not_split(opaque)))?;
    for part in strictest(parts) {
        row(&part.kind.to_string(), &part.text)?;
        row("", &format!("{}: {}", part.decision, part.why))?;
    }
    if parts.len() > MOST_PARTS {
        row("", &format!("and {} more, none of them stricter; --json lists all", parts.len() - MOST_PARTS))?;
    }
    for miss in near_misses {
        row("near miss", &rule(&miss.rule))?;
        row("", &miss.problem)?;
        row("advice", &miss.advice)?;
    }
    if let Some(always) = always {
        row("always", &format!("saves {}", always.rule))?;
        row("", &format!("which allows {}", always.scope))?;
    }
    explanation.settings.iter().try_for_each(|setting| row("setting", &setting.to_string()))?;
    for Layer { kind, path, skipped } in &explanation.layers {
        match skipped {
            Some(why) => row("skipped", &format!("{path} ({kind}): {why}"))?,
            None => row("read", &format!("{path} ({kind})"))?,
        }
    }
    explanation.notes.iter().try_for_each(|note| row("note", note))
}

fn meaning(outcome: Outcome, sandboxed: Option<bool>) -> (AnsiColor, &'static str) {
    match (outcome, sandboxed) {
        (Outcome::Skip, Some(true)) => (AnsiColor::Green, "runs without a prompt, in the sandbox"),
        (Outcome::Skip, Some(false)) => (AnsiColor::Green, "runs without a prompt, outside the sandbox"),
        (Outcome::Skip, None) => (AnsiColor::Green, "passes without a prompt"),
        (Outcome::Prompt, Some(true)) => (AnsiColor::Yellow, "asks first, then runs in the sandbox"),
        (Outcome::Prompt, Some(false)) => (AnsiColor::Yellow, "asks first, then runs outside the sandbox"),
        (Outcome::Prompt, None) => (AnsiColor::Yellow, "asks first"),
        (Outcome::Forbidden, _) => (AnsiColor::Red, "refused without a prompt"),
    }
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
