//! `--record`: the file is tried before the command starts, and replayed once it is written.

use std::path::Path;

use crate::record::Recorder;
use crate::{Replay, Scenario};
use anyhow::{Context, ensure};

use crate::cli::{evaluator, output};

/// A run can be long, and may not be repeatable.
pub(super) fn check_place(path: &Path) -> anyhow::Result<()> {
    let tried = || {
        let names_a_file = !path.as_os_str().as_encoded_bytes().ends_with(b"/");
        ensure!(path.metadata().map_or(names_a_file, |found| found.is_file()), "it is not a regular file");
        let absolute = std::path::absolute(path)?;
        Ok(tempfile::tempfile_in(absolute.parent().unwrap_or(&absolute)).map(drop)?)
    };
    tried().with_context(|| format!("cannot write {}; give --record another file", path.display()))
}

pub(super) fn save(recorder: &Recorder, path: &Path) -> anyhow::Result<()> {
    let recording = recorder.recording();
    recording.save(path)?;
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
