//! The prefix that a prompt offers to allow from now on. It always matches a segment of the command that it is for.

use super::banned::{is_banned_at_any_path, is_banned_prefix};
use super::segment::{Segment, strictest_match};
use super::{CommandRequest, Context, MAX_SCRIPT_BYTES};
use crate::rules::{Amendment, Decision};
use crate::semantics::Amendments;

/// For a prompt that the heuristic asked for.
pub(super) fn for_prompt(segments: &[Segment], request: &CommandRequest, context: &Context<'_>) -> Option<Vec<String>> {
    let requested = request.requested_prefix.as_deref().filter(|prefix| {
        !is_banned_prefix(prefix) && may_propose(prefix, context) && would_allow(prefix, segments, request, context)
    });
    let first_prompting = || {
        let segment = segments.iter().find(|segment| segment.decision == Decision::Prompt)?;
        may_propose(&segment.argv, context).then_some(segment.argv.as_slice())
    };
    requested.or_else(first_prompting).map(<[String]>::to_vec)
}

/// For the prompt that may follow a sandbox denial.
pub(super) fn for_retry(segments: &[Segment], context: &Context<'_>) -> Option<Vec<String>> {
    let first = &segments.first()?.argv;
    (!segments.iter().any(Segment::has_rule) && may_propose(first, context)).then(|| first.clone())
}

/// Whether no rule has a say yet, and one for `prefix` would end every prompt.
fn would_allow(prefix: &[String], segments: &[Segment], request: &CommandRequest, context: &Context<'_>) -> bool {
    if segments.iter().any(Segment::has_rule) {
        return false;
    }
    let amended = context.policy.with_amendment(&Amendment::Prefix(prefix.to_vec()));
    let mut prompting = segments.iter().filter(|segment| segment.decision != Decision::Allow);
    prompting.all(|segment| strictest_match(&amended, &segment.argv, request, context).is_some())
}

fn may_propose(prefix: &[String], context: &Context<'_>) -> bool {
    let banned = match context.semantics.amendments {
        Amendments::ProposedOnly => is_banned_at_any_path(prefix),
        // Codex holds only the model's request against the list, so the bare command `python3` proposes itself.
        Amendments::Trusted => false,
    };
    context.honours_prefix_rules && !banned && can_be_saved(prefix)
}

fn can_be_saved(prefix: &[String]) -> bool {
    // Writing the line and reading it back costs more than all the rest, and these need no escapes.
    let is_ordinary = |word: &String| {
        word.len() < 64 && word.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\' && byte != b'"')
    };
    // Nobody can review a longer one, and a few would take the file past its own limit.
    let is_short = || prefix.iter().map(|word| word.len() + 1).sum::<usize>() <= MAX_SCRIPT_BYTES;
    (1..16).contains(&prefix.len()) && prefix.iter().all(is_ordinary)
        || is_short() && Amendment::Prefix(prefix.to_vec()).line().is_ok()
}
