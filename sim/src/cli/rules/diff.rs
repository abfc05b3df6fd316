//! `rules diff`: prints what a change loosens and tightens, and exits 1 if it loosens anything.

use std::io::{self, Write};
use std::path::PathBuf;

use permitsim_engine::network::Protocol;
use serde::Serialize;

use crate::cli::semantics::SemanticsArgs;
use crate::cli::sources::CodexArgs;
use crate::cli::{Status, output};
use crate::helpers::Text;
use crate::helpers::style::{BAD, GOOD};
use crate::policy::diff::sides::{self, Comparison};
use crate::policy::diff::{Difference, MOST_WITNESSES, Ruling, Subject, Witness};
use crate::policy::setup::{Overrides, Setup};
use crate::policy::{Location, credentials, words};

#[derive(clap::Args)]
pub(super) struct DiffArgs {
    /// The rules before the change: a file, or a folder with *.rules or rules/*.rules
    old: PathBuf,

    /// The rules after it
    new: PathBuf,

    #[command(flatten)]
    codex: CodexArgs,

    #[command(flatten)]
    semantics: SemanticsArgs,

    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct DiffJson<'a> {
    loosened: Vec<WitnessJson<'a>>,
    tightened: Vec<WitnessJson<'a>>,
    notes: &'a [String],
}

#[derive(Serialize)]
struct WitnessJson<'a> {
    #[serde(flatten)]
    witness: Witness<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    protocols: Option<&'a [Protocol]>,
    before: Ruling,
    after: Ruling,
    lines_before: &'a [Location],
    lines_after: &'a [Location],
}

pub(super) fn run(args: &DiffArgs) -> anyhow::Result<Status> {
    let setup = args.codex.read(None, Overrides::default()).unwrap_or_else(Setup::empty)?;
    let semantics = args.semantics.over(args.codex.semantics());
    let Comparison { differences, notes } = sides::compare([&args.old, &args.new], &setup, semantics)?;
    let (loosened, tightened): (Vec<_>, Vec<_>) = differences.iter().partition(|it| it.loosens());
    if args.json {
        output::json(&DiffJson { loosened: as_json(&loosened), tightened: as_json(&tightened), notes: &notes })?;
    } else {
        let mut out = output::stdout();
        loosened.iter().chain(&tightened).try_for_each(|difference| write(&mut out, difference))?;
        notes.iter().try_for_each(|note| writeln!(out, "note: {}", Text(note)))?;
        writeln!(out, "loosened: {}, tightened: {}", loosened.len(), tightened.len())?;
        out.flush()?;
    }
    Ok(if loosened.is_empty() { Status::Held } else { Status::Failed })
}

fn as_json<'a>(differences: &[&'a Difference]) -> Vec<WitnessJson<'a>> {
    let each = differences.iter().flat_map(|difference| {
        let Difference { subject, rulings: [before, after], lines: [lines_before, lines_after] } = difference;
        let protocols = if let Subject::Host(_, protocols) = subject { Some(&protocols[..]) } else { None };
        let (before, after) = (*before, *after);
        difference.witnesses().map(move |witness| WitnessJson {
            witness,
            protocols,
            before,
            after,
            lines_before,
            lines_after,
        })
    });
    each.collect()
}

fn write(out: &mut impl Write, difference: &Difference) -> io::Result<()> {
    let (style, direction) = if difference.loosens() { (BAD, "looser") } else { (GOOD, "stricter") };
    let witness = difference.witnesses().take(1).map(|it| it.to_string()).collect::<String>();
    writeln!(out, "{style}{direction:8}{style:#}  {}", Text(credentials::hide(&witness)))?;
    let also = match &difference.subject {
        Subject::Commands(positions) if positions.iter().any(|words| words.len() > 1) => {
            Some(words::some_of(positions, MOST_WITNESSES))
        }
        Subject::Host(_, protocols) if protocols.len() > 1 => {
            Some(format!("over {}", protocols[1..].iter().map(|it| it.label()).collect::<Vec<_>>().join(", ")))
        }
        Subject::Commands(_) | Subject::Host(..) => None,
    };
    also.iter().try_for_each(|also| writeln!(out, "  also    {}", Text(credentials::hide(also))))?;
    for ((label, ruling), lines) in ["before", "after"].into_iter().zip(difference.rulings).zip(&difference.lines) {
        let lines: Vec<_> = lines.iter().map(Location::to_string).collect();
        match (ruling, lines.is_empty()) {
            (Ruling::None, true) => writeln!(out, "  {label:6}  none")?,
            (_, true) => writeln!(out, "  {label:6}  {ruling}, by the configured domain lists")?,
            (_, false) => writeln!(out, "  {label:6}  {ruling}, by {}", Text(lines.join(" and ")))?,
        }
    }
    Ok(())
}
