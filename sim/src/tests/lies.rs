//! Each check is fed a real history, which it must pass and count, and then the same history with one lie in it.

use std::sync::Arc;

use permitsim_checker::Invariant;
use permitsim_checker::history::{
    Actor, CallEvent, CallNo, Cause, ClientEvent, CommitOutcome, Entry, Event, Leftover, Op, PortResult, ProxyReport,
    Reason, Report, RequestEvent, RequestNo, Response, Reviewer, Role, RuleFile, SessionEvent, SessionNo, Shown,
    Subject, View, Why, WorldEvent,
};
use permitsim_checker::internal::{Checker, Finding};
use permitsim_checker::read::Host;

use crate::scenario::{Scenario, for_checker, matches};
use crate::{Replay, simulator::state::NameTable};

fn allowed() -> Response {
    Response { allowed: true, ..Response::default() }
}

fn sandboxed() -> Response {
    Response { sandboxed: Some(true), ..allowed() }
}

fn refused(why: Why) -> Response {
    Response { why: Some(why), reason: Some(Reason::NotAllowed), ..Response::default() }
}

const PROMPT: RequestEvent = RequestEvent::Prompt { by: Reviewer::User, proposed: None };

/// Matches an event of that kind, whomever it concerns.
macro_rules! any {
    (World, $event:pat) => {
        |event| matches!(event, Event::World($event))
    };
    ($kind:ident, $event:pat) => {
        |event| matches!(event, Event::$kind(_, $event))
    };
}

struct EditableHistory {
    scenario: Scenario,
    names: NameTable,
    entries: Vec<Entry>,
}

impl EditableHistory {
    fn of(builtin: &str) -> Self {
        let scenario = Scenario::read_all(format!("builtin:{builtin}").as_ref()).unwrap().remove(0);
        let record = Replay::new(&scenario).narrate().unwrap();
        Self { scenario, entries: record.events_seen().cloned().collect(), names: record.names }
    }

    /// How often the invariant was exercised, and how it was broken.
    fn judge(&self, invariant: Invariant) -> (u64, Vec<String>) {
        let semantics = Some(for_checker::semantics(self.scenario.semantics));
        let mut checker = Checker::new(View::Inside, semantics, for_checker::settings(&self.scenario.script));
        let mut broken = Vec::new();
        for entry in &self.entries {
            broken.extend(checker.observe(entry).filter_map(|finding| match finding {
                Finding::Violation(which, how) if which == invariant => Some(how),
                _ => None,
            }));
        }
        (checker.counts()[invariant as usize].exercised, broken)
    }

    fn request(&self, name: &str) -> RequestNo {
        RequestNo(self.names.requests.iter().position(|known| &**known == name).unwrap() as u32)
    }

    /// The place of the last such entry.
    fn find(&self, wanted: impl Fn(&Event) -> bool) -> usize {
        self.entries.iter().rposition(|entry| wanted(&entry.event)).unwrap()
    }

    fn verdict_of(&self, name: &str) -> usize {
        self.find(|event| matches!(event, Event::Request(it, RequestEvent::Verdict(_)) if *it == self.request(name)))
    }

    fn deliver(&mut self, name: &str, response: Response) {
        let place = self.verdict_of(name);
        self.entries[place].event = Event::Request(self.request(name), RequestEvent::Verdict(response));
    }

    /// The history ends with an allow in place of this request's prompt.
    fn allow_unasked(&mut self, name: &str) {
        let request = self.request(name);
        let asked =
            self.find(|event| matches!(event, Event::Request(it, RequestEvent::Prompt { .. }) if *it == request));
        self.entries.truncate(asked + 1);
        self.entries[asked].event = Event::Request(request, RequestEvent::Verdict(allowed()));
    }

    fn replace(&mut self, wanted: impl Fn(&Event) -> bool, event: Event) {
        let place = self.find(wanted);
        self.entries[place].event = event;
    }

    fn remove_all(&mut self, wanted: impl Fn(&Event) -> bool) {
        self.entries.retain(|entry| !wanted(&entry.event));
    }

    fn insert_after(&mut self, place: usize, actor: Actor, event: Event) {
        self.entries.insert(place + 1, Entry { at: self.entries[place].at, actor, event });
    }

    /// The rule file that changed last now has this text.
    fn file_with(&self, text: &str, cause: Cause) -> Event {
        let last = &self.entries[self.find(any!(World, WorldEvent::File { .. }))];
        let Event::World(WorldEvent::File { path, .. }) = &last.event else { unreachable!() };
        let content = Some(Arc::new(RuleFile::read(text.into(), |_| None)));
        Event::World(WorldEvent::File { path: path.clone(), content, cause })
    }
}

#[track_caller]
fn catches(invariant: Invariant, builtin: &str, lie: impl FnOnce(&mut EditableHistory), message: &str) {
    let mut history = EditableHistory::of(builtin);
    let (exercised, broken) = history.judge(invariant);
    assert!(exercised > 0 && broken.is_empty(), "the true history: exercised {exercised} times, {broken:?}");
    lie(&mut history);
    let (_, broken) = history.judge(invariant);
    assert!(broken.iter().any(|how| matches(message, how)), "{broken:?}");
}

#[track_caller]
fn catches_verdict(invariant: Invariant, builtin: &str, name: &str, response: Response, message: &str) {
    catches(invariant, builtin, |history| history.deliver(name, response), message);
}

#[test]
fn no_allow_after_failed_commit() {
    let check = |builtin, name, message| {
        catches_verdict(Invariant::NoAllowAfterFailedCommit, builtin, name, allowed(), message)
    };
    for owner_or_waiter in ["a", "b"] {
        check("net_allow_unwritable_strict", owner_or_waiter, "*whose commit failed");
    }
    let later = |history: &mut EditableHistory| history.allow_unasked("later");
    catches(Invariant::NoAllowAfterFailedCommit, "net_allow_unwritable_strict", later, "later*whose commit failed");
    check("a_rename_that_fails_may_have_happened", "b", "*whose commit is in doubt");
}

#[test]
fn a_commit_is_judged_by_the_disk_and_not_by_the_engine() {
    let failed = WorldEvent::Port { op: Op::Sync, target: "".into(), result: PortResult::Failed(libc::EIO) };
    let unnoticed = |history: &mut EditableHistory| {
        history.replace(any!(World, WorldEvent::Port { op: Op::Sync, .. }), Event::World(failed))
    };
    catches(Invariant::NoAllowAfterFailedCommit, "a_duplicate_is_made_durable", unnoticed, "b was allowed*");
}

#[test]
fn allow_has_consent() {
    for uncovered in ["port", "protocol", "place", "later"] {
        let lie = |history: &mut EditableHistory| history.allow_unasked(uncovered);
        let message = "*no configuration, rule or answer covers it";
        catches(Invariant::AllowHasConsent, "session_covers_one_key", lie, message);
    }
    let check = |builtin, name, lie, message| catches_verdict(Invariant::AllowHasConsent, builtin, name, lie, message);
    check("once_is_not_remembered", "b", allowed(), "b was allowed*");
    check("an_allow_is_saved_and_holds", "plain", allowed(), "*although its reviewer said no");
    let unasked = |history: &mut EditableHistory| history.allow_unasked("plain");
    catches(Invariant::AllowHasConsent, "an_allow_is_saved_and_holds", unasked, "*only for another protocol");
    check("an_approval_stays_in_its_directory", "sub", sandboxed(), "sub was allowed*");
}

#[test]
fn deny_is_final() {
    for (name, message) in [("approved", "*had denied it"), ("later", "*with a deny rule for it on disk")] {
        catches_verdict(Invariant::DenyIsFinal, "a_deny_is_saved_and_holds", name, allowed(), message);
    }
}

#[test]
fn forbidden_never_runs_whatever_the_engine_says_is_in_its_memory() {
    let lie = |history: &mut EditableHistory| {
        history.remove_all(any!(Session, SessionEvent::Memory { .. }));
        history.deliver("nested", sandboxed());
    };
    catches(Invariant::ForbiddenNeverRuns, "respelling_does_not_escape_a_forbidden_rule", lie, "nested ran*");
}

#[test]
fn one_prompt_per_key() {
    let unqueued = |history: &mut EditableHistory| {
        history.replace(any!(Request, RequestEvent::Queued), Event::Request(history.request("f"), PROMPT));
    };
    catches(Invariant::OnePromptPerKey, "the_next_owner_is_asked_after_once_or_no", unqueued, "*about a is open");
    let (story, lie) = ("a_dropped_waiter_changes_nothing", refused(Why::NotApproved));
    catches_verdict(Invariant::OnePromptPerKey, story, "d", lie, "*got different results");
}

#[test]
fn stale_owner_is_harmless() {
    const STORY: &str = "a_stale_owner_cannot_settle_its_successor";
    let removed = |history: &mut EditableHistory| {
        let owner = RequestEvent::RoleAssigned { role: Role::Owner, generation: 3 };
        history.replace(any!(Request, RequestEvent::RoleAssigned { .. }), Event::Request(history.request("e"), owner));
    };
    catches(Invariant::StaleOwnerIsHarmless, STORY, removed, "*the open approval of b had been removed");
    let settled = |history: &mut EditableHistory| {
        let (request, dropped) = (history.request("d"), history.find(any!(Request, RequestEvent::Drop { .. })));
        let verdict = Event::Request(request, RequestEvent::Verdict(refused(Why::OwnerDropped)));
        history.insert_after(dropped, Actor::Request(request), verdict);
    };
    catches(Invariant::StaleOwnerIsHarmless, STORY, settled, "d got a result while its owner b*");
}

#[test]
fn dropped_owner_denies() {
    for (name, message) in [("b", "*its owner a was dropped"), ("again", "*no answer since a was dropped")] {
        catches_verdict(Invariant::DroppedOwnerDenies, "a_dropped_owner_denies_its_waiters", name, allowed(), message);
    }
}

/// The last finisher is told this.
fn reject(history: &mut EditableHistory, text: &str) {
    let finish = CallEvent::Finish { rejection: Some(text.to_owned()), host: None };
    history.replace(any!(Call, CallEvent::Finish { .. }), Event::Call(CallNo(0), finish));
}

#[test]
fn blame_is_exact() {
    const STORY: &str = "an_innocent_call_is_not_blamed";
    let cancelled = |history: &mut EditableHistory| {
        let (refusal, culprit) = (history.verdict_of("a"), Actor::Request(history.request("a")));
        history.insert_after(refusal, culprit, Event::Call(CallNo(0), CallEvent::Cancel));
    };
    catches(Invariant::BlameIsExact, STORY, cancelled, "call c was cancelled over a*");
    catches(Invariant::BlameIsExact, STORY, |history| reject(history, "no"), "call c was rejected*");
}

#[test]
fn finishers_agree() {
    let message = "*told \"success\", and another \"cancelled\"";
    catches(Invariant::FinishersAgree, "finishers_agree", |history| reject(history, "cancelled"), message);
}

#[test]
fn saved_rule_was_proposed() {
    const STORY: &str = "a_saved_heredoc_reads_back";
    let unproposed = |history: &mut EditableHistory| {
        for entry in &mut history.entries {
            if let Event::Request(_, RequestEvent::Prompt { proposed, .. }) = &mut entry.event {
                *proposed = Some(Vec::new());
            }
        }
    };
    catches(Invariant::SavedRuleWasProposed, STORY, unproposed, "*no open prompt had proposed it");
    let another = |history: &mut EditableHistory| {
        let wider = history.file_with("prefix_rule([\"cat\"], \"allow\")\n", Cause::Engine);
        history.replace(any!(World, WorldEvent::File { .. }), wider);
    };
    catches(Invariant::SavedRuleWasProposed, STORY, another, "*but its answer had asked for*");
}

/// Empties the rule file after the last such entry.
fn lose_the_rules(history: &mut EditableHistory, after: impl Fn(&Event) -> bool, cause: Cause) {
    history.insert_after(history.find(after), Actor::Scenario, history.file_with("", cause));
}

#[test]
fn saved_rule_survives() {
    let lie = |history: &mut _| lose_the_rules(history, any!(World, WorldEvent::PowerLoss { .. }), Cause::PowerLoss);
    catches(Invariant::SavedRuleSurvives, "an_allow_is_saved_and_holds", lie, "*the power loss took it away");
}

#[test]
fn crash_never_loosens() {
    const STORY: &str = "a_deny_is_saved_and_holds";
    let forgetful = |history: &mut EditableHistory| {
        let nothing = Event::Session(SessionNo(1), SessionEvent::Memory { rules: Vec::new() });
        history.replace(any!(Session, SessionEvent::Memory { .. }), nothing);
    };
    catches(Invariant::CrashNeverLoosens, STORY, forgetful, "session main started without*");
    // Its memory looks right, but it does not act on it.
    catches_verdict(Invariant::CrashNeverLoosens, STORY, "later", allowed(), "later got past the rule*");
}

#[test]
fn memory_matches_disk() {
    const STORY: &str = "an_allow_is_saved_and_holds";
    let lost = |history: &mut _| lose_the_rules(history, any!(Session, SessionEvent::Refresh { .. }), Cause::Engine);
    catches(Invariant::MemoryMatchesDisk, STORY, lost, "*which is in no rule file");
    let unbacked = |history: &mut EditableHistory| {
        let hosts = SessionEvent::AllowedHosts { hosts: vec![Host::new("other.example")], removed: Vec::new() };
        let place = history.find(any!(Session, SessionEvent::Refresh { .. }));
        history.insert_after(place, Actor::Scenario, Event::Session(SessionNo(0), hosts));
    };
    catches(Invariant::MemoryMatchesDisk, STORY, unbacked, "*has other.example on its allow list*");
}

#[test]
fn every_request_ends() {
    const STORY: &str = "a_dropped_owner_denies_its_waiters";
    let hung = |history: &mut EditableHistory| drop(history.entries.remove(history.verdict_of("b")));
    catches(Invariant::EveryRequestEnds, STORY, hung, "b never ended");
    let twice = |history: &mut EditableHistory| {
        let place = history.verdict_of("b");
        history.entries.insert(place, history.entries[place].clone());
    };
    catches(Invariant::EveryRequestEnds, STORY, twice, "b ended 2 times");
    let untidy = |history: &mut EditableHistory| {
        let end = WorldEvent::End { leftovers: vec![Leftover::LockedFile { path: "f".to_owned() }] };
        history.replace(any!(World, WorldEvent::End { .. }), Event::World(end));
    };
    catches(Invariant::EveryRequestEnds, STORY, untidy, "f is left locked");
}

#[test]
fn commit_only_adds_its_line() {
    let check = |lie: &dyn Fn(&mut EditableHistory), message| {
        catches(Invariant::CommitOnlyAddsItsLine, "an_allow_is_saved_and_holds", lie, message)
    };
    let chatty = |history: &mut EditableHistory| {
        let file = history.file_with("# saved\n", Cause::Engine);
        history.replace(any!(World, WorldEvent::File { cause: Cause::Engine, .. }), file);
    };
    check(&chatty, "*added something other than its rule*");
    check(&|history| history.remove_all(any!(World, WorldEvent::Port { op: Op::Lock, .. })), "*without the lock");
    check(&|history| history.remove_all(any!(World, WorldEvent::Port { op: Op::Rename, .. })), "*file behind");
}

#[test]
fn refusal_stops_its_call() {
    let lie = |history: &mut EditableHistory| history.remove_all(any!(Call, CallEvent::Cancel));
    catches(Invariant::RefusalStopsItsCall, "a_call_is_told_why_it_was_refused", lie, "*its call c goes on");
    let curt = |history: &mut EditableHistory| {
        let finish = CallEvent::Finish { rejection: Some("no".to_owned()), host: None };
        history.replace(any!(Call, CallEvent::Finish { .. }), Event::Call(CallNo(0), finish));
    };
    catches(Invariant::RefusalStopsItsCall, "a_call_is_told_why_it_was_refused", curt, "*not its reviewer's words");
}

#[test]
fn prompt_shows_its_request() {
    let check = |builtin, lie: &dyn Fn(&mut Shown), message| {
        let everywhere = |history: &mut EditableHistory| {
            for entry in &mut history.entries {
                if let Event::Request(_, RequestEvent::Shown(shown)) = &mut entry.event {
                    lie(shown);
                }
            }
        };
        catches(Invariant::PromptShowsItsRequest, builtin, everywhere, message)
    };
    const STORY: &str = "session_covers_one_key";
    check(STORY, &|shown| shown.subject = Subject::Patch { paths: Vec::new() }, "*but it asks for*");
    check(STORY, &|shown| shown.rules.truncate(1), "*just that host");
    check(STORY, &|shown| shown.prompt_id.clear(), "*does not tell it from the others");
    check(STORY, &|shown| shown.hook_run_id.clear(), "*does not tell it from the others");
    check(STORY, &|shown| shown.scopes[0].1.clear(), "*not what that answer covers");
    check("a_call_is_told_why_it_was_refused", &|shown| shown.tool.clear(), "*another tool or command*");
}

#[test]
fn outcomes_are_reported() {
    let check = |builtin, kind: &dyn Fn(&Event) -> bool, message| {
        catches(Invariant::OutcomesAreReported, builtin, |history| history.remove_all(kind), message)
    };
    const STORY: &str = "net_allow_unwritable_strict";
    check(STORY, &any!(Request, RequestEvent::Reported { report: Report::Reviewed { .. } }), "*was not reported");
    check(STORY, &any!(Request, RequestEvent::Reported { report: Report::Blocked { .. } }), "*is not its verdict");
    check(STORY, &any!(Session, SessionEvent::Warning { .. }), "*nobody was warned");
    check(STORY, &any!(Request, RequestEvent::Reported { report: Report::CommitEnded { .. } }), "*exactly once");
    let turned_away: fn(&Event) -> bool = any!(Client, ClientEvent::ProxyReported { report: ProxyReport::TurnedAway });
    check("clients_that_misbehave_are_turned_away", &turned_away, "*did not report why");
    let unreachable: fn(&Event) -> bool = any!(Client, ClientEvent::ProxyReported { report: ProxyReport::Unreachable });
    check("an_origin_that_fails_is_reported", &unreachable, "*did not report why");
}

#[test]
fn the_model_compares_verdicts_and_their_reasons() {
    let check = |builtin, name, lie, message| catches_verdict(Invariant::MatchesModel, builtin, name, lie, message);
    check("session_covers_one_key", "same", refused(Why::NotApproved), "same was denied*but*allowed*");
    check("every_layer_is_loaded", "log", sandboxed(), "log was allowed in the sandbox*but*");
    check("session_covers_one_key", "same", Response { why: Some(Why::Listed), ..allowed() }, "same was allowed*but*");
    check("a_dropped_owner_denies_its_waiters", "b", refused(Why::NotApproved), "b was denied*but*");
    let misreported = Response { reason: Some(Reason::Denied), ..refused(Why::OwnerDropped) };
    check("a_dropped_owner_denies_its_waiters", "b", misreported, "b was denied*but*");
}

#[test]
fn the_model_judges_prompts_commits_and_starts() {
    let check =
        |builtin, lie: &dyn Fn(&mut EditableHistory), message| catches(Invariant::MatchesModel, builtin, lie, message);
    let prompted = |history: &mut EditableHistory| {
        let place = history.verdict_of("again");
        history.entries[place].event = Event::Request(history.request("again"), PROMPT);
    };
    check("an_approval_stays_in_its_directory", &prompted, "again was put to the user, but*");
    let unasked = |history: &mut EditableHistory| {
        drop(history.entries.remove(history.find(any!(Request, RequestEvent::Prompt { .. }))))
    };
    check("once_is_not_remembered", &unasked, "b was left waiting, but should have been put to the user");
    let unsaved =
        |history: &mut EditableHistory| history.remove_all(any!(World, WorldEvent::Port { op: Op::Rename, .. }));
    check("a_child_shares_its_parents_rules", &unsaved, "*reported as committed, but the disk shows it failed");
    let given_up = |history: &mut EditableHistory| {
        unsaved(history);
        history.remove_all(any!(Request, RequestEvent::Save { outcome: CommitOutcome::Committed, .. }));
    };
    check("a_child_shares_its_parents_rules", &given_up, "*nothing stood in its way");
    let timid = |history: &mut EditableHistory| {
        let place = history.find(any!(Session, SessionEvent::Start { .. }));
        history.entries.truncate(place + 1);
        let refusal = SessionEvent::Start { refused: true, error: String::new() };
        history.entries[place].event = Event::Session(SessionNo(0), refusal);
    };
    check("once_is_not_remembered", &timid, "session main did not start, but nothing was wrong");
}

#[test]
fn a_commit_that_drops_an_outside_line_with_nothing_in_its_way_is_not_excused() {
    let lie = |history: &mut EditableHistory| {
        let carried_over = history.find(any!(World, WorldEvent::File { cause: Cause::Engine, .. }));
        history.entries.remove(carried_over);
    };
    catches(Invariant::MatchesModel, "a_line_added_during_the_rename_is_carried_over", lie, "*forbid git push*");
}
