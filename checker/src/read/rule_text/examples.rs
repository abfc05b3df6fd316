//! Holds a pattern to its `match` and `not_match` examples, as far as that needs no Unicode tables and no other file.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::calls::basename;
use crate::read::Executable;
use crate::shape;

/// What is still open about examples of which none is surely wrong.
#[derive(Default)]
pub(super) struct OpenExamples {
    pub(super) is_unsure: bool,
    /// The programs that match by their basename if no `host_executable` entry excludes them, and whether they must.
    by_path: Vec<(String, bool)>,
}

impl OpenExamples {
    pub(super) fn append(&mut self, mut other: Self) {
        self.is_unsure |= other.is_unsure;
        self.by_path.append(&mut other.by_path);
    }

    /// Whether those that name a path hold, given the entries of their own file. `None` if another file has a say.
    pub(super) fn hold_under(&self, executables: &[Executable]) -> Option<bool> {
        let latest: BTreeMap<_, _> = executables.iter().map(|entry| (entry.name.as_str(), &entry.paths)).collect();
        let fold = |path: &String| shape::fold(Path::new(path));
        let listed: BTreeSet<_> = latest.values().flat_map(|paths| paths.iter().map(fold)).collect();
        self.by_path.iter().try_fold(true, |all, (program, must_match)| {
            latest.get(basename(program)?)?;
            Some(all && listed.contains(&fold(program)) == *must_match)
        })
    }
}

/// Ordered so that `min` is "and", and `max` is "or".
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Matches {
    No,
    Maybe,
    Yes,
}

/// Gives `None` if an example is surely wrong.
pub(super) fn check_examples(
    positions: &[Vec<String>],
    caseless: bool,
    matching: &[Vec<Cow<'_, str>>],
    not_matching: &[Vec<Cow<'_, str>>],
) -> Option<OpenExamples> {
    let mut open = OpenExamples::default();
    if matching.is_empty() && not_matching.is_empty() {
        return Some(open);
    }
    let positions: Vec<_> = positions.iter().map(|words| Alternatives::new(words, caseless)).collect();
    for (examples, wanted) in [(matching, Matches::Yes), (not_matching, Matches::No)] {
        for example in examples {
            match matches(&positions, example) {
                Matches::Maybe if !caseless && example[0].starts_with('/') => {
                    open.by_path.push((example[0].to_string(), wanted == Matches::Yes));
                }
                Matches::Maybe => open.is_unsure = true,
                found if found != wanted => return None,
                Matches::Yes | Matches::No => {}
            }
        }
    }
    Some(open)
}

fn matches(positions: &[Alternatives<'_>], example: &[Cow<'_, str>]) -> Matches {
    if example.len() < positions.len() {
        return Matches::No;
    }
    let words = positions.iter().zip(example).enumerate();
    let found = words.map(|(index, (position, word))| match index {
        0 => position.has(word).max(position.has_basename_of(word)),
        _ => position.has(word),
    });
    found.min().unwrap_or(Matches::No)
}

/// The words of one position.
struct Alternatives<'a> {
    words: BTreeSet<Cow<'a, str>>,
    caseless: bool,
    all_ascii: bool,
}

impl<'a> Alternatives<'a> {
    fn new(words: &'a [String], caseless: bool) -> Self {
        let all_ascii = words.iter().all(|word| word.is_ascii());
        Self { words: words.iter().map(|word| fold(word, caseless)).collect(), caseless, all_ascii }
    }

    fn has(&self, word: &str) -> Matches {
        if self.words.contains(&*fold(word, self.caseless)) {
            Matches::Yes
        } else if self.caseless && !(self.all_ascii && word.is_ascii()) {
            Matches::Maybe
        } else {
            Matches::No
        }
    }

    /// Never `Yes`: that depends on the working directory, the home and the `host_executable` entries.
    fn has_basename_of(&self, program: &str) -> Matches {
        match basename(program) {
            None | Some("~") => Matches::Maybe,
            Some(name) => self.has(name).min(Matches::Maybe),
        }
    }
}

fn fold(word: &str, caseless: bool) -> Cow<'_, str> {
    if caseless { word.to_ascii_lowercase().into() } else { word.into() }
}
