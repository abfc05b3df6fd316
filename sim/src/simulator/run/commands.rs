//! Commands and patches. Nothing is ever executed: a command "runs" when the engine permits it.

use std::collections::BTreeMap;
use std::sync::Arc;

use permitsim_checker::history::RequestNo;
use permitsim_engine::command::{CommandRequest, PatchRequest, Permit, Retry};
use permitsim_engine::permissions::SandboxPermissions;
use permitsim_engine::{Rejection, Session};

use super::tasks::{TaskResult, Work};
use crate::scenario::{Command, Patch, Script};
use crate::simulator::events;

/// The permits of the commands that are running.
#[derive(Default)]
pub(super) struct Commands(BTreeMap<RequestNo, Box<Permit>>);

impl Commands {
    pub(super) fn keep(&mut self, request: RequestNo, permit: Box<Permit>) {
        self.0.insert(request, permit);
    }

    pub(super) fn is_sandboxed(&self, request: RequestNo) -> bool {
        self.0.get(&request).is_some_and(|permit| permit.is_sandboxed())
    }

    pub(super) fn sandboxed(&self) -> impl Iterator<Item = RequestNo> + Clone {
        self.0.iter().filter(|(_, permit)| permit.is_sandboxed()).map(|(request, _)| *request)
    }

    /// The sandbox has stopped this command.
    pub(super) fn retry(&mut self, request: RequestNo, handle: Session) -> Work {
        let permit = self.0.remove(&request).expect("only a command that is running is denied");
        Work::of(async move {
            match handle.retry_after_denial(*permit).await {
                Retry::Run(permit) => permitted(permit),
                Retry::Report => TaskResult::Verdict(events::not_retried()),
                Retry::Rejected(rejection) => rejected(rejection),
            }
        })
    }
}

pub(super) fn approve_command(step: &Command, script: &Script, handle: Session) -> Work {
    let mut request = CommandRequest::new(step.argv(script), step.directory());
    request.tty = step.tty;
    request.sandbox_permissions = match (step.escalated, &step.additional_permissions) {
        (true, _) => SandboxPermissions::RequireEscalated,
        (false, Some(_)) => SandboxPermissions::WithAdditionalPermissions,
        (false, None) => SandboxPermissions::UseDefault,
    };
    request.additional_permissions.clone_from(&step.additional_permissions);
    request.requested_prefix.clone_from(&step.prefix_rule);
    request.justification.clone_from(&step.justification);
    let (request, environment) = (Arc::new(request), step.environment.clone());
    Work::of(async move { handle.approve_command(request, environment).await.map_or_else(rejected, permitted) })
}

pub(super) fn approve_patch(step: &Patch, handle: Session) -> Work {
    let (mut patch, environment) = (PatchRequest::new(&step.paths, step.directory()), step.environment.clone());
    (patch.reason, patch.preapproved) = (step.reason.clone(), step.preapproved);
    let applied = |()| TaskResult::Verdict(events::permitted(None));
    Work::of(async move { handle.approve_patch(patch, environment).await.map_or_else(rejected, applied) })
}

fn permitted(permit: Permit) -> TaskResult {
    TaskResult::Permitted(Box::new(permit))
}

fn rejected(rejection: Rejection) -> TaskResult {
    TaskResult::Verdict(events::rejected(&rejection))
}
