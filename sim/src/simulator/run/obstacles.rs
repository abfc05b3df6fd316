//! Whether a step can be taken now.

use permitsim_checker::history::SessionNo;

use super::Run;
use crate::scenario::Step;

pub(super) const NO_SESSION: &str = "its session is not running";

impl Run<'_> {
    /// What keeps a step from being taken now.
    pub(crate) fn obstacle(&self, step: &Step) -> Option<&'static str> {
        let (state, sessions) = (self.state(), &self.sessions);
        if let Some(obstacle) = self.turmoil.as_ref().and_then(|it| it.obstacle(step, self.session_of(step), state)) {
            return obstacle;
        }
        let call = step.call().map(|name| state.call_named(name));
        let request = step.request().map(|name| state.request_named(name));
        if call == Some(None) || request == Some(None) {
            return Some("what it names has not begun");
        }
        let (call, request) = (call.flatten(), request.flatten());
        let unless = |fine: bool, obstacle| (!fine).then_some(obstacle);
        match step {
            Step::Start(start) => {
                let process_of = |name| sessions.meant(Some(name)).map(|session| sessions.get(session).process);
                let name = start.name();
                let parent = start.parent.as_ref()?;
                unless(sessions.is_up(Some(parent)), "its parent is not running").or(unless(
                    process_of(parent) != process_of(&name),
                    "it would replace a session of its parent's own process",
                ))
            }
            Step::Restart(step) => unless(sessions.meant(step.session.as_ref()).is_some(), NO_SESSION),
            Step::Crash(step) => {
                let victim = sessions.meant(Some(step.session.as_ref()?));
                unless(victim.is_some_and(|victim| sessions.is_alive(victim)), NO_SESSION)
            }
            Step::Copy(copy) => unless(sessions.is_up(Some(&copy.from)) && sessions.is_up(Some(&copy.to)), NO_SESSION),
            Step::Finish(_) | Step::Cancel(_) | Step::Discard(_) => {
                unless(self.calls.handle(call?).is_some(), "the call was discarded, or its session has crashed")
            }
            Step::Drop(_) | Step::Disconnect(_) | Step::Withdraw(_) => {
                unless(state.requests[request?].end.is_none(), "the request has ended")
            }
            Step::SandboxDenial(_) => {
                unless(self.commands.is_sandboxed(request?), "that is no command running in the sandbox")
                    .or(unless(sessions.handle(state.requests[request?].session).is_some(), NO_SESSION))
            }
            Step::Answer(reply) => self.reviews().delivery(request?, reply).err(),
            Step::Release(op) => unless(self.world.lock().faults.has_parked(op.value), "no such call is being held"),
            Step::AppendLate(_) => unless(
                self.world.lock().disk.takes_a_late_append(),
                "no commit is between its rename and its `sync-dir`, or the old file's last line has no end",
            ),
            Step::Lock(_) | Step::Unlock(_) => self.editor.obstacle(step, &self.world.lock().disk),
            _ => {
                step.session()?;
                let Some(session) = self.session_of(step).filter(|session| sessions.handle(*session).is_some()) else {
                    return Some(NO_SESSION);
                };
                let turn = sessions.get(session).turn.as_ref().filter(|_| state.sessions[session].has_active_turn());
                let can_call = turn.is_some_and(|turn| !turn.environments.is_empty());
                unless(can_call || !matches!(step, Step::Call(_)), "no turn with an environment is active")
            }
        }
    }

    /// The session that a step acts in. A request that names none goes to the latest namesake of its call's.
    pub(super) fn session_of(&self, step: &Step) -> Option<SessionNo> {
        let call = step.call().and_then(|name| self.state().call_named(name));
        let of_call = call.map(|call| &self.sessions.get(self.state().calls[call].session).name);
        self.sessions.meant(step.session()?.as_ref().or(of_call))
    }
}
