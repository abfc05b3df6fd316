//! From the rig's report to a history, which the checker judges from outside, and to the steps that were really taken.

use std::hash::{BuildHasher, Hash, Hasher};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use permitsim_checker::history::{
    Actor, CallNo, Entry, Event, HostRequest, RequestEvent, RequestKind, RequestNo, RuleFile, SessionNo, View,
    WorldEvent,
};
use permitsim_checker::internal::{Checker, Finding, ONLY_FILE};
use permitsim_checker::read::Settings;
use permitsim_checker::{Counts, Invariant};
use permitsim_engine::ports::RuleEvaluator;

use super::LiveRun;
use crate::live::{Caller, Seen, numbered_steps};
use crate::scenario::{Located, Name, Race, Reply, Script, Step, With, for_checker};
use crate::simulator::coverage::FaultCounter;
use crate::simulator::run::{Detail, StoryItem};
use crate::simulator::state::RunState;

pub(in crate::replay) fn is_observable(invariant: Invariant) -> bool {
    // Every live run is wound down.
    invariant == Invariant::EveryRequestEnds
        || Checker::new(View::Outside, None, Settings::default()).can_observe(invariant)
}

/// The rest is for the reader: from outside, the checker follows neither calls to the disk nor the lives of tool calls.
pub(in crate::replay) fn is_judged(entry: &Entry) -> bool {
    use WorldEvent::{Contended, Parked, Port};
    !matches!(entry.event, Event::Call(..) | Event::World(Port { .. } | Parked { .. } | Contended { .. }))
}

struct Journal<'a> {
    script: &'a Script,
    steps: Vec<&'a Located<Step>>,
    evaluator: &'a dyn RuleEvaluator,
    checker: Checker,
    state: RunState,
    faults: FaultCounter,
    run: LiveRun,
    /// That of the step in hand. None while winding down.
    offset: Option<usize>,
    /// Where the race in hand begins in the transcript, and its offset.
    race: Option<(usize, usize)>,
}

pub(super) fn read(seen: Vec<Seen>, script: &Script, evaluator: &dyn RuleEvaluator) -> LiveRun {
    let checker = Checker::new(View::Outside, None, for_checker::settings(script));
    let (state, faults, run, offset, race) = Default::default();
    let mut journal =
        Journal { script, steps: numbered_steps(script), evaluator, checker, state, faults, run, offset, race };
    seen.into_iter().for_each(|seen| journal.read(seen));
    let Journal { mut checker, state, faults, mut run, .. } = journal;
    checker.finish();
    let (record, mut hasher) = (&mut run.record, foldhash::quality::FixedState::with_seed(0).build_hasher());
    record.events_seen().filter(|entry| is_judged(entry)).for_each(|entry| entry.hash(&mut hasher));
    for ((invariant, counts), total) in Invariant::ALL.iter().zip(checker.counts()).zip(&mut record.counts) {
        *total = if is_observable(*invariant) { counts } else { Counts::default() };
    }
    (record.trace_hash, record.names, record.evaluated_on_trust) =
        (hasher.finish(), state.names, checker.evaluated_on_trust());
    record.steps = record.transcript.iter().flat_map(|step| step.members()).count() as u64;
    record.fault_coverage = faults.finish(checker.failed_commit_cases());
    run
}

impl Journal<'_> {
    fn read(&mut self, seen: Seen) {
        let (record, names) = (&mut self.run.record, &self.state.names);
        let (session, request, call) = (|n| SessionNo(n as u32), |n| RequestNo(n as u32), |n| CallNo(n as u32));
        let event = match seen {
            Seen::Version(_) | Seen::HomeFile(..) => return,
            Seen::Step(step) => return self.take(self.steps[step].clone()),
            Seen::Declined(number) => {
                let decline = Reply::new(Name::made(names.requests[number].clone()), With::Deny);
                return self.take(Located { value: Step::Answer(Box::new(decline)), offset: self.offset.unwrap_or(0) });
            }
            Seen::Untaken { step, why } => {
                record
                    .transcript
                    .pop_if(|last| last.offset == self.steps[step].offset && last.value == self.steps[step].value);
                return record.story.push(StoryItem::Skipped { step: self.steps[step].value.clone(), why });
            }
            Seen::RaceOver => return self.end_race(),
            Seen::WindDown => {
                self.offset = None;
                return record.story.push(StoryItem::WindDown);
            }
            Seen::Stalled(_) => return self.run.has_stalled = true,
            Seen::Mismatch { step, what } => {
                record.story.push(StoryItem::Mismatch(record.mismatches.len()));
                return record.mismatches.push((self.steps[step].offset, what));
            }
            Seen::Warning { step, what } => {
                record.story.push(StoryItem::Warning(record.warnings.len()));
                return record.warnings.push((self.steps[step].offset, what));
            }
            Seen::NotChecked { step, what } => return self.run.not_checked.push((self.steps[step].offset, what)),
            Seen::Skipped { step, why } => return self.run.skipped = Some((Some(self.steps[step].offset), why)),
            Seen::Failure(why) => return record.failure = Some(format!("the target failed: {why}")),

            Seen::Loading { name } => Event::Loading {
                session: SessionNo::next_in(&names.sessions),
                name: name.into(),
                parent: None,
                shows_rules: true,
            },
            Seen::Session(number, event) => Event::Session(session(number), event),
            Seen::CallBegan { name, session: number } => Event::CallBegan {
                call: CallNo::next_in(&names.calls),
                name: name.into(),
                session: session(number),
                environment: Default::default(),
                profile: None,
            },
            Seen::Call(number, event) => Event::Call(call(number), event),
            Seen::Requested { step, session: number, call: from, addresses } => {
                let kind = match &self.steps[step].value {
                    Step::Request(step) => RequestKind::Host(Arc::new(HostRequest {
                        addresses,
                        ..for_checker::host_request(step, from.map(call))
                    })),
                    Step::Command(step) => {
                        RequestKind::Command { command: for_checker::command(step, self.script).into(), retry_of: None }
                    }
                    Step::Patch(step) => RequestKind::Patch(for_checker::patch(step).into()),
                    other => unreachable!("{other} makes no live request"),
                };
                let name = self.steps[step].new_request().expect("it makes one").value.clone();
                Event::Requested {
                    request: RequestNo::next_in(&names.requests),
                    name,
                    session: session(number),
                    kind,
                    client: None,
                }
            }
            Seen::Request(number, event) => Event::Request(request(number), event),
            Seen::Rules(bytes, cause) => {
                Event::World(WorldEvent::File { path: ONLY_FILE.into(), content: self.rules(bytes), cause })
            }
            Seen::DurableRules(bytes) => {
                Event::World(WorldEvent::Durable { path: ONLY_FILE.into(), content: self.rules(bytes) })
            }
            Seen::World(caller, event) => {
                if let (WorldEvent::PowerLoss { kept, .. }, Some(Step::PowerLoss(loss))) =
                    (&event, record.transcript.last_mut().map(|step| &mut step.value))
                {
                    record.choices += u64::from(loss.keep.replace(kept.clone()).is_none());
                }
                let actor = match caller {
                    Caller::Nobody => Actor::Scenario,
                    Caller::Start(number) => Actor::Start(session(number)),
                    Caller::Request(number) => Actor::Request(request(number)),
                };
                return self.observe(actor, Event::World(event));
            }
        };
        self.observe(Actor::Scenario, event);
    }

    fn rules(&self, bytes: Vec<u8>) -> Option<Arc<RuleFile>> {
        Some(Arc::new(for_checker::rule_file(self.evaluator, Path::new(ONLY_FILE), bytes)))
    }

    fn take(&mut self, mut step: Located<Step>) {
        let (record, offset) = (&mut self.run.record, step.offset);
        self.offset = Some(offset);
        if let Step::Race(_) = step.value {
            (self.race, record.choices) = (Some((record.transcript.len(), offset)), record.choices + 1);
            return record.story.push(StoryItem::Race { offset });
        }
        record.story.push(StoryItem::Step { offset, step: step.value.clone() });
        // On a release without the fault, the prompt that this answers may never open.
        if let Step::Answer(reply) = &mut step.value {
            reply.optional = !record.violations.is_empty() || self.race.is_some();
        }
        record.transcript.push(step);
    }

    fn end_race(&mut self) {
        let (record, (first, offset)) = (&mut self.run.record, self.race.take().expect("it has begun"));
        record.story.push(StoryItem::RaceOver { schedule: Vec::new() });
        if record.transcript.len() > first + 1 {
            let steps = record.transcript.split_off(first);
            record.transcript.push(Located { value: Step::Race(Race { steps, schedule: None }), offset });
        }
    }

    fn observe(&mut self, actor: Actor, event: Event) {
        let (entry, record) = (Entry { at: Duration::ZERO, actor, event }, &mut self.run.record);
        self.state.record(&entry.event);
        self.faults.observe(&entry, &self.state);
        record.prompts +=
            usize::from(self.offset.is_some() && matches!(entry.event, Event::Request(_, RequestEvent::Prompt { .. })));
        record.story.push(StoryItem::Event(entry.clone()));
        if !is_judged(&entry) {
            return;
        }
        record.events += 1;
        for finding in self.checker.observe(&entry) {
            let (Finding::Violation(invariant, _) | Finding::Excuse(permitsim_checker::Excuse { invariant, .. })) =
                finding;
            if is_observable(invariant) {
                record.add_finding(finding, self.offset, Detail::Story);
            }
        }
    }
}
