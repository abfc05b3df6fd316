//! Reading a result file, and telling which kind it is.

use std::path::Path;

use anyhow::{Context, bail, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Results, SearchResult};
use crate::helpers::{RESULT_FORMAT, files};

const MAX_BYTES: usize = 256 << 20;
const SOURCES: &str =
    "give what `permitsim explore`, `replay` or `verify` prints with `--json`, or the nightly's results";

/// The fields that tell one kind of file from another.
#[derive(Deserialize)]
struct KindFields {
    format: Option<u64>,
    digest: Option<IgnoredAny>,
    part: Option<IgnoredAny>,
    scenarios: Option<IgnoredAny>,
    histories: Option<IgnoredAny>,
    verdict: Option<IgnoredAny>,
}

impl Results {
    pub(crate) fn read(path: &Path) -> anyhow::Result<Self> {
        let file = path.display().to_string();
        let bytes = files::read(path, MAX_BYTES).with_context(|| format!("{file}: cannot read it"))?;
        let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
        let text =
            text.with_context(|| format!("{file}: this is not UTF-8 text; if it is a result, save it as UTF-8"))?;
        Self::parse(&file, text.trim_start_matches('\u{feff}'))
    }

    pub(crate) fn parse(file: &str, text: &str) -> anyhow::Result<Self> {
        let results = Self::from_json(text).with_context(|| file.to_owned())?;
        results.validate().map_err(|error| anyhow::anyhow!("{file}: it is damaged: {error}; make the result again"))?;
        Ok(Self { file: file.to_owned(), ..results })
    }

    fn from_json(text: &str) -> anyhow::Result<Self> {
        let damaged = |error| anyhow::anyhow!("it is damaged or cut short: {error}; make the result again");
        ensure!(text.trim_start().starts_with('{'), "this is not a result file; {SOURCES}");
        match serde_json::from_str(text).map_err(damaged)? {
            KindFields { verdict: Some(_), .. } => {
                bail!("this is an audit's own report; give the results that it was made from")
            }
            KindFields { format: None, .. }
            | KindFields { digest: None, part: None, scenarios: None, histories: None, .. } => {
                bail!("this is not a result file; {SOURCES}")
            }
            KindFields { format: Some(other), .. } if other != u64::from(RESULT_FORMAT) => {
                bail!(
                    "it has format {other}, and this permitsim reads format {RESULT_FORMAT}; use the one that wrote it"
                )
            }
            KindFields { digest: Some(_), .. } => {
                let search: SearchResult = serde_json::from_str(text).map_err(damaged)?;
                let (ok, source_hash, shard) = (search.ok, search.source_hash.clone(), search.shard);
                Ok(Self { ok, source_hash, shard, searches: vec![search], ..Self::default() })
            }
            KindFields { histories: Some(_), .. } => {
                let verified = serde_json::from_str(text).map_err(damaged)?;
                Ok(Self { verified, ..serde_json::from_str(text).map_err(damaged)? })
            }
            KindFields { .. } => serde_json::from_str(text).map_err(damaged),
        }
    }
}
