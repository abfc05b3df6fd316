//! The tokens of literal calls, read as the `starlark` crate reads them, oddities included.

use std::borrow::Cow;

pub(super) const TAB: &str = "tabs are not allowed outside strings and comments: replace them with spaces";
const BOM: &str = "the file has a byte order mark (BOM): save it as UTF-8 without one, or run `permitsim rules repair`";
const NUL: &str = "NUL bytes: run `permitsim rules repair` if a write was cut short, or save UTF-16 again as UTF-8";
pub(super) const CR: &str = "a line ends in a carriage return (CR) alone: save the file with LF or CRLF line ends";
const UNFINISHED: &str = "unfinished string literal";
const ESCAPE: &str = r"invalid string escape sequence: write \\ for a backslash";

/// What is wrong and its cure, if `rest` starts with a character that an editor or a crash puts into a file.
pub(super) fn stray(rest: &str) -> Option<&'static str> {
    match rest.chars().next()? {
        '\0' => Some(NUL),
        '\r' if !rest.starts_with("\r\n") => Some(CR),
        '\u{feff}' => Some(BOM),
        '\u{a0}' => Some("a no-break space (U+00A0): replace it with an ordinary space"),
        '“' | '”' | '‘' | '’' => Some("a curly quote: replace it with a straight one"),
        _ => None,
    }
}

/// Why reading ended early, and at which byte.
pub(super) enum Stop {
    /// Starlark refuses this too.
    Invalid(usize, Cow<'static, str>),
    /// The same, because something ends too early.
    CutShort(usize, Cow<'static, str>),
    /// Only Starlark can tell.
    NotLiteral(usize),
}

#[derive(PartialEq)]
pub(super) enum Token<'a> {
    Name(&'a str),
    String(Cow<'a, str>),
    /// One of `()[],=`.
    Symbol(u8),
    /// The end of a line outside all brackets.
    LineEnd,
    End,
}

pub(super) struct Lexer<'a> {
    text: &'a str,
    /// Where the last token starts.
    pub(super) start: usize,
    /// Where it ends.
    pub(super) end: usize,
    /// How many brackets are open.
    pub(super) depth: usize,
}

impl<'a> Lexer<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, start: 0, end: 0, depth: 0 }
    }

    fn byte(&self, offset: usize) -> Option<u8> {
        self.text.as_bytes().get(offset).copied()
    }

    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.end..]
    }

    /// From the start of a line, skips blank lines and comments, whose indentation is free.
    pub(super) fn skip_to_statement(&mut self) -> Result<(), Stop> {
        let mut line_start = self.end;
        loop {
            match self.byte(self.end) {
                None => return Ok(()),
                Some(b' ' | b'\t' | b'\r') => self.end += 1,
                Some(b'#') => self.end += memchr::memchr(b'\n', self.rest()).unwrap_or(self.rest().len()),
                Some(b'\n') => {
                    self.end += 1;
                    line_start = self.end;
                }
                Some(_) => break,
            }
        }
        let indentation = &self.text.as_bytes()[line_start..self.end];
        if indentation.contains(&b'\t') {
            Err(Stop::Invalid(line_start, TAB.into()))
        } else if indentation.contains(&b' ') {
            Err(Stop::Invalid(line_start, "unexpected indentation: start this line in the first column".into()))
        } else {
            Ok(())
        }
    }

    pub(super) fn next(&mut self) -> Result<Token<'a>, Stop> {
        loop {
            self.start = self.end;
            let Some(byte) = self.byte(self.start) else { return Ok(Token::End) };
            self.end += 1;
            match byte {
                b' ' => {}
                b'\r' if self.byte(self.end) == Some(b'\n') => {}
                b'\n' if self.depth > 0 => {}
                b'\n' => return Ok(Token::LineEnd),
                b'#' => self.end += memchr::memchr2(b'\n', b'\r', self.rest()).unwrap_or(self.rest().len()),
                b'=' if self.byte(self.end) == Some(b'=') => return Err(Stop::NotLiteral(self.start)),
                b'(' | b')' | b'[' | b']' | b',' | b'=' => return Ok(Token::Symbol(byte)),
                b'"' | b'\'' => return self.string(byte, Escapes::Read),
                b'a'..=b'z' | b'A'..=b'Z' | b'_' => return self.name(),
                b'\t' => return Err(Stop::Invalid(self.start, TAB.into())),
                _ => {
                    return Err(match stray(&self.text[self.start..]) {
                        Some(message) => Stop::Invalid(self.start, message.into()),
                        None => Stop::NotLiteral(self.start),
                    });
                }
            }
        }
    }

    fn name(&mut self) -> Result<Token<'a>, Stop> {
        self.end += self.rest().iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_').count();
        match (&self.text[self.start..self.end], self.byte(self.end)) {
            ("r", Some(quote @ (b'"' | b'\''))) => {
                self.end += 1;
                self.string(quote, Escapes::Raw)
            }
            // Other string prefixes, and the keywords that can go on an expression.
            ("f" | "fr" | "b" | "br" | "rb", Some(b'"' | b'\''))
            | ("and" | "else" | "for" | "if" | "in" | "lambda" | "not" | "or", _) => Err(Stop::NotLiteral(self.start)),
            (name, _) => Ok(Token::Name(name)),
        }
    }

    /// Reads on from just after the opening quote.
    fn string(&mut self, quote: u8, escapes: Escapes) -> Result<Token<'a>, Stop> {
        let triple = self.rest().starts_with(&[quote; 2]);
        let more_quotes = if triple { 2 } else { 0 };
        self.end += more_quotes;
        // `value` holds what came before `pending`, once there has been anything to decode.
        let (mut value, mut pending) = (String::new(), self.end);
        loop {
            let special = |&byte: &u8| byte == quote || matches!(byte, b'\\' | b'\n' | b'\r');
            let Some(distance) = self.rest().iter().position(special) else { break };
            let found = self.end + distance;
            self.end = found + 1;
            let piece = &self.text[pending..found];
            match self.text.as_bytes()[found] {
                b'\n' if triple => {}
                b'\n' => break,
                byte @ (b'\r' | b'\\') => {
                    value.push_str(piece);
                    if byte == b'\\' {
                        self.escape(escapes, &mut value)?;
                    }
                    pending = self.end;
                }
                _ if triple && !self.rest().starts_with(&[quote; 2]) => {}
                _ => {
                    self.end += more_quotes;
                    return Ok(Token::String(if value.is_empty() { piece.into() } else { (value + piece).into() }));
                }
            }
        }
        Err(Stop::CutShort(self.start, UNFINISHED.into()))
    }

    /// Reads on from just after a backslash.
    fn escape(&mut self, escapes: Escapes, value: &mut String) -> Result<(), Stop> {
        let backslash = self.end - 1;
        let stop = if self.rest().iter().all(u8::is_ascii_alphanumeric) { Stop::CutShort } else { Stop::Invalid };
        let invalid = || stop(backslash, ESCAPE.into());
        let Some(character) = self.text[self.end..].chars().next() else {
            return Err(if escapes == Escapes::Raw {
                Stop::CutShort(self.start, UNFINISHED.into())
            } else {
                invalid()
            });
        };
        self.end += character.len_utf8();
        match character {
            '"' | '\'' => value.push(character),
            _ if escapes == Escapes::Raw => value.extend(['\\', character]),
            '\\' => value.push('\\'),
            'n' => value.push('\n'),
            'r' => value.push('\r'),
            't' => value.push('\t'),
            'a' => value.push('\x07'),
            'b' => value.push('\x08'),
            'f' => value.push('\x0c'),
            'v' => value.push('\x0b'),
            '\n' => {}
            '\r' if self.byte(self.end) == Some(b'\n') => self.end += 1,
            '\r' => return Err(invalid()),
            'x' => value.push(self.code_point(16, 2, 2).ok_or_else(invalid)?),
            'u' => value.push(self.code_point(16, 4, 4).ok_or_else(invalid)?),
            'U' => value.push(self.code_point(16, 8, 8).ok_or_else(invalid)?),
            '0'..='7' => {
                self.end -= 1;
                value.push(self.code_point(8, 1, 3).ok_or_else(invalid)?);
            }
            _ => value.extend(['\\', character]),
        }
        Ok(())
    }

    fn code_point(&mut self, radix: u32, digits_min: usize, digits_max: usize) -> Option<char> {
        let digits = self.rest().iter().take(digits_max).take_while(|&&byte| char::from(byte).is_digit(radix)).count();
        let number = u32::from_str_radix(&self.text[self.end..self.end + digits], radix).ok()?;
        self.end += digits;
        char::from_u32(number).filter(|_| digits >= digits_min)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Escapes {
    Read,
    Raw,
}
