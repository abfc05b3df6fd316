//! `permitsim audit`, and the pictures that it shares with `replay --html`.

#[path = "../common/mod.rs"]
mod common;
mod counts;
mod merging;
mod page;
mod stored;

use std::fs;

use common::{Ran, permitsim, run};
use serde_json::Value;
use tempfile::TempDir;

/// A folder with results in it.
struct Desk(TempDir);

struct Report {
    ran: Ran,
    json: Value,
    page: String,
    junit: String,
}

impl Desk {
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

    /// The exit status and the three files give one verdict.
    #[track_caller]
    fn assert_all_agree(&self) {
        let junit = roxmltree::Document::parse(&self.junit).unwrap();
        let marked =
            |tag| junit.descendants().filter(move |node| node.has_tag_name(tag)).map(|node| node.parent().unwrap());
        let failures: Vec<_> = marked("failure").map(|case| case.attribute("name").unwrap()).collect();
        let not_held = self.claims().iter().filter(|claim| claim["status"] != "held");
        assert_eq!(failures, not_held.map(|claim| claim["name"].as_str().unwrap()).collect::<Vec<_>>());
        assert_eq!(marked("error").count(), self.json["problems"].as_array().unwrap().len());
        let ok = failures.is_empty() && marked("error").count() == 0;
        assert_eq!((self.ran.code == 0, self.json["ok"] == true, self.page.contains("<p>Passed.")), (ok, ok, ok));
    }
}

#[test]
fn with_no_files_it_runs_the_checks_and_says_what_it_did_not_run() {
    let report = Desk::new().audit("--time 4s");
    assert_eq!((report.ran.code, report.claims().len()), (0, permitsim::Invariant::ALL.len()), "{}", report.ran.out);
    assert_eq!(report.json["not_run"], serde_json::json!(["loom", "fuzz", "planted bugs"]));
    let claim = report.claim("allow-has-consent");
    let counted =
        ["scenarios", "search", "turmoil", "exhaustive"].map(|layer| claim["layers"][layer].as_u64().unwrap());
    assert!(!counted.contains(&0) && claim["exercised"] == counted.iter().sum::<u64>(), "{claim}");
    assert!(claim["layers"]["loom"].is_null() && report.page.contains("Not run: loom, fuzz, planted bugs."));
    let proof = report.json["proofs"].as_array().unwrap().iter().find(|proof| proof["name"] == "net_allow_unwritable");
    assert_eq!(proof.unwrap()["invariants"][0], "no-allow-after-failed-commit");
}

#[test]
fn a_violation_comes_with_its_scenario_and_a_command_that_finds_it_again() {
    let desk = Desk::new();
    desk.keep("found.json", "explore --seeds 40 --set commit=live-first");
    let report = desk.audit("found.json");
    let claim = report.claim("no-allow-after-failed-commit");
    assert_eq!((report.ran.code, &claim["status"]), (1, &"violated".into()));
    let [text, command] = ["text", "command"].map(|field| claim["violations"][0][field].as_str().unwrap());
    desk.write("story.toml", text);
    for line in ["replay story.toml", command.strip_prefix("permitsim ").unwrap()] {
        assert_eq!(
            desk.run(&format!("{line} --json")).out.matches("\"invariant\": \"no-allow-after-failed-commit\"").count(),
            1
        );
    }
    assert!(report.page.contains("class=\"dot marked\""));
}

#[test]
fn a_claim_whose_premise_never_held_is_not_green() {
    let desk = Desk::new();
    desk.keep("one.json", "explore --seeds 1");
    let report = desk.audit("one.json --json");
    assert_eq!((report.ran.code, report.ran.json()), (1, report.json.clone()));
    assert!(report.claims().iter().all(|claim| (claim["status"] == "not-exercised") == (claim["exercised"] == 0)));
}

#[test]
fn a_corrupt_or_foreign_file_is_named_and_nothing_is_written() {
    let desk = Desk::new();
    let good = desk.keep("good.json", "explore --seeds 12 --set commit=live-first");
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
        (desk.run("audit good.json --out earlier --json").out.into_bytes(), "an audit's own report"),
        (with("/format", 2.into()), "format 2"),
        (with("/runs", 13.into()), "13 runs for 12 seeds"),
        (with("/seeds/0/first", 99.into()), "not in order"),
        (with("/invariants/0/name", "made-up".into()), "made-up"),
        (with("/invariants/0/name", "matches-model".into()), "an invariant twice"),
        (with("/invariants/0/exercised", (-1).into()), "damaged"),
        (with("/shard", serde_json::json!({"number": 0, "of": 2})), "no such shard"),
        (with("/violations/0/picture/events/0/lanes/0", 99.into()), "no lane"),
    ] {
        desk.write("bad.json", content);
        let ran = desk.run("audit --out report good.json bad.json");
        assert!(ran.code == 2 && ran.err.starts_with("error: bad.json: ") && ran.err.contains(why), "{why}: {ran:?}");
    }
    assert!(desk.run("audit --out report absent.json").err.starts_with("error: absent.json: cannot read it"));
    assert!(!desk.0.path().join("report").exists());

    desk.write("windows.json", format!("\u{feff}\r\n{good:#}\n\n").replace('\n', "\r\n"));
    assert_eq!(desk.audit("windows.json").exercised(), desk.audit("good.json").exercised());
}

#[test]
fn html_never_overwrites_a_scenario() {
    let desk = Desk::new();
    desk.write("story.toml", "mine");
    assert_eq!((desk.run("replay --html story.toml").code, desk.read("story.toml")), (2, "mine".to_owned()));
}
