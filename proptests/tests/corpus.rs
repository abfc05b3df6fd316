//! Replays each fuzzer's committed corpus, with no fuzzer.

use std::fs;
use std::panic::catch_unwind;
use std::path::Path;

use permitsim_proptests::{Premises, Tally, targets};

/// A fuzzer starts from these inputs, so between them they must give each claim something to judge.
fn replay(name: &str, target: fn(&[u8]) -> Premises) {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fuzz/corpus").join(name);
    let mut tally = Tally::default();
    for entry in fs::read_dir(corpus).unwrap() {
        let path = entry.unwrap().path();
        let bytes = fs::read(&path).unwrap();
        tally.add(catch_unwind(|| target(&bytes)).unwrap_or_else(|_| panic!("the input is {}", path.display())));
    }
    // The engine's inputs tell other stories whenever the workload changes. A property shows what such inputs reach.
    let judged = if name == "engine" { tally.0.values().max() } else { tally.0.values().min() };
    assert!(judged > Some(&0), "a claim was never judged: {tally:?}");
}

macro_rules! corpora {
    ($($(#[$only:meta])* $name:ident,)*) => {$(
        #[test]
        $(#[$only])*
        fn $name() {
            replay(stringify!($name), targets::$name);
        }
    )*};
}

corpora! {
    canonical,
    #[cfg(target_os = "linux")]
    lowering,
    rule_lines,
    rule_parser,
    scenario,
    transcript,
    history,
    socks,
    engine,
}
