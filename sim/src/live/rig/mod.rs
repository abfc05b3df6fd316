//! The processes of one live run. All are this program, in one role each.
//!
//! The first enters new namespaces, and starts the second as their process 1. That one builds a machine with nothing on
//! it but the target, and drives the target through the steps. When it ends, the kernel takes every process and mount
//! of the run with it, so there is nothing to clear up.

mod activity;
mod client;
mod config;
mod disk;
mod driver;
mod fuse;
mod machine;
mod model;
mod namespaces;
mod network;
mod nodes;
mod our_engine;
mod server;
mod stand_in;

use std::io::{self, Write};
use std::{process, thread};

use anyhow::Context;
pub(crate) use stand_in::is_called_as_a_shell;

use super::Job;
use crate::scenario::Scenario;

#[derive(clap::Subcommand)]
pub(crate) enum Role {
    Isolate,
    Drive,
    /// Our engine, as a target.
    Engine {
        model_port: u16,
    },
    /// What this program is when it is called as a shell.
    #[command(skip)]
    StandIn,
}

/// Something that the driver's other threads have to tell it.
enum Input {
    /// From the session of that number.
    Server(usize, server::Message),
    Model(usize, model::Response),
    /// From the stand-in behind the call of that number.
    Call(usize, stand_in::CallNews),
    CommandStarted(stand_in::Started),
    /// An origin has got the request of that number.
    Reached(usize),
    Disk(fuse::DiskCall),
}

type Inputs = std::sync::mpsc::SyncSender<Input>;

/// Returns the exit status.
pub(crate) fn play(role: &Role) -> anyhow::Result<u8> {
    match role {
        Role::Isolate => return namespaces::run_driver(),
        Role::Drive => drive()?,
        Role::Engine { model_port } => our_engine::serve(*model_port)?,
        Role::StandIn => stand_in::run()?,
    }
    Ok(0)
}

fn drive() -> anyhow::Result<()> {
    namespaces::check_that_we_are_inside()?;
    let job: Job = serde_json::from_str(&io::stdin().lines().next().context("there is no job")??)?;
    thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        process::exit(1)
    });
    let scenario = Scenario::parse("the scenario", &job.scenario)?;
    let device = fuse::open_device()?;
    machine::build(&job.program)?;
    network::route_everything_to_loopback().context("cannot set up the private network")?;
    let seen = driver::run(&job, &scenario.script, device)?;
    Ok(io::stdout().write_all(&serde_json::to_vec(&seen)?).and_then(|()| io::stdout().flush())?)
}
