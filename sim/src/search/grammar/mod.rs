//! Grammars for all that the engine reads. Each builds a spelling from a meaning, so it knows the truth of what it
//! makes: the real host, the class of an address, the commands in a script, the rules in a file.
//!
//! They follow the manual and the programs' own manuals, and share no code or table with the engine. The tests here
//! hold the checker's readers to the same truth.

pub(super) mod addresses;
pub(super) mod commands;
pub(super) mod hosts;
pub(super) mod invocations;
mod rare_syntax;
pub(super) mod rules;
pub(super) mod scripts;
#[cfg(test)]
mod tests;
mod wrappers;

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_owned).collect()
}
