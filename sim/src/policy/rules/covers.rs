//! Rules that another rule leaves without effect.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use permitsim_engine::rules::{Decision, Directories, HostExecutable, NetworkRule, Policy, PrefixRule, fold_case};
use permitsim_engine::semantics::{NetworkRules, Restrictions, Semantics};
use serde::Serialize;

use super::findings::FindingKind;
use super::{Location, from_file};

/// Another rule, which leaves one without effect.
#[derive(Clone, Serialize)]
pub(crate) struct Cover {
    pub(crate) kind: FindingKind,
    #[serde(flatten)]
    pub(super) by: Location,
}

impl fmt::Display for Cover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            FindingKind::Shadowed => write!(f, "the stricter rule at {} covers all that this one does", self.by),
            FindingKind::Dead => write!(f, "the entry at {} replaces this one", self.by),
            _ => write!(f, "the rule at {} already covers all that this one does", self.by),
        }
    }
}

/// For each rule of a policy, in its order, what covers it.
pub(super) struct Covers {
    pub(super) prefix: Vec<Option<Cover>>,
    pub(super) network: Vec<Option<Cover>>,
}

impl Covers {
    pub(super) fn new(policy: &Policy, semantics: Semantics, directories: Directories<'_>) -> Self {
        let network = if semantics.network_rules == NetworkRules::LastWins {
            later_rules(policy)
        } else {
            network_covers(policy)
        };
        Self { prefix: prefix_covers(policy, semantics.restrictions, directories), network }
    }
}

fn prefix_covers(policy: &Policy, restrictions: Restrictions, directories: Directories<'_>) -> Vec<Option<Cover>> {
    let cover = |kind, by: &PrefixRule| Cover { kind, by: Location::of(from_file(by.source())) };
    // Repeats are settled here, so that a line saved a thousand times is compared with the others once.
    let mut first = BTreeMap::new();
    let mut uses: BTreeMap<&str, usize> = BTreeMap::new();
    for word in policy.prefix_rules().flat_map(PrefixRule::pattern).filter(|words| words.len() > 1).flatten() {
        *uses.entry(word).or_default() += 1;
    }
    let each = policy.prefix_rules().map(|rule| {
        let pattern: Vec<BTreeSet<_>> = rule.pattern().map(Iterator::collect).collect();
        let original: &PrefixRule = first.entry((pattern, rule.decision(), rule.is_canonical())).or_insert(rule);
        if !std::ptr::eq(original, rule) {
            return Some(cover(FindingKind::Redundant, original));
        }
        // Whatever covers the rule matches each command that it spells, so one of them finds every candidate.
        // The rarest words find the fewest others.
        let spelled: Vec<_> = rule.pattern().filter_map(|words| words.min_by_key(|word| uses.get(word))).collect();
        let matches = policy.matches(&spelled, restrictions, directories);
        let wider = matches.iter().filter(|found| {
            // In Codex a rule for a path is not made redundant by one for the name, which may not apply there.
            let (other, is_exact) = (found.rule(), found.resolved_program().is_none());
            let is_wider = || other.decision() == rule.decision() && is_exact && !includes(rule, other);
            (other.decision() > rule.decision() || is_wider()) && includes(other, rule)
        });
        let strictest = wider.map(|found| found.rule()).max_by_key(|other| other.decision())?;
        Some(cover(
            if strictest.decision() > rule.decision() { FindingKind::Shadowed } else { FindingKind::Redundant },
            strictest,
        ))
    });
    each.collect()
}

/// Whether `wide` matches every command that `narrow` does, given that it takes its program.
fn includes<'a>(wide: &'a PrefixRule, narrow: &'a PrefixRule) -> bool {
    let fold = |word: &'a str| if wide.is_canonical() { fold_case(word) } else { word.into() };
    (wide.is_canonical() || !narrow.is_canonical())
        && wide.pattern().count() <= narrow.pattern().count()
        && wide.pattern().zip(narrow.pattern()).skip(1).all(|(wide, mut narrow)| {
            let wide: BTreeSet<_> = wide.map(fold).collect();
            narrow.all(|word| wide.contains(&fold(word)))
        })
}

fn network_covers(policy: &Policy) -> Vec<Option<Cover>> {
    let cover = |kind, by: &NetworkRule| Cover { kind, by: Location::of(from_file(by.source())) };
    // A deny covers every protocol, so it is filed under none.
    let key = |rule: &NetworkRule| (rule.host().clone(), (rule.decision() == Decision::Allow).then(|| rule.protocol()));
    let counts = |rule: &&NetworkRule| rule.decision() != Decision::Prompt;
    let mut first = BTreeMap::new();
    for rule in policy.network_rules().filter(counts) {
        first.entry(key(rule)).or_insert(rule);
    }
    let each = policy.network_rules().map(|rule| {
        let original = first[&key(Some(rule).filter(counts)?)];
        match first.get(&(rule.host().clone(), None)) {
            Some(deny) if rule.decision() == Decision::Allow => Some(cover(FindingKind::Shadowed, deny)),
            _ => (!std::ptr::eq(original, rule)).then(|| cover(FindingKind::Redundant, original)),
        }
    });
    each.collect()
}

/// Where the last rule for a host decides, for every protocol.
fn later_rules(policy: &Policy) -> Vec<Option<Cover>> {
    let counts = |rule: &&NetworkRule| rule.decision() != Decision::Prompt;
    let last: BTreeMap<_, _> = policy.network_rules().filter(counts).map(|rule| (rule.host(), rule)).collect();
    let each = policy.network_rules().map(|rule| {
        let last = Some(rule).filter(counts).map(|rule| last[rule.host()]).filter(|last| !std::ptr::eq(*last, rule))?;
        let kind = match last.decision().cmp(&rule.decision()) {
            Ordering::Greater => FindingKind::Shadowed,
            Ordering::Equal => FindingKind::Redundant,
            Ordering::Less => FindingKind::Dead,
        };
        Some(Cover { kind, by: Location::of(from_file(last.source())) })
    });
    each.collect()
}

pub(super) fn replaced(entry: &HostExecutable, policy: &Policy) -> Option<Cover> {
    let in_force = policy.host_executable(entry.name()).filter(|in_force| *in_force != entry)?;
    Some(Cover { kind: FindingKind::Dead, by: Location::of(in_force.source()) })
}
