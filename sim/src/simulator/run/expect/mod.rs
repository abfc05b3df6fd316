//! Holding a run against an `expect` step.

mod clients;
mod requests;

use permitsim_checker::internal::Checker;

use super::StoryItem;
use super::journal::RunJournal;
use super::sessions::{Phase, Sessions};
use crate::scenario::{Expect, Located, Name, Names, Step, TurnState, Unmet, names};
use crate::simulator::state::{CallState, RunState};
use crate::simulator::world::World;

/// What expectations are held against.
struct Expectations<'a> {
    state: &'a RunState,
    sessions: &'a Sessions<'a>,
    world: &'a World,
    /// It alone follows a commit through the disk's log.
    checker: &'a Checker,
}

/// Each expectation that does not hold becomes a mismatch.
pub(super) fn check(
    expect: &Expect,
    step: &Located<Step>,
    journal: &mut RunJournal,
    sessions: &Sessions<'_>,
    world: &World,
) {
    journal.step_recorder.iter_mut().for_each(|step_recorder| step_recorder.take(step));
    let mut unmet = Unmet::default();
    let expectations = Expectations { state: &journal.state, sessions, world, checker: &journal.checker };
    expectations.of_requests(expect, &mut unmet);
    expectations.of_clients(expect, &mut unmet);
    expectations.of_calls(expect, &mut unmet);
    expectations.of_sessions(expect, &mut unmet);
    expectations.of_files(expect, &mut unmet);
    expect.review.iter().for_each(|review| expectations.of_review(review, &mut unmet));
    unmet.equal("the number of prompts", expect.prompts.as_ref(), &journal.record.prompts);
    if !expect.seen.is_empty() {
        // Codex drops those rules without a word to its client, so no recording has this warning of our engine.
        journal.state.warnings.retain(|warning| !warning.starts_with("Network allow rules not applied"));
    }
    unmet.texts("the warnings", expect.warnings.as_ref(), &mut journal.state.warnings);
    unmet.texts("the notices", expect.notices.as_ref(), &mut journal.state.notices);
    journal.narrate(|| StoryItem::Step { offset: step.offset, step: step.value.clone() });
    unmet.0.into_iter().for_each(|what| journal.mismatch(what));
}

impl Expectations<'_> {
    fn of_calls(&self, expect: &Expect, unmet: &mut Unmet) {
        let call_of = |name: &Name| self.state.call_named(name).map(|number| &self.state.calls[number]);
        let mut each = |list: &Option<Names>, wanted: &str, holds: fn(&CallState) -> bool| {
            for name in names(list).iter().filter(|name| !call_of(name).is_some_and(holds)) {
                let found = call_of(name).map_or("was never made".to_owned(), describe_call);
                unmet.0.push(format!("expected call {name} to {wanted}, but it {found}"));
            }
        };
        each(&expect.running, "be running", |call| !call.cancelled && call.result.is_none());
        each(&expect.cancelled, "be cancelled", |call| call.cancelled);
        each(&expect.succeeded, "have succeeded", |call| call.result == Some(Ok(())));
        each(&expect.rejected, "be rejected", |call| matches!(call.result, Some(Err(_))));
        for name in names(&expect.rejected) {
            if let Some(text) = call_of(name).and_then(|call| call.result.as_ref()?.as_ref().err()) {
                unmet.text(&format!("the rejection of call {name}"), expect.text.as_ref(), || text.clone());
            }
        }
    }

    fn of_sessions(&self, expect: &Expect, unmet: &mut Unmet) {
        let phase = |name: Option<&Name>| self.sessions.meant(name).map(|session| &self.sessions.get(session).phase);
        let describe = |phase: Option<&Phase>| match phase {
            Some(Phase::Up(_)) => "is running".to_owned(),
            Some(Phase::Loading) => "is still loading".to_owned(),
            Some(Phase::Refused(error)) => format!("did not start: {error}"),
            Some(Phase::Crashed) => "has crashed".to_owned(),
            None => "was never started".to_owned(),
        };
        if let Some(name) = expect.started.as_ref().filter(|name| !matches!(phase(Some(name)), Some(Phase::Up(_)))) {
            unmet.0.push(format!("expected session {name} to be running, but it {}", describe(phase(Some(name)))));
        }
        match expect.not_started.as_ref().map(|wanted| (wanted, phase(wanted.session.as_ref()))) {
            Some((wanted, Some(Phase::Refused(error)))) => {
                unmet.text("the error", Some(&wanted.error), || error.clone())
            }
            Some((_, other)) => unmet.0.push(format!("expected the session not to start, but it {}", describe(other))),
            None => {}
        }
        if let Some(wanted) = expect.turn {
            // Only a session with an active turn takes a call.
            let handle = self.sessions.meant(None).and_then(|session| self.sessions.handle(session));
            let active = handle.is_some_and(|handle| handle.register_call(Default::default()).is_ok());
            let found = if active { TurnState::Active } else { TurnState::Ended };
            unmet.equal("the turn", Some(&wanted.to_string()), &found.to_string());
        }
    }

    fn of_files(&self, expect: &Expect, unmet: &mut Unmet) {
        if expect.file.is_none() && !expect.no_file {
            return;
        }
        let disk = &self.world.lock().disk;
        let path = disk.locate(expect.path.as_deref());
        unmet.file(expect, &path, disk.content(&path).as_ref().map(|content| &content.bytes[..]));
    }
}

fn describe_call(call: &CallState) -> String {
    match (&call.result, call.cancelled) {
        (Some(Err(text)), _) => format!("was rejected: {text}"),
        (Some(Ok(())), _) => "succeeded".to_owned(),
        (None, true) => "is cancelled, and not finished".to_owned(),
        (None, false) => "is running".to_owned(),
    }
}
