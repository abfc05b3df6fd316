//! What happened, in the order in which it did. It stops growing when its story could outgrow a scenario.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use permitsim_engine::network::{Generation, NetworkRequest};
use permitsim_engine::review::Answer;
use permitsim_engine::rules::CommitOutcome;
use permitsim_engine::{Ending, Event, RequestId};

use super::files::{Save, SaveTracker};
use crate::scenario::MAX_STEPS;

/// The most steps that each can come to, with the faults, holds and expectations that go with it.
const REQUEST_STEPS: usize = 3;
const ANSWER_STEPS: usize = 1;
const COMMIT_STEPS: usize = 8;

/// A request, by its place in [`Journal::requests`].
pub(super) type RequestIndex = usize;
/// A place in [`Journal::entries`].
pub(super) type EntryIndex = usize;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Entry {
    Arrived(RequestIndex),
    Answered(RequestIndex),
    /// Its commit made its first call to the disk.
    SaveBegan(RequestIndex),
    CommitOver(RequestIndex),
    Left(RequestIndex),
}

pub(super) struct Request {
    pub(super) target: NetworkRequest,
    /// Of the approval that it opened or joined.
    pub(super) owner: Option<RequestIndex>,
    pub(super) answer: Option<Answer>,
    pub(super) commit: Option<Box<Commit>>,
    pub(super) left: Option<(EntryIndex, Ending)>,
}

#[derive(Default)]
pub(super) struct Commit {
    pub(super) save_began: Option<EntryIndex>,
    pub(super) save: Option<(Save, CommitOutcome)>,
    pub(super) over: Option<EntryIndex>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub(super) enum Gap {
    #[strum(to_string = "the recording stops early, because a scenario's steps are limited")]
    Full,
    #[strum(to_string = "calls are not recorded, so a request that had one may replay differently")]
    Calls,
}

#[derive(Default)]
pub(super) struct Journal {
    /// The rule files, as the session read them at its start.
    pub(super) loaded: Vec<(PathBuf, Vec<u8>)>,
    pub(super) entries: Vec<Entry>,
    pub(super) requests: Vec<Request>,
    pub(super) gaps: BTreeSet<Gap>,
    pub(super) tracker: SaveTracker,
    held: BTreeMap<RequestId, RequestIndex>,
    owners: BTreeMap<Generation, RequestIndex>,
    /// The request of the latest answer, if it is one of ours.
    answered: Option<RequestIndex>,
    /// The owners of the commits that are not over. Commits take their lock in this order.
    commits: VecDeque<RequestIndex>,
    steps: usize,
}

impl Journal {
    pub(super) fn hear(&mut self, event: &Event) {
        if self.gaps.contains(&Gap::Full) {
            return;
        }
        match event {
            Event::Arrived { request, target, .. } if self.afford(REQUEST_STEPS) => self.arrived(*request, target),
            Event::Owner { request, generation, .. } | Event::Waiter { request, generation, .. } => {
                if let Some(&who) = self.held.get(request) {
                    self.requests[who].owner = Some(*self.owners.entry(*generation).or_insert(who));
                }
            }
            Event::Reviewed { request, answer, .. } => {
                let saves = matches!(answer, Answer::SaveHost(..) | Answer::SavePrefix(_));
                let steps = ANSWER_STEPS + if saves { COMMIT_STEPS } else { 0 };
                self.answered = self.held.get(request).copied().filter(|_| self.afford(steps));
                if let Some(who) = self.answered {
                    self.requests[who].answer = Some(answer.clone());
                    self.add(Entry::Answered(who));
                }
            }
            Event::CommitEnded { outcome, .. } => {
                if let Some(&who) = self.commits.front() {
                    self.commit_of(who).save = Some((self.tracker.finish(*outcome), *outcome));
                }
            }
            Event::Left { request, ending, .. } => {
                if let Some(who) = self.held.remove(request) {
                    self.requests[who].left = self.add(Entry::Left(who)).map(|when| (when, ending.clone()));
                }
            }
            _ => {}
        }
    }

    fn arrived(&mut self, id: RequestId, target: &NetworkRequest) {
        const METHODS: [&str; 8] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE"];
        let mut target = target.clone();
        // A client can put any text there.
        target.method = target.method.map(|method| if METHODS.contains(&&*method) { method } else { "OTHER".into() });
        self.gaps.extend(target.call.map(|_| Gap::Calls));
        let who = self.requests.len();
        self.requests.push(Request { target, owner: None, answer: None, commit: None, left: None });
        self.held.insert(id, who);
        self.add(Entry::Arrived(who));
    }

    pub(super) fn load(&mut self, path: &Path, bytes: &[u8]) {
        if self.entries.is_empty() && self.afford(1) {
            self.loaded.push((path.to_owned(), bytes.to_vec()));
        }
    }

    /// Says whose it is: the engine starts a commit straight after its answer.
    pub(super) fn commit_began(&mut self) -> Option<RequestIndex> {
        let who = self.answered.take()?;
        self.requests[who].commit = Some(Box::default());
        self.commits.push_back(who);
        Some(who)
    }

    pub(super) fn save_began(&mut self) {
        self.tracker.begin();
        if let Some(&who) = self.commits.front() {
            self.commit_of(who).save_began = self.add(Entry::SaveBegan(who));
        }
    }

    pub(super) fn commit_over(&mut self, who: RequestIndex) {
        self.commits.remove(self.commits.iter().position(|open| *open == who).unwrap_or(usize::MAX));
        self.commit_of(who).over = self.add(Entry::CommitOver(who));
    }

    fn commit_of(&mut self, who: RequestIndex) -> &mut Commit {
        self.requests[who].commit.get_or_insert_default()
    }

    fn add(&mut self, entry: Entry) -> Option<EntryIndex> {
        (!self.gaps.contains(&Gap::Full)).then(|| {
            self.entries.push(entry);
            self.entries.len() - 1
        })
    }

    fn afford(&mut self, steps: usize) -> bool {
        /// The start and the last expectation.
        const ALWAYS: usize = 2;
        self.steps += steps;
        if self.steps + ALWAYS > MAX_STEPS {
            self.gaps.insert(Gap::Full);
        }
        !self.gaps.contains(&Gap::Full)
    }
}
