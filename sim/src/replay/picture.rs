//! A run as a picture: a lane for each request, the reviewer and the disk, and time running down.
//!
//! Result files hold the picture itself, since a build without the bug could not draw it again.

use std::collections::BTreeMap;
use std::ops::Range;

use permitsim_checker::history::{Actor, ClientEvent, ClientNo, Entry, Event, RequestEvent, RequestNo, WorldEvent};
use serde::{Deserialize, Serialize};

use super::timeline::{self, Row};
use crate::helpers::Text;
use crate::helpers::style::{BAD, FAINT, GOOD, NOTABLE, count};
use crate::replay::Outcome;
use crate::scenario::{Op, Step};
use crate::simulator::run::Record;

/// Of a longer run, the picture has the stretch that leads up to its first mark.
const MOST_EVENTS: usize = 2_000;
const EVENTS_AFTER_THE_MARK: usize = 200;
/// In characters.
const LONGEST_TEXT: usize = 600;

/// In the order in which they are drawn.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lane {
    /// Sessions, calls, the clock, and whatever else has no lane of its own.
    World,
    /// On turmoil, a network request has the lane of its client.
    Client(ClientNo),
    Request(RequestNo),
    Reviewer,
    Disk,
    Origins,
}

/// Where an event happens, and whom else it concerns.
pub(super) type Lanes = (Lane, Option<Lane>);

pub(super) fn lanes_of_step(step: &Step) -> Lanes {
    use Step::{Append, Fault, Hold, Lock, Mkdir, Remove, Symlink, Truncate, Unlock, Write};
    match step {
        Write(_) | Append(_) | Truncate(_) | Remove(_) | Mkdir(_) | Symlink(_) | Lock(_) | Unlock(_) => {
            (Lane::Disk, None)
        }
        Fault(fault) if fault.op != Op::Lookup => (Lane::Disk, None),
        Hold(hold) if hold.op != Op::Lookup => (Lane::Disk, None),
        _ => (Lane::World, None),
    }
}

pub(super) fn lanes_of_entry(entry: &Entry) -> Lanes {
    let actor = match entry.actor {
        Actor::Start(_) => Some(Lane::World),
        actor => actor.request().map(Lane::Request),
    };
    match &entry.event {
        Event::Request(
            request,
            RequestEvent::Prompt { .. }
            | RequestEvent::Answer(_)
            | RequestEvent::Withdraw { .. }
            | RequestEvent::LateAnswer,
        ) => (Lane::Reviewer, Some(Lane::Request(*request))),
        Event::Requested { request, .. } | Event::Request(request, _) => (Lane::Request(*request), None),
        Event::World(WorldEvent::Port { op: Op::Lookup, .. } | WorldEvent::Parked { op: Op::Lookup, .. }) => {
            (Lane::World, actor)
        }
        Event::World(WorldEvent::Port { .. } | WorldEvent::Parked { .. } | WorldEvent::Contended { .. }) => {
            (Lane::Disk, actor)
        }
        Event::World(WorldEvent::File { .. } | WorldEvent::PowerLoss { .. }) => (Lane::Disk, None),
        Event::Client(
            client,
            ClientEvent::Dialed { .. } | ClientEvent::Received { .. } | ClientEvent::OriginFails { .. },
        ) => (Lane::Origins, Some(Lane::Client(*client))),
        Event::Sent { client, .. } | Event::Client(client, _) => (Lane::Client(*client), None),
        _ => (Lane::World, None),
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Picture {
    pub(crate) lanes: Vec<Heading>,
    pub(crate) events: Vec<PictureEvent>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Heading {
    pub(crate) name: String,
    /// A request's lane runs from its first event to its last, and any other from top to bottom.
    pub(crate) is_request: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PictureEvent {
    /// Places in [`Picture::lanes`]: its own, and any other that it concerns. A remark across all has none.
    pub(crate) lanes: Vec<usize>,
    /// The scenario's line, where a step is taken.
    pub(crate) line: Option<usize>,
    pub(crate) who: String,
    pub(crate) text: String,
    pub(crate) tone: Tone,
}

impl PictureEvent {
    /// The lanes that the line between its two crosses, those included.
    pub(crate) fn arrow(&self) -> Option<Range<usize>> {
        if let [own, other] = self.lanes[..] { Some(own.min(other)..own.max(other) + 1) } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Tone {
    Plain,
    Faint,
    Good,
    Notable,
    /// The event that broke an invariant, or the remark that says so; or a mismatch.
    Marked,
}

impl Picture {
    pub(crate) fn of(outcome: &Outcome, record: &Record) -> Self {
        let rows = timeline::rows(outcome, record);
        let mark = rows.iter().position(|row| matches!(row, Row::Marked(..))).unwrap_or(0);
        let end = (mark + EVENTS_AFTER_THE_MARK).max(MOST_EVENTS).min(rows.len());
        let shown = end.saturating_sub(MOST_EVENTS)..end;

        let clients: BTreeMap<_, _> = record.names.clients.iter().zip((0..).map(ClientNo)).collect();
        let merged = |lane| match lane {
            Lane::Request(request) => clients.get(&record.names.requests[request]).copied().map_or(lane, Lane::Client),
            _ => lane,
        };
        let lanes_of = |row: &Row| match row {
            Row::Told { lanes: (own, other), .. } => [Some(*own), *other].into_iter().flatten().map(merged).collect(),
            Row::Marked(..) | Row::Remark(_) => Vec::new(),
        };
        let used = rows[shown.clone()].iter().flat_map(lanes_of).chain([Lane::World, Lane::Reviewer, Lane::Disk]);
        let mut places: BTreeMap<_, _> = used.map(|lane| (lane, 0)).collect();
        places.values_mut().enumerate().for_each(|(place, slot)| *slot = place);
        let heading = |lane: &Lane| {
            let name = match lane {
                Lane::World => "sessions",
                Lane::Client(client) => &record.names.clients[*client],
                Lane::Request(request) => &record.names.requests[*request],
                Lane::Reviewer => "reviewer",
                Lane::Disk => "disk",
                Lane::Origins => "origins",
            };
            Heading { name: name.to_owned(), is_request: matches!(lane, Lane::Client(_) | Lane::Request(_)) }
        };

        let event = |row: &Row| {
            let (line, who, text, tone) = match row {
                Row::Told { line, sentence, violates, .. } => {
                    let tones =
                        [(FAINT, Tone::Faint), (GOOD, Tone::Good), (NOTABLE, Tone::Notable), (BAD, Tone::Marked)];
                    let usual =
                        tones.iter().find(|(style, _)| *style == sentence.style).map_or(Tone::Plain, |(_, tone)| *tone);
                    (*line, &*sentence.who, &*sentence.text, if *violates { Tone::Marked } else { usual })
                }
                Row::Marked(_, text) => (None, "", &**text, Tone::Marked),
                Row::Remark(text) => (None, "", &**text, Tone::Notable),
            };
            let (who, text) = (Text(who).to_string(), Text::brief(text, LONGEST_TEXT).to_string());
            PictureEvent { lanes: lanes_of(row).iter().map(|lane| places[lane]).collect(), line, who, text, tone }
        };
        let gap = |length: usize| {
            let text =
                format!("{} left out; the timeline of `permitsim replay` has them all", count(length as u64, "event"));
            (length > 0).then(|| PictureEvent {
                lanes: Vec::new(),
                line: None,
                who: String::new(),
                text,
                tone: Tone::Faint,
            })
        };
        let events = gap(shown.start).into_iter().chain(rows[shown].iter().map(event)).chain(gap(rows.len() - end));
        Self { events: events.collect(), lanes: places.keys().map(heading).collect() }
    }

    /// For each lane, the events beside which its line is drawn.
    pub(crate) fn lifelines(&self) -> Vec<Range<usize>> {
        let whole = |lane: &Heading| (!lane.is_request).then_some(0..self.events.len());
        let mut spans: Vec<_> = self.lanes.iter().map(whole).collect();
        for (place, event) in self.events.iter().enumerate() {
            for lane in &event.lanes {
                let span = spans[*lane].get_or_insert(place..place);
                span.end = span.end.max(place + 1);
            }
        }
        spans.into_iter().map(Option::unwrap_or_default).collect()
    }

    /// Whether every event is in a lane that there is. One from a file may not be.
    pub(crate) fn is_whole(&self) -> bool {
        self.events.iter().flat_map(|event| &event.lanes).all(|lane| *lane < self.lanes.len())
    }
}
