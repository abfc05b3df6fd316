//! A scenario's settings and steps in the checker's own types.
//!
//! Hosts, patterns and managed rules go over as they are spelled. The rest is one enum for another.

use std::path::{Path, PathBuf};

use futures_lite::future::block_on;
use permitsim_checker::history::{self, CallNo, Evaluated, HostRequest, Reviewer};
use permitsim_checker::read;
use permitsim_engine::network::{Mode, Protocol, Unlisted};
use permitsim_engine::permissions::{ApprovalPolicy, FileSystem, Profile};
use permitsim_engine::ports::RuleEvaluator;
use permitsim_engine::review::Asked;
use permitsim_engine::rules::{Decision, ManagedRules, NetworkRule, Policy, PrefixRule, RuleFile};
use permitsim_engine::semantics::Semantics;
use permitsim_engine::{EnvironmentId, Routing};

use super::{Command, DomainLists, Patch, PatternText, Request, Script, TurnSettings};

/// The engine's enums are open to growth. A value that the checker does not know fails the run that meets it.
pub(crate) fn unknown(value: impl std::fmt::Debug) -> ! {
    unreachable!("the checker has no word for {value:?}")
}

pub(crate) fn semantics(semantics: Semantics) -> read::Semantics {
    match semantics {
        Semantics::STRICT => read::Semantics::STRICT,
        Semantics::CODEX => read::Semantics::CODEX,
        mixed => by_its_spelling(&mixed),
    }
}

fn by_its_spelling<T: serde::de::DeserializeOwned>(value: &(impl serde::Serialize + std::fmt::Debug)) -> T {
    serde_json::to_value(value).and_then(serde_json::from_value).unwrap_or_else(|_| unknown(value))
}

pub(crate) fn settings(script: &Script) -> read::Settings {
    let text = |path: &PathBuf| path.to_string_lossy().into_owned();
    let patterns = |list: &[PatternText]| list.iter().filter_map(|pattern| pattern.for_checker.clone()).collect();
    let lists = |own: &DomainLists| read::DomainSettings { allow: patterns(&own.allow), deny: patterns(&own.deny) };
    let network = &script.network;
    read::Settings {
        home: script.home.as_ref().map(text),
        system: script.system.as_ref().map(text),
        projects: script.projects.iter().map(text).collect(),
        ignore_user_and_projects: script.ignore_user_and_projects,
        managed: managed(&script.managed),
        network: read::NetworkSettings {
            allow: patterns(&network.allow),
            deny: patterns(&network.deny),
            managed: lists(&network.managed),
            review: patterns(&network.review),
            unlisted: if network.unlisted == Unlisted::Ask {
                read::Unlisted::Ask
            } else {
                by_its_spelling(&network.unlisted)
            },
            local_binding: network.local_binding,
            mode: if network.mode == Mode::Full { read::Mode::Full } else { by_its_spelling(&network.mode) },
            profile: profile(network.profile),
            environments: network.environments.iter().map(|(id, own)| (environment(id), lists(own))).collect(),
        },
        turn: turn(&script.turn),
        hooks: script.hooks,
        shell: script.shell.clone(),
        lock_deadline: script.lock_deadline.map(|span| span.0),
        proxy_connections: script.proxy_connections.map(u16::from),
    }
}

pub(crate) fn managed(rules: &ManagedRules) -> read::ManagedRules {
    if *rules == ManagedRules::default() { read::ManagedRules::default() } else { by_its_spelling(rules) }
}

pub(crate) fn turn(settings: &TurnSettings) -> read::TurnSettings {
    let policy = |policy| match policy {
        ApprovalPolicy::Untrusted => read::ApprovalPolicy::Untrusted,
        ApprovalPolicy::OnRequest => read::ApprovalPolicy::OnRequest,
        ApprovalPolicy::Never => read::ApprovalPolicy::Never,
        other => other.to_string().parse().unwrap_or_else(|_| unknown(other)),
    };
    let reviewer = |routing| match routing {
        Routing::User => read::Routing::User,
        Routing::AutoReview => read::Routing::AutoReview,
        Routing::StrictAutoReview => read::Routing::StrictAutoReview,
        other => unknown(other),
    };
    read::TurnSettings {
        policy: settings.policy.map(policy),
        reviewer: settings.reviewer.map(reviewer),
        profile: settings.profile.map(profile),
        profiles: (settings.profiles.as_ref())
            .map(|own| own.iter().map(|(id, it)| (environment(id), profile(*it))).collect()),
        environments: settings.environments.as_ref().map(|ids| ids.iter().map(environment).collect()),
        honours_prefix_rules: settings.honours_prefix_rules,
    }
}

pub(crate) fn profile(profile: Profile) -> read::Profile {
    match profile {
        Profile::Managed(FileSystem::Restricted) => read::Profile::Restricted,
        other => other.to_string().parse().unwrap_or_else(|_| unknown(other)),
    }
}

pub(crate) fn environment(id: &EnvironmentId) -> read::EnvironmentId {
    read::EnvironmentId::new(&id.to_string())
}

pub(crate) fn protocol(protocol: Protocol) -> read::Protocol {
    match protocol {
        Protocol::Http => read::Protocol::Http,
        Protocol::Https => read::Protocol::Https,
        Protocol::Socks5Tcp => read::Protocol::Socks5Tcp,
        Protocol::Socks5Udp => read::Protocol::Socks5Udp,
        other => unknown(other),
    }
}

pub(crate) fn reviewer(asked: Asked) -> Reviewer {
    match asked {
        Asked::Hook => Reviewer::Hook,
        Asked::Guardian => Reviewer::Guardian,
        Asked::User => Reviewer::User,
        other => unknown(other),
    }
}

pub(crate) fn host_request(step: &Request, call: Option<CallNo>) -> HostRequest {
    HostRequest {
        host: step.host.for_checker.clone(),
        protocol: protocol(step.protocol()),
        port: step.port(),
        method: step.method(),
        call,
        environment: step.environment.as_ref().map(environment),
        addresses: None,
    }
}

pub(crate) fn command(step: &Command, script: &Script) -> history::Command {
    let mut command = history::Command::new(step.argv(script), step.directory());
    (command.escalated, command.tty) = (step.escalated, step.tty);
    command.additional_permissions.clone_from(&step.additional_permissions);
    command.environment = step.environment.as_ref().map(environment);
    command.spells.clone_from(&step.spells);
    command.prefix_rule.clone_from(&step.prefix_rule);
    command.justification.clone_from(&step.justification);
    step.truth.iter().cloned().fold(command, history::Command::with_truth)
}

pub(crate) fn patch(step: &Patch) -> history::Patch {
    history::Patch {
        paths: step.paths.clone(),
        cwd: step.directory(),
        reason: step.reason.clone(),
        preapproved: step.preapproved,
        environment: step.environment.as_ref().map(environment),
    }
}

pub(crate) fn network_rule(rule: &NetworkRule) -> read::Rule {
    read::Rule::Host(read::Host::new(rule.host().as_str()), protocol(rule.protocol()), decision(rule.decision()))
}

pub(crate) fn prefix_rule(rule: &PrefixRule) -> read::Rule {
    let positions = rule.pattern().map(|tokens| tokens.map(str::to_owned).collect()).collect();
    read::Rule::Prefix(read::Prefix { positions, caseless: rule.is_canonical() }.into(), decision(rule.decision()))
}

fn decision(decision: Decision) -> read::Decision {
    match decision {
        Decision::Allow => read::Decision::Allow,
        Decision::Prompt => read::Decision::Prompt,
        Decision::PromptUser => read::Decision::PromptUser,
        Decision::Forbidden => read::Decision::Forbidden,
    }
}

/// What the engine's Starlark makes of a file that is more than literal calls. The checker takes this on trust.
pub(crate) fn evaluate(evaluator: &dyn RuleEvaluator, path: &Path, text: &str) -> Evaluated {
    let rules_of = |file: &RuleFile, fails| {
        let prefixes = file.prefix_rules().iter();
        Evaluated {
            rules: prefixes.clone().map(prefix_rule).chain(file.network_rules().iter().map(network_rule)).collect(),
            justifications: prefixes.map(|rule| rule.justification().map(str::to_owned)).collect(),
            fails,
        }
    };
    let error_line = match block_on(evaluator.evaluate(path, text)) {
        // Some examples are checked only when files are put together.
        Ok(file) => return rules_of(&file, Policy::new(vec![file.clone()]).is_err()),
        Err(error) => error.line().map_or(0, |line| line as usize),
    };
    // A bracket that is never closed is reported below itself, so what stands above the report is tried as well.
    let lines: Vec<_> = text.lines().collect();
    let intact = [&lines[..], &lines[..error_line.min(lines.len())]]
        .map(|lines| without_damaged_lines(evaluator, path, lines.to_vec(), error_line));
    let rules = intact.iter().flatten().flat_map(|file| rules_of(file, true).rules).collect();
    Evaluated { rules, justifications: Vec::new(), fails: true }
}

/// The checker's reading of a file that this evaluator loads.
pub(crate) fn rule_file(evaluator: &dyn RuleEvaluator, path: &Path, bytes: Vec<u8>) -> history::RuleFile {
    let text = String::from_utf8_lossy(&bytes);
    let is_beyond_it = may_need_starlark(&text)
        && block_on(evaluator.evaluate(path, &text)).is_err_and(|error| error.needs_starlark());
    let file = history::RuleFile::read(bytes, |text| Some(evaluate(evaluator, path, text)));
    if is_beyond_it && file.health() == read::Health::Sound { file.beyond_its_evaluator() } else { file }
}

/// The same without reading it all, if `bytes` only add literal calls to `earlier`.
pub(crate) fn longer_rule_file(earlier: &history::RuleFile, bytes: &[u8]) -> Option<history::RuleFile> {
    let added = bytes.strip_prefix(earlier.bytes()).filter(|added| !may_need_starlark(&String::from_utf8_lossy(added)));
    earlier.followed_by(added?)
}

/// The engine's literal parser leaves `;` and bare strings to Starlark, and the checker does not.
fn may_need_starlark(text: &str) -> bool {
    text.contains(';') || text.lines().any(|line| line.starts_with(['"', '\'']))
}

/// Blanks the line of each error in turn, until what is left evaluates.
fn without_damaged_lines(
    evaluator: &dyn RuleEvaluator,
    path: &Path,
    mut lines: Vec<&str>,
    mut error_line: usize,
) -> Option<RuleFile> {
    const MOST_DAMAGED_LINES: usize = 8;
    for _ in 0..MOST_DAMAGED_LINES {
        *lines.iter_mut().take(error_line).rfind(|line| !line.trim().is_empty())? = "";
        match block_on(evaluator.evaluate(path, &lines.join("\n"))) {
            Ok(file) => return Some(file),
            Err(error) => error_line = error.line()? as usize,
        }
    }
    None
}
