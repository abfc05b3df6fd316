//! The explanation of a network request, from the lists that a new session would have. No name is looked up.

use anyhow::{Context as _, bail};
use permitsim_engine::command::Context;
use permitsim_engine::network::{
    DomainLists, Listing, Mode, NetworkConfig, NetworkRequest, Protocol, Refusal, Unlisted,
};
use permitsim_engine::permissions::{ApprovalPolicy, Profile};
use permitsim_engine::rules::{Action, Amendment, Decision, NetworkRule};
use url::Url;

use super::explanation::{Always, CitedRule, Explanation, NearMiss, Outcome, Part, PartKind};
use crate::policy::setup::{DomainAction, Network, Reach, Setting};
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

pub(super) fn explain(request: &NetworkRequest, context: &Context<'_>, network: &Network) -> Explanation {
    let NetworkRequest { host, port, protocol, .. } = request;
    let text = format!("{host}, port {port}, over {}", protocol.label());
    let config = &network.config;
    if network.reach.value != Reach::Proxied {
        return without_a_proxy(text, network);
    }
    let lists = DomainLists::new(config, context.policy, context.semantics);
    let listing = lists.listing(host, *protocol, None);
    let refused = |refusal: Refusal| (Outcome::Forbidden, Decision::Forbidden, Some(refusal.to_string()));
    let is_limited = config.mode == Mode::Limited && !matches!(listing, Listing::Refused(_));
    let is_a_hidden_method = is_limited && *protocol != Protocol::Http;
    // These gates are a session's own. A test holds them against one.
    let (outcome, decision, reason) = match listing {
        Listing::Refused(refusal) => refused(refusal),
        _ if is_a_hidden_method => refused(Refusal::Method),
        Listing::Allowed => (Outcome::Skip, Decision::Allow, None),
        Listing::Unlisted if config.unlisted != Unlisted::Ask => refused(Refusal::NobodyToAsk),
        Listing::Unlisted if !context.profile.is_managed() => refused(Refusal::UnmanagedProfile),
        Listing::Unlisted if context.approval_policy == ApprovalPolicy::Never => refused(Refusal::NeverAsks),
        Listing::Unlisted => {
            (Outcome::Prompt, Decision::Prompt, Some(format!("Network access to {host} requires approval")))
        }
    };

    let is_listed = matches!(listing, Listing::Allowed | Listing::Refused(Refusal::DenyList));
    let own_rules = context.policy.network_rules().filter(|rule| rule.host() == host);
    // A rule decides only if it holds without the configured lists too.
    let rules_alone = DomainLists::new(&NetworkConfig::default(), context.policy, context.semantics);
    let is_ruled = rules_alone.listing(host, *protocol, None) == listing
        && (listing != Listing::Allowed || lists.allows_dropped().is_none());
    let deciding = own_rules.clone().filter(|rule| is_listed && is_ruled && rule.decision() == decision);
    let deciding = deciding.max_by_key(|rule| rule.protocol() == *protocol);
    let is_reviewed =
        listing == Listing::Unlisted && network.entries_for(host).any(|entry| entry.value == DomainAction::Review);
    let why = match (deciding, listing) {
        (Some(rule), _) => words::rule_at(rule.source()),
        (None, _) if is_a_hidden_method => "in limited mode no tunnel passes, since it hides its methods".to_owned(),
        (None, _) if is_reviewed => "an administrator wants it reviewed, whatever allows it".to_owned(),
        (None, Listing::Allowed) => "a configured list allows it".to_owned(),
        (None, Listing::Refused(Refusal::DenyList)) => "a configured list denies it".to_owned(),
        (None, Listing::Refused(Refusal::Local)) => "a local address needs an allow rule of its own".to_owned(),
        (None, _) => "no rule allows or denies it".to_owned(),
    };
    let looks_up = !config.local_binding && host.address().is_none() && host.as_str() != "localhost";
    let notes = [
        (
            looks_up && outcome != Outcome::Forbidden,
            "the name was not looked up; a session refuses it if it has no address, or a private one",
        ),
        (is_limited && *protocol == Protocol::Http, "in limited mode this holds only for GET, HEAD and OPTIONS"),
        (is_limited && *protocol == Protocol::Https, "Codex 0.177.3 looks into such a tunnel, and may pass a GET"),
        (
            context.profile == Profile::Disabled,
            "with full access Codex 0.177.3 starts no proxy, so there every host passes",
        ),
    ];
    let is_overridden = |rule: &&NetworkRule| {
        rule.decision() == Decision::Allow && (is_reviewed || listing == Listing::Refused(Refusal::DenyList))
    };
    let misses = context.policy.network_rules().filter(|_| !is_reviewed && lists.allows_dropped().is_none());
    Explanation {
        outcome,
        reason,
        deciding_rule: deciding.map(CitedRule::of_host),
        overridden: own_rules.filter(is_overridden).map(CitedRule::of_host).collect(),
        parts: vec![Part { kind: PartKind::Host, text, decision, why }],
        near_misses: misses.filter_map(|rule| near_miss(rule, request, listing)).take(5).collect(),
        always: (outcome == Outcome::Prompt).then(|| always(request, context, config)).flatten(),
        notes: notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned()).collect(),
        settings: settings(request, listing, network),
        warnings: Vec::from_iter(lists.allows_dropped().map(|why| format!("no network allow rule counts: {why}"))),
        ..Explanation::default()
    }
}

/// Whether the approval policy had a say.
pub(super) fn reaches_the_gates(explanation: &Explanation) -> bool {
    explanation.outcome == Outcome::Prompt || explanation.reason == Some(Refusal::NeverAsks.to_string())
}

fn without_a_proxy(text: String, network: &Network) -> Explanation {
    let (outcome, decision, why) = match network.reach.value {
        Reach::Open => (Outcome::Skip, Decision::Allow, "no proxy runs, so no list and no rule counts"),
        _ => (Outcome::Forbidden, Decision::Forbidden, "the sandbox has no network, so no list and no rule counts"),
    };
    let outside = "a command that runs outside the sandbox reaches any host";
    Explanation {
        outcome,
        reason: (outcome == Outcome::Forbidden).then(|| "the sandbox has no network".to_owned()),
        parts: vec![Part { kind: PartKind::Host, text, decision, why: why.to_owned() }],
        notes: Vec::from_iter((outcome == Outcome::Forbidden).then(|| outside.to_owned())),
        settings: vec![network.reach.as_text()],
        ..Explanation::default()
    }
}

fn settings(request: &NetworkRequest, listing: Listing, network: &Network) -> Vec<Setting<String>> {
    let mut settings = vec![network.reach.as_text()];
    settings.extend(network.mode.iter().map(Setting::as_text));
    settings.extend(network.entries_for(&request.host).map(Setting::as_text));
    settings.extend(match listing {
        Listing::Unlisted => Some(network.unlisted.as_text()),
        Listing::Refused(Refusal::Local) => Some(network.local_binding.as_text()),
        Listing::Allowed | Listing::Refused(_) => None,
    });
    settings
}

fn always(request: &NetworkRequest, context: &Context<'_>, config: &NetworkConfig) -> Option<Always> {
    let NetworkRequest { host, protocol, .. } = request;
    let allow = Amendment::Network { host: host.clone(), protocol: *protocol, action: Action::Allow };
    // Which protocols an allow covers depends on the semantics, so ask the lists.
    let amended = DomainLists::new(config, &context.policy.with_amendment(&allow), context.semantics);
    let allows = |protocol| amended.listing(host, protocol, None) == Listing::Allowed;
    let everywhere =
        [Protocol::Http, Protocol::Https, Protocol::Socks5Tcp, Protocol::Socks5Udp].into_iter().all(allows);
    let protocols = if everywhere { "every protocol" } else { protocol.label() };
    let scope = match allows(*protocol) {
        true => format!("{host} over {protocols}, on every port, from now on"),
        false => format!("{host} on this port, for this session only: a later one asks again"),
    };
    Some(Always { rule: allow.line().ok()?, scope })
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
