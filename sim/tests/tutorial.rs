//! The pages that a reader follows at a terminal. Each command goes to a shell, and must print what the page quotes.

mod common;

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use common::{is_at_hand, permitsim, run};
use tempfile::TempDir;
use wildmatch::WildMatchPattern;

const README: &str = include_str!("../../README.md");
const TUTORIAL: &str = include_str!("../../docs/tutorial.md");
const GREEN: &str = include_str!("../../docs/green.md");

/// A command of a `console` block, and the output that is quoted under it.
struct Example {
    command: String,
    quoted: String,
}

impl Example {
    fn is_live(&self) -> bool {
        self.command.contains("--target codex")
    }

    fn exit_status(&self) -> i32 {
        i32::from(self.quoted.contains("FAILED") || self.quoted.contains("VIOLATION of"))
    }
}

fn examples(page: &str) -> Vec<Example> {
    let sessions = page.split("```console").skip(1).map(|rest| rest.split_once("```").unwrap().0.replace("\\\n", ""));
    let mut examples: Vec<Example> = Vec::new();
    for line in sessions.collect::<String>().lines().filter(|line| !line.is_empty()) {
        match line.strip_prefix("$ ") {
            Some(command) => examples.push(Example { command: command.to_owned(), quoted: String::new() }),
            None => examples.last_mut().unwrap().quoted += &format!("{line}\n"),
        }
    }
    examples
}

/// An empty folder, with `permitsim` on the `PATH`.
struct Terminal {
    folder: TempDir,
    programs: TempDir,
}

impl Terminal {
    fn new() -> Self {
        let terminal = Self { folder: TempDir::new().unwrap(), programs: TempDir::new().unwrap() };
        terminal.install("permitsim", Path::new(env!("CARGO_BIN_EXE_permitsim")));
        terminal
    }

    /// With Codex 0.177.3 too, if `PERMITSIM_CODEX` names it. If it cannot run, the test says that it was skipped.
    fn with_codex() -> Option<Self> {
        let codex = env::var_os("PERMITSIM_CODEX");
        is_at_hand(codex.is_some(), "Codex 0.177.3, with its path in PERMITSIM_CODEX");
        let terminal = Self::new();
        terminal.install("codex", Path::new(&codex?));
        let trial = run(permitsim("/").args(["replay", "builtin:no_fault", "--target", "self"]));
        let is_lacking =
            trial.code == 2 && (trial.err.contains("a live run needs") || trial.err.contains("needs Linux"));
        is_at_hand(!is_lacking, "Linux, FUSE and user namespaces").then_some(terminal)
    }

    fn install(&self, name: &str, program: &Path) {
        std::os::unix::fs::symlink(program.canonicalize().unwrap(), self.programs.path().join(name)).unwrap();
    }

    /// Saves the block that follows the page's "as `NAME`:".
    fn save(&self, page: &str, name: &str) -> &Self {
        let block = page.split_once(&format!("`{name}`:")).unwrap().1.split("```").nth(1).unwrap();
        fs::write(self.folder.path().join(name), block.split_once('\n').unwrap().1).unwrap();
        self
    }

    /// Types the commands in order, and returns how many there were.
    fn follow(&self, examples: impl IntoIterator<Item = Example>) -> usize {
        let path = format!("{}:{}", self.programs.path().display(), env::var("PATH").unwrap());
        let mut typed = 0;
        for example in examples {
            let mut shell = Command::new("sh");
            shell.args(["-c", &example.command]).current_dir(&self.folder);
            let ran = run(shell.env_clear().env("PATH", &path).env("HOME", self.folder.path()));
            let printed: String =
                ran.out.lines().filter(|line| !line.is_empty()).flat_map(|line| [line, "\n"]).collect();
            // Only `...` may stand for text that is left out. On a line of its own it stands for any number of lines.
            let pattern = format!("\n{}", example.quoted).replace("\n...\n", "\n…").replace("...", "…");
            assert!(
                ran.code == example.exit_status()
                    && WildMatchPattern::<'…', '\0'>::new(&pattern).matches(&format!("\n{printed}")),
                "$ {}\n{}is not what is printed, with status {}:\n{}{}",
                example.command,
                example.quoted,
                ran.code,
                ran.out,
                ran.err
            );
            typed += 1;
        }
        typed
    }
}

#[test]
fn the_tutorial_works_without_its_step_on_codex() {
    let simulated = examples(TUTORIAL).into_iter().filter(|example| !example.is_live());
    assert_eq!(Terminal::new().save(TUTORIAL, "incident.toml").follow(simulated), 10);
}

#[test]
fn the_whole_tutorial_works_with_codex() {
    let Some(terminal) = Terminal::with_codex() else { return };
    assert_eq!(terminal.save(TUTORIAL, "incident.toml").follow(examples(TUTORIAL)), 11);
}

#[test]
fn codex_shows_the_finding_of_the_readme() {
    let Some(terminal) = Terminal::with_codex() else { return };
    assert_eq!(terminal.follow(examples(README).into_iter().filter(Example::is_live)), 1);
    assert!(terminal.folder.path().join("finding.html").is_file());
}

#[test]
fn the_traced_history_is_judged_as_the_page_says() {
    assert_eq!(Terminal::new().save(GREEN, "history.jsonl").follow(examples(GREEN)), 1);
}
