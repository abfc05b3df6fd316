//! The prefix rules of both sides, numbered so that patterns which end alike share a number for that end.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use permitsim_engine::rules::{Decision, PrefixRule, fold_case};

use super::Side;

/// What is left of a pattern, with its decision.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Rest(u32);

/// One call in a rule file, which makes a rule for each of its programs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Call(u32);

#[derive(PartialEq, Eq, Hash)]
pub(super) enum Step<'a> {
    End(Decision),
    /// The words are sorted, and folded if they are `caseless`.
    Word {
        words: Vec<Cow<'a, str>>,
        caseless: bool,
        next: Rest,
    },
}

/// A rule, as its program leads to it.
pub(super) struct Start<'a> {
    pub(super) rule: &'a PrefixRule,
    pub(super) side: usize,
    pub(super) call: Call,
    pub(super) rest: Rest,
}

/// Its maps are only looked into, so their order never shows.
#[derive(Default)]
pub(super) struct Patterns<'a> {
    steps: Vec<Rc<Step<'a>>>,
    numbers: HashMap<Rc<Step<'a>>, Rest>,
    calls: Vec<&'a PrefixRule>,
    /// The folded programs, in the order in which they first come.
    pub(super) programs: Vec<Cow<'a, str>>,
    starts: HashMap<Cow<'a, str>, Vec<Start<'a>>>,
    /// How many words there are in all.
    pub(super) size: usize,
}

impl<'a> Patterns<'a> {
    pub(super) fn new(sides: [Side<'a>; 2]) -> Self {
        let mut patterns = Self::default();
        for (side, Side { rules, .. }) in sides.into_iter().enumerate() {
            let mut last = None;
            for rule in rules.policy.prefix_rules() {
                let (_, call, rest) = *last.insert(match last {
                    Some(last @ (earlier, _, _)) if is_same_call(earlier, rule) => last,
                    _ => patterns.add_call(rule),
                });
                let program = fold_case(rule.program());
                let starts = patterns.starts.entry(program.clone()).or_default();
                patterns.programs.extend(starts.is_empty().then_some(program));
                starts.push(Start { rule, side, call, rest });
                patterns.size += 1;
            }
        }
        patterns
    }

    fn add_call(&mut self, rule: &'a PrefixRule) -> (&'a PrefixRule, Call, Rest) {
        let (caseless, positions) = (rule.is_canonical(), rule.pattern().skip(1).collect::<Vec<_>>());
        let mut next = self.number(Step::End(rule.decision()));
        for position in positions.into_iter().rev() {
            let mut words: Vec<_> = position.map(|word| if caseless { fold_case(word) } else { word.into() }).collect();
            words.sort_unstable();
            words.dedup();
            self.size += words.len();
            next = self.number(Step::Word { words, caseless, next });
        }
        self.calls.push(rule);
        (rule, Call(self.calls.len() as u32 - 1), next)
    }

    fn number(&mut self, step: Step<'a>) -> Rest {
        *self.numbers.entry(Rc::new(step)).or_insert_with_key(|step| {
            self.steps.push(step.clone());
            Rest(self.steps.len() as u32 - 1)
        })
    }

    pub(super) fn step(&self, rest: Rest) -> &Step<'a> {
        &self.steps[rest.0 as usize]
    }

    pub(super) fn rule(&self, call: Call) -> &'a PrefixRule {
        self.calls[call.0 as usize]
    }

    /// The folded programs that do not have the same rules on both sides.
    pub(super) fn changed_programs(&self) -> HashSet<&str> {
        let has_changed = |program: &&str| {
            let [old, new] = [0, 1].map(|side| {
                let own = self.starts(program).iter().filter(|start| start.side == side);
                own.map(|start| (start.rule.program(), start.rule.is_canonical(), start.rest)).collect::<BTreeSet<_>>()
            });
            old != new
        };
        self.programs.iter().map(|program| &**program).filter(has_changed).collect()
    }

    /// The rules whose program is this word in any letter case.
    pub(super) fn starts(&self, program: &str) -> &[Start<'a>] {
        self.starts.get(&*fold_case(program)).map_or(&[], Vec::as_slice)
    }
}

/// The rules of one call share the memory of their arguments, so a long list is not read again for each program.
fn is_same_call(one: &PrefixRule, other: &PrefixRule) -> bool {
    let identity = |rule: &PrefixRule| {
        let arguments = rule.pattern().nth(1).and_then(|mut words| words.next()).map(str::as_ptr);
        (arguments, rule.decision(), rule.is_canonical())
    };
    identity(one) == identity(other) && one.source() == other.source()
}
