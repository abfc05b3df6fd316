//! Shrinking a story on the real program, and confirming what is left by running it again.
//!
//! A live run takes a second or so. So where our model has the same fault, the simulator's shrinker proposes the first
//! candidate. No candidate is accepted but from a live run.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use crate::helpers::Text;
use crate::replay::live::{LiveRun, LiveSetup, for_the_simulator};
use crate::replay::{Outcome, Replay};
use crate::scenario::{Located, Race, Scenario, Script, Step};
use crate::search::Failure;
use crate::search::findings::HEADING;
use crate::search::result::Confirmed;
use crate::search::shrink::{Shrinker, to_text, with_short_names};
use crate::search::totals::FailureKind;
use crate::simulator::run::{Record, StoryItem};

/// Of each kind of failure. A later one is used only if those before it do not show it again.
const EXAMPLES_KEPT: usize = 3;
/// How often the shrunk scenario is run again, each time with the next seed.
const CONFIRMATIONS: u64 = 3;

/// Whether our model has a failure too. One invariant can break for several faults, and a known one that is common would
/// else hide a new one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Novelty {
    Modelled,
    NewWithHosts,
    NewWithCommands,
}

/// The runs that had one kind of failure.
pub(super) struct FailedStories {
    runs: u64,
    /// The least seed, and what happened under it.
    first: (u64, String),
    /// The shortest, each up to where it fails. A live run cannot be had again from its seed.
    examples: Vec<(u64, Script)>,
}

#[derive(Default)]
pub(super) struct Failures(pub(super) BTreeMap<(FailureKind, Novelty), FailedStories>);

impl Failures {
    /// `taken` has the steps of the run.
    pub(super) fn add(&mut self, seed: u64, taken: &Script, run: &LiveRun) {
        for (kind, message) in failures_of(run) {
            let (script, first) = (up_to_failure(taken, &run.record, kind), (seed, message.clone()));
            let stories = self.0.entry((kind, novelty(kind, &script, run)));
            let stories = stories.or_insert(FailedStories { runs: 0, first: first.clone(), examples: Vec::new() });
            (stories.runs, stories.first) = (stories.runs + 1, first.min(stories.first.clone()));
            stories.examples.push((seed, script));
            // A race may not go the same way again.
            stories.examples.sort_by_key(|(seed, script)| (script.steps.iter().any(is_a_race), script.length(), *seed));
            stories.examples.truncate(EXAMPLES_KEPT);
        }
    }
}

/// The first of each kind.
fn failures_of(run: &LiveRun) -> BTreeMap<FailureKind, &String> {
    let violations = run.record.violations.iter().map(|(invariant, _, how)| (FailureKind::Violation(*invariant), how));
    violations.rev().chain(run.record.failure.iter().map(|how| (FailureKind::Aborted, how))).collect()
}

fn novelty(kind: FailureKind, script: &Script, run: &LiveRun) -> Novelty {
    let is_modelled = run.modelled_violations.iter().any(|invariant| FailureKind::Violation(*invariant) == kind);
    match script.steps.iter().flat_map(|step| step.members()).filter(|step| step.new_request().is_some()).last() {
        _ if is_modelled => Novelty::Modelled,
        Some(Step::Request(_)) => Novelty::NewWithHosts,
        _ => Novelty::NewWithCommands,
    }
}

fn is_a_race(step: &Located<Step>) -> bool {
    matches!(step.value, Step::Race(_))
}

/// The steps that the run had taken when it first failed in that way.
fn up_to_failure(script: &Script, record: &Record, kind: FailureKind) -> Script {
    let is_it = |item: &StoryItem| matches!(item, StoryItem::Violation(it) if FailureKind::Violation(record.violations[*it].0) == kind);
    let before = &record.story[..record.story.iter().position(is_it).unwrap_or(record.story.len())];
    // A step that could not be taken after all is told, and then told as skipped.
    let is_taken = |pair: &&[StoryItem]| matches!(pair, [StoryItem::Step { .. }, next] if !matches!(next, StoryItem::Skipped { .. }));
    let mut left =
        before.windows(2).filter(is_taken).count() + usize::from(matches!(before.last(), Some(StoryItem::Step { .. })));
    let is_needed = |step: &&Located<Step>| {
        let is_needed = left > 0;
        left = left.saturating_sub(step.members().count());
        is_needed
    };
    Script { steps: record.transcript.iter().take_while(is_needed).cloned().collect(), ..script.clone() }
}

pub(super) struct LiveShrinker<'a> {
    pub(super) kind: FailureKind,
    pub(super) novelty: Novelty,
    pub(super) setup: LiveSetup,
    /// After it, or after Ctrl-C, only the confirming runs are made.
    pub(super) deadline: Instant,
    pub(super) interrupt: &'a AtomicBool,
}

impl LiveShrinker<'_> {
    pub(super) fn failure(&self, FailedStories { runs, first: (seed, message), examples }: &FailedStories) -> Failure {
        let in_model = Some(self.novelty == Novelty::Modelled);
        let first = Failure { in_model, ..Failure::as_seen(message.clone(), *runs, *seed) };
        let mut failure = first.clone();
        for (seed, example) in examples {
            failure = self.confirm(self.shrink(example.clone(), *seed), Failure { seed: *seed, ..first.clone() });
            if failure.reproduces || self.is_out_of_time() {
                break;
            }
        }
        failure
    }

    fn is_out_of_time(&self) -> bool {
        Instant::now() >= self.deadline || self.interrupt.load(Ordering::Relaxed)
    }

    fn shrink(&self, mut best: Script, seed: u64) -> Script {
        let attempt = |candidate: Script, best: &mut Script| {
            let shrunk =
                self.run_if_failing(&candidate, seed).filter(|it| it.to_string().len() < best.to_string().len());
            shrunk.map(|shrunk| *best = shrunk).is_some()
        };
        let is_nearly_done = self.proposal_of_the_model(&best).is_some_and(|proposal| attempt(proposal, &mut best));
        if !is_nearly_done {
            let Script { format, semantics, steps, .. } = best.clone();
            let plain = Script { format, semantics, steps, ..Script::default() };
            if plain != best {
                attempt(plain, &mut best);
            }
        }
        let mut length = if is_nearly_done { 1 } else { best.steps.len() / 4 }.max(1);
        loop {
            let (mut end, mut has_shrunk) = (best.steps.len(), false);
            while end >= length {
                // The first start is needed by all that follows.
                let is_needed = length == 1 && matches!(best.steps[end - 1].value, Step::Start(_)) && end <= 2;
                has_shrunk |= !is_needed && attempt(without(&best, end - length..end), &mut best);
                end = (end - length).min(best.steps.len());
            }
            match (length, has_shrunk) {
                (1, false) => return best,
                _ => length = (length / 2).max(1),
            }
        }
    }

    fn proposal_of_the_model(&self, script: &Script) -> Option<Script> {
        let LiveSetup { target, evaluator, heartbeat } =
            Some(self.setup.clone()).filter(|_| self.novelty == Novelty::Modelled)?;
        let modelled = for_the_simulator(script, script.steps.clone());
        let mut shrunk = Shrinker {
            kind: self.kind,
            interrupt: Default::default(),
            author: crate::search::simplify::Author::Generator,
            semantics: target.semantics(),
            evaluator,
            heartbeat,
        }
        .shrink(modelled.clone());
        (shrunk != modelled).then_some(())?;
        shrunk.steps.retain(|step| *step != modelled.steps[0]);
        Some(shrunk)
    }

    /// The steps that the run took until it failed in the same way, if it did.
    fn run_if_failing(&self, candidate: &Script, seed: u64) -> Option<Script> {
        let script = Scenario::parse("", &candidate.to_string()).ok().filter(|_| !self.is_out_of_time())?.script;
        let run = self.setup.run_and_compare(&script, seed, None);
        let taken =
            failures_of(&run).contains_key(&self.kind).then(|| up_to_failure(&script, &run.record, self.kind))?;
        // A new fault must not shrink to a known one.
        Some(taken)
            .filter(|taken| self.novelty == Novelty::Modelled || novelty(self.kind, taken, &run) != Novelty::Modelled)
    }

    fn confirm(&self, script: Script, first: Failure) -> Failure {
        let (text, steps) = to_text(script);
        let text = with_short_names(&text);
        // With the heading, so that the replay's line numbers are those of the file.
        let Ok(scenario) = Scenario::parse("", &format!("{HEADING}\n{text}")) else { return first };
        let replay = Replay::new(&scenario).target(self.setup.target.clone()).evaluator(self.setup.evaluator.clone());
        let outcomes: Vec<_> = (0..CONFIRMATIONS).map(|seed| replay.clone().seed(seed).run()).collect();
        let showing: Vec<(&Outcome, String)> =
            outcomes.iter().filter_map(|it| Some((it, self.kind.shown_by(it)?))).collect();
        let (outcome, message) = showing.first().cloned().unwrap_or((&outcomes[0], first.message.clone()));
        Failure {
            text: Some(format!("{HEADING} {}\n{text}", Text(&message))),
            message,
            steps,
            reproduces: !showing.is_empty(),
            confirmed: Some(Confirmed { seen: showing.len() as u64, of: CONFIRMATIONS }),
            picture: Some(outcome.picture()),
            ..first
        }
    }
}

/// Without those steps, and without the later ones that name what those began.
fn without(script: &Script, removed: Range<usize>) -> Script {
    let (mut steps, mut gone) = (Vec::new(), BTreeSet::new());
    for (place, step) in script.steps.iter().enumerate() {
        let mut members = Vec::new();
        for member in step.members() {
            if removed.contains(&place) || member.request().or(member.call()).is_some_and(|name| gone.contains(name)) {
                gone.extend(if let Step::Call(call) = member { Some(&call.id) } else { member.new_request() });
            } else {
                members.push(Located::made(member.clone()));
            }
        }
        if members.len() > 1 {
            members = vec![Located::made(Step::Race(Race { steps: members, schedule: None }))];
        }
        steps.extend(members);
    }
    Script { steps, ..script.clone() }
}
