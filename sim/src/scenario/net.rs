//! The two tiers of a simulated network, and what a scenario can do to the one that has links.

use permitsim_checker::history::{ClientFlaw, OriginFlaw};
use permitsim_engine::network::Protocol;
use serde::{Deserialize, Serialize};

use super::{Link, Request, Span, Step, for_checker, is_default};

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

/// How a request's client and origin depart from the plainest exchange.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Peers {
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) habits: Vec<Habit>,
    pub(crate) client_flaw: Option<ClientFlaw>,
    pub(crate) origin_flaw: Option<OriginFlaw>,
    /// The origin's flaw is at the first address that is tried, and at no other.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) first_address_only: bool,
}

/// Something that a peer is entitled to do. Where a habit means nothing for a protocol or a host, it changes nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::VariantArray)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Habit {
    UpperCaseHost,
    TrailingDot,
    /// An IPv4 address as `::ffff:a.b.c.d`, and an IPv6 address with all its zeros.
    LongAddress,
    AddressAsName,
    NoDefaultPort,
    ForgedHost,
    Query,
    HopByHopFields,
    RepeatedFields,
    /// Just under the limits.
    LargeHeader,
    Body,
    LargeBody,
    Chunked,
    ExpectContinue,
    LowerCaseScheme,
    InPieces,
    SeveralMethods,
    /// A SOCKS5 client sends everything without waiting for replies.
    Eager,
    /// In a tunnel, the client closes its sending half, and the origin answers only then.
    HalfClose,
}

impl Peers {
    pub(crate) fn has(&self, habit: Habit) -> bool {
        self.habits.contains(&habit)
    }
}

impl Net {
    /// Why the step means nothing on this tier.
    pub(crate) fn objection(self, step: &Step) -> Option<&'static str> {
        const NEEDS_TURMOIL: &str = "this needs real connections; add `net = \"turmoil\"` at the top";
        match (self, step) {
            (Self::Direct, Step::Request(request)) => {
                (request.reuses.is_some() || !is_default(&request.peers)).then_some(NEEDS_TURMOIL)
            }
            (Self::Direct, Step::Expect(expect)) => expect.of_clients().next().map(|_| NEEDS_TURMOIL),
            (
                Self::Direct,
                Step::CloseProxy(_)
                | Step::Reset(_)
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
    } else if request.peers.client_flaw.is_some_and(|flaw| !flaw.fits(for_checker::protocol(request.protocol()))) {
        Some("a client of this protocol cannot have that flaw; change one of the two")
    } else if request.peers.origin_flaw.is_some_and(|flaw| !flaw.prevents_a_connection() && !is_http) {
        Some("the proxy reads an origin's answer only in plain HTTP; add `protocol = \"http\"`")
    } else if request.peers.first_address_only && request.peers.origin_flaw.is_none() {
        Some("`first-address-only` says where an origin fails; add an `origin-flaw`")
    } else {
        None
    }
}
