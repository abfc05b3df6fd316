//! What a command is known to run, found without a shell parser.
//!
//! This reader is small on purpose, and says when it is not sure. A history can say more with `spells` and `truth`.

use std::path::{Component, Path, PathBuf};

/// The shape of a command line.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Shape {
    /// No shell wrapper: the argv is the command.
    Bare,
    /// A script of simple commands, which are these.
    Plain(Vec<Vec<String>>),
    /// A script that is certainly more than that.
    Opaque,
    #[default]
    Unsure,
}

/// Past these the engine may leave a script whole, however plain it is.
const SURE_BYTES: usize = 256 * 1024;
const SURE_PIPES: usize = 1000;

/// A command that starts with one of these is no simple command.
const KEYWORDS: [&str; 14] = [
    "if", "for", "while", "until", "case", "select", "function", "!", "export", "unset", "local", "declare",
    "readonly", "typeset",
];
/// These are keywords only to some shells, or only in some places.
const DOUBTFUL_KEYWORDS: [&str; 11] =
    ["time", "coproc", "repeat", "then", "elif", "else", "fi", "in", "do", "done", "esac"];

/// Whether a shell may take the word for syntax.
pub(crate) fn may_be_keyword(word: &str) -> bool {
    KEYWORDS.contains(&word) || DOUBTFUL_KEYWORDS.contains(&word)
}

/// A shell that is handed a script, and that script.
#[derive(Clone, Copy)]
pub(crate) enum Wrapper<'a> {
    Posix(&'a String),
    PowerShell(&'a String),
}

pub(crate) fn wrapper(argv: &[String]) -> Option<Wrapper<'_>> {
    let (shell, mut rest) = argv.split_first()?;
    let is = |word: &String, flags: [&str; 2]| flags.iter().any(|flag| flag.eq_ignore_ascii_case(word));
    match (without_extensions(shell), rest) {
        ("bash" | "zsh" | "sh", [flag, script]) if flag == "-c" || flag == "-lc" => Some(Wrapper::Posix(script)),
        ("pwsh" | "powershell", _) => loop {
            match rest {
                [flag, after @ ..] if is(flag, ["-NoLogo", "-NoProfile"]) => rest = after,
                [flag, script, ..] if is(flag, ["-Command", "-c"]) => return Some(Wrapper::PowerShell(script)),
                _ => return None,
            }
        },
        _ => None,
    }
}

pub fn shape(argv: &[String]) -> Shape {
    match wrapper(argv) {
        Some(Wrapper::Posix(script)) if script.len() > SURE_BYTES || script.matches('|').count() > SURE_PIPES => {
            Shape::Unsure
        }
        Some(Wrapper::Posix(script)) => split(script).map_or_else(|shape| shape, Shape::Plain),
        Some(Wrapper::PowerShell(_)) => Shape::Opaque,
        // Its script may be anywhere among its flags.
        None if starts_powershell(argv) => Shape::Unsure,
        None => Shape::Bare,
    }
}

pub(crate) fn starts_powershell(argv: &[String]) -> bool {
    argv.first().is_some_and(|program| matches!(without_extensions(program), "pwsh" | "powershell"))
}

fn without_extensions(program: &str) -> &str {
    basename(program).split('.').next().unwrap_or_default()
}

/// The path without its `.` and `..`.
pub(crate) fn fold(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut folded, component| {
        if component == Component::ParentDir {
            folded.pop();
        } else {
            folded.push(component);
        }
        folded
    })
}

pub fn basename(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

/// The words without all that a shell may take out when it splits them. Two commands that come to the same words have
/// the same outline, so a script that cannot be read can still be told from most others.
pub(crate) fn outline<'a>(words: impl IntoIterator<Item = &'a String>) -> String {
    words.into_iter().flat_map(|word| word.chars()).filter(|c| !c.is_whitespace() && !"'\"\\;".contains(*c)).collect()
}

fn split(script: &str) -> Result<Vec<Vec<String>>, Shape> {
    let (mut commands, mut words) = (Vec::new(), Vec::<String>::new());
    let mut rest = script.trim_matches([' ', '\t']);
    let mut needs_more = true;
    while !rest.is_empty() {
        let separator = ["&&", "||", "|", ";", "\n"].into_iter().find(|separator| rest.starts_with(separator));
        if let Some(separator) = separator {
            if words.is_empty() {
                return Err(Shape::Unsure);
            }
            commands.push(std::mem::take(&mut words));
            needs_more = separator.starts_with(['&', '|']);
            rest = &rest[separator.len()..];
        } else {
            let (word, after) = word(rest, words.is_empty())?;
            words.push(word);
            (rest, needs_more) = (after, false);
        }
        rest = rest.trim_start_matches([' ', '\t']);
    }
    commands.extend(Some(words).filter(|words| !words.is_empty()));
    if needs_more { Err(Shape::Unsure) } else { Ok(commands) }
}

/// One word, wholly bare or wholly quoted, and what follows it.
fn word(text: &str, is_program: bool) -> Result<(String, &str), Shape> {
    let (word, after) = match text.strip_prefix(['\'', '"']) {
        Some(_) if is_program => return Err(Shape::Opaque),
        Some(inside) => {
            let (word, after) = inside.split_once(&text[..1]).ok_or(Shape::Unsure)?;
            match word.chars().find(|c| text.starts_with('"') && "$`\\\n".contains(*c)) {
                Some('$' | '`') => return Err(Shape::Opaque),
                Some(_) => return Err(Shape::Unsure),
                None => (word, after),
            }
        }
        None => {
            text.split_at(text.find(|c: char| !c.is_alphanumeric() && !"_./:,+-=".contains(c)).unwrap_or(text.len()))
        }
    };
    let is_a_name =
        |name: &str| name.starts_with(char::is_alphabetic) && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    let is_assignment = word.split_once('=').is_some_and(|(name, _)| is_a_name(name));
    match after.chars().next() {
        _ if is_program && (is_assignment || KEYWORDS.contains(&word)) => Err(Shape::Opaque),
        _ if text.starts_with('=')
            // Such as `sub/X=1` and `X+=1`.
            || is_program && word.contains('=')
            || is_program && DOUBTFUL_KEYWORDS.contains(&word)
            || is_program
                && !word.starts_with(|c: char| c.is_alphabetic() || "_./".contains(c))
                && !word.is_empty() =>
        {
            Err(Shape::Unsure)
        }
        Some('&') if !after.starts_with("&&") => Err(Shape::Opaque),
        None | Some(' ' | '\t' | '\n' | ';' | '|' | '&') => Ok((word.to_owned(), after)),
        Some('<' | '>' | '(' | ')' | '{' | '}' | '$' | '`' | '*' | '?' | '~' | '#' | '[' | '^') => Err(Shape::Opaque),
        Some(_) => Err(Shape::Unsure),
    }
}

#[cfg(test)]
mod tests {
    use super::{Shape, shape};

    fn of(script: &str) -> Shape {
        shape(&["/bin/bash", "-lc", script].map(String::from))
    }

    #[test]
    fn scripts_are_split_only_when_that_is_certain() {
        let words = |text: &str| text.split(',').map(String::from).collect::<Vec<_>>();
        assert_eq!(of(" a  'x y' \"z\" && b -c;"), Shape::Plain(vec![words("a,x y,z"), words("b,-c")]));
        for opaque in ["a > f", "X=1 a", "a & b", "(a)", "a $X", "a \"$X\"", "\"a\" b", "if a; then b; fi", "a # b"] {
            assert_eq!(of(opaque), Shape::Opaque, "{opaque}");
        }
        let (long, piped) = (format!("a {}", "b".repeat(300_000)), format!("a{}", "|a".repeat(3000)));
        for unsure in
            [&long, &piped, "", "a &&", "a ;; b", "a 'b", "a b\\ c", "a b'c'", "12 a", "a ==", "a/X=1 b", "a\r\n"]
        {
            assert_eq!(of(unsure), Shape::Unsure, "{unsure:?}");
        }
    }
}
