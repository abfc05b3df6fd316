//! A short way to write a log. Events are separated by `;` or a new line, and each becomes one line of JSON.
//!
//! | Written | Means |
//! |---|---|
//! | `start s RULE...`, `edit RULE...` | With those rules on disk. `start s ?` does not show them |
//! | `allow:HOST`, `deny:HOST`, `run:W,W`, `ask:W,W`, `forbid:W,W`, `torn` | A rule, or half of one |
//! | `request a HOST`, `command a WORD...` | In session `s` |
//! | `prompt a WORD...` | With the words that it proposes |
//! | `answer a WITH`, `save a OUTCOME [RULE]`, `allow a`, `deny a` | The last two are verdicts |
//! | `... {"port": 80}` | Further fields |
//! | `... ! NAME` | This line, and no other, breaks that invariant |

use permitsim_checker::internal::Verifier;
use permitsim_checker::{HistoryError, Invariant, Report, Status, verify};
use serde_json::{Value, json};

pub(crate) const HEADER: &str = r#"{"format": 1, "engine": "test"}"#;

fn rule(short: &str) -> String {
    let prefix = |words: &str, decision| {
        format!("prefix_rule(pattern={}, decision=\"{decision}\")", json!(words.split(',').collect::<Vec<_>>()))
    };
    match short.split_once(':') {
        Some((decision @ ("allow" | "deny"), host)) => {
            format!(r#"network_rule(host="{host}", protocol="https", decision="{decision}")"#)
        }
        Some(("run", words)) => prefix(words, "allow"),
        Some(("ask", words)) => prefix(words, "prompt"),
        Some(("forbid", words)) => prefix(words, "forbidden"),
        None if short == "torn" => "prefix_rule(pattern=[\"cut".into(),
        _ => panic!("no such rule: {short}"),
    }
}

pub(crate) fn event(short: &str) -> String {
    let (short, more) = short.split_at(short.find('{').unwrap_or(short.len()));
    let file = |rules: &[&str]| rules.iter().map(|short| rule(short) + "\n").collect::<String>();
    let mut event = match short.split_whitespace().collect::<Vec<_>>()[..] {
        ["start", session, "?"] => json!({"event": "start", "session": session}),
        ["start", session, ref rules @ ..] => json!({"event": "start", "session": session, "rules": file(rules)}),
        ["edit", ref rules @ ..] => json!({"event": "edit", "rules": file(rules)}),
        ["request", id, host] => json!({"event": "request", "session": "s", "id": id, "host": host}),
        ["command", id, ref argv @ ..] => json!({"event": "command", "session": "s", "id": id, "argv": argv}),
        ["prompt", id, ref words @ ..] if !words.is_empty() => json!({"event": "prompt", "id": id, "proposed": words}),
        ["answer", id, with] => json!({"event": "answer", "id": id, "with": with}),
        ["save", id, outcome] => json!({"event": "save", "id": id, "outcome": outcome}),
        ["save", id, outcome, short] => json!({"event": "save", "id": id, "outcome": outcome, "rule": rule(short)}),
        [verdict @ ("allow" | "deny"), id] => json!({"event": "verdict", "id": id, "allowed": verdict == "allow"}),
        [event @ ("crash" | "turn" | "end-turn"), session] => json!({"event": event, "session": session}),
        [event, id] => json!({"event": event, "id": id}),
        [event] => json!({"event": event}),
        _ => panic!("no such event: {short}"),
    };
    if !more.is_empty() {
        let more: serde_json::Map<String, Value> = serde_json::from_str(more).expect(more);
        event.as_object_mut().unwrap().extend(more);
    }
    event.to_string()
}

/// The log, and the violations that are marked in it.
pub(crate) fn log(header: &str, story: &str) -> (String, Vec<(u64, String)>) {
    let (mut text, mut marked) = (format!("{header}\n"), Vec::new());
    for (line, step) in (2..).zip(story.split([';', '\n']).map(str::trim).filter(|step| !step.is_empty())) {
        let mut parts = step.split(" ! ");
        text += &(event(parts.next().unwrap()) + "\n");
        marked.extend(parts.map(|name| (line, name.to_owned())));
    }
    (text, marked)
}

#[track_caller]
fn judged(header: &str, story: &str) -> Judged {
    let (text, mut marked) = log(header, story);
    let report = verify(text.as_bytes()).expect(&text);
    let mut found: Vec<_> = report.violations.iter().map(|found| (found.line, found.invariant.to_string())).collect();
    found.sort();
    marked.sort();
    assert_eq!(found, marked, "\n{text}{:#?}", report.violations);
    assert_eq!(Verifier { forgets_after: 0, ..Verifier::default() }.verify(text.as_bytes()).as_ref(), Ok(&report));
    Judged(report)
}

/// Checks that the story has the violations that are marked in it, and no others.
#[track_caller]
pub(crate) fn judge(story: &str) -> Judged {
    judged(HEADER, story)
}

/// The same, with the model.
#[track_caller]
pub(crate) fn judge_under(semantics: &str, story: &str) -> Judged {
    judged(&json!({"format": 1, "engine": "test", "semantics": semantics}).to_string(), story)
}

#[track_caller]
pub(crate) fn refused(story: &str) -> HistoryError {
    verify(log(HEADER, story).0.as_bytes()).expect_err(story)
}

pub(crate) struct Judged(pub(crate) Report);

impl Judged {
    pub(crate) fn status(&self, invariant: Invariant) -> Status {
        self.0.invariants.iter().find(|verdict| verdict.name == invariant).unwrap().status
    }

    /// Checks how often it was exercised, abstained and excused.
    #[track_caller]
    pub(crate) fn counts(&self, invariant: Invariant, expected: [u64; 3]) -> &Self {
        let counts = self.0.invariants.iter().find(|verdict| verdict.name == invariant).unwrap().counts;
        assert_eq!([counts.exercised, counts.abstained, counts.excused], expected, "{invariant}");
        self
    }
}
