//! Reads the text of a row of Codex's log. It is debug output, and changes between releases.
//!
//! The forms here were recorded from 0.140.0, 0.160.0, 0.170.0 and 0.177.3. A row starts with its spans, which can hold a URL
//! that a command chose, so fields are looked for after them.

use std::sync::LazyLock;

use permitsim_engine::network::{Host, Protocol};
use permitsim_engine::rules::Action;
use regex::Regex;
use serde::Deserialize;
use serde::de::{IntoDeserializer, value};

use super::facts::{ProxyDecision, Row};
use super::loaded_rules::{self, STRING};
use crate::codex::protocol::{Decision, HostAmendment};
use crate::codex::wording::{self, ParseFailure, unquoted};
use crate::record::import::log::{Target, Verdict};

const SESSION: &str = "codex_core::session::handlers";
const APPROVALS: &str = "codex_core::tools::network_approval";
const RULES: &str = "codex_core::exec_policy";
const PROXY: &str = "codex_otel.network_proxy";
const HTTP_PARSER: &str = "rama_http_core::proto::h1::role";
const HTTP_CONTEXT: &str = "rama_net::http::request_context";
const SOCKS: &str = "rama_socks5::server::connect";
pub(super) const TARGETS: [&str; 7] = [SESSION, APPROVALS, RULES, PROXY, HTTP_PARSER, HTTP_CONTEXT, SOCKS];

/// Any other row of the parts of Codex that take answers and give verdicts may be one of those, in a new form.
const OF_NO_INTEREST: [&str; 3] =
    ["waiting for the current endpoint approval", "Shutting down Codex", "Agent loop exited"];

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the patterns are valid")
}

static SPANS: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)^(?:[\w.:/-]+(?:\{.*?\})?:)+ "));
/// The first is the submission's own. What follows can be the user's text.
static OPERATION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)\bop(?:=|: )(\w+)(.*)"));
static ANSWER: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r"(?s)^ \{{ id: ({STRING}), .*?decision: (\w+)(.*)")));
static FIELD: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r"([\w.]+)=({STRING}|\S*)")));
static CLIENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"network\.peer\.port=(\d+)"));
static METHOD: LazyLock<Regex> = LazyLock::new(|| pattern(r"http\.request\.method=(\S+)"));

/// `None` if it says nothing of approvals.
pub(super) fn read(target: &str, body: &str) -> Option<Row> {
    let (spans, text) = body.split_at(SPANS.find(body).map_or(0, |spans| spans.end()));
    let client = || CLIENT.captures(spans)?[1].parse().ok();
    let read = match target {
        SESSION | APPROVALS
            if [wording::HOST_NOT_SAVED, wording::PREFIX_NOT_SAVED].iter().any(|it| text.starts_with(it)) =>
        {
            Some(Row::NotSaved(text.to_owned()))
        }
        SESSION if text.starts_with("Submission") => {
            match OPERATION.captures(text).as_ref().map(|found| found.extract()) {
                Some((_, ["Interrupt", _])) => Some(Row::Interrupt),
                Some((_, ["ExecApproval" | "PatchApproval", fields])) => answer(fields),
                Some((_, [other, _])) if !other.contains("Approv") || other == "CancelPatchApproval" => return None,
                _ => None,
            }
        }
        RULES => match text.strip_prefix("failed to parse rules: failed to parse rules file ") {
            Some(details) => details
                .split_once(": ")
                .map(|(path, _)| Row::RulesDropped(ParseFailure::quoted_in(Some(path.into()), details))),
            None => loaded_rules::as_file(text.strip_prefix("exec policy rules loaded ")?).map(Row::RulesLoaded),
        },
        PROXY if text.contains("policy_decision") => decision(text).map(|decision| Row::Decided(Box::new(decision))),
        HTTP_PARSER if text.starts_with("Request.parse Complete") => {
            Some(Row::Arrived { client: client()?, target: None })
        }
        HTTP_CONTEXT => {
            let authority = text.strip_prefix("request context: detected authority: ")?.split(' ').next()?;
            let method = METHOD.captures(spans)?[1].to_owned();
            Some(Row::Addressed(
                at(if method == "CONNECT" { Protocol::Https } else { Protocol::Http }, authority)?,
                method,
            ))
        }
        SOCKS => {
            let destination = text
                .strip_prefix("socks5 server w/ destination ")?
                .strip_suffix(": connect: try to establish connection")?;
            Some(Row::Arrived { client: client()?, target: at(Protocol::Socks5Tcp, destination) })
        }
        SESSION | APPROVALS | PROXY if !OF_NO_INTEREST.iter().any(|start| text.starts_with(start)) => None,
        _ => return None,
    };
    Some(read.unwrap_or(Row::Unreadable))
}

fn at(protocol: Protocol, authority: &str) -> Option<Target> {
    let (host, port) = authority.rsplit_once(':')?;
    Some(Target { environment: Default::default(), protocol, host: Host::new(host), port: port.parse().ok()? })
}

fn answer(fields: &str) -> Option<Row> {
    let (_, [id, word, rest]) = ANSWER.captures(fields)?.extract();
    let for_host = |action| {
        let host = rest.split_once("host: ").and_then(|(_, host)| unquoted(host)).unwrap_or_default();
        Decision::ApplyNetworkPolicyAmendment {
            network_policy_amendment: HostAmendment { host: Host::new(&host), action },
        }
    };
    let decision = match word {
        "approved" | "Approved" => Decision::Accept,
        "approved_for_session" | "ApprovedForSession" => Decision::AcceptForSession,
        "denied" | "Denied" => Decision::Decline,
        "abort" | "Abort" => Decision::Cancel,
        "approved_with_amendment" => Decision::AcceptWithExecpolicyAmendment { execpolicy_amendment: Vec::new() },
        "ApprovedExecpolicyAmendment" => Decision::AcceptWithExecpolicyAmendment {
            execpolicy_amendment: loaded_rules::words(rest.split_once("command: ")?.1)?,
        },
        "approved_with_network_policy_allow" => for_host(Action::Allow),
        "denied_with_network_policy_deny" => for_host(Action::Deny),
        "NetworkPolicyAmendment" if rest.contains("action: Allow }") => for_host(Action::Allow),
        "NetworkPolicyAmendment" if rest.contains("action: Deny }") => for_host(Action::Deny),
        _ => return None,
    };
    Some(Row::Answer { id: unquoted(id)?, decision })
}

fn decision(text: &str) -> Option<ProxyDecision> {
    let fields: Vec<_> = FIELD.captures_iter(text).map(|found| found.extract().1).collect();
    let field = |name: &str| {
        fields
            .iter()
            .find(|[key, _]| *key == name)
            .map(|[_, value]| unquoted(value).unwrap_or_else(|| (*value).to_owned()))
    };
    fn named<T: for<'a> Deserialize<'a>>(word: Option<String>) -> Option<T> {
        T::deserialize(IntoDeserializer::<value::Error>::into_deserializer(word?)).ok()
    }
    let is_allowed = match field("network.policy.decision")?.as_str() {
        "allow" => true,
        "deny" | "ask" => false,
        _ => return None,
    };
    let protocol = field("network.transport.protocol").map(|name| name.replace("https_connect", "https"));
    let (protocol, host) = (named(protocol)?, Host::new(&field("server.address")?));
    Some(ProxyDecision {
        thread: field("conversation.id"),
        client: field("client.address").and_then(|address| address.rsplit_once(':')?.1.parse().ok()),
        execution: field("execution.id"),
        target: Target { environment: Default::default(), protocol, host, port: field("server.port")?.parse().ok()? },
        method: field("http.request.method"),
        verdict: Verdict {
            is_allowed,
            reason: named(field("network.policy.reason")),
            is_by_the_lists: field("network.policy.source")? != "decider",
        },
    })
}
