//! Any file is refused at one of its lines or becomes a scenario that runs, and a well-formed transcript keeps its
//! prompts and answers.

#![no_main]

use permitsim_proptests::{report, targets};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| report(targets::transcript(bytes)));
