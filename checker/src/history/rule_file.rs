//! A rule file's bytes, and the checker's own reading of them.

use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::read::{Executable, Health, Rule, Size, read_rules};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Written", into = "Written")]
pub struct RuleFile {
    /// A link to nowhere has none.
    bytes: Option<Vec<u8>>,
    health: Health,
    /// In order. If the file is damaged, those of its intact lines.
    rules: Vec<Rule>,
    justifications: Vec<Option<String>>,
    /// `None` if they are not known.
    executables: Option<Vec<Executable>>,
    /// The places of the different rules, in the order of those rules.
    sorted: Vec<u32>,
    evaluated: Option<Evaluated>,
    is_unread: bool,
    size: Size,
}

/// What somebody else's Starlark makes of a file. The checker takes it on trust.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Evaluated {
    /// If it fails, those that it has without its damaged lines.
    pub rules: Vec<Rule>,
    /// By rule.
    #[serde(default, skip_serializing_if = "is_default")]
    pub justifications: Vec<Option<String>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub fails: bool,
}

impl RuleFile {
    /// `evaluate` is called only if the file is more than literal calls and one damaged line.
    pub fn read(bytes: Vec<u8>, evaluate: impl FnOnce(&str) -> Option<Evaluated>) -> Self {
        let own = read_rules(&bytes);
        let (mut health, mut rules, mut justifications) = (own.health, own.rules, own.justifications);
        let has_none = || !String::from_utf8_lossy(&bytes).contains("host_executable");
        let executables = (health == Health::Sound || has_none()).then_some(own.executables);
        let evaluated = if own.has_code { evaluate(&String::from_utf8_lossy(&bytes)) } else { None };
        let is_unread = own.has_code && evaluated.is_none();
        match &evaluated {
            Some(evaluated) if evaluated.fails || health != Health::Program => {
                health = health.max(Health::Unparsable);
                rules.extend(evaluated.rules.iter().cloned());
            }
            Some(evaluated) => {
                // A literal call at the top level makes its rule whatever the evaluator says.
                let known: BTreeSet<_> = evaluated.rules.iter().collect();
                rules.retain(|rule| !known.contains(rule));
                (health, rules) = (Health::Sound, [&evaluated.rules[..], &rules].concat());
                justifications.clone_from(&evaluated.justifications);
            }
            None => {}
        }
        let sorted = sorted_places(&rules, 0);
        Self {
            bytes: Some(bytes),
            health,
            rules,
            justifications,
            executables,
            sorted,
            evaluated,
            is_unread,
            size: own.size,
        }
    }

    /// What [`Self::read`] would make of this file with `added` behind it, if only that has to be read to tell.
    pub fn followed_by(&self, added: &[u8]) -> Option<Self> {
        let is_literal = self.health == Health::Sound && self.evaluated.is_none() && self.bytes().ends_with(b"\n");
        // A new `host_executable` entry can make an earlier example wrong.
        let new = is_literal.then(|| read_rules(added)).filter(|new| new.health == Health::Sound)?;
        let size = self.size.plus(new.size).filter(|_| new.executables.is_empty())?;
        let mut justifications = self.justifications.clone();
        if !new.justifications.is_empty() {
            justifications.resize(self.rules.len(), None);
            justifications.extend(new.justifications);
        }
        let rules = [&self.rules[..], &new.rules].concat();
        let (mut sorted, mut rest) = (Vec::with_capacity(rules.len()), &self.sorted[..]);
        for place in sorted_places(&rules, self.rules.len()) {
            if let Err(before) = self.search(rest, &rules[place as usize]) {
                sorted.extend(rest.split_off(..before).into_iter().flatten().chain([&place]));
            }
        }
        sorted.extend_from_slice(rest);
        Some(Self {
            bytes: Some([self.bytes(), added].concat()),
            health: Health::Sound,
            rules,
            justifications,
            executables: self.executables.clone(),
            sorted,
            evaluated: None,
            is_unread: false,
            size,
        })
    }

    /// The same file for an engine that has no Starlark, and so refuses some calls that the checker can read.
    pub fn beyond_its_evaluator(self) -> Self {
        let evaluated = Some(Evaluated { fails: true, ..Evaluated::default() });
        Self { health: Health::Unparsable, evaluated, ..self }
    }

    pub fn broken_link() -> Self {
        let (rules, justifications, executables, sorted) = Default::default();
        Self {
            bytes: None,
            health: Health::Unreadable,
            rules,
            justifications,
            executables,
            sorted,
            evaluated: None,
            is_unread: false,
            size: Size::default(),
        }
    }

    pub fn is_broken_link(&self) -> bool {
        self.bytes.is_none()
    }

    /// It is [`Health::Program`] only if nobody has evaluated it.
    pub fn health(&self) -> Health {
        self.health
    }

    pub fn is_damaged(&self) -> bool {
        matches!(self.health, Health::Unparsable | Health::Unreadable)
    }

    /// Whether it needs Starlark, and nobody has evaluated it. It may then have more rules than are known.
    pub(crate) fn is_unread(&self) -> bool {
        self.is_unread
    }

    pub fn is_on_trust(&self) -> bool {
        self.evaluated.is_some()
    }

    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    pub(crate) fn justified_rules(&self) -> impl Iterator<Item = (&Rule, Option<&str>)> + Clone {
        self.rules.iter().zip(self.justifications.iter().map(Option::as_deref).chain(std::iter::repeat(None)))
    }

    pub(crate) fn executables(&self) -> Option<&[Executable]> {
        self.executables.as_deref()
    }

    pub fn bytes(&self) -> &[u8] {
        self.bytes.as_deref().unwrap_or_default()
    }

    pub(crate) fn has(&self, rule: &Rule) -> bool {
        self.search(&self.sorted, rule).is_ok()
    }

    /// As a binary search does, in a part of `sorted`.
    fn search(&self, places: &[u32], rule: &Rule) -> Result<usize, usize> {
        // Two versions of a file mostly agree, rule for rule.
        if places.first().is_some_and(|first| self.rules[*first as usize] == *rule) {
            return Ok(0);
        }
        places.binary_search_by(|place| self.rules[*place as usize].cmp(rule))
    }

    /// The rules that `this` has and `other` lacks. A file that is not there has none.
    pub fn only_in<'a>(this: Option<&'a Self>, other: Option<&'a Self>) -> impl Iterator<Item = &'a Rule> {
        let mut rest = other.map_or(&[][..], |file| &file.sorted);
        let rules = this.into_iter().flat_map(|file| file.sorted.iter().map(|place| &file.rules[*place as usize]));
        rules.filter(move |rule| {
            let found = other.map_or(Err(0), |file| file.search(rest, rule));
            rest = &rest[found.map_or_else(|place| place, |place| place + 1)..];
            found.is_err()
        })
    }
}

/// The first place of each different rule from `start` on, in the order of the rules.
fn sorted_places(rules: &[Rule], start: usize) -> Vec<u32> {
    let mut places: Vec<_> = (start as u32..rules.len() as u32).collect();
    places.sort_by_key(|place| &rules[*place as usize]);
    places.dedup_by_key(|place| &rules[*place as usize]);
    places
}

impl PartialEq for RuleFile {
    fn eq(&self, other: &Self) -> bool {
        self.bytes == other.bytes
    }
}

impl Hash for RuleFile {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.bytes.hash(hasher);
    }
}

/// As a history file has it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Written {
    text: String,
    /// What follows the text, from the first byte that is not UTF-8.
    #[serde(skip_serializing_if = "is_default")]
    bytes: Vec<u8>,
    #[serde(skip_serializing_if = "is_default")]
    broken_link: bool,
    #[serde(skip_serializing_if = "is_default")]
    evaluated: Option<Evaluated>,
}

impl From<Written> for RuleFile {
    fn from(Written { text, bytes, broken_link, evaluated }: Written) -> Self {
        if broken_link {
            return Self::broken_link();
        }
        let fails = evaluated.as_ref().is_some_and(|evaluated| evaluated.fails);
        let file = Self::read([text.into_bytes(), bytes].concat(), |_| evaluated);
        if fails && file.health == Health::Sound { file.beyond_its_evaluator() } else { file }
    }
}

impl From<RuleFile> for Written {
    fn from(file: RuleFile) -> Self {
        let Some(bytes) = file.bytes else { return Self { broken_link: true, ..Self::default() } };
        let text = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid()).to_owned();
        Self { bytes: bytes[text.len()..].to_vec(), text, broken_link: false, evaluated: file.evaluated }
    }
}
