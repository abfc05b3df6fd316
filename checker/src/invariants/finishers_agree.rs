//! All finishers of one call see one outcome.
//!
//! Premise: a call is finished again.

use std::collections::BTreeMap;

use super::check::Rejection;
use super::{Check, Tally};
use crate::history::CallNo;
use crate::ledger::Ledger;

#[derive(Default)]
pub(super) struct FinishersAgree {
    first: BTreeMap<CallNo, Option<String>>,
}

impl Check for FinishersAgree {
    fn call_finished(&mut self, call: CallNo, rejection: Rejection<'_>, ledger: &Ledger, tally: &mut Tally<'_>) {
        let told = rejection.map(|(text, _)| text);
        let Some(first) = self.first.get(&call).map(Option::as_deref) else {
            self.first.insert(call, told.map(str::to_owned));
            return;
        };
        tally.exercise();
        if first != told {
            let ([first, now], call) = ([first, told].map(|text| text.unwrap_or("success")), &ledger.calls[call].name);
            tally.violate(format_args!("one finisher of call {call} was told {first:?}, and another {now:?}"));
        }
    }
}
