//! What the target starts in place of a shell. It never runs its script.
//!
//! For a command, it reports that it was started, and exits. For a call, it stays, and sends the requests that the
//! driver orders. Codex's sandbox allows it no socket but the proxy's, so the two talk through named pipes.

use std::fs::{self, File};
use std::hash::BuildHasher;
use std::io::{self, BufRead, BufReader, Write};
use std::net::Shutdown;
use std::path::Path;
use std::time::SystemTime;
use std::{env, thread};

use nix::sys::stat::Mode;
use nix::unistd::{AccessFlags, access, mkfifo};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::client::{self, HostRequest, Refusal};
use super::machine::OUTSIDE;
use super::{Input, Inputs};
use crate::live::support::SHELLS;

/// Has the number of the session, for the target and all that it starts.
pub(super) const SESSION_VARIABLE: &str = "PERMITSIM_SESSION";
/// In the workspace, so that every kind of sandbox lets the stand-in write there.
const PIPES: &str = "/project/.permitsim";
/// With a number after it, the script of a call. No scenario's rule should match it.
const CALL: &str = "permitsim-call ";

/// A command has been started.
#[derive(Serialize, Deserialize)]
pub(super) struct Started {
    pub(super) session: usize,
    /// From [`fingerprint`], since only a short line goes through a shared pipe in one piece.
    pub(super) script: u64,
    pub(super) sandboxed: bool,
    /// It prints this too, which tells two commands with one script apart.
    pub(super) mark: String,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Order {
    Send(HostRequest),
    HangUp(usize),
    Exit,
}

#[derive(Serialize, Deserialize)]
pub(super) enum CallNews {
    Started {
        has_proxy: bool,
    },
    Refused(usize, Refusal),
    /// Its process has ended, for whatever reason.
    Gone,
}

/// The driver's end of the pipe to a call's stand-in.
pub(super) struct Orders(File);

pub(crate) fn is_called_as_a_shell() -> bool {
    let name = env::args_os().next().unwrap_or_default();
    Path::new(&name).file_name().is_some_and(|name| SHELLS.iter().any(|shell| name == *shell))
}

pub(super) fn is_for_a_call(script: &str) -> bool {
    script.starts_with(CALL)
}

pub(super) fn fingerprint(script: &str) -> u64 {
    foldhash::quality::FixedState::default().hash_one(script)
}

fn pipe(name: &str) -> std::path::PathBuf {
    Path::new(PIPES).join(name)
}

fn make_pipe(name: &str) -> io::Result<std::path::PathBuf> {
    fs::create_dir_all(PIPES)?;
    mkfifo(&pipe(name), Mode::S_IRWXU)?;
    Ok(pipe(name))
}

/// Opened for both, a pipe waits for nobody and never ends.
fn open_both_ends(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).open(path)
}

fn tell(mut pipe: &File, message: &impl Serialize) -> io::Result<()> {
    pipe.write_all(format!("{}\n", serde_json::to_string(message)?).as_bytes())
}

fn messages<T: DeserializeOwned>(pipe: File) -> impl Iterator<Item = T> {
    BufReader::new(pipe).lines().map_while(|line| serde_json::from_str(&line.ok()?).ok())
}

pub(super) fn listen_for_commands(inputs: &Inputs) -> io::Result<()> {
    let (pipe, inputs) = (open_both_ends(&make_pipe("commands")?)?, inputs.clone());
    thread::spawn(move || messages(pipe).try_for_each(|started| inputs.send(Input::CommandStarted(started)).ok()));
    Ok(())
}

impl Orders {
    /// Returns also the script that the model is to ask for.
    pub(super) fn for_call(call: usize, inputs: &Inputs) -> io::Result<(Self, String)> {
        let (news, inputs) = (make_pipe(&format!("news-{call}"))?, inputs.clone());
        thread::spawn(move || {
            let mut all = File::open(news).into_iter().flat_map(messages).chain([CallNews::Gone]);
            all.try_for_each(|news| inputs.send(Input::Call(call, news)).ok())
        });
        Ok((Self(open_both_ends(&make_pipe(&format!("orders-{call}"))?)?), format!("{CALL}{call}")))
    }

    pub(super) fn give(&self, order: &Order) {
        tell(&self.0, order).expect("we hold the pipe's other end too");
    }
}

pub(super) fn run() -> anyhow::Result<()> {
    let script = env::args_os().last().unwrap_or_default().to_string_lossy().into_owned();
    if let Some(call) = script.strip_prefix(CALL).and_then(|number| number.parse().ok()) {
        return Ok(serve_call(call)?);
    }
    let started = Started {
        session: env::var(SESSION_VARIABLE)?.parse()?,
        script: fingerprint(&script),
        sandboxed: access(OUTSIDE, AccessFlags::W_OK).is_err(),
        mark: format!("started-{}", SystemTime::UNIX_EPOCH.elapsed()?.as_nanos()),
    };
    tell(&open_both_ends(&pipe("commands"))?, &started)?;
    Ok(writeln!(io::stdout(), "{}", started.mark)?)
}

fn serve_call(call: usize) -> io::Result<()> {
    let news = File::options().write(true).open(pipe(&format!("news-{call}")))?;
    tell(&news, &CallNews::Started { has_proxy: client::has_proxy() })?;
    let mut connections = Vec::new();
    for order in messages(File::open(pipe(&format!("orders-{call}")))?) {
        match order {
            Order::Send(request) => {
                let (proxy, news) = (request.connect()?, news.try_clone()?);
                connections.push((request.number, proxy.stream.try_clone()?));
                thread::spawn(move || match request.send(&proxy) {
                    Ok(()) => Ok(()),
                    Err(refusal) => tell(&news, &CallNews::Refused(request.number, refusal)),
                });
            }
            Order::HangUp(request) => {
                let own = connections.extract_if(.., |(number, _)| *number == request);
                own.for_each(|(_, stream)| drop(stream.shutdown(Shutdown::Both)));
            }
            Order::Exit => break,
        }
    }
    Ok(())
}
