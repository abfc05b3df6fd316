//! Reads a rule file without running it. It calls a file sound or unparsable only when it is sure.
//!
//! Time and memory are linear in the file, up to the limits on how many rules a file may define.

mod calls;
mod examples;
mod lexer;
mod syntax;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use self::calls::Definition;
use self::examples::OpenExamples;
use self::lexer::{Lexer, Margin, Stop, Token};
use self::syntax::Statement;
use super::rule::prefix_rules;
use super::{Executable, Rule};

// Each alternative in a first position copies the rest of its pattern, so a small file can define a great deal. Past
// these limits, which are those of a rule file, calls are left to an evaluator.
const MAX_FILE: usize = 64 << 20;
const MAX_RULES: usize = 1_000_000;
const MAX_WORDS: usize = 8_000_000;
const MAX_TEXT: usize = 128 << 20;

/// Whether a rule file loads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Health {
    /// It holds only valid calls with literal arguments.
    Sound,
    /// It takes Starlark to tell.
    Program,
    /// Starlark would refuse it.
    Unparsable,
    /// It is not UTF-8.
    Unreadable,
}

/// What a rule file says.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RuleText {
    /// Whether it loads.
    pub health: Health,
    /// Its rules, in order. Unless it is sound, these are only those of its intact literal calls: in a program, the
    /// top-level ones; in a damaged file, those above the damage, and from there on each that has a line to itself.
    pub rules: Vec<Rule>,
    /// Those of its prefix rules, by rule, as far as any has one.
    pub justifications: Vec<Option<String>>,
    /// Its `host_executable` entries, in order. They are all there only if it is sound.
    pub executables: Vec<Executable>,
    /// Whether it has more than literal calls and one damaged line, so that Starlark may find further rules in it.
    pub has_code: bool,
    pub(crate) size: Size,
}

/// How much of a file's limits some calls take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Size {
    bytes: usize,
    rules: usize,
    words: usize,
    text: usize,
}

impl Size {
    /// Both together, if one file may hold that much.
    pub(crate) fn plus(self, other: Self) -> Option<Self> {
        let add = |one: usize, other: usize, limit: usize| one.checked_add(other).filter(|sum| *sum <= limit);
        Some(Self {
            bytes: add(self.bytes, other.bytes, MAX_FILE)?,
            rules: add(self.rules, other.rules, MAX_RULES)?,
            words: add(self.words, other.words, MAX_WORDS)?,
            text: add(self.text, other.text, MAX_TEXT)?,
        })
    }
}

/// Reads the bytes of a rule file.
pub fn read_rules(bytes: &[u8]) -> RuleText {
    let text = str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed);
    let mut reader = Reader { unsure: bytes.len() > MAX_FILE, ..Reader::default() };
    // A CR at the very end is damage, but it spoils no call: the next line that is added completes it.
    let intact = text.strip_suffix('\r').filter(|intact| !intact.ends_with('\\')).unwrap_or(&text);
    let mut health = reader.file(intact);
    if intact.len() < text.len() {
        health = health.max(Reader::default().file(&text));
    }
    RuleText {
        size: Size { bytes: bytes.len(), rules: reader.rules.len(), words: reader.words, text: reader.text },
        health: if matches!(text, Cow::Owned(_)) { Health::Unreadable } else { health },
        rules: reader.rules,
        justifications: reader.justifications,
        executables: reader.executables,
        has_code: health == Health::Program || reader.code_lines > 1,
    }
}

/// What a logical line turned out to be.
#[derive(Clone, Copy, PartialEq)]
enum Line {
    Literal,
    /// It is not literal.
    Code,
    InvalidCall,
    UnknownName,
}

/// The start of a line that may be damaged, and how much had been read above it.
#[derive(Clone, Copy)]
struct Damage {
    at: usize,
    rules: usize,
}

#[derive(Default)]
struct Reader {
    rules: Vec<Rule>,
    justifications: Vec<Option<String>>,
    executables: Vec<Executable>,
    words: usize,
    text: usize,
    examples: OpenExamples,
    /// Whether the file is past a limit.
    unsure: bool,
    /// In a damaged file: at least this many lines are neither blank nor literal calls.
    code_lines: usize,
}

impl Reader {
    fn file(&mut self, text: &str) -> Health {
        let (mut lexer, mut tokens) = (Lexer::new(text), Vec::new());
        let (mut invalid_call, mut unknown_name, mut bad_syntax) = (None, None, None);
        let (mut has_code, mut may_rebind, mut read_all) = (false, false, true);
        let mut previous = Line::Literal;
        loop {
            let margin = lexer.line(&mut tokens);
            let here = Damage { at: lexer.line_start, rules: self.rules.len() };
            previous = match margin {
                Ok(None) => break,
                Ok(Some(Margin::Flush)) => self.line(&tokens),
                Ok(Some(Margin::Indented)) if previous == Line::Code => Line::Code,
                Ok(Some(Margin::Indented)) | Err(Stop::Refused) => {
                    bad_syntax = Some(here);
                    break;
                }
                Err(Stop::Unsure) => {
                    read_all = false;
                    break;
                }
            };
            match previous {
                Line::Literal => {}
                Line::Code => (has_code, may_rebind) = (true, may_rebind || syntax::may_rebind_a_function(&tokens)),
                Line::InvalidCall => invalid_call = invalid_call.or(Some(here)),
                Line::UnknownName => unknown_name = unknown_name.or(Some(here)),
            }
        }
        // Code may define any name, and so may the lines that were not read.
        let unknown_name = unknown_name.filter(|_| read_all && !has_code);
        let invalid_call = invalid_call.filter(|_| read_all && !may_rebind);
        if let Some(damage) = [unknown_name, invalid_call, bad_syntax].into_iter().flatten().min_by_key(|d| d.at) {
            self.go_back_to(damage);
            self.code_lines = usize::from(has_code);
            self.intact_lines(&text[damage.at..]);
            return Health::Unparsable;
        }
        if may_rebind {
            *self = Self::default();
        }
        let is_literal = !has_code && read_all && !self.unsure && !self.examples.is_unsure;
        match self.examples.hold_under(&self.executables).filter(|_| is_literal) {
            Some(true) => Health::Sound,
            Some(false) => Health::Unparsable,
            None => Health::Program,
        }
    }

    fn go_back_to(&mut self, damage: Damage) {
        self.rules.truncate(damage.rules);
        self.justifications.truncate(damage.rules);
    }

    /// Takes each line that is a valid call by itself.
    fn intact_lines(&mut self, text: &str) {
        let mut tokens = Vec::new();
        for line in text.lines() {
            let is_literal = match Lexer::new(line.trim_matches(['\0', '\u{feff}'])).line(&mut tokens) {
                Ok(Some(Margin::Flush)) => self.line(&tokens) == Line::Literal,
                Ok(None) => true,
                Ok(Some(Margin::Indented)) | Err(_) => false,
            };
            self.code_lines += usize::from(!is_literal);
        }
    }

    /// Takes the valid calls of a logical line, up to the first statement that fails.
    fn line(&mut self, tokens: &[Token<'_>]) -> Line {
        let Some(statements) = syntax::literal_statements(tokens) else { return Line::Code };
        for statement in statements {
            match statement {
                Statement::Idle => {}
                Statement::UnknownName => return Line::UnknownName,
                Statement::Call(function, arguments) => match calls::definition(function, arguments) {
                    Some(definition) => self.define(definition),
                    None => return Line::InvalidCall,
                },
            }
        }
        Line::Literal
    }

    fn define(&mut self, definition: Definition) {
        match definition {
            Definition::HostExecutable(entry) => self.executables.push(entry),
            Definition::Network(rule) => {
                if self.make_room(1, 0, 0) {
                    self.rules.push(rule);
                }
            }
            Definition::Prefix { positions, caseless, decision, justification, examples } => {
                self.examples.append(examples);
                let (programs, rest) = (&positions[0], positions[1..].iter().flatten());
                let copied =
                    rest.clone().map(String::len).sum::<usize>() + justification.as_ref().map_or(0, String::len);
                let text = programs.iter().fold(0_usize, |sum, word| sum.saturating_add(word.len() + copied));
                if self.make_room(programs.len(), programs.len().saturating_mul(1 + rest.count()), text) {
                    let first = self.rules.len();
                    prefix_rules(positions, caseless, decision, &mut self.rules);
                    if justification.is_some() {
                        self.justifications.resize(first, None);
                        self.justifications.resize(self.rules.len(), justification);
                    }
                }
            }
        }
    }

    /// Counts this much more against the limits, if it fits.
    fn make_room(&mut self, rules: usize, words: usize, text: usize) -> bool {
        let fits =
            rules <= MAX_RULES - self.rules.len() && words <= MAX_WORDS - self.words && text <= MAX_TEXT - self.text;
        if fits {
            self.words += words;
            self.text += text;
        }
        self.unsure |= !fits;
        fits
    }
}
