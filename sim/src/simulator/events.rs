//! What the engine says and is told, in the words of a history.

use permitsim_checker::history::{
    self, ProxyReport, Reason, Report, RequestEvent, Response, Reviewer, Shown, Subject, Why, With,
};
use permitsim_checker::read;
use permitsim_engine::Rejection;
use permitsim_engine::network::{self, Consent, Host, Refusal, Verdict};
use permitsim_engine::review::{self, Answer, Review};
use permitsim_engine::rules::{Action, Amendment, CommitOutcome};

use crate::scenario::for_checker::{environment, protocol, unknown};
use crate::scenario::word_for;

const CONSENTS: [(Consent, Why); 4] = [
    (Consent::Listed, Why::Listed),
    (Consent::Once, Why::Once),
    (Consent::ForSession, Why::ForSession),
    (Consent::Amendment, Why::Amendment),
];

const REFUSALS: [(Refusal, Why); 17] = [
    (Refusal::ProxyStopped, Why::ProxyStopped),
    (Refusal::Method, Why::Method),
    (Refusal::EmptyHost, Why::EmptyHost),
    (Refusal::DenyList, Why::DenyList),
    (Refusal::Local, Why::Local),
    (Refusal::NobodyToAsk, Why::NobodyToAsk),
    (Refusal::SessionClosed, Why::SessionClosed),
    (Refusal::Unattributable, Why::Unattributable),
    (Refusal::CallCancelled, Why::CallCancelled),
    (Refusal::DeniedForSession, Why::DeniedForSession),
    (Refusal::NoTurn, Why::NoTurn),
    (Refusal::UnmanagedProfile, Why::UnmanagedProfile),
    (Refusal::NeverAsks, Why::NeverAsks),
    (Refusal::NotApproved, Why::NotApproved),
    (Refusal::DenyAmendment, Why::DenyAmendment),
    (Refusal::AmendmentFailed, Why::AmendmentFailed),
    (Refusal::OwnerDropped, Why::OwnerDropped),
];

const REASONS: [(network::Reason, Reason); 5] = [
    (network::Reason::Denied, Reason::Denied),
    (network::Reason::NotAllowed, Reason::NotAllowed),
    (network::Reason::NotAllowedLocal, Reason::NotAllowedLocal),
    (network::Reason::MethodNotAllowed, Reason::MethodNotAllowed),
    (network::Reason::ProxyDisabled, Reason::ProxyDisabled),
];

fn look_up<K: Copy + PartialEq + std::fmt::Debug, V: Copy>(table: &[(K, V)], key: K) -> V {
    table.iter().find(|(known, _)| *known == key).map_or_else(|| unknown(key), |(_, value)| *value)
}

pub(crate) fn host(host: &Host) -> read::Host {
    read::Host::new(host.as_str())
}

pub(super) fn host_verdict(verdict: Verdict) -> Response {
    match verdict {
        Verdict::Allowed(allowed) => {
            Response { allowed: true, why: Some(look_up(&CONSENTS, allowed.consent)), ..Response::default() }
        }
        Verdict::Refused(refusal) => Response {
            reason: Some(look_up(&REASONS, refusal.reason())),
            why: Some(look_up(&REFUSALS, refusal)),
            ..Response::default()
        },
    }
}

/// A patch is neither in the sandbox nor outside it.
pub(super) fn permitted(sandboxed: Option<bool>) -> Response {
    Response { allowed: true, sandboxed, why: Some(Why::Permitted), ..Response::default() }
}

pub(super) fn rejected(rejection: &Rejection) -> Response {
    Response { why: Some(Why::Rejected), text: Some(rejection.to_string()), ..Response::default() }
}

pub(super) fn not_retried() -> Response {
    Response { why: Some(Why::NotRetried), ..Response::default() }
}

/// Why a request was allowed or denied, in the engine's words. Scenarios match `why` against this.
pub(crate) fn explain(response: &Response) -> String {
    let is_it = |why: &Why| Some(*why) == response.why;
    let consent = CONSENTS.iter().find(|(_, why)| is_it(why)).map(|(consent, _)| consent.to_string());
    let refusal = REFUSALS.iter().find(|(_, why)| is_it(why)).map(|(refusal, _)| refusal.to_string());
    consent.or(refusal).or_else(|| response.text.clone()).unwrap_or_else(|| {
        match (response.allowed, response.sandboxed) {
            (true, Some(true)) => "it runs in the sandbox",
            (true, Some(false)) => "it runs outside the sandbox",
            (true, None) => "the patch is applied",
            (false, _) => "the failure is reported, with no retry",
        }
        .to_owned()
    })
}

pub(super) fn prompt(by: Reviewer, review: &Review) -> RequestEvent {
    let proposed = match review.proposed().into_iter().next() {
        Some(Amendment::Network { .. }) => None,
        Some(Amendment::Prefix(prefix)) => Some(prefix),
        None => Some(Vec::new()),
    };
    RequestEvent::Prompt { by, proposed }
}

pub(super) fn shown(review: &Review) -> RequestEvent {
    let subject = match review.subject() {
        review::Subject::Host(key) => Subject::Host {
            host: host(&key.host),
            protocol: protocol(key.protocol),
            port: key.port,
            environment: environment(&key.environment),
        },
        review::Subject::Command(command) => Subject::Command {
            argv: command.request.argv.clone(),
            cwd: command.request.cwd.clone(),
            environment: environment(&command.environment),
        },
        review::Subject::Patch(patch) => Subject::Patch { paths: patch.paths.clone() },
        other => unknown(other),
    };
    let rules = review.proposed().into_iter().filter_map(rule).filter(|rule| matches!(rule, read::Rule::Host(..)));
    let offered = review.offered().iter().map(word_for).collect();
    let saving = review.proposed().into_iter().map(|amendment| match amendment {
        Amendment::Prefix(prefix) => Answer::SavePrefix(prefix),
        Amendment::Network { host, action, .. } => Answer::SaveHost(host, action),
    });
    let answers = [Answer::Once, Answer::ForSession].into_iter().chain(saving);
    RequestEvent::Shown(Box::new(Shown {
        subject,
        prompt_id: review.prompt_id(),
        tool: review.tool().to_owned(),
        hook_input: review.hook_input(),
        hook_run_id: review.hook_run_id(),
        human_only: matches!(review.subject(), review::Subject::Command(command) if command.human_only),
        scopes: answers.filter_map(|answer| Some((word_for(&answer), review.scope(&answer)?))).collect(),
        offered,
        rules: rules.collect(),
        reason: review.reason(),
    }))
}

pub(super) fn arrived(target: &network::NetworkRequest) -> ProxyReport {
    ProxyReport::Arrived {
        host: host(&target.host),
        protocol: protocol(target.protocol),
        port: target.port,
        method: target.method.clone(),
        environment: target.environment.as_ref().map(environment),
    }
}

pub(super) fn blocked(refusal: Refusal, target: &network::NetworkRequest) -> Report {
    Report::Blocked { why: look_up(&REFUSALS, refusal), host: host(&target.host), port: target.port }
}

/// `None` for an empty prefix.
pub(super) fn rule(amendment: Amendment) -> Option<read::Rule> {
    match amendment {
        Amendment::Prefix(words) => (!words.is_empty()).then(|| read::Rule::allowing(&words)),
        Amendment::Network { host: named, protocol: over, action } => {
            let decision = if action == Action::Allow { read::Decision::Allow } else { read::Decision::Forbidden };
            Some(read::Rule::Host(host(&named), protocol(over), decision))
        }
    }
}

/// A hook that passes gives no answer.
pub(super) fn answer(by: Reviewer, given: Option<&Answer>) -> RequestEvent {
    let mut answer = history::Answer::new(by, given.map_or(With::Pass, word_for));
    match given {
        Some(Answer::SaveHost(named, _)) => answer.host = Some(host(named)),
        Some(Answer::SavePrefix(prefix)) => answer.prefix = Some(prefix.clone()),
        Some(Answer::Denied(text) | Answer::Failed(text)) => answer.text = Some(text.clone()),
        _ => {}
    }
    RequestEvent::Answer(Box::new(answer))
}

pub(super) fn commit_outcome(outcome: CommitOutcome) -> history::CommitOutcome {
    match outcome {
        CommitOutcome::Committed => history::CommitOutcome::Committed,
        CommitOutcome::Failed => history::CommitOutcome::Failed,
        CommitOutcome::InDoubt => history::CommitOutcome::InDoubt,
    }
}
