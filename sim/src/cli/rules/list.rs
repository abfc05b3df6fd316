//! `rules list`: prints each rule with its real scope.

use std::io::Write;

use serde::Serialize;

use super::CommonArgs;
use crate::cli::{Status, output};
use crate::helpers::Text;
use crate::policy::rules::list::{self, ListedRule, RuleSubject};

#[derive(Serialize)]
struct ListJson {
    rules: Vec<ListedRule>,
}

pub(super) fn run(args: &CommonArgs) -> anyhow::Result<Status> {
    let paths = args.sources.paths()?;
    let rules = list::list(&paths)?;
    if args.json {
        output::json(&ListJson { rules })?;
        return Ok(Status::Held);
    }

    let mut out = output::stdout();
    for entry in &rules {
        let subject = match &entry.subject {
            RuleSubject::Prefix { pattern, decision, .. } => format!("{decision} {pattern}"),
            RuleSubject::Network { host, decision, .. } => format!("{decision} host {host}"),
            RuleSubject::HostExecutable { name, paths } => format!("host_executable {name} {paths:?}"),
        };
        writeln!(out, "{}: {}\n    {}", Text(&entry.place), Text(subject), entry.scope)?;
        if let Some(justification) = &entry.justification {
            writeln!(out, "    because: {}", Text(justification))?;
        }
        if let Some(cover) = &entry.covered_by {
            writeln!(out, "    {}: {}", cover.kind, Text(cover))?;
        }
    }
    writeln!(out, "rules: {}, files: {}", rules.len(), paths.len())?;
    out.flush()?;
    Ok(Status::Held)
}
