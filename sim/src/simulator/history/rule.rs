//! Rules as the checkers see them, with a matcher of their own.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use permitsim_engine::network::{Host, Protocol};
use permitsim_engine::rules::{Action, Amendment, Decision, NetworkRule, PrefixRule};

use crate::scenario::spelling::basename;

/// What a rule says, without where it stands or why.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Rule {
    Host(Host, Protocol, Decision),
    Prefix(Arc<Prefix>, Decision),
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Prefix {
    /// Each position's alternatives.
    positions: Vec<Vec<String>>,
    pub(crate) caseless: bool,
}

impl Prefix {
    /// Whether `argv` starts with these very words.
    pub(crate) fn starts(&self, argv: &[String]) -> bool {
        self.fits(argv, |_, token, word| token == word)
    }

    /// The same, with the program at any path.
    pub(crate) fn names(&self, argv: &[String]) -> bool {
        self.fits(argv, |position, token, word| token == word || position == 0 && token == basename(word))
    }

    /// Errs towards yes. The checkers do not fold case: a caseless rule may match anything that is long enough.
    pub(crate) fn may_match(&self, argv: &[String]) -> bool {
        self.names(argv) || self.caseless && self.fits(argv, |_, _, _| true)
    }

    /// Errs towards yes too.
    pub(crate) fn may_be_program(&self, word: &str) -> bool {
        self.caseless
            || self.positions.first().is_some_and(|names| names.iter().any(|name| word.contains(name.as_str())))
    }

    fn fits(&self, argv: &[String], same: impl Fn(usize, &str, &str) -> bool) -> bool {
        let mut pairs = self.positions.iter().zip(argv).enumerate();
        argv.len() >= self.positions.len()
            && pairs.all(|(at, (tokens, word))| tokens.iter().any(|token| same(at, token, word)))
    }
}

/// An environment's own prefix rules with their justifications, sorted.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct OwnPolicy(pub(crate) Arc<[(Rule, Option<String>)]>);

impl OwnPolicy {
    pub(crate) fn rules(&self) -> impl Iterator<Item = &Rule> + Clone {
        self.0.iter().map(|(rule, _)| rule)
    }
}

impl Rule {
    pub(crate) fn decision(&self) -> Decision {
        match self {
            Self::Host(.., decision) | Self::Prefix(_, decision) => *decision,
        }
    }

    pub(crate) fn prefix(&self) -> Option<&Prefix> {
        if let Self::Prefix(prefix, _) = self { Some(prefix) } else { None }
    }

    /// One of these allow amendments that [`Prefix::names`] the command. They have no alternatives, so they can be looked up.
    pub(crate) fn amendment_naming<'a>(amendments: &'a BTreeSet<Self>, argv: &[String]) -> Option<&'a Self> {
        let (program, arguments) = argv.split_first()?;
        let with_prefix = |program: &str| {
            let mut positions = Vec::new();
            for word in [program].into_iter().chain(arguments.iter().map(String::as_str)) {
                positions.push(vec![word.to_owned()]);
                let so_far = Arc::new(Prefix { positions: positions.clone(), caseless: false });
                let rule = amendments.range(Self::Prefix(so_far, Decision::Allow)..).next();
                match rule.and_then(Self::prefix) {
                    Some(next) if next.positions == positions => return rule,
                    Some(next) if next.positions.starts_with(&positions) => {}
                    _ => break,
                }
            }
            None
        };
        with_prefix(program).or_else(|| program.contains('/').then(|| with_prefix(basename(program)))?)
    }

    /// Whether there can be no doubt that a rule file can hold it.
    pub(crate) fn is_ordinary(&self) -> bool {
        match self {
            Self::Host(host, ..) => host.as_str().chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c)),
            Self::Prefix(prefix, _) => prefix.positions.first().is_some_and(|names| !names[0].trim().is_empty()),
        }
    }

    /// A network rule that says `prompt` has no effect.
    pub(crate) fn restricts(&self) -> bool {
        !matches!(self, Self::Host(.., Decision::Allow | Decision::Prompt) | Self::Prefix(_, Decision::Allow))
    }
}

impl From<&NetworkRule> for Rule {
    fn from(rule: &NetworkRule) -> Self {
        Self::Host(rule.host().clone(), rule.protocol(), rule.decision())
    }
}

impl From<&PrefixRule> for Rule {
    fn from(rule: &PrefixRule) -> Self {
        let positions = rule.pattern().map(|tokens| tokens.map(str::to_owned).collect()).collect();
        Self::Prefix(Arc::new(Prefix { positions, caseless: rule.is_canonical() }), rule.decision())
    }
}

impl From<&Amendment> for Rule {
    fn from(amendment: &Amendment) -> Self {
        match amendment {
            Amendment::Prefix(tokens) => {
                let positions = tokens.iter().map(|token| vec![token.clone()]).collect();
                Self::Prefix(Arc::new(Prefix { positions, caseless: false }), Decision::Allow)
            }
            Amendment::Network { host, protocol, action } => {
                let decision = if *action == Action::Allow { Decision::Allow } else { Decision::Forbidden };
                Self::Host(host.clone(), *protocol, decision)
            }
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match (self, self.decision()) {
            (_, Decision::Allow) => "allow",
            (Self::Host(..), Decision::Forbidden) => "deny",
            (_, Decision::Forbidden) => "forbid",
            _ => "prompt for",
        };
        match self {
            Self::Host(host, protocol, _) => write!(f, "`{verb} {}://{host}`", protocol.label()),
            Self::Prefix(pattern, _) => {
                let tokens: Vec<_> = pattern.positions.iter().map(|alternatives| alternatives.join("|")).collect();
                write!(f, "`{verb} {}`", tokens.join(" "))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn looking_amendments_up_agrees_with_trying_each() {
        let words = |line: &str| line.split(' ').map(str::to_owned).collect::<Vec<_>>();
        let lines = ["git", "git a", "git a b", "git b", "/bin/git", "/bin/git a", "gitk a", "make"].map(words);
        for chosen in 0..1 << lines.len() {
            let chosen = lines.iter().enumerate().filter(|(place, _)| chosen >> place & 1 == 1);
            let rules: BTreeSet<_> = chosen.map(|(_, line)| Rule::from(&Amendment::Prefix(line.clone()))).collect();
            for argv in &lines {
                let scanned = rules.iter().filter_map(Rule::prefix).any(|prefix| prefix.names(argv));
                assert_eq!(Rule::amendment_naming(&rules, argv).is_some(), scanned, "{argv:?} in {rules:?}");
            }
        }
    }
}
