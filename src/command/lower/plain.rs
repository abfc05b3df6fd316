//! Splits a syntax tree into commands, if a shell is certain to split the text in the same places.
//!
//! The grammar was written for editors, and forgives blanks and line ends that a shell does not. So every byte is
//! accounted for here, those between nodes too.

use tree_sitter::{Tree, TreeCursor};

use super::simple::is_reserved;
use super::syntax::{NodeKind, each_child, literal, step_over};
use super::{Construct, Obstacle};
use crate::command::wrapper::is_assignment;

/// What came before a place in the script.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Preceding {
    /// The start, a `;` or the end of a line.
    Break,
    Command,
    /// An operator that needs another command.
    Join,
}

/// `tree` is that of `script`, and has no error.
pub(super) fn split(tree: &Tree, script: &str) -> Result<Vec<Vec<String>>, Obstacle> {
    let mut commands = Vec::new();
    let mut cursor = tree.walk();
    let (mut end, mut after) = (0, Preceding::Break);
    loop {
        let node = cursor.node();
        match NodeKind::of(node) {
            NodeKind::Sequence | NodeKind::Redirected if cursor.goto_first_child() => continue,
            NodeKind::Sequence => {}
            NodeKind::Opaque(construct) => return Err(construct.at(node.byte_range())),
            kind => {
                after = match (across(script, end, node.start_byte(), after)?, kind) {
                    (Preceding::Command, NodeKind::Join) => Preceding::Join,
                    (Preceding::Command, NodeKind::Semicolon) => Preceding::Break,
                    (Preceding::Break | Preceding::Join, NodeKind::Command) => {
                        let argv = command(&mut cursor, script)?;
                        // Behind a pipe `time` is a program to bash, a keyword to zsh, and after an empty line an error.
                        if argv[0] == "time" && script[..end].ends_with('|') && !script[..end].ends_with("||") {
                            return Err(Construct::ControlFlow.at(node.byte_range()));
                        }
                        commands.push(argv);
                        Preceding::Command
                    }
                    _ => return Err(Construct::SyntaxError.at(node.byte_range())),
                };
                end = node.end_byte();
            }
        }
        if !step_over(&mut cursor) {
            break;
        }
    }
    match across(script, end, script.len(), after)? {
        Preceding::Join => Err(Construct::SyntaxError.at(end..end)),
        Preceding::Break | Preceding::Command if commands.is_empty() => Err(Construct::Empty.at(0..0)),
        Preceding::Break | Preceding::Command => Ok(commands),
    }
}

/// Crosses a gap outside any command.
fn across(script: &str, start: usize, end: usize, after: Preceding) -> Result<Preceding, Obstacle> {
    match script.get(start..end) {
        Some(gap) if gap.bytes().all(|byte| matches!(byte, b' ' | b'\t' | b'\n')) => {
            Ok(if after == Preceding::Command && gap.contains('\n') { Preceding::Break } else { after })
        }
        _ => Err(Construct::Whitespace.at(start..end)),
    }
}

fn command(cursor: &mut TreeCursor<'_>, script: &str) -> Result<Vec<String>, Obstacle> {
    let whole = cursor.node().byte_range();
    let mut argv = Vec::new();
    let mut end = whole.start;
    each_child(cursor, |cursor| {
        let span = cursor.node().byte_range();
        let word = match &argv[..] {
            [] => name(cursor, script),
            words if only_times(words) => program(cursor, script),
            _ => literal(cursor, script),
        }?;
        match script.get(end..span.start) {
            Some("") if argv.is_empty() => {}
            Some("") => return Err(Construct::Quoting.at(span)),
            Some(gap) if !argv.is_empty() && parts_words(gap) => {}
            _ => return Err(Construct::Whitespace.at(end..span.start)),
        }
        argv.push(word);
        end = span.end;
        Ok(())
    })?;
    if only_times(&argv) {
        return Err(Construct::ControlFlow.at(whole));
    }
    if end == whole.end && !argv.is_empty() { Ok(argv) } else { Err(Construct::Whitespace.at(end..whole.end)) }
}

/// Whether `words` are the keyword `time` and its options. The grammar takes it for a program, but to a shell a command
/// starts after it: `time X=1 a` assigns, and `time 'X=1' a` does not.
fn only_times(words: &[String]) -> bool {
    words.first().is_some_and(|first| first == "time")
        && words.iter().all(|word| matches!(&**word, "time" | "-p" | "--"))
}

/// Whether `gap` holds only blanks, and line continuations that directly follow one.
fn parts_words(gap: &str) -> bool {
    let mut rest = gap.as_bytes();
    loop {
        rest = match rest {
            [] => return true,
            [b' ' | b'\t', b'\\', b'\n', rest @ ..] | [b' ' | b'\t', rest @ ..] => rest,
            _ => return false,
        };
    }
}

fn name(cursor: &mut TreeCursor<'_>, script: &str) -> Result<String, Obstacle> {
    let node = cursor.node();
    let blame = |construct: Construct| construct.at(node.byte_range());
    if let NodeKind::Opaque(construct) = NodeKind::of(node) {
        return Err(blame(construct));
    }
    let mut name = None;
    each_child(cursor, |cursor| {
        name = Some(program(cursor, script)?);
        if cursor.node().byte_range() == node.byte_range() { Ok(()) } else { Err(blame(Construct::ProgramName)) }
    })?;
    name.ok_or_else(|| blame(Construct::ProgramName))
}

/// The word under `cursor`, if a shell takes it for a program at the start of a command.
fn program(cursor: &mut TreeCursor<'_>, script: &str) -> Result<String, Obstacle> {
    let word = cursor.node();
    let blame = |construct: Construct| construct.at(word.byte_range());
    match literal(cursor, script)? {
        // A shell takes `%1` for a job to resume.
        name if NodeKind::of(word) != NodeKind::Word || name.starts_with('%') => Err(blame(Construct::ProgramName)),
        name if is_reserved(&name) => Err(blame(Construct::ControlFlow)),
        name if is_assignment(&name) => Err(blame(Construct::Assignment)),
        name => Ok(name),
    }
}
