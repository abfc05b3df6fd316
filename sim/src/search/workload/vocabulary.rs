//! The few hosts, commands and paths of one seed. They are drawn to look alike, and are few, so that steps collide.

use std::collections::BTreeSet;
use std::sync::Arc;

use permitsim_checker::read::Decision;
use permitsim_engine::EnvironmentId;
use permitsim_engine::network::Protocol;

use crate::scenario::{Command, HostName, Name, for_checker};
use crate::search::OwnPolicy;
use crate::search::grammar::addresses::{Class, address};
use crate::search::grammar::commands::{Simple, is_foreign, name_of};
use crate::search::grammar::hosts;
use crate::search::grammar::invocations::{Invocation, Style};
use crate::search::grammar::rules::Call;
use crate::search::grammar::scripts::SCAFFOLDING;
use crate::simulator::world::Seeded;

/// What most of a seed's requests are for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Focus {
    Hosts,
    Commands,
    Both,
}

pub(super) struct Vocabulary {
    pub(super) focus: Focus,
    pub(super) style: Style,
    pub(super) sessions: Vec<Name>,
    pub(super) environments: Vec<EnvironmentId>,
    /// In their normal form.
    pub(super) hosts: Vec<String>,
    /// Whether the seed is about the domain lists.
    pub(super) has_full_lists: bool,
    pub(super) ports: Vec<Option<u16>>,
    pub(super) protocols: Vec<Protocol>,
    commands: Vec<Simple>,
    /// The folded names of a user's programs of which the grammar cannot say what they run, or which its scripts are built of.
    foreign: Vec<String>,
    /// Those of all the programs that the user's rules restrict.
    restricted: Arc<BTreeSet<String>>,
}

impl Vocabulary {
    pub(super) fn new(dice: &mut Seeded, focus: Focus) -> Self {
        let mut hosts = vec![hosts::host(dice)];
        for _ in 0..*dice.pick(&[0, 0, 1, 1, 1, 2, 3]) {
            let known = dice.pick(&hosts).clone();
            hosts.push(if dice.one_in(5) { hosts::host(dice) } else { hosts::look_alike(dice, &known) });
        }
        let has_full_lists = focus == Focus::Hosts && dice.one_in(10);
        if has_full_lists {
            hosts.extend([address(dice, Class::NotPublic).to_string(), hosts::host(dice)]);
        }
        let mut commands = vec![if dice.one_in(8) { Simple::banned(dice) } else { Simple::draw(dice) }];
        for _ in 0..if focus == Focus::Hosts { 0 } else { dice.below(5) } {
            let known = dice.pick(&commands).clone();
            commands.push(if dice.one_in(3) { Simple::draw(dice) } else { known.relative(dice) });
        }
        let mut protocols = vec![Protocol::Https, Protocol::Http, Protocol::Socks5Tcp];
        protocols.rotate_left(*dice.pick(&[0, 0, 1, 1, 2]));
        protocols.truncate(*dice.pick(&[1, 1, 2, 2, 3]));
        protocols.extend(dice.one_in(12).then_some(Protocol::Socks5Udp));
        // The last two agree with a usual port in their lower byte.
        let other_port = Some(*dice.pick(&[8000, 8000, 80, 443, 65_535, 80 + 256, 443 + 256]));
        Self {
            focus,
            style: *dice.pick(&[Style::Plain, Style::Varied, Style::Varied, Style::Devious, Style::Devious]),
            sessions: ["main", "two", "three"][..*dice.pick(&[1, 1, 2, 2, 3])]
                .iter()
                .map(|it| Name::made(*it))
                .collect(),
            environments: ["local", "remote"][..*dice.pick(&[1, 1, 2])]
                .iter()
                .map(|it| EnvironmentId::new(it))
                .collect(),
            hosts,
            has_full_lists,
            ports: [None, other_port][..=dice.below(2)].to_vec(),
            protocols,
            commands,
            foreign: Vec::new(),
            restricted: Arc::default(),
        }
    }

    /// Takes its commands and hosts from a user's policy, where that names any.
    pub(super) fn adopt(&mut self, policy: &OwnPolicy, dice: &mut Seeded) {
        let (commands, hosts) = (policy.commands(dice), policy.hosts(dice));
        self.restricted = policy.restricted.clone();
        let is_ruled =
            |name: &&str| self.restricted.contains(*name) || commands.iter().any(|it| name_of(&it.words[0]) == *name);
        let foreign = commands.iter().filter(|command| is_foreign(&command.words)).map(|it| name_of(&it.words[0]));
        self.foreign = foreign.chain(SCAFFOLDING.into_iter().filter(is_ruled).map(str::to_owned)).collect();
        if !commands.is_empty() {
            self.commands = commands;
        }
        if !hosts.is_empty() {
            self.hosts = hosts;
        }
        self.environments.truncate(1);
    }

    /// The step for `invocation`. Where a user's rule may match what the grammar has not listed as run, the checker is
    /// told nothing, and reads what it can.
    pub(super) fn step(&self, invocation: &Invocation) -> Command {
        let step = invocation.step();
        if self.foreign.is_empty() && self.restricted.is_empty() {
            return step;
        }
        let listed: Vec<_> =
            step.spells.iter().flatten().chain(&step.argv).filter_map(|it| it.first()).map(|it| name_of(it)).collect();
        let texts = step.run.iter().chain(step.argv.iter().flatten());
        let mut mentioned =
            texts.flat_map(|text| text.split(|it: char| !it.is_alphanumeric() && !"_-.+[:".contains(it))).map(name_of);
        let is_unsure =
            |name: String| self.foreign.contains(&name) || self.restricted.contains(&name) && !listed.contains(&name);
        match listed.iter().any(|name| self.foreign.contains(name)) || mentioned.any(is_unsure) {
            true => Command { spells: None, truth: None, ..step },
            false => step,
        }
    }

    pub(super) fn host(&self, dice: &mut Seeded) -> HostName {
        let host = dice.pick(&self.hosts);
        let respells = self.style > Style::Plain && dice.one_in(4);
        if respells { HostName::new(&hosts::spelling(dice, host)) } else { HostName::new(host) }
    }

    /// A host that has been decided for good opens no more prompts, so a new one takes its place.
    pub(super) fn retire(&mut self, host: &str, dice: &mut Seeded) {
        let Some(place) = self.hosts.iter().position(|known| known == host) else { return };
        let is_plain = self.style == Style::Plain || host.len() > 40 || dice.one_in(2);
        self.hosts[place] =
            if is_plain { format!("h{}.example", dice.below(100)) } else { hosts::look_alike(dice, host) };
    }

    pub(super) fn command(&self, dice: &mut Seeded) -> Simple {
        let known = dice.pick(&self.commands);
        if self.style > Style::Plain && dice.one_in(8) { known.relative(dice) } else { known.clone() }
    }

    /// Now and then one is named, and seldom one that no turn has.
    pub(super) fn environment(&self, dice: &mut Seeded) -> Option<EnvironmentId> {
        match self.environments.len() {
            _ if dice.one_in(100) => Some(EnvironmentId::new("elsewhere")),
            1 => None,
            _ => dice.sometimes(2, |dice| dice.pick(&self.environments).clone()),
        }
    }

    pub(super) fn rule(&self, dice: &mut Seeded) -> Call {
        let is_for_a_host = match self.focus {
            Focus::Hosts => !dice.one_in(10),
            Focus::Commands => dice.one_in(10),
            Focus::Both => dice.one_in(2),
        };
        // No rule can name the others.
        let host = dice.any(self.hosts.iter().filter(|host| !host.is_empty() && !host.contains(['*', '?'])));
        let Some(host) = host.filter(|_| is_for_a_host).cloned() else { return self.rule_for_commands(dice) };
        let protocol = if dice.one_in(6) { Protocol::Socks5Udp } else { *dice.pick(&self.protocols) };
        let decision =
            if dice.one_in(10) { Decision::Prompt } else { *dice.pick(&[Decision::Allow, Decision::Forbidden]) };
        Call::Network { host, protocol: for_checker::protocol(protocol), decision }
    }

    pub(super) fn rule_for_commands(&self, dice: &mut Seeded) -> Call {
        let by_path = dice.any(self.commands.iter().filter(|command| command.words[0].contains('/')));
        match by_path.filter(|_| dice.one_in(4)) {
            Some(command) => Call::executable(command, dice),
            None => {
                let decision = *dice.pick(&[Decision::Allow, Decision::Prompt, Decision::Forbidden]);
                self.prefix_rule(decision, dice)
            }
        }
    }

    pub(super) fn prefix_rule(&self, decision: Decision, dice: &mut Seeded) -> Call {
        let command = if dice.one_in(24) { Simple::wrapper(dice) } else { self.command(dice) };
        Call::prefix(&command, &self.command(dice), decision, dice)
    }
}
