//! `permitsim verify`: judges history files, and prints what the checker says of them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use permitsim_checker::internal::Verifier;
use permitsim_checker::read::Semantics;
use permitsim_checker::{Invariant, Report, Status as Standing, Verdict};
use serde_json::{Value, json};

use super::{Status, output};
use crate::helpers::style::{BAD, FAINT, GOOD, NOTABLE, count};
use crate::helpers::{RESULT_FORMAT, SOURCE_HASH, Text};
use crate::policy::evaluator;
use crate::scenario::for_checker;

/// Of each invariant's violations in one history, and of its excuses. The JSON has more.
const MOST_PRINTED: usize = 10;
/// In characters.
const LONGEST_TEXT: usize = 600;

/// Judge the history of any approval engine against the invariants
#[derive(clap::Args)]
#[command(after_help = r#"A history has one JSON object on each line, and starts with a header:
  {"format": 1, "engine": "my-engine 1.2"}
  {"event": "start", "session": "s", "rules": ""}
  {"event": "request", "session": "s", "id": "a", "host": "a.example"}
  {"event": "prompt", "id": "a"}
  {"event": "answer", "id": "a", "with": "allow-once"}
  {"event": "verdict", "id": "a", "allowed": true}
  {"event": "end"}

Examples:
  permitsim verify history.jsonl                    one history
  my-engine | permitsim verify -                    as it is written
  permitsim verify logs/*.jsonl --json > v.json     a result for `permitsim audit`"#)]
pub(super) struct Args {
    /// History files, or - for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,

    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

struct Judged {
    file: String,
    report: Report,
}

pub(super) fn run(args: &Args) -> anyhow::Result<Status> {
    let from_stdin = args.files.iter().filter(|path| path.as_os_str() == "-").count();
    ensure!(from_stdin < 2, "standard input can be read only once; give - once");
    let all = args.files.iter().map(|path| judge(path)).collect::<anyhow::Result<Vec<_>>>()?;
    let ok = all.iter().all(|judged| judged.report.ok());
    if args.json {
        output::json(&document(&all, ok))?;
    } else {
        let mut engines = BTreeMap::<_, Vec<_>>::new();
        all.iter().for_each(|it| engines.entry((&it.report.engine, it.report.semantics)).or_default().push(it));
        let mut out = output::stdout();
        for (place, ((engine, semantics), histories)) in engines.into_iter().enumerate() {
            write!(out, "{}", if place == 0 { "" } else { "\n" })?;
            print_engine(&mut out, &describe(engine, semantics), &histories)?;
        }
        out.flush()?;
    }
    Ok(if ok { Status::Held } else { Status::Failed })
}

fn judge(path: &Path) -> anyhow::Result<Judged> {
    let (file, evaluator) = (path.display().to_string(), evaluator::evaluator());
    let evaluate = |text: &str| Some(for_checker::evaluate(&*evaluator, Path::new("rules"), text));
    let verifier = Verifier { evaluate: &evaluate, ..Verifier::default() };
    let verified = if file == "-" {
        verifier.verify(io::stdin().lock())
    } else {
        ensure!(!path.is_dir(), "{} is a directory; name the history files in it", Text(&file));
        verifier.verify(BufReader::new(File::open(path).with_context(|| format!("cannot read {}", Text(&file)))?))
    };
    let report = verified.map_err(|error| anyhow!("{}:{}: {}", Text(&file), error.line, brief(&error.message)))?;
    Ok(Judged { file, report })
}

fn brief(text: &str) -> impl std::fmt::Display {
    Text::brief(text, LONGEST_TEXT)
}

fn merged<'a>(mut all: impl Iterator<Item = &'a Judged>) -> Vec<Verdict> {
    let mut verdicts = all.next().map(|first| first.report.invariants.clone()).unwrap_or_default();
    for Judged { report, .. } in all {
        verdicts.iter_mut().zip(&report.invariants).for_each(|(verdict, other)| verdict.merge(other));
    }
    verdicts
}

fn document(all: &[Judged], ok: bool) -> Value {
    let (mut histories, mut violations, mut excuses) = (Vec::new(), Vec::new(), Vec::new());
    let with = |mut object: Value, field: &str, file: &str| {
        object[field] = file.into();
        object
    };
    for Judged { file, report } in all {
        histories.push(json!({
            "file": file,
            "engine": report.engine,
            "semantics": report.semantics,
            "events": report.events,
            "ended": report.ended,
            "digest": format!("{:016x}", report.digest),
            "evaluated_on_trust": report.evaluated_on_trust,
            "violations_not_listed": report.violations_not_listed,
            "invariants": report.invariants,
        }));
        violations.extend(report.violations.iter().map(|violation| with(json!(violation), "file", file)));
        excuses.extend(report.excuses.iter().map(|excuse| with(json!(excuse), "history", file)));
    }
    json!({
        "format": RESULT_FORMAT,
        "ok": ok,
        "source_hash": SOURCE_HASH,
        "histories": histories,
        "invariants": merged(all.iter()),
        "violations": violations,
        "excuses": excuses,
    })
}

fn describe(engine: &str, semantics: Option<Semantics>) -> String {
    let engine = if engine.is_empty() { "an unnamed engine".into() } else { format!("the engine `{}`", brief(engine)) };
    match json!(semantics) {
        Value::Null => engine,
        Value::String(preset) => format!("{engine} under {preset} semantics"),
        switches => {
            let each = switches.as_object().into_iter().flatten();
            let each: Vec<_> =
                each.map(|(name, value)| format!("{name}={}", value.as_str().unwrap_or_default())).collect();
            format!("{engine} under the semantics {}", each.join(" "))
        }
    }
}

/// One engine's counts are no evidence about another, so each has its own table and verdict.
fn print_engine(out: &mut impl Write, engine: &str, histories: &[&Judged]) -> io::Result<()> {
    let verdicts = merged(histories.iter().copied());
    let events: u64 = histories.iter().map(|judged| judged.report.events).sum();
    writeln!(out, "{} of {engine}, in {}\n", count(events, "event"), count(histories.len() as u64, "file"))?;
    writeln!(out, "{:30}{:>11}{:>11}{:>9}  status", "invariant", "exercised", "abstained", "excused")?;
    for Verdict { name, status, counts, .. } in &verdicts {
        let style = match status {
            Standing::Held => GOOD,
            Standing::Violated => BAD,
            Standing::NotObservable => FAINT,
            _ => NOTABLE,
        };
        let (exercised, abstained, excused) = (counts.exercised, counts.abstained, counts.excused);
        writeln!(out, "{name:30}{exercised:11}{abstained:11}{excused:9}  {style}{status}{style:#}")?;
    }
    writeln!(out)?;
    histories.iter().try_for_each(|judged| print_findings(out, judged))?;

    let with = |status| verdicts.iter().filter(move |verdict| verdict.status == status);
    let mut unobservable = BTreeMap::<_, Vec<_>>::new();
    for Verdict { name, .. } in with(Standing::NotObservable) {
        let lacking = match name {
            Invariant::MatchesModel => "`semantics` in the header",
            Invariant::EveryRequestEnds => "an `end`",
            _ => "the simulator's events",
        };
        unobservable.entry(lacking).or_default().push(name.to_string());
    }
    for (lacking, names) in unobservable {
        writeln!(out, "{NOTABLE}not observable{NOTABLE:#} without {lacking}: {}", names.join(", "))?;
    }
    let statuses = [Standing::Violated, Standing::Held, Standing::NotExercised, Standing::NotObservable];
    let tally = statuses.map(|status| (with(status).count(), status.to_string().replace('-', " ")));
    let (style, headline) = match (tally[0].0, tally[1].0) {
        (0, 0) => (NOTABLE, "NOTHING TESTED"),
        (0, _) => (GOOD, "NO VIOLATION"),
        _ => (BAD, "FAILED"),
    };
    let parts: Vec<_> = tally.iter().filter(|(n, _)| *n > 0).map(|(n, status)| format!("{n} {status}")).collect();
    writeln!(out, "{style}{headline}{style:#}: of {} claims, {} ({engine})", verdicts.len(), parts.join(", "))
}

fn print_findings(out: &mut impl Write, Judged { file, report }: &Judged) -> io::Result<()> {
    let file = Text(file);
    let violations = (report.violations.iter())
        .map(|found| (BAD, "violation of", found.invariant, found.line, found.message.clone()));
    let excuses = (report.excuses.iter())
        .map(|case| (NOTABLE, "excused from", case.excuse.invariant, case.line, case.excuse.to_string()));
    let (mut printed, mut left_out) = (BTreeMap::<_, usize>::new(), report.violations_not_listed);
    for (style, kind, invariant, line, text) in violations.chain(excuses) {
        let so_far = printed.entry((kind, invariant)).or_default();
        *so_far += 1;
        if *so_far > MOST_PRINTED {
            left_out += 1;
        } else {
            writeln!(out, "{file}:{line}: {style}{kind} {invariant}{style:#}: {}", brief(&text))?;
        }
    }
    if left_out > 0 {
        writeln!(out, "{file}: and {left_out} more; --json lists up to {} for each invariant", Report::MOST_LISTED)?;
    }
    if !report.ended {
        writeln!(out, "{file}: {NOTABLE}cut short{NOTABLE:#}: it has no `end`, so no request counts as hanging")?;
    }
    if report.evaluated_on_trust > 0 {
        let times = count(report.evaluated_on_trust, "time");
        writeln!(out, "{file}: {NOTABLE}taken on trust{NOTABLE:#} {times}: what Starlark made of a rule file")?;
    }
    Ok(())
}
