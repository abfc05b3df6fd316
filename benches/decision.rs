//! What one decision costs among 100 rules and among 100,000. Exits 1 if it is more than twice as much.

#![allow(clippy::disallowed_types, clippy::disallowed_macros, reason = "a benchmark reads the clock and prints")]

use std::fmt::Write;
use std::hint::black_box;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use permitsim_engine::command::{CommandRequest, Context, assess};
use permitsim_engine::rules::{Policy, RuleFile};

const SIZES: [usize; 2] = [100, 100_000];
const MAX_RATIO: f64 = 2.0;
/// A batch is shorter than a time slice, so the median batch is one that no other process interrupted.
const BATCH: usize = 20;
const BATCHES: usize = 2_000;

struct Workload {
    name: &'static str,
    /// The script, given the words of some rule.
    script: fn(&str) -> String,
    ruled: bool,
}

const WORKLOADS: [Workload; 5] = [
    Workload { name: "one command", script: |words| format!("{words} --verbose"), ruled: true },
    Workload { name: "no rule matches", script: |words| format!("{words}-not --verbose"), ruled: false },
    Workload { name: "program by path", script: |words| format!("/usr/bin/{words}"), ruled: true },
    Workload { name: "pipeline of three", script: |words| format!("{words} | sort -u | head -n 3"), ruled: true },
    Workload { name: "inside a script", script: |words| format!("CI=1 {words} > out.log"), ruled: true },
];

/// Ten programs share all the rules, so an index by program alone would not do.
fn words(rule: usize) -> [String; 2] {
    [format!("tool{}", rule % 10), format!("task-{rule:06}")]
}

fn policy(rules: usize) -> Policy {
    let mut text = String::new();
    for rule in 0..rules {
        writeln!(text, r#"prefix_rule(pattern={:?}, decision="prompt")"#, words(rule)).unwrap();
    }
    Policy::new(vec![RuleFile::parse_literal("bench.rules".as_ref(), &text).unwrap()]).unwrap()
}

/// Each batch asks about other rules, scattered over the whole policy, so the large one gets no help from the cache.
fn time_batch(workload: &Workload, policy: &Policy, rules: usize, batch: usize) -> Duration {
    let request = |number: usize| {
        let script = (workload.script)(&words(number * 7919 % rules).join(" "));
        CommandRequest::new(["/bin/bash", "-lc", &script], "/project")
    };
    let requests: Vec<_> = (batch * BATCH..).take(BATCH).map(request).collect();
    let context = Context::new(policy);
    let start = Instant::now();
    for request in &requests {
        let assessment = assess(black_box(request), &context);
        let ruled = assessment.deciding().is_some_and(|segment| segment.rule_match().is_some());
        assert_eq!(ruled, workload.ruled, "{:?}", request.argv);
    }
    start.elapsed()
}

fn main() -> ExitCode {
    let policies = SIZES.map(policy);
    let mut held = true;
    println!(
        "{:<20}{:>14}{:>14}{:>8}",
        "decision",
        format!("{} rules", SIZES[0]),
        format!("{} rules", SIZES[1]),
        "ratio"
    );
    for workload in &WORKLOADS {
        let mut times = [Vec::new(), Vec::new()];
        for batch in 0..BATCHES {
            for size in 0..SIZES.len() {
                times[size].push(time_batch(workload, &policies[size], SIZES[size], batch));
            }
        }
        let [few, many] = times.map(|mut times| times.select_nth_unstable(BATCHES / 2).1.as_secs_f64() / BATCH as f64);
        println!("{:<20}{:>11.2} µs{:>11.2} µs{:>8.2}", workload.name, few * 1e6, many * 1e6, many / few);
        held &= many / few <= MAX_RATIO;
    }
    if held {
        return ExitCode::SUCCESS;
    }
    eprintln!("a ratio is over {MAX_RATIO}");
    ExitCode::FAILURE
}
