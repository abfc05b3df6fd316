//! The steps for rule files: those at the start, and the faults and damage that warnings name.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::path::Path;

use permitsim_engine::network::Host;
use permitsim_engine::rules::{Amendment, CommitOutcome};

use super::builder::StepWriter;
use super::log::{Prompt, Thread};
use crate::codex::protocol::Decision;
use crate::codex::wording::{self, FileError, ParseFailure};
use crate::record::start_rules::StartRules;
use crate::scenario::{Content, Draft, Errno, Expect, ExpectedCommit, ExpectedRefusal, Fault, Name, Op, Step};

const DEFAULT: &str = "rules/default.rules";

/// What the steps have put in the rule files, as far as it takes to explain a file that does not parse.
#[derive(Default)]
pub(super) struct RuleFileState {
    /// By path from the home folder.
    texts: BTreeMap<String, String>,
    /// Until a session has started, given rules are the whole truth.
    are_given: bool,
    /// The step of the latest write fault, what its write had to put before the rule, and the rule.
    failed_write: Option<(usize, &'static str, String)>,
}

impl RuleFileState {
    pub(super) fn new(rules: Option<StartRules>, draft: &mut Draft) -> Self {
        let mut files = Self { are_given: rules.is_some(), ..Self::default() };
        let StartRules { default, others } = rules.unwrap_or_default();
        let others = others.into_iter().map(|(name, bytes)| (format!("rules/{name}"), bytes));
        for (path, bytes) in [(DEFAULT.to_owned(), default)].into_iter().chain(others) {
            if !bytes.is_empty() {
                draft.push(Step::Write(Content::of(Some(path.clone()).filter(|path| path != DEFAULT), &bytes)));
                files.texts.insert(path, String::from_utf8_lossy(&bytes).into_owned());
            }
        }
        files
    }

    pub(super) fn has_a_rule_for(&self, host: &Host) -> bool {
        self.texts.values().any(|text| text.contains(&format!("\"{host}\"")))
    }

    /// The files may have been repaired since, so they do not explain a warning.
    #[cfg(feature = "cli")]
    pub(super) fn distrust(&mut self) {
        self.are_given = false;
    }

    fn missing_newline(&self, path: &str) -> &'static str {
        if self.texts.get(path).is_none_or(|text| text.ends_with('\n')) { "" } else { "\n" }
    }

    fn add_line(&mut self, path: &str, line: &str) -> String {
        let added = format!("{}{line}", self.missing_newline(path));
        self.texts.entry(path.to_owned()).or_default().push_str(&added);
        added
    }
}

/// The line that the prompt's answer saves.
pub(super) fn rule_line(prompt: &Prompt) -> Option<String> {
    let rule = match &prompt.decision()?.what {
        Decision::AcceptWithExecpolicyAmendment { execpolicy_amendment } => {
            Amendment::Prefix(execpolicy_amendment.clone())
        }
        Decision::ApplyNetworkPolicyAmendment { network_policy_amendment: rule } => {
            Amendment::Network { host: rule.host.clone(), protocol: prompt.target()?.protocol, action: rule.action }
        }
        _ => return None,
    };
    rule.line().ok()
}

impl StepWriter<'_> {
    /// Arms the fault that a message names, if it names one.
    fn arm(&mut self, message: &str) -> Option<FileError> {
        let error = FileError::of(message)?;
        let fault = Fault { error: Some(error.errno.unwrap_or(Errno::Eio)), ..Fault::of(error.op) };
        let inferred = error.errno.is_none().then_some("EIO, for an error that the simulated disk does not have");
        self.infer(Step::Fault(Box::new(fault)), inferred.as_slice());
        Some(error)
    }

    pub(super) fn before_saving(&mut self, prompt: &Prompt) {
        let error = prompt.warning.as_ref().map(|warning| self.arm(&warning.what));
        let (files, step) = (&mut self.builder.files, self.builder.draft.script.steps.len().saturating_sub(1));
        match (error, rule_line(prompt)) {
            (None, Some(line)) => drop(files.add_line(DEFAULT, &format!("{line}\n"))),
            (Some(Some(FileError { op: Op::Write, .. })), Some(line)) => {
                files.failed_write = Some((step, files.missing_newline(DEFAULT), line));
            }
            _ => {}
        }
    }

    pub(super) fn after_saving(&mut self, prompt: &Prompt, name: Name, answer: usize) {
        let warning = prompt.warning.as_ref();
        // The simulated disk has its own paths and, for some errors, its own words.
        let pattern = warning.map(|warning| match warning.what.split_once(": failed to update rules file ") {
            Some((start, _)) if FileError::of(&warning.what).is_some() => {
                format!("{start}: failed to update rules file *")
            }
            _ => warning.what.clone(),
        });
        let line = warning.map_or(answer, |warning| warning.line);
        self.expect(Expect { warnings: Some(pattern.into_iter().collect()), ..Expect::default() }, [line]);
        if let Some(notice) = prompt.notice {
            let commit = Some(ExpectedCommit { of: name, ended: CommitOutcome::Committed });
            self.expect(Expect { commit, ..Expect::default() }, [answer, notice]);
        }
    }

    pub(super) fn before_start(&mut self, thread: &Thread) {
        thread.rules.iter().for_each(|rules| self.load(rules));
        match (&thread.refusal, &thread.damage) {
            (Some(error), _) => drop(self.arm(error)),
            (None, Some(damage)) if !self.builder.files.are_given => self.explain(&damage.what),
            _ => {}
        }
        self.builder.files.are_given = false;
    }

    /// Makes the file hold the rules that Codex loaded, unless it does.
    fn load(&mut self, rules: &str) {
        let known = self.builder.files.texts.entry(DEFAULT.to_owned()).or_default();
        if known.lines().collect::<BTreeSet<_>>() != rules.lines().collect() {
            let is_first =
                mem::replace(known, rules.to_owned()).is_empty() && self.builder.draft.script.steps.is_empty();
            let edited = (!is_first).then_some("the rules were changed from outside");
            self.infer(Step::Write(Content::of(None, rules.as_bytes())), edited.as_slice());
        }
    }

    /// Puts the line that did not parse into its file, unless it is there.
    fn explain(&mut self, ParseFailure { path, text }: &ParseFailure) {
        let home = self.builder.draft.script.home();
        let path = path.as_deref().map_or(Ok(Path::new(DEFAULT)), |path| path.strip_prefix(&home));
        let (Some(path), Some(text)) = (path.ok().and_then(Path::to_str), text) else { return };
        let files = &mut self.builder.files;
        if files
            .texts
            .get(path)
            .is_some_and(|known| known.contains(&format!("{text}\n")) || known.trim_end().ends_with(text.trim_end()))
        {
            return;
        }
        let torn = files.failed_write.take_if(|(_, _, rule)| path == DEFAULT && rule.starts_with(text));
        let added = files.add_line(path, text);
        if let Some((step, newline, _)) = torn
            && let Step::Fault(fault) = &mut self.builder.draft.script.steps[step].value
        {
            fault.after = Some(newline.len() + text.len());
            self.builder.inferred += 1;
            return self
                .builder
                .draft
                .note(step, "inferred: how much was written, from the line that later does not parse");
        }
        let content = Content::of(Some(path.to_owned()).filter(|path| path != DEFAULT), added.as_bytes());
        self.infer(Step::Append(content), &["somebody added the line that the next warning quotes"]);
    }

    pub(super) fn after_start(&mut self, thread: &Thread, name: &Name, line: usize) {
        if thread.refusal.is_some() {
            let refusal = ExpectedRefusal { session: None, error: format!("{}*", wording::NOT_LOADED) };
            return self.expect(Expect { not_started: Some(refusal), ..Expect::default() }, [line]);
        }
        let warnings = Some(thread.damage.iter().map(|_| format!("{}*", wording::RULES_DROPPED)).collect());
        let lines = thread.damage.iter().map(|damage| damage.line).chain([line]);
        self.expect(Expect { started: Some(name.clone()), warnings, ..Expect::default() }, lines);
    }
}
