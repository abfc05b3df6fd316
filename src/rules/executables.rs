//! The `host_executable` entries in force, by name.

use std::collections::BTreeMap;
use std::path::Path;

use super::{HostExecutable, caseless};

/// Entries under their folded name, so that both kinds of rule find theirs with one look-up.
#[derive(Clone, Debug, Default)]
pub(super) struct Executables(BTreeMap<String, BTreeMap<Box<str>, HostExecutable>>);

impl Executables {
    /// Adds an entry, in place of an earlier one of the same name.
    pub(super) fn insert(&mut self, entry: HostExecutable) {
        self.0.entry(caseless::fold(&entry.name).into_owned()).or_default().insert(entry.name.clone(), entry);
    }

    pub(super) fn get(&self, name: &str) -> Option<&HostExecutable> {
        self.0.get(&*caseless::fold(name))?.get(name)
    }

    /// Whether the program at `path` may match a rule by its `basename`, given `layers` from the bottom up.
    pub(super) fn admit<'a>(
        layers: impl Iterator<Item = &'a Self>,
        path: &Path,
        basename: &str,
        canonical: bool,
    ) -> bool {
        let folded = caseless::fold(basename);
        let entries: BTreeMap<_, _> = layers.filter_map(|layer| layer.0.get(&*folded)).flatten().collect();
        let mut entries = entries.into_values().filter(|entry| canonical || &*entry.name == basename).peekable();
        entries.peek().is_none() || entries.any(|entry| entry.paths.iter().any(|listed| Path::new(listed) == path))
    }
}
