//! When Codex asks, and whom: the user's choice, held to the administrator's lists.

use permitsim_engine::Routing;
use permitsim_engine::permissions::{ApprovalPolicy, Granular};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::document::Entry;
use super::layers::Layers;
use super::setting::Setting;
use super::trust::Trust;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum WrittenPolicy {
    Untrusted,
    #[serde(alias = "on-failure")]
    OnRequest,
    Never,
    Granular {
        sandbox_approval: bool,
        rules: bool,
        mcp_elicitations: bool,
        #[serde(default)]
        skill_approval: bool,
        #[serde(default)]
        request_permissions: bool,
    },
}

impl From<WrittenPolicy> for ApprovalPolicy {
    fn from(written: WrittenPolicy) -> Self {
        match written {
            WrittenPolicy::Untrusted => Self::Untrusted,
            WrittenPolicy::OnRequest => Self::OnRequest,
            WrittenPolicy::Never => Self::Never,
            WrittenPolicy::Granular {
                sandbox_approval,
                rules,
                mcp_elicitations,
                skill_approval,
                request_permissions,
            } => {
                let mut flags = Granular::default();
                (flags.sandbox_approval, flags.rules, flags.mcp_elicitations) =
                    (sandbox_approval, rules, mcp_elicitations);
                (flags.skill_approval, flags.request_permissions) = (skill_approval, request_permissions);
                Self::Granular(flags)
            }
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Reviewer {
    #[default]
    User,
    #[serde(alias = "guardian_subagent")]
    AutoReview,
}

impl From<Reviewer> for Routing {
    fn from(reviewer: Reviewer) -> Self {
        match reviewer {
            Reviewer::User => Self::User,
            Reviewer::AutoReview => Self::AutoReview,
        }
    }
}

pub(super) fn policy(layers: &Layers, flag: Option<ApprovalPolicy>) -> anyhow::Result<Setting<ApprovalPolicy>> {
    const KEY: &str = "approval_policy";
    let config = layers.config.root();
    let chosen = match (flag, config.value(KEY)?, layers.project.trust(&config)?) {
        (_, Some((WrittenPolicy::Untrusted, entry)), _) => {
            return Err(entry.error("can no longer be `untrusted` in a configuration file; remove it"));
        }
        (Some(policy), _, _) => Setting::from_flag(KEY, policy, "--approval-policy"),
        (None, Some((policy, entry)), _) => Setting::at(policy.into(), &entry),
        (None, None, Some((Trust::Untrusted, entry))) => {
            Setting::following(KEY, ApprovalPolicy::Untrusted, &entry, "the default for an untrusted project")
        }
        (None, None, _) => Setting::by_default(KEY, ApprovalPolicy::OnRequest),
    };
    let allowed = match layers.managed_config.root().value::<WrittenPolicy>(KEY)? {
        Some((only, entry)) => Some((vec![only], entry)),
        None => allowed(layers, "allowed_approval_policies")?,
    };
    Ok(held_to(chosen, allowed))
}

pub(super) fn reviewer(layers: &Layers) -> anyhow::Result<Setting<Reviewer>> {
    const KEY: &str = "approvals_reviewer";
    let chosen = layers.config.root().value(KEY)?.map(|(reviewer, entry)| Setting::at(reviewer, &entry));
    let allowed = allowed::<Reviewer>(layers, "allowed_approvals_reviewers")?;
    Ok(held_to(chosen.unwrap_or(Setting::by_default(KEY, Reviewer::User)), allowed))
}

/// The configured model, if it is one that ignores allow rules.
pub(super) fn distrusted_model(layers: &Layers) -> anyhow::Result<Option<Setting<String>>> {
    let model = layers.config.root().value::<String>("model")?.filter(|(name, _)| name.starts_with("gpt-daybreak-"));
    Ok(model
        .map(|(name, entry)| Setting::following("model", name, &entry, "this model ignores allow rules for commands")))
}

/// A list of the requirements. It is not empty.
pub(super) fn allowed<'a, T: DeserializeOwned>(
    layers: &'a Layers,
    key: &str,
) -> anyhow::Result<Option<(Vec<T>, Entry<'a>)>> {
    match layers.requirements.root().value::<Vec<T>>(key)? {
        Some((list, entry)) if list.is_empty() => Err(entry.error("cannot be empty")),
        list => Ok(list),
    }
}

/// A value that is not allowed gives way to the first that is.
fn held_to<T: Copy + PartialEq + std::fmt::Display>(
    chosen: Setting<T>,
    allowed: Option<(Vec<impl Into<T>>, Entry<'_>)>,
) -> Setting<T> {
    let Some((allowed, entry)) = allowed else { return chosen };
    let allowed: Vec<T> = allowed.into_iter().map(Into::into).collect();
    if allowed.contains(&chosen.value) { chosen } else { chosen.overruled(allowed[0], &entry) }
}
