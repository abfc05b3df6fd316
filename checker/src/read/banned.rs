//! The 88 prefixes that are too wide to be proposed.

/// Programs, and the second words with which each is banned. The empty word stands for the program alone.
pub const BANNED_PREFIXES: [(&[&str], &[&str]); 13] = [
    (&["bash", "sh", "zsh", "/bin/bash", "/bin/sh", "/bin/zsh"], &["", "-c", "-lc"]),
    (&["dash", "fish", "ksh"], &["", "-c"]),
    (&["cmd", "cmd.exe"], &["", "/c", "/k"]),
    (&["powershell", "powershell.exe"], &["", "-Command", "-EncodedCommand", "-File", "-c"]),
    (&["pwsh"], &["", "-Command", "-EncodedCommand", "-File", "-c", "-e", "-ec", "-f"]),
    (&["python", "python3"], &["", "-", "-c"]),
    (&["py"], &["", "-3"]),
    (&["julia", "lua", "node", "nodejs", "perl", "ruby"], &["", "-e"]),
    (&["bun"], &["", "-e", "run"]),
    (&["deno"], &["", "eval"]),
    (&["php"], &["", "-r"]),
    (&["npm", "pnpm", "yarn"], &["run"]),
    (&["Rscript", "env", "git", "osascript", "pypy", "pypy3", "pythonw", "pyw", "rm", "sudo"], &[""]),
];

/// Whether this program with these arguments is, word for word, one of them.
pub fn is_banned(program: &str, arguments: &[String]) -> bool {
    let second = match arguments {
        [] => "",
        [word] if !word.is_empty() => word,
        _ => return false,
    };
    BANNED_PREFIXES.iter().any(|(programs, seconds)| programs.contains(&program) && seconds.contains(&second))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn there_are_88_and_each_is_a_whole_prefix() {
        assert_eq!(BANNED_PREFIXES.iter().map(|(programs, seconds)| programs.len() * seconds.len()).sum::<usize>(), 88);
        let is = |program, arguments: &[&str]| {
            is_banned(program, &Vec::from_iter(arguments.iter().map(|it| it.to_string())))
        };
        assert!(is("npm", &["run"]) && is("git", &[]));
        assert!(!is("npm", &[]) && !is("npm", &["run", "x"]) && !is("git", &[""]) && !is("GIT", &[]));
    }
}
