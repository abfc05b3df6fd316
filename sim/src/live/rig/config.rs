//! A scenario's settings, as the files that Codex reads them from.

use std::path::Path;
use std::{fs, io};

use permitsim_engine::network::Unlisted;
use permitsim_engine::permissions::{ApprovalPolicy, Granular, Profile};
use permitsim_engine::rules::ManagedRules;
use serde_json::{Value, json};

use super::machine::{self, USER_HOME};
use crate::scenario::{PatternText, Script};

/// Our engine reads its settings from here.
pub(super) const SCENARIO: &str = "/etc/scenario.toml";
/// The permission profile that has the proxy.
const PROFILE: &str = "permitsim";

pub(super) fn write(script: &Script) -> io::Result<()> {
    let home = script.home();
    fs::create_dir_all(home.join("rules"))?;
    machine::add_shell(Path::new(script.shell()))?;
    fs::write("/etc/passwd", format!("user:x:0:0::{USER_HOME}:{}\n", script.shell()))?;
    fs::write("/etc/nsswitch.conf", "passwd: files\nhosts: files\n")?;
    fs::write("/etc/host.conf", "multi on\n")?;
    fs::write(SCENARIO, script.to_string())?;
    // Without it, a start is the home's first, and removes some rules.
    fs::write(home.join(".sandbox_migration"), "v1\n")?;
    // By way of text, since with Starlark's features a JSON number does not serialize as a number.
    let as_toml = |settings: Value| serde_json::from_str::<toml::Table>(&settings.to_string()).map(|it| it.to_string());
    fs::write(home.join("config.toml"), as_toml(user_settings(script))?)?;
    fs::write("/etc/codex/requirements.toml", as_toml(requirements(script))?)
}

fn user_settings(script: &Script) -> Value {
    let network = &script.network;
    json!({
        // The one bundled model that calls `exec_command` directly.
        "model": "gpt-5.5",
        "model_provider": "scripted",
        "model_providers": { "scripted": {
            "name": "scripted",
            "wire_api": "responses",
            "request_max_retries": 0,
            "stream_max_retries": 0,
            "stream_idle_timeout_ms": 86_400_000,
        } },
        "check_for_update_on_startup": false,
        "web_search": "disabled",
        "analytics": { "enabled": false },
        "feedback": { "enabled": false },
        "skills": { "bundled": { "enabled": false } },
        "features": {
            "network_proxy": true,
            "apps": false,
            "plugins": false,
            "remote_plugin": false,
            "shell_snapshot": false,
            "daemon_auto_start": false,
        },
        "default_permissions": PROFILE,
        "permissions": { PROFILE: {
            "extends": ":workspace",
            "network": {
                "enabled": true,
                "allow_local_binding": network.local_binding,
                "mode": network.mode,
                "domains": domains(&network.allow, &network.deny),
            },
        } },
    })
}

fn requirements(script: &Script) -> Value {
    let (network, mut requirements) = (&script.network, json!({}));
    if script.managed != ManagedRules::default() {
        requirements["rules"] = json!(script.managed);
    }
    // Codex asks about a host only if this table is there.
    if network.unlisted != Unlisted::Refuse {
        let mut table = json!({ "enabled": true, "allow_local_binding": network.local_binding });
        if network.unlisted == Unlisted::ManagedOnly {
            table["managed_allowed_domains_only"] = json!(true);
        }
        if !network.managed.allow.is_empty() || !network.managed.deny.is_empty() {
            table["domains"] = domains(&network.managed.allow, &network.managed.deny);
        }
        if !network.review.is_empty() {
            table["review_domains"] = json!(network.review);
        }
        requirements["experimental_network"] = table;
    }
    requirements
}

/// Codex has one map for both lists, so a pattern that is on both is denied.
fn domains(allow: &[PatternText], deny: &[PatternText]) -> Value {
    let entries = allow.iter().map(|it| (it, "allow")).chain(deny.iter().map(|it| (it, "deny")));
    entries.map(|(pattern, action)| (String::from(pattern.clone()), action)).collect()
}

/// As the app-server's messages have it.
pub(super) fn policy(policy: ApprovalPolicy) -> Value {
    let ApprovalPolicy::Granular(flags) = policy else { return json!(policy) };
    let Granular { sandbox_approval, rules, mcp_elicitations, skill_approval, request_permissions, .. } = flags;
    json!({ "granular": {
        "sandbox_approval": sandbox_approval,
        "rules": rules,
        "mcp_elicitations": mcp_elicitations,
        "skill_approval": skill_approval,
        "request_permissions": request_permissions,
    } })
}

/// The parameter of `turn/start` that changes to this profile.
pub(super) fn profile(profile: Profile) -> (&'static str, Value) {
    match profile {
        Profile::Disabled => ("sandboxPolicy", json!({ "type": "dangerFullAccess" })),
        Profile::External => ("sandboxPolicy", json!({ "type": "externalSandbox", "networkAccess": "enabled" })),
        _ => ("permissions", json!(PROFILE)),
    }
}
