//! Scripts at the edge of plain: simple commands, with now and then something that a shell may read otherwise.

use arbitrary::{Result, Unstructured};

use super::{seldom, several, text};

const NAMES: [&str; 6] = ["a", "git", "./b", "é", "time", "cd"];
const WORDS: [&str; 12] = ["a", "-f", "-p", "--", "1", "x=1", "a,b", "é", "%", "!", "+", "@:"];
const ODD_WORDS: [&str; 20] = [
    "if", "coproc", "[[", "]]", "{", "}", "{a,b}", "~", "*", "#", "$a", "`a`", "\\", "\\a", "x+=", "a[0]=", ">a",
    "(a)", "-", "==",
];
const BLANKS: [&str; 4] = [" ", " ", "\t", " \\\n"];
const ODD_BLANKS: [&str; 10] = ["", "\\\n", "\\\n ", "\\ ", "\r", "\x0b", "\x0c", "\u{a0}", "\u{3000}", " \\\r\n"];
const JOINTS: [&str; 7] = [" && ", "||", " | ", ";", "\n", " &&\n", " |\n\n"];
const ODD_JOINTS: [&str; 8] = [" & ", "|&", ";;", "\n;", "\r\n", " \\\n", " #\n", "\n\\\n"];

fn piece(bytes: &mut Unstructured<'_>) -> Result<String> {
    let inside = if bytes.ratio(7, 8)? { seldom(8, &WORDS, &ODD_WORDS, bytes)?.to_owned() } else { text(bytes)? };
    let quote = bytes.choose(&["", "'", "\""])?;
    Ok(format!("{quote}{inside}{quote}"))
}

fn command(bytes: &mut Unstructured<'_>) -> Result<String> {
    let mut command = seldom(16, &NAMES, &ODD_WORDS, bytes)?.to_owned();
    for _ in 0..bytes.int_in_range(0..=3)? {
        command += seldom(16, &BLANKS, &ODD_BLANKS, bytes)?;
        command += &several(1..=2, bytes, piece)?.concat();
    }
    Ok(command)
}

/// One to three commands.
pub fn script(bytes: &mut Unstructured<'_>) -> Result<String> {
    let mut script = command(bytes)?;
    for _ in 0..bytes.int_in_range(0..=2)? {
        script += seldom(16, &JOINTS, &ODD_JOINTS, bytes)?;
        script += &command(bytes)?;
    }
    Ok(script)
}
