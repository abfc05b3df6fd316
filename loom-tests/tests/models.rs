//! Runs each model, and fails if it has explored too little.
//!
//! `PERMITSIM_LOOM_DEEP=1` takes the deep bounds. `PERMITSIM_LOOM_OUT=DIR` gets a JSON file for each model.
#![allow(clippy::disallowed_methods, clippy::disallowed_macros, reason = "this is the harness, and not the engine")]

use std::path::Path;

use permitsim_loom_tests::models;
use serde_json::json;

/// The most preemptions in one interleaving, and the fewest interleavings that the search must visit.
type Depth = (usize, u64);

fn check(name: &str, model: fn(), invariant: &str, quick: Depth, deep: Depth) {
    let (preemptions, floor) = if std::env::var_os("PERMITSIM_LOOM_DEEP").is_some() { deep } else { quick };
    let report = |interleavings: u64| {
        let Some(dir) = std::env::var_os("PERMITSIM_LOOM_OUT") else { return };
        let result =
            json!({ "name": name, "invariant": invariant, "preemptions": preemptions, "interleavings": interleavings });
        std::fs::write(Path::new(&dir).join(name).with_extension("json"), result.to_string()).unwrap();
    };
    // First, since a model that fails may abort the process.
    report(0);
    let interleavings = models::explore(model, preemptions);
    println!("{name}: {interleavings} interleavings with at most {preemptions} preemptions");
    // A model passes in a handful of runs once its code uses a primitive that loom cannot see.
    assert!(interleavings >= floor, "expected at least {floor} interleavings");
    report(interleavings);
}

macro_rules! models {
    ($($name:ident: $invariant:literal, $quick:expr, $deep:expr;)*) => {$(
        #[test]
        fn $name() {
            check(stringify!($name), models::$name, $invariant, $quick, $deep);
        }
    )*};
}

// The invariant that the model supports, its quick depth and its deep one. Floors are about half of today's counts.
models! {
    one_owner_among_racing_requests: "one-prompt-per-key", (4, 50), (12, 60);
    a_dropped_owner_denies_its_waiters: "dropped-owner-denies", (3, 900), (6, 40_000);
    no_wake_up_is_lost: "every-request-ends", (3, 600), (8, 20_000);
    a_stale_owner_leaves_its_replacement_alone: "stale-owner-is-harmless", (4, 120), (12, 180);
    an_entry_is_removed_before_its_result_is_published: "stale-owner-is-harmless", (4, 8), (12, 8);
    the_commit_lock_passes_over_a_ticket_that_gives_up: "every-request-ends", (4, 240), (12, 500);
    a_session_grant_spares_a_racing_request_its_review: "one-prompt-per-key", (4, 500), (10, 10_000);
    a_deny_stands_against_a_racing_allow_commit: "deny-is-final", (3, 800), (6, 40_000);
    a_deny_stands_against_a_racing_refresh: "deny-is-final", (3, 800), (6, 40_000);
    two_finishers_see_one_outcome: "finishers-agree", (4, 400), (12, 1_500);
    copying_approvals_wipes_none_and_does_not_deadlock: "every-request-ends", (4, 130), (12, 230);
}
