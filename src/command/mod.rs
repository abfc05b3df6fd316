//! Command approvals: which commands run at once, which wait for an answer, and which are refused.
//!
//! [`assess`] decides, from its arguments alone.

mod approval;
mod assess;
mod banned;
mod cache;
mod canonical;
mod dangerous;
mod lower;
mod proposal;
mod request;
mod requirement;
mod sandbox;
mod see_through;
mod segment;
#[cfg(test)]
mod testing;
mod wrapper;

pub(crate) use approval::{Commands, PlacedRequest};
pub use approval::{PatchRequest, Permit, Retry};
pub use assess::{Assessment, assess};
pub use banned::is_banned_prefix;
pub use canonical::Canonical;
pub use dangerous::Danger;
pub use lower::{Construct, MAX_SCRIPT_BYTES, Obstacle};
pub use request::{CommandRequest, Context};
pub use requirement::Requirement;
pub use sandbox::AfterDenial;
pub use see_through::commands_inside;
pub use segment::{Basis, Segment};
pub use wrapper::shell_script;
