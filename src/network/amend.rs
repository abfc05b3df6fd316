//! Applying an answer that saves a rule.
//!
//! The commit is a task of the session. It takes over the approval and runs to its end, whatever becomes of the
//! request that started it, so the file, the rules in memory, the lists and the grants cannot drift apart.

use super::approval::Approval;
use super::grants::Grant;
use super::lists::ListError;
use super::pending::Waiter;
use super::verdict::Resolution;
use super::{Consent, Host, Refusal};
use crate::Rejection;
use crate::event::Event;
use crate::review::REJECTED_BY_USER;
use crate::rules::{Action, Amendment, SaveError};
use crate::semantics::Commit;
use crate::wait::Ticket;

#[derive(Debug, thiserror::Error)]
enum AmendError {
    #[error("network policy amendment host '{0}' does not match approved host '{1}'")]
    OtherHost(Host, Host),
    #[error("failed to update runtime {list}: {1}", list = match .0 { Action::Allow => "allowlist", Action::Deny => "denylist" })]
    List(Action, ListError),
    #[error("{0}; the allow rule is in the rules file, and counts in a later session unless a deny is saved too")]
    Overtaken(ListError),
    #[error(transparent)]
    Save(#[from] SaveError),
}

/// A prefix rule is no answer to a network prompt, yet Codex saves it and lets the request through once.
pub(super) fn save_prefix(approval: Approval, prefix: Vec<String>) -> Waiter<Resolution> {
    let (waiter, spawn) = (approval.waiter(), approval.session.ports.spawn.clone());
    let commit = async move {
        approval.session.save_prefix(approval.request(), prefix).await;
        let _ = approval.allow_once();
    };
    spawn.spawn("commit", Box::pin(commit));
    waiter
}

pub(super) fn save_host(approval: Approval, host: Host, action: Action) -> Waiter<Resolution> {
    let (waiter, session) = (approval.waiter(), approval.session.clone());
    if action == Action::Deny {
        approval.record(Rejection::new(REJECTED_BY_USER));
    }
    // In line now, so that rules reach the file in the order in which they were decided.
    let lock = session.network.commit_lock.join(());
    let commit = HostCommit { approval, host, action, lock };
    match session.config.semantics.commit {
        Commit::DurableFirst => {
            if action == Action::Deny {
                commit.deny_now();
            }
            session.ports.spawn.spawn("commit", Box::pin(commit.durable_first()));
        }
        Commit::LiveFirst => session.ports.spawn.spawn("commit", Box::pin(commit.live_first())),
    }
    waiter
}

struct HostCommit {
    approval: Approval,
    host: Host,
    action: Action,
    lock: Ticket<()>,
}

impl HostCommit {
    /// A deny waits for no lock and no disk.
    fn deny_now(&self) {
        let (network, key) = (&self.approval.session.network, &self.approval.key);
        network.grants.set(key, Grant::Denied);
        if self.check_host().is_ok() {
            network.lists.deny_lastingly(&key.host, key.protocol);
        }
    }

    async fn durable_first(self) {
        self.lock.first().await;
        let (session, key) = (&self.approval.session, &self.approval.key);
        let lists = &session.network.lists;
        let applied = async {
            self.check_host()?;
            match self.action {
                Action::Allow => {
                    let fits = lists.check(&session.store.policy(), &key.host, key.protocol, Action::Allow);
                    fits.map_err(|error| self.list_error(error))?;
                    self.save().await?;
                    // This checks again: a deny may have come in while the disk was busy.
                    self.add_live().map_err(AmendError::Overtaken)
                }
                Action::Deny => {
                    // Where the last rule wins, an allow that was ahead in line has just undone the deny.
                    self.deny_now();
                    self.save().await
                }
            }
        };
        let result = applied.await;
        self.finish(result.is_ok(), result);
    }

    /// Codex's order. With a proxy running, an allow stands even if it was never saved.
    async fn live_first(self) {
        self.lock.first().await;
        let mut is_live = false;
        let applied = async {
            self.check_host()?;
            if self.approval.session.network.lists.is_running() {
                self.add_live().map_err(|error| self.list_error(error))?;
                is_live = true;
            }
            self.save().await
        };
        let result = applied.await;
        self.finish(is_live || result.is_ok(), result);
    }

    fn check_host(&self) -> Result<(), AmendError> {
        let asked = &self.approval.key.host;
        if self.host == *asked { Ok(()) } else { Err(AmendError::OtherHost(self.host.clone(), asked.clone())) }
    }

    fn add_live(&self) -> Result<(), ListError> {
        let session = &self.approval.session;
        session.network.lists.add(&session.store.policy(), &self.host, self.approval.key.protocol, self.action)
    }

    fn list_error(&self, error: ListError) -> AmendError {
        AmendError::List(self.action, error)
    }

    async fn save(&self) -> Result<(), AmendError> {
        let (host, protocol, action) = (self.host.clone(), self.approval.key.protocol, self.action);
        Ok(self.approval.session.save(self.approval.request(), Amendment::Network { host, protocol, action }).await?)
    }

    fn finish(&self, in_force: bool, result: Result<(), AmendError>) {
        let Self { approval, host, action, .. } = self;
        approval.session.emit(match (result, action) {
            (Ok(()), Action::Allow) => {
                Event::Notice(format!("Allowed network rule saved in execpolicy (allowlist): {host}"))
            }
            (Ok(()), Action::Deny) => {
                Event::Notice(format!("Denied network rule saved in execpolicy (denylist): {host}"))
            }
            (Err(error), _) => Event::Warning(format!("Failed to apply network policy amendment: {error}")),
        });
        let grants = &approval.session.network.grants;
        let _ = match action {
            Action::Allow if in_force => {
                grants.set(&approval.key, Grant::Approved);
                approval.complete(Ok(Consent::Amendment))
            }
            Action::Allow => approval.refuse_by_policy(Refusal::AmendmentFailed),
            Action::Deny => {
                grants.set(&approval.key, Grant::Denied);
                approval.refuse(Refusal::DenyAmendment, Rejection::new(REJECTED_BY_USER))
            }
        };
    }
}
