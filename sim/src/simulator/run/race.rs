//! Races: the steps of a race and the engine's tasks take turns, in an order that a schedule or the chooser gives.

use super::steps::Pace;
use super::{Detail, Run};
use crate::scenario::schedule::{abbreviate, member_names, split_count};
use crate::scenario::{Located, Race, Step};
use crate::simulator::history::{Actor, Line};
use crate::simulator::world::{Runnable, TaskNo};

/// The steps that compete with the engine's tasks.
#[derive(Clone, Copy)]
pub(crate) struct Field<'a> {
    pub(crate) members: &'a [Located<Step>],
    pub(crate) schedule: Option<&'a [String]>,
    /// Steps that the chooser may put in at any point, but need not.
    pub(crate) optional_faults: &'a [Located<Step>],
}

impl<'a> Field<'a> {
    pub(crate) fn of(race: &'a Race) -> Self {
        Self { members: &race.steps, schedule: race.schedule.as_deref(), optional_faults: &[] }
    }
}

impl Run<'_> {
    /// Returns the members that never got their chance.
    pub(super) fn race(&mut self, Field { members, schedule, optional_faults }: Field<'_>) -> Vec<usize> {
        let offset = self.offset.unwrap_or(0);
        self.narrate(|| Line::Race { offset });
        self.world.lock().chooser.begin_race();
        let narrates = self.detail == Detail::Story;
        let member_names = if schedule.is_some() || narrates { member_names(members) } else { Vec::new() };
        let mut schedule = schedule.map(Schedule::new);
        let mut waiting: Vec<usize> = (0..members.len()).collect();
        let (mut runnables, mut tasks, mut moves) = (Vec::new(), Vec::<TaskNo>::new(), Vec::new());
        while self.record.failure.is_none() {
            runnables.clear();
            tasks.clear();
            self.executor.each_ready(|number, task| {
                runnables.push(Runnable::Task(task.actor));
                tasks.push(number);
            });
            if self.network_can_move() {
                runnables.push(Runnable::Task(Actor::Network));
            }
            let unprompted = runnables.len();
            runnables
                .extend(waiting.iter().copied().filter(|index| self.can_take(&members[*index])).map(Runnable::Member));
            if runnables.is_empty() {
                break;
            }
            if !optional_faults.is_empty() && self.world.lock().chooser.may_add_fault() {
                runnables.extend(
                    (0..optional_faults.len())
                        .filter(|index| self.can_take(&optional_faults[*index]))
                        .map(Runnable::OptionalFault),
                );
            }
            let name = |runnable: &Runnable| match *runnable {
                Runnable::Task(actor) => self.ledger.names.of(actor),
                Runnable::Member(index) => member_names[index].clone(),
                Runnable::OptionalFault(index) => optional_faults[index].to_string(),
            };
            let choice = match &mut schedule {
                Some(schedule) => schedule.next(|| runnables.iter().map(name).collect()),
                None => {
                    self.record.choices += u64::from(runnables.len() > 1);
                    self.world.lock().chooser.next(&runnables)
                }
            };
            if let Some(step_recorder) = &mut self.step_recorder {
                moves.push(name(&runnables[choice]));
                let task = moves.last().filter(|_| choice < unprompted).cloned();
                step_recorder.note_move(task, choice > 0 && unprompted > 0);
            }
            let step = match runnables[choice] {
                Runnable::Task(Actor::Network) => {
                    self.move_network(|_| ());
                    continue;
                }
                Runnable::Task(_) => {
                    self.on_host(|run| run.poll(tasks[choice]));
                    continue;
                }
                Runnable::Member(index) => {
                    waiting.retain(|other| *other != index);
                    &members[index]
                }
                Runnable::OptionalFault(index) => &optional_faults[index],
            };
            self.offset = Some(step.offset);
            // In a race, a step that finds its chance gone has simply lost.
            self.on_host(|run| drop(run.try_step(step, Pace::InRace)));
        }
        for step in waiting.iter().map(|index| &members[*index]).filter(|_| narrates) {
            let why = self.obstacle(step).unwrap_or_default();
            self.narrate(|| Line::Skipped { step: step.value.clone(), why: why.to_owned() });
        }
        self.narrate(|| Line::RaceOver { schedule: abbreviate(&moves) });
        waiting
    }

    fn can_take(&self, step: &Step) -> bool {
        self.obstacle(step).is_none()
    }
}

/// Names, each with how many moves it has left.
struct Schedule<'a>(std::collections::VecDeque<(&'a str, usize)>);

impl<'a> Schedule<'a> {
    fn new(entries: &'a [String]) -> Self {
        Self(entries.iter().map(|entry| split_count(entry)).filter(|(_, count)| *count > 0).collect())
    }

    /// An entry whose runnable cannot move is passed over, so that a schedule outlives small changes to the engine. When
    /// none is left, tasks move first and then the steps in their order: just as if there were no race.
    fn next(&mut self, runnables: impl FnOnce() -> Vec<String>) -> usize {
        let runnables = if self.0.is_empty() { Vec::new() } else { runnables() };
        while let Some((name, count)) = self.0.pop_front() {
            if let Some(choice) = runnables.iter().position(|runnable| runnable == name) {
                if count > 1 {
                    self.0.push_front((name, count - 1));
                }
                return choice;
            }
        }
        0
    }
}
