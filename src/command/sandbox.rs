//! Where a command runs first, and what follows if the sandbox stops it.

use super::Requirement;
use crate::permissions::{ApprovalPolicy, Profile, SandboxPermissions};

/// What follows when the sandbox has stopped a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AfterDenial {
    /// The failure goes back to the model.
    Report,
    /// The command runs again outside the sandbox. The approval that it already has covers that.
    Retry,
    /// The same, but only after a prompt with [`AfterDenial::REASON`].
    Prompt,
}

impl AfterDenial {
    /// The reason that a retry prompt shows.
    pub const REASON: &str = "command failed; retry without sandbox?";

    /// `approved` is whether this very call was reviewed and approved before its first attempt.
    pub fn decide(approval_policy: ApprovalPolicy, profile: Profile, approved: bool) -> Self {
        let may_leave = match approval_policy {
            ApprovalPolicy::Never | ApprovalPolicy::OnRequest => false,
            ApprovalPolicy::Granular(flags) => flags.sandbox_approval,
            ApprovalPolicy::Untrusted => true,
        };
        match (may_leave && !profile.denies_reads(), approved) {
            (false, _) => Self::Report,
            (true, true) => Self::Retry,
            (true, false) => Self::Prompt,
        }
    }
}

pub(super) fn confines_first_attempt(requirement: &Requirement, asked: SandboxPermissions, profile: Profile) -> bool {
    let lifted = asked == SandboxPermissions::RequireEscalated || requirement.bypasses_sandbox();
    profile.denies_reads() || profile.is_managed() && !lifted
}
