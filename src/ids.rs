//! Names for environments and requests.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A place where tools run. Approvals for the session do not cross from one to another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct EnvironmentId(Arc<str>);

impl EnvironmentId {
    /// The environment of that name.
    pub fn new(name: &str) -> Self {
        Self(name.into())
    }
}

/// `local`.
impl Default for EnvironmentId {
    fn default() -> Self {
        Self::new("local")
    }
}

impl fmt::Display for EnvironmentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Tells apart the requests of one session, whether for a host, a command or a patch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(pub(crate) u64);
