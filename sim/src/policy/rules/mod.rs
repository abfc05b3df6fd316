//! Listing, linting, revoking and repairing the rules in rule files.

pub(crate) mod change;
mod covers;
mod errors;
mod findings;
mod in_codex;
pub(crate) mod lint;
pub(crate) mod list;
mod open_ended;
pub(crate) mod repair;
pub(crate) mod revoke;
mod torn;
mod warnings;

use permitsim_engine::rules::Source;

use super::Location;

fn from_file(source: Option<&Source>) -> &Source {
    source.expect("these rules are loaded from files alone")
}
