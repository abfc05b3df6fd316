//! Where `codex` semantics are kinder than Codex, so that a claim which held here may not hold there.

use permitsim_checker::Invariant;
use permitsim_engine::semantics::Semantics;

use crate::scenario::semantics::nearest_preset;

/// Stands in for "held" wherever [`not_modelled`] applies.
pub(crate) const HELD_IN_THE_MODEL: &str = "held in our model only";

/// How Codex is believed to break the claim in a way that no switch reproduces. `None` also for semantics that are not
/// reported as `codex`, since those make no claim about Codex. docs/differences.md has the whole list of differences.
pub(crate) fn not_modelled(invariant: Invariant, semantics: Semantics) -> Option<&'static str> {
    let how = match invariant {
        Invariant::AllowHasConsent => "In Codex 0.177.3 a command can pose as a script that was approved (recorded).",
        Invariant::DenyIsFinal | Invariant::ForbiddenNeverRuns | Invariant::CrashNeverLoosens => {
            "Codex 0.177.3 skips a symlinked rule file when it loads, and its restrictions with it (recorded)."
        }
        Invariant::SavedRuleSurvives => {
            "Codex 0.177.3 skips a symlinked rule file when it loads, and removes some rules at its first start (recorded)."
        }
        Invariant::BlameIsExact => {
            "Codex 0.177.3 is believed to look the call up again at a refusal, and so to blame another (not recorded)."
        }
        Invariant::FinishersAgree => {
            "In Codex 0.177.3 two finishers of a call are believed to be able to disagree (not recorded)."
        }
        _ => return None,
    };
    (nearest_preset(semantics).0 == "codex").then_some(how)
}
