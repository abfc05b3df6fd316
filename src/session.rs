//! A session: one agent's rules, grants, calls and open approvals.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crate::command::{CommandRequest, Commands, PatchRequest, Permit, PlacedRequest, Retry};
use crate::event::Event;
use crate::network::{self, Admission, Call, CallId, CallSpec, Host, Network, NetworkConfig, NetworkRequest};
use crate::permissions::Profile;
use crate::ports::Ports;
use crate::rules::{Amendment, CommitOutcome, LoadError, Policy, RuleSources, RuleStore, SaveError};
use crate::semantics::Semantics;
use crate::sync::Arc;
use crate::turn::{TurnConfig, Turns};
use crate::{EnvironmentId, Rejection, RequestId};

/// What a session starts with.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SessionConfig {
    /// Where rules come from, and where new ones are saved.
    pub rules: RuleSources,
    /// The domain lists and the proxy's settings.
    pub network: NetworkConfig,
    /// Strict, unless the session is to behave as Codex does.
    pub semantics: Semantics,
    /// How long a commit waits for the lock on the rules file before it fails.
    pub lock_deadline: Duration,
    /// The path of the user's shell. A wrapper that is neither this nor directly in `/bin` or `/usr/bin` is itself judged.
    pub shell: Option<String>,
    /// What `~` means in a program's path.
    pub user_home: Option<PathBuf>,
    /// Whether `GIT` starts `git`. By default that is so on macOS.
    pub disk_ignores_case: bool,
}

impl SessionConfig {
    /// The defaults, with rules in `home/rules/`. `home` must exist before a rule can be saved.
    pub fn new(home: impl Into<PathBuf>) -> Self {
        Self {
            rules: RuleSources::new(home),
            network: NetworkConfig::default(),
            semantics: Semantics::STRICT,
            lock_deadline: crate::rules::LOCK_DEADLINE,
            shell: None,
            user_home: None,
            disk_ignores_case: cfg!(target_os = "macos"),
        }
    }
}

/// Why a session did not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// A rule file cannot be read or does not parse.
    #[error("failed to load rules: {0}")]
    Rules(LoadError),
    /// A deny list holds a pattern that matches every host.
    #[error("the deny list may not hold `{0}`; leave the allow list empty instead")]
    GlobalDeny(String),
}

/// A call needs an active turn, and an environment to run in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("no turn with an environment is active; begin one first")]
#[non_exhaustive]
pub struct NoTurn;

/// What a session still has in hand. All zero once its requests have ended and its calls are finished.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Outstanding {
    /// Open network approvals.
    pub approvals: usize,
    /// Active calls.
    pub calls: usize,
    /// Holders of, and waiters for, the commit locks and the prompt queues.
    pub locks: usize,
}

/// Decides for one agent. Clones are handles to the same session.
#[derive(Clone)]
pub struct Session(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) config: Arc<SessionConfig>,
    pub(crate) ports: Ports,
    pub(crate) store: Arc<RuleStore>,
    pub(crate) turns: Turns,
    pub(crate) network: Network,
    pub(crate) commands: Commands,
    requests: AtomicU64,
}

impl Session {
    /// Loads the rules and starts, with no turn. Later changes to the files, by whomever, are not seen.
    pub async fn start(config: impl Into<Arc<SessionConfig>>, ports: Ports) -> Result<Self, StartError> {
        Self::start_with(None, config.into(), ports).await
    }

    /// Starts a child agent's session. If its rule sources are this session's, the two share their rules in memory.
    pub async fn start_child(&self, config: impl Into<Arc<SessionConfig>>, ports: Ports) -> Result<Self, StartError> {
        let config = config.into();
        let inherited = (config.rules == self.0.config.rules).then(|| self.0.store.clone());
        Self::start_with(inherited, config, ports).await
    }

    async fn start_with(
        inherited: Option<Arc<RuleStore>>,
        config: Arc<SessionConfig>,
        ports: Ports,
    ) -> Result<Self, StartError> {
        if let Some(pattern) = config.network.global_deny() {
            return Err(StartError::GlobalDeny(pattern.to_string()));
        }
        let store = match inherited {
            Some(store) => store,
            None => Arc::new(RuleStore::load(&config, &ports).await.map_err(StartError::Rules)?),
        };
        let network = Network::new(&config, &store.policy(), &ports);
        Ok(Self(Arc::new(Shared {
            config,
            ports,
            store,
            turns: Turns::new(),
            network,
            commands: Commands::default(),
            requests: AtomicU64::new(0),
        })))
    }

    /// The rules as they stand. The snapshot does not change.
    pub fn rules(&self) -> Arc<Policy> {
        self.0.store.policy()
    }

    /// The entries of the live allow list as it stands, sorted: those from configuration, rules and answers.
    ///
    /// Wildcards and the lists of environments are left out. An entry may cover only some protocols, and the deny list
    /// still comes first.
    pub fn allowed_hosts(&self) -> Vec<Host> {
        self.0.network.allowed_hosts()
    }

    /// Begins a turn, in place of any that is active.
    pub fn begin_turn(&self, config: TurnConfig) {
        self.0.turns.begin(config);
    }

    /// Ends the turn. Its open reviews stay open, since background processes may be waiting for them.
    pub fn end_turn(&self) {
        self.0.turns.end();
    }

    /// Ends the turn and withdraws its open reviews, which count as rejected by the user.
    pub fn interrupt_turn(&self) {
        if let Some(turn) = self.0.turns.end() {
            turn.interrupted.raise();
        }
    }

    /// Withdraws every open review, and approves nothing from now on. Commits that have begun run to their end.
    pub fn close(&self) {
        self.0.turns.closed().raise();
    }

    /// Registers a tool call, so that its network requests and their refusals can be attributed to it.
    pub fn register_call(&self, spec: CallSpec) -> Result<Call, NoTurn> {
        let Shared { ports, turns, network, .. } = &*self.0;
        let turn = turns.active().ok_or(NoTurn)?;
        network.calls.register(CallId(ports.ids.fresh()), spec, &turn, ports.clock.clone()).ok_or(NoTurn)
    }

    /// Decides whether a request may reach its host, asking if need be. There is no time limit on a review.
    pub fn admit(&self, request: NetworkRequest) -> Admission {
        network::admit(self.0.clone(), request)
    }

    /// Decides whether a command may run, and whether in the sandbox, asking if need be. With no `environment`, it runs
    /// in the turn's primary one.
    pub async fn approve_command(
        &self,
        command: impl Into<Arc<CommandRequest>>,
        environment: Option<EnvironmentId>,
    ) -> Result<Permit, Rejection> {
        PlacedRequest::open(&self.0, environment)?.command(command.into()).await
    }

    /// Decides what follows when the sandbox has stopped a permitted command.
    pub async fn retry_after_denial(&self, permit: Permit) -> Retry {
        PlacedRequest::retry(&self.0, permit).await
    }

    /// Has a patch reviewed, unless the user has approved all its files for the session.
    pub async fn approve_patch(
        &self,
        patch: PatchRequest,
        environment: Option<EnvironmentId>,
    ) -> Result<(), Rejection> {
        PlacedRequest::open(&self.0, environment)?.patch(patch).await
    }

    /// Gives an environment rules of its own, which are laid over the session's for its commands. Approvals for the
    /// session hold only while its prefix rules are the ones that they were given under.
    pub fn set_environment_policy(&self, environment: EnvironmentId, policy: Option<Policy>) {
        self.0.commands.set_policy(environment, policy);
    }

    /// Rebuilds the lists from configuration and the rules in memory, as a change of permission profile requires, and
    /// puts a stopped proxy back into service. Waits for a commit that is under way.
    pub async fn refresh(&self, profile: Profile) {
        Network::refresh(&self.0, profile).await;
    }

    /// Refuses every new network request until the next [`Session::refresh`].
    pub fn stop_proxy(&self) {
        self.0.network.stop_proxy();
    }

    /// Seeds this session with the host keys that `source` has approved, in place of any copied before. Its own
    /// approvals and denials stand. Denials are not copied, and later changes do not follow.
    pub fn copy_approvals_from(&self, source: &Self) {
        self.0.network.copy_approvals_from(&source.0.network);
    }

    /// What the session still has in hand.
    pub fn outstanding(&self) -> Outstanding {
        let mut outstanding = self.0.network.outstanding();
        outstanding.locks += self.0.store.updates_in_line();
        outstanding
    }
}

impl Shared {
    pub(crate) fn emit(&self, event: Event) {
        self.ports.events.emit(event);
    }

    pub(crate) fn next_request(&self) -> RequestId {
        RequestId(self.requests.fetch_add(1, Ordering::Relaxed))
    }

    /// Saves a rule and adds it to those in memory. Call it only from a task that runs to its end.
    pub(crate) async fn save(&self, request: RequestId, rule: Amendment) -> Result<(), SaveError> {
        let result = self.store.save(&rule, &self.config, &self.ports).await;
        let outcome = result.as_ref().map_or_else(SaveError::outcome, |()| CommitOutcome::Committed);
        self.emit(Event::CommitEnded { request, rule, outcome });
        result
    }

    /// The same for a prefix. A failure is only a warning: the answer itself approved the request once.
    pub(crate) async fn save_prefix(&self, request: RequestId, prefix: Vec<String>) {
        if let Err(error) = self.save(request, Amendment::Prefix(prefix)).await {
            self.emit(Event::Warning(format!("Failed to apply execpolicy amendment: {error}")));
        }
    }
}
