//! A history that goes on for twice as long takes no more memory, unless more is open or in force.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::io::{self, BufReader, Cursor, Read};

use permitsim_checker::Invariant;
use permitsim_checker::internal::Verifier;

use crate::story;

thread_local! {
    static IN_USE: Cell<isize> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[allow(unsafe_code, reason = "an allocator cannot be written without it, and this one passes each call on unchanged")]
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        IN_USE.set(IN_USE.get() + layout.size() as isize);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        IN_USE.set(IN_USE.get() - layout.size() as isize);
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Reads nothing, and notes how much memory is in use when the reader gets here.
struct Probe<'a>(&'a Cell<isize>);

impl Read for Probe<'_> {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.0.set(IN_USE.get());
        Ok(0)
    }
}

/// By how many bytes a round the memory grows, once `warm_up` rounds have filled whatever has a limit. In `round`, `#`
/// stands for its number. Also returns what the last line of `ending` violates.
fn growth(warm_up: usize, round: &str, ending: &str) -> (isize, Vec<Invariant>) {
    const MEASURED: usize = 1000;
    let events = |story: &str| story.split(';').map(|step| story::event(step) + "\n").collect::<String>();
    let round = events(round);
    let rounds = |numbers: std::ops::Range<usize>| {
        Cursor::new(numbers.map(|number| round.replace('#', &format!("{number:06}"))).collect::<String>())
    };
    let opening =
        format!("{{\"format\": 1, \"semantics\": \"strict\"}}\n{}", events("start s; request open x.example"));
    let (before, after) = (Cell::new(0), Cell::new(0));
    let history = (Cursor::new(opening).chain(rounds(0..warm_up)).chain(Probe(&before)))
        .chain(rounds(warm_up..warm_up + MEASURED).chain(Probe(&after)).chain(Cursor::new(events(ending))));
    let report = Verifier { forgets_after: 8, ..Verifier::default() }.verify(BufReader::new(history)).unwrap();
    let last = report.violations.iter().filter(|violation| violation.line == report.events + 1);
    ((after.get() - before.get()) / MEASURED as isize, last.map(|violation| violation.invariant).collect())
}

#[track_caller]
fn assert_bounded(warm_up: usize, round: &str) {
    let (bytes, _) = growth(warm_up, round, "end");
    assert!(bytes < 16, "{bytes} bytes are kept of each `{round}`");
}

#[test]
fn what_has_ended_is_let_go() {
    assert_bounded(100, r##"request # h#.example {"call": "#"}; prompt #; answer # allow-once; allow #"##);
    assert_bounded(100, "request # x.example; prompt #; request w# x.example; answer # deny; deny #; deny w#");
    assert_bounded(100, r#"turn s; command # make # {"escalated": true}; prompt #; withdraw #; deny #; end-turn s"#);
    assert_bounded(100, "request a x.example; prompt a; drop a");
    assert_bounded(1100, "request # h#.example; allow #");
}

#[test]
fn crashes_and_drops_are_remembered_up_to_a_limit() {
    assert_bounded(4200, "request # h#.example; prompt #; drop #; withdraw #");
    assert_bounded(4200, r##"start s#; request # x.example {"session": "s#"}; prompt #; crash s#; withdraw #"##);
    assert_bounded(10_100, "start s; request # h#.example; prompt #; answer # allow-always; allow #");
}

#[test]
fn an_allow_on_a_failed_save_is_still_a_violation_once_that_save_is_forgotten() {
    let round = "request # h#.example; prompt #; answer # allow-always; save # failed; deny #";
    let (bytes, violated) = growth(10_100, round, "request a h000000.example; allow a");
    assert!(bytes < 16, "{bytes} bytes are kept of each");
    assert!(violated.contains(&Invariant::AllowHasConsent));
}

#[test]
fn what_is_in_force_is_kept() {
    let round = "request # h#.example; prompt #; answer # allow-for-session; allow #";
    let (bytes, violated) = growth(0, round, "request a h000000.example; allow a");
    assert!(bytes > 16 && violated.is_empty(), "{bytes} {violated:?}");
}
