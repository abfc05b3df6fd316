//! The variables that send a command's traffic to the proxy. Many tools have their own, which outrank the usual ones.

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::bail;
use permitsim_engine::proxy::Credentials;

use crate::cli::output;

/// A proxy in one of these is how the user's machine reaches the network.
const USUAL: [&str; 3] = ["http_proxy", "https_proxy", "all_proxy"];
/// These are set in both cases, as the usual ones are.
const OF_TOOLS: [&str; 6] =
    ["ftp_proxy", "ws_proxy", "wss_proxy", "npm_config_proxy", "npm_config_http_proxy", "npm_config_https_proxy"];
const IN_CAPITALS: [&str; 8] = [
    "BUNDLE_HTTP_PROXY",
    "BUNDLE_HTTPS_PROXY",
    "CARGO_HTTP_PROXY",
    "DOCKER_HTTP_PROXY",
    "DOCKER_HTTPS_PROXY",
    "PIP_PROXY",
    "YARN_HTTP_PROXY",
    "YARN_HTTPS_PROXY",
];
const EXCEPTIONS: [&str; 3] = ["no_proxy", "npm_config_noproxy", "BUNDLE_NO_PROXY"];
const SETTINGS: [(&str, &str); 4] = [
    ("NODE_USE_ENV_PROXY", "1"),
    ("ELECTRON_GET_USE_PROXY", "true"),
    // npm takes an empty variable for none, and then goes by its files.
    ("npm_config_noproxy", "none.invalid"),
    // Else git first tries without the password.
    ("GIT_HTTP_PROXY_AUTHMETHOD", "basic"),
];

/// The variables that are set and have one of these names. npm reads its own in any case, and with `-` for `_`.
fn set_among<'a>(names: impl Iterator<Item = &'a str> + Clone) -> impl Iterator<Item = String> {
    let set = env::vars_os().filter(|(_, value)| !value.is_empty()).filter_map(|(name, _)| name.into_string().ok());
    set.filter(move |name| names.clone().any(|known| known.eq_ignore_ascii_case(&name.replace('-', "_"))))
}

/// What a program prints, if it is installed.
fn printed_by(program: &str, arguments: &[&str]) -> Option<String> {
    let ran = Command::new(program).args(arguments).stdin(Stdio::null()).stderr(Stdio::null()).output().ok()?;
    Some(String::from_utf8_lossy(&ran.stdout).into_owned())
}

/// A setting of git's that names a proxy, or none, for all URLs or for some, or for a remote.
pub(super) struct GitProxy {
    key: String,
    is_empty: bool,
}

/// Those that count in this folder.
pub(super) fn git_proxies() -> Vec<GitProxy> {
    let listed = printed_by("git", &["config", "--null", "--get-regexp", r"^(http|remote)\.(.*\.)?proxy$"]);
    let settings = listed.iter().flat_map(|text| text.split('\0')).filter_map(|setting| setting.split_once('\n'));
    settings.map(|(key, value)| GitProxy { key: key.to_owned(), is_empty: value.is_empty() }).collect()
}

/// Node's `fetch` has heeded `NODE_USE_ENV_PROXY` only since 22.21 and 24.
pub(super) fn warn_of_old_node(command: &[OsString]) {
    let program = command.first().and_then(|program| Path::new(program).file_name()?.to_str());
    let uses_node = matches!(program, Some("node" | "npm" | "npx" | "pnpm" | "yarn"));
    let named = command.first().and_then(|node| node.to_str()).filter(|_| program == Some("node"));
    let Some(version) = uses_node.then(|| printed_by(named.unwrap_or("node"), &["--version"])).flatten() else {
        return;
    };
    let mut numbers = version.trim_start_matches('v').split('.').map_while(|number| number.parse::<u32>().ok());
    if let (Some(..22 | 23), _) | (Some(22), Some(..21)) = (numbers.next(), numbers.next()) {
        output::warn(format_args!(
            "`fetch` in Node {} ignores every proxy, so nobody is asked about the hosts that it reaches; use Node 22.21 or 24",
            version.trim()
        ));
    }
}

/// The proxy connects to hosts by itself, so it would go around a proxy that the user has. Values can hold passwords.
pub(super) fn check_upstream(may_bypass: bool, git_proxies: &[GitProxy]) -> anyhow::Result<()> {
    if may_bypass {
        return Ok(());
    }
    if let Some(name) = set_among(USUAL.into_iter()).next() {
        bail!(
            "{name} names a proxy, and permitsim cannot pass requests on to one; give --bypass-upstream to connect directly"
        );
    }
    // A key may hold a URL, and so a password.
    let of_git = git_proxies.iter().any(|proxy| !proxy.is_empty).then(|| "git's proxy setting".to_owned());
    for name in set_among(OF_TOOLS.into_iter().chain(IN_CAPITALS)).chain(of_git) {
        output::warn(format_args!(
            "{name} is replaced, so what is allowed goes directly to its host and not to that proxy"
        ));
    }
    Ok(())
}

pub(super) fn point_at_proxy(command: &mut Command, credentials: &Credentials, git_proxies: &[GitProxy]) {
    let (url, lower) = (credentials.http_url(), USUAL.into_iter().chain(OF_TOOLS));
    for name in
        set_among(lower.clone().chain(IN_CAPITALS).chain(EXCEPTIONS)).chain(["no_proxy", "NO_PROXY"].map(str::to_owned))
    {
        command.env_remove(name);
    }
    // `all_proxy` too: some clients, such as httpx, fail on a SOCKS5 URL even if they have no use for it.
    for name in lower.flat_map(|name| [name.to_owned(), name.to_uppercase()]).chain(IN_CAPITALS.map(str::to_owned)) {
        command.env(name, &url);
    }
    command.envs(SETTINGS).env("PERMITSIM_SOCKS_PROXY", credentials.socks_url());
    // git's setting outranks every variable above, and this outranks its files. The user's own entries stay.
    let count = env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse::<u32>().ok()).map_or(0, u64::from);
    let keys = git_proxies.iter().map(|proxy| proxy.key.as_str()).chain(["http.proxy"]);
    for (number, key) in (count..).zip(keys.clone()) {
        command.env(format!("GIT_CONFIG_KEY_{number}"), key).env(format!("GIT_CONFIG_VALUE_{number}"), &url);
        command.env("GIT_CONFIG_COUNT", (number + 1).to_string());
    }
    // This is how `git -c` passes settings on, and it outranks even those.
    if let Some(mut given) = env::var_os("GIT_CONFIG_PARAMETERS").filter(|given| !given.is_empty()) {
        keys.for_each(|key| given.push(format!(" '{}'='{url}'", key.replace('\'', r"'\''"))));
        command.env("GIT_CONFIG_PARAMETERS", given);
    }
}
