//! Finds the rules that may match a command, at a cost that does not depend on how many others there are.
//!
//! A rule is filed under a hash of each word sequence that its pattern spells. A command looks up the hash of each of
//! its prefixes. What comes back are candidates: the caller still compares the words.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use super::{PrefixRule, caseless};

const END: u32 = u32::MAX;

/// An index of either the canonical rules of a list or the others.
#[derive(Debug, Default)]
pub(super) struct Index {
    canonical: bool,
    /// The longest sequence filed.
    depth: usize,
    /// The first entry of each chain. Its length is a power of two.
    buckets: Vec<u32>,
    entries: Vec<Entry>,
}

#[derive(Debug)]
struct Entry {
    hash: u64,
    rule: u32,
    next: u32,
}

impl Index {
    pub(super) fn new(rules: &[PrefixRule], canonical: bool) -> Self {
        let mut index = Self { canonical, ..Self::default() };
        let (mut hashes, mut longer) = (Vec::new(), Vec::new());
        for (number, rule) in (0..).zip(rules).filter(|(_, rule)| rule.canonical == canonical) {
            if rule.arguments.iter().all(|position| position.words().len() == 1) {
                let words = rule.arguments.iter().map(|position| &position.words()[0]);
                let hash = words.fold(index.extend(0, &rule.program), |hash, word| index.extend(hash, word));
                index.depth = index.depth.max(rule.positions());
                index.entries.push(Entry { hash, rule: number, next: END });
                continue;
            }
            // Alternatives multiply. Stop spelling them out where the index would outgrow the rule's own text: the
            // rule is then filed under a shorter sequence, and is a candidate for more commands.
            let budget = 16 + 2 * rule.pattern().map(|words| words.len()).sum::<usize>();
            let mut depth = 0;
            hashes.clear();
            hashes.push(0);
            for words in rule.pattern() {
                if hashes.len() * words.len() > budget || depth * hashes.len() > 8 * budget {
                    break;
                }
                longer.clear();
                for word in words {
                    longer.extend(hashes.iter().map(|&hash| index.extend(hash, word)));
                }
                std::mem::swap(&mut hashes, &mut longer);
                depth += 1;
            }
            index.depth = index.depth.max(depth);
            index.entries.extend(hashes.iter().map(|&hash| Entry { hash, rule: number, next: END }));
        }
        if !index.entries.is_empty() {
            index.buckets = vec![END; index.entries.len().next_power_of_two()];
        }
        for number in 0..index.entries.len() {
            let bucket = index.bucket(index.entries[number].hash);
            index.entries[number].next = std::mem::replace(&mut index.buckets[bucket], number as u32);
        }
        index
    }

    /// The numbers of the rules that may match `argv`, in order.
    pub(super) fn candidates<'a>(&self, argv: impl Iterator<Item = &'a str>) -> Vec<u32> {
        let mut found = Vec::new();
        let mut hash = 0;
        for word in argv.take(self.depth) {
            hash = self.extend(hash, word);
            let mut next = self.buckets[self.bucket(hash)];
            while let Some(entry) = self.entries.get(next as usize) {
                if entry.hash == hash {
                    found.push(entry.rule);
                }
                next = entry.next;
            }
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    fn extend(&self, hash: u64, word: &str) -> u64 {
        let word = if self.canonical { caseless::fold(word) } else { word.into() };
        FixedState::default().hash_one((hash, &*word))
    }

    fn bucket(&self, hash: u64) -> usize {
        hash as usize & (self.buckets.len() - 1)
    }
}
