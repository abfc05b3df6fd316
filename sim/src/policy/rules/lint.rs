//! Linting rule files. Every file is looked at, even after one that does not load.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::ensure;
use permitsim_engine::rules::{LoadError, RuleError, RuleFile};
use permitsim_engine::semantics::{BrokenRules, Semantics};
use serde::Serialize;

use super::findings::FindingKind;
use super::{Location, errors, warnings};
use crate::policy::setup::{Rules, Setup};
use crate::policy::{credentials, sources};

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
    /// A command that shows it.
    pub(super) example: Option<Vec<String>>,
}

impl Finding {
    fn unloadable(line: Option<u32>, error: &RuleError) -> Self {
        let about_it = Self::warning(Location::new(error.path(), line), FindingKind::Unloadable, error.message());
        Self { column: error.column(), severity: Severity::Error, ..about_it }
    }

    pub(super) fn warning(place: Location, kind: FindingKind, message: impl Into<String>) -> Self {
        Self { place, column: None, severity: Severity::Warning, kind, message: message.into(), example: None }
    }
}

#[derive(Serialize)]
pub(crate) struct LintReport {
    pub(crate) files: usize,
    pub(crate) errors: usize,
    pub(crate) warnings: usize,
    pub(crate) findings: Vec<Finding>,
    pub(crate) notes: Vec<String>,
}

impl LintReport {
    fn new(files: usize, findings: Vec<Finding>, notes: Vec<String>) -> Self {
        let errors = findings.iter().filter(|finding| finding.severity == Severity::Error).count();
        Self { files, errors, warnings: findings.len() - errors, findings, notes }
    }
}

/// `found` is how the search for the files ended: a file that it could not read is a finding too.
pub(crate) fn lint(found: anyhow::Result<Setup>, semantics: Semantics) -> anyhow::Result<LintReport> {
    let error = match found {
        Ok(setup) => return examine(&setup, semantics),
        Err(error) => error,
    };
    let unreadable = match error.downcast_ref() {
        Some(LoadError::Read(path, cause)) => RuleError::new(
            path,
            format_args!("cannot read it, so no file was examined: {cause}; is it a broken symlink?"),
        ),
        Some(broken @ LoadError::BrokenLink { link, .. }) => {
            RuleError::new(link, format_args!("no file was examined: {broken}"))
        }
        _ => return Err(error),
    };
    Ok(LintReport::new(0, vec![Finding::unloadable(None, &unreadable)], Vec::new()))
}

fn examine(setup: &Setup, semantics: Semantics) -> anyhow::Result<LintReport> {
    let paths = setup.paths();
    // A mistyped folder would pass every lint.
    let has_managed_rules = setup.managed_policy.prefix_rules().next().is_some();
    let caveats: String = setup.caveats().iter().map(|caveat| format!("; {caveat}")).collect();
    ensure!(
        !paths.is_empty() || !setup.skipped_links.is_empty() || has_managed_rules,
        "{}{caveats}",
        sources::NO_RULE_FILE
    );

    let skipped = |link: &Path, message| Finding::warning(Location::new(link, None), FindingKind::Symlink, message);
    let mut findings =
        Vec::from_iter(setup.skipped_links.iter().map(|link| skipped(link, "Codex 0.177.3 skips this symlink")));
    let is_in_a_rules_folder =
        |path: &Path| path.parent().and_then(Path::file_name).is_some_and(|name| name == "rules");
    for link in paths.iter().filter(|path| path.is_symlink() && is_in_a_rules_folder(path)) {
        findings.push(skipped(link, "permitsim follows this symlink, but Codex 0.177.3 skips it"));
    }
    let files = paths.iter().filter_map(|path| load(path, &mut findings)).collect();
    let rules = combine(files, setup, &mut findings);

    let mut notes = [setup.caveats(), rules.warnings.clone()].concat();
    if semantics.broken_rules == BrokenRules::DropAll && findings.iter().any(|it| it.severity == Severity::Error) {
        notes.push("while one file has a mistake, Codex 0.177.3 applies the rules of no file".to_owned());
    }
    findings.extend(warnings::about(&rules, setup, semantics, &mut notes));
    let order: BTreeMap<_, _> = paths.iter().enumerate().map(|(at, path)| (path.display().to_string(), at)).collect();
    findings.sort_by_key(|finding| (order.get(&finding.place.file), finding.place.line));
    Ok(LintReport::new(paths.len(), findings, notes))
}

fn load(path: &Path, findings: &mut Vec<Finding>) -> Option<RuleFile> {
    let text = sources::text(path).map_err(|error| findings.push(Finding::unloadable(error.line(), &error))).ok()?;
    let is_code = |line: &str| !line.trim().is_empty() && !line.trim().starts_with('#');
    match sources::rule_file(path, text.as_bytes()) {
        Ok(file) if sources::makes_no_rule(&file) && text.lines().any(is_code) => {
            let message = "it runs, but makes no rule: a rule is a call such as prefix_rule(pattern=[\"ls\"])";
            findings.push(Finding::warning(Location::new(path, None), FindingKind::Dead, message));
        }
        Ok(file) => return Some(file),
        Err(first) => {
            for (line, error) in errors::all(path, &text, first) {
                // The message may quote an example.
                let mut finding = Finding::unloadable(line, &error);
                finding.message = credentials::hide(&finding.message);
                findings.push(finding);
            }
        }
    }
    None
}

/// An example that depends on other files fails only here. Its file is set aside, and the rest are tried again.
fn combine(mut files: Vec<RuleFile>, setup: &Setup, findings: &mut Vec<Finding>) -> Rules {
    loop {
        match setup.rules_of(files.clone()) {
            Ok(rules) => return rules,
            Err(error) => {
                files.retain(|file| file.path() != error.path());
                findings.push(Finding::unloadable(error.line(), &error));
            }
        }
    }
}
