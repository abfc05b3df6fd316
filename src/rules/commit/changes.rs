//! Somebody else's change to a file: combining it with another, and naming its lines.

use std::collections::BTreeSet;
use std::fmt;

use super::missing_newline;
use crate::rules::error::one_line;

/// How many lines of each kind a message names, and how many characters of each.
const MOST_LINES: usize = 20;
const MOST_CHARACTERS: usize = 300;

/// Both changes to `base`, if at least one of them only appends.
pub(super) fn merge(base: &[u8], earlier: &[u8], later: &[u8]) -> Option<Vec<u8>> {
    if later == base || later == earlier {
        return Some(earlier.to_vec());
    }
    carry_appended(base, later, earlier).or_else(|| carry_appended(base, earlier, later))
}

/// `onto`, followed by the lines that were appended to `base` to make `longer`.
pub(super) fn carry_appended(base: &[u8], longer: &[u8], onto: &[u8]) -> Option<Vec<u8>> {
    let appended = longer.strip_prefix(base).filter(|_| missing_newline(base).is_empty())?;
    // A string that is torn just behind a backslash would go on into those lines, whose words would then be code.
    let runs_on = onto.trim_ascii_end().ends_with(b"\\");
    (!runs_on).then(|| [onto, missing_newline(onto).as_bytes(), appended].concat())
}

/// The lines that others added and removed. Displays as a clause to end a message with, or as nothing.
#[derive(Debug, Default)]
pub(super) struct ChangedLines {
    added: Vec<String>,
    removed: Vec<String>,
}

impl ChangedLines {
    pub(super) fn note(&mut self, before: &[u8], after: &[u8]) {
        let (before, after) = (String::from_utf8_lossy(before), String::from_utf8_lossy(after));
        self.added.extend(only_in(&after, &before));
        self.removed.extend(only_in(&before, &after));
    }
}

fn only_in<'a>(this: &'a str, other: &'a str) -> impl Iterator<Item = String> + 'a {
    let other: BTreeSet<_> = other.lines().collect();
    this.lines().filter(move |line| !line.trim().is_empty() && !other.contains(line)).map(str::to_owned)
}

impl fmt::Display for ChangedLines {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (lines, fate) in
            [(&self.added, "added meanwhile may be lost"), (&self.removed, "removed meanwhile may be back")]
        {
            if !lines.is_empty() {
                let named: Vec<_> = lines.iter().take(MOST_LINES).map(|line| quote(line)).collect();
                write!(f, "; check the file, since lines that somebody {fate}: {}", named.join(", "))?;
            }
            if lines.len() > MOST_LINES {
                write!(f, " and {} more", lines.len() - MOST_LINES)?;
            }
        }
        Ok(())
    }
}

fn quote(line: &str) -> String {
    format!("`{}`", one_line(line, MOST_CHARACTERS))
}

#[cfg(test)]
mod tests {
    use super::{ChangedLines, merge};

    #[test]
    fn two_changes_combine_if_one_appends_whole_lines() {
        for (earlier, later, merged) in [
            ("x\n", "a\nb\n", Some("x\n")),
            ("a\nb\nx\n", "a\nb\ny\n", Some("a\nb\nx\ny\n")),
            ("a\nb\nx\n", "b", Some("b\nx\n")),
            ("b\n", "a\nb\ny\n", Some("b\ny\n")),
            ("b\n", "b\n", Some("b\n")),
            ("a\nb\n\"x\\", "a\nb\ny\n", Some("a\nb\ny\n\"x\\")),
            ("\"x\\\n", "a\nb\ny\n", None),
            ("a\n", "b\n", None),
        ] {
            let got = merge(b"a\nb\n", earlier.as_bytes(), later.as_bytes());
            assert_eq!(got.as_deref(), merged.map(str::as_bytes), "{earlier:?} and {later:?}");
        }
        assert_eq!(merge(b"a", b"b\n", b"a, continued\n"), None);
    }

    #[test]
    fn a_message_names_few_lines_and_no_control_character() {
        let mut lines = ChangedLines::default();
        assert_eq!(lines.to_string(), "");
        lines.note(b"kept\ngone\n", format!("kept\n\u{1b}[2J\n\n{}", "new\n".repeat(30)).as_bytes());
        let message = lines.to_string();
        assert!(
            message.contains("may be lost: `\\u{1b}[2J`, `new`, ") && message.contains("`new` and 11 more;"),
            "{message}"
        );
        assert!(message.ends_with("may be back: `gone`") && !message.contains("kept"), "{message}");
    }
}
