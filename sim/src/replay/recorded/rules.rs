//! The rules that a recording is known to start a session with.

use std::collections::BTreeMap;
use std::mem;
use std::path::PathBuf;

use permitsim_checker::history::RuleFile;
use permitsim_checker::read::{Host, Protocol};
use permitsim_engine::ports::RuleEvaluator;
use serde_json::json;

use crate::scenario::{Content, Script, for_checker};

const DEFAULT: &str = "rules/default.rules";

/// Other rules may be in force besides, from layers that `tap` does not copy.
#[derive(Default)]
pub(super) struct KnownRules {
    /// What steps have put in rule files since the server was last restarted.
    files: BTreeMap<PathBuf, Vec<u8>>,
    /// A line for each "deny always" after which the server went on without a warning.
    denials: String,
    /// Those of which it has not yet been seen to go on.
    unconfirmed: String,
    has_changed: bool,
}

impl KnownRules {
    pub(super) fn write(&mut self, content: &Content, script: &Script) {
        let path = path_of(content, script);
        if path == script.home().join(DEFAULT) {
            self.denials.clear();
        }
        self.files.remove(&path);
        self.append(content, script);
    }

    pub(super) fn append(&mut self, content: &Content, script: &Script) {
        let path = path_of(content, script);
        let is_loaded = script.rule_dirs().iter().any(|dir| path.parent() == Some(dir.as_ref()));
        if is_loaded && path.extension().is_some_and(|extension| extension == "rules") {
            self.files.entry(path).or_default().extend(content.text.bytes().chain(content.bytes.iter().copied()));
            self.has_changed = true;
        }
    }

    pub(super) fn deny(&mut self, host: &Host, protocol: Protocol) {
        let (host, protocol) = (json!(host), json!(protocol));
        self.unconfirmed += &format!("network_rule(host={host}, protocol={protocol}, decision=\"deny\")\n");
    }

    pub(super) fn see_server_go_on(&mut self) {
        self.has_changed |= !self.unconfirmed.is_empty();
        self.denials += &mem::take(&mut self.unconfirmed);
    }

    /// The copy of the files was made for the first server only. What the user denied for good is still owed.
    pub(super) fn restart(&mut self) {
        *self = Self { denials: mem::take(&mut self.denials), has_changed: true, ..Self::default() };
    }

    pub(super) fn forget(&mut self) {
        *self = Self { has_changed: true, ..Self::default() };
    }

    /// All of it as one file, which is how the checker sees rules from outside. `None` if it has been given that.
    pub(super) fn take_if_changed(&mut self, evaluator: Option<&dyn RuleEvaluator>) -> Option<RuleFile> {
        mem::take(&mut self.has_changed).then(|| {
            let files = self.files.values().map(|bytes| bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes));
            let parts: Vec<_> = [self.denials.as_bytes()].into_iter().chain(files).collect();
            RuleFile::read(parts.join(&b'\n'), |text| Some(for_checker::evaluate(evaluator?, DEFAULT.as_ref(), text)))
        })
    }
}

fn path_of(content: &Content, script: &Script) -> PathBuf {
    script.home().join(content.path.as_deref().unwrap_or(DEFAULT))
}
