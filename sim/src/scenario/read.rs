//! From a file to a [`Scenario`], or to an error that says where and what next.

use std::path::Path;
use std::{fmt, io};

use serde::Deserialize;
use toml::de::{DeTable, Deserializer};

use super::limits::{self, MAX_BYTES};
use super::{FORMAT, Scenario, Script, validate};

const LONGEST_SHOWN: usize = 256 << 10;
const SMALLEST: &str = "a scenario starts with `format = 1`, and has a list of `steps`";

/// Why a scenario cannot be used. Displays as `FILE:LINE:COLUMN: what is wrong; what to do`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {message}")]
pub struct ScenarioError {
    place: String,
    message: String,
}

impl ScenarioError {
    pub(super) fn about(place: impl fmt::Display, message: impl fmt::Display) -> Self {
        Self { place: place.to_string(), message: message.to_string() }
    }
}

/// Something wrong at a byte offset.
pub(super) struct Mistake {
    offset: usize,
    pub(super) message: String,
}

impl Mistake {
    pub(super) fn at(offset: usize, message: impl Into<String>) -> Self {
        Self { offset, message: message.into() }
    }

    /// An error worded by serde, which lists what it expected in backticks.
    pub(super) fn reworded(offset: usize, message: &str) -> Self {
        let Some((given, expected)) = message.split_once("`, expected ").filter(|_| message.starts_with("unknown "))
        else {
            let hint = if message.starts_with("wanted exactly 1 element") {
                "; a step is a table with one key, such as { cancel = \"c\" }"
            } else {
                ""
            };
            return Self::at(offset, format!("{message}{hint}"));
        };
        let known: Vec<_> = expected.split('`').skip(1).step_by(2).collect();
        let (kind, given) = given.split_once(" `").unwrap_or(("unknown", given));
        let kind = kind.replace("variant", if known.contains(&"race") { "step" } else { "value" });
        Self::at(offset, format!("{kind} {given:?}; {}", suggest(given, &known, "it can be")))
    }
}

/// Points at the nearest of the known names, or else lists some of them after `lead`.
pub(super) fn suggest(given: &str, known: &[&str], lead: &str) -> String {
    const SHOWN: usize = 48;
    let given: String = given.chars().take(100).collect::<String>().to_lowercase();
    let scored = known.iter().map(|name| (strsim::jaro_winkler(&given, &name.to_lowercase()), name));
    if let Some((_, nearest)) = scored.filter(|(score, _)| *score > 0.85).max_by(|a, b| a.0.total_cmp(&b.0)) {
        return format!("did you mean {nearest:?}?");
    }
    let mut shown: Vec<_> = known.iter().take(SHOWN).map(|name| format!("{name:?}")).collect();
    if known.len() > SHOWN {
        shown.push(format!("{} more", known.len() - SHOWN));
    }
    let joint = if lead.ends_with("be") { "or" } else { "and" };
    match shown.split_last() {
        None => format!("{lead} none before this"),
        Some((only, [])) => format!("{lead} {only}"),
        Some((last, rest)) => format!("{lead} {} {joint} {last}", rest.join(", ")),
    }
}

/// Where a scenario came from.
#[derive(Clone, Debug, Default)]
pub(crate) struct Source {
    pub(super) location: String,
    /// Unless it is too long to show.
    pub(crate) text: Option<String>,
    line_starts: Vec<usize>,
}

impl Source {
    fn new(location: &str, text: &str) -> Self {
        let line_starts = std::iter::once(0).chain(text.match_indices('\n').map(|(end, _)| end + 1)).collect();
        Self {
            location: location.to_owned(),
            text: (text.len() <= LONGEST_SHOWN).then(|| text.to_owned()),
            line_starts,
        }
    }

    pub(super) fn stem(&self) -> &str {
        let path = self.location.strip_prefix(super::builtin::PREFIX).unwrap_or(&self.location);
        Path::new(path).file_stem().and_then(|stem| stem.to_str()).unwrap_or(path)
    }

    pub(crate) fn line(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|&start| start <= offset)
    }

    pub(super) fn start_of(&self, line: usize) -> Option<usize> {
        self.line_starts.get(line.checked_sub(1)?).copied()
    }

    fn error(&self, text: &str, Mistake { offset, message }: Mistake) -> ScenarioError {
        let line = self.line(offset);
        let column = 1 + text[self.line_starts[line - 1]..text.floor_char_boundary(offset)].chars().count();
        ScenarioError::about(format_args!("{}:{line}:{column}", self.location), message)
    }
}

impl Scenario {
    /// Reads a scenario from TOML text. `location` names it in messages.
    pub fn parse(location: &str, text: &str) -> Result<Self, ScenarioError> {
        // CRLF would otherwise survive inside multi-line strings, and so inside the simulated files.
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let checked = limits::check_size(&text).and_then(|()| script(&text)).and_then(validate::check);
        match checked {
            Ok((script, semantics)) => Ok(Self {
                script: script.into(),
                semantics,
                source: Source::new(location, &text).into(),
                changed: None,
            }),
            Err(mistake) => {
                let read = &text[..text.floor_char_boundary(mistake.offset)];
                Err(Source::new(location, read).error(read, mistake))
            }
        }
    }

    /// Reads a scenario file.
    pub fn read(path: &Path) -> Result<Self, ScenarioError> {
        let location = path.display().to_string();
        let bytes = crate::helpers::files::read(path, MAX_BYTES).map_err(|error| {
            let cure =
                if error.kind() == io::ErrorKind::FileTooLarge { "split the scenario" } else { "check the path" };
            ScenarioError::about(&location, format_args!("{error}; {cure}"))
        })?;
        match std::str::from_utf8(&bytes) {
            Ok(text) => Self::parse(&location, text),
            Err(error) => {
                let valid = String::from_utf8_lossy(&bytes[..error.valid_up_to()]);
                let mistake = Mistake::at(valid.len(), "this is not UTF-8 text; save the file as UTF-8");
                Err(Source::new(&location, &valid).error(&valid, mistake))
            }
        }
    }

    /// Reads the scenarios that a path names: a file, every `*.toml` below a directory, or `builtin:NAME`.
    pub fn read_all(path: &Path) -> Result<Vec<Self>, ScenarioError> {
        if let Some(name) = path.to_str().and_then(|path| path.strip_prefix(super::builtin::PREFIX)) {
            return Self::builtin_named(name);
        }
        if !path.is_dir() {
            return Ok(vec![Self::read(path)?]);
        }
        let mut scenarios = Vec::new();
        for entry in walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name() {
            let entry = entry.map_err(|error| ScenarioError::about(path.display(), error))?;
            if entry.file_type().is_file() && entry.path().extension().is_some_and(|extension| extension == "toml") {
                scenarios.push(Self::read(entry.path())?);
            }
        }
        if scenarios.is_empty() {
            let message = "no scenarios (*.toml) in this directory; name another, or none for the built-in ones";
            return Err(ScenarioError::about(path.display(), message));
        }
        Ok(scenarios)
    }
}

fn script(text: &str) -> Result<Script, Mistake> {
    let from_toml =
        |error: toml::de::Error| Mistake::reworded(error.span().map_or(0, |span| span.start), error.message());
    let table = DeTable::parse(text).map_err(|error| {
        let Mistake { offset, message } = from_toml(error);
        Mistake::at(offset, format!("not valid TOML: {}", likely_cause(text, offset).unwrap_or(&message)))
    })?;
    if table.get_ref().is_empty() {
        return Err(Mistake::at(0, format!("the file is empty; {SMALLEST}")));
    }
    // First of all: a newer format's steps would otherwise be reported as misspelled.
    let format = table.get_ref().get("format").ok_or_else(|| Mistake::at(0, format!("no `format`; {SMALLEST}")))?;
    match format.get_ref().as_integer().and_then(|number| u64::from_str_radix(number.as_str(), number.radix()).ok()) {
        Some(known) if known == u64::from(FORMAT) => {}
        Some(newer) if newer > u64::from(FORMAT) => {
            let message =
                format!("format {newer} is newer than this permitsim, which reads format {FORMAT}; upgrade it");
            return Err(Mistake::at(format.span().start, message));
        }
        _ => {
            let message = format!("no such format; write `format = {FORMAT}`, with no quotes");
            return Err(Mistake::at(format.span().start, message));
        }
    }
    Script::deserialize(Deserializer::from(table)).map_err(from_toml)
}

/// What an editor, or a paste from a page, has left where the text stops parsing.
fn likely_cause(text: &str, offset: usize) -> Option<&'static str> {
    let (before, after) = text.split_at(text.floor_char_boundary(offset));
    let here = |marks: &[char]| before.ends_with(marks) || after.starts_with(marks);
    let line = before.rsplit('\n').next().unwrap_or_default();
    if here(&['\r']) {
        Some("a line ends in a carriage return (CR) alone; save the file with LF or CRLF line ends")
    } else if here(&['\u{a0}']) {
        Some("this is a no-break space; replace it with a space")
    } else if here(&['“', '”', '‘', '’']) {
        Some("this is a curly quote; replace it with a straight one")
    } else if text[before.len() - line.len()..].starts_with("```") {
        Some("this is a Markdown code fence; remove it")
    } else {
        None
    }
}
