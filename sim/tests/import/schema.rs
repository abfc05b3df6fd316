//! Holds the messages that tests make to the schema of Codex 0.177.3. `tests/recorded/protocol.py` extracts it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::server::{Server, recording};

#[derive(Deserialize)]
struct Protocol {
    requests: Vec<String>,
    fields: BTreeMap<String, String>,
}

static PROTOCOL: LazyLock<Protocol> =
    LazyLock::new(|| serde_json::from_str(include_str!("../recorded/protocol.json")).unwrap());

/// The first field or word of a message that Codex does not have. The schema leaves out raw events; recordings have those.
pub(crate) fn invented(message: &Value) -> Option<String> {
    let method = message["method"].as_str().filter(|method| *method != "rawResponseItem/completed")?;
    let Some(known) = PROTOCOL.fields.get(method) else { return Some(method.to_owned()) };
    // The tests' server puts these two into every message.
    unknown_in(&message["params"], "", &known.split(' ').chain([".threadId", ".turnId"]).collect())
}

fn unknown_in(value: &Value, path: &str, known: &BTreeSet<&str>) -> Option<String> {
    let has_words = known.iter().any(|field| field.starts_with(&format!("{path}=")));
    match value {
        _ if !known.contains(path) => Some(path.to_owned()),
        _ if known.contains(&*format!("{path}.*")) => None,
        Value::Object(fields) => {
            fields.iter().find_map(|(name, value)| unknown_in(value, &format!("{path}.{name}"), known))
        }
        Value::Array(items) => items.iter().find_map(|item| unknown_in(item, path, known)),
        Value::String(word) if has_words => Some(format!("{path}={word}")).filter(|word| !known.contains(&**word)),
        _ => None,
    }
}

#[test]
fn an_invented_method_field_or_word_is_noticed() {
    let item = |item| invented(&json!({"method": "item/started", "params": {"item": item}}));
    assert_eq!(item(json!({"type": "subAgentActivity", "agentThreadId": "a"})), None);
    assert_eq!(item(json!({"type": "subAgent"})).unwrap(), ".item.type=subAgent");
    assert_eq!(item(json!({"childId": "a"})).unwrap(), ".item.childId");
    assert_eq!(invented(&json!({"method": "thread/spawned"})).unwrap(), "thread/spawned");
}

#[test]
fn every_question_that_codex_can_ask_is_imported_or_warned_of() {
    let imported = ["item/commandExecution/requestApproval", "item/fileChange/requestApproval"];
    let for_the_client = ["item/tool/call", "account/chatgptAuthTokens/refresh", "attestation/generate"];
    let others = PROTOCOL
        .requests
        .iter()
        .map(String::as_str)
        .filter(|it| !imported.contains(it) && !for_the_client.contains(it));
    for method in others.chain(["item/newer/requestApproval"]) {
        let mut recording = recording([Server::new()]);
        recording.transcripts[0] +=
            &format!("{}\n", json!({"dir": "out", "msg": {"id": 7, "method": method, "params": {}}}));
        assert!(recording.import().import.err.contains("t1.jsonl:5: "), "{method}");
    }
}
