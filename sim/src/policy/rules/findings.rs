//! Rules that load but do not match what they seem to, and the kinds of all findings.

use permitsim_engine::network::Pattern;
use permitsim_engine::rules::{Decision, NetworkRule, PrefixRule};
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum FindingKind {
    Unloadable,
    Symlink,
    Dead,
    Redundant,
    Shadowed,
    Banned,
    OverWide,
    Port,
    LooserInCodex,
    Credential,
}

/// Why a prefix rule does not match what it seems to.
pub(super) fn dead(rule: &PrefixRule) -> Option<String> {
    let program = rule.program();
    let is_path = program.contains(['/', '\\']);
    let words = || rule.pattern().flatten();
    if program.is_empty() {
        Some("no program has an empty name".to_owned())
    } else if program.contains(char::is_whitespace) && !is_path {
        let words: Vec<_> = program.split_whitespace().collect();
        Some(format!("`{program}` is compared with one word: write {words:?}"))
    } else if program.contains('=') && !is_path {
        Some(format!("`{program}` is an assignment, and a script with one is never split into words"))
    } else if let Some(star) = words().find(|word| matches!(*word, "*" | "**" | ".*")) {
        Some(format!("`{star}` is no wildcard and matches only itself; further arguments are free without it"))
    } else if let Some(operator) = words().find(|word| matches!(*word, "|" | "||" | "&&" | ">" | ">>" | "2>&1")) {
        Some(format!("`{operator}` is shell syntax, not a word of a command: write one rule for each command"))
    } else {
        whole_script(rule)
    }
}

/// For a rule that names a shell and then a simple command as its script.
fn whole_script(rule: &PrefixRule) -> Option<String> {
    let [_, mut flags, mut scripts] = <[_; 3]>::try_from(rule.pattern().take(4).collect::<Vec<_>>()).ok()?;
    flags.find(|flag| matches!(*flag, "-c" | "-lc" | "-Command"))?;
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || " -_./".contains(letter);
    let script = scripts.find(|script| !script.trim().is_empty() && script.chars().all(is_plain))?;
    match rule.program().rsplit(['/', '\\']).next()?.trim_end_matches(".exe") {
        "sh" | "bash" | "zsh" => {
            let words: Vec<_> = script.split_whitespace().collect();
            Some(format!("the script `{script}` is split, and only its command is judged: write {words:?}"))
        }
        "pwsh" | "powershell" => Some(format!(
            "words compare whole, so this covers `{script}` and no script with more arguments. PowerShell scripts are \
             never split here: keep the rule, and list each script"
        )),
        _ => None,
    }
}

/// What is wrong with a network rule, taken alone.
pub(super) fn of_network_rule(rule: &NetworkRule) -> Option<(FindingKind, String)> {
    let (written, host) = (rule.written_host(), rule.host().as_str());
    if rule.decision() == Decision::Prompt {
        Some((FindingKind::Dead, "a network rule that prompts has no effect".to_owned()))
    } else if rule.decision() == Decision::Allow && host.parse::<Pattern>().is_err() {
        Some((
            FindingKind::Dead,
            format!("`{written}` is not a host name, and makes sessions drop every network allow rule"),
        ))
    } else if host.is_empty() || host.contains(['@', '\\', '[', ']', '{', '}']) {
        Some((FindingKind::Dead, format!("`{written}` is not a host name")))
    } else if !host.is_ascii() {
        Some((FindingKind::Dead, format!("clients send the name `{written}` in ASCII: write its xn-- form")))
    } else if written.matches(':').count() > host.matches(':').count() {
        Some((FindingKind::Port, format!("the port in `{written}` is ignored: the rule covers every port of {host}")))
    } else {
        None
    }
}
