//! For each invariant that a log can show: histories in which it holds, and histories that break it.

use permitsim_checker::Invariant::*;
use permitsim_checker::Status;

use crate::story::judge;

const ASKED: &str = "start s; request a x.example; prompt a";
const ASKED_TO_RUN: &str = r#"start s; command a make test {"escalated": true}; prompt a make"#;
const SAVED: &str = "start s; request a x.example; prompt a; answer a allow-always; save a committed; allow a";

#[test]
fn no_allow_rests_on_a_failed_save() {
    for outcome in ["failed", "in-doubt"] {
        let failed = format!("{ASKED}; request w x.example; answer a allow-always; save a {outcome}");
        judge(&format!("{failed}; deny a; deny w")).counts(NoAllowAfterFailedCommit, [2, 0, 0]);
        let broken = "! no-allow-after-failed-commit";
        judge(&format!("{failed}; allow a {broken}; allow w {broken}"));
        judge(&format!("{failed}; deny a; deny w; request b x.example; allow b {broken}"));
        judge(&format!("{failed}; deny a; deny w; request b x.example; prompt b; answer b allow-once; allow b"));
    }
}

#[test]
fn an_allow_that_comes_before_its_save_fails_is_caught_at_the_save() {
    judge(&format!("{ASKED}; answer a allow-always; allow a; save a failed ! no-allow-after-failed-commit"));
    judge(&format!("{ASKED}; answer a allow-always; allow a; save a committed; request b x.example; allow b"));
}

#[test]
fn a_later_session_may_load_a_rule_that_was_in_doubt() {
    judge(&format!(
        "{ASKED}; answer a allow-always; save a in-doubt; deny a; crash s
         start s allow:x.example; request b x.example; allow b"
    ));
}

#[test]
fn a_command_whose_save_failed_runs_once_and_no_more() {
    judge(&format!(
        r#"{ASKED_TO_RUN}; answer a allow-always; save a failed; allow a
           command b make test {{"escalated": true}}; allow b ! no-allow-after-failed-commit"#
    ));
}

#[test]
fn an_allow_needs_consent() {
    judge(&format!("{ASKED}; answer a allow-once; allow a")).counts(AllowHasConsent, [1, 0, 0]);
    judge("start s allow:x.example; request a X.Example.; allow a").counts(AllowHasConsent, [1, 0, 0]);
    judge("start s allow:x.example; request a y.example; allow a ! allow-has-consent");
    for asked in [ASKED, ASKED_TO_RUN] {
        judge(&format!("{asked}; allow a ! allow-has-consent"));
        judge(&format!("{asked}; withdraw a; allow a ! allow-has-consent"));
        judge(&format!("{asked}; allow a ! allow-has-consent; answer a allow-once"));
        for no in ["deny", "abort", "lost", "timeout", "error", "mcp-amendment"] {
            judge(&format!("{asked}; answer a {no}; allow a ! allow-has-consent"));
        }
    }
}

#[test]
fn an_answer_covers_what_it_says_and_no_more() {
    judge(&format!("{ASKED}; answer a allow-once; allow a; request b x.example; allow b ! allow-has-consent"));
    judge(&format!(
        r#"{ASKED}; answer a allow-for-session; allow a; request b x.example; allow b
           request c x.example {{"port": 8443}}; allow c ! allow-has-consent
           request d x.example {{"protocol": "http"}}; allow d ! allow-has-consent
           request e x.example {{"environment": "remote"}}; allow e ! allow-has-consent
           start t; request f x.example {{"session": "t"}}; allow f ! allow-has-consent
           crash s; start s; request g x.example; allow g ! allow-has-consent"#
    ));
    judge(&format!(
        r#"{ASKED_TO_RUN}; answer a allow-for-session; allow a; command b make test {{"escalated": true}}; allow b
           command c make all {{"escalated": true}}; allow c ! allow-has-consent
           command d make test {{"escalated": true, "cwd": "/other"}}; allow d ! allow-has-consent"#
    ));
    judge(&format!(
        r#"{ASKED_TO_RUN}; answer a allow-always; save a committed; allow a
           command b make all {{"escalated": true}}; allow b
           command c cargo test {{"escalated": true}}; allow c ! allow-has-consent"#
    ));
}

#[test]
fn a_command_needs_consent_to_leave_the_sandbox_or_to_pass_a_prompt_rule() {
    judge(r#"start s; command a make; allow a {"sandboxed": true}; command b make; allow b"#);
    judge(r#"start s; command a make; allow a {"sandboxed": false} ! allow-has-consent"#);
    judge(r#"start s run:make; command a make; allow a {"sandboxed": false}"#);
    judge("start s ask:make; command a make; allow a ! allow-has-consent");
}

#[test]
fn a_deny_is_final() {
    for outcome in ["committed", "failed"] {
        let denied = format!("{ASKED}; answer a deny-always; save a {outcome}; deny a; request b x.example");
        judge(&format!("{denied}; deny b")).counts(DenyIsFinal, [1, 0, 0]);
        judge(&format!("{denied}; prompt b; answer b allow-once; allow b ! deny-is-final"));
    }
    judge("start s deny:x.example; request a x.example; deny a").counts(DenyIsFinal, [1, 0, 0]);
    judge("start s deny:x.example allow:x.example; request a x.example; allow a ! deny-is-final");
}

#[test]
fn a_deny_whose_request_is_dropped_may_not_have_arrived() {
    let dropped = format!("{ASKED}; answer a deny-always; drop a");
    let allowed = "request b x.example; prompt b; answer b allow-once; allow b";
    judge(&format!("{dropped}; {allowed}")).counts(DenyIsFinal, [0, 1, 0]);
    judge(&format!("{dropped}; save a failed; {allowed} ! deny-is-final"));
    judge(&format!("{ASKED}; answer a deny-always; save a failed; drop a; {allowed} ! deny-is-final"));
    judge(&format!(
        "{dropped}; request c x.example; prompt c; answer c deny-always; deny c; {allowed} ! deny-is-final"
    ));
}

#[test]
fn a_deny_does_not_reach_a_session_that_is_already_running() {
    judge(&format!(
        r#"start t; {ASKED}; answer a deny-always; save a committed; deny a
           request b x.example {{"session": "t"}}; prompt b; answer b allow-once; allow b"#
    ));
}

#[test]
fn a_forbidden_command_never_runs() {
    let spellings = [
        r#"["git", "push", "origin"]"#,
        r#"["/usr/bin/git", "push"]"#,
        r#"["bash", "-lc", "ls && git push"]"#,
        r#"["bash", "-lc", "git push > log"], "spells": [["git", "push"]]"#,
        r#"["env", "A=1", "nohup", "git", "push"]"#,
    ];
    for argv in spellings {
        let asked = format!(r#"start s forbid:git,push; command a {{"argv": {argv}}}"#);
        judge(&format!("{asked}; deny a")).counts(ForbiddenNeverRuns, [1, 0, 0]);
        judge(&format!("{asked}; prompt a; answer a allow-once; allow a ! forbidden-never-runs"));
    }
    judge("start s forbid:git,push; command a git pull; allow a").counts(ForbiddenNeverRuns, [0, 0, 0]);
}

#[test]
fn other_restrictions_change_nothing_however_many() {
    let many: String = (0..40).map(|number| format!("forbid:tool{number} ask:git,sub{number} ")).collect();
    let commands = [
        ("git push", "! forbidden-never-runs", [1, 0, 0]),
        ("sudo git push", "! forbidden-never-runs", [1, 0, 0]),
        ("xargs -n1 git push", "", [0, 1, 0]),
        ("make legit", "", [0, 1, 0]),
        ("git pull", "", [0, 0, 0]),
    ];
    for (argv, mark, counts) in commands {
        for others in ["", &many] {
            judge(&format!("start s forbid:git,push {others}; command a {argv}; allow a {mark}"))
                .counts(ForbiddenNeverRuns, counts);
        }
    }
}

#[test]
fn one_key_has_one_open_prompt() {
    judge(&format!("{ASKED}; request b x.example; prompt b ! one-prompt-per-key"));
    judge(&format!("{ASKED}; request b x.example; answer a deny; deny a; prompt b"));
    judge(&format!("{ASKED}; request b x.example; withdraw a; deny a; prompt b"));
    judge(&format!("{ASKED}; drop a; request b x.example; prompt b"));
    judge(&format!(
        r#"{ASKED}; request b y.example; prompt b; request c x.example {{"port": 1}}; prompt c
           start t; request d x.example {{"session": "t"}}; prompt d"#
    ));
}

#[test]
fn a_waiter_ends_as_its_owner_does() {
    let waiting = format!("{ASKED}; request w x.example");
    let report = judge(&format!("{waiting}; answer a allow-once; allow w; allow a"));
    assert_eq!(report.status(OnePromptPerKey), Status::Held);
    judge(&format!("{waiting}; answer a deny; deny a; deny w"));
    judge(&format!("{waiting}; answer a allow-once; allow a; deny w ! one-prompt-per-key"));
    judge(&format!("{waiting}; answer a allow-once; deny w; allow a ! one-prompt-per-key"));
    let saved =
        r#"request b x.example {"protocol": "http"}; prompt b; answer b allow-always; save b committed; allow b"#;
    judge(&format!("{ASKED}; {saved}; request c x.example; allow c ! allow-has-consent; answer a deny; deny a"));
    let aborted = "request b y.example; prompt b; answer b abort";
    judge(&format!("{waiting}; answer a allow-once; allow a; {aborted}; deny w"));
    judge(&format!("{waiting}; answer a allow-once; allow a; deny w ! one-prompt-per-key; {aborted}"));
    judge(&format!("{waiting}; answer a deny; deny a; allow w ! allow-has-consent ! one-prompt-per-key"));
}

#[test]
fn a_dropped_owner_denies_its_waiters_and_grants_nothing() {
    let dropped = format!("{ASKED}; request w x.example; drop a");
    judge(&format!("{dropped}; deny w")).counts(DroppedOwnerDenies, [1, 0, 0]);
    let broken = "! dropped-owner-denies ! allow-has-consent";
    judge(&format!("{dropped}; allow w {broken}"));
    judge(&format!("{dropped}; deny w; answer a allow-for-session; request b x.example; allow b {broken}"));
    judge(&format!("{ASKED}; request w x.example; answer a allow-once; drop a; allow w"));
}

#[test]
fn a_saved_rule_was_proposed() {
    let broken = "! saved-rule-was-proposed";
    judge(SAVED).counts(SavedRuleWasProposed, [1, 0, 0]);
    judge(&format!("{ASKED}; answer a allow-always; save a committed allow:x.example"));
    judge(&format!("{ASKED}; answer a allow-always; save a committed allow:y.example {broken}"));
    judge(&format!("{ASKED}; answer a deny-always; save a committed allow:x.example {broken}"));
    judge(&format!(
        r#"{ASKED}; answer a allow-always {{"host": "y.example"}}; save a committed allow:y.example {broken}"#
    ));
    judge(&format!("{ASKED}; answer a allow-once; save a committed {broken}"));
    judge(&format!("{ASKED}; save a committed {broken}"));
    judge(&format!("{ASKED}; withdraw a; answer a allow-always; save a committed {broken}"));
    judge(&format!("{ASKED_TO_RUN}; answer a allow-always; save a committed run:make"));
    judge(&format!(r#"{ASKED_TO_RUN}; answer a allow-always {{"prefix": ["rm"]}}; save a committed run:rm {broken}"#));
}

#[test]
fn a_saved_rule_survives() {
    judge(&format!("{SAVED}; power-loss; start s allow:x.example")).counts(SavedRuleSurvives, [1, 0, 0]);
    judge(&format!("{SAVED}; crash s; start s allow:x.example")).counts(SavedRuleSurvives, [0, 0, 0]);
    for stop in ["power-loss", "crash s", ""] {
        judge(&format!("{SAVED}; {stop}; start s ! saved-rule-survives"));
    }
    judge(&format!("{ASKED}; answer a allow-always; save a in-doubt; deny a; power-loss; start s"));
}

#[test]
fn a_crash_never_loosens() {
    for rule in ["forbid:rm", "ask:rm", "deny:x.example"] {
        judge(&format!("start s {rule}; crash s; start s {rule}")).counts(CrashNeverLoosens, [1, 0, 0]);
        judge(&format!("start s {rule}; crash s; start s ! crash-never-loosens"));
        judge(&format!("start s {rule}; power-loss; start s run:ls ! crash-never-loosens"));
        judge(&format!(r#"start s {rule}; crash s; start s {rule} torn {{"refused": true}}"#))
            .counts(CrashNeverLoosens, [0, 0, 0]);
    }
    judge("start s run:ls; crash s; start s").counts(CrashNeverLoosens, [0, 0, 0]);
    judge(&format!(
        "{ASKED}; answer a deny-always; save a committed; deny a; power-loss
         start s ! crash-never-loosens ! saved-rule-survives"
    ));
}

#[test]
fn the_intact_lines_of_a_damaged_file_count() {
    let damaged = "start s forbid:rm; power-loss; start s forbid:rm torn; command a rm x";
    judge(&format!("{damaged}; deny a"));
    judge(&format!("{damaged}; allow a ! forbidden-never-runs ! crash-never-loosens"));
}

#[test]
fn every_request_ends_once() {
    judge(&format!("{ASKED}; answer a deny; deny a; end")).counts(EveryRequestEnds, [1, 0, 0]);
    judge(&format!("{ASKED}; answer a deny; end ! every-request-ends"));
    judge("start s; command a ls; end ! every-request-ends");
    for ending in ["drop a", "crash s", "power-loss", "start s"] {
        judge(&format!("{ASKED}; {ending}; end"));
    }
    judge(&format!("start t; {ASKED}; crash t; end ! every-request-ends"));
    judge(&format!("{ASKED}; deny a; deny a ! every-request-ends"));
}

#[test]
fn what_a_log_cannot_show_is_not_observable() {
    let report = judge(&format!("{SAVED}; end"));
    for unseen in [StaleOwnerIsHarmless, BlameIsExact, FinishersAgree, MemoryMatchesDisk, MatchesModel] {
        assert_eq!(report.status(unseen), Status::NotObservable, "{unseen}");
        report.counts(unseen, [0, 0, 0]);
    }
    assert_eq!(report.status(AllowHasConsent), Status::Held);
    assert_eq!(report.status(DenyIsFinal), Status::NotExercised);
    assert_eq!(judge(&format!("{ASKED}; allow a ! allow-has-consent")).status(AllowHasConsent), Status::Violated);
    assert!(judge("").0.invariants.iter().all(|verdict| verdict.status != Status::Held));
}

#[test]
fn nothing_hangs_in_a_history_that_is_cut_short() {
    let report = judge(ASKED);
    assert!(!report.0.ended);
    assert_eq!(report.status(EveryRequestEnds), Status::NotObservable);
}

#[test]
fn a_no_to_a_request_beats_whatever_else_would_cover_it() {
    judge(
        "start s; command a make; prompt a; command b make; prompt b; answer a allow-for-session; allow a
         answer b deny; allow b ! allow-has-consent",
    );
    judge("start s allow:a.example; request a a.example; prompt a; answer a abort; allow a ! allow-has-consent");
}

#[test]
fn a_rule_for_another_protocol_does_not_make_up_for_a_failed_save() {
    judge(
        r#"start s allow:a.example; request a a.example {"protocol": "http"}; prompt a; answer a allow-always
           save a failed; allow a ! no-allow-after-failed-commit"#,
    );
}

#[test]
fn the_line_that_a_save_wrote_is_judged_whatever_its_outcome() {
    let saving = |save: &str| judge(&format!("start s; request a a.example; prompt a; answer a allow-always; {save}"));
    for outcome in ["committed", "failed", "in-doubt"] {
        saving(&format!("save a {outcome} allow:evil.example ! saved-rule-was-proposed"));
    }
    saving("save a committed torn ! saved-rule-was-proposed");
    saving("save a failed torn").counts(SavedRuleWasProposed, [1, 0, 0]);
    saving(r#"save a committed {"rule": "network_rule('a' + 'b', 'https', 'allow')"}"#)
        .counts(SavedRuleWasProposed, [1, 1, 0]);
    judge(
        "start s; command a make; prompt a; answer a allow-always; save a committed allow:a.example ! saved-rule-was-proposed",
    );
}

#[test]
fn an_allow_rule_that_comes_from_nowhere_is_an_abstention() {
    let starts = |between: &str| {
        judge(&format!("start s allow:old.example; crash s; {between}; start s allow:old.example allow:new.example"))
    };
    starts("").counts(SavedRuleWasProposed, [0, 1, 0]);
    starts("edit allow:old.example allow:new.example").counts(SavedRuleWasProposed, [0, 0, 0]);
}
