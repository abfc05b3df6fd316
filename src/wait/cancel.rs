//! A flag that is raised once and can be awaited.

use super::slot::{Slot, Wait};

/// Clones share the flag.
#[derive(Clone)]
pub(crate) struct Cancel(Slot<()>);

impl Cancel {
    pub(crate) fn new() -> Self {
        Self(Slot::new())
    }

    /// Says whether this call raised it.
    pub(crate) fn raise(&self) -> bool {
        self.0.publish(())
    }

    pub(crate) fn is_raised(&self) -> bool {
        self.0.get().is_some()
    }

    pub(crate) fn raised(&self) -> Wait<()> {
        self.0.wait()
    }
}
