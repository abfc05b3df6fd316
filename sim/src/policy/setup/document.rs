//! TOML files as trees in which every value knows its file and line, so that it still does once files are merged.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use std::{io, str};

use anyhow::{Context, anyhow};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

use crate::helpers::files;
use crate::policy::Location;

const MAX_BYTES: usize = 8 << 20;

#[derive(Clone)]
pub(super) struct Node {
    file: Arc<Path>,
    line: u32,
    pub(super) value: Value,
}

#[derive(Clone)]
pub(super) enum Value {
    Table(BTreeMap<String, Node>),
    List(Vec<Node>),
    Scalar(toml::Value),
}

impl Node {
    pub(super) fn empty() -> Self {
        Self { file: Path::new("").into(), line: 0, value: Value::Table(BTreeMap::new()) }
    }

    /// `None` if there is no such file.
    pub(super) fn read(path: &Path) -> anyhow::Result<Option<Self>> {
        let bytes = match files::read(path, MAX_BYTES) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.with_context(|| format!("{}: cannot read it", path.display()))?,
        };
        let text = str::from_utf8(&bytes).with_context(|| format!("{}: save it as UTF-8", path.display()))?;
        let reader = Reader { file: path.into(), line_ends: text.match_indices('\n').map(|(at, _)| at).collect() };
        let table = DeTable::parse(text).map_err(|error| reader.error(&error))?;
        reader.node(Spanned::new(table.span(), DeValue::Table(table.into_inner()))).map(Some)
    }

    /// Tables merge key by key. Any other value replaces.
    pub(super) fn merge(&mut self, higher: Self) {
        match (&mut self.value, higher.value) {
            (Value::Table(lower), Value::Table(entries)) => {
                for (key, node) in entries {
                    lower.entry(key).or_insert_with(Self::empty).merge(node);
                }
            }
            (lower, value) => *lower = value,
        }
        (self.file, self.line) = (higher.file, higher.line);
    }

    pub(super) fn table_mut(&mut self) -> Option<&mut BTreeMap<String, Self>> {
        match &mut self.value {
            Value::Table(entries) => Some(entries),
            Value::List(_) | Value::Scalar(_) => None,
        }
    }

    pub(super) fn get_mut(&mut self, keys: &[&str]) -> Option<&mut Self> {
        keys.iter().try_fold(self, |node, key| node.table_mut()?.get_mut(*key))
    }

    pub(super) fn root(&self) -> Entry<'_> {
        Entry { name: String::new(), node: self }
    }

    fn plain(&self) -> toml::Value {
        match &self.value {
            Value::Table(entries) => {
                toml::Value::Table(entries.iter().map(|(key, it)| (key.clone(), it.plain())).collect())
            }
            Value::List(items) => toml::Value::Array(items.iter().map(Self::plain).collect()),
            Value::Scalar(value) => value.clone(),
        }
    }
}

struct Reader {
    file: Arc<Path>,
    line_ends: Vec<usize>,
}

impl Reader {
    fn line(&self, offset: usize) -> u32 {
        1 + self.line_ends.partition_point(|end| *end < offset) as u32
    }

    fn error(&self, error: &toml::de::Error) -> anyhow::Error {
        let place = Location::new(&self.file, error.span().map(|span| self.line(span.start)));
        anyhow!("{place}: this is not valid TOML: {}", error.message())
    }

    /// The parser has bounded the nesting.
    fn node(&self, value: Spanned<DeValue<'_>>) -> anyhow::Result<Node> {
        let span = value.span();
        let line = self.line(span.start);
        let value = match value.into_inner() {
            DeValue::Table(table) => {
                let entries = table.into_iter().map(|(key, it)| Ok((key.into_inner().into_owned(), self.node(it)?)));
                Value::Table(entries.collect::<anyhow::Result<_>>()?)
            }
            DeValue::Array(items) => Value::List(items.into_iter().map(|it| self.node(it)).collect::<Result<_, _>>()?),
            scalar => {
                let scalar = toml::Value::deserialize(ValueDeserializer::from(Spanned::new(span, scalar)));
                Value::Scalar(scalar.map_err(|error| self.error(&error))?)
            }
        };
        Ok(Node { file: self.file.clone(), line, value })
    }
}

/// A value, with the keys that lead to it.
#[derive(Clone)]
pub(super) struct Entry<'a> {
    pub(super) name: String,
    pub(super) node: &'a Node,
}

impl<'a> Entry<'a> {
    pub(super) fn place(&self) -> Location {
        Location::new(&self.node.file, Some(self.node.line))
    }

    pub(super) fn line(&self) -> u32 {
        self.node.line
    }

    pub(super) fn says(&self, message: impl Display) -> String {
        format!("{}: `{}` {message}", self.place(), self.name)
    }

    pub(super) fn error(&self, message: impl Display) -> anyhow::Error {
        anyhow!(self.says(message))
    }

    pub(super) fn parse<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        self.node.plain().try_into().map_err(|error| self.error(format_args!("is wrong: {}", error.message())))
    }

    /// `keys` are joined by dots.
    pub(super) fn get(&self, keys: &str) -> anyhow::Result<Option<Self>> {
        keys.split('.').try_fold(Some(self.clone()), |at, key| at.map_or(Ok(None), |at| at.child(key)))
    }

    pub(super) fn child(&self, key: &str) -> anyhow::Result<Option<Self>> {
        Ok(self.table()?.get(key).map(|node| self.below(key, node)))
    }

    /// The value at `keys`, and where it is.
    pub(super) fn value<T: DeserializeOwned>(&self, keys: &str) -> anyhow::Result<Option<(T, Self)>> {
        self.get(keys)?.map(|entry| Ok((entry.parse()?, entry))).transpose()
    }

    /// Those of the table at `keys`, if there is one.
    pub(super) fn entries(&self, keys: &str) -> anyhow::Result<Vec<(&'a str, Self)>> {
        self.get(keys)?.map_or(Ok(Vec::new()), |table| table.children())
    }

    pub(super) fn children(&self) -> anyhow::Result<Vec<(&'a str, Self)>> {
        Ok(self.table()?.iter().map(|(key, node)| (key.as_str(), self.below(key, node))).collect())
    }

    pub(super) fn items(&self) -> anyhow::Result<Vec<Self>> {
        let Value::List(items) = &self.node.value else { return Err(self.error("must be a list")) };
        Ok(items.iter().map(|node| Self { name: self.name.clone(), node }).collect())
    }

    fn table(&self) -> anyhow::Result<&'a BTreeMap<String, Node>> {
        let Value::Table(entries) = &self.node.value else { return Err(self.error("must be a table")) };
        Ok(entries)
    }

    fn below(&self, key: &str, node: &'a Node) -> Self {
        let is_bare = key.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter));
        let (dot, quote) = (if self.name.is_empty() { "" } else { "." }, if is_bare { "" } else { "\"" });
        Self { name: format!("{}{dot}{quote}{key}{quote}", self.name), node }
    }
}
