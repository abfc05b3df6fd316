//! The engine and the checker use nothing of ours, so that a mistake in one cannot be in the other too.

use std::fs;
use std::path::Path;

use crate::paths::SourceFile;
use crate::{Files, read_all};

/// The dependencies of every kind that are ours, and the targets whose source is outside the package.
pub(crate) fn manifest_faults(manifest: &toml::Table) -> Vec<String> {
    let mut faults = Vec::new();
    for (key, value) in manifest {
        match value {
            toml::Value::Table(table) if key.ends_with("dependencies") => {
                let ours = table.iter().filter(|(name, details)| {
                    let package = details.get("package").and_then(toml::Value::as_str).unwrap_or(name);
                    package.starts_with("permitsim") || details.get("path").is_some()
                });
                faults.extend(ours.map(|(name, _)| format!("{key} has {name}")));
            }
            toml::Value::Table(table) => faults.extend(manifest_faults(table)),
            toml::Value::Array(targets) => {
                faults.extend(targets.iter().flat_map(toml::Value::as_table).flat_map(manifest_faults))
            }
            toml::Value::String(path) if matches!(&**key, "path" | "build") && path.contains("..") => {
                faults.push(format!("{path} is outside the package"));
            }
            _ => {}
        }
    }
    faults
}

/// Where source is taken in by its file name, which needs no dependency.
pub(crate) fn source_faults(files: &Files) -> Vec<String> {
    let each = files.iter().filter(|(name, _)| name.ends_with(".rs")).flat_map(|(name, text)| {
        let hidden = SourceFile::read(name, text, &Files::new()).hidden_code;
        hidden.into_iter().map(move |(line, what)| format!("{name}:{line}: {what} hides what uses what"))
    });
    each.collect()
}

#[test]
fn the_engine_and_the_checker_stand_alone() {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    if here.join("Cargo.toml.orig").exists() {
        return eprintln!("skipped: a packaged crate has no engine and no checker beside it");
    }
    for (package, sources) in [("..", "../src"), ("../checker", "../checker")] {
        let manifest = fs::read_to_string(here.join(package).join("Cargo.toml")).unwrap();
        assert_eq!(manifest_faults(&manifest.parse().unwrap()), [""; 0], "in {package}/Cargo.toml");
        assert_eq!(source_faults(&read_all(&here.join(sources))), [""; 0], "in {sources}");
    }
}
