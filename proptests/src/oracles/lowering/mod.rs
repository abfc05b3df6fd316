//! Lowering against bash: a script that we call plain runs exactly our segments.

mod bash;

use bash::Status;
use permitsim_engine::command::{CommandRequest, Context, assess};
use permitsim_engine::rules::Policy;

use crate::Trial;

/// Bash starts our segments and nothing else, word for word, and in our order unless a pipe runs them side by side.
pub fn plain_scripts_run_their_segments(script: &str) -> Trial {
    let request = CommandRequest::new(["/bin/bash", "-c", script], "/project");
    let assessment = assess(&request, &Context::new(&Policy::default()));
    let disarm = |argv: &Vec<String>| argv.iter().map(|word| bash::disarmed(word)).collect();
    let ours = untimed(assessment.segments.iter().map(|segment| disarm(&segment.argv)).collect());
    if assessment.obstacle.is_some() || !bash::can_report(script) {
        return Trial::Vacuous;
    }

    let [mut succeeding, mut expected] = [untimed(bash::run(script, Status::Success)), ours.clone()];
    if script.contains("||") {
        // What follows `&&` runs if all succeed, and what follows `||` if all fail.
        let failing = untimed(bash::run(script, Status::Failure));
        for argv in ours.iter().chain(&succeeding).chain(&failing) {
            let [ours, one, other] =
                [&ours, &succeeding, &failing].map(|ran| ran.iter().filter(|it| *it == argv).count());
            assert!((one.max(other)..=one + other).contains(&ours), "{script:?}: {argv:?} ran {one} and {other} times");
        }
    } else {
        if script.contains('|') {
            succeeding.sort();
            expected.sort();
        }
        assert_eq!(expected, succeeding, "{script:?}: our segments, and what bash ran");
    }
    Trial::Judged
}

/// The one exception: the keyword `time` and its options stay in a segment, as they do in Codex.
fn untimed(mut commands: Vec<Vec<String>>) -> Vec<Vec<String>> {
    for argv in &mut commands {
        while argv.first().is_some_and(|first| first == "time") {
            for word in ["time", "-p", "--"] {
                argv.drain(..usize::from(argv.first().is_some_and(|first| first == word)));
            }
        }
    }
    commands.retain(|argv| !argv.is_empty());
    commands
}
