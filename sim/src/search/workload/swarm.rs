//! Swarm testing (Groce et al., 2012): each seed leaves out a random part of the vocabulary, so that the rest comes
//! often enough to meet.

use std::num::NonZeroUsize;

use permitsim_engine::Routing;
use permitsim_engine::network::{Mode, Unlisted};
use permitsim_engine::permissions::{ApprovalPolicy, FileSystem, Granular, Profile};

use super::Vocabulary;
use crate::scenario::{DomainLists, FORMAT, Script, TurnSettings, With};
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
    EditDuringCommit,
    Damage,
    Lock,
    Unlock,
    Race,
    Handover,
}

/// Kinds that are on or off together: the percentage of seeds that have them, and each one's weight.
const GROUPS: [(usize, &[(Kind, usize)]); 25] = [
    (100, &[(Kind::Answer, 30)]),
    (45, &[(Kind::Command, 14)]),
    (30, &[(Kind::UnproposedAnswer, 3)]),
    (30, &[(Kind::LateAnswer, 2)]),
    (20, &[(Kind::Patch, 8)]),
    (40, &[(Kind::SandboxDenial, 5)]),
    (15, &[(Kind::EnvironmentPolicy, 2)]),
    (55, &[(Kind::Call, 6), (Kind::Finish, 5)]),
    (40, &[(Kind::Cancel, 2), (Kind::Discard, 1)]),
    (55, &[(Kind::Leave, 6)]),
    (35, &[(Kind::Retry, 10), (Kind::Handover, 8)]),
    (40, &[(Kind::Start, 3)]),
    (40, &[(Kind::Restart, 2)]),
    (25, &[(Kind::Crash, 2)]),
    (40, &[(Kind::PowerLoss, 2)]),
    (35, &[(Kind::Turn, 3)]),
    (20, &[(Kind::EndTurn, 1), (Kind::Interrupt, 1), (Kind::Close, 1)]),
    (40, &[(Kind::Refresh, 3)]),
    (10, &[(Kind::StopProxy, 1), (Kind::Refresh, 3)]),
    (40, &[(Kind::Copy, 3)]),
    (35, &[(Kind::Hold, 4), (Kind::Release, 5)]),
    (15, &[(Kind::Dns, 1)]),
    (35, &[(Kind::Edit, 3), (Kind::EditDuringCommit, 1)]),
    (20, &[(Kind::Damage, 2), (Kind::Edit, 2)]),
    (20, &[(Kind::Lock, 2), (Kind::Unlock, 4)]),
];

const ANSWERS: [(usize, &[(With, usize)]); 7] = [
    (70, &[(With::AllowOnce, 6)]),
    (50, &[(With::AllowForSession, 2)]),
    (70, &[(With::AllowAlways, 4)]),
    (60, &[(With::Deny, 3)]),
    (40, &[(With::DenyAlways, 1)]),
    (20, &[(With::Abort, 1), (With::Lost, 1)]),
    (20, &[(With::Timeout, 1), (With::McpAmendment, 1), (With::Error, 1)]),
];

/// Options with their running totals of weight.
pub(super) struct Weighted<T>(Vec<(T, usize)>);

impl<T: Copy + PartialEq> Weighted<T> {
    fn some_of(groups: &[(usize, &[(T, usize)])], dice: &mut Seeded) -> Self {
        let mut weighted = Self(Vec::with_capacity(2 * groups.len()));
        for (_, group) in groups.iter().filter(|(percentage, _)| dice.below(100) < *percentage) {
            group.iter().for_each(|(option, weight)| weighted.add(*option, *weight));
        }
        weighted
    }

    fn add(&mut self, option: T, weight: usize) {
        self.0.push((option, self.0.last().map_or(0, |(_, total)| *total) + weight));
    }

    fn has(&self, wanted: T) -> bool {
        self.0.iter().any(|(option, _)| *option == wanted)
    }

    pub(super) fn draw(&self, dice: &mut Seeded) -> Option<T> {
        let number = dice.below(self.0.last()?.1);
        Some(self.0[self.0.partition_point(|(_, total)| *total <= number)].0)
    }
}

/// What one seed's workload may use.
pub(super) struct Swarm {
    pub(super) kinds: Weighted<Kind>,
    pub(super) answers: Weighted<With>,
    /// How many of each there are to choose from.
    pub(super) sessions: usize,
    pub(super) environments: usize,
    pub(super) hosts: usize,
    pub(super) ports: usize,
    pub(super) protocols: usize,
    pub(super) commands: usize,
    pub(super) respells: bool,
}

impl Swarm {
    pub(super) fn new(dice: &mut Seeded) -> Self {
        let mut kinds = Weighted::some_of(&GROUPS, dice);
        kinds.add(Kind::Request, if kinds.has(Kind::Command) && dice.one_in(2) { 1 } else { 30 });
        kinds.add(Kind::Advance, *dice.pick(&[0, 1, 3]));
        kinds.add(Kind::Race, *dice.pick(&[0, 5, 12, 25]));
        Self {
            kinds,
            answers: Weighted::some_of(&ANSWERS, dice),
            sessions: *dice.pick(&[1, 1, 2, 2, 3]),
            environments: *dice.pick(&[1, 1, 2]),
            hosts: *dice.pick(&[1, 1, 2, 2, 2, 3]),
            ports: 1 + dice.below(2),
            protocols: *dice.pick(&[1, 1, 2, 2, 3]),
            commands: 1 + dice.below(super::vocabulary::COMMANDS.len()),
            respells: dice.one_in(2),
        }
    }

    /// The top of the scenario. Most settings keep their defaults in most seeds.
    pub(super) fn script(&self, dice: &mut Seeded, words: &Vocabulary) -> Script {
        let mut script = Script { format: FORMAT, home: Some("/h".into()), hooks: dice.one_in(6), ..Script::default() };
        script.sector = NonZeroUsize::new(*dice.pick(&[0, 32]));
        script.turn = if dice.one_in(3) { turn(dice) } else { TurnSettings::default() };
        script.turn.environments = (self.environments > 1).then(|| words.environments.to_vec());
        if dice.one_in(8) {
            script.managed = words.managed.clone();
        }
        let network = &mut script.network;
        network.local_binding = dice.one_in(2);
        if dice.one_in(4) {
            let mut remote = DomainLists::default();
            let (managed, own) = (&mut network.managed, &mut remote);
            for list in [
                &mut network.allow,
                &mut network.deny,
                &mut managed.allow,
                &mut managed.deny,
                &mut own.allow,
                &mut own.deny,
            ] {
                list.extend(dice.one_in(4).then(|| dice.pick(&words.patterns).clone()));
            }
            network
                .environments
                .extend((remote != DomainLists::default()).then(|| (words.environments[1].clone(), remote)));
            match dice.below(16) {
                0 => network.unlisted = Unlisted::Refuse,
                1 => network.unlisted = Unlisted::ManagedOnly,
                2 => network.mode = Mode::Limited,
                _ => {}
            }
        }
        script
    }
}

pub(super) fn turn(dice: &mut Seeded) -> TurnSettings {
    let mut flags = Granular::default();
    (flags.sandbox_approval, flags.rules) = (!dice.one_in(3), !dice.one_in(3));
    let policies =
        [ApprovalPolicy::Untrusted, ApprovalPolicy::Untrusted, ApprovalPolicy::Granular(flags), ApprovalPolicy::Never];
    TurnSettings {
        policy: dice.one_in(2).then(|| *dice.pick(&policies)),
        reviewer: dice.one_in(3).then(|| *dice.pick(&[Routing::AutoReview, Routing::StrictAutoReview])),
        profile: profile(dice),
        honours_prefix_rules: dice.one_in(10).then_some(false),
        ..TurnSettings::default()
    }
}

/// Now and then, another than the default.
pub(super) fn profile(dice: &mut Seeded) -> Option<Profile> {
    let managed = [FileSystem::DeniesReads, FileSystem::Unrestricted].map(Profile::Managed);
    dice.one_in(6).then(|| *dice.pick(&[managed[0], managed[1], Profile::Disabled, Profile::External]))
}
