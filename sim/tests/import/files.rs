//! Transcripts as they are found: cut off, padded, damaged, or no transcripts at all.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::process::Command;

use permitsim::record::Import;
use permitsim::{Replay, Scenario};
use tempfile::TempDir;

use crate::Recording;
use crate::common::{permitsim, run};

#[test]
fn a_bom_crlf_blank_lines_and_unknown_messages_change_nothing() {
    const UNKNOWN: &str = concat!(
        r#"{"dir":"out","t_ms":1,"msg":{"method":"newer/thing","params":{"item":7,"threadId":[]}}}"#,
        "\n",
        r#"{"dir":"out","t_ms":1,"msg":{"method":"item/started","params":{"item":{"type":"newer","id":{}}}}}"#,
        "\n",
        r#"{"dir":"in","t_ms":1,"msg":"not JSON-RPC"}"#,
        "\n",
    );
    let clean = Recording::named("net-allow-unwritable");
    let expected = clean.import();
    let edited = |edit: &dyn Fn(&String) -> String| {
        Recording { transcripts: clean.transcripts.iter().map(edit).collect(), ..clean.clone() }.import()
    };
    assert_eq!(edited(&|text| format!("\u{feff}{}", text.replace('\n', "\r\n"))).text(), expected.text());
    assert_eq!(edited(&|text| text.trim_end().to_owned()).text(), expected.text());
    for padding in ["\n \t\r\n", UNKNOWN] {
        let story = edited(&|text| format!("{padding}{}", text.replace('\n', &format!("\n{padding}"))));
        assert_eq!(story.import.err, "");
        assert_eq!(story.agrees(3), ["no-allow-after-failed-commit observed", "memory-matches-disk modelled"]);
        assert_eq!(story.outcome()["trace_hash"], expected.outcome()["trace_hash"]);
    }
    let joined = Recording { transcripts: vec![clean.transcripts.concat()], ..clean.clone() }.import();
    assert_eq!(joined.outcome()["trace_hash"], expected.outcome()["trace_hash"]);
}

#[test]
fn a_recording_that_is_cut_off_in_any_line_imports_and_does_not_diverge() {
    let dir = TempDir::new().unwrap();
    let (path, rules) = (dir.path().join("cut.jsonl"), dir.path().join("start.rules"));
    for name in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recorded/transcripts")).unwrap() {
        let recording = Recording::named(name.unwrap().file_name().to_str().unwrap());
        let text = &recording.transcripts[0];
        fs::write(&rules, recording.rules.unwrap()).unwrap();
        for (number, (end, _)) in text.match_indices('\n').enumerate() {
            fs::write(&path, &text[..end - 1 - number % 40]).unwrap();
            let imported = Import::new([&path]).run().unwrap();
            let warning = format!("cut.jsonl:{}: the transcript is cut off", number + 1);
            assert!(imported.warnings.iter().any(|it| it.contains(&warning)), "{:?}", imported.warnings);
            assert_eq!(
                imported.prompts,
                text.lines().take(number).filter(|it| it.contains("/requestApproval")).count()
            );
            let outcome = Replay::new(&Scenario::parse("cut.toml", &imported.text).unwrap()).run();
            assert!(outcome.mismatches.is_empty(), "{}\n{}", imported.text, outcome.timeline());
        }
    }
}

#[test]
fn a_cut_at_any_byte_of_a_line_is_a_warning() {
    let dir = TempDir::new().unwrap();
    let (path, whole) = (dir.path().join("cut.jsonl"), Recording::named("patch-session").transcripts.remove(0));
    let line = r#"{"dir":"in","t_ms":1,"msg":[-1.5e+3,true,null,"世\u00e9\n"]}"#.as_bytes();
    for length in 1..line.len() {
        for tail in ["", "\r\n\n", "\0\0"] {
            fs::write(&path, [whole.as_bytes(), &line[..length], tail.as_bytes()].concat()).unwrap();
            let imported = Import::new([&path]).run().unwrap();
            assert!(imported.prompts == 4 && imported.warnings[0].contains("cut off in mid-line"), "{imported:?}");
        }
    }
}

#[test]
fn what_is_no_transcript_exits_2_and_writes_nothing() {
    let good = Recording::named("patch-session").transcripts.remove(0);
    let prompt = good.lines().find(|line| line.contains("requestApproval")).unwrap();
    for (text, complaint) in [
        (String::new(), "t1.jsonl: this is empty"),
        ("format = 1\n".to_owned(), "t1.jsonl:1: this is no transcript"),
        ("\n{\"id\": 1, \"method\": \"initialize\"}\n".to_owned(), "t1.jsonl:2: this is no transcript"),
        ("[".repeat(3 << 20), "t1.jsonl:1: this is no transcript"),
        (good.replace('\n', "\r"), "t1.jsonl:1: this line is damaged"),
        (good.replace(prompt, &prompt[..50]), "t1.jsonl:7: this line is damaged"),
        (
            good.replace("\"itemId\"", "\"item\""),
            "t1.jsonl:7: cannot understand this `item/fileChange/requestApproval`",
        ),
    ] {
        let story = Recording { transcripts: vec![text], rules: None }.try_import();
        assert!(story.import.code == 2 && story.import.err.contains(complaint), "{:?}", story.import);
        assert!(!story.dir.path().join("story.toml").exists());
    }
}

#[test]
fn the_scenario_never_replaces_an_input() {
    let recording = Recording::named("patch-session");
    let story = recording.import();
    let ran = run(permitsim(&story.dir).args(["import", "t1.jsonl", "--out", "./t1.jsonl"]));
    assert!(ran.code == 2 && ran.err.contains("one of the inputs"), "{ran:?}");
    assert_eq!(fs::read_to_string(story.dir.path().join("t1.jsonl")).unwrap(), recording.transcripts[0]);
}

/// 64 MB of skipped messages, half of it in one line, under a limit of 24 MB on the heap.
#[test]
#[cfg(target_os = "linux")]
fn skipped_messages_take_no_memory() {
    let recording = Recording::named("patch-session");
    let story = recording.import();
    let mut file = BufWriter::new(File::options().append(true).open(story.dir.path().join("t1.jsonl")).unwrap());
    let mut skip = |id: usize, text: &str| {
        writeln!(file, r#"{{"dir":"in","msg":{{"params":{{"text":"{text}"}},"id":{id},"method":"other"}}}}"#).unwrap();
    };
    skip(0, &"x".repeat(32 << 20));
    let text = "x".repeat(1000);
    (1..32_000).for_each(|id| skip(id, &text));
    write!(file, "{}", recording.transcripts[0]).unwrap();
    drop(file);
    let limited = r#"ulimit -d 24000 && exec "$0" import t1.jsonl --out story.toml"#;
    let ran = run(Command::new("sh").args(["-c", limited, env!("CARGO_BIN_EXE_permitsim")]).current_dir(&story.dir));
    assert_eq!(ran.code, 0, "{}", ran.err);
    story.holds(8);
}
