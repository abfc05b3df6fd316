//! The steps for commands and patches. Nothing is ever executed: a command "runs" when the engine permits it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_lite::future::block_on;
use permitsim_engine::Session;
use permitsim_engine::command::{CommandRequest, PatchRequest, Permit, Retry};
use permitsim_engine::permissions::SandboxPermissions;
use permitsim_engine::rules::Policy;

use super::Run;
use super::tasks::{Body, Done};
use crate::scenario::{Command, EnvironmentPolicy, Name, Patch, spelling};
use crate::simulator::history::{CommandWish, Got, Observation, OwnPolicy, RequestNo, Rule, SessionNo, Wish};

fn directory(cwd: Option<&PathBuf>) -> PathBuf {
    cwd.map_or_else(|| "/project".into(), |cwd| Path::new("/project").join(cwd))
}

fn permitted(permit: Permit) -> Done {
    Done::Permitted(Box::new(permit))
}

impl Run<'_> {
    pub(super) fn command(&mut self, session: SessionNo, handle: Session, step: &Command) {
        let argv = match &step.run {
            Some(script) => vec![self.script.shell().to_owned(), "-lc".to_owned(), script.clone()],
            None => step.argv.clone().unwrap_or_default(),
        };
        let shape = spelling::shape(&argv);
        let mut request = CommandRequest::new(argv, directory(step.cwd.as_ref()));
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
        let wish = CommandWish {
            request: request.clone(),
            environment: environment.clone(),
            shape,
            spells: step.spells.clone(),
        };
        let body = Body::of(async move {
            let verdict = handle.approve_command(request, environment).await;
            verdict.map_or_else(|rejection| Done::Got(Got::Rejected(rejection.to_string())), permitted)
        });
        self.make_request(&step.id, session, Wish::Command { command: Arc::new(wish), retry_of: None }, body);
    }

    /// The commands that were let into the sandbox, and that it has not stopped.
    pub(crate) fn sandboxed_commands(&self) -> impl Iterator<Item = RequestNo> + Clone {
        self.permits.iter().filter(|(_, permit)| permit.is_sandboxed()).map(|(request, _)| *request)
    }

    pub(super) fn sandbox_denial(&mut self, id: &Name, of: RequestNo) {
        let permit = self.permits.remove(&of).expect("only a command that is running is denied");
        let first = &self.ledger.requests[of];
        let Wish::Command { command, .. } = &first.wish else { unreachable!("only commands get permits") };
        let (session, wish) = (first.session, Wish::Command { command: command.clone(), retry_of: Some(of) });
        let handle = self.handle(session).expect("its session is up").clone();
        let body = Body::of(async move {
            match handle.retry_after_denial(*permit).await {
                Retry::Run(permit) => permitted(permit),
                Retry::Report => Done::Got(Got::NotRetried),
                Retry::Rejected(rejection) => Done::Got(Got::Rejected(rejection.to_string())),
            }
        });
        self.make_request(id, session, wish, body);
    }

    pub(super) fn patch(&mut self, session: SessionNo, handle: Session, step: &Patch) {
        let mut patch = PatchRequest::new(&step.paths, directory(step.cwd.as_ref()));
        (patch.reason, patch.preapproved) = (step.reason.clone(), step.preapproved);
        let environment = step.environment.clone();
        let wish = Wish::Patch { patch: Arc::new(patch.clone()), environment: environment.clone() };
        let body = Body::of(async move {
            let verdict = handle.approve_patch(patch, environment).await;
            Done::Got(verdict.map_or_else(|rejection| Got::Rejected(rejection.to_string()), |()| Got::Applied))
        });
        self.make_request(&step.id, session, wish, body);
    }

    pub(super) fn set_policy(
        &mut self,
        session: SessionNo,
        handle: &Session,
        step: &EnvironmentPolicy,
    ) -> Result<(), String> {
        let evaluate = |text| Policy::new(vec![block_on(self.evaluator.evaluate(Path::new("rules"), text))?]);
        let policy = step.rules.as_deref().map(evaluate).transpose().map_err(|error| error.to_string())?;
        let own = policy.as_ref().map(|policy| {
            let described =
                policy.prefix_rules().map(|rule| (Rule::from(rule), rule.justification().map(str::to_owned)));
            let mut rules: Vec<_> = described.collect();
            rules.sort();
            OwnPolicy(rules.into())
        });
        let environment = step.environment.clone().unwrap_or_default();
        handle.set_environment_policy(environment.clone(), policy);
        self.observe(Observation::PolicySet { session, environment, policy: own });
        Ok(())
    }
}
