//! What this repository's properties and fuzzers need from inside the simulator. It is no part of the API.

use std::sync::Arc;

use permitsim_checker::{Counts, Excuse, Invariant};
use permitsim_engine::rules::StarlarkEvaluator;
use permitsim_engine::semantics::Semantics;

use super::scheduler::Scheduler;
use super::workload::{Sizes, Workload};
use crate::replay::{Outcome, Replay};
use crate::scenario::{Net, Scenario, Script};
use crate::simulator::run::{Detail, Record, Run, Setup};
use crate::simulator::world::Seeded;

/// A run of `explore` under strict semantics, with bytes in place of its seed: each is one choice.
#[derive(Clone, Copy, Debug)]
pub struct Tapes<'a> {
    /// The settings and the steps.
    pub workload: &'a [u8],
    /// Who moves, what fails, and what survives a power loss.
    pub chooser: &'a [u8],
}

impl Tapes<'_> {
    /// Runs it. Returns the counts of each of [`Invariant::ALL`] and the excuses, or else the first violation or failure.
    pub fn judge(self) -> Result<([Counts; Invariant::ALL.len()], Vec<Excuse>), String> {
        let (record, _) = self.perform(Detail::Findings);
        let violation = record.violations.first().map(|(invariant, _, how)| format!("{invariant}: {how}"));
        let excuses = record.excuses.into_iter().map(|(_, excuse)| excuse).collect();
        violation.or(record.failure).map_or(Ok((record.counts, excuses)), Err)
    }

    /// The same, with only how often each invariant was exercised.
    pub fn run(self) -> Result<[u64; Invariant::ALL.len()], String> {
        self.judge().map(|(counts, _)| counts.map(|counts| counts.exercised))
    }

    /// The same run as a scenario, which has never been text.
    pub fn scenario(self) -> Scenario {
        let (record, settings) = self.perform(Detail::Story);
        let script = Script { steps: record.transcript, ..settings };
        Scenario { script: script.into(), semantics: Semantics::STRICT, source: Arc::default(), changed: None }
    }

    fn perform(self, detail: Detail) -> (Record, Script) {
        let chooser = Box::new(Scheduler::new(Seeded::from_tape(self.chooser)));
        let evaluator = Arc::new(StarlarkEvaluator);
        let setup = Setup { semantics: Semantics::STRICT, evaluator, chooser, heartbeat: Arc::default(), detail };
        let (workload, script) = Workload::new(Seeded::from_tape(self.workload), Net::Direct, 0, None, Sizes::Small);
        (Run::perform(&script, setup, |run| workload.drive(run)), script)
    }
}

/// Without the thread that notices a run which never ends: a fuzzer has a deadline of its own.
pub fn run_unwatched(replay: Replay) -> Outcome {
    replay.run_here(&Arc::default())
}

/// The scenario as `explore` would write it.
pub fn print(scenario: &Scenario) -> String {
    scenario.script.to_string()
}

/// Whether they have the same settings and steps, wherever those stand in their files.
pub fn same(one: &Scenario, other: &Scenario) -> bool {
    one.script == other.script
}
