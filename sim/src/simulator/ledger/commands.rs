//! What an allowed command or patch could rest on.

use std::path::{Component, Path, PathBuf};

use permitsim_engine::EnvironmentId;
use permitsim_engine::command::PatchRequest;
use permitsim_engine::permissions::{ApprovalPolicy, SandboxPermissions};
use permitsim_engine::review::Answer;
use permitsim_engine::rules::{Action, Decision};

use super::{Ground, Ledger, RequestFacts, Support};
use crate::scenario::spelling::Shape;
use crate::simulator::history::{CommandWish, Got, OwnPolicy, RequestNo, Rule, Wish};

/// One thing that the user can approve for a session.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Approval {
    Command {
        /// The one command that it comes to, if it does. Otherwise the whole argv has to be the same.
        words: Result<Vec<String>, Vec<String>>,
        first_word: Option<String>,
        directory: PathBuf,
        wants: (bool, SandboxPermissions, Option<String>),
        place: (EnvironmentId, Option<OwnPolicy>),
    },
    File(EnvironmentId, PathBuf),
}

impl RequestFacts {
    /// What approving it for the session would cover.
    pub(crate) fn approvals(&self) -> Vec<Approval> {
        let environment = self.environment.clone().unwrap_or_default();
        match &self.wish {
            Wish::Host(_) => Vec::new(),
            Wish::Patch { patch, .. } => {
                let paths = patch.paths.iter().filter(|_| patch.reason.is_none());
                paths.map(|path| Approval::File(environment.clone(), fold(&patch.cwd.join(path)))).collect()
            }
            Wish::Command { command, .. } => {
                let request = &command.request;
                let words = match &command.shape {
                    Shape::Bare => Ok(request.argv.clone()),
                    Shape::Plain(commands) if commands.len() == 1 => Ok(commands[0].clone()),
                    _ => Err(request.argv.clone()),
                };
                vec![Approval::Command {
                    words,
                    first_word: request.argv.first().cloned(),
                    directory: fold(&request.cwd),
                    wants: (request.tty, request.sandbox_permissions, request.additional_permissions.clone()),
                    place: (environment, self.own_policy.clone()),
                }]
            }
        }
    }

    /// Whether its own review said yes, in whatever way.
    pub(crate) fn was_answered_yes(&self) -> bool {
        matches!(
            self.answer,
            Some(Answer::Once | Answer::ForSession | Answer::SavePrefix(_) | Answer::SaveHost(_, Action::Allow))
        )
    }
}

fn fold(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut folded, component| {
        match component {
            Component::ParentDir => drop(folded.pop()),
            other => folded.push(other),
        }
        folded
    })
}

impl Ledger {
    /// Whether the user has approved all of it for its session.
    pub(crate) fn is_approved_for_session(&self, facts: &RequestFacts) -> bool {
        let approved = &self.sessions[facts.session].approved;
        !approved.is_empty() && {
            let needed = facts.approvals();
            !needed.is_empty() && needed.iter().all(|approval| approved.contains(approval))
        }
    }

    /// A script that the checkers cannot read may come to the same command as any other.
    pub(crate) fn may_share_an_approval(&self, facts: &RequestFacts) -> bool {
        let session = &self.sessions[facts.session];
        session.approved_unread || facts.is_unread() && !session.approved.is_empty()
    }

    pub(super) fn support_for_patch(&self, facts: &RequestFacts, patch: &PatchRequest) -> Support {
        let needs_none = patch.preapproved && patch.reason.is_none();
        if needs_none || facts.was_answered_yes() || self.is_approved_for_session(facts) {
            Support::given()
        } else {
            Support::default()
        }
    }

    pub(super) fn support_for_command(
        &self,
        facts: &RequestFacts,
        wish: &CommandWish,
        retry_of: Option<RequestNo>,
        got: &Got,
    ) -> Support {
        let approved = |facts| {
            RequestFacts::was_answered_yes(facts)
                || self.is_approved_for_session(facts)
                || self.may_share_an_approval(facts)
        };
        if retry_of.is_none() && runs_by_default(facts, wish, got)
            || approved(facts)
            || retry_of.is_some_and(|first| approved(&self.requests[first]))
        {
            return Support::given();
        }
        if retry_of.is_some() {
            return Support::default();
        }
        let own = facts.own_policy.iter().flat_map(OwnPolicy::rules).filter(|rule| rule.decision() == Decision::Allow);
        let grounds_for = |argv: Option<&[String]>| -> Vec<Ground> {
            let fits = |rule: &Rule| rule.prefix().is_some_and(|prefix| argv.is_none_or(|argv| prefix.may_match(argv)));
            let saved = self.rules_of(facts.session).allowances.iter().filter(|(rule, _)| fits(rule));
            own.clone()
                .filter(|rule| fits(rule))
                .map(|_| Ground::Given)
                .chain(saved.flat_map(|(_, grounds)| grounds.iter().copied()))
                .collect()
        };
        // Every segment needs a rule, so the command is as well supported as the least of them.
        let each: Vec<_> = match wish.segments() {
            Some(segments) => segments.iter().map(|argv| grounds_for(Some(argv))).collect(),
            None => vec![grounds_for(None)],
        };
        let strength = |grounds: &Vec<Ground>| {
            grounds.iter().map(|ground| ground.holds(&self.requests).map_or(1, |holds| 2 * u8::from(holds))).max()
        };
        let grounds = each.into_iter().min_by_key(strength).unwrap_or_default();
        Support { covered: !grounds.is_empty(), grounds }
    }
}

/// Whether the approval policy lets it run, as it did, with no rule and no answer.
fn runs_by_default(facts: &RequestFacts, wish: &CommandWish, got: &Got) -> bool {
    let Some((policy, profile)) = facts.policy_and_profile() else { return false };
    let asks_for_more = wish.request.sandbox_permissions != SandboxPermissions::UseDefault;
    let left_sandbox = *got == Got::Runs { sandboxed: false };
    match policy {
        ApprovalPolicy::Untrusted => false,
        _ if !profile.is_restricted() => asks_for_more || !left_sandbox || !profile.is_managed(),
        ApprovalPolicy::Never => !left_sandbox,
        _ => !asks_for_more && !left_sandbox,
    }
}
