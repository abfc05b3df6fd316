//! A request's way through the proxy: the lists, the decider, the lists again, and the record of a refusal.

use std::net::IpAddr;
use std::time::Duration;

use super::calls::Attribution;
use super::decider::{self, Arrival};
use super::request::Departure;
use super::{
    Admission, Allowed, Consent, Listing, Mode, NetworkRequest, Protocol, Refusal, Unlisted, Verdict, address,
};
use crate::event::Event;
use crate::session::Shared;
use crate::sync::{Arc, Mutex};
use crate::{EnvironmentId, Rejection, ports};

const LOOKUP_LIMIT: Duration = Duration::from_secs(2);

pub(crate) fn admit(session: Arc<Shared>, request: NetworkRequest) -> Admission {
    let id = session.next_request();
    let departure = Arc::new(Mutex::new(Departure::Unexplained));
    let reason_to_leave = departure.clone();
    let verdict = Box::pin(async move {
        let turn = session.turns.active();
        let attribution = session.network.calls.attribute(request.call, request.environment.as_ref(), turn.as_deref());
        let arrival = Arrival { id, at: session.ports.clock.now(), departure: reason_to_leave, turn };
        match screen(&session, &request, attribution.as_ref(), arrival).await {
            Ok(allowed) => Verdict::Allowed(allowed),
            Err(refusal) => {
                blame(&request, attribution.as_ref(), refusal);
                session.emit(Event::Blocked { request: id, target: request, refusal });
                Verdict::Refused(refusal)
            }
        }
    });
    Admission { id, departure, verdict }
}

async fn screen(
    session: &Arc<Shared>,
    request: &NetworkRequest,
    attribution: Option<&Attribution>,
    arrival: Arrival,
) -> Result<Allowed, Refusal> {
    let config = &session.config.network;
    if !session.network.lists.is_running() {
        return Err(Refusal::ProxyStopped);
    }
    let only_reads =
        request.protocol == Protocol::Http && matches!(request.method.as_deref(), Some("GET" | "HEAD" | "OPTIONS"));
    if config.mode == Mode::Limited && !only_reads {
        return Err(Refusal::Method);
    }
    let environment = attribution.map(|known| &known.environment).or(request.environment.as_ref());
    let consent = match session.network.lists.listing(&request.host, request.protocol, environment) {
        Listing::Refused(refusal) => return Err(refusal),
        Listing::Allowed => Consent::Listed,
        Listing::Unlisted if config.unlisted != Unlisted::Ask => return Err(Refusal::NobodyToAsk),
        Listing::Unlisted => {
            let consent = decider::decide(session, request, attribution, arrival).await?;
            recheck(session, request, environment)?;
            consent
        }
    };
    let mut addresses = Vec::new();
    if !config.local_binding && request.host.address().is_none() && request.host.as_str() != "localhost" {
        addresses = public_addresses(session, request).await.ok_or(Refusal::Local)?;
        recheck(session, request, environment)?;
    }
    Ok(Allowed { consent, addresses })
}

/// Follows every wait: the host may have been denied meanwhile.
fn recheck(session: &Shared, request: &NetworkRequest, environment: Option<&EnvironmentId>) -> Result<(), Refusal> {
    match session.network.lists.listing(&request.host, request.protocol, environment) {
        Listing::Refused(refusal) => Err(refusal),
        Listing::Allowed | Listing::Unlisted => Ok(()),
    }
}

async fn public_addresses(session: &Shared, request: &NetworkRequest) -> Option<Vec<IpAddr>> {
    let clock = &*session.ports.clock;
    let found =
        ports::before(clock, clock.now() + LOOKUP_LIMIT, session.ports.net.lookup(&request.host)).await?.ok()?;
    (!found.is_empty() && found.iter().copied().all(address::is_public)).then_some(found)
}

/// Codex looks for the call afresh here, and can hit one that has nothing to do with the request. We do not.
fn blame(request: &NetworkRequest, attribution: Option<&Attribution>, refusal: Refusal) {
    let Some(call) = attribution.and_then(|known| known.call.as_ref()) else { return };
    if refusal == Refusal::SessionClosed {
        return;
    }
    call.outcome.fall_back(|| match request.host.as_str() {
        "" => Rejection::new("Network access was blocked by policy."),
        host => {
            let text = format!("Network access to \"{host}\" was blocked: {}.", refusal.reason().detail());
            Rejection::naming(&request.host, text)
        }
    });
}
