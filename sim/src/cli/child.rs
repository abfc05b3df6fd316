//! The child of `run` or `tap`: signals reach it, and its exit status becomes ours.

use std::ffi::OsString;
use std::mem::MaybeUninit;
use std::os::unix::process::ExitStatusExt;
use std::process::{self, Command};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::{io, ptr};

use anyhow::Context;
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;

use super::Status;

const PASSED_ON: [i32; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];

pub(super) struct Child {
    pub(super) process: process::Child,
    signals: SignalsInfo<WithOrigin>,
}

/// The command that clap has collected after `--`.
pub(super) fn command(words: &[OsString]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

/// A flag that is raised once a signal has told us to end.
pub(super) fn stop_flag() -> io::Result<Arc<AtomicBool>> {
    let flag = Arc::default();
    for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM].into_iter().filter(|signal| !is_ignored(*signal)) {
        signal_hook::flag::register(signal, Arc::clone(&flag))?;
    }
    Ok(flag)
}

impl Child {
    pub(super) fn spawn(command: &mut Command) -> anyhow::Result<Self> {
        // A signal that we were told to ignore, as by `nohup`, stays ignored for the child only if we leave it alone.
        let signals = SignalsInfo::new(PASSED_ON.into_iter().filter(|signal| !is_ignored(*signal)).chain([SIGCHLD]))?;
        let process = command.spawn();
        let process = process.with_context(|| format!("cannot start {}", command.get_program().display()))?;
        Ok(Self { process, signals })
    }

    /// Passes signals on until the child has ended. One that a signal killed ends with 128 plus that, as in a shell.
    pub(super) fn wait(mut self) -> io::Result<Status> {
        loop {
            // Only this thread reaps the child, so its id cannot have passed to another process when we signal it.
            if let Some(status) = self.process.try_wait()? {
                let code = status.code().or(status.signal().map(|signal| 128 + signal));
                return Ok(Status::OfChild(code.and_then(|code| code.try_into().ok()).unwrap_or(u8::MAX)));
            }
            for origin in self.signals.wait() {
                // The terminal sends these to the whole foreground group, so the child has had its own.
                // Only one that a process has sent names it. macOS gives no other sign.
                let was_typed = matches!(origin.signal, SIGINT | SIGQUIT) && origin.process.is_none();
                if origin.signal != SIGCHLD && !was_typed {
                    self.send(origin.signal);
                }
            }
        }
    }

    /// This fails if the child has become another user's process. It is waited for all the same.
    #[allow(unsafe_code, reason = "signal-hook only receives signals, and std sends none but SIGKILL")]
    fn send(&self, signal: i32) {
        // SAFETY: `kill` takes two numbers, and touches no memory of ours.
        unsafe { libc::kill(self.process.id().cast_signed(), signal) };
    }
}

#[allow(unsafe_code, reason = "no safe wrapper reads a disposition without setting one")]
fn is_ignored(signal: i32) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with a null new action, `sigaction` only writes to `action`, for which all zeroes are valid too.
    unsafe {
        libc::sigaction(signal, ptr::null(), action.as_mut_ptr()) == 0
            && action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}
