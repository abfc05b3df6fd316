//! `permitsim tap`, with `cat` and small scripts as stand-ins for the server.

mod common;

use std::fs::{self, Permissions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;

use common::{permitsim, run};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;

fn tap(dir: &TempDir, out: &str, script: &str) -> Command {
    let mut command = permitsim(dir);
    command.env("CODEX_HOME", dir.path().join("codex")).args(["tap", "--out", out, "--", "sh", "-c", script]);
    command
}

fn start(mut command: Command) -> Child {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
}

/// The messages that went one way.
fn messages(transcript: &Path, direction: &str) -> Vec<Value> {
    let text = fs::read_to_string(transcript).unwrap();
    let lines: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.is_sorted_by_key(|line| line["t_ms"].as_u64().unwrap()));
    lines.into_iter().filter(|line| line["dir"] == direction).map(|mut line| line["msg"].take()).collect()
}

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn every_byte_passes_unchanged_and_every_line_is_recorded() {
    let dir = TempDir::new().unwrap();
    let long = "é".repeat(2 << 20);
    let sent = [b"{\"id\" : 1.50}\r\n\nplain \xff\0\n\"", long.as_bytes(), b"\"\n{\"no\":\"newline\"}"].concat();
    let mut child = start(tap(&dir, "t.jsonl", "cat"));
    let (mut input, copy) = (child.stdin.take().unwrap(), sent.clone());
    thread::spawn(move || input.write_all(&copy).unwrap());
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stdout == sent);

    let transcript = dir.path().join("t.jsonl");
    for direction in ["in", "out"] {
        let recorded = messages(&transcript, direction);
        assert!(recorded[1..] == [json!("plain \u{fffd}\0"), json!(long), json!({"no": "newline"})]);
    }
    assert!(fs::read_to_string(&transcript).unwrap().lines().next().unwrap().ends_with(r#""msg": {"id" : 1.50}}"#));
    assert_eq!(mode(&transcript), 0o600);
}

#[test]
fn half_a_line_passes_at_once_and_a_whole_one_is_on_disk_before_it_passes() {
    let dir = TempDir::new().unwrap();
    let mut child = start(tap(&dir, "t.jsonl", "cat"));
    for piece in ["{\"id\"", ":1}\n"] {
        let mut echoed = vec![0; piece.len()];
        child.stdin.as_mut().unwrap().write_all(piece.as_bytes()).unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut echoed).unwrap();
        assert_eq!(echoed, piece.as_bytes());
    }
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(messages(&dir.path().join("t.jsonl"), "out"), [json!({"id": 1})]);
}

#[test]
fn the_servers_status_errors_and_last_words_come_through_while_the_client_is_still_there() {
    let dir = TempDir::new().unwrap();
    // The process that it leaves behind holds both pipes until the client's side is closed.
    let mut command = tap(&dir, "t.jsonl", "exec 3<&0; (read _ <&3) 2>&- & echo '{}'; echo trouble >&2; exit 7");
    command.stderr(Stdio::piped());
    let mut child = start(command);
    let _client = child.stdin.take();
    let output = child.wait_with_output().unwrap();
    assert_eq!(
        (output.status.code(), &output.stdout[..], &output.stderr[..]),
        (Some(7), &b"{}\n"[..], &b"trouble\n"[..])
    );
}

#[test]
fn a_signal_reaches_the_server() {
    let dir = TempDir::new().unwrap();
    let mut child = start(tap(&dir, "t.jsonl", "echo ready; exec cat"));
    let _client = child.stdin.take();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    kill(Pid::from_raw(child.id().cast_signed()), Signal::SIGTERM).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(128 + 15));
}

#[test]
fn a_signal_ends_it_even_if_the_client_has_stopped_reading() {
    let dir = TempDir::new().unwrap();
    // It signals once more has been written than the client's pipe can hold.
    let mut child = start(tap(&dir, "t.jsonl", "head -c 100000 /dev/zero; kill $PPID; exec cat"));
    let _client = child.stdin.take();
    assert_eq!(child.wait().unwrap().code(), Some(128 + 15));
}

#[test]
fn the_client_sees_the_end_of_the_output_while_the_server_goes_on() {
    let dir = TempDir::new().unwrap();
    let mut child = start(tap(&dir, "t.jsonl", "echo 1; exec >&-; read -r status; exit $status"));
    assert_eq!(io::read_to_string(child.stdout.take().unwrap()).unwrap(), "1\n");
    writeln!(child.stdin.take().unwrap(), "3").unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(3));
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_stops_the_transcript_but_not_the_conversation() {
    let ran = run(&mut tap(&TempDir::new().unwrap(), "/dev/full", "echo 1; echo 2"));
    assert_eq!((ran.code, ran.out.as_str(), ran.err.matches("the transcript stops here").count()), (0, "1\n2\n", 1));
}

#[test]
fn a_transcript_that_cannot_be_written_starts_no_server() {
    let dir = TempDir::new().unwrap();
    let ran = run(&mut tap(&dir, "missing/t.jsonl", "touch started"));
    assert!(ran.code == 2 && ran.err.contains("missing/t.jsonl: cannot write it"), "{ran:?}");
    assert!(!dir.path().join("started").exists());
    let ran =
        run(permitsim(&dir).env("CODEX_HOME", dir.path()).args(["tap", "--out", "t.jsonl", "--", "./no-such-server"]));
    assert!(ran.code == 2 && ran.err.contains("cannot start ./no-such-server"), "{ran:?}");
}

#[test]
fn each_transcript_keeps_the_rules_that_it_started_with() {
    let dir = TempDir::new().unwrap();
    let at = |name: &str| dir.path().join(name);
    fs::create_dir_all(at("codex/rules")).unwrap();
    fs::write(at("codex/rules/admin.rules"), "# admin").unwrap();
    fs::write(at("t.jsonl"), "").unwrap();
    fs::set_permissions(at("t.jsonl"), Permissions::from_mode(0o644)).unwrap();
    for number in 1..=3 {
        let script = format!("echo '{{\"run\":{number}}}'; echo '# after {number}' > codex/rules/default.rules");
        assert_eq!(run(&mut tap(&dir, "t.jsonl", &script)).code, 0);
        assert_eq!(mode(&at("t.jsonl")), 0o600);
    }
    for (transcript, number, rules, text) in [
        ("t.1.jsonl", 1, "start.rules", ""),
        ("t.2.jsonl", 2, "t.2.start.rules", "# after 1\n"),
        ("t.jsonl", 3, "t.start.rules", "# after 2\n"),
    ] {
        assert_eq!(messages(&at(transcript), "out"), [json!({"run": number})]);
        assert_eq!((fs::read_to_string(at(rules)).unwrap().as_str(), mode(&at(rules))), (text, 0o600));
        let imported = run(permitsim(&dir).args(["import", transcript, "--out", "s.toml", "--json"])).json();
        assert!(imported["rules"].as_str().unwrap().ends_with(rules), "{imported}");
        assert!(
            fs::read_to_string(at("s.toml")).unwrap().contains(r##"path = "rules/admin.rules", text = "# admin""##)
        );
    }
}

#[test]
fn a_transcript_whose_rules_could_not_be_copied_does_not_borrow_another_ones() {
    let dir = TempDir::new().unwrap();
    fs::create_dir_all(dir.path().join("codex/rules")).unwrap();
    run(&mut tap(&dir, "a.jsonl", "echo {}"));
    fs::File::create(dir.path().join("codex/rules/huge.rules")).unwrap().set_len(65 << 20).unwrap();
    assert!(run(&mut tap(&dir, "b.jsonl", "echo {}")).err.contains("the starting rules were not copied"));
    let imported = run(permitsim(&dir).args(["import", "b.jsonl", "--out", "s.toml", "--json"]));
    assert!(imported.json()["rules"].is_null() && imported.err.contains("no starting rules"), "{imported:?}");
}

#[test]
fn a_link_is_written_through_and_stays() {
    let dir = TempDir::new().unwrap();
    fs::create_dir(dir.path().join("store")).unwrap();
    for name in ["t.jsonl", "s.toml"] {
        fs::write(dir.path().join("store").join(name), "earlier").unwrap();
        std::os::unix::fs::symlink(Path::new("store").join(name), dir.path().join(name)).unwrap();
    }
    run(&mut tap(&dir, "t.jsonl", "echo {}"));
    let imported = run(permitsim(&dir).args(["import", "t.jsonl", "--out", "s.toml", "--json"])).json();
    assert!(imported["rules"].as_str().unwrap().ends_with("store/start.rules"), "{imported}");
    assert!(dir.path().join("t.jsonl").is_symlink() && dir.path().join("s.toml").is_symlink());
    assert_eq!(fs::read_to_string(dir.path().join("store/t.1.jsonl")).unwrap(), "earlier");
}

#[test]
fn a_tapped_conversation_imports_and_replays() {
    let recorded = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recorded/transcripts/torn-rules");
    let dir = TempDir::new().unwrap();
    fs::create_dir_all(dir.path().join("codex/rules")).unwrap();
    fs::copy(recorded.join("start.rules"), dir.path().join("codex/rules/default.rules")).unwrap();
    let text = fs::read_to_string(recorded.join("transcript-1.jsonl")).unwrap();
    let lines: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let cues: String =
        lines.iter().map(|line| format!("{} {}\n", line["dir"].as_str().unwrap(), line["msg"])).collect();
    fs::write(dir.path().join("cues"), cues).unwrap();

    let server =
        r#"while read -r dir msg <&3; do if [ $dir = in ]; then read -r _; else printf '%s\n' "$msg"; fi; done 3<cues"#;
    let mut child = start(tap(&dir, "t.jsonl", server));
    let mut replies = BufReader::new(child.stdout.take().unwrap()).lines();
    for line in &lines {
        if line["dir"] == "in" {
            writeln!(child.stdin.as_mut().unwrap(), "{}", line["msg"]).unwrap();
        } else {
            assert_eq!(replies.next().unwrap().unwrap(), line["msg"].to_string());
        }
    }
    assert!(child.wait().unwrap().success());

    assert_eq!(run(permitsim(&dir).args(["import", "t.jsonl", "--out", "s.toml"])).code, 0);
    let replay = run(permitsim(&dir).args(["replay", "s.toml"]));
    assert!(
        replay.out.contains(
            "FAILED: 2 prompts; violates forbidden-never-runs (observed), crash-never-loosens (observed); trace"
        ),
        "{}",
        replay.out
    );
}

#[test]
fn the_setup_is_kept_for_the_folder_of_the_first_thread_and_goes_into_the_scenario() {
    let dir = TempDir::new().unwrap();
    let project = dir.path().canonicalize().unwrap().join("project");
    fs::create_dir_all(project.join(".codex/rules")).unwrap();
    fs::write(project.join(".codex/rules/team.rules"), "prefix_rule([\"ff\"], \"forbidden\")\n").unwrap();
    fs::create_dir(dir.path().join("codex")).unwrap();
    let config = format!(
        "default_permissions = 'net'\nfeatures.network_proxy = true\nprojects.{project:?}.trust_level = 'trusted'\n\
         [permissions.net]\nextends = ':workspace'\nnetwork = {{ enabled = true, domains = {{ 'no.example' = 'deny' }} }}\n"
    );
    fs::write(dir.path().join("codex/config.toml"), config).unwrap();
    fs::write(dir.path().join("in"), format!("{}\n", json!({"id": 1, "method": "thread/start", "params": {}})))
        .unwrap();
    fs::write(
        dir.path().join("out"),
        format!("{}\n", json!({"id": 1, "result": {"thread": {"id": "a"}, "cwd": project}})),
    )
    .unwrap();
    let record = |script| run(tap(&dir, "t.jsonl", script).stdin(fs::File::open(dir.path().join("in")).unwrap()));
    assert_eq!(record("read -r _; cat out").err, "");
    assert_eq!(mode(&dir.path().join("t.setup.toml")), 0o600);

    // It follows its transcript, and does not pass for the next one's.
    record("read -r _");
    assert!(!dir.path().join("t.setup.toml").exists());
    assert_eq!(run(permitsim(&dir).args(["import", "t.1.jsonl", "--out", "s.toml"])).code, 0);
    let scenario = fs::read_to_string(dir.path().join("s.toml")).unwrap();
    assert!(
        scenario.contains("-project.rules")
            && scenario.contains("\"ff\"")
            && scenario.contains("deny = [\"no.example\"]"),
        "{scenario}"
    );
}
