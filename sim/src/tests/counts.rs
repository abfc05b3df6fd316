//! A case counts as exercised only if it could have failed, and an excuse or an abstention covers that case alone.

use permitsim_checker::Invariant::{self, *};
use permitsim_checker::OutsideCause;

use crate::{Outcome, Replay, Scenario};

const FORBID_RM: &str = r#"prefix_rule([\"rm\"], \"forbidden\")\n"#;
const FORBID_DD: &str = r#"prefix_rule([\"dd\"], \"forbidden\")\n"#;

/// A step on each line.
fn run(settings: &str, steps: &str) -> Outcome {
    let steps: String =
        steps.lines().map(str::trim).filter(|step| !step.is_empty()).map(|it| format!("{{ {it} }},\n")).collect();
    let text = format!("format = 1\n{settings}\nsteps = [\n{steps}]").replace("RM", FORBID_RM).replace("DD", FORBID_DD);
    let outcome = Replay::new(&Scenario::parse("counted.toml", &text).unwrap()).run();
    assert!(outcome.mismatches.is_empty() && outcome.failure.is_none(), "{}", outcome.timeline());
    outcome
}

/// Exercised, abstained and excused.
fn counts(outcome: &Outcome, invariant: Invariant) -> [u64; 3] {
    [&outcome.exercised, &outcome.abstained, &outcome.excused].map(|counts| counts[&invariant])
}

fn violations(outcome: &Outcome, invariant: Invariant) -> Vec<&str> {
    outcome.violations.iter().filter(|found| found.invariant == invariant).map(|found| &*found.message).collect()
}

fn save(id: &str) -> String {
    format!("request = {{ id = '{id}', host = '{id}.example' }}\nanswer = {{ to = '{id}', with = 'allow-always' }}\n")
}

#[test]
fn only_a_power_loss_tests_a_sync() {
    let after = |steps: &str| counts(&run("", &(save("a") + steps)), SavedRuleSurvives);
    assert_eq!(after("crash = {}\nrestart = {}"), [0, 0, 0]);
    assert_eq!(after("power-loss = {}"), [1, 0, 0]);
    assert_eq!(after("power-loss = {}\npower-loss = {}"), [1, 0, 0], "the second has nothing new to lose");
    assert_eq!(after("append = { text = \"RM\" }\npower-loss = {}"), [0, 0, 0], "the editor has synced the file");
    assert_eq!(after("write = { path = 'rules/b.rules', text = \"RM\" }\npower-loss = {}"), [1, 0, 0]);
}

#[test]
fn a_refused_start_tests_nothing() {
    let after = |damage: &str| {
        let steps = format!("write = {{ text = \"RM\" }}\nstart = {{}}\ncrash = {{}}\n{damage}\nrestart = {{}}");
        counts(&run("", &steps), CrashNeverLoosens)
    };
    assert_eq!(after(""), [1, 0, 0]);
    assert_eq!(after("append = { text = 'prefix_rule([' }"), [0, 0, 0]);
}

#[test]
fn an_edit_excuses_no_failed_commit() {
    let steps = "request = { id = 'a', host = 'a.example' }
        hold = { op = 'open' }
        answer = { to = 'a', with = 'allow-always' }
        append = { text = \"RM\" }
        release = 'open'
        request = { id = 'b', host = 'b.example' }
        fault = { op = 'write' }
        answer = { to = 'b', with = 'allow-always' }
        request = { id = 'later', host = 'b.example' }";
    let outcome = run("semantics = 'codex'", steps);
    assert_eq!(violations(&outcome, NoAllowAfterFailedCommit).len(), 2, "the owner and the later request");
    assert_eq!(counts(&outcome, NoAllowAfterFailedCommit), [2, 0, 0]);
}

#[test]
fn an_excuse_covers_the_rule_that_was_removed_and_no_other() {
    // Appending in place syncs nothing, so the power loss takes the second rule.
    let steps = save("a") + "write = { text = '' }\n" + &save("b") + "power-loss = { keep = [] }";
    let outcome = run("set.append = 'plain'", &steps);
    assert_eq!(counts(&outcome, SavedRuleSurvives)[2], 1);
    assert!(outcome.excuses.iter().all(|case| case.excuse.rule.contains("a.example")), "{:?}", outcome.excuses);
    assert!(matches!(violations(&outcome, SavedRuleSurvives)[..], [only] if only.contains("b.example")));
    assert!(outcome.timeline().contains("EXCUSED from saved-rule-survives: the rule `allow https://a.example` in "));
}

#[test]
fn an_excuse_covers_the_file_that_was_edited_and_no_other() {
    let steps = "write = { text = \"RM\" }
        write = { path = 'rules/b.rules', text = \"RM\" }
        write = { text = 'prefix_rule([' }
        start = {}";
    let outcome = run("set.broken-rules = 'drop-all'", steps);
    let [excused] = &outcome.excuses[..] else { panic!("{:?}", outcome.excuses) };
    assert!(excused.excuse.file.ends_with("default.rules"));
    assert!(matches!(violations(&outcome, CrashNeverLoosens)[..], [only] if only.ends_with("b.rules")));
}

#[test]
fn the_window_before_a_rename_excuses_only_what_came_in_it() {
    let steps = "write = { text = \"RM\" }
        request = { id = 'a', host = 'a.example' }
        hold = { op = 'rename' }
        answer = { to = 'a', with = 'allow-always' }
        append = { text = \"DD\" }
        hold = { op = 'recheck', path = '.tmp' }
        release = 'rename'
        crash = {}
        restart = {}";
    let outcome = run("", steps);
    assert!(outcome.ok() && !outcome.excuses.is_empty(), "{}", outcome.timeline());
    for case in &outcome.excuses {
        assert_eq!((&*case.excuse.rule, case.excuse.cause), ("`forbid dd`", OutsideCause::RenameWindow));
    }
    assert_eq!(counts(&outcome, CrashNeverLoosens), [1, 0, 1], "the older rule is still judged");
}

#[test]
fn a_script_that_cannot_be_read_is_one_abstention() {
    let steps = r#"write = { text = "RMprefix_rule([\"ca" }
        command = { id = 'unread', run = 'ls my\ dir' }
        command = { id = 'plain', run = 'rm x' }
        command = { id = 'harmless', run = 'ls' }"#;
    let outcome = run("set.broken-rules = 'drop-all'", steps);
    assert_eq!(counts(&outcome, ForbiddenNeverRuns), [1, 1, 0]);
    assert!(matches!(violations(&outcome, ForbiddenNeverRuns)[..], [only] if only.starts_with("plain ran")));
}

#[test]
fn the_live_host_list_is_held_against_the_disk() {
    let outcome = run("network.allow = ['configured.example']", &save("a"));
    assert_eq!(counts(&outcome, MemoryMatchesDisk), [1, 0, 0]);
    let unsaved = run("semantics = 'codex'", &("fault = { op = 'write' }\n".to_owned() + &save("a")));
    assert!(
        matches!(violations(&unsaved, MemoryMatchesDisk)[..], [only] if only.contains("a.example on its allow list"))
    );
}

#[test]
fn a_schedule_entry_that_makes_no_move_gets_a_warning() {
    let warnings = |schedule: &str| {
        let steps = format!(
            "request = {{ id = 'a', host = 'a.example' }}\n\
             race = {{ schedule = [{schedule}], steps = [{{ answer = {{ to = 'a', with = 'allow-always' }} }}] }}"
        );
        let outcome = run("", &steps);
        assert!(outcome.ok() && outcome.warnings.iter().all(|warning| warning.line == 5));
        let quoted = |message: &str| message.split('`').nth(1).unwrap().to_owned();
        outcome.warnings.iter().map(|warning| quoted(&warning.message)).collect::<Vec<_>>()
    };
    assert_eq!(warnings("'answer:a', 'a', 'commit:a*99', 'a'"), [""; 0], "fewer moves than it may make are fine");
    assert_eq!(warnings("'commit:a*3', 'answer:a', 'a'"), ["commit:a*3"]);
    assert_eq!(warnings("'answer:a', 'a', 'commit:a*99', 'a*9', 'commit:a'"), ["commit:a"], "the race was over");
}

#[test]
fn damage_takes_no_rule_out_of_a_file_that_needs_starlark() {
    const PROGRAM: &str = r#"for c in [\"push\"]:\n    prefix_rule([\"git\", c], \"forbidden\")\n"#;
    const TORN: &str = r#"prefix_rule([\"ca\n"#;
    for damaged in [[PROGRAM, TORN].concat(), [TORN, PROGRAM].concat(), [PROGRAM, "prefix_rule([\\n", "RM"].concat()] {
        let steps = format!(
            "write = {{ text = \"{PROGRAM}\" }}\nwrite = {{ text = \"{damaged}\" }}\ncommand = {{ id = 'p', run = 'git push' }}"
        );
        let outcome = run("set.broken-rules = 'drop-all'", &steps);
        let broken = [CrashNeverLoosens, ForbiddenNeverRuns].map(|invariant| violations(&outcome, invariant).len());
        assert_eq!((broken, outcome.excuses.len()), ([1, 1], 0), "{}", outcome.timeline());
    }
}

#[test]
fn a_copy_in_another_file_hides_no_missing_sync() {
    let copy = r#"write = { path = 'rules/b.rules', text = "network_rule('a.example', 'https', 'allow')" }"#;
    let after = |steps: &str| run("set.append = 'plain'", &(save("a") + steps));
    // The copy syncs the folder, so the loss is that of the data.
    let lost = after(&format!("{copy}\npower-loss = {{ keep = [] }}"));
    assert_eq!((violations(&lost, SavedRuleSurvives).len(), counts(&lost, SavedRuleSurvives)), (1, [1, 0, 0]));
    assert_eq!(counts(&after("power-loss = { keep = ['*'] }"), SavedRuleSurvives), [0, 0, 0], "that could not fail");
}
