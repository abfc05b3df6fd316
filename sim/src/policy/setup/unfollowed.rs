//! Keys that bear on approvals and that we do not follow. Each gets a warning; any other unknown key is ignored.

use super::document::{Entry, Value};
use super::layers::Layers;

const HOOKS: &str = "a hook can allow or refuse what is reported here";
const OWN_APPROVALS: &str = "tools of MCP servers and apps have approvals of their own";
const NO_EFFECT: &str = "Codex 0.177.3 takes a user's hosts only from `domains`";
const SOCKETS: &str = "only hosts are judged here, and not Unix sockets";
const SOCKS: &str = "a SOCKS5 URL is judged as if that proxy were on";

/// A `*` stands for any one key.
const IN_CONFIG: [(&str, &str); 21] = [
    ("hooks", HOOKS),
    ("mcp_servers.*.default_tools_approval_mode", OWN_APPROVALS),
    ("mcp_servers.*.tools.*.approval_mode", OWN_APPROVALS),
    ("apps.*.default_tools_approval_mode", OWN_APPROVALS),
    ("apps.*.tools.*.approval_mode", OWN_APPROVALS),
    ("profiles.*.approval_policy", "Codex 0.177.3 reads a profile from NAME.config.toml, with --profile NAME"),
    ("profiles.*.sandbox_mode", "Codex 0.177.3 reads a profile from NAME.config.toml, with --profile NAME"),
    ("permissions.*.network.allowed_domains", NO_EFFECT),
    ("permissions.*.network.denied_domains", NO_EFFECT),
    ("features.network_proxy.allowed_domains", NO_EFFECT),
    ("features.network_proxy.denied_domains", NO_EFFECT),
    ("permissions.*.network.unix_sockets", SOCKETS),
    ("features.network_proxy.unix_sockets", SOCKETS),
    ("permissions.*.network.enable_socks5", SOCKS),
    ("features.network_proxy.enable_socks5", SOCKS),
    ("features.exec_permission_approvals", "a command may then ask for more rights inside the sandbox"),
    ("features.request_permissions_tool", "the model may then be granted more rights for a turn or a session"),
    ("auto_review", "what Guardian answers is not predicted"),
    ("allow_login_shell", "a command is judged as it is given, with `-lc` or `-c`"),
    ("rules", "Codex reads managed rules only from requirements.toml"),
    ("experimental_network", "Codex reads it only from requirements.toml"),
];

const IN_REQUIREMENTS: [(&str, &str); 8] = [
    ("hooks", HOOKS),
    ("allow_managed_hooks_only", HOOKS),
    ("remote_sandbox_config", "on a machine that it names, it changes which sandboxes are allowed"),
    ("auto_review", "it can send prompts to Guardian, and make a model ignore allow rules"),
    ("allow_login_shell", "a command is judged as it is given, with `-lc` or `-c`"),
    ("experimental_network.unix_sockets", SOCKETS),
    ("approval_policy", "requirements take `allowed_approval_policies`"),
    ("sandbox_mode", "requirements take `allowed_sandbox_modes`"),
];

pub(super) fn warnings(layers: &Layers) -> Vec<String> {
    let mut warnings = Vec::new();
    for (file, keys) in [(&layers.config, &IN_CONFIG[..]), (&layers.requirements, &IN_REQUIREMENTS)] {
        for (path, why) in keys {
            let found = path.split('.').fold(vec![file.root()], |tables, key| below(&tables, key));
            let counts = |entry: &&Entry<'_>| !changes_nothing(path, entry);
            warnings.extend(found.iter().find(counts).map(|entry| entry.says(format_args!("is not followed: {why}"))));
        }
    }
    for hooks in layers.folders.iter().map(|(_, folder)| folder.join("hooks.json")).filter(|file| file.is_file()) {
        warnings.push(format!("{} is not followed: {HOOKS}", hooks.display()));
    }
    warnings
}

fn below<'a>(tables: &[Entry<'a>], key: &str) -> Vec<Entry<'a>> {
    let children = tables.iter().flat_map(|table| table.children().unwrap_or_default());
    children.filter(|(name, _)| key == "*" || key == *name).map(|(_, entry)| entry).collect()
}

fn changes_nothing(path: &str, entry: &Entry<'_>) -> bool {
    match &entry.node.value {
        // These two are on by default, and every other flag is off.
        Value::Scalar(toml::Value::Boolean(on)) => {
            *on == (path.ends_with("enable_socks5") || path == "allow_login_shell")
        }
        // Codex keeps its own notes on hooks there.
        Value::Table(keys) => keys.keys().all(|key| path == "hooks" && key == "state"),
        Value::Scalar(_) | Value::List(_) => false,
    }
}
