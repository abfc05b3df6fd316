//! Changes to a scenario's steps, as `replay` takes them on its command line. Every step keeps its line.

use std::fmt;
use std::sync::Arc;

use serde::Deserialize;

use super::read::Mistake;
use super::{Located, Scenario, ScenarioError, Script, Start, Step, inline, validate};
use crate::helpers::shell;

#[derive(Clone, Debug)]
pub(crate) struct Change {
    line: usize,
    edit: Edit,
}

#[derive(Clone, Debug)]
enum Edit {
    InsertBefore(Step),
    Replace(Step),
    Remove,
}

/// How a scenario came from another.
#[derive(Debug)]
pub(crate) struct Changed {
    pub(crate) original: Scenario,
    pub(crate) changes: Vec<Change>,
    /// Of the steps that are new.
    pub(crate) offsets: Vec<usize>,
}

const FORM: &str = r#"write LINE:STEP, such as '12:fault = { op = "write" }'"#;

/// A step may be pasted from a file, or be without its outer braces.
fn line_and_step(text: &str) -> Result<(usize, Step), String> {
    let (line, step) =
        text.split_once(':').and_then(|(line, step)| Some((line.trim().parse().ok()?, step))).ok_or(FORM)?;
    let step = step.trim().trim_end_matches(',');
    let table = if step.starts_with('{') { step.to_owned() } else { format!("{{ {step} }}") };
    let value = toml::de::ValueDeserializer::parse(&table).map_err(|error| format!("{}; {FORM}", error.message()))?;
    Ok((line, Step::deserialize(value).map_err(|error| Mistake::reworded(0, error.message()).message)?))
}

impl Change {
    pub(crate) fn insert(text: &str) -> Result<Self, String> {
        line_and_step(text).map(|(line, step)| Self { line, edit: Edit::InsertBefore(step) })
    }

    pub(crate) fn replace(text: &str) -> Result<Self, String> {
        line_and_step(text).map(|(line, step)| Self { line, edit: Edit::Replace(step) })
    }

    pub(crate) fn remove(text: &str) -> Result<Self, String> {
        Ok(Self { line: text.parse().map_err(|_| "write the number of a line")?, edit: Edit::Remove })
    }

    pub(crate) fn flag(&self) -> String {
        let with =
            |flag: &str, step: &Step| format!(" --{flag} {}", shell::quote(&format!("{}:{}", self.line, inline(step))));
        match &self.edit {
            Edit::InsertBefore(step) => with("insert", step),
            Edit::Replace(step) => with("replace", step),
            Edit::Remove => format!(" --remove {}", self.line),
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.edit, self.line) {
            (Edit::InsertBefore(step), line) => write!(f, "{step} comes before line {line}"),
            (Edit::Replace(step), line) => write!(f, "line {line} is {step}"),
            (Edit::Remove, line) => write!(f, "line {line} is left out"),
        }
    }
}

impl Scenario {
    pub(crate) fn with_changes(&self, changes: &[Change]) -> Result<Self, ScenarioError> {
        let mut steps = self.script.steps.clone();
        // The start that goes without saying may now come elsewhere.
        let implied = steps
            .windows(2)
            .position(|pair| pair[0].value == Step::Start(Start::default()) && pair[0].offset == pair[1].offset);
        implied.into_iter().for_each(|place| drop(steps.remove(place)));
        let (mut pending, mut offsets) = (changes.iter().collect::<Vec<_>>(), Vec::new());
        let mut steps = self.apply(steps, &mut pending, &mut offsets);

        let last = self.script.steps.iter().flat_map(offsets_in).max().unwrap_or(0);
        for Change { line, edit } in pending {
            let problem = match (edit, self.source.start_of(*line)) {
                (Edit::InsertBefore(step), Some(offset)) if offset > last => {
                    offsets.push(offset);
                    steps.push(Located { value: step.clone(), offset });
                    continue;
                }
                _ if changes.iter().filter(|other| other.line == *line).count() > 1 => {
                    "no step starts on this line, or it is changed twice"
                }
                _ => "no step starts on this line",
            };
            return Err(ScenarioError::about(
                format_args!("{}:{line}", self.location()),
                format_args!("{problem}; take the number from the timeline or the file"),
            ));
        }
        let (script, _) = validate::check(Script { steps, ..Script::clone(&self.script) }).map_err(|mistake| {
            ScenarioError::about(self.location(), format_args!("with that change, {}", mistake.message))
        })?;
        let changed = Changed { original: self.clone(), changes: changes.to_vec(), offsets };
        Ok(Self { script: script.into(), changed: Some(Arc::new(changed)), ..self.clone() })
    }

    /// Each change goes to the first step that starts on its line.
    fn apply(
        &self,
        steps: Vec<Located<Step>>,
        pending: &mut Vec<&Change>,
        offsets: &mut Vec<usize>,
    ) -> Vec<Located<Step>> {
        let mut changed = Vec::new();
        for mut step in steps {
            let (line, offset) = (self.source.line(step.offset), step.offset);
            let mut add = |new: &Step| {
                offsets.push(offset);
                changed.push(Located { value: new.clone(), offset });
            };
            pending.retain(|change| match &change.edit {
                Edit::InsertBefore(new) if change.line == line => {
                    add(new);
                    false
                }
                _ => true,
            });
            match pending.iter().position(|change| change.line == line).map(|place| &pending.remove(place).edit) {
                Some(Edit::Replace(new)) => add(new),
                Some(_) => {}
                None => {
                    if let Step::Race(race) = &mut step.value {
                        race.steps = self.apply(std::mem::take(&mut race.steps), pending, offsets);
                    }
                    // Still on its line, and told apart from what was put before it.
                    changed.push(Located { offset: offset + usize::from(offsets.contains(&offset)), ..step });
                }
            }
        }
        changed
    }
}

fn offsets_in(step: &Located<Step>) -> impl Iterator<Item = usize> {
    let members = if let Step::Race(race) = &step.value { &race.steps[..] } else { &[] };
    members.iter().map(|member| member.offset).chain([step.offset])
}
