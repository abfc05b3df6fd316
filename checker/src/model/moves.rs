//! What a request should do, what it did, and the model's opinion of the two.

use crate::history::{Reason, Response, Reviewer, Why};

/// The model's opinion of one entry.
pub(crate) enum Opinion {
    /// The entry is nothing that it judges.
    None,
    Abstains,
    Agrees,
    Objects(String),
}

/// What is due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Move {
    Wait,
    Ask(Reviewer),
    LookUp,
    Allow { why: Why, sandboxed: Option<bool> },
    Deny(Why),
}

#[derive(Clone, Copy)]
pub(super) enum Made<'a> {
    Nothing,
    Ask(Reviewer),
    LookUp,
    Verdict(&'a Response),
}

impl Move {
    /// What the history leaves out of a verdict is not compared.
    pub(super) fn is(self, made: Made<'_>) -> bool {
        let has_cause = |response: &Response, why: Why| {
            response.why.is_none_or(|given| given == why)
                && response.reason.zip(why.reason()).is_none_or(|(given, due)| given == due || given == Reason::Other)
        };
        match (self, made) {
            (Self::Wait, Made::Nothing) | (Self::LookUp, Made::LookUp) => true,
            (Self::Ask(due), Made::Ask(by)) => due == by,
            (Self::Allow { why, sandboxed }, Made::Verdict(response)) => {
                let is_in_place = response.sandboxed.zip(sandboxed).is_none_or(|(given, due)| given == due);
                response.allowed && is_in_place && has_cause(response, why)
            }
            (Self::Deny(why), Made::Verdict(response)) => !response.allowed && has_cause(response, why),
            _ => false,
        }
    }

    pub(super) fn objection(self, made: Made<'_>, name: &str) -> Opinion {
        let (mut did, mut due) = (made.describe(), self.describe());
        if let (Made::Verdict(response), Self::Allow { why, .. } | Self::Deny(why), true) = (made, self, did == due) {
            let (given, wanted) = match (response.why.filter(|given| *given != why), response.reason, why.reason()) {
                (None, Some(given), Some(wanted)) => (given.to_string(), wanted.to_string()),
                (given, ..) => (given.unwrap_or(why).to_string(), why.to_string()),
            };
            (did, due) = (format!("{did} with the reason {given}"), format!("{due} with the reason {wanted}"));
        }
        Opinion::Objects(format!("{name} was {did}, but should have been {due}"))
    }

    fn describe(self) -> String {
        match self {
            Self::Wait => Made::Nothing.describe(),
            Self::Ask(by) => Made::Ask(by).describe(),
            Self::LookUp => Made::LookUp.describe(),
            Self::Allow { sandboxed, .. } => {
                Made::Verdict(&Response { allowed: true, sandboxed, ..Response::default() }).describe()
            }
            Self::Deny(_) => Made::Verdict(&Response::default()).describe(),
        }
    }
}

impl Made<'_> {
    fn describe(self) -> String {
        match self {
            Self::Nothing => "left waiting".to_owned(),
            Self::Ask(by) => format!("put to the {by}"),
            Self::LookUp => "sent to name lookup".to_owned(),
            Self::Verdict(Response { allowed: false, .. }) => "denied".to_owned(),
            Self::Verdict(Response { sandboxed: Some(true), .. }) => "allowed in the sandbox".to_owned(),
            Self::Verdict(_) => "allowed".to_owned(),
        }
    }
}
