//! Takes a scenario's steps on the target, and notes what is seen.
//!
//! One thread owns all the state. After each step it [`waits`] until the target has done what the step must lead to,
//! and is at rest. An allow is noted only when it takes effect: an origin gets the request, the stand-in starts, or the
//! patched file changes.

mod answers;
mod calls;
mod commands;
mod expect;
mod files;
mod home;
mod prompts;
mod race;
mod requests;
mod saves;
mod sessions;
mod steps;
mod waits;

use std::fs::File;
use std::sync::mpsc::{self, Receiver};

use anyhow::Context;
use permitsim_checker::history::{RequestEvent, SessionEvent, WorldEvent};
use rand_core::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::disk::ServedDisk;
use super::{Input, Inputs, config, fuse, network, stand_in};
use crate::live::{Caller, Job, Seen, numbered_steps};
use crate::scenario::{Located, Name, Script, Step};
use crate::simulator::world::disk::OutsideEditor;

/// A target that says more than the driver can take in has to wait.
const MOST_INPUTS: usize = 1024;

struct Driver<'a> {
    job: &'a Job,
    script: &'a Script,
    steps: Vec<&'a Located<Step>>,
    /// The number of the step in hand.
    step: usize,
    progress: Progress,
    /// From then on, the story need not go as it was written.
    has_left_a_schedule: bool,
    keeps_home: bool,
    dice: Xoshiro256PlusPlus,
    inputs: Receiver<Input>,
    to_inputs: Inputs,
    seen: Vec<Seen>,

    disk: ServedDisk,
    editor: OutsideEditor,
    /// As they were last reported.
    durable_rules: Vec<u8>,
    names: network::Names,

    sessions: Vec<sessions::Session>,
    /// That of the latest `start`.
    default_session: Option<Name>,
    calls: Vec<calls::Call>,
    requests: Vec<requests::Request>,
    /// Commands that have started, and might be any of several requests.
    unclaimed: Vec<stand_in::Started>,
    /// Since an expectation last looked.
    warnings: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Progress {
    Going,
    /// No more steps are taken, but the run is wound down.
    Skipped,
    Failed,
}

/// Why a step was not taken.
enum Untaken {
    /// The scenario and the target disagree on where the story stands.
    Obstacle(String),
    NotLive(String),
}

impl From<std::io::Error> for Untaken {
    fn from(error: std::io::Error) -> Self {
        Self::NotLive(format!("the rig cannot arrange it: {error}"))
    }
}

fn not_live<T>(why: &str) -> Result<T, Untaken> {
    Err(Untaken::NotLive(why.to_owned()))
}

pub(super) fn run(job: &Job, script: &Script, device: File) -> anyhow::Result<Vec<Seen>> {
    let (to_inputs, inputs) = mpsc::sync_channel(MOST_INPUTS);
    let mut names = network::Names::default();
    if let Err(error) = prepare(script, &mut names, &to_inputs) {
        return Ok(vec![Seen::Skipped { step: 0, why: format!("the rig cannot arrange it: {error:#}") }]);
    }
    fuse::serve(device, &script.home().join("rules"), &to_inputs)?;
    let mut driver = Driver {
        job,
        script,
        steps: numbered_steps(script),
        step: 0,
        progress: Progress::Going,
        has_left_a_schedule: false,
        keeps_home: job.keeps_home,
        dice: Xoshiro256PlusPlus::seed_from_u64(job.seed),
        inputs,
        to_inputs,
        seen: vec![Seen::DurableRules(Vec::new())],
        disk: ServedDisk::new(script)?,
        editor: OutsideEditor::default(),
        durable_rules: Vec::new(),
        names,
        sessions: Vec::new(),
        default_session: None,
        calls: Vec::new(),
        requests: Vec::new(),
        unclaimed: Vec::new(),
        warnings: Vec::new(),
    };
    driver.take_all_steps();
    driver.wind_down();
    if job.keeps_home {
        driver.report_home()?;
    }
    Ok(driver.seen)
}

/// Makes all that the steps will need, before the rules folder is mounted.
fn prepare(script: &Script, names: &mut network::Names, inputs: &Inputs) -> anyhow::Result<()> {
    config::write(script).context("the home and the shell")?;
    stand_in::listen_for_commands(inputs)?;
    network::refuse_lookups()?;
    let mut ports = std::collections::BTreeSet::new();
    for step in script.steps.iter().flat_map(|step| step.members()) {
        match step {
            Step::Request(request) => {
                names.add(&request.host)?;
                ports.insert(request.port());
            }
            _ => commands::make_folders(step).context("a folder that a step names")?,
        }
    }
    Ok(ports.into_iter().try_for_each(|port| network::listen(port, inputs))?)
}

impl Driver<'_> {
    fn take_all_steps(&mut self) {
        let mut next = 0;
        while next < self.steps.len() && self.progress == Progress::Going {
            let (number, step) = (next, self.steps[next]);
            self.step = number;
            next += 1;
            match &step.value {
                Step::Race(race) => {
                    self.run_race(race);
                    next += race.steps.len();
                }
                Step::Expect(expect) => self.check(expect),
                _ => self.take_alone(number),
            }
            self.decline_the_unforeseen();
        }
    }

    fn take_alone(&mut self, number: usize) {
        if let Err(why) = self.try_step(number) {
            self.blame(number, &why);
        }
        self.settle();
    }

    /// A step that cannot be taken is a mismatch, as in the simulator.
    fn blame(&mut self, number: usize, why: &str) {
        let step = &self.steps[number].value;
        let may_be_unused = matches!(step, Step::Answer(reply) if reply.optional || self.job.unforeseen.is_some());
        if !may_be_unused {
            let what = format!("this `{}` cannot be taken: {why}", <&str>::from(step));
            self.note_mismatch(number, what);
        }
    }

    fn note_mismatch(&mut self, step: usize, what: String) {
        match self.has_left_a_schedule {
            true => self.skip(format!("it may depend on a race's schedule, which cannot be kept live: {what}")),
            false => self.seen.push(Seen::Mismatch { step, what }),
        }
    }

    /// Faults stop, and open prompts are declined. A request that is still waiting when all is at rest has hung.
    fn wind_down(&mut self) {
        if self.progress == Progress::Failed {
            return;
        }
        let has_taken_all = self.progress == Progress::Going;
        for (step, kind, op) in self.disk.faults.disarm().into_iter().filter(|_| has_taken_all) {
            self.note_mismatch(step, format!("this {kind} never fired: no `{op}` call met it"));
        }
        self.seen.push(Seen::WindDown);
        self.disk.faults.release(None);
        self.disk.now = std::time::Duration::MAX;
        self.editor.release_locks();
        self.settle();
        while self.decline_open_prompts() || self.give_a_last_chance() {}
        if self.progress != Progress::Failed {
            self.show_rules(permitsim_checker::history::Cause::Unexplained);
            self.note_of_world(WorldEvent::End { leftovers: Vec::new() });
        }
    }

    fn hear(&mut self, input: Input) {
        match input {
            Input::Server(session, message) => self.hear_from_server(session, message),
            Input::Model(session, response) => self.hear_from_model(session, response),
            Input::Call(call, news) => self.hear_from_call(call, news),
            Input::CommandStarted(started) => self.hear_of_start(started),
            Input::Reached(request) => self.hear_from_origin(request),
            Input::Disk(call) => call(&mut self.disk),
        }
        self.follow_disk();
    }

    fn skip(&mut self, why: String) {
        self.stop(Progress::Skipped, Seen::Skipped { step: self.step, why });
    }

    fn fail(&mut self, why: String) {
        self.stop(Progress::Failed, Seen::Failure(why));
    }

    fn stop(&mut self, progress: Progress, why: Seen) {
        if self.progress < progress {
            self.progress = progress;
            self.seen.push(why);
        }
    }

    fn note_of_session(&mut self, session: usize, event: SessionEvent) {
        self.seen.push(Seen::Session(session, event));
    }

    fn note_of_request(&mut self, request: usize, event: RequestEvent) {
        self.seen.push(Seen::Request(request, event));
    }

    fn note_of_world(&mut self, event: WorldEvent) {
        self.seen.push(Seen::World(Caller::Nobody, event));
    }

    /// A number below `bound`, from the seed.
    fn draw(dice: &mut Xoshiro256PlusPlus, bound: usize) -> usize {
        (dice.next_u64() % bound as u64) as usize
    }
}
