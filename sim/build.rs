//! Rebuilds the library when a built-in scenario changes.

fn main() {
    println!("cargo::rerun-if-changed=scenarios");
}
