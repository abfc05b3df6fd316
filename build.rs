//! Tells the builds that depend on this package where its source is.

#[allow(clippy::disallowed_macros, reason = "this is how a build script speaks")]
fn main() {
    println!("cargo::metadata=source={}/src", env!("CARGO_MANIFEST_DIR"));
    println!("cargo::rerun-if-changed=build.rs");
}
