//! Rule files: their language, matching, loading, and the commit that saves a rule.

mod amendment;
mod caseless;
mod error;
mod executables;
mod file;
mod index;
mod language;
mod managed;
mod matching;
mod policy;
mod program;
mod rule;

pub use amendment::{Action, Amendment, AmendmentError};
pub use error::RuleError;
pub use file::{MAX_FILE_BYTES, RuleFile};
pub use language::LiteralEvaluator;
#[cfg(feature = "starlark")]
pub use language::StarlarkEvaluator;
pub use managed::ManagedRules;
pub use matching::RuleMatch;
pub use policy::{Fingerprint, Policy};
pub use program::Directories;
pub use rule::{Alternatives, Decision, HostExecutable, NetworkRule, PrefixRule, Source};
