//! Where a program's options end. An option that we do not know is read both ways: as a flag, and as taking the next word.

use std::collections::BTreeSet;

use crate::command::wrapper::past_dashes;

/// A program's options, as far as they decide where its command starts.
///
/// Each list is parted by spaces, and has letters and long names. Long ones may be abbreviated.
#[derive(Clone, Copy)]
pub(super) struct Options {
    /// Those with a value, attached or in the next word.
    pub(super) valued: &'static str,
    /// Those that never take the next word.
    pub(super) flags: &'static str,
    /// Letters with a value only if it is attached.
    pub(super) attached: &'static str,
    /// Those with which nothing is run. These must be spelled out.
    pub(super) inert: &'static str,
    /// Those whose value is something to run, and how.
    pub(super) running: (&'static str, Runs),
    /// How many operands come before the command.
    pub(super) operands: usize,
    /// Whether `true` or `false` after a flag is its value.
    pub(super) takes_booleans: bool,
    /// Whether `NAME=value` may come before the command.
    pub(super) assigns: bool,
    /// Whether, given no command, it may start a shell that reads its input.
    pub(super) starts_shell: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Runs {
    Script,
    /// A file's name, or a script after `|` or `!`.
    Pipe,
    /// More arguments, as after `env -S`.
    Words,
}

pub(super) const fn options(valued: &'static str, flags: &'static str) -> Options {
    Options {
        valued,
        flags,
        attached: "",
        inert: "",
        running: ("", Runs::Script),
        operands: 0,
        takes_booleans: false,
        assigns: false,
        starts_shell: false,
    }
}

/// What one reading of the options leads to.
#[derive(Clone, Copy)]
pub(super) enum Reading<'a> {
    Command(&'a [String]),
    Script(&'a str),
    /// Text that is split into arguments, and those that follow it.
    Split(&'a str, &'a [String]),
}

/// What a word that starts with a dash does to the next.
enum Word<'a> {
    Inert,
    Flag,
    /// With the option, and its value if that is in the same word.
    Valued(&'a str, Option<&'a str>),
    /// A letter that we do not know comes first, and may have taken the rest of the word or the next one.
    Unknown(Option<(&'a str, Option<&'a str>)>),
}

fn has(list: &str, name: &str) -> bool {
    list.split(' ').any(|known| known == name)
}

impl Options {
    /// Each word is looked at no more than twice, however many are unknown.
    pub(super) fn readings(self, words: &[String]) -> Vec<Reading<'_>> {
        let splits = self.running.1 == Runs::Words;
        // The place of the next word, and whether a `--` has ended the options.
        let (mut ahead, mut readings) = (BTreeSet::from([(0, false)]), Vec::new());
        while let Some((at, is_past_options)) = ahead.pop_first() {
            let word = words.get(at).map_or("", String::as_str);
            let (valued, lengths): (_, &[usize]) = match word.strip_prefix('-').filter(|_| !is_past_options) {
                Some("-") => {
                    ahead.insert((at + 1, true));
                    continue;
                }
                Some(option) => match option
                    .strip_prefix('-')
                    .map_or_else(|| self.cluster(option), |long| self.long(long))
                {
                    Word::Inert => continue,
                    Word::Flag
                        if self.takes_booleans && words.get(at + 1).is_some_and(|it| it == "true" || it == "false") =>
                    {
                        (None, &[1, 2])
                    }
                    Word::Flag => (None, &[1]),
                    Word::Valued(option, value) => (Some((option, value)), if value.is_some() { &[1] } else { &[2] }),
                    Word::Unknown(valued) => (valued, &[1, 2]),
                },
                // `env` takes any word with an `=` for a variable, and `-` for `-i`, even after `--`.
                None if splits && (word == "-" || word.contains('=')) => (None, &[1]),
                None if self.assigns && word.split_once('=').is_some_and(|(name, _)| !name.contains('/')) => {
                    (None, &[1])
                }
                None => {
                    readings.extend(words.get(at + self.operands..).map(past_dashes).map(Reading::Command));
                    continue;
                }
            };
            if let Some((_, attached)) = valued.filter(|(option, _)| has(self.running.0, option))
                && let Some(value) = attached.or(words.get(at + 1).map(String::as_str))
            {
                let rest = &words[at + if attached.is_some() { 1 } else { 2 }..];
                readings.extend(match self.running.1 {
                    Runs::Script => Some(Reading::Script(value)),
                    Runs::Pipe => value.strip_prefix(['|', '!']).map(Reading::Script),
                    Runs::Words => Some(Reading::Split(value, rest)),
                });
                if splits && lengths.len() == 1 {
                    continue;
                }
            }
            ahead.extend(lengths.iter().map(|length| (at + length, is_past_options)));
        }
        readings
    }

    /// The commands among the readings.
    pub(super) fn commands(self, words: &[String]) -> impl Iterator<Item = &[String]> {
        self.readings(words)
            .into_iter()
            .filter_map(|it| if let Reading::Command(command) = it { Some(command) } else { None })
    }

    fn takes_value(&self, name: &str) -> bool {
        has(self.valued, name) || has(self.running.0, name)
    }

    fn long<'a>(&self, word: &'a str) -> Word<'a> {
        let (name, value) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
        let completed = |list: &'static str| list.split(' ').find(|known| known.len() > 1 && known.starts_with(name));
        let valued = completed(self.running.0).or(completed(self.valued));
        match (valued, completed(self.flags)) {
            _ if name == "help" || name == "version" || name.len() > 1 && has(self.inert, name) => Word::Inert,
            _ if name.len() > 1 && self.takes_value(name) => Word::Valued(name, value),
            _ if name.len() > 1 && has(self.flags, name) => Word::Flag,
            // Not every program takes abbreviations, and a newer release may have an option of just this name.
            (Some(option), _) if value.is_some() => Word::Valued(option, value),
            (None, _) if value.is_some() => Word::Flag,
            (option, _) => Word::Unknown(option.map(|option| (option, None))),
        }
    }

    fn cluster<'a>(&self, letters: &'a str) -> Word<'a> {
        let mut is_known = true;
        for (at, letter) in letters.char_indices() {
            let (letter, rest) = letters[at..].split_at(letter.len_utf8());
            let value = Some(rest).filter(|rest| !rest.is_empty());
            match (self.takes_value(letter), is_known) {
                (true, true) => return Word::Valued(letter, value),
                (true, false) => return Word::Unknown(Some((letter, value))),
                (false, true) if has(self.inert, letter) => return Word::Inert,
                (false, _) if has(self.attached, letter) => break,
                // No option is a blank, so this is the value of one that came before.
                (false, false) if letter.trim().is_empty() => break,
                // Digits are a number, as in `nice -5`.
                (false, _) => is_known &= has(self.flags, letter) || letter.bytes().all(|byte| byte.is_ascii_digit()),
            }
        }
        if is_known { Word::Flag } else { Word::Unknown(None) }
    }
}
