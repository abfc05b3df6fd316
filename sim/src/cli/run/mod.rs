//! `permitsim run`: runs a command behind the proxy, with the real clock, disk and network.

mod choice;
mod environment;
mod notices;
mod recording;
mod terminal;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use permitsim_engine::ports::{Ports, Reviewer, real::System};
use permitsim_engine::proxy::{Proxy, ProxyConfig};
use permitsim_engine::{Session, SessionConfig, TurnConfig};

use self::choice::Choice;
use self::environment::GitProxy;
use self::notices::Notices;
use self::terminal::Terminal;
use super::child::{self, Child};
use super::semantics::SemanticsArgs;
use super::{Status, output};
use crate::helpers::files;
use crate::policy::{evaluator, sources};
use crate::record::Recorder;

/// How long what the command sent just before it ended may take to reach its host.
const LAST_BYTES: Duration = Duration::from_secs(1);
const COMMIT_POLL: Duration = Duration::from_millis(2);
/// For all but the proxy's connections: the runtime, the terminal, rule files and the evaluator.
const OWN_DESCRIPTORS: u64 = 48;

/// Run a command behind a proxy that asks before it reaches a host
#[derive(clap::Args)]
#[command(after_help = "Examples:
  permitsim run -- curl https://example.com
  permitsim run --answer session --record story.toml -- npm install

This is not a sandbox: it sets the proxy variables, and a program that ignores them is not stopped.
The exit status is the command's.")]
pub(super) struct Args {
    /// The folder whose rules/ are loaded and saved to [default: $XDG_DATA_HOME/permitsim or ~/.local/share/permitsim]
    #[arg(long, value_name = "DIR")]
    home: Option<PathBuf>,

    /// Give this answer to every prompt, in place of asking on the terminal
    #[arg(long, value_name = "ANSWER")]
    answer: Option<Choice>,

    /// Ask about loopback and private addresses like any other, in place of refusing them
    #[arg(long)]
    allow_local: bool,

    /// Connect directly, although the environment names another proxy. Without this, the command is not started
    #[arg(long)]
    bypass_upstream: bool,

    /// Write what happened as a scenario for `permitsim replay`. It holds no URL paths, headers or bodies
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,

    #[command(flatten)]
    semantics: SemanticsArgs,

    /// The command and its arguments
    #[arg(value_name = "COMMAND", last = true, required = true)]
    command: Vec<OsString>,
}

pub(super) fn run(args: &Args) -> anyhow::Result<Status> {
    let git_proxies = environment::git_proxies();
    environment::check_upstream(args.bypass_upstream, &git_proxies)?;
    environment::warn_of_old_node(&args.command);
    let mut config = SessionConfig::new(args.home.clone().map_or_else(sources::default_home, Ok)?);
    args.record.as_deref().map(|path| recording::check_place(path, &config.rules.home, &args.command)).transpose()?;
    config.network.local_binding = args.allow_local;
    config.semantics = args.semantics.over(config.semantics);
    // A commit syncs the home, but not the folders above it: a new one could take a saved rule with it in a power loss.
    if let Err(error) = files::create_durably(&config.rules.home) {
        output::warn(format_args!("cannot create {}, so no rule can be saved: {error}", config.rules.home.display()));
    }

    // One thread, so that a recording has the exact order of events.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let ended = runtime.block_on(async {
        let reviewer: Arc<dyn Reviewer> = match args.answer {
            Some(choice) => Arc::new(choice),
            None => Arc::new(Terminal::new(config.semantics)),
        };
        let mut ports = Ports::new(Arc::new(System::current()), reviewer);
        (ports.evaluator, ports.events) = (evaluator::off_thread(), Arc::new(Notices::new(&config)));
        let recorder = args.record.as_ref().map(|path| (Recorder::attach(&config, &mut ports), path));
        let session = Session::start(config, ports).await;
        let session = session.map_err(|error| anyhow::anyhow!("{error}; the command was not started"))?;
        anyhow::Ok((serve(&session, child::command(&args.command), &git_proxies).await?, recorder))
    });
    // A name lookup cannot be cancelled, and nobody needs it now.
    runtime.shutdown_background();
    let (status, recorder) = ended?;
    recorder.map(|(recorder, path)| recording::save(&recorder, path)).transpose()?;
    Ok(status)
}

async fn serve(session: &Session, mut command: Command, git_proxies: &[GitProxy]) -> anyhow::Result<Status> {
    session.begin_turn(TurnConfig::default());
    let mut config = ProxyConfig::default();
    let (_, most) = rlimit::getrlimit(rlimit::Resource::NOFILE)?;
    config.descriptors = most.saturating_sub(OWN_DESCRIPTORS).try_into().ok();
    let proxy = Proxy::start(session, config).await.context("cannot listen on 127.0.0.1")?;
    // No call, because the first refusal would cancel it, and the command is to go on.
    let credentials = proxy.credentials(None, None);
    environment::point_at_proxy(&mut command, &credentials, git_proxies);
    let child = Child::spawn(&mut command)?;
    // Only now, so that the command keeps the limit that it was given. If this fails, fewer clients are served at once.
    let _ = rlimit::increase_nofile_limit(u64::MAX);
    let status = tokio::task::spawn_blocking(|| child.wait()).await??;

    credentials.withdraw();
    proxy.shutdown_within(LAST_BYTES).await;
    while session.outstanding().locks > 0 {
        tokio::time::sleep(COMMIT_POLL).await;
    }
    Ok(status)
}
