//! The rules themselves, once their file has been evaluated.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, iter, slice};

use serde::{Deserialize, Serialize};

use super::caseless;
use crate::network::{Host, Protocol};

/// What a rule says. The order is that of strictness: of several matches, the greatest decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Decision {
    /// Go ahead without asking.
    Allow,
    /// Ask a reviewer.
    Prompt,
    /// Ask the user, and no other reviewer. Only managed rules can say this.
    PromptUser,
    /// Refuse.
    Forbidden,
}

impl Decision {
    /// Whether this is anything but [`Decision::Allow`].
    pub fn restricts(self) -> bool {
        self != Self::Allow
    }
}

/// The call that made a rule. Displays as `PATH:LINE`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    /// Stored once for the whole file, which puts it back when it is deserialized.
    #[serde(skip, default = "no_path")]
    pub(super) path: Arc<Path>,
    pub(super) line: u32,
    pub(super) bytes: Range<u32>,
}

fn no_path() -> Arc<Path> {
    Path::new("").into()
}

impl Source {
    /// The rule file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The line on which the call starts, from 1.
    pub fn line(&self) -> u32 {
        self.line
    }

    /// Where the call stands in the file's text. It is empty for a managed rule.
    pub fn bytes(&self) -> Range<usize> {
        self.bytes.start as usize..self.bytes.end as usize
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.path.display(), self.line)
    }
}

/// Nearly all words are short, and this type keeps those without an allocation.
pub(super) type Word = compact_str::CompactString;

/// The words that may stand at one position of a pattern.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) enum Position {
    One(Word),
    AnyOf(Box<[Word]>),
}

impl Position {
    /// A list of one is the same position as its only word.
    pub(super) fn any_of(words: Vec<Word>) -> Self {
        match <[_; 1]>::try_from(words) {
            Ok([word]) => Self::One(word),
            Err(words) => Self::AnyOf(words.into()),
        }
    }

    pub(super) fn words(&self) -> &[Word] {
        match self {
            Self::One(word) => slice::from_ref(word),
            Self::AnyOf(words) => words,
        }
    }
}

/// The words that one position of a pattern accepts, in the order written.
#[derive(Clone, Debug)]
pub struct Alternatives<'a>(slice::Iter<'a, Word>);

impl<'a> Iterator for Alternatives<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        self.0.next().map(Word::as_str)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl ExactSizeIterator for Alternatives<'_> {}

/// A decision for every command that starts with a pattern.
///
/// Alternatives for the program make one rule each, so the first position holds one word.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PrefixRule {
    pub(super) program: Word,
    pub(super) arguments: Arc<[Position]>,
    pub(super) decision: Decision,
    pub(super) canonical: bool,
    pub(super) justification: Option<Arc<str>>,
    pub(super) source: Option<Source>,
}

impl PrefixRule {
    /// One rule for each program that `pattern` names, from no file and with words compared exactly.
    pub(super) fn for_each_program(
        pattern: Vec<Position>,
        decision: Decision,
        justification: Option<Arc<str>>,
    ) -> impl Iterator<Item = Self> {
        let (mut positions, mut rules) = (pattern.into_iter(), Vec::new());
        if let Some(programs) = positions.next() {
            let (program, arguments) = (Word::default(), positions.collect());
            let rule = Self { program, arguments, decision, canonical: false, justification, source: None };
            rule.add_for_each(programs, &mut rules);
        }
        rules.into_iter()
    }

    /// Adds this rule to `rules` once for each of `programs`, which takes the place of its own.
    #[inline]
    pub(super) fn add_for_each(self, programs: Position, rules: &mut Vec<Self>) {
        match programs {
            Position::One(program) => rules.push(Self { program, ..self }),
            Position::AnyOf(programs) => {
                rules.extend(programs.into_iter().map(|program| Self { program, ..self.clone() }))
            }
        }
    }

    /// The first word of the pattern.
    pub fn program(&self) -> &str {
        &self.program
    }

    /// Each position's alternatives, the program's included.
    pub fn pattern(&self) -> impl Iterator<Item = Alternatives<'_>> + Clone {
        iter::once(slice::from_ref(&self.program))
            .chain(self.arguments.iter().map(Position::words))
            .map(|words| Alternatives(words.iter()))
    }

    /// What the rule says.
    pub fn decision(&self) -> Decision {
        self.decision
    }

    /// Its author's reason.
    pub fn justification(&self) -> Option<&str> {
        self.justification.as_deref()
    }

    /// Whether words are compared by Unicode canonical caseless equality (`canonical_matching=True`).
    pub fn is_canonical(&self) -> bool {
        self.canonical
    }

    /// Its file and line. A managed rule may have none, and an amendment has none until it is loaded again.
    pub fn source(&self) -> Option<&Source> {
        self.source.as_ref()
    }

    /// How many of `argv`'s leading words the pattern accepts. The rule matches if that is all of its positions.
    pub fn accepted_words<S: AsRef<str>>(&self, argv: impl IntoIterator<Item = S>) -> usize {
        let same = |written: &str, given: &str| written == given || self.canonical && caseless::equal(written, given);
        self.pattern()
            .zip(argv)
            .take_while(|(position, given)| position.clone().any(|written| same(written, given.as_ref())))
            .count()
    }

    pub(super) fn positions(&self) -> usize {
        1 + self.arguments.len()
    }
}

/// A decision for one host and protocol.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NetworkRule {
    pub(super) host: Host,
    pub(super) written_host: Box<str>,
    pub(super) protocol: Protocol,
    pub(super) decision: Decision,
    pub(super) justification: Option<Arc<str>>,
    pub(super) source: Option<Source>,
}

impl NetworkRule {
    /// The host, in normal form.
    pub fn host(&self) -> &Host {
        &self.host
    }

    /// The host as the file spells it, perhaps with a port that has no effect.
    pub fn written_host(&self) -> &str {
        &self.written_host
    }

    /// The protocol.
    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    /// What the rule says. A file's `deny` is [`Decision::Forbidden`].
    pub fn decision(&self) -> Decision {
        self.decision
    }

    /// Its author's reason.
    pub fn justification(&self) -> Option<&str> {
        self.justification.as_deref()
    }

    /// Its file and line. An amendment has none until it is loaded again.
    pub fn source(&self) -> Option<&Source> {
        self.source.as_ref()
    }
}

/// The only paths at which a program matches the rules for its bare name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostExecutable {
    pub(super) name: Box<str>,
    pub(super) paths: Vec<String>,
    pub(super) source: Source,
}

impl HostExecutable {
    /// The bare name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The absolute paths, normalized.
    pub fn paths(&self) -> &[String] {
        &self.paths
    }

    /// Its file and line.
    pub fn source(&self) -> &Source {
        &self.source
    }
}
