//! Armed faults and holds, and which port calls spring them.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::task::Waker;
use std::time::Duration;

use crate::helpers::hash;
use crate::scenario::{Errno, Fault, Hold, Name, Op};

/// A port call that is about to act.
pub(crate) struct PortCall<'a> {
    pub(crate) op: Op,
    /// The path, or the name that is looked up.
    pub(crate) target: &'a str,
    pub(crate) session: &'a str,
    /// How many bytes a write offers.
    pub(crate) length: usize,
}

/// What goes wrong with one port call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Injection {
    Fail(Errno),
    /// Do the work, and fail all the same.
    FailAfterwards(Errno),
    /// Do the work, and fail when the file is closed. The engine's port closes by dropping, so it never hears of that.
    FailOnClose(Errno),
    /// Write only this many bytes.
    Short(usize),
    Delay(Duration),
}

/// A trap, with the offset of the step that set it.
struct Armed<T> {
    trap: T,
    offset: usize,
    /// Matching calls still to let by.
    skip: u32,
}

impl<T> Armed<T> {
    fn new(trap: T, nth: Option<NonZeroU32>, offset: usize) -> Self {
        Self { trap, offset, skip: nth.map_or(0, |nth| nth.get() - 1) }
    }
}

#[derive(Default)]
pub(crate) struct FaultInjector {
    faults: Vec<Armed<Fault>>,
    holds: Vec<Armed<Hold>>,
    parked: BTreeMap<u64, (Op, Option<Waker>)>,
    tickets: u64,
    /// The chooser's faults since they were last taken, each counted from then.
    improvised: Vec<Fault>,
    calls_seen: [u32; Op::ALL.len()],
    disarmed: bool,
}

impl PortCall<'_> {
    fn matches(&self, op: Op, path: Option<&str>, session: Option<&Name>) -> bool {
        self.op == op
            && path.is_none_or(|end| self.target.ends_with(end))
            && session.is_none_or(|name| &*name.value == self.session)
    }
}

/// Counts the call against every trap that it matches, and finds the first whose turn it is.
fn due<T>(armed: &mut [Armed<T>], matches: impl Fn(&T) -> bool) -> Option<usize> {
    let mut first = None;
    for (index, armed) in armed.iter_mut().enumerate().filter(|(_, armed)| matches(&armed.trap)) {
        match armed.skip.checked_sub(1) {
            Some(left) => armed.skip = left,
            None => first = first.or(Some(index)),
        }
    }
    first
}

impl FaultInjector {
    pub(crate) fn arm(&mut self, fault: &Fault, offset: usize) {
        self.faults.push(Armed::new(fault.clone(), fault.nth, offset));
    }

    pub(crate) fn hold(&mut self, hold: &Hold, offset: usize) {
        self.holds.push(Armed::new(hold.clone(), hold.nth, offset));
    }

    /// An armed fault comes first. Otherwise `improvise` may make one up.
    pub(crate) fn fault(
        &mut self,
        call: &PortCall<'_>,
        improvise: impl FnOnce() -> Option<Fault>,
    ) -> Option<Injection> {
        self.calls_seen[call.op as usize] += 1;
        let armed =
            due(&mut self.faults, |fault| call.matches(fault.op, fault.path.as_deref(), fault.session.as_ref()));
        let index = armed.or_else(|| {
            let fault = (!self.disarmed).then(improvise)??;
            let nth = NonZeroU32::new(self.calls_seen[call.op as usize]).filter(|nth| nth.get() > 1);
            self.improvised.push(Fault { nth, ..fault.clone() });
            self.arm(&fault, 0);
            Some(self.faults.len() - 1)
        })?;
        let fault = &mut self.faults[index].trap;
        let error = fault.error.unwrap_or(Errno::Eio);
        let injection = match (fault.after, fault.delay) {
            (Some(room), _) if call.length <= room => {
                fault.after = Some(room - call.length);
                return None;
            }
            (Some(room @ 1..), _) if fault.error.is_some() => {
                fault.after = Some(0);
                return Some(Injection::Short(room));
            }
            (Some(room), _) if fault.error.is_none() => Injection::Short(room.max(1)),
            (_, Some(delay)) => Injection::Delay(delay.0),
            _ if fault.on_close => Injection::FailOnClose(error),
            _ if fault.takes_effect => Injection::FailAfterwards(error),
            _ => Injection::Fail(error),
        };
        self.faults.remove(index);
        Some(injection)
    }

    pub(crate) fn hash_of_traps(&self) -> u64 {
        let faults = self.faults.iter().map(|armed| (armed.offset, armed.skip, armed.trap.after));
        let armed = faults.chain(self.holds.iter().map(|armed| (armed.offset, armed.skip, None)));
        armed.map(hash).chain(self.parked.keys().copied()).fold(0, |sum, it| hash((sum, it)))
    }

    pub(crate) fn take_improvised(&mut self) -> Vec<Fault> {
        self.calls_seen = Default::default();
        std::mem::take(&mut self.improvised)
    }

    /// The ticket to wait on, if a hold catches the call.
    pub(crate) fn park(&mut self, call: &PortCall<'_>) -> Option<u64> {
        let index = due(&mut self.holds, |hold| call.matches(hold.op, hold.path.as_deref(), hold.session.as_ref()))?;
        self.holds.remove(index);
        self.tickets += 1;
        self.parked.insert(self.tickets, (call.op, None));
        Some(self.tickets)
    }

    pub(crate) fn is_released(&mut self, ticket: u64, waker: &Waker) -> bool {
        self.parked.get_mut(&ticket).map(|(_, parked)| *parked = Some(waker.clone())).is_none()
    }

    pub(crate) fn has_parked(&self, op: Op) -> bool {
        self.parked.values().any(|(parked, _)| *parked == op)
    }

    /// Lets go of the calls of that kind, or of all.
    pub(crate) fn release(&mut self, op: Option<Op>) {
        let released = self.parked.extract_if(.., |_, (parked, _)| op.is_none_or(|op| op == *parked));
        released.filter_map(|(_, (_, waker))| waker).for_each(Waker::wake);
    }

    /// Takes away the faults that never sprang: the offset, kind and call of each.
    pub(crate) fn disarm(&mut self) -> Vec<(usize, &'static str, Op)> {
        self.disarmed = true;
        let faults = self.faults.drain(..).map(|armed| (armed.offset, "fault", armed.trap.op));
        faults.chain(self.holds.drain(..).map(|armed| (armed.offset, "hold", armed.trap.op))).collect()
    }
}
