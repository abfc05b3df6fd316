//! What `codex app-server` says, for those who read its transcripts and those who drive it.

pub(crate) mod protocol;
pub(crate) mod wording;
