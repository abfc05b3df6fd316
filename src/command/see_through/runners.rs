//! Programs that run another program, and how to find that one among their options.

use crate::command::wrapper::{basename, past_dashes, stem};

/// How a program uses its arguments to run something.
#[derive(Clone, Copy)]
pub(super) enum Runner {
    /// Options, and then a command.
    Prefix(Options),
    /// The same, with the words of its input added.
    Xargs,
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

/// A program's options, as far as they decide where its command starts. Any other option is taken for a flag.
#[derive(Clone, Copy)]
pub(super) struct Options {
    /// Short options with a value, attached or in the next word.
    valued: &'static str,
    /// Long ones, parted by spaces. They may be abbreviated.
    valued_long: &'static str,
    /// Long flags that would pass for an abbreviation of one of those.
    flags_long: &'static str,
    /// Short options with a value only if it is attached.
    attached: &'static str,
    /// Options with which nothing is run, parted by spaces: letters, or whole long names.
    inert: &'static str,
    /// How many operands come before the command.
    operands: usize,
    /// Whether `NAME=value` may come before the command.
    assigns: bool,
    /// Whether, given no command, it may start a shell that reads its input.
    pub(super) starts_shell: bool,
}

const fn options(valued: &'static str, valued_long: &'static str) -> Options {
    Options {
        valued,
        valued_long,
        flags_long: "",
        attached: "",
        inert: "",
        operands: 0,
        assigns: false,
        starts_shell: false,
    }
}

const FLAGS: Options = options("", "");
pub(super) const XARGS: Options = Options {
    attached: "eil",
    ..options("adEIJLnPRSs", "arg-file delimiter max-args max-chars max-procs process-slot-var")
};
const STRACE: Options = Options {
    flags_long: "stack-trace summary",
    ..options(
        "abEeIOoPpSsUuX",
        "abbrev argv0 attach columns const-print-style decode-pids detach-on env fault inject interruptible kvm output raw \
         read signal stack-trace-frame-limit status string-limit summary-columns summary-sort-by \
         summary-syscall-overhead syscall-limit trace trace-fds trace-path user verbose write",
    )
};

impl Runner {
    pub(super) fn of(program: &str) -> Option<Self> {
        Some(Self::Prefix(match basename(program) {
            "env" | "genv" => Options { assigns: true, ..options("aCPSu", "argv0 chdir split-string unset") },
            "sudo" => Options {
                assigns: true,
                starts_shell: true,
                inert: "e K l V v edit list remove-timestamp validate",
                ..options(
                    "aCcDghpRrTtUu",
                    "auth-type chdir chroot close-from command-timeout group host other-user prompt role type user",
                )
            },
            "doas" => Options { inert: "C L", starts_shell: true, ..options("au", "") },
            "pkexec" => Options { starts_shell: true, ..options("", "user") },
            "command" => Options { inert: "v V", ..FLAGS },
            "exec" => options("a", ""),
            "time" | "gtime" => Options { assigns: true, ..options("fo", "format output") },
            "coproc" | "nocorrect" => Options { assigns: true, ..FLAGS },
            "repeat" => Options { operands: 1, ..FLAGS },
            "-" | "builtin" | "busybox" | "noglob" | "nohup" | "setsid" | "unbuffer" => FLAGS,
            "timeout" | "gtimeout" => Options { operands: 1, ..options("ks", "kill-after signal") },
            "nice" => options("n", "adjustment"),
            "ionice" => Options { inert: "p P u pid pgid uid", ..options("cn", "class classdata") },
            "stdbuf" => options("eio", "error input output"),
            "caffeinate" => options("tw", ""),
            "chroot" => Options { operands: 1, starts_shell: true, ..options("", "groups userspec") },
            "chrt" => Options { operands: 1, inert: "m p max pid", ..options("DPT", "") },
            "taskset" => Options { operands: 1, inert: "p pid", ..FLAGS },
            "strace" => STRACE,
            "unshare" => Options {
                starts_shell: true,
                ..options("GRSw", "map-group map-user propagation root setgid setgroups setuid wd")
            },
            "xargs" | "gxargs" => return Some(Self::Xargs),
            "eval" => return Some(Self::Joins(FLAGS)),
            "watch" => return Some(Self::Joins(Options { attached: "d", ..options("nq", "equexit interval") })),
            "trap" => return Some(Self::Trap),
            "flock" => {
                let options = Options { operands: 1, ..options("Ew", "conflict-exit-code timeout wait") };
                return Some(Self::CommandOption(Some(options)));
            }
            "runuser" => return Some(Self::CommandOption(Some(options("Ggsuw", "group shell supp-group user")))),
            "script" | "su" => return Some(Self::CommandOption(None)),
            "source" | "." => return Some(Self::Source),
            "find" | "gfind" => return Some(Self::Find),
            _ => {
                return match stem(program) {
                    "bash" | "rbash" | "zsh" | "ksh" | "mksh" => Some(Self::Shell(ShellFamily::Bash)),
                    "sh" | "dash" | "ash" | "fish" | "csh" | "tcsh" => Some(Self::Shell(ShellFamily::Either)),
                    "pwsh" | "powershell" => Some(Self::PowerShell),
                    _ => None,
                };
            }
        }))
    }
}

/// Where [`Options::skip`] stopped.
pub(super) enum AfterOptions<'a> {
    Command(&'a [String]),
    /// At `env -S`, whose value is split into more arguments.
    Split(&'a str, &'a [String]),
}

impl Options {
    /// What follows the options in `words`, unless they say to run nothing.
    pub(super) fn skip(self, mut words: &[String]) -> Option<AfterOptions<'_>> {
        let splits = self.valued_long.contains("split-string");
        let is_inert = |name: &str| self.inert.split(' ').any(|inert| inert == name);
        let mut in_options = true;
        while let Some((word, rest)) = words.split_first() {
            // The option that takes a value, and that value if it is in the same word.
            let valued = match word.strip_prefix('-').filter(|_| in_options) {
                Some("-") => {
                    in_options = false;
                    None
                }
                Some(long) if long.starts_with('-') => {
                    let (name, value) = long[1..].split_once('=').map_or((&long[1..], None), |(n, v)| (n, Some(v)));
                    if name == "help" || name == "version" || name.len() > 1 && is_inert(name) {
                        return None;
                    }
                    let is_flag = self.flags_long.split(' ').any(|flag| flag == name);
                    let mut known = self.valued_long.split_whitespace().filter(|_| !is_flag);
                    known.find(|known| known.starts_with(name)).map(|known| (known, value))
                }
                Some(cluster) => {
                    let end = cluster.find(|letter| self.valued.contains(letter) || self.attached.contains(letter));
                    let (flags, valued) = cluster.split_at(end.unwrap_or(cluster.len()));
                    if flags.chars().any(|flag| is_inert(flag.encode_utf8(&mut [0; 4]))) {
                        return None;
                    }
                    let valued = valued.split_at_checked(1).filter(|(letter, _)| self.valued.contains(letter));
                    valued.map(|(letter, value)| (letter, Some(value).filter(|value| !value.is_empty())))
                }
                // `env` takes any word with an `=` for a variable, and `-` for `-i`, even after `--`.
                None if splits && (word == "-" || word.contains('=')) => None,
                None if self.assigns && word.split_once('=').is_some_and(|(name, _)| !name.contains('/')) => None,
                None => break,
            };
            words = rest;
            if let Some((option, value)) = valued {
                let value = match value {
                    Some(value) => value,
                    None => words.split_off_first()?,
                };
                if splits && matches!(option, "S" | "split-string") {
                    return Some(AfterOptions::Split(value, words));
                }
            }
        }
        words.get(self.operands..).map(past_dashes).map(AfterOptions::Command)
    }
}

pub(super) fn is_standard_input(path: &str) -> bool {
    matches!(path, "/dev/stdin" | "/dev/fd/0" | "/proc/self/fd/0")
}

/// The script that a shell with these arguments runs, if it is in them or in `input`.
pub(super) fn shell_script<'a>(mut words: &'a [String], input: Option<&'a str>) -> Option<&'a str> {
    let (mut has_command, mut reads_input) = (false, false);
    while let Some(word) = words.first().filter(|word| word.starts_with(['-', '+'])) {
        let values = match word.as_str() {
            "-" | "--" => {
                words = &words[1..];
                break;
            }
            "--rcfile" | "--init-file" | "--emulate" => 1,
            long if long.starts_with("--") => {
                has_command |= long == "--command";
                0
            }
            cluster => {
                has_command |= cluster.contains('c');
                reads_input |= cluster.contains('s');
                cluster.matches(['o', 'O']).count()
            }
        };
        words = words.get(1 + values..)?;
    }
    match words.first() {
        operand if has_command => operand.map(String::as_str),
        Some(file) if !reads_input && !is_standard_input(file) => None,
        Some(_) | None => input,
    }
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

/// The value of `-c` or `--command` among options in any order.
pub(super) fn command_option(words: &[String]) -> Option<&str> {
    words.iter().enumerate().find_map(|(at, word)| {
        let attached = match word.strip_prefix("--") {
            Some("command" | "session-command") => "",
            Some(long) => long.strip_prefix("command=").or(long.strip_prefix("session-command="))?,
            None => word.strip_prefix('-')?.split_once('c')?.1,
        };
        if attached.is_empty() { words.get(at + 1).map(String::as_str) } else { Some(attached) }
    })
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
