//! The two tiers of a simulated network, and what a scenario can do to the one that has links.

use permitsim_engine::network::Protocol;
use serde::{Deserialize, Serialize};

use super::{Link, Request, Span, Step};

/// How a simulated network request reaches the engine. Displays as `direct` or `turmoil`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Net {
    /// As a call to its session.
    #[default]
    Direct,
    /// As bytes from a client to the real proxy, which passes them on to an origin, all on turmoil's hosts.
    Turmoil,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Latency {
    pub(crate) link: Link,
    pub(crate) of: Span,
}

impl Net {
    /// Why the step means nothing on this tier.
    pub(super) fn objection(self, step: &Step) -> Option<&'static str> {
        const NEEDS_TURMOIL: &str = "this needs real connections; add `net = \"turmoil\"` at the top";
        match (self, step) {
            (Self::Direct, Step::Request(request)) => request.reuses.as_ref().map(|_| NEEDS_TURMOIL),
            (Self::Direct, Step::Expect(expect)) => expect.of_clients().next().map(|_| NEEDS_TURMOIL),
            (
                Self::Direct,
                Step::Reset(_)
                | Step::Latency(_)
                | Step::HoldLink(_)
                | Step::Partition(_)
                | Step::Heal(_)
                | Step::ResetLink(_),
            ) => Some(NEEDS_TURMOIL),
            (Self::Turmoil, Step::Partition(Link::Origin(_))) => {
                Some("a partition cuts off all `clients` or all `origins`; use `hold-link` to silence one address")
            }
            (Self::Turmoil, Step::Request(request)) => unsendable(request),
            _ => None,
        }
    }
}

/// A client writes the host and the method as they are, so they must not be able to change its request's shape.
fn unsendable(request: &Request) -> Option<&'static str> {
    let host = request.host.as_str();
    let is_misplaced = |byte: u8| !byte.is_ascii_graphic() || b"/?#@".contains(&byte);
    let is_method =
        |text: &String| !text.is_empty() && text != "CONNECT" && text.bytes().all(|byte| byte.is_ascii_alphabetic());
    let is_http = request.protocol == Some(Protocol::Http);
    if host.len() > usize::from(u8::MAX) || host.bytes().any(is_misplaced) {
        Some("a client cannot send this host; use at most 255 printable ASCII characters, and none of `/?#@`")
    } else if is_http && !request.method.iter().all(is_method) {
        Some("a client cannot send this method; use letters, and for CONNECT the protocol `https`")
    } else if request.reuses.is_some() && !is_http {
        Some("only plain HTTP keeps a connection alive; add `protocol = \"http\"`")
    } else {
        None
    }
}
