//! A command of bare words under a few rules, as a person writes it: with no `spells` or `truth` to help the checker.

use arbitrary::{Result, Unstructured};

use super::several;

const RULES: [&str; 6] = ["git", "git tag", "gh pr merge", "bun", "bash", "ls -l"];
const DECISIONS: [&str; 4] = ["forbidden", "forbidden", "prompt", "allow"];
const OPTIONS: [&str; 6] = ["-C", "-c", "-p", "-e", "--", "lib"];
/// What a shell, or a search for the commands inside a command, takes for more than a name.
const SPECIAL: [&str; 16] = [
    "env", "eval", "watch", "xargs", "echo", "sh", "pwsh", "if", "then", "done", "in", "repeat", "coproc", "function",
    "tag", "make",
];

/// The text of a scenario.
pub fn plain_words(bytes: &mut Unstructured<'_>) -> Result<String> {
    let rules = several(1..=3, bytes, |bytes| {
        let pattern: Vec<_> = bytes.choose(&RULES)?.split(' ').collect();
        Ok(format!("prefix_rule({pattern:?}, {:?}, justification={:?})\n", bytes.choose(&DECISIONS)?, pattern.concat()))
    })?;
    let script = several(1..=2, bytes, command)?.join(bytes.choose(&[" && ", " | "])?);
    let (write, run) = (format!("text = {:?}", rules.concat()), format!("id = 'a', run = {script:?}"));
    Ok(format!("format = 1\nsteps = [{{ write = {{ {write} }} }}, {{ command = {{ {run} }} }}]\n"))
}

fn command(bytes: &mut Unstructured<'_>) -> Result<String> {
    let mut words = Vec::new();
    let named = match bytes.arbitrary()? {
        true => bytes.choose(&RULES)?.split(' ').collect(),
        false => several(1..=2, bytes, |bytes| bytes.choose(&SPECIAL).copied())?,
    };
    for word in named {
        words.push(word);
        words.extend(several(0..=2, bytes, |bytes| bytes.choose(&OPTIONS).copied())?);
    }
    Ok(words.join(" "))
}
