//! The manual's examples: what it quotes is printed, and its scenarios pass.

mod common;

use std::fs;

use common::{permitsim, run};
use permitsim::Invariant;

const README: &str = include_str!("../../README.md");
const SCENARIOS: &str = include_str!("../../docs/scenarios.md");
const TURMOIL: &str = include_str!("../../docs/turmoil.md");
const INVARIANTS: &str = include_str!("../../docs/invariants.md");

/// The contents of the page's code blocks in that language.
fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

#[test]
fn quoted_timelines_are_printed() {
    let mut checked = 0;
    for block in blocks(README, "console").chain(blocks(SCENARIOS, "console")) {
        let (command, quoted) = block.split_once('\n').unwrap();
        let Some((_, arguments)) = command.split_once(" replay ") else { continue };
        let ran = run(permitsim("/").arg("replay").args(arguments.split(' ')));
        // Only `...` may stand for text that is left out.
        let pattern = wildmatch::WildMatchPattern::<'…', '\0'>::new(&quoted.replace("...", "…"));
        assert!(ran.code == 0 && pattern.matches(&ran.out), "{block}\nis not what is printed:\n{}{}", ran.out, ran.err);
        checked += 1;
    }
    assert!(checked >= 3);
}

#[test]
fn the_example_scenarios_pass() {
    let dir = tempfile::tempdir().unwrap();
    for (number, example) in blocks(SCENARIOS, "toml").chain(blocks(TURMOIL, "toml")).enumerate() {
        fs::write(dir.path().join(format!("example_{number}.toml")), example).unwrap();
    }
    let ran = run(permitsim(&dir).args(["replay", ".", "--seeds", "50"]));
    assert_eq!(ran.code, 0, "{}{}", ran.out, ran.err);
}

#[test]
fn every_invariant_has_its_row() {
    let (claims, _) = INVARIANTS.split_once("## Edges").unwrap();
    let rows: Vec<_> = claims.lines().filter_map(|line| Some(line.strip_prefix("| `")?.split_once('`')?.0)).collect();
    assert_eq!(rows, Invariant::ALL.iter().map(Invariant::to_string).collect::<Vec<_>>());
    assert!(README.contains(&format!("checks {} invariants", rows.len())));
}
