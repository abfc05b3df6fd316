//! What a setup says besides the user's own rule files. `tap` keeps it beside a transcript, as `NAME.setup.toml`.

use std::path::{Path, PathBuf};

use permitsim_engine::rules::ManagedRules;
use serde::{Deserialize, Serialize};

use super::RecordingError;
use crate::helpers::files;
use crate::scenario::{Content, Located, NetworkSettings, Script, Step};

const FORMAT: u32 = 1;
const MOST_BYTES: usize = 64 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct KeptSetup {
    format: u32,
    pub(super) tmpdir: Option<PathBuf>,
    pub(super) honours_prefix_rules: Option<bool>,
    #[serde(default)]
    pub(super) managed: ManagedRules,
    /// If a proxy runs.
    pub(super) network: Option<NetworkSettings>,
    /// Those of the system and of projects, under names that keep the order in which they load.
    #[serde(default)]
    pub(super) rule_files: Vec<Content>,
}

impl Default for KeptSetup {
    fn default() -> Self {
        let (tmpdir, honours_prefix_rules, managed, network, rule_files) = Default::default();
        Self { format: FORMAT, tmpdir, honours_prefix_rules, managed, network, rule_files }
    }
}

impl KeptSetup {
    pub(super) fn path_for(transcript: &Path) -> PathBuf {
        transcript.with_extension("setup.toml")
    }

    pub(super) fn beside(transcript: &Path) -> Result<Option<Self>, RecordingError> {
        let path = Self::path_for(&files::followed(transcript));
        let failed = |error: &dyn std::fmt::Display| {
            RecordingError::about(&path, format_args!("{error}; repair it, or remove it to import without the setup"))
        };
        if !path.is_file() {
            return Ok(None);
        }
        let bytes = files::read(&path, MOST_BYTES).map_err(|error| failed(&error))?;
        match toml::from_slice::<Self>(&bytes).map_err(|error| failed(&error.message()))? {
            setup if setup.format == FORMAT => Ok(Some(setup)),
            setup => Err(failed(&format_args!("this permitsim reads format {FORMAT}, not {}", setup.format))),
        }
    }

    pub(super) fn keep_beside(&self, transcript: &Path) -> Result<(), RecordingError> {
        let path = Self::path_for(transcript);
        super::save(&path, toml::to_string(self).map_err(|error| RecordingError::about(&path, error))?.as_bytes())
    }

    pub(super) fn apply_to(self, script: &mut Script) {
        (script.managed, script.turn.honours_prefix_rules) = (self.managed, self.honours_prefix_rules);
        self.network.into_iter().for_each(|network| script.network = network);
        script.steps.extend(self.rule_files.into_iter().map(|file| Located::made(Step::Write(file))));
    }
}
