//! From the debug text of the rules that Codex loaded to a rule file that means the same.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::codex::wording::unquoted;
use crate::policy::words::{list, string};

/// A string in debug text.
pub(super) const STRING: &str = r#""(?:[^"\\]|\\.)*""#;

static ANY_STRING: LazyLock<Regex> = LazyLock::new(|| Regex::new(STRING).expect("it is valid"));
static WORDS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!(r"^\[(?:{STRING}(?:, )?)*\]")).expect("it is valid"));
static POSITION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"Single\(({STRING})\)|Alts\((\[(?:{STRING}(?:, )?)*\])\)")).expect("it is valid")
});
/// A rule, the start of one in an unknown form, or a string, which must not be taken for either.
static PART: LazyLock<Regex> = LazyLock::new(|| {
    let ending = |n| format!(r"decision: (?<decision{n}>\w+), justification: (?:None|Some\((?<why{n}>{STRING})\)) \}}");
    let forms = [
        format!(
            r#"PrefixRule \{{ pattern: PrefixPattern \{{ (?:canonical_matching: (?<caseless>\w+), )?first: (?<first>{STRING}), rest: (?<rest>(?:{STRING}|[^"{{}}])*) \}}, {}"#,
            ending(1)
        ),
        format!(r"NetworkRule \{{ host: (?<host>{STRING}), protocol: (?<protocol>\w+), {}", ending(2)),
        format!(r"(?<name>{STRING}): \[(?<paths>(?:AbsolutePathBuf\({STRING}\)(?:, )?)*)\]"),
        r"(?<unknown>\w*Rule \{)".to_owned(),
        STRING.to_owned(),
    ];
    Regex::new(&forms.join("|")).expect("it is valid")
});

/// The list of strings that `text` starts with.
pub(super) fn words(text: &str) -> Option<Vec<String>> {
    strings_in(WORDS.find(text)?.as_str())
}

fn strings_in(text: &str) -> Option<Vec<String>> {
    ANY_STRING.find_iter(text).map(|word| unquoted(word.as_str())).collect()
}

/// `None` if any of it cannot be read. Lines are in the form in which Codex saves them.
pub(super) fn as_file(text: &str) -> Option<String> {
    (text.starts_with("rules=Policy {") && text.ends_with("} }")).then_some(())?;
    let (mut prefixes, mut others) = (Vec::new(), String::new());
    for part in PART.captures_iter(text) {
        let group = |name: &str| part.name(name).map(|group| group.as_str());
        let quoted = |name: &str| Some(string(&unquoted(group(name)?)?));
        let why = quoted("why1").or(quoted("why2")).map_or(String::new(), |why| format!(", justification={why}"));
        if let Some(first) = quoted("first") {
            let mut pattern = vec![first];
            for position in POSITION.captures_iter(group("rest")?) {
                pattern.push(match position.get(1) {
                    Some(word) => string(&unquoted(word.as_str())?),
                    None => list(words(&position[2])?),
                });
            }
            let caseless = if group("caseless") == Some("true") { ", canonical_matching=True" } else { "" };
            let decision = ["allow", "prompt", "forbidden"]
                .into_iter()
                .find(|it| group("decision1").is_some_and(|own| own.eq_ignore_ascii_case(it)))?;
            let line =
                format!("prefix_rule(pattern=[{}], decision=\"{decision}\"{why}{caseless})\n", pattern.join(", "));
            prefixes.push((pattern.swap_remove(0), line));
        } else if let Some(host) = quoted("host") {
            let protocol = group("protocol")?.to_lowercase().replace("socks5", "socks5_");
            let decision = group("decision2")?.to_lowercase().replace("forbidden", "deny");
            others += &format!("network_rule(host={host}, protocol=\"{protocol}\", decision=\"{decision}\"{why})\n");
        } else if let Some(name) = quoted("name") {
            others += &format!("host_executable(name={name}, paths={})\n", list(strings_in(group("paths")?)?));
        } else if group("unknown").is_some() {
            return None;
        }
    }
    // Programs come in the order of a hash table, and a caseless rule comes twice.
    prefixes.sort_by(|(one, _), (other, _)| one.cmp(other));
    let mut seen = BTreeSet::new();
    Some(
        prefixes
            .iter()
            .map(|(_, line)| line.as_str())
            .filter(|line| seen.insert(*line))
            .chain([others.as_str()])
            .collect(),
    )
}
