//! What the ledger works out from short histories, seen from inside.

use std::cell::Cell;
use std::time::Duration;

use super::commit::Attempt;
use super::*;
use crate::history::{
    Actor, Answer, Cause, CommitOutcome, HostRequest, Op, PortResult, RequestKind, Response, Reviewer, RuleFile, With,
};
use crate::read::{Decision, EnvironmentId, Host, Protocol, read_rules};

const S: SessionNo = SessionNo(0);
const FORBID: &str = "prefix_rule([\"rm\"], \"forbidden\")\n";
const ALLOW: &str = "network_rule(host=\"a.example\", protocol=\"https\", decision=\"allow\")\n";

pub(super) fn attempt(outcome: Option<CommitOutcome>) -> Rc<Attempt> {
    let (rule, outcome) = (Rule::Host(Host::new("a.example"), Protocol::Https, Decision::Allow), Cell::new(outcome));
    Rc::new(Attempt { request: RequestNo(0), session: S, began: 0, rule, is_for_a_dropped_owner: false, outcome })
}

fn rule(text: &str) -> Rule {
    read_rules(text.as_bytes()).rules.remove(0)
}

impl Ledger {
    fn empty() -> Self {
        Self::new(View::Inside, Some(Semantics::STRICT), Settings::default())
    }

    fn started() -> Self {
        let mut ledger = Self::empty();
        ledger.load();
        ledger.start();
        ledger
    }

    fn see(&mut self, actor: Actor, event: Event) {
        self.record(&Entry { at: Duration::ZERO, actor, event });
    }

    fn load(&mut self) {
        self.see(Actor::Scenario, Event::Loading { session: S, name: "s".into(), parent: None, shows_rules: true });
    }

    fn start(&mut self) {
        self.see(Actor::Start(S), Event::Session(S, SessionEvent::Start { refused: false, error: String::new() }));
    }

    fn write(&mut self, text: &str, cause: Cause) {
        let content = Some(Arc::new(RuleFile::read(text.into(), |_| None)));
        let actor = if cause == Cause::Engine { Actor::Commit(RequestNo(0)) } else { Actor::Scenario };
        self.see(actor, Event::World(WorldEvent::File { path: "f".into(), content, cause }));
    }

    fn call(&mut self, environment: &str) -> CallNo {
        let (call, environment) = (CallNo::next_in(&self.calls), EnvironmentId::new(environment));
        self.see(Actor::Scenario, Event::CallBegan { call, name: "c".into(), session: S, environment, profile: None });
        call
    }

    fn request(&mut self, number: u32, call: Option<CallNo>) -> &RequestFacts {
        let (request, host, protocol) = (RequestNo(number), Host::new("a.example"), Protocol::Https);
        let target = HostRequest { host, protocol, port: 443, method: None, call, environment: None, addresses: None };
        let kind = RequestKind::Host(Arc::new(target));
        self.see(Actor::Scenario, Event::Requested { request, name: "r".into(), session: S, kind, client: None });
        &self.requests[request]
    }

    fn of_first(&mut self, event: RequestEvent) {
        self.see(Actor::Commit(RequestNo(0)), Event::Request(RequestNo(0), event));
    }

    /// The first request is answered "always", and its commit makes these calls.
    fn commit(&mut self, calls: &[Op]) {
        self.request(0, None);
        self.of_first(RequestEvent::Prompt { by: Reviewer::User, proposed: None });
        self.of_first(RequestEvent::Answer(Box::new(Answer::new(Reviewer::User, With::AllowAlways))));
        self.of_first(RequestEvent::CommitBegan);
        calls.iter().for_each(|op| self.port(*op, PortResult::Done));
    }

    fn port(&mut self, op: Op, result: PortResult) {
        self.see(Actor::Commit(RequestNo(0)), Event::World(WorldEvent::Port { op, target: "f".into(), result }));
    }

    fn author_of(&self, text: &str) -> Option<Author> {
        self.consequences.iter().find_map(|consequence| {
            let Consequence::RuleChanged(change) = consequence else { return None };
            (change.rule == rule(text)).then_some(change.author)
        })
    }

    /// What an allow of a new request would rest on.
    fn standing(&mut self, number: u32) -> Option<Standing> {
        self.request(number, None);
        self.support(RequestNo(number), &Response { allowed: true, ..Response::default() }).standing()
    }
}

#[test]
fn a_session_is_bound_by_what_was_on_disk_for_all_of_its_load() {
    for (before, during, is_bound) in [(FORBID, FORBID, true), (FORBID, "", false), ("", FORBID, false)] {
        let mut ledger = Ledger::empty();
        ledger.write(before, Cause::Edit);
        ledger.load();
        ledger.write(during, Cause::Edit);
        ledger.start();
        ledger.write("", Cause::Edit);
        assert_eq!(ledger.sessions[S].restrictions.get(&rule(FORBID)).is_some(), is_bound, "{before:?}, {during:?}");
    }
}

#[test]
fn a_rule_that_comes_after_the_start_supports_nothing() {
    let mut ledger = Ledger::started();
    ledger.write(ALLOW, Cause::Edit);
    assert_eq!(ledger.standing(0), None);
}

#[test]
fn an_always_stands_or_falls_with_its_commit() {
    for (last, standing) in [(PortResult::Done, Standing::Sound), (PortResult::Failed(libc::EIO), Standing::Broken)] {
        let mut ledger = Ledger::started();
        ledger.commit(&[Op::Open, Op::Sync, Op::Rename]);
        assert_eq!(ledger.standing(1), Some(Standing::Pending));
        ledger.port(Op::SyncDir, last);
        ledger.of_first(RequestEvent::CommitEnded);
        assert_eq!(ledger.standing(2), Some(standing));
    }
}

#[test]
fn a_request_is_attributed_to_its_stamp_or_to_the_only_call() {
    let mut ledger = Ledger::started();
    let first = ledger.call("remote");
    let unstamped = ledger.request(0, None);
    assert_eq!((unstamped.call, &unstamped.environment), (Some(first), &Some(EnvironmentId::new("remote"))));
    let second = ledger.call("local");
    assert!(ledger.request(1, None).key.is_none(), "two calls are active");
    assert_eq!(ledger.request(2, Some(second)).call, Some(second));
    ledger.see(Actor::Scenario, Event::Call(second, CallEvent::Discard));
    assert!(ledger.request(3, Some(second)).key.is_none(), "its call is gone");
}

#[test]
fn a_rename_is_to_blame_for_an_edit_that_it_could_have_seen() {
    for (before, after, author) in [
        (&[Op::Open, Op::Create][..], &[Op::Sync, Op::Rename][..], Author::Engine(Some(RequestNo(0)))),
        (&[Op::Open, Op::Create, Op::Sync], &[Op::Rename], Author::Window),
    ] {
        let mut ledger = Ledger::started();
        ledger.commit(before);
        ledger.write(FORBID, Cause::Edit);
        after.iter().for_each(|op| ledger.port(*op, PortResult::Done));
        ledger.write(ALLOW, Cause::Engine);
        assert_eq!(ledger.author_of(FORBID), Some(author));
    }
}

#[test]
fn what_a_rename_undid_is_excused_only_if_it_could_not_be_carried_over() {
    let overwritten = |then: fn(&mut Ledger)| {
        let mut ledger = Ledger::started();
        ledger.commit(&[Op::Open, Op::Create, Op::Sync]);
        ledger.write(FORBID, Cause::Edit);
        ledger.port(Op::Rename, PortResult::Done);
        ledger.write(ALLOW, Cause::Engine);
        then(&mut ledger);
        ledger.consequences.iter().find_map(|consequence| {
            if let Consequence::Overwritten { is_excused, .. } = consequence { Some(*is_excused) } else { None }
        })
    };
    assert_eq!(overwritten(|ledger| ledger.of_first(RequestEvent::CommitEnded)), Some(false));
    assert_eq!(overwritten(|ledger| ledger.see(Actor::Scenario, Event::Session(S, SessionEvent::Crash))), Some(true));
    let carry_over = |ledger: &mut Ledger| {
        ledger.write(&[ALLOW, FORBID].concat(), Cause::Engine);
        ledger.of_first(RequestEvent::CommitEnded);
    };
    assert_eq!(overwritten(carry_over), None);
}

#[test]
fn a_list_of_justifications_stays_short_and_keeps_its_best() {
    let mut list = Vec::new();
    for outcome in [CommitOutcome::Committed].into_iter().chain([CommitOutcome::Failed; 100]) {
        support::push(&mut list, Justification::Saved(attempt(Some(outcome))));
    }
    assert_eq!((list.len(), support::best(&list)), (3, Some(Standing::Sound)));
}
