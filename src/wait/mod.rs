//! Ways to wait that need no runtime. Each is built on [`crate::sync`] alone, and is safe to cancel.

mod cancel;
mod queue;
mod slot;

pub(crate) use cancel::Cancel;
pub(crate) use queue::{Queue, Ticket};
pub(crate) use slot::Slot;
