//! What Codex says only in prose: why a call was stopped, and how a rule file fared.

use std::path::PathBuf;
use std::time::Duration;

use permitsim_engine::network::Host;
use permitsim_engine::rules::Action;

use super::protocol::{ConfigWarning, Decision, HostAmendment, Item};
use crate::scenario::{Errno, Op};

/// The release that our model is of.
pub(crate) const MODELLED_VERSION: &str = "0.177.3";

pub(crate) const REJECTED_BY_USER: &str = "rejected by user";
pub(crate) const UNREADABLE_ANSWER: &str = "approval request failed";
pub(crate) const RULES_DROPPED: &str = "Error parsing rules";
pub(crate) const NOT_LOADED: &str = "failed to load rules";
pub(crate) const HOST_NOT_SAVED: &str = "Failed to apply network policy amendment";
pub(crate) const PREFIX_NOT_SAVED: &str = "Failed to apply execpolicy amendment";

/// How a command or a patch ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    /// It ran to its end, with status 0.
    Succeeded,
    /// It ran to its end, with another status.
    Failed,
    /// It never ran. Only raw events say why.
    Refused(Option<String>),
    /// It ran, and was stopped over a network request, with these words.
    Stopped(String),
    /// It was killed, or broke in a way that has nothing to do with approval.
    Other,
}

/// Why a call was stopped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum StopReason {
    /// A reviewer said no.
    Answer,
    /// The lists or the policy refused this host.
    Blocked(Host),
    /// The same, because of the host's address.
    Local(Host),
    /// The requester gave up after so long.
    Disconnected(Duration),
    /// The request went away unexplained.
    Dropped,
}

impl StopReason {
    pub(crate) fn of(text: &str) -> Option<Self> {
        if let Some(rest) = text.strip_prefix("Network request disconnected after ") {
            let millis: u32 = rest.split_once(" ms")?.0.parse().ok()?;
            return Some(Self::Disconnected(Duration::from_millis(millis.into())));
        }
        if let Some((target, why)) = text.strip_prefix("Network access to \"").and_then(|rest| rest.split_once('"')) {
            let host = match target.split_once("://") {
                Some((_, with_port)) => Host::new(with_port.rsplit_once(':')?.0),
                None => Host::new(target),
            };
            return Some(if why.contains("local/private") { Self::Local(host) } else { Self::Blocked(host) });
        }
        match text {
            REJECTED_BY_USER | UNREADABLE_ANSWER => Some(Self::Answer),
            "network approval was cancelled before a decision was returned" => Some(Self::Dropped),
            _ => None,
        }
    }
}

impl Ending {
    pub(crate) fn of_item(item: &Item) -> Self {
        Self::of_status(item.status.as_deref(), item.exit_code, item.aggregated_output.as_deref())
    }

    pub(crate) fn of_status(status: Option<&str>, exit_code: Option<i64>, output: Option<&str>) -> Self {
        // Codex puts its own words after the process's, and only with a status that no process can have.
        let last_line = output.and_then(|output| output.lines().next_back());
        match (status, exit_code) {
            (Some("declined"), _) => Self::Refused(None),
            (_, Some(-1)) => last_line.map_or(Self::Other, Self::of_failure),
            (Some("completed"), None | Some(0)) => Self::Succeeded,
            (_, Some(_)) => Self::Failed,
            (_, None) => Self::Other,
        }
    }

    /// From what the model was told. None if the process is still running.
    pub(crate) fn of_output(output: &str) -> Option<Self> {
        if let Some(error) = output.strip_prefix("exec_command failed") {
            let message = error.split_once("message: ").and_then(|(_, rest)| unquoted(rest)).unwrap_or_default();
            return Some(match message.strip_prefix("Rejected(") {
                // Codex words a process that could not be started like a refusal.
                Some(reason) if reason.starts_with("\"Failed to create unified exec process") => Self::Other,
                Some(reason) => Self::Refused(unquoted(reason)),
                None if error.contains("message: \"Rejected(") => Self::Refused(None),
                None => Self::of_failure(&message),
            });
        }
        if output.starts_with("approval policy is ") {
            return Some(Self::Refused(Some(output.to_owned())));
        }
        let mut header = output.lines().take_while(|line| *line != "Output:");
        match header.find_map(|line| line.strip_prefix("Process ").or(line.strip_prefix("Exit code: "))) {
            Some("exited with code 0" | "0") => Some(Self::Succeeded),
            Some(state) if state.starts_with("running") => None,
            Some(_) => Some(Self::Failed),
            None => Some(Self::Other),
        }
    }

    fn of_failure(text: &str) -> Self {
        if StopReason::of(text).is_some() { Self::Stopped(text.to_owned()) } else { Self::Other }
    }

    pub(crate) fn stop(&self) -> Option<StopReason> {
        if let Self::Stopped(text) = self { StopReason::of(text) } else { None }
    }
}

/// The string in Rust's debug form that `text` starts with.
pub(crate) fn unquoted(text: &str) -> Option<String> {
    let (mut rest, mut plain) = (text.strip_prefix('"')?.chars(), String::new());
    loop {
        plain.push(match rest.next()? {
            '"' => return Some(plain),
            '\\' => match rest.next()? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                '0' => '\0',
                'u' => {
                    let digits: String = rest.by_ref().skip(1).take_while(|digit| *digit != '}').collect();
                    char::from_u32(u32::from_str_radix(&digits, 16).ok()?)?
                }
                other => other,
            },
            other => other,
        });
    }
}

/// The answers whose rules a notice says were saved.
pub(crate) fn saved_by(notice: &str) -> Vec<Decision> {
    if let Some(list) = notice.strip_prefix("Approved command prefix saved:") {
        let prefixes = list.lines().filter_map(|line| serde_json::from_str(line.strip_prefix("- ")?).ok());
        return prefixes
            .map(|execpolicy_amendment| Decision::AcceptWithExecpolicyAmendment { execpolicy_amendment })
            .collect();
    }
    let about_hosts = [
        ("Allowed network rule saved in execpolicy (allowlist): ", Action::Allow),
        ("Denied network rule saved in execpolicy (denylist): ", Action::Deny),
    ];
    let saved = about_hosts.into_iter().filter_map(|(start, action)| {
        let network_policy_amendment = HostAmendment { host: Host::new(notice.strip_prefix(start)?), action };
        Some(Decision::ApplyNetworkPolicyAmendment { network_policy_amendment })
    });
    saved.collect()
}

/// A file error that a warning names.
pub(crate) struct FileError {
    pub(crate) op: Op,
    /// None if the simulated disk has no such error.
    pub(crate) errno: Option<Errno>,
}

impl FileError {
    pub(crate) fn of(warning: &str) -> Option<Self> {
        const OPS: [(&str, Op); 7] = [
            ("failed to create policy directory", Op::CreateDir),
            ("failed to open policy file", Op::Open),
            ("failed to lock policy file", Op::Lock),
            ("failed to seek policy file", Op::Read),
            ("failed to read policy file", Op::Read),
            ("failed to write to policy file", Op::Write),
            ("failed to read rules files from", Op::List),
        ];
        let code = warning.rsplit_once("(os error ").and_then(|(_, rest)| rest.split(')').next()?.parse().ok());
        let op = match OPS.iter().find(|(words, _)| warning.contains(words)) {
            Some((_, op)) => *op,
            None if warning.contains("failed to read rules file") => code.and(Some(Op::Read))?,
            None => code.and(Some(Op::Open))?,
        };
        Some(Self { op, errno: Errno::FAILURES.iter().copied().find(|errno| Some(errno.code()) == code) })
    }
}

/// A rule file that did not parse.
#[derive(Clone)]
pub(crate) struct ParseFailure {
    pub(crate) path: Option<PathBuf>,
    /// The line that the parser stopped at, which the warning quotes.
    pub(crate) text: Option<String>,
}

impl ParseFailure {
    pub(crate) fn of(warning: ConfigWarning) -> Option<Self> {
        let details = warning.details.unwrap_or_default();
        warning.summary.starts_with(RULES_DROPPED).then(|| Self::quoted_in(warning.path, &details))
    }

    pub(crate) fn quoted_in(path: Option<PathBuf>, details: &str) -> Self {
        let mut quoted = details.lines().filter_map(|line| {
            let (number, text) = line.split_once(" | ")?;
            number.trim().parse::<usize>().is_ok().then(|| text.to_owned())
        });
        Self { path, text: quoted.next_back() }
    }
}
