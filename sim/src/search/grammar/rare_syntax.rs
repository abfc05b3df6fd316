//! Shell syntax that see-through must follow, and that the grammar behind splitting and the dangerous test may not know.
//! So it stands only in a script that neither of those reads, such as the argument of `eval`.

use super::commands::Simple;
use super::scripts::{Script, is_bare, quoted_if_need_be};
use crate::simulator::world::Seeded;

/// Each runs the command `§`.
const FRAMES: &[&str] = &[
    "§ &>> f",
    "{fd}> f §",
    "2>&1 §",
    ">&- §",
    "<&- §",
    "<> f §",
    ">| f §",
    "<& 3 §",
    "X=(a b) §",
    "X=(\na # it's\n) §",
    "X[1 + 2]=a §",
    "{,} §",
    "coproc §",
    "coproc name { §; }",
    "nocorrect X=1 §",
    "- §",
    "genv §",
    "gtime -f a §",
    "gxargs §",
    "gfind . -exec § ';'",
    "time -p { §; }",
    "time ( § )",
    "!(§)",
    "f() ( § )",
    "function f() { §; }",
    "(( v + 1 )); §",
    "(( $( § ) ))",
    "((§) )",
    "for ((v = 0; v < 2; v++)) { §; }",
    "for v do §; done",
    "select v in 1; do §; done",
    "case a in a) true;& (b) §;;& esac",
    "case $( § ) in esac",
    "[[ a =~ ^(b|c)$ ]] && §",
    "true a#b; §",
    "true $@ $# \"$\" $; §",
    "true @(a|$( § ))",
    "true > >( § )",
    "true $[1 + $( § )]",
    "true $((1 + $( § )))",
    "true $((1 << 2))\n§",
    "true ${X#$( § )}",
    "true ${X:-\\}<( § )}",
    "true \"${X:-\"$( § )\"}\"",
    "true $(case a in a) §;; esac)",
    "true $(cat <<E\na\nE); §",
    "true \"$(cat <<'E'\n)\nE\n)\"; §",
    "ash 0<<'END'\n§\nEND",
    "cat <<E <<F; §\nE\nF",
    "cat <<E\n\\$a $( § )\nE",
    "cat <<'E'\na\\\nE\n§",
    "cat <<E\na\\\\\nE\n§",
    "# it's \\\n§",
];

/// The same, for a command with nothing in it that needs quoting.
const FRAMES_OF_BARE_WORDS: &[&str] =
    &["true \"${X:-'$(§)'}\"", "true ${X#`§`}", "true `true \\`§\\``", "true \"`§`\"", "cat <<E\n'`§`'\nE"];

/// Only a shell without bash's extensions runs `§` here.
const POSIX_FRAMES: &[&str] = &["((§))", "true &>f §", "[[ a || § ]]", "true \"${X:-'}\"; §; true \"'}\""];

/// None runs `§`.
const MENTIONS: &[&str] = &[
    "true \\\n §",
    "true a\\; §",
    "true `true a\\; §`",
    "true \"${X#'}\"; §; true \"'}\"",
    "true $(ls) §",
    "true if §",
    "true \"\\$(§)\"",
    "true ${X:-'$(§)'}",
    "cat <<\\E\n$(§)\nE",
    "cat <<E\na\\\nE\n§\nE",
    "cat <<E\n E\nE \n§\nE",
    "cat <<E <<F\nE\n§\nF",
    "ash 3<<E\n§\nE",
    "'X=1' §",
];

const SYNTAX_ERRORS: &[&str] = &[
    "fi",
    "do true; done",
    "( true",
    "true )",
    "{ true",
    "{ true && }",
    "case a in",
    "case a b",
    "case a in a b) true;; esac",
    "for v in 1; true; done",
    "for (v); do true; done",
    "[[ a ;",
    "true >",
    "; true",
    "true | | wc",
    "true a (b)",
    "X=(a",
    "true ${X",
    "true ${ ls; }",
    "true `ls",
    "true $'a",
    "cat <<$X",
    "genv -S \"'a\"",
];

impl Script {
    /// `has_posix_reader` says that its shell may be one without bash's extensions.
    pub(super) fn in_rare_syntax(command: Simple, has_posix_reader: bool, dice: &mut Seeded) -> Self {
        let is_plain = command.words.iter().all(|word| is_bare(word));
        let mut script = Self::of(command.clone());
        let frame = match dice.below(16) {
            0..=3 => {
                script.text = command.words.iter().map(|word| escaped(word, dice)).collect::<Vec<_>>().join(" ");
                "§".to_owned()
            }
            4 if is_plain => (*dice.pick(FRAMES_OF_BARE_WORDS)).to_owned(),
            5 if is_plain && has_posix_reader => {
                let frame = *dice.pick(POSIX_FRAMES);
                // The closing brackets are words of the command.
                script.commands[0].extend(frame.ends_with("]]").then(|| "]]".to_owned()));
                frame.to_owned()
            }
            5 | 6 if is_plain => {
                script.commands.clear();
                (*dice.pick(MENTIONS)).to_owned()
            }
            7 | 8 => {
                script.is_unreadable = true;
                format!("§\n{}", dice.pick(SYNTAX_ERRORS))
            }
            // A bracket in a word would end these early.
            _ if command.words.iter().any(|word| word.contains([')', ';'])) => "§".to_owned(),
            _ => (*dice.pick(FRAMES)).to_owned(),
        };
        Self { text: frame.replace('§', &script.text), segments: None, ..script }
    }
}

/// The word in one of the spellings that the shell takes apart.
fn escaped(word: &str, dice: &mut Seeded) -> String {
    let Some(first) = word.chars().next() else { return dice.word("$'' \"\" $\"\"").to_owned() };
    let (code, tail) = (u32::from(first), &word[first.len_utf8()..]);
    let in_double_quotes = || {
        let letters = word.chars().flat_map(|letter| ["\\$`\"".contains(letter).then_some('\\'), Some(letter)]);
        letters.flatten().collect::<String>()
    };
    let head = match dice.below(12) {
        0 => return format!("\"{}\"", in_double_quotes()),
        1 => return format!("$\"\\\n{}\"", in_double_quotes()),
        2 | 3 => return format!("$'{}'", word.chars().map(c_escape).collect::<String>()),
        4 if code < 0x1_0000 => format!("$'\\u{code:04x}'"),
        4 | 5 => format!("$'\\U{code:08x}'"),
        6 if first.is_ascii() => format!("$'\\x{{{code:x}}}'"),
        7 if first.is_ascii() => format!("$'\\{code:03o}\\0ignored'"),
        8 if first.is_ascii_alphanumeric() => format!("{{{first}..{first}}}"),
        9 if first.is_alphanumeric() => format!("{first}\\\n"),
        10 if first != '\n' => format!("\\{first}"),
        _ => return quoted_if_need_be(word),
    };
    if tail.is_empty() { head } else { head + &quoted_if_need_be(tail) }
}

fn c_escape(letter: char) -> String {
    match letter {
        '\n' => "\\n".to_owned(),
        '\t' => "\\t".to_owned(),
        '\r' => "\\r".to_owned(),
        '\u{1}' => "\\cA".to_owned(),
        '\\' | '\'' | '"' => format!("\\{letter}"),
        _ => letter.to_string(),
    }
}
