//! Which prefix rules match one argv.

use std::iter;
use std::path::{Path, PathBuf};

use super::executables::Executables;
use super::{Decision, Directories, Policy, PrefixRule, program};
use crate::semantics::Restrictions;

/// A rule that matches a command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RuleMatch {
    rule: PrefixRule,
    matched_prefix: Vec<String>,
    resolved_program: Option<PathBuf>,
}

impl RuleMatch {
    /// The rule.
    pub fn rule(&self) -> &PrefixRule {
        &self.rule
    }

    /// The rule's decision.
    pub fn decision(&self) -> Decision {
        self.rule.decision
    }

    /// The command's own words that the pattern covers. After a match by basename, the first is the basename.
    pub fn matched_prefix(&self) -> &[String] {
        &self.matched_prefix
    }

    /// The program's absolute path, if the rule matched by its basename.
    pub fn resolved_program(&self) -> Option<&Path> {
        self.resolved_program.as_deref()
    }
}

impl Policy {
    /// The rules that match `argv` word for word: ordinary rules in load order, then canonical ones.
    pub fn exact_matches<S: AsRef<str>>(&self, argv: &[S]) -> Vec<RuleMatch> {
        self.collect(argv.iter().map(AsRef::as_ref), None, |_| true)
    }

    /// The rules that match `argv`, word for word or by the program's basename. The strictest decides.
    ///
    /// With [`Restrictions::Literal`], the basename counts only if nothing matches word for word, and only at the
    /// paths that a `host_executable` entry lists, if there is one. With [`Restrictions::SeeThrough`] that holds for
    /// allow rules, which also need an absolute path; the others always match by basename too.
    pub fn matches<S: AsRef<str>>(
        &self,
        argv: &[S],
        restrictions: Restrictions,
        directories: Directories<'_>,
    ) -> Vec<RuleMatch> {
        let mut matches = self.exact_matches(argv);
        let Some((program, arguments)) = argv.split_first() else { return matches };
        let program = program.as_ref();
        if program::is_bare(program) {
            return matches;
        }
        let path = directories.resolve(program);
        let Some(basename) = program::basename(&path) else { return matches };

        let [ordinary, canonical] = [false, true].map(|canonical| {
            let layers = self.layers.iter().map(|layer| &layer.rules.executables);
            matches.is_empty() && Executables::admit(layers, &path, basename, canonical)
        });
        let counts = |rule: &PrefixRule| {
            let admitted = if rule.canonical { canonical } else { ordinary };
            match restrictions {
                Restrictions::Literal => admitted,
                // Unlike Codex: the agent can write `./ls` itself, and can copy a forbidden program anywhere.
                Restrictions::SeeThrough => rule.decision.restricts() || admitted && Path::new(program).is_absolute(),
            }
        };
        let argv = iter::once(basename).chain(arguments.iter().map(AsRef::as_ref));
        matches.extend(self.collect(argv, Some(&path), counts));
        matches
    }

    fn collect<'a>(
        &self,
        argv: impl Iterator<Item = &'a str> + Clone,
        resolved_program: Option<&Path>,
        counts: impl Fn(&PrefixRule) -> bool,
    ) -> Vec<RuleMatch> {
        let (program, mut matches) = (argv.clone().next(), Vec::new());
        for (place, layer) in self.layers.iter().enumerate() {
            let candidates = [&layer.rules.exact, &layer.rules.canonical].map(|index| index.candidates(argv.clone()));
            for number in candidates.into_iter().flatten() {
                let rule = &layer.rules.prefix[number as usize];
                if layer.counts(rule) && counts(rule) && rule.accepted_words(argv.clone()) == rule.positions() {
                    let found = RuleMatch {
                        rule: rule.clone(),
                        matched_prefix: argv.clone().take(rule.positions()).map(str::to_owned).collect(),
                        resolved_program: resolved_program.map(Path::to_owned),
                    };
                    matches.push(((Some(rule.program()) != program, place, number), found));
                }
            }
        }
        // Those that spell the program as the command does come first, and each group in the order of definition.
        matches.sort_by_key(|(order, _)| *order);
        matches.into_iter().map(|(_, found)| found).collect()
    }
}
