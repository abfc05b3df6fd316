//! An audit for people and for CI: the page, JUnit's XML, and a summary for the terminal.

use std::fmt::{self, Write};

use askama::Template;
use indicatif::HumanCount;
use strum::VariantArray;

use super::merged::{Layer, Proof};
use super::report::{Audit, Claim, Status};
use super::results::PlantedBug;
use crate::helpers::Text;
use crate::helpers::style::{BAD, GOOD, NOTABLE, count};
use crate::scenario::Op;
use crate::scenario::semantics::describe_semantics;
use crate::simulator::coverage::{Case, FaultKind};
use permitsim_checker::Invariant;

pub(crate) const FILES: [&str; 3] = ["audit.json", "junit.xml", "index.html"];

#[derive(Template)]
#[template(path = "audit.html")]
struct Page<'a> {
    audit: &'a Audit,
}

#[derive(Template)]
#[template(path = "junit.xml")]
struct Junit<'a> {
    audit: &'a Audit,
}

impl Audit {
    /// The contents of [`FILES`].
    pub(crate) fn files(&self) -> anyhow::Result<[String; 3]> {
        Ok([
            serde_json::to_string_pretty(self)? + "\n",
            Junit { audit: self }.render()?,
            Page { audit: self }.render()?,
        ])
    }

    /// It holds ANSI styles.
    pub(crate) fn summary(&self) -> Result<String, fmt::Error> {
        let mut out = format!(
            "source {}; semantics {}\n",
            Text::brief(&self.merged.source_hash, 64),
            describe_semantics(self.merged.semantics)
        );
        for (layer, extent) in &self.extents {
            writeln!(out, "{layer:14}{}", extent.as_deref().unwrap_or("not run"))?;
        }
        writeln!(out, "\n{:30}{:>12}", "invariant", "exercised")?;
        for Claim { name, exercised, status, .. } in &self.invariants {
            let style = if *status == Status::Held { GOOD } else { BAD };
            writeln!(out, "{name:30}{:>12}  {style}{status}{style:#}", number(exercised))?;
        }
        writeln!(out)?;
        for problem in &self.merged.problems {
            writeln!(out, "{BAD}problem{BAD:#} in {}: {}", Text(&problem.source), Text::brief(&problem.message, 400))?;
        }
        self.caveats().iter().try_for_each(|caveat| writeln!(out, "{NOTABLE}{}{NOTABLE:#}", Text(caveat)))?;
        let (style, word) = if self.ok { (GOOD, "PASSED") } else { (BAD, "FAILED") };
        writeln!(out, "{style}{word}{style:#}: {}", self.verdict)?;
        Ok(out)
    }

    fn bugs_of(&self, invariant: Option<&Invariant>) -> Vec<&PlantedBug> {
        self.merged.planted_bugs.iter().filter(|bug| bug.invariant.as_ref() == invariant).collect()
    }

    fn proofs_of(&self, invariant: &Invariant) -> Vec<(usize, &Proof)> {
        self.merged.proofs.iter().enumerate().filter(|(_, proof)| proof.invariants.contains(invariant)).collect()
    }

    /// For a claim that has no planted bug in the results.
    fn why_no_bugs(&self) -> &'static str {
        if self.merged.planted_bugs.is_empty() { "not run" } else { "none among those run" }
    }

    fn has_violations(&self) -> bool {
        self.invariants.iter().any(|claim| claim.status == Status::Violated)
    }

    fn failing_claims(&self) -> usize {
        self.invariants.iter().filter(|claim| claim.status != Status::Held).count()
    }
}

fn caught(bugs: &[&PlantedBug]) -> usize {
    bugs.iter().filter(|bug| bug.caught).count()
}

fn number(count: &u64) -> String {
    HumanCount(*count).to_string()
}

/// What it sees, and what it cannot.
fn describe_layer(name: &str) -> &'static str {
    match name.parse() {
        Ok(Layer::Scenarios) => "Stories that somebody wrote or recorded. They miss whatever nobody thought of.",
        Ok(Layer::Search) => "Random stories, orders and faults. It samples, so it can miss.",
        Ok(Layer::Turmoil) => {
            "The same through the real proxy on a simulated network, judged by what the host received."
        }
        Ok(Layer::Exhaustive) => "Every order and fault of a few short stories, and nothing past its bounds.",
        Ok(Layer::Loom) => "Every order of threads in small races. It sees no disk and no clock.",
        Ok(Layer::Fuzz) => "Generated text and bytes, for the parsers and the engine.",
        Err(_) => "Mistakes made on purpose, to see whether the checks notice.",
    }
}

fn describe_case(case: &Case) -> &'static str {
    match case {
        Case::Owner => "The owner: the request whose answer was to be saved",
        Case::Waiter => "A waiter for the same answer",
        Case::LaterRequest => "A later request in the same session",
        Case::OtherSession => "A request in another session",
        Case::Restart => "A request after a restart",
        Case::PowerLoss => "A request after a power loss",
        Case::DoubtfulRuleLoaded => {
            "A later session loaded the rule of a commit in doubt, and allowed a request unasked"
        }
        Case::CommandRanOnce => "A command whose rule was not saved ran once, on the user's answer",
    }
}

fn describe_fate(fate: &FaultKind) -> &'static str {
    match fate {
        FaultKind::Made => "All calls",
        FaultKind::Eio => "I/O error",
        FaultKind::Enospc => "Disk full",
        FaultKind::Eacces => "Not permitted",
        FaultKind::Eisdir => "Is a directory",
        FaultKind::ShortWrite => "Short write",
        FaultKind::FailedAfterwards => "Done, yet fails",
        FaultKind::Delayed => "Slow",
        FaultKind::LockHeld => "Lock held",
        FaultKind::Crash => "Crash after",
        FaultKind::PowerLoss => "Power loss after",
    }
}

fn describe_op(op: &Op) -> String {
    if *op == Op::Lookup { "name lookup".to_owned() } else { op.to_string() }
}
