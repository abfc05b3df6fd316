//! The lists as they stand in a running session: amended, refreshed, or out of service.

use std::collections::BTreeMap;

use super::lists::ListError;
use super::{DomainLists, Host, Listing, Protocol};
use crate::EnvironmentId;
use crate::rules::{Action, Policy};
use crate::sync::Mutex;

pub(super) struct LiveLists(Mutex<State>);

struct State {
    lists: DomainLists,
    running: bool,
    /// Denies that must outlast a refresh although they may never reach the rules.
    lasting_denies: BTreeMap<Host, Protocol>,
}

impl LiveLists {
    pub(super) fn new(lists: DomainLists) -> Self {
        Self(Mutex::new(State { lists, running: true, lasting_denies: BTreeMap::new() }))
    }

    pub(super) fn is_running(&self) -> bool {
        self.0.lock().running
    }

    pub(super) fn stop(&self) {
        self.0.lock().running = false;
    }

    pub(super) fn listing(&self, host: &Host, protocol: Protocol, environment: Option<&EnvironmentId>) -> Listing {
        self.0.lock().lists.listing(host, protocol, environment)
    }

    pub(super) fn allowed_hosts(&self) -> Vec<Host> {
        self.0.lock().lists.allowed_hosts()
    }

    pub(super) fn check(
        &self,
        rules: &Policy,
        host: &Host,
        protocol: Protocol,
        action: Action,
    ) -> Result<(), ListError> {
        self.0.lock().lists.check_against(rules, host, protocol, action)
    }

    /// Adds an entry, which a refresh forgets unless a rule backs it.
    pub(super) fn add(&self, rules: &Policy, host: &Host, protocol: Protocol, action: Action) -> Result<(), ListError> {
        let mut state = self.0.lock();
        state.lists.check_against(rules, host, protocol, action)?;
        state.lists.insert(host, protocol, action);
        if action == Action::Allow {
            state.lasting_denies.remove(host);
        }
        Ok(())
    }

    /// Denies a host for the rest of the session. That only tightens, so not even a pinned list refuses it.
    pub(super) fn deny_lastingly(&self, host: &Host, protocol: Protocol) {
        let mut state = self.0.lock();
        state.lists.insert(host, protocol, Action::Deny);
        state.lasting_denies.insert(host.clone(), protocol);
    }

    /// Puts rebuilt lists into service.
    pub(super) fn replace(&self, mut lists: DomainLists) {
        // Under the same lock as the swap: a deny takes no other lock, and could otherwise fall between the two.
        let mut state = self.0.lock();
        for (host, protocol) in &state.lasting_denies {
            lists.insert(host, *protocol, Action::Deny);
        }
        state.lists = lists;
        state.running = true;
    }
}
