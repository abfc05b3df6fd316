//! Reads files of literal calls, which is nearly all of them, without Starlark.
//!
//! It either gives the rules that Starlark would, or refuses a file that Starlark would, or says that it cannot tell.
//! It can tell for every cut of an appended line, also when more lines were appended after the cut; unless the cut is
//! just behind a backslash, which carries its string on into the next line.

use std::future;
use std::path::Path;

use strum::VariantNames;

use super::functions::{Builder, Call, Function, Value};
use super::lexer::{Lexer, SyntaxStop, Token};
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
    let stop = parser.file().err().or(parser.not_literal.map(SyntaxStop::NotLiteral));
    match stop.or(parser.undefined).or(parser.failed_call) {
        None => {
            let size = parser.builder.size();
            parser.builder.finish(text).map(|file| file.of_literal_calls(size))
        }
        Some(SyntaxStop::Invalid(offset, message)) => Err(RuleError::new(path, message).at(text, offset)),
        Some(SyntaxStop::CutShort(offset, message)) => {
            Err(RuleError::new(path, format_args!("{message}; {REPAIR}")).at(text, offset).of_kind(Kind::CutShort))
        }
        Some(SyntaxStop::NotLiteral(offset)) => {
            let message = "this is not a call with literal arguments: the rest of the language needs the `starlark` \
                           feature and its evaluator";
            Err(RuleError::new(path, message)
                .at(text, parser.not_literal.unwrap_or(offset))
                .of_kind(Kind::NeedsStarlark))
        }
    }
}

struct Parser<'a> {
    lexer: Lexer<'a>,
    builder: Builder,
    /// Where the current statement starts, and on which line.
    statement: usize,
    line: u32,
    /// How many values the current call has had.
    values: usize,
    /// The first variable or inner call. Parsing goes on past it, since it may be only the line after a torn one.
    not_literal: Option<usize>,
    undefined: Option<SyntaxStop>,
    failed_call: Option<SyntaxStop>,
}

impl<'a> Parser<'a> {
    fn file(&mut self) -> Result<(), SyntaxStop> {
        loop {
            self.lexer.skip_to_statement()?;
            let name = match self.lexer.next()? {
                Token::End => return Ok(()),
                Token::Name(name) if Function::VARIANTS.iter().any(|known| known.starts_with(name)) => name,
                _ => return Err(SyntaxStop::NotLiteral(self.lexer.start)),
            };
            self.line = self.lexer.line;
            self.statement = self.lexer.start;

            let function = name.parse();
            if let Ok(function) = function
                && self.lexer.eat(b'(')
            {
                self.call(function)?;
                continue;
            }
            match (function, self.lexer.next()?) {
                // A line torn just after the name is a statement that does nothing.
                (Ok(_), Token::LineEnd | Token::End) => {}
                (Err(_), Token::LineEnd | Token::End) => {
                    let message = format!("`{name}` is not defined");
                    self.undefined.get_or_insert(SyntaxStop::CutShort(self.statement, message.into()));
                }
                _ => return Err(SyntaxStop::NotLiteral(self.statement)),
            }
        }
    }

    /// Reads from just after the opening parenthesis to the end of the line, and runs the call.
    fn call(&mut self, function: Function) -> Result<(), SyntaxStop> {
        let mut call = Call { function, arguments: Default::default() };
        self.values = 0;
        let (mut next_place, mut bound) = (Some(0), Ok(()));
        self.items(b')', |name, value| {
            if bound.is_ok() {
                bound = bind(&mut call, &mut next_place, name, value);
            }
        })?;
        let bytes = self.statement as u32..self.lexer.end as u32;
        if !self.lexer.eat(b'\n') {
            match self.lexer.next()? {
                Token::End => {}
                token => return Err(self.unexpected(&token, "the end of the line")),
            }
        }
        if self.failed_call.is_none()
            && let Err(message) = bound.and_then(|()| self.builder.call(&mut call, self.line, bytes))
        {
            self.failed_call = Some(SyntaxStop::Invalid(self.statement, message.into()));
        }
        Ok(())
    }

    /// Reads a call's arguments or a list's elements, up to and including `closer`.
    fn items(&mut self, closer: u8, mut each: impl FnMut(Option<&'a str>, Value<'a>)) -> Result<(), SyntaxStop> {
        self.lexer.depth += 1;
        if self.lexer.depth > MAX_DEPTH {
            return Err(SyntaxStop::NotLiteral(self.lexer.end - 1));
        }
        while !self.lexer.eat(closer) {
            self.values += 1;
            if self.values > MAX_VALUES {
                return Err(SyntaxStop::NotLiteral(self.statement));
            }
            let name = if closer == b')' { self.lexer.keyword() } else { None };
            match self.lexer.plain_string() {
                Some(text) => each(name, Value::String(text.into())),
                None if self.lexer.eat(b'[') => each(name, Value::List(self.list()?)),
                None => each(name, self.other_value()?),
            }
            if self.lexer.eat(closer) {
                break;
            } else if !self.lexer.eat(b',') {
                let token = self.lexer.next()?;
                return Err(self.unexpected(&token, if closer == b')' { "`,` or `)`" } else { "`,` or `]`" }));
            }
        }
        self.lexer.depth -= 1;
        Ok(())
    }

    /// Reads from just after the opening bracket.
    fn list(&mut self) -> Result<Vec<Value<'a>>, SyntaxStop> {
        let mut elements = Vec::with_capacity(4);
        self.items(b']', |_, element| elements.push(element))?;
        Ok(elements)
    }

    /// A value that is neither a list nor a plain string.
    fn other_value(&mut self) -> Result<Value<'a>, SyntaxStop> {
        let word = match self.lexer.next()? {
            Token::String(text) => return Ok(Value::String(text)),
            Token::Name(word) => word,
            token => return Err(self.unexpected(&token, "a value")),
        };
        let is_call = self.lexer.eat(b'(');
        match word {
            "True" | "False" if !is_call => return Ok(Value::Bool(word == "True")),
            "None" if !is_call => return Ok(Value::Other("NoneType")),
            _ => self.not_literal.get_or_insert(self.lexer.start),
        };
        if is_call {
            self.items(b')', |_, _| {})?;
        }
        Ok(Value::Other("unknown"))
    }

    fn unexpected(&self, token: &Token<'_>, expected: &str) -> SyntaxStop {
        let found = match token {
            Token::End | Token::LineEnd => {
                return SyntaxStop::CutShort(self.statement, "this call is never closed".into());
            }
            Token::Name(name) => format!("`{name}`"),
            Token::String(_) => "string".to_owned(),
            Token::Symbol(symbol @ (b')' | b']')) => format!("`{}`", char::from(*symbol)),
            // An index, a call, a tuple or an assignment may start here.
            Token::Symbol(_) => return SyntaxStop::NotLiteral(self.lexer.start),
        };
        SyntaxStop::Invalid(self.lexer.start, format!("unexpected {found}, expected {expected}").into())
    }
}

/// Puts an argument in its parameter's place. `next_place` is that of a positional one, until a named one has come.
#[inline(always)]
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
