//! Entering an approval without asking about a key that has just been granted.

use super::grants::{Grant, Grants};
use super::pending::{Pending, Role};

/// Joins the approval for `pending_key`. An owner also learns whether `key` has been granted since it last looked.
///
/// Between a request's look at the grants and this call, another owner can grant the key and remove its entry. It
/// grants before it removes, so whoever finds no entry is sure to find the grant on a second look.
pub(crate) fn enter<K: Ord + Clone, P: Ord + Clone, T: Clone>(
    grants: &Grants<K>,
    key: &K,
    pending: &Pending<P, T>,
    pending_key: P,
    on_drop: T,
) -> (Role<P, T>, Option<Grant>) {
    let role = pending.join(pending_key, on_drop);
    let grant = match role {
        Role::Owner(_) => grants.get(key),
        Role::Waiter(_) => None,
    };
    (role, grant)
}
