//! A run, event by event, with the violations marked where they happened.

use std::collections::BTreeSet;
use std::fmt::{self, Write};
use std::time::Duration;

use permitsim_checker::history::View;

use super::narrative::{Narrator, Sentence};
use super::picture::{Lane, Lanes, lanes_of_entry, lanes_of_step};
use crate::helpers::Text;
use crate::helpers::style::{BAD, FAINT, GOOD, NOTABLE, count};
use crate::replay::evidence::{Citation, Evidence};
use crate::replay::{Outcome, Violation};
use crate::scenario::inline;
use crate::scenario::semantics::describe_semantics;
use crate::simulator::run::{Record, StoryItem};

/// A row of the table. The line is that of the step that is taken at this point.
pub(super) enum Row {
    Told {
        line: Option<usize>,
        at: Duration,
        sentence: Sentence,
        lanes: Lanes,
        violates: bool,
    },
    Marked(anstyle::Style, String),
    /// An excuse or a warning, which fails nothing.
    Remark(String),
}

pub(crate) fn render(outcome: &Outcome, record: &Record) -> String {
    let mut text = String::new();
    write(&mut text, outcome, record).expect("a string takes any text");
    text
}

/// In characters. A command can have 256 KiB.
const LONGEST_ROW: usize = 2000;

fn write(out: &mut String, outcome: &Outcome, record: &Record) -> fmt::Result {
    let scenario = &outcome.replay.scenario;
    write!(out, "{}", Text(&outcome.name))?;
    scenario.title().iter().try_for_each(|title| write!(out, ": {}", Text(title)))?;
    match &outcome.live {
        Some(live) => write!(out, "\nlive on {}", Text(&live.target))?,
        None => write!(out, "\nsemantics {}", describe_semantics(outcome.semantics))?,
    }
    if outcome.replay.has_other_semantics() {
        write!(out, " (written for {}; this is what would have happened)", describe_semantics(scenario.semantics()))?;
    }
    writeln!(out, ", seed {}\n", outcome.seed)?;
    if let Some(why) = outcome.skipped() {
        writeln!(out, "{NOTABLE}skipped{NOTABLE:#}: {}", Text(why))?;
        if outcome.violations.is_empty() {
            return Ok(());
        }
    }

    let rows = rows(outcome, record);
    let widths =
        rows.iter().map(|row| if let Row::Told { sentence, .. } = row { sentence.who.chars().count() } else { 0 });
    let width = widths.max().unwrap_or(0).clamp(3, 16);
    let time_moves = rows.iter().any(|row| matches!(row, Row::Told { at, .. } if !at.is_zero()));
    let time = |text: &str| if time_moves { format!("{text:>8}  ") } else { String::new() };
    writeln!(out, "{FAINT}line  {}{:width$}  what{FAINT:#}", time("time"), "who")?;
    let mut shown = None;
    for row in rows {
        match row {
            Row::Told { line, at, sentence: Sentence { who, text, style }, .. } => {
                let line = line.map_or(String::new(), |line| line.to_string());
                let at = time(&if shown.replace(at) == Some(at) {
                    String::new()
                } else {
                    format!("{at:?}").replace("0ns", "0s")
                });
                writeln!(
                    out,
                    "{FAINT}{line:>4}  {at}{FAINT:#}{style}{:width$}  {}{style:#}",
                    Text(who),
                    Text::brief(&text, LONGEST_ROW)
                )?;
            }
            Row::Marked(style, text) => writeln!(out, "{style}>>>>  {}{style:#}", Text(text))?,
            Row::Remark(text) => writeln!(out, "{NOTABLE}>>>>  {}{NOTABLE:#}", Text(text))?,
        }
    }

    writeln!(out)?;
    outcome.what_if.iter().try_for_each(|comparison| comparison.write(out))?;
    for invariant in outcome.violations.iter().map(|found| found.invariant).collect::<BTreeSet<_>>() {
        writeln!(out, "{invariant}: {}", invariant.claim())?;
    }
    if let Some(first) = outcome
        .first_divergence
        .as_ref()
        .filter(|_| !scenario.script.transcripts.is_empty() && outcome.what_if.is_none())
    {
        let place = first.line.map_or(String::new(), |line| format!(" at line {line}"));
        let text = format!("{}{}", first.message, Citation("recorded at", &first.seen));
        writeln!(out, "{BAD}first divergence{place}{BAD:#}: {}", Text(text))?;
    }
    outcome.likely_cause.iter().try_for_each(|cause| writeln!(out, "likely cause: {}", Text(cause)))?;
    for unseen in outcome.live.iter().flat_map(|live| &live.not_checked) {
        let place = unseen.line.map_or(String::new(), |line| format!(" at line {line}"));
        writeln!(out, "{NOTABLE}not checked{place}{NOTABLE:#}: {}", Text(&unseen.message))?;
    }
    for difference in outcome.live.iter().flat_map(|live| &live.model_differences) {
        writeln!(out, "{NOTABLE}unlike our model{NOTABLE:#}: {}", Text(difference))?;
    }
    let (style, verdict) = match (outcome.ok(), &outcome.what_if) {
        (true, _) => (GOOD, "ok"),
        (false, Some(_)) if outcome.mismatches.is_empty() && outcome.failure.is_none() => (BAD, "with the change"),
        (false, _) => (BAD, "FAILED"),
    };
    writeln!(out, "{style}{verdict}{style:#}: {}; trace {:016x}", Text(outcome.summary()), outcome.trace_hash)?;
    writeln!(out, "repeat with: {}", Text(&outcome.repeat))
}

pub(super) fn rows(outcome: &Outcome, record: &Record) -> Vec<Row> {
    let scenario = &outcome.replay.scenario;
    let view = if outcome.live.is_some() { View::Outside } else { View::Inside };
    let mut narrator = Narrator::new(&record.names, &scenario.script, view);
    let unmet_row = |unmet: &crate::replay::Mismatch, fails: bool| {
        let (style, word) = if fails { (BAD, "MISMATCH") } else { (NOTABLE, "DIFFERS") };
        let place = unmet.line.map_or(String::new(), |line| format!(" at line {line}"));
        Row::Marked(style, format!("{word}{place}: {}", unmet.message))
    };
    // After a change of steps, the comparison says how the story differs.
    let differences = if scenario.changed.is_some() { &[][..] } else { &outcome.differences };
    let unmet: Vec<_> =
        outcome.mismatches.iter().map(|it| (it, true)).chain(differences.iter().map(|it| (it, false))).collect();
    let aside = |who: &str, text: String| Some(Sentence { who: who.to_owned(), text, style: FAINT });

    let mut rows = Vec::new();
    let (mut line, mut at) = (None, Duration::ZERO);
    let mut wind_down = None;
    let mut was_told = false;
    for item in &record.story {
        let lanes = match item {
            StoryItem::Step { step, .. } => lanes_of_step(step),
            StoryItem::Event(entry) => lanes_of_entry(entry),
            _ => (Lane::World, None),
        };
        let sentence = match item {
            StoryItem::Step { offset, step } => {
                line = Some(scenario.source.line(*offset));
                narrator.step(step)
            }
            StoryItem::Event(entry) => {
                at = entry.at;
                narrator.entry(entry)
            }
            StoryItem::Skipped { step, why } => aside("skipped", format!("{step}: {why}")),
            StoryItem::Race { offset } => {
                line = Some(scenario.source.line(*offset));
                aside("race", "begins: its steps and the engine's tasks take turns".to_owned())
            }
            StoryItem::RaceOver { .. } if view == View::Outside => aside("race", "is over".to_owned()),
            StoryItem::RaceOver { schedule } => aside("race", format!("is over; schedule = {}", inline(schedule))),
            StoryItem::WindDown => {
                (line, wind_down) =
                    (None, aside("end", "faults stop, open reviews are declined, calls finish".to_owned()));
                None
            }
            StoryItem::Violation(index) => {
                if let Some(Row::Told { violates, .. }) = rows.last_mut() {
                    *violates = was_told;
                }
                rows.extend(outcome.violations.get(*index).map(violation_row));
                None
            }
            StoryItem::Excuse(index) => {
                let (_, excuse) = &record.excuses[*index];
                rows.push(Row::Remark(format!("EXCUSED from {}: {excuse}", excuse.invariant)));
                continue;
            }
            StoryItem::Warning(index) => {
                let (offset, text) = &record.warnings[*index];
                rows.push(Row::Remark(format!("WARNING at line {}: {text}", scenario.source.line(*offset))));
                continue;
            }
            StoryItem::Mismatch(index) => {
                rows.extend(
                    unmet.get(*index).filter(|_| scenario.changed.is_none()).map(|(it, fails)| unmet_row(it, *fails)),
                );
                None
            }
        };
        // The wind-down is mentioned only if it has anything to do.
        was_told = sentence.is_some();
        let ending = wind_down.take_if(|_| was_told).map(|sentence| (sentence, (Lane::World, None)));
        for (sentence, lanes) in ending.into_iter().chain(sentence.map(|sentence| (sentence, lanes))) {
            rows.push(Row::Told { line: line.take(), at, sentence, lanes, violates: false });
        }
    }
    // These belong to no event of our engine's run.
    rows.extend(outcome.violations.iter().filter(|found| found.recording_only).map(violation_row));
    let at_the_end = unmet.iter().filter(|(unmet, _)| unmet.line.is_none() || scenario.changed.is_some());
    rows.extend(at_the_end.map(|(unmet, fails)| unmet_row(unmet, *fails)));
    rows.extend(outcome.failure.iter().map(|failure| Row::Marked(BAD, format!("FAILURE: {failure}"))));
    rows
}

fn violation_row(found: &Violation) -> Row {
    let (style, expected) = if found.expected { (NOTABLE, " (expected)") } else { (BAD, "") };
    let whose = if found.recording_only { ", by the recording" } else { "" };
    let evidence = match found.evidence {
        Some(Evidence::Observed) => Citation("observed at", &found.seen).to_string(),
        Some(Evidence::Modelled) => " (modelled: no recorded line confirms it)".to_owned(),
        None => String::new(),
    };
    let (invariant, message) = (found.invariant, &found.message);
    Row::Marked(style, format!("VIOLATION{expected} of {invariant}{whose}: {message}{evidence}"))
}

impl Outcome {
    /// What was found, in one line.
    pub fn summary(&self) -> String {
        if let Some(why) = self.skipped() {
            return why.to_owned();
        }
        let mut parts = vec![count(self.prompts as u64, "prompt")];
        if self.seeds_tried > 1 {
            parts.push(count(self.seeds_tried, "seed"));
        }
        for (expected, lead) in [(true, "violates as expected"), (false, "violates")] {
            let found = self.violations.iter().filter(|found| found.expected == expected);
            let names: BTreeSet<_> = found.map(|found| (found.invariant, found.evidence)).collect();
            let name = |(invariant, evidence): &(_, Option<Evidence>)| {
                format!("{invariant}{}", evidence.map_or(String::new(), |evidence| format!(" ({evidence})")))
            };
            if !names.is_empty() {
                parts.push(format!("{lead} {}", names.iter().map(name).collect::<Vec<_>>().join(", ")));
            }
        }
        for (unmet, noun) in [(&self.mismatches, "mismatch"), (&self.differences, "difference")] {
            parts.extend((!unmet.is_empty()).then(|| count(unmet.len() as u64, noun)));
        }
        let excuses = self.excuses_under_other_seeds.iter().map(|group| group.count).sum::<u64>();
        for (number, noun, suffix) in [
            (self.excuses.len() as u64, "excuse", ""),
            (excuses, "excuse", " under other seeds"),
            (self.warnings.len() as u64, "warning", ""),
        ] {
            parts.extend((number > 0).then(|| count(number, noun) + suffix));
        }
        if let Some(live) = &self.live {
            parts.extend((!live.not_checked.is_empty()).then(|| format!("{} not checked", live.not_checked.len())));
            parts.extend((!live.model_differences.is_empty()).then(|| "unlike our model".to_owned()));
        }
        parts.extend(self.failure.clone());
        parts.join("; ")
    }
}
