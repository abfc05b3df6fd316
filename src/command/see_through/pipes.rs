//! What goes into a pipe, for the few commands that only pass on text which the script spells out.

use std::rc::Rc;

use super::scanner::SimpleCommand;
use super::words::unescape;
use super::{MAX_NESTING, WorkBudget};
use crate::command::wrapper::basename;

/// What `commands[source]` prints. `inputs` has what each command reads, as far as that is known.
pub(super) fn output(
    source: usize,
    commands: &[SimpleCommand],
    inputs: &[Option<Rc<str>>],
    depth: usize,
    allowance: &mut WorkBudget,
) -> Option<Rc<str>> {
    let SimpleCommand { argv, members, .. } = &commands[source];
    if members.is_empty() || depth > MAX_NESTING {
        return printed_by(argv, inputs.get(source)?.as_ref());
    }
    let mut text = String::new();
    for member in members {
        let printed = output(*member, commands, inputs, depth + 1, allowance);
        text.extend(printed.as_deref().filter(|printed| allowance.spend(printed.len())));
    }
    Some(text.into())
}

fn printed_by(argv: &[String], input: Option<&Rc<str>>) -> Option<Rc<str>> {
    let (program, arguments) = argv.split_first()?;
    match (basename(program), arguments) {
        ("cat", _) if arguments.iter().all(|file| file == "-") => input.cloned(),
        ("tee", _) => input.cloned(),
        ("echo", _) => {
            let is_flag =
                |word: &&String| word.strip_prefix('-').is_some_and(|it| it.trim_matches(['n', 'e', 'E']).is_empty());
            let (flags, words) = arguments.split_at(arguments.iter().take_while(is_flag).count());
            let has = |letter| flags.iter().any(|flag| flag.contains(letter));
            let text = words.join(" ") + if has('n') { "" } else { "\n" };
            Some(if has('e') { unescape(&text) } else { text }.into())
        }
        ("print", _) => {
            let (flags, words) = arguments.split_at(arguments.iter().take_while(|word| word.starts_with('-')).count());
            let has = |letters: &[char]| flags.iter().any(|flag| flag.contains(letters));
            let text = words.join(if has(&['l']) { "\n" } else { " " }) + if has(&['n']) { "" } else { "\n" };
            Some(if has(&['r', 'R']) { text } else { unescape(&text) }.into())
        }
        ("printf", [format, parts @ ..]) if format == "%s" => Some(parts.concat().into()),
        ("printf", [format, lines @ ..]) if format == "%s\\n" || format == "%s\n" => {
            Some((lines.join("\n") + "\n").into())
        }
        ("printf", [format]) => Some(unescape(format).into()),
        _ => None,
    }
}
