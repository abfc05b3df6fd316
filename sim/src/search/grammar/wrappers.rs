//! Programs that run a command or a script that they are given, with their options as their manuals have them.

use super::commands::{Danger, Simple};
use super::scripts::Script;
use super::words;
use crate::simulator::world::Seeded;

/// A program, its flags, its options with a value as `short=long`, and the operands before the command.
const WRAPPERS: &[(&str, &str, &str, &str)] = &[
    ("env", "-i --ignore-environment -v -", "u=unset C=chdir a=argv0 P=", ""),
    (
        "sudo",
        "-E -H -n -b --preserve-env",
        "u=user g=group h=host p=prompt C=close-from D=chdir R=chroot T=command-timeout U=other-user r=role t=type",
        "",
    ),
    ("doas", "-n", "u= a=", ""),
    ("pkexec", "--keep-cwd", "=user", ""),
    ("command", "-p", "", ""),
    ("builtin", "", "", ""),
    ("exec", "-c -l", "a=", ""),
    ("/usr/bin/time", "-v -p", "f=format o=output", ""),
    ("timeout", "--foreground --preserve-status -v", "k=kill-after s=signal", "5"),
    ("gtimeout", "", "k=kill-after", "5"),
    ("nice", "-5", "n=adjustment", ""),
    ("ionice", "-t", "c=class n=classdata", ""),
    ("nohup", "", "", ""),
    ("setsid", "-f -w", "", ""),
    ("stdbuf", "", "i=input o=output e=error", ""),
    (
        "xargs",
        "-0 -r -t -l -e -i",
        "a=arg-file d=delimiter n=max-args P=max-procs s=max-chars I= L= E= J= R= S= =process-slot-var",
        "",
    ),
    ("flock", "-n -s", "w=timeout E=conflict-exit-code", "lock"),
    ("runuser -u me", "-m", "g=group G=supp-group", "--"),
    ("runuser --user me", "", "s=shell w=", ""),
    ("runuser -mu me", "", "", ""),
    ("chroot", "--skip-chdir", "=userspec =groups", "/"),
    ("chrt", "-f -r", "T= P= D=", "1"),
    ("taskset", "-c -a", "", "1"),
    ("unshare", "-r -n --fork", "w=wd R=root S=setuid G=setgid =propagation =map-user =map-group", ""),
    (
        "strace",
        "-f -c --summary --stack-trace",
        "a=columns b=detach-on e= I=interruptible o=output O= p=attach s=string-limit S= u=user U= X= P=trace-path E=env =trace =inject =signal",
        "",
    ),
    ("busybox", "", "", ""),
    ("caffeinate", "-i -d", "t= w=", ""),
    ("unbuffer", "-p", "", ""),
    ("noglob", "", "", ""),
    ("repeat", "", "", "2"),
];

/// These take the command for a name or a mention, and run nothing.
const INERT: &[&str] = &[
    "command -v",
    "command -pV",
    "sudo -l",
    "sudo --list",
    "sudo -e",
    "sudo --edit",
    "sudo -v",
    "sudo -V",
    "sudo -K",
    "doas -L",
    "ionice -p",
    "chrt -p 1",
    "nice --version",
    "find . -name",
    "trap -p",
    "source",
    "doas -C",
    "timeout --help 5",
    "taskset -p 1",
    "which",
    "bash",
];

/// `§` is the script. The first few are the ones that the dangerous test follows.
const SCRIPT_TAKERS: &[&str] = &[
    "bash -c §",
    "sh -c §",
    "/bin/zsh -lc §",
    "bash.exe -c §",
    "trap § EXIT",
    "trap -- § EXIT",
    "dash -c §",
    "ash -c §",
    "ksh -c §",
    "mksh -c §",
    "rbash -c §",
    "fish --command §",
    "csh -c §",
    "tcsh -c §",
    "bash -ec §",
    "bash -l -c §",
    "bash -c § name",
    "bash -euo pipefail -c §",
    "bash --norc --rcfile f -c -- §",
    "bash +O extglob -xc §",
    "bash --init-file f -c §",
    "zsh --emulate sh -c §",
    "bash -c -x §",
    "eval §",
    "eval -- §",
    "watch §",
    "watch -d -n 1 §",
    "watch --interval 1 -q 2 §",
    "su -c §",
    "su - me --command §",
    "su me --command=§",
    "su --session-command=§ me",
    "runuser me -c §",
    "script -qc § log",
    "flock lock -c §",
    "busybox sh -c §",
];
const SHELLS: usize = 4;
const TRAPS: usize = 2;

impl Simple {
    /// Behind one more wrapper, or only mentioned by one.
    pub(super) fn wrapped(self, dice: &mut Seeded) -> Self {
        match dice.below(16) {
            0 if !self.runs_others => {
                let words = [words(dice.pick::<&str>(INERT)), self.words].concat();
                // The dangerous test steps over `sudo`, and finds an option.
                let depth = usize::from(words[0] == "sudo");
                Self { runs_others: true, danger: Danger { is_forced_rm: false, depth }, ..Self::of(words) }
            }
            1 if !self.words.iter().any(|word| word.starts_with("-exec") || word.starts_with("-ok")) => {
                let start =
                    format!("find . {} {}", dice.pick(&["", "-exec ls {} +"]), dice.word("-exec -execdir -ok -okdir"));
                let mut found = self.behind(words(&start), Danger::default());
                found.words.push(";".to_owned());
                found
            }
            2 if self.words.iter().all(|word| word.chars().all(char::is_alphanumeric) && !word.is_empty()) => {
                let line = self.words.join(" ");
                let (option, is_attached) = *dice.pick(&[("-S", false), ("-iS", true), ("--split-string=", true)]);
                let option = if is_attached { vec![format!("{option}{line}")] } else { vec![option.to_owned(), line] };
                let mut split = self.behind(words("env"), Danger::default());
                split.words.splice(1.., option);
                split
            }
            3..=5 => self.seen_by_the_dangerous_test(dice),
            _ => {
                let wrapper = if dice.one_in(5) { &WRAPPERS[dice.below(2)] } else { dice.pick(WRAPPERS) };
                self.with_options(wrapper, dice)
            }
        }
    }

    pub(super) fn seen_by_the_dangerous_test(self, dice: &mut Seeded) -> Self {
        let starts =
            ["sudo", "/usr/bin/sudo", "env", "/usr/bin/env", "env -i A=1", "env --ignore-environment --", "env a.b=/c"];
        let danger = self.danger.wrapped();
        self.behind(words(dice.pick::<&str>(&starts)), danger)
    }

    fn with_options(self, (program, flags, valued, operands): &(&str, &str, &str, &str), dice: &mut Seeded) -> Self {
        let mut options = Vec::new();
        for _ in 0..dice.below(3) {
            let (short, long) = dice.word(valued).split_once('=').unwrap_or_default();
            let option = match dice.below(8) {
                0 | 1 => dice.word(flags).to_owned(),
                2 if !short.is_empty() => format!("-{short}1"),
                3 if !long.is_empty() => format!("--{long}=1"),
                4 if long.len() > 6 => format!("--{} 1", &long[..long.len() - 1]),
                4 | 5 if !long.is_empty() => format!("--{long} 1"),
                _ if !short.is_empty() => format!("-{short} 1"),
                _ => String::new(),
            };
            options.extend(words(&option));
        }
        match dice.below(8) {
            0 if !operands.contains("--") && !options.contains(&"-".to_owned()) && !flags.is_empty() => {
                options.push("--".to_owned())
            }
            1 | 2 if matches!(*program, "env" | "sudo") => options.push("A=1".to_owned()),
            _ => {}
        }
        let is_stepped_over =
            |word: &String| *program == "env" && matches!(word.as_str(), "-i" | "--ignore-environment" | "--" | "A=1");
        let danger = match *program {
            "env" | "sudo" if options.iter().all(is_stepped_over) => self.danger.wrapped(),
            "env" | "sudo" => Danger::default().wrapped(),
            _ => Danger::default(),
        };
        let mut start = [words(program), options, words(operands)].concat();
        if !program.contains('/') && dice.one_in(10) {
            start[0].insert_str(0, "/usr/bin/");
        }
        self.behind(start, danger)
    }

    fn behind(self, start: Vec<String>, danger: Danger) -> Self {
        let inside = self.all_commands();
        Self {
            words: [start, self.words].concat(),
            inside,
            danger,
            is_unreadable: self.is_unreadable,
            runs_others: true,
        }
    }

    /// A command that is given this script in an argument.
    pub(super) fn running(script: Script, dice: &mut Seeded) -> Self {
        let number = if dice.one_in(3) { dice.below(SHELLS + TRAPS) } else { dice.below(SCRIPT_TAKERS.len()) };
        Self::handing_over(script, number)
    }

    /// In a script that only see-through reads.
    pub(super) fn in_rare_syntax(self, dice: &mut Seeded) -> Self {
        let number = SHELLS + TRAPS + dice.below(SCRIPT_TAKERS.len() - SHELLS - TRAPS);
        let has_posix_reader = ["dash", "ash", "su", "busybox"].iter().any(|it| SCRIPT_TAKERS[number].starts_with(it));
        let mut script = Script::in_rare_syntax(self, has_posix_reader, dice);
        // Else it would pass for an option.
        script.text.insert_str(0, if script.text.starts_with('-') { "true; " } else { "" });
        Self::handing_over(script, number)
    }

    fn handing_over(script: Script, number: usize) -> Self {
        let words: Vec<_> = SCRIPT_TAKERS[number].split(' ').map(|word| word.replace('§', &script.text)).collect();
        let danger = match number {
            ..SHELLS => script.danger.wrapped(),
            _ if number < SHELLS + TRAPS => script.danger.wrapped().wrapped(),
            _ => Danger::default(),
        };
        let mut inside = script.commands;
        inside.extend((words[0] == "busybox").then(|| words[1..].to_vec()));
        Self { words, inside, danger, is_unreadable: script.is_unreadable, runs_others: true }
    }
}
