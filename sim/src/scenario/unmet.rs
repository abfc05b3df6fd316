//! Holding what was found against what an `expect` step wants, in the same words for every kind of run.

use std::fmt::Debug;

use super::{Expect, matches};
use std::io;

/// The expectations that did not hold.
#[derive(Default)]
pub(crate) struct Unmet(pub(crate) Vec<String>);

impl Unmet {
    pub(crate) fn equal<T: PartialEq + Debug>(&mut self, what: &str, wanted: Option<&T>, found: &T) {
        if let Some(wanted) = wanted.filter(|wanted| *wanted != found) {
            self.0.push(format!("expected {what} to be {wanted:?}, but found {found:?}"));
        }
    }

    pub(crate) fn text(&mut self, what: &str, pattern: Option<&String>, found: impl FnOnce() -> String) {
        if let Some(pattern) = pattern
            && let found = found()
            && !matches(pattern, &found)
        {
            self.0.push(format!("expected {what} to be {pattern:?}, but found {found:?}"));
        }
    }

    pub(crate) fn texts(&mut self, what: &str, patterns: Option<&Vec<String>>, since_last_time: &mut Vec<String>) {
        let Some(patterns) = patterns else { return };
        let found = std::mem::take(since_last_time);
        if patterns.len() != found.len() || !patterns.iter().zip(&found).all(|(pattern, text)| matches(pattern, text)) {
            self.0.push(format!("expected {what} to be {patterns:?}, but found {found:?}"));
        }
    }

    /// Of `file` and `no-file`. `content` is what stands at `path`.
    pub(crate) fn file(&mut self, expect: &Expect, path: &str, content: Result<&[u8], &io::Error>) {
        match content {
            Ok(_) if expect.no_file => self.0.push(format!("expected no file at {path}, but there is one")),
            Ok(bytes) => self.equal(path, expect.file.as_ref(), &String::from_utf8_lossy(bytes).into_owned()),
            Err(error) if expect.file.is_some() => self.0.push(format!("expected a file at {path}, but: {error}")),
            Err(_) => {}
        }
    }
}
