//! History files: JSON Lines, judged as a stream. docs/histories.md describes the format.

mod lines;
mod names;
mod reader;
mod writer;

use std::hash::Hasher;
use std::io::BufRead;

use serde::{Deserialize, Serialize};
pub use writer::HistoryWriter;

use crate::checker::Finding;
use crate::history::Evaluated;
use crate::read::Semantics;
use crate::{ExcusedCase, Invariant, Report, Status, Verdict, Violation};

/// The newest format that this build reads, and the one that it writes.
const FORMAT: u64 = 1;
const HEADER: &str = r#"a history starts with a line like {"format": 1, "engine": "my-engine 1.2"}"#;

/// Why a history cannot be judged. Displays as `line N: what is wrong; what to do`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
#[non_exhaustive]
pub struct HistoryError {
    /// Counted from 1.
    pub line: u64,
    /// What is wrong, and what to do. It may quote the history.
    pub message: String,
}

#[derive(Serialize, Deserialize)]
struct Header {
    format: u64,
    #[serde(default)]
    engine: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    semantics: Option<Semantics>,
}

/// Judges a history. Its memory follows what is still open and in force, and not the history's length.
///
/// Rules that need Starlark count as not shown, unless the history gives them as `evaluated`.
pub fn verify(history: impl BufRead) -> Result<Report, HistoryError> {
    Verifier::default().verify(history)
}

/// How to judge a history.
pub struct Verifier<'a> {
    /// What Starlark makes of a rule file that the history has not evaluated itself.
    pub evaluate: &'a dyn Fn(&str) -> Option<Evaluated>,
    /// What has ended is forgotten after this many events, or after more if much is still open. With 0, that is done
    /// after every one. No finding depends on it.
    pub forgets_after: usize,
}

impl Default for Verifier<'_> {
    fn default() -> Self {
        Self { evaluate: &|_| None, forgets_after: 4096 }
    }
}

impl Verifier<'_> {
    /// As [`verify`] does.
    pub fn verify(&self, history: impl BufRead) -> Result<Report, HistoryError> {
        let mut lines = lines::Lines::new(history);
        let header = lines.next()?.ok_or_else(|| format!("the file is empty; {HEADER}")).and_then(header);
        let Header { engine, semantics, .. } = header.map_err(|message| lines.error(message))?;
        let mut reader = reader::Reader::new(semantics, self.evaluate);
        let (mut events, mut until_forgetting) = (0, self.forgets_after);
        let mut listed = Listed::default();
        while let Some(line) = lines.next()? {
            reader.read(line).map_err(|message| lines.error(message))?;
            reader.findings.drain(..).for_each(|finding| listed.add(finding, lines.number));
            events += 1;
            until_forgetting = until_forgetting.checked_sub(1).unwrap_or_else(|| {
                let kept = reader.forget();
                if self.forgets_after == 0 { 0 } else { self.forgets_after.max(2 * kept) }
            });
        }
        let mut checker = reader.checker;
        checker.finish();
        let verdicts = Invariant::ALL.iter().zip(checker.counts()).map(|(name, counts)| {
            let status = match counts.exercised {
                _ if listed.violations_of[*name as usize] > 0 => Status::Violated,
                _ if !checker.can_observe(*name) => Status::NotObservable,
                0 => Status::NotExercised,
                _ => Status::Held,
            };
            Verdict { name: *name, status, counts }
        });
        Ok(Report {
            engine,
            semantics,
            events,
            digest: lines.digest.finish(),
            ended: checker.has_ended(),
            evaluated_on_trust: checker.evaluated_on_trust(),
            invariants: verdicts.collect(),
            violations_not_listed: (listed.violations_of.iter().sum::<usize>() - listed.violations.len()) as u64,
            violations: listed.violations,
            excuses: listed.excuses,
        })
    }
}

fn header(line: lines::Line) -> Result<Header, String> {
    match line.get("format").map(serde_json::Value::as_u64) {
        Some(Some(FORMAT)) => Header::deserialize(line).map_err(|error| format!("{error}; {HEADER}")),
        Some(Some(newer)) if newer > FORMAT => {
            Err(format!("format {newer} is newer than this checker, which reads format {FORMAT}; upgrade it"))
        }
        Some(_) => Err(format!("`format` is not the whole number {FORMAT}; {HEADER}")),
        None => Err(format!("there is no header; {HEADER}")),
    }
}

#[derive(Default)]
struct Listed {
    violations: Vec<Violation>,
    excuses: Vec<ExcusedCase>,
    violations_of: [usize; Invariant::ALL.len()],
    excuses_of: [usize; Invariant::ALL.len()],
}

impl Listed {
    fn add(&mut self, finding: Finding, line: u64) {
        let has_room = |count: &mut usize| {
            *count += 1;
            *count <= Report::MOST_LISTED
        };
        match finding {
            Finding::Violation(invariant, message) => {
                let has_room = has_room(&mut self.violations_of[invariant as usize]);
                self.violations.extend(has_room.then_some(Violation { invariant, message, line }));
            }
            Finding::Excuse(excuse) => {
                let has_room = has_room(&mut self.excuses_of[excuse.invariant as usize]);
                self.excuses.extend(has_room.then_some(ExcusedCase { excuse, line }));
            }
        }
    }
}
