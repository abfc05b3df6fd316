//! Writes the transcripts that no recording has, in the protocol's own shapes.

use serde_json::{Value, json};

use crate::Recording;

pub(crate) const HOST: &str = "api.example.invalid";

/// One server process.
#[derive(Default)]
pub(crate) struct Server {
    lines: Vec<String>,
    /// The thread that the next messages are about.
    pub(crate) thread: &'static str,
    turns: usize,
    prompts: usize,
}

pub(crate) fn host_rule(host: &str, action: &str) -> Value {
    json!({"applyNetworkPolicyAmendment": {"network_policy_amendment": {"host": host, "action": action}}})
}

pub(crate) fn prefix_rule(prefix: &[&str]) -> Value {
    json!({"acceptWithExecpolicyAmendment": {"execpolicy_amendment": prefix}})
}

pub(crate) fn recording(servers: impl IntoIterator<Item = Server>) -> Recording {
    Recording {
        transcripts: servers.into_iter().map(|server| server.lines.concat()).collect(),
        rules: Some(String::new()),
    }
}

impl Server {
    /// With one thread, in its first turn.
    pub(crate) fn new() -> Self {
        let mut server = Self::default();
        server.open("thread/start", "a", json!({}));
        server.turn(json!({}));
        server
    }

    pub(crate) fn send(&mut self, dir: &str, message: Value) {
        assert_eq!(crate::schema::invented(&message), None, "{message}");
        self.lines.push(format!("{}\n", json!({"dir": dir, "t_ms": self.lines.len(), "msg": message})));
    }

    fn placed(&self, params: Value) -> Value {
        merged(json!({"threadId": self.thread, "turnId": self.turns.to_string()}), params)
    }

    pub(crate) fn notify(&mut self, method: &str, params: Value) {
        self.send("out", json!({"method": method, "params": self.placed(params)}));
    }

    pub(crate) fn open(&mut self, method: &str, thread: &'static str, settings: Value) {
        self.thread = thread;
        let usual = json!({"thread": {"id": thread}, "cwd": "/project", "approvalPolicy": "on-request", "sandbox": {"type": "workspaceWrite"}});
        self.send("in", json!({"id": 0, "method": method, "params": {}}));
        self.send("out", json!({"id": 0, "result": merged(usual, settings)}));
    }

    pub(crate) fn turn(&mut self, overrides: Value) {
        self.turns += 1;
        self.send("in", json!({"id": 1, "method": "turn/start", "params": self.placed(overrides)}));
        self.notify("turn/started", json!({"turn": {"id": self.turns.to_string()}}));
    }

    pub(crate) fn end_turn(&mut self, status: &str) {
        self.notify("turn/completed", json!({"turn": {"id": self.turns.to_string(), "status": status}}));
    }

    pub(crate) fn next_turn(&mut self) {
        self.end_turn("completed");
        self.turn(json!({}));
    }

    fn item(&mut self, method: &str, id: &str, fields: Value) {
        let usual = json!({"type": "commandExecution", "id": id, "command": shell(id), "cwd": "/project"});
        self.notify(method, json!({"item": merged(usual, fields)}));
    }

    /// A command's script is its id.
    pub(crate) fn begin(&mut self, script: &str) {
        self.item("item/started", script, json!({"status": "inProgress", "processId": "1"}));
    }

    pub(crate) fn succeed(&mut self, script: &str) {
        self.item("item/completed", script, json!({"status": "completed", "exitCode": 0}));
    }

    pub(crate) fn decline(&mut self, script: &str) {
        self.item("item/completed", script, json!({"status": "declined"}));
    }

    pub(crate) fn fail(&mut self, script: &str, code: i32, last_line: &str) {
        let output = format!("some output\n{last_line}");
        self.item("item/completed", script, json!({"status": "failed", "exitCode": code, "aggregatedOutput": output}));
    }

    pub(crate) fn patch(&mut self, method: &str, id: &str, changes: Value) {
        self.notify(
            method,
            json!({"item": {"type": "fileChange", "id": id, "status": "completed", "changes": changes}}),
        );
    }

    /// The raw events of a call that never got an item.
    pub(crate) fn raw(&mut self, arguments: Value, output: &str) {
        let call = json!({"type": "function_call", "name": "exec_command", "call_id": "raw", "arguments": arguments.to_string()});
        self.notify("rawResponseItem/completed", json!({"item": call}));
        let output = json!({"type": "function_call_output", "call_id": "raw", "output": output});
        self.notify("rawResponseItem/completed", json!({"item": output}));
    }

    pub(crate) fn ask(&mut self, method: &str, params: Value) -> usize {
        self.prompts += 1;
        self.send("out", json!({"id": self.prompts - 1, "method": method, "params": self.placed(params)}));
        self.prompts - 1
    }

    pub(crate) fn ask_command(&mut self, script: &str, fields: Value) -> usize {
        self.item("item/started", script, json!({"status": "inProgress"}));
        let usual =
            json!({"itemId": script, "command": shell(script), "proposedExecpolicyAmendment": shlex::split(script)});
        self.ask("item/commandExecution/requestApproval", merged(usual, fields))
    }

    pub(crate) fn ask_host(&mut self, protocol: &str, host: &str, port: u16) -> usize {
        let id = format!("network#local#{protocol}#{host}#{port}#{}", self.prompts);
        self.ask(
            "item/commandExecution/requestApproval",
            json!({"itemId": id, "networkApprovalContext": {"host": host}}),
        )
    }

    pub(crate) fn answer(&mut self, prompt: usize, decision: impl Into<Value>) {
        self.send("in", json!({"id": prompt, "result": {"decision": decision.into()}}));
        self.resolve(prompt);
    }

    pub(crate) fn resolve(&mut self, prompt: usize) {
        self.notify("serverRequest/resolved", json!({"requestId": prompt}));
    }

    pub(crate) fn warn(&mut self, message: &str) {
        self.notify("warning", json!({"message": message}));
    }

    pub(crate) fn warn_of_damage(&mut self, line: &str) {
        let path = "/home/user/.permitsim/rules/default.rules";
        let details =
            format!("failed to parse rules file {path}: starlark error\n --> {path}:2:5\n  |\n2 | {line}\n  |  ^^\n");
        let summary = "Error parsing rules; custom rules not applied.";
        self.notify("configWarning", json!({"summary": summary, "details": details, "path": path}));
    }
}

fn shell(script: &str) -> String {
    shlex::try_join(["/bin/bash", "-lc", script]).unwrap()
}

fn merged(mut base: Value, over: Value) -> Value {
    let Value::Object(over) = over else { panic!("{over} is no object") };
    base.as_object_mut().unwrap().extend(over);
    base
}
