//! Races: the steps of a race and the engine's tasks take turns, in an order that a schedule or the chooser gives.

use super::steps::Pace;
use super::{Detail, Run};
use crate::history::{Actor, Line};
use crate::scenario::schedule::{abbreviate, member_names, split_count};
use crate::scenario::{Located, Race, Step};
use crate::world::{Mover, TaskNo};

/// The steps that compete with the engine's tasks.
#[derive(Clone, Copy)]
pub(crate) struct Field<'a> {
    pub(crate) members: &'a [Located<Step>],
    pub(crate) schedule: Option<&'a [String]>,
    /// Steps that the chooser may put in at any point, but need not.
    pub(crate) strikes: &'a [Located<Step>],
}

impl<'a> Field<'a> {
    pub(crate) fn of(race: &'a Race) -> Self {
        Self { members: &race.steps, schedule: race.schedule.as_deref(), strikes: &[] }
    }
}

impl Run<'_> {
    /// Returns the members that never got their chance.
    pub(super) fn race(&mut self, Field { members, schedule, strikes }: Field<'_>) -> Vec<usize> {
        let offset = self.offset.unwrap_or(0);
        self.narrate(|| Line::Race { offset });
        self.world.lock().chooser.begin_race();
        let narrates = self.detail == Detail::Story;
        let member_names = if schedule.is_some() || narrates { member_names(members) } else { Vec::new() };
        let mut schedule = schedule.map(Schedule::new);
        let mut waiting: Vec<usize> = (0..members.len()).collect();
        let (mut movers, mut tasks, mut moves) = (Vec::new(), Vec::<TaskNo>::new(), Vec::new());
        while self.record.failure.is_none() {
            movers.clear();
            tasks.clear();
            self.executor.each_ready(|number, task| {
                movers.push(Mover::Task(task.actor));
                tasks.push(number);
            });
            if self.network_can_move() {
                movers.push(Mover::Task(Actor::Network));
            }
            let unprompted = movers.len();
            movers.extend(waiting.iter().copied().filter(|index| self.can_take(&members[*index])).map(Mover::Member));
            if movers.is_empty() {
                break;
            }
            if !strikes.is_empty() && self.world.lock().chooser.may_strike() {
                movers.extend((0..strikes.len()).filter(|index| self.can_take(&strikes[*index])).map(Mover::Strike));
            }
            let name = |mover: &Mover| match *mover {
                Mover::Task(actor) => self.ledger.names.of(actor),
                Mover::Member(index) => member_names[index].clone(),
                Mover::Strike(index) => strikes[index].to_string(),
            };
            let choice = match &mut schedule {
                Some(schedule) => schedule.next(|| movers.iter().map(name).collect()),
                None => {
                    self.record.choices += u64::from(movers.len() > 1);
                    self.world.lock().chooser.next(&movers)
                }
            };
            if let Some(scribe) = &mut self.scribe {
                moves.push(name(&movers[choice]));
                let task = moves.last().filter(|_| choice < unprompted).cloned();
                scribe.note_move(task, choice > 0 && unprompted > 0);
            }
            let step = match movers[choice] {
                Mover::Task(Actor::Network) => {
                    self.move_network(|_| ());
                    continue;
                }
                Mover::Task(_) => {
                    self.on_host(|run| run.poll(tasks[choice]));
                    continue;
                }
                Mover::Member(index) => {
                    waiting.retain(|other| *other != index);
                    &members[index]
                }
                Mover::Strike(index) => &strikes[index],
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

    /// An entry whose mover cannot move is passed over, so that a schedule outlives small changes to the engine. When
    /// none is left, tasks move first and then the steps in their order: just as if there were no race.
    fn next(&mut self, movers: impl FnOnce() -> Vec<String>) -> usize {
        let movers = if self.0.is_empty() { Vec::new() } else { movers() };
        while let Some((name, count)) = self.0.pop_front() {
            if let Some(choice) = movers.iter().position(|mover| mover == name) {
                if count > 1 {
                    self.0.push_front((name, count - 1));
                }
                return choice;
            }
        }
        0
    }
}
