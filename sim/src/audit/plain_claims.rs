//! Each claim for a reader who knows none of our terms. [`Invariant::claim`] has the exact wording, with its exceptions.

use permitsim_checker::Invariant;

const SENTENCES: [(Invariant, &str); Invariant::ALL.len()] = [
    (Invariant::NoAllowAfterFailedCommit, "A rule that could not be saved grants nothing."),
    (Invariant::AllowHasConsent, "Nothing is allowed unless a setting, a rule or an answer permits it."),
    (Invariant::DenyIsFinal, "A host that was denied for good stays blocked, in that session and later ones."),
    (Invariant::ForbiddenNeverRuns, "A plainly written forbidden command does not run, even inside a script."),
    (Invariant::OnePromptPerKey, "Simultaneous requests for one destination share one question and one answer."),
    (Invariant::StaleOwnerIsHarmless, "An outdated approval never decides a newer one."),
    (Invariant::DroppedOwnerDenies, "A question that is abandoned before its answer grants nothing."),
    (Invariant::BlameIsExact, "A refusal never stops an unrelated action."),
    (Invariant::FinishersAgree, "Everything that waits for an action sees the same outcome."),
    (Invariant::SavedRuleWasProposed, "A rule is saved only if it was offered and accepted."),
    (Invariant::SavedRuleSurvives, "A rule that was reported as saved survives a crash or a power cut."),
    (Invariant::CrashNeverLoosens, "A crash or a damaged file never lifts a saved restriction."),
    (Invariant::MemoryMatchesDisk, "Every standing permission in use is also on record in a file or the settings."),
    (Invariant::EveryRequestEnds, "No request hangs once faults stop and questions are answered."),
    (Invariant::MatchesModel, "Decisions agree with a separate, simpler model of the rules."),
    (Invariant::CommitOnlyAddsItsLine, "Saving a rule adds that one line, and changes nothing else."),
    (Invariant::RefusalStopsItsCall, "A refused connection stops the action that asked for it."),
    (Invariant::PromptShowsItsRequest, "A question shows exactly the request that its answer decides."),
    (Invariant::OutcomesAreReported, "Every answer, refused host and failed save is reported once."),
];

pub(super) fn plainly(invariant: &Invariant) -> &'static str {
    SENTENCES.iter().find(|(name, _)| name == invariant).expect("each invariant has a sentence").1
}
