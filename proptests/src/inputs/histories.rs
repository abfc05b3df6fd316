//! Logs that an engine might write, right or wrong.

use std::collections::VecDeque;

use arbitrary::{Result, Unstructured};
use serde_json::{Value, json};

const RULES: [&str; 4] = [
    "",
    "network_rule('a.example', 'https', 'deny')\n",
    "network_rule('a.example', 'https', 'allow')\n",
    "prefix_rule(['make'], 'forbidden')\n",
];

/// The text of a history, in which the events of a few requests are mixed.
pub fn history(bytes: &mut Unstructured<'_>) -> Result<String> {
    let start =
        |bytes: &mut Unstructured<'_>| Ok(json!({"event": "start", "session": "s", "rules": bytes.choose(&RULES)?}));
    let semantics = bytes.choose(&[None, Some("strict"), Some("codex")])?;
    let mut lines = vec![json!({"format": 1, "semantics": semantics}), start(bytes)?];
    let mut open: Vec<VecDeque<Value>> = Vec::new();
    while !bytes.is_empty() && lines.len() < 24 {
        match bytes.int_in_range(0..=15)? {
            0 => {
                open.clear();
                lines.extend([json!({"event": "crash", "session": "s"}), start(bytes)?]);
            }
            1 => lines.push(json!({"event": "edit", "rules": bytes.choose(&RULES)?})),
            choice if choice < 5 || open.is_empty() => {
                open.push(request(&format!("r{}-{}", lines.len(), open.len()), bytes)?)
            }
            _ => {
                let place = bytes.choose_index(open.len())?;
                lines.extend(open[place].pop_front());
                open.retain(|events| !events.is_empty());
            }
        }
    }
    lines.extend(open.is_empty().then(|| json!({"event": "end"})));
    Ok(lines.iter().map(|line| format!("{line}\n")).collect())
}

fn request(id: &str, bytes: &mut Unstructured<'_>) -> Result<VecDeque<Value>> {
    let mut events = VecDeque::from([match bytes.choose(&[Some("a.example"), Some("b.example"), None])? {
        Some(host) => {
            json!({"event": "request", "session": "s", "id": id, "host": host, "protocol": "https", "port": 443})
        }
        None => json!({"event": "command", "session": "s", "id": id, "argv": ["make", "test"], "escalated": true}),
    }]);
    let answer =
        *bytes.choose(&[None, Some("allow-once"), Some("allow-for-session"), Some("allow-always"), Some("deny")])?;
    if let Some(with) = answer {
        events.extend([json!({"event": "prompt", "id": id}), json!({"event": "answer", "id": id, "with": with})]);
    }
    events.push_back(match bytes.choose(&[Some(true), Some(false), None])? {
        Some(allowed) => json!({"event": "verdict", "id": id, "allowed": allowed}),
        None => json!({"event": "drop", "id": id}),
    });
    if answer == Some("allow-always") {
        let outcome = bytes.choose(&["committed", "failed", "in-doubt"])?;
        events.insert(bytes.int_in_range(3..=4)?, json!({"event": "save", "id": id, "outcome": outcome}));
    }
    Ok(events)
}
