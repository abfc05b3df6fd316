//! Which event the checks hear of, and how. Every kind of event is named here, so a new one does not compile until
//! somebody has decided what it means to them.

use super::{Check, Checks, Tally, with_checks};
use crate::Invariant;
use crate::history::{
    CallEvent, CallNo, Cause, ClientEvent, ClientNo, Entry, Event, RequestEvent, RequestNo, SessionEvent, SessionNo,
    WorldEvent,
};
use crate::ledger::{Consequence, Ledger};

/// `tell!(checks, idle(ledger))` makes that call on every check, with its own tally as the last argument.
macro_rules! tell {
    ($checks:ident, $method:ident $arguments:tt) => {{ with_checks!(tell_each $checks $method $arguments); }};
}

macro_rules! tell_each {
    (($checks:ident $method:ident $arguments:tt) $($module:ident :: $name:ident)*) => {
        $(tell_one!($checks $module $name $method $arguments);)*
    };
}

macro_rules! tell_one {
    ($checks:ident $module:ident $name:ident $method:ident ($($argument:expr),*)) => {
        let counts = &mut $checks.counts[Invariant::$name as usize];
        $checks.$module.$method($($argument,)* &mut Tally::new(Invariant::$name, counts, &mut $checks.findings));
    };
}

impl Checks {
    pub(crate) fn observe(&mut self, entry: &Entry, ledger: &Ledger) {
        self.follow_consequences(ledger);
        match &entry.event {
            Event::Session(session, event) => self.of_session(*session, event, ledger),
            Event::Call(call, event) => self.of_call(*call, event, entry, ledger),
            Event::Requested { request, .. } => tell!(self, requested(*request, ledger)),
            Event::Request(request, event) => self.of_request(*request, event, ledger),
            Event::Client(client, event) => self.of_client(*client, event, ledger),
            Event::World(event) => self.of_world(event, ledger),
            // The ledger has all that matters of these.
            Event::Loading { .. } | Event::Copied { .. } | Event::CallBegan { .. } | Event::Sent { .. } => {}
        }
        tell!(self, entry(entry, ledger));
    }

    pub(crate) fn follow_consequences(&mut self, ledger: &Ledger) {
        for consequence in &ledger.consequences {
            match consequence {
                Consequence::RuleChanged(change) => tell!(self, rule_changed(change, ledger)),
                Consequence::Durable { file, rule } => tell!(self, made_durable(file, rule, ledger)),
                Consequence::CommitEnded(request) => tell!(self, commit_ended(*request, ledger)),
                Consequence::Overwritten { change, is_excused } => {
                    tell!(self, overwritten(change, *is_excused, ledger))
                }
                Consequence::Settled(credit, standing) => tell!(self, credit_settled(credit, *standing, ledger)),
            }
        }
    }

    pub(crate) fn forget(&mut self, ledger: &Ledger) {
        tell!(self, forget(ledger));
    }

    fn of_session(&mut self, session: SessionNo, event: &SessionEvent, ledger: &Ledger) {
        match event {
            SessionEvent::Start { refused: false, .. } => tell!(self, session_started(session, ledger)),
            SessionEvent::Start { refused: true, .. } => tell!(self, session_refused(session, ledger)),
            SessionEvent::Crash => tell!(self, session_crashed(session, ledger)),
            SessionEvent::Memory { rules } => tell!(self, remembered(session, rules, ledger)),
            SessionEvent::AllowedHosts { hosts, removed } => tell!(self, listed_hosts(session, hosts, removed, ledger)),
            // These matter through the ledger, or to the model alone.
            SessionEvent::Turn(_)
            | SessionEvent::EndTurn
            | SessionEvent::Interrupt
            | SessionEvent::Close
            | SessionEvent::Refresh { .. }
            | SessionEvent::StopProxy
            | SessionEvent::CloseProxy
            | SessionEvent::Managed { .. }
            | SessionEvent::EnvironmentPolicy { .. } => {}
            // These are text for people.
            SessionEvent::Warning { .. } | SessionEvent::Notice { .. } => {}
        }
    }

    fn of_call(&mut self, call: CallNo, event: &CallEvent, entry: &Entry, ledger: &Ledger) {
        match event {
            CallEvent::Cancel => tell!(self, call_cancelled(call, entry.actor, ledger)),
            CallEvent::Finish { rejection, host } => {
                let rejection = rejection.as_deref().map(|text| (text, host.as_ref()));
                tell!(self, call_finished(call, rejection, ledger));
            }
            CallEvent::Runs { .. } | CallEvent::Finishing { .. } | CallEvent::Discard => {}
        }
    }

    fn of_request(&mut self, request: RequestNo, event: &RequestEvent, ledger: &Ledger) {
        match event {
            RequestEvent::RoleAssigned { .. } => tell!(self, role_assigned(request, ledger)),
            RequestEvent::Prompt { .. } => tell!(self, prompted(request, ledger)),
            RequestEvent::Answer(_) => tell!(self, answered(request, ledger)),
            RequestEvent::Verdict(response) => tell!(self, delivered(request, response, ledger)),
            RequestEvent::Drop { .. } => tell!(self, dropped(request, ledger)),
            RequestEvent::Save { outcome, .. } => tell!(self, save_reported(request, *outcome, ledger)),
            RequestEvent::Shown(shown) => tell!(self, shown(request, shown, ledger)),
            RequestEvent::Queued
            | RequestEvent::Reported { .. }
            | RequestEvent::Withdraw { .. }
            | RequestEvent::LateAnswer
            | RequestEvent::LookingUp
            | RequestEvent::CommitBegan
            | RequestEvent::CommitEnded => {}
        }
    }

    fn of_client(&mut self, client: ClientNo, event: &ClientEvent, ledger: &Ledger) {
        match event {
            ClientEvent::Dialed { origin } => tell!(self, dialed(client, *origin, ledger)),
            ClientEvent::Received { origin } => tell!(self, received(client, *origin, ledger)),
            ClientEvent::Resolved { .. }
            | ClientEvent::Heard { .. }
            | ClientEvent::Left { .. }
            | ClientEvent::ProxyReported { .. }
            | ClientEvent::Misbehaves { .. }
            | ClientEvent::Message { .. }
            | ClientEvent::OriginFails { .. } => {}
        }
    }

    fn of_world(&mut self, event: &WorldEvent, ledger: &Ledger) {
        match event {
            WorldEvent::File { path, cause: Cause::Edit | Cause::Replacement, .. } => tell!(self, edited(path, ledger)),
            WorldEvent::PowerLoss { kept, lost } => {
                tell!(self, power_lost(lost.is_empty() && !kept.is_empty(), ledger))
            }
            WorldEvent::StrayBytes { origin, .. } => tell!(self, strayed(*origin, ledger)),
            WorldEvent::Idle => tell!(self, idle(ledger)),
            WorldEvent::End { leftovers } => tell!(self, ended(leftovers, ledger)),
            // What these do to rules and commits comes as the ledger's consequences.
            WorldEvent::File { cause: Cause::Engine | Cause::PowerLoss | Cause::Unexplained, .. }
            | WorldEvent::Synced { .. }
            | WorldEvent::Durable { .. }
            | WorldEvent::LateAppend { .. }
            | WorldEvent::UnseenEdit
            | WorldEvent::Port { .. } => {}
            WorldEvent::Parked { .. }
            | WorldEvent::Contended { .. }
            | WorldEvent::Dns { .. }
            | WorldEvent::Attributes { .. }
            | WorldEvent::Moved
            | WorldEvent::Link { .. } => {}
        }
    }
}
