//! A value in force, and where it came from.

use std::fmt::{self, Display};

use serde::Serialize;

use super::document::Entry;
use crate::policy::Location;

#[derive(Clone, Serialize)]
pub(crate) struct Setting<T> {
    /// Its key in Codex's files.
    pub(crate) name: String,
    pub(crate) value: T,
    file: Option<String>,
    line: Option<u32>,
    /// Where the value is not simply what that line says: how it came about.
    why: Option<String>,
}

impl<T> Setting<T> {
    pub(super) fn at(value: T, entry: &Entry<'_>) -> Self {
        let Location { file, line } = entry.place();
        Self { name: entry.name.clone(), value, file: Some(file), line, why: None }
    }

    /// One that follows from another key.
    pub(super) fn following(name: &str, value: T, entry: &Entry<'_>, why: &str) -> Self {
        Self { name: name.to_owned(), why: Some(why.to_owned()), ..Self::at(value, entry) }
    }

    pub(super) fn by_default(name: &str, value: T) -> Self {
        Self::from_flag(name, value, "the default")
    }

    pub(super) fn from_flag(name: &str, value: T, flag: &str) -> Self {
        Self { name: name.to_owned(), value, file: None, line: None, why: Some(flag.to_owned()) }
    }

    pub(super) fn with<U>(&self, value: U) -> Setting<U> {
        let Self { name, file, line, why, .. } = self;
        Setting { name: name.clone(), value, file: file.clone(), line: *line, why: why.clone() }
    }

    pub(crate) fn origin(&self) -> String {
        let place = self.file.clone().map(|file| Location { file, line: self.line }.to_string());
        place.into_iter().chain(self.why.clone()).collect::<Vec<_>>().join(", ")
    }
}

impl<T: Display> Setting<T> {
    pub(super) fn overruled(self, value: T, requirement: &Entry<'_>) -> Self {
        let why = format!("as `{}` does not allow {} ({})", requirement.name, self.value, self.origin());
        Self::following(&self.name, value, requirement, &why)
    }

    /// Another setting, which this one has decided.
    pub(super) fn leading_to<U>(&self, name: &str, value: U) -> Setting<U> {
        let why = self.why.as_ref().map(|why| format!(" ({why})")).unwrap_or_default();
        Setting {
            name: name.to_owned(),
            why: Some(format!("as {} is {}{why}", self.name, self.value)),
            ..self.with(value)
        }
    }

    pub(crate) fn as_text(&self) -> Setting<String> {
        self.with(self.value.to_string())
    }
}

impl<T: Display> Display for Setting<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is {}: {}", self.name, self.value, self.origin())
    }
}
