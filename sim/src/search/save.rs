//! Writing a search's result, and the scenarios that it found, into a folder.

use std::io;
use std::path::Path;

use super::Exploration;
use crate::helpers::files::{self, Output, Readers};

impl Exploration {
    /// Writes each scenario into `dir`, which is made if there is any, and then the result as `result.json`.
    pub fn save(&mut self, dir: &Path) -> io::Result<()> {
        std::fs::create_dir_all(dir)?;
        let violations = self.violations.iter_mut().map(|found| (found.invariant.to_string(), &mut found.evidence));
        let failures =
            self.failures.iter_mut().enumerate().map(|(number, one)| (format!("failure{}", number + 1), one));
        for (what, failure) in violations.chain(failures) {
            let Some(text) = &failure.text else { continue };
            let name = format!("{what}-{}", self.scenario.clone().unwrap_or(failure.seed.to_string()));
            // One that somebody has edited since an earlier search stays.
            let mut paths = (1..).map(|number| {
                dir.join(if number == 1 { format!("{name}.toml") } else { format!("{name}.{number}.toml") })
            });
            let is_taken = |error: io::Error| error.kind() == io::ErrorKind::AlreadyExists;
            let path = paths
                .find(|path| !files::check_keepsakes(path, Output::Scenario).is_err_and(is_taken))
                .expect("numbers do not run out");
            files::write_scenario(&path, text, Readers::Anybody)?;
            failure.scenario = Some(path);
        }
        files::write(&dir.join("result.json"), &serde_json::to_vec_pretty(self)?, Readers::Anybody)
    }
}
