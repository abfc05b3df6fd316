//! What became of each request in a story as it was, and with a change to its steps, side by side.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};
use std::sync::Arc;

use permitsim_checker::Invariant;
use permitsim_checker::history::{CommitOutcome, Event, RequestEvent, SessionEvent};
use serde::Serialize;

use crate::helpers::Text;
use crate::helpers::style::{FAINT, NOTABLE};
use crate::scenario::{Scenario, Script, Step, names};
use crate::simulator::run::{Record, StoryItem};

/// In bytes.
const WIDEST_SUBJECT: usize = 44;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Comparison {
    /// In words.
    changes: Vec<String>,
    requests: Vec<Fates>,
    violations_before: BTreeSet<String>,
    violations_after: BTreeSet<String>,
    /// Whether the story is a recording, and our engine agrees with it.
    is_recorded: bool,
    #[serde(skip)]
    baseline: Baseline,
}

/// Where the story without the change comes from. Displays as the heading of its column.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Baseline {
    /// It was run where the changed story was: in the simulator, or live.
    #[strum(to_string = "as written")]
    AsWritten,
    Recorded,
    /// Only the changed story could be run live.
    Modelled,
}

/// How one of the two runs went.
pub(super) struct Ending {
    pub(super) story: Arc<Record>,
    pub(super) violated: Vec<Invariant>,
}

#[derive(Clone, Debug, Serialize)]
struct Fates {
    id: Arc<str>,
    subject: String,
    before: String,
    after: String,
    /// Whether recorded lines show the verdict of `before`.
    is_observed: bool,
}

impl Comparison {
    /// `None` if the scenario has no changes.
    pub(super) fn of(scenario: &Scenario, baseline: Baseline, before: &Ending, after: &Ending) -> Option<Self> {
        let changed = scenario.changed.as_ref()?;
        let original = &changed.original.script;
        let is_recorded = baseline == Baseline::Recorded;
        let cited =
            original.steps.iter().filter_map(|step| if let Step::Expect(it) = &step.value { Some(it) } else { None });
        let observed: BTreeSet<_> = cited
            .filter(|it| is_recorded && !it.seen.is_empty())
            .flat_map(|it| names(&it.allowed).iter().chain(names(&it.denied)))
            .collect();
        let (old, new, mut listed) = (fates(&before.story), fates(&after.story), BTreeSet::new());
        let made = steps(&scenario.script).chain(steps(original)).filter_map(|step| Some((step.new_request()?, step)));
        let requests = made.filter(|(id, _)| listed.insert(*id)).map(|(id, step)| {
            let [before, after] =
                [&old, &new].map(|fates| fates.get(&id.value).map_or("not made".to_owned(), |parts| parts.join(", ")));
            Fates { id: id.value.clone(), subject: subject(step), before, after, is_observed: observed.contains(id) }
        });
        let [violations_before, violations_after] =
            [before, after].map(|ending| ending.violated.iter().map(ToString::to_string).collect());
        let changes = changed.changes.iter().map(ToString::to_string).collect();
        Some(Self { changes, requests: requests.collect(), violations_before, violations_after, is_recorded, baseline })
    }

    pub(super) fn write(&self, out: &mut String) -> fmt::Result {
        self.changes.iter().try_for_each(|change| writeln!(out, "what if {}", Text(change)))?;
        let mut rows = vec![(false, [String::new(), self.baseline.to_string(), "with the change".to_owned()])];
        for Fates { id, subject, before, after, is_observed } in &self.requests {
            let source = if self.is_recorded && !is_observed && before != "not made" { " (modelled)" } else { "" };
            let start = &subject[..subject.floor_char_boundary(WIDEST_SUBJECT)];
            let request = format!("{} {}{}", Text(id), Text(start), if start == subject { "" } else { "..." });
            rows.push((before != after, [request, format!("{before}{source}"), after.clone()]));
        }
        for invariant in self.violations_before.union(&self.violations_after) {
            let [before, after] = [&self.violations_before, &self.violations_after]
                .map(|all| if all.contains(invariant) { "violated" } else { "holds" });
            rows.push((before != after, [invariant.as_str(), before, after].map(str::to_owned)));
        }
        let [first, second] =
            [0, 1].map(|column| rows.iter().map(|(_, row)| row[column].chars().count()).max().unwrap_or(0));
        for (differs, [what, before, after]) in &rows {
            let (style, mark) = if *differs { (NOTABLE, '*') } else { (FAINT, ' ') };
            writeln!(out, "{style}{mark} {what:first$}  {before:second$}  {after}{style:#}")?;
        }
        writeln!(out)
    }
}

fn steps(script: &Script) -> impl Iterator<Item = &Step> {
    script.steps.iter().flat_map(|step| step.members())
}

fn subject(step: &Step) -> String {
    match step {
        Step::Request(it) => format!("{}://{}:{}", it.protocol().label(), String::from(it.host.clone()), it.port()),
        Step::Command(it) => {
            it.run.clone().unwrap_or_else(|| it.argv.iter().flatten().cloned().collect::<Vec<_>>().join(" "))
        }
        Step::SandboxDenial(it) => format!("retry of {}", it.of),
        Step::Patch(it) => {
            format!("patch of {}", it.paths.first().map(|path| path.display().to_string()).unwrap_or_default())
        }
        _ => String::new(),
    }
}

/// What the wind-down does to a request is no part of the story.
fn fates(record: &Record) -> BTreeMap<Arc<str>, Vec<&'static str>> {
    const WAITING: &str = "left waiting";
    let (mut fates, mut sessions) = (BTreeMap::<Arc<str>, Vec<_>>::new(), BTreeMap::new());
    for item in record.story.iter().take_while(|item| !matches!(item, StoryItem::WindDown)) {
        let StoryItem::Event(entry) = item else { continue };
        let (request, event) = match &entry.event {
            Event::Requested { request, session, .. } => {
                sessions.insert(record.names.requests[*request].clone(), *session);
                (request, None)
            }
            Event::Session(crashed, SessionEvent::Crash) => {
                let own = fates.iter_mut().filter(|(id, _)| sessions.get(*id) == Some(crashed));
                own.filter_map(|(_, parts)| parts.last_mut())
                    .filter(|last| **last == WAITING)
                    .for_each(|last| *last = "lost in a crash");
                continue;
            }
            Event::Request(request, event) => (request, Some(event)),
            _ => continue,
        };
        let parts = fates.entry(record.names.requests[*request].clone()).or_insert(vec![WAITING]);
        let (word, is_final) = match event {
            Some(RequestEvent::Prompt { .. }) => ("asked", false),
            Some(RequestEvent::Save { outcome: CommitOutcome::Committed, .. }) => ("saved", false),
            Some(RequestEvent::Save { .. }) => ("save failed", false),
            Some(RequestEvent::Verdict(verdict)) => (if verdict.allowed { "allowed" } else { "denied" }, true),
            Some(RequestEvent::Drop { .. }) => ("gone", true),
            _ => continue,
        };
        match parts.last_mut() {
            Some(last) if is_final && *last == WAITING => *last = word,
            _ if is_final => {}
            _ => parts.insert(parts.len() - 1, word),
        }
    }
    fates
}
