//! `permitsim import`, and `replay` on what it writes.

#[path = "../common/mod.rs"]
mod common;
mod files;
mod homes;
mod judged;
mod protocol;
mod recorded;
mod schema;
mod server;
mod tools;
mod what_if;

use std::fs;
use std::path::Path;

use common::{Ran, permitsim, run};
use serde_json::Value;
use tempfile::TempDir;

/// A recording, as the files that hold it.
#[derive(Clone, Default)]
struct Recording {
    transcripts: Vec<String>,
    rules: Option<String>,
}

/// A scenario that `import` wrote.
struct Story {
    dir: TempDir,
    import: Ran,
}

impl Recording {
    /// One that was made with Codex CLI 0.177.3, less the messages and fields that say nothing of approvals.
    fn named(name: &str) -> Self {
        let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recorded/transcripts").join(name);
        let read = |file: String| fs::read_to_string(dir.join(file)).ok();
        let transcripts = (1..).map_while(|number| read(format!("transcript-{number}.jsonl"))).collect();
        Self { transcripts, rules: Some(read("start.rules".to_owned()).unwrap_or_default()) }
    }

    fn rules(self, rules: &str) -> Self {
        Self { rules: Some(rules.to_owned()), ..self }
    }

    /// Replaces the first `from` in the first transcript.
    #[track_caller]
    fn replace(mut self, from: &str, to: &str) -> Self {
        assert!(self.transcripts[0].contains(from), "no {from}");
        self.transcripts[0] = self.transcripts[0].replacen(from, to, 1);
        self
    }

    /// The number of the first line that holds `text`.
    #[track_caller]
    fn line_with(&self, text: &str) -> usize {
        1 + self.transcripts[0].lines().position(|line| line.contains(text)).unwrap()
    }

    #[track_caller]
    fn import(&self) -> Story {
        let story = self.try_import();
        assert_eq!(story.import.code, 0, "{}", story.import.err);
        story
    }

    fn try_import(&self) -> Story {
        let dir = TempDir::new().unwrap();
        let mut command = permitsim(&dir);
        command.args(["import", "--out", "story.toml"]);
        for (index, text) in self.transcripts.iter().enumerate() {
            let name = format!("t{}.jsonl", index + 1);
            fs::write(dir.path().join(&name), text).unwrap();
            command.arg(name);
        }
        if let Some(rules) = &self.rules {
            fs::write(dir.path().join("given.rules"), rules).unwrap();
            command.args(["-r", "given.rules"]);
        }
        Story { import: run(&mut command), dir }
    }
}

impl Story {
    fn text(&self) -> String {
        fs::read_to_string(self.dir.path().join("story.toml")).unwrap()
    }

    /// The lines of the steps of one kind.
    fn steps(&self, kind: &str) -> Vec<String> {
        self.text().lines().filter(|line| line.starts_with(&format!("  {{ {kind} ="))).map(String::from).collect()
    }

    fn replay(&self, flags: &[&str]) -> Ran {
        run(permitsim(&self.dir).args(["replay", "story.toml"]).args(flags))
    }

    fn outcome(&self) -> Value {
        self.replay(&["--json"]).json()["scenarios"][0].take()
    }

    /// Replay must agree with the recording throughout. Returns each violation as `INVARIANT EVIDENCE`.
    #[track_caller]
    fn agrees(&self, prompts: u64) -> Vec<String> {
        let (replay, outcome) = (self.replay(&[]), self.outcome());
        assert!(
            outcome["first_divergence"].is_null() && outcome["failure"].is_null(),
            "{}\n{}",
            self.text(),
            replay.out
        );
        assert_eq!(outcome["prompts"], prompts);
        let describe = |found: &Value| format!("{} {}", found["invariant"], found["evidence"]).replace('"', "");
        let violations: Vec<_> = outcome["violations"].as_array().unwrap().iter().map(describe).collect();
        assert_eq!(replay.code, i32::from(!violations.is_empty()));
        violations
    }

    #[track_caller]
    fn holds(&self, prompts: u64) {
        assert_eq!(self.agrees(prompts), [""; 0]);
    }

    /// Replay must fail, and say in both forms that it first diverges with this message, at this transcript line.
    #[track_caller]
    fn diverges(&self, message: &str, line: usize) {
        let (replay, first) = (self.replay(&[]), self.outcome()["first_divergence"].take());
        assert_eq!(replay.code, 1, "{}", replay.out);
        let place = format!("t1.jsonl:{line}");
        assert!(first["message"].as_str().unwrap().contains(message), "{first}");
        assert!(first["seen"].as_array().unwrap().contains(&place.as_str().into()), "{first}");
        let told = replay.out.lines().find(|line| line.starts_with("first divergence")).unwrap();
        assert!(told.contains(message) && told.contains(&place), "{told}");
        assert!(replay.out.contains(&format!("\nlikely cause: {}\n", self.likely_cause())), "{}", replay.out);
    }

    #[track_caller]
    fn likely_cause(&self) -> String {
        self.outcome()["likely_cause"].as_str().unwrap().to_owned()
    }
}
