//! Commands that the model runs from a script. The default model of Codex 0.177.3 has one tool, which takes JavaScript.
//!
//! The script is never run. Arguments are read where they are a literal, and count once a command with that text is seen.

use serde::Deserialize;

use crate::codex::protocol::{Arguments, TextPart};
use crate::codex::wording::{Ending, StopReason};

pub(super) const TOOL: &str = "exec";
pub(super) const NO_TRACE: &str = "this script has a command that left no trace: it was not reached, or it was refused \
    and the script hid the error; it is left out";

const CALL: &str = "tools.exec_command(";
/// Deeper arguments are not a command's, and reading them would take stack.
const MOST_BRACKETS: usize = 200;
/// Of one call's arguments, in bytes.
const LONGEST: usize = 64 << 10;

/// The latest script of a thread.
#[derive(Default)]
pub(super) struct CodeScript {
    /// Each with whether a command has matched it.
    literals: Vec<(Arguments, bool)>,
    /// How many more calls it spells out than have been seen.
    unseen: usize,
    is_running: bool,
}

/// What a script's output says.
#[derive(Default)]
pub(super) struct Told {
    pub(super) refused: Vec<Refused>,
    pub(super) lacks_a_command: bool,
}

/// A command that got no item.
pub(super) struct Refused {
    /// Shell-quoted.
    pub(super) command: Option<String>,
    pub(super) arguments: Option<Arguments>,
    pub(super) ending: Ending,
}

impl CodeScript {
    pub(super) fn read(source: &str) -> Self {
        let literals = source.split(CALL).skip(1).filter_map(literal).map(|arguments| (arguments, false)).collect();
        Self { literals, unseen: source.matches(CALL).count(), is_running: true }
    }

    pub(super) fn is_running(&self) -> bool {
        self.is_running
    }

    /// Of a shell-quoted command that has been seen. One literal may be run many times.
    pub(super) fn arguments_of(&mut self, command: &str) -> Option<Arguments> {
        self.unseen = self.unseen.saturating_sub(1);
        let text = shlex::split(command).filter(|_| self.is_running)?.pop()?;
        let same = self.literals.iter_mut().filter(|(arguments, _)| arguments.cmd == text);
        let (arguments, is_matched) = same.min_by_key(|(_, is_matched)| *is_matched)?;
        *is_matched = true;
        Some(arguments.clone())
    }

    pub(super) fn take_output(&mut self, output: &[TextPart]) -> Told {
        let Some((state, printed)) = output.split_first().filter(|(first, _)| first.text.starts_with("Script ")) else {
            return Told::default();
        };
        let errors = printed.iter().map(|part| part.text.strip_prefix("Script error:\n").unwrap_or(&part.text));
        let refused: Vec<_> = errors.filter_map(|error| self.refused_by(error)).collect();
        self.is_running = state.text.starts_with("Script running");
        // After an error, the rest of a script does not run.
        let has_reason = self.is_running || state.text.starts_with("Script failed") && !refused.is_empty();
        Told { refused, lacks_a_command: self.unseen > 0 && !has_reason }
    }

    fn refused_by(&mut self, error: &str) -> Option<Refused> {
        let ending = Ending::of_output(error)?;
        // One that the user refused has had an item.
        let why = if let Ending::Refused(Some(why)) = &ending { why } else { return None };
        StopReason::of(why).is_none().then_some(())?;
        let command =
            why.strip_prefix('`').and_then(|rest| rest.split_once("` rejected: ")).map(|(it, _)| it.to_owned());
        let arguments = match &command {
            Some(command) => self.arguments_of(command),
            // Calls are made in order, unless one is hidden among them.
            None if self.literals.iter().filter(|(_, is_matched)| !is_matched).count() == self.unseen => {
                let (arguments, is_matched) = self.literals.iter_mut().find(|(_, is_matched)| !is_matched)?;
                (*is_matched, self.unseen) = (true, self.unseen - 1);
                Some(arguments.clone())
            }
            None => return None,
        };
        Some(Refused { command, arguments, ending })
    }
}

/// The object that `rest` starts with, if all of it is literal.
fn literal(rest: &str) -> Option<Arguments> {
    let rest = &rest[..rest.floor_char_boundary(LONGEST)];
    let end = rest.match_indices(['{', '[']).nth(MOST_BRACKETS).map_or(rest.len(), |(place, _)| place);
    Arguments::deserialize(&mut json5::Deserializer::from_str(&rest[..end])).ok()
}
