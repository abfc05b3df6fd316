//! Linting rule files. Every file is looked at, even after one that does not load.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use permitsim_engine::rules::{LoadError, Policy, RuleError, RuleFile};
use serde::Serialize;

use super::findings::{self, Cover, Covers, FindingKind};
use super::{Location, from_file};
use crate::policy::sources::{self, ProcessDirectories};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Severity {
    Error,
    Warning,
}

#[derive(Serialize)]
pub(crate) struct Finding {
    #[serde(flatten)]
    pub(crate) place: Location,
    pub(crate) column: Option<u32>,
    pub(crate) severity: Severity,
    pub(crate) kind: FindingKind,
    pub(crate) message: String,
}

impl Finding {
    fn unloadable(error: &RuleError) -> Self {
        let (place, message) = (Location::new(error.path(), error.line()), error.message().to_owned());
        Self { place, column: error.column(), severity: Severity::Error, kind: FindingKind::Unloadable, message }
    }

    fn warning(place: Location, (kind, message): (FindingKind, String)) -> Self {
        Self { place, column: None, severity: Severity::Warning, kind, message }
    }
}

#[derive(Serialize)]
pub(crate) struct LintReport {
    pub(crate) files: usize,
    pub(crate) errors: usize,
    pub(crate) warnings: usize,
    pub(crate) findings: Vec<Finding>,
}

/// `found` is how the search for the files ended: a file that it could not read is a finding too.
pub(crate) fn lint(found: anyhow::Result<Vec<PathBuf>>) -> anyhow::Result<LintReport> {
    let (files, findings) = match found {
        Ok(paths) => (paths.len(), examine(&paths)?),
        Err(error) => match error.downcast_ref() {
            Some(LoadError::Read(path, cause)) => {
                let message = format!("cannot read it, so no file was examined: {cause}; is it a broken symlink?");
                (0, vec![Finding::unloadable(&RuleError::new(path, message))])
            }
            Some(broken @ LoadError::BrokenLink { link, .. }) => {
                (0, vec![Finding::unloadable(&RuleError::new(link, format_args!("no file was examined: {broken}")))])
            }
            _ => return Err(error),
        },
    };
    let errors = findings.iter().filter(|finding| finding.severity == Severity::Error).count();
    Ok(LintReport { files, errors, warnings: findings.len() - errors, findings })
}

fn examine(paths: &[PathBuf]) -> anyhow::Result<Vec<Finding>> {
    let (mut findings, mut files) = (Vec::new(), Vec::new());
    for path in paths {
        let about_file = |kind, message: &str| Finding::warning(Location::new(path, None), (kind, message.to_owned()));
        if path.is_symlink() && path.parent().and_then(Path::file_name).is_some_and(|name| name == "rules") {
            findings
                .push(about_file(FindingKind::Symlink, "permitsim follows this symlink, but Codex 0.177.3 skips it"));
        }
        match sources::read(path).and_then(|bytes| Ok((sources::evaluate(path, &bytes)?, bytes))) {
            Ok((file, bytes)) if is_idle(&file, &bytes) => {
                let message = "it runs, but makes no rule: a rule is a call such as prefix_rule(pattern=[\"ls\"])";
                findings.push(about_file(FindingKind::Dead, message));
            }
            Ok((file, _)) => files.push(file),
            Err(error) => findings.push(Finding::unloadable(&error)),
        }
    }
    let here = ProcessDirectories::new()?;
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
        warnings.extend(alone.into_iter().chain(covered).map(|found| Finding::warning(Location::of(source), found)));
    }
    warnings
}
