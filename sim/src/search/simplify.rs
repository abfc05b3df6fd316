//! Simpler versions of a scenario, as plain TOML, for the shrinker to try.
//!
//! A command's `spells` and `truth` are statements about its text. Changing one without the other would make the
//! scenario lie, and fail whether or not the engine is right. So they are only ever dropped or replaced together.

use std::collections::BTreeSet;

use permitsim_checker::read::Host;
use toml::{Table, Value};

use crate::helpers::shell;

/// Words, and plainer ones to try in their place.
const PLAINER: [(&str, &str); 7] = [
    ("reset", "disconnect"),
    ("disconnect", "drop"),
    ("withdraw", "drop"),
    ("append", "write"),
    ("restart", "start"),
    ("allow-always", "allow-once"),
    ("allow-for-session", "allow-once"),
];
const PLAIN_HOSTS: [&str; 2] = ["a.example", "b.example"];
const ABOUT_ITS_TEXT: [&str; 4] = ["run", "argv", "spells", "truth"];
/// What makes an incident somebody's own.
const SUBJECTS: [&str; 10] =
    ["prefix-rule", "host", "protocol", "port", "method", "run", "argv", "spells", "truth", "paths"];
/// A longer list or text loses an eighth at a time.
const MOST_PIECES: usize = 8;

/// Who wrote a story.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Author {
    Generator,
    /// They have to recognise what is left of it.
    User,
}

/// Those of [`candidates`] that leave each of a user's hosts, protocols and commands as it is, or take its step away.
pub(super) fn simpler(document: &Value, author: Author) -> Vec<Value> {
    let mut candidates = candidates(document);
    if author == Author::User {
        let own = subjects(document);
        candidates.retain(|candidate| subjects(candidate).is_subset(&own));
    }
    candidates
}

fn subjects(document: &Value) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    each_table(&mut document.clone(), &mut |table| {
        if let Some(id) = table.get("id") {
            found.insert(format!("{id} {:?}", SUBJECTS.map(|key| table.get(key))));
        }
    });
    found
}

/// The document with one simplification each. Steps that must agree to collide have to change together, so those that
/// apply everywhere come first.
fn candidates(document: &Value) -> Vec<Value> {
    let (mut keys, mut hosts) = (BTreeSet::new(), BTreeSet::new());
    each_table(&mut document.clone(), &mut |table| {
        keys.extend(table.keys().cloned());
        hosts.extend(table.get("host").and_then(Value::as_str).map(str::to_owned));
    });
    let everywhere = |change: &dyn Fn(&mut Table)| {
        let mut candidate = document.clone();
        each_table(&mut candidate, &mut |table| change(table));
        candidate
    };
    let without = keys.iter().map(|key| {
        everywhere(&|table| {
            if may_drop(table, key) {
                table.remove(key);
            }
        })
    });
    let plainer_hosts = hosts.iter().filter(|host| !host.is_empty() && *host != PLAIN_HOSTS[0]).flat_map(|host| {
        let normal = Host::new(host).to_string();
        [normal].into_iter().chain(PLAIN_HOSTS.map(str::to_owned)).map(|plain| (host.clone(), plain))
    });
    let words = PLAINER.iter().map(|(word, plain)| ((*word).to_owned(), (*plain).to_owned())).chain(plainer_hosts);
    let plainer = words.map(|(word, plain)| {
        everywhere(&|table| {
            table.remove(&word).into_iter().for_each(|value| drop(table.insert(plain.clone(), value)));
            let free = table.iter_mut().filter(|(key, _)| !ABOUT_ITS_TEXT.contains(&key.as_str()));
            free.for_each(|(_, value)| replace(value, &word, &plain));
        })
    });
    without.chain(plainer).filter(|candidate| candidate != document).chain(with_one_part_less(document)).collect()
}

fn replace(value: &mut Value, word: &str, plain: &str) {
    match value {
        Value::String(text) => *text = text.replace(word, plain),
        Value::Array(items) => items.iter_mut().for_each(|item| replace(item, word, plain)),
        _ => {}
    }
}

/// With `spells` and no `truth`, a script is taken to be readable.
fn may_drop(table: &Table, key: &str) -> bool {
    key != "truth"
        || !table.contains_key("spells")
        || table.get(key).is_none_or(|truth| truth.get("unreadable").is_none())
}

fn each_table(value: &mut Value, visit: &mut dyn FnMut(&mut Table)) {
    match value {
        Value::Table(table) => {
            visit(table);
            table.iter_mut().filter(|(key, _)| *key != "truth").for_each(|(_, value)| each_table(value, visit));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| each_table(item, visit)),
        _ => {}
    }
}

/// A part is a key, some items of a list, some lines of a text, or one move of a schedule's `name*3`.
fn with_one_part_less(value: &Value) -> Vec<Value> {
    let mut candidates = Vec::new();
    match value {
        Value::Table(table) => {
            let is_described = table.contains_key("spells") || table.contains_key("truth");
            candidates.extend(with_an_inner_command(table));
            for (key, part) in table {
                let is_frozen = is_described && ABOUT_ITS_TEXT.contains(&key.as_str());
                let smaller = if is_frozen { Vec::new() } else { with_one_part_less(part) };
                for smaller in may_drop(table, key).then_some(None).into_iter().chain(smaller.into_iter().map(Some)) {
                    let mut table = table.clone();
                    table.remove(key);
                    table.extend(smaller.map(|smaller| (key.clone(), smaller)));
                    candidates.push(Value::Table(table));
                }
            }
        }
        Value::Array(items) => {
            candidates.extend(without_each_piece(items).map(Value::Array));
            // Of a list that cannot be cut, only the ends are worth a closer look.
            let is_near_an_end = |place: &usize| *place < 2 * MOST_PIECES || items.len() - place <= MOST_PIECES;
            for place in (0..items.len()).filter(is_near_an_end) {
                for smaller in with_one_part_less(&items[place]) {
                    let mut items = items.clone();
                    items[place] = smaller;
                    candidates.push(Value::Array(items));
                }
            }
        }
        Value::String(text) if text.contains('\n') => {
            let lines: Vec<_> = text.split_inclusive('\n').collect();
            candidates.extend(without_each_piece(&lines).map(|lines| lines.concat().into()));
        }
        Value::String(text) => candidates.extend(text.rsplit_once('*').map(|(name, _)| name.into())),
        _ => {}
    }
    candidates
}

fn without_each_piece<T: Clone>(items: &[T]) -> impl Iterator<Item = Vec<T>> {
    let size = if items.len() > 2 * MOST_PIECES { items.len().div_ceil(MOST_PIECES) } else { 1 };
    (0..items.len()).step_by(size).map(move |start| [&items[..start], &items[items.len().min(start + size)..]].concat())
}

/// A command that only runs one of those that it spells, and of which nothing more is said.
fn with_an_inner_command(command: &Table) -> impl Iterator<Item = Value> {
    let spelled = command.get("spells").and_then(Value::as_array).into_iter().flatten().rev().take(MOST_PIECES);
    spelled.filter_map(|words| {
        let words: Vec<String> = words.clone().try_into().ok()?;
        let mut plainer = command.clone();
        plainer.retain(|key, _| !ABOUT_ITS_TEXT.contains(&key));
        plainer.insert("run".to_owned(), shell::join(&words).into());
        Some(Value::Table(plainer))
    })
}
