//! Allow rules under which later arguments can do anything. `open_ended.toml` has the commands that we know of.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use permitsim_engine::command::{commands_inside, is_banned_prefix};
use permitsim_engine::rules::{PrefixRule, fold_case};
use serde::Deserialize;

/// Positions multiply, so only this many of a rule's prefixes are tried.
const MOST_PREFIXES: usize = 1_000;
/// How far runners and wrappers are followed into each other.
const MOST_DEPTH: usize = 4;
/// After one of these, any program only prints or checks.
const HARMLESS_OPTIONS: &str = "--version -version -V --help -h --check --dry-run --list";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kind {
    Interpreters,
    Runners,
    Options,
    Writers,
    Tasks,
}

struct Entry {
    kind: Kind,
    /// What follows the program: the alternatives of each position, or none for any word.
    head: Vec<Vec<String>>,
    tail: Vec<String>,
}

#[derive(Default)]
struct Program {
    entries: Vec<Entry>,
    /// The options that take the next word as their value.
    valued: Vec<String>,
    /// Those after which it only prints or checks.
    harmless: Vec<String>,
}

#[derive(Deserialize)]
struct Data {
    kinds: BTreeMap<Kind, Vec<String>>,
    valued: BTreeMap<String, String>,
    harmless: BTreeMap<String, String>,
}

static PROGRAMS: LazyLock<BTreeMap<String, Program>> = LazyLock::new(|| {
    let data: Data = toml::from_str(include_str!("open_ended.toml")).expect("a test reads it");
    let list =
        |words: &str, separator| words.split(separator).filter(|it| *it != "_").map(str::to_owned).collect::<Vec<_>>();
    let mut all = BTreeMap::<_, Program>::new();
    for (kind, line) in data.kinds.iter().flat_map(|(kind, lines)| lines.iter().map(move |line| (*kind, line))) {
        let (head, tail) = line.split_once('|').expect("an entry has two parts");
        let mut head = head.split_whitespace().map(|words| list(words, ','));
        let (programs, head) = (head.next().expect("a head has a program"), head.collect::<Vec<_>>());
        for program in programs {
            let tail = shlex::split(tail).expect("a tail is in shell words");
            all.entry(program).or_default().entries.push(Entry { kind, head: head.clone(), tail });
        }
    }
    for (programs, options) in &data.valued {
        list(programs, ',').into_iter().for_each(|name| all.entry(name).or_default().valued = list(options, ' '));
    }
    for (programs, options) in &data.harmless {
        list(programs, ',').into_iter().for_each(|name| all.entry(name).or_default().harmless = list(options, ' '));
    }
    all
});

pub(super) struct Opening {
    pub(super) kind: Kind,
    /// The words that the rule spells.
    pub(super) prefix: Vec<String>,
    /// A command that starts with them.
    pub(super) example: Vec<String>,
}

/// Some of the word sequences that a rule spells: all if they are few, and else enough to have each word once.
pub(super) fn prefixes(rule: &PrefixRule) -> impl Iterator<Item = Vec<String>> {
    let positions: Vec<Vec<_>> = rule.pattern().map(|words| words.take(MOST_PREFIXES).collect()).collect();
    let all =
        positions.iter().try_fold(1_usize, |count, words| Some(count * words.len()).filter(|it| *it <= MOST_PREFIXES));
    let count = all.or(positions.iter().map(Vec::len).max()).unwrap_or(0);
    (0..count).map(move |mut number| {
        let pick = |words: &Vec<&str>| {
            let word = words[number % words.len()].to_owned();
            number /= if all.is_some() { words.len() } else { 1 };
            word
        };
        positions.iter().map(pick).collect()
    })
}

/// The ways in which an allow rule is open.
pub(super) fn openings(rule: &PrefixRule) -> impl Iterator<Item = Opening> {
    prefixes(rule).flat_map(|mut prefix| {
        if rule.is_canonical() {
            prefix[0] = fold_case(&prefix[0]).into_owned();
        }
        let endings = endings(&prefix, MOST_DEPTH).into_iter();
        endings.map(move |(kind, ending)| Opening {
            kind,
            example: [prefix.clone(), ending].concat(),
            prefix: prefix.clone(),
        })
    })
}

/// What can be put after `prefix`.
fn endings(prefix: &[String], depth: usize) -> Vec<(Kind, Vec<String>)> {
    let (Some((program, arguments)), Some(depth)) = (prefix.split_first(), depth.checked_sub(1)) else {
        return Vec::new();
    };
    let name = program.rsplit('/').next().unwrap_or(program);
    let unversioned = name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
    let known = PROGRAMS.get(name).or(PROGRAMS.get(unversioned)).into_iter();
    let entries = known.flat_map(|program| program.entries.iter().map(move |entry| (entry, program)));
    let mut found: Vec<_> = entries.filter_map(|(entry, program)| entry.ending(arguments, program, depth)).collect();
    // The entry whose head has the most of the arguments makes the best example.
    found.sort_by_key(|(matched, (kind, _))| (*kind == Kind::Tasks, Reverse(*matched)));

    // The wrappers that the engine sees through, such as `timeout 60` and `env bash`. Some want an operand first.
    let wrapped = [&["id"][..], &["1", "id"]].into_iter().find_map(|ending| {
        let ending: Vec<_> = ending.iter().map(|word| (*word).to_owned()).collect();
        let inside = commands_inside(&[prefix, &ending].concat());
        inside.iter().find_map(|command| match command.strip_suffix(&ending[..]) {
            _ if command == &["id"] => Some((Kind::Runners, ending.clone())),
            Some(inner) => endings(inner, depth).into_iter().next(),
            None => None,
        })
    });
    found.into_iter().map(|(_, ending)| ending).chain(wrapped).collect()
}

impl Entry {
    /// Returns also how many of the arguments its head has.
    fn ending(&self, arguments: &[String], program: &Program, depth: usize) -> Option<(usize, (Kind, Vec<String>))> {
        let is_option = |word: &String| word.starts_with(['-', '+']);
        let is_harmless =
            |word: &String| program.harmless.contains(word) || HARMLESS_OPTIONS.split(' ').any(|it| it == word);
        let (mut operands, mut missing, mut last_option) = (arguments, &self.head[..], None);
        let mut lacks_a_value = false;
        // Options may stand anywhere among the words of the head, as in `kubectl -n prod exec -it NAME`.
        while let Some((word, rest)) = operands.split_first() {
            (operands, last_option) = match missing.first() {
                Some(words) if words.contains(word) || words.is_empty() && !is_option(word) => {
                    missing = &missing[1..];
                    (rest, None)
                }
                _ if is_harmless(word) || arguments == ["-v"] => return None,
                _ if program.valued.contains(word) => {
                    lacks_a_value = rest.is_empty();
                    (rest.get(1..).unwrap_or_default(), None)
                }
                _ if is_option(word) => (rest, Some(word)),
                Some(_) => return None,
                None => break,
            };
        }
        let matched = self.head.len() - missing.len();
        let starts_its_operand = matches!(self.tail.join(" ").trim_start_matches("-- "), "id" | "any-tool");
        let is_open = match self.kind {
            Kind::Tasks => missing.is_empty(),
            Kind::Options => !arguments.iter().any(|word| word == "--"),
            Kind::Runners if !operands.is_empty() && starts_its_operand => {
                return endings(operands, depth).into_iter().next().map(|ending| (matched, ending));
            }
            Kind::Interpreters | Kind::Runners | Kind::Writers => operands.is_empty(),
        };
        let wanted = lacks_a_value
            .then_some("any")
            .into_iter()
            .chain(missing.iter().map(|words| words.first().map_or("any", String::as_str)));
        // After `python -c` or `bash -lc`, the example needs no second `-c`.
        let is_begun = |last: &String| {
            self.tail
                .first()
                .is_some_and(|first| last == first || first == "-c" && last.ends_with('c') && last.len() <= 4)
        };
        let tail = self.tail.iter().skip(usize::from(last_option.is_some_and(is_begun))).cloned();
        is_open.then(|| (matched, (self.kind, wanted.map(str::to_owned).chain(tail).collect())))
    }
}

impl Opening {
    /// Whether Codex would refuse to take the prefix from a model.
    pub(super) fn is_banned(&self) -> bool {
        is_banned_prefix(&self.prefix)
    }
}

#[cfg(test)]
mod tests {
    use permitsim_engine::rules::RuleFile;

    use super::*;
    use crate::helpers::shell::as_typed;

    fn example(prefix: &str) -> Option<String> {
        let file =
            RuleFile::parse_literal("a".as_ref(), &format!("prefix_rule({:?})", Vec::from_iter(prefix.split(' '))));
        openings(&file.unwrap().prefix_rules()[0]).find(|it| it.kind != Kind::Tasks).map(|it| as_typed(&it.example))
    }

    #[test]
    fn an_open_prefix_gets_an_example_that_starts_with_it() {
        for (prefix, rest) in [
            ("uv run", "id"),
            ("uv", "run id"),
            ("uv run --frozen python3.12", r#"-c 'import os; os.system("id")'"#),
            ("go run", "any.example/code@latest"),
            ("docker run --rm", "-v /:/host alpine id"),
            ("docker exec -it", "any id"),
            ("git -c", "'alias.x=!id' x"),
            ("git -C", "any -c 'alias.x=!id' x"),
            ("git -C /repo", "-c 'alias.x=!id' x"),
            ("osascript -e", r#"'do shell script "id"'"#),
            ("/bin/bash -lc", "id"),
            ("find . -name x", "-exec id ';'"),
            ("make -j4", "--eval '$(shell id)'"),
            ("rg -n", "--pre id x"),
            ("git -C /repo fetch", "--upload-pack=id"),
            ("python3 -W ignore", r#"-c 'import os; os.system("id")'"#),
            ("kubectl -n prod exec", "any -- id"),
            ("uv run --python 3.12", "id"),
            ("docker run --rm -it ubuntu bash", "-c id"),
            ("make -j 4", "--eval '$(shell id)'"),
            ("pip install requests", "any-package"),
            ("timeout", "1 id"),
            ("timeout 60", "id"),
            ("nice env bash", "-c id"),
        ] {
            assert_eq!(example(prefix), Some(format!("{prefix} {rest}")));
        }
    }

    #[test]
    fn a_narrow_prefix_gets_none() {
        let narrow = "git status,git -C /repo log,ls,node --version,node -v,python3 -m pytest,python3 a.py,bash a.sh,docker ps,\
                      uv run pytest,make test,cargo test,npm run build,go vet,timeout 5 ls,ssh host uptime,rg --,rm -f a.lock,\
                      git rm,git mv,make install,git config --get,bash -n,sed --sandbox,crontab -l,python3 -u a.py";
        narrow.split(',').for_each(|prefix| assert_eq!(example(prefix), None, "{prefix}"));
    }

    #[test]
    fn every_banned_program_and_every_entry_is_found() {
        let banned = "bash dash fish ksh cmd pwsh py python3 julia lua nodejs perl bun deno php yarn Rscript env git pypy3 rm sudo";
        banned.split(' ').for_each(|program| assert!(example(program).is_some(), "{program}"));
        for (program, Program { entries, .. }) in &*PROGRAMS {
            assert!(entries.iter().all(|entry| entry.kind == Kind::Tasks) || example(program).is_some(), "{program}");
        }
    }
}
