//! How large a scenario may be. The limits are checked before the file is parsed into memory.

use toml_parser::lexer::TokenKind;

use super::read::Mistake;

pub(super) const MAX_BYTES: usize = 64 << 20;
pub(crate) const MAX_STEPS: usize = 100_000;
/// Each session and each connection takes a port, and turmoil goes through all connections to find a free one.
pub(super) const MAX_TURMOIL_STEPS: usize = 10_000;
pub(crate) const MAX_RACE_STEPS: usize = 1_000;
/// Keys and values. Well above what the most steps need; without it, 64 MiB of `1,` would take gigabytes.
const MAX_VALUES: usize = 3_000_000;
/// The parser keeps every line end, blank and comma as a token of some 50 bytes.
const MAX_TOKENS: usize = 15_000_000;
const MAX_LINES: usize = 3_000_000;

pub(super) fn too_many_steps(offset: usize) -> Mistake {
    Mistake::at(offset, format!("this is past the limit of {MAX_STEPS} steps; split the scenario"))
}

/// Counts steps as they are usually written: tables directly inside a list.
pub(super) fn check_size(text: &str) -> Result<(), Mistake> {
    if let Some((offset, _)) = text.match_indices('\n').nth(MAX_LINES) {
        return Err(Mistake::at(offset, format!("this is past the limit of {MAX_LINES} lines; remove the blank ones")));
    }
    let (mut steps, mut values) = (0, 0);
    let mut in_list = Vec::new();
    for (number, token) in toml_parser::Source::new(text).lex().enumerate() {
        let kind = token.kind();
        match kind {
            TokenKind::Whitespace | TokenKind::Newline | TokenKind::Comment => {}
            TokenKind::Comma | TokenKind::Equals | TokenKind::Dot => {}
            TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => drop(in_list.pop()),
            TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => {
                values += 1;
                let opens_list = kind == TokenKind::LeftSquareBracket;
                steps += usize::from(!opens_list && in_list.last() == Some(&true));
                in_list.push(opens_list);
            }
            _ => values += 1,
        }
        if steps > MAX_STEPS {
            return Err(too_many_steps(token.span().start()));
        }
        if values > MAX_VALUES || number > MAX_TOKENS {
            let message = format!("this is past the limit of {MAX_VALUES} keys and values; split the scenario");
            return Err(Mistake::at(token.span().start(), message));
        }
    }
    Ok(())
}
