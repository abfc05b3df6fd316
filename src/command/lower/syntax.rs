//! tree-sitter-bash, with a bound on its work, and the literal words of its trees.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::ops::ControlFlow;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use tree_sitter::{Language, LogType, Node, ParseOptions, ParseState, Parser, Tree, TreeCursor};

use super::{Construct, MAX_SCRIPT_BYTES, Obstacle};

/// What a node means to us.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum NodeKind {
    /// A node that only holds commands and the operators between them.
    Sequence,
    /// `&&`, `||` or `|`.
    Join,
    Semicolon,
    Command,
    CommandName,
    /// A statement, then its redirections.
    Redirected,
    Word,
    Number,
    SingleQuoted,
    DoubleQuoted,
    Concatenation,
    Opaque(Construct),
}

impl NodeKind {
    pub(super) fn of(node: Node<'_>) -> Self {
        static BY_ID: LazyLock<Vec<NodeKind>> = LazyLock::new(|| {
            let language = Language::new(tree_sitter_bash::LANGUAGE);
            let ids = (0..=u16::MAX).take(language.node_kind_count());
            ids.map(|id| NodeKind::named(language.node_kind_for_id(id).unwrap_or_default())).collect()
        });
        BY_ID.get(usize::from(node.kind_id())).copied().unwrap_or(Self::Opaque(Construct::SyntaxError))
    }

    fn named(name: &str) -> Self {
        match name {
            "program" | "list" | "pipeline" => Self::Sequence,
            "&&" | "||" | "|" => Self::Join,
            ";" => Self::Semicolon,
            "command" => Self::Command,
            "command_name" => Self::CommandName,
            "redirected_statement" => Self::Redirected,
            "word" => Self::Word,
            "number" => Self::Number,
            "raw_string" => Self::SingleQuoted,
            "string" => Self::DoubleQuoted,
            "concatenation" => Self::Concatenation,
            other => Self::Opaque(match other {
                "file_redirect" | "|&" => Construct::Redirection,
                "heredoc_redirect" | "herestring_redirect" => Construct::Heredoc,
                "variable_assignment" | "variable_assignments" | "declaration_command" | "unset_command" => {
                    Construct::Assignment
                }
                "simple_expansion" | "expansion" | "arithmetic_expansion" | "$" => Construct::Expansion,
                "command_substitution" | "process_substitution" | "``" => Construct::Substitution,
                "subshell" => Construct::Subshell,
                "&" => Construct::Background,
                "comment" => Construct::Comment,
                "brace_expression" | "==" | "=~" | "regex" => Construct::SpecialCharacter,
                "ansi_c_string" | "translated_string" => Construct::Quoting,
                ";;" => Construct::SyntaxError,
                _ => Construct::ControlFlow,
            }),
        }
    }
}

/// What the parser may still do for one command, nested scripts included.
///
/// The grammar rereads text without limit on some input, and a syntax error after a pipeline costs it time and memory
/// in the square of that pipeline's length, and each token may cost it a pass over all the heredocs so far. Counting
/// bounds these, and unlike a deadline gives the same answer on every machine.
pub(in crate::command) struct Fuel {
    bytes: Cell<usize>,
    pipes: Cell<usize>,
}

impl Fuel {
    pub(in crate::command) fn full() -> Self {
        Self { bytes: Cell::new(64 * MAX_SCRIPT_BYTES), pipes: Cell::new(2000) }
    }

    fn is_left(&self) -> bool {
        self.bytes.get() > 0 && self.pipes.get() > 0
    }
}

/// The tree of `script`, if it has no error and `fuel` lasts.
pub(super) fn parse(script: &str, fuel: &Fuel) -> Result<Tree, Obstacle> {
    const CHUNK: usize = 256;
    /// The parser reports every 100 steps, in which it cannot take more operators than this. Any others that it
    /// passed were text, such as a table in a heredoc.
    const OPERATORS_PER_REPORT: usize = 25;
    /// What those steps cost, in bytes read.
    const BYTES_PER_REPORT: usize = 512;
    /// What each heredoc so far adds to that.
    const BYTES_PER_HEREDOC: usize = 8;
    /// Longer scripts are worth the cost of [`count_recoveries`].
    const WATCHED_BYTES: usize = 8 * 1024;
    const MOST_RECOVERIES: usize = 100;
    thread_local! {
        static PARSER: RefCell<Parser> = {
            let mut parser = Parser::new();
            parser.set_language(&tree_sitter_bash::LANGUAGE.into()).expect("the grammar fits the library");
            RefCell::new(parser)
        };
    }
    let burn = |tank: &Cell<usize>, amount| tank.set(tank.get().saturating_sub(amount));
    let text = masked(script);
    let mut read = |at: usize, _| {
        burn(&fuel.bytes, CHUNK);
        let rest = text.get(at..).filter(|_| fuel.is_left()).unwrap_or_default();
        &rest[..rest.len().min(CHUNK)]
    };
    let recoveries = Arc::new(AtomicUsize::new(0));
    let (mut reached, mut heredocs) = (0, 0);
    let mut progress = |state: &ParseState| {
        let passed = script.as_bytes().get(reached..state.current_byte_offset()).unwrap_or_default();
        reached += passed.len();
        burn(&fuel.pipes, memchr::memchr_iter(b'|', passed).take(OPERATORS_PER_REPORT).count());
        heredocs += memchr::memmem::find_iter(passed, "<<").take(OPERATORS_PER_REPORT).count();
        burn(&fuel.bytes, BYTES_PER_REPORT + BYTES_PER_HEREDOC * heredocs);
        let broken = state.has_error() || recoveries.load(Relaxed) > MOST_RECOVERIES;
        if fuel.is_left() && !broken { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    let tree = PARSER.with_borrow_mut(|parser| {
        parser.set_logger((script.len() > WATCHED_BYTES).then(|| count_recoveries(Arc::clone(&recoveries))));
        let options = ParseOptions::new().progress_callback(&mut progress);
        let tree = parser.parse_with_options(&mut read, None, Some(options));
        if tree.is_none() {
            // Else the next parse would resume this one.
            parser.reset();
        }
        tree
    });
    match tree {
        _ if !fuel.is_left() => Err(Construct::OverLimit.at(0..0)),
        None => Err(Construct::SyntaxError.at(0..0)),
        Some(tree) if tree.root_node().has_error() => Err(first_error(&tree)),
        Some(tree) => Ok(tree),
    }
}

/// `script` as the parser may see it, with every byte in its place.
///
/// Looking for `{1..2}`, tree-sitter-bash 0.25.1 gives whole code points to C's `isdigit`, which reads past its table
/// and can crash the process. So a character outside ASCII in such a place becomes letters. Words are still taken from
/// `script`.
fn masked(script: &str) -> Cow<'_, [u8]> {
    let mut text = Cow::from(script.as_bytes());
    for (brace, _) in script.match_indices('{') {
        let rest = script[brace + 1..].trim_start_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
        if let Some(next) = rest.chars().next().filter(|next| !next.is_ascii()) {
            text.to_mut()[script.len() - rest.len()..][..next.len_utf8()].fill(b'x');
        }
    }
    text
}

type Logger = Box<dyn FnMut(LogType, &str) + Send>;

/// Each recovery from a syntax error copies all the earlier ones, and only the parser's log tells of them.
fn count_recoveries(count: Arc<AtomicUsize>) -> Logger {
    Box::new(move |_, message| {
        if message.starts_with("recover_to_previous") {
            count.fetch_add(1, Relaxed);
        }
    })
}

fn first_error(tree: &Tree) -> Obstacle {
    let mut cursor = tree.walk();
    while !cursor.node().is_error() && cursor.goto_first_child() {
        while !cursor.node().has_error() && cursor.goto_next_sibling() {}
    }
    Construct::SyntaxError.at(cursor.node().byte_range())
}

/// Moves to the next node in source order that is not inside this one. False at the end of the tree.
pub(super) fn step_over(cursor: &mut TreeCursor<'_>) -> bool {
    while !cursor.goto_next_sibling() {
        if !cursor.goto_parent() {
            return false;
        }
    }
    true
}

/// The one argument that the node under `cursor` spells, whatever the shell's state. Leaves the cursor where it was.
pub(super) fn literal(cursor: &mut TreeCursor<'_>, script: &str) -> Result<String, Obstacle> {
    let node = cursor.node();
    if NodeKind::of(node) != NodeKind::Concatenation {
        return piece(node, script).map(str::to_owned);
    }
    let mut joined = String::new();
    let mut end = node.start_byte();
    each_child(cursor, |cursor| {
        let part = cursor.node();
        if part.start_byte() != end {
            return Err(Construct::Whitespace.at(end..part.start_byte()));
        }
        end = part.end_byte();
        joined.push_str(piece(part, script)?);
        Ok(())
    })?;
    if joined.is_empty() || end != node.end_byte() { Err(Construct::Quoting.at(node.byte_range())) } else { Ok(joined) }
}

/// Visits the children of the node under `cursor` up to the first error, and leaves the cursor where it was.
pub(super) fn each_child<'tree>(
    cursor: &mut TreeCursor<'tree>,
    mut visit: impl FnMut(&mut TreeCursor<'tree>) -> Result<(), Obstacle>,
) -> Result<(), Obstacle> {
    if !cursor.goto_first_child() {
        return Ok(());
    }
    let mut result = visit(cursor);
    while result.is_ok() && cursor.goto_next_sibling() {
        result = visit(cursor);
    }
    cursor.goto_parent();
    result
}

/// Reads the bytes themselves, not the node's children: the grammar skips some of them.
fn piece<'a>(node: Node<'_>, script: &'a str) -> Result<&'a str, Obstacle> {
    let text = script.get(node.byte_range()).unwrap_or_default();
    let inside = |quote| text.strip_prefix(quote).and_then(|rest| rest.strip_suffix(quote)).ok_or(Construct::Quoting);
    match NodeKind::of(node) {
        NodeKind::Word | NodeKind::Number => bare(text),
        NodeKind::SingleQuoted => inside('\''),
        NodeKind::DoubleQuoted => inside('"').and_then(double_quoted),
        NodeKind::Opaque(construct) => Err(construct),
        _ => Err(Construct::SyntaxError),
    }
    .map_err(|construct| construct.at(node.byte_range()))
}

fn bare(word: &str) -> Result<&str, Construct> {
    if word.is_empty() || word.starts_with('=') {
        return Err(Construct::SpecialCharacter);
    }
    word.bytes().try_for_each(|byte| match byte {
        b'{' | b'}' | b'*' | b'?' | b'[' | b']' | b'~' | b'^' | b'#' => Err(Construct::SpecialCharacter),
        b'\\' | b'\'' | b'"' => Err(Construct::Quoting),
        b'$' => Err(Construct::Expansion),
        b'`' => Err(Construct::Substitution),
        b' ' | b'\t' | b'\n' | b'\r' => Err(Construct::Whitespace),
        b';' | b'&' | b'|' | b'<' | b'>' | b'(' | b')' => Err(Construct::SyntaxError),
        _ => Ok(()),
    })?;
    Ok(word)
}

fn double_quoted(inside: &str) -> Result<&str, Construct> {
    let bytes = inside.as_bytes();
    for (at, byte) in bytes.iter().enumerate() {
        match (byte, bytes.get(at + 1)) {
            (b'`', _) | (b'$', Some(b'(')) => return Err(Construct::Substitution),
            (b'$', _) => return Err(Construct::Expansion),
            (b'"', _) | (b'\\', None | Some(b'$' | b'`' | b'"' | b'\\' | b'\n')) => return Err(Construct::Quoting),
            _ => {}
        }
    }
    Ok(inside)
}
