//! The steps that make the machine misbehave.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::{Name, Op, Span, is_default};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub(crate) enum Errno {
    Eio,
    Enospc,
    Eacces,
    Eisdir,
    Eintr,
    Enoent,
}

impl Errno {
    /// Those that mean a failure, whichever call gets them.
    pub(crate) const FAILURES: &[Self] = &[Self::Eio, Self::Enospc, Self::Eacces, Self::Eisdir];

    pub(crate) fn code(self) -> i32 {
        match self {
            Self::Eio => libc::EIO,
            Self::Enospc => libc::ENOSPC,
            Self::Eacces => libc::EACCES,
            Self::Eisdir => libc::EISDIR,
            Self::Eintr => libc::EINTR,
            Self::Enoent => libc::ENOENT,
        }
    }
}

/// Arms a fault, which fires once. With neither `after` nor `delay`, the error is EIO unless it says otherwise.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Fault {
    pub(crate) op: Op,
    pub(crate) nth: Option<NonZeroU32>,
    pub(crate) path: Option<String>,
    pub(crate) session: Option<Name>,
    pub(crate) error: Option<Errno>,
    /// Writes take this many more bytes. The one that goes over is short, and the next gets the error, if any.
    pub(crate) after: Option<usize>,
    pub(crate) delay: Option<Span>,
    /// The call does its work, and reports the error all the same.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) takes_effect: bool,
    /// The write does its work, and the error comes when its file is closed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) on_close: bool,
}

impl Fault {
    /// The next such call fails with EIO.
    pub(crate) fn of(op: Op) -> Self {
        let (nth, path, session, error, after, delay, takes_effect, on_close) = Default::default();
        Self { op, nth, path, session, error, after, delay, takes_effect, on_close }
    }
}

/// Parks a port call just before it acts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Hold {
    pub(crate) op: Op,
    pub(crate) nth: Option<NonZeroU32>,
    pub(crate) path: Option<String>,
    pub(crate) session: Option<Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PowerLoss {
    /// The unsynced changes that survive, by name; `*` is a wildcard. Without it the seed decides.
    pub(crate) keep: Option<Vec<String>>,
}
