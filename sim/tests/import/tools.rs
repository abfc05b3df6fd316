//! Transcripts of sub-agents, scripts, MCP, managed prompts and refused requests, all recorded from Codex 0.177.3.

use serde_json::json;

use crate::Recording;
use crate::server::{Server, prefix_rule, recording};

impl Recording {
    /// Moves the first line that holds `text` to just after the first that holds `after`.
    fn move_line(mut self, text: &str, after: &str) -> Self {
        let mut lines: Vec<_> = self.transcripts[0].split_inclusive('\n').collect();
        let line = lines.remove(self.line_with(text) - 1);
        lines.insert(1 + lines.iter().position(|line| line.contains(after)).unwrap(), line);
        self.transcripts[0] = lines.concat();
        self
    }
}

#[test]
fn a_sub_agent_shares_its_parents_rules_even_if_it_speaks_before_it_is_announced() {
    let recorded = Recording::named("sub-agent-saves-a-rule");
    let overtaken = (0..2).fold(recorded.clone(), |it, _| it.move_line("subAgentActivity", "requestApproval"));
    for recording in [recorded, overtaken] {
        let story = recording.import();
        story.holds(1);
        assert_eq!(
            (story.steps("start")[1].as_str(), story.import.err.as_str()),
            (r#"  { start = { id = "t2", parent = "t1" } },"#, "")
        );
    }
}

#[test]
fn a_child_of_the_older_tool_shares_them_too() {
    let mut server = Server::new();
    server.notify(
        "item/completed",
        json!({"item": {"type": "collabAgentToolCall", "tool": "spawnAgent", "receiverThreadIds": ["child"]}}),
    );
    let prompt = server.ask_command("make", json!({}));
    server.answer(prompt, prefix_rule(&["make"]));
    server.succeed("make");
    server.thread = "child";
    server.raw(
        json!({"cmd": "make", "sandbox_permissions": "require_escalated"}),
        "Process exited with code 0\nOutput:\n",
    );
    recording([server]).import().holds(1);
}

#[test]
fn a_script_gives_its_literal_arguments_and_its_refused_commands() {
    let story = Recording::named("code-mode").import();
    story.holds(1);
    let commands = story.steps("command");
    assert!(commands[0].contains(r#"escalated = true, prefix-rule = ["printf"]"#) && !commands[0].contains("inferred"));
    assert!(
        commands[1].contains(r#"run = "printf f""#) && story.text().contains(r#"denied = ["c2"], why = "`/bin/bash"#)
    );

    let recording = Recording::named("code-mode").rules("");
    let story = recording.import();
    story.diverges("to be denied", recording.line_with("Script failed"));
    assert!(story.likely_cause().starts_with("a rule that the scenario lacks"));
}

#[test]
fn a_command_that_a_script_computes_is_read_from_its_refusal_and_a_hidden_refusal_is_warned_of() {
    let computed = Recording::named("code-mode").replace(r#"{cmd:\"printf f\"}"#, "{cmd:text}").import();
    computed.holds(1);
    assert!(computed.steps("command")[1].contains(r#"run = "printf f""#));

    let hidden = Recording::named("code-mode")
        .replace("Script failed", "Script completed")
        .replace("Script error:", "Caught:")
        .import();
    assert!(hidden.import.err.contains("this script has a command that left no trace"), "{}", hidden.import.err);
    let deep = format!("{{additional_permissions:{}", "[".repeat(100_000));
    Recording::named("code-mode").replace(r#"{cmd:\"printf f\"}"#, &deep).import().holds(1);
}

#[test]
fn a_request_that_codex_refused_changes_nothing() {
    let story = Recording::named("rejected-turn").import();
    story.holds(1);
    assert!(!story.text().contains("never"));

    let mut server = Server::new();
    let prompt = server.ask_command("make", json!({}));
    server.send("in", json!({"id": 9, "method": "turn/interrupt", "params": {"threadId": "a"}}));
    server.send("out", json!({"id": 9, "error": {"code": -32600, "message": "no such turn"}}));
    server.answer(prompt, "accept");
    server.succeed("make");
    let story = recording([server]).import();
    story.holds(1);
    assert!(story.steps("interrupt").is_empty());
}

#[test]
fn a_patch_with_no_prompt_shows_where_tmpdir_was_unless_it_cannot_have_been_there() {
    let recorded = Recording::named("patch-in-tmpdir");
    let story = recorded.import();
    story.holds(0);
    assert!(story.import.err.contains("it is taken to be /home/user/T\n"), "{}", story.import.err);

    let changed = |from: &str, to: &str| Recording {
        transcripts: vec![recorded.transcripts[0].replace(from, to)],
        ..recorded.clone()
    };
    let elsewhere = ["/etc/passwd", "/home/user/.bashrc", "/home/user/.ssh/config", "/home/user/home/rules/a.rules"];
    let excluded = changed(r#""excludeTmpdirEnvVar":false"#, r#""excludeTmpdirEnvVar":true"#);
    for recording in elsewhere.map(|path| changed("/home/user/T/a", path)).into_iter().chain([excluded]) {
        assert!(recording.import().likely_cause().starts_with("the sandbox could write to other folders"));
    }
}

#[test]
fn a_refused_escalation_is_understood_in_codexs_own_spelling_of_the_policy() {
    let mut server = Server::new();
    server.turn(json!({"approvalPolicy": "never"}));
    let told = "approval policy is Never; reject command — you cannot ask for escalated permissions if the approval policy is Never";
    server.raw(json!({"cmd": "make", "sandbox_permissions": "require_escalated"}), told);
    let story = recording([server]).import();
    story.holds(0);
    assert!(story.text().contains(r#"denied = ["c1"], why = "approval policy is *"#));
}

#[test]
fn a_prompt_about_an_mcp_tool_is_warned_of() {
    let recording = Recording::named("mcp-approval");
    let expected =
        format!("t1.jsonl:{}: prompts about MCP tools", recording.line_with("mcpServer/elicitation/request"));
    assert!(recording.import().import.err.contains(&expected));
}

#[test]
fn a_prompt_for_a_human_brings_its_managed_rule() {
    let story = Recording::named("human-command").import();
    story.holds(1);
    assert!(story.text().contains(r#"decision = "prompt-user", pattern = [{ token = "printf" }, { token = "m" }]"#));
    Recording::named("human-command").replace("human approval by policy", "human approval: ask Ann").import().holds(1);
}

#[test]
fn the_version_is_kept_and_one_that_we_have_not_checked_is_warned_of() {
    let story = Recording::named("rejected-turn").import();
    assert!(story.text().contains("\ncodex-version = \"0.177.3\"\n") && story.import.err.is_empty());
    let newer = Recording::named("code-mode").rules("").replace("t/0.177.3", "t/0.200.0").import();
    assert!(newer.import.err.contains("recorded with Codex 0.200.0"), "{}", newer.import.err);
    assert!(newer.likely_cause().starts_with("Codex 0.200.0 differs from 0.177.3"));
}
