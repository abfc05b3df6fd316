//! What a session has approved and denied, by key. One mutex covers it all, and nothing waits while holding it.

use std::collections::{BTreeMap, BTreeSet};

use crate::sync::Mutex;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Grant {
    Approved,
    Denied,
}

pub(crate) struct Grants<K>(Mutex<GrantSets<K>>);

struct GrantSets<K> {
    own: BTreeMap<K, Grant>,
    /// Kept apart from `own`, so that a copy cannot wipe an approval that this session is making at that moment.
    copied: BTreeSet<K>,
}

impl<K: Ord + Clone> Grants<K> {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(GrantSets { own: BTreeMap::new(), copied: BTreeSet::new() }))
    }

    pub(crate) fn get(&self, key: &K) -> Option<Grant> {
        let sets = self.0.lock();
        sets.own.get(key).copied().or_else(|| sets.copied.contains(key).then_some(Grant::Approved))
    }

    /// Approves the key unless it is denied, and says how it stands.
    pub(crate) fn approve(&self, key: &K) -> Grant {
        *self.0.lock().own.entry(key.clone()).or_insert(Grant::Approved)
    }

    /// What an amendment does: it replaces whatever stood.
    pub(crate) fn set(&self, key: &K, grant: Grant) {
        self.0.lock().own.insert(key.clone(), grant);
    }

    /// Replaces what was copied earlier with what `source` has approved now. Denials do not travel.
    pub(crate) fn copy_from(&self, source: &Self) {
        // One lock at a time: two sessions that copy to each other would deadlock on both.
        let approved = {
            let GrantSets { own, copied } = &*source.0.lock();
            own.keys().chain(copied).filter(|key| own.get(key) != Some(&Grant::Denied)).cloned().collect()
        };
        self.0.lock().copied = approved;
    }
}
