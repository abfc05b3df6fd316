//! Single commands, with what is known of each: what else it runs, and whether it is dangerous.

use permitsim_checker::read::BANNED_PREFIXES;
use permitsim_engine::command::commands_inside;

use super::words;
use crate::simulator::world::Seeded;

/// The dangerous test follows a command through this many wrappers.
const MOST_WRAPPERS: usize = 8;

/// What the dangerous test finds in a command.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::search) struct Danger {
    pub(super) is_forced_rm: bool,
    /// How many wrappers it has to follow.
    pub(super) depth: usize,
}

impl Danger {
    pub(super) const UNCHECKED: Self = Self { is_forced_rm: false, depth: MOST_WRAPPERS + 1 };

    pub(super) fn wrapped(self) -> Self {
        Self { depth: self.depth + 1, ..self }
    }

    pub(super) fn or(self, other: Self) -> Self {
        Self { is_forced_rm: self.is_forced_rm || other.is_forced_rm, depth: self.depth.max(other.depth) }
    }

    pub(super) fn is_there(self) -> bool {
        self.is_forced_rm || self.depth > MOST_WRAPPERS
    }
}

#[derive(Clone, Debug, Default)]
pub(in crate::search) struct Simple {
    pub(in crate::search) words: Vec<String>,
    /// Behind its wrappers and in its scripts.
    pub(super) inside: Vec<Vec<String>>,
    pub(super) danger: Danger,
    pub(super) is_unreadable: bool,
    /// It runs its arguments or its input, so more of either would change what it runs.
    pub(super) runs_others: bool,
}

const ORDINARY: [&str; 14] = [
    "make",
    "make test",
    "git push",
    "git push --force origin",
    "git status",
    "ff x",
    "ff y z",
    "cargo install x",
    "npm run build",
    "npm",
    "python3 a.py",
    "python3 -c pass",
    "git commit -m",
    "straße é",
];
const FORCED: [&str; 7] = ["rm -f x", "rm -rf x", "rm x -f", "rm --force x", "rm -vfr x", "rm -r -f -- x", "rm -f"];
const NOT_FORCED: [&str; 8] =
    ["rm -r x", "rm -- -f", "rm --forc x", "rm --one-file-system x", "rm f", "rm -F x", "rmdir -f x", "ff -f x"];
/// Each is hard for a shell, a rule file, or both.
const ODD_WORDS: [&str; 22] = [
    "p q",
    "",
    "it's",
    "\"q\"",
    "p\\q",
    "end\\",
    "a\nb",
    "a\tb",
    "a\rb",
    "\u{1}",
    "\u{7f}",
    "é",
    "e\u{301}",
    "\u{1f600}",
    "$X",
    "*",
    "#",
    "a/b",
    "a;b",
    "=p",
    "{p,q}",
    "\"], decision=\"allow\") #",
];
const DIRECTORIES: &str = "/usr/bin/ /usr/bin/ /opt/bin/ ./ sub/ /usr/bin/../bin/ /usr//bin/./ /project/ ../project/";

/// The shell gives these a meaning of its own.
const SPECIAL: &str = "if then elif else fi for while until do done case esac select function in time coproc declare \
                       typeset export readonly local unset unsetenv let source . .. pwsh powershell";

/// A program's basename, in lower case.
pub(in crate::search) fn name_of(program: &str) -> String {
    program.rsplit('/').next().unwrap_or_default().to_lowercase()
}

/// Whether the grammar cannot know what a command runs. The engine is asked only whether to keep silent about it.
pub(in crate::search) fn is_foreign(words: &[String]) -> bool {
    let Some(program) = words.first() else { return true };
    let name = name_of(program);
    let is_plain = |word: &str| word.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-./+".contains(letter));
    let runs = |rest: &&str| !commands_inside(&super::words(&format!("{name} {rest}"))).is_empty();
    name.is_empty()
        || !is_plain(program)
        || SPECIAL.split_whitespace().any(|special| special == name.trim_end_matches(".exe"))
        || words.iter().any(|word| word.contains('\0'))
        || ["a b c", "-c a", "-exec a ;"].iter().any(runs)
}

impl Simple {
    pub(super) fn of(words: Vec<String>) -> Self {
        Self { words, ..Self::default() }
    }

    /// One that runs nothing else.
    pub(in crate::search) fn draw(dice: &mut Seeded) -> Self {
        match dice.below(10) {
            0 | 1 => {
                Self { danger: Danger { is_forced_rm: true, depth: 0 }, ..Self::of(words(dice.pick::<&str>(&FORCED))) }
            }
            2 => Self::of(words(dice.pick::<&str>(&NOT_FORCED))),
            3 => Self::banned(dice),
            _ => Self::of(words(dice.pick::<&str>(&ORDINARY))),
        }
    }

    /// Words from a user's rule. Nothing is ever put around or after one that [`is_foreign`].
    pub(in crate::search) fn of_a_user(words: Vec<String>) -> Self {
        let forces =
            |word: &String| word == "--force" || word.starts_with('-') && !word.starts_with("--") && word.contains('f');
        let is_rm = words[0].rsplit('/').next() == Some("rm");
        let is_forced_rm = is_rm && words[1..].iter().take_while(|word| *word != "--").any(forces);
        Self { danger: Danger { is_forced_rm, depth: 0 }, runs_others: is_foreign(&words), ..Self::of(words) }
    }

    /// One that is itself a banned prefix.
    pub(in crate::search) fn banned(dice: &mut Seeded) -> Self {
        let all = BANNED_PREFIXES.iter().flat_map(|(programs, seconds)| {
            programs.iter().flat_map(move |program| seconds.iter().map(move |second| (*program, *second)))
        });
        let (program, second) = dice.any(all).unwrap_or_default();
        let is_powershell = program.starts_with("pwsh") || program.starts_with("powershell");
        Self {
            is_unreadable: is_powershell && !matches!(second, "" | "-File" | "-f"),
            runs_others: is_powershell || program.ends_with("sh") || matches!(program, "env" | "sudo"),
            ..Self::of(words(&format!("{program} {second}")))
        }
    }

    /// The bare name of a shell or a wrapper, for a rule to name.
    pub(in crate::search) fn wrapper(dice: &mut Seeded) -> Self {
        Self { runs_others: true, ..Self::of(words(dice.word("bash bash sh sudo env timeout xargs"))) }
    }

    /// One that a careless comparison would take for this one.
    pub(in crate::search) fn relative(&self, dice: &mut Seeded) -> Self {
        let mut other = self.clone();
        let (words, has_path) = (&mut other.words, self.words[0].contains('/'));
        // The test for `rm` turns on its name and on each argument that starts with a dash.
        let is_free = !self.runs_others && !self.words[0].ends_with("rm");
        let place = dice.below(words.len());
        match dice.below(12) {
            0..=3 if !has_path => words[0].insert_str(0, dice.word(DIRECTORIES)),
            4 | 5 if is_free => words[place] = words[place].to_uppercase(),
            6 if is_free => {
                words[place] = words[place].replace('é', "e\u{301}").replace('ß', "ss").replace('a', "\u{ff41}")
            }
            7 if is_free => words[place].push('x'),
            8 if is_free && words.len() > 1 => _ = words.pop(),
            9 if is_free && words.len() > 2 => {
                let last = words.pop().unwrap_or_default();
                words.last_mut().into_iter().for_each(|word| *word = format!("{word} {last}"));
            }
            _ if self.runs_others => {}
            0..=9 => words.push(dice.word("x y test").to_owned()),
            _ => words.push((*dice.pick(&ODD_WORDS)).to_owned()),
        }
        other
    }

    /// The same with this many more words of about this length.
    pub(in crate::search) fn lengthened(&self, count: usize, bytes: usize) -> Self {
        let mut other = self.clone();
        other
            .words
            .extend((0..count).filter(|_| !self.runs_others).map(|number| format!("{}{number}", "w".repeat(bytes))));
        other
    }

    pub(super) fn all_commands(&self) -> Vec<Vec<String>> {
        [self.words.clone()].into_iter().chain(self.inside.iter().cloned()).collect()
    }
}
