//! Holds a pattern to its `match` and `not_match` examples, as far as that needs no Unicode tables and no paths.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::calls::basename;

/// Whether the examples are known to hold.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Certainty {
    Sure,
    Unsure,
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
) -> Option<Certainty> {
    let mut certainty = Certainty::Sure;
    if matching.is_empty() && not_matching.is_empty() {
        return Some(certainty);
    }
    let positions: Vec<_> = positions.iter().map(|words| Alternatives::new(words, caseless)).collect();
    for (examples, wanted) in [(matching, Matches::Yes), (not_matching, Matches::No)] {
        for example in examples {
            match matches(&positions, example) {
                Matches::Maybe => certainty = Certainty::Unsure,
                found if found != wanted => return None,
                Matches::Yes | Matches::No => {}
            }
        }
    }
    Some(certainty)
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
