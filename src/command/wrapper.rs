//! Which argvs are a shell that is handed a script.

/// A shell, its script, and nothing else that matters.
#[derive(Clone, Copy)]
pub(super) enum Wrapper<'a> {
    /// Exactly `bash`, `zsh` or `sh`, then `-c` or `-lc`, then the script.
    Bash { flag: &'a str, script: &'a str },
    /// `pwsh` or `powershell`, with `-Command`.
    PowerShell { script: &'a str },
}

impl<'a> Wrapper<'a> {
    pub(super) fn of(argv: &'a [String]) -> Option<Self> {
        let (program, arguments) = argv.split_first()?;
        match (stem(program), arguments) {
            ("bash" | "zsh" | "sh", [flag, script]) if flag == "-c" || flag == "-lc" => {
                Some(Self::Bash { flag, script })
            }
            ("pwsh" | "powershell", _) => {
                let is = |word: &str, flags: [&str; 2]| flags.iter().any(|flag| word.eq_ignore_ascii_case(flag));
                let mut rest = arguments.iter().skip_while(|word| is(word, ["-NoLogo", "-NoProfile"]));
                rest.next().filter(|word| is(word, ["-Command", "-c"]))?;
                rest.next().map(|script| Self::PowerShell { script })
            }
            _ => None,
        }
    }
}

/// The script, if `argv` is a bash or PowerShell wrapper. An [`Obstacle`](super::Obstacle) points into this text.
pub fn shell_script(argv: &[String]) -> Option<&str> {
    Wrapper::of(argv).map(|(Wrapper::Bash { script, .. } | Wrapper::PowerShell { script })| script)
}

/// The text after the last `/`.
pub(super) fn basename(program: &str) -> &str {
    program.bytes().rposition(|byte| byte == b'/').map_or(program, |slash| &program[slash + 1..])
}

/// The file name without its extensions: `/x/bash.exe` is `bash`.
pub(super) fn stem(program: &str) -> &str {
    let name = basename(program);
    name.bytes().position(|byte| byte == b'.').map_or(name, |dot| &name[..dot])
}

/// Whether `shell` is the configured one or lies directly in a system directory. Any other may be anything at all.
pub(super) fn is_familiar(shell: &str, configured: Option<&str>) -> bool {
    let directory = &shell[..shell.len() - basename(shell).len()];
    configured == Some(shell) || directory == "/bin/" || directory == "/usr/bin/"
}

/// Whether the shell would take `word` for `NAME=value`, `NAME+=value` or `NAME[i]=value`.
pub(super) fn is_assignment(word: &str) -> bool {
    let rest = word.trim_start_matches(|letter: char| letter.is_ascii_alphanumeric() || letter == '_');
    let named = rest.len() < word.len() && !word.starts_with(|first: char| first.is_ascii_digit());
    let subscripted = rest.starts_with('[') && (rest.contains("]=") || rest.contains("]+="));
    named && (rest.starts_with('=') || rest.starts_with("+=") || subscripted)
}

/// `words` without a leading `--`.
pub(super) fn past_dashes(words: &[String]) -> &[String] {
    if words.first().is_some_and(|word| word == "--") { &words[1..] } else { words }
}
