//! One run: steps go into the world, and what is seen goes to the checker.
//!
//! [`Run`] takes a step in three stages, each in a file: `obstacles` says whether it can be taken, `steps` takes it, and
//! `polling` moves the tasks until none can. Its parts each keep one kind of thing.

mod answer;
mod calls;
mod commands;
mod expect;
mod journal;
mod obstacles;
mod polling;
mod race;
mod record;
mod schedule;
mod sessions;
mod step_recorder;
mod steps;
mod tasks;
mod turmoil;
mod wind_down;

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use permitsim_checker::history::{ClientNo, Event, RequestNo, SessionNo, WorldEvent};
use permitsim_engine::ports::RuleEvaluator;
use permitsim_engine::semantics::Semantics;

pub(crate) use answer::Reviews;
pub(crate) use race::RaceSteps;
pub(crate) use record::{Detail, Record, StoryItem};

use crate::helpers::watchdog::Heartbeat;
use crate::scenario::{Located, Net, Script, Step};
use crate::simulator::state::RunState;
use crate::simulator::world::disk::OutsideEditor;
use crate::simulator::world::{Chooser, World};

/// Each look at the rule files reads them all. So past this many additions in a row, between which the engine does nothing,
/// the checker sees the rest as one edit.
const ADDITIONS_SEEN_SINGLY: usize = 64;

/// What a run needs besides its steps.
pub(crate) struct Setup {
    pub(crate) semantics: Semantics,
    pub(crate) evaluator: Arc<dyn RuleEvaluator>,
    pub(crate) chooser: Box<dyn Chooser>,
    pub(crate) heartbeat: Arc<Heartbeat>,
    pub(crate) detail: Detail,
}

pub(crate) struct Run<'a> {
    script: &'a Script,
    world: World,
    journal: journal::RunJournal,
    tasks: tasks::Tasks,
    turmoil: Option<Box<turmoil::Turmoil>>,
    pub(crate) sessions: sessions::Sessions<'a>,
    calls: calls::Calls,
    commands: commands::Commands,
    editor: OutsideEditor,
    /// How many steps in a row have only added to the files.
    additions: usize,
}

impl<'a> Run<'a> {
    /// Takes the script's steps.
    pub(crate) fn script(script: &'a Script, setup: Setup) -> Record {
        Self::perform(script, setup, |run| script.steps.iter().for_each(|step| run.step(step)))
    }

    /// Lets `drive` take steps, then winds the run down. A panic becomes the record's failure.
    pub(crate) fn perform(script: &'a Script, setup: Setup, drive: impl FnOnce(&mut Self)) -> Record {
        let mut run = Self::new(script, setup);
        let performed = panic::catch_unwind(AssertUnwindSafe(|| {
            drive(&mut run);
            wind_down::wind_down(&mut run);
        }));
        let read = panic::catch_unwind(AssertUnwindSafe(|| run.journal.finish()));
        let mut record = run.journal.take_record();
        let dropped = panic::catch_unwind(AssertUnwindSafe(|| run.tear_down()));
        if let Err(payload) = performed.and(read).and(dropped) {
            let message =
                payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
            record.failure = Some(format!("panic: {}", message.unwrap_or("no message")));
        }
        record
    }

    fn new(script: &'a Script, Setup { semantics, evaluator, chooser, heartbeat, detail }: Setup) -> Self {
        let world = World::new(script, evaluator.clone(), chooser);
        Self {
            script,
            journal: journal::RunJournal::new(&world, script, semantics, detail),
            tasks: tasks::Tasks::new(heartbeat),
            turmoil: (script.net == Net::Turmoil).then(|| Box::new(turmoil::Turmoil::new(&world, script))),
            sessions: sessions::Sessions::new(&world, script, semantics, evaluator),
            calls: calls::Calls::default(),
            commands: commands::Commands::default(),
            editor: OutsideEditor::default(),
            additions: 0,
            world,
        }
    }

    /// Takes a step, and runs until nothing can move.
    pub(crate) fn step(&mut self, step: &Located<Step>) {
        if self.only_adds(step) {
            self.additions += 1;
        } else {
            self.end_additions();
        }
        match &step.value {
            Step::Race(race) => {
                for left_out in self.step_in_any_order(RaceSteps::of(race), step.offset) {
                    self.blame_if_unfit(&race.steps[left_out]);
                }
            }
            _ if !self.open_step(step.offset) => {}
            Step::Expect(wanted) => expect::check(wanted, step, &mut self.journal, &self.sessions, &self.world),
            _ => {
                let take = |run: &mut Self| {
                    if let Err(why) = run.try_step(step, steps::Taken::Alone) {
                        run.cannot_take(step, &why);
                    }
                    run.run_tasks();
                };
                // While time passes the network moves, which it cannot do from inside a host.
                if let Step::Advance(_) = step.value {
                    take(self)
                } else {
                    self.on_host(take)
                }
                self.settle();
                self.rest();
            }
        }
    }

    /// The same, but a step that cannot be taken is no mismatch.
    pub(crate) fn step_if_possible(&mut self, step: &Located<Step>) {
        match self.obstacle(step) {
            Some(why) => self.journal.narrate(|| StoryItem::Skipped { step: step.value.clone(), why: why.to_owned() }),
            None => self.step(step),
        }
    }

    /// Runs a race until nothing can move. Returns the members that never got their chance.
    pub(crate) fn step_in_any_order(&mut self, steps: RaceSteps<'_>, offset: usize) -> Vec<usize> {
        self.end_additions();
        if !self.open_step(offset) {
            return Vec::new();
        }
        let left_out = race::run(self, steps, offset);
        self.rest();
        left_out
    }

    pub(crate) fn cannot_take(&mut self, step: &Step, why: &str) {
        if !matches!(step, Step::Answer(reply) if reply.optional) {
            let kind: &str = step.into();
            self.journal.mismatch(format!("this `{kind}` cannot be taken: {why}"));
        }
    }

    /// An answer that a race left out has lost to nothing if its request's only review is still open: it does not fit.
    pub(crate) fn blame_if_unfit(&mut self, step: &Located<Step>) {
        if let (Step::Answer(reply), false) = (&step.value, self.has_failed())
            && let Some(why) = self.reviews().misfit(reply)
        {
            self.journal.offset = Some(step.offset);
            self.cannot_take(step, why);
        }
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.journal.has_failed()
    }

    pub(crate) fn state(&self) -> &RunState {
        &self.journal.state
    }

    /// The text of the file that rules are saved to.
    pub(crate) fn default_rules(&self) -> Option<String> {
        let disk = &self.world.lock().disk;
        String::from_utf8(disk.content(&disk.locate(None)).ok()?.bytes.clone()).ok()
    }

    pub(crate) fn reviews(&self) -> Reviews<'_> {
        Reviews { world: &self.world, state: self.state() }
    }

    /// The commands that were let into the sandbox, and that it has not stopped.
    pub(crate) fn sandboxed_commands(&self) -> impl Iterator<Item = RequestNo> + Clone {
        self.commands.sandboxed()
    }

    /// The plain HTTP requests of a session that have had their response, and whose connection is still open.
    pub(crate) fn kept_alive(&self, session: SessionNo) -> impl Iterator<Item = ClientNo> + Clone {
        let (clients, state) = ((0..self.state().clients.len() as u32).map(ClientNo), self.state());
        clients.filter(move |client| self.turmoil.as_ref().is_some_and(|it| it.is_kept_alive(*client, session, state)))
    }

    /// Says whether the run can go on.
    fn open_step(&mut self, offset: usize) -> bool {
        self.journal.close_step();
        self.journal.offset = Some(offset);
        self.tasks.begin_step();
        !self.has_failed()
    }

    /// Whether it appends to a file, or writes a new one.
    fn only_adds(&self, step: &Step) -> bool {
        match step {
            Step::Append(_) => true,
            Step::Write(content) => {
                let disk = &self.world.lock().disk;
                !disk.exists(&disk.locate(content.path.as_deref()))
            }
            _ => false,
        }
    }

    fn end_additions(&mut self) {
        if std::mem::take(&mut self.additions) > ADDITIONS_SEEN_SINGLY {
            self.world.lock().watch_files(permitsim_checker::history::Cause::Edit);
        }
    }

    fn rest(&mut self) {
        self.sessions.look_into_stirred(&self.journal.state);
        self.journal.observe(Event::World(WorldEvent::Idle));
    }

    /// Tasks refer to the world and the world to tasks, so what is left has to be dropped by hand.
    fn tear_down(self) {
        let world = self.world.clone();
        world.lock().cut_off = true;
        drop(self);
        let spawned = std::mem::take(&mut world.lock().spawned);
        drop(spawned);
    }
}
