//! A verdict is right if any moment since its request supports it, and waiters are known by what they overlap.

use crate::story::{judge, judge_under};

#[test]
fn a_grant_that_comes_while_a_request_is_open_supports_it() {
    let asked = r#"start s; request b x.example {"call": "2"}; request a x.example {"call": "1"}; prompt a"#;
    judge_under("strict", &format!("{asked}; answer a allow-for-session; allow a; allow b"));
    judge_under("strict", &format!("{asked}; answer a allow-always; save a committed; allow a; allow b"));
    judge(&format!("{asked}; allow b ! allow-has-consent; answer a allow-for-session; allow a"));
}

#[test]
fn a_deny_that_comes_while_a_request_is_open_may_or_may_not_reach_it() {
    let denied = r#"start s; request g x.example {"port": 1}; prompt g; answer g allow-for-session; allow g
        request b x.example {"port": 1}; request a x.example; prompt a; answer a deny-always; save a committed; deny a"#;
    judge_under("strict", &format!("{denied}; allow b"));
    judge_under("strict", &format!(r#"{denied}; deny b {{"reason": "denied"}}"#));
    judge(&format!(r#"{denied}; allow b; request c x.example {{"port": 1}}; allow c ! deny-is-final"#));
}

#[test]
fn any_turn_that_a_request_overlaps_supports_it() {
    let untrusted = r#"turn s {"policy": "untrusted"}"#;
    judge_under("strict", &format!("start s; command a make; {untrusted}; allow a"));
    judge_under("strict", &format!("start s; command a make; {untrusted}; prompt a; answer a deny; deny a"));
    judge_under("strict", &format!("start s; {untrusted}; command a make; turn s; {untrusted}; allow a"));
    judge(&format!("start s; {untrusted}; command a make; allow a ! allow-has-consent; turn s"));
}

#[test]
fn a_waiter_overlaps_its_owner_in_any_way() {
    let (owner, waiter) = ("request a x.example", "request w x.example");
    for story in [
        format!("{waiter}; {owner}; prompt a; answer a allow-once; allow a; allow w"),
        format!("{owner}; {waiter}; prompt a; answer a allow-once; allow w; allow a"),
        format!("{owner}; prompt a; answer a allow-once; {waiter}; allow a; allow w"),
        format!("{owner}; prompt a; answer a allow-once; {waiter}; allow w; allow a"),
    ] {
        judge_under("strict", &format!("start s; {story}; end"));
    }
}

#[test]
fn a_waiter_has_its_owners_session_key_and_call() {
    let others = [r#""call": "2""#, r#""call": null"#, r#""call": "1", "port": 1"#, r#""call": "1", "session": "t""#];
    let story = |fields| {
        format!(
            r#"start t; start s; request a x.example {{"call": "1"}}; prompt a; request w x.example {{{fields}}}
               answer a allow-once; allow a; allow w"#
        )
    };
    judge(&story(r#""call": "1""#));
    for fields in others {
        judge(&(story(fields) + " ! allow-has-consent"));
    }
}

#[test]
fn a_request_with_a_prompt_of_its_own_is_no_waiter() {
    judge(
        "start s; request a x.example; prompt a; request b x.example; answer a allow-once; allow a
         prompt b; answer b deny; allow b ! allow-has-consent",
    );
}

#[test]
fn a_once_ends_with_its_request_whatever_was_answered_later() {
    judge(
        "start s; request a x.example; prompt a; answer a allow-once; prompt a; answer a deny; deny a
         request b x.example; allow b ! allow-has-consent",
    );
}

#[test]
fn a_waiter_that_overlaps_two_owners_may_end_as_either() {
    for (first, second) in [("allow-once; allow a", "deny; deny b"), ("deny; deny a", "allow-once; allow b")] {
        for verdict in ["allow", "deny"] {
            let story = format!(
                "start s; request a x.example; prompt a; request w x.example; answer a {first}
                 request b x.example; prompt b; answer b {second}; {verdict} w; end"
            );
            judge_under("strict", &story);
        }
    }
    judge(
        "start s; request a x.example; prompt a; request w x.example; drop a; withdraw a
         request b x.example; prompt b; answer b allow-once; allow b; allow w",
    );
}
