//! `rules list`: prints each rule with its real scope.

use std::io::Write;

use serde::Serialize;

use super::ReadArgs;
use crate::cli::{Status, output};
use crate::helpers::Text;
use crate::policy::credentials;
use crate::policy::rules::list::{self, ListedRule, RuleSubject};
use crate::policy::setup::Overrides;

#[derive(Serialize)]
struct ListJson {
    rules: Vec<ListedRule>,
    notes: Vec<String>,
}

pub(super) fn run(args: &ReadArgs) -> anyhow::Result<Status> {
    let setup = args.setup.read(Overrides::default())?;
    let loaded = setup.rules(args.semantics())?;
    let rules = list::list(&loaded, args.semantics(), setup.directories.directories());
    let notes = [setup.caveats(), loaded.warnings].concat();
    if args.json {
        output::json(&ListJson { rules, notes })?;
        return Ok(Status::Held);
    }

    let mut out = output::stdout();
    for entry in &rules {
        let subject = match &entry.subject {
            RuleSubject::Prefix { pattern, decision, .. } => format!("{decision} {pattern}"),
            RuleSubject::Network { host, decision, .. } => format!("{decision} host {host}"),
            RuleSubject::HostExecutable { name, paths } => format!("host_executable {name} {paths:?}"),
        };
        writeln!(out, "{}: {}\n    {}", Text(&entry.place), Text(credentials::hide(&subject)), entry.scope)?;
        if let Some(justification) = &entry.justification {
            writeln!(out, "    because: {}", Text(justification))?;
        }
        if let Some(cover) = &entry.covered_by {
            writeln!(out, "    {}: {}", cover.kind, Text(cover))?;
        }
    }
    notes.iter().try_for_each(|note| writeln!(out, "note: {}", Text(note)))?;
    writeln!(out, "rules: {}, files: {}", rules.len(), loaded.files.len())?;
    out.flush()?;
    Ok(Status::Held)
}
