//! A user's setup as the start of a scenario: its settings, and steps that write its rule files. Nothing else of it is kept.

use permitsim_engine::permissions::{ApprovalPolicy, Profile};

use crate::policy::setup::{LayerKind, Reach, Reviewer, Setup};
use crate::scenario::{Content, FORMAT, Located, NetworkSettings, Script, Step};

const SAVED_RULES: &str = "default.rules";

pub(crate) fn as_scenario(setup: &Setup) -> anyhow::Result<Script> {
    let mut script = Script { format: FORMAT, managed: setup.managed.clone(), ..Script::default() };
    if setup.network.reach.value == Reach::Proxied {
        script.network = NetworkSettings::from(&setup.network.config);
    }
    script.turn.policy = Some(setup.approval_policy.value).filter(|policy| *policy != ApprovalPolicy::default());
    script.turn.profile = Some(setup.permissions.value.profile).filter(|profile| *profile != Profile::default());
    script.turn.reviewer = Some(setup.reviewer.value).filter(|it| *it != Reviewer::User).map(Into::into);
    script.turn.honours_prefix_rules = setup.distrusted_model.as_ref().map(|_| false);
    // All go into the home, which is the one folder that a live run has. Their names keep the order in which they load.
    for (number, (kind, path)) in setup.rule_files.iter().enumerate() {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let place = match (kind, (*name).cmp(SAVED_RULES)) {
            (LayerKind::User, std::cmp::Ordering::Equal) => None,
            (LayerKind::User, std::cmp::Ordering::Less) | (LayerKind::System, _) => Some('a'),
            _ => Some('z'),
        };
        let (text, path) = (setup.text_of(path)?, place.map(|place| format!("rules/{place}{number:04}-{kind}.rules")));
        script.steps.push(Located::made(Step::Write(Content { path, text: text.to_string(), ..Content::default() })));
    }
    Ok(script)
}
