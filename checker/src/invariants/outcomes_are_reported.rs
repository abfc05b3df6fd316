//! The embedding program is told, once, of each answered review, each refused host, and each rule that was not saved.
//! A proxy also tells it what each request asks for, and of each client that it turns away or cannot connect.
//!
//! Premise: a review is answered, a host is refused, a commit ends, or the proxy has something to report.

use std::collections::{BTreeMap, BTreeSet};

use super::{Check, Tally};
use crate::history::{
    Actor, ClientEvent, ClientNo, ClientResponse, CommitOutcome, Entry, Event, HostRequest, ProxyReport, Report,
    RequestEvent, RequestNo, Response, SessionEvent, Shown, View, Why, With, WorldEvent,
};
use crate::ledger::Ledger;
use crate::read::Protocol;

#[derive(Default)]
pub(super) struct OutcomesAreReported {
    /// The tool that each open prompt shows.
    tools: BTreeMap<RequestNo, String>,
    /// The report of the answer that the engine has just taken. It comes in the same move.
    due: Option<(RequestNo, Report)>,
    /// The report of the refusal that is about to be delivered.
    blocked: Option<(RequestNo, Report)>,
    commits: BTreeMap<RequestNo, CommitReports>,
    turned_away: BTreeSet<ClientNo>,
    unreachable: BTreeSet<ClientNo>,
    /// The clients whose latest attempt to connect has failed, with no report so far.
    unconnected: BTreeSet<ClientNo>,
}

#[derive(Default)]
struct CommitReports {
    endings: usize,
    warnings: usize,
    has_used_the_disk: bool,
}

impl Check for OutcomesAreReported {
    fn shown(&mut self, request: RequestNo, shown: &Shown, _: &Ledger, _: &mut Tally<'_>) {
        self.tools.insert(request, shown.tool.clone());
    }

    fn entry(&mut self, entry: &Entry, ledger: &Ledger, tally: &mut Tally<'_>) {
        if ledger.view == View::Outside {
            return;
        }
        let reported = if let Event::Request(request, RequestEvent::Reported { report }) = &entry.event {
            Some((*request, report.clone()))
        } else {
            None
        };
        match (self.due.take(), reported) {
            (Some(due), Some(reported)) if reported == due => tally.exercise(),
            (Some((request, _)), _) => {
                tally.fail(format_args!("the answer to {} was not reported", ledger.requests[request].name));
            }
            (None, Some((request, report))) => self.hear(request, report, ledger, tally),
            (None, None) => {}
        }
        if let Event::Request(request, RequestEvent::Answer(answer)) = &entry.event {
            let tool = self.tools.remove(request).unwrap_or_default();
            let report = Report::Reviewed { by: answer.by, with: answer.with, tool };
            self.due = (answer.with != With::Pass).then_some((*request, report));
        } else if let Event::Client(client, event) = &entry.event {
            self.follow_client(*client, event, ledger, tally);
        } else if let Actor::Commit(request) = entry.actor {
            self.follow_commit(request, &entry.event, ledger, tally);
        }
    }

    fn delivered(&mut self, request: RequestNo, response: &Response, ledger: &Ledger, tally: &mut Tally<'_>) {
        let facts = &ledger.requests[request];
        let refused = facts.target().filter(|_| ledger.view == View::Inside && !response.allowed);
        let report =
            |(why, target): (Why, &HostRequest)| Report::Blocked { why, host: target.host.clone(), port: target.port };
        let due = response.why.zip(refused).map(|refusal| (request, report(refusal)));
        let is_unwarned = self.commits.get(&request).is_some_and(|reports| reports.warnings == 0);
        if self.blocked.take() != due {
            tally.fail(format_args!("what was reported of {} is not its verdict", facts.name));
        } else if response.why == Some(Why::AmendmentFailed) && is_unwarned {
            tally.fail(format_args!("the rule of {} did not take effect, and nobody was warned", facts.name));
        } else if due.is_some() {
            tally.exercise();
        }
    }
}

impl OutcomesAreReported {
    /// Any report but that of an answer which is due.
    fn hear(&mut self, request: RequestNo, report: Report, ledger: &Ledger, tally: &mut Tally<'_>) {
        let facts = &ledger.requests[request];
        let name = &facts.name;
        match report {
            Report::Reviewed { .. } => {
                tally.fail(format_args!("a review of {name} was reported, but nobody had answered"))
            }
            Report::Blocked { .. } => {
                if self.blocked.replace((request, report)).is_some() {
                    tally.fail(format_args!("{name} was reported as refused once too often"));
                }
            }
            Report::CommitEnded { rule } => {
                self.commits.entry(request).or_default().endings += 1;
                if rule.is_some_and(|rule| facts.commit.as_ref().is_none_or(|commit| *commit.rule() != rule)) {
                    tally.fail(format_args!("the commit of {name} was reported with another rule than its own"));
                }
            }
            Report::TurnInterrupted if facts.answer.is_some_and(With::aborts) => {}
            Report::TurnInterrupted => {
                tally.fail(format_args!("{name} was reported to end its turn, but nobody aborted"))
            }
        }
    }

    fn follow_commit(&mut self, request: RequestNo, event: &Event, ledger: &Ledger, tally: &mut Tally<'_>) {
        let (facts, reports) = (&ledger.requests[request], self.commits.entry(request).or_default());
        let is_saved = facts.commit.as_ref().and_then(|commit| commit.reported) == Some(CommitOutcome::Committed);
        let name = &facts.name;
        reports.has_used_the_disk |= matches!(event, Event::World(WorldEvent::Port { .. }));
        reports.warnings += usize::from(matches!(event, Event::Session(_, SessionEvent::Warning { .. })));
        if matches!(event, Event::Session(_, SessionEvent::Notice { .. })) && !is_saved {
            tally.fail(format_args!("the model was told that the rule of {name} is saved, but it is not"));
        } else if matches!(event, Event::Request(_, RequestEvent::CommitEnded)) {
            tally.exercise();
            if reports.warnings == 0 && !is_saved {
                tally.violate(format_args!("the rule of {name} was not saved, and nobody was warned"));
            } else if reports.endings.max(reports.warnings) > 1 || reports.has_used_the_disk && reports.endings == 0 {
                tally.violate(format_args!("the end of the commit of {name} was not reported exactly once"));
            }
        }
    }

    fn follow_client(&mut self, client: ClientNo, event: &ClientEvent, ledger: &Ledger, tally: &mut Tally<'_>) {
        let facts = &ledger.wire.clients[client];
        let (name, target) = (&facts.name, &facts.target);
        match event {
            ClientEvent::ProxyReported { report: report @ ProxyReport::Arrived { .. } } => {
                let method = (target.protocol == Protocol::Http).then(|| target.method.as_deref().unwrap_or("GET"));
                let due = ProxyReport::Arrived {
                    host: target.host.clone(),
                    protocol: target.protocol,
                    port: target.port,
                    method: method.map(str::to_owned),
                    environment: target.environment.clone(),
                };
                tally.exercise();
                if *report != due {
                    tally.violate(format_args!("{name} was reported as {report:?}, but its client sent {due:?}"));
                }
            }
            ClientEvent::ProxyReported { report: ProxyReport::TurnedAway } => _ = self.turned_away.insert(client),
            ClientEvent::OriginFails { flaw, .. } if flaw.prevents_a_connection() => {
                _ = self.unconnected.insert(client)
            }
            ClientEvent::ProxyReported { report: ProxyReport::Unreachable } => {
                self.unconnected.remove(&client);
                self.unreachable.insert(client);
            }
            ClientEvent::Dialed { .. } => _ = self.unconnected.remove(&client),
            ClientEvent::Heard { response: ClientResponse::Origin } => {
                if self.turned_away.contains(&client) || self.unreachable.contains(&client) {
                    tally.fail(format_args!("{name} was served, and the proxy reported that it was not"));
                }
            }
            ClientEvent::Heard { response } if *response != ClientResponse::Closed => {
                let is_turned_away = facts.request.is_none();
                if is_turned_away && !self.turned_away.remove(&client) || self.unconnected.remove(&client) {
                    tally.fail(format_args!("{name} heard `{response}`, and the proxy did not report why"));
                } else if is_turned_away {
                    tally.exercise();
                }
            }
            ClientEvent::Heard { .. }
            | ClientEvent::OriginFails { .. }
            | ClientEvent::Misbehaves { .. }
            | ClientEvent::Message { .. }
            | ClientEvent::Resolved { .. }
            | ClientEvent::Received { .. }
            | ClientEvent::Left { .. } => {}
        }
    }
}
