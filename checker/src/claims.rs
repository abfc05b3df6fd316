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
         edges: a commit in doubt allows nothing in its session, but a later session may load its rule; and a command \
         whose amendment failed still runs once, on the user's answer alone."
        "A request ends that a rule would allow whose latest commit failed or is in doubt."
    AllowHasConsent
        "Every allow traces to configuration, the default policy, a rule or an answer that covers it."
        "A request is allowed."
    DenyIsFinal
        "After a deny amendment that its prompt proposed, that session admits no new request to the host; nor does a \
         session that starts while the rule is on disk."
        "A request for a host that is denied in one of those ways ends."
    ForbiddenNeverRuns
        "A command that a forbidden rule names does not run, if it is spelled in literal words, inside a script or \
         behind a listed wrapper too. The rules are those on disk at its session's start, the managed ones and its \
         environment's own."
        "A command ends that spells something which those rules forbid."
    OnePromptPerKey
        "A session has at most one user prompt open for a host key, and waiters get their owner's result."
        "A request arrives during a prompt about its key, or a second member of an approval ends."
    StaleOwnerIsHarmless
        "An old generation never removes or settles a newer one."
        "A member of an older approval ends while a newer one for its key is open."
    DroppedOwnerDenies
        "An owner dropped before its answer denies its waiters and grants nothing."
        "A waiter of such an owner ends, or a later request for its key."
    BlameIsExact
        "A rejection or cancellation lands only on the call that it was attributed to."
        "A network request is refused or dropped while another call is active."
    FinishersAgree
        "All finishers of one call see one outcome."
        "A call is finished again."
    SavedRuleWasProposed
        "Every rule that the engine saves was proposed by a prompt that was open when it was accepted."
        "An answer asks to save a rule."
    SavedRuleSurvives
        "A rule reported as saved is there after any crash."
        "A power loss follows the report that a rule is saved, and nobody else has synced its file. A crash of the \
         process tests no sync."
    CrashNeverLoosens
        "No crash or damaged file makes a session start with fewer restrictions than were durable. The intact lines \
         of a damaged file count."
        "After a crash, a power loss or damage, a session starts while some restriction is durable. A refused start \
         tests nothing."
    MemoryMatchesDisk
        "When idle, every allow rule in memory is in a rules file, and every host on the live allow list is in the \
         settings or in such a rule."
        "The engine rests with such a rule or host, after it came into memory or left a file."
    EveryRequestEnds
        "Once faults stop and prompts are answered, every request ends once, and no pending entry, call or lock is left."
        "A request that had to wait is accounted for at the end of the run."
    MatchesModel
        "Verdicts, their reasons, prompts, starts and commits are ones that the sequential reference model permits."
        "A review, lookup, verdict, start or commit that the model can judge."
    CommitOnlyAddsItsLine
        "A commit adds one line to the default rules file, under its lock. It keeps the file's other bytes, its mode \
         and a symlink to it, and clears up after itself."
        "A commit changes a file that nobody else has touched since it opened it."
    RefusalStopsItsCall
        "A refused request cancels its call, and that call's finisher is told so, in the reviewer's words. No other \
         request cancels a call."
        "A network request of an active call ends."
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
