//! Any text is refused at a place inside it, or is a scenario that prints and reads back the same and breaks no
//! invariant under strict semantics.

#![no_main]

use permitsim_proptests::{report, targets};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| report(targets::scenario(bytes)));
