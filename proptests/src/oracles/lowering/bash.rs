//! A real bash that can run nothing: it only prints the argvs that it would have started.
//!
//! It gets scripts that we call plain, but nothing here relies on our being right.

use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

/// So that a command's record is one write, which those of a pipeline's other commands cannot split.
pub(super) const LONGEST_SCRIPT: usize = 900;
const PATIENCE: Duration = Duration::from_secs(60);
const MOST_OUTPUT: u64 = 1 << 20;

/// One line, which bash runs before it reads the script. If any part fails, bash exits there.
///
/// - The `PATH` is an empty directory. An empty string would mean the working directory, and skip the handler.
/// - Restricted mode refuses a program with a slash, redirected output, and changes to the `PATH`.
/// - Every builtin is disabled but `printf`, which the handler needs.
/// - Loops do not parse and functions do not nest, so nothing multiplies.
///
/// The handler prints a line end as the byte 0xFF, or bash would flush there.
const PRELUDE: &str = r#"
    exec 9>&1 >/dev/null &&
    ulimit -t 5 -f 0 -c 0 -v 1000000 &&
    PATH=$PWD FUNCNEST=1 &&
    command_not_found_handle() { LC_ALL=C; printf '%s\0' "$#" "${@//$'\n'/$'\377'}" >&9; ((STATUS == 0)); } &&
    shopt -s expand_aliases &&
    alias for=')' select=')' until=')' while=')' &&
    readonly FUNCNEST STATUS BASH_ALIASES BASH_CMDS &&
    readonly -f command_not_found_handle &&
    BUILTINS=$(compgen -b -X printf) &&
    set -r &&
    enable -n $BUILTINS &&
    printf 'ready\0' >&9 || exit
"#;

/// How every command ends.
#[derive(Clone, Copy)]
pub(super) enum Status {
    Success,
    Failure,
}

/// `text` with stand-ins for the two characters that could reach outside: no path has a slash, and every redirection is
/// one of output. Bash splits and quotes it as it would the original.
pub(super) fn disarmed(text: &str) -> String {
    text.replace('/', ",").replace('<', ">")
}

/// Whether bash would report this command, and not run it itself.
pub(super) fn reports(argv: &[String]) -> bool {
    !matches!(argv[0].as_str(), "printf" | "command_not_found_handle")
}

/// The commands that the [`disarmed`] script starts.
pub(super) fn run(script: &str, status: Status) -> Vec<Vec<String>> {
    let scratch = tempfile::tempdir().unwrap();
    let (ours, theirs) = UnixStream::pair().unwrap();
    let mut bash = Command::new("bash")
        .args(["--noprofile", "--norc", "-c", &format!("{}\n{}", PRELUDE.replace('\n', " "), disarmed(script))])
        .env_clear()
        .envs([("LC_CTYPE", "C.UTF-8"), ("STATUS", &(status as u8).to_string())])
        .current_dir(&scratch)
        .process_group(0)
        .stdin(Stdio::null())
        .stdout(OwnedFd::from(theirs))
        .stderr(Stdio::null())
        .spawn()
        .expect("bash is installed");
    let mut output = Vec::new();
    ours.set_read_timeout(Some(PATIENCE)).unwrap();
    let ended = ours.take(MOST_OUTPUT).read_to_end(&mut output);
    // Until bash is waited for, no other group can have this id.
    let _ = killpg(Pid::from_raw(bash.id().cast_signed()), Signal::SIGKILL);
    bash.wait().unwrap();
    ended.unwrap_or_else(|error| panic!("{script:?} does not end: {error}"));

    output.iter_mut().filter(|byte| **byte == 0xff).for_each(|byte| *byte = b'\n');
    let output = String::from_utf8_lossy(&output);
    let mut fields = output.split_terminator('\0');
    assert_eq!(fields.next(), Some("ready"), "bash could not be confined, so it was given nothing to run");
    let mut commands = Vec::new();
    while let Some(count) = fields.next() {
        commands.push(fields.by_ref().take(count.parse().unwrap()).map(str::to_owned).collect());
    }
    commands
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each script would be harmless even if it ran.
    #[test]
    fn nothing_but_the_handler_runs() {
        let cases: &[(&str, &[&[&str]])] = &[
            ("a 'b\nc' | d; e", &[&["a", "b\nc"], &["d"], &["e"]]),
            ("true; /bin/true", &[&[",bin,true"], &["true"]]),
            ("exec a; kill -l; cd .; enable", &[&["cd", "."], &["enable"], &["exec", "a"], &["kill", "-l"]]),
            (r"$'\57bin\57echo' 0 >&9", &[]),
            (r"PATH=$'\57bin'; echo 0 >&9", &[]),
            (r"BASH_CMDS[a]=$'\57bin\57echo'; a 0 >&9", &[]),
            ("a > f; b < f; c <<< f", &[]),
            ("for a in b; do c; done", &[]),
            ("a() { b; a; }; a", &[]),
        ];
        for (script, expected) in cases {
            let mut ran = run(script, Status::Success);
            ran.sort();
            assert_eq!(ran, *expected, "{script}");
        }
    }
}
