//! How often each invariant must have been exercised for an audit to be complete.
//!
//! A floor is about what 1,000 seeds of the random search give, rounded down to 1, 2 or 5 times a power of ten. The
//! audit's own search has twenty times as many seeds, and 50 seeds give a twentieth as much. docs/audit.md has the table.

use permitsim_checker::Invariant;

const FLOORS: [(Invariant, u64); Invariant::ALL.len()] = [
    (Invariant::NoAllowAfterFailedCommit, 500),
    (Invariant::AllowHasConsent, 5_000),
    (Invariant::DenyIsFinal, 2_000),
    (Invariant::ForbiddenNeverRuns, 2_000),
    (Invariant::OnePromptPerKey, 1_000),
    (Invariant::StaleOwnerIsHarmless, 20),
    (Invariant::DroppedOwnerDenies, 200),
    (Invariant::BlameIsExact, 500),
    (Invariant::FinishersAgree, 100),
    (Invariant::SavedRuleWasProposed, 1_000),
    (Invariant::SavedRuleSurvives, 20),
    (Invariant::CrashNeverLoosens, 500),
    (Invariant::MemoryMatchesDisk, 5_000),
    (Invariant::EveryRequestEnds, 5_000),
    (Invariant::MatchesModel, 20_000),
    (Invariant::CommitOnlyAddsItsLine, 500),
    (Invariant::RefusalStopsItsCall, 1_000),
    (Invariant::PromptShowsItsRequest, 5_000),
    (Invariant::OutcomesAreReported, 10_000),
];

/// For each claim about a real program. A live run costs as much as a thousand simulated ones.
pub(super) const LIVE_FLOOR: u64 = 5;

pub(super) fn floor(invariant: Invariant) -> u64 {
    FLOORS.iter().find(|(name, _)| *name == invariant).expect("each invariant has a floor").1
}
