//! The importer, from a transcript to a scenario.

use std::fs;

use permitsim::Scenario;
use permitsim::record::{Import, Imported, RecordingError};

use super::scenarios::replay;
use crate::inputs::Conversation;
use crate::{Effort, Trial};

/// Checks what holds for every file: a BOM and CRLF change nothing, a refusal blames the file, and a scenario runs.
fn import(transcript: &[u8], effort: Effort) -> Result<Imported, RecordingError> {
    thread_local!(static SCRATCH: tempfile::TempDir = tempfile::tempdir().unwrap());
    let path = SCRATCH.with(|scratch| scratch.path().join("t.jsonl"));
    let import = |bytes: &[u8]| {
        // Some file systems write a file out at once if it is truncated and written again.
        let _ = fs::remove_file(&path);
        fs::write(&path, bytes).unwrap();
        Import::new([&path]).run()
    };
    let imported = import(transcript);
    let lines: Vec<_> = transcript.split(|byte| *byte == b'\n').collect();
    if effort.covers(0, 8) {
        let bom = if transcript.starts_with(b"\xef") { "" } else { "\u{feff}" };
        let dressed = import(&[bom.as_bytes(), &lines.join(&b"\r\n"[..])].concat());
        assert_eq!(imported.as_ref().map(|plain| &plain.text), dressed.as_ref().map(|dressed| &dressed.text));
    }

    match &imported {
        Ok(_) if !effort.covers(1, 2) => {}
        Ok(imported) => drop(replay(&Scenario::parse("imported.toml", &imported.text).unwrap())),
        Err(error) => {
            let error = error.to_string();
            assert!(!error.contains("replay could not read the result"), "{error}");
            let place = error.strip_prefix(&format!("{}:", path.display())).expect("it names the file");
            let line = place.split(':').next().and_then(|line| line.parse::<usize>().ok());
            let is_inside = line.is_some_and(|line| (1..=lines.len()).contains(&line));
            assert!(is_inside || place.contains("empty"), "{error} names no line of the file");
        }
    }
    imported
}

/// Any bytes are refused at one of their lines, or give a scenario that runs.
pub fn any_file_is_imported_or_refused(transcript: &[u8], effort: Effort) -> Trial {
    Trial::judged_if(import(transcript, effort).is_ok())
}

/// Messages of the right shape are imported in any order. The scenario has their prompts and their answers, and no
/// others.
pub fn prompts_and_answers_are_kept(Conversation { text, truth, .. }: &Conversation, effort: Effort) -> Trial {
    let imported = import(text.as_bytes(), effort).unwrap_or_else(|error| panic!("{error}\n{text}"));
    let scenario: toml::Table = imported.text.parse().unwrap();
    let steps = scenario["steps"].as_array().unwrap();
    let answers: Vec<_> = steps.iter().filter_map(|step| step.get("answer")?["with"].as_str()).collect();
    let story = format!("{text}\nwas imported as\n{}", imported.text);
    if truth.cuts_a_turn_short {
        let mut given = truth.answers.iter();
        assert!(answers.iter().all(|answer| given.any(|given| given == answer)), "{story}");
        assert!(imported.prompts <= truth.prompts, "{story}");
    } else {
        assert_eq!((imported.prompts, &answers), (truth.prompts, &truth.answers), "{story}");
    }
    Trial::judged_if(truth.prompts > 0)
}
