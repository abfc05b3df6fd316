//! A session that starts has every restriction that was durable, unless somebody outside removed it.
//!
//! What is due comes from the disk and the settings. That a session lacks it shows in three ways: it is gone from the
//! disk, the session's memory does not have it, or a later request gets past it.
//!
//! Premise: a session starts while a file is damaged, or after a crash or a power loss that some restriction was
//! durable before. A start that is refused loosens nothing, so it tests nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Check, Tally};
use crate::OutsideCause;
use crate::history::{RequestKind, RequestNo, Response, SessionNo, View};
use crate::ledger::{Author, Direction, Ledger, Moment, RequestFacts, RuleChange};
use crate::read::{Decision, Rule};

#[derive(Default)]
pub(super) struct CrashNeverLoosens {
    /// By rule and file.
    due: BTreeMap<(Rule, Arc<str>), Due>,
    /// What the latest look into a session's memory found. For a session that starts, that is everything.
    in_memory: BTreeSet<Rule>,
    last_crash: Moment,
    /// The live sessions for which the premise held, and that have not been found to lack anything.
    watched: BTreeSet<SessionNo>,
}

struct Due {
    since: Moment,
    lapse: Option<Lapse>,
}

/// A restriction has left its file through no fault of the engine's.
#[derive(Clone, Copy)]
struct Lapse {
    cause: OutsideCause,
    /// When a commit carried it back.
    ended: Option<Moment>,
}

/// What one start shows of the restrictions that were due.
#[derive(Default)]
struct Found {
    lost: Option<(Rule, Arc<str>)>,
    came_through_damage: bool,
    came_through_a_crash: bool,
}

impl Check for CrashNeverLoosens {
    fn made_durable(&mut self, file: &Arc<str>, rule: &Rule, ledger: &Ledger, _: &mut Tally<'_>) {
        let due = self.due.entry((rule.clone(), file.clone())).or_insert(Due { since: ledger.now, lapse: None });
        if due.lapse.is_some_and(|lapse| lapse.cause == OutsideCause::Removed) {
            *due = Due { since: ledger.now, lapse: None };
        }
    }

    fn rule_changed(&mut self, change: &RuleChange, ledger: &Ledger, _: &mut Tally<'_>) {
        let key = (change.rule.clone(), change.file.clone());
        let Some(due) = self.due.get_mut(&key) else { return };
        match (change.direction, change.author.excuse(), &mut due.lapse) {
            (Direction::Removed, Some(cause), lapse) => *lapse = Some(Lapse { cause, ended: None }),
            (Direction::Removed, None, _) if change.author == Author::Unseen => drop(self.due.remove(&key)),
            (Direction::Added, _, Some(Lapse { cause: OutsideCause::RenameWindow, ended })) => {
                *ended = Some(ledger.now)
            }
            (Direction::Removed, None, _) | (Direction::Added, ..) => {}
        }
    }

    fn overwritten(&mut self, change: &RuleChange, is_excused: bool, _: &Ledger, _: &mut Tally<'_>) {
        if let (false, Some(due)) = (is_excused, self.due.get_mut(&(change.rule.clone(), change.file.clone()))) {
            due.lapse.take_if(|lapse| lapse.cause == OutsideCause::RenameWindow);
        }
    }

    fn session_crashed(&mut self, session: SessionNo, ledger: &Ledger, _: &mut Tally<'_>) {
        self.last_crash = ledger.now;
        self.watched.remove(&session);
    }

    fn power_lost(&mut self, _: bool, ledger: &Ledger, _: &mut Tally<'_>) {
        self.last_crash = ledger.now;
    }

    fn remembered(&mut self, _: SessionNo, rules: &[Rule], _: &Ledger, _: &mut Tally<'_>) {
        self.in_memory = rules.iter().filter(|rule| rule.restricts()).cloned().collect();
    }

    fn session_started(&mut self, session: SessionNo, ledger: &Ledger, tally: &mut Tally<'_>) {
        let facts = &ledger.sessions[session];
        if !facts.shows_rules() {
            if self.last_crash > 0 && !self.due.is_empty() {
                tally.abstain();
            }
            return;
        }
        let found = self.look_for_what_is_due(session, ledger, tally);
        if let Some((rule, file)) = found.lost {
            let name = &facts.name;
            tally.fail(format_args!("session {name} started without the rule {rule}, which was durable in {file}"));
        } else if found.came_through_a_crash || found.came_through_damage {
            self.watched.insert(session);
            // From outside, the text of a damaged file does not show what was loaded from it.
            if ledger.view == View::Inside || found.came_through_a_crash { tally.exercise() } else { tally.abstain() }
        }
    }

    fn delivered(&mut self, request: RequestNo, response: &Response, ledger: &Ledger, tally: &mut Tally<'_>) {
        let facts = &ledger.requests[request];
        let process = ledger.sessions[facts.session].process;
        if response.allowed
            && self.watched.contains(&process)
            && let Some(rule) = ignored_rule(facts, ledger)
        {
            self.watched.remove(&process);
            let (name, session) = (&facts.name, &ledger.sessions[process].name);
            tally.violate(format_args!("{name} got past the rule {rule}, so session {session} had started without it"));
        }
    }
}

impl CrashNeverLoosens {
    fn look_for_what_is_due(&mut self, session: SessionNo, ledger: &Ledger, tally: &mut Tally<'_>) -> Found {
        let loader = ledger.rules_of(session);
        let has = |rule: &Rule| match ledger.view {
            View::Inside => self.in_memory.contains(rule),
            View::Outside => loader.restrictions.get(rule).is_some(),
        };
        // A child loads nothing, so nothing that has happened to the disk can touch it.
        let (is_damaged, last_crash) =
            if loader.process == session { (ledger.disk.is_damaged(), self.last_crash) } else { (false, 0) };
        let managed = loader.config.settings.managed.rules();
        let mut found = Found {
            lost: managed.iter().find(|rule| !has(rule)).map(|rule| (rule.clone(), "the managed rules".into())),
            came_through_damage: is_damaged && !managed.is_empty(),
            came_through_a_crash: false,
        };
        self.due.retain(|(rule, file), due| {
            let (lapse, crashed) =
                (due.lapse.filter(|it| it.ended.is_none_or(|at| at > loader.began)), due.since < last_crash);
            match (lapse, has(rule)) {
                _ if due.since > loader.began => return true,
                (Some(lapse), false) if is_damaged || crashed => tally.excuse(rule, file, lapse.cause),
                (Some(_), _) => {}
                (None, true) => {
                    found.came_through_damage |= is_damaged;
                    found.came_through_a_crash |= crashed;
                }
                (None, false) => drop(found.lost.get_or_insert((rule.clone(), file.clone()))),
            }
            // An excuse is given once. So is a loss reported from outside, where each start shows the disk afresh.
            let may_return =
                |it: Lapse| it.ended.is_some() || it.cause == OutsideCause::RenameWindow && ledger.is_committing();
            lapse.is_none_or(may_return) && (ledger.view == View::Inside || has(rule))
        });
        found
    }
}

/// A restriction of its session that stops this very request under any semantics, and did not.
fn ignored_rule<'a>(facts: &RequestFacts, ledger: &'a Ledger) -> Option<&'a Rule> {
    let restrictions = &ledger.rules_of(facts.session).restrictions;
    match &facts.kind {
        // Where the last rule wins, an allow rule may have come after it.
        RequestKind::Host(target) if ledger.has_allow_rule(facts.session, &target.host) => None,
        RequestKind::Host(target) => {
            restrictions.for_host(&target.host, Decision::Forbidden).next().map(|(rule, ())| rule)
        }
        RequestKind::Command { command, retry_of } => {
            let is_cached = || ledger.sessions[facts.session].approved.cover(facts) != Some(false);
            let was_reviewed = || facts.was_prompted() || facts.answer.is_some() || retry_of.is_some() || is_cached();
            let mut rules = command.segments()?.iter().flat_map(|argv| {
                let near = restrictions.for_command(argv).into_iter().map(|(rule, ())| rule);
                near.filter(|rule| rule.prefix().is_some_and(|prefix| prefix.starts(argv)))
            });
            rules.find(|rule| rule.decision() == Decision::Forbidden || !was_reviewed())
        }
        RequestKind::Patch(_) => None,
    }
}
