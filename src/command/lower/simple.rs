//! The fast path: most scripts are a few harmless words, and need no parser.

/// Words that a shell or the grammar treats specially at the start of a command.
pub(super) fn is_reserved(name: &str) -> bool {
    matches!(
        name,
        "!" | "case" | "coproc" | "do" | "done" | "elif" | "else" | "esac" | "fi" | "for" | "function" | "if" | "in"
    ) || matches!(name, "select" | "then" | "until" | "while")
        || matches!(name, "declare" | "export" | "local" | "readonly" | "typeset" | "unset" | "unsetenv")
}

/// The commands of `script`, if it is so simple that the full path is certain to give the same.
pub(super) fn split(script: &str) -> Option<Vec<Vec<String>>> {
    let bytes = script.as_bytes();
    let (mut commands, mut argv) = (Vec::new(), Vec::new());
    let mut at = 0;
    while let Some(byte) = bytes.get(at) {
        at += match (byte, bytes.get(at + 1)) {
            (b' ', _) => 1,
            (b'&', Some(b'&')) | (b'|', _) | (b';', _) if !argv.is_empty() => {
                commands.push(std::mem::take(&mut argv));
                if *byte != b';' && bytes.get(at + 1) == Some(byte) { 2 } else { 1 }
            }
            (b'\'' | b'"', _) if !argv.is_empty() => {
                let inside = quoted(&script[at..])?;
                argv.push(inside.to_owned());
                inside.len() + 2
            }
            _ => {
                let length = bytes[at..].iter().position(|byte| ends_word(*byte)).unwrap_or(bytes.len() - at);
                let word = &script[at..at + length];
                if !(if argv.is_empty() { is_name(word) } else { is_argument(word) }) {
                    return None;
                }
                argv.push(word.to_owned());
                length
            }
        };
    }
    if argv.is_empty() {
        return None;
    }
    commands.push(argv);
    Some(commands)
}

/// The inside of the quotes that start `rest`, if they are a whole word and hold nothing that needs a second look.
fn quoted(rest: &str) -> Option<&str> {
    let (inside, after) = rest[1..].split_once(&rest[..1])?;
    let is_text = inside.bytes().all(|byte| matches!(byte, b' '..=b'~') && !matches!(byte, b'$' | b'`' | b'\\'));
    (is_text && after.bytes().next().is_none_or(ends_word)).then_some(inside)
}

fn ends_word(byte: u8) -> bool {
    matches!(byte, b' ' | b'&' | b'|' | b';')
}

fn is_safe(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'/' | b'-')
}

fn is_name(word: &str) -> bool {
    word.bytes().next().is_some_and(|first| first.is_ascii_alphabetic() || first == b'.' || first == b'/')
        && word.bytes().all(is_safe)
        && !is_reserved(word)
        && word != "time"
}

fn is_argument(word: &str) -> bool {
    word.bytes().next().is_some_and(is_safe)
        && word != "-"
        && word.bytes().all(|byte| is_safe(byte) || matches!(byte, b'=' | b':' | b','))
}
