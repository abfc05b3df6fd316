//! The claims. Each is judged by something other than the code that it is about: a plain model, another library or
//! bash.

pub mod canonical;
pub mod histories;
pub mod hosts;
#[cfg(target_os = "linux")]
pub mod lowering;
pub mod policy;
pub mod reduction;
pub mod rule_text;
pub mod scenarios;
pub mod socks;
pub mod transcripts;
