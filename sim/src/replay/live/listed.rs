//! The differences from Codex that docs/differences.md lists, and how a live run shows that it has met one.

use permitsim_engine::command::{CommandRequest, Construct, Context, assess};
use permitsim_engine::rules::Policy;

use super::LiveRun;
use super::model::Thing;
use crate::scenario::{Command, Script, Step};

/// `first` is where the run and the model part, and `steps` are those that it took.
pub(super) fn cause(run: &LiveRun, script: &Script, steps: &[&Step], first: &Thing) -> Option<&'static str> {
    let step = if let Thing::Request { step, .. } = first { Some(steps[*step]) } else { None };
    let has = |is_it: fn(&Step) -> bool| steps.iter().copied().any(is_it);
    let is_split_wrongly =
        |step: &Step| matches!(step, Step::Command(command) if may_be_split_wrongly(command, script));
    let causes = [
        (
            step.is_some_and(is_split_wrongly) || *first == Thing::Rules && steps.iter().copied().any(is_split_wrongly),
            "Codex splits a script that a shell would read otherwise",
        ),
        (has(|it| matches!(it, Step::Symlink(_))), "loading skips symlinked rule files"),
        (
            has(|it| matches!(it, Step::Lock(_))) && has(|it| matches!(it, Step::Advance(_))),
            "a commit waits for the lock without limit",
        ),
        (
            matches!(step, Some(Step::Command(_))) && is_interrupted_while_saving(steps),
            "an approved command does not run if its turn is interrupted while its rule is saved",
        ),
        (
            run.skipped.as_ref().is_some_and(|(_, why)| why.contains("rules in requirements") && why.contains("empty")),
            "a managed rule with an empty word stops the start",
        ),
        (run.has_stalled, "a commit holds up the session's other approvals"),
    ];
    causes.into_iter().find_map(|(is_met, cause)| is_met.then_some(cause))
}

fn is_interrupted_while_saving(steps: &[&Step]) -> bool {
    steps.split(|step| matches!(step, Step::Release(_) | Step::Unlock(_))).any(|stretch| {
        let mut held = stretch.iter().skip_while(|step| !matches!(step, Step::Hold(_) | Step::Lock(_)));
        held.any(|step| matches!(step, Step::Interrupt(_)))
    })
}

/// Whether we leave its script whole for a reason that the grammar, which Codex trusts, does not know of.
fn may_be_split_wrongly(command: &Command, script: &Script) -> bool {
    let argv = command.argv(script);
    let obstacle = assess(&CommandRequest::new(argv.clone(), "/"), &Context::new(&Policy::default())).obstacle;
    obstacle.zip(argv.last()).is_some_and(|(obstacle, text)| {
        let blamed = text.get(obstacle.span).unwrap_or_default();
        obstacle.construct == Construct::Whitespace
            || text.split(|it: char| !it.is_alphanumeric()).any(|word| word == "time")
            || blamed.starts_with('%')
            || blamed.contains("\\\n")
    })
}
