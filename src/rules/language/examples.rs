//! A rule's `match` and `not_match` examples. They see only the rules of their own call.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::functions::Value;
use crate::rules::executables::Executables;
use crate::rules::rule::Position;
use crate::rules::{Directories, RuleError, caseless, program};

/// A command that its rule must match, or must not.
pub(super) struct Example {
    argv: Vec<String>,
    must_match: bool,
}

impl Example {
    pub(super) fn new(value: Value<'_>, must_match: bool) -> Result<Self, String> {
        let argv = match value {
            Value::String(text) => match shlex::split(&text) {
                None => Err("example string has invalid shell syntax".to_owned()),
                Some(argv) if argv.is_empty() => Err("example cannot be an empty string".to_owned()),
                Some(argv) => Ok(argv),
            },
            Value::List(words) if words.is_empty() => Err("example cannot be an empty list".to_owned()),
            Value::List(words) => words.into_iter().map(|word| word.word("example tokens must be strings")).collect(),
            other => Err(other.unwanted("example must be a string or list of strings")),
        };
        argv.map(|argv| Self { argv, must_match }).map_err(|cause| format!("invalid example: {cause}"))
    }

    /// What to say if it turns out wrong.
    pub(super) fn complaint(&self) -> String {
        let command = shlex::try_join(self.argv.iter().map(String::as_str)).unwrap_or_else(|_| self.argv.join(" "));
        if self.must_match {
            format!("expected every example to match at least one rule, but the pattern does not match `{command}`")
        } else {
            format!("expected example to not match rule, but the pattern matches `{command}` and any longer command")
        }
    }
}

pub(super) enum ExampleResult {
    Right,
    Wrong,
    /// It matches by basename, if `host_executable` entries let it.
    DependsOnPath,
}

/// A call's pattern as sets, so that many examples against many alternatives stay cheap.
pub(super) struct Pattern<'a> {
    positions: Vec<BTreeSet<Cow<'a, str>>>,
    canonical: bool,
}

impl<'a> Pattern<'a> {
    pub(super) fn new(positions: &'a [Position], canonical: bool) -> Self {
        let set = |position: &'a Position| position.words().iter().map(|word| key(word, canonical)).collect();
        Self { positions: positions.iter().map(set).collect(), canonical }
    }

    pub(super) fn judge(&self, example: &Example) -> ExampleResult {
        let accepts = |place: usize, word: &str| self.positions[place].contains(&*key(word, self.canonical));
        let arguments_match =
            (1..self.positions.len()).all(|place| example.argv.get(place).is_some_and(|word| accepts(place, word)));
        let matches = arguments_match && accepts(0, &example.argv[0]);
        let by_basename =
            || program::basename(&program::normalize(example.argv[0].as_ref())).is_some_and(|name| accepts(0, name));
        if arguments_match && !matches && by_basename() {
            ExampleResult::DependsOnPath
        } else if matches == example.must_match {
            ExampleResult::Right
        } else {
            ExampleResult::Wrong
        }
    }
}

fn key(word: &str, canonical: bool) -> Cow<'_, str> {
    if canonical { caseless::fold(word) } else { word.into() }
}

/// An example that matches by basename alone, kept until the `host_executable` entries of all files so far are known.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::rules) struct PathExample {
    program: String,
    canonical: bool,
    must_match: bool,
    complaint: String,
    line: u32,
}

impl PathExample {
    pub(super) fn new(mut example: Example, canonical: bool, line: u32) -> Self {
        let complaint = example.complaint();
        Self { program: example.argv.swap_remove(0), canonical, must_match: example.must_match, complaint, line }
    }

    pub(in crate::rules) fn check(
        &self,
        file: &Path,
        executables: &Executables,
        directories: Option<Directories<'_>>,
    ) -> Result<(), RuleError> {
        let path = match directories {
            Some(directories) => directories.resolve(&self.program),
            None => program::normalize(self.program.as_ref()),
        };
        let basename = program::basename(&path).unwrap_or_default();
        let matches = Executables::admit([executables].into_iter(), &path, basename, self.canonical);
        let undecided = !matches && path.is_relative();
        if matches == self.must_match || undecided {
            return Ok(());
        }
        let cause = if matches { "a path matches by its basename" } else { "host_executable does not list that path" };
        Err(RuleError::new(file, format_args!("{}: {cause}", self.complaint)).on_line(self.line))
    }
}
