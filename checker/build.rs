//! Tells the builds that depend on this package where its source is.

fn main() {
    println!("cargo::metadata=source={}/src", env!("CARGO_MANIFEST_DIR"));
    println!("cargo::rerun-if-changed=build.rs");
}
