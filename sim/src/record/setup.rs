//! A user's setup as the start of a scenario: its settings, and steps that write its rule files. Nothing else of it is kept.

use std::cmp::Ordering;

use permitsim_engine::permissions::{ApprovalPolicy, Profile};

use super::kept_setup::KeptSetup;
use crate::policy::setup::{LayerKind, Reach, Reviewer, Setup};
use crate::scenario::{Content, FORMAT, NetworkSettings, Script};

const SAVED_RULES: &str = "default.rules";

pub(crate) fn as_scenario(setup: &Setup) -> anyhow::Result<Script> {
    let mut script = Script { format: FORMAT, ..Script::default() };
    with_files_of(setup, |_| true)?.apply_to(&mut script);
    script.turn.policy = Some(setup.approval_policy.value).filter(|policy| *policy != ApprovalPolicy::default());
    script.turn.profile = Some(setup.permissions.value.profile).filter(|profile| *profile != Profile::default());
    script.turn.reviewer = Some(setup.reviewer.value).filter(|it| *it != Reviewer::User).map(Into::into);
    Ok(script)
}

/// What `tap` keeps. A transcript has each turn's settings, and the user's own rule files are copied as they are.
pub(crate) fn for_a_transcript(setup: &Setup) -> anyhow::Result<KeptSetup> {
    let mut kept = with_files_of(setup, |kind| kind != LayerKind::User)?;
    kept.tmpdir = Some(std::env::temp_dir());
    Ok(kept)
}

pub(super) fn with_files_of(setup: &Setup, is_wanted: impl Fn(LayerKind) -> bool) -> anyhow::Result<KeptSetup> {
    let mut kept = KeptSetup::default();
    kept.managed = setup.managed.clone();
    kept.network = (setup.network.reach.value == Reach::Proxied).then(|| NetworkSettings::from(&setup.network.config));
    kept.honours_prefix_rules = setup.distrusted_model.as_ref().map(|_| false);
    // All go into the home, which is the one folder that a live run has. Their names keep the order in which they load.
    for (number, (kind, path)) in setup.rule_files.iter().enumerate().filter(|(_, (kind, _))| is_wanted(*kind)) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let place = match (kind, (*name).cmp(SAVED_RULES)) {
            (LayerKind::User, Ordering::Equal) => None,
            (LayerKind::User, Ordering::Less) | (LayerKind::System, _) => Some('a'),
            _ => Some('z'),
        };
        let (text, path) = (setup.text_of(path)?, place.map(|place| format!("rules/{place}{number:04}-{kind}.rules")));
        kept.rule_files.push(Content { path, text: text.to_string(), ..Content::default() });
    }
    Ok(kept)
}
