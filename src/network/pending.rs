//! Pending approvals: one owner per key, and only that owner may settle it.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use crate::sync::{Arc, Mutex};
use crate::wait::Slot;

/// Tells apart the approvals of one session, those with the same key included. Later ones are greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Generation(u64);

impl Generation {
    /// Its number, counted from 1.
    pub fn number(self) -> u64 {
        self.0
    }
}

pub(crate) struct Pending<K, T>(Arc<Mutex<State<K, T>>>);

struct State<K, T> {
    entries: BTreeMap<K, Waiter<T>>,
    latest: Generation,
}

pub(crate) enum Role<K: Ord, T: Clone> {
    Owner(Owner<K, T>),
    Waiter(Waiter<T>),
}

impl<K: Ord + Clone, T: Clone> Pending<K, T> {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Mutex::new(State { entries: BTreeMap::new(), latest: Generation(0) })))
    }

    /// Joins the approval for `key`, or opens it. An owner that is dropped unsettled publishes `on_drop`.
    pub(crate) fn join(&self, key: K, on_drop: T) -> Role<K, T> {
        let mut state = self.0.lock();
        let State { entries, latest } = &mut *state;
        match entries.entry(key.clone()) {
            Entry::Occupied(open) => Role::Waiter(open.get().clone()),
            Entry::Vacant(vacant) => {
                latest.0 += 1;
                let entry = vacant.insert(Waiter { generation: *latest, result: Slot::new() }).clone();
                Role::Owner(Owner { state: self.0.clone(), key, entry, on_drop })
            }
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.0.lock().entries.len()
    }
}

/// A claim on an approval's result. Dropping it has no effect.
#[derive(Clone)]
pub(crate) struct Waiter<T> {
    generation: Generation,
    result: Slot<T>,
}

impl<T: Clone> Waiter<T> {
    pub(crate) fn generation(&self) -> Generation {
        self.generation
    }

    pub(crate) async fn result(self) -> T {
        self.result.wait().await
    }
}

/// The right and the duty to settle one approval.
pub(crate) struct Owner<K: Ord, T: Clone> {
    state: Arc<Mutex<State<K, T>>>,
    key: K,
    entry: Waiter<T>,
    on_drop: T,
}

impl<K: Ord, T: Clone> Owner<K, T> {
    pub(crate) fn generation(&self) -> Generation {
        self.entry.generation
    }

    /// Lets the owner's request wait for the result while something else settles it.
    pub(crate) fn waiter(&self) -> Waiter<T> {
        self.entry.clone()
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.entry.result.get().is_some()
    }

    /// Ends the approval. Only the first result counts.
    pub(crate) fn settle(&self, result: T) {
        // Remove before publishing: a woken waiter may retry at once, and must not join the approval that has ended.
        let mut state = self.state.lock();
        // Since this owner first settled, the key may have gone to a successor.
        if state.entries.get(&self.key).is_some_and(|open| open.generation == self.entry.generation) {
            state.entries.remove(&self.key);
        }
        drop(state);
        self.entry.result.publish(result);
    }
}

impl<K: Ord, T: Clone> Drop for Owner<K, T> {
    fn drop(&mut self) {
        self.settle(self.on_drop.clone());
    }
}
