//! Reads files of literal calls, which is nearly all of them, without Starlark.
//!
//! It either gives the rules that Starlark would, or refuses a file that Starlark would, or says that it cannot tell.
//! It can tell for every cut of an appended line, also when more lines were appended after the cut.

use std::future;
use std::path::Path;

use strum::VariantNames;

use super::functions::{Builder, Call, Function, Value};
use super::lexer::{Lexer, Stop, Token};
use crate::ports::{BoxFuture, RuleEvaluator};
use crate::rules::error::Kind;
use crate::rules::{RuleError, RuleFile};

/// A valid call opens three brackets at most. The rest is for torn calls that swallow the lines after them.
const MAX_DEPTH: usize = 64;
/// A call's values are held until it ends, at many times the size of their text. A larger call is left to Starlark.
const MAX_VALUES: usize = 1_000_000;
const REPAIR: &str = "if a write was cut short, run `permitsim rules repair`";

/// The evaluator for files of literal calls: see [`RuleFile::parse_literal`].
#[derive(Clone, Copy, Debug, Default)]
pub struct LiteralEvaluator;

impl RuleEvaluator for LiteralEvaluator {
    fn evaluate<'a>(&'a self, path: &'a Path, text: &'a str) -> BoxFuture<'a, Result<RuleFile, RuleError>> {
        Box::pin(future::ready(parse(path, text)))
    }
}

pub(in crate::rules) fn parse(path: &Path, text: &str) -> Result<RuleFile, RuleError> {
    let mut parser = Parser {
        text,
        lexer: Lexer::new(text),
        builder: Builder::new(path, text)?,
        statement: 0,
        line: 1,
        values: 0,
        not_literal: None,
        undefined: None,
        failed_call: None,
    };
    // Starlark parses the whole file, then resolves its names, then runs it. Errors count in that order.
    let stop = parser.file().err().or(parser.not_literal.map(Stop::NotLiteral));
    match stop.or(parser.undefined).or(parser.failed_call) {
        None => parser.builder.finish(text),
        Some(Stop::Invalid(offset, message)) => Err(RuleError::new(path, message).at(text, offset)),
        Some(Stop::CutShort(offset, message)) => {
            Err(RuleError::new(path, format_args!("{message}; {REPAIR}")).at(text, offset).of_kind(Kind::CutShort))
        }
        Some(Stop::NotLiteral(offset)) => {
            let message = "this is not a call with literal arguments: the rest of the language needs the `starlark` \
                           feature and its evaluator";
            Err(RuleError::new(path, message)
                .at(text, parser.not_literal.unwrap_or(offset))
                .of_kind(Kind::NeedsStarlark))
        }
    }
}

struct Parser<'a> {
    text: &'a str,
    lexer: Lexer<'a>,
    builder: Builder,
    /// Where the current statement starts, and on which line.
    statement: usize,
    line: u32,
    /// How many values the current call has had.
    values: usize,
    /// The first variable or inner call. Parsing goes on past it, since it may be only the line after a torn one.
    not_literal: Option<usize>,
    undefined: Option<Stop>,
    failed_call: Option<Stop>,
}

impl<'a> Parser<'a> {
    fn file(&mut self) -> Result<(), Stop> {
        loop {
            self.lexer.skip_to_statement()?;
            let name = match self.lexer.next()? {
                Token::End => return Ok(()),
                Token::Name(name) if Function::VARIANTS.iter().any(|known| known.starts_with(name)) => name,
                _ => return Err(Stop::NotLiteral(self.lexer.start)),
            };
            let passed = &self.text.as_bytes()[self.statement..self.lexer.start];
            self.line += memchr::memchr_iter(b'\n', passed).count() as u32;
            self.statement = self.lexer.start;

            match (name.parse(), self.lexer.next()?) {
                (Ok(function), Token::Symbol(b'(')) => self.call(function)?,
                // A line torn just after the name is a statement that does nothing.
                (Ok(_), Token::LineEnd | Token::End) => {}
                (Err(_), Token::LineEnd | Token::End) => {
                    let message = format!("`{name}` is not defined");
                    self.undefined.get_or_insert(Stop::CutShort(self.statement, message.into()));
                }
                _ => return Err(Stop::NotLiteral(self.statement)),
            }
        }
    }

    /// Reads from just after the opening parenthesis to the end of the line, and runs the call.
    fn call(&mut self, function: Function) -> Result<(), Stop> {
        let mut call = Call { function, arguments: Default::default() };
        self.values = 0;
        let (mut next_place, mut bound) = (Some(0), Ok(()));
        self.items(b')', &mut |name, value| {
            if bound.is_ok() {
                bound = bind(&mut call, &mut next_place, name, value);
            }
        })?;
        let bytes = self.statement as u32..self.lexer.end as u32;
        match self.lexer.next()? {
            Token::LineEnd | Token::End => {}
            token => return Err(self.unexpected(&token, "the end of the line")),
        }
        if self.failed_call.is_none()
            && let Err(message) = bound.and_then(|()| self.builder.call(call, self.line, bytes))
        {
            self.failed_call = Some(Stop::Invalid(self.statement, message.into()));
        }
        Ok(())
    }

    /// Reads a call's arguments or a list's elements, up to and including `closer`.
    fn items(&mut self, closer: u8, each: &mut dyn FnMut(Option<&'a str>, Value<'a>)) -> Result<(), Stop> {
        self.lexer.depth += 1;
        if self.lexer.depth > MAX_DEPTH {
            return Err(Stop::NotLiteral(self.lexer.start));
        }
        loop {
            let (mut name, mut token) = (None, self.lexer.next()?);
            if token == Token::Symbol(closer) {
                break;
            }
            self.values += 1;
            if self.values > MAX_VALUES {
                return Err(Stop::NotLiteral(self.statement));
            }
            let (value, after) = loop {
                let start = self.lexer.start;
                match token {
                    Token::String(text) => break (Value::String(text), self.lexer.next()?),
                    Token::Symbol(b'[') => {
                        let mut elements = Vec::new();
                        self.items(b']', &mut |_, element| elements.push(element))?;
                        break (Value::List(elements), self.lexer.next()?);
                    }
                    Token::Name(word) => match self.lexer.next()? {
                        Token::Symbol(b'=') if closer == b')' && name.is_none() => name = Some(word),
                        after => break self.named_value(word, start, after)?,
                    },
                    _ => return Err(self.unexpected(&token, "a value")),
                }
                token = self.lexer.next()?;
            };
            each(name, value);
            match after {
                Token::Symbol(b',') => {}
                Token::Symbol(symbol) if symbol == closer => break,
                _ => return Err(self.unexpected(&after, if closer == b')' { "`,` or `)`" } else { "`,` or `]`" })),
            }
        }
        self.lexer.depth -= 1;
        Ok(())
    }

    /// The value that starts with the name `word`, and the token after that value.
    fn named_value(&mut self, word: &str, start: usize, after: Token<'a>) -> Result<(Value<'a>, Token<'a>), Stop> {
        let is_call = after == Token::Symbol(b'(');
        match word {
            "True" | "False" if !is_call => return Ok((Value::Bool(word == "True"), after)),
            "None" if !is_call => return Ok((Value::Other("NoneType"), after)),
            _ => self.not_literal.get_or_insert(start),
        };
        if is_call {
            self.items(b')', &mut |_, _| {})?;
        }
        Ok((Value::Other("unknown"), if is_call { self.lexer.next()? } else { after }))
    }

    fn unexpected(&self, token: &Token<'_>, expected: &str) -> Stop {
        let found = match token {
            Token::End | Token::LineEnd => {
                return Stop::CutShort(self.statement, "this call is never closed".into());
            }
            Token::Name(name) => format!("`{name}`"),
            Token::String(_) => "string".to_owned(),
            Token::Symbol(symbol @ (b')' | b']')) => format!("`{}`", char::from(*symbol)),
            // An index, a call, a tuple or an assignment may start here.
            Token::Symbol(_) => return Stop::NotLiteral(self.lexer.start),
        };
        Stop::Invalid(self.lexer.start, format!("unexpected {found}, expected {expected}").into())
    }
}

/// Puts an argument in its parameter's place. `next_place` is that of a positional one, until a named one has come.
fn bind<'a>(
    call: &mut Call<'a>,
    next_place: &mut Option<usize>,
    name: Option<&str>,
    value: Value<'a>,
) -> Result<(), String> {
    let (function, parameters) = (call.function, call.function.parameters());
    let place = match (name, next_place.take()) {
        (Some(name), _) => parameters
            .iter()
            .position(|parameter| *parameter == name)
            .ok_or_else(|| format!("{function} has no parameter `{name}`; it takes {}", parameters.join(", ")))?,
        (None, Some(place)) if place < parameters.len() => {
            *next_place = Some(place + 1);
            place
        }
        (None, Some(_)) => return Err(format!("{function} takes at most {} arguments", parameters.len())),
        (None, None) => return Err("an argument without a name cannot follow a named one".to_owned()),
    };
    match call.arguments[place].replace(value) {
        Some(_) => Err(format!("`{}` is given twice", parameters[place])),
        None => Ok(()),
    }
}
