//! Programs that run another program, and how to find that one among their options.

use std::collections::BTreeSet;

use super::options::{Options, Runs, options};
use crate::command::wrapper::{basename, past_dashes, stem};

/// How a program uses its arguments to run something.
#[derive(Clone, Copy)]
pub(super) enum Runner {
    /// Options, and then a command.
    Prefix(Options),
    /// The same, with the words of its input added.
    Xargs,
    /// Words, and then the command that they are added to.
    Zargs,
    /// Options, and then words that are joined into a script.
    Joins(Options),
    /// The first operand is a script.
    Trap,
    /// A script in `-c`, or else in its input.
    Shell(ShellFamily),
    /// A script in `-c` or `--command`, wherever that stands; else, if it has these options, as [`Self::Prefix`].
    CommandOption(Option<Options>),
    /// `source` and `.`, which may be given their input to run.
    Source,
    /// Commands after `-exec` and its kin.
    Find,
    PowerShell,
}

/// Which syntax a shell's name promises.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ShellFamily {
    Bash,
    /// `sh` is bash on some systems and a plain POSIX shell on others.
    Either,
}

const NONE: Options = options("", "");
pub(super) const XARGS: Options = Options {
    attached: "e i l",
    ..options(
        "a d E I J L n P R S s arg-file delimiter max-args max-chars max-procs process-slot-var",
        "o p r t x eof exit interactive max-lines no-run-if-empty null open-tty replace show-limits verbose",
    )
};
const SUDO: Options = Options {
    assigns: true,
    starts_shell: true,
    inert: "e K l V v edit list remove-timestamp validate",
    ..options(
        "a C c D g h p R r T t U u auth-type chdir chroot close-from command-timeout group host other-user prompt role type user",
        "A B b E H i k N n P S s askpass background bell login non-interactive preserve-env preserve-groups reset-timestamp \
         set-home shell stdin",
    )
};
const STRACE: Options = Options {
    running: ("o output", Runs::Pipe),
    ..options(
        "a b E e I O P p S s U u X abbrev argv0 attach columns const-print-style decode-pids detach-on env fault inject \
         interruptible kvm raw read signal stack-trace-frame-limit status string-limit summary-columns summary-sort-by \
         summary-syscall-overhead syscall-limit trace trace-fds trace-path user verbose write",
        "A C c D d f i k n q r T t v w x Y y Z z follow-forks quiet stack-trace summary summary-only",
    )
};
const UNSHARE: Options = Options {
    starts_shell: true,
    ..options(
        "G R S w boottime map-group map-groups map-user map-users monotonic propagation root setgid setgroups setuid wd",
        "C c f i m n p r T U u cgroup fork ipc keep-caps kill-child map-auto map-current-user map-root-user mount mount-proc net \
         pid time user uts",
    )
};

impl Runner {
    pub(super) fn of(program: &str) -> Option<Self> {
        Some(Self::Prefix(match basename(program) {
            "env" | "genv" => Options {
                assigns: true,
                running: ("S split-string", Runs::Words),
                ..options(
                    "a C P u argv0 chdir unset",
                    "i v block-signal debug default-signal ignore-environment ignore-signal null",
                )
            },
            "sudo" => SUDO,
            "doas" => Options { inert: "C L", starts_shell: true, ..options("a u", "n s") },
            "pkexec" => Options { starts_shell: true, ..options("user", "disable-internal-agent keep-cwd") },
            "command" => Options { inert: "v V", ..options("", "p") },
            "exec" => options("a", "c l"),
            "time" | "gtime" => Options {
                assigns: true,
                ..options("f o format output", "a h l p q v append portability quiet verbose")
            },
            "coproc" | "nocorrect" => Options { assigns: true, ..NONE },
            "repeat" => Options { operands: 1, ..NONE },
            "-" | "builtin" | "busybox" | "noglob" | "nohup" => NONE,
            "setsid" => options("", "c f w ctty fork wait"),
            "unbuffer" => options("", "p"),
            "timeout" | "gtimeout" => {
                Options { operands: 1, ..options("k s kill-after signal", "f p v foreground preserve-status verbose") }
            }
            "nice" => options("n adjustment", ""),
            "ionice" => Options { inert: "p P u pid pgid uid", ..options("c n class classdata", "t ignore") },
            "stdbuf" => options("e i o error input output", ""),
            "caffeinate" => options("t w", "d i m s u"),
            "chroot" => Options { operands: 1, starts_shell: true, ..options("groups userspec", "skip-chdir") },
            "chrt" => Options {
                operands: 1,
                inert: "m p max pid",
                ..options(
                    "D P T",
                    "a b d f i o R r v all-tasks batch deadline fifo idle other reset-on-fork rr verbose",
                )
            },
            "taskset" => Options { operands: 1, inert: "p pid", ..options("", "a c all-tasks cpu-list") },
            "strace" => STRACE,
            "unshare" => UNSHARE,
            "xargs" | "gxargs" => return Some(Self::Xargs),
            "zargs" => return Some(Self::Zargs),
            "eval" => return Some(Self::Joins(NONE)),
            "zpty" => return Some(Self::Joins(Options { operands: 1, inert: "d L r t", ..options("", "b e n w") })),
            "sched" => return Some(Self::Joins(Options { operands: 1, ..options("", "o") })),
            "watch" => {
                let flags = "b c e g p t w x beep chgexit color differences errexit exec no-title no-wrap precise";
                return Some(Self::Joins(Options { attached: "d", ..options("n q equexit interval", flags) }));
            }
            "trap" => return Some(Self::Trap),
            "flock" => {
                let flags = "e F n o s u x close exclusive nb no-fork nonblock shared unlock verbose";
                return Some(Self::CommandOption(Some(Options {
                    operands: 1,
                    ..options("E w conflict-exit-code timeout wait", flags)
                })));
            }
            "runuser" => {
                let options =
                    options("G g s u w group shell supp-group user", "f l m P p fast login preserve-environment pty");
                return Some(Self::CommandOption(Some(options)));
            }
            // BSD's takes a command after its file.
            "script" => {
                return Some(Self::CommandOption(Some(Options {
                    operands: 1,
                    ..options("c command", "a e f k q r append flush quiet return")
                })));
            }
            "su" | "emulate" => return Some(Self::CommandOption(None)),
            "source" | "." => return Some(Self::Source),
            "find" | "gfind" => return Some(Self::Find),
            _ => {
                return match stem(program) {
                    "bash" | "rbash" | "zsh" | "rzsh" | "ksh" | "mksh" => Some(Self::Shell(ShellFamily::Bash)),
                    "sh" | "dash" | "ash" | "fish" | "csh" | "tcsh" => Some(Self::Shell(ShellFamily::Either)),
                    "pwsh" | "powershell" => Some(Self::PowerShell),
                    _ => None,
                };
            }
        }))
    }
}

pub(super) fn is_standard_input(path: &str) -> bool {
    matches!(path, "/dev/stdin" | "/dev/fd/0" | "/proc/self/fd/0")
}

/// The scripts that a shell with these arguments may run, if they are in them or in `input`. Shells disagree on which options
/// take a value: `-O` does in bash, and does not in zsh.
pub(super) fn shell_scripts<'a>(words: &'a [String], input: Option<&'a str>) -> BTreeSet<&'a str> {
    const FLAGS: [&str; 9] =
        ["command", "debug", "login", "noediting", "noprofile", "norc", "posix", "restricted", "verbose"];
    // The place of the next word, and whether `-c` and `-s` have been given.
    // zsh's name for `-s` may be written in any case, and with `_` or `-` anywhere.
    let names_input = words.iter().any(|word| word.to_ascii_lowercase().replace(['_', '-'], "").ends_with("stdin"));
    let (mut ahead, mut scripts) = (BTreeSet::from([(0, false, names_input)]), BTreeSet::new());
    while let Some((at, mut has_command, mut reads_input)) = ahead.pop_first() {
        let word = words.get(at).map_or("", String::as_str);
        let values = match word.strip_prefix("--") {
            _ if matches!(word, "-" | "--") || !word.starts_with(['-', '+']) => {
                scripts.extend(match words.get(at + usize::from(word.starts_with('-'))) {
                    operand if has_command => operand.map(String::as_str),
                    Some(file) if !reads_input && !is_standard_input(file) => None,
                    Some(_) | None => input,
                });
                continue;
            }
            Some("rcfile" | "init-file" | "emulate") => 1..=1,
            Some(long) => {
                has_command |= long == "command";
                scripts.extend(long.strip_prefix("command="));
                0..=usize::from(!FLAGS.contains(&long) && !long.contains('='))
            }
            None => {
                (has_command, reads_input) = (has_command || word.contains('c'), reads_input || word.contains('s'));
                0..=word.matches(['o', 'O', 'C', 'R', 'T']).count()
            }
        };
        ahead.extend(
            values.map(|values| (at + 1 + values, has_command, reads_input)).filter(|(next, ..)| *next <= words.len()),
        );
    }
    scripts
}

/// The script that PowerShell runs, if it is in these arguments or in `input`. One in base64 is given as empty.
pub(super) fn powershell_script(words: &[String], input: Option<&str>) -> Option<String> {
    for (at, word) in words.iter().enumerate() {
        let name = word.trim_start_matches('-').to_ascii_lowercase();
        let abbreviates = |option: &str| word.starts_with('-') && !name.is_empty() && option.starts_with(&name);
        if abbreviates("commandwithargs") || abbreviates("cwa") {
            return Some(words[at + 1..].join(" ")).filter(|script| script != "-").or(input.map(str::to_owned));
        } else if abbreviates("encodedcommand") || abbreviates("ec") {
            return Some(String::new());
        } else if abbreviates("file") && words.get(at + 1).is_some_and(|file| file != "-") {
            return None;
        }
    }
    input.map(str::to_owned)
}

/// The values of `-c` and `--command`, abbreviated or not, among options in any order.
pub(super) fn command_options(words: &[String]) -> impl Iterator<Item = &str> {
    words.iter().enumerate().filter_map(|(at, word)| {
        let attached = match word.strip_prefix("--") {
            Some(long) => {
                let (name, value) = long.split_once('=').unwrap_or((long, ""));
                (!name.is_empty() && ["command", "session-command"].iter().any(|it| it.starts_with(name)))
                    .then_some(value)?
            }
            None => word.strip_prefix('-')?.split_once('c')?.1,
        };
        if attached.is_empty() { past_dashes(&words[at + 1..]).first().map(String::as_str) } else { Some(attached) }
    })
}

/// The command of zsh's `zargs OPTIONS -- WORDS -- COMMAND`, with those words added. The first `--` may be left out, and `-e`
/// names another word for the second.
pub(super) fn zargs_command(words: &[String]) -> Option<Vec<String>> {
    let own_end = |(at, word): (usize, &String)| {
        let mark = word.strip_prefix("--eof").map(|mark| mark.trim_start_matches('=')).or(word.strip_prefix("-e"))?;
        let rest = past_dashes(&words[at + 1..]);
        let end = rest.iter().position(|word| word == mark)?;
        Some([&rest[end + 1..], &rest[..end]].concat())
    };
    if let Some(command) = words.iter().enumerate().take(8).find_map(own_end) {
        return Some(command);
    }
    let words = match words.iter().position(|word| word == "--") {
        Some(first) if words[0].starts_with('-') && words[first + 1..].iter().any(|word| word == "--") => {
            &words[first + 1..]
        }
        _ => words,
    };
    let end = words.iter().position(|word| word == "--").filter(|end| end + 1 < words.len())?;
    Some([&words[end + 1..], &words[..end]].concat())
}

/// Whether `runuser` is given its user in an option, so that its operands are a command.
pub(super) fn has_user_option(words: &[String]) -> bool {
    words.iter().any(|word| match word.strip_prefix("--") {
        Some(long) => long.starts_with('u'),
        None => word.starts_with('-') && word.trim_start_matches(['-', 'f', 'l', 'm', 'p', 'P']).starts_with('u'),
    })
}

/// The commands of `find`'s `-exec`, `-execdir`, `-ok` and `-okdir`.
pub(super) fn find_actions(mut words: &[String]) -> impl Iterator<Item = &[String]> {
    std::iter::from_fn(move || {
        let action = words.iter().position(|word| matches!(word.as_str(), "-exec" | "-execdir" | "-ok" | "-okdir"))?;
        let rest = &words[action + 1..];
        let ends = |at: &usize| rest[*at] == ";" || rest[*at] == "+" && *at > 0 && rest[at - 1] == "{}";
        let command;
        (command, words) = rest.split_at((0..rest.len()).find(ends).unwrap_or(rest.len()));
        Some(command)
    })
}
