//! The invariants: one name, one sentence and one small check each.
//!
//! A check sees what has happened after the ledger has. Whenever its premise holds it counts the case, once: as
//! exercised, as an abstention or as excused. So a pass that never met the premise shows as such.

mod allow_has_consent;
mod blame_is_exact;
mod check;
mod commit_only_adds_its_line;
mod crash_never_loosens;
mod deny_is_final;
mod dispatch;
mod dropped_owner_denies;
mod every_request_ends;
mod failed_commit_cases;
mod finishers_agree;
mod forbidden_never_runs;
mod matches_model;
mod memory_matches_disk;
mod no_allow_after_failed_commit;
mod one_prompt_per_key;
mod outcomes_are_reported;
mod prompt_shows_its_request;
mod refusal_stops_its_call;
mod saved_rule_survives;
mod saved_rule_was_proposed;
mod stale_owner_is_harmless;

use check::{Check, Tally};
pub use failed_commit_cases::{FailedCommitCase, FailedCommitCounts};

use crate::checker::Finding;
use crate::{Counts, Invariant};

/// Hands the list of checks to another macro.
macro_rules! with_checks {
    ($then:ident $($arguments:tt)*) => {
        $then! {
            ($($arguments)*)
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
            commit_only_adds_its_line::CommitOnlyAddsItsLine
            refusal_stops_its_call::RefusalStopsItsCall
            prompt_shows_its_request::PromptShowsItsRequest
            outcomes_are_reported::OutcomesAreReported
        }
    };
}
use with_checks;

macro_rules! declare {
    (() $($module:ident :: $name:ident)*) => {
        #[derive(Default)]
        pub(crate) struct Checks {
            $($module: $module::$name,)*
            /// In the order of [`Invariant::ALL`].
            pub(crate) counts: [Counts; Invariant::ALL.len()],
            /// Not yet taken.
            pub(crate) findings: Vec<Finding>,
        }

        // An invariant with no check would never be violated.
        const _: () = assert!([$(Invariant::$name),*].len() == Invariant::ALL.len());
    };
}
with_checks!(declare);

impl Checks {
    pub(crate) fn failed_commit_cases(&self) -> FailedCommitCounts {
        self.no_allow_after_failed_commit.unsaved.counts
    }
}
