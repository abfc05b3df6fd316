//! Both parsers read a saved rule back as that rule and no other, and any cut of its line leaves the earlier rules.

#![no_main]

use permitsim_proptests::{report, targets};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| report(targets::rule_lines(bytes)));
