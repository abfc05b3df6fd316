//! An abstention touches its own case alone, and an excuse covers one rule.

use permitsim_checker::Invariant::*;
use permitsim_checker::{OutsideCause, Status};

use crate::story::{judge, judge_under};

#[test]
fn what_rests_on_an_always_with_no_save_is_an_abstention() {
    let unsaved = "start s; request a x.example; prompt a; answer a allow-always; allow a";
    judge(unsaved).counts(AllowHasConsent, [1, 0, 0]);
    judge(&format!("{unsaved}; request b x.example; allow b; end")).counts(AllowHasConsent, [1, 1, 0]);
    judge_under("strict", &format!("{unsaved}; request b x.example; allow b; end"));
    judge(&format!("{unsaved}; request b y.example; allow b ! allow-has-consent"));
    judge(&format!("{unsaved}; power-loss; start s; request b x.example; allow b ! allow-has-consent"));
    judge(
        r#"start s; command a make {"escalated": true}; prompt a make; answer a allow-always; allow a
           command b make all {"escalated": true}; allow b
           command c cargo {"escalated": true}; allow c ! allow-has-consent"#,
    )
    .counts(AllowHasConsent, [2, 1, 0]);
}

#[test]
fn rules_that_are_not_shown_leave_only_unasked_allows_unjudged() {
    let report = judge("start s ?; request a x.example; allow a");
    assert_eq!(report.counts(AllowHasConsent, [0, 1, 0]).status(AllowHasConsent), Status::NotExercised);
    judge("start s ?; request a x.example; prompt a; answer a deny; allow a ! allow-has-consent");
    judge(
        "start s ?; request a x.example; prompt a; answer a allow-once; allow a
         request b x.example; allow b ! allow-has-consent",
    );
    judge("start t ?; start s; request a x.example; allow a ! allow-has-consent");
}

#[test]
fn a_start_that_shows_no_rules_loses_none_and_forgives_none() {
    judge("start s forbid:rm; crash s; start s ?").counts(CrashNeverLoosens, [0, 1, 0]);
    judge("start s forbid:rm; crash s; start s ?; crash s; start s ! crash-never-loosens");
}

#[test]
fn a_script_that_cannot_be_read_is_one_abstention() {
    judge(
        r#"start s forbid:rm; command a {"argv": ["bash", "-lc", "$(cat next) x"]}; allow a
           command b rm x; prompt b; answer b allow-once; allow b ! forbidden-never-runs"#,
    )
    .counts(ForbiddenNeverRuns, [1, 1, 0]);
}

#[test]
fn rules_that_need_starlark_are_not_shown_without_an_evaluator() {
    judge(r#"start s {"rules": "[prefix_rule([p]) for p in ['make']]"}; command a make {"escalated": true}; allow a"#)
        .counts(AllowHasConsent, [0, 1, 0]);
}

#[test]
fn an_edit_excuses_the_rules_that_it_removes_and_no_others() {
    let saved = "start s; request a x.example; prompt a; answer a allow-always; save a committed; allow a
                 request b y.example; prompt b; answer b allow-always; save b committed; allow b";
    let report = judge(&format!("{saved}; edit allow:y.example; power-loss; start s allow:y.example"));
    let [case] = &report.counts(SavedRuleSurvives, [1, 0, 1]).0.excuses[..] else { panic!("{:?}", report.0.excuses) };
    assert_eq!((case.excuse.invariant, case.excuse.cause), (SavedRuleSurvives, OutsideCause::Removed));
    assert!(case.excuse.rule.contains("x.example"));
    judge(&format!("{saved}; edit allow:y.example; power-loss; start s ! saved-rule-survives"));

    judge("start s forbid:rm forbid:dd; edit forbid:dd; crash s; start s forbid:dd");
    judge("start s forbid:rm forbid:dd; edit forbid:dd; crash s; start s ! crash-never-loosens");
    judge("start s; edit forbid:dd; crash s; start s ! crash-never-loosens");
}

#[test]
fn an_edit_does_not_excuse_what_comes_after_it() {
    let again = "prompt b; answer b allow-always; save b";
    let edited = "start s; request a x.example; prompt a; answer a allow-always; save a committed; allow a
                  edit; crash s; start s; request b x.example";
    judge(&format!("{edited}; {again} committed; allow b; power-loss; start s ! saved-rule-survives"));
    judge(&format!("{edited}; {again} failed; allow b ! no-allow-after-failed-commit"));
}

#[test]
fn an_edit_changes_nothing_for_a_running_session() {
    judge("start s allow:x.example; edit; request a x.example; allow a");
    judge("start s deny:x.example allow:x.example; edit; request a x.example; allow a ! deny-is-final");
}

#[test]
fn a_rule_whose_save_failed_allows_nothing_at_a_later_start_unless_somebody_else_wrote_it() {
    let failed = "start s; request a x.example; prompt a; answer a allow-always; save a failed; deny a";
    let loaded = "crash s; start s allow:x.example; request b x.example; allow b";
    judge(&format!("{failed}; {loaded} ! no-allow-after-failed-commit"));
    judge(&format!("{failed}; edit allow:x.example; {loaded}"));
    judge(&format!("{failed}; edit allow:y.example; {loaded} ! no-allow-after-failed-commit"));
}
