//! Users' rule files and setups: finding and loading them, explaining what they decide, and checking and changing them.
//!
//! Everything here returns values. The command line prints them.

pub(crate) mod credentials;
pub(crate) mod diff;
pub(crate) mod evaluator;
pub(crate) mod explain;
mod location;
pub(crate) mod rules;
pub(crate) mod setup;
pub(crate) mod sources;
pub(crate) mod words;

pub(crate) use location::Location;
