//! A simulated run whose steps, schedule and faults the fuzzer chooses breaks no invariant, and neither panics nor gets
//! stuck.

#![no_main]

use permitsim_proptests::{report, targets};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| report(targets::engine(bytes)));
