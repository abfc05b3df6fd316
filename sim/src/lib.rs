//! Replays and checks the approval engine on a simulated clock and disk.

mod text;

#[doc(hidden)]
pub use text::Text;
