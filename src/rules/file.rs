//! One evaluated rule file.

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};

use super::language::{self, PathExample, Size};
use super::{HostExecutable, NetworkRule, PrefixRule, RuleError};

/// The size of the largest rule file that loads.
pub const MAX_FILE_BYTES: usize = 64 << 20;

/// The rules of one file, in the order in which it made them.
///
/// Its examples have been checked, except those that name a program by path: they depend on the `host_executable`
/// entries of earlier files, so [`Policy::new`](super::Policy::new) checks them.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct RuleFile(pub(super) Contents, #[serde(skip)] pub(super) Option<Size>);

/// By its rules, whichever reader made them.
impl PartialEq for RuleFile {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for RuleFile {}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Contents {
    pub(super) path: Arc<Path>,
    pub(super) prefix_rules: Vec<PrefixRule>,
    pub(super) network_rules: Vec<NetworkRule>,
    pub(super) host_executables: Vec<HostExecutable>,
    pub(super) path_examples: Vec<PathExample>,
}

impl RuleFile {
    pub(super) fn new(contents: Contents) -> Self {
        Self(contents, None)
    }

    pub(super) fn of_literal_calls(self, size: Size) -> Self {
        Self(self.0, Some(size))
    }

    /// `None` unless it is known to hold only literal calls.
    pub(super) fn literal_size(&self) -> Option<Size> {
        self.1
    }

    /// Reads a file of calls whose arguments are all literals, in time and memory linear in its size.
    ///
    /// It accepts nothing that Starlark refuses. For a file that uses more of the language, the error's
    /// [`needs_starlark`](RuleError::needs_starlark) is true.
    ///
    /// ```
    /// # use permitsim_engine::rules::RuleFile;
    /// let error = RuleFile::parse_literal("a.rules".as_ref(), r#"prefix_rule(pattern=["cargo", "te"#).unwrap_err();
    /// assert_eq!((error.line(), error.column()), (Some(1), Some(31)));
    /// ```
    pub fn parse_literal(path: &Path, text: &str) -> Result<Self, RuleError> {
        language::parse_literal(path, text)
    }

    /// The path that it was evaluated under.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// Its prefix rules.
    pub fn prefix_rules(&self) -> &[PrefixRule] {
        &self.0.prefix_rules
    }

    /// Its network rules.
    pub fn network_rules(&self) -> &[NetworkRule] {
        &self.0.network_rules
    }

    /// Its `host_executable` entries, replaced ones included.
    pub fn host_executables(&self) -> &[HostExecutable] {
        &self.0.host_executables
    }
}

impl<'de> Deserialize<'de> for RuleFile {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut file = Contents::deserialize(deserializer)?;
        let prefix = file.prefix_rules.iter_mut().flat_map(|rule| &mut rule.source);
        let network = file.network_rules.iter_mut().flat_map(|rule| &mut rule.source);
        for source in prefix.chain(network).chain(file.host_executables.iter_mut().map(|entry| &mut entry.source)) {
            source.path = Arc::clone(&file.path);
        }
        Ok(Self::new(file))
    }
}
