//! Host normalization.

use permitsim_engine::network::Host;

use crate::Trial;

/// A host in normal form is its own normal form, so it means the same after it is saved and read back.
pub fn normalizing_is_idempotent(raw: &str) -> Trial {
    let once = Host::new(raw);
    assert_eq!(Host::new(once.as_str()), once, "{raw:?}");
    assert_eq!(Host::new(&raw.to_ascii_uppercase()), once, "{raw:?} in capitals");
    Trial::judged_if(once.as_str() != raw)
}
