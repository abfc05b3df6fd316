//! The inside of a word: quotes and escapes are removed, and the commands of substitutions are listed.

use super::scanner::{Dialect, Scanner};
use super::{UNKNOWN, WorkBudget, braces};
use crate::command::wrapper::is_assignment;

/// Where a word stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum WordPosition {
    /// Before the program's name, or as that name.
    Start,
    Argument,
}

/// Whether single quotes keep substitutions from running.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Quoting {
    None,
    /// They do not: in double quotes, heredocs and arithmetic.
    Double,
}

#[derive(Default)]
pub(super) struct Word {
    /// With [`UNKNOWN`] for each part that only the running shell knows.
    pub(super) text: String,
    /// Whether it has the form of an assignment.
    pub(super) assigns: bool,
    /// Whether any part was quoted, escaped or expanded.
    quoted: bool,
    /// The places in `text` of unquoted braces and commas.
    marks: Vec<usize>,
}

impl Word {
    /// The text, if it was written just so. Only such a word can be reserved.
    pub(super) fn bare(&self) -> Option<&str> {
        (!self.quoted).then_some(&self.text)
    }

    /// Whether, directly before `<` or `>`, it names a file descriptor: `2` or `{name}`.
    pub(super) fn is_descriptor(&self) -> bool {
        self.bare().is_some_and(|text| match text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
            Some(name) => !name.is_empty() && name.bytes().all(is_name_byte),
            None => text.bytes().all(|byte| byte.is_ascii_digit()),
        })
    }

    pub(super) fn expand_into(self, argv: &mut Vec<String>, allowance: &mut WorkBudget) {
        if self.marks.len() < 2 {
            argv.push(self.text);
        } else {
            let words = braces::expand(&self.text, &self.marks, allowance);
            argv.extend(words.into_iter().filter(|word| self.quoted || !word.is_empty()));
        }
    }
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

impl Scanner<'_> {
    fn next(&mut self) -> Option<char> {
        self.rest().chars().next().inspect(|next| self.at += next.len_utf8())
    }

    /// Whether a word starts or goes on here.
    pub(super) fn at_word(&self) -> bool {
        match self.rest().as_bytes() {
            [b'<' | b'>', b'(', ..] => true,
            [] | [b' ' | b'\t' | b'\n' | b';' | b'&' | b'|' | b'(' | b')' | b'<' | b'>', ..] => false,
            _ => true,
        }
    }

    pub(super) fn word(&mut self, place: WordPosition) -> Word {
        let mut word = Word::default();
        // Whether the word so far could be the name of a variable, with its subscript or `+`.
        let mut is_name = true;
        while self.at_word() {
            if self.eat("\\\n") {
                continue;
            }
            let Some(next) = self.next() else { break };
            let was_name = std::mem::replace(&mut is_name, false);
            match next {
                '\\' => word.text.push(self.next().unwrap_or('\\')),
                '\'' => word.text.push_str(self.single_quoted(Quoting::None)),
                '"' => self.expanding_text(Some('"'), &mut word.text),
                '$' => self.dollar(Quoting::None, &mut word.text),
                '`' => self.backticks(Quoting::None, &mut word.text),
                '<' | '>' => {
                    self.at += 1;
                    self.substitution();
                    word.text.push(UNKNOWN);
                }
                '[' if was_name
                    && place == WordPosition::Start
                    && self.dialect == Dialect::Bash
                    && !word.text.is_empty() =>
                {
                    self.balanced(Some('['), ']', Quoting::Double);
                    word.text.extend(['[', UNKNOWN, ']']);
                    is_name = true;
                }
                // An extended glob. At the start of a command, `!(` negates a subshell.
                '?' | '*' | '+' | '@' | '!' if place == WordPosition::Argument && self.eat("(") => {
                    let start = self.at;
                    self.balanced(Some('('), ')', Quoting::None);
                    // To zsh these are qualifiers, and `e:code:` and `+name` run code for each file.
                    let inside = &self.text[start..self.at];
                    let opens_code = |(_, after): (&str, &str)| {
                        after.starts_with(|mark: char| mark.is_ascii_punctuation() && !"|)*?.-_".contains(mark))
                    };
                    if inside.contains('+')
                        || inside.match_indices('e').map(|(at, _)| inside.split_at(at + 1)).any(opens_code)
                    {
                        self.syntax_error();
                    }
                    word.text.push(UNKNOWN);
                }
                plain => {
                    if plain == '{' || matches!(plain, ',' | '}') && !word.marks.is_empty() {
                        word.marks.push(word.text.len());
                    }
                    word.text.push(plain);
                    is_name = was_name && (plain == '+' || u8::try_from(plain).is_ok_and(is_name_byte));
                    if was_name && plain == '=' && is_assignment(&word.text) {
                        word.assigns = true;
                        if self.eat("(") {
                            self.nested(Self::array);
                        }
                    }
                    continue;
                }
            }
            word.quoted = true;
        }
        word
    }

    fn array(&mut self) {
        self.blank_lines();
        while self.at_word() {
            self.word(WordPosition::Argument);
            self.blank_lines();
        }
        if !self.eat(")") {
            self.syntax_error();
        }
    }

    fn single_quoted(&mut self, quoting: Quoting) -> &str {
        let rest = &self.text[self.at..];
        let inside = rest.split_once('\'').map_or(rest, |(inside, _)| inside);
        self.at += inside.len();
        if !self.eat("'") {
            self.syntax_error();
        }
        if quoting == Quoting::Double {
            self.within(inside, |scanner| scanner.expanding_text(None, &mut String::new()));
        }
        inside
    }

    /// Reads the inside of double quotes up to `closer`, or with none the body of a heredoc.
    pub(super) fn expanding_text(&mut self, closer: Option<char>, text: &mut String) {
        loop {
            match self.next() {
                next if next == closer => return,
                None => return self.syntax_error(),
                Some('\\') if self.eat("\n") => {}
                Some('\\')
                    if self.rest().starts_with(|next| matches!(next, '$' | '`' | '\\') || Some(next) == closer) =>
                {
                    text.extend(self.next());
                }
                Some('$') => self.dollar(Quoting::Double, text),
                Some('`') => self.backticks(if closer.is_some() { Quoting::Double } else { Quoting::None }, text),
                Some(plain) => text.push(plain),
            }
        }
    }

    fn dollar(&mut self, quoting: Quoting, text: &mut String) {
        while self.eat("\\\n") {}
        let bash = self.dialect == Dialect::Bash;
        if bash && quoting == Quoting::None && self.eat("'") {
            return self.ansi_c_quoted(text);
        } else if bash && quoting == Quoting::None && self.eat("\"") {
            return self.expanding_text(Some('"'), text);
        } else if self.eat("(") {
            if !self.arithmetic() {
                self.substitution();
            }
        } else if self.eat("{") {
            // Some shells run the commands of `${ a; }`; to the others it is an error.
            if self.rest().starts_with([' ', '\t', '\n', '|']) {
                self.syntax_error();
            }
            self.balanced(None, '}', quoting);
        } else if bash && self.eat("[") {
            self.balanced(Some('['), ']', Quoting::Double);
        } else if self.peek().is_some_and(|byte| byte.is_ascii_digit() || b"@*#?-$!".contains(&byte)) {
            self.at += 1;
        } else if self.peek().is_some_and(is_name_byte) {
            self.at += self.rest().bytes().take_while(|byte| is_name_byte(*byte)).count();
        } else {
            return text.push('$');
        }
        text.push(UNKNOWN);
    }

    /// Reads the commands after `$(`, `<(` or `>(`.
    fn substitution(&mut self) {
        // The bodies of heredocs that were opened outside do not start at a line end inside.
        let mut outer = std::mem::take(&mut self.heredocs);
        self.nested(|scanner| scanner.list(Some(')')));
        outer.append(&mut self.heredocs);
        self.heredocs = outer;
    }

    /// After a `(`, reads the rest of `(( ... ))`. False, and nothing read, if that `(` opens commands instead.
    pub(super) fn arithmetic(&mut self) -> bool {
        let Some(inside) = self.rest().strip_prefix('(') else { return false };
        let mut open = 1;
        let length = inside.bytes().position(|byte| {
            open += i32::from(byte == b'(') - i32::from(byte == b')');
            open == 0
        });
        let doubled = length.is_some_and(|length| inside[length..].starts_with("))"));
        let looked_at = length.unwrap_or(inside.len());
        if !self.allowance.spend(looked_at) {
            self.at = self.text.len();
            return true;
        }
        if doubled {
            self.at += 1;
            self.balanced(Some('('), ')', Quoting::Double);
            // A quoted bracket misled the count above.
            if !self.eat(")") {
                self.syntax_error();
            }
        }
        doubled
    }

    /// Reads text in which only substitutions run, up to the `closer` that no `opener` accounts for.
    fn balanced(&mut self, opener: Option<char>, closer: char, quoting: Quoting) {
        // To a POSIX shell, the apostrophe of `"${a:-'}"` is a plain character. That of `"${a#'}"` is not.
        let takes_pattern =
            self.rest().bytes().skip(1).find(|byte| !is_name_byte(*byte)).is_some_and(|it| b"#%".contains(&it));
        let has_quotes = self.dialect == Dialect::Bash || quoting == Quoting::None || closer != '}' || takes_pattern;
        self.nested(|scanner| {
            let mut open = 1;
            let unused = &mut String::new();
            while open > 0 {
                match scanner.next() {
                    None => return scanner.syntax_error(),
                    Some('\\') => unused.extend(scanner.next()),
                    Some('\'') if has_quotes => _ = scanner.single_quoted(quoting),
                    Some('"') => scanner.expanding_text(Some('"'), unused),
                    Some('$') => scanner.dollar(quoting, unused),
                    Some('`') => scanner.backticks(Quoting::None, unused),
                    Some('<' | '>') if quoting == Quoting::None && scanner.eat("(") => scanner.substitution(),
                    next => open += i32::from(next == opener) - i32::from(next == Some(closer)),
                }
            }
        });
    }

    fn backticks(&mut self, quoting: Quoting, text: &mut String) {
        let escapable = |next| matches!(next, '$' | '`' | '\\') || next == '"' && quoting == Quoting::Double;
        let mut script = String::new();
        loop {
            match self.next() {
                None => break self.syntax_error(),
                Some('`') => break,
                Some('\\') if self.eat("\n") => {}
                Some('\\') if self.rest().starts_with(escapable) => script.extend(self.next()),
                Some(plain) => script.push(plain),
            }
        }
        self.within(&script, |scanner| scanner.list(None));
        text.push(UNKNOWN);
    }

    /// Reads the rest of `$'...'`.
    fn ansi_c_quoted(&mut self, text: &mut String) {
        let rest = &self.text[self.at..];
        let mut escaped = false;
        let length = rest.bytes().position(|byte| {
            !std::mem::replace(&mut escaped, false) && {
                escaped = byte == b'\\';
                byte == b'\''
            }
        });
        let inside = &rest[..length.unwrap_or(rest.len())];
        self.at += inside.len();
        if !self.eat("'") {
            self.syntax_error();
        }
        text.push_str(&unescape(inside));
    }
}

/// Resolves the backslash escapes of `$'...'`, which `printf` shares.
pub(super) fn unescape(mut text: &str) -> String {
    let mut bytes = Vec::new();
    while let Some((before, after)) = text.split_once('\\') {
        bytes.extend(before.bytes());
        let (prefix, radix, most) = match after.as_bytes() {
            [b'0'..=b'7', ..] => (0, 8, 3),
            [b'x', b'{', ..] => (2, 16, usize::MAX),
            [b'x', ..] => (1, 16, 2),
            [b'u', ..] => (1, 16, 4),
            [b'U', ..] => (1, 16, 8),
            _ => (0, 8, 0),
        };
        let digits = after[prefix..].chars().take(most).map_while(|digit| digit.to_digit(radix));
        let (count, number) =
            digits.fold((0, 0u32), |(count, sum), digit| (count + 1, sum.wrapping_mul(radix) + digit));
        let length = match after.as_bytes() {
            [b'u' | b'U', ..] if count > 0 => {
                bytes.extend(char::from_u32(number).unwrap_or(UNKNOWN).encode_utf8(&mut [0; 4]).bytes());
                prefix + count
            }
            _ if count > 0 => {
                bytes.push(number as u8);
                prefix + count + usize::from(prefix == 2 && after[prefix + count..].starts_with('}'))
            }
            [b'c', control, ..] if control.is_ascii() => {
                bytes.push(control & 0x1f);
                2
            }
            other => {
                let place =
                    other.first().and_then(|letter| b"abeEfnrtv\\'\"?".iter().position(|known| known == letter));
                bytes.push(place.map_or(b'\\', |place| b"\x07\x08\x1b\x1b\x0c\n\r\t\x0b\\'\"?"[place]));
                usize::from(place.is_some())
            }
        };
        text = &after[length..];
    }
    bytes.extend(text.bytes());
    // The shell keeps it as a C string.
    bytes.truncate(bytes.iter().position(|byte| *byte == 0).unwrap_or(bytes.len()));
    String::from_utf8_lossy(&bytes).into_owned()
}
