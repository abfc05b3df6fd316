//! An audit in brief, for the terminal.

use std::fmt::{self, Write};

use super::merge::Counterexample;
use super::pages::{measured, number};
use super::report::{Audit, EngineReport, Headline};
use crate::helpers::Text;
use crate::helpers::style::{BAD, GOOD, NOTABLE};

/// For each claim. The page has them all.
const MOST_VIOLATIONS: usize = 3;
/// In characters.
const LONGEST_MESSAGE: usize = 600;

impl Audit {
    /// It holds ANSI styles.
    pub(crate) fn summary(&self) -> Result<String, fmt::Error> {
        let mut out = format!("source {}", Text::brief(&self.merged.source_hash, 64));
        self.engines[0]
            .engine
            .semantics
            .iter()
            .try_for_each(|semantics| write!(out, "; semantics {}", Text(semantics)))?;
        writeln!(out)?;
        for target in self.merged.live.iter().map(|runs| &runs.target) {
            writeln!(out, "target {}, SHA-256 {}", Text(target), Text::brief(&target.sha256, 64))?;
        }
        for (layer, extent) in self.shown_extents() {
            writeln!(out, "{layer:14}{}", extent.unwrap_or("not run"))?;
        }
        for report in &self.engines {
            writeln!(out, "\nclaims about {}", Text(&report.engine))?;
            write_claims(&mut out, report)?;
        }
        writeln!(out)?;
        for claim in &self.invariants {
            for found in claim.violations.iter().take(MOST_VIOLATIONS) {
                write_counterexample(&mut out, &format!("violation of {}", claim.name), found)?;
            }
            if let more @ 1.. = claim.violations.len().saturating_sub(MOST_VIOLATIONS) {
                writeln!(out, "  and {more} more in the report")?;
            }
        }
        self.merged.problems.list.iter().try_for_each(|problem| write_counterexample(&mut out, "problem", problem))?;
        self.blind_round.iter().try_for_each(|round| writeln!(out, "{round}"))?;
        for note in self.why_incomplete.iter().chain(&self.caveats()) {
            writeln!(out, "{NOTABLE}{}{NOTABLE:#}", Text(note))?;
        }
        let style = match self.headline() {
            Headline::Passed => GOOD,
            Headline::Incomplete => NOTABLE,
            Headline::Failed => BAD,
        };
        writeln!(out, "{style}{}{style:#}: {}", self.headline().to_string().to_uppercase(), Text(&self.verdict))?;
        Ok(out)
    }
}

fn write_claims(out: &mut String, report: &EngineReport) -> fmt::Result {
    writeln!(out, "{:30}{:>12}{:>8}{:>11}{:>9}", "invariant", "exercised", "floor", "abstained", "excused")?;
    for claim in &report.invariants {
        let style = match (report.fails(claim), claim.is_plainly_held()) {
            (true, _) => BAD,
            (false, true) => GOOD,
            (false, false) => NOTABLE,
        };
        let [exercised, floor] = [&claim.counts.exercised, &claim.floor].map(number);
        let [abstained, excused] = [&claim.counts.abstained, &claim.counts.excused].map(measured);
        write!(
            out,
            "{:30}{exercised:>12}{floor:>8}{abstained:>11}{excused:>9}  {style}{}{style:#}",
            claim.name,
            claim.label()
        )?;
        writeln!(out, "{}", if claim.is_held_on_own_account() { " (on the engine's own account)" } else { "" })?;
    }
    for excuses in &report.excuses {
        writeln!(out, "{NOTABLE}excused{NOTABLE:#}: {}", Text::brief(&excuses.to_string(), LONGEST_MESSAGE))?;
    }
    Ok(())
}

fn write_counterexample(out: &mut String, what: &str, found: &Counterexample) -> fmt::Result {
    let place = found.in_history.as_ref().map_or(found.source.clone(), ToString::to_string);
    writeln!(out, "{BAD}{what}{BAD:#} in {}: {}", Text(place), Text::brief(&found.message, LONGEST_MESSAGE))?;
    found.command.iter().try_for_each(|command| writeln!(out, "  repeat with: {}", Text(command)))
}
