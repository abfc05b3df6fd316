//! How each save went. The target says only that one has failed, so the rest comes from the disk.
//!
//! A save lasts from a session's opening of a file for writing until it has none open. It has failed if one of its calls
//! did, or if the target warns of it. Otherwise the target has let the user believe that the rule is saved, and the
//! checker holds it to that.

use permitsim_checker::history::{Answer, Cause, CommitOutcome, PortResult, RequestEvent, WorldEvent};
use permitsim_checker::read::{Health, Rule, read_rules};

use super::Driver;
use super::sessions::Phase;
use crate::live::rig::disk::DiskNews;
use crate::live::{Caller, Seen};

/// Those of one session.
#[derive(Default)]
pub(super) struct Saves {
    /// In the order of their answers.
    expected: Vec<Save>,
    /// What the save in hand has tried to write, and whether one of its calls has failed.
    offered: Vec<u8>,
    has_erred: bool,
    /// The warnings that no failure on the disk accounts for. Below 0, some are still to come.
    spare_warnings: i32,
}

struct Save {
    request: usize,
    rule: Rule,
    /// It counts only if a save follows.
    late_answer: Option<Answer>,
    /// It has been to the disk, met no error, and left no rule.
    was_attempted: bool,
    /// Somebody else has edited the rules since its answer.
    was_disturbed: bool,
}

impl Saves {
    pub(super) fn expect(&mut self, request: usize, rule: Rule, late_answer: Option<Answer>) {
        self.expected.push(Save { request, rule, late_answer, was_attempted: false, was_disturbed: false });
    }

    pub(super) fn note_warning(&mut self) {
        self.spare_warnings += 1;
    }

    pub(super) fn note_edit(&mut self) {
        self.expected.iter_mut().for_each(|save| save.was_disturbed = true);
    }

    /// The place of the one that is at the disk: the one whose line is being written, or else the next in turn.
    fn in_hand(&self) -> Option<usize> {
        let written = read_rules(&self.offered).rules.pop();
        let unlikelihood = |save: &Save| (Some(&save.rule) != written.as_ref(), save.late_answer.is_some());
        (0..self.expected.len()).min_by_key(|place| unlikelihood(&self.expected[*place]))
    }
}

impl Driver<'_> {
    /// Lets the parked calls go on that can, and notes what has happened on the disk.
    pub(super) fn follow_disk(&mut self) {
        self.disk.resume();
        for (number, news) in std::mem::take(&mut self.disk.news) {
            let session = &mut self.sessions[number];
            match news {
                DiskNews::Event(event) if session.phase == Phase::Loading => {
                    self.seen.push(Seen::World(Caller::Start(number), event));
                }
                DiskNews::Event(event) => {
                    let saves = &mut session.saves;
                    if let WorldEvent::Port { op, result, .. } = event {
                        saves.has_erred |= result.fails_a_commit(op) && result != PortResult::Failed(libc::EINTR);
                    }
                    let caller =
                        saves.in_hand().map_or(Caller::Nobody, |it| Caller::Request(saves.expected[it].request));
                    self.seen.push(Seen::World(caller, event));
                }
                DiskNews::Offered(bytes) => session.saves.offered.extend(bytes),
                DiskNews::StoppedWriting => self.judge_save(number),
                DiskNews::Unsupported(what) => self.skip(what.to_owned()),
            }
        }
        self.show_what_is_durable();
    }

    fn judge_save(&mut self, session: usize) {
        let saves = &mut self.sessions[session].saves;
        let place = saves.in_hand();
        let (offered, has_erred) = (std::mem::take(&mut saves.offered), std::mem::take(&mut saves.has_erred));
        let Some(place) = place else {
            return if !offered.is_empty() {
                self.show_rules(Cause::Engine);
            };
        };
        let file = self.disk.disk.content(&self.disk.disk.locate(None)).map(|content| read_rules(&content.bytes));
        let save = &mut saves.expected[place];
        let is_there = file.is_ok_and(|file| file.health != Health::Unreadable && file.rules.contains(&save.rule));
        let line = String::from_utf8_lossy(&offered).lines().next_back().map(str::to_owned);
        let is_another = |line: &String| read_rules(line.as_bytes()).rules.iter().any(|rule| *rule != save.rule);
        let (outcome, line) = match (has_erred, is_there, line.filter(is_another).filter(|_| !save.was_disturbed)) {
            (true, true, _) if !offered.is_empty() => (CommitOutcome::InDoubt, None),
            (true, ..) => (CommitOutcome::Failed, None),
            (false, true, _) => (CommitOutcome::Committed, None),
            (false, false, Some(line)) => (CommitOutcome::Committed, Some(line)),
            (false, false, None) => return save.was_attempted = true,
        };
        self.end_save(session, place, outcome, line);
    }

    fn end_save(&mut self, session: usize, place: usize, outcome: CommitOutcome, line: Option<String>) {
        let saves = &mut self.sessions[session].saves;
        let Save { request, late_answer, was_disturbed, .. } = saves.expected.remove(place);
        saves.spare_warnings -= i32::from(outcome != CommitOutcome::Committed);
        self.requests[request].save = Some(outcome);
        late_answer
            .into_iter()
            .for_each(|answer| self.note_of_request(request, RequestEvent::Answer(Box::new(answer))));
        self.note_of_request(request, RequestEvent::Save { outcome, rule: line });
        // If the rule is missing now, that is put down to the edit.
        if was_disturbed {
            self.show_rules(Cause::Edit);
        }
    }

    /// So that a failure which never reached the disk is told before the verdict that follows it.
    pub(super) fn settle_a_failed_save(&mut self, request: usize) {
        let session = self.requests[request].session;
        let saves = &self.sessions[session].saves;
        if saves.spare_warnings > 0
            && !self.disk.is_busy_for(session)
            && matches!(&saves.expected[..], [only] if only.request == request)
        {
            self.end_save(session, 0, CommitOutcome::Failed, None);
        }
    }

    /// All is at rest, so a save that the disk has not decided goes by whether the target has warned.
    pub(super) fn settle_saves(&mut self, session: usize) {
        if self.disk.is_busy_for(session) || self.disk.keeps_somebody_waiting() {
            return;
        }
        let saves = &mut self.sessions[session].saves;
        saves.expected.sort_by_key(|save| (!save.was_attempted, save.late_answer.is_some()));
        while let (saves, Some(next)) = (&self.sessions[session].saves, self.sessions[session].saves.expected.first()) {
            match (saves.spare_warnings > 0, next.was_attempted) {
                (true, _) => self.end_save(session, 0, CommitOutcome::Failed, None),
                (false, true) => self.end_save(session, 0, CommitOutcome::Committed, None),
                (false, false) if self.requests[next.request].end.is_none() => return,
                // The target never acted on the answer.
                (false, false) => drop(self.sessions[session].saves.expected.remove(0)),
            }
        }
        self.sessions[session].saves = Saves::default();
    }
}
