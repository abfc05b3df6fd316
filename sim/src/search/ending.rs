//! How a run ends, for telling runs apart: every verdict and result, the rule files, and what went wrong.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use permitsim_checker::history::{CallEvent, Entry, Event, RequestEvent, RuleFile, SessionEvent, WorldEvent};

use crate::helpers::hash;
use crate::simulator::run::Record;

#[derive(Default)]
pub(super) struct Ending {
    /// A sum of hashes, so that their order does not count.
    results: u64,
    files: BTreeMap<Arc<str>, Option<Arc<RuleFile>>>,
}

impl Ending {
    pub(super) fn see(&mut self, entry: &Entry) {
        let result = match &entry.event {
            Event::Request(request, RequestEvent::Verdict(it)) => hash((0, request, it.allowed, it.sandboxed, it.why)),
            Event::Request(request, RequestEvent::Save { outcome, .. }) => hash((1, request, outcome)),
            Event::Request(request, RequestEvent::Prompt { by, .. }) => hash((2, request, by)),
            Event::Call(call, CallEvent::Finish { rejection, host }) => hash((3, call, rejection.is_some(), host)),
            Event::Session(session, SessionEvent::Start { refused, .. }) => hash((4, session, refused)),
            Event::World(WorldEvent::File { path, content, .. }) => {
                self.files.insert(path.clone(), content.clone());
                return;
            }
            _ => return,
        };
        self.results = self.results.wrapping_add(result);
    }

    pub(super) fn hash_with(&self, record: &Record) -> u64 {
        let files: Vec<_> = self.files.iter().filter(|(_, content)| content.is_some()).collect();
        let broken: BTreeSet<_> = record.violations.iter().map(|(invariant, ..)| invariant).collect();
        let excused: BTreeSet<_> = record.excuses.iter().map(|(_, it)| hash((it.invariant, it.cause as u8))).collect();
        let unmet = (record.mismatches.is_empty(), record.differences.is_empty(), record.failure.is_none());
        hash((self.results, files, broken, excused, unmet))
    }
}
