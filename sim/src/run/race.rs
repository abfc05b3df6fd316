//! Races: the steps of a race and the engine's tasks take turns, in an order that a schedule or the chooser gives.

use super::Run;
use super::steps::Pace;
use crate::history::Line;
use crate::scenario::{Located, Race, Step};
use crate::world::{Mover, TaskNo};

impl Run<'_> {
    pub(super) fn race(&mut self, race: &Race, step: &Located<Step>) {
        self.narrate(|| Line::Race { offset: step.offset });
        let member_names = if race.schedule.is_some() || self.narrate { member_names(&race.steps) } else { Vec::new() };
        let mut schedule = race.schedule.as_deref().map(Schedule::new);
        let mut waiting: Vec<usize> = (0..race.steps.len()).collect();
        let (mut movers, mut tasks, mut moves) = (Vec::new(), Vec::<TaskNo>::new(), Vec::new());
        while self.record.failure.is_none() {
            movers.clear();
            tasks.clear();
            self.executor.each_ready(|number, task| {
                movers.push(Mover::Task(task.actor));
                tasks.push(number);
            });
            movers.extend(
                waiting
                    .iter()
                    .filter(|index| self.obstacle(&race.steps[**index]).is_none())
                    .map(|index| Mover::Member(*index)),
            );
            let name = |mover: &Mover| match *mover {
                Mover::Task(actor) => self.ledger.names.of(actor),
                Mover::Member(index) => member_names[index].clone(),
            };
            let choice = match (&mut schedule, movers.len()) {
                (_, 0) => break,
                (Some(schedule), _) => schedule.next(|| movers.iter().map(name).collect()),
                (None, 1) => 0,
                (None, _) => {
                    self.record.choices += 1;
                    self.world.lock().chooser.next(&movers)
                }
            };
            if self.narrate {
                moves.push(name(&movers[choice]));
            }
            match movers[choice] {
                Mover::Task(_) => self.poll(tasks[choice]),
                Mover::Member(index) => {
                    waiting.retain(|other| *other != index);
                    self.offset = Some(race.steps[index].offset);
                    // In a race, a step that finds its chance gone has simply lost.
                    let _ = self.try_step(&race.steps[index], Pace::InRace);
                }
            }
        }
        for index in waiting {
            let step = &race.steps[index];
            let why = self.obstacle(step).unwrap_or_default();
            self.narrate(|| Line::Skipped { step: step.value.clone(), why: why.to_owned() });
        }
        self.narrate(|| Line::RaceOver { schedule: abbreviate(&moves) });
    }
}

/// A request goes by its id, and any other step by its kind and what it names. Repeats get `#2`, `#3` and so on.
fn member_names(steps: &[Located<Step>]) -> Vec<String> {
    let mut counts = std::collections::BTreeMap::new();
    let name = |step: &Located<Step>| {
        let kind: &str = (&step.value).into();
        let own = match &step.value {
            Step::Start(start) => Some(start.name()),
            Step::Call(call) => Some(call.id.clone()),
            _ => step.request().or(step.call()).or(step.session().and_then(Option::as_ref)).cloned(),
        };
        let name = match (step.new_request(), own) {
            (Some(id), _) => id.to_string(),
            (None, Some(own)) => format!("{kind}:{own}"),
            (None, None) => kind.to_owned(),
        };
        match *counts.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1) {
            1 => name,
            count => format!("{name}#{count}"),
        }
    };
    steps.iter().map(name).collect()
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

/// `name*3` is three moves in a row.
pub(crate) fn split_count(entry: &str) -> (&str, usize) {
    entry.rsplit_once('*').and_then(|(name, count)| Some((name, count.parse().ok()?))).unwrap_or((entry, 1))
}

fn abbreviate(moves: &[String]) -> Vec<String> {
    let runs = moves.chunk_by(|a, b| a == b);
    runs.map(|run| if run.len() == 1 { run[0].clone() } else { format!("{}*{}", run[0], run.len()) }).collect()
}
