//! Changing a step from the command line, and shrinking an imported story.

use std::fs;

use serde_json::{Value, json};

use crate::common::{permitsim, run};
use crate::homes::Home;
use crate::{Recording, Story};

impl Story {
    #[track_caller]
    fn line_with(&self, text: &str) -> usize {
        1 + self.text().lines().position(|line| line.contains(text)).unwrap()
    }

    /// The exit status, and each request whose fate changes.
    #[track_caller]
    fn what_if(&self, flags: &[&str]) -> (i32, Vec<String>) {
        let ran = self.replay(&[flags, &["--json"]].concat());
        let requests = ran.json()["scenarios"][0]["what_if"]["requests"].take();
        let changed = requests.as_array().unwrap().iter().filter(|it| it["before"] != it["after"]);
        (
            ran.code,
            changed.map(|it| format!("{}: {} -> {}", it["id"], it["before"], it["after"]).replace('"', "")).collect(),
        )
    }
}

#[test]
fn a_replaced_answer_is_shown_beside_the_recording_and_is_no_mismatch() {
    let story = Home::named("failed-save").import(&[]);
    let suggested =
        story.import.out.lines().find_map(|line| line.split_once("? permitsim replay story.toml ")).unwrap().1;
    let flags = shlex::split(suggested).unwrap();
    let flags: Vec<_> = flags.iter().map(String::as_str).collect();
    assert_eq!(
        story.what_if(&flags),
        (0, vec!["r3: asked, save failed, allowed -> asked, denied".to_owned(), "r4: allowed -> denied".to_owned()])
    );

    let out = story.replay(&flags).out;
    let row = |start: &str| {
        out.lines().find(|line| line.starts_with(start)).unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
    };
    assert_eq!(row("* no-allow"), "* no-allow-after-failed-commit violated holds");
    assert!(
        row("  c6 ").ends_with("allowed (modelled) allowed") && !out.contains("MISMATCH") && !out.contains("FAILED"),
        "{out}"
    );
    let repeat = shlex::split(row("repeat with").strip_prefix("repeat with: permitsim ").unwrap()).unwrap();
    assert_eq!(run(permitsim(&story.dir).args(repeat)).out, out);
}

#[test]
fn an_inserted_fault_can_break_a_claim_and_one_that_never_fires_fails() {
    let story = Recording::named("net-allow-amendment").import();
    let fault = |text: &str| format!("{}:{{ fault = {{ op = \"write\" }} }},", story.line_with(text));
    let flags = ["--insert", &fault("allow-always")];
    let (ran, (code, changed)) = (story.replay(&flags), story.what_if(&flags));
    assert!(code == 1 && changed[0].ends_with("-> asked, save failed, allowed"), "{changed:?}");
    assert!(ran.out.contains("\nwith the change: ") && !ran.out.contains("MISMATCH"), "{}", ran.out);
    assert!(story.what_if(&[&flags[..], &["--semantics", "strict"]].concat()).1[0].ends_with("save failed, denied"));

    let at_the_end = format!("{}:fault = {{ op = \"write\" }}", story.text().lines().count() - 1);
    let idle = story.replay(&["--insert", &at_the_end]);
    assert!(idle.code == 1 && idle.out.contains("this fault never fired"), "{}", idle.out);
}

#[test]
fn a_step_can_be_removed_and_a_member_of_a_race_replaced() {
    let story = Home::named("failed-save").import(&[]);
    let (code, changed) = story.what_if(&["--remove", &story.line_with("{ fault =").to_string()]);
    assert_eq!((code, changed), (0, vec!["r3: asked, save failed, allowed -> asked, saved, allowed".to_owned()]));

    let race = "format = 1\nsteps = [\n{ command = { id = 'a', run = 'make', escalated = true } },\n{ race = [\n{ answer = { to = 'a', with = 'deny' } },\n] },\n]";
    fs::write(story.dir.path().join("story.toml"), race).unwrap();
    assert_eq!(
        story.what_if(&["--replace", "5:answer = { to = 'a', with = 'allow-once' }"]).1,
        ["a: asked, denied -> asked, allowed"]
    );
    // Before the start that the file leaves unsaid.
    assert_eq!(
        story.what_if(&["--insert", r#"3:write = { text = 'prefix_rule(["make"])' }"#]).1,
        ["a: asked, denied -> allowed"]
    );
}

#[test]
fn a_change_that_cannot_be_made_says_why() {
    let story = Recording::named("net-allow-amendment").import();
    let line = story.line_with("allow-always");
    for (flag, change, message) in [
        ("--insert", "crash = {}".to_owned(), "write LINE:STEP"),
        ("--insert", format!("{line}:crush = {{}}"), "did you mean \"crash\"?"),
        ("--replace", "1:crash = {}".to_owned(), "story.toml:1: no step starts on this line"),
        ("--remove", "99999".to_owned(), "no step starts on this line"),
        ("--replace", format!("{line}:drop = \"nobody\""), "with that change, "),
    ] {
        let ran = story.replay(&[flag, &change]);
        assert!(ran.code == 2 && ran.err.contains(message), "{}", ran.err);
    }
}

#[test]
fn shrinking_keeps_the_users_hosts_protocols_and_commands() {
    let story = Recording::named("net-allow-amendment").import();
    let ran = run(permitsim(&story.dir).args(["explore", "--exhaustive", "story.toml", "--json", "--out", "found"]));
    let found = ran.json()["violations"].take();
    let is_it = |it: &&Value| it["invariant"] == json!("no-allow-after-failed-commit");
    let violation = found.as_array().unwrap().iter().find(is_it).unwrap();
    assert!(violation["message"].as_str().unwrap().contains("`allow http://api.example.invalid`"), "{violation}");
}
