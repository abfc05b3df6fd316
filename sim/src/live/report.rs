//! What the rig is told, and what it reports. Both cross a pipe, as JSON.

use std::net::IpAddr;

use permitsim_checker::history::{CallEvent, Cause, RequestEvent, SessionEvent, WorldEvent};
use serde::{Deserialize, Serialize};

use super::Program;
use crate::scenario::{Located, Script, Step};

#[derive(Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) program: Program,
    /// As a file has it.
    pub(crate) scenario: String,
    /// For the delays within a race, and for what survives a power loss.
    pub(crate) seed: u64,
    /// In a "what if?", the requests whose prompts no step foresees. They are declined.
    pub(crate) unforeseen: Option<Vec<String>>,
    /// Whether the report is to end with the files of the target's home.
    pub(crate) keeps_home: bool,
}

/// Steps go by their place in [`numbered_steps`]. Sessions, calls and requests are numbered as they first appear.
#[derive(Serialize, Deserialize)]
pub(crate) enum Seen {
    /// What the target says that it is.
    Version(String),

    /// A step is taken, or a race begins.
    Step(usize),
    Untaken {
        step: usize,
        why: String,
    },
    RaceOver,
    /// The rig itself declines a prompt that no step foresees.
    Declined(usize),
    WindDown,

    Loading {
        name: String,
    },
    Session(usize, SessionEvent),
    CallBegan {
        name: String,
        session: usize,
    },
    Call(usize, CallEvent),
    Requested {
        step: usize,
        session: usize,
        call: Option<usize>,
        addresses: Option<Vec<IpAddr>>,
    },
    Request(usize, RequestEvent),
    /// A request waits, with no prompt of its own, while its session is stuck in a save.
    Stalled(usize),
    World(Caller, WorldEvent),
    /// All the rule files, one after another.
    Rules(Vec<u8>, Cause),
    /// The same, as a power loss would leave them.
    DurableRules(Vec<u8>),

    Mismatch {
        step: usize,
        what: String,
    },
    NotChecked {
        step: usize,
        what: String,
    },
    Warning {
        step: usize,
        what: String,
    },
    /// The step cannot be done live, so the story ends before it.
    Skipped {
        step: usize,
        why: String,
    },
    /// A file that the run has left, by its path from the home, in Base64.
    HomeFile(String, String),
    /// The target has died, or says what the rig does not understand.
    Failure(String),
}

/// For whom a call to the disk was made.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Caller {
    Nobody,
    Start(usize),
    Request(usize),
}

/// Rule files in their load order, as the one text that a history from outside has.
pub(crate) fn in_one_text<'a>(files: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut text = Vec::new();
    for file in files.filter(|file| !file.is_empty()) {
        text.extend(text.last().is_some_and(|last| *last != b'\n').then_some(b'\n'));
        text.extend(file);
    }
    text
}

/// Every step, with each race followed by its members.
pub(crate) fn numbered_steps(script: &Script) -> Vec<&Located<Step>> {
    fn with_members(step: &Located<Step>) -> impl Iterator<Item = &Located<Step>> {
        let members = if let Step::Race(race) = &step.value { &race.steps[..] } else { &[] };
        std::iter::once(step).chain(members)
    }
    script.steps.iter().flat_map(with_members).collect()
}
