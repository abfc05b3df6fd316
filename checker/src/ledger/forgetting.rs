//! Letting go of what has ended, so that a long history takes no more memory than what is open and in force.

use std::collections::BTreeSet;

use super::{Ledger, RequestFacts};
use crate::history::{RequestKind, RequestNo, SessionNo, View};

impl Ledger {
    /// Whether a later event may still name the request.
    pub(crate) fn can_be_named(&self, request: RequestNo) -> bool {
        self.requests.get(request).is_some_and(|facts| self.is_open(facts))
    }

    fn is_open(&self, facts: &RequestFacts) -> bool {
        let session = &self.sessions[facts.session];
        let is_saving = facts.commit.as_ref().is_some_and(|commit| commit.outcome().is_none());
        let has_loose_ends = facts.open_prompts > 0 || is_saving;
        facts.end.is_none()
            || match self.view {
                // A request's guards act as it is dropped, and on turmoil it goes on to its origin.
                View::Inside => {
                    facts.named_at > self.last_idle
                        || session.alive && (has_loose_ends || facts.may_be_retried)
                        || facts.client.is_some()
                        || is_saving
                }
                View::Outside => has_loose_ends && !session.is_replaced && !facts.is_replaced,
            }
    }

    /// Another session has taken this dead one's name.
    pub(crate) fn replace_session(&mut self, session: SessionNo) {
        self.sessions.get_mut(session).into_iter().for_each(|facts| facts.is_replaced = true);
    }

    /// Another request has taken this ended one's id.
    pub(crate) fn replace_request(&mut self, request: RequestNo) {
        self.requests[request].is_replaced = true;
    }

    /// Returns how many things are kept.
    pub(crate) fn forget(&mut self) -> usize {
        let (mut requests, mut groups) = (BTreeSet::new(), BTreeSet::new());
        for (request, facts) in self.requests.iter().filter(|(_, facts)| self.is_open(facts)) {
            let first = if let RequestKind::Command { retry_of, .. } = facts.kind { retry_of } else { None };
            requests.extend([Some(request), facts.owner, first].into_iter().flatten());
            groups.extend(facts.group().map(|group| (facts.session, group)));
        }
        for (session, group) in &groups {
            requests.extend(self.sessions[*session].groups.get(group).iter().flat_map(|group| &group.owners));
        }
        self.requests.retain(|request, _| requests.contains(&request));
        self.pool_lost_credits();

        let mut sessions: BTreeSet<_> = self.requests.iter().map(|(_, facts)| facts.session).collect();
        sessions.extend(self.calls.iter().map(|call| call.session));
        sessions.extend(self.wire.clients.iter().map(|client| client.session));
        sessions.extend(self.sessions.iter().filter(|(_, facts)| facts.alive).map(|(session, _)| session));
        sessions.extend(sessions.iter().map(|session| self.sessions[*session].process).collect::<Vec<_>>());
        self.sessions.retain(|session, facts| {
            facts.groups.retain(|group, _| groups.contains(&(session, group.clone())));
            facts.owners.retain(|_, owner| requests.contains(owner));
            sessions.contains(&session)
        });
        self.requests.len() + self.sessions.len() + self.calls.len() + self.wire.clients.len()
    }
}
