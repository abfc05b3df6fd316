//! No arrow runs back: each place uses only what [`PLACES`] lets it. docs/architecture.md has the reasons.

mod crates;
mod paths;
mod planted;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use paths::{CHECKER, ENGINE, Mention, SourceFile};

/// Each folder of `src/`, and what it may use. It may also use whatever those may.
const PLACES: &[(&str, &[&str])] = &[
    ("helpers", &[]),
    ("scenario", &["helpers", ENGINE, CHECKER]),
    ("simulator", &["scenario"]),
    ("codex", &["scenario"]),
    ("live", &["codex", "simulator::world::disk"]),
    ("replay", &["simulator", "live"]),
    ("search", &["replay"]),
    ("audit", &["search"]),
    ("record", &["codex", "policy"]),
    ("policy", &["helpers", ENGINE]),
    ("cli", &["audit", "record"]),
    // Unit tests that need places which may not use each other.
    ("tests", &["cli"]),
];

/// The texts of files, by their paths below some folder.
type Files = BTreeMap<String, String>;

fn read_all(folder: &Path) -> Files {
    let files = walkdir::WalkDir::new(folder).follow_links(true).into_iter().map(Result::unwrap);
    let read = |path: &Path| {
        let name = path.strip_prefix(folder).unwrap().to_str().unwrap().to_owned();
        (name, String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned())
    };
    files.filter(|entry| entry.file_type().is_file()).map(|entry| read(entry.path())).collect()
}

fn may_use(place: &str, path: &[String]) -> bool {
    let is_below = place.split("::").eq(path.iter().take(place.split("::").count()));
    is_below || PLACES.iter().any(|(name, uses)| *name == place && uses.iter().any(|used| may_use(used, path)))
}

fn is_place(name: &str) -> bool {
    PLACES.iter().any(|(place, _)| *place == name)
}

/// All that is wrong with the files of `src/`, each as `FILE:LINE: what`.
fn faults(sources: &Files, templates: &Files) -> Vec<String> {
    let mut faults = Vec::new();
    let mut files = Vec::new();
    for (name, text) in sources.iter().filter(|(name, _)| !name.starts_with('.') && !name.contains("/.")) {
        match name.split_once('/') {
            Some((place, _)) if is_place(place) && !name.ends_with(".rs") => {}
            Some((place, _)) if is_place(place) => files.push((place, name, SourceFile::read(name, text, templates))),
            None if name == "lib.rs" || name == "main.rs" => {}
            _ => faults.push(format!("{name}:1: it is in no place; move it, or add its place to the table")),
        }
    }

    let root = SourceFile::read("lib.rs", &sources["lib.rs"], templates);
    faults.extend(root.hidden_code.iter().map(|(line, what)| format!("lib.rs:{line}: {what} hides what uses what")));
    let exports = paths::root_exports(&sources["lib.rs"]).unwrap_or_else(|line| {
        faults.push(format!("lib.rs:{line}: the root holds only `mod PLACE;` and re-exports by name"));
        BTreeMap::new()
    });
    let resolve = |path: &[String]| match path.first().and_then(|first| exports.get(first)) {
        Some(origin) => [origin, &path[1..]].concat(),
        None => path.to_vec(),
    };
    let types: BTreeSet<_> =
        files.iter().flat_map(|(place, _, file)| file.types.iter().map(move |name| (*place, name))).collect();

    for (place, name, file) in &files {
        for Mention { path, line, .. } in &file.mentions {
            let path = resolve(path);
            if path.first().is_none_or(|first| first == "*") {
                faults.push(format!("{name}:{line}: {place} takes the whole crate; name what it needs"));
            } else if !may_use(place, &path) {
                faults.push(format!("{name}:{line}: {place} may not use {}", path.join("::")));
            }
        }
        faults
            .extend(file.hidden_code.iter().map(|(line, what)| format!("{name}:{line}: {what} hides what uses what")));
        // The type's own place could call such a method without naming the place that it is in.
        for block in file.impls.iter().filter(|it| !it.of_trait.as_ref().is_some_and(|it| types.contains(&(place, it))))
        {
            let owner = block.path.as_deref().map(resolve).and_then(|path| path.into_iter().next());
            let is_foreign = owner.is_some_and(|owner| is_place(&owner) && owner != *place)
                || block.of_trait.is_none() && !types.contains(&(place, &block.type_name));
            if is_foreign {
                faults.push(format!(
                    "{name}:{}: {place} adds to {}, a type of another place",
                    block.line, block.type_name
                ));
            }
        }
    }
    faults
}

#[test]
fn no_arrow_runs_back() {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    let faults = faults(&read_all(&here.join("src")), &read_all(&here.join("templates")));
    assert!(faults.is_empty(), "in sim/src:\n{}", faults.join("\n"));
}
