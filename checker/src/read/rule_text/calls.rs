//! Checks the arguments of a literal call. Each function here gives `None` where the call would fail its file.

use std::borrow::Cow;

use super::examples::{OpenExamples, check_examples};
use super::syntax::{Argument, Function, Value};
use crate::read::{Decision, Executable, Host, Protocol, Rule};

/// What a valid call defines.
pub(super) enum Definition {
    Prefix {
        positions: Vec<Vec<String>>,
        caseless: bool,
        decision: Decision,
        justification: Option<String>,
        examples: OpenExamples,
    },
    Network(Rule),
    HostExecutable(Executable),
}

pub(super) fn definition(function: Function, arguments: Vec<Argument<'_>>) -> Option<Definition> {
    match function {
        Function::PrefixRule => prefix_rule(arguments),
        Function::NetworkRule => network_rule(arguments),
        Function::HostExecutable => host_executable(arguments),
    }
}

/// The value that each parameter was given.
fn bind<'a, const N: usize>(arguments: Vec<Argument<'a>>, parameters: [&str; N]) -> Option<[Option<Value<'a>>; N]> {
    let mut values = [const { None }; N];
    let mut saw_keyword = false;
    for (position, Argument { keyword, value }) in arguments.into_iter().enumerate() {
        saw_keyword |= keyword.is_some();
        let index = match keyword {
            Some(keyword) => parameters.iter().position(|&parameter| parameter == keyword)?,
            None if saw_keyword => return None,
            None => position,
        };
        if values.get_mut(index)?.replace(value).is_some() {
            return None;
        }
    }
    Some(values)
}

fn text(value: Value<'_>) -> Option<&str> {
    if let Value::Text(text) = value { Some(text) } else { None }
}

fn list(value: Value<'_>) -> Option<Vec<Value<'_>>> {
    if let Value::List(items) = value { Some(items) } else { None }
}

/// A list that is not empty, with `item` applied to each element.
fn filled<'a, T>(value: Value<'a>, item: impl Fn(Value<'a>) -> Option<T>) -> Option<Vec<T>> {
    list(value).filter(|items| !items.is_empty())?.into_iter().map(item).collect()
}

/// The empty text if none was given.
fn justification(value: Option<Value<'_>>) -> Option<&str> {
    value.map_or(Some(""), |value| text(value).filter(|text| !text.trim().is_empty()))
}

fn decision(text: &str) -> Option<Decision> {
    match text {
        "allow" => Some(Decision::Allow),
        "prompt" => Some(Decision::Prompt),
        "forbidden" => Some(Decision::Forbidden),
        _ => None,
    }
}

fn examples(value: Option<Value<'_>>) -> Option<Vec<Vec<Cow<'_, str>>>> {
    let example = |value| match value {
        Value::Text(line) => {
            Some(shlex::split(line).filter(|words| !words.is_empty())?.into_iter().map(Cow::Owned).collect())
        }
        words => filled(words, |word| text(word).map(Cow::Borrowed)),
    };
    value.map_or(Some(Vec::new()), list)?.into_iter().map(example).collect()
}

fn prefix_rule(arguments: Vec<Argument<'_>>) -> Option<Definition> {
    let [pattern, decided, matching, not_matching, reason, caseless] =
        bind(arguments, ["pattern", "decision", "match", "not_match", "justification", "canonical_matching"])?;
    let positions = filled(pattern?, |position| match position {
        Value::Text(word) => Some(vec![word.to_owned()]),
        words => filled(words, |word| text(word).map(str::to_owned)),
    })?;
    let Value::Bool(caseless) = caseless.unwrap_or(Value::Bool(false)) else { return None };
    Some(Definition::Prefix {
        decision: decision(decided.map_or(Some("allow"), text)?)?,
        justification: Some(justification(reason)?).filter(|text| !text.is_empty()).map(str::to_owned),
        examples: check_examples(&positions, caseless, &examples(matching)?, &examples(not_matching)?)?,
        positions,
        caseless,
    })
}

fn network_rule(arguments: Vec<Argument<'_>>) -> Option<Definition> {
    let [host, protocol, decided, reason] = bind(arguments, ["host", "protocol", "decision", "justification"])?;
    justification(reason)?;
    let protocol = match text(protocol?)? {
        "http" => Protocol::Http,
        "https" | "https_connect" | "http-connect" => Protocol::Https,
        "socks5_tcp" => Protocol::Socks5Tcp,
        "socks5_udp" => Protocol::Socks5Udp,
        _ => return None,
    };
    let decision = match text(decided?)? {
        "deny" => Decision::Forbidden,
        other => decision(other)?,
    };
    Some(Definition::Network(Rule::Host(rule_host(text(host?)?)?, protocol, decision)))
}

/// A rule file is stricter about hosts than the proxy is. What it accepts then takes the proxy's normal form.
fn rule_host(text: &str) -> Option<Host> {
    let is_port = |port: &str| !port.is_empty() && port.bytes().all(|byte| byte.is_ascii_digit());
    let text = text.trim();
    if text.contains(['/', '?', '#']) {
        return None;
    }
    let name = if let Some(rest) = text.strip_prefix('[') {
        let (inside, suffix) = rest.split_once(']')?;
        (suffix.is_empty() || suffix.strip_prefix(':').is_some_and(is_port)).then_some(inside)?
    } else {
        text.split_once(':').filter(|(name, port)| !name.is_empty() && is_port(port)).map_or(text, |(name, _)| name)
    };
    let name = name.trim_end_matches('.').trim();
    (!name.is_empty() && !name.contains(|c: char| c == '*' || c.is_whitespace())).then(|| Host::new(name))
}

fn host_executable(arguments: Vec<Argument<'_>>) -> Option<Definition> {
    let [name, paths] = bind(arguments, ["name", "paths"])?;
    let name = text(name?).filter(|name| !matches!(*name, "" | "." | "..") && !name.contains('/'))?;
    let path =
        |path| text(path).filter(|path| path.starts_with('/') && basename(path) == Some(name)).map(str::to_owned);
    let paths = list(paths?)?.into_iter().map(path).collect::<Option<_>>()?;
    Some(Definition::HostExecutable(Executable { name: name.to_owned(), paths }))
}

/// The last component of a path, once `.`, `..` and trailing slashes are folded.
pub(super) fn basename(path: &str) -> Option<&str> {
    let mut to_skip = 0_usize;
    for component in path.rsplit('/') {
        match component {
            "" | "." => {}
            ".." => to_skip += 1,
            _ if to_skip > 0 => to_skip -= 1,
            name => return Some(name),
        }
    }
    None
}
