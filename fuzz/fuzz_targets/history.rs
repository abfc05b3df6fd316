//! Any file is refused at one of its lines or judged as a history, with the same result however soon the checker
//! forgets what has ended. A well-formed one is never refused.

#![no_main]

use permitsim_proptests::{report, targets};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| report(targets::history(bytes)));
