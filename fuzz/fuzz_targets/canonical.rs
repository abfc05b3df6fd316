//! Respacing or requoting a command keeps its approval key, commands that share a key mean the same, an added allow
//! lifts no restriction, and a proposed rule matches its command.

#![no_main]

use permitsim_proptests::{report, targets};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| report(targets::canonical(bytes)));
