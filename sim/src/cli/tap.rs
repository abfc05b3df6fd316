//! `permitsim tap`: sits between a client and `codex app-server`, and writes a transcript of what passes.
//!
//! The conversation comes first: whatever becomes of the transcript, every byte is passed on as soon as it arrives.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::unistd::{dup2_stdin, dup2_stdout};

use super::child::{self, Child};
use super::{Status, output};
use crate::helpers::Lock;
use crate::policy::setup::{CodexPlaces, Overrides, Setup};
use crate::policy::sources;
use crate::record::{Direction, Tap, setup};

/// Record the messages between a client and `codex app-server`, passing every byte through unchanged
#[derive(clap::Args)]
#[command(after_help = "Examples, to give the client as its server command:
  permitsim tap --out session.jsonl -- codex app-server
  env CODEX_HOME=/srv/codex permitsim tap --out other.jsonl -- codex app-server

The transcript holds the whole conversation, so only you can read it. The rule files of $CODEX_HOME (default
~/.codex) and what else of the setup bears on approvals are copied beside it, for `permitsim import`. The exit status is the server's.")]
pub(super) struct Args {
    /// The transcript to write. An earlier NAME.jsonl is kept as NAME.1.jsonl
    #[arg(long, value_name = "FILE")]
    out: PathBuf,

    /// The server
    #[arg(value_name = "COMMAND", last = true, required = true)]
    command: Vec<OsString>,
}

/// After a signal, how long the client has to read the server's last words.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// Empty once a write has failed: a transcript with a hole in it would tell another story.
type SharedTap = Arc<Lock<Option<Tap>>>;

pub(super) fn run(args: &Args) -> anyhow::Result<Status> {
    let tap = Tap::create(&args.out)?;
    if let Some(path) = tap.set_aside() {
        let what = if path.extension() == args.out.extension() { "transcript" } else { "file of this name" };
        output::warn(format_args!("the earlier {what} is now {}", path.display()));
    }
    if let Some(Err(error)) = sources::codex_home().map(|home| tap.keep_rules(&home)) {
        output::warn(format_args!("the starting rules were not copied: {error}"));
    }
    let tap = Arc::new(Lock::new(Some(tap)));

    // Not `Stdin` and `Stdout` themselves, which buffer.
    let from_client = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let to_client = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    // These are now the only copies, so the client notices when they close.
    let null = File::options().read(true).write(true).open("/dev/null")?;
    dup2_stdin(&null).and(dup2_stdout(&null))?;
    let told_to_stop = child::stop_flag()?;
    let mut child = Child::spawn(child::command(&args.command).stdin(Stdio::piped()).stdout(Stdio::piped()))?;
    let to_server = File::from(OwnedFd::from(child.process.stdin.take().expect("it is piped")));
    let from_server = File::from(OwnedFd::from(child.process.stdout.take().expect("it is piped")));

    let (ended, running) = io::pipe()?;
    let spawn = |direction, from, to, ended| {
        let (tap, (done, finished)) = (tap.clone(), mpsc::channel());
        thread::spawn(move || {
            pass(direction, from, to, &ended, &tap);
            done.send(())
        });
        finished
    };
    // Not waited for: a client may go on writing to a server that is gone.
    spawn(Direction::In, from_client, to_server, ended.try_clone()?);
    let outward = spawn(Direction::Out, from_server, to_client, ended);
    let status = child.wait()?;
    drop(running);
    // A client that signals us and then only waits would never take the rest.
    while outward.recv_timeout(LAST_WORDS) == Err(RecvTimeoutError::Timeout) && !told_to_stop.load(Ordering::Relaxed) {}
    record(&tap, Direction::In, &[]);
    // A line that is being written is finished, and no other begun.
    tap.lock().take();
    Ok(status)
}

/// Closes both ends when either fails or ends, so that each side meets what it would have met without us.
fn pass(direction: Direction, mut from: File, mut to: File, ended: &PipeReader, tap: &SharedTap) {
    let mut buffer = vec![0; 64 << 10];
    let mut passed = || -> io::Result<()> {
        while has_input(&from, ended)? {
            let length = from.read(&mut buffer)?;
            if length == 0 {
                break;
            }
            record(tap, direction, &buffer[..length]);
            write_all(&mut to, &buffer[..length])?;
        }
        Ok(())
    };
    if let Some(error) = passed().err().filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
        output::warn(format_args!("the connection broke: {error}"));
    }
    record(tap, direction, &[]);
}

/// Waits for input. Once the server has ended, only what is already there counts: a process that it left behind may
/// hold the pipe open for ever.
fn has_input(from: &File, ended: &PipeReader) -> io::Result<bool> {
    let mut waits = [from.as_fd(), ended.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
    wait_for(&mut waits)?;
    Ok(waits[0].any() != Some(false))
}

/// A client may have handed us a descriptor that does not block.
fn write_all(to: &mut File, mut rest: &[u8]) -> io::Result<()> {
    while !rest.is_empty() {
        match to.write(rest) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                wait_for(&mut [PollFd::new(to.as_fd(), PollFlags::POLLOUT)])?;
            }
            written => rest = &rest[written?..],
        }
    }
    Ok(())
}

fn wait_for(waits: &mut [PollFd<'_>]) -> io::Result<()> {
    loop {
        match poll(waits, PollTimeout::NONE) {
            Err(Errno::EINTR) => {}
            ready => return Ok(ready.map(drop)?),
        }
    }
}

fn record(tap: &SharedTap, direction: Direction, piece: &[u8]) {
    let mut tap = tap.lock();
    if let Some(Err(error)) = tap.as_mut().map(|tap| tap.record(direction, piece)) {
        output::warn(format_args!("{error}; the conversation goes on, but the transcript stops here"));
        *tap = None;
    }
    if let Some(tap) = tap.as_mut()
        && let Some(Err(error)) = tap.take_first_folder().map(|folder| keep_setup(tap, &folder))
    {
        output::warn(format_args!("the setup was not copied: {error:#}"));
    }
}

/// By now Codex has decided whether it trusts the project, and has written that down.
fn keep_setup(tap: &Tap, folder: &Path) -> anyhow::Result<()> {
    let setup = Setup::of_codex(
        &CodexPlaces { cwd: Some(folder).filter(|folder| folder.is_dir()), ..CodexPlaces::default() },
        Overrides::default(),
    )?;
    Ok(tap.keep_setup(&setup::for_a_transcript(&setup)?)?)
}
