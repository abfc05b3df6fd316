//! `explain`: will this prompt, and why?

mod page;

use std::io::Write;

use anyhow::Context as _;
use permitsim_engine::command::CommandRequest;
use permitsim_engine::permissions::{ApprovalPolicy, SandboxPermissions};

use super::semantics::SemanticsArgs;
use super::sources::SetupArgs;
use super::{Status, output};
use crate::policy::explain::{self, Question};
use crate::policy::setup::Overrides;

/// Say whether a command or a URL would prompt, and why. Nothing is run, looked up or saved
#[derive(clap::Args)]
#[command(
    override_usage = "permitsim explain [OPTIONS] -- <ARGV>...\n       permitsim explain [OPTIONS] --url <URL>",
    after_help = "Examples:
  permitsim explain -r team.rules -- bash -lc 'make test 2>&1'     why does my allow rule not match?
  permitsim explain --codex -- bash -lc 'git push'                  what would my Codex do here?
  permitsim explain --escalated -- bash -lc 'cargo install x'      what would \"always\" save?
  permitsim explain -r team.rules --url https://crates.io          the same for a host

The exit status is 0 whatever the outcome. In a script, read `outcome` from --json: skip, prompt or forbidden."
)]
pub(super) struct Args {
    #[command(flatten)]
    setup: SetupArgs,

    /// untrusted, on-request, never, or granular:FLAG,FLAG with the flags that are on [default: on-request]
    #[arg(long, value_name = "POLICY")]
    approval_policy: Option<ApprovalPolicy>,

    /// read-only, workspace-write or danger-full-access; also deny-read, unrestricted, external, Codex's names such as
    /// :workspace, and with --codex a permission profile of yours [default: workspace-write]
    #[arg(long, value_name = "SANDBOX")]
    sandbox: Option<String>,

    /// The user's configured shell [default: the command's own wrapper]
    #[arg(long, value_name = "PATH")]
    shell: Option<String>,

    /// The model asks to run the command outside the sandbox
    #[arg(long)]
    escalated: bool,

    /// The prefix that the model asks to have allowed from now on, such as '["cargo", "install"]'
    #[arg(long, value_name = "JSON", value_parser = prefix)]
    prefix_rule: Option<Prefix>,

    /// Explain a request to this URL's host: http, https, socks5-tcp or socks5-udp
    #[arg(long, value_name = "URL", conflicts_with_all = ["argv", "shell", "escalated", "prefix_rule"])]
    url: Option<String>,

    #[command(flatten)]
    semantics: SemanticsArgs,

    /// Print one JSON document
    #[arg(long)]
    json: bool,

    /// The command's words as the agent passes them, usually a shell, -lc and a script
    // Only after `--`: else a misspelt flag would be explained as a command, and look allowed.
    #[arg(value_name = "ARGV", last = true, required_unless_present = "url")]
    argv: Vec<String>,
}

#[derive(Clone)]
struct Prefix(Vec<String>);

fn prefix(json: &str) -> anyhow::Result<Prefix> {
    serde_json::from_str(json).map(Prefix).context(r#"write a JSON list of words, such as '["cargo", "install"]'"#)
}

pub(super) fn run(args: &Args) -> anyhow::Result<Status> {
    let target = args.url.as_deref().map(explain::parse_url).transpose()?;
    let flags =
        Overrides { approval_policy: args.approval_policy, sandbox: args.sandbox.as_deref(), ..Overrides::default() };
    let setup = args.setup.read(flags)?;
    let question = match target {
        Some(target) => Question::Host(target),
        None => {
            let mut request = CommandRequest::new(&args.argv, setup.directories.directories().working);
            request.requested_prefix = args.prefix_rule.clone().map(|Prefix(words)| words);
            if args.escalated {
                request.sandbox_permissions = SandboxPermissions::RequireEscalated;
            }
            Question::Command { request, shell: args.shell.as_deref() }
        }
    };
    let explanation = explain::explain(&question, &setup, args.semantics.over(args.setup.codex.semantics()))?;

    if args.json {
        output::json(&explanation)?;
    } else {
        let mut out = output::stdout();
        page::write(&mut out, &explanation)?;
        out.flush()?;
    }
    Ok(Status::Held)
}
