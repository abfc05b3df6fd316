//! Rules as data: what they name and what they decide.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Host, is_default};

/// How a host is reached. It is written as in a rule file, and also read as in a scenario.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Protocol {
    /// Plain HTTP.
    Http,
    /// A `CONNECT` tunnel.
    #[serde(alias = "https_connect", alias = "http-connect")]
    Https,
    /// A SOCKS5 connection.
    #[serde(alias = "socks5-tcp")]
    Socks5Tcp,
    /// SOCKS5 datagrams.
    #[serde(alias = "socks5-udp")]
    Socks5Udp,
}

impl Protocol {
    /// Every protocol.
    pub const ALL: [Self; 4] = [Self::Http, Self::Https, Self::Socks5Tcp, Self::Socks5Udp];

    /// Its name in a URL or a scenario.
    pub fn label(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Https => "https",
            Self::Socks5Tcp => "socks5-tcp",
            Self::Socks5Udp => "socks5-udp",
        }
    }

    /// The port of a request that names none.
    pub fn usual_port(self) -> u16 {
        match self {
            Self::Http => 80,
            Self::Https | Self::Socks5Tcp | Self::Socks5Udp => 443,
        }
    }
}

/// What a rule decides. A stricter decision is greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Decision {
    /// Nobody is asked.
    Allow,
    /// A reviewer is asked.
    Prompt,
    /// The user is asked, and nobody else may answer.
    PromptUser,
    /// It is refused.
    #[serde(alias = "deny")]
    Forbidden,
}

/// The words that a command must start with.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Prefix {
    /// The alternatives for each word. No position is empty, and the first has one word.
    pub positions: Vec<Vec<String>>,
    /// Whether words compare by Unicode canonical caseless equality.
    pub caseless: bool,
}

/// One rule, without its justification.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "RuleFields", into = "RuleFields")]
pub enum Rule {
    /// A `network_rule`.
    Host(Host, Protocol, Decision),
    /// A `prefix_rule`, for one of the alternatives in its first position.
    Prefix(Arc<Prefix>, Decision),
}

/// A `host_executable`: the only paths at which a program matches the allow rules for its name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Executable {
    /// The bare name.
    pub name: String,
    /// Absolute, and as they are written.
    pub paths: Vec<String>,
}

/// The rules of one pattern: one for each alternative in its first position.
pub(super) fn prefix_rules(mut positions: Vec<Vec<String>>, caseless: bool, decision: Decision, out: &mut Vec<Rule>) {
    let mut programs = positions.first_mut().map(std::mem::take).unwrap_or_default().into_iter().peekable();
    while let Some(program) = programs.next() {
        let mut own = if programs.peek().is_some() { positions.clone() } else { std::mem::take(&mut positions) };
        own[0] = vec![program];
        out.push(Rule::Prefix(Arc::new(Prefix { positions: own, caseless }), decision));
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = |decision: &Decision, refusal| match decision {
            Decision::Allow => "allow",
            Decision::Prompt => "prompt for",
            Decision::PromptUser => "prompt the user for",
            Decision::Forbidden => refusal,
        };
        match self {
            Self::Host(host, protocol, decision) => {
                write!(f, "`{} {}://{}`", verb(decision, "deny"), protocol.label(), host.as_str().escape_debug())
            }
            Self::Prefix(prefix, decision) => {
                write!(f, "`{}", verb(decision, "forbid"))?;
                for (index, word) in prefix.positions.iter().flat_map(|words| words.iter().enumerate()) {
                    f.write_str(if index == 0 { " " } else { "|" })?;
                    // Quoted where it would read as no word or as several, or could steer a terminal.
                    if word.is_empty() || word.contains(|c: char| c == '|' || c.is_whitespace() || c.is_control()) {
                        write!(f, "{word:?}")?;
                    } else {
                        f.write_str(word)?;
                    }
                }
                f.write_str("`")
            }
        }
    }
}

/// A rule in JSON.
#[derive(Serialize, Deserialize)]
struct RuleFields {
    #[serde(skip_serializing_if = "Option::is_none")]
    host: Option<Host>,
    #[serde(skip_serializing_if = "Option::is_none")]
    protocol: Option<Protocol>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pattern: Option<Vec<Position>>,
    decision: Decision,
    #[serde(default, skip_serializing_if = "is_default")]
    caseless: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "each element of a pattern must be a word or a list of words")]
enum Position {
    Word(String),
    AnyOf(Vec<String>),
}

impl From<Rule> for RuleFields {
    fn from(rule: Rule) -> Self {
        match rule {
            Rule::Host(host, protocol, decision) => {
                Self { host: Some(host), protocol: Some(protocol), pattern: None, decision, caseless: false }
            }
            Rule::Prefix(prefix, decision) => {
                let pattern = prefix.positions.iter().map(|words| match words.as_slice() {
                    [word] => Position::Word(word.clone()),
                    _ => Position::AnyOf(words.clone()),
                });
                let pattern = Some(pattern.collect());
                Self { host: None, protocol: None, pattern, decision, caseless: prefix.caseless }
            }
        }
    }
}

impl TryFrom<RuleFields> for Rule {
    type Error = &'static str;

    fn try_from(fields: RuleFields) -> Result<Self, Self::Error> {
        match fields {
            RuleFields { host: Some(host), protocol: Some(protocol), pattern: None, decision, .. } => {
                Ok(Self::Host(host, protocol, decision))
            }
            RuleFields { host: None, protocol: None, pattern: Some(pattern), decision, caseless } => {
                let positions = pattern.into_iter().map(|position| match position {
                    Position::Word(word) => vec![word],
                    Position::AnyOf(words) => words,
                });
                let positions: Vec<_> = positions.collect();
                if positions.first().is_none_or(|programs| programs.len() != 1) {
                    return Err("a pattern must start with one word: give each program a rule of its own");
                }
                if positions.iter().any(Vec::is_empty) {
                    return Err("a list of alternatives in a pattern cannot be empty");
                }
                Ok(Self::Prefix(Arc::new(Prefix { positions, caseless }), decision))
            }
            _ => Err("a rule has either `host` and `protocol`, or `pattern`"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json, to_value};

    use super::*;

    #[test]
    fn a_rule_reads_back_and_displays() {
        for (fields, shown) in [
            (json!({"host": "a.example", "protocol": "https", "decision": "allow"}), "`allow https://a.example`"),
            (json!({"host": "h", "protocol": "socks5_tcp", "decision": "forbidden"}), "`deny socks5-tcp://h`"),
            (json!({"pattern": ["git", ["push", "pull"]], "decision": "prompt"}), "`prompt for git push|pull`"),
            (json!({"pattern": ["git", "push"], "decision": "forbidden", "caseless": true}), "`forbid git push`"),
            (
                json!({"pattern": ["a b", "", "\u{1b}"], "decision": "prompt-user"}),
                r#"`prompt the user for "a b" "" "\u{1b}"`"#,
            ),
        ] {
            let rule: Rule = from_value(fields.clone()).unwrap();
            assert_eq!(rule.to_string(), shown);
            assert_eq!(to_value(rule).unwrap(), fields);
        }
    }

    #[test]
    fn a_malformed_rule_is_refused() {
        for pattern in [json!([]), json!([[]]), json!(["a", []]), json!([["a", "b"]]), json!([1]), json!(null)] {
            assert!(from_value::<Rule>(json!({"pattern": pattern, "decision": "allow"})).is_err(), "{pattern}");
        }
        assert!(from_value::<Rule>(json!({"host": "h", "decision": "allow"})).is_err());
        assert!(
            from_value::<Rule>(json!({"host": "h", "protocol": "http", "pattern": ["a"], "decision": "allow"}))
                .is_err()
        );
    }

    #[test]
    fn a_protocol_is_read_in_each_spelling() {
        for protocol in Protocol::ALL {
            assert_eq!(from_value::<Protocol>(json!(protocol.label())).unwrap(), protocol);
        }
        assert_eq!(
            from_value::<[Protocol; 2]>(json!(["https_connect", "http-connect"])).unwrap(),
            [Protocol::Https; 2]
        );
        assert_eq!(Protocol::ALL.map(Protocol::usual_port), [80, 443, 443, 443]);
    }

    #[test]
    fn a_stricter_decision_is_greater() {
        assert!([Decision::Allow, Decision::Prompt, Decision::PromptUser, Decision::Forbidden].is_sorted());
    }
}
