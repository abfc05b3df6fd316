//! Why a script was left whole.

use std::fmt;
use std::ops::Range;

use serde::Serialize;

/// The first thing in a script that kept it from being split into commands.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Obstacle {
    /// What it is.
    pub construct: Construct,
    /// Its bytes in the script. Empty if no one place is to blame.
    pub span: Range<usize>,
}

/// A kind of [`Obstacle`]. Displays as a noun phrase.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Construct {
    /// `> f`, `2>&1`, `|&`.
    Redirection,
    /// `<<E`, `<<< x`.
    Heredoc,
    /// `X=1`, `export X`, `unset X`.
    Assignment,
    /// `$X`, `${X}`, `$((1))`.
    Expansion,
    /// `$(a)`, backticks, `<(a)`.
    Substitution,
    /// `( a )`.
    Subshell,
    /// `if`, loops, `case`, `!`, `[ ]`, `{ }`, functions.
    ControlFlow,
    /// `a &`.
    Background,
    /// `# note`.
    Comment,
    /// An unquoted `*`, `?`, brace, bracket, `~`, `^` or `#`, or a leading `=`.
    SpecialCharacter,
    /// A backslash, `$'x'`, or pieces of a word that do not join simply.
    Quoting,
    /// A program's name that is not one bare word.
    ProgramName,
    /// A carriage return or another blank that shells and parsers read differently.
    Whitespace,
    /// The script does not parse.
    SyntaxError,
    /// The script has no command.
    Empty,
    /// The script is past a limit of size or nesting.
    OverLimit,
    /// The script is for PowerShell, which is never split.
    PowerShell,
}

impl Construct {
    pub(in crate::command) fn at(self, span: Range<usize>) -> Obstacle {
        Obstacle { construct: self, span }
    }
}

impl fmt::Display for Construct {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Redirection => "a redirection",
            Self::Heredoc => "a heredoc or here-string",
            Self::Assignment => "a variable assignment",
            Self::Expansion => "a variable or other expansion",
            Self::Substitution => "a command substitution",
            Self::Subshell => "a subshell",
            Self::ControlFlow => "control flow",
            Self::Background => "a background job",
            Self::Comment => "a comment",
            Self::SpecialCharacter => "an unquoted character that a shell may expand",
            Self::Quoting => "an escape or unusual quoting",
            Self::ProgramName => "a program name that is not one bare word",
            Self::Whitespace => "whitespace that shells read differently",
            Self::SyntaxError => "a syntax error",
            Self::Empty => "no command",
            Self::OverLimit => "more text or nesting than the limits allow",
            Self::PowerShell => "PowerShell syntax",
        })
    }
}
