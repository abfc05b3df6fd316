//! The key under which an approval is remembered: spelling must not change it, and nothing else may be left out of it.

use arbitrary::{Result, Unstructured};
use permitsim_engine::command::{Canonical, CommandRequest, Context, assess, shell_script};
use permitsim_engine::rules::Policy;

use crate::Trial;

fn key(argv: &[String]) -> Canonical {
    assess(&CommandRequest::new(argv, "/project"), &Context::new(&Policy::default())).canonical
}

fn in_bash(flag: &str, script: String) -> Vec<String> {
    vec!["/bin/bash".to_owned(), flag.to_owned(), script]
}

/// However the one command of `argv` is spaced and quoted, it has the same key.
pub fn respelling_keeps_the_key(argv: &[String], choices: &mut Unstructured<'_>) -> Result<Trial> {
    let Canonical::Command(words) = key(argv) else { return Ok(Trial::Vacuous) };
    let Some((program, arguments)) = words.split_first() else { return Ok(Trial::Vacuous) };
    // No script passes a NUL, and not every program can be named by a bare word.
    let alone = key(&in_bash("-c", program.clone()));
    if words.concat().contains('\0') || alone != Canonical::Command(vec![program.clone()]) {
        return Ok(Trial::Vacuous);
    }
    let mut script = format!("{}{program}", choices.choose(&["", " ", "\t", "\n", " \n "])?);
    for word in arguments {
        script += choices.choose(&[" ", "  ", "\t", " \\\n", " \\\n  "])?;
        script += &requote(word, choices)?;
    }
    script += choices.choose(&["", " ", "\n", ";", " ; ", "\t\n\n"])?;
    let respelled = in_bash(choices.choose(&["-c", "-lc"])?, script);
    assert_eq!(key(&respelled), Canonical::Command(words), "{argv:?} respelled as {respelled:?}");
    Ok(Trial::Judged)
}

fn requote(word: &str, choices: &mut Unstructured<'_>) -> Result<String> {
    let (first, second) = word.split_at(word.floor_char_boundary(choices.int_in_range(0..=word.len())?));
    let pieces = if first.is_empty() || second.is_empty() { vec![word] } else { vec![first, second] };
    let mut quote = |piece: &str| {
        let is_bare =
            !piece.is_empty() && piece.chars().all(|letter| letter.is_alphanumeric() || "_./".contains(letter));
        Ok(match choices.int_in_range(0..=2)? {
            0 if is_bare => piece.to_owned(),
            1 if !piece.contains(['"', '$', '`', '\\']) => format!("\"{piece}\""),
            _ => format!("'{}'", piece.replace('\'', "'\"'\"'")),
        })
    };
    pieces.into_iter().map(&mut quote).collect()
}

/// What two commands must share if they are to share an approval.
#[derive(Debug, PartialEq)]
enum Meaning<'a> {
    Words(Vec<String>),
    Script { flag: &'a str, script: &'a str },
    PowerShell(&'a str),
}

/// Checks that the key holds all of it. The words of a script are those that `shlex` finds.
fn meaning<'a>(argv: &'a [String], key: &Canonical) -> Meaning<'a> {
    match (key, shell_script(argv)) {
        (Canonical::Command(words), None) => {
            assert_eq!(words, argv);
            Meaning::Words(argv.to_vec())
        }
        (Canonical::Command(words), Some(script)) => {
            let is_blank = |letter| matches!(letter, ' ' | '\t' | '\n');
            let command = script.trim_end_matches(is_blank);
            let command = command.strip_suffix(';').unwrap_or(command);
            // `shlex` takes a line continuation between blanks for an empty word. So those go, even from inside quotes.
            let found = shlex::split(&command.replace("\\\n", "")).expect("its quotes are closed");
            let lost: &[char] = if command.contains("\\\n") { &['\\', '\n'] } else { &[] };
            let comparable = |words: &[String]| Vec::from_iter(words.iter().map(|word| word.replace(lost, "")));
            assert_eq!(comparable(words), comparable(&found), "{argv:?}");
            Meaning::Words(words.clone())
        }
        (Canonical::Script { flag, script }, Some(given)) => {
            assert_eq!([flag, script], [&argv[1], &argv[2]]);
            Meaning::Script { flag: &argv[1], script: given }
        }
        (Canonical::PowerShell(script), Some(given)) => {
            assert_eq!(script, given);
            Meaning::PowerShell(given)
        }
        _ => panic!("{argv:?} has no script, and the key {key:?}"),
    }
}

/// If `argv` and a near copy have equal keys, they have the same single segment, or the same flag and script.
pub fn equal_keys_mean_the_same(argv: &[String], choices: &mut Unstructured<'_>) -> Result<Trial> {
    let own_key = key(argv);
    let mut other = argv.to_vec();
    match (choices.int_in_range(0..=4)?, other.as_mut_slice()) {
        (0, [_, flag, _]) => *flag = if flag == "-c" { "-lc" } else { "-c" }.to_owned(),
        (1, [shell, ..]) => *shell = "/bin/sh".to_owned(),
        // It prints like the key, whatever kind that is.
        (2, _) => other = own_key.words().into_iter().map(str::to_owned).collect(),
        (_, [.., last]) => {
            let place = last.floor_char_boundary(choices.int_in_range(0..=last.len())?);
            last.insert_str(place, choices.choose(&[" ", "\n", "\r", "''", ";", "\\\n", "; a", "#", "A"])?);
        }
        (_, []) => {}
    }
    let other_key = key(&other);
    let meanings = (meaning(argv, &own_key), meaning(&other, &other_key));
    if own_key == other_key {
        assert_eq!(meanings.0, meanings.1, "{argv:?} and {other:?} share the key {own_key:?}");
    }
    Ok(Trial::judged_if(own_key == other_key && argv != other))
}
