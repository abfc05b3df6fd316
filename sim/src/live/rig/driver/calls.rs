//! Calls: the stand-in, running in the target's sandbox for as long as the call lasts.

use permitsim_checker::history::CallEvent;
use serde_json::json;

use super::requests::HostKey;
use super::{Driver, Untaken, not_live};
use crate::codex::wording::Ending;
use crate::live::Seen;
use crate::live::rig::stand_in::{CallNews, Order, Orders};
use crate::scenario::{Name, Step};

/// With a call's number after it, the id of its tool call.
const ID: &str = "call-";
/// In milliseconds, the least and the most that Codex waits for a process before it lets the turn go on.
const SHORTEST_WAIT: u32 = 250;
pub(super) const LONGEST_WAIT: u32 = 30_000;

pub(super) struct Call {
    pub(super) session: usize,
    pub(super) purpose: Purpose,
    pub(super) process: Process,
    pub(super) has_proxy: bool,
    /// Its rejection, if it was rejected.
    pub(super) result: Option<Result<(), String>>,
    pub(super) orders: Orders,
    wait: Wait,
}

#[derive(PartialEq)]
pub(super) enum Purpose {
    /// With its number among the scenario's calls.
    Step(Name, usize),
    /// A request needs a process to come from. The rig makes one for each host key, so that the requests which would
    /// share an approval do, and no refusal kills another's process.
    RequestsWithNoCall(HostKey),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Process {
    Starting,
    Running,
    ToldToExit,
    Exited,
    Killed,
}

/// Whether the turn waits for the call's process.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Wait {
    ToItsEnd,
    Briefly,
    /// The model has been told that it is still running.
    Over,
    /// The turn was interrupted, so the call may never get a result.
    CutShort,
}

impl Call {
    pub(super) fn is_open(&self) -> bool {
        matches!(self.process, Process::Starting | Process::Running) && self.result.is_none()
    }

    pub(super) fn is_gone(&self) -> bool {
        matches!(self.process, Process::Exited | Process::Killed)
    }

    pub(super) fn is_changing(&self) -> bool {
        self.result.is_none() && self.process != Process::Running && self.wait != Wait::CutShort
    }

    pub(super) fn holds_up_its_turn(&self) -> bool {
        self.is_open() && self.wait == Wait::ToItsEnd
    }

    pub(super) fn note_that_its_turn_ended(&mut self) {
        if self.wait != Wait::Over {
            self.wait = Wait::CutShort;
        }
    }

    pub(super) fn number_in_history(&self) -> Option<usize> {
        if let Purpose::Step(_, number) = self.purpose { Some(number) } else { None }
    }

    pub(super) fn tell_to_exit(&mut self) {
        if self.is_open() {
            self.orders.give(&Order::Exit);
            self.process = Process::ToldToExit;
        }
    }
}

impl Driver<'_> {
    pub(super) fn call_named(&self, name: &Name) -> Option<usize> {
        self.calls.iter().position(|call| matches!(&call.purpose, Purpose::Step(its, _) if its == name))
    }

    pub(super) fn call_with_id(&self, id: &str) -> Option<usize> {
        id.strip_prefix(ID)?.parse().ok().filter(|call| *call < self.calls.len())
    }

    pub(super) fn begin_call(&mut self, session: usize, name: &Name) -> Result<(), Untaken> {
        let is_its_end = |step: &Step| matches!(step, Step::Finish(finish) if finish.call == *name);
        let mut during_it = self.steps[self.step..].iter().take_while(|step| !is_its_end(step));
        let outlasts_a_turn = during_it.any(|step| matches!(step.value, Step::Turn(_) | Step::EndTurn(_)));
        let number = self.calls.iter().filter_map(Call::number_in_history).count();
        let wait = if outlasts_a_turn { Wait::Briefly } else { Wait::ToItsEnd };
        self.start_process(session, Purpose::Step(name.clone(), number), wait)?;
        self.seen.push(Seen::CallBegan { name: name.to_string(), session });
        Ok(())
    }

    /// The call that a request which names none comes from. As in the simulator, that is the only one that is open.
    pub(super) fn call_for(&mut self, session: usize, key: &HostKey) -> Result<usize, Untaken> {
        let open =
            (0..self.calls.len()).filter(|call| self.calls[*call].session == session && self.calls[*call].is_open());
        let (named, own): (Vec<_>, Vec<_>) = open.partition(|call| self.calls[*call].number_in_history().is_some());
        let purpose = Purpose::RequestsWithNoCall(key.clone());
        match (&named[..], own.into_iter().find(|call| self.calls[*call].purpose == purpose)) {
            (&[call], _) | (&[], Some(call)) => Ok(call),
            (&[], None) => self.start_process(session, purpose, Wait::ToItsEnd),
            _ => not_live("every live request comes from a call, and several are open; name one"),
        }
    }

    fn start_process(&mut self, session: usize, purpose: Purpose, wait: Wait) -> Result<usize, Untaken> {
        let call = self.calls.len();
        let (orders, script) = Orders::for_call(call, &self.to_inputs)?;
        let milliseconds = if wait == Wait::Briefly { SHORTEST_WAIT } else { LONGEST_WAIT };
        self.call_tool(session, &format!("{ID}{call}"), &json!({ "cmd": script, "yield_time_ms": milliseconds }))?;
        self.calls.push(Call {
            session,
            purpose,
            process: Process::Starting,
            has_proxy: false,
            result: None,
            orders,
            wait,
        });
        Ok(call)
    }

    pub(super) fn finish(&mut self, call: usize) -> Result<(), Untaken> {
        if self.calls[call].is_open() && self.requests.iter().any(|it| it.call() == Some(call) && it.is_waiting()) {
            return not_live("a live call ends with its process, which would take its waiting requests with it");
        }
        self.calls[call].tell_to_exit();
        Ok(())
    }

    /// Ends the rig's own calls that no request needs any more. Says whether there were any.
    pub(super) fn finish_unused_calls(&mut self) -> bool {
        let is_needed =
            |call| self.requests.iter().any(|request| request.call() == Some(call) && request.end.is_none());
        let own = self.calls.iter_mut().enumerate().filter(|(_, it)| it.is_open() && it.number_in_history().is_none());
        own.filter(|(call, _)| !is_needed(*call)).map(|(_, call)| call.tell_to_exit()).count() > 0
    }

    /// No later step waits again for a result that has not come.
    pub(super) fn give_up_on_calls(&mut self) {
        self.calls.iter_mut().filter(|call| call.is_changing()).for_each(|call| call.wait = Wait::CutShort);
    }

    pub(super) fn hear_from_call(&mut self, number: usize, news: CallNews) {
        let call = &mut self.calls[number];
        match (news, call.process) {
            (CallNews::Started { has_proxy }, Process::Starting) => {
                (call.process, call.has_proxy) = (Process::Running, has_proxy)
            }
            (CallNews::Started { .. }, _) => {}
            (CallNews::Refused(request, refusal), _) => self.hear_refusal(request, refusal),
            (CallNews::Gone, Process::ToldToExit) => call.process = Process::Exited,
            (CallNews::Gone, _) => {
                call.process = Process::Killed;
                self.note_of_call(number, CallEvent::Cancel);
            }
        }
    }

    pub(super) fn hear_result_of_call(&mut self, id: &str, output: &str) {
        let Some(call) = self.call_with_id(id) else { return };
        match Ending::of_output(output) {
            None => self.calls[call].wait = Wait::Over,
            Some(Ending::Refused(_) | Ending::Failed | Ending::Other)
                if self.calls[call].process == Process::Starting
                    && self.sessions[self.calls[call].session].turn.is_some() =>
            {
                self.end_call(call, Ending::Other);
                self.skip(format!("the target does not start the process of a call: {}", output.trim()));
            }
            Some(ending) => self.end_call(call, ending),
        }
    }

    pub(super) fn hear_end_of_call(&mut self, id: &str, ending: Ending) {
        let Some(call) = self.call_with_id(id) else { return };
        // The two messages come by different pipes, so this one may be the first.
        if self.calls[call].wait == Wait::Over
            || matches!(ending, Ending::Stopped(_) | Ending::Succeeded) && self.calls[call].wait != Wait::ToItsEnd
        {
            self.end_call(call, ending);
        }
    }

    fn end_call(&mut self, call: usize, ending: Ending) {
        if self.calls[call].result.is_none() {
            let rejection = if let Ending::Stopped(text) = ending { Some(text) } else { None };
            self.calls[call].result = Some(rejection.clone().map_or(Ok(()), Err));
            self.note_of_call(call, CallEvent::Finish { rejection, host: None });
        }
    }

    fn note_of_call(&mut self, call: usize, event: CallEvent) {
        let call = Some(&self.calls[call]).filter(|call| self.sessions[call.session].is_alive());
        self.seen.extend(call.and_then(Call::number_in_history).map(|number| Seen::Call(number, event)));
    }
}
