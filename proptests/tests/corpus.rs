//! Replays each fuzzer's committed corpus, with no fuzzer.

use std::fs;
use std::panic::catch_unwind;
use std::path::Path;

use permitsim_proptests::{Trial, targets};

fn replay(name: &str, target: fn(&[u8]) -> Trial) {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fuzz/corpus").join(name);
    let mut judged = 0;
    for entry in fs::read_dir(corpus).unwrap() {
        let path = entry.unwrap().path();
        let bytes = fs::read(&path).unwrap();
        let trial = catch_unwind(|| target(&bytes)).unwrap_or_else(|_| panic!("the input is {}", path.display()));
        judged += usize::from(trial == Trial::Judged);
    }
    assert!(judged >= 5, "only {judged} inputs were judged");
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
    socks,
    engine,
}
