//! A command or patch in a running session: assessed, reviewed if need be, and remembered if the user says so.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::cache::{Cache, Key};
use super::{AfterDenial, Assessment, CommandRequest, Context, Requirement, assess};
use crate::permissions::Profile;
use crate::review::{CommandReview, Panel, REJECTED_BY_USER, Review, Ruling, Subject};
use crate::rules::{Action, Fingerprint, Policy};
use crate::session::Shared;
use crate::sync::{Arc, Mutex};
use crate::turn::Turn;
use crate::wait::Cancel;
use crate::{EnvironmentId, Rejection, Routing};

/// A patch that the caller has found to need approval.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct PatchRequest {
    /// Every file that it touches, the destinations of moves included.
    pub paths: Vec<PathBuf>,
    /// The absolute directory that relative paths start from.
    pub cwd: PathBuf,
    /// Why it is asked about, if there is a special reason. The session cache is then neither read nor filled.
    pub reason: Option<String>,
    /// The permissions that it needs have been granted. Without a `reason`, it is then approved outright.
    pub preapproved: bool,
}

impl PatchRequest {
    /// A patch with no special reason and no permissions granted.
    pub fn new(paths: impl IntoIterator<Item = impl Into<PathBuf>>, cwd: impl Into<PathBuf>) -> Self {
        Self { paths: paths.into_iter().map(Into::into).collect(), cwd: cwd.into(), reason: None, preapproved: false }
    }
}

/// Leave to run a command once.
#[derive(Debug)]
#[must_use]
pub struct Permit {
    request: Arc<CommandRequest>,
    environment: EnvironmentId,
    sandboxed: bool,
    approved: Option<Authority>,
}

impl Permit {
    /// Whether the command must run in the agent's sandbox.
    pub fn is_sandboxed(&self) -> bool {
        self.sandboxed
    }
}

/// What follows a sandbox denial.
#[derive(Debug)]
#[must_use]
pub enum Retry {
    /// Run the command again, outside the sandbox.
    Run(Permit),
    /// Report the failure to the model as it is.
    Report,
    /// Tell the model this instead.
    Rejected(Rejection),
}

/// Who may approve.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Authority {
    Anyone,
    /// A `prompt-user` rule applies: no hook, Guardian, cache or amendment will do.
    Person,
}

/// All that a session knows about commands.
#[derive(Default)]
pub(crate) struct Commands {
    cache: Cache,
    policies: Mutex<BTreeMap<EnvironmentId, (Policy, Fingerprint)>>,
}

impl Commands {
    pub(crate) fn set_policy(&self, environment: EnvironmentId, policy: Option<Policy>) {
        let known = policy.map(|policy| (policy.fingerprint(), policy));
        match known {
            Some((fingerprint, policy)) => self.policies.lock().insert(environment, (policy, fingerprint)),
            None => self.policies.lock().remove(&environment),
        };
    }
}

/// A request, placed in its turn and environment.
pub(crate) struct PlacedRequest<'a> {
    session: &'a Arc<Shared>,
    turn: Arc<Turn>,
    environment: EnvironmentId,
    profile: Profile,
}

impl<'a> PlacedRequest<'a> {
    pub(crate) fn open(session: &'a Arc<Shared>, environment: Option<EnvironmentId>) -> Result<Self, Rejection> {
        let turn = session.turns.active().ok_or_else(|| Rejection::new("no turn is active"))?;
        let environment = environment.or_else(|| turn.primary_environment().cloned()).unwrap_or_default();
        let unknown = || Rejection::new(format!("this turn has no environment named {environment}"));
        let profile = turn.profile(&environment).ok_or_else(unknown)?;
        Ok(Self { session, turn, environment, profile })
    }

    pub(crate) async fn command(self, request: Arc<CommandRequest>) -> Result<Permit, Rejection> {
        let (assessment, policy) = self.assess(&request);
        let sandboxed = assessment.sandboxed;
        let approved = match &assessment.requirement {
            Requirement::Forbidden { reason } => return Err(Rejection::new(reason.clone())),
            Requirement::Skip { .. } if self.turn.config.routing != Routing::StrictAutoReview => None,
            Requirement::Skip { .. } => Some(self.review_command(&request, assessment, policy, None, false).await?),
            Requirement::NeedsApproval { reason, .. } => {
                let reason = reason.clone();
                Some(self.review_command(&request, assessment, policy, reason, true).await?)
            }
        };
        Ok(Permit { request, environment: self.environment, sandboxed, approved })
    }

    pub(crate) async fn retry(session: &'a Arc<Shared>, permit: Permit) -> Retry {
        let Ok(placed) = Self::open(session, Some(permit.environment.clone())) else { return Retry::Report };
        // Assessed afresh: the environment's policy may have changed while the first attempt ran.
        let (assessment, policy) = placed.assess(&permit.request);
        let approved = permit.approved >= Some(authority(&assessment));
        let result = match (
            &assessment.requirement,
            AfterDenial::decide(placed.turn.config.approval_policy, placed.profile, approved),
        ) {
            (_, next) if next == AfterDenial::Report || !permit.sandboxed => return Retry::Report,
            (Requirement::Forbidden { reason }, _) => Err(Rejection::new(reason.clone())),
            (_, AfterDenial::Retry) => Ok(()),
            _ => {
                let reason = Some(AfterDenial::REASON.to_owned());
                placed.review_command(&permit.request, assessment, policy, reason, true).await.map(drop)
            }
        };
        result.map_or_else(Retry::Rejected, |()| Retry::Run(Permit { sandboxed: false, ..permit }))
    }

    pub(crate) async fn patch(self, patch: PatchRequest) -> Result<(), Rejection> {
        if patch.preapproved && patch.reason.is_none() {
            return Ok(());
        }
        let cached = patch.paths.iter().filter(|_| patch.reason.is_none());
        let keys = cached.map(|path| Key::of_file(&patch.cwd, path, self.environment.clone())).collect();
        let refusal = |Rejection { text, .. }| {
            Rejection::new(if text == REJECTED_BY_USER { format!("patch {text}") } else { text })
        };
        self.review(Subject::Patch(Arc::new(patch)), keys, Authority::Anyone).await.map_err(refusal)
    }

    fn assess(&self, request: &CommandRequest) -> (Assessment, Option<Fingerprint>) {
        let Shared { config, store, commands, .. } = &**self.session;
        let rules = store.policy();
        let own = commands.policies.lock().get(&self.environment).cloned();
        let overlaid = own.as_ref().map(|(policy, _)| rules.overlay(policy));
        let mut context = Context::new(overlaid.as_ref().unwrap_or(&rules));
        context.semantics = config.semantics;
        context.approval_policy = self.turn.config.approval_policy;
        context.profile = self.profile;
        context.shell = config.shell.as_deref();
        context.disk_ignores_case = config.disk_ignores_case;
        context.home = config.user_home.as_deref();
        context.honours_prefix_rules = self.turn.config.model_honours_prefix_rules;
        (assess(request, &context), own.map(|(_, fingerprint)| fingerprint))
    }

    async fn review_command(
        &self,
        request: &Arc<CommandRequest>,
        assessment: Assessment,
        policy: Option<Fingerprint>,
        reason: Option<String>,
        may_propose: bool,
    ) -> Result<Authority, Rejection> {
        let authority = authority(&assessment);
        let review = CommandReview {
            request: request.clone(),
            environment: self.environment.clone(),
            reason: reason.or_else(|| request.justification.clone()),
            prefix: assessment.requirement.amendment().filter(|_| may_propose).map(<[String]>::to_vec),
            human_only: authority == Authority::Person,
        };
        let key = Key::of_command(request, assessment.canonical, self.environment.clone(), policy.clone());
        self.review(Subject::Command(Arc::new(review)), vec![key], authority).await?;
        // A review has no time limit, and the environment may have been given another policy since it began.
        let current =
            self.session.commands.policies.lock().get(&self.environment).map(|(_, fingerprint)| fingerprint.clone());
        match (current != policy).then(|| self.assess(request).0.requirement) {
            Some(Requirement::Forbidden { reason }) => Err(Rejection::new(reason)),
            _ => Ok(authority),
        }
    }

    async fn review(&self, subject: Subject, keys: Vec<Key>, authority: Authority) -> Result<(), Rejection> {
        let (session, cache) = (self.session, &self.session.commands.cache);
        let review = Review::new(session.next_request(), session.ports.ids.fresh(), subject, None);
        let panel = Panel { session, turn: &self.turn, review: &review, cancel: None };
        let automatic = match authority {
            Authority::Anyone => panel.ask_automatically().await,
            Authority::Person => panel.ask_hooks().await.filter(|ruling| !matches!(ruling, Ruling::Once)),
        };
        // Hooks and Guardian neither read nor fill the cache.
        let (ruling, is_cacheable) = match automatic {
            Some(ruling) => (ruling, false),
            None if authority == Authority::Anyone && cache.covers(&keys) => return Ok(()),
            None => (panel.ask_user().await, authority == Authority::Anyone),
        };
        match ruling {
            Ruling::ForSession if is_cacheable => cache.approve(keys),
            Ruling::SavePrefix(prefix) if authority == Authority::Anyone => save(session, &review, prefix).await,
            Ruling::Once | Ruling::ForSession | Ruling::SavePrefix(_) | Ruling::SaveHost(_, Action::Allow) => {}
            Ruling::SaveHost(_, Action::Deny) | Ruling::Cancelled => {
                return Err(Rejection::new(REJECTED_BY_USER));
            }
            Ruling::Refused(rejection) => return Err(Rejection::new(rejection)),
        }
        Ok(())
    }
}

fn authority(assessment: &Assessment) -> Authority {
    match assessment.requirement {
        Requirement::NeedsApproval { human_only: true, .. } => Authority::Person,
        _ => Authority::Anyone,
    }
}

/// The commit is a task of the session, and runs to its end even if this is dropped.
async fn save(session: &Arc<Shared>, review: &Review, prefix: Vec<String>) {
    struct RaiseOnDrop(Cancel);

    impl Drop for RaiseOnDrop {
        fn drop(&mut self) {
            self.0.raise();
        }
    }

    let ended = Cancel::new();
    let (owner, request, guard) = (session.clone(), review.request(), RaiseOnDrop(ended.clone()));
    let commit = async move {
        owner.save_prefix(request, prefix).await;
        drop(guard);
    };
    session.ports.spawn.spawn("commit", Box::pin(commit));
    ended.raised().await;
}
