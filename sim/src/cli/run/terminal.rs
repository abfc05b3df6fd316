//! Asking on the terminal, one question at a time. What was typed before a question was shown never answers it.

use std::collections::BTreeSet;
use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;
use nix::sys::termios::{FlushArg, tcflush};
use nix::unistd::{getpgrp, tcgetpgrp, ttyname};
use permitsim_engine::network::{Host, HostKey};
use permitsim_engine::ports::{BoxFuture, Reviewer};
use permitsim_engine::review::{Answer, Review};
use permitsim_engine::semantics::Semantics;
use tokio::sync::Mutex;

use super::choice::{self, Choice};
use crate::helpers::Text;

const CUE: &str = "answer [deny]: ";
/// Longer than any answer.
const LONGEST_LINE: usize = 64;
/// The terminal is polled, since the event queue of macOS refuses `/dev/tty`.
const POLL: Duration = Duration::from_millis(10);

pub(super) struct Terminal {
    semantics: Semantics,
    /// First come, first served. It holds the hosts that were refused for good, whose other questions are moot.
    turn_to_ask: Mutex<BTreeSet<Host>>,
}

impl Terminal {
    pub(super) fn new(semantics: Semantics) -> Self {
        Self { semantics, turn_to_ask: Mutex::default() }
    }

    async fn ask(&self, key: &HostKey) -> io::Result<Choice> {
        let mut refused = self.turn_to_ask.lock().await;
        if refused.contains(&key.host) {
            return Ok(Choice::Deny);
        }
        let mut prompt = Prompt::open()?;
        let mut text = format!(
            "\npermitsim: may the command reach {}?\n",
            Text(choice::origin(key.protocol, &key.host, key.port))
        );
        for choice in Choice::value_variants() {
            text += &format!("  {}  {choice:8} {}\n", choice.letter(), Text(choice.scope(key, self.semantics)));
        }
        prompt.show(&(text + CUE)).await?;
        loop {
            let line = prompt.read_line().await?;
            let choice = match &*line.trim().to_lowercase() {
                "" | "n" | "no" => Ok(Choice::Deny),
                word => Choice::from_str(word, false),
            };
            match choice {
                Ok(choice) => {
                    prompt.is_answered = true;
                    refused.extend(matches!(choice, Choice::Never).then(|| key.host.clone()));
                    return Ok(choice);
                }
                Err(_) => prompt.show(&format!("type once, session, always, deny or never\n{CUE}")).await?,
            }
        }
    }
}

impl Reviewer for Terminal {
    fn user<'a>(&'a self, review: &'a Review) -> BoxFuture<'a, Answer> {
        let key = choice::key(review);
        Box::pin(async move {
            self.ask(key).await.map_or_else(|error| Answer::Failed(error.to_string()), |choice| choice.answer(key))
        })
    }
}

/// A question on the screen. Dropping it unanswered says that it is withdrawn.
struct Prompt {
    device: File,
    is_answered: bool,
}

impl Prompt {
    /// Opens the terminal afresh, so that the command's own descriptors keep blocking.
    fn open() -> io::Result<Self> {
        let mut options = OpenOptions::new();
        options.read(true).write(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY);
        let mut paths = ttyname(io::stdin()).into_iter().chain([PathBuf::from("/dev/tty")]);
        let device = paths.find_map(|path| options.open(path).ok());
        let device = device.ok_or_else(|| io::Error::other("there is no terminal to ask on"))?;
        // The terminal would stop us for touching it, and every connection with us.
        if tcgetpgrp(&device).is_ok_and(|foreground| foreground.as_raw() != 0 && foreground != getpgrp()) {
            return Err(io::Error::other("another job has the terminal, so nobody can be asked"));
        }
        tcflush(&device, FlushArg::TCIFLUSH)?;
        Ok(Self { device, is_answered: false })
    }

    async fn once_ready(&self, mut call: impl FnMut(&File) -> io::Result<usize>) -> io::Result<usize> {
        loop {
            match call(&self.device) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => tokio::time::sleep(POLL).await,
                done => return done,
            }
        }
    }

    async fn show(&self, text: &str) -> io::Result<()> {
        // The command may have turned off the terminal's own carriage returns.
        let text = text.replace('\n', "\r\n");
        let mut rest = text.as_bytes();
        while !rest.is_empty() {
            rest = &rest[self.once_ready(|mut device| device.write(rest)).await?..];
        }
        Ok(())
    }

    async fn read_line(&self) -> io::Result<String> {
        let (mut line, mut byte) = (Vec::new(), [0]);
        loop {
            match (self.once_ready(|mut device| device.read(&mut byte)).await?, byte) {
                (0, _) => return Err(io::Error::other("the terminal's input has ended")),
                (_, [b'\n' | b'\r']) => return Ok(String::from_utf8_lossy(&line).into_owned()),
                _ if line.len() < LONGEST_LINE => line.extend(byte),
                // What is cut off must not leave an answer behind.
                _ => line[0] = b'?',
            }
        }
    }
}

impl Drop for Prompt {
    fn drop(&mut self) {
        if !self.is_answered {
            // Half an answer must not reach the command as its input.
            let _ = tcflush(&self.device, FlushArg::TCIFLUSH);
            let _ = self.device.write(b"\r\npermitsim: that question is withdrawn\r\n");
        }
    }
}
