//! Deciding a host that is on no list: the gates, then one review for an owner and its waiters.

use std::time::Duration;

use super::approval::Approval;
use super::calls::Attribution;
use super::grants::Grant;
use super::pending::Role;
use super::request::Departure;
use super::verdict::Resolution;
use super::{Consent, HostKey, NetworkRequest, Refusal, amend, entry};
use crate::event::Event;
use crate::permissions::ApprovalPolicy;
use crate::review::{Panel, Review, Ruling, Subject};
use crate::session::Shared;
use crate::sync::{Arc, Mutex};
use crate::turn::Turn;
use crate::{Rejection, RequestId};

/// What was known when a request came in.
pub(super) struct Arrival {
    pub(super) id: RequestId,
    pub(super) at: Duration,
    pub(super) departure: Arc<Mutex<Departure>>,
    pub(super) turn: Option<Arc<Turn>>,
}

pub(super) async fn decide(
    session: &Arc<Shared>,
    request: &NetworkRequest,
    attribution: Option<&Attribution>,
    mut arrival: Arrival,
) -> Resolution {
    if session.turns.is_closed() {
        return Err(Refusal::SessionClosed);
    }
    let Attribution { call, environment } = attribution.ok_or(Refusal::Unattributable)?;
    if call.as_ref().is_some_and(|call| call.outcome.cancel().is_raised()) {
        return Err(Refusal::CallCancelled);
    }
    let NetworkRequest { host, port, protocol, .. } = request;
    let key = HostKey { port: *port, protocol: *protocol, host: host.clone(), environment: environment.clone() };
    let network = &session.network;
    // As in Codex, a grant comes before every gate: it outlives its turn and a change of approval policy.
    match network.grants.get(&key) {
        Some(Grant::Approved) => return Ok(Consent::ForSession),
        Some(Grant::Denied) => return Err(Refusal::DeniedForSession),
        None => {}
    }
    let Some(turn) = arrival.turn.take() else {
        if let Some(call) = call {
            call.outcome.store(blocked_by_policy(&key));
        }
        return Err(Refusal::NoTurn);
    };

    let pending_key = (call.as_ref().map(|call| call.id), call.as_ref().map_or(turn.id, |call| call.turn), key.clone());
    let (owner, grant) =
        match entry::enter(&network.grants, &key, &network.pending, pending_key, Err(Refusal::OwnerDropped)) {
            (Role::Owner(owner), grant) => (owner, grant),
            (Role::Waiter(waiter), _) => {
                session.emit(Event::Waiter { request: arrival.id, generation: waiter.generation() });
                return waiter.result().await;
            }
        };
    session.emit(Event::Owner { request: arrival.id, generation: owner.generation() });
    let approval = Approval::new(session.clone(), owner, key, call.clone(), arrival);

    let profile = call.as_ref().map_or_else(|| turn.profile(environment), |call| call.profile);
    if let Some(grant) = grant {
        approval.follow(grant)
    } else if !profile.is_some_and(|profile| profile.is_managed()) {
        approval.refuse_by_policy(Refusal::UnmanagedProfile)
    } else if turn.config.approval_policy == ApprovalPolicy::Never {
        approval.refuse_by_policy(Refusal::NeverAsks)
    } else {
        review(session, &turn, approval).await
    }
}

async fn review(session: &Shared, turn: &Turn, mut approval: Approval) -> Resolution {
    let call = approval.call.clone();
    let mut review =
        Review::new(approval.request(), session.ports.ids.fresh(), Subject::Host(approval.key.clone()), call.clone());
    review.has_own_lists = session.config.network.environments.contains_key(&approval.key.environment);
    let panel = Panel { session, turn, review: &review, cancel: call.as_ref().map(|call| call.outcome.cancel()) };
    let ruling = match panel.ask_automatically().await {
        Some(ruling) => ruling,
        None => {
            let ticket = approval.queue_for_prompt();
            if !ticket.is_first() {
                session.emit(Event::Queued { request: review.request() });
            }
            let at_head = panel.unless_stopped(ticket.first()).await;
            match at_head {
                Err(stopped) => stopped,
                // The prompt ahead of this one may have settled the question.
                Ok(()) => match session.network.grants.get(&approval.key) {
                    Some(grant) => return approval.follow(grant),
                    None => panel.ask_user().await,
                },
            }
        }
    };
    match ruling {
        Ruling::Once => approval.allow_once(),
        Ruling::ForSession => approval.follow(session.network.grants.approve(&approval.key)),
        Ruling::SavePrefix(prefix) => amend::save_prefix(approval, prefix).result().await,
        Ruling::SaveHost(host, action) => amend::save_host(approval, host, action).result().await,
        Ruling::Refused(rejection) => approval.refuse(Refusal::NotApproved, Rejection::new(rejection)),
        Ruling::Cancelled => approval.complete(Err(Refusal::CallCancelled)),
    }
}

pub(super) fn blocked_by_policy(key: &HostKey) -> Rejection {
    Rejection::naming(&key.host, format!("Network access to \"{key}\" was blocked by policy."))
}
