//! All finishers of one call see one outcome.
//!
//! Premise: a call is finished again.

use std::collections::BTreeMap;

use super::{Check, Tally};
use crate::simulator::history::{CallNo, Entry, Observation};
use crate::simulator::ledger::{Ledger};

#[derive(Default)]
pub(super) struct FinishersAgree {
    first: BTreeMap<CallNo, Option<String>>,
}

impl Check for FinishersAgree {
    fn observe(&mut self, entry: &Entry, ledger: &Ledger, tally: &mut Tally) {
        let Observation::Finished { call, rejection } = &entry.what else { return };
        let Some(first) = self.first.get(call) else {
            self.first.insert(*call, rejection.clone());
            return;
        };
        tally.exercise();
        if first != rejection {
            let [first, now] = [first, rejection].map(|outcome| outcome.as_deref().unwrap_or("success"));
            let call = &ledger.names.calls[*call];
            tally.violate(format_args!("one finisher of call {call} was told {first:?}, and another {now:?}"));
        }
    }
}
