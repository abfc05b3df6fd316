//! The pending map, its result slot and the locks that are held across awaits, each on its own.

use loom::future::block_on;

use super::{join, race, spawn};
use crate::network::pending::{Owner, Pending, Role, Waiter};
use crate::sync::{Arc, Mutex};
use crate::wait::Queue;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Ending {
    Allowed,
    Denied,
    OwnerDropped,
}

/// A pending map with one key.
#[derive(Clone)]
struct Map(Arc<Pending<(), Ending>>);

impl Map {
    fn new() -> Self {
        Self(Arc::new(Pending::new()))
    }

    fn join(&self) -> Role<(), Ending> {
        self.0.join((), Ending::OwnerDropped)
    }

    fn open(&self) -> Owner<(), Ending> {
        let Role::Owner(owner) = self.join() else { panic!("the key should have been free") };
        owner
    }

    fn wait(&self) -> Waiter<Ending> {
        let Role::Waiter(waiter) = self.join() else { panic!("the key should have had an owner") };
        waiter
    }
}

pub fn one_owner_among_racing_requests() {
    let map = Map::new();
    let others = [map.clone(), map.clone()].map(|map| spawn(move || map.join()));
    let own = map.join();
    let (mut owners, mut waiters) = (Vec::new(), Vec::new());
    for role in others.map(join).into_iter().chain([own]) {
        match role {
            Role::Owner(owner) => owners.push(owner),
            Role::Waiter(waiter) => waiters.push(waiter),
        }
    }
    let [owner] = &owners[..] else { panic!("{} requests own one key", owners.len()) };
    owner.settle(Ending::Allowed);
    waiters.into_iter().for_each(|waiter| assert_eq!(block_on(waiter.result()), Ending::Allowed));
}

pub fn a_dropped_owner_denies_its_waiters() {
    let map = Map::new();
    let owner = map.open();
    let requests = [map.clone(), map.clone()].map(|map| {
        spawn(move || match map.join() {
            Role::Waiter(waiter) => Some(block_on(waiter.result())),
            // It came too late to wait, and is dropped in its turn.
            Role::Owner(_) => None,
        })
    });
    drop(owner);
    requests.map(join).into_iter().flatten().for_each(|ending| assert_eq!(ending, Ending::OwnerDropped));
    assert_eq!(map.0.len(), 0);
}

pub fn no_wake_up_is_lost() {
    let map = Map::new();
    let owner = map.open();
    let waiters = [map.wait(), map.wait()].map(|waiter| spawn(move || block_on(waiter.result())));
    owner.settle(Ending::Allowed);
    assert_eq!(waiters.map(join), [Ending::Allowed; 2]);
}

pub fn a_stale_owner_leaves_its_replacement_alone() {
    let map = Map::new();
    let (stale, [first, second]) = (map.open(), [map.clone(), map.clone()]);
    let old = stale.generation();
    let requests = [first, second].map(|map| spawn(move || map.join()));
    // It settles twice: now, and when it is dropped.
    stale.settle(Ending::Denied);
    drop(stale);
    let roles = requests.map(join);
    let owners: Vec<_> =
        roles.iter().filter_map(|role| if let Role::Owner(owner) = role { Some(owner) } else { None }).collect();
    assert_eq!(map.0.len(), owners.len(), "an open approval has lost its entry");
    assert!(owners.iter().all(|owner| owner.generation() > old && !owner.is_settled()));
}

pub fn an_entry_is_removed_before_its_result_is_published() {
    let map = Map::new();
    let (owner, waiter) = (map.open(), map.wait());
    let old = owner.generation();
    let retry = move || {
        assert_eq!(block_on(waiter.result()), Ending::Denied);
        matches!(map.join(), Role::Owner(next) if next.generation() > old)
    };
    let (is_fresh, ()) = race(retry, || owner.settle(Ending::Denied));
    assert!(is_fresh, "a waiter that retried at once joined the approval that had just ended");
}

pub fn the_commit_lock_passes_over_a_ticket_that_gives_up() {
    let lock = Queue::new();
    let [holder, quitter, patient] = [(); 3].map(|()| lock.join(()));
    let is_held = Arc::new(Mutex::new(true));
    let was_held = is_held.clone();
    let patient = spawn(move || {
        block_on(patient.first());
        *was_held.lock()
    });
    let release = || {
        *is_held.lock() = false;
        drop(holder);
    };
    race(move || drop(quitter), release);
    assert!(!join(patient), "two tickets held the lock");
    assert_eq!(lock.len(), 0);
}
