//! From what Codex left behind to a scenario that expects what that shows.
//!
//! [`gather`] reads the messages of a transcript into a [`log`], and `home` the files of a Codex home. [`owner`] infers who
//! made each network request, and [`builder`] writes the steps.

mod builder;
mod code_mode;
mod commands;
mod files;
mod gather;
#[cfg(feature = "cli")]
pub(crate) mod home;
mod hosts;
mod log;
mod owner;
mod tmpdir;
mod traffic;

use std::collections::BTreeSet;
use std::mem;
use std::path::{Path, PathBuf};

use self::builder::ScenarioBuilder;
use self::gather::LogBuilder;
use self::log::Source;
use super::RecordingError;
use super::kept_setup::KeptSetup;
use super::start_rules::StartRules;
use super::transcript::{Direction, Reader};
use crate::codex::protocol;

const PREFACE: [&str; 2] = [
    "Imported from a recording of `codex app-server`. Each expectation cites the lines that it was `seen` on.",
    "Traffic which needed no prompt, or shared one, is invisible in a transcript, and so is missing here.",
];
const AUTOMATIC_REVIEWS: &str = "automatic reviews are not imported, so replay will prompt where the reviewer decided";

/// Which transcripts to import.
///
/// ```no_run
/// let imported = permitsim::record::Import::new(["transcript-1.jsonl", "transcript-2.jsonl"]).run()?;
/// imported.save("story.toml".as_ref())?;
/// # Ok::<(), permitsim::record::RecordingError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Import {
    transcripts: Vec<PathBuf>,
    rules: Option<PathBuf>,
}

/// A scenario made from a recording.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Imported {
    /// The scenario file's content.
    pub text: String,
    /// How many prompts it holds.
    pub prompts: usize,
    /// How many of its steps are marked as inferred.
    pub inferred: usize,
    /// The file that the starting rules came from.
    pub rules: Option<PathBuf>,
    /// What was left out, and why.
    pub warnings: Vec<String>,
}

impl Imported {
    /// Writes the scenario whole or not at all. Only its owner can read it, as with the transcripts.
    pub fn save(&self, path: &Path) -> Result<(), RecordingError> {
        super::save_scenario(path, &self.text)
    }
}

impl Import {
    /// Several transcripts are successive runs of the server, with one home folder.
    pub fn new(transcripts: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { transcripts: transcripts.into_iter().map(Into::into).collect(), rules: None }
    }

    /// The content of `rules/default.rules` at the start. By default, what `tap` left beside the first transcript.
    pub fn rules(self, path: impl Into<PathBuf>) -> Self {
        Self { rules: Some(path.into()), ..self }
    }

    /// Reads the files.
    pub fn run(self) -> Result<Imported, RecordingError> {
        let first =
            self.transcripts.first().ok_or_else(|| RecordingError::about(Path::new("import"), "no transcripts"))?;
        let rules = self.rules.or_else(|| StartRules::find(first));
        let mut builder =
            ScenarioBuilder::new(rules.as_deref().map(StartRules::read).transpose()?, KeptSetup::beside(first)?);
        let names: BTreeSet<_> = self.transcripts.iter().map(|path| path.file_name()).collect();
        for path in &self.transcripts {
            let short = path.file_name().filter(|_| names.len() == self.transcripts.len());
            read(path, &short.unwrap_or(path.as_os_str()).to_string_lossy(), &mut builder)?;
        }
        if rules.is_none() {
            builder.warn("no starting rules were found, so there are none; name them with -r".to_owned());
        }
        Ok(Imported { rules, ..builder.finish(&PREFACE, first)? })
    }
}

fn read(path: &Path, name: &str, builder: &mut ScenarioBuilder) -> Result<(), RecordingError> {
    let mut reader = Reader::open(path)?;
    if !builder.draft.script.transcripts.iter().any(|known| known == name) {
        builder.draft.script.transcripts.push(name.to_owned());
    }
    let mut add_process = |log_builder: LogBuilder| {
        let (log, gaps) = log_builder.finish();
        gaps.iter().for_each(|(gap, line)| builder.warn(format!("{}:{line}: {gap}", path.display())));
        builder.add_process(Source::Transcript(name), &log);
    };
    let mut log_builder = LogBuilder::default();
    while let Some(direction) = reader.next()? {
        let Ok(head) = reader.message::<protocol::Head>() else { continue };
        let method = head.method.clone();
        // Transcripts that were joined into one file. A server refuses a second handshake, so it cannot be that.
        if direction == Direction::In && method.as_deref() == Some("initialize") && !log_builder.log.threads.is_empty()
        {
            add_process(mem::take(&mut log_builder));
        }
        log_builder.take(direction, head, &reader).map_err(|error| {
            let what = method.map_or("response".to_owned(), |method| format!("`{method}`"));
            let cause = error.to_string().replace(" at line 1 column", " at column");
            let advice = "import knows the protocol of Codex CLI 0.177.3; repair or delete the line";
            RecordingError::at(path, reader.line, format_args!("cannot understand this {what}: {cause}; {advice}"))
        })?;
    }
    let is_idle = log_builder.log.threads.is_empty();
    add_process(log_builder);
    let cut = "the transcript is cut off in mid-line; it is imported up to there";
    reader.cut_at.inspect(|line| builder.warn(format!("{}:{line}: {cut}", path.display())));
    if is_idle {
        builder.warn(format!("{}: no thread starts in it, so it adds no steps", path.display()));
    }
    Ok(())
}
