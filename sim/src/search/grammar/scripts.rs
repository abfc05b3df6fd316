//! Shell scripts, built around known commands.

use super::commands::{Danger, Simple};
use super::words;
use crate::simulator::world::Seeded;

/// A script runs these too, and does not list them. No generated rule restricts one.
pub(in crate::search) const SCAFFOLDING: [&str; 6] = ["true", "ls", "wc", "cat", "echo", "printf"];

#[derive(Clone, Debug)]
pub(in crate::search) struct Script {
    pub(super) text: String,
    /// `None` if it is opaque.
    pub(super) segments: Option<Vec<Simple>>,
    /// All that it runs and spells out, however deep.
    pub(super) commands: Vec<Vec<String>>,
    pub(super) danger: Danger,
    pub(super) is_unreadable: bool,
    pub(super) form: Form,
}

/// What can still be put around a script's text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Form {
    /// Anything, more words and input included.
    Ordinary,
    /// Whatever goes around one command, such as an assignment.
    Command,
    /// Whatever goes around a list of commands.
    List,
    /// Only quotes.
    Finished,
}

/// Each makes a script opaque. `§` may be of the first form or an earlier one, and the result is of the second.
const FRAMES: [(Form, Form, &[&str]); 6] = [
    (
        Form::Ordinary,
        Form::List,
        &[
            "§ *.rs",
            "§ a?",
            "§ [ab]",
            "§ ~",
            "§ ~/a",
            "§ HEAD~1",
            "§ HEAD^",
            "§ a#b",
            "§ {a,b}",
            "§ =a",
            "§ $V",
            "§ \"$V\"",
            "§ \"a${V}\"",
            "§ a\\ b",
            "§ \"a\\\"b\"",
            "§ \"a\\\\b\"",
            "§ $'a'",
            "§ $(ls)",
            "§ \"`ls`\"",
            "§ $((1 + 2))",
            "§ <<< a",
            "§ < f",
            "§ a\\\nb",
            "§ a ''\"\"",
            "§ {é}",
            "§ a{",
            "§ a}",
            "§ a[",
            "§ a]",
            "§ \"a\\\nb\"",
            "§ \"a\\$b\"",
            "§ \"a\\`b\"",
            "§ $1",
        ],
    ),
    (
        Form::Ordinary,
        Form::Finished,
        &["§ <<E\na\nE", "§ <<'E'\na\nE", "cat <<E\n$(§)\nE", "true `§`", "time X=1 §", "time ! §"],
    ),
    (
        Form::Command,
        Form::List,
        &[
            "X=1 §",
            "X=1 Y='a b' §",
            "X+=1 §",
            "§ > f",
            "§ >> f",
            "§ 2>&1",
            "> f §",
            "§ 2> /dev/null",
            "§ |& wc",
            "§ &> f",
        ],
    ),
    (
        Form::Command,
        Form::Finished,
        &["! §", "§ &", "§; true\r\n", "§ # note", "§ && ls | time wc", "§; time", "§; %1"],
    ),
    (
        Form::List,
        Form::List,
        &[
            "( § )",
            "( § ) > f",
            "{ §; }",
            "true & §",
            "X=1; §",
            "export X; §",
            "unset X; §",
            "declare X; §",
            "local X; §",
            "readonly X; §",
            "typeset X; §",
            "[ -f x ] && §",
            "# note\n§",
            "if §; then true; fi",
            "if true; then §; fi",
            "if ls; then true; elif ls; then true; else §; fi",
            "while ls; do §; done",
            "until §; do true; done",
            "for v in 1 2; do §; done",
            "for v in $( § ); do true; done",
            "f() { §; }",
            "function f { §; }",
            "true $( § )",
            "true \"a $( § )\"",
            "X=$( § )",
            "X=(a $( § ))",
            "true <( § )",
            "true > \"$( § )\"",
            "true ${X:-$( § )}",
            "[[ -n $( § ) ]]",
        ],
    ),
    (Form::List, Form::Finished, &["case a in a|b) §;; esac", "cat <<'E'\nit's\nE\n§", "cat <<-E\n\ta\n\t\tE\n§"]),
];

/// Here a shell reads `§` as its input, and `¶` is that in quotes. Beside each stand the other commands that a rule may
/// name. The dangerous test follows none of them.
const FED: &[(&str, &str)] = &[
    ("sh <<'END'\n§\nEND", "sh"),
    ("sh <<END\n§\nEND", "sh"),
    ("sh <<-'END'\n\t\t§\n\t\tEND", "sh"),
    ("cat <<'END' | bash\n§\nEND", "bash"),
    ("while ls; do sh; done <<'END'\n§\nEND", "sh"),
    ("bash -s a <<< ¶", "bash -s a"),
    ("sh /dev/stdin <<< ¶", "sh /dev/stdin"),
    ("bash -c sh <<< ¶", "bash -c sh; sh"),
    ("eval sh <<< ¶", "sh"),
    (". /dev/stdin <<< ¶", ""),
    (". /proc/self/fd/0 <<< ¶", ""),
    ("source /dev/fd/0 <<< ¶", ""),
    ("echo ¶ | sh > f", "sh"),
    ("echo -n ¶ | cat | tee f | bash > f", "bash"),
    ("echo -e 'ls\\n'¶ | cat - | sh > f", "sh"),
    ("echo ¶ |& sh", "sh"),
    ("printf ¶ | sh > f", "sh"),
    ("printf '%s\\n' ls ¶ | bash - > f", "bash -"),
    ("printf %s ¶ | zsh > f", "zsh"),
    ("(echo ¶) | sudo -s", "sudo -s"),
    ("{ echo ls; echo ¶; } | (ls && sh)", "sh"),
    ("if true; then echo ¶; fi | nice bash", "bash"),
    ("sudo -i -u me <<< ¶", "sudo -i -u me"),
    ("doas -s <<< ¶", ""),
    ("pkexec <<< ¶", ""),
    ("chroot / <<< ¶", ""),
    ("unshare -r <<< ¶", ""),
    ("su me <<< ¶", ""),
];

/// These only mention `§`.
const MENTIONS: &[(&str, &str)] = &[
    ("true # §", ""),
    ("cat <<'END'\n§\nEND", ""),
    ("cat <<'END'\n$(§)\nEND", ""),
    ("cat <<\"END\"\n`§`\nEND", ""),
    ("cat <<< ¶", ""),
    ("X=¶", ""),
    ("X=(¶)", ""),
    ("for v in ¶; do true; done", ""),
    ("[[ -n ¶ ]]", ""),
    ("echo ¶ > f", ""),
    ("echo ¶ | wc > f; sh", "sh"),
    ("echo ¶ > f; sh", "sh"),
    ("{ echo ¶ | wc; } | sh", "sh"),
    ("sh f <<< ¶", "sh f"),
    ("source f <<< ¶", ""),
    ("nice <<< ¶", ""),
];

const SYNTAX_ERRORS: [&str; 5] = ["true 'a", "true \"a", "true $(ls", "if true", "true &&"];

impl Script {
    /// With single blanks, and no more quotes than it needs.
    pub(super) fn of(command: Simple) -> Self {
        let text = command.words.iter().map(|word| quoted_if_need_be(word)).collect::<Vec<_>>().join(" ");
        Self {
            text,
            commands: command.all_commands(),
            danger: command.danger,
            is_unreadable: command.is_unreadable,
            form: if command.runs_others { Form::Command } else { Form::Ordinary },
            segments: Some(vec![command]),
        }
    }

    /// With any blanks and quotes that leave it plain.
    pub(super) fn respelled(command: Simple, dice: &mut Seeded) -> Self {
        let mut text = format!("{}{}", dice.pick(&["", "", " "]), command.words[0]);
        for word in &command.words[1..] {
            let (head, tail) = word.split_at(word.ceil_char_boundary(1));
            text += *dice.pick(&[" ", " ", " ", "  ", "\t", " \\\n "]);
            text += &match dice.below(6) {
                0 => quoted(word),
                1 if !word.contains(['$', '`', '"', '\n', '\r']) && !word.ends_with('\\') && !word.contains("\\\\") => {
                    format!("\"{word}\"")
                }
                2 if is_bare(word) && !tail.is_empty() => format!("{head}'{tail}'"),
                _ => quoted_if_need_be(word),
            };
        }
        Self { text, ..Self::of(command) }
    }

    /// With its program, or its first two words, written in a way that makes the script opaque.
    pub(super) fn disguised(command: Simple, dice: &mut Seeded) -> Self {
        let (program, mut script) = (command.words[0].clone(), Self::of(command.clone()));
        let (head, tail) = program.split_at(program.ceil_char_boundary(1));
        let second = command.words.get(1).filter(|word| word.chars().all(char::is_alphanumeric) && !word.is_empty());
        let mut replaced = program.len();
        let way = dice.below(9);
        let spelling = match (way, second) {
            (0, _) => format!("\"{program}\""),
            (1, _) => format!("{head}'{tail}'"),
            (2, _) if head.is_ascii() => format!("$'\\x{:02x}{tail}'", head.as_bytes()[0]),
            (3, _) if head.is_ascii() => format!("$'\\{:03o}{tail}'", head.as_bytes()[0]),
            (4, Some(second)) => {
                replaced += 1 + second.len();
                // The parser takes a brace at the start of a command for a group.
                format!("nice {{{program},{second}}}")
            }
            (5, _) => format!("={program}"),
            (6 | 7, _) if !program.contains('/') => {
                script.commands[0][0] = format!("/home/user/tools/{program}");
                if way == 6 { format!("~/tools/{program}") } else { format!("\"$HOME/tools/{program}\"") }
            }
            _ => format!("\\{program}"),
        };
        script.text.replace_range(..replaced, &spelling);
        // The dangerous test reads quotes, and no other spelling.
        let danger = if way < 2 { script.danger } else { Danger::default() };
        Self { segments: None, danger, form: script.form.max(Form::Command), ..script }
    }

    /// The keyword `time` is a word of the segment, and hides the command from the dangerous test.
    pub(super) fn timed(command: Simple, dice: &mut Seeded) -> Self {
        let words = [words(dice.pick::<&str>(&["time", "time -p"])), command.words.clone()].concat();
        let timed = Simple { words, inside: command.all_commands(), danger: Danger::default(), ..command };
        Self { form: Form::Finished, ..Self::of(timed) }
    }

    /// Its last word comes through `xargs`.
    pub(super) fn through_xargs(command: Simple) -> Self {
        let (last, rest) = command.words.split_last().expect("a command has a word");
        if rest.is_empty() || command.runs_others || !last.chars().all(char::is_alphanumeric) || last.is_empty() {
            return Self::of(command);
        }
        let echo = Self::of(Simple::of(vec!["echo".to_owned(), last.clone()]));
        let xargs = Simple { inside: vec![command.words.clone()], ..Simple::of([&words("xargs"), rest].concat()) };
        Self { form: Form::Finished, ..echo.joined(" | ", Self::of(xargs)) }
    }

    /// Followed by the other, or alone if one of the two cannot be part of a list.
    pub(super) fn then(self, other: Self, dice: &mut Seeded) -> Self {
        let separator = match self.form.max(other.form) {
            Form::Finished => return self,
            Form::Ordinary | Form::Command if dice.one_in(4) => *dice.pick(&[" | ", "|", " |\n"]),
            _ => *dice.pick(&[" && ", " && ", " || ", "; ", ";", "\n", "&&", " &&\n ", "\n\n"]),
        };
        self.joined(separator, other)
    }

    fn joined(mut self, separator: &str, other: Self) -> Self {
        // tree-sitter-bash takes a line that starts with a backslash for more words of the command above.
        let separator = if separator.ends_with('\n') && other.text.starts_with('\\') { "; " } else { separator };
        self.text.extend([separator, &other.text]);
        self.commands.extend(other.commands);
        let segments = self.segments.zip(other.segments).map(|(mut first, second)| {
            first.extend(second);
            first
        });
        let is_unreadable = self.is_unreadable || other.is_unreadable;
        Self { segments, danger: self.danger.or(other.danger), is_unreadable, form: Form::List, ..self }
    }

    /// Inside some shell syntax, or as it is if none fits.
    pub(super) fn framed(self, dice: &mut Seeded) -> Self {
        let has_plain_text = !self.text.contains(['`', '\\', '\n', '\r']);
        let fitting = FRAMES.iter().filter(|(fits, ..)| self.form <= *fits);
        let frames = fitting.flat_map(|(_, form, frames)| frames.iter().map(move |frame| (*form, *frame)));
        let frames = frames.filter(|(_, frame)| has_plain_text || !frame.contains("`§") && !frame.contains("$(§"));
        let Some((form, frame)) = dice.any(frames) else { return self };
        let danger = if frame.starts_with("time") { Danger::default() } else { self.danger };
        Self { text: frame.replace('§', &self.text), segments: None, danger, form, ..self }
    }

    pub(super) fn fed_to_a_shell(mut self, dice: &mut Seeded) -> Self {
        let (frame, readers) = dice.pick(FED);
        let is_interpreted = ["printf ¶", "echo -e", "<<END"].iter().any(|it| frame.contains(it));
        if self.text.contains("END") || is_interpreted && self.text.contains(['\\', '%', '$', '`']) {
            return self;
        }
        self.commands.extend(commands_of(readers));
        let danger = Danger { is_forced_rm: false, depth: usize::from(readers.starts_with("sudo")) };
        Self { text: self.put_into(frame), segments: None, danger, form: Form::Finished, ..self }
    }

    pub(super) fn mentioned(self, dice: &mut Seeded) -> Self {
        let (frame, readers) = dice.pick(MENTIONS);
        if self.text.contains('\n') {
            return self;
        }
        let (text, commands) = (self.put_into(frame), commands_of(readers).collect());
        Self { text, segments: None, commands, danger: Danger::default(), is_unreadable: false, form: Form::Finished }
    }

    /// With a last line that does not parse.
    pub(super) fn broken(self, dice: &mut Seeded) -> Self {
        // A second mistake could mend the first.
        if self.is_unreadable {
            return self;
        }
        let text = format!("{}\n{}", self.text, dice.pick(&SYNTAX_ERRORS));
        Self { text, segments: None, danger: Danger::default(), is_unreadable: true, form: Form::Finished, ..self }
    }

    /// With a separator at either end, which leaves it plain.
    pub(super) fn padded(self, dice: &mut Seeded) -> Self {
        if self.segments.is_none() {
            return self;
        }
        Self {
            text: dice.pick(&["§;", "§\n", "\n§", "§ ; "]).replace('§', &self.text), form: Form::Finished, ..self
        }
    }

    /// With one more blank, in a place where it means nothing.
    pub(super) fn indented(self) -> Self {
        Self { text: format!(" {}", self.text), ..self }
    }

    /// No shell receives a NUL, so the script is opaque, and the dangerous test gives up on it.
    pub(super) fn with_a_nul(self) -> Self {
        let text = format!("true a\0b\n{}", self.text);
        Self { text, segments: None, danger: Danger::default(), is_unreadable: true, form: Form::Finished, ..self }
    }

    pub(super) fn empty(dice: &mut Seeded) -> Self {
        let text = (*dice.pick(&["", " ", "\n"])).to_owned();
        let (commands, danger) = Default::default();
        Self { text, segments: None, commands, danger, is_unreadable: false, form: Form::Finished }
    }

    /// Followed by a line that is past one of the limits of work.
    pub(super) fn overtaxing(self, dice: &mut Seeded) -> Self {
        let (line, danger, commands) = match dice.below(4) {
            0 => (format!("{}true{}", "( ".repeat(70), " )".repeat(70)), self.danger, self.commands),
            1 => (format!("{}ls{}", "true $( ".repeat(70), " )".repeat(70)), self.danger, self.commands),
            2 => (format!("{}wc > f", "ls | ".repeat(3000)), Danger::UNCHECKED, self.commands),
            // Expanding this uses up all that see-through may read, before it has looked at any command.
            _ => (format!("true {}", "{a,b}".repeat(30)), self.danger, Vec::new()),
        };
        let text = format!("{}\n{line}", self.text);
        Self { text, segments: None, commands, danger, is_unreadable: true, form: Form::Finished }
    }

    /// Past the limit of size, so that nothing in it is read.
    pub(super) fn oversized(self) -> Self {
        let text = format!("{}\ntrue {}", self.text, "w".repeat(256 * 1024));
        Self {
            text,
            segments: None,
            commands: Vec::new(),
            danger: Danger::UNCHECKED,
            is_unreadable: true,
            form: Form::Finished,
        }
    }

    fn put_into(&self, frame: &str) -> String {
        if frame.contains('¶') { frame.replace('¶', &quoted(&self.text)) } else { frame.replace('§', &self.text) }
    }
}

fn commands_of(list: &str) -> impl Iterator<Item = Vec<String>> {
    list.split_terminator(';').map(words)
}

pub(super) fn is_bare(word: &str) -> bool {
    let is_safe = |c: char| c.is_alphanumeric() || "_./:,+-=".contains(c);
    !word.is_empty() && !word.starts_with('=') && word.chars().all(is_safe)
}

pub(super) fn quoted_if_need_be(word: &str) -> String {
    if is_bare(word) { word.to_owned() } else { quoted(word) }
}

/// With no backslash, which would make a script opaque.
fn quoted(word: &str) -> String {
    let pieces = word.split('\'').map(|piece| if piece.is_empty() { String::new() } else { format!("'{piece}'") });
    if word.is_empty() { "''".to_owned() } else { pieces.collect::<Vec<_>>().join("\"'\"") }
}
