//! Whether a recording confirms a violation, or only our model of Codex finds it.
//!
//! An imported scenario expects only what its transcripts show, and each expectation cites the lines. A violation in
//! the replay is observed if the fact that makes it one has such an expectation, and the run agreed with the recording
//! up to there. That reaches further than [`super::recorded`], where the replay knows what the disk held.

use std::fmt;

use serde::Serialize;

use crate::scenario::{Expect, Name, Script, Step, names};
use permitsim_checker::Invariant;

/// What a violation in an imported scenario rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Evidence {
    /// Recorded lines show it happen.
    Observed,
    /// It follows from the recorded inputs in our model, and no line confirms it.
    Modelled,
}

/// The lines that the expectation at this offset cites.
pub(crate) fn cited_at(script: &Script, offset: usize) -> Vec<String> {
    match script.steps.get(script.steps.partition_point(|step| step.offset < offset)) {
        Some(step) if step.offset == offset => expectation(step).map(|expect| expect.seen.clone()).unwrap_or_default(),
        _ => Vec::new(),
    }
}

/// The request that a violation at the step with this offset is about. One answer can let several through, and then each
/// message starts with its own.
pub(crate) fn request_at<'a>(script: &'a Script, offset: usize, message: &str) -> Option<&'a Name> {
    let place = script.steps.partition_point(|step| step.offset < offset);
    let (step, first_word) = (script.steps.get(place)?, message.split(' ').next()?);
    let mut made = script.steps[..=place].iter().rev().filter_map(|step| step.new_request());
    made.find(|name| &*name.value == first_word).or(step.new_request()).or(step.request())
}

/// The lines that confirm a violation at the step with this offset, if any do. The run first diverged at `agreed_until`.
pub(crate) fn confirming(
    script: &Script,
    (invariant, message): (Invariant, &str),
    offset: usize,
    agreed_until: usize,
) -> Vec<String> {
    let from = script.steps.partition_point(|step| step.offset < offset);
    let Some((step, later)) = script.steps[from..].split_first() else { return Vec::new() };
    let mut agreed = later.iter().take_while(|step| step.offset < agreed_until).map(|step| expectation(step));
    let found = match invariant {
        _ if script.guessed_rules && invariant != Invariant::NoAllowAfterFailedCommit => None,
        // Each of these is broken by an allow.
        Invariant::NoAllowAfterFailedCommit
        | Invariant::AllowHasConsent
        | Invariant::DenyIsFinal
        | Invariant::ForbiddenNeverRuns => request_at(script, offset, message)
            .and_then(|request| agreed.flatten().find(|expect| names(&expect.allowed).contains(request))),
        // Broken by a start, with the warning that rules were dropped.
        Invariant::CrashNeverLoosens if matches!(step.value, Step::Start(_)) => {
            agreed.next().flatten().filter(|expect| expect.warnings.as_ref().is_some_and(|all| !all.is_empty()))
        }
        // The others are about the disk, the memory or requests with no prompt, none of which a transcript shows.
        _ => None,
    };
    found.map(|expect| expect.seen.clone()).unwrap_or_default()
}

fn expectation(step: &Step) -> Option<&Expect> {
    if let Step::Expect(expect) = step { Some(expect) } else { None }
}

/// Displays as ` (LEAD a.jsonl:1, a.jsonl:2)`, or not at all if there are no lines.
pub(crate) struct Citation<'a>(pub(crate) &'a str, pub(crate) &'a [String]);

impl fmt::Display for Citation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.1.is_empty() { Ok(()) } else { write!(f, " ({} {})", self.0, self.1.join(", ")) }
    }
}
