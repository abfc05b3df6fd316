//! Prefixes that allow far more than they seem to: a shell, an interpreter, or a tool that can do anything.

use super::wrapper::basename;

/// Whether `prefix` is, word for word, one of the 88 that Codex CLI 0.177.3 refuses to take from a model.
///
/// ```
/// # use permitsim_engine::command::is_banned_prefix;
/// assert!(is_banned_prefix(&["python3".into(), "-c".into()]));
/// assert!(!is_banned_prefix(&["python3".into(), "build.py".into()]));
/// ```
pub fn is_banned_prefix(prefix: &[String]) -> bool {
    prefix.split_first().is_some_and(|(program, rest)| is_listed(program, rest))
}

/// The same at any path: `/usr/bin/python3` is no narrower than `python3`.
pub(super) fn is_banned_at_any_path(prefix: &[String]) -> bool {
    prefix.split_first().is_some_and(|(program, rest)| is_listed(basename(program), rest))
}

fn is_listed(program: &str, rest: &[String]) -> bool {
    let second_words: &[&str] = match program {
        "bash" | "sh" | "zsh" | "/bin/bash" | "/bin/sh" | "/bin/zsh" => &["-c", "-lc"],
        "dash" | "fish" | "ksh" => &["-c"],
        "cmd" | "cmd.exe" => &["/c", "/k"],
        "powershell" | "powershell.exe" => &["-Command", "-EncodedCommand", "-File", "-c"],
        "pwsh" => &["-Command", "-EncodedCommand", "-File", "-c", "-e", "-ec", "-f"],
        "python" | "python3" => &["-", "-c"],
        "py" => &["-3"],
        "julia" | "lua" | "node" | "nodejs" | "perl" | "ruby" => &["-e"],
        "bun" => &["-e", "run"],
        "deno" => &["eval"],
        "php" => &["-r"],
        "npm" | "pnpm" | "yarn" => return rest == ["run"],
        "Rscript" | "env" | "git" | "osascript" | "pypy" | "pypy3" | "pythonw" | "pyw" | "rm" | "sudo" => &[],
        _ => return false,
    };
    match rest {
        [] => true,
        [second] => second_words.contains(&second.as_str()),
        _ => false,
    }
}
