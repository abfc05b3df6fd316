//! For every script that the engine calls plain, a real bash starts exactly the engine's segments.

#![no_main]

use permitsim_proptests::{report, targets};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| report(targets::lowering(bytes)));
