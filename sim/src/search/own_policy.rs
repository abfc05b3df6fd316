//! A user's own rules and settings, for generated stories to start from and to be about.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::quality::FixedState;
use permitsim_engine::network::Host;
use permitsim_engine::rules::{Policy, PrefixRule};
use serde::{Deserialize, Serialize};

use super::grammar::commands::{Simple, name_of};
use super::grammar::hosts;
use crate::helpers::shell;
use crate::scenario::{Script, Step};
use crate::simulator::world::Seeded;

/// Which policy a search started from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PolicyId {
    /// Those that named it, each with a space before it.
    pub(crate) flags: String,
    /// Of its settings and rule files. It holds for one build.
    pub(crate) hash: String,
}

pub(crate) struct OwnPolicy {
    pub(super) id: PolicyId,
    /// Its steps write the rule files.
    script: Script,
    rules: Policy,
    prefix_rules: Vec<PrefixRule>,
    /// The names of the programs that those restrict.
    pub(super) restricted: Arc<BTreeSet<String>>,
    /// `None` if no request can reach a proxy.
    hosts: Option<Vec<String>>,
}

impl OwnPolicy {
    /// `rules` are those that `script` comes to.
    pub(crate) fn new(script: Script, rules: Policy, has_a_proxy: bool, flags: String) -> Self {
        let network = &script.network;
        let lists = [&network.allow, &network.deny, &network.managed.allow, &network.managed.deny, &network.review];
        let listed = lists.into_iter().flatten().map(|pattern| instance_of(&String::from(pattern.clone())));
        let hosts = rules.network_rules().map(|rule| rule.host().to_string()).chain(listed).collect();
        let restricting = rules.prefix_rules().filter(|rule| rule.decision().restricts());
        Self {
            id: PolicyId { flags, hash: format!("{:016x}", FixedState::default().hash_one(script.to_string())) },
            prefix_rules: rules.prefix_rules().cloned().collect(),
            restricted: Arc::new(restricting.map(|rule| name_of(rule.program())).collect()),
            hosts: has_a_proxy.then_some(hosts),
            script,
            rules,
        }
    }

    pub(super) fn has_a_proxy(&self) -> bool {
        self.hosts.is_some()
    }

    /// With what a seed has drawn that is no part of a setup.
    pub(super) fn settings_over(&self, drawn: &Script) -> Script {
        let Script { managed, network, turn, .. } = &self.script;
        let (managed, network, turn) = (managed.clone(), network.clone(), turn.clone());
        Script {
            format: drawn.format,
            net: drawn.net,
            sector: drawn.sector,
            managed,
            network,
            turn,
            ..Script::default()
        }
    }

    pub(super) fn files(&self) -> impl Iterator<Item = Step> {
        self.script.steps.iter().map(|step| step.value.clone())
    }

    /// A few that its rules name, and near misses of those. Empty if it has no such rule.
    pub(super) fn commands(&self, dice: &mut Seeded) -> Vec<Simple> {
        let mut commands = Vec::new();
        for _ in 0..if self.prefix_rules.is_empty() { 0 } else { 1 + dice.below(3) } {
            let rule = dice.pick(&self.prefix_rules);
            let mut words: Vec<_> = rule.pattern().filter_map(|words| dice.any(words)).map(str::to_owned).collect();
            let listed = self.rules.host_executable(rule.program()).and_then(|entry| dice.any(entry.paths().iter()));
            listed.into_iter().filter(|_| dice.one_in(2)).for_each(|path| words[0].clone_from(path));
            let command = Simple::of_a_user(words);
            commands.extend(dice.one_in(2).then(|| command.relative(dice)));
            commands.push(command);
        }
        commands
    }

    /// A script that one of its rules restricts, if there is any.
    pub(super) fn restricted_script(&self, dice: &mut Seeded) -> Option<String> {
        let rule = dice.any(self.prefix_rules.iter().filter(|rule| rule.decision().restricts()))?;
        Some(shell::join(rule.pattern().filter_map(|words| dice.any(words))))
    }

    /// A few that its rules and lists name, and near misses of those, in their normal form.
    pub(super) fn hosts(&self, dice: &mut Seeded) -> Vec<String> {
        let (known, mut drawn) = (self.hosts.as_deref().unwrap_or_default(), Vec::new());
        for _ in 0..if known.is_empty() { 0 } else { 1 + dice.below(2) } {
            let host = dice.pick(known);
            drawn.extend([host.clone(), hosts::look_alike(dice, host)]);
        }
        drawn
    }
}

/// A host that a domain pattern covers.
fn instance_of(pattern: &str) -> String {
    Host::new(&pattern.trim_start_matches("**.").replace('*', "any").replace('?', "a")).to_string()
}
