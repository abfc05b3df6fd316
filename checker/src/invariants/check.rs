//! What a check can be told, and what it can say.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use crate::checker::Finding;
use crate::history::{Actor, CallNo, ClientNo, CommitOutcome, Entry, Leftover, RequestNo, Response, SessionNo, Shown};
use crate::ledger::{Credit, Ledger, RuleChange, Standing};
use crate::read::{Host, Rule};
use crate::{Counts, Excuse, Invariant, OutsideCause};

/// A check listens for what bears on its claim. `dispatch.rs` says which event leads to which call.
#[allow(unused_variables, reason = "the names say what each argument is")]
pub(super) trait Check {
    /// Every entry, for a check that matches them all itself. It comes after the other calls for that entry.
    fn entry(&mut self, entry: &Entry, ledger: &Ledger, tally: &mut Tally<'_>) {}

    fn session_started(&mut self, session: SessionNo, ledger: &Ledger, tally: &mut Tally<'_>) {}
    fn session_refused(&mut self, session: SessionNo, ledger: &Ledger, tally: &mut Tally<'_>) {}
    fn session_crashed(&mut self, session: SessionNo, ledger: &Ledger, tally: &mut Tally<'_>) {}
    fn remembered(&mut self, session: SessionNo, rules: &[Rule], ledger: &Ledger, tally: &mut Tally<'_>) {}
    fn listed_hosts(
        &mut self,
        session: SessionNo,
        added: &[Host],
        removed: &[Host],
        ledger: &Ledger,
        tally: &mut Tally<'_>,
    ) {
    }

    fn call_cancelled(&mut self, call: CallNo, by: Actor, ledger: &Ledger, tally: &mut Tally<'_>) {}
    fn call_finished(&mut self, call: CallNo, rejection: Rejection<'_>, ledger: &Ledger, tally: &mut Tally<'_>) {}

    fn requested(&mut self, request: RequestNo, ledger: &Ledger, tally: &mut Tally<'_>) {}
    fn role_assigned(&mut self, request: RequestNo, ledger: &Ledger, tally: &mut Tally<'_>) {}
    fn prompted(&mut self, request: RequestNo, ledger: &Ledger, tally: &mut Tally<'_>) {}
    fn shown(&mut self, request: RequestNo, shown: &Shown, ledger: &Ledger, tally: &mut Tally<'_>) {}
    fn answered(&mut self, request: RequestNo, ledger: &Ledger, tally: &mut Tally<'_>) {}
    fn delivered(&mut self, request: RequestNo, response: &Response, ledger: &Ledger, tally: &mut Tally<'_>) {}
    fn dropped(&mut self, request: RequestNo, ledger: &Ledger, tally: &mut Tally<'_>) {}

    fn save_reported(&mut self, request: RequestNo, outcome: CommitOutcome, ledger: &Ledger, tally: &mut Tally<'_>) {}
    fn commit_ended(&mut self, request: RequestNo, ledger: &Ledger, tally: &mut Tally<'_>) {}
    fn credit_settled(&mut self, credit: &Credit, standing: Standing, ledger: &Ledger, tally: &mut Tally<'_>) {}

    fn rule_changed(&mut self, change: &RuleChange, ledger: &Ledger, tally: &mut Tally<'_>) {}
    fn overwritten(&mut self, change: &RuleChange, is_excused: bool, ledger: &Ledger, tally: &mut Tally<'_>) {}
    fn made_durable(&mut self, file: &Arc<str>, rule: &Rule, ledger: &Ledger, tally: &mut Tally<'_>) {}
    fn edited(&mut self, file: &Arc<str>, ledger: &Ledger, tally: &mut Tally<'_>) {}
    /// With `kept_all`, something was not synced, and all of it has survived.
    fn power_lost(&mut self, kept_all: bool, ledger: &Ledger, tally: &mut Tally<'_>) {}

    fn dialed(&mut self, client: ClientNo, origin: SocketAddr, ledger: &Ledger, tally: &mut Tally<'_>) {}
    fn received(&mut self, client: ClientNo, origin: SocketAddr, ledger: &Ledger, tally: &mut Tally<'_>) {}
    fn strayed(&mut self, origin: SocketAddr, ledger: &Ledger, tally: &mut Tally<'_>) {}

    fn idle(&mut self, ledger: &Ledger, tally: &mut Tally<'_>) {}
    fn ended(&mut self, leftovers: &[Leftover], ledger: &Ledger, tally: &mut Tally<'_>) {}

    /// The ledger has let go of what has ended. So must the check, and no later finding may depend on when.
    fn forget(&mut self, ledger: &Ledger, tally: &mut Tally<'_>) {}
}

/// What a call's finisher is told: nothing, or a text and the host that it names.
pub(super) type Rejection<'a> = Option<(&'a str, Option<&'a Host>)>;

/// Where one check counts its cases and reports what it finds.
pub(super) struct Tally<'a> {
    invariant: Invariant,
    counts: &'a mut Counts,
    findings: &'a mut Vec<Finding>,
}

impl<'a> Tally<'a> {
    pub(super) fn new(invariant: Invariant, counts: &'a mut Counts, findings: &'a mut Vec<Finding>) -> Self {
        Self { invariant, counts, findings }
    }

    /// The case was judged, and it could have failed.
    pub(super) fn exercise(&mut self) {
        self.counts.exercised += 1;
    }

    /// The check cannot tell.
    pub(super) fn abstain(&mut self) {
        self.counts.abstained += 1;
    }

    pub(super) fn add(&mut self, counts: Counts) {
        *self.counts += counts;
    }

    pub(super) fn excuse(&mut self, rule: &Rule, file: &str, cause: OutsideCause) {
        self.counts.excused += 1;
        let (invariant, rule, file) = (self.invariant, rule.to_string(), file.to_owned());
        self.findings.push(Finding::Excuse(Excuse { invariant, rule, file, cause }));
    }

    /// A case that has been counted has failed.
    pub(super) fn violate(&mut self, how: fmt::Arguments<'_>) {
        self.findings.push(Finding::Violation(self.invariant, how.to_string()));
    }

    /// A case that had not been counted has failed.
    pub(super) fn fail(&mut self, how: fmt::Arguments<'_>) {
        self.exercise();
        self.violate(how);
    }
}
