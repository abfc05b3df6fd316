//! How often each claim had something to judge, so that no check passes by never applying.

use std::cell::RefCell;
use std::collections::BTreeMap;

/// Whether an input gave an oracle anything to judge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Trial {
    /// The claim's premise did not hold.
    Vacuous,
    /// It held, and so did the claim.
    Judged,
}

impl Trial {
    pub(crate) fn judged_if(premise: bool) -> Self {
        if premise { Self::Judged } else { Self::Vacuous }
    }
}

/// The times that each of a target's claims was judged, by name. Every input names every claim, if only with a zero.
pub type Premises = Vec<(String, u64)>;

pub(crate) fn premises<const N: usize>(trials: [(&str, Trial); N]) -> Premises {
    trials.map(|(name, trial)| (name.to_owned(), u64::from(trial == Trial::Judged))).into()
}

/// The sum of many inputs' [`Premises`].
#[derive(Debug, Default)]
pub struct Tally(pub BTreeMap<String, u64>);

impl Tally {
    /// Adds one input's.
    pub fn add(&mut self, premises: Premises) {
        premises.into_iter().for_each(|(name, times)| *self.0.entry(name).or_default() += times);
    }
}

/// Adds to a fuzzer's tally, which is printed for fuzz/run.py when the process exits.
pub fn report(premises: Premises) {
    #[derive(Default)]
    struct Printed(Tally);

    impl Drop for Printed {
        fn drop(&mut self) {
            eprintln!("premises: {}", serde_json::json!(self.0.0));
        }
    }

    thread_local!(static TALLY: RefCell<Printed> = RefCell::default());
    TALLY.with_borrow_mut(|Printed(tally)| tally.add(premises));
}
