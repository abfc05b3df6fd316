//! Shrinking a scenario while the same thing goes wrong in it.
//!
//! Every candidate is run and written down again from its run. That drops the steps which a removal has orphaned, turns
//! a race that needs no schedule into plain steps, and keeps every choice recorded by name.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use permitsim_engine::ports::RuleEvaluator;
use permitsim_engine::semantics::Semantics;
use toml::Value;

use super::simplify::{Author, simpler};
use super::totals::FailureKind;
use crate::helpers::watchdog::Heartbeat;
use crate::scenario::{Located, Scenario, Script, Start, Step, inline};
use crate::simulator::run::{Detail, Record, Run, Setup};
use crate::simulator::world::Seeded;

/// Far more than a generated workload needs.
const MOST_RUNS: u32 = 20_000;
const TIME_ONCE_INTERRUPTED: Duration = Duration::from_millis(200);

pub(super) struct Shrinker {
    pub(super) kind: FailureKind,
    pub(super) author: Author,
    pub(super) semantics: Semantics,
    pub(super) evaluator: Arc<dyn RuleEvaluator>,
    pub(super) heartbeat: Arc<Heartbeat>,
    /// Once this is raised, what has been reached within a short time must do.
    pub(super) interrupt: Arc<AtomicBool>,
}

/// The best script so far.
struct Shrinking<'a> {
    shrinker: &'a Shrinker,
    script: Script,
    /// Mismatches, steps and characters.
    size: (usize, usize, usize),
    runs: u32,
    began: Instant,
}

impl Shrinker {
    pub(super) fn shrink(&self, script: Script) -> Script {
        let mut best = Shrinking {
            shrinker: self,
            script: script.clone(),
            size: (usize::MAX, 0, 0),
            runs: 0,
            began: Instant::now(),
        };
        best.attempt(&script);
        // An expectation that was not met says little without the story around it.
        while self.kind != FailureKind::Mismatch && (best.remove_steps() | best.loosen_races() | best.simplify()) {}
        best.script
    }

    /// The run of the script, if it fails in the same way.
    fn run_if_failing(&self, script: &Script, detail: Detail) -> Option<Record> {
        let (evaluator, chooser, heartbeat) =
            (self.evaluator.clone(), Box::new(Seeded::new(0)), self.heartbeat.clone());
        let record = Run::script(script, Setup { semantics: self.semantics, evaluator, chooser, heartbeat, detail });
        let is_there = match self.kind {
            FailureKind::Violation(invariant) => record.violations.iter().any(|(broken, ..)| *broken == invariant),
            FailureKind::Mismatch => !record.mismatches.is_empty(),
            FailureKind::Aborted | FailureKind::Hung | FailureKind::NotDeterministic => record.failure.is_some(),
        };
        is_there.then_some(record)
    }
}

impl Shrinking<'_> {
    fn is_over(&self) -> bool {
        self.runs > MOST_RUNS
            || self.shrinker.interrupt.load(Ordering::Relaxed) && self.began.elapsed() > TIME_ONCE_INTERRUPTED
    }

    /// Says whether the candidate is the new best.
    fn attempt(&mut self, candidate: &Script) -> bool {
        self.runs += 1;
        let record = if self.is_over() { None } else { self.shrinker.run_if_failing(candidate, Detail::Story) };
        let Some(Record { transcript: steps, .. }) = record else { return false };
        let script = Script { steps, ..candidate.clone() };
        let Some(again) = self.shrinker.run_if_failing(&script, Detail::Findings) else { return false };
        let text = script.to_string();
        let size = (again.mismatches.len(), script.length(), text.len());
        let is_better = size < self.size && Scenario::parse("", &text).is_ok();
        if is_better {
            (self.script, self.size) = (script, size);
        }
        is_better
    }

    fn attempt_steps(&mut self, change: impl FnOnce(&mut Vec<Located<Step>>)) -> bool {
        if self.is_over() {
            return false;
        }
        let mut candidate = self.script.clone();
        change(&mut candidate.steps);
        self.attempt(&candidate)
    }

    /// Runs of steps, from half of them down to one, and from the end.
    fn remove_steps(&mut self) -> bool {
        let (mut progress, mut length) = (false, self.script.steps.len());
        while length > 1 {
            length = if length > 4 { length / 2 } else { length - 1 };
            let mut end = self.script.steps.len();
            while end >= length {
                progress |= self.attempt_steps(|steps| drop(steps.drain(end - length..end)));
                end = (end - if length > 3 { length } else { 1 }).min(self.script.steps.len());
            }
        }
        progress
    }

    /// Takes one member out of a race: away, to before it, or to after it.
    fn loosen_races(&mut self) -> bool {
        let races = self.script.steps.iter().enumerate().filter(|(_, step)| matches!(step.value, Step::Race(_)));
        let members = races.flat_map(|(place, race)| (0..race.members().count()).map(move |member| (place, member)));
        let edits: Vec<_> = members.flat_map(|at| [None, Some(at.0), Some(at.0 + 1)].map(|to| (at, to))).collect();
        edits.into_iter().any(|((place, member), to)| {
            self.attempt_steps(|steps| {
                let Step::Race(race) = &mut steps[place].value else { unreachable!("it was one a moment ago") };
                let step = race.steps.remove(member);
                to.into_iter().for_each(|to| steps.insert(to, step.clone()));
            })
        })
    }

    /// Works on the scenario as plain TOML, so that it needs to know no step.
    fn simplify(&mut self) -> bool {
        let (mut progress, mut next) = (false, 0);
        while !self.is_over() {
            let document = Value::Table(self.script.to_string().parse().expect("a script prints as TOML"));
            let candidates = simpler(&document, self.shrinker.author).into_iter().enumerate().skip(next);
            let (semantics, net) = (self.shrinker.semantics, self.script.net);
            let mut scripts = candidates.filter_map(|(place, candidate)| {
                let lines = candidate.as_table()?.iter().map(|(key, value)| format!("{key} = {}\n", inline(value)));
                let scenario = Scenario::parse("", &lines.collect::<String>()).ok()?;
                (scenario.semantics == semantics && scenario.script.semantics.is_some() && scenario.script.net == net)
                    .then_some((place, scenario.script))
            });
            match scripts.find(|(_, script)| self.attempt(script)) {
                Some((place, _)) => (progress, next) = (true, place),
                None => break,
            }
        }
        progress
    }
}

/// The script as a person would have written it: with no `start` that goes without saying. Returns its text, and
/// how many steps that has.
pub(super) fn to_text(mut script: Script) -> (String, usize) {
    if let Some(first) = script.steps.iter().position(|step| step.value == Step::Start(Start::default())) {
        let mut shorter = script.clone();
        shorter.steps.remove(first);
        if Scenario::parse("", &shorter.to_string()).is_ok_and(|read| *read.script == script) {
            script = shorter;
        }
    }
    (script.to_string(), script.length())
}

/// Renames the generator's `request17` and `call4` to `a` and `c1`. In a person's scenario, those could be taken.
pub(super) fn with_short_names(text: &str) -> String {
    let mut renamed = String::new();
    let (mut requests, mut calls) = (BTreeMap::new(), BTreeMap::new());
    for piece in text.split_inclusive(|c: char| !c.is_ascii_alphanumeric()) {
        let word = piece.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
        let is = |kind| word.strip_prefix(kind).is_some_and(|number: &str| number.parse::<u32>().is_ok());
        let (next_request, next_call) = (requests.len() as u32, calls.len() + 1);
        renamed += match char::from_u32('a' as u32 + next_request).filter(char::is_ascii_lowercase) {
            letter if is("request") => requests.entry(word).or_insert(letter.map_or(word.to_owned(), String::from)),
            _ if is("call") => calls.entry(word).or_insert(format!("c{next_call}")),
            _ => word,
        };
        renamed += &piece[word.len()..];
    }
    renamed
}
