//! The first words of commands that rules can tell apart, and which rules each leads to on either side.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use foldhash::{HashMap, HashSet};
use permitsim_engine::rules::{Directories, HostExecutable, RuleFile, fold_case};
use permitsim_engine::semantics::Restrictions;

use super::patterns::{Patterns, Start};
use super::spellings::free_spelling;
use super::walk::{Budget, Candidate, Route};
use super::{Side, TooEntangled};
use crate::policy::Location;

/// Programs that lead to the same rules.
pub(super) struct Group {
    pub(super) programs: Vec<String>,
    pub(super) candidates: Vec<Candidate>,
    /// The `host_executable` entries that had a say, on each side.
    pub(super) entries: [Vec<Location>; 2],
}

struct Programs<'a> {
    patterns: &'a Patterns<'a>,
    restrictions: [Restrictions; 2],
    directories: Directories<'a>,
    /// Those in force, by their folded names.
    entries: [BTreeMap<String, Vec<&'a HostExecutable>>; 2],
}

/// Only those whose rules differ between the sides.
pub(super) fn groups<'a>(
    patterns: &'a Patterns<'a>,
    sides: [Side<'a>; 2],
    directories: Directories<'a>,
    budget: &mut Budget,
) -> Result<Vec<Group>, TooEntangled> {
    let restrictions = sides.map(|side| side.semantics.restrictions);
    let all = Programs { patterns, restrictions, directories, entries: sides.map(entries_in_force) };
    let written = patterns.programs.iter().flat_map(|folded| all.spellings(folded)).map(|program| (program, true));
    let by_path = patterns.programs.iter().flat_map(|folded| all.paths(folded)).map(|program| (program, false));
    let changed = patterns.changed_programs();
    let (mut groups, mut places, mut shown) = (Vec::<Group>::new(), HashMap::default(), HashSet::default());
    for (program, is_written) in written.chain(by_path) {
        if !all.may_differ(&program, &changed) {
            continue;
        }
        let (candidates, entries) = all.candidates(&program, budget)?;
        if !candidates.iter().any(Candidate::is_one_sided) {
            continue;
        }
        // A path that fares as the program's name does shows nothing new.
        let name = program.rsplit('/').next().unwrap_or_default();
        let has_paths = program.contains('/') || all.entries_for(name).next().is_some();
        let is_new = !has_paths || shown.insert((fold_case(name).into_owned(), candidates.clone()));
        if is_written || is_new {
            let place = *places.entry((candidates.clone(), entries.clone())).or_insert(groups.len());
            groups.extend((place == groups.len()).then(|| Group { programs: Vec::new(), candidates, entries }));
            groups[place].programs.push(program);
        }
    }
    Ok(groups)
}

fn entries_in_force(side: Side<'_>) -> BTreeMap<String, Vec<&HostExecutable>> {
    let mut entries = BTreeMap::<_, Vec<_>>::new();
    for entry in side.rules.files.iter().flat_map(RuleFile::host_executables) {
        let same_name = entries.entry(fold_case(entry.name()).into_owned()).or_default();
        same_name.retain(|earlier: &&HostExecutable| earlier.name() != entry.name());
        same_name.push(entry);
    }
    entries
}

impl Programs<'_> {
    fn entries_for(&self, name: &str) -> impl Iterator<Item = &HostExecutable> {
        self.entries.iter().filter_map(move |side| side.get(&*fold_case(name))).flatten().copied()
    }

    /// A quick test, so that many paths of a program with many rules cost nothing while those stay as they are.
    fn may_differ(&self, program: &str, changed: &HashSet<&str>) -> bool {
        let has_changed = |word: &str| changed.contains(&*fold_case(word));
        let by_name = |name: &str| {
            has_changed(name) || self.restrictions[0] != self.restrictions[1] || self.entries_for(name).next().is_some()
        };
        let path = (!is_bare(program)).then(|| self.directories.resolve(program));
        has_changed(program) || path.as_deref().and_then(|path| path.file_name()?.to_str()).is_some_and(by_name)
    }

    fn is_named_exactly(&self, program: &str) -> bool {
        self.patterns.starts(program).iter().any(|start| !start.rule.is_canonical() && start.rule.program() == program)
    }

    /// Each spelling that an ordinary rule has, and one more for the caseless rules.
    fn spellings(&self, folded: &str) -> BTreeSet<String> {
        let (caseless, exact): (Vec<_>, Vec<_>) =
            self.patterns.starts(folded).iter().partition(|it| it.rule.is_canonical());
        let exact: BTreeSet<_> = exact.iter().map(|start| start.rule.program()).collect();
        let other = caseless.first().and_then(|start| match start.rule.program() {
            written if !exact.contains(written) => Some(written.to_owned()),
            _ => free_spelling(folded, |spelling| exact.contains(spelling)),
        });
        exact.into_iter().map(str::to_owned).chain(other).collect()
    }

    /// The paths at which the rules for a program may fare otherwise than they do under its own spellings.
    fn paths(&self, folded: &str) -> Vec<String> {
        let starts = self.patterns.starts(folded);
        if let Some((folder, name)) = starts[0].rule.program().rsplit_once('/') {
            // A caseless path meets the rules for its name, in any spelling of either part.
            if !starts.iter().any(|start| start.rule.is_canonical()) {
                return Vec::new();
            }
            let in_a_free_folder = |name: &String| {
                let is_taken = |folder: &str| {
                    self.is_named_exactly(&format!("{folder}/{name}")) || self.is_listed(&format!("{folder}/{name}"))
                };
                free_spelling(&fold_case(folder), is_taken).map(|folder| format!("{folder}/{name}"))
            };
            let mut names = self.spellings(&fold_case(name));
            names.extend(free_spelling(&fold_case(name), |spelling| self.is_named_exactly(spelling)));
            return names.iter().filter_map(in_a_free_folder).collect();
        }
        // With no entry, a path that no rule names fares as the bare name does.
        let mut paths: Vec<_> = self.entries_for(folded).flat_map(HostExecutable::paths).cloned().collect();
        paths.extend(paths.clone().into_iter().map(|path| self.unnamed(path, "/.")));
        if self.entries_for(folded).next().is_some() {
            paths.extend(self.spellings(folded).iter().map(|name| self.unlisted(name)));
        }
        paths
    }

    fn is_listed(&self, path: &str) -> bool {
        let resolved = self.directories.resolve(path);
        let name = resolved.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        self.entries_for(name).any(|entry| lists(entry, &resolved))
    }

    /// `path`, with `start` before it as often as it takes to be no rule's program.
    fn unnamed(&self, mut path: String, start: &str) -> String {
        while !self.patterns.starts(&path).is_empty() {
            path.insert_str(0, start);
        }
        path
    }

    fn unlisted(&self, name: &str) -> String {
        let mut path = name.to_owned();
        loop {
            path = self.unnamed(format!("/elsewhere/{}", path.trim_start_matches('/')), "/elsewhere");
            if !self.is_listed(&path) {
                return path;
            }
        }
    }

    /// As [`Policy::matches`](permitsim_engine::rules::Policy::matches) has it. A property test holds the two together.
    fn candidates(
        &self,
        program: &str,
        budget: &mut Budget,
    ) -> Result<(Vec<Candidate>, [Vec<Location>; 2]), TooEntangled> {
        let naming = |word: &str| -> Vec<&Start<'_>> {
            self.patterns.starts(word).iter().filter(|it| it.rule.is_canonical() || it.rule.program() == word).collect()
        };
        let exact = naming(program);
        let mut candidates: Vec<_> = exact.iter().map(|start| Candidate::new(start, Route::Exact)).collect();
        let mut entries = [Vec::new(), Vec::new()];
        let path = (!is_bare(program)).then(|| self.directories.resolve(program));
        if let Some((path, name)) = path.as_deref().and_then(|path| Some((path, path.file_name()?.to_str()?))) {
            let by_name = naming(name);
            for (side, lines) in entries.iter_mut().enumerate() {
                let own = self.entries[side].get(&*fold_case(name)).map_or(&[][..], Vec::as_slice);
                lines.extend(own.iter().map(|entry| Location::of(entry.source())));
                let [ordinary, caseless] = [false, true].map(|is_caseless| {
                    let mut entries = own.iter().filter(|entry| is_caseless || entry.name() == name).peekable();
                    entries.peek().is_none() || entries.any(|entry| lists(entry, path))
                });
                let is_literal = self.restrictions[side] == Restrictions::Literal;
                let counts = |start: &&&Start<'_>| {
                    let is_admitted = if start.rule.is_canonical() { caseless } else { ordinary };
                    let is_seen = start.rule.decision().restricts() || is_admitted && program.starts_with('/');
                    start.side == side && if is_literal { is_admitted } else { is_seen }
                };
                let has_exact = exact.iter().any(|start| start.side == side);
                candidates.extend(by_name.iter().filter(counts).map(|start| {
                    let yields = has_exact && (is_literal || !start.rule.decision().restricts());
                    Candidate::new(start, if yields { Route::Fallback } else { Route::Exact })
                }));
            }
            budget.spend(by_name.len())?;
        }
        budget.spend(self.patterns.starts(program).len())?;
        Candidate::merge(&mut candidates);
        Ok((candidates, entries))
    }
}

fn is_bare(program: &str) -> bool {
    !program.contains('/') && !["", ".", "..", "~"].contains(&program)
}

fn lists(entry: &HostExecutable, path: &Path) -> bool {
    entry.paths().iter().any(|listed| Path::new(listed) == path)
}
