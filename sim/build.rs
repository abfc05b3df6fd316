//! Hashes the source of the engine, the checker and the simulator, so that a result says what was checked.

use std::error::Error;
use std::{env, fs};

use sha2::{Digest, Sha256};

fn main() -> Result<(), Box<dyn Error>> {
    let mut hash = Sha256::new();
    let (engine, checker) = (env::var("DEP_PERMITSIM_ENGINE_SOURCE")?, env::var("DEP_PERMITSIM_CHECKER_SOURCE")?);
    for root in [&engine, &checker, "src", "scenarios"] {
        println!("cargo::rerun-if-changed={root}");
        for entry in walkdir::WalkDir::new(root).sort_by_file_name() {
            let path = entry?.into_path();
            if path.extension().is_some_and(|extension| extension == "rs" || extension == "toml") {
                let content = fs::read(&path)?;
                hash.update(format!("{} {}\n", path.strip_prefix(root)?.display(), content.len()));
                hash.update(content);
            }
        }
    }
    println!("cargo::rustc-env=PERMITSIM_SOURCE_HASH={:x}", hash.finalize());
    Ok(())
}
