//! `--record`: the file is tried before the command starts, and replayed once it is written.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, bail};

use crate::cli::output;
use crate::helpers::files;
use crate::policy::{evaluator, sources};
use crate::record::Recorder;
use crate::replay::Replay;
use crate::scenario::Scenario;

/// A run can be long, and may not be repeatable.
pub(super) fn check_place(path: &Path, home: &Path, command: &[OsString]) -> anyhow::Result<()> {
    sources::in_folder(&home.join("rules")).iter().flatten().for_each(|file| files::note_input(file));
    command.iter().for_each(|word| files::note_input(word.as_ref()));
    files::check_place(path, files::Output::Scenario)
        .with_context(|| format!("cannot write {}; give --record another file", path.display()))
}

pub(super) fn save(recorder: &Recorder, path: &Path) -> anyhow::Result<()> {
    let recording = recorder.recording();
    if let Err(error) = recording.save(path) {
        // As when the command has removed the folder.
        let (_, elsewhere) = tempfile::Builder::new().prefix("permitsim-").suffix(".toml").tempfile()?.keep()?;
        recording.save(&elsewhere)?;
        bail!("{error}; the recording is in {} instead", elsewhere.display());
    }
    recording.warnings.iter().for_each(output::warn);
    match Scenario::parse(&path.to_string_lossy(), &recording.text) {
        Ok(scenario) => {
            let outcome = Replay::new(&scenario).evaluator(evaluator::evaluator()).run();
            if !outcome.mismatches.is_empty() || outcome.failure.is_some() {
                output::warn(format_args!("the recording does not replay as it happened; see: {}", outcome.repeat));
            }
        }
        Err(error) => output::warn(format_args!("the recording cannot be replayed: {error}")),
    }
    Ok(())
}
