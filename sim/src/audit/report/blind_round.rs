//! How the checks fared on bugs that were written without sight of them. docs/explore.md has the method.

use std::fmt;

use serde::Serialize;

/// What was caught at the first try. It is measured apart from any audit, since no bug is blind twice.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct BlindRound {
    bugs: u32,
    caught_by_search: u32,
    caught_by_audit: u32,
}

pub(super) const LATEST: BlindRound = BlindRound { bugs: 45, caught_by_search: 44, caught_by_audit: 44 };

impl fmt::Display for BlindRound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { bugs, caught_by_search, caught_by_audit } = self;
        write!(
            f,
            "Of {bugs} model-written bugs that the checks had never met, the generated search caught {caught_by_search} \
             at the first try, and the default audit {caught_by_audit}."
        )
    }
}
