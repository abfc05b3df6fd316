//! The explanation of a network request, from the lists that a new session would have. No name is looked up.

use anyhow::{Context as _, bail};
use permitsim_engine::command::Context;
use permitsim_engine::network::{DomainLists, Listing, NetworkConfig, NetworkRequest, Protocol, Refusal};
use permitsim_engine::permissions::ApprovalPolicy;
use permitsim_engine::rules::{Action, Amendment, Decision, NetworkRule};
use url::Url;

use super::explanation::{Always, CitedRule, Explanation, NearMiss, Outcome, Part, PartKind};
use crate::policy::words;

/// The request that a client would put to the proxy. Errors do not repeat the URL, which may hold a password.
pub(crate) fn parse_url(text: &str) -> anyhow::Result<NetworkRequest> {
    const FORM: &str = "--url needs a scheme and a host, as in https://example.com";
    let url = Url::parse(text).context(FORM)?;
    let host = url.host_str().context(FORM)?;
    let protocol = match url.scheme() {
        "http" => Protocol::Http,
        "https" => Protocol::Https,
        "socks5-tcp" => Protocol::Socks5Tcp,
        "socks5-udp" => Protocol::Socks5Udp,
        other => bail!("--url has the scheme `{other}`; use http, https, socks5-tcp or socks5-udp"),
    };
    let port = url.port_or_known_default().context("--url needs a port, as in socks5-tcp://example.com:22")?;
    Ok(NetworkRequest::new(protocol, host, port))
}

pub(super) fn explain(request: &NetworkRequest, context: &Context<'_>) -> Explanation {
    let NetworkRequest { host, port, protocol, .. } = request;
    let mut config = NetworkConfig::default();
    config.profile = context.profile;
    let listing = DomainLists::new(&config, context.policy, context.semantics).listing(host, *protocol, None);
    let refused = |refusal: Refusal| (Outcome::Forbidden, Decision::Forbidden, Some(refusal.to_string()));
    // The two gates are a session's own. A test holds them against one.
    let (outcome, decision, reason) = match listing {
        Listing::Allowed => (Outcome::Skip, Decision::Allow, None),
        Listing::Refused(refusal) => refused(refusal),
        Listing::Unlisted if !context.profile.is_managed() => refused(Refusal::UnmanagedProfile),
        Listing::Unlisted if context.approval_policy == ApprovalPolicy::Never => refused(Refusal::NeverAsks),
        Listing::Unlisted => {
            (Outcome::Prompt, Decision::Prompt, Some(format!("Network access to {host} requires approval")))
        }
    };

    let is_listed = matches!(listing, Listing::Allowed | Listing::Refused(Refusal::DenyList));
    let deciding = (context.policy.network_rules())
        .filter(|rule| is_listed && rule.host() == host && rule.decision() == decision)
        .max_by_key(|rule| rule.protocol() == *protocol);
    let why = match (deciding, listing) {
        (Some(rule), _) => words::rule_at(rule.source()),
        (None, Listing::Refused(Refusal::Local)) => "a local address needs an allow rule of its own".to_owned(),
        (None, _) => "no rule allows or denies it".to_owned(),
    };
    let text = format!("{host}, port {port}, over {}", protocol.label());
    let allow = Amendment::Network { host: host.clone(), protocol: *protocol, action: Action::Allow };
    let always = allow.line().ok().filter(|_| outcome == Outcome::Prompt).map(|rule| {
        // Which protocols an allow covers depends on the semantics, so ask the lists.
        let amended = DomainLists::new(&config, &context.policy.with_amendment(&allow), context.semantics);
        let everywhere = [Protocol::Http, Protocol::Https, Protocol::Socks5Tcp, Protocol::Socks5Udp]
            .into_iter()
            .all(|other| amended.listing(host, other, None) == Listing::Allowed);
        let protocols = if everywhere { "every protocol" } else { protocol.label() };
        Always { rule, scope: format!("{host} over {protocols}, on every port, from now on") }
    });
    let looks_up = outcome != Outcome::Forbidden && host.address().is_none() && host.as_str() != "localhost";
    let lookup = "the name was not looked up; a session refuses it if it has no address, or a private one";
    Explanation {
        outcome,
        reason,
        deciding_rule: deciding.map(CitedRule::of_host),
        parts: vec![Part { kind: PartKind::Host, text, decision, why }],
        near_misses: (context.policy.network_rules())
            .filter_map(|rule| near_miss(rule, request, listing))
            .take(5)
            .collect(),
        always,
        notes: Vec::from_iter(looks_up.then(|| lookup.to_owned())),
        ..Explanation::default()
    }
}

fn near_miss(rule: &NetworkRule, request: &NetworkRequest, listing: Listing) -> Option<NearMiss> {
    let (written, given) = (rule.host().as_str(), request.host.as_str());
    let is_below = |name: &str, parent: &str| name.strip_suffix(parent).is_some_and(|rest| rest.ends_with('.'));
    let (problem, advice) = match (written == given, rule.decision(), listing) {
        (true, Decision::Allow, Listing::Refused(Refusal::DenyList)) => {
            ("a deny for the same host overrides it".to_owned(), "remove the deny".to_owned())
        }
        (true, Decision::Allow, Listing::Unlisted | Listing::Refused(Refusal::Local)) => (
            format!("it allows {}, and the request is {}", rule.protocol().label(), request.protocol.label()),
            format!("add a rule with protocol=\"{}\"", request.protocol.in_rule()),
        ),
        (true, Decision::Forbidden, Listing::Allowed) => (
            "a later allow for the same host overrides it".to_owned(),
            "remove the allow, or use --set network-rules=deny-wins".to_owned(),
        ),
        (true, Decision::Prompt, Listing::Allowed) => {
            ("a prompt rule has no effect on a host".to_owned(), "remove the allow to be asked".to_owned())
        }
        (false, Decision::Allow | Decision::Forbidden, Listing::Unlisted)
            if is_below(given, written) || is_below(written, given) =>
        {
            ("a rule covers one host, not the names above or below it".to_owned(), format!("add a rule for {given}"))
        }
        _ => return None,
    };
    Some(NearMiss { rule: CitedRule::of_host(rule), problem, advice })
}
