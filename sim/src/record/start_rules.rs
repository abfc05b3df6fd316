//! The rule files that a recording started with, and where they are kept beside its transcript.
//!
//! `rules/default.rules` is kept as `start.rules`, or as `NAME.start.rules` where several transcripts share a
//! directory. Any other rule file is kept under its own name, in a directory named like that file plus `.d`.

use std::path::{Path, PathBuf};
use std::{fs, io};

use permitsim_engine::rules::MAX_FILE_BYTES;

use super::{RecordingError, save};
use crate::helpers::files::{self, beside};

const UNKNOWN: &[u8] = b"# The starting rules could not be copied.\n";

/// The contents of a `rules` directory.
#[derive(Default)]
pub(super) struct StartRules {
    pub(super) default: Vec<u8>,
    /// By file name, in load order.
    pub(super) others: Vec<(String, Vec<u8>)>,
}

impl StartRules {
    /// The copy of `default.rules` that belongs to a transcript, if there is one.
    pub(super) fn find(transcript: &Path) -> Option<PathBuf> {
        let transcript = &files::followed(transcript);
        let path = [own_name(transcript), shared_name(transcript)].into_iter().find(|path| path.is_file())?;
        (!files::read(&path, UNKNOWN.len()).is_ok_and(|bytes| bytes == UNKNOWN)).then_some(path)
    }

    /// What is kept when the rules cannot be, so that another transcript's are not taken for them.
    pub(super) fn unknown() -> Self {
        Self { default: UNKNOWN.to_vec(), others: Vec::new() }
    }

    /// Reads a copy of `default.rules`, and the other files that were kept with it.
    pub(super) fn read(path: &Path) -> Result<Self, RecordingError> {
        Ok(Self { default: read_file(path)?, others: read_dir(&others_dir(path))? })
    }

    /// What a home folder holds now.
    pub(super) fn of_home(home: &Path) -> Result<Self, RecordingError> {
        let mut others = read_dir(&home.join("rules"))?;
        let default = others.extract_if(.., |(name, _)| name == "default.rules").next().unwrap_or_default().1;
        Ok(Self { default, others })
    }

    /// Writes the copies. A `start.rules` that is there belongs to another transcript, and stays.
    pub(super) fn keep_beside(&self, transcript: &Path) -> Result<(), RecordingError> {
        let (own, shared) = (own_name(transcript), shared_name(transcript));
        let path = if shared.exists() || others_dir(&shared).exists() { own } else { shared };
        let dir = others_dir(&path);
        let failed = |error| RecordingError::about(&dir, format_args!("cannot write it: {error}"));
        for (name, bytes) in &self.others {
            fs::create_dir_all(&dir).map_err(failed)?;
            save(&dir.join(name), bytes)?;
        }
        save(&path, &self.default)
    }
}

/// The file and the folder that bear a transcript's name.
pub(super) fn own_names(transcript: &Path) -> [PathBuf; 2] {
    let file = own_name(transcript);
    let folder = others_dir(&file);
    [file, folder]
}

fn own_name(transcript: &Path) -> PathBuf {
    transcript.with_extension("start.rules")
}

fn shared_name(transcript: &Path) -> PathBuf {
    beside(transcript).join("start.rules")
}

fn others_dir(default: &Path) -> PathBuf {
    default.with_added_extension("d")
}

fn read_dir(dir: &Path) -> Result<Vec<(String, Vec<u8>)>, RecordingError> {
    let paths = fs::read_dir(dir).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = match paths {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Vec::new(),
        listed => listed.map_err(|error| RecordingError::about(dir, format_args!("cannot list it: {error}")))?,
    };
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "rules") && path.is_file());
    paths.sort();
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    paths.iter().map(|path| Ok((name(path), read_file(path)?))).collect()
}

/// The bytes as they are: a damaged file is part of the story.
fn read_file(path: &Path) -> Result<Vec<u8>, RecordingError> {
    files::read(path, MAX_FILE_BYTES)
        .map_err(|error| RecordingError::about(path, format_args!("cannot read it: {error}; check the path")))
}
