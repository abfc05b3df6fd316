//! Which rules are on the disk, found without the engine's loader. Only the parser is shared with the engine.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use futures_lite::future::block_on;
use permitsim_engine::ports::RuleEvaluator;
use permitsim_engine::rules::{Policy, RuleFile};

use super::disk::{Content, Disk, View};
use crate::scenario::Script;
use crate::simulator::history::{Cause, Health, Observation, Rule};

/// A file's rules, in order. If it is damaged, those of its intact lines.
pub(super) struct Reading {
    rules: Arc<[Rule]>,
    sorted: Vec<Rule>,
    health: Health,
}

/// By path. A link to nowhere has no content.
type Files = BTreeMap<Arc<str>, Option<Arc<Content>>>;

pub(super) struct RuleFileWatcher {
    dirs: Vec<String>,
    evaluator: Arc<dyn RuleEvaluator>,
    cached: Files,
    durable: Files,
}

impl RuleFileWatcher {
    pub(super) fn new(script: &Script, evaluator: Arc<dyn RuleEvaluator>) -> Self {
        Self { dirs: script.rule_dirs(), evaluator, cached: Files::new(), durable: Files::new() }
    }

    pub(super) fn look(&mut self, disk: &Disk, cause: Cause, observe: &mut dyn FnMut(Observation)) {
        let cached = self.files(disk, View::Cached);
        self.compare(&self.cached, &cached, |file, old, new| {
            let vanished = only_in(old, new).map(|rule| Observation::Vanished { file: file.clone(), rule, cause });
            let appeared = only_in(new, old).map(|rule| Observation::Appeared { file: file.clone(), rule, cause });
            vanished.chain(appeared).for_each(&mut *observe);
            let (health, rules) = match new {
                Some(reading) => (reading.health, reading.rules.clone()),
                None if cached.contains_key(file) => (Health::Unreadable, Arc::default()),
                None => (Health::Sound, Arc::default()),
            };
            observe(Observation::Reads { file: file.clone(), health, rules });
        });
        let durable = self.files(disk, View::Durable);
        self.compare(&self.durable, &durable, |file, old, new| {
            let restrictions = only_in(new, old).filter(Rule::restricts);
            restrictions.for_each(|rule| observe(Observation::Durable { file: file.clone(), rule }));
        });
        (self.cached, self.durable) = (cached, durable);
    }

    pub(super) fn is_outdated(&self, disk: &Disk) -> bool {
        let mut differs = false;
        self.compare(&self.cached, &self.files(disk, View::Cached), |_, _, _| differs = true);
        differs
    }

    fn files(&self, disk: &Disk, view: View) -> Files {
        let mut files = Files::new();
        for dir in &self.dirs {
            disk.watch_rule_files(dir, view, |name, content| drop(files.insert([dir, name].concat().into(), content)));
        }
        files
    }

    /// Shows the old and the new reading of each file that differs.
    fn compare(&self, old: &Files, new: &Files, mut show: impl FnMut(&Arc<str>, Option<&Reading>, Option<&Reading>)) {
        let removed = old.keys().filter(|file| !new.contains_key(*file));
        for file in removed.chain(new.keys()) {
            let identity = |files: &Files| files.get(file).map(|content| content.as_ref().map(Arc::as_ptr));
            if identity(old) != identity(new) {
                show(file, self.reading(old, file), self.reading(new, file));
            }
        }
    }

    fn reading<'a>(&self, files: &'a Files, file: &str) -> Option<&'a Reading> {
        let content = files.get(file)?.as_ref()?;
        Some(content.reading.get_or_init(|| read(&*self.evaluator, Path::new(file), &content.bytes)))
    }
}

fn only_in<'a>(this: Option<&'a Reading>, other: Option<&'a Reading>) -> impl Iterator<Item = Rule> + 'a {
    let [this, other] = [this, other].map(|reading| reading.map_or(&[][..], |reading| &reading.sorted));
    this.iter().filter(move |rule| other.binary_search(rule).is_err()).cloned()
}

fn read(evaluator: &dyn RuleEvaluator, path: &Path, bytes: &[u8]) -> Reading {
    let mut rules = Vec::new();
    let mut take = |file: RuleFile| {
        rules.extend(file.network_rules().iter().map(Rule::from).chain(file.prefix_rules().iter().map(Rule::from)));
    };
    let text = String::from_utf8_lossy(bytes);
    let mut health = if text.as_bytes() == bytes { Health::Sound } else { Health::Unreadable };
    match block_on(evaluator.evaluate(path, &text)) {
        Ok(file) => {
            // Some examples are checked only when files are put together.
            if text.contains("match") && Policy::new(vec![file.clone()]).is_err() {
                health = health.max(Health::Unparsable);
            }
            take(file);
        }
        Err(error) => {
            health = health.max(Health::Unparsable);
            // What stands above the damage may span lines, or be a program. Below it, each line is read alone.
            let above: usize =
                text.split_inclusive('\n').take(error.line().map_or(0, |line| line as usize - 1)).map(str::len).sum();
            let rest = match block_on(evaluator.evaluate(path, &text[..above])) {
                Ok(file) => {
                    take(file);
                    &text[above..]
                }
                Err(_) => &text,
            };
            let lines = rest.lines().map(|line| line.trim_matches(['\0', '\u{feff}']));
            lines.filter_map(|line| RuleFile::parse_literal(path, line).ok()).for_each(take);
        }
    }
    let mut sorted = rules.clone();
    sorted.sort();
    sorted.dedup();
    Reading { rules: rules.into(), sorted, health }
}
