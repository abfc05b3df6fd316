//! Which of the prefix rules in force match one argv: word for word, without case, or by the program's basename.

use std::path::Path;

use crate::read::{Decision, Executable, Prefix, Restrictions, Rule, Turn};
use crate::shape::fold;

#[derive(Clone, Copy)]
pub(super) struct PrefixRule<'a> {
    pub(super) prefix: &'a Prefix,
    pub(super) decision: Decision,
    pub(super) justification: Option<&'a str>,
}

pub(super) struct PrefixRules<'a> {
    /// In the order of their definition.
    pub(super) rules: Vec<PrefixRule<'a>>,
    /// Likewise. `None` if they are not known.
    pub(super) executables: Option<Vec<&'a Executable>>,
}

impl<'a> PrefixRules<'a> {
    /// Those that count in this turn.
    pub(super) fn new(
        rules: impl Iterator<Item = (&'a Rule, Option<&'a str>)>,
        executables: Option<Vec<&'a Executable>>,
        turn: &Turn,
    ) -> Self {
        let rules = rules.filter(|(rule, _)| turn.honours_prefix_rules || rule.restricts());
        let rules = rules.filter_map(|(rule, justification)| {
            Some(PrefixRule { prefix: rule.prefix()?, decision: rule.decision(), justification })
        });
        Self { rules: rules.collect(), executables }
    }

    pub(super) fn restrictions(&self) -> impl Iterator<Item = &PrefixRule<'a>> {
        self.rules.iter().filter(|rule| rule.decision != Decision::Allow)
    }

    /// `None` if the model cannot know.
    pub(super) fn matching(&self, argv: &[String], cwd: &Path, mode: Restrictions) -> Option<Vec<PrefixRule<'a>>> {
        let mut found: Vec<_> = self.rules.iter().filter(|rule| rule.prefix.starts(argv)).copied().collect();
        let Some(program) = argv.first().filter(|it| it.contains('/') || matches!(it.as_str(), "" | "." | "..")) else {
            return Some(found);
        };
        let (path, has_exact_match) = (fold(&cwd.join(program)), !found.is_empty());
        let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        for rule in self.rules.iter().filter(|rule| !name.is_empty() && rule.prefix.starts_as(name, argv)) {
            let counts = match mode {
                Restrictions::SeeThrough if rule.decision != Decision::Allow => true,
                Restrictions::SeeThrough if !program.starts_with('/') => false,
                _ if has_exact_match => false,
                Restrictions::SeeThrough | Restrictions::Literal => {
                    self.admits(rule.prefix, name, Some(&*path).filter(|_| !program.starts_with('~')))?
                }
            };
            found.extend(counts.then_some(*rule));
        }
        Some(found)
    }

    /// Whether no `host_executable` entry excludes the path, which is `None` if it starts from the user's home.
    fn admits(&self, prefix: &Prefix, name: &str, path: Option<&Path>) -> Option<bool> {
        let entries = self.executables.as_ref()?.iter().rev().filter(|entry| prefix.equals(&entry.name, name));
        // A later entry replaces one of the very same name. A caseless rule answers to every spelling that is left.
        let mut latest: Vec<&Executable> = Vec::new();
        for entry in entries {
            latest.extend(latest.iter().all(|later| later.name != entry.name).then_some(entry));
        }
        let mut listed = latest.iter().flat_map(|entry| &entry.paths);
        if latest.is_empty() { Some(true) } else { path.map(|path| listed.any(|it| fold(Path::new(it)) == path)) }
    }
}
