//! An open approval, in the hands of its owner or of the commit that took it over. It ends exactly once.

use super::calls::CallState;
use super::decider::{Arrival, blocked_by_policy};
use super::grants::Grant;
use super::pending::{Owner, Waiter};
use super::request::Departure;
use super::verdict::Resolution;
use super::{Consent, HostKey, PendingKey, Refusal};
use crate::session::Shared;
use crate::sync::Arc;
use crate::wait::Ticket;
use crate::{Rejection, RequestId};

pub(super) struct Approval {
    pub(super) session: Arc<Shared>,
    pub(super) key: HostKey,
    pub(super) call: Option<Arc<CallState>>,
    owner: Owner<PendingKey, Resolution>,
    arrival: Arrival,
    /// Held until the answer has been applied, commit included, so that the next owner in line sees its effect.
    prompt_ticket: Option<Ticket<HostKey>>,
}

impl Approval {
    pub(super) fn new(
        session: Arc<Shared>,
        owner: Owner<PendingKey, Resolution>,
        key: HostKey,
        call: Option<Arc<CallState>>,
        arrival: Arrival,
    ) -> Self {
        Self { session, key, call, owner, arrival, prompt_ticket: None }
    }

    pub(super) fn request(&self) -> RequestId {
        self.arrival.id
    }

    pub(super) fn waiter(&self) -> Waiter<Resolution> {
        self.owner.waiter()
    }

    pub(super) fn queue_for_prompt(&mut self) -> &Ticket<HostKey> {
        self.prompt_ticket.insert(self.session.network.prompts.join(self.key.clone()))
    }

    /// Stores a rejection on the owner's call. The call is cancelled only when the approval completes.
    pub(super) fn record(&self, rejection: Rejection) {
        if let Some(call) = &self.call {
            call.outcome.store(rejection);
        }
    }

    pub(super) fn allow_once(&self) -> Resolution {
        match self.session.network.grants.get(&self.key) {
            Some(Grant::Denied) => self.follow(Grant::Denied),
            Some(Grant::Approved) | None => self.complete(Ok(Consent::Once)),
        }
    }

    pub(super) fn follow(&self, grant: Grant) -> Resolution {
        match grant {
            Grant::Approved => self.complete(Ok(Consent::ForSession)),
            Grant::Denied => self.refuse_by_policy(Refusal::DeniedForSession),
        }
    }

    pub(super) fn refuse_by_policy(&self, refusal: Refusal) -> Resolution {
        self.refuse(refusal, blocked_by_policy(&self.key))
    }

    pub(super) fn refuse(&self, refusal: Refusal, rejection: Rejection) -> Resolution {
        self.record(rejection);
        self.complete(Err(refusal))
    }

    pub(super) fn complete(&self, resolution: Resolution) -> Resolution {
        // Cancel before settling: a process that retries on its refusal must find its call stopped, not a new prompt.
        if let (Err(_), Some(call)) = (resolution, &self.call) {
            call.outcome.cancel().raise();
        }
        self.owner.settle(resolution);
        resolution
    }
}

impl Drop for Approval {
    fn drop(&mut self) {
        if self.owner.is_settled() {
            return;
        }
        let departure = *self.arrival.departure.lock();
        match (departure, &self.call) {
            // The owner's own `Drop` refuses the waiters.
            (Departure::Withdrawn, _) | (_, None) => {}
            (Departure::Disconnected, Some(call)) => {
                let waited = self.session.ports.clock.now().saturating_sub(self.arrival.at).as_millis();
                call.outcome.fall_back(|| {
                    let text =
                        format!("Network request disconnected after {waited} ms, before approval could complete");
                    Rejection::new(text)
                });
            }
            (Departure::Unexplained, Some(call)) => drop(call.outcome.cancel().raise()),
        }
    }
}
