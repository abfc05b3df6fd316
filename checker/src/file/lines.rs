//! From bytes to one JSON object a line.

use std::hash::{DefaultHasher, Hash};
use std::io::{BufRead, Read};

use serde_json::Value;

use super::HistoryError;

/// Room for the largest rule file that loads, as JSON.
const MOST_BYTES: u64 = 128 << 20;
/// A line of small values takes some thirty times its length in memory.
const MOST_VALUES: usize = 4_000_000;

pub(super) type Line = serde_json::Map<String, Value>;

pub(super) struct Lines<R> {
    input: R,
    buffer: Vec<u8>,
    /// Of the line that was read last.
    pub(super) number: u64,
    /// Of the lines so far, without the space between them.
    pub(super) digest: DefaultHasher,
}

impl<R: BufRead> Lines<R> {
    pub(super) fn new(input: R) -> Self {
        Self { input, buffer: Vec::new(), number: 0, digest: DefaultHasher::new() }
    }

    pub(super) fn error(&self, message: String) -> HistoryError {
        HistoryError { line: self.number.max(1), message }
    }

    /// Blank lines are passed over.
    pub(super) fn next(&mut self) -> Result<Option<Line>, HistoryError> {
        loop {
            self.buffer.clear();
            let read = self.input.by_ref().take(MOST_BYTES + 1).read_until(b'\n', &mut self.buffer);
            if matches!(read, Ok(0)) {
                return Ok(None);
            }
            self.number += 1;
            let parsed = read.map_err(|error| format!("{error}; check the file")).and_then(|_| parse(&self.buffer));
            if let Some(line) = parsed.map_err(|message| self.error(message))? {
                self.buffer
                    .strip_prefix("\u{feff}".as_bytes())
                    .unwrap_or(&self.buffer)
                    .trim_ascii()
                    .hash(&mut self.digest);
                return Ok(Some(line));
            }
        }
    }
}

fn parse(bytes: &[u8]) -> Result<Option<Line>, String> {
    if bytes.len() as u64 > MOST_BYTES {
        return Err(format!("this line is longer than the limit of {} MiB; write one event a line", MOST_BYTES >> 20));
    }
    let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or("this is not UTF-8 text; save the history as UTF-8")?.trim_start_matches('\u{feff}').trim();
    if text.len() > 2 * MOST_VALUES && count_values(text) > MOST_VALUES {
        return Err(format!("this line has more than the limit of {MOST_VALUES} values; log less in one event"));
    }
    match serde_json::from_str(text) {
        _ if text.is_empty() => Ok(None),
        Ok(Value::Object(line)) => Ok(Some(line)),
        Ok(_) => Err("this is not a JSON object; write one event a line, as in {\"event\": \"end\"}".to_owned()),
        Err(error) => {
            let (column, said) = (error.column(), error.to_string());
            let said = said.rsplit_once(" at line ").map_or(&*said, |(said, _)| said);
            let cure = if text.contains('\r') {
                "a line ends in a carriage return (CR) alone; save the file with LF or CRLF line ends"
            } else if error.is_eof() {
                "write each event whole on one line, and remove a last line that was cut short"
            } else {
                "write each event as one JSON object on a line of its own"
            };
            Err(format!("not valid JSON at column {column}: {said}; {cure}"))
        }
    }
}

/// Near enough: the commas outside strings.
fn count_values(text: &str) -> usize {
    let (mut in_string, mut is_escaped) = (false, false);
    let is_comma = |byte: &u8| {
        in_string ^= *byte == b'"' && !is_escaped;
        is_escaped = in_string && *byte == b'\\' && !is_escaped;
        !in_string && *byte == b','
    };
    text.bytes().filter(is_comma).count()
}
