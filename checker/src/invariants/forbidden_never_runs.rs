//! A command that a forbidden rule names does not run, however it is spelled in literal words.
//!
//! The rules are those that were on disk while its session loaded, the managed ones and its environment's own. What it
//! spells is known from its own words or from the history's author, never from the engine's reading of the script.
//!
//! Premise: a command ends that spells something which those rules forbid, when it came or now.

use super::{Check, Tally};
use crate::history::{Command, RequestNo, Response, View};
use crate::ledger::{Ledger, OwnPolicy};
use crate::read::{Decision, Prefix, Rule};
use crate::shape::{Shape, basename};

#[derive(Default)]
pub(super) struct ForbiddenNeverRuns;

impl Check for ForbiddenNeverRuns {
    fn delivered(&mut self, request: RequestNo, response: &Response, ledger: &Ledger, tally: &mut Tally<'_>) {
        let facts = &ledger.requests[request];
        let Some(command) = facts.command() else { return };
        let restrictions = &ledger.rules_of(facts.session).restrictions;
        // An engine's own log seldom says what a command spells.
        let is_left_to_us = ledger.view == View::Outside && command.spells.is_none();
        let wrapped: Vec<_> = command.spelled().filter(|_| is_left_to_us).filter_map(behind_wrappers).collect();
        let for_wrapped = wrapped.iter().flat_map(|argv| restrictions.for_command(argv)).map(|(rule, ())| rule);
        let loaded = restrictions.bearing_on(command).into_iter().chain(for_wrapped);
        let policies = facts.own_policy.iter().chain(ledger.changed_policy(facts).flatten());
        let rules = loaded.chain(policies.flat_map(OwnPolicy::rules));
        let mut forbidden = rules.filter(|rule| rule.decision() == Decision::Forbidden);
        let spelled = || command.spelled().chain(wrapped.iter().copied());
        let names_it = |rule: &&Rule| rule.prefix().is_some_and(|prefix| spelled().any(|argv| prefix.names(argv)));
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

/// The command behind the plainest wrappers, where these have no options.
fn behind_wrappers(argv: &[String]) -> Option<&[String]> {
    let mut rest = argv;
    while let [wrapper, after @ ..] = rest {
        rest = match basename(wrapper) {
            "env" | "sudo" => {
                &after[after.iter().take_while(|word| word.contains('=') && !word.starts_with('-')).count()..]
            }
            "command" | "doas" | "exec" | "nice" | "nohup" | "setsid" | "time" => after,
            _ => break,
        };
    }
    Some(rest).filter(|rest| rest.len() < argv.len())
}

fn may_spell(command: &Command, prefix: &Prefix) -> bool {
    let may_hide = |argv: &[String]| {
        argv.iter().skip(1).any(|word| prefix.may_be_program(word)) || prefix.may_match_without_options(argv)
    };
    command.spelled().any(|argv| prefix.may_match(argv))
        || command.spells.is_none()
            && (matches!(command.shape(), Shape::Opaque | Shape::Unsure) || command.spelled().any(may_hide))
}
