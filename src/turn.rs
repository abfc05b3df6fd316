//! Turns: the settings that hold while the agent works on one instruction.

use serde::{Deserialize, Serialize};

use crate::EnvironmentId;
use crate::permissions::{ApprovalPolicy, Profile};
use crate::sync::{Arc, Mutex};
use crate::wait::Cancel;

/// The settings of a turn. The default asks the user on request, in one environment, `local`, with a proxied profile.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct TurnConfig {
    /// When to ask.
    pub approval_policy: ApprovalPolicy,
    /// Whom to ask, if no hook decides.
    pub routing: Routing,
    /// The environments and their permission profiles. The first is the primary one.
    pub environments: Vec<(EnvironmentId, Profile)>,
    /// If false, allow rules for commands are ignored and none is proposed.
    pub model_honours_prefix_rules: bool,
}

impl Default for TurnConfig {
    fn default() -> Self {
        Self {
            approval_policy: ApprovalPolicy::default(),
            routing: Routing::default(),
            environments: vec![Default::default()],
            model_honours_prefix_rules: true,
        }
    }
}

/// Who reviews what no hook has decided.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Routing {
    /// The user.
    #[default]
    User,
    /// Guardian, if the approval policy is on-request or granular. Otherwise the user.
    AutoReview,
    /// Guardian, which also reviews the commands that would need no approval.
    StrictAutoReview,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TurnId(u64);

pub(crate) struct Turn {
    pub(crate) id: TurnId,
    pub(crate) config: TurnConfig,
    pub(crate) interrupted: Cancel,
}

impl Turn {
    pub(crate) fn primary_environment(&self) -> Option<&EnvironmentId> {
        self.config.environments.first().map(|(id, _)| id)
    }

    pub(crate) fn profile(&self, environment: &EnvironmentId) -> Option<Profile> {
        self.config.environments.iter().find(|(id, _)| id == environment).map(|(_, profile)| *profile)
    }

    pub(crate) fn uses_guardian(&self) -> bool {
        match self.config.routing {
            Routing::User => false,
            Routing::AutoReview => {
                matches!(self.config.approval_policy, ApprovalPolicy::OnRequest | ApprovalPolicy::Granular(_))
            }
            Routing::StrictAutoReview => true,
        }
    }
}

/// A session's turns: at most one is active.
pub(crate) struct Turns {
    state: Mutex<(Option<Arc<Turn>>, TurnId)>,
    closed: Cancel,
}

impl Turns {
    pub(crate) fn new() -> Self {
        Self { state: Mutex::new((None, TurnId(0))), closed: Cancel::new() }
    }

    pub(crate) fn active(&self) -> Option<Arc<Turn>> {
        self.state.lock().0.clone().filter(|turn| !turn.interrupted.is_raised() && !self.is_closed())
    }

    pub(crate) fn begin(&self, config: TurnConfig) {
        let (active, latest) = &mut *self.state.lock();
        latest.0 += 1;
        *active = Some(Arc::new(Turn { id: *latest, config, interrupted: Cancel::new() }));
    }

    pub(crate) fn end(&self) -> Option<Arc<Turn>> {
        self.state.lock().0.take()
    }

    /// Raised when there will be no more turns.
    pub(crate) fn closed(&self) -> &Cancel {
        &self.closed
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed.is_raised()
    }
}
