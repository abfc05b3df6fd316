//! What a call will be told when it finishes: decided once, for every finisher.

use crate::Rejection;
use crate::sync::Mutex;
use crate::wait::Cancel;

const CANCELLED: &str = "network approval was cancelled before a decision was returned";

pub(crate) struct Outcome {
    phase: Mutex<Phase>,
    cancel: Cancel,
}

enum Phase {
    Active(Option<Rejection>),
    Finished(Result<(), Rejection>),
}

impl Outcome {
    pub(crate) fn new() -> Self {
        Self { phase: Mutex::new(Phase::Active(None)), cancel: Cancel::new() }
    }

    /// The flag that stops the call's process.
    pub(crate) fn cancel(&self) -> &Cancel {
        &self.cancel
    }

    /// Stores a rejection that the engine chose, over any earlier one.
    pub(crate) fn store(&self, rejection: Rejection) {
        if let Phase::Active(stored) = &mut *self.phase.lock() {
            *stored = Some(rejection);
        }
    }

    /// Stores a rejection unless a better one is there, and cancels either way. A finished call is left alone.
    pub(crate) fn fall_back(&self, rejection: impl FnOnce() -> Rejection) {
        match &mut *self.phase.lock() {
            Phase::Active(stored) => stored.get_or_insert_with(rejection),
            Phase::Finished(_) => return,
        };
        self.cancel.raise();
    }

    /// The first finish decides. It also reads the cancel flag for all the others, since that can still be raised.
    pub(crate) fn finish(&self) -> Result<(), Rejection> {
        let mut phase = self.phase.lock();
        let result = match &mut *phase {
            Phase::Finished(result) => return result.clone(),
            Phase::Active(stored) => match stored.take() {
                Some(rejection) => Err(rejection),
                None if self.cancel.is_raised() => Err(Rejection::new(CANCELLED)),
                None => Ok(()),
            },
        };
        *phase = Phase::Finished(result.clone());
        result
    }
}
