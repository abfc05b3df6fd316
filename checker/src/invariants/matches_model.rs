//! Verdicts, their reasons and prompts are the ones that the reference model calls for, and a commit changes no rule
//! but its own.
//!
//! Premise: a request is put to a reviewer, looked up, allowed or denied, a session starts or is refused, or a commit
//! ends.

use super::{Check, Tally};
use crate::OutsideCause;
use crate::history::{Entry, View};
use crate::ledger::{Author, Direction, Ledger, RuleChange};
use crate::model::{LogModel, Model, Opinion};

#[derive(Default)]
pub(super) struct MatchesModel {
    inside: Model,
    outside: LogModel,
}

impl Check for MatchesModel {
    fn entry(&mut self, entry: &Entry, ledger: &Ledger, tally: &mut Tally<'_>) {
        let opinion = match (ledger.semantics, ledger.view) {
            (None, _) => return,
            (Some(_), View::Inside) => self.inside.follow(entry, ledger),
            (Some(_), View::Outside) => self.outside.follow(entry, ledger),
        };
        match opinion {
            Opinion::None => {}
            Opinion::Abstains => tally.abstain(),
            Opinion::Agrees => tally.exercise(),
            Opinion::Objects(why) => tally.fail(format_args!("{why}")),
        }
    }

    fn rule_changed(&mut self, change: &RuleChange, ledger: &Ledger, tally: &mut Tally<'_>) {
        // A line that is torn in place may take its neighbour with it, which the model of that switch permits.
        if let (Direction::Removed, Author::Engine(_), false) =
            (change.direction, change.author, ledger.appends_in_place())
        {
            tally.fail(format_args!("a commit dropped the rule {} from {}", change.rule, change.file));
        }
    }

    fn overwritten(&mut self, change: &RuleChange, is_excused: bool, _: &Ledger, tally: &mut Tally<'_>) {
        let RuleChange { rule, file, direction, .. } = change;
        match direction {
            Direction::Removed if is_excused => tally.excuse(rule, file, OutsideCause::RenameWindow),
            Direction::Removed => {
                tally.fail(format_args!("a commit dropped the rule {rule}, which somebody had just added to {file}"));
            }
            Direction::Added => {}
        }
    }

    fn forget(&mut self, ledger: &Ledger, _: &mut Tally<'_>) {
        self.inside.forget(ledger);
        self.outside.forget(ledger);
    }
}
