//! The comparison against brute force: the engine's own decision on every command and URL of a small world.

use std::collections::BTreeSet;
use std::path::Path;

use permitsim_engine::network::{DomainLists, Host, Listing, NetworkConfig, Protocol, Refusal};
use permitsim_engine::rules::{Directories, Policy, RuleFile};
use permitsim_engine::semantics::Semantics;
use rand_core::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::{Difference, Ruling, Side, Subject, Witness, between};
use crate::policy::setup::Rules;

const SEEDS: u64 = 400;
const PROGRAMS: [&str; 8] = ["git", "git", "git", "GIT", "ls", "/bin/git", "/BIN/git", "./git"];
/// These are in no rule.
const OTHER_PROGRAMS: [&str; 9] =
    ["Git", "/opt/git", "/opt/GIT", "/x/git", "/x/Git", "/bin/GIT", "/Bin/Git", "/bin/./git", "/work/git"];
const WORDS: [&str; 5] = ["a", "A", "b", "ss", "1"];
const OTHER_WORDS: [&str; 3] = ["B", "ß", "z"];
const HOSTS: [&str; 3] = ["a.example", "b.example", "{a}.example"];
const PROTOCOLS: [Protocol; 3] = [Protocol::Http, Protocol::Https, Protocol::Socks5Tcp];

struct Dice(Xoshiro256PlusPlus);

impl Dice {
    fn below(&mut self, count: usize) -> usize {
        self.0.next_u32() as usize % count
    }

    fn some<'a>(&mut self, words: &[&'a str]) -> Vec<&'a str> {
        (0..[1, 1, 2, 3][self.below(4)]).map(|_| words[self.below(words.len())]).collect()
    }

    fn line(&mut self) -> String {
        match self.below(10) {
            0 => {
                let name = self.some(&["git", "git", "GIT"])[0];
                let paths = self.some(&["/bin", "/opt", "/work"]).into_iter().map(|dir| format!("{dir}/{name}"));
                format!("host_executable({name:?}, {:?})", paths.skip(self.below(2)).collect::<Vec<_>>())
            }
            1 | 2 => {
                let (host, protocol) = (HOSTS[self.below(9) / 4], PROTOCOLS[self.below(2)].in_rule());
                format!(
                    "network_rule({host:?}, {protocol:?}, {:?})",
                    self.some(&["allow", "allow", "deny", "prompt"])[0]
                )
            }
            _ => {
                let mut pattern = vec![self.some(&PROGRAMS)];
                pattern.extend((0..self.below(3)).map(|_| self.some(&WORDS)));
                let (decision, caseless) =
                    (self.some(&["allow", "prompt", "forbidden"])[0], ["True", "False"][self.below(4).min(1)]);
                format!("prefix_rule({pattern:?}, {decision:?}, canonical_matching={caseless})")
            }
        }
    }
}

fn rules(lines: &[String]) -> Rules {
    let files = vec![RuleFile::parse_literal(Path::new("a.rules"), &lines.join("\n")).unwrap()];
    Rules { policy: Policy::new(files.clone()).unwrap(), files, warnings: Vec::new() }
}

fn here() -> Directories<'static> {
    Directories { working: Path::new("/work"), home: None }
}

fn compare(old: &[String], new: &[String]) -> Vec<Difference> {
    let (rules, semantics) = ([rules(old), rules(new)], Semantics::STRICT);
    between(rules.each_ref().map(|rules| Side { rules, semantics }), &NetworkConfig::default(), here()).unwrap()
}

/// The decision, and the line of each rule that gives it.
fn of_command(side: Side<'_>, argv: &[&str]) -> (Ruling, Vec<u32>) {
    let matches = side.rules.policy.matches(argv, side.semantics.restrictions, here());
    let strictest = matches.iter().map(|found| found.decision()).max();
    let deciding = matches.iter().filter(|found| Some(found.decision()) == strictest);
    (strictest.into(), deciding.map(|found| found.rule().source().unwrap().line()).collect())
}

fn check_commands(sides: [Side<'_>; 2], found: &[Difference], story: &str) {
    let mut shown = Vec::new();
    for difference in found {
        for witness in difference.witnesses() {
            let Witness::Argv(argv) = witness else { continue };
            let decided = sides.map(|side| of_command(side, &argv));
            assert_eq!(decided.each_ref().map(|it| it.0), difference.rulings, "{argv:?} in {story}");
            for ((_, deciding), cited) in decided.iter().zip(&difference.lines) {
                assert!(deciding.is_empty() || deciding.contains(&cited[0].line.unwrap()), "{argv:?} in {story}");
            }
            shown.push(decided);
        }
    }
    let words = || WORDS.into_iter().chain(OTHER_WORDS);
    for program in BTreeSet::from_iter(PROGRAMS.into_iter().chain(OTHER_PROGRAMS)) {
        let longer = words().flat_map(|first| words().map(move |second| vec![program, first, second]));
        for argv in longer.chain(words().map(|first| vec![program, first])).chain([vec![program]]) {
            let decided = sides.map(|side| of_command(side, &argv));
            // A further word that changes neither decision needs no witness of its own.
            if sides.map(|side| of_command(side, &argv[..argv.len() - 1]).0) == decided.each_ref().map(|it| it.0) {
                continue;
            }
            // Some witness has the same two decisions, and on each side a line in common with this command.
            let is_like = |witness: &[(Ruling, Vec<u32>); 2]| {
                witness
                    .iter()
                    .zip(&decided)
                    .all(|(a, b)| a.0 == b.0 && (a.1.is_empty() || a.1.iter().any(|it| b.1.contains(it))))
            };
            // Under `strict` no allow covers a relative path, so it gets the witness of its name, which moves the same way.
            let is_stood_for =
                program == "./git" && sides[0].semantics == Semantics::STRICT && !story.contains(program);
            let moves_alike =
                |witness: &[(Ruling, Vec<u32>); 2]| witness[0].0.cmp(&witness[1].0) == decided[0].0.cmp(&decided[1].0);
            let is_shown = match is_stood_for {
                true => sides[1].semantics == Semantics::CODEX || shown.iter().any(moves_alike),
                false => shown.iter().any(is_like),
            };
            assert!(decided[0].0 == decided[1].0 || is_shown, "{argv:?} is missed in {story}\n{found:?}");
        }
    }
}

fn check_hosts(sides: [Side<'_>; 2], found: &[Difference], story: &str) {
    let lists = sides.map(|side| DomainLists::new(&NetworkConfig::default(), &side.rules.policy, side.semantics));
    for (host, protocol) in HOSTS.map(Host::new).iter().flat_map(|host| PROTOCOLS.map(|it| (host, it))) {
        let rulings = lists.each_ref().map(|lists| match lists.listing(host, protocol, None) {
            Listing::Allowed => Ruling::Allow,
            Listing::Unlisted => Ruling::None,
            Listing::Refused(why) => Some(Ruling::Forbidden).filter(|_| why == Refusal::DenyList).unwrap(),
        });
        let about_it = |it: &&Difference| matches!(&it.subject, Subject::Host(named, on) if named == host && on.contains(&protocol));
        let reported: Vec<_> = found.iter().filter(about_it).map(|it| it.rulings).collect();
        assert_eq!(reported, Vec::from_iter((rulings[0] != rulings[1]).then_some(rulings)), "{host} in {story}");
    }
}

#[test]
fn every_difference_is_real_and_none_is_missed() {
    let mut with_differences = 0;
    for seed in 0..SEEDS {
        let mut dice = Dice(Xoshiro256PlusPlus::seed_from_u64(seed));
        let old: Vec<_> = (0..dice.below(8)).map(|_| dice.line()).collect();
        let mut new = old.clone();
        for _ in 0..=dice.below(2) {
            let place = dice.below(new.len() + 1);
            let (removed, added) = (dice.below(2).min(new.len() - place), dice.below(2));
            new.splice(place..place + removed, (0..added).map(|_| dice.line()));
        }
        let (rules, [strict, codex]) = ([rules(&old), rules(&new)], [Semantics::STRICT, Semantics::CODEX]);
        let semantics = [[strict, strict], [codex, codex], [codex, codex], [strict, codex]][dice.below(4)];
        let sides = [0, 1].map(|side| Side { rules: &rules[side], semantics: semantics[side] });
        let found = between(sides, &NetworkConfig::default(), here()).unwrap();
        let story = format!(
            "seed {seed}, {:?}\n{}\n--\n{}",
            semantics.map(|it| it.restrictions),
            old.join("\n"),
            new.join("\n")
        );
        check_commands(sides, &found, &story);
        check_hosts(sides, &found, &story);
        with_differences += u64::from(!found.is_empty());
    }
    assert!(with_differences > SEEDS / 2, "{with_differences}");
}

fn words(start: &str, count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{start}{number}")).collect()
}

#[test]
fn order_and_grouping_make_no_difference() {
    let whole = ["prefix_rule([['git', 'hg'], ['a', 'b'], ['x', 'y']], 'prompt')".to_owned()];
    let parts =
        ["'hg', ['b', 'a', 'a'], ['y', 'x']", "'git', 'b', ['x', 'y']", "'git', ['a', 'b'], 'y'", "'git', 'a', 'x'"];
    let parts =
        parts.map(|pattern| format!("prefix_rule(decision='prompt', pattern=[{pattern}], justification='why')"));
    assert!(compare(&whole, &parts).is_empty());
    assert_eq!(compare(&whole, &parts[..3])[0].witnesses().next().unwrap().to_string(), "git a x");
}

#[test]
fn alternatives_do_not_multiply() {
    let pattern: Vec<_> = (0..40).map(|place| words(&format!("w{place}-"), 50)).collect();
    let without_one = |place: usize| {
        let mut pattern = pattern.clone();
        pattern[place].remove(7);
        format!("prefix_rule({pattern:?}, 'forbidden')")
    };
    // Of 50^40 commands, the new rules together leave out one.
    let found =
        compare(&[format!("prefix_rule({pattern:?}, 'forbidden')")], &(0..40).map(without_one).collect::<Vec<_>>());
    let witnesses: Vec<_> = found.iter().flat_map(Difference::witnesses).map(|it| it.to_string()).collect();
    assert_eq!(witnesses, [pattern.iter().map(|words| &*words[7]).collect::<Vec<_>>().join(" ")]);
}

#[test]
fn a_hopeless_tangle_is_refused() {
    let mut dice = Dice(Xoshiro256PlusPlus::seed_from_u64(0));
    let mut line = |_| {
        let positions: Vec<_> = (0..60).map(|_| ["'a'", "'b'", "['a', 'b']"][dice.below(12).min(2)]).collect();
        format!("prefix_rule(['x', {}])", positions.join(", "))
    };
    let rules = [rules(&[]), rules(&(0..400).map(&mut line).collect::<Vec<_>>())];
    let sides = rules.each_ref().map(|rules| Side { rules, semantics: Semantics::STRICT });
    assert!(between(sides, &NetworkConfig::default(), here()).is_err());
}
