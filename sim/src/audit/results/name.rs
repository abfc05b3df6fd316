//! A name in a result, which a later build may have added.

use std::fmt;

use serde::de::DeserializeOwned;
use serde::de::value::{Error, StrDeserializer};
use serde::{Deserialize, Deserializer, Serialize};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(untagged)]
pub(crate) enum Name<T> {
    Known(T),
    Unknown(String),
}

impl<T: Copy> Name<T> {
    pub(crate) fn known(&self) -> Option<T> {
        if let Self::Known(known) = self { Some(*known) } else { None }
    }

    pub(crate) fn unknown(&self) -> Option<&str> {
        if let Self::Unknown(name) = self { Some(name) } else { None }
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Name<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        Ok(T::deserialize(StrDeserializer::<Error>::new(&name)).map_or(Self::Unknown(name), Self::Known))
    }
}

impl<T: fmt::Display> fmt::Display for Name<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Known(known) => known.fmt(f),
            Self::Unknown(name) => name.fmt(f),
        }
    }
}
