//! A value that is written once and read by any number of waiters.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use crate::sync::{Arc, Mutex};

/// Clones share the value.
#[derive(Clone)]
pub(crate) struct Slot<T>(Arc<Mutex<State<T>>>);

struct State<T> {
    value: Option<T>,
    wakers: BTreeMap<u64, Waker>,
    next_waiter: u64,
}

impl<T: Clone> Slot<T> {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Mutex::new(State { value: None, wakers: BTreeMap::new(), next_waiter: 0 })))
    }

    /// Writes the value and wakes the waiters, unless it has been written. Says whether this call wrote it.
    pub(crate) fn publish(&self, value: T) -> bool {
        let wakers = {
            let mut state = self.0.lock();
            if state.value.is_some() {
                return false;
            }
            state.value = Some(value);
            std::mem::take(&mut state.wakers)
        };
        wakers.into_values().for_each(Waker::wake);
        true
    }

    pub(crate) fn get(&self) -> Option<T> {
        self.0.lock().value.clone()
    }

    pub(crate) fn wait(&self) -> Wait<T> {
        Wait { state: self.0.clone(), registered: None }
    }
}

/// Takes its waker along when it is dropped, so that a long-lived slot does not collect them.
pub(crate) struct Wait<T> {
    state: Arc<Mutex<State<T>>>,
    registered: Option<u64>,
}

impl<T: Clone> Future for Wait<T> {
    type Output = T;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        let this = self.get_mut();
        // The look and the registration share one lock, or a publication between them would wake nobody.
        let mut state = this.state.lock();
        if let Some(value) = &state.value {
            this.registered = None;
            return Poll::Ready(value.clone());
        }
        let waiter = *this.registered.get_or_insert_with(|| {
            state.next_waiter += 1;
            state.next_waiter
        });
        state.wakers.insert(waiter, context.waker().clone());
        Poll::Pending
    }
}

impl<T> Drop for Wait<T> {
    fn drop(&mut self) {
        if let Some(waiter) = self.registered {
            self.state.lock().wakers.remove(&waiter);
        }
    }
}
