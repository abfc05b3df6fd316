//! Recognizes the statements that need no evaluation: a call with literal arguments, a bare name, a bare string.

use super::lexer::Token;

/// A pattern's lists are two deep. Past this depth a value is left to Starlark.
const MAX_DEPTH: usize = 8;

pub(super) enum Value<'a> {
    Text(&'a str),
    Bool(bool),
    List(Vec<Value<'a>>),
    /// `None` or an integer, which no parameter takes.
    Unwanted,
}

pub(super) struct Argument<'a> {
    pub(super) keyword: Option<&'a str>,
    pub(super) value: Value<'a>,
}

pub(super) enum Statement<'a> {
    Call(Function, Vec<Argument<'a>>),
    /// It is valid, and does nothing.
    Idle,
    /// It would be literal, but for a name that Starlark does not define.
    UnknownName,
}

#[derive(Clone, Copy, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Function {
    PrefixRule,
    NetworkRule,
    HostExecutable,
}

/// Starlark's globals, and the keywords that can stand where a literal statement has a name.
const BUILT_IN: &[&str] = &[
    "False",
    "None",
    "True",
    "abs",
    "all",
    "any",
    "bool",
    "bytes",
    "chr",
    "dict",
    "dir",
    "enumerate",
    "fail",
    "float",
    "getattr",
    "hasattr",
    "hash",
    "int",
    "len",
    "list",
    "max",
    "min",
    "not",
    "ord",
    "pass",
    "range",
    "repr",
    "reversed",
    "sorted",
    "str",
    "tuple",
    "type",
    "zip",
];

/// The statements of a logical line, or `None` if any of them is not literal.
pub(super) fn literal_statements<'a>(tokens: &'a [Token<'a>]) -> Option<Vec<Statement<'a>>> {
    let tokens = tokens.strip_suffix(&[Token::Mark(b';')]).unwrap_or(tokens);
    let statements = tokens.split(|token| *token == Token::Mark(b';'));
    statements.map(|rest| Parser { rest, saw_unknown_name: false }.statement()).collect()
}

/// Whether this line of code may give one of the three functions' names another meaning.
pub(super) fn may_rebind_a_function(tokens: &[Token<'_>]) -> bool {
    tokens.iter().enumerate().any(|(index, token)| {
        matches!(token, Token::Name(name) if name.parse::<Function>().is_ok())
            && (tokens.get(index + 1) != Some(&Token::Mark(b'(')) || tokens[..index].ends_with(&[Token::Name("def")]))
    })
}

struct Parser<'a> {
    rest: &'a [Token<'a>],
    saw_unknown_name: bool,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, mark: u8) -> bool {
        self.rest.strip_prefix(&[Token::Mark(mark)]).map(|rest| self.rest = rest).is_some()
    }

    fn statement(mut self) -> Option<Statement<'a>> {
        let name = match self.rest.split_off_first()? {
            Token::Text(_) if self.rest.is_empty() => return Some(Statement::Idle),
            Token::Name(name) if name.parse::<Function>().is_ok() || !BUILT_IN.contains(name) => name,
            _ => return None,
        };
        let arguments = if self.eat(b'(') { Some(self.items(b')', Self::argument)?) } else { None };
        self.rest.is_empty().then(|| match (name.parse(), arguments) {
            (Ok(function), Some(arguments)) if !self.saw_unknown_name => Statement::Call(function, arguments),
            (Ok(_), None) => Statement::Idle,
            _ => Statement::UnknownName,
        })
    }

    /// Items with commas between them, up to the closing bracket.
    fn items<T>(&mut self, closer: u8, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(closer) {
            items.push(item(self)?);
            if !self.eat(b',') {
                return self.eat(closer).then_some(items);
            }
        }
        Some(items)
    }

    fn argument(&mut self) -> Option<Argument<'a>> {
        let mut keyword = None;
        if let [Token::Name(name), Token::Mark(b'='), rest @ ..] = self.rest {
            (keyword, self.rest) = (Some(*name), rest);
        }
        Some(Argument { keyword, value: self.value(0)? })
    }

    fn value(&mut self, depth: usize) -> Option<Value<'a>> {
        Some(match self.rest.split_off_first()? {
            Token::Text(text) => Value::Text(text),
            Token::Name("True") => Value::Bool(true),
            Token::Name("False") => Value::Bool(false),
            Token::Name("None") | Token::Integer => Value::Unwanted,
            Token::Name(name) if !BUILT_IN.contains(name) && name.parse::<Function>().is_err() => {
                self.saw_unknown_name = true;
                Value::Unwanted
            }
            Token::Mark(b'[') if depth < MAX_DEPTH => Value::List(self.items(b']', |list| list.value(depth + 1))?),
            _ => return None,
        })
    }
}
