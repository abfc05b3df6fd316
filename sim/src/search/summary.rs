//! A search's result, for a person.

use std::fmt::{self, Write};

use crate::helpers::style::{BAD, FAINT, GOOD, NOTABLE, count};
use crate::helpers::{Text, shell};
use crate::scenario::Net;
use crate::scenario::semantics::describe_semantics;
use crate::search::live::LiveExploration;
use crate::search::{Confirmed, Coverage, Exploration, Failure, HELD_IN_THE_MODEL};

impl Exploration {
    /// What was searched, how often each invariant was exercised, and what was found. It holds ANSI styles.
    pub fn summary(&self) -> String {
        let mut text = String::new();
        self.write(&mut text).expect("a string takes any text");
        text
    }

    fn write(&self, out: &mut String) -> fmt::Result {
        match (&self.scenario, self.bounds) {
            (Some(name), Some(bounds)) => {
                let (faults, preemptions) = (count(bounds.faults, "fault"), count(bounds.preemptions, "preemption"));
                write!(out, "{}, with at most {preemptions} and {faults} (a cancel or crash is one)", Text(name))?;
            }
            _ => {
                let ranges: Vec<_> =
                    self.seeds.iter().map(|range| format!("{} to {}", range.first, range.last)).collect();
                write!(out, "seeds {}", if ranges.is_empty() { "none".to_owned() } else { ranges.join(", ") })?;
            }
        }
        if self.net != Net::Direct {
            write!(out, "; on {}", self.net)?;
        }
        if let Some(policy) = &self.policy {
            write!(out, "; from{}", Text(&policy.flags))?;
        }
        match &self.live {
            Some(live) => writeln!(out, "; live on {}", Text(&live.target))?,
            None => writeln!(out, "; semantics {}", describe_semantics(self.semantics))?,
        }
        let [runs, steps, events] =
            [(self.runs, "run"), (self.steps, "step"), (self.events, "event")].map(|(n, noun)| count(n, noun));
        match &self.live {
            Some(live) => writeln!(out, "{runs} ({} cut short), {steps}, {events}", live.stories_cut_short)?,
            None => {
                writeln!(out, "{runs} ({} run twice), {steps}, {events}; digest {:016x}", self.rechecked, self.digest)?
            }
        }
        if let Some(outcomes) = self.outcomes {
            let covered = self.covered.map_or(0, |covered| covered.total());
            let (outcomes, covered) = (count(outcomes.count, "different outcome"), count(covered, "branch"));
            writeln!(out, "{outcomes}; {covered} covered by an equivalent run")?;
        }
        writeln!(out)?;

        self.write_claims(out)?;
        for found in &self.violations {
            self.write_failure(out, &found.invariant.to_string(), &found.evidence)?;
        }
        self.failures.iter().try_for_each(|failure| self.write_failure(out, "failure", failure))?;
        for difference in &self.differences {
            writeln!(out, "\n{NOTABLE}difference{NOTABLE:#}: {}", Text(difference))?;
        }
        self.live.iter().try_for_each(|live| write_model_differences(out, live))?;

        let stopped = if self.interrupted { "interrupted" } else { "stopped" };
        let reach = match self.unvisited {
            Some(0) => "complete within these bounds".to_owned(),
            Some(left) => {
                format!("{stopped} after {runs}, with {} not entered: nothing is proved", count(left, "branch"))
            }
            None if !self.complete => format!("{stopped} after {runs}"),
            None => runs,
        };
        let (style, verdict) = if self.ok() { (GOOD, "nothing found") } else { (BAD, "FAILED") };
        writeln!(out, "\n{style}{verdict}{style:#}: {reach}")
    }

    fn write_claims(&self, out: &mut String) -> fmt::Result {
        let mut notes = Vec::new();
        writeln!(out, "{:30}{:>10}{:>10}{:>12}", "invariant", "abstained", "excused", "exercised")?;
        for Coverage { name, exercised, abstained, excused } in &self.invariants {
            let violations = self.violations.iter().filter(|found| found.invariant == *name);
            let violation = violations.map(|found| found.evidence.runs).reduce(u64::saturating_add);
            let (style, status) = match (violation, self.not_modelled.get(name)) {
                (Some(runs), _) => (BAD, format!("VIOLATED in {}", count(runs, "run"))),
                _ if self.live.as_ref().is_some_and(|live| live.not_observable.contains(name)) => {
                    (FAINT, "not observable".to_owned())
                }
                _ if *exercised == 0 => (NOTABLE, "NEVER EXERCISED".to_owned()),
                (None, Some(how)) => {
                    notes.push(("not modelled", format!("{name}: {how}")));
                    (NOTABLE, HELD_IN_THE_MODEL.to_owned())
                }
                (None, None) => (GOOD, "held".to_owned()),
            };
            writeln!(out, "{name:30}{abstained:>10}{excused:>10}{exercised:>12}  {style}{status}{style:#}")?;
        }
        for group in &self.excuses {
            let seed = if self.bounds.is_none() { format!(" (seed {})", group.seed) } else { String::new() };
            notes.push(("excused", format!("{group}{seed}")));
        }
        if self.evaluated_on_trust > 0 {
            let times = count(self.evaluated_on_trust, "time");
            notes.push(("taken on trust", format!("the rules that Starlark made of a file, {times}")));
        }
        if !notes.is_empty() {
            writeln!(out)?;
        }
        notes.iter().try_for_each(|(label, note)| writeln!(out, "{NOTABLE}{label}{NOTABLE:#}: {}", Text(note)))
    }

    fn write_failure(&self, out: &mut String, what: &str, failure: &Failure) -> fmt::Result {
        writeln!(out, "\n{BAD}{what}{BAD:#}: {}", Text(&failure.message))?;
        if self.bounds.is_none() {
            let novelty = if failure.in_model == Some(false) { "; our model does not have this fault" } else { "" };
            writeln!(out, "  from seed {}{novelty}", failure.seed)?;
        }
        let Some(path) = &failure.scenario else { return writeln!(out, "  no scenario was written") };
        let (path, steps) = (path.to_string_lossy(), count(failure.steps as u64, "step"));
        let caveat = match (failure.reproduces, failure.confirmed) {
            (false, _) => " (which did NOT show it again)".to_owned(),
            (true, Some(Confirmed { seen, of })) => format!(" (seen again in {seen} of {of} runs)"),
            (true, None) => String::new(),
        };
        let target = self.live.as_ref().map(|live| live.target.flag()).unwrap_or_default();
        writeln!(out, "  in {steps}{caveat}: permitsim replay {}{}", Text(shell::quote(&path)), Text(target))
    }
}

fn write_model_differences(out: &mut String, live: &LiveExploration) -> fmt::Result {
    const MOST_SHOWN: usize = 5;
    let (listed, others) = (live.stories_with_listed_differences, live.stories_with_other_differences);
    writeln!(out, "\nruns that our model ends otherwise: {listed} for a known cause, and {others} for none")?;
    for story in live.model_differences.iter().filter(|story| story.difference.listed_as.is_none()).take(MOST_SHOWN) {
        writeln!(out, "  seed {}: {}", story.seed, Text::brief(&story.difference.message, 300))?;
    }
    Ok(())
}
