//! The proxy answers a SOCKS5 client as RFC 1928 and RFC 1929 say, and connects only with the right password and the
//! user's consent, to the host that the user was shown.

#![no_main]

use permitsim_proptests::{report, targets};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| report(targets::socks(bytes)));
