//! Writing a search's result, and the scenarios that it found, into a folder.

use std::io;
use std::path::Path;

use super::Exploration;
use crate::helpers::files::{self, Readers};

impl Exploration {
    /// Writes each scenario into `dir`, which is made if there is any, and then the result as `result.json`.
    pub fn save(&mut self, dir: &Path) -> io::Result<()> {
        std::fs::create_dir_all(dir)?;
        let violations = self.violations.iter_mut().map(|found| (found.invariant.to_string(), &mut found.evidence));
        let failures =
            self.failures.iter_mut().enumerate().map(|(number, one)| (format!("failure{}", number + 1), one));
        for (what, failure) in violations.chain(failures) {
            let Some(text) = &failure.text else { continue };
            let path = dir.join(format!("{what}-{}.toml", self.scenario.clone().unwrap_or(failure.seed.to_string())));
            files::write(&path, text.as_bytes(), Readers::Anybody)?;
            failure.scenario = Some(path);
        }
        files::write(&dir.join("result.json"), &serde_json::to_vec_pretty(self)?, Readers::Anybody)
    }
}
