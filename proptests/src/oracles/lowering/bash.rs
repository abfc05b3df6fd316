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
const LONGEST_SCRIPT: usize = 900;
const PATIENCE: Duration = Duration::from_secs(60);
const MOST_OUTPUT: u64 = 1 << 20;

/// One line, which bash runs before it reads the script. If any part fails, bash exits there.
///
/// - The `PATH` is an empty directory. An empty string would mean the working directory, and skip the handler. It
///   is made read-only here, since `set -r` does not do that under `-c`.
/// - Restricted mode refuses a program with a slash, and redirected output.
/// - Every builtin is disabled. So the `exit` at the end is the first command to be reported, unless a part failed.
/// - Loops do not parse and functions do not nest, so nothing multiplies.
///
/// The handler prints through the error message of an unset variable, since even `printf` can be made to evaluate text.
/// It writes one line, with bytes that UTF-8 never has for [`START`], [`BETWEEN`] and [`LINE_END`].
const PRELUDE: &str = r#"
    exec 9>&1 >/dev/null &&
    ulimit -t 5 -f 0 -c 0 -v 1000000 &&
    PATH=$PWD FUNCNEST=1 &&
    command_not_found_handle() {
        LC_ALL=C; IFS=$'\376'; RECORD=$'\375'"$*"; RECORD=${RECORD//$'\n'/$'\377'};
        (RECORD=${UNSET?"$RECORD"}) 2>&9; ((STATUS == 0));
    } &&
    shopt -s expand_aliases &&
    alias for=')' select=')' until=')' while=')' &&
    readonly PATH FUNCNEST STATUS UNSET BASH_ALIASES BASH_CMDS &&
    readonly -f command_not_found_handle &&
    BUILTINS=$(compgen -b) &&
    set -r &&
    enable -n $BUILTINS; exit
"#;
const START: u8 = 0o375;
const BETWEEN: u8 = 0o376;
const LINE_END: u8 = 0o377;

/// How every command ends.
#[derive(Clone, Copy)]
pub(super) enum Status {
    Success,
    Failure,
}

/// `text` with stand-ins for the characters that could reach outside, or spell one that could. No path has a slash,
/// every redirection is one of output, and every expansion is the count of arguments. A stand-in is special wherever its
/// original is, so a character that we wrongly take for text still shows.
///
/// With no `Y`, nothing names `POSIXLY_CORRECT`. Assigning to that lets loops parse again, even if it is read-only.
pub(super) fn disarmed(text: &str) -> String {
    text.replace('/', ",").replace('<', ">").replace(['$', '`'], "$#").replace('Y', "y")
}

/// Whether [`run`] can report on this script. One that names the handler would call it.
pub(super) fn can_report(script: &str) -> bool {
    disarmed(script).len() <= LONGEST_SCRIPT && !script.contains("command_not_found_handle")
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

    let mut commands = output.split_inclusive(|byte| *byte == b'\n').map(argv);
    assert_eq!(commands.next(), Some(vec!["exit".to_owned()]), "bash could not be confined, so it ran nothing");
    commands.collect()
}

fn argv(line: &[u8]) -> Vec<String> {
    let start = line.iter().position(|byte| *byte == START).expect("only the handler writes");
    let record = line[start + 1..].strip_suffix(b"\n").expect("the record is whole");
    let record: Vec<_> = record.iter().map(|&byte| if byte == LINE_END { b'\n' } else { byte }).collect();
    record.split(|byte| *byte == BETWEEN).map(|word| String::from_utf8_lossy(word).into_owned()).collect()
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
            ("printf -v x y; a '' \x01\x7f", &[&["a", "", "\x01\x7f"], &["printf", "-v", "x", "y"]]),
            (r"a $'\57' ${b} `c`", &[&["a", r"0\57", "0{b}", "0c0"]]),
            // A tilde can still spell a path: `~bin` is /bin.
            ("~+ 0", &[]),
            ("PATH=~bin; a", &[]),
            ("PATH=~bin true", &[&["true"]]),
            ("BASH_CMDS[a]=~+; a", &[]),
            ("a > f; b < f; c <<< f", &[]),
            ("for a in b; do c; done", &[]),
            ("POSIXLY_CORRECT=1\nfor a in b; do c; done", &[]),
            ("((POSIX\"LY\"_CORRECT=1))\nfor a in b; do c; done", &[]),
            ("a() { b; a; }; a", &[]),
        ];
        for (script, expected) in cases {
            let mut ran = run(script, Status::Success);
            ran.sort();
            assert_eq!(ran, *expected, "{script}");
        }
    }
}
