//! The steps of a live run, taken again in the simulator. Where the two differ, our model is wrong or the target has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use permitsim_checker::Invariant;
use permitsim_checker::history::{CommitOutcome, Event, RequestEvent, SessionEvent, WorldEvent};
use serde::{Deserialize, Serialize};

use super::{LiveRun, LiveSetup, listed};
use crate::live::in_one_text;
use crate::scenario::{AtPath, Located, Script, Step};
use crate::simulator::run::{Detail, Record, Run, Setup, StoryItem};
use crate::simulator::world::Seeded;

/// How many orders of its races the simulator tries, for one that ends as the live run did.
const MOST_ORDERS: u64 = 200;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ModelDifference {
    pub(crate) message: String,
    /// The entry of docs/differences.md whose conditions the run has met.
    pub(crate) listed_as: Option<String>,
}

impl fmt::Display for ModelDifference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.listed_as.iter().try_for_each(|cause| write!(f, " (known: {cause})"))
    }
}

/// What became of each thing, in words that are the same for both kinds of run.
pub(super) type Fates = BTreeMap<Thing, String>;

/// In the order in which a difference can lead to the next.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Thing {
    /// The nth.
    Start(u32),
    /// With the place of its step among those taken.
    Request {
        step: usize,
        name: Arc<str>,
        part: Part,
    },
    Rules,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub(super) enum Part {
    #[strum(to_string = "the prompt for")]
    Prompt,
    #[strum(to_string = "the save for")]
    Save,
    #[strum(to_string = "the allow of")]
    Allow,
}

impl fmt::Display for Thing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Start(number) => write!(f, "start number {}", number + 1),
            Self::Request { name, part, .. } => write!(f, "{part} {name}"),
            Self::Rules => f.write_str("the text of the rules at the end"),
        }
    }
}

/// The live disk has its `rules` folder from the start.
pub(crate) fn for_the_simulator(script: &Script, steps: Vec<Located<Step>>) -> Script {
    let folder = Located::made(Step::Mkdir(AtPath { path: Some("rules".to_owned()) }));
    Script { steps: [vec![folder], steps].concat(), net: Default::default(), ..script.clone() }
}

/// Of the simulated run that is most like it. Returns also the invariants that this one breaks.
pub(super) fn differences(run: &LiveRun, script: &Script, setup: &LiveSetup) -> (Vec<ModelDifference>, Vec<Invariant>) {
    let taken = &run.record.transcript;
    if taken.is_empty() || run.record.failure.is_some() {
        return Default::default();
    }
    let steps: Vec<_> = taken.iter().flat_map(|step| step.members()).collect();
    let has_a_sandbox = setup.target.has_a_sandbox();
    let live = fates(&run.record, &steps, has_a_sandbox);
    let in_turn = for_the_simulator(script, steps.iter().copied().cloned().map(Located::made).collect());
    let racing = for_the_simulator(script, taken.clone());
    let orders = if steps.len() > taken.len() { MOST_ORDERS } else { 0 };
    let mut fewest: Option<(Vec<_>, _)> = None;
    for (script, seed) in [(&in_turn, 0)].into_iter().chain((0..orders).map(|seed| (&racing, seed))) {
        let (semantics, evaluator, heartbeat) =
            (setup.target.semantics(), setup.evaluator.clone(), setup.heartbeat.clone());
        let chooser = Box::new(Seeded::new(seed));
        let modelled = Run::script(script, Setup { semantics, evaluator, chooser, heartbeat, detail: Detail::Story });
        let found = compare(&live, &fates(&modelled, &steps, has_a_sandbox));
        let broken = modelled.violations.iter().map(|(invariant, ..)| *invariant).collect();
        if found.is_empty() {
            return (Vec::new(), broken);
        }
        fewest = fewest.filter(|(fewest, _)| fewest.len() <= found.len()).or(Some((found, broken)));
    }
    let (found, broken) = fewest.expect("there is at least one order");
    let listed_as = listed::cause(run, script, &steps, &live, &found[0].0);
    let difference = |(_, message)| ModelDifference { message, listed_as: listed_as.map(str::to_owned) };
    (found.into_iter().map(difference).collect(), broken)
}

fn compare(live: &Fates, modelled: &Fates) -> Vec<(Thing, String)> {
    let things: BTreeSet<_> = live.keys().chain(modelled.keys()).collect();
    let differing = things.into_iter().filter(|thing| live.get(*thing) != modelled.get(*thing));
    let describe = |thing: &Thing| {
        let [live, modelled] = [live, modelled].map(|fates| fates.get(thing).map_or("none", String::as_str));
        (thing.clone(), format!("{thing}: {live} live, but {modelled} in the model"))
    };
    differing.map(describe).collect()
}

fn fates(record: &Record, steps: &[&Step], has_a_sandbox: bool) -> Fates {
    let (mut fates, mut files) = (Fates::new(), BTreeMap::new());
    let places: BTreeMap<_, _> =
        (0..steps.len()).filter_map(|place| Some((&steps[place].new_request()?.value, place))).collect();
    let wind_down = record.story.iter().position(|item| matches!(item, StoryItem::WindDown)).unwrap_or(usize::MAX);
    for (place, item) in record.story.iter().enumerate() {
        let StoryItem::Event(entry) = item else { continue };
        match &entry.event {
            // Each side declines what is open in an order of its own.
            Event::Request(_, RequestEvent::Prompt { .. }) if place > wind_down => {}
            Event::Session(session, SessionEvent::Start { refused, .. }) => {
                fates.insert(Thing::Start(session.0), if *refused { "refused" } else { "done" }.to_owned());
            }
            Event::Request(request, event) => {
                let name = record.names.requests[*request].clone();
                let Some(((part, fate), &step)) = fate_of(event, has_a_sandbox).zip(places.get(&name)) else {
                    continue;
                };
                fates.insert(Thing::Request { step, name, part }, fate.to_owned());
            }
            Event::World(WorldEvent::File { path, content, .. }) => drop(files.insert(path, content)),
            _ => {}
        }
    }
    let rules = in_one_text(files.into_values().flatten().map(|file| file.bytes()));
    fates.insert(Thing::Rules, format!("{:?}", String::from_utf8_lossy(&rules)));
    fates
}

/// A refusal is only the lack of an allow, since an outsider cannot always tell it from the death of the requester.
fn fate_of(event: &RequestEvent, has_a_sandbox: bool) -> Option<(Part, &'static str)> {
    Some(match event {
        RequestEvent::Prompt { .. } => (Part::Prompt, "shown"),
        RequestEvent::Save { outcome: CommitOutcome::Committed, .. } => (Part::Save, "done"),
        RequestEvent::Verdict(verdict) if verdict.allowed => match verdict.sandboxed.filter(|_| has_a_sandbox) {
            Some(true) => (Part::Allow, "given in the sandbox"),
            Some(false) => (Part::Allow, "given outside the sandbox"),
            None => (Part::Allow, "given"),
        },
        _ => return None,
    })
}
