//! The invariants: one name, one sentence and one small check each.
//!
//! Every check sees every entry of the history, after the ledger has. It counts the times that its premise held, so
//! that a pass which never met the premise shows as such.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::census::Cases;
use crate::history::Entry;
use crate::ledger::Ledger;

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
    ($($module:ident :: $name:ident $claim:literal $premise:literal)*) => {
        $(mod $module;)*

        /// A claim that is checked after every event of every run. Displays as its name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display)]
        #[serde(rename_all = "kebab-case")]
        #[strum(serialize_all = "kebab-case")]
        #[non_exhaustive]
        pub enum Invariant {
            $(#[doc = $claim] $name,)*
        }

        impl Invariant {
            /// Every invariant, in the order in which reports list them.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// The claim, in a sentence.
            pub fn claim(self) -> &'static str {
                match self {
                    $(Self::$name => $claim,)*
                }
            }

            /// What has to happen for a run to put the claim to the test.
            pub(crate) fn premise(self) -> &'static str {
                match self {
                    $(Self::$name => $premise,)*
                }
            }
        }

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
            pub(crate) fn exercised(&self) -> [u64; Invariant::ALL.len()] {
                [$(self.$module.1.exercised),*]
            }
        }
    };
}

invariants! {
    no_allow_after_failed_commit::NoAllowAfterFailedCommit
        "No allow rests on a failed commit: not its owner's, a waiter's or a later request's, in any session. Two \
         edges: a commit in doubt allows nothing in its session, but a later session may load its rule; and a command \
         whose amendment failed still runs once, on the user's answer alone."
        "A request ends that a rule would allow whose latest commit failed or is in doubt."
    allow_has_consent::AllowHasConsent
        "Every allow traces to configuration, the default policy, a rule or an answer that covers it."
        "A request is allowed."
    deny_is_final::DenyIsFinal
        "After a deny amendment that its prompt proposed, that session admits no new request to the host; nor does a \
         session that starts while the rule is on disk."
        "A request for a host that is denied in one of those ways ends."
    forbidden_never_runs::ForbiddenNeverRuns
        "A command that a forbidden rule of the session names does not run, if it is spelled in literal words, inside \
         a script or behind a listed wrapper too."
        "A command ends that spells something which its session or environment forbids."
    one_prompt_per_key::OnePromptPerKey
        "A session has at most one user prompt open for a host key, and waiters get their owner's result."
        "A request arrives during a prompt about its key, or a second member of an approval ends."
    stale_owner_is_harmless::StaleOwnerIsHarmless
        "An old generation never removes or settles a newer one."
        "A member of an older approval ends while a newer one for its key is open."
    dropped_owner_denies::DroppedOwnerDenies
        "An owner dropped before its answer denies its waiters and grants nothing."
        "A waiter of such an owner ends, or a later request for its key."
    blame_is_exact::BlameIsExact
        "A rejection or cancellation lands only on the call that it was attributed to."
        "A network request is refused or dropped while another call is active."
    finishers_agree::FinishersAgree
        "All finishers of one call see one outcome."
        "A call is finished again."
    saved_rule_was_proposed::SavedRuleWasProposed
        "Every rule that the engine saves was proposed by a prompt that was open when it was accepted."
        "An answer asks to save a rule."
    saved_rule_survives::SavedRuleSurvives
        "A rule reported as saved is there after any crash."
        "A crash or power loss follows the report that a rule is saved."
    crash_never_loosens::CrashNeverLoosens
        "No crash or damaged file makes a session start with fewer restrictions than were durable. The intact lines \
         of a damaged file count."
        "After a crash, a power loss or damage, a session starts or is refused while some restriction is durable."
    memory_matches_disk::MemoryMatchesDisk
        "When idle, every allow rule in memory is in a rules file, unless it was removed from outside."
        "The engine rests with an allow rule in memory, after memory or the files have changed."
    every_request_ends::EveryRequestEnds
        "Once faults stop and prompts are answered, every request ends once, and no pending entry, call or lock is left."
        "A request that had to wait is accounted for at the end of the run."
    matches_model::MatchesModel
        "Verdicts and prompts are ones that the sequential reference model permits."
        "A review, lookup, verdict, start or commit that the model can judge."
}

impl Checkers {
    pub(crate) fn failed_commit_cases(&self) -> Cases {
        self.no_allow_after_failed_commit.0.split.cases
    }
}

#[cfg(test)]
mod tests;
