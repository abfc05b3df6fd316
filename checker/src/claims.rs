//! What the checker claims: each invariant's name, sentence and premise.

use serde::{Deserialize, Serialize};

macro_rules! claims {
    ($($name:ident $claim:literal $premise:literal)*) => {
        /// A claim that is checked after every event of a history. Displays as its name.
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

            /// What has to happen for a history to put the claim to the test.
            pub fn premise(self) -> &'static str {
                match self {
                    $(Self::$name => $premise,)*
                }
            }
        }
    };
}

claims! {
    NoAllowAfterFailedCommit
        "No allow rests on a failed commit: not its owner's, a waiter's or a later request's, in any session. Two \
         things are permitted. A later session may load the rule of a commit in doubt, and a command whose rule was \
         not saved still runs once, on the user's answer alone."
        "Saving a rule has failed or is in doubt, and a request that this rule would have allowed then gets its verdict."
    AllowHasConsent
        "Every allow traces to configuration, the default policy, a rule or an answer that covers it."
        "A request is allowed."
    DenyIsFinal
        "After a deny amendment that its prompt proposed, that session admits no new request to the host; nor does a \
         session that starts while the rule is on disk."
        "A host has been denied in one of those ways, and a request for it then gets its verdict."
    ForbiddenNeverRuns
        "A command that a forbidden rule names does not run, if it is spelled in literal words, inside a script or \
         behind a listed wrapper too. The rules are those on disk at its session's start, the managed ones and its \
         environment's own."
        "A command contains words that those rules forbid, and gets its verdict."
    OnePromptPerKey
        "A session has at most one user prompt open for a host key, and waiters get their owner's result."
        "A request arrives while the user is being asked about the same host key, or requests share an approval."
    StaleOwnerIsHarmless
        "An older approval for a host key never removes or settles a newer one."
        "A request of an older approval ends while a newer approval for the same host key is open."
    DroppedOwnerDenies
        "An owner dropped before its answer denies its waiters and grants nothing."
        "An owner has been dropped, and one of its waiters or a later request for the same host key then ends."
    BlameIsExact
        "A rejection or cancellation lands only on the call that it was attributed to."
        "A network request is refused or dropped while another call is active."
    FinishersAgree
        "All finishers of one call see one outcome."
        "The result of one call is asked for a second time."
    SavedRuleWasProposed
        "Every rule that the engine saves was proposed by a prompt that was open when it was accepted."
        "An answer asks to save a rule."
    SavedRuleSurvives
        "A rule reported as saved is there after any crash."
        "The power is lost after a rule was reported as saved, and nobody else has synced its file. A crash of the \
         process alone does not test this."
    CrashNeverLoosens
        "No crash or damaged file makes a session start with fewer restrictions than were durable. The intact lines \
         of a damaged file count."
        "After a crash, a power loss or damage, a session starts while some restriction is durable. A refused start \
         tests nothing."
    MemoryMatchesDisk
        "When idle, every allow rule in memory is in a rules file, and every host on the live allow list is in the \
         settings or in such a rule."
        "An allow rule or an allowed host has come into memory or left a file, and the engine is then idle."
    EveryRequestEnds
        "Once faults stop and prompts are answered, every request ends once, and no pending entry, call or lock is left."
        "A request had to wait, and the run has come to its end."
    MatchesModel
        "Verdicts, their reasons, prompts, starts and commits are ones that the sequential reference model permits."
        "There is a review, name lookup, verdict, start or commit that the reference model can judge."
    CommitOnlyAddsItsLine
        "A commit adds one line to the default rules file, under its lock. It keeps the file's other bytes, its mode \
         and a symlink to it, and clears up after itself."
        "A commit changes a file that nobody else has touched since it opened it."
    RefusalStopsItsCall
        "A refused request cancels its call, and that call's finisher is told so, in the reviewer's words. No other \
         request cancels a call."
        "A network request ends while its call is still running."
    PromptShowsItsRequest
        "A prompt shows the very request that its answer will decide, under an id of its own, and proposes only a rule \
         that matches it."
        "A prompt opens."
    OutcomesAreReported
        "The embedding program is told, once, of each answered review, each refused host, and each rule that was not \
         saved. A proxy also tells it what each request asks for, and of each client that it turns away or cannot connect."
        "A review is answered, a host is refused, a commit ends, or the proxy has something to report."
}

impl Invariant {
    /// What the check has to take from the engine's own account, because an outsider cannot see it.
    pub fn engine_account(self) -> Option<&'static str> {
        match self {
            Self::OnePromptPerKey | Self::StaleOwnerIsHarmless | Self::DroppedOwnerDenies => {
                Some("which request owns an approval, and which waits for it")
            }
            Self::SavedRuleWasProposed => Some("what a prompt proposes"),
            Self::CrashNeverLoosens => Some("the rules that a session has loaded, until a request shows it"),
            Self::MemoryMatchesDisk => Some("the rules and the allowed hosts in a session's memory"),
            Self::EveryRequestEnds => Some("the approvals, calls and locks that a session still holds at the end"),
            Self::NoAllowAfterFailedCommit
            | Self::AllowHasConsent
            | Self::DenyIsFinal
            | Self::ForbiddenNeverRuns
            | Self::BlameIsExact
            | Self::FinishersAgree
            | Self::SavedRuleSurvives
            | Self::MatchesModel
            | Self::CommitOnlyAddsItsLine
            | Self::RefusalStopsItsCall
            | Self::PromptShowsItsRequest
            | Self::OutcomesAreReported => None,
        }
    }
}
