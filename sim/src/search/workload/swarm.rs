//! Swarm testing (Groce et al., 2012): each seed leaves out a random part of the vocabulary, so that the rest comes
//! often enough to meet.

use super::vocabulary::Focus;
use crate::scenario::With;
use crate::simulator::world::Seeded;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Request,
    Retry,
    Command,
    Answer,
    UnproposedAnswer,
    LateAnswer,
    Patch,
    SandboxDenial,
    EnvironmentPolicy,
    Call,
    Finish,
    Cancel,
    Discard,
    Leave,
    Start,
    Restart,
    Crash,
    PowerLoss,
    Close,
    Turn,
    EndTurn,
    Interrupt,
    Refresh,
    StopProxy,
    Copy,
    Advance,
    Hold,
    Release,
    Dns,
    Edit,
    Damage,
    Lock,
    Unlock,
    Race,
    Handover,
    /// An earlier request again, or one that differs from it in one way.
    Echo,
    CloseProxy,
    Plot(Plot),
}

/// Several steps that are aimed at one moment, which chance alone seldom hits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Plot {
    EditDuringCommit,
    AnythingDuringCommit,
    AfterSaving,
    SlowLookup,
    LockedOut,
    LateDenial,
    PolicyDuringReview,
    PolicyBeforeRetry,
    LateAppend,
    RivalHosts,
    RivalCommands,
    RivalPatches,
}

/// Kinds that are on or off together: the percentage of seeds that have them, and each one's weight.
type Groups<T> = [(usize, &'static [(T, usize)])];

const FOR_ALL: &Groups<Kind> = &[
    (100, &[(Kind::Answer, 36)]),
    (70, &[(Kind::Echo, 10)]),
    (30, &[(Kind::UnproposedAnswer, 3)]),
    (30, &[(Kind::LateAnswer, 2)]),
    (55, &[(Kind::Leave, 6)]),
    (40, &[(Kind::Start, 3)]),
    (40, &[(Kind::Restart, 2)]),
    (25, &[(Kind::Crash, 2)]),
    (35, &[(Kind::PowerLoss, 2)]),
    (40, &[(Kind::Turn, 3)]),
    (25, &[(Kind::EndTurn, 2), (Kind::Interrupt, 1), (Kind::Close, 1)]),
    (25, &[(Kind::Hold, 4), (Kind::Release, 5)]),
    (35, &[(Kind::Edit, 3), (Kind::Plot(Plot::EditDuringCommit), 2)]),
    (10, &[(Kind::Plot(Plot::EditDuringCommit), 20), (Kind::Plot(Plot::LateAppend), 4)]),
    (30, &[(Kind::Plot(Plot::AnythingDuringCommit), 4)]),
    (35, &[(Kind::Plot(Plot::AfterSaving), 4)]),
    (20, &[(Kind::Damage, 2), (Kind::Edit, 2)]),
    (15, &[(Kind::Lock, 2), (Kind::Unlock, 4), (Kind::Plot(Plot::LockedOut), 2)]),
];

const FOR_HOSTS: &Groups<Kind> = &[
    (100, &[(Kind::Request, 26)]),
    (55, &[(Kind::Call, 7), (Kind::Finish, 5), (Kind::Plot(Plot::LateDenial), 1)]),
    (40, &[(Kind::Cancel, 2), (Kind::Discard, 1)]),
    (45, &[(Kind::Retry, 12), (Kind::Handover, 12)]),
    (40, &[(Kind::Refresh, 4)]),
    (10, &[(Kind::StopProxy, 1), (Kind::Refresh, 3)]),
    (10, &[(Kind::CloseProxy, 1)]),
    (40, &[(Kind::Copy, 4)]),
    (10, &[(Kind::Command, 14), (Kind::Refresh, 4)]),
    (35, &[(Kind::Dns, 3)]),
    (20, &[(Kind::Plot(Plot::SlowLookup), 3)]),
    (25, &[(Kind::Plot(Plot::RivalHosts), 8)]),
];

const FOR_COMMANDS: &Groups<Kind> = &[
    (100, &[(Kind::Command, 26)]),
    (25, &[(Kind::Patch, 14), (Kind::Plot(Plot::RivalPatches), 1)]),
    (15, &[(Kind::Plot(Plot::RivalCommands), 4)]),
    (60, &[(Kind::SandboxDenial, 8)]),
    (
        30,
        &[
            (Kind::EnvironmentPolicy, 4),
            (Kind::Plot(Plot::PolicyDuringReview), 2),
            (Kind::Plot(Plot::PolicyBeforeRetry), 3),
        ],
    ),
];

const ANSWERS: &Groups<With> = &[
    (70, &[(With::AllowOnce, 6)]),
    (55, &[(With::AllowForSession, 4)]),
    (75, &[(With::AllowAlways, 7)]),
    (60, &[(With::Deny, 3)]),
    (40, &[(With::DenyAlways, 2)]),
    (20, &[(With::Abort, 1), (With::Lost, 1)]),
    (20, &[(With::Timeout, 1), (With::McpAmendment, 1), (With::Error, 1)]),
];

/// Options with their running totals of weight.
pub(super) struct Weighted<T>(Vec<(T, usize)>);

impl<T: Copy + 'static> Weighted<T> {
    fn some_of(groups: &Groups<T>, dice: &mut Seeded) -> Self {
        let mut weighted = Self(Vec::new());
        weighted.add_some_of(groups, dice);
        weighted
    }

    fn add_some_of(&mut self, groups: &Groups<T>, dice: &mut Seeded) {
        for (_, group) in groups.iter().filter(|(percentage, _)| dice.below(100) < *percentage) {
            group.iter().for_each(|(option, weight)| self.add(*option, *weight));
        }
    }

    fn add(&mut self, option: T, weight: usize) {
        self.0.push((option, self.0.last().map_or(0, |(_, total)| *total) + weight));
    }

    pub(super) fn draw(&self, dice: &mut Seeded) -> Option<T> {
        let number = dice.below(self.0.last()?.1);
        Some(self.0[self.0.partition_point(|(_, total)| *total <= number)].0)
    }
}

/// The kinds of step and of answer that one seed's workload may use.
pub(super) struct Swarm {
    pub(super) kinds: Weighted<Kind>,
    pub(super) answers: Weighted<With>,
}

impl Swarm {
    pub(super) fn new(dice: &mut Seeded, focus: Focus) -> Self {
        let mut kinds = Weighted::some_of(FOR_ALL, dice);
        if focus != Focus::Commands {
            kinds.add_some_of(FOR_HOSTS, dice);
        }
        if focus != Focus::Hosts {
            kinds.add_some_of(FOR_COMMANDS, dice);
        }
        kinds.add(Kind::Advance, *dice.pick(&[0, 1, 3]));
        kinds.add(Kind::Race, *dice.pick(&[0, 5, 12, 25]) / if focus == Focus::Commands { 3 } else { 1 });
        Self { kinds, answers: Weighted::some_of(ANSWERS, dice) }
    }
}
