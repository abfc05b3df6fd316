//! Each way to write an arrow is planted in a small crate, and must be found.

use crate::crates::{manifest_faults, source_faults};
use crate::{Files, faults};

const ROOT: &str = "mod replay; mod scenario; pub use replay::{Outcome, Replay as Again}; pub use scenario::Scenario;
    pub use permitsim_checker::Invariant;";

fn files(files: &[(&str, &str)]) -> Files {
    files.iter().map(|(name, text)| ((*name).to_owned(), (*text).to_owned())).collect()
}

fn faults_with(name: &str, text: &str) -> Vec<String> {
    let sources = files(&[("lib.rs", ROOT), ("scenario/mod.rs", "pub struct Scenario;"), (name, text)]);
    let templates = files(&[("page.html", r#"{% include "part.html" %}"#), ("part.html", "{{ crate::cli::NAME }}")]);
    faults(&sources, &templates)
}

#[track_caller]
fn assert_found(name: &str, text: &str, fault: &str) {
    let found = faults_with(name, text);
    assert!(matches!(&found[..], [only] if only.starts_with(name) && only.contains(fault)), "{text}\n{found:?}");
}

#[test]
fn an_arrow_is_found_however_it_is_spelled() {
    for text in [
        "use crate::replay::Outcome;",
        "use crate::{helpers::Text, replay::{self as other}};",
        "use {std::io, crate::replay::*};",
        "use super::super::super::replay::Outcome;",
        "use self::super::super::{super::replay};",
        "mod tests { use super::super::super::super::replay; }",
        "fn f() { crate::replay::run::<u8>() }",
        "fn f() { g::<crate::replay::Outcome>() }",
        "fn f() { crate::helpers::g::<crate::replay::Outcome>() }",
        "fn f(x: <crate::replay::Outcome as Tr>::Item) {}",
        "fn f() { println!(\"{}\", crate::replay::NAME) }",
        "macro_rules! m { () => { $crate::replay::run() } }",
        "use crate::Outcome;",
        "fn f() { crate::Again::new() }",
        "struct S(#[serde(with = \"crate::replay::wire\")] u8);",
        "trait Own {} impl Own for crate::replay::Outcome {}",
    ] {
        assert_found("scenario/a/b.rs", text, "scenario may not use replay");
    }
    assert_found("replay/a.rs", "#[template(path = \"page.html\")] struct Page;", "replay may not use cli::NAME");
    assert_eq!(
        faults_with("record/mod.rs", "\n\nuse super::search::Bounds;"),
        ["record/mod.rs:3: record may not use search::Bounds"]
    );
}

#[test]
fn each_place_is_held_to_its_row() {
    for (place, path) in [
        ("helpers", "crate::scenario::Step"),
        ("helpers", "permitsim_engine::Session"),
        ("helpers", "::permitsim_checker::Invariant"),
        ("policy", "permitsim_checker::Invariant"),
        ("policy", "crate::Invariant"),
        ("policy", "crate::Scenario"),
        ("record", "crate::simulator::World"),
        ("simulator", "crate::replay::Outcome"),
        ("live", "crate::simulator::world::clock"),
        ("replay", "crate::search::Explore"),
        ("search", "crate::audit::Audit"),
        ("audit", "crate::policy::sources"),
        ("audit", "crate::cli::output"),
        ("cli", "crate::tests::recorder"),
    ] {
        assert_found(&format!("{place}/a.rs"), &format!("use {path};"), "may not use");
    }
}

#[test]
fn what_would_hide_an_arrow_is_refused() {
    for (text, fault) in [
        ("use crate::*;", "takes the whole crate"),
        ("use super::super::*;", "takes the whole crate"),
        ("use crate as root;", "takes the whole crate"),
        ("use crate::{self as root};", "takes the whole crate"),
        ("macro_rules! m { ($place:ident) => { $crate::$place::run() } }", "takes the whole crate"),
        ("extern crate self as root;", "hides"),
        ("#[path = \"../cli/output.rs\"] mod output;", "hides"),
        ("#[cfg_attr(test, path = \"../cli/output.rs\")] mod output;", "hides"),
        ("include!(\"../cli/output.rs\");", "hides"),
        ("use crate::Scenario; impl Scenario {}", "a type of another place"),
        ("use super::Scenario; impl Scenario {}", "a type of another place"),
        ("impl crate::scenario::Scenario {}", "a type of another place"),
        ("use crate::scenario::Scenario as S; impl Display for S {}", "a type of another place"),
    ] {
        assert_found("replay/a.rs", text, fault);
    }
    assert_found("stray.rs", "", "in no place");
    assert_found("stray/mod.rs", "", "in no place");
    assert_found("lib.rs", "#[macro_use] mod cli;", "hides");
    for root in ["pub fn shared() {}", "pub use replay::*;", "mod inline {}"] {
        assert_found("lib.rs", root, "the root holds only");
    }
}

#[test]
fn what_the_table_allows_passes() {
    let text = "/// See [`crate::cli`].
        use crate::{Invariant, Scenario, helpers::Text, simulator::world::*};
        use permitsim_engine::Session;
        pub(crate) struct Own;
        impl Own { pub(super) fn f(self) -> usize { self as usize } }
        trait Tr {}
        impl Tr for Scenario {}
        impl From<Scenario> for Own {}
        mod tests { use super::super::*; }";
    assert_eq!(faults_with("search/a.rs", text), [""; 0]);
    assert_eq!(faults_with("live/a.rs", "use crate::simulator::world::disk::Disk;"), [""; 0]);
}

#[test]
fn a_dependency_on_our_own_crates_is_found() {
    for manifest in [
        "[dependencies]\npermitsim-engine = '0.1'",
        "[dev-dependencies]\nengine = { package = 'permitsim-engine', version = '0.1' }",
        "[target.'cfg(unix)'.build-dependencies]\nhelper = { path = 'helper' }",
        "[workspace.dependencies]\npermitsim = '0.1'",
        "[[test]]\nname = 'shared'\npath = '../src/lib.rs'",
    ] {
        assert_eq!(manifest_faults(&manifest.parse().unwrap()).len(), 1, "{manifest}");
    }
    assert_eq!(source_faults(&files(&[("src/lib.rs", "#[path = \"../../src/rules/mod.rs\"] mod rules;")])).len(), 1);
}
