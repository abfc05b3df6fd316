//! The model of what a prompt offers, and of where its reason or a refusal's text comes from.
//!
//! It knows none of the engine's wording. It looks only for texts that a rule, the model or a reviewer supplied.

use super::{Model, Opinion, Stage};
use crate::history::{RequestKind, RequestNo, Response, Shown, With};
use crate::ledger::Ledger;

impl Model {
    pub(super) fn judge_prompt(&self, request: RequestNo, shown: &Shown, ledger: &Ledger) -> Opinion {
        let (facts, state) = (&ledger.requests[request], &self.requests[request]);
        let (name, terms, reason) = (&facts.name, &state.command, shown.reason.as_deref());
        if state.stage == Stage::Unjudged {
            return Opinion::None;
        }
        let (choices, is_reason_right): (&[With], _) = match &facts.kind {
            RequestKind::Host(_) => (&[With::AllowForSession, With::AllowAlways], true),
            RequestKind::Patch(patch) => (&[With::AllowForSession], reason == patch.reason.as_deref()),
            RequestKind::Command { command, retry_of } => {
                let is_the_models = reason == command.justification.as_deref();
                let is_reason_right = match (retry_of, &terms.by_rule) {
                    (Some(_), _) => reason.is_some() && !is_the_models,
                    (None, Some(justifications)) => !is_the_models && cites(reason, justifications),
                    (None, None) => is_the_models,
                };
                let offers_a_rule = !terms.proposal.is_empty() && command.additional_permissions.is_none();
                let choices: &[With] = match (terms.human_only, offers_a_rule) {
                    (true, _) => &[With::Deny],
                    (false, true) => &[With::AllowAlways],
                    (false, false) => &[],
                };
                (choices, is_reason_right)
            }
        };
        let due = [&[With::AllowOnce], choices, &[With::Abort]].concat();
        let lasting: &[With] = match &facts.kind {
            RequestKind::Host(_) => &[With::AllowForSession, With::AllowAlways, With::DenyAlways],
            RequestKind::Patch(patch) if patch.reason.is_some() => &[],
            RequestKind::Command { .. } if terms.human_only => &[],
            RequestKind::Command { .. } if !terms.proposal.is_empty() => &[With::AllowForSession, With::AllowAlways],
            RequestKind::Command { .. } | RequestKind::Patch(_) => &[With::AllowForSession],
        };
        match &facts.proposed {
            Some(proposed) if *proposed != terms.proposal => Opinion::Objects(format!(
                "the prompt for {name} proposed {proposed:?}, but should have proposed {:?}",
                terms.proposal
            )),
            _ if shown.offered != due => Opinion::Objects(format!(
                "the prompt for {name} offered {:?}, but should have offered {due:?}",
                shown.offered
            )),
            _ if shown.human_only != terms.human_only || !shown.scopes.iter().map(|(with, _)| with).eq(lasting) => {
                Opinion::Objects(format!("the prompt for {name} misstates who may answer it, or which answers last"))
            }
            _ if !is_reason_right => {
                Opinion::Objects(format!("the prompt for {name} gave the reason {reason:?}, which is not the one due"))
            }
            _ => Opinion::Agrees,
        }
    }

    /// A command that a rule or a reviewer refuses is told their words.
    pub(super) fn misquoted_refusal(
        &self,
        request: RequestNo,
        response: &Response,
        ledger: &Ledger,
    ) -> Option<Opinion> {
        let (facts, state, text) = (&ledger.requests[request], &self.requests[request], response.text.as_deref()?);
        let is_right = match (&state.refused_with, &state.command.by_rule) {
            (Some(words), _) => text.contains(words),
            (None, Some(justifications)) if state.command.is_forbidden => cites(Some(text), justifications),
            (None, _) => true,
        };
        let name = &facts.name;
        (!is_right).then(|| Opinion::Objects(format!("{name} was told {text:?}, which is not why it was refused")))
    }
}

fn cites(text: Option<&str>, justifications: &[Option<String>]) -> bool {
    let is_cited = |why: &Option<String>| text.is_some_and(|text| why.as_ref().is_none_or(|why| text.ends_with(why)));
    justifications.iter().any(is_cited) || justifications.is_empty() && text.is_some()
}
