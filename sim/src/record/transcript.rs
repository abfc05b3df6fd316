//! Transcripts: one JSON-RPC message a line, as `{"dir": "in"|"out", "t_ms": N, "msg": {...}}`.
//!
//! A line is read into the shape that its reader asks for, and what that shape does not name is never kept. So neither
//! the number of skipped messages nor their size costs memory.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::path::Path;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::RecordingError;

/// A longer line waits in an unnamed temporary file.
const LONGEST_IN_MEMORY: u64 = 1 << 20;

const SHAPE: &str =
    r#"each line of one is {"dir": "in" or "out", "t_ms": N, "msg": {...}}, as `permitsim tap` writes it"#;

/// Which way a message went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Direction {
    /// From the client to the server.
    In,
    /// From the server to the client.
    Out,
}

#[derive(Deserialize)]
struct Frame<M> {
    dir: Direction,
    msg: M,
}

pub(super) struct Reader<'a> {
    path: &'a Path,
    input: BufReader<File>,
    /// The number of the line in hand, from 1.
    pub(super) line: usize,
    text: Vec<u8>,
    spilled: Option<File>,
    has_messages: bool,
    /// The last line, if it stops in the middle.
    pub(super) cut_at: Option<usize>,
}

impl<'a> Reader<'a> {
    pub(super) fn open(path: &'a Path) -> Result<Self, RecordingError> {
        let input = BufReader::new(crate::helpers::files::open(path).map_err(|error| unreadable(path, error))?);
        Ok(Self { path, input, line: 0, text: Vec::new(), spilled: None, has_messages: false, cut_at: None })
    }

    /// Moves to the next message, and says which way it went.
    pub(super) fn next(&mut self) -> Result<Option<Direction>, RecordingError> {
        if !self.next_line()? {
            let empty = || RecordingError::about(self.path, format_args!("this is empty, so no transcript; {SHAPE}"));
            return self.has_messages.then_some(None).ok_or_else(empty);
        }
        let error = match self.parse::<Frame<IgnoredAny>>() {
            Ok(frame) => {
                self.has_messages = true;
                return Ok(Some(frame.dir));
            }
            Err(error) => error,
        };
        let (line, column) = (self.line, error.column());
        // serde_json calls half a number a syntax error, as it does the NUL bytes that a power loss leaves.
        let stops_short = error.is_eof() || self.text.last().is_some_and(|last| b"-+.eE\0".contains(last));
        let is_transcript = self.has_messages || self.opens_a_frame();
        let message = if self.text.starts_with(&[0xff, 0xfe]) || self.text.starts_with(&[0xfe, 0xff]) {
            "this is UTF-16; save the file as UTF-8".to_owned()
        } else if !is_transcript {
            format!("this is no transcript; {SHAPE}")
        } else if stops_short && !self.next_line()? {
            self.cut_at = Some(line);
            return Ok(None);
        } else {
            // It may have been a prompt or an answer, so going on would tell another story.
            format!("this line is damaged at column {column}; repair or delete it")
        };
        Err(RecordingError::at(self.path, line, message))
    }

    fn opens_a_frame(&self) -> bool {
        self.text.trim_ascii_start().starts_with(br#"{"dir":"#)
    }

    /// The message in hand, in the shape `M`.
    pub(super) fn message<M: DeserializeOwned>(&self) -> serde_json::Result<M> {
        self.parse::<Frame<M>>().map(|frame| frame.msg)
    }

    fn parse<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        let Some(mut file) = self.spilled.as_ref() else { return serde_json::from_slice(&self.text) };
        file.rewind().map_err(serde_json::Error::io)?;
        serde_json::from_reader(BufReader::new(file))
    }

    /// Says whether there was another line that is not blank.
    fn next_line(&mut self) -> Result<bool, RecordingError> {
        loop {
            if !self.read_line().map_err(|error| unreadable(self.path, error))? {
                return Ok(false);
            }
            if !self.text.is_empty() || self.spilled.is_some() {
                return Ok(true);
            }
        }
    }

    fn read_line(&mut self) -> io::Result<bool> {
        self.spilled = None;
        self.line += 1;
        if !self.read_piece()? {
            return Ok(false);
        }
        let mut goes_on = self.goes_on();
        if self.text.starts_with("\u{feff}".as_bytes()) {
            self.text.drain(..'\u{feff}'.len_utf8());
        }
        // Whatever does not open an object is refused on its first piece: it may never end.
        if goes_on && self.text.trim_ascii_start().starts_with(b"{") {
            let mut file = tempfile::tempfile()?;
            while goes_on {
                file.write_all(&self.text)?;
                goes_on = self.read_piece()? && self.goes_on();
            }
            file.write_all(self.text.trim_ascii_end())?;
            self.spilled = Some(file);
        }
        self.text.truncate(self.text.trim_ascii_end().len());
        Ok(true)
    }

    fn read_piece(&mut self) -> io::Result<bool> {
        self.text.clear();
        Ok(self.input.by_ref().take(LONGEST_IN_MEMORY).read_until(b'\n', &mut self.text)? > 0)
    }

    fn goes_on(&self) -> bool {
        self.text.len() as u64 == LONGEST_IN_MEMORY && !self.text.ends_with(b"\n")
    }
}

fn unreadable(path: &Path, error: io::Error) -> RecordingError {
    RecordingError::about(path, format_args!("cannot read it: {error}; name a transcript file"))
}
