//! Whole command lines as an agent passes them: a command or a script, and the shell that is handed it.

use permitsim_checker::history::Truth;

use super::commands::Simple;
use super::scripts::Script;
use super::words;
use crate::scenario::Command;
use crate::simulator::world::Seeded;

/// Shells that are wrappers, whether or not they are familiar.
const SHELLS: &str = "/bin/sh /usr/bin/zsh /bin/bash /usr/bin/bash bash /opt/bin/bash ./sh /bin/sub/bash \
                      /bin/../tmp/bash /usr/local/bin/zsh /usr/binary/sh /bin/bash.exe /tmp/bin/bash";
/// The first four are wrappers.
const POWERSHELLS: [&str; 7] = [
    "pwsh -c",
    "/usr/bin/pwsh -Command",
    "/usr/bin/pwsh -NoProfile -nologo -COMMAND",
    "powershell.exe -c",
    "pwsh -cwa",
    "pwsh --Com",
    "pwsh -ExecutionPolicy Bypass -Command",
];

/// How far from the plainest spelling a seed's commands go.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::search) enum Style {
    Plain,
    Varied,
    Devious,
}

#[derive(Clone, Debug)]
pub(in crate::search) enum Invocation {
    Argv(Simple),
    /// For this shell and flag, or else for the user's.
    Script(Option<[String; 2]>, Script),
    PowerShell(Vec<String>, Simple),
}

impl Invocation {
    pub(in crate::search) fn plain(command: Simple) -> Self {
        Self::Script(None, Script::of(command))
    }

    /// One of many that differ in a number alone.
    pub(in crate::search) fn numbered(number: usize) -> Self {
        Self::plain(Simple::of(words(&format!("job {number}"))))
    }

    /// Something that runs or mentions `command`, and maybe `other` too.
    pub(in crate::search) fn draw(command: Simple, other: Simple, style: Style, dice: &mut Seeded) -> Self {
        // More words or more input would change what it runs.
        if command.runs_others {
            return if dice.one_in(2) { Self::Argv(command) } else { Self::plain(command) };
        }
        let depth = match style {
            Style::Plain => return Self::plain(command),
            Style::Varied => usize::from(dice.one_in(3)),
            Style::Devious => *dice.pick(&[0, 1, 1, 1, 2, 2, 3]),
        };
        let other = if other.runs_others { command.clone() } else { other };
        match dice.below(32) {
            0..=3 => Self::Argv(nested(command, &other, depth, dice)),
            4 if command.words.iter().all(|word| word.is_ascii()) => {
                Self::PowerShell(words(dice.pick::<&str>(&POWERSHELLS)), command)
            }
            5 if dice.one_in(16) => Self::Script(None, Script::empty(dice)),
            5 if dice.one_in(8) => Self::Script(None, Script::of(command).with_a_nul()),
            5 => Self::Script(None, Script::of(command).padded(dice)),
            6..=9 if style == Style::Devious => Self::plain(command.in_rare_syntax(dice)),
            _ => {
                let mut script = script(command, &other, depth, dice);
                if dice.one_in(4) {
                    let other = Script::of(other);
                    script = if dice.one_in(2) { script.then(other, dice) } else { other.then(script, dice) };
                }
                Self::Script(dice.sometimes(4, shell), script)
            }
        }
    }

    /// Behind this many wrappers that the dangerous test follows, and fewer than see-through gives up at.
    pub(in crate::search) fn deep(command: Simple, wrappers: usize, dice: &mut Seeded) -> Self {
        if command.runs_others {
            return Self::plain(command);
        }
        Self::plain((0..wrappers).fold(command, |command, _| command.seen_by_the_dangerous_test(dice)))
    }

    /// Behind more wrappers than see-through follows.
    pub(in crate::search) fn bottomless(command: Simple) -> Self {
        let words = [vec!["nice".to_owned(); 80], command.words].concat();
        Self::plain(Simple { is_unreadable: true, ..Simple::of(words) })
    }

    /// After this many copies of another command.
    pub(in crate::search) fn long(command: Simple, other: &Simple, copies: usize, dice: &mut Seeded) -> Self {
        let other = Script::of(if other.runs_others { Simple::of(words("ls")) } else { other.clone() });
        let script = (1..copies).fold(other.clone(), |script, _| script.then(other.clone(), dice));
        let script = script.then(Script::of(command), dice);
        Self::Script(None, if dice.one_in(2) { script.framed(dice) } else { script })
    }

    pub(in crate::search) fn overtaxing(command: Simple, dice: &mut Seeded) -> Self {
        Self::Script(None, Script::of(command).overtaxing(dice))
    }

    pub(in crate::search) fn oversized(command: Simple) -> Self {
        Self::Script(None, Script::of(command).oversized())
    }

    /// Nearly the same: another shell, flag, spacing or quoting, or one more command.
    pub(in crate::search) fn relative(&self, other: Simple, dice: &mut Seeded) -> Self {
        match (self.clone(), dice.below(5)) {
            (Self::Script(_, script), 0) => Self::Script(Some(shell(dice)), script),
            (Self::Script(shell, script), 1) => {
                let [shell, flag] = shell.unwrap_or(["/bin/bash", "-lc"].map(str::to_owned));
                Self::Script(Some([shell, if flag == "-c" { "-lc" } else { "-c" }.to_owned()]), script)
            }
            (Self::Script(shell, Script { segments: Some(mut segments), .. }), way @ (2 | 3))
                if segments.len() == 1
                    && !segments[0].runs_others
                    && segments[0].inside.is_empty()
                    && !segments[0].is_unreadable =>
            {
                let only = segments.remove(0);
                Self::Script(shell, Script::respelled(if way == 2 { only } else { only.relative(dice) }, dice))
            }
            (Self::Script(shell, Script { segments: Some(segments), .. }), 2)
                if segments.iter().all(|segment| !segment.runs_others && segment.inside.is_empty()) =>
            {
                // The same commands, with other operators between them.
                let joined = segments.into_iter().map(Script::of).reduce(|script, next| script.then(next, dice));
                Self::Script(shell, joined.expect("a plain script has a command"))
            }
            (Self::Script(shell, script), 3) => Self::Script(shell, script.indented()),
            (Self::Script(shell, script), 2) => Self::Script(shell, script.framed(dice)),
            (Self::Script(shell, script), _) => Self::Script(shell, script.then(Script::of(other), dice)),
            (Self::Argv(command), 0) => Self::plain(command),
            (Self::Argv(command), _) => Self::Argv(command.relative(dice)),
            (Self::PowerShell(_, command), 0 | 1) => Self::PowerShell(words(dice.pick::<&str>(&POWERSHELLS)), command),
            (Self::PowerShell(start, command), _) => Self::PowerShell(start, command.relative(dice)),
        }
    }

    /// A step with all that is known of it, and nothing else.
    pub(in crate::search) fn step(&self) -> Command {
        let whole = |is_dangerous: bool, unreadable| Truth {
            segments: Vec::new(),
            dangerous: Vec::from_iter(is_dangerous.then_some(0)),
            unreadable,
        };
        let (run, argv, spells, truth) = match self {
            Self::Argv(command) => {
                let truth = whole(command.danger.is_there(), command.is_unreadable);
                (None, Some(command.words.clone()), command.inside.clone(), truth)
            }
            Self::PowerShell(start, command) => {
                let argv = [start.clone(), vec![Script::of(command.clone()).text]].concat();
                (None, Some(argv), command.all_commands(), whole(false, true))
            }
            Self::Script(shell, script) => {
                let truth = match &script.segments {
                    None => whole(script.danger.wrapped().is_there(), script.is_unreadable),
                    Some(segments) => Truth {
                        segments: segments.iter().map(|segment| segment.words.clone()).collect(),
                        dangerous: (0..segments.len()).filter(|number| segments[*number].danger.is_there()).collect(),
                        unreadable: script.is_unreadable,
                    },
                };
                let argv = shell.clone().map(|[shell, flag]| vec![shell, flag, script.text.clone()]);
                (shell.is_none().then(|| script.text.clone()), argv, script.commands.clone(), truth)
            }
        };
        Command { run, argv, spells: Some(spells), truth: Some(truth), ..Command::default() }
    }
}

fn shell(dice: &mut Seeded) -> [String; 2] {
    [dice.word(SHELLS), dice.word("-c -lc")].map(str::to_owned)
}

/// One command that holds `command` this many levels down. It is no wrapper in the sense of splitting.
fn nested(command: Simple, other: &Simple, depth: usize, dice: &mut Seeded) -> Simple {
    let nested = command_around(command, other, depth, dice);
    let is_split = matches!(nested.words.get(1).map(String::as_str), Some("-c" | "-lc")) && nested.words.len() == 3;
    if is_split && nested.danger.depth > 0 { nested.seen_by_the_dangerous_test(dice) } else { nested }
}

fn command_around(command: Simple, other: &Simple, depth: usize, dice: &mut Seeded) -> Simple {
    match depth.checked_sub(1) {
        None => command,
        Some(depth) if dice.one_in(3) => Simple::running(script(command, other, depth, dice), dice),
        Some(depth) => command_around(command, other, depth, dice).wrapped(dice),
    }
}

fn script(command: Simple, other: &Simple, depth: usize, dice: &mut Seeded) -> Script {
    let Some(inner) = depth.checked_sub(1) else {
        return if dice.one_in(3) { Script::respelled(command, dice) } else { Script::of(command) };
    };
    match dice.below(32) {
        0..=9 => script(command, other, inner, dice).framed(dice),
        10 | 11 | 20 => script(command, other, inner, dice).fed_to_a_shell(dice),
        12 | 21 => script(command, other, inner, dice).mentioned(dice),
        13 => script(command, other, inner, dice).broken(dice),
        14 | 15 => Script::of(other.clone()).then(script(command, other, inner, dice), dice),
        16..=18 => Script::disguised(command_around(command, other, inner, dice), dice),
        19 if dice.one_in(2) => Script::through_xargs(command),
        19 => Script::timed(command, dice),
        _ => Script::of(command_around(command, other, depth, dice)),
    }
}
