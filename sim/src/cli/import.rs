//! `permitsim import`: turns a session in Codex's home, or transcripts of `codex app-server`, into a scenario.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde_json::json;

use super::{Status, output};
use crate::helpers::{Text, files, shell};
use crate::policy::credentials;
use crate::record::home::{Choice, Home, Session, time_of_day};
use crate::record::{Import, Imported};
use crate::scenario::{Located, Scenario, Step, With};

const OF_A_TRANSCRIPT: &str =
    "traffic which needed no prompt is invisible in a transcript, so the scenario has none of it";
const OF_A_HOME: &str = "the scenario holds commands, paths, hosts and rules, but no conversation and no output";

/// Turn a session of Codex into a scenario that expects what it shows
#[derive(clap::Args)]
#[command(after_help = "Examples:
  permitsim import --codex-home ~/.codex --list
  permitsim import --codex-home ~/.codex --out story.toml       the latest session
  permitsim import session.jsonl --out story.toml               what `permitsim tap` recorded
  permitsim import first.jsonl second.jsonl -r start.rules --out story.toml
  permitsim replay story.toml")]
pub(super) struct Args {
    /// Transcripts, as `permitsim tap` writes them. Several are successive restarts of the server
    #[arg(value_name = "TRANSCRIPT", required_unless_present = "codex_home", conflicts_with = "codex_home")]
    transcripts: Vec<PathBuf>,

    /// Read a session from Codex's own files in this folder. Nothing there is changed
    #[arg(long, value_name = "DIR")]
    codex_home: Option<PathBuf>,

    /// With --codex-home, the session's id or the start of it [default: the latest]
    #[arg(long, value_name = "ID", conflicts_with = "transcripts")]
    session: Option<String>,

    /// With --codex-home, show its sessions and write nothing
    #[arg(long, conflicts_with_all = ["transcripts", "session", "out", "rules"])]
    list: bool,

    /// With --codex-home, the folder that has the administrator's requirements.toml [default: /etc/codex]
    #[arg(long, value_name = "DIR", conflicts_with = "transcripts")]
    system_dir: Option<PathBuf>,

    /// What rules/default.rules held at the start [default: what the log says, or the copy that `tap` left]
    #[arg(short, long, value_name = "START.rules")]
    rules: Option<PathBuf>,

    /// The scenario file to write
    #[arg(long, value_name = "FILE", required_unless_present = "list")]
    out: Option<PathBuf>,

    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args) -> anyhow::Result<Status> {
    let home = args.codex_home.as_deref().map(Home::open).transpose()?;
    home.iter().filter_map(Home::warning).for_each(output::warn);
    let Some(out) = &args.out else { return list(&home.context("--list needs --codex-home")?, args.json) };
    let (session, mut imported) = match &home {
        Some(home) => {
            let choice = Choice {
                session: args.session.as_deref(),
                rules: args.rules.as_deref(),
                system: args.system_dir.as_deref(),
            };
            home.import(choice).map(|(session, imported)| (Some(session), imported))?
        }
        None => (None, args.rules.iter().fold(Import::new(&args.transcripts), Import::rules).run()?),
    };
    let is_in_home = |home: &PathBuf| {
        files::beside(&files::followed(out))
            .canonicalize()
            .is_ok_and(|out| out.ancestors().any(|it| files::is_same_place(it, home)))
    };
    ensure!(
        !args.codex_home.as_ref().is_some_and(is_in_home),
        "{}: this is in Codex's home; give --out a file elsewhere",
        out.display()
    );
    imported.save(out)?;

    let scenario = Scenario::parse(&out.to_string_lossy(), &imported.text)?;
    imported.warnings.extend(privacy_warnings(&scenario, &imported.text));
    imported.warnings.iter().for_each(output::warn);
    report(&scenario, session, &imported, args.json)
}

/// People attach a scenario to a bug report.
fn privacy_warnings(scenario: &Scenario, text: &str) -> Vec<String> {
    let (mut known, mut warnings, file) = (Vec::new(), Vec::new(), scenario.location());
    for (number, line) in (1..).zip(text.lines()) {
        for found in credentials::find_in(&line.replace("\\\"", "\"")) {
            if !known.contains(&found) {
                warnings.push(format!(
                    "{file}:{number}: {} looks like a credential; replace it throughout before you share the file",
                    found.what
                ));
                known.push(found);
            }
        }
    }
    let holds_text = |step: &&Located<Step>| matches!(&step.value, Step::Command(it) if it.run.iter().chain(it.argv.iter().flatten()).any(|it| it.contains("<<")));
    let line = scenario.script.steps.iter().find(holds_text).map(|step| scenario.source.line(step.offset));
    warnings.extend(line.map(|line| format!("{file}:{line}: this command has a here-document, which may be the content of a file; read the commands before you share them")));
    warnings
}

fn report(
    scenario: &Scenario,
    session: Option<&Session>,
    imported: &Imported,
    as_json: bool,
) -> anyhow::Result<Status> {
    let (out, rules) = (scenario.location(), imported.rules.as_deref().map(Path::to_string_lossy));
    let note = if session.is_some() { OF_A_HOME } else { OF_A_TRANSCRIPT };
    let Imported { prompts, inferred, warnings, .. } = imported;
    if as_json {
        output::json(&json!({
            "scenario": out, "rules": rules, "prompts": prompts, "inferred": inferred, "warnings": warnings, "note": note,
            "session": session.map(Session::id), "codex_version": scenario.script.codex_version,
        }))?;
        return Ok(Status::Held);
    }
    let mut page = output::stdout();
    writeln!(page, "wrote {}; prompts: {prompts}, steps with inferred inputs: {inferred}", Text(out))?;
    if let Some(session) = session {
        let (began, folder) = (time_of_day(session.began()), session.folder().display());
        writeln!(page, "it is session {}, begun at {began} in {}", Text(session.id()), Text(folder))?;
    }
    rules.iter().try_for_each(|rules| writeln!(page, "the starting rules are those of {}", Text(rules)))?;
    writeln!(page, "note: {note}")?;
    let file = shell::quote(out);
    writeln!(page, "see it with: permitsim replay {}", Text(&file))?;
    if let Some((question, change)) = a_change(scenario) {
        writeln!(page, "what if {question}? permitsim replay {} {}", Text(&file), Text(change))?;
    }
    writeln!(page, "try every fault and order: permitsim explore --exhaustive {}", Text(&file))?;
    writeln!(page, "run it on your Codex: permitsim replay {} --target codex", Text(&file))?;
    page.flush()?;
    Ok(Status::Held)
}

/// A question about the story's last answer, and the flag that asks it.
fn a_change(scenario: &Scenario) -> Option<(&'static str, String)> {
    scenario.script.steps.iter().rev().find_map(|step| {
        let Step::Answer(reply) = &step.value else { return None };
        let (line, to) = (scenario.source.line(step.offset), &reply.to);
        let (question, with) = if reply.with == With::Abort {
            ("the user had allowed it", "allow-once")
        } else {
            ("the user had cancelled", "abort")
        };
        (!reply.late).then(|| (question, format!("--replace '{line}:answer = {{ to = \"{to}\", with = \"{with}\" }}'")))
    })
}

fn list(home: &Home, as_json: bool) -> anyhow::Result<Status> {
    let sessions = home.sessions.iter().map(|it| Ok((it, home.approvals(it)?))).collect::<anyhow::Result<Vec<_>>>()?;
    if as_json {
        let entry = |(it, approvals): &(&Session, _)| {
            let [time, last_active] = [it.began(), it.active].map(|time| time_of_day(time).to_string());
            json!({
                "id": it.id(), "time": time, "last_active": last_active, "folder": it.folder().to_string_lossy(),
                "approvals": approvals, "codex_version": it.version(),
            })
        };
        output::json(&json!({ "sessions": sessions.iter().map(entry).collect::<Vec<_>>() }))?;
        return Ok(Status::Held);
    }
    let mut page = output::stdout();
    writeln!(page, "{:36}  {:20}  approvals  folder", "session", "begun")?;
    for (session, approvals) in sessions {
        let approvals = approvals.map_or("unknown".to_owned(), |count| count.to_string());
        let (began, folder) = (time_of_day(session.began()), session.folder().display());
        writeln!(page, "{:36}  {began}  {approvals:>9}  {}", Text(session.id()), Text(folder))?;
    }
    page.flush()?;
    Ok(Status::Held)
}
