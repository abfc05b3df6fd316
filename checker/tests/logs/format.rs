//! What a history may look like, and how a bad one is refused.

use permitsim_checker::{Invariant, Report, verify};

use crate::story::{HEADER, judge, log, refused};

const ASKED: &str = "start s; request a x.example; prompt a";

#[test]
fn the_manuals_example_holds() {
    let text = r#"{"format": 1, "engine": "my-engine 1.2"}
{"event": "start", "session": "s", "rules": "prefix_rule([\"git\", \"push\"], \"forbidden\")\n"}
{"event": "request", "session": "s", "id": "a", "host": "a.example", "protocol": "https", "port": 443}
{"event": "command", "session": "s", "id": "b", "argv": ["make", "test"], "escalated": true}
{"event": "prompt", "id": "a"}
{"event": "answer", "id": "a", "with": "allow-always"}
{"event": "save", "id": "a", "outcome": "failed"}
{"event": "verdict", "id": "a", "allowed": false}
{"event": "drop", "id": "b"}
{"event": "crash", "session": "s"}
{"event": "end"}
"#;
    let report = verify(text.as_bytes()).unwrap();
    assert_eq!((report.ok(), report.ended, report.events, &*report.engine), (true, true, 10, "my-engine 1.2"));
    for same in [format!("\u{feff}{text}"), text.replace('\n', "\r\n"), text.replace('\n', "\n \n"), text.trim().into()]
    {
        assert_eq!(verify(same.as_bytes()).as_ref(), Ok(&report));
    }
}

#[test]
fn unknown_fields_are_ignored_even_if_the_simulator_has_a_use_for_them() {
    let story = "start s; turn s; request a x.example; prompt a; answer a allow-always; save a failed; allow a
                 command b ls; prompt b; withdraw b; drop b; end-turn s; edit; crash s; power-loss; end";
    let text = log(HEADER, story).0;
    for field in ["time", "at", "why", "text", "by", "kind", "parent", "tty", "client", "actor", "path", "keep"] {
        for value in ["1.5", r#""word""#, r#"{"a": [null]}"#] {
            let with_field = text.replace("}\n", &format!(", \"{field}\": {value}}}\n"));
            let [with, without] = [&with_field, &text].map(|text| verify(text.as_bytes()).unwrap());
            assert_ne!(with.digest, without.digest);
            assert_eq!(
                (with.invariants, with.violations),
                (without.invariants, without.violations),
                "{field}: {value}"
            );
        }
    }
}

#[test]
fn an_unknown_event_id_or_value_names_its_line() {
    let cases = [
        ("frobnicate", "frobnicate"),
        ("allow nobody", "nobody"),
        ("prompt nobody", "nobody"),
        ("answer nobody deny", "nobody"),
        ("save nobody failed", "nobody"),
        ("drop nobody", "nobody"),
        ("withdraw nobody", "nobody"),
        ("crash nowhere", "nowhere"),
        (r#"request b x.example {"session": "nowhere"}"#, "nowhere"),
        ("request a x.example", "\"a\""),
        ("answer a perhaps", "perhaps"),
        ("save a perhaps", "perhaps"),
        ("verdict a", "allowed"),
        (r#"verdict a {"allowed": "yes"}"#, "yes"),
        (r#"request b x.example {"port": 70000}"#, "70000"),
        (r#"turn s {"policy": "sometimes"}"#, "sometimes"),
    ];
    for (bad, named) in cases {
        let error = refused(&format!("{ASKED}; {bad}; end"));
        assert!(error.line == 5 && error.message.contains(named), "{bad}: {error}");
    }
    assert_eq!(refused("start s; end; request a x.example").line, 4);
}

#[test]
fn a_damaged_file_names_its_line() {
    let line = |text: &[u8]| verify(text).unwrap_err().line;
    for headless in ["", "{}", "[]", r#"{"event": "end"}"#, r#"{"format": 2}"#, r#"{"format": 1, "semantics": "x"}"#] {
        assert_eq!(line(headless.as_bytes()), 1, "{headless}");
    }
    let deep = "[".repeat(100_000);
    for bad in [&b"{\"event\": \"en"[..], b"\xff", b"\0\0", b"3", b"{}", HEADER.as_bytes(), deep.as_bytes()] {
        assert_eq!(line(&[HEADER.as_bytes(), b"\n\n", bad].concat()), 3);
    }
}

#[test]
fn an_id_may_be_named_until_nothing_more_can_come_of_it() {
    let still = [
        ("drop a", "withdraw a"),
        ("deny a", "answer a deny"),
        ("crash s", "withdraw a"),
        ("answer a allow-always; drop a", "save a committed"),
        ("answer a deny-always; deny a", "save a failed"),
    ];
    for (before, last) in still {
        judge(&format!("{ASKED}; {before}; {last}"));
        let error = refused(&format!("{ASKED}; {before}; {last}; {last}"));
        assert_eq!(error.line as usize, 6 + before.split(';').count(), "{before}");
    }
    assert_eq!(refused(&format!("{ASKED}; answer a deny; deny a; allow a")).line, 7);
    judge(&format!("{ASKED}; answer a deny; deny a; request a y.example; deny a; end"));
}

#[test]
fn violations_past_the_limit_are_counted_and_hide_no_other_invariant() {
    let story = format!("start s; {} request b x.example; end", "request a x.example; allow a;".repeat(1005));
    let report = verify(log(HEADER, &story).0.as_bytes()).unwrap();
    assert_eq!((report.violations.len(), report.violations_not_listed), (Report::MOST_LISTED + 1, 5));
    assert_eq!(report.violations.last().unwrap().invariant, Invariant::EveryRequestEnds);
}
