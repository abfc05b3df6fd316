//! The rule files of a setup: which count, and the rules that they come to.

use std::path::Path;
use std::rc::Rc;

use permitsim_engine::command::is_banned_prefix;
use permitsim_engine::rules::{Amendment, Decision, Policy, PrefixRule, RuleError, RuleFile};
use permitsim_engine::semantics::{BrokenRules, Semantics};

use super::{Layer, LayerKind, Setup};
use crate::policy::sources;

pub(crate) struct Rules {
    pub(crate) files: Vec<RuleFile>,
    /// Those of the files, with the managed ones over them.
    pub(crate) policy: Policy,
    pub(crate) warnings: Vec<String>,
}

impl Setup {
    pub(super) fn add_rule_files(&mut self, kind: LayerKind, folder: &Path) -> anyhow::Result<()> {
        for path in sources::in_folder(&folder.join("rules"))? {
            if path.is_symlink() {
                let why = "it is a symlink, and Codex skips those; put a copy there".to_owned();
                self.layers.push(Layer::new(kind, &path, Some(why)));
                self.skipped_links.push(path);
            } else {
                self.rule_files.push((kind, path));
            }
        }
        Ok(())
    }

    /// Each file is read once, since one that `-r` names may be a pipe.
    pub(crate) fn text_of(&self, path: &Path) -> Result<Rc<str>, RuleError> {
        self.texts.borrow_mut().entry(path.to_owned()).or_insert_with(|| sources::text(path).map(Rc::from)).clone()
    }

    /// The rules that a session starts with. Only in a Codex's setup can a file with a mistake leave it with none.
    pub(crate) fn rules(&self, semantics: Semantics) -> anyhow::Result<Rules> {
        let texts: Vec<_> = self.rule_files.iter().map(|(_, path)| self.text_of(path)).collect::<Result<_, _>>()?;
        let files =
            self.rule_files.iter().zip(texts).map(|((_, path), text)| sources::rule_file(path, text.as_bytes()));
        let is_named = |error: &RuleError| self.rule_files.contains(&(LayerKind::Named, error.path().to_owned()));
        match files.collect::<Result<_, _>>().and_then(|files| self.rules_of(files)) {
            Err(error) if self.is_of_codex() && semantics.broken_rules == BrokenRules::DropAll && !is_named(&error) => {
                let warning =
                    format!("Codex starts with the rules of no file at all, since one does not load: {error}");
                Ok(Rules { warnings: vec![warning], ..self.rules_of(Vec::new())? })
            }
            loaded => Ok(loaded?),
        }
    }

    /// With these files in the place of its own.
    pub(crate) fn rules_of(&self, files: Vec<RuleFile>) -> Result<Rules, RuleError> {
        let policy = Policy::new_in(files.clone(), self.directories.directories())?.overlay(&self.managed_policy);
        let warnings = files.iter().filter_map(|file| self.pending_migration(file)).collect();
        Ok(Rules { files, policy, warnings })
    }

    /// The first start in a home removes the saved rules that allow a banned prefix.
    fn pending_migration(&self, file: &RuleFile) -> Option<String> {
        let home = file.path().parent()?.parent().filter(|_| file.path().ends_with("rules/default.rules"))?;
        let is_the_users = self.is_of_codex() && self.rule_files.contains(&(LayerKind::User, file.path().to_owned()));
        let text =
            (is_the_users && !home.join(".sandbox_migration").exists()).then(|| self.text_of(file.path()).ok())??;
        let is_removed = |rule: &&PrefixRule| {
            let words: Vec<_> = rule.pattern().filter_map(|mut words| words.next()).map(str::to_owned).collect();
            let written = || rule.source().and_then(|source| text.get(source.bytes()));
            rule.decision() == Decision::Allow
                && is_banned_prefix(&words)
                && Amendment::Prefix(words).line().ok().as_deref() == written()
        };
        let source = file.prefix_rules().iter().find(is_removed)?.source()?;
        Some(format!("{source}: this rule counts here, but Codex removes it at its first start in this home"))
    }
}
