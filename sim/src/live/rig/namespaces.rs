//! Private user, mount, network and process namespaces, which need no root.

use std::fs;
use std::process::{self, Command};

use anyhow::{Context, ensure};
use nix::sched::{CloneFlags, unshare};
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::unistd::{getgid, getuid};

use crate::live::SUBCOMMAND;

/// What to do if the kernel refuses a namespace, or a mount inside one.
pub(super) const ADVICE: &str = "a live run needs unprivileged user namespaces, and may mount inside them. On Ubuntu \
    24.04 and later, GitHub's runners included, run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`. \
    Elsewhere, check that the sysctl `user.max_user_namespaces` is not 0. Start a Docker container with `--privileged`";

/// Only the children of a process enter its new process namespace, so the driver is a child. Returns its exit status.
pub(super) fn run_driver() -> anyhow::Result<u8> {
    enter().map_err(|error| anyhow::anyhow!("cannot make private namespaces: {error}; {ADVICE}"))?;
    let status = Command::new("/proc/self/exe").args([SUBCOMMAND, "drive"]).status()?;
    status.code().and_then(|code| code.try_into().ok()).with_context(|| format!("the driver ended with {status}"))
}

fn enter() -> std::io::Result<()> {
    let (user, group) = (getuid(), getgid());
    let kinds = [
        CloneFlags::CLONE_NEWUSER,
        CloneFlags::CLONE_NEWNS,
        CloneFlags::CLONE_NEWNET,
        CloneFlags::CLONE_NEWPID,
        CloneFlags::CLONE_NEWIPC,
    ];
    unshare(kinds.into_iter().collect())?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("0 {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("0 {group} 1"))
}

/// The driver changes mounts and routes, which it must never do to those of a real machine.
pub(super) fn check_that_we_are_inside() -> anyhow::Result<()> {
    let maps_one_user = fs::read_to_string("/proc/self/uid_map")?.split_whitespace().nth(2) == Some("1");
    ensure!(
        process::id() == 1 && maps_one_user,
        "this subcommand is for permitsim's own use; see `permitsim help replay`"
    );
    Ok(prctl::set_pdeathsig(Signal::SIGKILL)?)
}
