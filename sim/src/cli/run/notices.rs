//! What `run` says on standard error: refusals, saved rules and warnings. A command that retries gets each line once.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::PathBuf;

use permitsim_engine::network::Refusal;
use permitsim_engine::ports::EventSink;
use permitsim_engine::review::Answer;
use permitsim_engine::rules::CommitOutcome;
use permitsim_engine::{Event, SessionConfig};

use super::choice::origin;
use crate::helpers::{Lock, Text};

/// After so many different lines, the earlier ones may be said again.
const REMEMBERED: usize = 10_000;

pub(super) struct Notices {
    rules_file: PathBuf,
    state: Lock<State>,
}

#[derive(Default)]
struct State {
    said: BTreeSet<String>,
    /// Why the latest review could not be put to anybody.
    obstacle: Option<String>,
}

impl Notices {
    pub(super) fn new(config: &SessionConfig) -> Self {
        Self { rules_file: config.rules.default_file(), state: Lock::default() }
    }

    fn line(&self, state: &mut State, event: Event) -> Option<String> {
        Some(match event {
            Event::Reviewed { answer, .. } => {
                state.obstacle = if let Answer::Failed(why) = answer { Some(why) } else { None };
                return None;
            }
            Event::Blocked { target, refusal, .. } => {
                let why = match (refusal, &state.obstacle) {
                    (Refusal::NotApproved, Some(why)) => format!("{why}; decide with --answer, or save a rule"),
                    (Refusal::NotApproved, None) => "the answer was to deny it".to_owned(),
                    (Refusal::Local, _) => format!("{refusal}; for a local host, pass --allow-local"),
                    (Refusal::DenyList, _) => "a rule, or the answer `never`, denies the host".to_owned(),
                    (Refusal::OwnerDropped, _) => "the request that it shared a prompt with went away".to_owned(),
                    _ => refusal.to_string(),
                };
                format!("denied {}: {why}", origin(target.protocol, &target.host, target.port))
            }
            Event::CommitEnded { rule, outcome: CommitOutcome::Committed, .. } => {
                format!("saved in {}: {}", self.rules_file.display(), rule.line().ok()?)
            }
            Event::Unreachable { error, .. } => format!("cannot connect to a host that was allowed: {error}"),
            Event::TurnedAway(objection) => format!("turned a client away: {objection}"),
            Event::Warning(warning) => format!("warning: {warning}"),
            _ => return None,
        })
    }
}

impl EventSink for Notices {
    fn emit(&self, event: Event) {
        let state = &mut *self.state.lock();
        let Some(line) = self.line(state, event) else { return };
        if state.said.len() == REMEMBERED {
            state.said.clear();
        }
        if state.said.insert(line.clone()) {
            // In one write, since the command shares standard error.
            let _ = io::stderr().write_all(format!("permitsim: {}\n", Text(line)).as_bytes());
        }
    }
}
