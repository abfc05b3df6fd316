//! No allow rests on a failed commit. On turmoil, an origin that receives bytes shows an allow, whatever the verdict was.
//!
//! Premise: a request ends, and a commit that failed or is in doubt had asked to allow what it asks for. Once that
//! rule is saved after all, no request counts.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use super::failed_commit_cases::UnsavedRules;
use super::{Check, Tally};
use crate::Counts;
use crate::history::{ClientNo, CommitOutcome, RequestNo, Response, View};
use crate::ledger::{Credit, End, Justification, Ledger, RuleChange, Standing};
use crate::read::Host;

#[derive(Default)]
pub(super) struct NoAllowAfterFailedCommit {
    pub(super) unsaved: UnsavedRules,
    /// On turmoil, each host whose allow rule has ever failed to be saved.
    ever_unsaved: BTreeSet<Host>,
}

impl Check for NoAllowAfterFailedCommit {
    fn commit_ended(&mut self, request: RequestNo, ledger: &Ledger, tally: &mut Tally<'_>) {
        let facts = &ledger.requests[request];
        let Some(commit) = facts.commit.as_ref().filter(|commit| commit.rule().allows()) else { return };
        self.unsaved.follow(facts, commit, ledger);
        if commit.outcome() == Some(CommitOutcome::Committed) {
            return;
        }
        self.ever_unsaved.extend(commit.rule().host().filter(|_| facts.client.is_some()).cloned());
        // An engine's own log may have the verdict first. An allow of a host is then on credit.
        let is_judged = facts.end == Some(End::Denied) || facts.end == Some(End::Allowed) && facts.target().is_none();
        if ledger.view == View::Outside && is_judged {
            tally.exercise();
        }
    }

    fn delivered(&mut self, request: RequestNo, response: &Response, ledger: &Ledger, tally: &mut Tally<'_>) {
        let (facts, support) = (&ledger.requests[request], &ledger.latest_support);
        let standing = support.standing().filter(|_| response.allowed);
        let has_broken = || support.justifications.iter().any(|it| it.standing() == Standing::Broken);
        let setback = self.unsaved.allowing(facts);
        match standing {
            Some(Standing::Pending) => return,
            Some(Standing::Unknown) if setback.is_some() || has_broken() => return tally.abstain(),
            Some(Standing::Broken) => report(&facts.name, &support.justifications, tally),
            Some(Standing::Unknown | Standing::Sound) | None if setback.is_none() => return,
            Some(Standing::Unknown | Standing::Sound) | None => {}
        }
        tally.exercise();
        setback.into_iter().for_each(|setback| self.unsaved.count(facts, response, &setback, ledger));
    }

    fn credit_settled(&mut self, credit: &Credit, standing: Standing, _: &Ledger, tally: &mut Tally<'_>) {
        match standing {
            Standing::Broken => {
                tally.add(Counts::new(credit.own + credit.later, 0, 0));
                report(&credit.first, &credit.justifications, tally);
            }
            Standing::Unknown => tally.add(Counts::new(0, credit.later, 0)),
            Standing::Pending | Standing::Sound => {}
        }
    }

    /// An allow that the proxy reported has been weighed already.
    fn received(&mut self, client: ClientNo, _: SocketAddr, ledger: &Ledger, tally: &mut Tally<'_>) {
        let facts = &ledger.wire.clients[client];
        if self.ever_unsaved.contains(&facts.target.host) && !facts.was_allowed() {
            let name = &facts.name;
            tally.violate(format_args!("{name} reached its origin with no allow, and its host's rule was not saved"));
        }
    }

    fn rule_changed(&mut self, change: &RuleChange, _: &Ledger, _: &mut Tally<'_>) {
        self.unsaved.see(change);
    }

    fn power_lost(&mut self, _: bool, ledger: &Ledger, _: &mut Tally<'_>) {
        self.unsaved.power_lost = ledger.now;
    }
}

fn report(allowed: &str, broken: &[Justification], tally: &mut Tally<'_>) {
    let Some(attempt) = broken.iter().find_map(Justification::attempt) else { return };
    let went = if attempt.outcome() == Some(CommitOutcome::Failed) { "failed" } else { "is in doubt" };
    tally.violate(format_args!("{allowed} was allowed on the rule {} alone, whose commit {went}", attempt.rule));
}
