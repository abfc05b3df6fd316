//! Rule files: their language, matching, loading, and the commit that saves a rule.

mod amendment;
mod caseless;
mod commit;
mod error;
mod executables;
mod file;
mod index;
mod language;
mod load;
mod managed;
mod matching;
mod policy;
mod program;
mod rule;
mod store;

pub use amendment::{Action, Amendment, AmendmentError};
pub use caseless::fold as fold_case;
pub(crate) use commit::LOCK_DEADLINE;
pub use commit::{CommitOutcome, RulesFile, SaveError};
pub use error::RuleError;
pub use file::{MAX_FILE_BYTES, RuleFile};
pub use language::LiteralEvaluator;
#[cfg(feature = "starlark")]
pub use language::StarlarkEvaluator;
pub use load::{LoadError, RuleSources};
pub use managed::ManagedRules;
pub use matching::RuleMatch;
pub use policy::{Fingerprint, Policy};
pub use program::Directories;
pub(crate) use program::normalize;
pub use rule::{Alternatives, Decision, HostExecutable, NetworkRule, PrefixRule, Source};
pub(crate) use store::RuleStore;
