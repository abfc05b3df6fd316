//! Seeded properties: any history is judged, or refused at one of its lines, and when the checker forgets makes no
//! difference to either. `PERMITSIM_HISTORY_SEEDS=N` tries more.

use std::collections::BTreeSet;
use std::panic::catch_unwind;

use fastrand::Rng;
use permitsim_checker::internal::Verifier;
use permitsim_checker::{Report, verify};
use serde_json::{Value, json};

use crate::story::event;

fn seeds(usually: u64) -> std::ops::Range<u64> {
    0..std::env::var("PERMITSIM_HISTORY_SEEDS").map_or(usually, |seeds| seeds.parse().unwrap())
}

fn pick<'a, T>(rng: &mut Rng, all: &'a [T]) -> &'a T {
    &all[rng.usize(..all.len())]
}

/// Takes out each line that is refused, so that what follows it is judged too. `None` if too many are.
fn judge_what_is_readable(mut lines: Vec<String>, rng: &mut Rng) -> Option<Report> {
    for _ in 0..30 {
        let (text, forgets_after) = (lines.join("\n"), rng.usize(..3).pow(2));
        let both =
            || (verify(text.as_bytes()), Verifier { forgets_after, ..Verifier::default() }.verify(text.as_bytes()));
        let (result, forgetful) = catch_unwind(both).unwrap_or_else(|_| panic!("the history is\n{text}"));
        if let (Ok(report), Ok(other)) = (&result, &forgetful) {
            let differing = report.invariants.iter().zip(&other.invariants).find(|(this, that)| this != that);
            assert_eq!(differing, None, "forgetting after {forgets_after} in\n{text}");
        }
        assert_eq!(result, forgetful, "forgetting after {forgets_after} in\n{text}");
        match result {
            Ok(report) => return Some(report),
            Err(error) if error.line == 1 => return None,
            Err(error) => drop(lines.remove(error.line as usize - 1)),
        }
    }
    None
}

fn random_log(rng: &mut Rng) -> Vec<String> {
    let header = json!({"format": 1, "semantics": pick(rng, &[None, Some("strict"), Some("codex")])});
    let mut lines = vec![header.to_string(), event("start t"), event("start s")];
    for _ in 0..rng.usize(3..12) {
        let (id, other) = (rng.char('a'..='c'), rng.char('a'..='c'));
        let rules = ["", "", "allow:x.example", "deny:x.example", "forbid:make", "ask:make run:make", "torn"];
        let (rules, session) = (pick(rng, &rules), pick(rng, &["s", "s", "s", "t"]));
        let asks = ["x.example", "x.example", "y.example", r#"x.example {"call": 1}"#, r#"x.example {"session": "t"}"#];
        let answers =
            ["allow-once", "allow-for-session", "allow-always", "allow-always", "deny-always", "deny", "abort"];
        let steps = [
            match rng.u8(..4) {
                0 => format!(r#"command {id} make {other} {{"escalated": true}}"#),
                _ => format!("request {id} {}", pick(rng, &asks)),
            },
            format!("prompt {id} {}", pick(rng, &["", "make"])),
            format!("request {other} x.example"),
            format!("answer {id} {}", pick(rng, &answers)),
            format!("save {id} {}", pick(rng, &["committed", "committed", "failed", "in-doubt", "committed run:make"])),
            format!("{} {id}", pick(rng, &["allow", "allow", "deny", "drop", "withdraw"])),
            format!("{} {other}", pick(rng, &["allow", "deny", "drop"])),
        ];
        lines.extend(steps.iter().filter(|_| rng.u8(..4) > 0).map(|step| event(step)));
        let between = match rng.u8(..14) {
            0 => format!("crash {session};start {session} {rules}"),
            1 => format!("power-loss;start t {rules};start s {rules}"),
            2 => format!("edit {rules}"),
            3 => format!("start {session} ?"),
            4 => format!("end-turn {session}"),
            5 => format!(r#"turn {session} {{"policy": "{}"}}"#, pick(rng, &["never", "untrusted", "on-request"])),
            _ => continue,
        };
        lines.extend(between.split(';').map(event));
    }
    lines.extend(rng.bool().then(|| event("end")));
    lines
}

fn mutate(lines: &mut Vec<String>, rng: &mut Rng) {
    let (here, there) = (rng.usize(1..lines.len()), rng.usize(1..lines.len()));
    let fields = |line: &str| serde_json::from_str::<serde_json::Map<String, Value>>(line).unwrap_or_default();
    let (mut own, other) = (fields(&lines[here]), fields(&lines[there]));
    let Some(name) = rng.choice(own.keys().chain(other.keys()).collect::<Vec<_>>()).cloned() else { return };
    let odd = [json!(null), json!(""), json!([]), json!([[]]), json!({}), json!(0), json!(u64::MAX), json!(true)];
    match rng.u8(..8) {
        0 if lines.len() > 2 => return drop(lines.remove(here)),
        1 | 2 => return lines.insert(there, lines[here].clone()),
        3 => return lines.swap(here, there),
        4 => own.remove(&name),
        5 => own.insert(name, pick(rng, &odd).clone()),
        _ => {
            let values: Vec<_> = lines.iter().filter_map(|line| fields(line).remove(&name)).collect();
            own.insert(name, pick(rng, &values).clone())
        }
    };
    lines[here] = Value::Object(own).to_string();
}

#[test]
fn random_logs_are_judged_alike_however_soon_the_checker_forgets() {
    let mut violated = BTreeSet::new();
    for mut rng in seeds(300).map(Rng::with_seed) {
        let mut lines = random_log(&mut rng);
        (0..rng.u8(..4)).for_each(|_| mutate(&mut lines, &mut rng));
        let report = judge_what_is_readable(lines, &mut rng);
        violated.extend(report.iter().flat_map(|report| &report.violations).map(|violation| violation.invariant));
    }
    assert_eq!(violated.len(), 11, "every one that a log can show is reached: {violated:?}");
}

/// The fuzzer's corpus has histories of both views.
#[test]
fn mutated_histories_are_judged_or_refused() {
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../fuzz/corpus/history")).unwrap() {
        let path = entry.unwrap().path();
        let text = std::fs::read_to_string(&path).unwrap();
        let judged = seeds(40).map(Rng::with_seed).filter_map(|mut rng| {
            let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
            (0..rng.u8(1..6)).for_each(|_| mutate(&mut lines, &mut rng));
            judge_what_is_readable(lines, &mut rng)
        });
        assert!(judged.count() > 10, "{} is seldom judged", path.display());
    }
}
