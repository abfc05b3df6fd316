//! `permitsim audit`, and the pictures that it shares with `replay --html`.

#[path = "../common/mod.rs"]
mod common;
mod counts;
mod histories;
mod merging;
mod other_builds;
mod page;
mod stored;
mod verdict;
mod violating_runs;

use std::collections::BTreeSet;
use std::fs;

use common::{Ran, permitsim, run};
use serde_json::Value;
use tempfile::TempDir;

/// A folder with results in it.
struct Folder(TempDir);

struct Report {
    ran: Ran,
    json: Value,
    page: String,
    junit: String,
}

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn run(&self, line: &str) -> Ran {
        run(permitsim(&self.0).args(line.split_whitespace()))
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    /// Keeps what a command prints with `--json`.
    fn keep(&self, name: &str, line: &str) -> Value {
        let ran = self.run(&format!("{line} --json"));
        self.write(name, &ran.out);
        ran.json()
    }

    /// A real result whose counts are raised until they clear every floor.
    fn ample_search(&self) -> Value {
        let mut result = self.keep("ample.json", "explore --seeds 1");
        result["invariants"].as_array_mut().unwrap().iter_mut().for_each(|row| row["exercised"] = 1_000_000.into());
        self.write("ample.json", result.to_string());
        result
    }

    #[track_caller]
    fn audit_of(&self, result: &Value, arguments: &str) -> Report {
        self.write("edited.json", result.to_string());
        self.audit(&format!("edited.json {arguments}"))
    }

    #[track_caller]
    fn audit(&self, arguments: &str) -> Report {
        let ran = self.run(&format!("audit --out report {arguments}"));
        assert!(ran.code < 2, "{ran:?}");
        let [json, page, junit] =
            ["audit.json", "index.html", "junit.xml"].map(|name| self.read(&format!("report/{name}")));
        let report = Report { ran, json: serde_json::from_str(&json).unwrap(), page, junit };
        report.assert_all_agree();
        report
    }
}

impl Report {
    fn claims(&self) -> &[Value] {
        self.json["invariants"].as_array().unwrap()
    }

    fn claim(&self, name: &str) -> &Value {
        self.claims().iter().find(|claim| claim["name"] == name).unwrap()
    }

    fn exercised(&self) -> Vec<u64> {
        self.claims().iter().map(|claim| claim["exercised"].as_u64().unwrap()).collect()
    }

    /// The claim's row in the terminal's first table.
    fn row(&self, name: &str) -> String {
        let line = self.ran.out.lines().find(|line| line.starts_with(name)).unwrap();
        line.split_whitespace().skip(1).collect::<Vec<_>>().join(" ")
    }

    /// The markup of the page, up to its first fold.
    fn unfolded(&self) -> &str {
        self.page.split_once("<main>").unwrap().1.split_once("<details").unwrap().0
    }

    /// The terminal's last word, with the exit status.
    fn headline(&self) -> (&str, i32) {
        (self.ran.out.lines().rev().nth(1).unwrap().split_once(':').unwrap().0, self.ran.code)
    }

    #[track_caller]
    fn assert_says(&self, text: &str) {
        for (place, whole) in [("terminal", &self.ran.out), ("page", &self.page), ("JUnit", &self.junit)] {
            assert!(whole.replace("&#39;", "'").contains(text), "the {place} lacks `{text}`:\n{}", self.ran.out);
        }
    }

    /// The exit status and the three files give one verdict.
    #[track_caller]
    fn assert_all_agree(&self) {
        let junit = roxmltree::Document::parse(&self.junit).unwrap();
        let marked =
            |tag| junit.descendants().filter(move |node| node.has_tag_name(tag)).map(|node| node.parent().unwrap());
        let failures: BTreeSet<_> = marked("failure").map(|case| case.attribute("name").unwrap()).collect();
        let fails = |claim: &&Value| claim["status"] == "violated" || claim["status"] == "not-exercised";
        assert!(self.claims().iter().filter(fails).all(|claim| failures.contains(claim["name"].as_str().unwrap())));
        if self.json["engines"].as_array().unwrap().len() == 1 {
            assert!(failures.iter().all(|name| self.claim(name)["status"] != "held"));
        }
        assert_eq!(marked("error").count(), self.json["problems"].as_array().unwrap().len());
        let suite = junit.descendants().find(|node| node.has_tag_name("testsuite")).unwrap();
        for (total, tag) in
            [("tests", "testcase"), ("failures", "failure"), ("errors", "error"), ("skipped", "skipped")]
        {
            assert_eq!(suite.attribute(total).unwrap(), marked(tag).count().to_string());
        }
        let ok = failures.is_empty() && marked("error").count() == 0;
        assert_eq!((self.ran.code == 0, self.json["ok"] == true, !self.page.contains("<p>Failed.")), (ok, ok, ok));
        assert_eq!(self.page.contains("<p>Passed."), ok && self.json["complete"] == true);
        let reasons = self.json["why_incomplete"].as_array().unwrap().len();
        assert_eq!(self.unfolded().matches(">Incomplete</span>").count(), reasons);
    }
}

#[test]
fn with_no_files_it_runs_the_checks_and_says_what_it_did_not_run() {
    let report = Folder::new().audit("--time 4s");
    assert_eq!((report.ran.code, report.claims().len()), (0, permitsim::Invariant::ALL.len()), "{}", report.ran.out);
    assert_eq!(report.json["not_run"], serde_json::json!(["loom", "fuzz", "planted bugs"]));
    let claim = report.claim("allow-has-consent");
    let counted =
        ["scenarios", "search", "turmoil", "exhaustive"].map(|layer| claim["layers"][layer].as_u64().unwrap());
    assert!(!counted.contains(&0) && claim["exercised"] == counted.iter().sum::<u64>(), "{claim}");
    assert!(
        claim["layers"]["loom"].is_null()
            && report.page.contains("Not run: the tests of threads, the fuzzers, the planted bugs.")
    );
    let proof = report.json["proofs"].as_array().unwrap().iter().find(|proof| proof["name"] == "net_allow_unwritable");
    assert_eq!(proof.unwrap()["invariants"][0], "no-allow-after-failed-commit");
}

#[test]
fn a_violation_comes_with_its_scenario_and_a_command_that_finds_it_again() {
    let folder = Folder::new();
    folder.keep("found.json", "explore --seeds 40 --set commit=live-first");
    let report = folder.audit("found.json");
    let claim = report.claim("no-allow-after-failed-commit");
    assert_eq!((report.ran.code, &claim["status"]), (1, &"violated".into()));
    let [text, command] = ["text", "command"].map(|field| claim["violations"][0][field].as_str().unwrap());
    folder.write("story.toml", text);
    for line in ["replay story.toml", command.strip_prefix("permitsim ").unwrap()] {
        assert_eq!(
            folder
                .run(&format!("{line} --json"))
                .out
                .matches("\"invariant\": \"no-allow-after-failed-commit\"")
                .count(),
            1
        );
    }
    assert!(report.page.contains("class=\"dot marked\""));
}

#[test]
fn a_claim_whose_premise_never_held_is_not_green() {
    let folder = Folder::new();
    folder.keep("one.json", "explore --seeds 1");
    let report = folder.audit("one.json --json");
    assert_eq!((report.ran.code, report.ran.json()), (1, report.json.clone()));
    assert!(report.claims().iter().all(|claim| (claim["status"] == "not-exercised") == (claim["exercised"] == 0)));
}

#[test]
fn a_corrupt_or_foreign_file_is_named_and_nothing_is_written() {
    let folder = Folder::new();
    let good = folder.keep("good.json", "explore --seeds 12 --set commit=live-first");
    let text = good.to_string();
    let with = |pointer: &str, value: Value| {
        let mut result = good.clone();
        *result.pointer_mut(pointer).unwrap() = value;
        result.to_string().into_bytes()
    };
    let utf16: Vec<_> = [0xfeff].into_iter().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    for (content, why) in [
        (Vec::new(), "not a result file"),
        (b"[1]".to_vec(), "not a result file"),
        (br#"{"name": "package", "format": 1}"#.to_vec(), "not a result file"),
        (text.as_bytes()[..text.len() / 2].to_vec(), "cut short"),
        (format!("{text}{text}").into_bytes(), "damaged"),
        (format!("{{\"searches\": {}", "[".repeat(100_000)).into_bytes(), "damaged"),
        (utf16, "UTF-8"),
        (folder.run("audit good.json --out earlier --json").out.into_bytes(), "an audit's own report"),
        (with("/format", 2.into()), "format 2"),
        (with("/runs", 13.into()), "13 runs for 12 seeds"),
        (with("/seeds/0/first", 99.into()), "not in order"),
        (with("/invariants/0/name", "made-up".into()), "made-up"),
        (with("/invariants/0/name", "matches-model".into()), "an invariant twice"),
        (with("/invariants/0/exercised", (-1).into()), "damaged"),
        (with("/shard", serde_json::json!({"number": 0, "of": 2})), "no such shard"),
        (with("/violations/0/picture/events/0/lanes/0", 99.into()), "no lane"),
    ] {
        folder.write("bad.json", content);
        let ran = folder.run("audit --out report good.json bad.json");
        assert!(ran.code == 2 && ran.err.starts_with("error: bad.json: ") && ran.err.contains(why), "{why}: {ran:?}");
    }
    assert!(folder.run("audit --out report absent.json").err.starts_with("error: absent.json: cannot read it"));
    assert!(!folder.0.path().join("report").exists());

    folder.write("windows.json", format!("\u{feff}\r\n{good:#}\n\n").replace('\n', "\r\n"));
    assert_eq!(folder.audit("windows.json").exercised(), folder.audit("good.json").exercised());
}

#[test]
fn html_never_overwrites_a_scenario() {
    let folder = Folder::new();
    folder.write("story.toml", "mine");
    assert_eq!((folder.run("replay --html story.toml").code, folder.read("story.toml")), (2, "mine".to_owned()));
}
