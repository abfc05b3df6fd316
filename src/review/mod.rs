//! Asking about a request: what a reviewer is shown, what it may answer, and who is asked.

mod answer;
mod panel;
mod question;

pub use answer::{Answer, Asked, HookVerdict, Rejection};
pub(crate) use panel::{Panel, REJECTED_BY_USER, Ruling};
pub use question::{CommandReview, Review, Subject};
