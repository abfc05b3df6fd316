//! A command that a forbidden rule names does not run, however it is spelled in literal words.
//!
//! The oracle is the workload's own knowledge of what it spelled, never the engine's reading of the script.
//!
//! Premise: a command ends that spells something which its session's rules or its environment's forbid, when
//! it came or now.

use permitsim_engine::rules::Decision;

use super::{Check, Tally};
use crate::simulator::history::{Entry, Observation, OwnPolicy, Rule, Wish};
use crate::simulator::ledger::{Ledger};

#[derive(Default)]
pub(super) struct ForbiddenNeverRuns;

impl Check for ForbiddenNeverRuns {
    fn observe(&mut self, entry: &Entry, ledger: &Ledger, tally: &mut Tally) {
        let Observation::Delivered { request, got } = &entry.what else { return };
        let facts = &ledger.requests[*request];
        let Wish::Command { command, .. } = &facts.wish else { return };
        let policies = facts.own_policy.iter().chain(ledger.changed_policy(facts).flatten());
        let rules = ledger.sessions[facts.session].forbidden.iter().chain(policies.flat_map(OwnPolicy::rules));
        let names_it = |rule: &&Rule| rule.prefix().is_some_and(|prefix| command.spelled().any(|argv| prefix.names(argv)));
        let Some(rule) = rules.filter(|rule| rule.decision() == Decision::Forbidden).find(names_it) else { return };
        tally.exercise();
        if got.is_allow() {
            tally.violate(format_args!("{} ran, although the rule {rule} names it", ledger.names.requests[*request]));
        }
    }
}
