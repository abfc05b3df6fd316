//! A command that a forbidden rule names does not run, however it is spelled in literal words.
//!
//! The rules are those that were on disk while its session loaded, the managed ones and its environment's own. What it
//! spells is known from its own words or from the history's author, never from the engine's reading of the script.
//!
//! Premise: a command ends that spells something which those rules forbid, when it came or now.

use super::{Check, Tally};
use crate::history::{Command, RequestNo, Response};
use crate::ledger::{Ledger, OwnPolicy};
use crate::read::{Decision, Prefix, Rule};
use crate::shape::Shape;

#[derive(Default)]
pub(super) struct ForbiddenNeverRuns;

impl Check for ForbiddenNeverRuns {
    fn delivered(&mut self, request: RequestNo, response: &Response, ledger: &Ledger, tally: &mut Tally<'_>) {
        let facts = &ledger.requests[request];
        let Some(command) = facts.command() else { return };
        let loaded = ledger.rules_of(facts.session).restrictions.prefixes().map(|(rule, ())| rule);
        let policies = facts.own_policy.iter().chain(ledger.changed_policy(facts).flatten());
        let rules = loaded.chain(policies.flat_map(OwnPolicy::rules));
        let mut forbidden = rules.filter(|rule| rule.decision() == Decision::Forbidden);
        let names_it =
            |rule: &&Rule| rule.prefix().is_some_and(|prefix| command.spelled().any(|argv| prefix.names(argv)));
        if let Some(rule) = forbidden.clone().find(names_it) {
            tally.exercise();
            if response.allowed {
                tally.violate(format_args!("{} ran, although the rule {rule} names it", facts.name));
            }
        } else if forbidden.any(|rule| rule.prefix().is_some_and(|prefix| may_spell(command, prefix))) {
            tally.abstain();
        }
    }
}

fn may_spell(command: &Command, prefix: &Prefix) -> bool {
    let may_wrap = |argv: &[String]| argv.iter().skip(1).any(|word| prefix.may_be_program(word));
    command.spelled().any(|argv| prefix.may_match(argv))
        || command.spells.is_none()
            && (matches!(command.shape(), Shape::Opaque | Shape::Unsure) || command.spelled().any(may_wrap))
}
