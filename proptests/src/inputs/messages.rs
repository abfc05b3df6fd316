//! Transcripts of `codex app-server`: messages of the right shape, in any order at all.

use std::collections::BTreeSet;

use arbitrary::{Arbitrary, Result, Unstructured};
use serde_json::{Value, json};

use super::{mostly, several};

const HOSTS: [&str; 4] = ["a.example", "b.example", "127.0.0.1", "::1"];
const COMMANDS: [&str; 4] = ["/bin/bash -lc 'git push'", "/bin/zsh -c 'rm -f a > b'", "curl a.example", "'"];
const PATHS: [&str; 4] = ["/project", "/project/a", "b", "/home/rules/default.rules"];
const OUTPUTS: [&str; 9] = [
    "Process exited with code 0",
    "Process exited with code 1",
    "Process running with session ID 1",
    "rejected by user",
    "approval policy is never",
    "network approval was cancelled before a decision was returned",
    "Network request disconnected after 300 ms",
    "Network access to \"https://a.example:443\" was blocked by policy.",
    "Network access to \"127.0.0.1\" was blocked: local/private addresses",
];
const WARNINGS: [&str; 4] = [
    "Failed to apply network policy amendment: failed to open policy file (os error 21)",
    "Failed to apply network policy amendment: failed to write to policy file (os error 28)",
    "Failed to apply execpolicy amendment: failed to lock policy file (os error 13)",
    "Failed to apply execpolicy amendment: failed to parse rules file",
];

/// What a transcript holds, by the word of whoever wrote it.
#[derive(Debug, Default)]
pub struct TranscriptFacts {
    pub(crate) prompts: usize,
    /// The answers to open prompts, as scenarios spell them.
    pub(crate) answers: Vec<&'static str>,
    /// Prompts that come after a turn was cut short are left out of a scenario.
    pub(crate) cuts_a_turn_short: bool,
}

/// A transcript's text, and the truth about it.
#[derive(Debug, Default)]
pub struct Conversation {
    pub(crate) text: String,
    pub(crate) truth: TranscriptFacts,
    open: BTreeSet<u8>,
}

impl Arbitrary<'_> for Conversation {
    fn arbitrary(bytes: &mut Unstructured<'_>) -> Result<Self> {
        let mut conversation = Self::default();
        conversation.send("in", json!({"id": 0, "method": "initialize"}));
        conversation.send("out", json!({"id": 0, "result": {"codexHome": mostly(&["/home"], bytes)?}}));
        while !bytes.is_empty() && conversation.text.len() < 8000 {
            conversation.add(bytes)?;
        }
        Ok(conversation)
    }
}

impl Conversation {
    fn send(&mut self, direction: &str, message: Value) {
        self.text += &format!("{}\n", json!({"dir": direction, "t_ms": 0, "msg": message}));
    }

    fn add(&mut self, bytes: &mut Unstructured<'_>) -> Result<()> {
        let kind = bytes.int_in_range(0..=19)?;
        // One byte says whom the message is about.
        let about = u8::arbitrary(bytes)?;
        let (id, item, thread) =
            (about & 3, format!("item{}", about >> 2 & 3), ["a", "a", "b", "c"][usize::from(about >> 6)]);
        let turn = (about >> 5 & 1).to_string();
        let (method, mut params) = match kind {
            0 => return self.open_thread(thread, bytes),
            1..=3 => return self.answer(id, bytes),
            4 => ("turn/start", settings(bytes)?),
            5 => ("turn/started", json!({"turn": {"id": turn}})),
            6 => (
                "turn/completed",
                json!({"turn": {"id": turn, "status": bytes.choose(&["completed", "interrupted"])?}}),
            ),
            7 => (*bytes.choose(&["thread/tokenUsage/updated", "thread/closed", "turn/interrupt"])?, json!({})),
            8 | 9 => ("item/started", json!({"item": command_or_patch(&item, bytes)?})),
            10 | 11 => ("item/completed", json!({"item": command_or_patch(&item, bytes)?})),
            12 => ("rawResponseItem/completed", json!({"item": raw_item(&item, bytes)?})),
            13 => ("serverRequest/resolved", json!({"requestId": id})),
            14 => ("warning", json!({"message": mostly(&WARNINGS, bytes)?})),
            15 => {
                let (details, path) = (format!("1 | {}", mostly(&["prefix_rule("], bytes)?), mostly(&PATHS, bytes)?);
                ("configWarning", json!({"summary": "Error parsing rules", "details": details, "path": path}))
            }
            16 => ("item/fileChange/requestApproval", json!({"itemId": item})),
            17 => {
                let (command, proposed) = (mostly(&COMMANDS, bytes)?, prefix(bytes)?);
                let params = json!({"itemId": item, "command": command, "proposedExecpolicyAmendment": proposed});
                ("item/commandExecution/requestApproval", params)
            }
            _ => {
                let (environment, protocol) = (mostly(&["local", "remote"], bytes)?, bytes.choose(&["https", "http"])?);
                let item = format!("network#{environment}#{protocol}#{}#443#1", bytes.choose(&HOSTS)?);
                ("item/commandExecution/requestApproval", json!({"itemId": item, "networkApprovalContext": {}}))
            }
        };
        (params["threadId"], params["turnId"]) = (json!(thread), json!(turn));
        self.truth.cuts_a_turn_short |= method == "turn/interrupt" || params["turn"]["status"] == "interrupted";
        if method.ends_with("requestApproval") {
            self.truth.prompts += 1;
            self.open.insert(id);
            self.send("out", json!({"id": id, "method": method, "params": params}));
        } else if matches!(method, "turn/start" | "turn/interrupt") {
            self.send("in", json!({"id": 9, "method": method, "params": params}));
        } else {
            self.send("out", json!({"method": method, "params": params}));
        }
        Ok(())
    }

    fn open_thread(&mut self, thread: &str, bytes: &mut Unstructured<'_>) -> Result<()> {
        self.send("in", json!({"id": 8, "method": bytes.choose(&["thread/start", "thread/resume", "thread/fork"])?}));
        let mut result = settings(bytes)?;
        result["thread"] = json!({"id": thread, "parentThreadId": bytes.choose(&[None, Some("a"), Some("b")])?});
        let refusal = json!({"id": 8, "error": {"message": "failed to load rules"}});
        self.send("out", if bytes.ratio(7, 8)? { json!({"id": 8, "result": result}) } else { refusal });
        Ok(())
    }

    fn answer(&mut self, id: u8, bytes: &mut Unstructured<'_>) -> Result<()> {
        let host = |action, host: String| json!({"applyNetworkPolicyAmendment": {"network_policy_amendment": {"host": host, "action": action}}});
        let (decision, meaning) = match bytes.int_in_range(0..=7)? {
            0 => (json!("accept"), "allow-once"),
            1 => (json!("acceptForSession"), "allow-for-session"),
            2 => (json!({"acceptWithExecpolicyAmendment": {"execpolicy_amendment": prefix(bytes)?}}), "allow-always"),
            3 => (host("allow", mostly(&HOSTS, bytes)?), "allow-always"),
            4 => (host("deny", mostly(&HOSTS, bytes)?), "deny-always"),
            5 => (json!("decline"), "deny"),
            6 => (json!("no such decision"), "deny"),
            _ => (json!("cancel"), "abort"),
        };
        if self.open.remove(&id) {
            self.truth.answers.push(meaning);
            self.truth.cuts_a_turn_short |= meaning == "abort";
        }
        self.send("in", json!({"id": id, "result": {"decision": decision}}));
        Ok(())
    }
}

fn prefix(bytes: &mut Unstructured<'_>) -> Result<Vec<String>> {
    several(0..=2, bytes, |bytes| mostly(&["git", "push"], bytes))
}

fn settings(bytes: &mut Unstructured<'_>) -> Result<Value> {
    let policies = [json!("on-request"), json!("untrusted"), json!("never"), json!({"granular": {"rules": true}})];
    let sandbox = bytes.choose(&["workspaceWrite", "readOnly", "dangerFullAccess", "externalSandbox"])?;
    Ok(json!({"cwd": mostly(&PATHS, bytes)?, "approvalPolicy": bytes.choose(&policies)?, "sandbox": {"type": sandbox}}))
}

fn command_or_patch(id: &str, bytes: &mut Unstructured<'_>) -> Result<Value> {
    let status = bytes.choose(&["inProgress", "completed", "failed", "declined"])?;
    Ok(if bytes.ratio(3, 4)? {
        json!({
            "type": "commandExecution", "id": id, "status": status, "command": mostly(&COMMANDS, bytes)?,
            "processId": bytes.choose(&[Some("1"), None])?, "exitCode": bytes.choose(&[None, Some(0), Some(1), Some(-1)])?,
            "aggregatedOutput": mostly(&OUTPUTS, bytes)?,
        })
    } else {
        let changes = several(0..=2, bytes, |bytes| Ok(json!({"path": mostly(&PATHS, bytes)?})))?;
        json!({"type": "fileChange", "id": id, "status": status, "changes": changes})
    })
}

fn raw_item(id: &str, bytes: &mut Unstructured<'_>) -> Result<Value> {
    Ok(if bytes.arbitrary()? {
        let permissions = bytes.choose(&["use_default", "require_escalated"])?;
        let arguments = json!({"cmd": mostly(&COMMANDS, bytes)?, "sandbox_permissions": permissions});
        json!({"type": "function_call", "name": "exec_command", "call_id": id, "arguments": arguments.to_string()})
    } else {
        json!({"type": "function_call_output", "call_id": id, "output": mostly(&OUTPUTS, bytes)?})
    })
}
