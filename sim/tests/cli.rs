//! What every subcommand shares: help, completions, colour and closed pipes.

mod common;

use std::process::Stdio;

use common::{permitsim, run};

/// The subcommands that a help text lists.
fn listed(help: &str) -> Vec<&str> {
    let list = help.split_once("Commands:\n").map_or("", |(_, rest)| rest).lines().take_while(|line| !line.is_empty());
    list.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help").collect()
}

#[test]
fn every_command_has_examples_whose_flags_it_takes() {
    let (mut waiting, mut seen) = (vec![Vec::new()], 0);
    while let Some(words) = waiting.pop() {
        let help = run(permitsim("/").args(&words).arg("--help")).out;
        let (usage, examples) = help.split_once("\nExamples").unwrap_or_else(|| panic!("{words:?} has no examples"));
        assert!(examples.contains(format!("permitsim {}", words.join(" ")).trim()), "{help}");
        let own_words = examples.lines().flat_map(|line| line.split(' ').take_while(|word| *word != "--"));
        for flag in own_words.filter(|word| word.starts_with("--") && listed(&help).is_empty()) {
            assert!(usage.contains(flag.trim_end_matches(['`', ':', '.', ','])), "{words:?} does not take {flag}");
        }
        waiting.extend(listed(&help).into_iter().map(|name| [words.clone(), vec![name.to_owned()]].concat()));
        seen += 1;
    }
    assert!(seen >= 15, "{seen}");
    assert_eq!(run(permitsim("/").arg("--version")).out, format!("permitsim {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn bash_completes_subcommands_and_their_flags() {
    let script = run(permitsim("/").args(["completions", "bash"])).out;
    let complete = |words: &str, at: usize| {
        let ask = format!(r#"COMP_WORDS=({words}); COMP_CWORD={at}; _permitsim permitsim "${{COMP_WORDS[{at}]}}" x"#);
        let mut file = tempfile::NamedTempFile::new().unwrap();
        std::io::Write::write_all(&mut file, format!("{script}\n{ask}; echo \"${{COMPREPLY[@]}}\"").as_bytes())
            .unwrap();
        run(std::process::Command::new("bash").arg(file.path())).out
    };
    assert_eq!(complete("permitsim e", 1), "explore explain\n");
    assert_eq!(complete("permitsim replay --ht", 2), "--html\n");
}

#[test]
fn no_color_wins_over_forced_colour() {
    let replay = |no_color| {
        let mut command = permitsim("/");
        command.args(["replay", "builtin:net_allow_unwritable"]).env("CLICOLOR_FORCE", "1").env("NO_COLOR", no_color);
        run(&mut command).out.contains('\x1b')
    };
    assert_eq!((replay(""), replay("1")), (true, false));
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("a.rules"), "prefix_rule(pattern=[\"ls\"], decision=\"allow\")\n").unwrap();
    for line in [
        "replay builtin:net_allow_unwritable",
        "replay builtin:net_allow_unwritable --json",
        "explore --seeds 1 --out .",
        "audit result.json",
        "audit result.json --json",
        "check -r a.rules ls",
        "explain -r a.rules -- ls",
        "rules list -r a.rules",
        "completions zsh",
        "--help",
    ] {
        let (_, closed) = std::io::pipe().map(|(reader, writer)| (drop(reader), writer)).unwrap();
        let ran = run(permitsim(&dir).args(line.split(' ')).stdout(closed).stderr(Stdio::piped()));
        assert!(ran.err.is_empty() && ran.code <= 2, "{line}: {ran:?}");
    }
}

#[test]
#[should_panic(expected = "MISMATCH at line 2")]
fn a_users_own_test_fails_with_the_timeline() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("wrong.toml"), "format = 1\nsteps = [{ expect = { prompts = 1 } }]").unwrap();
    permitsim::assert_passes(&dir);
}
