//! Which shards of a piece of work were not supplied.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::audit::Results;
use crate::scenario::Net;

/// Consecutive shards, so that a result which is one of a billion takes no more room than one of two.
#[derive(Serialize)]
pub(crate) struct MissingShards {
    /// The work that was divided.
    part: String,
    first: u64,
    last: u64,
    of: u64,
}

impl std::fmt::Display for MissingShards {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        const MOST_LISTED: u64 = 16;
        let Self { part, first, last, of } = self;
        if last - first < MOST_LISTED {
            let each: Vec<_> = (*first..=*last).map(|number| format!("{number}/{of}")).collect();
            write!(f, "{} of {part}", each.join(", "))
        } else {
            write!(f, "{first}/{of} to {last}/{of} of {part}")
        }
    }
}

pub(super) fn missing(all: &[Results]) -> Vec<MissingShards> {
    let mut supplied: BTreeMap<_, BTreeSet<u64>> = BTreeMap::new();
    for results in all {
        let Some(shard) = results.shard else { continue };
        let part = match (&results.part, results.night) {
            (Some(part), Some(night)) => format!("the part `{part}` of night {night}"),
            (Some(part), None) => format!("the part `{part}`"),
            (None, _) => {
                let is_turmoil = results.searches.iter().any(|search| search.net == Net::Turmoil);
                let seeds = shard.whole.map(|whole| format!(" of seeds {} to {}", whole.first, whole.last));
                format!("the search{}{}", seeds.unwrap_or_default(), if is_turmoil { " on turmoil" } else { "" })
            }
        };
        supplied.entry((part, shard.of)).or_default().insert(shard.number);
    }
    let mut missing = Vec::new();
    for ((part, of), numbers) in supplied {
        let after = [0].into_iter().chain(numbers.iter().copied());
        let up_to = numbers.iter().map(|number| number - 1).chain([of]);
        let gaps = after.zip(up_to).filter(|(after, last)| after < last);
        missing.extend(gaps.map(|(after, last)| MissingShards { part: part.clone(), first: after + 1, last, of }));
    }
    missing
}
