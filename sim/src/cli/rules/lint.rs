//! `rules lint`: every file is looked at, even after one that does not load.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::helpers::Text;
use permitsim_engine::rules::{LoadError, Policy, RuleError, RuleFile};
use serde::Serialize;

use super::findings::{self, Cover, Covers, Kind};
use super::{Common, Place, from_file};
use crate::cli::sources::{self, Here};
use crate::cli::{Status, output};

#[derive(clap::Args)]
pub(super) struct LintArgs {
    #[command(flatten)]
    common: Common,

    /// Exit 1 for warnings too
    #[arg(long)]
    deny_warnings: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum Severity {
    Error,
    Warning,
}

#[derive(Serialize)]
struct Finding {
    #[serde(flatten)]
    place: Place,
    column: Option<u32>,
    severity: Severity,
    kind: Kind,
    message: String,
}

impl Finding {
    fn unloadable(error: &RuleError) -> Self {
        let (place, message) = (Place::new(error.path(), error.line()), error.message().to_owned());
        Self { place, column: error.column(), severity: Severity::Error, kind: Kind::Unloadable, message }
    }

    fn warning(place: Place, (kind, message): (Kind, String)) -> Self {
        Self { place, column: None, severity: Severity::Warning, kind, message }
    }
}

#[derive(Serialize)]
struct Report {
    files: usize,
    errors: usize,
    warnings: usize,
    findings: Vec<Finding>,
}

pub(super) fn run(args: &LintArgs) -> anyhow::Result<Status> {
    let (files, findings) = match args.common.paths() {
        Ok(paths) => (paths.len(), examine(&paths)?),
        Err(error) => match error.downcast_ref() {
            Some(LoadError::Read(path, cause)) => {
                let message = format!("cannot read it, so no file was examined: {cause}; is it a broken symlink?");
                (0, vec![Finding::unloadable(&RuleError::new(path, message))])
            }
            _ => return Err(error),
        },
    };
    let errors = findings.iter().filter(|finding| finding.severity == Severity::Error).count();
    let report = Report { files, errors, warnings: findings.len() - errors, findings };
    if args.common.json {
        output::json(&report)?;
    } else {
        let mut out = output::stdout();
        for Finding { place, column, severity, kind, message } in &report.findings {
            let column = column.map(|column| format!(":{column}")).unwrap_or_default();
            writeln!(out, "{}{column}: {severity}[{kind}]: {}", Text(place), Text(message))?;
        }
        writeln!(out, "files: {}, errors: {errors}, warnings: {}", report.files, report.warnings)?;
        out.flush()?;
    }
    Ok(if errors > 0 || args.deny_warnings && report.warnings > 0 { Status::Failed } else { Status::Held })
}

fn examine(paths: &[PathBuf]) -> anyhow::Result<Vec<Finding>> {
    let (mut findings, mut files) = (Vec::new(), Vec::new());
    for path in paths {
        let about_file = |kind, message: &str| Finding::warning(Place::new(path, None), (kind, message.to_owned()));
        if path.is_symlink() && path.parent().and_then(Path::file_name).is_some_and(|name| name == "rules") {
            findings.push(about_file(Kind::Symlink, "permitsim follows this symlink, but Codex 0.177.3 skips it"));
        }
        match sources::read(path).and_then(|bytes| Ok((sources::evaluate(path, &bytes)?, bytes))) {
            Ok((file, bytes)) if is_idle(&file, &bytes) => {
                let message = "it runs, but makes no rule: a rule is a call such as prefix_rule(pattern=[\"ls\"])";
                findings.push(about_file(Kind::Dead, message));
            }
            Ok((file, _)) => files.push(file),
            Err(error) => findings.push(Finding::unloadable(&error)),
        }
    }
    let here = Here::new()?;
    // An example that depends on other files fails only here. Its file is set aside, and the rest are tried again.
    let policy = loop {
        match Policy::new_in(files.clone(), here.directories()) {
            Ok(policy) => break policy,
            Err(error) => {
                files.retain(|file| file.path() != error.path());
                findings.push(Finding::unloadable(&error));
            }
        }
    };
    findings.extend(warnings(&files, &policy));
    let order: BTreeMap<_, _> = paths.iter().enumerate().map(|(at, path)| (path.display().to_string(), at)).collect();
    findings.sort_by_key(|finding| (order.get(&finding.place.file), finding.place.line));
    Ok(findings)
}

/// Whether a file holds more than comments and yet no rule, as TOML without tables does.
fn is_idle(file: &RuleFile, bytes: &[u8]) -> bool {
    let is_code = |line: &[u8]| line.trim_ascii().first().is_some_and(|&first| first != b'#');
    file.prefix_rules().is_empty()
        && file.network_rules().is_empty()
        && file.host_executables().is_empty()
        && bytes.split(|&byte| byte == b'\n').any(is_code)
}

fn warnings(files: &[RuleFile], policy: &Policy) -> Vec<Finding> {
    let covers = Covers::new(policy);
    let prefix = policy.prefix_rules().map(|rule| (from_file(rule.source()), findings::of_prefix_rule(rule)));
    let network = policy.network_rules().map(|rule| (from_file(rule.source()), findings::of_network_rule(rule)));
    let executables = files.iter().flat_map(RuleFile::host_executables);
    let executables = executables.map(|entry| ((entry.source(), None), findings::replaced(entry, policy)));

    let mut warnings = Vec::new();
    for ((source, alone), cover) in prefix.zip(covers.prefix).chain(network.zip(covers.network)).chain(executables) {
        let covered = cover.map(|cover: Cover| (cover.kind, cover.to_string()));
        warnings.extend(alone.into_iter().chain(covered).map(|found| Finding::warning(Place::of(source), found)));
    }
    warnings
}
