//! Telling, without a run, that a seed would make the same choices as one that has been tried.
//!
//! A run depends on its seed only through its choices. So the choices of the runs so far form a tree, and a seed whose
//! draws lead to one of its leaves would repeat that run event for event.

use std::sync::Arc;

use foldhash::HashMap;
use permitsim_checker::Excuse;

use crate::helpers::Lock;
use crate::simulator::world::{Draw, Seeded};

/// Past this many, the tree grows no more. It then takes about 2 MB.
const MOST_NODES: usize = 50_000;

/// How many options a draw had, and which it took.
type Draws = Vec<(u32, u32)>;

/// A seed's chooser, which notes its draws. Clones share them.
#[derive(Clone)]
pub(super) struct NotedSeed(Arc<Lock<(Seeded, Draws)>>);

impl NotedSeed {
    pub(super) fn new(seed: u64) -> Self {
        Self(Arc::new(Lock::new((Seeded::new(seed), Vec::new()))))
    }
}

impl Draw for NotedSeed {
    fn draw(&mut self, options: usize) -> usize {
        let (dice, draws) = &mut *self.0.lock();
        let taken = dice.below(options);
        draws.push((options as u32, taken as u32));
        taken
    }
}

enum Node {
    /// After this many draws that had one option, one has that many.
    Choice { forced: u32, options: u32 },
    /// The run passed, with these excuses.
    End(Box<[Excuse]>),
}

/// The runs that have passed.
#[derive(Default)]
pub(super) struct TriedChoices {
    nodes: Vec<Node>,
    /// By a node and its option. The order of this map is never looked at.
    children: HashMap<(u32, u32), u32>,
}

impl TriedChoices {
    /// The excuses of the run that this seed would repeat, if there is one.
    pub(super) fn repeated_by(&self, seed: u64) -> Option<&[Excuse]> {
        let (mut dice, mut node) = (Seeded::new(seed), 0);
        loop {
            match self.nodes.get(node as usize)? {
                Node::End(excuses) => return Some(excuses),
                Node::Choice { forced, options } => {
                    (0..*forced).for_each(|_| _ = dice.below(1));
                    node = *self.children.get(&(node, dice.below(*options as usize) as u32))?;
                }
            }
        }
    }

    pub(super) fn add(&mut self, run: &NotedSeed, excuses: &[Excuse]) {
        let (mut edge, mut forced) = (None, 0);
        for &(options, taken) in &run.0.lock().1 {
            if options == 1 {
                forced += 1;
                continue;
            }
            let Some(node) = self.node_at(edge, || Node::Choice { forced, options }) else { return };
            (edge, forced) = (Some((node, taken)), 0);
        }
        self.node_at(edge, || Node::End(excuses.into()));
    }

    /// The root has no edge. `None` if the node is new, and there is no room for it.
    fn node_at(&mut self, edge: Option<(u32, u32)>, new: impl FnOnce() -> Node) -> Option<u32> {
        let known = edge.map_or((!self.nodes.is_empty()).then_some(0), |edge| self.children.get(&edge).copied());
        if known.is_some() || self.nodes.len() == MOST_NODES {
            return known;
        }
        let node = self.nodes.len() as u32;
        self.nodes.push(new());
        self.children.extend(edge.map(|edge| (edge, node)));
        Some(node)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::replay::Replay;
    use crate::scenario::Scenario;

    #[test]
    fn a_seed_is_passed_over_exactly_when_it_would_repeat_a_run() {
        let mut repeats = 0;
        for scenario in Scenario::read_all("builtin:exhaustive".as_ref()).unwrap() {
            let (mut tried, mut traces) = (TriedChoices::default(), BTreeMap::new());
            for seed in 0..60 {
                let (is_repeat, chooser) = (tried.repeated_by(seed).is_some(), NotedSeed::new(seed));
                let (outcome, _) = Replay::new(&scenario).seed(seed).try_seed(&Arc::default(), &chooser);
                let earlier = traces.insert(chooser.0.lock().1.clone(), outcome.trace_hash);
                assert_eq!(earlier, is_repeat.then_some(outcome.trace_hash), "{} under {seed}", scenario.name());
                tried.add(&chooser, &[]);
                repeats += u32::from(is_repeat);
            }
        }
        assert!((60..300).contains(&repeats), "{repeats}");
    }
}
