//! Every mistake of a rule file that does not load. Loading stops at the first, so each is blanked out in turn.

use std::ops::Range;
use std::path::Path;

use permitsim_engine::rules::{RuleError, RuleFile};

use crate::policy::evaluator;

const MOST_ERRORS: usize = 100;
/// Each of these starts a process.
const MOST_EVALUATIONS: usize = 10;
const PARAMETERS: &str = "pattern decision match not_match justification canonical_matching host protocol name paths";

struct Statement {
    first_line: u32,
    bytes: Range<usize>,
}

/// Each error, with its line in the file. `first` is what loading said.
pub(super) fn all(path: &Path, text: &str, first: RuleError) -> Vec<(Option<u32>, RuleError)> {
    // It is about the file as a whole, such as its size or its language.
    if first.line().is_none() {
        return vec![(None, first)];
    }
    let (statements, mut rest, mut errors) = (statements(text), text.to_owned(), Vec::new());
    let blank = |rest: &mut String, Statement { bytes, .. }: &Statement| {
        let blanks = text[bytes.clone()].bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' });
        rest.replace_range(bytes.clone(), &blanks.collect::<String>());
    };
    for statement in &statements {
        match RuleFile::parse_literal(path, &text[statement.bytes.clone()]) {
            Err(error) if !error.needs_starlark() && is_a_call(&text[statement.bytes.clone()]) => {
                errors.push((error.line().map(|line| line + statement.first_line - 1), error));
                blank(&mut rest, statement);
            }
            _ => {}
        }
        if errors.len() == MOST_ERRORS {
            return errors;
        }
    }
    for _ in 0..MOST_EVALUATIONS {
        let Err(error) = evaluator::evaluate(path, &rest) else { break };
        let statement = statements.iter().rfind(|statement| Some(statement.first_line) <= error.line());
        errors.push((error.line(), error));
        // Without a definition, each use of it would look like a mistake of its own.
        match statement.filter(|statement| is_a_call(&rest[statement.bytes.clone()])) {
            Some(statement) => blank(&mut rest, statement),
            None => break,
        }
    }
    if errors.is_empty() { vec![(first.line(), first)] } else { errors }
}

fn first_name(text: &str) -> &str {
    &text[..text.find(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_').unwrap_or(text.len())]
}

fn is_a_call(statement: &str) -> bool {
    let statement = statement.trim_start_matches('\u{feff}');
    !first_name(statement).is_empty() && statement[first_name(statement).len()..].starts_with('(')
}

/// Brackets may be unbalanced, so a statement is taken to start at each name in the first column.
fn statements(text: &str) -> Vec<Statement> {
    let (mut statements, mut is_in_a_string) = (vec![Statement { first_line: 1, bytes: 0..0 }], false);
    let mut start = 0;
    for (line, number) in text.split_inclusive('\n').zip(1..) {
        let name = first_name(line);
        if number > 1 && !is_in_a_string && !name.is_empty() && !PARAMETERS.split(' ').any(|it| it == name) {
            statements.push(Statement { first_line: number, bytes: start..start });
        }
        is_in_a_string ^= (line.matches("\"\"\"").count() + line.matches("'''").count()) % 2 == 1;
        start += line.len();
        statements.last_mut().expect("there is a first").bytes.end = start;
    }
    statements
}
