//! Expectations of requests, their reviews and their commits.

use permitsim_checker::history::{Response, Role, Why};
use permitsim_checker::internal::CommitStatus;
use permitsim_engine::review::Answer;
use permitsim_engine::rules::Amendment;

use super::{Expectations, Unmet};
use crate::scenario::{Expect, ExpectedReview, Name, Names, With, inline, names, word_for};
use crate::simulator::events::explain;
use crate::simulator::state::{RequestEnd, RequestState};

impl Expectations<'_> {
    fn request(&self, name: &Name) -> Option<&RequestState> {
        self.state.request_named(name).map(|number| &self.state.requests[number])
    }

    pub(super) fn of_requests(&self, expect: &Expect, unmet: &mut Unmet) {
        let without_clients = |list: &Option<Names>| {
            Some(Names(names(list).iter().filter(|name| self.state.client(name).is_none()).cloned().collect()))
        };
        let [allowed, denied, pending] = [&expect.allowed, &expect.denied, &expect.pending].map(without_clients);
        let mut each = |list: &Option<Names>, wanted: &str, holds: fn(&RequestState) -> bool| {
            for name in names(list).iter().filter(|name| !self.request(name).is_some_and(holds)) {
                let found = self.request(name).map_or("was never made".to_owned(), describe_request);
                unmet.0.push(format!("expected {name} to be {wanted}, but it {found}"));
            }
        };
        each(&allowed, "allowed", |request| request.verdict().is_some_and(|verdict| verdict.allowed));
        each(&denied, "denied", |request| request.verdict().is_some_and(|verdict| !verdict.allowed));
        each(&expect.sandboxed, "run in the sandbox", |request| {
            request.verdict().is_some_and(|verdict| verdict.sandboxed == Some(true))
        });
        each(&expect.unsandboxed, "run outside the sandbox", |request| {
            request.verdict().is_some_and(|verdict| verdict.sandboxed == Some(false))
        });
        each(&pending, "pending", |request| request.end.is_none());
        each(&expect.owner, "an owner", |request| request.role == Some(Role::Owner));
        each(&expect.waiter, "a waiter", |request| request.role == Some(Role::Waiter));
        each(&expect.queued, "queued", |request| request.queued);
        for name in names(&expect.denied) {
            let Some(verdict) = self.request(name).and_then(RequestState::verdict) else { continue };
            let [wanted, found] = [expect.reason.map(|it| it.to_string()), verdict.reason.map(|it| it.to_string())];
            unmet.equal(&format!("the reason for {name}"), wanted.as_ref(), &found.unwrap_or_default());
            if is_former_wording(expect, verdict) {
                continue;
            }
            let why = || if verdict.allowed { describe_verdict(verdict) } else { explain(verdict) };
            unmet.text(&format!("why {name} was denied"), expect.why.as_ref(), why);
        }
        if let Some(wanted) = &expect.open {
            let mut wanted: Vec<&str> = wanted.0.iter().map(|name| &*name.value).collect();
            // That many show the difference, and thousands in each of thousands of messages would show nothing more.
            let (open, most) = (
                self.world
                    .lock()
                    .reviewers
                    .open()
                    .map(|(request, _)| request)
                    .take(wanted.len() + 21)
                    .collect::<Vec<_>>(),
                wanted.len() + 20,
            );
            let has_more = open.len() > most;
            let mut open: Vec<&str> = open.iter().take(most).map(|open| &*self.state.names.requests[*open]).collect();
            wanted.sort_unstable();
            open.sort_unstable();
            open.extend(has_more.then_some("and more"));
            unmet.equal("the open reviews", Some(&wanted), &open);
        }
        if let Some(wanted) = &expect.commit {
            let found = match self.state.request_named(&wanted.of).map(|request| self.checker.commit_of(request)) {
                None | Some(CommitStatus::NeverBegun) => "never begun".to_owned(),
                Some(CommitStatus::UnderWay) => "under way".to_owned(),
                Some(CommitStatus::Ended(outcome)) => outcome.to_string(),
            };
            unmet.equal(&format!("the commit of {}", wanted.of), Some(&wanted.ended.to_string()), &found);
        }
    }

    pub(super) fn of_review(&self, wanted: &ExpectedReview, unmet: &mut Unmet) {
        let world = self.world.lock();
        let Some(question) = self.state.request_named(&wanted.of).and_then(|request| world.reviewers.question(request))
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
        let always = review.offered().into_iter().find(|answer| word_for(answer) == With::AllowAlways);
        unmet.text("the scope of a session approval", wanted.session_scope.as_ref(), || {
            scope(Some(&Answer::ForSession))
        });
        unmet.text("the scope of a saved rule", wanted.always_scope.as_ref(), || scope(always.as_ref()));
        let offered: Vec<_> = review.offered().iter().map(word_for).collect();
        unmet.text("the choices", wanted.offered.as_ref().map(inline).as_ref(), || inline(&offered));
        let prefix = review
            .proposed()
            .into_iter()
            .find_map(|rule| if let Amendment::Prefix(tokens) = rule { Some(tokens) } else { None });
        unmet.equal("the proposed prefix", wanted.proposed.as_ref(), &prefix.unwrap_or_default());
    }
}

fn describe_verdict(verdict: &Response) -> String {
    format!("{}: {}", if verdict.allowed { "allowed" } else { "denied" }, explain(verdict))
}

pub(super) fn describe_request(request: &RequestState) -> String {
    let role = match request.role {
        Some(Role::Owner) => " (as an owner)",
        Some(Role::Waiter) => " (as a waiter)",
        None => "",
    };
    match &request.end {
        Some(RequestEnd::Verdict(verdict)) => format!("was {}{role}", describe_verdict(verdict)),
        Some(RequestEnd::Dropped) => format!("was dropped{role}"),
        Some(RequestEnd::Crashed) => format!("died with its session{role}"),
        None => format!("is pending{role}"),
    }
}

/// Whether `why` fits what earlier releases said of this refusal. Stored scenarios may expect that.
fn is_former_wording(expect: &Expect, verdict: &Response) -> bool {
    verdict.why == Some(Why::UnmanagedProfile) && {
        let mut unmet = Unmet(Vec::new());
        unmet.text("why", expect.why.as_ref(), || "the permission profile is not a managed one".to_owned());
        unmet.0.is_empty()
    }
}
