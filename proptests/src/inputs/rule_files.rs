//! Rule files as people might type them: literal calls in every spelling, and now and then a slip.

use arbitrary::{Result, Unstructured};

use super::{seldom, several, text};

const PIECES: [&str; 14] =
    ["git", "a", "é", " ", "#", r"\n", r"\\", r"\'", r#"\""#, r"\x41", r"\101", r"\u00e9", r"\U0001F600", r"\q"];
const ODD_PIECES: [&str; 14] =
    ["\\\n", "\\\r\n", "\r\n", "\n", "\t", "\0", "'", "\"", r"\x4", r"\400", r"\ud800", r"\/", r"\a\b\f\v\0", "\\"];
const GAPS: [&str; 7] = ["", "", " ", "\n    ", "\r\n", " # a\n", "\n\n"];
const ODD_GAPS: [&str; 6] = ["\t", "\n\t", "\\\n", "\x0c", ",", "\r"];
const LINE_ENDS: [&str; 5] = ["\n", "\r\n", " # a\n", "\n  \n", "\n\t# a\n"];
const ODD_LINE_ENDS: [&str; 5] = ["", ";", "\n ", "\n\t", ",\n"];

fn quoted(inside: &str, bytes: &mut Unstructured<'_>) -> Result<String> {
    let (prefix, quote) =
        (seldom(32, &["", "", "r"], &["f", "b", "R"], bytes)?, bytes.choose(&["\"", "'", "\"\"\"", "'''"])?);
    Ok(format!("{prefix}{quote}{inside}{quote}"))
}

fn string(bytes: &mut Unstructured<'_>) -> Result<String> {
    let pieces = |bytes: &mut Unstructured<'_>| several(1..=3, bytes, |bytes| seldom(16, &PIECES, &ODD_PIECES, bytes));
    let inside = if bytes.ratio(15, 16)? { pieces(bytes)?.concat() } else { text(bytes)? };
    quoted(&inside, bytes)
}

fn bracketed([open, close]: [char; 2], items: &[String], bytes: &mut Unstructured<'_>) -> Result<String> {
    let mut text = String::from(open);
    for (number, item) in items.iter().enumerate() {
        let comma = if number + 1 < items.len() || bytes.arbitrary()? { "," } else { "" };
        text += &format!("{}{item}{comma}", seldom(64, &GAPS, &ODD_GAPS, bytes)?);
    }
    Ok(format!("{text}{}{close}", seldom(64, &GAPS, &ODD_GAPS, bytes)?))
}

fn list(item: fn(&mut Unstructured<'_>) -> Result<String>, bytes: &mut Unstructured<'_>) -> Result<String> {
    bracketed(['[', ']'], &several(1..=2, bytes, item)?, bytes)
}

fn value(parameter: &str, bytes: &mut Unstructured<'_>) -> Result<String> {
    let one_of = |words: &[&str], bytes: &mut Unstructured<'_>| quoted(bytes.choose(words)?, bytes);
    if !bytes.ratio(31, 32)? {
        return bytes.choose(&["None", "True", "[]", "''", "[[[]]]", "[None]"]).map(|&odd| odd.to_owned());
    }
    match parameter {
        "pattern" | "not_match" => {
            list(|bytes| if bytes.ratio(3, 4)? { string(bytes) } else { list(string, bytes) }, bytes)
        }
        "paths" => list(|bytes| quoted(bytes.choose(&["/bin/git", "/usr/../git"])?, bytes), bytes),
        "decision" => one_of(&["allow", "prompt", "forbidden"], bytes),
        "protocol" => one_of(&["https", "http", "socks5_tcp"], bytes),
        "host" => one_of(&["a.example", "[::1]:80", "A.b."], bytes),
        "name" => one_of(&["git"], bytes),
        "canonical_matching" => bytes.choose(&["True", "False"]).map(|&flag| flag.to_owned()),
        _ => string(bytes),
    }
}

fn call(bytes: &mut Unstructured<'_>) -> Result<String> {
    let (function, parameters): (_, &[_]) = *bytes.choose(&[
        ("prefix_rule", &["pattern"][..]),
        ("prefix_rule", &["pattern", "decision", "justification"]),
        ("prefix_rule", &["pattern", "decision", "canonical_matching", "not_match"]),
        ("network_rule", &["host", "protocol", "decision", "justification"]),
        ("host_executable", &["name", "paths"]),
    ])?;
    let unnamed = bytes.int_in_range(0..=2)?;
    let mut arguments = Vec::new();
    for (place, parameter) in parameters.iter().enumerate() {
        let name = if place < unnamed { String::new() } else { format!("{parameter}{}", bytes.choose(&["=", " = "])?) };
        arguments.push(name + &value(parameter, bytes)?);
    }
    match bytes.int_in_range(0..=31)? {
        29 => arguments.reverse(),
        30 => arguments.extend_from_within(arguments.len() - 1..),
        31 => drop(arguments.remove(0)),
        _ => {}
    }
    let arguments = bracketed(['(', ')'], &arguments, bytes)?;
    Ok(format!("{function}{arguments}{}", seldom(32, &LINE_ENDS, &ODD_LINE_ENDS, bytes)?))
}

/// One to three calls.
pub fn rule_file(bytes: &mut Unstructured<'_>) -> Result<String> {
    Ok(several(1..=3, bytes, call)?.concat())
}
