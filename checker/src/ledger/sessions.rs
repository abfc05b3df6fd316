//! The lives of sessions, and the rules that each is bound by. Those come from the disk and the settings, never from
//! what the engine says that it loaded.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::commit::Ending;
use super::{End, Ledger, SessionFacts};
use crate::history::SessionNo;
use crate::read::TurnSettings;

impl Ledger {
    pub(super) fn begin_session(
        &mut self,
        session: SessionNo,
        name: &Arc<str>,
        parent: Option<SessionNo>,
        shows_rules: bool,
    ) {
        let process = parent.map_or(session, |parent| self.sessions[parent].process);
        let mut facts = SessionFacts::new(name.clone(), self.config.clone(), process, self.now);
        if !shows_rules {
            facts.prompted_despite_rules = Some(BTreeSet::new());
        } else if parent.is_none() {
            self.loading.push(session);
            for (rule, presence) in &self.disk.rules {
                if rule.allows() {
                    facts.allowances.insert(rule.clone(), presence.justifications.clone());
                } else if rule.restricts() {
                    facts.steady.extend(presence.files.iter().map(|file| (file.clone(), rule.clone())));
                }
            }
        }
        self.sessions.push(facts);
    }

    pub(super) fn finish_loading(&mut self, session: SessionNo) {
        self.loading.retain(|other| *other != session);
        let facts = &mut self.sessions[session];
        if facts.process == session {
            let on_disk = std::mem::take(&mut facts.steady).into_iter().map(|(_, rule)| rule);
            facts.restrictions = on_disk.chain(facts.config.settings.managed.rules().iter().cloned()).collect();
        }
        facts.begin_turn(&TurnSettings::default());
    }

    pub(super) fn end_session(&mut self, session: SessionNo) {
        self.loading.retain(|other| *other != session);
        let facts = &mut self.sessions[session];
        let mut dead = SessionFacts::new(facts.name.clone(), facts.config.clone(), facts.process, facts.began);
        (dead.alive, dead.prompted_despite_rules) = (false, (!facts.shows_rules()).then(BTreeSet::new));
        for request in std::mem::replace(facts, dead).in_flight {
            let facts = &mut self.requests[request];
            (facts.end, facts.ended_at, facts.named_at) = (Some(End::Crashed), self.now, self.now);
        }
        let cut_short = self.committing.iter().filter(|request| self.requests[**request].session == session);
        for request in cut_short.copied().collect::<Vec<_>>() {
            self.judge_commit(request, Ending::Crashed);
        }
    }
}
