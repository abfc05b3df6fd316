//! Splits Starlark into logical lines of tokens. It knows enough of the language to find where each line ends.

use std::borrow::Cow;

/// Past this many open brackets the lexer gives up.
const MAX_OPEN_BRACKETS: usize = 128;

#[derive(Debug, PartialEq)]
pub(super) enum Token<'a> {
    Name(&'a str),
    Text(Cow<'a, str>),
    Integer,
    /// An ASCII bracket, operator or separator.
    Mark(u8),
    /// Something that a literal call never holds.
    Other,
}

/// Why the lexer cannot go on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stop {
    /// Starlark refuses the text.
    Refused,
    /// It cannot tell how Starlark reads the text from here.
    Unsure,
}

/// Where a logical line begins.
pub(super) enum Margin {
    Flush,
    Indented,
}

pub(super) struct Lexer<'a> {
    text: &'a str,
    at: usize,
    /// Where the latest logical line began.
    pub(super) line_start: usize,
}

impl<'a> Lexer<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, at: 0, line_start: 0 }
    }

    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.rest().starts_with(text);
        self.at += if found { text.len() } else { 0 };
        found
    }

    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a str {
        let rest = self.rest();
        let taken = &rest[..rest.bytes().position(|byte| !wanted(byte)).unwrap_or(rest.len())];
        self.at += taken.len();
        taken
    }

    fn next_char(&mut self) -> Result<char, Stop> {
        let c = self.rest().chars().next().ok_or(Stop::Refused)?;
        self.at += c.len_utf8();
        Ok(c)
    }

    /// Puts the next logical line that is not blank in `tokens`. Gives `None` at the end of the text.
    pub(super) fn line(&mut self, tokens: &mut Vec<Token<'a>>) -> Result<Option<Margin>, Stop> {
        tokens.clear();
        let margin = loop {
            self.line_start = self.at;
            let margin = self.take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r'));
            self.comment().map_err(|stop| if self.hides_a_call() { Stop::Refused } else { stop })?;
            if self.rest().is_empty() {
                return Ok(None);
            }
            if !self.eat("\n") {
                break margin;
            }
        };
        if margin.contains('\t') {
            return Err(Stop::Refused);
        }
        if margin.contains('\r') {
            return Err(Stop::Unsure);
        }
        self.tokens(tokens)?;
        Ok(Some(if margin.is_empty() { Margin::Flush } else { Margin::Indented }))
    }

    /// Whether a call follows before the next LF. A file in which a lone CR would make a comment of one is refused.
    fn hides_a_call(&self) -> bool {
        let line = self.rest().split('\n').next().unwrap_or_default();
        ["prefix_rule(", "network_rule(", "host_executable("].iter().any(|call| line.contains(call))
    }

    fn comment(&mut self) -> Result<(), Stop> {
        // Readers differ on whether a lone CR ends a comment.
        if self.eat("#") {
            self.take_while(|byte| !matches!(byte, b'\n' | b'\r'));
            if self.eat("\r") && !self.rest().starts_with('\n') {
                return Err(Stop::Unsure);
            }
        }
        Ok(())
    }

    fn tokens(&mut self, tokens: &mut Vec<Token<'a>>) -> Result<(), Stop> {
        let mut closers = [0; MAX_OPEN_BRACKETS];
        let mut open = 0;
        while let Some(&byte) = self.text.as_bytes().get(self.at) {
            match byte {
                b' ' => self.at += 1,
                b'#' => self.comment()?,
                b'\n' | b'\r' if self.eat("\n") || self.eat("\r\n") => {
                    if open == 0 {
                        break;
                    }
                }
                b'\\' if self.eat("\\\n") || self.eat("\\\r\n") => {
                    if tokens.is_empty() {
                        return Err(Stop::Unsure);
                    }
                }
                b'"' | b'\'' => tokens.push(Token::Text(self.string(Escapes::Decoded)?)),
                b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' => tokens.push(self.word()?),
                b'\\' | b'$' | b'?' | b'`' => return Err(Stop::Refused),
                _ if byte.is_ascii_punctuation() => {
                    if let Some(kind) = b"([{".iter().position(|&opener| opener == byte) {
                        *closers.get_mut(open).ok_or(Stop::Unsure)? = b")]}"[kind];
                        open += 1;
                    } else if b")]}".contains(&byte) {
                        open = open.checked_sub(1).filter(|&last| closers[last] == byte).ok_or(Stop::Refused)?;
                    }
                    self.at += 1;
                    tokens.push(Token::Mark(byte));
                }
                // A tab, a lone CR, a NUL, a byte order mark, or anything else that is not ASCII.
                _ => return Err(Stop::Refused),
            }
        }
        // Unlike Python, Starlark does not join strings that stand side by side.
        let has_adjacent_strings = tokens.windows(2).any(|pair| matches!(pair, [Token::Text(_), Token::Text(_)]));
        if open == 0 && !has_adjacent_strings { Ok(()) } else { Err(Stop::Refused) }
    }

    /// A name, a number, or a string with a prefix.
    fn word(&mut self) -> Result<Token<'a>, Stop> {
        let word = self.take_while(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if !self.rest().starts_with(['"', '\'']) {
            return Ok(match word.bytes().position(|byte| !byte.is_ascii_digit()) {
                None => Token::Integer,
                Some(0) => Token::Name(word),
                Some(_) => Token::Other,
            });
        }
        match word {
            "r" => Ok(Token::Text(self.string(Escapes::Raw)?)),
            "b" | "br" | "rb" | "f" | "fr" => match self.string(Escapes::Raw) {
                Ok(text) if !word.contains('f') || has_plain_fields(&text) => Ok(Token::Other),
                Err(stop) if !word.contains('f') => Err(stop),
                _ => Err(Stop::Unsure),
            },
            _ => Ok(Token::Other),
        }
    }

    /// The string whose opening quote is next.
    fn string(&mut self, escapes: Escapes) -> Result<Cow<'a, str>, Stop> {
        let triple = if self.rest().starts_with('"') { r#"""""# } else { "'''" };
        let quote = if self.rest().starts_with(triple) { triple } else { &triple[..1] };
        self.at += quote.len();
        let is_plain = |byte| !matches!(byte, b'\\' | b'\r' | b'\n') && byte != quote.as_bytes()[0];
        let mut text = Cow::Borrowed(self.take_while(is_plain));
        while !self.eat(quote) {
            match (self.next_char()?, escapes) {
                ('\n', _) if quote != triple => return Err(Stop::Refused),
                ('\r', _) => {}
                ('\\', Escapes::Decoded) => self.escape(text.to_mut())?,
                ('\\', Escapes::Raw) => match self.next_char()? {
                    c @ ('"' | '\'') => text.to_mut().push(c),
                    c => text.to_mut().extend(['\\', c]),
                },
                (c, _) => text.to_mut().push(c),
            }
            text.to_mut().push_str(self.take_while(is_plain));
        }
        Ok(text)
    }

    /// Decodes what follows a backslash.
    fn escape(&mut self, text: &mut String) -> Result<(), Stop> {
        if self.eat("\n") || self.eat("\r\n") {
            return Ok(());
        }
        let decoded = match self.next_char()? {
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'a' => '\x07',
            'b' => '\x08',
            'f' => '\x0c',
            'v' => '\x0b',
            'x' => self.code_point(16, 2, 2)?,
            'u' => self.code_point(16, 4, 4)?,
            'U' => self.code_point(16, 8, 8)?,
            '0'..='7' => {
                self.at -= 1;
                self.code_point(8, 1, 3)?
            }
            '\r' => return Err(Stop::Refused),
            c @ ('\\' | '"' | '\'') => c,
            unknown => {
                text.push('\\');
                unknown
            }
        };
        text.push(decoded);
        Ok(())
    }

    fn code_point(&mut self, radix: u32, fewest: usize, most: usize) -> Result<char, Stop> {
        let digits = self.rest().chars().take(most).map_while(|c| c.to_digit(radix));
        let (count, value) = digits.fold((0, 0), |(count, value), digit| (count + 1, value * radix + digit));
        self.at += count;
        char::from_u32(value).filter(|_| count >= fewest).ok_or(Stop::Refused)
    }
}

#[derive(Clone, Copy)]
enum Escapes {
    Decoded,
    Raw,
}

/// Whether an f-string surely ends where a plain string would: none of its `{fields}` is left open, or holds anything
/// that could hide a brace or a quote.
fn has_plain_fields(text: &str) -> bool {
    text.split('{').skip(1).all(|field| {
        field.split_once('}').is_some_and(|(expression, _)| !expression.contains(['"', '\'', '\\', '#', '\n']))
    })
}
