//! Holding a request until the session has decided it, or nobody wants the answer any more.

use std::net::IpAddr;

use futures_lite::future;

use super::ProxyState;
use super::client::Client;
use super::credentials::Bearer;
use super::target::Target;
use crate::network::{self, Admission, NetworkRequest, Protocol, Refusal, Verdict};
use crate::{Ending, Event, RequestId};

/// Leave to connect. Nothing else opens a connection to a host, or reuses one.
pub(super) struct Pass {
    request: RequestId,
    target: Target,
    checked: Vec<IpAddr>,
}

/// Why there is no [`Pass`].
pub(super) enum NoPass {
    Refused(Refusal),
    Revoked,
    ClientGone,
}

impl Pass {
    pub(super) fn request(&self) -> RequestId {
        self.request
    }

    pub(super) fn target(&self) -> &Target {
        &self.target
    }

    /// The addresses that the session found to be public. Empty if it had none to check.
    pub(super) fn checked(&self) -> &[IpAddr] {
        &self.checked
    }
}

pub(super) async fn hold(
    proxy: &ProxyState,
    client: &Client,
    bearer: &Bearer,
    target: Target,
    protocol: Protocol,
    method: Option<&str>,
) -> Result<Pass, NoPass> {
    let mut request = NetworkRequest::to(protocol, target.host.clone(), target.port);
    (request.method, request.call) = (method.map(str::to_owned), bearer.call);
    request.environment = bearer.environment.clone();
    let admission = network::admit(proxy.session.clone(), request.clone());
    let id = admission.id();
    proxy.session.emit(Event::Arrived { request: id, target: request });

    let mut held = Held { proxy, bearer, admission: Some(admission) };
    let decided = async { Ending::Decided(held.admission.as_mut().expect("it was just put there").await) };
    let gone = async {
        client.gone().await;
        Ending::Disconnected
    };
    // Revocation comes first: once it has returned, no answer lets a request through.
    let ending = future::or(bearer.revoked.wait(), future::or(decided, gone)).await;
    held.end(ending.clone());
    match ending {
        Ending::Decided(Verdict::Allowed(allowed)) => Ok(Pass { request: id, target, checked: allowed.addresses }),
        Ending::Decided(Verdict::Refused(refusal)) => Err(NoPass::Refused(refusal)),
        Ending::Withdrawn | Ending::Dropped => Err(NoPass::Revoked),
        Ending::Disconnected => Err(NoPass::ClientGone),
    }
}

/// Tells the session and the event sink how a request ended, exactly once.
struct Held<'a> {
    proxy: &'a ProxyState,
    bearer: &'a Bearer,
    admission: Option<Admission>,
}

impl Held<'_> {
    fn end(&mut self, ending: Ending) {
        let Some(admission) = self.admission.take() else { return };
        self.proxy.session.emit(Event::Left { request: admission.id(), ending: ending.clone() });
        match ending {
            Ending::Disconnected => admission.disconnect(),
            Ending::Withdrawn => admission.withdraw(),
            Ending::Dropped | Ending::Decided(_) => drop(admission),
        }
    }
}

/// A request is dropped in mid-wait by a shutdown, or by hyper, when that is the first to see the client hang up.
impl Drop for Held<'_> {
    fn drop(&mut self) {
        if self.admission.is_some() {
            let otherwise = if self.proxy.stop.is_raised() { Ending::Withdrawn } else { Ending::Disconnected };
            self.end(self.bearer.revoked.get().unwrap_or(otherwise));
        }
    }
}
