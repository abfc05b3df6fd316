//! The built-in test for commands that are dangerous although no rule names them.
//!
//! It is Codex CLI's, gaps included, under every semantics. Rules are the way to close the gaps.

use super::lower::{Construct, Fuel, Opaque, Script};
use super::wrapper::{Wrapper, basename, past_dashes};

/// How many wrappers a command may stand behind.
const MAX_DEPTH: usize = 8;

/// Why a command that no rule matches is treated with suspicion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Danger {
    /// It is, or holds, `rm` with `-f` or `--force`.
    ForcedRm,
    /// It is too long or too deeply wrapped to be checked.
    Unchecked,
}

pub(super) fn of_command(argv: &[String], fuel: &Fuel) -> Option<Danger> {
    command(argv, 0, fuel)
}

/// The same as [`of_command`] on the wrapper of `script`, without parsing it again.
pub(super) fn of_script(script: &Opaque<'_>, fuel: &Fuel) -> Option<Danger> {
    opaque(script, 0, fuel)
}

fn command(argv: &[String], depth: usize, fuel: &Fuel) -> Option<Danger> {
    if depth > MAX_DEPTH {
        return Some(Danger::Unchecked);
    }
    let (program, arguments) = argv.split_first()?;
    match basename(program) {
        "rm" => {
            let forces = |word: &String| {
                word == "--force" || word.starts_with('-') && !word.starts_with("--") && word.contains('f')
            };
            arguments.iter().take_while(|word| *word != "--").any(forces).then_some(Danger::ForcedRm)
        }
        "sudo" => command(arguments, depth + 1, fuel),
        "env" => {
            let sets = |word: &str| word.find('=').is_some_and(|equals| equals > 0) && !word.starts_with('-');
            let skipped =
                arguments.iter().take_while(|word| *word == "-i" || *word == "--ignore-environment" || sets(word));
            command(past_dashes(&arguments[skipped.count()..]), depth + 1, fuel)
        }
        "trap" => script(past_dashes(arguments).first().filter(|action| !action.starts_with('-'))?, depth + 1, fuel),
        _ => match Wrapper::of(argv)? {
            Wrapper::Bash { script: text, .. } => script(text, depth, fuel),
            Wrapper::PowerShell { .. } => None,
        },
    }
}

/// `depth` is that of the shell that runs `text`.
fn script(text: &str, depth: usize, fuel: &Fuel) -> Option<Danger> {
    if depth > MAX_DEPTH {
        return Some(Danger::Unchecked);
    }
    match Script::new(text, fuel) {
        Script::Plain(commands) => commands.iter().find_map(|argv| command(argv, depth + 1, fuel)),
        Script::Opaque(script) => opaque(&script, depth, fuel),
    }
}

fn opaque(script: &Opaque<'_>, depth: usize, fuel: &Fuel) -> Option<Danger> {
    if script.obstacle.construct == Construct::OverLimit {
        return Some(Danger::Unchecked);
    }
    script.find_command(|argv| command(argv, depth + 1, fuel))
}
