//! Tool calls that may use the network, and which of them a request belongs to.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use super::outcome::Outcome;
use crate::permissions::Profile;
use crate::ports::{self, Clock};
use crate::sync::{Arc, Mutex};
use crate::turn::{Turn, TurnId};
use crate::{EnvironmentId, Rejection};

/// How long a process's exit waits for a denial that is still on its way.
const LATE_DENIAL: Duration = Duration::from_millis(100);
/// 900 tokens, at four bytes each.
const REJECTION_BYTES: usize = 3600;

/// The execution id that a call's proxy stamps on its requests. Never hand it to the call's process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId(pub(crate) u128);

/// What a tool is about to do.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CallSpec {
    /// The tool's name, for reviewers.
    pub tool: String,
    /// The command that it runs, for reviewers.
    pub command: String,
    /// Where it runs. By default, the turn's primary environment.
    pub environment: Option<EnvironmentId>,
    /// The permission profile at launch. By default, the turn's for that environment.
    pub profile: Option<Profile>,
}

/// A registered call. Clone it to finish it from several places; dropping the last clone unregisters it.
#[derive(Clone)]
pub struct Call(Arc<Registration>);

struct Registration {
    state: Arc<CallState>,
    calls: Calls,
    clock: Arc<dyn Clock>,
}

pub(crate) struct CallState {
    pub(crate) id: CallId,
    pub(crate) tool: String,
    pub(crate) command: String,
    pub(super) turn: TurnId,
    pub(super) environment: EnvironmentId,
    pub(super) profile: Option<Profile>,
    pub(super) outcome: Outcome,
}

impl Call {
    /// The id to stamp on this call's requests.
    pub fn id(&self) -> CallId {
        self.0.state.id
    }

    /// Cancels the call from outside. Its open reviews end in a refusal.
    pub fn cancel(&self) {
        self.0.state.outcome.cancel().raise();
    }

    /// Resolves when the call is cancelled: its process should then be stopped, and the call finished.
    pub fn cancelled(&self) -> impl Future<Output = ()> + Send + use<> {
        self.0.state.outcome.cancel().raised()
    }

    /// Finishes the call now. A rejection replaces whatever the tool itself reported. All clones get one result.
    pub fn finish(&self) -> Result<(), Rejection> {
        let result = self.0.state.outcome.finish();
        self.0.calls.unregister(self.id());
        result.map_err(|mut rejection| {
            rejection.text = cut_in_the_middle(rejection.text);
            rejection
        })
    }

    /// Finishes the call of a process that has exited, after waiting up to 100 ms for a late denial.
    pub async fn finish_after_exit(&self) -> Result<(), Rejection> {
        let clock = &*self.0.clock;
        ports::before(clock, clock.now() + LATE_DENIAL, self.cancelled()).await;
        self.finish()
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Call").field(&self.id()).finish()
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.calls.unregister(self.state.id);
    }
}

fn cut_in_the_middle(text: String) -> String {
    if text.len() <= REJECTION_BYTES {
        return text;
    }
    let head = text.floor_char_boundary(REJECTION_BYTES / 2);
    let tail = text.ceil_char_boundary(text.len() - REJECTION_BYTES / 2);
    format!("{}…{} tokens truncated…{}", &text[..head], (tail - head).div_ceil(4), &text[tail..])
}

/// Whose request it is. Decided once, on arrival: a call that starts later is never blamed for it.
pub(super) struct Attribution {
    pub(super) call: Option<Arc<CallState>>,
    pub(super) environment: EnvironmentId,
}

/// A session's active calls.
#[derive(Clone)]
pub(crate) struct Calls(Arc<Mutex<BTreeMap<CallId, Arc<CallState>>>>);

impl Calls {
    pub(super) fn new() -> Self {
        Self(Arc::new(Mutex::new(BTreeMap::new())))
    }

    pub(crate) fn register(&self, id: CallId, spec: CallSpec, turn: &Turn, clock: Arc<dyn Clock>) -> Option<Call> {
        let environment = spec.environment.or_else(|| turn.primary_environment().cloned())?;
        let state = Arc::new(CallState {
            id,
            tool: spec.tool,
            command: spec.command,
            turn: turn.id,
            profile: spec.profile.or_else(|| turn.profile(&environment)),
            environment,
            outcome: Outcome::new(),
        });
        self.0.lock().insert(id, state.clone());
        Some(Call(Arc::new(Registration { state, calls: self.clone(), clock })))
    }

    fn unregister(&self, id: CallId) {
        self.0.lock().remove(&id);
    }

    pub(super) fn len(&self) -> usize {
        self.0.lock().len()
    }

    /// `None` if the stamps contradict each other, name no active call, or leave a choice.
    pub(super) fn attribute(
        &self,
        stamped_call: Option<CallId>,
        stamped_environment: Option<&EnvironmentId>,
        turn: Option<&Turn>,
    ) -> Option<Attribution> {
        let active = self.0.lock();
        let only = active.values().next().filter(|_| active.len() == 1);
        let fits = |call: &&Arc<CallState>| stamped_environment.is_none_or(|id| *id == call.environment);
        let of =
            |call: &Arc<CallState>| Attribution { call: Some(call.clone()), environment: call.environment.clone() };
        let ownerless = |environment: &EnvironmentId| Attribution { call: None, environment: environment.clone() };
        match (stamped_call, stamped_environment) {
            (Some(id), _) => active.get(&id).filter(fits).map(of),
            (None, Some(environment)) => Some(only.filter(fits).map_or_else(|| ownerless(environment), of)),
            (None, None) if active.is_empty() => turn?.primary_environment().map(ownerless),
            (None, None) => only.map(of),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::cut_in_the_middle;

    #[test]
    fn a_long_rejection_keeps_both_ends() {
        assert_eq!(cut_in_the_middle("x".repeat(3600)).len(), 3600);
        let cut = cut_in_the_middle(format!("a{}z", "é".repeat(3000)));
        assert_eq!(cut, format!("a{0}…601 tokens truncated…{0}z", "é".repeat(899)));
    }
}
