//! The pages in a real browser.

use std::process::Command;

use serde_json::{Value, json};

use crate::Folder;
use crate::common::{has, run};

const MARKUP: &str =
    r#"</li></title><script>alert(1)</script><img src=x onerror=alert(1)>"' onmouseover=alert(1) ]]>&amp;"#;

/// Markup, a control character, a reversal of the text's direction and a non-character, wherever users' text goes.
fn hostile_story() -> String {
    let text = format!("{}\\u0001\\u202E\\uFFFF", MARKUP.replace('"', "\\\""));
    format!(
        r#"format = 1
        title = "{text}"
        set.restrictions = "literal"
        steps = [
          {{ write = {{ text = "prefix_rule(pattern=['wipe'], decision='forbidden')" }} }},
          {{ request = {{ id = "first", host = "a.example" }} }},
          {{ answer = {{ to = "first", with = "deny", text = "{text}" }} }},
          {{ command = {{ id = "second", argv = ["env", "wipe", "{text}"], spells = [["wipe", "{text}"]] }} }},
        ] # {}"#,
        '\u{202e}'
    )
}

#[derive(Clone, Copy, PartialEq)]
enum Scheme {
    Dark = 0,
    Light = 1,
}

fn inspect(folder: &Folder, page: &str, scheme: Scheme) -> Value {
    folder.write("inspect.html", include_str!("inspect.html"));
    let dir = folder.0.path().display();
    let mut chromium = Command::new("chromium");
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
    ]);
    chromium.args(["--disable-component-update", "--disable-sync", "--allow-file-access-from-files", "--dump-dom"]);
    chromium.args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
    chromium
        .arg(format!("--user-data-dir={dir}/profile"))
        .arg(format!("--blink-settings=preferredColorScheme={}", scheme as u8));
    let ran = run(chromium.arg(format!("file://{dir}/inspect.html#{page}")));
    let printed = ran.out.split_once("<pre>").and_then(|(_, rest)| rest.split_once("</pre>")).expect(&ran.err).0;
    let (json, _) = url::form_urlencoded::parse(printed.as_bytes()).next().expect(&ran.err);
    let seen: Value = serde_json::from_str(&json).unwrap();

    for count in ["sticks_out", "active", "dead_links", "beyond_the_keyboard"] {
        assert_eq!(seen[count], 0, "{count} in {page}");
    }
    assert_eq!(seen["is_dark"], scheme == Scheme::Dark);
    assert!(seen["least_contrast"].as_f64().unwrap() >= 4.5, "{}", seen["least_contrast"]);
    let text = seen["text"].as_str().unwrap();
    assert!(text.contains("<script>alert(1)</script><img src=x") && !text.contains(['\u{1}', '\u{202e}', '\u{ffff}']));
    seen
}

#[test]
fn both_pages_fit_a_phone_in_light_and_dark_and_keep_text_as_text() {
    let folder = Folder::new();
    folder.write("<b>&.toml", hostile_story());
    let mut result = folder.keep("story.json", "replay <b>&.toml builtin:net_allow_unwritable --html story.html");
    // A result file is users' text too.
    result["problems"] = json!([format!("{MARKUP}\u{1}\u{202e}\u{ffff}")]);
    result["source_hash"] = MARKUP.into();
    folder.write("story.json", result.to_string());
    let report = folder.audit("story.json");
    let junit = roxmltree::Document::parse(&report.junit).unwrap();
    let error = junit.descendants().find(|node| node.has_tag_name("error")).unwrap();
    assert_eq!(error.attribute("message").unwrap(), format!("{MARKUP}\\u{{1}}\\u{{202e}}\\u{{ffff}}"));

    if !has("chromium") {
        return;
    }
    for (page, scheme) in
        [("report/index.html", Scheme::Light), ("report/index.html", Scheme::Dark), ("story.html", Scheme::Light)]
    {
        let seen = inspect(&folder, page, scheme);
        assert_eq!(seen["lanes"].as_array().unwrap()[..5], ["sessions", "first", "second", "reviewer", "disk"]);
        assert_eq!(seen["marked_lanes"].as_array().unwrap()[..2], ["second", "r1"]);
    }
}

#[test]
fn the_page_opens_with_a_few_hundred_words_and_all_that_qualifies_the_verdict() {
    let folder = Folder::new();
    folder.keep("scenarios.json", "replay builtin:recorded");
    let report = folder.audit("scenarios.json");
    let words = |markup: &str| -> usize {
        markup.split('<').filter_map(|part| part.split_once('>')).map(|(_, text)| text.split_whitespace().count()).sum()
    };
    let unfolded = report.unfolded();
    assert!(words(unfolded) < 650 && !report.page.contains("<details open"), "{}", words(unfolded));
    assert_eq!(unfolded.matches("<li>").count(), report.claims().len());
    for text in [
        "It is not Codex itself",
        ">not exercised<",
        "under its floor",
        "in our model only",
        "Not run: the random search",
    ] {
        assert!(unfolded.contains(text), "{text}");
    }
    // One picture for each claim at most.
    assert!(report.page.matches("class=\"picture\"").count() <= report.claims().len());
}

#[test]
fn a_long_run_is_drawn_up_to_its_first_mark() {
    let folder = Folder::new();
    let requests =
        |from: u32| (from..from + 1_000).map(|n| format!("{{ request = {{ id = 'r{n}', host = 'a.example' }} }},\n"));
    let steps: String = requests(0)
        .chain(requests(1_000))
        .chain(["{ expect = { prompts = 9 } },".into()])
        .chain(requests(2_000))
        .collect();
    folder.write("long.toml", format!("format = 1\nnetwork.allow = ['a.example']\nsteps = [{steps}]"));
    assert_eq!(folder.run("replay long.toml --html long.html").code, 1);
    let page = folder.read("long.html");
    assert!(page.contains("MISMATCH at line") && page.contains(">r1999</b>") && !page.contains(">r0</b>"));
    assert_eq!(page.matches("events left out").count(), 2);
}

#[test]
fn the_page_and_the_manual_make_the_same_assumptions() {
    let (_, world) = include_str!("../../../docs/invariants.md").split_once("## The simulated world").unwrap();
    let cells: Vec<_> =
        world.lines().filter(|line| line.starts_with("| ")).flat_map(|line| line.split('|')).map(str::trim).collect();
    let page = include_str!("../../templates/world.html");
    assert!(cells.len() > 20);
    cells.iter().for_each(|cell| assert!(page.contains(&cell.replace('`', "")), "{cell}"));
}
