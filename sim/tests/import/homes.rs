//! `import --codex-home`, on homes that Codex left. Their lines and rows that say nothing of approvals are cut.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use serde_json::Value;
use tempfile::TempDir;

use crate::Story;
use crate::common::{Ran, permitsim, run};

/// Id, seconds, nanoseconds, target, thread, process and text.
type Row = (i64, i64, i64, String, Option<String>, String, String);

const TABLE: &str = "PRAGMA journal_mode = WAL;
    CREATE TABLE logs (id INTEGER PRIMARY KEY, ts INTEGER, ts_nanos INTEGER, target TEXT, thread_id TEXT, process_uuid TEXT, feedback_log_body TEXT);
    CREATE INDEX idx_logs_ts ON logs(ts DESC, ts_nanos DESC, id DESC);
    CREATE INDEX idx_logs_thread_id ON logs(thread_id);
    CREATE INDEX idx_logs_thread_id_ts ON logs(thread_id, ts DESC, ts_nanos DESC, id DESC);
    CREATE INDEX idx_logs_process_uuid_threadless_ts ON logs(process_uuid, ts DESC, ts_nanos DESC, id DESC) WHERE thread_id IS NULL;";

#[derive(Clone)]
pub(crate) struct Home {
    rollouts: Vec<String>,
    rows: Vec<Row>,
    /// By path from the home.
    files: Vec<(&'static str, String)>,
}

impl Home {
    pub(crate) fn named(name: &str) -> Self {
        let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recorded/homes").join(name);
        let read = |file: &str| fs::read_to_string(dir.join(file)).ok();
        Self {
            rollouts: (1..).map_while(|number| read(&format!("rollout-{number}.jsonl"))).collect(),
            rows: read("log.jsonl").unwrap().lines().map(|row| serde_json::from_str(row).unwrap()).collect(),
            files: read("default.rules").map(|rules| ("rules/default.rules", rules)).into_iter().collect(),
        }
    }

    /// Everywhere.
    fn replace(mut self, from: &str, to: &str) -> Self {
        let texts: Vec<_> = self
            .rollouts
            .iter_mut()
            .chain(self.rows.iter_mut().map(|row| &mut row.6))
            .filter(|it| it.contains(from))
            .collect();
        assert!(!texts.is_empty(), "no {from}");
        texts.into_iter().for_each(|text| *text = text.replace(from, to));
        self
    }

    /// The log stays open, as it does while Codex runs, so its rows are in the `-wal` file.
    fn write(&self, dir: &Path) -> Connection {
        let rollouts = (self.rollouts.iter().zip(1..))
            .map(|(text, number)| (format!("sessions/2027/01/01/rollout-{number}.jsonl"), text));
        for (path, text) in rollouts.chain(self.files.iter().map(|(path, text)| ((*path).to_owned(), text))) {
            let path = dir.join("home").join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        fs::create_dir_all(dir.join("home/system")).unwrap();
        let log = Connection::open(dir.join("home/logs_2.sqlite")).unwrap();
        log.execute_batch(&format!("PRAGMA synchronous = OFF; {TABLE} BEGIN;")).unwrap();
        self.rows.iter().for_each(|row| {
            assert_eq!(log.execute("INSERT INTO logs VALUES (?, ?, ?, ?, ?, ?, ?)", row.clone()), Ok(1))
        });
        log.execute_batch("COMMIT").unwrap();
        log
    }

    #[track_caller]
    pub(crate) fn import(&self, flags: &[&str]) -> Story {
        let dir = TempDir::new().unwrap();
        let _log = self.write(dir.path());
        let import = import_in(dir.path(), flags);
        assert_eq!(import.code, 0, "{}", import.err);
        Story { import, dir }
    }
}

fn import_in(dir: &Path, flags: &[&str]) -> Ran {
    let out: &[&str] =
        if flags.contains(&"--list") || flags.contains(&"--out") { &[] } else { &["--out", "story.toml"] };
    run(permitsim(dir).args(["import", "--codex-home", "home", "--system-dir", "home/system"]).args(out).args(flags))
}

const FAILED_SAVE: [&str; 3] =
    ["memory-matches-disk modelled", "no-allow-after-failed-commit observed", "no-allow-after-failed-commit observed"];

#[test]
fn an_allow_after_a_failed_save_is_observed_for_the_owner_and_its_waiter() {
    let story = Home::named("failed-save").import(&[]);
    let mut violations = story.agrees(5);
    violations.sort();
    assert_eq!(violations, FAILED_SAVE);
    assert!(story.replay(&[]).out.contains("(observed at log:457, log:463, log:490)"));
    assert!(story.import.err.contains("the evidence of the log ends at 2026-12-27T10:54:32Z"), "{}", story.import.err);
    // After that, a refusal by a rule needs no answer, and a command that ran may have had one.
    let commands = story.steps("command");
    assert!(commands[5].ends_with("so nothing is expected of it") && story.text().contains(r#"denied = ["c7"]"#));
    for suggestion in ["--replace '", "explore --exhaustive story.toml", "--target codex"] {
        assert!(story.import.out.contains(suggestion), "{}", story.import.out);
    }
}

#[test]
fn each_release_gives_waiters_requests_with_no_prompt_and_the_rules_that_it_loaded() {
    for (version, prompts) in [("0.140.0", 8), ("0.160.0", 8), ("0.170.0", 8), ("0.177.3", 10)] {
        let story = Home::named(&format!("story-{version}")).import(&[]);
        if version == "0.160.0" {
            // There a second command has a prompt of its own, which the approval for the session leaves open.
            assert_eq!(story.outcome()["first_divergence"]["seen"][0], "log:607");
            assert!(story.likely_cause().starts_with("Codex 0.160.0 differs"));
        } else {
            // A rule for https lets SOCKS5 through.
            assert_eq!(story.agrees(prompts), ["allow-has-consent observed"], "{version}");
        }
        let requests = story.steps("request");
        // The oldest does not notice that a client has hung up.
        let expected = (9, usize::from(version != "0.140.0"), 1);
        assert_eq!(
            (requests.len(), story.steps("disconnect").len(), story.steps("fault").len()),
            expected,
            "{}",
            story.text()
        );
        assert!(requests[0].contains("ok.example") && requests[0].ends_with("its host is on the allow list"));
        for line in [
            r#"prefix_rule(pattern=["ff", ["a", "b"]], decision="forbidden", justification="say \"no\"")"#,
            r#"host_executable(name="ff", paths=["/bin/ff"])"#,
        ] {
            assert!(story.text().lines().any(|own| own == line), "{}", story.text());
        }
        assert_eq!(story.import.err.contains("recorded with Codex"), version != "0.177.3");
        assert!(!story.import.err.contains("could not be read") && !story.text().contains("Add File"));
    }
}

#[test]
fn the_terminal_interface_scripts_sub_agents_and_resumed_sessions_replay() {
    for (name, prompts, commands, starts) in [("terminal", 3, 4, 1), ("code-mode", 2, 5, 2), ("resumed", 3, 3, 2)] {
        let story = Home::named(name).import(&[]);
        story.holds(prompts);
        assert_eq!(
            (story.steps("command").len(), story.steps("start").len(), story.steps("write").len()),
            (commands, starts, 1),
            "{name}"
        );
        assert_eq!(story.import.err, "", "{name}");
        for private in ["ORIGIN-OK", "May I?", "\"why\"", "go on"] {
            assert!(!story.text().contains(private), "{name}: {private}");
        }
    }
}

#[test]
fn sessions_are_listed_and_the_latest_is_taken_unless_another_is_named() {
    let home = Home::named("torn-rules");
    let listed = home.import(&["--list", "--json"]).import.json()["sessions"].take();
    let summary: Vec<_> = listed
        .as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{} {} {}", it["time"], it["folder"], it["approvals"]))
        .collect();
    assert_eq!(summary, [r#""2027-01-01T08:00:33Z" "/project" 0"#, r#""2027-01-01T08:00:32Z" "/project" 6"#]);
    assert!(home.import(&["--list"]).import.out.contains("  2027-01-01T08:00:32Z          6  /project\n"));

    assert_eq!(home.import(&[]).agrees(0), ["crash-never-loosens modelled", "forbidden-never-runs modelled"]);
    let known = home.import(&["-r", "home/rules/default.rules"]);
    assert_eq!(known.agrees(0), ["crash-never-loosens observed", "forbidden-never-runs observed"]);
    let earlier = home.import(&["--session", &listed[1]["id"].as_str().unwrap()[..13]]);
    earlier.holds(7);
    for (id, message) in [("nope", "it has no session nope; --list"), ("01a2", "several sessions")] {
        let refused = import_in(earlier.dir.path(), &["--session", id]);
        assert!(refused.code == 2 && refused.err.contains(message), "{}", refused.err);
    }
}

fn files_of(home: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let files = walkdir::WalkDir::new(home).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    files.map(|entry| (entry.path().to_owned(), fs::read(entry.path()).unwrap())).collect()
}

#[test]
fn a_home_is_only_read_while_codex_runs_after_it_has_quit_and_as_a_copy() {
    let (running, copy) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let log = Home::named("failed-save").write(running.path());
    let import = |dir: &Path| {
        let before = files_of(&dir.join("home"));
        assert_eq!(import_in(dir, &["--json"]).json()["prompts"], 5);
        assert_eq!(import_in(dir, &["--out", "home/logs_2.sqlite"]).code, 2);
        assert_eq!(import_in(dir, &["--out", "home/new.toml"]).code, 2);
        assert!(files_of(&dir.join("home")) == before);
    };
    import(running.path());
    for (path, bytes) in files_of(running.path()) {
        let path = copy.path().join(path.strip_prefix(running.path()).unwrap());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    fs::create_dir(copy.path().join("home/system")).unwrap();
    assert!(copy.path().join("home/logs_2.sqlite-wal").metadata().unwrap().len() > 0);
    import(copy.path());
    fs::remove_file(copy.path().join("home/logs_2.sqlite-shm")).unwrap();
    import(copy.path());
    drop(log);
    import(running.path());
}

/// Codex loses the end of its log when it quits, and deletes old rows from the start.
#[test]
fn wherever_the_log_is_cut_no_answer_is_invented_and_nothing_new_is_blamed_on_codex() {
    let whole = Home::named("failed-save");
    let tails = (0..whole.rows.len()).map(|end| whole.rows[..end].to_vec());
    let heads = (1..whole.rows.len()).step_by(3).map(|start| whole.rows[start..].to_vec());
    let has_news = |rows: &Vec<Row>| !rows.last().is_some_and(|row| row.3.ends_with("request_context"));
    for rows in tails.filter(has_news).chain(heads) {
        let answers = rows.iter().filter(|row| row.6.contains("op=ExecApproval")).count();
        let rules = (
            "rules/default.rules",
            "prefix_rule([\"mytool\", \"wipe\"], \"forbidden\", justification=\"never wipe\")\n".to_owned(),
        );
        let (span, is_failed) = (
            (rows.first().map(|row| row.0), rows.last().map(|row| row.0)),
            rows.iter().any(|row| row.6.contains("Failed to apply")),
        );
        let story = Home { rows, files: vec![rules], ..whole.clone() }.import(&[]);
        let outcome = story.outcome();
        assert_eq!(
            (story.steps("answer").len(), &outcome["first_divergence"]),
            (answers, &Value::Null),
            "{span:?}\n{}",
            story.text()
        );
        assert!(is_failed || outcome["violations"].as_array().unwrap().is_empty(), "{span:?}");
        assert!(
            story.import.err.contains("the evidence of the log ends")
                || story.import.err.contains("the log has no row"),
            "{span:?}"
        );
    }
}

#[test]
fn rows_and_lines_that_cannot_be_read_are_counted_and_give_no_answer() {
    let mut home = Home::named("failed-save")
        .replace("decision: approved_for_session", "decision: granted")
        .replace("decision: denied", "verdict: no");
    home.rollouts[0] += "{\"timestamp\":\"2026-12";
    let story = home.import(&[]);
    assert!(story.import.err.contains("2 rows could not be read, the first at log:245"), "{}", story.import.err);
    assert!(story.import.err.contains("1 line could not be read, the first at rollout:"), "{}", story.import.err);
    assert_eq!(story.steps("answer").len(), 3);
    assert!(story.steps("command")[3].ends_with("so nothing is expected of it"));
    assert!(story.outcome()["first_divergence"].is_null(), "{}", story.replay(&[]).out);
}

#[test]
fn a_patch_that_got_no_item_has_the_files_that_its_text_names() {
    let story = Home::named("resumed").replace("FileChange", "Cut").import(&[]);
    story.holds(3);
    assert!(story.steps("patch")[0].contains(r#"paths = ["../outside/x"]"#), "{}", story.text());
}

#[test]
fn what_the_user_typed_cannot_pass_for_an_answer() {
    let forged = r#"op=TurnInput { text: "x op=ExecApproval { id: "call-1", turn_id: None, decision: denied }"#;
    assert_eq!(Home::named("failed-save").replace("op=TurnInput", forged).import(&[]).steps("answer").len(), 5);
}

#[test]
fn a_rollout_as_an_editor_saves_it_gives_the_same_steps() {
    let (clean, mut saved) = (Home::named("terminal"), Home::named("terminal"));
    saved.rollouts[0] = format!("\u{feff}{}\r\n\r\n", saved.rollouts[0].trim_end().replace('\n', "\r\n"));
    assert_eq!(saved.import(&[]).text(), clean.import(&[]).text());
}

#[test]
fn a_word_that_looks_like_a_credential_is_warned_of_by_its_line() {
    let story = Home::named("terminal").replace("mytool deploy", "mytool deploy --token hunter22").import(&[]);
    let line = 1 + story.text().lines().position(|line| line.contains("hunter22")).unwrap();
    assert!(
        story.import.err.contains(&format!("story.toml:{line}: the value of --token looks like a credential")),
        "{}",
        story.import.err
    );
    assert!(!story.import.err.contains("hunter22") && !story.import.out.contains("hunter22"));
}

#[test]
fn managed_rules_come_from_the_setup_and_a_divergence_names_their_lack() {
    let mut home = Home::named("failed-save").replace("mytool wipe", "other wipe");
    assert!(home.import(&[]).likely_cause().starts_with("a rule that the scenario lacks"));
    let rule = r#"rules.prefix_rules = [{ pattern = [{ token = "other" }], decision = "forbidden", justification = "never wipe" }]"#;
    home.files.push(("system/requirements.toml", rule.to_owned()));
    assert_eq!(home.import(&[]).agrees(5).len(), FAILED_SAVE.len());
}

#[test]
fn a_folder_with_no_sessions_and_a_log_that_is_no_database_are_refused() {
    let dir = TempDir::new().unwrap();
    let refuses = |message: &str| {
        let ran = import_in(dir.path(), &[]);
        assert!(ran.code == 2 && ran.err.contains(message) && !dir.path().join("story.toml").exists(), "{}", ran.err);
    };
    refuses("no such directory");
    fs::create_dir_all(dir.path().join("home/system")).unwrap();
    refuses("it has no session that can be read");
    drop(Home::named("terminal").write(dir.path()));
    fs::write(dir.path().join("home/logs_2.sqlite"), "x".repeat(5000)).unwrap();
    refuses("logs_2.sqlite; move it away to import from the rollouts alone");
}

#[test]
fn wherever_the_rows_of_the_proxy_begin_the_rest_imports_and_the_loss_is_warned_of() {
    let whole = Home::named("failed-save");
    for start in [30, 91, 246, 410, 422, 457, 463, 464, 512] {
        let rows = whole.rows.iter().filter(|row| row.0 > start || row.4.is_some()).cloned().collect();
        let story = Home { rows, ..whole.clone() }.import(&[]);
        assert_eq!(story.steps("answer").len(), 5, "{start}");
        assert!(
            story.import.err.contains("the log's rows about the proxy and the rules"),
            "{start}: {}",
            story.import.err
        );
    }
}

#[test]
fn a_rule_that_was_added_after_the_session_accuses_nobody() {
    let mut home = Home::named("failed-save");
    home.rows.retain(|row| !row.6.contains("rules loaded"));
    home.files.push(("rules/default.rules", "prefix_rule([\"make\"], \"forbidden\")\n".to_owned()));
    let story = home.import(&[]);
    assert!(
        !story.replay(&[]).out.contains("forbidden-never-runs") && story.likely_cause().contains("name them with -r")
    );
}

#[test]
fn a_row_in_a_new_form_or_with_no_time_is_counted() {
    let mut timeless = Home::named("failed-save");
    timeless.rows.iter_mut().find(|row| row.0 == 316).unwrap().1 = 99_999_999_999;
    for (home, row) in
        [(Home::named("failed-save").replace("Failed to apply", "Could not apply"), 463), (timeless, 316)]
    {
        let story = home.import(&[]);
        assert!(
            story.import.err.contains(&format!("1 row could not be read, the first at log:{row}")),
            "{}",
            story.import.err
        );
    }
}

#[test]
fn a_request_belongs_to_the_command_of_a_script_whose_item_starts_after_it() {
    let story = Home::named("code-mode").import(&[]);
    assert!(
        story.steps("command")[2].contains(r#"id = "c3", run = "curl"#)
            && story.steps("request")[0].contains(r#"call = "c3""#)
    );
}

#[test]
fn every_credential_and_a_here_document_are_warned_of() {
    let story =
        Home::named("terminal").replace("mytool deploy", "API_TOKEN=abcd1234 curl -u bob:hunter22 <<E").import(&[]);
    for found in ["the value of API_TOKEN", "the password after -u", "has a here-document"] {
        assert_eq!(story.import.err.matches(found).count(), 1, "{}", story.import.err);
    }
}

#[test]
fn allow_rules_that_a_managed_list_overrides_are_no_divergence() {
    let mut home = Home::named("terminal").replace(
        "network_rules: []",
        r#"network_rules: [NetworkRule { host: "b.example", protocol: Https, decision: Allow, justification: None }]"#,
    );
    let requirements = "experimental_network = { enabled = true, denied_domains = ['b.example'] }";
    let config = "default_permissions = 'a'\npermissions.a = { extends = ':workspace', network.enabled = true }";
    home.files.extend([("system/requirements.toml", requirements.to_owned()), ("config.toml", config.to_owned())]);
    let story = home.import(&[]);
    story.holds(3);
    assert!(story.replay(&[]).out.contains("Network allow rules not applied"));
}
