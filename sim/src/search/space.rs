//! What a way of searching must provide: a set of runs, each of which can be made again from its id.

use std::sync::Arc;

use permitsim_engine::ports::RuleEvaluator;

use super::Exploration;
use crate::helpers::watchdog::Heartbeat;
use crate::scenario::Script;
use crate::simulator::run::{Detail, Record};

pub(super) trait SearchSpace: Send + Sync + 'static {
    /// Says which run. The least are the ones reported.
    type RunId: Ord + Clone + Send + 'static;
    /// What each thread has for itself.
    type ThreadState;

    fn thread_state(&self) -> Self::ThreadState;

    /// Hands out a run that nobody has had.
    fn next_run(&self) -> NextRun<Self::RunId>;

    /// Makes a run, and returns the settings that it had.
    fn run(
        &self,
        id: &Self::RunId,
        state: &Self::ThreadState,
        heartbeat: &Arc<Heartbeat>,
        detail: Detail,
    ) -> (Record, Arc<Script>);

    /// Makes a run that was just handed out. Only this may add runs to the space.
    fn visit(
        &self,
        id: &Self::RunId,
        state: &Self::ThreadState,
        heartbeat: &Arc<Heartbeat>,
        detail: Detail,
    ) -> Option<Record> {
        Some(self.run(id, state, heartbeat, detail).0)
    }

    /// Whether the run is one of those that are made twice.
    fn is_rechecked(id: &Self::RunId) -> bool;

    fn seed(id: &Self::RunId) -> u64;

    /// What reads the rule files while a run is shrunk.
    fn evaluator(&self) -> Arc<dyn RuleEvaluator>;

    /// Says how far it got.
    fn describe(&self, result: &mut Exploration);
}

pub(super) enum NextRun<R> {
    Run(R),
    /// A run that is under way may yet find more.
    NotYet,
    Done,
}
