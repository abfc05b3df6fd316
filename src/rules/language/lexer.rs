//! The tokens of literal calls, read as the `starlark` crate reads them, oddities included.

use std::borrow::Cow;

pub(super) const TAB: &str = "tabs are not allowed outside strings and comments: replace them with spaces";
const BOM: &str = "the file has a byte order mark (BOM): save it as UTF-8 without one; or run `permitsim rules repair`";
const NUL: &str = "NUL bytes: save UTF-16 again as UTF-8; if a write was cut short, run `permitsim rules repair`";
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
pub(super) enum SyntaxStop {
    /// Starlark refuses this too.
    Invalid(usize, Cow<'static, str>),
    /// The same, because something ends too early.
    CutShort(usize, Cow<'static, str>),
    /// Only Starlark can tell.
    NotLiteral(usize),
}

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
    /// Where the last token from [`Lexer::next`] starts.
    pub(super) start: usize,
    /// How far reading has come.
    pub(super) end: usize,
    /// How many brackets are open.
    pub(super) depth: usize,
    /// The line that reading has come to, from 1.
    pub(super) line: u32,
}

impl<'a> Lexer<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, start: 0, end: 0, depth: 0, line: 1 }
    }

    fn byte(&self, offset: usize) -> Option<u8> {
        self.text.as_bytes().get(offset).copied()
    }

    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.end..]
    }

    /// From the start of a line, skips blank lines and comments, whose indentation is free.
    pub(super) fn skip_to_statement(&mut self) -> Result<(), SyntaxStop> {
        let mut line_start = self.end;
        loop {
            match self.byte(self.end) {
                None => return Ok(()),
                Some(b' ' | b'\t' | b'\r') => self.end += 1,
                Some(b'#') => self.end += memchr::memchr(b'\n', self.rest()).unwrap_or(self.rest().len()),
                Some(b'\n') => {
                    self.end += 1;
                    self.line += 1;
                    line_start = self.end;
                }
                Some(_) => break,
            }
        }
        let indentation = &self.text.as_bytes()[line_start..self.end];
        if indentation.contains(&b'\t') {
            Err(SyntaxStop::Invalid(line_start, TAB.into()))
        } else if indentation.contains(&b' ') {
            Err(SyntaxStop::Invalid(line_start, "unexpected indentation: start this line in the first column".into()))
        } else {
            Ok(())
        }
    }

    /// Skips what has no meaning between two tokens, and gives the first byte of the next.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match self.byte(self.end)? {
                b' ' => self.end += 1,
                byte if byte > b'#' || byte == b'"' => return Some(byte),
                b'\r' if self.byte(self.end + 1) == Some(b'\n') => self.end += 1,
                b'\n' if self.depth > 0 => (self.end, self.line) = (self.end + 1, self.line + 1),
                b'#' => self.end += memchr::memchr2(b'\n', b'\r', self.rest()).unwrap_or(self.rest().len()),
                byte => return Some(byte),
            }
        }
    }

    // `eat`, `keyword` and `plain_string` take the usual tokens without building a `Token`, which is most of the cost
    // of `next`. They leave any other token where it is.

    /// Takes the next token if it is the one byte `symbol`.
    #[inline(always)]
    pub(super) fn eat(&mut self, symbol: u8) -> bool {
        let found = self.peek() == Some(symbol);
        self.end += usize::from(found);
        self.line += u32::from(found && symbol == b'\n');
        found
    }

    /// Takes an argument's name and its `=`.
    #[inline(always)]
    pub(super) fn keyword(&mut self) -> Option<&'a str> {
        self.peek().filter(|&first| first.is_ascii_alphabetic() || first == b'_')?;
        let (start, line) = (self.end, self.line);
        let name = self.rest_of_name(start);
        if self.eat(b'=') && self.byte(self.end) != Some(b'=') {
            return Some(name);
        }
        (self.end, self.line) = (start, line);
        None
    }

    /// Takes a string that is not empty, on one line, and has no escape.
    #[inline(always)]
    pub(super) fn plain_string(&mut self) -> Option<&'a str> {
        let quote = self.peek().filter(|byte| matches!(byte, b'"' | b'\''))?;
        let (start, rest) = (self.end + 1, &self.rest()[1..]);
        let length = rest.iter().position(|&byte| byte == quote || byte == b'\\' || byte < b' ')?;
        (length > 0 && rest[length] == quote).then(|| {
            self.end = start + length + 1;
            &self.text[start..start + length]
        })
    }

    pub(super) fn next(&mut self) -> Result<Token<'a>, SyntaxStop> {
        let byte = self.peek();
        self.start = self.end;
        let Some(byte) = byte else { return Ok(Token::End) };
        self.end += 1;
        let token = match byte {
            b'\n' => Ok(Token::LineEnd),
            b'=' if self.byte(self.end) == Some(b'=') => Err(SyntaxStop::NotLiteral(self.start)),
            b'(' | b')' | b'[' | b']' | b',' | b'=' => Ok(Token::Symbol(byte)),
            b'"' | b'\'' => self.string(byte, Escapes::Read),
            b'a'..=b'z' | b'A'..=b'Z' | b'_' => self.name(),
            b'\t' => Err(SyntaxStop::Invalid(self.start, TAB.into())),
            _ => Err(match stray(&self.text[self.start..]) {
                Some(message) => SyntaxStop::Invalid(self.start, message.into()),
                None => SyntaxStop::NotLiteral(self.start),
            }),
        };
        if matches!(token, Ok(Token::LineEnd | Token::String(_))) {
            self.line += memchr::memchr_iter(b'\n', &self.text.as_bytes()[self.start..self.end]).count() as u32;
        }
        token
    }

    #[inline(always)]
    fn rest_of_name(&mut self, start: usize) -> &'a str {
        let goes_on = |byte: &&u8| byte.is_ascii_lowercase() || **byte == b'_' || byte.is_ascii_alphanumeric();
        self.end += self.rest().iter().take_while(goes_on).count();
        &self.text[start..self.end]
    }

    fn name(&mut self) -> Result<Token<'a>, SyntaxStop> {
        match (self.rest_of_name(self.start), self.byte(self.end)) {
            ("r", Some(quote @ (b'"' | b'\''))) => {
                self.end += 1;
                self.string(quote, Escapes::Raw)
            }
            // Other string prefixes, and the keywords that can go on an expression.
            ("f" | "fr" | "b" | "br" | "rb", Some(b'"' | b'\''))
            | ("and" | "else" | "for" | "if" | "in" | "lambda" | "not" | "or", _) => {
                Err(SyntaxStop::NotLiteral(self.start))
            }
            (name, _) => Ok(Token::Name(name)),
        }
    }

    /// Reads on from just after the opening quote.
    fn string(&mut self, quote: u8, escapes: Escapes) -> Result<Token<'a>, SyntaxStop> {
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
        Err(SyntaxStop::CutShort(self.start, UNFINISHED.into()))
    }

    /// Reads on from just after a backslash.
    fn escape(&mut self, escapes: Escapes, value: &mut String) -> Result<(), SyntaxStop> {
        let backslash = self.end - 1;
        let ends_line = matches!(self.rest().iter().find(|byte| !byte.is_ascii_alphanumeric()), None | Some(b'\n'));
        let stop = if ends_line { SyntaxStop::CutShort } else { SyntaxStop::Invalid };
        let invalid = || stop(backslash, ESCAPE.into());
        let Some(character) = self.text[self.end..].chars().next() else {
            return Err(if escapes == Escapes::Raw {
                SyntaxStop::CutShort(self.start, UNFINISHED.into())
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
