//! Writing a transcript of the bytes that pass between a client and `codex app-server`.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::mem;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Instant;

use serde::de::IgnoredAny;

use super::RecordingError;
use super::kept_setup::KeptSetup;
use super::start_rules::{self, StartRules};
use super::transcript::Direction;
use crate::codex::protocol::{Response, Settings};

/// A longer line is recorded as a note of its length.
const LONGEST_LINE: usize = 64 << 20;

/// A transcript that is being written. Give it each piece of either stream before passing that piece on: a reply can
/// then never be recorded ahead of what it answers.
#[derive(Debug)]
pub(crate) struct Tap {
    path: PathBuf,
    file: File,
    began: Instant,
    /// By direction.
    unfinished: [UnfinishedLine; 2],
    set_aside: Option<PathBuf>,
    first_folder: FirstFolder,
}

/// Where the server's first thread works. That decides which project's settings count.
#[derive(Debug, Default)]
enum FirstFolder {
    #[default]
    Unknown,
    Seen(PathBuf),
    Taken,
}

#[derive(Debug, Default)]
struct UnfinishedLine {
    bytes: Vec<u8>,
    length: usize,
}

impl Tap {
    /// Creates the transcript, readable by its owner only. An earlier one of that name is moved aside, since a client
    /// that restarts its server repeats the command.
    pub(crate) fn create(path: &Path) -> Result<Self, RecordingError> {
        let path = &crate::helpers::files::followed(path);
        let create = || -> io::Result<Self> {
            crate::helpers::files::check_keepsakes(path, crate::helpers::files::Output::Transcript)?;
            let set_aside = set_aside(path)?;
            let file = OpenOptions::new().create(true).append(true).mode(0o600).open(path)?;
            if file.metadata()?.is_file() {
                file.set_permissions(Permissions::from_mode(0o600))?;
            }
            let (unfinished, first_folder) = Default::default();
            Ok(Self { path: path.to_owned(), file, began: Instant::now(), unfinished, set_aside, first_folder })
        };
        create()
            .map_err(|error| RecordingError::about(path, format_args!("cannot write it: {error}; name another file")))
    }

    /// Where the earlier transcript of this name is now, or else the first file that bore its name.
    pub(crate) fn set_aside(&self) -> Option<&Path> {
        self.set_aside.as_deref()
    }

    /// Copies the rule files of Codex's home folder to where `import` looks for them. Call it before the server starts.
    pub(crate) fn keep_rules(&self, codex_home: &Path) -> Result<(), RecordingError> {
        if !self.path.is_file() {
            return Ok(());
        }
        let rules = StartRules::of_home(codex_home);
        rules.as_ref().unwrap_or(&StartRules::unknown()).keep_beside(&self.path)?;
        rules.map(drop)
    }

    /// The folder of the server's first thread, once, after the piece that names it has been recorded.
    pub(crate) fn take_first_folder(&mut self) -> Option<PathBuf> {
        let FirstFolder::Seen(folder) = &self.first_folder else { return None };
        let folder = folder.clone();
        self.first_folder = FirstFolder::Taken;
        self.path.is_file().then_some(folder)
    }

    pub(crate) fn keep_setup(&self, setup: &KeptSetup) -> Result<(), RecordingError> {
        setup.keep_beside(&self.path)
    }

    /// Takes the next piece of a stream, and writes the lines that it completes. An empty piece is the stream's end.
    pub(crate) fn record(&mut self, direction: Direction, piece: &[u8]) -> Result<(), RecordingError> {
        let mut lines = Vec::new();
        for part in if piece.is_empty() { b"\n" } else { piece }.split_inclusive(|byte| *byte == b'\n') {
            let line = &mut self.unfinished[direction as usize];
            line.length += part.len();
            if line.length <= LONGEST_LINE {
                line.bytes.extend_from_slice(part);
            }
            if part.ends_with(b"\n") {
                if let (Direction::Out, FirstFolder::Unknown) = (direction, &self.first_folder)
                    && let Ok(Response { result: Some(Settings { thread: Some(_), cwd: Some(cwd), .. }), .. }) =
                        serde_json::from_slice(&line.bytes)
                {
                    self.first_folder = FirstFolder::Seen(cwd);
                }
                mem::take(line).frame(direction, self.began.elapsed().as_millis(), &mut lines);
            }
        }
        self.file
            .write_all(&lines)
            .map_err(|error| RecordingError::about(&self.path, format_args!("cannot write it: {error}")))
    }
}

impl UnfinishedLine {
    /// A message keeps its bytes. What is not JSON becomes a string, which `import` skips.
    fn frame(self, direction: Direction, millis: u128, out: &mut Vec<u8>) {
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        let message = match String::from_utf8_lossy(self.bytes.trim_ascii()) {
            _ if self.length > LONGEST_LINE => quoted(&format!("[a line of {} bytes, left out]", self.length)),
            text if text.is_empty() => return,
            // A CR can only be white space there, and some readers would take it for the end of the line.
            text if serde_json::from_str::<IgnoredAny>(&text).is_ok() => text.replace('\r', " "),
            text => quoted(&text),
        };
        out.extend(format!("{{\"dir\": \"{direction}\", \"t_ms\": {millis}, \"msg\": {message}}}\n").bytes());
    }
}

/// Renames `NAME.jsonl` to the first free `NAME.N.jsonl`, and its own copies of the rules and the setup with it. Those
/// move even if there is no transcript, since they would pass for the next one's.
fn set_aside(path: &Path) -> io::Result<Option<PathBuf>> {
    let family = |path: &Path| {
        let [rules, other_rules] = start_rules::own_names(path);
        [path.to_owned(), rules, other_rules, KeptSetup::path_for(path)]
    };
    let numbered = |number: u64| {
        let extension = path.extension().unwrap_or("jsonl".as_ref());
        family(&path.with_extension(number.to_string()).with_added_extension(extension))
    };
    let is_there = |name: &PathBuf| name.symlink_metadata().is_ok();
    let free = (1..).map(numbered).find(|names| !names.iter().any(is_there)).expect("numbers do not run out");
    let is_worth_keeping = path.metadata().is_ok_and(|earlier| earlier.is_file() && earlier.len() > 0);
    let mut first = None;
    for (from, to) in family(path).iter().zip(free).skip(usize::from(!is_worth_keeping)).filter(|it| is_there(it.0)) {
        fs::rename(from, &to)?;
        first.get_or_insert(to);
    }
    Ok(first)
}
