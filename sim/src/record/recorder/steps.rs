//! The steps for a journal. What went in becomes a step, and what came out becomes an expectation.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use permitsim_engine::network::{Host, Refusal, Verdict};
use permitsim_engine::review::Answer;
use permitsim_engine::rules::Action;
use permitsim_engine::semantics::{self, NetworkRules};
use permitsim_engine::{Ending, SessionConfig};

use super::files::{Edit, FileAsRead, Save};
use super::journal::{Commit, Entry, EntryIndex, Journal, RequestIndex};
use super::race_writer::{RaceWriter, Task, name};
use crate::scenario::{
    AtPath, Content, Draft, Expect, ExpectedCommit, Fault, Hold, Located, Op, Reply, Request, Span, Start, Step,
    word_for,
};

/// Where a replay's commit waits while the steps that the real one overlapped are taken. Only its start and its end
/// can touch a verdict, so it need not wait at the very call that the real one was in.
const WAITS_AT: Op = Op::CreateDir;

struct JournalReader<'a> {
    journal: &'a Journal,
    config: &'a SessionConfig,
    race_writer: RaceWriter,
    now: EntryIndex,
    /// By owner: the requests of each open approval that are still held, the owner first.
    approvals: BTreeMap<RequestIndex, BTreeSet<RequestIndex>>,
    /// The requests whose end is in the story already.
    ended: BTreeSet<RequestIndex>,
    /// The commits that wait for a later step, in the order of their lock.
    commits: VecDeque<RequestIndex>,
    /// The hosts that an answer denied. Only for these does it matter just when a request reads the lists.
    contested: BTreeSet<&'a Host>,
    /// For each moment, the next at which the lists could have changed.
    next_change: Vec<EntryIndex>,
}

pub(super) fn draft(journal: &Journal, config: &SessionConfig) -> Draft {
    let denies = |answer: &Option<Answer>| matches!(answer, Some(Answer::SaveHost(_, Action::Deny)));
    let contested = journal.requests.iter().filter(|request| denies(&request.answer));
    let mut next_change = vec![EntryIndex::MAX; journal.entries.len()];
    for (when, entry) in journal.entries.iter().enumerate().skip(1).rev() {
        let changes_nothing = matches!(entry, Entry::Arrived(_) | Entry::Left(_));
        next_change[when - 1] = if changes_nothing { next_change[when] } else { when };
    }
    let mut reader = JournalReader {
        journal,
        config,
        race_writer: RaceWriter::new(opening(journal, config)),
        now: 0,
        approvals: BTreeMap::new(),
        ended: BTreeSet::new(),
        commits: VecDeque::new(),
        contested: contested.map(|request| &request.target.host).collect(),
        next_change,
    };
    for (now, entry) in journal.entries.iter().enumerate() {
        reader.now = now;
        match *entry {
            Entry::Arrived(who) => reader.arrived(who),
            Entry::Answered(who) => reader.answered(who),
            Entry::SaveBegan(who) => reader.race_writer.run(Task::Commit(who)),
            Entry::CommitOver(who) => reader.commit_over(who),
            Entry::Left(who) => reader.left(who),
        }
    }
    let owners = journal.requests.iter().enumerate().filter(|(who, request)| request.owner == Some(*who));
    reader.race_writer.expect(Expect { prompts: Some(owners.count()), ..Expect::default() });
    reader.race_writer.finish()
}

/// The settings, the rule files and the start. The real home's path stays out of it.
fn opening(journal: &Journal, config: &SessionConfig) -> Draft {
    let mut draft = Draft::default();
    draft.preface.push("Recorded from real traffic. It holds no URL paths, headers or bodies.".to_owned());
    let (script, rules) = (&mut draft.script, &config.rules);
    script.name_semantics(config.semantics);
    (script.system, script.projects) = (rules.system.clone(), rules.projects.clone());
    (script.ignore_user_and_projects, script.managed) = (rules.ignore_user_and_projects, rules.managed.clone());
    script.network = (&config.network).into();
    let usual_deadline = SessionConfig::new("").lock_deadline;
    script.lock_deadline = (config.lock_deadline != usual_deadline).then_some(Span(config.lock_deadline));
    for (path, bytes) in &journal.loaded {
        let is_own = path.parent() == rules.default_file().parent();
        let shown = path.strip_prefix(&rules.home).ok().filter(|_| is_own).unwrap_or(path).to_string_lossy();
        draft.push(Step::Write(Content::of((*path != rules.default_file()).then(|| shown.into_owned()), bytes)));
    }
    draft.push(Step::Start(Start::default()));
    draft.paragraph();
    draft
}

impl<'a> JournalReader<'a> {
    fn arrived(&mut self, who: RequestIndex) {
        let request = &self.journal.requests[who];
        let target = request.target.clone();
        let step = Step::Request(Box::new(Request {
            protocol: Some(target.protocol),
            port: Some(target.port),
            method: target.method.filter(|method| method != "GET"),
            environment: target.environment,
            ..Request::new(name(who), target.host.into())
        }));
        match (request.owner, &request.left) {
            (Some(owner), _) => {
                self.approvals.entry(owner).or_default().insert(who);
                self.race_writer.step(step);
            }
            // Its credentials had just ended, so the session may never have seen it.
            (None, Some((when, Ending::Withdrawn | Ending::Dropped))) if *when == self.now + 1 => {
                self.ended.insert(who);
            }
            (None, _) => self.decide([who].into(), Some(who), |reader| reader.race_writer.step(step)),
        }
    }

    fn answered(&mut self, who: RequestIndex) {
        let Some(commit) = self.commit_of(who) else {
            let group = self.approvals.remove(&who).unwrap_or_default();
            return self.decide(group, Some(who), |reader| reader.answer(who));
        };
        let own_entries = 1 + usize::from(commit.save_began.is_some());
        if self.commits.is_empty() && commit.over == Some(self.now + own_entries) {
            // Nothing else happened meanwhile, so the answer is told at the commit's end.
            return;
        }
        if commit.save_began.is_some() {
            let hold = Step::Hold(Box::new(Hold { op: WAITS_AT, nth: None, path: None, session: None }));
            self.race_writer.noted(hold, Some(format!("saving {}'s rule took until its release", name(who))));
        }
        self.answer(who);
        self.commits.push_back(who);
        if self.commits.len() == 1 {
            self.start_next_commit();
        }
    }

    fn answer(&mut self, who: RequestIndex) {
        let request = &self.journal.requests[who];
        let answer = request.answer.as_ref().expect("the journal has the answer of each `Answered`");
        let mut reply = Reply::new(name(who), word_for(answer));
        match answer {
            Answer::SaveHost(host, _) if *host != request.target.host => reply.host = Some(host.clone().into()),
            Answer::SavePrefix(prefix) => reply.prefix = Some(prefix.clone()),
            _ => {}
        }
        self.race_writer.step(Step::Answer(Box::new(reply)));
        self.race_writer.hear(who);
    }

    /// A commit reads or changes the lists as it starts, which may be well after it could have.
    fn start_next_commit(&mut self) {
        let Some(&who) = self.commits.front() else { return };
        let semantics = self.config.semantics;
        let start_matters = semantics.commit != semantics::Commit::DurableFirst
            || semantics.network_rules != NetworkRules::DenyWins
            || self.is_contested(who);
        match self.commit_of(who).and_then(|commit| commit.save_began) {
            Some(when) if when == self.now + 1 || !start_matters => self.race_writer.run(Task::Commit(who)),
            _ => self.race_writer.lag(Task::Commit(who)),
        }
    }

    fn commit_over(&mut self, who: RequestIndex) {
        let commit = self.commit_of(who).expect("the journal has the commit of each `CommitOver`");
        let was_held = self.commits.iter().position(|held| *held == who).and_then(|at| self.commits.remove(at));
        let resume = |reader: &mut Self| {
            match was_held {
                None => reader.answer(who),
                Some(_) if commit.save_began.is_some() => {
                    reader.race_writer.step(Step::Release(Located::made(WAITS_AT)))
                }
                Some(_) => {}
            }
            reader.race_writer.run(Task::Commit(who));
        };
        let group = self.approvals.remove(&who).unwrap_or_default();
        let save = commit.save.as_ref().map(|(save, _)| save);
        save.into_iter().for_each(|save| self.prepare_disk(save));
        let gave_up_on_lock = save.is_some_and(|save| save.gave_up_on_lock);
        if gave_up_on_lock {
            self.race_writer.noted(Step::Lock(AtPath::default()), Some("another process held the lock".to_owned()));
            resume(self);
            self.decide(group, None, |reader| {
                reader.race_writer.step(Step::Advance(Span(reader.config.lock_deadline)));
                reader.race_writer.run(Task::Commit(who));
            });
        } else {
            // An owner that gives its answer in this step cannot have left before it.
            self.decide(group, was_held.is_none().then_some(who), resume);
        }
        if let Some((_, ended)) = commit.save {
            self.race_writer
                .expect(Expect { commit: Some(ExpectedCommit { of: name(who), ended }), ..Expect::default() });
        }
        self.start_next_commit();
        if gave_up_on_lock {
            self.race_writer.step(Step::Unlock(AtPath::default()));
        }
    }

    fn prepare_disk(&mut self, save: &Save) {
        let default_file = self.config.rules.default_file();
        let loaded = self.journal.loaded.iter().find(|(path, _)| *path == default_file);
        let edit = save.found.as_ref().and_then(|found| match found {
            FileAsRead::First(bytes) => Edit::between(loaded.map_or(&[], |(_, bytes)| bytes), bytes),
            FileAsRead::Changed(edit) => Some(edit.clone()),
        });
        let step = edit.map(|edit| match edit {
            Edit::Appended(bytes) => Step::Append(Content::of(None, &bytes)),
            Edit::Rewritten(bytes) => Step::Write(Content::of(None, &bytes)),
        });
        step.into_iter().for_each(|step| self.race_writer.noted(step, Some("the file had changed".to_owned())));
        if let Some((fault, words)) = &save.error {
            self.race_writer.noted(Step::Fault(Box::new(fault.clone())), Some(words.clone()));
        }
    }

    fn left(&mut self, who: RequestIndex) {
        if self.ended.contains(&who) {
            return;
        }
        let open_approval = self.journal.requests[who].owner.filter(|owner| self.approvals.contains_key(owner));
        let group = open_approval.and_then(|owner| self.approvals.get_mut(&owner));
        group.map(|group| group.remove(&who));
        if self.verdict(who).is_some() {
            self.conclude(who);
        } else if open_approval == Some(who) && self.commit_of(who).is_none() {
            let waiters = self.approvals.remove(&who).unwrap_or_default();
            self.decide(waiters, None, |reader| reader.depart(who));
        } else if open_approval.is_some() || self.race_writer.lags(Task::Request(who)) {
            self.depart(who);
        }
    }

    /// Tells the step that sends these requests on their way, and takes each as far as it really got.
    /// `mover` is the one that acts in that step; the others only wait for it.
    fn decide(&mut self, mut group: BTreeSet<RequestIndex>, mover: Option<RequestIndex>, step: impl FnOnce(&mut Self)) {
        // One that was woken and left before it moved might as well have left a moment sooner.
        let waited_in_vain: Vec<_> = group.extract_if(.., |who| Some(*who) != mover && self.departs(*who)).collect();
        waited_in_vain.into_iter().for_each(|who| self.depart(who));
        let (late, group): (Vec<_>, Vec<_>) = group.into_iter().partition(|who| self.is_overtaken(*who));
        let (mut unresolved, mut plain): (Vec<_>, Vec<_>) = group.into_iter().partition(|who| self.is_unresolved(*who));
        // A fault strikes whichever lookup comes next, so it can go ahead of the step only if all are to fail.
        if late.is_empty() && plain.is_empty() {
            unresolved.iter().for_each(|who| self.fail_lookup(*who));
            plain = std::mem::take(&mut unresolved);
        }
        step(self);
        late.iter().chain(&unresolved).for_each(|who| self.race_writer.lag(Task::Request(*who)));
        plain.into_iter().for_each(|who| self.conclude(who));
        for who in unresolved {
            self.fail_lookup(who);
            self.conclude(who);
        }
    }

    /// Whether its client left, or its host may have been denied, between now and its verdict.
    fn is_overtaken(&self, who: RequestIndex) -> bool {
        let Some((left, _)) = self.journal.requests[who].left else { return false };
        self.departs(who) || self.is_contested(who) && self.next_change[self.now] < left && !self.is_unresolved(who)
    }

    /// An address and `localhost` are refused as local without a lookup.
    fn is_unresolved(&self, who: RequestIndex) -> bool {
        let host = &self.journal.requests[who].target.host;
        let is_name = host.address().is_none() && host.as_str() != "localhost";
        is_name && self.verdict(who) == Some(&Verdict::Refused(Refusal::Local))
    }

    fn fail_lookup(&mut self, who: RequestIndex) {
        let path = Some(self.journal.requests[who].target.host.to_string());
        let note = "the name had no address, or a private one, or its lookup took too long";
        self.race_writer.noted(Step::Fault(Box::new(Fault { path, ..Fault::of(Op::Lookup) })), Some(note.to_owned()));
    }

    fn conclude(&mut self, who: RequestIndex) {
        self.ended.insert(who);
        self.race_writer.run(Task::Request(who));
        self.verdict(who).into_iter().for_each(|verdict| self.race_writer.expect_verdict(who, verdict));
    }

    fn depart(&mut self, who: RequestIndex) {
        self.ended.insert(who);
        self.race_writer.step(match self.journal.requests[who].left {
            Some((_, Ending::Disconnected)) => Step::Disconnect(name(who)),
            Some((_, Ending::Withdrawn)) => Step::Withdraw(name(who)),
            _ => Step::Drop(name(who)),
        });
        self.race_writer.gone(Task::Request(who));
    }

    fn verdict(&self, who: RequestIndex) -> Option<&'a Verdict> {
        if let Some((_, Ending::Decided(verdict))) = &self.journal.requests[who].left { Some(verdict) } else { None }
    }

    fn departs(&self, who: RequestIndex) -> bool {
        self.journal.requests[who].left.is_some() && self.verdict(who).is_none()
    }

    fn is_contested(&self, who: RequestIndex) -> bool {
        self.contested.contains(&self.journal.requests[who].target.host)
    }

    fn commit_of(&self, who: RequestIndex) -> Option<&'a Commit> {
        self.journal.requests[who].commit.as_deref()
    }
}
