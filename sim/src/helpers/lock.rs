//! The one mutex of this crate.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A mutex that a panic does not poison.
///
/// A run catches the panics of the engine and reports them. The state that it reports from has to stay readable, and
/// a second panic in a destructor would abort the process.
#[derive(Debug, Default)]
pub(crate) struct Lock<T>(Mutex<T>);

impl<T> Lock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
