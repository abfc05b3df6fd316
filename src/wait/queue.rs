//! First-come, first-served locks, one for each key, that may be held across an await.
//!
//! The commit lock is a queue with one key. The prompt queues have a key for each host key.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::task::{Poll, Waker};

use crate::sync::{Arc, Mutex};

pub(crate) struct Queue<K>(Arc<Mutex<State<K>>>);

struct State<K> {
    /// The lowest ticket of a key holds its lock.
    tickets: BTreeMap<(K, u64), Option<Waker>>,
    next_ticket: u64,
}

impl<K: Ord + Clone> State<K> {
    fn head(&self, key: &K) -> Option<(u64, &Option<Waker>)> {
        let ((first, number), waker) = self.tickets.range((key.clone(), 0)..).next()?;
        (first == key).then_some((*number, waker))
    }
}

impl<K: Ord + Clone> Queue<K> {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Mutex::new(State { tickets: BTreeMap::new(), next_ticket: 0 })))
    }

    /// Takes a place in line now. The order of these calls is the order in which the lock is held.
    pub(crate) fn join(&self, key: K) -> Ticket<K> {
        let mut state = self.0.lock();
        state.next_ticket += 1;
        let place = (key, state.next_ticket);
        state.tickets.insert(place.clone(), None);
        Ticket { state: self.0.clone(), place }
    }

    /// How many hold a lock or wait for one.
    pub(crate) fn len(&self) -> usize {
        self.0.lock().tickets.len()
    }
}

/// A place in line and, once it is first, the lock. Dropping it gives up either.
pub(crate) struct Ticket<K: Ord + Clone> {
    state: Arc<Mutex<State<K>>>,
    place: (K, u64),
}

impl<K: Ord + Clone> Ticket<K> {
    pub(crate) fn is_first(&self) -> bool {
        self.leads(&self.state.lock())
    }

    /// Waits until this ticket holds the lock.
    pub(crate) async fn first(&self) {
        poll_fn(|context| {
            let mut state = self.state.lock();
            if self.leads(&state) {
                return Poll::Ready(());
            }
            state.tickets.insert(self.place.clone(), Some(context.waker().clone()));
            Poll::Pending
        })
        .await;
    }

    fn leads(&self, state: &State<K>) -> bool {
        state.head(&self.place.0).is_some_and(|(number, _)| number == self.place.1)
    }
}

impl<K: Ord + Clone> Drop for Ticket<K> {
    fn drop(&mut self) {
        let successor = {
            let mut state = self.state.lock();
            state.tickets.remove(&self.place);
            let head = state.head(&self.place.0);
            head.filter(|(number, _)| *number > self.place.1).and_then(|(_, waker)| waker.clone())
        };
        if let Some(waker) = successor {
            waker.wake();
        }
    }
}
