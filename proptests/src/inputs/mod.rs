//! Structured inputs, made from bytes. Small vocabularies make rules and commands meet; free text covers the rest.

mod commands;
mod histories;
mod messages;
mod plain_words;
mod races;
mod rule_files;
mod rules;
mod scenarios;
mod scripts;

use arbitrary::{Arbitrary, Result, Unstructured};
pub use commands::{Argv, Settings};
pub use histories::history;
pub use messages::{Conversation, TranscriptFacts};
pub use plain_words::plain_words;
pub use races::race;
pub use rule_files::rule_file;
pub(crate) use rules::load;
pub use rules::{Layer, Layers, Rule, Saved};
pub use scenarios::scenario;
pub use scripts::script;

/// What tends to break a quoter, a lexer or a normalizer.
const AWKWARD: [&str; 32] = [
    "\"",
    "'",
    "\\",
    "\n",
    "\r",
    "\r\n",
    "\t",
    " ",
    "\0",
    "\x01",
    "\x7f",
    "\u{85}",
    "\u{a0}",
    "\u{feff}",
    "\u{2028}",
    "é",
    "e\u{301}",
    "ß",
    "İ",
    "😀",
    "\u{10ffff}",
    "\\u0041",
    "\\/",
    "\"\"\"",
    "\")\n",
    "#",
    "$",
    "`",
    "*",
    "=",
    "{",
    "/",
];

const HOST_PIECES: [&str; 20] = [
    "a", "B", "example", "com", ".", ".", ".", "-", ":", ":443", "[", "]", "::1", "FE80::1", "1.2.3.4", "%", "%25",
    "25", " ", "\u{3000}",
];

/// Any text at all. An ASCII byte stands for itself, so that a fuzzer's dictionary works.
pub fn text(bytes: &mut Unstructured<'_>) -> Result<String> {
    let mut text = String::new();
    for _ in 0..bytes.int_in_range(0..=15)? {
        match u8::arbitrary(bytes)? {
            ascii @ 0..0x80 => text.push(ascii.into()),
            0xf0.. => text.push(bytes.arbitrary()?),
            other => text.push_str(AWKWARD[usize::from(other) % AWKWARD.len()]),
        }
    }
    Ok(text)
}

/// Usually one of `known`, and else any text.
pub fn mostly(known: &[&str], bytes: &mut Unstructured<'_>) -> Result<String> {
    if bytes.ratio(7, 8)? { bytes.choose(known).map(|word| (*word).to_owned()) } else { text(bytes) }
}

/// One of `usual`, and once in `odds` times one of `odd`.
fn seldom<'a>(odds: u8, usual: &[&'a str], odd: &[&'a str], bytes: &mut Unstructured<'_>) -> Result<&'a str> {
    let known = if bytes.ratio(odds - 1, odds)? { usual } else { odd };
    bytes.choose(known).copied()
}

/// A host as someone might spell it, brackets, port and zone included.
pub fn host(bytes: &mut Unstructured<'_>) -> Result<String> {
    Ok(several(1..=7, bytes, |bytes| mostly(&HOST_PIECES, bytes))?.concat())
}

fn several<'a, T>(
    count: std::ops::RangeInclusive<u8>,
    bytes: &mut Unstructured<'a>,
    mut one: impl FnMut(&mut Unstructured<'a>) -> Result<T>,
) -> Result<Vec<T>> {
    (0..bytes.int_in_range(count)?).map(|_| one(bytes)).collect()
}
