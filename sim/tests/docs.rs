//! The manual's examples: what it quotes is printed, and its scenarios pass.

mod common;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use common::{permitsim, run};
use permitsim::Invariant;

const README: &str = include_str!("../../README.md");
const SCENARIOS: &str = include_str!("../../docs/scenarios.md");
const TURMOIL: &str = include_str!("../../docs/turmoil.md");
const INVARIANTS: &str = include_str!("../../docs/invariants.md");
const GREEN: &str = include_str!("../../docs/green.md");

/// The contents of the page's code blocks in that language.
fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

#[test]
fn quoted_timelines_are_printed() {
    let mut checked = 0;
    let sessions = blocks(README, "console").chain(blocks(SCENARIOS, "console"));
    for block in sessions.flat_map(|session| session.split("$ ").skip(1)) {
        let (command, quoted) = block.split_once('\n').unwrap();
        let Some((_, arguments)) = command.split_once(" replay ") else { continue };
        // tutorial.rs runs what needs a real Codex.
        if arguments.contains("--target") {
            continue;
        }
        let ran = run(permitsim("/").arg("replay").args(arguments.split(' ')));
        // Only `...` may stand for text that is left out.
        let pattern = wildmatch::WildMatchPattern::<'…', '\0'>::new(&quoted.replace("...", "…"));
        assert!(ran.code == 0 && pattern.matches(&ran.out), "{block}\nis not what is printed:\n{}{}", ran.out, ran.err);
        checked += 1;
    }
    assert!(checked >= 3);
}

/// In order and in one folder, as a reader would. `npm` does nothing, and Codex's home has a recorded session.
#[test]
fn the_commands_of_the_readme_work() {
    let dir = tempfile::tempdir().unwrap();
    let rollout = include_str!("recorded/homes/terminal/rollout-1.jsonl");
    let rules = r#"prefix_rule(["mytool", "wipe"], "forbidden")"#;
    let files =
        [("npm", "#!/bin/sh\n"), (".codex/sessions/rollout-1.jsonl", rollout), (".codex/rules/default.rules", rules)];
    for (name, text) in files {
        fs::create_dir_all(dir.path().join(name).parent().unwrap()).unwrap();
        fs::write(dir.path().join(name), text).unwrap();
        fs::set_permissions(dir.path().join(name), Permissions::from_mode(0o755)).unwrap();
    }
    let binaries = Path::new(env!("CARGO_BIN_EXE_permitsim")).parent().unwrap();
    let path = format!("{}:{}:{}", dir.path().display(), binaries.display(), std::env::var("PATH").unwrap());

    let lines = blocks(README, "sh").flat_map(str::lines).filter(|line| !line.is_empty() && !line.starts_with('#'));
    for line in lines.filter(|line| *line != "cargo test") {
        // This build is not optimized, and would use all of the audit's time.
        let line = line.replace("cargo run --release -- audit", "permitsim audit --time 2s");
        let mut shell = Command::new("sh");
        shell.args(["-c", &line]).current_dir(&dir).env_clear().env("PATH", &path).env("HOME", dir.path());
        let ran = run(&mut shell);
        assert_eq!(ran.code, 0, "{line}\n{}{}", ran.out, ran.err);
    }
    for made in ["permitsim-audit/index.html", "story.html", "permitsim.bash"] {
        assert!(dir.path().join(made).is_file(), "{made}");
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let pages =
        fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path()).chain([root.join("README.md")]);
    let anchor = |heading: &str| {
        heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-").replace(['`', '.', ',', ':', '\''], "")
    };
    let mut checked = 0;
    for page in pages.filter(|page| page.extension().is_some_and(|end| end == "md")) {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.starts_with("http")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = |text: String| text.lines().any(|line| line.starts_with('#') && anchor(line) == heading);
            let is_there =
                if heading.is_empty() { target.exists() } else { fs::read_to_string(target).is_ok_and(has_heading) };
            assert!(is_there, "{} links to {link}", page.display());
            checked += 1;
        }
    }
    assert!(checked > 100);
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
fn the_readme_gives_the_audits_figures_for_blind_bugs() {
    let dir = tempfile::tempdir().unwrap();
    run(permitsim(&dir).args(["explore", "--seeds", "1", "--out", "."]));
    let round = run(permitsim(&dir).args(["audit", "--json", "result.json"])).json()["blind_round"].clone();
    let [bugs, search, audit] = ["bugs", "caught_by_search", "caught_by_audit"].map(|key| round[key].as_u64().unwrap());
    assert!(README.contains(&format!("{search} of {bugs} by the generated search, and {audit} by the default audit")));
}

#[test]
fn every_invariant_has_its_section() {
    let names: Vec<_> = INVARIANTS.lines().filter_map(|line| line.strip_prefix("### `")?.strip_suffix('`')).collect();
    assert_eq!(names, Invariant::ALL.iter().map(Invariant::to_string).collect::<Vec<_>>());
    assert!(README.contains(&format!("checks {} invariants", names.len())));
}

#[test]
fn the_manual_says_which_invariants_take_the_engines_word() {
    for invariant in Invariant::ALL {
        let name = format!("`{invariant}`");
        let rows = GREEN.lines().filter(|line| line.starts_with("| `") && line.contains(&name));
        let takes_its_word: Vec<_> = rows.map(|row| row.split('|').nth(3).unwrap().trim() != "Nothing").collect();
        assert_eq!(takes_its_word, [invariant.engine_account().is_some()], "{name}");
    }
}
