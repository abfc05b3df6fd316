//! The few hosts, commands and paths of one seed. They are drawn to look alike, and are few, so that steps collide.

use permitsim_checker::read::Decision;
use permitsim_engine::EnvironmentId;
use permitsim_engine::network::Protocol;

use crate::scenario::{HostName, Name, for_checker};
use crate::search::grammar::addresses::{Class, address};
use crate::search::grammar::commands::Simple;
use crate::search::grammar::hosts;
use crate::search::grammar::invocations::Style;
use crate::search::grammar::rules::Call;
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
