//! The invariants: one name, one sentence and one small check each.
//!
//! Every check sees every entry of the history, after the ledger has. It counts the times that its premise held, so
//! that a pass which never met the premise shows as such.

use std::fmt;

use permitsim_checker::Invariant;

use crate::simulator::coverage::Cases;
use crate::simulator::history::Entry;
use crate::simulator::ledger::Ledger;

trait Check {
    fn observe(&mut self, entry: &Entry, ledger: &Ledger, tally: &mut Tally);
}

/// What one check has found.
#[derive(Default)]
struct Tally {
    exercised: u64,
    broken: Vec<String>,
}

impl Tally {
    /// The premise held.
    fn exercise(&mut self) {
        self.exercised += 1;
    }

    fn violate(&mut self, how: fmt::Arguments<'_>) {
        self.broken.push(how.to_string());
    }
}

macro_rules! invariants {
    ($($module:ident :: $name:ident)*) => {
        $(mod $module;)*

        #[derive(Default)]
        pub(crate) struct Checkers {
            $($module: ($module::$name, Tally),)*
        }

        impl Checkers {
            /// Reports each invariant that this entry breaks, and how.
            pub(crate) fn observe(&mut self, entry: &Entry, ledger: &Ledger, mut report: impl FnMut(Invariant, String)) {
                $(
                    let (check, tally) = &mut self.$module;
                    check.observe(entry, ledger, tally);
                    if !tally.broken.is_empty() {
                        tally.broken.drain(..).for_each(|how| report(Invariant::$name, how));
                    }
                )*
            }

            /// How often each premise held, in the order of [`Invariant::ALL`].
            pub(crate) fn counts(&self) -> [permitsim_checker::Counts; Invariant::ALL.len()] {
                [$(permitsim_checker::Counts::new(self.$module.1.exercised, 0, 0)),*]
            }
        }
    };
}

invariants! {
    no_allow_after_failed_commit::NoAllowAfterFailedCommit
    allow_has_consent::AllowHasConsent
    deny_is_final::DenyIsFinal
    forbidden_never_runs::ForbiddenNeverRuns
    one_prompt_per_key::OnePromptPerKey
    stale_owner_is_harmless::StaleOwnerIsHarmless
    dropped_owner_denies::DroppedOwnerDenies
    blame_is_exact::BlameIsExact
    finishers_agree::FinishersAgree
    saved_rule_was_proposed::SavedRuleWasProposed
    saved_rule_survives::SavedRuleSurvives
    crash_never_loosens::CrashNeverLoosens
    memory_matches_disk::MemoryMatchesDisk
    every_request_ends::EveryRequestEnds
    matches_model::MatchesModel
}

impl Checkers {
    pub(crate) fn failed_commit_cases(&self) -> Cases {
        self.no_allow_after_failed_commit.0.split.cases
    }
}

#[cfg(test)]
mod tests;
