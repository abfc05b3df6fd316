//! Rules that load but do less, or more, than they seem to.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use permitsim_engine::command::{commands_inside, is_banned_prefix};
use permitsim_engine::network::Pattern;
use permitsim_engine::rules::{Decision, HostExecutable, NetworkRule, Policy, PrefixRule};
use serde::Serialize;

use super::{Location, from_file};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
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
}

/// Another rule, which leaves one without effect.
#[derive(Clone, Serialize)]
pub(crate) struct Cover {
    pub(crate) kind: FindingKind,
    #[serde(flatten)]
    by: Location,
}

impl fmt::Display for Cover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            FindingKind::Shadowed => write!(f, "the stricter rule at {} covers all that this one does", self.by),
            FindingKind::Dead => write!(f, "the entry at {} replaces this one", self.by),
            _ => write!(f, "the rule at {} already covers all that this one does", self.by),
        }
    }
}

/// For each rule of a policy, in its order, what covers it.
pub(super) struct Covers {
    pub(super) prefix: Vec<Option<Cover>>,
    pub(super) network: Vec<Option<Cover>>,
}

impl Covers {
    pub(super) fn new(policy: &Policy) -> Self {
        Self { prefix: prefix_covers(policy), network: network_covers(policy) }
    }
}

fn prefix_covers(policy: &Policy) -> Vec<Option<Cover>> {
    let cover = |kind, by: &PrefixRule| Cover { kind, by: Location::of(from_file(by.source())) };
    // Repeats are settled here, so that a line saved a thousand times is compared with the others once.
    let mut first = BTreeMap::new();
    let mut uses: BTreeMap<&str, usize> = BTreeMap::new();
    for word in policy.prefix_rules().flat_map(PrefixRule::pattern).filter(|words| words.len() > 1).flatten() {
        *uses.entry(word).or_default() += 1;
    }
    let each = policy.prefix_rules().map(|rule| {
        let pattern: Vec<BTreeSet<_>> = rule.pattern().map(Iterator::collect).collect();
        let original: &PrefixRule = first.entry((pattern, rule.decision(), rule.is_canonical())).or_insert(rule);
        if !std::ptr::eq(original, rule) {
            return Some(cover(FindingKind::Redundant, original));
        }
        // Whatever covers the rule matches each command that it spells, so one of them finds every candidate.
        // The rarest words find the fewest others.
        let spelled: Vec<_> = rule.pattern().filter_map(|words| words.min_by_key(|word| uses.get(word))).collect();
        let matches = policy.exact_matches(&spelled);
        let wider = matches.iter().map(|found| found.rule()).filter(|other| {
            (other.decision() > rule.decision() || other.decision() == rule.decision() && !includes(rule, other))
                && includes(other, rule)
        });
        let strictest = wider.max_by_key(|other| other.decision())?;
        Some(cover(
            if strictest.decision() > rule.decision() { FindingKind::Shadowed } else { FindingKind::Redundant },
            strictest,
        ))
    });
    each.collect()
}

/// Whether `wide` matches every command that `narrow` does.
fn includes(wide: &PrefixRule, narrow: &PrefixRule) -> bool {
    let fold = |word: &str| if wide.is_canonical() { word.to_ascii_lowercase() } else { word.to_owned() };
    (wide.is_canonical() || !narrow.is_canonical())
        && wide.pattern().count() <= narrow.pattern().count()
        && wide.pattern().zip(narrow.pattern()).all(|(wide, mut narrow)| {
            let wide: BTreeSet<_> = wide.map(fold).collect();
            narrow.all(|word| wide.contains(&fold(word)))
        })
}

fn network_covers(policy: &Policy) -> Vec<Option<Cover>> {
    let cover = |kind, by: &NetworkRule| Cover { kind, by: Location::of(from_file(by.source())) };
    // A deny covers every protocol, so it is filed under none.
    let key = |rule: &NetworkRule| (rule.host().clone(), (rule.decision() == Decision::Allow).then(|| rule.protocol()));
    let counts = |rule: &&NetworkRule| rule.decision() != Decision::Prompt;
    let mut first = BTreeMap::new();
    for rule in policy.network_rules().filter(counts) {
        first.entry(key(rule)).or_insert(rule);
    }
    let each = policy.network_rules().map(|rule| {
        let original = first[&key(Some(rule).filter(counts)?)];
        match first.get(&(rule.host().clone(), None)) {
            Some(deny) if rule.decision() == Decision::Allow => Some(cover(FindingKind::Shadowed, deny)),
            _ => (!std::ptr::eq(original, rule)).then(|| cover(FindingKind::Redundant, original)),
        }
    });
    each.collect()
}

pub(super) fn replaced(entry: &HostExecutable, policy: &Policy) -> Option<Cover> {
    let in_force = policy.host_executable(entry.name()).filter(|in_force| *in_force != entry)?;
    Some(Cover { kind: FindingKind::Dead, by: Location::of(in_force.source()) })
}

/// Programs that run, fetch or destroy whatever their arguments say, and that the ban list lets through.
const OPEN_ENDED: [&str; 22] = [
    "awk", "bunx", "chmod", "command", "curl", "dd", "doas", "docker", "eval", "exec", "find", "nice", "nohup", "npm",
    "npx", "pnpm", "ssh", "time", "timeout", "uvx", "wget", "xargs",
];

/// What is wrong with a prefix rule, taken alone.
pub(super) fn of_prefix_rule(rule: &PrefixRule) -> Option<(FindingKind, String)> {
    dead(rule).map(|message| (FindingKind::Dead, message)).or_else(|| too_wide(rule))
}

fn dead(rule: &PrefixRule) -> Option<String> {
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
    } else if let [_, "-c" | "-lc" | "-Command", script] = *words().collect::<Vec<_>>()
        && let Some(name) = program.rsplit(['/', '\\']).next()
        && matches!(name.trim_end_matches(".exe"), "sh" | "bash" | "zsh" | "pwsh" | "powershell")
        && !script.trim().is_empty()
        && script.chars().all(|character| character.is_ascii_alphanumeric() || " -_./".contains(character))
    {
        let words: Vec<_> = script.split_whitespace().collect();
        Some(format!("words compare whole, so this covers at most that one script: write {words:?}"))
    } else {
        None
    }
}

fn too_wide(rule: &PrefixRule) -> Option<(FindingKind, String)> {
    // Positions multiply, and a longer prefix is rarely open-ended.
    if rule.decision().restricts() || rule.pattern().count() > 6 {
        return None;
    }
    let mut prefixes = vec![Vec::new()];
    for words in rule.pattern() {
        let longer =
            prefixes.iter().flat_map(|prefix| words.clone().map(|word| [prefix, &[word.to_owned()][..]].concat()));
        prefixes = longer.take(10_000).collect();
    }
    prefixes.into_iter().find_map(|prefix| {
        let kind = if is_banned_prefix(&prefix) { FindingKind::Banned } else { FindingKind::OverWide };
        (kind == FindingKind::Banned || is_open_ended(&prefix) || wraps_anything(&prefix)).then(|| {
            (kind, format!("`{}` is allowed with any arguments, outside the sandbox: add more words", prefix.join(" ")))
        })
    })
}

fn is_open_ended(prefix: &[String]) -> bool {
    let Some((program, arguments)) = prefix.split_first() else { return false };
    let name = program.rsplit('/').next().unwrap_or(program);
    let unversioned = name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
    [name, unversioned].iter().any(|name| is_banned_prefix(&[&[(*name).to_owned()], arguments].concat()))
        || arguments.is_empty() && OPEN_ENDED.contains(&name)
        || name == "rm" && arguments.iter().all(|word| word.starts_with('-'))
}

/// Whether the word that follows `prefix` would be run as a program, or handed to one that is open-ended.
fn wraps_anything(prefix: &[String]) -> bool {
    const NEXT: &str = "next-word";
    let inside = commands_inside(&[prefix, &[NEXT.to_owned()]].concat());
    let mut before_next = inside.iter().filter_map(|command| command.split_last()).filter(|(last, _)| *last == NEXT);
    before_next.any(|(_, before)| before.is_empty() || is_open_ended(before))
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
