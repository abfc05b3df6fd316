//! Verdicts and prompts are the ones that the reference model calls for.
//!
//! Premise: a request is put to a reviewer, looked up, allowed or denied, a session starts or is refused, or a commit
//! ends, and the model knows what should have happened.

use super::{Check, Tally};
use crate::simulator::history::{Entry};
use crate::simulator::ledger::{Ledger};
use crate::simulator::model::{Model, Opinion};

#[derive(Default)]
pub(super) struct MatchesModel(Model);

impl Check for MatchesModel {
    fn observe(&mut self, entry: &Entry, ledger: &Ledger, tally: &mut Tally) {
        match self.0.follow(entry, ledger) {
            Opinion::None => {}
            Opinion::Agrees => tally.exercise(),
            Opinion::Objects(why) => {
                tally.exercise();
                tally.violate(format_args!("{why}"));
            }
        }
    }
}
