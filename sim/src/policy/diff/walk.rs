//! Walks through commands a word at a time, with the rules of both sides that still match.
//!
//! Words that the same rules accept are one branch, so a list of alternatives costs its length and not a product. A
//! branch ends as soon as both sides are bound to agree, which makes the cost of a small change small.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::HashSet;
use permitsim_engine::rules::{Decision, fold_case};

use super::patterns::{Call, Patterns, Rest, Start, Step};
use super::programs::Group;
use super::spellings::free_spelling;
use super::{Difference, MOST_WITNESSES, Ruling, Subject, TooEntangled};
use crate::policy::Location;

/// Whether two unions of such patterns are equal is a hard problem in general, so the work is bounded.
pub(super) struct Budget(usize);

impl Budget {
    pub(super) fn spend(&mut self, work: usize) -> Result<(), TooEntangled> {
        self.0 = self.0.checked_sub(work).ok_or(TooEntangled)?;
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Route {
    Exact,
    /// By the program's basename, which counts only if no exact rule matches.
    Fallback,
}

/// A rule that has matched so far, with its call on each side that has it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Candidate {
    rest: Rest,
    route: Route,
    calls: [Option<Call>; 2],
}

impl Candidate {
    pub(super) fn new(start: &Start<'_>, route: Route) -> Self {
        Self { rest: start.rest, route, calls: [0, 1].map(|side| (side == start.side).then_some(start.call)) }
    }

    pub(super) fn is_one_sided(&self) -> bool {
        self.calls.contains(&None)
    }

    /// Makes one of those that say the same from here on.
    pub(super) fn merge(all: &mut Vec<Self>) {
        all.sort_unstable();
        all.dedup_by(|later, kept| {
            let is_same = (later.rest, later.route) == (kept.rest, kept.route);
            if is_same {
                kept.calls = [0, 1].map(|side| kept.calls[side].or(later.calls[side]));
            }
            is_same
        });
    }
}

/// The strictest rule that has matched in full, for each side and each route.
type Matched = [[Option<(Decision, Call)>; 2]; 2];

/// Words that the same rules accept, and those rules.
type Fork = (Vec<String>, Vec<Candidate>);

struct Branch {
    /// Its place in the walk's trail.
    place: usize,
    candidates: Vec<Candidate>,
    matched: Matched,
}

pub(super) struct Walk<'a> {
    patterns: &'a Patterns<'a>,
    pub(super) budget: Budget,
    pub(super) differences: Vec<Difference>,
}

impl<'a> Walk<'a> {
    pub(super) fn new(patterns: &'a Patterns<'a>) -> Self {
        Self { patterns, budget: Budget(10_000_000 + 16 * patterns.size), differences: Vec::new() }
    }

    pub(super) fn compare(&mut self, Group { programs, candidates, entries }: Group) -> Result<(), TooEntangled> {
        // The words of each branch, and the branch that it left.
        let mut trail: Vec<(Rc<[String]>, Option<usize>)> = vec![(programs.into(), None)];
        let mut open = vec![Branch { place: 0, candidates, matched: Matched::default() }];
        let mut seen = HashSet::default();
        while let Some(mut branch) = open.pop() {
            let shorter = branch.rulings();
            self.settle(&mut branch);
            let rulings = branch.rulings();
            if rulings[0] != rulings[1] && rulings != shorter {
                let places = std::iter::successors(Some(branch.place), |place| trail[*place].1);
                let mut positions: Vec<_> = places.map(|place| trail[place].0.clone()).collect();
                positions.reverse();
                let witnesses = positions.iter().map(|words| words.len().min(MOST_WITNESSES)).max().unwrap_or(1);
                self.budget.spend(positions.len() * witnesses)?;
                let lines = [0, 1].map(|side| {
                    let rule = branch.deciding(side).and_then(|(_, call)| self.patterns.rule(call).source());
                    rule.map(Location::of).into_iter().chain(entries[side].iter().cloned()).collect()
                });
                self.differences.push(Difference { subject: Subject::Commands(positions), rulings, lines });
            }
            // One that was met before goes on to the same decisions, by the same lines.
            if branch.candidates.is_empty()
                || trail.len() > 1 && !seen.insert((branch.candidates.clone(), branch.matched))
            {
                continue;
            }
            for (words, candidates) in self.next_words(&branch)?.into_iter().rev() {
                trail.push((words.into(), Some(branch.place)));
                open.push(Branch { place: trail.len() - 1, candidates, matched: branch.matched });
            }
        }
        Ok(())
    }

    /// Counts the rules that end here, and drops those that can no longer change anything.
    fn settle(&self, Branch { candidates, matched, .. }: &mut Branch) {
        for candidate in candidates.iter() {
            let Step::End(decision) = *self.patterns.step(candidate.rest) else { continue };
            for (call, matched) in candidate.calls.into_iter().zip(&mut *matched) {
                let strictest = &mut matched[candidate.route as usize];
                if strictest.is_none_or(|(so_far, _)| so_far < decision) {
                    *strictest = call.map(|call| (decision, call)).or(*strictest);
                }
            }
        }
        for [exact, fallback] in &mut *matched {
            *fallback = fallback.filter(|_| exact.is_none());
        }
        candidates.retain_mut(|Candidate { route, calls, .. }| {
            for (call, matched) in calls.iter_mut().zip(&*matched) {
                let is_stricter =
                    |call: &Call| matched[*route as usize].is_none_or(|it| it.0 < self.patterns.rule(*call).decision());
                *call = call.filter(|call| is_stricter(call) && (*route == Route::Exact || matched[0].is_none()));
            }
            *calls != [None, None]
        });
    }

    /// Sorts the next words by the rules that accept them.
    fn next_words(&mut self, branch: &Branch) -> Result<Vec<Fork>, TooEntangled> {
        let steps = branch.candidates.iter().filter_map(|candidate| match self.patterns.step(candidate.rest) {
            Step::Word { words, caseless, next } => Some((words, *caseless, Candidate { rest: *next, ..*candidate })),
            Step::End(_) => None,
        });
        // While the sides agree, only a word of a rule that one of them lacks can part them.
        let agree = branch.sides_agree();
        let one_sided = steps.clone().filter(|(_, _, candidate)| candidate.is_one_sided());
        let wanted: Option<Vec<&Cow<'_, str>>> = (agree && one_sided.clone().all(|(_, caseless, _)| !caseless))
            .then(|| one_sided.flat_map(|(words, _, _)| words).collect());

        let (mut exact, mut folded) = (Vec::new(), Vec::new());
        for (words, caseless, candidate) in steps {
            let accepted = if caseless { &mut folded } else { &mut exact };
            match wanted.as_ref().filter(|wanted| !caseless && wanted.len() < words.len()) {
                Some(wanted) => {
                    let known = wanted.iter().filter(|word| words.binary_search(word).is_ok());
                    accepted.extend(known.map(|word| (&***word, candidate)));
                    self.budget.spend(1 + wanted.len())?;
                }
                None => {
                    accepted.extend(words.iter().map(|word| (&**word, candidate)));
                    self.budget.spend(words.len())?;
                }
            }
        }
        exact.sort_unstable();
        folded.sort_unstable();

        let mut branches = BTreeMap::<Vec<Candidate>, Vec<String>>::new();
        let mut add = |word: Cow<'_, str>, accepting: [&[(&str, Candidate)]; 2]| {
            let mut candidates: Vec<_> = accepting.into_iter().flatten().map(|(_, candidate)| *candidate).collect();
            self.budget.spend(candidates.len())?;
            Candidate::merge(&mut candidates);
            if !agree || candidates.iter().any(Candidate::is_one_sided) {
                branches.entry(candidates).or_default().push(word.into_owned());
            }
            Ok(())
        };
        for same in exact.chunk_by(|a, b| a.0 == b.0) {
            add(same[0].0.into(), [same, with_word(&folded, &fold_case(same[0].0))])?;
        }
        for same in folded.chunk_by(|a, b| a.0 == b.0) {
            let word = free_spelling(same[0].0, |spelling| !with_word(&exact, spelling).is_empty());
            word.into_iter().try_for_each(|word| add(word.into(), [same, &[]]))?;
        }
        let mut branches: Vec<_> = branches.into_iter().map(|(candidates, words)| (words, candidates)).collect();
        branches.sort_unstable();
        Ok(branches)
    }
}

fn with_word<'a, 'w>(sorted: &'a [(&'w str, Candidate)], word: &str) -> &'a [(&'w str, Candidate)] {
    &sorted[sorted.partition_point(|it| it.0 < word)..sorted.partition_point(|it| it.0 <= word)]
}

impl Branch {
    fn deciding(&self, side: usize) -> Option<(Decision, Call)> {
        let [exact, fallback] = self.matched[side];
        exact.or(fallback)
    }

    fn rulings(&self) -> [Ruling; 2] {
        [0, 1].map(|side| self.deciding(side).map(|(decision, _)| decision).into())
    }

    fn sides_agree(&self) -> bool {
        let [old, new] = self.matched.map(|routes| routes.map(|rule| rule.map(|(decision, _)| decision)));
        old == new
    }
}
