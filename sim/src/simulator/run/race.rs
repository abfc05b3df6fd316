//! Races: the steps of a race and the engine's tasks take turns, in an order that a schedule or the chooser gives.

use permitsim_checker::history::Actor;

use super::schedule::Schedule;
use super::steps::Taken;
use super::{Run, StoryItem};
use crate::scenario::schedule::{abbreviate, member_names};
use crate::scenario::{Located, Race, Step};
use crate::simulator::world::{Runnable, Seen, TaskNo};

/// The steps that compete with the engine's tasks.
#[derive(Clone, Copy)]
pub(crate) struct RaceSteps<'a> {
    pub(crate) members: &'a [Located<Step>],
    pub(crate) schedule: Option<&'a [String]>,
    /// Steps that the chooser may put in at any point, but need not.
    pub(crate) optional_faults: &'a [Located<Step>],
}

impl<'a> RaceSteps<'a> {
    pub(crate) fn of(race: &'a Race) -> Self {
        Self { members: &race.steps, schedule: race.schedule.as_deref(), optional_faults: &[] }
    }
}

struct RunningRace<'a> {
    steps: RaceSteps<'a>,
    /// Empty unless a schedule or the story needs them.
    member_names: Vec<String>,
    schedule: Option<Schedule<'a>>,
    /// The members that have not been taken.
    waiting: Vec<usize>,
    /// What can move now. The first are the `tasks`.
    runnables: Vec<Runnable>,
    tasks: Vec<TaskNo>,
    /// By name, if the story needs them.
    moves: Vec<String>,
}

/// Returns the members that never got their chance.
pub(super) fn run(run: &mut Run<'_>, steps: RaceSteps<'_>, offset: usize) -> Vec<usize> {
    run.journal.narrate(|| StoryItem::Race { offset });
    run.world.lock().chooser.begin_race();
    let (members, tells_story) = (steps.members, run.journal.tells_story());
    let mut race = RunningRace {
        steps,
        member_names: if steps.schedule.is_some() || tells_story { member_names(members) } else { Vec::new() },
        schedule: steps.schedule.map(Schedule::new),
        waiting: (0..members.len()).collect(),
        runnables: Vec::new(),
        tasks: Vec::new(),
        moves: Vec::new(),
    };
    while !run.has_failed() && race.find_runnables(run) {
        let choice = race.choose(run);
        race.make_move(choice, run);
    }
    for step in race.waiting.iter().map(|index| &members[*index]).filter(|_| tells_story) {
        let why = run.obstacle(step).unwrap_or_default();
        run.journal.narrate(|| StoryItem::Skipped { step: step.value.clone(), why: why.to_owned() });
    }
    run.journal.narrate(|| StoryItem::RaceOver { schedule: abbreviate(&race.moves) });
    for entry in race.schedule.filter(|_| !run.has_failed()).into_iter().flat_map(Schedule::idle_entries) {
        let text = format!("the schedule entry `{entry}` made no move, so the race may not run as it was written to");
        run.journal.warn(offset, text);
    }
    race.waiting
}

impl RunningRace<'_> {
    /// Says whether anything can move. An optional fault alone does not keep a race going.
    fn find_runnables(&mut self, run: &Run<'_>) -> bool {
        let RaceSteps { members, optional_faults, .. } = self.steps;
        self.runnables.clear();
        self.tasks.clear();
        run.tasks.executor.each_ready(|number, task| {
            self.runnables.push(Runnable::Task(task.actor));
            self.tasks.push(number);
        });
        self.runnables.extend(run.network_can_move().then_some(Runnable::Task(Actor::Network)));
        let ready = self.waiting.iter().copied().filter(|index| run.obstacle(&members[*index]).is_none());
        self.runnables.extend(ready.map(Runnable::Member));
        if !self.runnables.is_empty() && !optional_faults.is_empty() && run.world.lock().chooser.may_add_fault() {
            let ready = (0..optional_faults.len()).filter(|index| run.obstacle(&optional_faults[*index]).is_none());
            self.runnables.extend(ready.map(Runnable::OptionalFault));
        }
        !self.runnables.is_empty()
    }

    fn choose(&mut self, run: &mut Run<'_>) -> usize {
        let (journal, runnables) = (&mut run.journal, &self.runnables);
        let name = |runnable: &Runnable| match *runnable {
            Runnable::Task(actor) => journal.state.names.of(actor),
            Runnable::Member(index) => self.member_names[index].clone(),
            Runnable::OptionalFault(index) => self.steps.optional_faults[index].to_string(),
        };
        let choice = match &mut self.schedule {
            Some(schedule) => schedule.next(|| runnables.iter().map(name).collect()),
            None => {
                journal.record.choices += u64::from(runnables.len() > 1);
                run.world.lock().chooser.next(runnables)
            }
        };
        if let Some(step_recorder) = &mut journal.step_recorder {
            let is_task = |place: usize| matches!(runnables[place], Runnable::Task(_));
            self.moves.push(name(&runnables[choice]));
            step_recorder.note_move(self.moves.last().filter(|_| is_task(choice)).cloned(), choice > 0 && is_task(0));
        }
        choice
    }

    fn make_move(&mut self, choice: usize, run: &mut Run<'_>) {
        let step = match self.runnables[choice] {
            Runnable::Task(Actor::Network) => return run.move_network(|_| ()),
            Runnable::Task(_) => return run.on_host(|run| run.poll(self.tasks[choice])),
            Runnable::Member(index) => {
                self.waiting.retain(|other| *other != index);
                &self.steps.members[index]
            }
            Runnable::OptionalFault(index) => &self.steps.optional_faults[index],
        };
        run.journal.offset = Some(step.offset);
        run.world.lock().chooser.see(Seen::Step(step));
        // In a race, a step that finds its chance gone has simply lost.
        run.on_host(|run| drop(run.try_step(step, Taken::InRace)));
    }
}
