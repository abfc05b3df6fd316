//! All that a session knows about the network.

use super::calls::Calls;
use super::grants::Grants;
use super::live::LiveLists;
use super::pending::Pending;
use super::verdict::Resolution;
use super::{CallId, DomainLists, Host, HostKey};
use crate::event::Event;
use crate::permissions::Profile;
use crate::ports::Ports;
use crate::rules::Policy;
use crate::session::{Outstanding, SessionConfig, Shared};
use crate::turn::TurnId;
use crate::wait::Queue;

/// Requests share an approval only if they share a call and a turn as well as a host key.
pub(super) type PendingKey = (Option<CallId>, TurnId, HostKey);

pub(crate) struct Network {
    pub(crate) calls: Calls,
    pub(super) lists: LiveLists,
    pub(super) grants: Grants<HostKey>,
    pub(super) pending: Pending<PendingKey, Resolution>,
    pub(super) prompts: Queue<HostKey>,
    /// Held by an amendment or a refresh. Taken before the rule store's lock, which is taken before the file's.
    pub(super) commit_lock: Queue<()>,
}

impl Network {
    pub(crate) fn new(config: &SessionConfig, rules: &Policy, ports: &Ports) -> Self {
        Self {
            calls: Calls::new(),
            lists: LiveLists::new(build_lists(config.network.profile, config, rules, ports)),
            grants: Grants::new(),
            pending: Pending::new(),
            prompts: Queue::new(),
            commit_lock: Queue::new(),
        }
    }

    pub(crate) async fn refresh(session: &Shared, profile: Profile) {
        // Lists built from the rules as they were before a commit would lose that commit's entry.
        let lock = session.network.commit_lock.join(());
        lock.first().await;
        session.network.lists.replace(build_lists(profile, &session.config, &session.store.policy(), &session.ports));
    }

    pub(crate) fn allowed_hosts(&self) -> Vec<Host> {
        self.lists.allowed_hosts()
    }

    pub(crate) fn stop_proxy(&self) {
        self.lists.stop();
    }

    pub(crate) fn copy_approvals_from(&self, source: &Self) {
        self.grants.copy_from(&source.grants);
    }

    pub(crate) fn outstanding(&self) -> Outstanding {
        Outstanding {
            approvals: self.pending.len(),
            calls: self.calls.len(),
            locks: self.prompts.len() + self.commit_lock.len(),
        }
    }
}

fn build_lists(profile: Profile, config: &SessionConfig, rules: &Policy, ports: &Ports) -> DomainLists {
    let lists = DomainLists::under(profile, &config.network, rules, config.semantics);
    if let Some(cause) = lists.allows_dropped() {
        ports.events.emit(Event::Warning(format!("Network allow rules not applied: {cause}")));
    }
    lists
}
