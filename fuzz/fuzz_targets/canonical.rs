#![no_main]

use permitsim_proptests::targets;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| targets::fuzz(targets::canonical, bytes));
