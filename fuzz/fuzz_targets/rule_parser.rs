//! Whenever the fast parser gives a verdict on a rule file, Starlark gives the same one.

#![no_main]

use permitsim_proptests::{report, targets};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| report(targets::rule_parser(bytes)));
