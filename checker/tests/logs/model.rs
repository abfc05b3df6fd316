//! With `semantics` in its header, a log is compared with the reference model.

use permitsim_checker::Invariant::*;
use permitsim_checker::Status;

use crate::story::{judge, judge_under};

fn judge_both(story: &str) {
    for semantics in ["strict", "codex"] {
        assert!(matches!(judge_under(semantics, story).status(MatchesModel), Status::Held | Status::Violated));
    }
}

#[test]
fn the_model_knows_when_to_ask() {
    judge_both("start s; request a x.example; prompt a; answer a allow-once; allow a; end");
    judge_both("start s; request a x.example; deny a ! matches-model");
    judge_both("start s; request a x.example; prompt a; answer a allow-once; deny a ! matches-model");
    judge_both("start s allow:x.example; request a x.example; prompt a ! matches-model");
    judge_both("start s allow:x.example; request a x.example; deny a ! matches-model");
    judge_both("start s; command a make; prompt a ! matches-model");
    judge_both(r#"start s; command a make {"escalated": true}; deny a ! matches-model"#);
    judge_both(
        "start s; request a x.example; prompt a; answer a allow-for-session; allow a
         request b x.example; prompt b ! matches-model",
    );
    judge("start s allow:x.example; request a x.example; deny a");
}

#[test]
fn nobody_is_asked_outside_a_turn_or_under_never() {
    for turn in ["end-turn s", r#"turn s {"policy": "never"}"#] {
        judge_both(&format!("start s; {turn}; request a x.example; deny a; turn s; request b x.example; prompt b"));
        judge_both(&format!("start s; {turn}; request a x.example; prompt a ! matches-model"));
    }
}

#[test]
fn the_model_compares_reasons_and_sandboxes() {
    let cases = [
        ("start s deny:x.example; request a x.example", "denied"),
        ("start s; request a 127.0.0.1", "not_allowed_local"),
        (r#"start s allow:x.example; request a x.example {"addresses": ["10.0.0.1"]}"#, "not_allowed_local"),
        ("start s; request a x.example; prompt a; answer a deny", "not_allowed"),
    ];
    for (story, right) in cases {
        judge_both(&format!("{story}; deny a"));
        for reason in ["denied", "not_allowed", "not_allowed_local"] {
            let mark = if reason == right { "" } else { "! matches-model" };
            judge_both(&format!(r#"{story}; deny a {{"reason": "{reason}"}} {mark}"#));
        }
    }
    judge_both(r#"start s; command a make; allow a {"sandboxed": true}"#);
    judge_both(r#"start s run:make; command a make; allow a {"sandboxed": true} ! matches-model"#);
}

#[test]
fn each_semantics_has_its_own_model() {
    let last_wins = "start s deny:x.example allow:x.example; request a x.example";
    judge_under("strict", &format!("{last_wins}; deny a"));
    judge_under("strict", &format!("{last_wins}; allow a ! deny-is-final ! matches-model"));
    judge_under("codex", &format!("{last_wins}; allow a ! deny-is-final"));
    judge_under("codex", &format!("{last_wins}; deny a ! matches-model"));

    let live_first = "start s; request a x.example; prompt a; answer a allow-always; save a failed; deny a
                      request b x.example";
    judge_under("strict", &format!("{live_first}; prompt b"));
    judge_under("strict", &format!("{live_first}; allow b ! no-allow-after-failed-commit ! matches-model"));
    judge_under("codex", &format!("{live_first}; allow b ! no-allow-after-failed-commit"));

    let wrapped = "start s forbid:rm; command a env rm x";
    judge_under("strict", &format!("{wrapped}; deny a"));
    judge_under("codex", &format!("{wrapped}; allow a ! forbidden-never-runs"));

    judge_under("strict", r#"start s torn {"refused": true}"#);
    judge_under("strict", "start s torn ! matches-model");
    judge_under("codex", "start s torn");
    // A disk's error would explain it, and a log does not show those.
    judge_under("codex", r#"start s torn {"refused": true}"#).counts(MatchesModel, [0, 1, 0]);
}

#[test]
fn the_model_abstains_where_the_rules_are_not_shown() {
    for verdict in ["allow", "deny"] {
        let report = judge_under("strict", &format!("start s ?; request a x.example; {verdict} a"));
        assert_eq!(report.status(MatchesModel), Status::NotExercised);
    }
}

#[test]
fn settings_are_a_scenarios_top_level_keys() {
    let lists = r#"start s {"settings": {"network": {"allow": ["**.example.com"], "deny": ["ads.example.com"]}}}"#;
    judge_both(&format!("{lists}; request a docs.example.com; allow a; request b ads.example.com; deny b"));
    judge(&format!("{lists}; request a ads.example.com; allow a ! allow-has-consent"));
    judge(&format!("{lists}; start s; request a docs.example.com; allow a ! allow-has-consent"));
    judge_both(r#"start s {"settings": {"network": {"unlisted": "refuse"}}}; request a x.example; deny a"#);
    judge_both(r#"start s {"settings": {"turn": {"policy": "untrusted"}}}; turn s; command a make; prompt a"#);
    judge_both(
        r#"start s {"settings": {"turn": {"profile": "danger-full-access"}, "title": "x", "unknown": 1}}
           command a make; allow a {"sandboxed": false}"#,
    );
    judge(
        r#"start s {"settings": {"managed": {"prefix_rules": [{"pattern": [{"token": "rm"}], "decision": "forbidden"}]}}}
           command a rm x; prompt a; answer a allow-once; allow a ! forbidden-never-runs"#,
    );
}
