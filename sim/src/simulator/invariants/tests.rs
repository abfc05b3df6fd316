//! Each check is fed a real history, which it must pass and count, and then the same history with one lie in it.

use std::sync::Arc;

use permitsim_engine::network::{Consent, Refusal};
use permitsim_engine::review::Asked;
use permitsim_engine::rules::{Amendment, StarlarkEvaluator};

use super::{Checkers, Invariant};
use crate::scenario::{Op, Scenario};
use crate::simulator::history::{
    Actor, CallNo, Cause, Entry, Got, Line, Names, Observation as O, PortResult, RequestNo, Role, Rule, SessionNo,
};
use crate::simulator::ledger::Ledger;
use crate::simulator::run::{Detail, Run, Setup};
use crate::simulator::world::Seeded;

const ALLOWED: Got = Got::Connected(Consent::Once);

#[derive(Clone)]
struct History {
    scenario: Scenario,
    names: Names,
    entries: Vec<Entry>,
}

impl History {
    fn of(builtin: &str) -> Self {
        let scenario = Scenario::read_all(format!("builtin:{builtin}").as_ref()).unwrap().remove(0);
        let setup = Setup {
            semantics: scenario.semantics,
            evaluator: Arc::new(StarlarkEvaluator),
            chooser: Box::new(Seeded::new(0)),
            heartbeat: Arc::default(),
            detail: Detail::Story,
        };
        let record = Run::script(&scenario.script, setup);
        let seen =
            record.lines.into_iter().filter_map(|line| if let Line::Seen(entry) = line { Some(entry) } else { None });
        Self { scenario, names: record.names, entries: seen.collect() }
    }

    /// How often the invariant was exercised, and how it was broken.
    fn judge(&self, invariant: Invariant) -> (u64, Vec<String>) {
        let mut ledger = Ledger::new(&self.scenario.script, self.scenario.semantics);
        ledger.names = self.names.clone();
        let (mut checkers, mut broken) = (Checkers::default(), Vec::new());
        for entry in &self.entries {
            ledger.record(entry);
            checkers.observe(entry, &ledger, |which, how| broken.extend((which == invariant).then_some(how)));
        }
        (checkers.counts()[invariant as usize].exercised, broken)
    }

    fn request(&self, name: &str) -> RequestNo {
        RequestNo(self.names.requests.iter().position(|known| &**known == name).unwrap() as u32)
    }

    /// The place of the last such entry.
    fn find(&self, wanted: impl Fn(&O) -> bool) -> usize {
        self.entries.iter().rposition(|entry| wanted(&entry.what)).unwrap()
    }

    fn delivery(&self, name: &str) -> usize {
        self.find(|what| matches!(what, O::Delivered { request, .. } if *request == self.request(name)))
    }

    fn deliver(&mut self, name: &str, got: Got) {
        let place = self.delivery(name);
        self.entries[place].what = O::Delivered { request: self.request(name), got };
    }

    fn change(&mut self, wanted: impl Fn(&O) -> bool, change: impl FnOnce(&mut O)) {
        let place = self.find(wanted);
        change(&mut self.entries[place].what);
    }

    fn insert_after(&mut self, place: usize, actor: Actor, what: O) {
        self.entries.insert(place + 1, Entry { at: self.entries[place].at, actor, what });
    }
}

#[track_caller]
fn catches(invariant: Invariant, builtin: &str, lie: impl FnOnce(&mut History), message: &str) {
    let mut history = History::of(builtin);
    let (exercised, broken) = history.judge(invariant);
    assert!(exercised > 0 && broken.is_empty(), "the true history: exercised {exercised} times, {broken:?}");
    lie(&mut history);
    let (_, broken) = history.judge(invariant);
    assert!(broken.iter().any(|how| crate::scenario::matches(message, how)), "{broken:?}");
}

#[test]
fn no_allow_after_failed_commit() {
    let check = |builtin, name: &str, message| {
        catches(Invariant::NoAllowAfterFailedCommit, builtin, |history| history.deliver(name, ALLOWED), message);
    };
    for owner_waiter_or_later in ["a", "b", "later"] {
        check("net_allow_unwritable_strict", owner_waiter_or_later, "*whose commit failed");
    }
    check("a_rename_that_fails_may_have_happened", "b", "*whose commit is in doubt");
}

#[test]
fn a_commit_is_judged_by_the_disk_and_not_by_the_engine() {
    let unnoticed = |history: &mut History| {
        let sync = |what: &O| matches!(what, O::Port { op: Op::Sync, .. });
        history.change(sync, |what| {
            *what = O::Port { op: Op::Sync, target: "".into(), result: PortResult::Failed(libc::EIO) };
        });
    };
    catches(Invariant::NoAllowAfterFailedCommit, "a_duplicate_is_made_durable", unnoticed, "b was allowed*");
}

#[test]
fn allow_has_consent() {
    for uncovered in ["port", "protocol", "place", "later"] {
        let lie = |history: &mut History| {
            let asked =
                history.find(|what| matches!(what, O::Asked { request, .. } if *request == history.request(uncovered)));
            history.entries.truncate(asked + 1);
            history.entries[asked].what = O::Delivered { request: history.request(uncovered), got: ALLOWED };
        };
        catches(
            Invariant::AllowHasConsent,
            "session_covers_one_key",
            lie,
            "*no configuration, rule or answer covers it",
        );
    }
    let check = |builtin, name: &str, got, message| {
        catches(Invariant::AllowHasConsent, builtin, |history| history.deliver(name, got), message);
    };
    check("once_is_not_remembered", "b", ALLOWED, "b was allowed*");
    check("an_allow_is_saved_and_holds", "plain", ALLOWED, "*only for another protocol");
    check("an_approval_stays_in_its_directory", "sub", Got::Runs { sandboxed: true }, "sub was allowed*");
}

#[test]
fn deny_is_final() {
    for (name, message) in [("approved", "*had denied it"), ("later", "*with a deny rule for it on disk")] {
        catches(Invariant::DenyIsFinal, "a_deny_is_saved_and_holds", |history| history.deliver(name, ALLOWED), message);
    }
}

#[test]
fn forbidden_never_runs() {
    let lie = |history: &mut History| history.deliver("nested", Got::Runs { sandboxed: true });
    catches(Invariant::ForbiddenNeverRuns, "respelling_does_not_escape_a_forbidden_rule", lie, "nested ran*");
}

#[test]
fn one_prompt_per_key() {
    let unqueued = |history: &mut History| {
        let request = history.request("f");
        let asked = O::Asked { request, by: Asked::User, proposed: Vec::new() };
        history.change(|what| matches!(what, O::Queued { .. }), |what| *what = asked);
    };
    catches(Invariant::OnePromptPerKey, "the_next_owner_is_asked_after_once_or_no", unqueued, "*about a is open");
    let split = |history: &mut History| history.deliver("d", Got::Refused(Refusal::NotApproved));
    catches(Invariant::OnePromptPerKey, "a_dropped_waiter_changes_nothing", split, "*got different results");
}

#[test]
fn stale_owner_is_harmless() {
    const STORY: &str = "a_stale_owner_cannot_settle_its_successor";
    let removed = |history: &mut History| {
        let cast = O::Cast { request: history.request("e"), role: Role::Owner(3) };
        history.change(|what| matches!(what, O::Cast { .. }), |what| *what = cast);
    };
    catches(Invariant::StaleOwnerIsHarmless, STORY, removed, "*the open approval of b had been removed");
    let settled = |history: &mut History| {
        let (request, dropped) = (history.request("d"), history.find(|what| matches!(what, O::Abandoned { .. })));
        let refused = O::Delivered { request, got: Got::Refused(Refusal::OwnerDropped) };
        history.insert_after(dropped, Actor::Request(request), refused);
    };
    catches(Invariant::StaleOwnerIsHarmless, STORY, settled, "d got a result while its owner b*");
}

#[test]
fn dropped_owner_denies() {
    for (name, message) in [("b", "*its owner a was dropped"), ("again", "*no answer since a was dropped")] {
        let lie = |history: &mut History| history.deliver(name, ALLOWED);
        catches(Invariant::DroppedOwnerDenies, "a_dropped_owner_denies_its_waiters", lie, message);
    }
}

#[test]
fn blame_is_exact() {
    let cancelled = |history: &mut History| {
        let (refused, culprit) = (history.delivery("a"), Actor::Request(history.request("a")));
        history.insert_after(refused, culprit, O::Cancelled { call: CallNo(0) });
    };
    catches(Invariant::BlameIsExact, "an_innocent_call_is_not_blamed", cancelled, "call c was cancelled over a*");
    let rejected = |history: &mut History| {
        let finished = O::Finished { call: CallNo(0), rejection: Some("no".to_owned()) };
        history.change(|what| matches!(what, O::Finished { .. }), |what| *what = finished);
    };
    catches(Invariant::BlameIsExact, "an_innocent_call_is_not_blamed", rejected, "call c was rejected*");
}

#[test]
fn finishers_agree() {
    let lie = |history: &mut History| {
        let finished = O::Finished { call: CallNo(0), rejection: Some("cancelled".to_owned()) };
        history.change(|what| matches!(what, O::Finished { .. }), |what| *what = finished);
    };
    catches(Invariant::FinishersAgree, "finishers_agree", lie, "*told \"success\", and another \"cancelled\"");
}

#[test]
fn saved_rule_was_proposed() {
    let unproposed = |history: &mut History| {
        for entry in &mut history.entries {
            if let O::Asked { proposed, .. } = &mut entry.what {
                proposed.clear();
            }
        }
    };
    catches(Invariant::SavedRuleWasProposed, "a_saved_heredoc_reads_back", unproposed, "*had not proposed it");
    let another = |history: &mut History| {
        let (file, rule) = (Arc::from("default.rules"), Rule::from(&Amendment::Prefix(vec!["cat".to_owned()])));
        let appeared = O::Appeared { file, rule, cause: Cause::Engine };
        history.change(|what| matches!(what, O::Appeared { .. }), |what| *what = appeared);
    };
    catches(Invariant::SavedRuleWasProposed, "a_saved_heredoc_reads_back", another, "*no answer had asked for it");
}

/// Makes the rule that appeared last vanish after the last such entry.
fn lose_the_rule(history: &mut History, after: impl Fn(&O) -> bool, cause: Cause) {
    let appeared = history.find(|what| matches!(what, O::Appeared { .. }));
    let O::Appeared { file, rule, .. } = history.entries[appeared].what.clone() else { unreachable!() };
    history.insert_after(history.find(after), Actor::Scenario, O::Vanished { file, rule, cause });
}

#[test]
fn saved_rule_survives() {
    let lie = |history: &mut _| lose_the_rule(history, |what| matches!(what, O::PowerLost { .. }), Cause::PowerLoss);
    catches(Invariant::SavedRuleSurvives, "an_allow_is_saved_and_holds", lie, "*the power loss took it away");
}

#[test]
fn crash_never_loosens() {
    let lie = |history: &mut History| {
        let forgetful = O::Remembered { session: SessionNo(1), rules: Vec::new() };
        history.change(|what| matches!(what, O::Remembered { .. }), |what| *what = forgetful);
    };
    catches(Invariant::CrashNeverLoosens, "a_deny_is_saved_and_holds", lie, "session main started without*");
}

#[test]
fn memory_matches_disk() {
    let lie = |history: &mut _| lose_the_rule(history, |what| matches!(what, O::Refreshed { .. }), Cause::Engine);
    catches(Invariant::MemoryMatchesDisk, "an_allow_is_saved_and_holds", lie, "*which is in no rule file");
}

#[test]
fn every_request_ends() {
    const STORY: &str = "a_dropped_owner_denies_its_waiters";
    let hung = |history: &mut History| drop(history.entries.remove(history.delivery("b")));
    catches(Invariant::EveryRequestEnds, STORY, hung, "b never ended");
    let twice = |history: &mut History| {
        let place = history.delivery("b");
        history.entries.insert(place, history.entries[place].clone());
    };
    catches(Invariant::EveryRequestEnds, STORY, twice, "b ended 2 times");
    let untidy = |history: &mut History| {
        let end = O::End { leftovers: vec!["a lock is left".to_owned()] };
        history.change(|what| matches!(what, O::End { .. }), |what| *what = end);
    };
    catches(Invariant::EveryRequestEnds, STORY, untidy, "a lock is left");
}

#[test]
fn matches_model() {
    let check = |builtin, lie: &dyn Fn(&mut History), message| catches(Invariant::MatchesModel, builtin, lie, message);
    let refused = Got::Refused(Refusal::NotApproved);
    check(
        "session_covers_one_key",
        &|history| history.deliver("same", refused.clone()),
        "same was denied, but*allowed",
    );
    let prompted = |history: &mut History| {
        let (place, request) = (history.delivery("again"), history.request("again"));
        history.entries[place].what = O::Asked { request, by: Asked::User, proposed: Vec::new() };
    };
    check("an_approval_stays_in_its_directory", &prompted, "again was put to the user, but*");
    let unasked =
        |history: &mut History| drop(history.entries.remove(history.find(|what| matches!(what, O::Asked { .. }))));
    check("once_is_not_remembered", &unasked, "b was left waiting, but should have been put to the user");
    let confined = |history: &mut History| history.deliver("log", Got::Runs { sandboxed: true });
    check("every_layer_is_loaded", &confined, "log was allowed in the sandbox, but*");
    let unsaved =
        |history: &mut History| history.entries.retain(|entry| !matches!(entry.what, O::Port { op: Op::Rename, .. }));
    check("a_child_shares_its_parents_rules", &unsaved, "*reported as committed, but the disk shows it failed");
    let given_up = |history: &mut History| {
        unsaved(history);
        history.entries.retain(|entry| !matches!(entry.what, O::CommitReported { .. }));
    };
    check("a_child_shares_its_parents_rules", &given_up, "*nothing stood in its way");
    let timid = |history: &mut History| {
        let refusal = O::NotStarted { session: SessionNo(0), error: String::new() };
        history.entries.truncate(history.find(|what| matches!(what, O::Started { .. })));
        history.insert_after(history.entries.len() - 1, Actor::Scenario, refusal);
    };
    check("once_is_not_remembered", &timid, "session main did not start, but nothing was wrong");
}
