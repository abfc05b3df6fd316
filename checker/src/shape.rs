//! What a command is known to run, found without a shell parser.
//!
//! This reader is small on purpose, and says when it is not sure. A history can say more with `spells`.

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

const KEYWORDS: [&str; 14] = [
    "if", "for", "while", "until", "case", "select", "function", "!", "export", "unset", "local", "declare",
    "readonly", "typeset",
];

pub fn shape(argv: &[String]) -> Shape {
    let program = argv.first().map_or("", |first| basename(first));
    match argv {
        [_, flag, script] if matches!(program, "bash" | "zsh" | "sh") && matches!(flag.as_str(), "-c" | "-lc") => {
            if script.len() > SURE_BYTES || script.matches('|').count() > SURE_PIPES {
                return Shape::Unsure;
            }
            split(script).map_or_else(|shape| shape, Shape::Plain)
        }
        _ if program.contains("sh.") || program.starts_with("pwsh") || program.starts_with("powershell") => {
            Shape::Unsure
        }
        _ => Shape::Bare,
    }
}

pub fn basename(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

/// The words without all that a shell may take out when it splits them. Two commands that come to the same words have
/// the same outline, so a script that cannot be read can still be told from most others.
pub(crate) fn outline<'a>(words: impl IntoIterator<Item = &'a String>) -> String {
    words.into_iter().flat_map(|word| word.chars()).filter(|c| !c.is_whitespace() && !"'\"\\;".contains(*c)).collect()
}

/// The script, if this is a shell that is given one.
pub(crate) fn script(argv: &[String]) -> Option<&String> {
    let [shell, flag, script] = argv else { return None };
    let name = basename(shell).split('.').next().unwrap_or_default();
    (matches!(name, "bash" | "zsh" | "sh") && matches!(flag.as_str(), "-c" | "-lc")).then_some(script)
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
    let is_assignment = word.split_once('=').is_some_and(|(name, _)| name.starts_with(char::is_alphabetic));
    match after.chars().next() {
        _ if is_program && (is_assignment || KEYWORDS.contains(&word)) => Err(Shape::Opaque),
        _ if text.starts_with('=')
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
        for unsure in [&long, &piped, "", "a &&", "a ;; b", "a 'b", "a b\\ c", "a b'c'", "12 a", "a ==", "a\r\n"] {
            assert_eq!(of(unsure), Shape::Unsure, "{unsure:?}");
        }
    }
}
