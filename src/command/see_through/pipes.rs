//! What goes into a pipe, for the few commands that only pass on text which the script spells out.

use std::rc::Rc;

use super::scanner::{Input, SimpleCommand};
use super::words::unescape;
use super::{MAX_NESTING, WorkBudget};
use crate::command::lower::MAX_SCRIPT_BYTES;
use crate::command::wrapper::{basename, past_dashes};

/// What `echo` does with a backslash when it has no option. Bash prints it, and zsh and dash read an escape.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Echo {
    Plain,
    ReadsEscapes,
}

impl Echo {
    /// Whether the two differ for these commands.
    pub(super) fn matters_to(commands: &[SimpleCommand]) -> bool {
        let has_escape =
            |argv: &[String]| argv.iter().skip_while(|word| basename(word) != "echo").any(|it| it.contains('\\'));
        commands.iter().any(|command| matches!(command.input, Input::Pipe(_)))
            && commands.iter().any(|command| has_escape(&command.argv))
    }
}

/// What `commands[source]` prints. `inputs` has what each command reads, as far as that is known.
pub(super) fn output(
    source: usize,
    commands: &[SimpleCommand],
    inputs: &[Option<Rc<str>>],
    echo: Echo,
    depth: usize,
    allowance: &mut WorkBudget,
) -> Option<Rc<str>> {
    let SimpleCommand { argv, members, .. } = &commands[source];
    if members.is_empty() || depth > MAX_NESTING {
        return printed_by(argv, inputs.get(source)?.as_ref(), echo).filter(|printed| allowance.spend(printed.len()));
    }
    let mut text = String::new();
    for member in members {
        let printed = output(*member, commands, inputs, echo, depth + 1, allowance);
        text.extend(printed.as_deref().filter(|printed| allowance.spend(printed.len())));
    }
    Some(text.into())
}

fn printed_by(argv: &[String], input: Option<&Rc<str>>, echo: Echo) -> Option<Rc<str>> {
    let is_prefix = |word: &&String| matches!(word.as_str(), "builtin" | "command" | "noglob" | "nocorrect" | "env");
    // With no command, zsh runs `cat`.
    let Some((program, arguments)) = argv[argv.iter().take_while(is_prefix).count()..].split_first() else {
        return input.cloned();
    };
    match basename(program) {
        "cat" if arguments.iter().all(|file| file == "-") => input.cloned(),
        "tee" => input.cloned(),
        "echo" => {
            let is_flag =
                |word: &&String| word.strip_prefix('-').is_some_and(|it| it.trim_matches(['n', 'e', 'E']).is_empty());
            let (flags, words) = arguments.split_at(arguments.iter().take_while(is_flag).count());
            let has = |letter| flags.iter().any(|flag| flag.contains(letter));
            let text = words.join(" ") + if has('n') { "" } else { "\n" };
            Some(if has('e') || echo == Echo::ReadsEscapes && !has('E') { unescape(&text) } else { text }.into())
        }
        "print" => {
            let (mut flags, mut words, mut format) = (String::new(), arguments, None);
            while let [option, rest @ ..] = words
                && option.starts_with('-')
            {
                let (letters, value) =
                    option.split_at(option.find(['C', 'f', 'u', 'v', 'x', 'X']).map_or(option.len(), |at| at + 1));
                let takes_next =
                    value.is_empty() && letters.ends_with(['C', 'f', 'u', 'v', 'x', 'X']) && !rest.is_empty();
                if letters.ends_with('f') {
                    format = Some(if takes_next { &rest[0] } else { value });
                }
                flags += letters;
                words = &rest[usize::from(takes_next)..];
            }
            if let Some(format) = format {
                return Some(formatted(format, words));
            }
            let text = words.join(if flags.contains(['l', 'C']) { "\n" } else { " " })
                + if flags.contains('n') { "" } else { "\n" };
            Some(if flags.contains(['r', 'R']) { text } else { unescape(&text) }.into())
        }
        "printf" => past_dashes(arguments).split_first().map(|(format, values)| formatted(format, values)),
        _ => None,
    }
}

/// What `printf` makes of a format, as if no conversion had a width. The format repeats until no value is left.
fn formatted(format: &str, values: &[String]) -> Rc<str> {
    let (mut text, mut values) = (String::new(), values.iter());
    loop {
        let (mut rest, values_before) = (format, values.len());
        while let Some((before, conversion)) = rest.split_once('%') {
            let mut after =
                conversion.trim_start_matches(|it: char| it.is_ascii_digit() || "-+ #.".contains(it)).chars();
            text += &unescape(before);
            match after.next() {
                Some('%') | None => text.push('%'),
                Some('b') => text.extend(values.next().map(|value| unescape(value))),
                Some(_) => text.extend(values.next().map(String::as_str)),
            }
            rest = after.as_str();
        }
        text += &unescape(rest);
        // A script that is too long is reported as such.
        if values.len() == 0 || values.len() == values_before || text.len() > MAX_SCRIPT_BYTES {
            return text.into();
        }
    }
}
