//! The JSON document that `replay --json` prints.

use serde::Serialize;

use super::Outcome;
use super::picture::Picture;
use crate::helpers::{RESULT_FORMAT, SOURCE_HASH};
use crate::live::TargetId;

#[derive(Serialize)]
pub(crate) struct ReplayDocument<'a> {
    format: u32,
    ok: bool,
    source_hash: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<&'a TargetId>,
    scenarios: Vec<ScenarioEntry<'a>>,
}

/// An outcome, with what the audit needs to draw it if something broke.
#[derive(Serialize)]
struct ScenarioEntry<'a> {
    #[serde(flatten)]
    outcome: &'a Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    picture: Option<Picture>,
}

impl<'a> ReplayDocument<'a> {
    pub(crate) fn of(outcomes: &'a [Outcome]) -> Self {
        let entry = |outcome: &'a Outcome| {
            let shown = Some(outcome).filter(|it| !it.ok() && it.skipped().is_none() || !it.violations.is_empty());
            ScenarioEntry { outcome, text: shown.and_then(Outcome::text), picture: shown.map(Outcome::picture) }
        };
        let (ok, scenarios) = (all_held(outcomes), outcomes.iter().map(entry).collect());
        let target = outcomes.iter().find_map(|outcome| Some(&outcome.live.as_ref()?.target));
        Self { format: RESULT_FORMAT, ok, source_hash: SOURCE_HASH, target, scenarios }
    }
}

/// Whether some scenario ran, and each that ran passed.
pub(crate) fn all_held(outcomes: &[Outcome]) -> bool {
    outcomes.iter().any(Outcome::ok) && outcomes.iter().all(|outcome| outcome.ok() || outcome.skipped().is_some())
}
