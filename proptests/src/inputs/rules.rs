//! Rules as plain data, and the policies that they make.

use arbitrary::{Arbitrary, Result, Unstructured};
use permitsim_engine::network::{Host, Protocol};
use permitsim_engine::rules::{Action, Amendment, Decision, Policy, PrefixRule, RuleFile};
use serde_json::json;

use super::commands::{ARGUMENTS, PROGRAMS};
use super::{host, mostly, several, text};

/// A call of `prefix_rule`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rule {
    pub(crate) pattern: Vec<Vec<String>>,
    pub(crate) decision: Decision,
    pub(crate) canonical: bool,
    pub(crate) justification: Option<String>,
}

impl Arbitrary<'_> for Rule {
    fn arbitrary(bytes: &mut Unstructured<'_>) -> Result<Self> {
        // Several wide positions spell more sequences than the index files.
        let (widest, longest) = *bytes.choose(&[(1, 0), (1, 1), (1, 2), (2, 2), (6, 4)])?;
        let position = |known, bytes: &mut Unstructured<'_>| several(1..=widest, bytes, |bytes| mostly(known, bytes));
        let program = position(&PROGRAMS, bytes)?;
        Ok(Self {
            pattern: [vec![program], several(0..=longest, bytes, |bytes| position(&ARGUMENTS, bytes))?].concat(),
            decision: *bytes.choose(&[Decision::Allow, Decision::Prompt, Decision::Forbidden])?,
            canonical: bytes.ratio(1, 4)?,
            justification: bytes.choose(&[None, Some("one"), Some("another")])?.map(str::to_owned),
        })
    }
}

impl Rule {
    pub(crate) fn allowing(prefix: &[String]) -> Self {
        let pattern = prefix.iter().map(|word| vec![word.clone()]).collect();
        Self { pattern, decision: Decision::Allow, canonical: false, justification: None }
    }

    pub(crate) fn of(rule: &PrefixRule) -> Self {
        Self {
            pattern: rule.pattern().map(|words| words.map(str::to_owned).collect()).collect(),
            decision: rule.decision(),
            canonical: rule.is_canonical(),
            justification: rule.justification().map(str::to_owned),
        }
    }

    /// Alternatives for the program make one rule each.
    pub(crate) fn for_each_program(&self) -> impl Iterator<Item = Self> {
        let with = |program: &String| [&[vec![program.clone()]], &self.pattern[1..]].concat();
        self.pattern[0].iter().map(move |program| Self { pattern: with(program), ..self.clone() })
    }

    fn line(&self) -> String {
        let Self { pattern, decision, canonical, justification } = self;
        let canonical = if *canonical { "True" } else { "False" };
        let why = justification.as_ref().map_or(String::new(), |why| format!(", justification={}", json!(why)));
        format!("prefix_rule({}, '{decision}', canonical_matching={canonical}{why})\n", json!(pattern))
    }
}

/// One way for rules to enter a policy.
#[derive(Clone, Debug)]
pub enum Layer {
    /// A file, laid over what is there.
    File(Vec<Rule>),
    /// An answer that saves a prefix.
    Amendment(Vec<String>),
}

/// A policy's history, from the bottom up.
#[derive(Clone, Debug)]
pub struct Layers(pub(crate) Vec<Layer>);

impl Arbitrary<'_> for Layers {
    fn arbitrary(bytes: &mut Unstructured<'_>) -> Result<Self> {
        let layer = |bytes: &mut Unstructured<'_>| {
            if bytes.ratio(1, 2)? {
                return several(1..=3, bytes, |bytes| bytes.arbitrary()).map(Layer::File);
            }
            Ok(Layer::Amendment(Rule::arbitrary(bytes)?.pattern.into_iter().map(|words| words[0].clone()).collect()))
        };
        several(0..=4, bytes, layer).map(Self)
    }
}

impl Layers {
    pub(crate) fn policy(&self) -> Policy {
        self.0.iter().fold(Policy::default(), |below, layer| match layer {
            Layer::File(rules) => below.overlay(&load(&rules.iter().map(Rule::line).collect::<String>())),
            Layer::Amendment(prefix) => below.with_amendment(&Amendment::Prefix(prefix.clone())),
        })
    }

    /// In load order, with one program each.
    pub(crate) fn rules(&self) -> Vec<Rule> {
        let rules = |layer: &Layer| match layer {
            Layer::File(rules) => rules.iter().flat_map(Rule::for_each_program).collect(),
            Layer::Amendment(prefix) => vec![Rule::allowing(prefix)],
        };
        self.0.iter().flat_map(rules).collect()
    }
}

pub(crate) fn load(text: &str) -> Policy {
    Policy::new(vec![RuleFile::parse_literal("a.rules".as_ref(), text).unwrap()]).unwrap()
}

/// Any rule that an answer could ask to save.
#[derive(Clone, Debug)]
pub struct Saved(pub Amendment);

impl Arbitrary<'_> for Saved {
    fn arbitrary(bytes: &mut Unstructured<'_>) -> Result<Self> {
        use Protocol::{Http, Https, Socks5Tcp, Socks5Udp};
        Ok(Self(if bytes.ratio(1, 2)? {
            Amendment::Prefix(several(0..=4, bytes, text)?)
        } else {
            Amendment::Network {
                protocol: *bytes.choose(&[Http, Https, Socks5Tcp, Socks5Udp])?,
                action: *bytes.choose(&[Action::Allow, Action::Deny])?,
                host: Host::new(&host(bytes)?),
            }
        }))
    }
}
