//! The reference model: what each request should do next, worked out from the history in the plainest way.
//!
//! It has no tasks, locks or disk, and shares no decision code with the engine. The history gives it the order of
//! events; it says whether each prompt and verdict is the one that this order calls for. Unlike the other checks it
//! also objects to a denial or a prompt too many. Where it cannot know, it says so and judges nothing.

mod commands;
mod hosts;
mod lists;
mod loading;
mod proxy;
mod saving;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use permitsim_engine::Routing;
use permitsim_engine::permissions::ApprovalPolicy;
use permitsim_engine::review::{Answer, Asked};
use permitsim_engine::semantics::Amendments;

use crate::scenario::Op;
use crate::simulator::history::{Actor, CallNo, ClientNo, Entry, Got, Observation, RequestNo, Rule, SessionNo, Wish};
use crate::simulator::ledger::{Approval, Key, Ledger};

/// What a request does, or should do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Move {
    Wait,
    Ask(Asked),
    LookUp,
    Allow { sandboxed: bool },
    Deny,
}

const ALLOW: Move = Move::Allow { sandboxed: false };

impl std::fmt::Display for Move {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Wait => f.write_str("left waiting"),
            Self::Ask(by) => write!(f, "put to the {by}"),
            Self::LookUp => f.write_str("sent to name lookup"),
            Self::Allow { sandboxed: true } => f.write_str("allowed in the sandbox"),
            Self::Allow { sandboxed: false } => f.write_str("allowed"),
            Self::Deny => f.write_str("denied"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    /// The model cannot know.
    Unjudged,
    ToAsk(Asked),
    /// Waiting for its turn to prompt about its host key.
    InLine,
    Asking,
    /// On an owner, or on a commit.
    Waiting,
    Approved,
    LookingUp(Duration),
    /// Its name has only public addresses.
    LookedUp,
    Denied,
    Ended,
}

struct Request {
    stage: Stage,
    waiters: Vec<RequestNo>,
    command: commands::Terms,
    saving: Option<saving::Saving>,
}

#[derive(Default)]
struct Session {
    /// In the order of loading and saving. A child uses those of its process.
    rules: Vec<Rule>,
    lists: lists::Lists,
    /// Its own answers for the session: approved, or denied.
    grants: BTreeMap<Key, bool>,
    copied: BTreeSet<Key>,
    /// The owner of each open approval, by its call or else its turn.
    owners: BTreeMap<(Result<CallNo, u32>, Key), RequestNo>,
    lines: BTreeMap<Key, VecDeque<RequestNo>>,
    /// The host amendments that are under way, in order. `None` is a refresh.
    amending: VecDeque<Option<RequestNo>>,
    approved: BTreeSet<Approval>,
    /// A command that the model could not judge was approved for the session.
    approved_unjudged: bool,
    open_turn: Option<u32>,
    interrupted: BTreeSet<u32>,
}

#[derive(Default)]
pub(crate) struct Model {
    configured: lists::Configured,
    disk: loading::Disk,
    addresses: BTreeMap<permitsim_engine::network::Host, Option<bool>>,
    sessions: Vec<Session>,
    requests: Vec<Request>,
    requests_of_calls: Vec<Vec<RequestNo>>,
    /// Those that may have something to do before the engine rests.
    stirred: Vec<RequestNo>,
    /// The clients that may have left a request behind.
    leaving: Vec<ClientNo>,
}

/// The model's opinion of one entry.
pub(crate) enum Opinion {
    None,
    Agrees,
    Objects(String),
}

impl Model {
    pub(crate) fn follow(&mut self, entry: &Entry, ledger: &Ledger) -> Opinion {
        use Observation as O;
        if let Actor::Commit(request) = entry.actor {
            self.follow_commit(request, entry, ledger);
        }
        match entry.what {
            O::Starting { session, parent } => {
                if self.sessions.is_empty() {
                    self.configured = lists::Configured::new(&ledger.config);
                }
                self.sessions.push(Session::default());
                self.disk.begin_loading(session, parent);
            }
            O::Reads { ref file, health, ref rules } => self.disk.change(file, health, rules),
            O::Edited => self.disk.edited = true,
            O::Port { op: Op::Lookup, result, .. } => self.looked_up(entry.actor, result, ledger),
            O::Port { op, ref target, result } => self.disk.see(entry.actor, op, target, result),
            O::Started { session } => return self.start(session, true, ledger),
            O::NotStarted { session, .. } => return self.start(session, false, ledger),
            O::Crashed { session } => {
                self.sessions[session] = Session::default();
                self.disk.stop_loading(session);
            }
            O::Addresses { ref host, ref addresses } => {
                self.addresses.insert(host.clone(), lists::are_public(addresses));
            }

            O::TurnBegan { session, .. } => self.sessions[session].open_turn = Some(ledger.sessions[session].turns),
            O::TurnEnded { session } => self.sessions[session].open_turn = None,
            O::Interrupted { session } => {
                let turn = self.sessions[session].open_turn.take();
                self.interrupt(session, turn, ledger);
            }
            O::Closed { session } => self.interrupt(session, None, ledger),
            O::Registered { .. } => self.requests_of_calls.push(Vec::new()),
            O::Cancelled { call } => self.stirred.append(&mut self.requests_of_calls[call]),
            O::ProxyStopped { session } => self.sessions[session].lists.stopped = true,
            O::Moved => {
                if let Actor::Refresh(session) = entry.actor {
                    self.sessions[session].amending.push_back(None);
                }
            }
            O::Refreshed { session, profile } => {
                self.sessions[session].amending.pop_front();
                self.rebuild_lists(session, profile, ledger);
            }
            O::Copied { from, to } => {
                let Session { grants, copied, .. } = &self.sessions[from];
                let approved = grants.keys().chain(copied).filter(|key| grants.get(key) != Some(&false));
                self.sessions[to].copied = approved.cloned().collect();
            }

            O::Requested { request, ref wish, .. } => self.arrive(request, wish, ledger),
            O::Asked { request, by, .. } => return self.judge(request, Move::Ask(by), entry.at, ledger),
            O::LookingUp { request } => return self.judge(request, Move::LookUp, entry.at, ledger),
            O::Answered { request, by, ref answer } => self.answer(request, by, answer.as_ref(), ledger),
            O::Delivered { request, ref got } => {
                let sandboxed = *got == Got::Runs { sandboxed: true };
                let made = if got.is_allow() { Move::Allow { sandboxed } } else { Move::Deny };
                return self.judge(request, made, entry.at, ledger);
            }
            O::Abandoned { request, how } => {
                // A commit takes over the approval, and settles it itself.
                if self.requests[request].saving.is_none() {
                    self.settle(request, Stage::Denied, ledger);
                }
                self.requests[request].stage = Stage::Ended;
                return proxy::judge_departure(request, how, ledger);
            }
            O::CommitEnded { request } => return self.end_commit(request, ledger),
            O::Wire(ref what) => return self.follow_wire(what, entry.at, ledger),
            O::Idle => return self.rest(entry.at, ledger),
            _ => {}
        }
        Opinion::None
    }

    fn arrive(&mut self, request: RequestNo, wish: &Wish, ledger: &Ledger) {
        let (stage, command) = (Stage::Unjudged, commands::Terms::default());
        self.requests.push(Request { stage, waiters: Vec::new(), command, saving: None });
        self.stirred.push(request);
        if let Some(call) = ledger.requests[request].call {
            self.requests_of_calls[call].push(request);
        }
        self.requests[request].stage = match wish {
            Wish::Host(wish) => self.admit(request, wish, ledger),
            Wish::Command { command, retry_of } => self.assess(request, command, *retry_of, ledger),
            Wish::Patch { .. } if ledger.requests[request].policy_and_profile().is_none() => Stage::Denied,
            Wish::Patch { patch, .. } if patch.preapproved && patch.reason.is_none() => Stage::Approved,
            Wish::Patch { .. } => self.review(request, ledger),
        };
    }

    /// Hooks come first.
    fn review(&mut self, request: RequestNo, ledger: &Ledger) -> Stage {
        if ledger.hooks { Stage::ToAsk(Asked::Hook) } else { self.review_after_hooks(request, ledger) }
    }

    fn review_after_hooks(&mut self, request: RequestNo, ledger: &Ledger) -> Stage {
        let facts = &ledger.requests[request];
        let session = &mut self.sessions[facts.session];
        let turn = facts.turn_config.as_ref().expect("only requests in a turn are reviewed");
        let asks = matches!(turn.approval_policy, ApprovalPolicy::OnRequest | ApprovalPolicy::Granular(_));
        if self.requests[request].command.human_only {
            Stage::ToAsk(Asked::User)
        } else if turn.routing == Routing::StrictAutoReview || turn.routing == Routing::AutoReview && asks {
            Stage::ToAsk(Asked::Guardian)
        } else if let Some(key) = &facts.key {
            if Self::is_stopped(session, request, ledger) {
                return Stage::Denied;
            }
            session.lines.entry(key.clone()).or_default().push_back(request);
            Stage::InLine
        } else if session.approved_unjudged {
            Stage::Unjudged
        } else if session.has_approved(facts) {
            Stage::Approved
        } else {
            Stage::ToAsk(Asked::User)
        }
    }

    fn is_stopped(session: &Session, request: RequestNo, ledger: &Ledger) -> bool {
        let facts = &ledger.requests[request];
        ledger.sessions[facts.session].closed
            || session.interrupted.contains(&facts.turn)
            || facts.call.is_some_and(|call| ledger.calls[call].cancelled)
    }

    fn interrupt(&mut self, session: SessionNo, turn: Option<u32>, ledger: &Ledger) {
        self.sessions[session].interrupted.extend(turn);
        self.stirred.extend(&ledger.sessions[session].in_flight);
    }

    /// `None` is a hook's pass.
    fn answer(&mut self, request: RequestNo, by: Asked, answer: Option<&Answer>, ledger: &Ledger) {
        let facts = &ledger.requests[request];
        let terms = self.requests[request].command;
        let is_judged = self.requests[request].stage != Stage::Unjudged;
        let unproposed = ledger.config.semantics.amendments == Amendments::ProposedOnly
            && !facts.commit.as_ref().is_some_and(|commit| commit.proposed);
        let stage = match answer {
            None if !is_judged => Stage::Unjudged,
            None => self.review_after_hooks(request, ledger),
            Some(Answer::Once) if by == Asked::Hook && terms.human_only => Stage::ToAsk(Asked::User),
            Some(Answer::Abort | Answer::Lost) if by == Asked::User => {
                self.interrupt(facts.session, Some(facts.turn), ledger);
                Stage::Denied
            }
            Some(Answer::SaveHost(..)) if facts.key.is_some() => self.begin_commit(request, ledger),
            Some(Answer::SavePrefix(_) | Answer::SaveHost(..)) if unproposed => Stage::Denied,
            Some(Answer::SavePrefix(_)) if !terms.human_only => self.begin_commit(request, ledger),
            Some(Answer::ForSession) => self.approve_for_session(request, by, ledger),
            _ if facts.was_answered_yes() => self.approve_once(request, ledger),
            _ => Stage::Denied,
        };
        if is_judged {
            self.requests[request].stage = stage;
            self.stirred.push(request);
        }
        if matches!(stage, Stage::Approved | Stage::Denied) {
            self.settle(request, stage, ledger);
        }
    }

    fn approve_once(&self, request: RequestNo, ledger: &Ledger) -> Stage {
        let facts = &ledger.requests[request];
        let grant = facts.key.as_ref().and_then(|key| self.sessions[facts.session].grant(key));
        if grant == Some(false) { Stage::Denied } else { Stage::Approved }
    }

    fn approve_for_session(&mut self, request: RequestNo, by: Asked, ledger: &Ledger) -> Stage {
        let (facts, state) = (&ledger.requests[request], &self.requests[request]);
        let session = &mut self.sessions[facts.session];
        match &facts.key {
            Some(key) => drop(session.grants.entry(key.clone()).or_insert(true)),
            None if by != Asked::User || state.command.human_only => {}
            None if state.stage == Stage::Unjudged => session.approved_unjudged = true,
            None => session.approved.extend(facts.approvals()),
        }
        self.approve_once(request, ledger)
    }

    /// What the request should do if it moves now. `None` if the model cannot know.
    fn next(&self, request: RequestNo, now: Duration, ledger: &Ledger) -> Option<Move> {
        let (facts, state) = (&ledger.requests[request], &self.requests[request]);
        let session = &self.sessions[facts.session];
        let unless_stopped = |next| if Self::is_stopped(session, request, ledger) { Move::Deny } else { next };
        Some(match state.stage {
            Stage::Unjudged | Stage::Ended => return None,
            Stage::ToAsk(by) => unless_stopped(Move::Ask(by)),
            Stage::Asking => unless_stopped(Move::Wait),
            Stage::Waiting => Move::Wait,
            Stage::InLine => match session.turn_in_line(request, facts) {
                Some(Some(true)) => self.after_approval(request, false, ledger),
                Some(Some(false)) => Move::Deny,
                Some(None) => unless_stopped(Move::Ask(Asked::User)),
                None => unless_stopped(Move::Wait),
            },
            Stage::Approved if self.is_forbidden_since(facts, ledger)? => Move::Deny,
            Stage::Approved if facts.host().is_none() => Move::Allow { sandboxed: state.command.sandboxed },
            Stage::Approved => self.after_approval(request, false, ledger),
            Stage::LookingUp(since) if now - since < hosts::LOOKUP_LIMIT => Move::Wait,
            Stage::LookedUp => self.after_approval(request, true, ledger),
            Stage::LookingUp(_) | Stage::Denied => Move::Deny,
        })
    }

    fn judge(&mut self, request: RequestNo, made: Move, now: Duration, ledger: &Ledger) -> Opinion {
        let Some(due) = self.next(request, now, ledger) else { return Opinion::None };
        let facts = &ledger.requests[request];
        match self.requests[request].stage {
            _ if matches!(made, Move::Ask(_)) => {}
            Stage::InLine if self.sessions[facts.session].turn_in_line(request, facts) == Some(Some(true)) => {
                self.settle(request, Stage::Approved, ledger);
            }
            Stage::InLine | Stage::ToAsk(_) | Stage::Asking => self.settle(request, Stage::Denied, ledger),
            _ => {}
        }
        self.requests[request].stage = match made {
            _ if made != due => Stage::Unjudged,
            Move::Ask(_) => Stage::Asking,
            Move::LookUp => Stage::LookingUp(now),
            _ => Stage::Ended,
        };
        if made == due { Opinion::Agrees } else { objection(request, made, due, ledger) }
    }

    /// When the engine rests, nothing may be due.
    fn rest(&mut self, now: Duration, ledger: &Ledger) -> Opinion {
        while let Some(request) = self.stirred.pop() {
            let due = self.next(request, now, ledger).filter(|due| *due != Move::Wait);
            if let Some(due) = due.filter(|_| ledger.requests[request].end.is_none()) {
                self.requests[request].stage = Stage::Unjudged;
                return objection(request, Move::Wait, due, ledger);
            }
        }
        if self.leaving.is_empty() { Opinion::None } else { self.find_lingering(ledger).unwrap_or(Opinion::None) }
    }
}

fn objection(request: RequestNo, made: Move, due: Move, ledger: &Ledger) -> Opinion {
    Opinion::Objects(format!("{} was {made}, but should have been {due}", ledger.names.requests[request]))
}
