//! What workloads are made of. There is little of each, so that steps collide.

use permitsim_engine::EnvironmentId;
use permitsim_engine::rules::ManagedRules;

use crate::scenario::{HostName, Name, PatternText};

/// More than a workload can draw: 240 draws, each of at most 12 steps.
const NAMES: usize = 3000;

pub(super) const COMMANDS: [&str; 5] = ["make", "git push", "ff x", "rm -f x", "python3"];

/// `{}` stands for the command. Each comes with what else it spells, and whether it spells that command at all.
pub(super) const SPELLINGS: [(&str, Option<&str>, bool); 14] = [
    ("{}  ", None, true),
    ("true && {}", Some("true"), true),
    ("env {}", None, true),
    ("timeout 5 {}", None, true),
    ("sudo -u me {}", None, true),
    ("sh -c '{}'", None, true),
    ("eval {}", None, true),
    ("/opt/{}", None, true),
    ("echo {}", Some("echo"), false),
    ("{} >log", None, true),
    ("X=1 {}", None, true),
    ("({})", None, true),
    ("true & {}", Some("true"), true),
    ("echo $({})", Some("echo"), true),
];

pub(super) const PREFIX_RULES: [&str; 8] = [
    r#"prefix_rule(["ff"], "forbidden")"#,
    r#"prefix_rule(["git", "push"], "forbidden")"#,
    r#"prefix_rule(["make"], "forbidden")"#,
    r#"prefix_rule(["git"], "prompt")"#,
    r#"prefix_rule(["make"], "prompt")"#,
    r#"prefix_rule(["git"], "allow")"#,
    r#"prefix_rule(["make"], "allow")"#,
    r#"prefix_rule(["ff", ["x", "y"]], "allow")"#,
];

/// One for each thread, so that no two share a reference count.
pub(in crate::search) struct Vocabulary {
    pub(super) sessions: [Name; 3],
    pub(super) requests: Vec<Name>,
    pub(super) calls: Vec<Name>,
    pub(super) environments: [EnvironmentId; 2],
    pub(super) hosts: [HostName; 3],
    pub(super) patterns: [PatternText; 3],
    pub(super) managed: ManagedRules,
}

impl Vocabulary {
    pub(in crate::search) fn new() -> Self {
        let names = |kind| (0..NAMES).map(|number| Name::made(format!("{kind}{number}"))).collect();
        let managed = r#"prefix_rules = [
            { pattern = [{ token = "git" }], decision = "prompt-user" },
            { pattern = [{ token = "ff" }], decision = "forbidden" },
        ]"#;
        Self {
            sessions: ["main", "two", "three"].map(Name::made),
            requests: names("request"),
            calls: names("call"),
            environments: ["local", "remote"].map(EnvironmentId::new),
            hosts: ["a.example", "b.example", "10.0.0.1"].map(HostName::new),
            patterns: ["a.example", "b.example", "*.example"]
                .map(|text| text.to_owned().try_into().expect("it is a pattern")),
            managed: toml::from_str(managed).expect("they are rules"),
        }
    }
}
