//! Why our engine most likely departed from a recording. It is a guess from the expectation that was not met.

use crate::codex::wording::MODELLED_VERSION;
use crate::scenario::{Expect, Script, Step, names};

const RULE: &str = "a rule that the scenario lacks: a managed one, or one of the system or of a project; `tap` copies \
    them, or add it under `managed` or with a `write` step";
const ALLOWED_UNASKED: &str = "an allow rule that the scenario lacks, a hook, the automatic reviewer or an answer that was not recorded; add the rule with a \
    `write` step, or an `answer` for the reviewer";
const OTHER_RULES: &str = "the starting rules are not those that Codex had, or they were edited later; name them with -r, \
    or add a `write` step";
const INFERRED: &str =
    "an inferred input of the command, such as `escalated`, or starting rules that differ from Codex's";
const FOLDERS: &str = "the sandbox could write to other folders than the recording says; set the patch's `preapproved`";
const LISTS: &str =
    "network lists or rules that the scenario lacks, or a request that the recording does not show; see `network`";
const OWNER: &str = "a request belongs to another command than was inferred; change its `call`";
const ORDER: &str = "Codex took two events that crossed in the other order; reorder the steps";

/// Of the first divergence, which is at the step with this offset.
pub(super) fn likely(script: &Script, offset: usize) -> String {
    let step = script.steps.iter().rfind(|step| step.offset == offset).map(|step| &step.value);
    let cause = if let Some(Step::Expect(expect)) = step { of_expectation(script, expect) } else { ORDER };
    match script.codex_version.as_ref().filter(|version| *version != MODELLED_VERSION) {
        Some(version) => {
            format!("Codex {version} differs from {MODELLED_VERSION}, which our model is of; or else {cause}")
        }
        None => cause.to_owned(),
    }
}

fn of_expectation(script: &Script, expect: &Expect) -> &'static str {
    let review = expect.review.as_ref();
    let name = review.map(|review| &review.of).or(names(&expect.allowed).first()).or(names(&expect.denied).first());
    let mut steps = script.steps.iter().map(|step| &step.value);
    let Some(request) = name.and_then(|name| steps.find(|step| step.new_request() == Some(name))) else {
        return match expect {
            Expect { succeeded: Some(_), .. } | Expect { rejected: Some(_), .. } => OWNER,
            Expect { turn: Some(_), .. } => ORDER,
            _ => OTHER_RULES,
        };
    };
    let was_answered = steps.any(|step| matches!(step, Step::Answer(reply) if Some(&reply.to) == name));
    let words = review.and_then(|review| review.reason.as_deref()).or(expect.why.as_deref());
    match request {
        Step::Request(_) | Step::Command(_) if script.guessed_rules => OTHER_RULES,
        Step::Request(_) => LISTS,
        Step::Patch(_) if !was_answered || review.is_some() => FOLDERS,
        _ if words.is_some_and(|words| words.starts_with('`')) => RULE,
        _ if review.is_some_and(|review| review.reason.is_none()) => RULE,
        _ if review.is_some() => INFERRED,
        _ if was_answered => ORDER,
        _ if expect.allowed.is_some() => ALLOWED_UNASKED,
        _ => RULE,
    }
}
