//! Users' rule files: finding and loading them, explaining what they decide, and checking and changing them.
//!
//! Everything here returns values. The command line prints them.

pub(crate) mod evaluator;
pub(crate) mod explain;
pub(crate) mod rules;
pub(crate) mod sources;
pub(crate) mod words;
