//! A scenario that is being written by a program, with the comments that its reader needs.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};

use super::{Content, FORMAT, Located, Script, Step};
use crate::helpers::Text;

/// Displays as a scenario file.
pub(crate) struct Draft {
    pub(crate) script: Script,
    /// The comment at the top, line by line.
    pub(crate) preface: Vec<String>,
    /// By step.
    notes: BTreeMap<usize, String>,
    /// The steps that follow a blank line.
    paragraphs: BTreeSet<usize>,
}

impl Default for Draft {
    fn default() -> Self {
        let script = Script { format: FORMAT, ..Script::default() };
        Self { script, preface: Vec::new(), notes: BTreeMap::new(), paragraphs: BTreeSet::new() }
    }
}

impl Draft {
    pub(crate) fn push(&mut self, step: Step) {
        self.script.steps.push(Located::made(step));
    }

    pub(crate) fn push_noted(&mut self, step: Step, note: impl Into<String>) {
        self.note(self.script.steps.len(), note);
        self.push(step);
    }

    /// Puts a comment on the line of a step.
    pub(crate) fn note(&mut self, step: usize, note: impl Into<String>) {
        self.notes.insert(step, note.into());
    }

    /// Adds to the comment on the latest step.
    pub(crate) fn note_last(&mut self, note: &str) {
        let known = self.notes.entry(self.script.steps.len().saturating_sub(1)).or_default();
        *known += if known.is_empty() { "" } else { "; " };
        *known += note;
    }

    /// Leaves a blank line before the next step.
    pub(crate) fn paragraph(&mut self) {
        self.paragraphs.insert(self.script.steps.len());
    }
}

impl Display for Draft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.preface.iter().try_for_each(|line| writeln!(f, "# {}", Text(line)))?;
        self.script.write_head(f)?;
        writeln!(f, "\nsteps = [")?;
        for (index, step) in self.script.steps.iter().enumerate() {
            let gap = if index > 0 && self.paragraphs.contains(&index) { "\n" } else { "" };
            f.write_str(gap)?;
            step.write_listed(f)?;
            self.notes.get(&index).iter().try_for_each(|note| write!(f, " # {}", Text(note)))?;
            writeln!(f)?;
        }
        writeln!(f, "]")
    }
}

impl Content {
    /// Exactly these bytes, as text for as long as they are UTF-8.
    pub(crate) fn of(path: Option<String>, bytes: &[u8]) -> Self {
        let text = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        Self { path, text: text.to_owned(), bytes: bytes[text.len()..].to_vec(), mode: None }
    }
}
