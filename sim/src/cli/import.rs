//! `permitsim import`: turns transcripts of `codex app-server` into a scenario.

use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use serde_json::json;

use super::{Status, output};
use crate::helpers::{Text, shell};
use crate::record::Import;

const INVISIBLE: &str = "traffic which needed no prompt is invisible in a transcript, so the scenario has none of it";

/// Turn transcripts of `codex app-server` into a scenario that expects what they show
#[derive(clap::Args)]
#[command(after_help = "Examples:
  permitsim import session.jsonl --out story.toml
  permitsim import first.jsonl second.jsonl -r start.rules --out story.toml
  permitsim replay story.toml")]
pub(super) struct Args {
    /// Transcripts, as `permitsim tap` writes them. Several are successive restarts of the server
    #[arg(value_name = "TRANSCRIPT", required = true)]
    transcripts: Vec<PathBuf>,

    /// What rules/default.rules held at the start [default: the copy that `tap` left beside the first transcript]
    #[arg(short, long, value_name = "START.rules")]
    rules: Option<PathBuf>,

    /// The scenario file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,

    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args) -> anyhow::Result<Status> {
    let import = Import::new(&args.transcripts);
    let imported = args.rules.iter().fold(import, Import::rules).run()?;
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let mut inputs = args.transcripts.iter().chain(&imported.rules).filter_map(|path| identity(path));
    let is_input = identity(&args.out).is_some_and(|out| inputs.any(|input| input == out));
    ensure!(!is_input, "{}: this is one of the inputs; give --out another file", args.out.display());
    imported.save(&args.out)?;

    imported.warnings.iter().for_each(output::warn);
    let (out, rules) = (args.out.to_string_lossy(), imported.rules.as_deref().map(Path::to_string_lossy));
    if args.json {
        let (prompts, inferred, warnings) = (imported.prompts, imported.inferred, &imported.warnings);
        output::json(&json!({
            "scenario": out, "rules": rules, "prompts": prompts, "inferred": inferred, "warnings": warnings,
            "note": INVISIBLE,
        }))?;
        return Ok(Status::Held);
    }
    let mut page = output::stdout();
    writeln!(
        page,
        "wrote {}; prompts: {}, steps with inferred inputs: {}",
        Text(&out),
        imported.prompts,
        imported.inferred
    )?;
    rules.iter().try_for_each(|rules| writeln!(page, "the starting rules are those of {}", Text(rules)))?;
    writeln!(page, "note: {INVISIBLE}")?;
    writeln!(page, "see it with: permitsim replay {}", Text(shell::quote(&out)))?;
    page.flush()?;
    Ok(Status::Held)
}
