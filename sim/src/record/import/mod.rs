//! From transcripts of `codex app-server` to a scenario that expects what they show.
//!
//! [`gather`] reads the messages into a [`log`], [`owner`] infers who made each network request, and [`builder`] writes
//! the steps.

mod builder;
mod commands;
mod files;
mod gather;
mod hosts;
mod log;
mod owner;

use std::collections::BTreeSet;
use std::mem;
use std::path::{Path, PathBuf};

use self::builder::ScenarioBuilder;
use self::gather::LogBuilder;
use super::RecordingError;
use super::start_rules::StartRules;
use super::transcript::{Direction, Reader};
use crate::codex::protocol;
use crate::scenario::Scenario;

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

/// A scenario made from transcripts.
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
        super::save(path, self.text.as_bytes())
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
        let mut builder = ScenarioBuilder::new(rules.as_deref().map(StartRules::read).transpose()?);
        let mut warnings = Vec::new();
        let names: BTreeSet<_> = self.transcripts.iter().map(|path| path.file_name()).collect();
        for path in &self.transcripts {
            let short = path.file_name().filter(|_| names.len() == self.transcripts.len());
            read(path, &short.unwrap_or(path.as_os_str()).to_string_lossy(), &mut builder, &mut warnings)?;
        }
        if rules.is_none() {
            warnings.push("no starting rules were found, so there are none; name them with -r".to_owned());
        }
        let (prompts, inferred) = (builder.prompts, builder.inferred);
        let text = builder.print(&warnings);
        match Scenario::parse("the scenario", &text) {
            Ok(_) => Ok(Imported { text, prompts, inferred, rules, warnings }),
            Err(error) => Err(RecordingError::about(first, format_args!("replay could not read the result: {error}"))),
        }
    }
}

fn read(
    path: &Path,
    name: &str,
    builder: &mut ScenarioBuilder,
    warnings: &mut Vec<String>,
) -> Result<(), RecordingError> {
    let mut reader = Reader::open(path)?;
    let mut add_process = |LogBuilder { log, gaps, .. }| {
        warnings.extend(gaps.iter().map(|(gap, line)| format!("{}:{line}: {gap}", path.display())));
        builder.add_process(name, &log);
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
    warnings.extend(reader.cut_at.map(|line| format!("{}:{line}: {cut}", path.display())));
    warnings.extend(is_idle.then(|| format!("{}: no thread starts in it, so it adds no steps", path.display())));
    Ok(())
}
