//! The checker's readers agree with what the grammars know.

use permitsim_checker::history::Truth;
use permitsim_checker::internal::{Shape, shape};
use permitsim_checker::read::{Decision, Health, Host, Protocol, Rule, is_public, read_rules};

use super::addresses::{Class, address};
use super::commands::Simple;
use super::hosts;
use super::invocations::{Invocation, Style};
use super::rules::{ASIDES, Call, MISTAKES, file};
use crate::scenario::Script;
use crate::simulator::world::Seeded;

fn seeds() -> impl Iterator<Item = Seeded> {
    (0..3000).map(Seeded::new)
}

#[test]
fn an_address_is_of_its_class() {
    for mut dice in seeds() {
        for class in [Class::Public, Class::NotPublic] {
            let address = address(&mut dice, class);
            assert_eq!(is_public(address), class == Class::Public, "{address}");
        }
    }
}

#[test]
fn a_spelling_means_its_host() {
    for mut dice in seeds() {
        let first = hosts::host(&mut dice);
        for host in [hosts::look_alike(&mut dice, &first), first] {
            let spelling = hosts::spelling(&mut dice, &host);
            assert_eq!(Host::new(&spelling).as_str(), host, "{spelling:?}");
        }
    }
}

#[test]
fn a_script_that_the_checker_can_split_is_split_as_it_was_built() {
    let mut sure = [0, 0];
    for mut dice in seeds() {
        let (command, other) = (Simple::draw(&mut dice).relative(&mut dice), Simple::draw(&mut dice));
        let step = Invocation::draw(command, other, Style::Devious, &mut dice).step();
        let Truth { segments, .. } = step.truth.clone().unwrap();
        match shape(&step.argv(&Script::default())) {
            Shape::Plain(commands) => assert_eq!(commands, segments, "{step:?}"),
            Shape::Bare | Shape::Opaque => assert!(segments.is_empty(), "{step:?}"),
            Shape::Unsure => continue,
        }
        sure[usize::from(segments.is_empty())] += 1;
    }
    assert!(sure.iter().all(|count| *count > 500), "{sure:?}");
}

#[test]
fn a_rule_file_reads_as_the_rules_that_it_was_written_from() {
    let mut sound = 0;
    for mut dice in seeds() {
        let (command, other) = (Simple::draw(&mut dice).relative(&mut dice), Simple::draw(&mut dice));
        let (host, protocol) = (hosts::host(&mut dice), *dice.pick(&Protocol::ALL));
        let decision = *dice.pick(&[Decision::Allow, Decision::Prompt, Decision::Forbidden]);
        let prefix = Call::prefix(&command, &other, decision, &mut dice);
        let network = Call::Network { host: host.clone(), protocol, decision };
        let text = file(&[network, Call::executable(&command, &mut dice), prefix.clone()], &prefix, true, &mut dice);
        let read = read_rules(text.as_bytes());
        let Call::Prefix { positions, caseless, .. } = prefix else { unreachable!() };
        assert!(read.health <= Health::Program, "{text}");
        assert_eq!(read.rules[0], Rule::Host(Host::new(&host), protocol, decision), "{text}");
        assert_eq!((read.rules.len(), read.executables.len()), (1 + positions[0].len(), 1), "{text}");
        for (rule, program) in read.rules[1..].iter().zip(&positions[0]) {
            let Rule::Prefix(prefix, decided) = rule else { panic!("{text}") };
            assert_eq!((&prefix.positions[0][0], &prefix.positions[1..]), (program, &positions[1..]), "{text}");
            assert_eq!((prefix.caseless, *decided), (caseless, decision), "{text}");
        }
        sound += usize::from(read.health == Health::Sound);
    }
    assert!(sound > 2900, "the checker was sure of only {sound} files");
}

#[test]
fn the_checker_knows_each_mistake_for_one_and_each_aside_for_none() {
    let unknown = MISTAKES.iter().filter(|text| read_rules(text.as_bytes()).health != Health::Unparsable);
    assert_eq!(unknown.copied().collect::<Vec<_>>(), [""; 0]);
    let unsure = ASIDES.iter().filter(|text| read_rules(text.as_bytes()).health != Health::Sound);
    assert_eq!(unsure.copied().collect::<Vec<_>>(), [""; 0]);
}
