//! The top of a generated scenario, and the settings of its turns. Most keep their defaults in most seeds.

use std::num::{NonZeroU16, NonZeroUsize};
use std::time::Duration;

use permitsim_checker::read::Decision;
use permitsim_engine::Routing;
use permitsim_engine::network::{Mode, Unlisted};
use permitsim_engine::permissions::{ApprovalPolicy, FileSystem, Granular, Profile};
use permitsim_engine::rules::ManagedRules;

use super::vocabulary::{Focus, Vocabulary};
use crate::scenario::{DomainLists, FORMAT, Net, NetworkSettings, PatternText, Script, Span, TurnSettings};
use crate::search::grammar::hosts;
use crate::simulator::world::Seeded;

/// No scenario can hold one of these, so they are tried where the valid ones are drawn.
const INVALID_MANAGED_RULES: [&str; 6] = [
    r#"{"prefix_rules": [{"pattern": [{"token": "a"}], "decision": "allow"}]}"#,
    r#"{"prefix_rules": [{"pattern": [], "decision": "forbidden"}]}"#,
    r#"{"prefix_rules": [{"pattern": [{"any_of": []}], "decision": "forbidden"}]}"#,
    r#"{"prefix_rules": [{"pattern": [{"token": "a"}], "decision": "forbidden", "justification": " "}]}"#,
    r#"{"prefix_rules": [{"pattern": [{"token": "a"}], "decision": "forbidden", "justfication": "b"}]}"#,
    r#"{"prefix_rule": [{"pattern": [{"token": "a"}], "decision": "forbidden"}]}"#,
];

impl Vocabulary {
    pub(super) fn script(&self, net: Net, dice: &mut Seeded) -> Script {
        let has_layers = dice.one_in(5);
        let has_commands = self.focus != Focus::Hosts;
        let mut turn =
            if dice.one_in(if has_commands { 2 } else { 4 }) { self.turn(dice) } else { TurnSettings::default() };
        turn.environments = (self.environments.len() > 1).then(|| self.environments.clone());
        Script {
            format: FORMAT,
            net,
            home: Some("/h".into()),
            system: (has_layers && !dice.one_in(3)).then(|| "/etc".into()),
            projects: ["/p", "/a"][..if has_layers { dice.below(3) } else { 0 }].iter().map(Into::into).collect(),
            ignore_user_and_projects: has_layers && dice.one_in(8),
            managed: if dice.one_in(if has_commands { 4 } else { 40 }) {
                self.managed(dice)
            } else {
                ManagedRules::default()
            },
            network: self.network(dice),
            turn,
            hooks: dice.one_in(6),
            shell: dice.sometimes(8, |dice| dice.word("/bin/zsh /opt/bin/bash /usr/local/bin/zsh bash").to_owned()),
            lock_deadline: dice.sometimes(8, |dice| Span(Duration::from_secs(*dice.pick(&[2, 30])))),
            proxy_connections: NonZeroU16::new(dice.below(24) as u16).filter(|it| net == Net::Turmoil && it.get() < 4),
            sector: NonZeroUsize::new(*dice.pick(&[0, 32])),
            ..Script::default()
        }
    }

    pub(super) fn managed(&self, dice: &mut Seeded) -> ManagedRules {
        let text = *dice.pick(&INVALID_MANAGED_RULES);
        let invalid = serde_json::from_str::<ManagedRules>(text);
        assert!(invalid.is_err(), "the engine takes invalid managed rules for {invalid:?}");
        let rules = (0..=dice.below(3)).filter_map(|_| {
            let decision =
                *dice.pick(&[Decision::Prompt, Decision::PromptUser, Decision::PromptUser, Decision::Forbidden]);
            self.prefix_rule(decision, dice).managed()
        });
        // What the engine should take and does not shows as a panic, and so as a finding.
        serde_json::from_value(serde_json::json!({ "prefix_rules": rules.collect::<Vec<_>>() }))
            .expect("they are managed rules")
    }

    fn network(&self, dice: &mut Seeded) -> NetworkSettings {
        let mut network = NetworkSettings { local_binding: dice.one_in(3), ..NetworkSettings::default() };
        if self.has_full_lists {
            return self.full_lists(dice);
        } else if self.focus == Focus::Commands || !dice.one_in(3) {
            return network;
        }
        let mut list = |odds| {
            let length = if dice.one_in(odds) { *dice.pick(&[1, 1, 2, 3]) } else { 0 };
            (0..length).filter_map(|_| self.pattern(dice)).collect::<Vec<_>>()
        };
        (network.allow, network.deny) = (list(2), list(3));
        network.managed = DomainLists { allow: list(3), deny: list(5) };
        network.review = list(5);
        let own = DomainLists { allow: list(2), deny: list(3) };
        let environment = dice.pick(&self.environments).clone();
        network
            .environments
            .extend(dice.one_in(if self.environments.len() > 1 { 2 } else { 6 }).then_some((environment, own)));
        network.unlisted =
            *dice.sometimes(6, |dice| dice.pick(&[Unlisted::Refuse, Unlisted::ManagedOnly])).unwrap_or(&Unlisted::Ask);
        network.mode = if dice.one_in(10) { Mode::Limited } else { Mode::Full };
        network.profile =
            profile(dice, if network.managed == DomainLists::default() { 12 } else { 3 }).unwrap_or_default();
        // In a deny list it stops every start.
        let own = network.environments.values_mut().next();
        let list = match (dice.below(200), own) {
            (0, _) => &mut network.deny,
            (1, _) => &mut network.managed.deny,
            (2..=4, Some(own)) => &mut own.deny,
            (5..=12, _) => &mut network.allow,
            (13..=16, _) => &mut network.managed.allow,
            _ => return network,
        };
        list.extend(PatternText::try_from(dice.word("* * [*] **.*").to_owned()));
        network
    }

    /// Each host is on each list by its name, by a wildcard or not at all, so that every two lists meet over one.
    fn full_lists(&self, dice: &mut Seeded) -> NetworkSettings {
        let mut list = |odds| {
            let mut entries = Vec::new();
            for host in self.hosts.iter().filter(|host| !host.is_empty() && !host.contains('*')) {
                let entry = match dice.below(odds) {
                    0 => host.clone(),
                    1 => format!("?{}", &host[host.ceil_char_boundary(1)..]),
                    _ => continue,
                };
                entries.extend(PatternText::if_valid(entry));
            }
            entries
        };
        let [user, managed, own] = [(); 3].map(|()| DomainLists { allow: list(4), deny: list(16) });
        let review = list(12);
        let environment = dice.pick(&self.environments).clone();
        NetworkSettings {
            allow: user.allow,
            deny: user.deny,
            managed,
            review,
            unlisted: *dice.pick(&[Unlisted::Ask, Unlisted::Ask, Unlisted::Ask, Unlisted::ManagedOnly]),
            local_binding: dice.one_in(5),
            mode: Mode::Full,
            profile: profile(dice, 2).unwrap_or_default(),
            environments: dice.one_in(2).then_some((environment, own)).into_iter().collect(),
        }
    }

    /// `None` if what was drawn is no valid pattern.
    fn pattern(&self, dice: &mut Seeded) -> Option<PatternText> {
        let host = dice.pick(&self.hosts);
        PatternText::if_valid(hosts::pattern(dice, host)).filter(|_| !host.is_empty() && !host.contains('*'))
    }

    pub(super) fn turn(&self, dice: &mut Seeded) -> TurnSettings {
        let mut flags = Granular::default();
        (flags.sandbox_approval, flags.rules) = (!dice.one_in(3), !dice.one_in(3));
        (flags.mcp_elicitations, flags.skill_approval, flags.request_permissions) =
            (dice.one_in(2), dice.one_in(2), dice.one_in(2));
        let (untrusted, granular) = (ApprovalPolicy::Untrusted, ApprovalPolicy::Granular(flags));
        let environment = dice.pick(&self.environments).clone();
        let reordered = || self.environments.iter().rev().cloned().collect();
        TurnSettings {
            policy: dice
                .any([untrusted, untrusted, granular, granular, ApprovalPolicy::Never].into_iter())
                .filter(|_| !dice.one_in(3)),
            reviewer: dice.sometimes(3, |dice| *dice.pick(&[Routing::AutoReview, Routing::StrictAutoReview])),
            profile: profile(dice, 5),
            profiles: profile(dice, 4).filter(|_| self.environments.len() > 1).map(|own| [(environment, own)].into()),
            environments: dice.sometimes(12, |dice| if dice.one_in(6) { Vec::new() } else { reordered() }),
            honours_prefix_rules: dice.one_in(8).then_some(false),
            session: None,
        }
    }
}

/// Now and then, another than the default.
pub(super) fn profile(dice: &mut Seeded, odds: usize) -> Option<Profile> {
    let managed = [FileSystem::DeniesReads, FileSystem::Unrestricted].map(Profile::Managed);
    dice.sometimes(odds, |dice| *dice.pick(&[managed[0], managed[1], Profile::Disabled, Profile::External]))
}
