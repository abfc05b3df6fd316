//! Holding a run against an `expect` step.

use std::fmt::Debug;

use permitsim_engine::review::Answer;
use permitsim_engine::rules::Amendment;

use super::Run;
use super::sessions::Phase;
use crate::scenario::{Expect, ExpectedReview, Located, Name, Names, Step, TurnState, With, inline, matches, names};
use crate::simulator::history::{Got, Line, Role};
use crate::simulator::ledger::{CallFacts, End, RequestFacts};

/// The expectations that did not hold.
#[derive(Default)]
struct Unmet(Vec<String>);

impl Unmet {
    fn equal<T: PartialEq + Debug>(&mut self, what: &str, wanted: Option<&T>, found: &T) {
        if let Some(wanted) = wanted.filter(|wanted| *wanted != found) {
            self.0.push(format!("expected {what} to be {wanted:?}, but found {found:?}"));
        }
    }

    fn text(&mut self, what: &str, pattern: Option<&String>, found: impl FnOnce() -> String) {
        if let Some(pattern) = pattern
            && let found = found()
            && !matches(pattern, &found)
        {
            self.0.push(format!("expected {what} to be {pattern:?}, but found {found:?}"));
        }
    }

    fn texts(&mut self, what: &str, patterns: Option<&Vec<String>>, since_last_time: &mut Vec<String>) {
        let Some(patterns) = patterns else { return };
        let found = std::mem::take(since_last_time);
        if patterns.len() != found.len() || !patterns.iter().zip(&found).all(|(pattern, text)| matches(pattern, text)) {
            self.0.push(format!("expected {what} to be {patterns:?}, but found {found:?}"));
        }
    }
}

impl Run<'_> {
    pub(super) fn expect(&mut self, expect: &Expect, step: &Located<Step>) {
        self.step_recorder.iter_mut().for_each(|step_recorder| step_recorder.take(step));
        let mut unmet = Unmet::default();
        self.expect_of_requests(expect, &mut unmet);
        unmet.0.extend(self.expect_of_clients(expect));
        self.expect_of_calls(expect, &mut unmet);
        self.expect_of_sessions(expect, &mut unmet);
        self.expect_of_files(expect, &mut unmet);
        expect.review.iter().for_each(|review| self.expect_of_review(review, &mut unmet));
        unmet.equal("the number of prompts", expect.prompts.as_ref(), &self.record.prompts);
        unmet.texts("the warnings", expect.warnings.as_ref(), &mut self.warnings);
        unmet.texts("the notices", expect.notices.as_ref(), &mut self.notices);
        self.narrate(|| Line::Step { offset: step.offset, step: step.value.clone() });
        unmet.0.into_iter().for_each(|what| self.mismatch(what));
    }

    fn facts_of(&self, request: &Name) -> Option<&RequestFacts> {
        self.request_named.get(request).map(|number| &self.ledger.requests[*number])
    }

    fn expect_of_requests(&self, expect: &Expect, unmet: &mut Unmet) {
        let without_clients = |list: &Option<Names>| {
            Some(Names(names(list).iter().filter(|name| self.client_facts(name).is_none()).cloned().collect()))
        };
        let [allowed, denied, pending] = [&expect.allowed, &expect.denied, &expect.pending].map(without_clients);
        let mut each = |list: &Option<Names>, wanted: &str, holds: fn(&RequestFacts) -> bool| {
            for name in names(list).iter().filter(|name| !self.facts_of(name).is_some_and(holds)) {
                let found = self.facts_of(name).map_or("was never made".to_owned(), describe_request);
                unmet.0.push(format!("expected {name} to be {wanted}, but it {found}"));
            }
        };
        each(&allowed, "allowed", |facts| matches!(&facts.end, Some(End::Got(got)) if got.is_allow()));
        each(&denied, "denied", |facts| matches!(&facts.end, Some(End::Got(got)) if !got.is_allow()));
        each(&expect.sandboxed, "run in the sandbox", |facts| {
            facts.end == Some(End::Got(Got::Runs { sandboxed: true }))
        });
        each(&expect.unsandboxed, "run outside the sandbox", |facts| {
            facts.end == Some(End::Got(Got::Runs { sandboxed: false }))
        });
        each(&pending, "pending", |facts| facts.end.is_none());
        each(&expect.owner, "an owner", |facts| matches!(facts.role, Some(Role::Owner(_))));
        each(&expect.waiter, "a waiter", |facts| matches!(facts.role, Some(Role::Waiter(_))));
        each(&expect.queued, "queued", |facts| facts.queued);
        for name in names(&expect.denied) {
            let Some(End::Got(got)) = self.facts_of(name).and_then(|facts| facts.end.as_ref()) else { continue };
            let reason = if let Got::Refused(refusal) = got { refusal.reason().to_string() } else { String::new() };
            unmet.equal(
                &format!("the reason for {name}"),
                expect.reason.map(|wanted| wanted.to_string()).as_ref(),
                &reason,
            );
            let why = || got.to_string().trim_start_matches("denied: ").to_owned();
            unmet.text(&format!("why {name} was denied"), expect.why.as_ref(), why);
        }
        if let Some(wanted) = &expect.open {
            let mut wanted: Vec<&str> = wanted.0.iter().map(|name| &*name.value).collect();
            let mut open: Vec<&str> =
                self.open_reviews().iter().map(|(open, _)| &*self.ledger.names.requests[*open]).collect();
            wanted.sort_unstable();
            open.sort_unstable();
            unmet.equal("the open reviews", Some(&wanted), &open);
        }
        if let Some(wanted) = &expect.commit {
            let commit = self.facts_of(&wanted.of).and_then(|facts| facts.commit.as_ref());
            let found = commit.map_or("never begun".to_owned(), |commit| {
                commit.outcome.map_or("under way".to_owned(), |outcome| outcome.to_string())
            });
            unmet.equal(&format!("the commit of {}", wanted.of), Some(&wanted.ended.to_string()), &found);
        }
    }

    fn expect_of_review(&self, wanted: &ExpectedReview, unmet: &mut Unmet) {
        let state = self.world.lock();
        let Some(question) = self.request_named.get(&wanted.of).and_then(|request| state.reviewers.question(*request))
        else {
            return unmet.0.push(format!("expected an open review of {}, but there is none", wanted.of));
        };
        let review = &question.review;
        unmet.equal("the reviewer", wanted.by.map(|by| by.to_string()).as_ref(), &question.by.to_string());
        unmet.text("the prompt's id", wanted.id.as_ref(), || review.prompt_id());
        unmet.text("the prompt's reason", wanted.reason.as_ref(), || review.reason().unwrap_or_default());
        unmet.text("the tool", wanted.tool.as_ref(), || review.tool().to_owned());
        unmet.text("the hook's input", wanted.hook_input.as_ref(), || review.hook_input());
        unmet.text("the hook's run id", wanted.hook_run_id.as_ref(), || review.hook_run_id());
        let scope = |answer: Option<&Answer>| answer.and_then(|answer| review.scope(answer)).unwrap_or_default();
        let always = review.offered().into_iter().find(|answer| With::of(answer) == With::AllowAlways);
        unmet.text("the scope of a session approval", wanted.session_scope.as_ref(), || {
            scope(Some(&Answer::ForSession))
        });
        unmet.text("the scope of a saved rule", wanted.always_scope.as_ref(), || scope(always.as_ref()));
        let offered: Vec<_> = review.offered().iter().map(With::of).collect();
        unmet.text("the choices", wanted.offered.as_ref().map(inline).as_ref(), || inline(&offered));
        let prefix = review
            .proposed()
            .into_iter()
            .find_map(|rule| if let Amendment::Prefix(tokens) = rule { Some(tokens) } else { None });
        unmet.equal("the proposed prefix", wanted.proposed.as_ref(), &prefix.unwrap_or_default());
    }

    fn expect_of_calls(&self, expect: &Expect, unmet: &mut Unmet) {
        let facts_of = |name: &Name| self.call_named.get(name).map(|number| &self.ledger.calls[*number]);
        let mut each = |list: &Option<Names>, wanted: &str, holds: fn(&CallFacts) -> bool| {
            for name in names(list).iter().filter(|name| !facts_of(name).is_some_and(holds)) {
                let found = facts_of(name).map_or("was never made".to_owned(), describe_call);
                unmet.0.push(format!("expected call {name} to {wanted}, but it {found}"));
            }
        };
        each(&expect.running, "be running", |facts| !facts.cancelled && facts.result.is_none());
        each(&expect.cancelled, "be cancelled", |facts| facts.cancelled);
        each(&expect.succeeded, "have succeeded", |facts| facts.result == Some(None));
        each(&expect.rejected, "be rejected", |facts| matches!(facts.result, Some(Some(_))));
        for name in names(&expect.rejected) {
            if let Some(text) = facts_of(name).and_then(|facts| facts.result.as_ref()?.as_ref()) {
                unmet.text(&format!("the rejection of call {name}"), expect.text.as_ref(), || text.clone());
            }
        }
    }

    fn expect_of_sessions(&self, expect: &Expect, unmet: &mut Unmet) {
        let phase = |name: Option<&Name>| self.session_meant(name).map(|session| &self.sessions[session].phase);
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
            let handle = self.session_meant(None).and_then(|session| self.handle(session));
            let active = handle.is_some_and(|handle| handle.register_call(Default::default()).is_ok());
            let found = if active { TurnState::Active } else { TurnState::Ended };
            unmet.equal("the turn", Some(&wanted.to_string()), &found.to_string());
        }
    }

    fn expect_of_files(&self, expect: &Expect, unmet: &mut Unmet) {
        if expect.file.is_none() && !expect.no_file {
            return;
        }
        let disk = &self.world.lock().disk;
        let path = disk.locate(expect.path.as_deref());
        match disk.content(&path) {
            Ok(_) if expect.no_file => unmet.0.push(format!("expected no file at {path}, but there is one")),
            Ok(content) => {
                unmet.equal(&path, expect.file.as_ref(), &String::from_utf8_lossy(&content.bytes).into_owned())
            }
            Err(error) if expect.file.is_some() => unmet.0.push(format!("expected a file at {path}, but: {error}")),
            Err(_) => {}
        }
    }
}

pub(super) fn describe_request(facts: &RequestFacts) -> String {
    let role = match facts.role {
        Some(Role::Owner(_)) => " (as an owner)",
        Some(Role::Waiter(_)) => " (as a waiter)",
        None => "",
    };
    match &facts.end {
        Some(End::Got(got)) => format!("was {got}{role}"),
        Some(End::Abandoned { .. }) => format!("was dropped{role}"),
        Some(End::Crashed) => format!("died with its session{role}"),
        None => format!("is pending{role}"),
    }
}

fn describe_call(facts: &CallFacts) -> String {
    match (&facts.result, facts.cancelled) {
        (Some(Some(text)), _) => format!("was rejected: {text}"),
        (Some(None), _) => "succeeded".to_owned(),
        (None, true) => "is cancelled, and not finished".to_owned(),
        (None, false) => "is running".to_owned(),
    }
}
