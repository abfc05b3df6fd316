//! The differences from Codex that docs/differences.md lists, and how a live run shows that it has met one.

use permitsim_engine::command::{CommandRequest, Construct, Context, Requirement, assess};
use permitsim_engine::rules::Policy;
use permitsim_engine::semantics::Semantics;

use super::LiveRun;
use super::model::{Fates, Part, Thing};
use crate::scenario::{Command, Content, Name, Op, Reply, Script, Step, With};

/// `first` is where the run and the model part, `live` is what the run had, and `steps` are those that it took.
pub(super) fn cause(
    run: &LiveRun,
    script: &Script,
    steps: &[&Step],
    live: &Fates,
    first: &Thing,
) -> Option<&'static str> {
    let lacks_an_allow = matches!(first, Thing::Request { part: Part::Allow, .. }) && !live.contains_key(first);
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
            lacks_an_allow && step.and_then(Step::new_request).is_some_and(|request| is_overtaken(request, run, steps)),
            "what is allowed has no effect if its turn or its call is stopped first",
        ),
        (has(hides_rules_in_a_comment), "a comment does not end at a CR alone"),
        (
            *first == Thing::Rules
                && has(|it| matches!(it, Step::Hold(hold) if hold.op == Op::Open))
                && steps.iter().filter(|it| matches!(it, Step::Start(_))).count() > 1,
            "in the rig, a held open that creates the rules file also holds up other sessions",
        ),
        (
            run.skipped.as_ref().is_some_and(|(_, why)| why.contains("rules in requirements") && why.contains("empty")),
            "a managed rule with an empty word stops the start",
        ),
        (
            lacks_an_allow && step.is_some_and(|step| outlasts_a_human_prompt(step, steps, script)),
            "a prompt-user prompt takes no lasting answer",
        ),
        (run.has_stalled, "a commit holds up the session's other approvals"),
    ];
    causes.into_iter().find_map(|(is_met, cause)| is_met.then_some(cause))
}

fn outlasts_a_human_prompt(asked: &Step, steps: &[&Step], script: &Script) -> bool {
    let Step::Command(command) = asked else { return false };
    let (request, managed) = (CommandRequest::new(command.argv(script), command.directory()), script.managed.policy());
    let mut context = Context::new(&managed);
    context.semantics = Semantics::CODEX;
    let lasts =
        |reply: &Reply| reply.to == command.id && matches!(reply.with, With::AllowForSession | With::AllowAlways);
    matches!(assess(&request, &context).requirement, Requirement::NeedsApproval { human_only: true, .. })
        && steps.iter().any(|step| matches!(step, Step::Answer(reply) if lasts(reply)))
}

/// Whether a step that stops a turn or a call races with the request or its answer, or comes while its save is held.
fn is_overtaken(request: &Name, run: &LiveRun, steps: &[&Step]) -> bool {
    let is_about_it = |step: &Step| {
        step.new_request() == Some(request) || matches!(step, Step::Answer(reply) if reply.to == *request)
    };
    let stops = |step: &Step| match step {
        Step::Answer(reply) => reply.to != *request && !reply.with.is_yes(),
        Step::Disconnect(other) => other != request,
        step => matches!(step, Step::Interrupt(_)),
    };
    let is_in_a_race =
        run.record.transcript.iter().any(|step| step.members().any(is_about_it) && step.members().any(stops));
    is_in_a_race
        || steps.split(|step| matches!(step, Step::Release(_) | Step::Unlock(_))).any(|stretch| {
            let held = stretch.iter().copied().skip_while(|step| !matches!(step, Step::Hold(_) | Step::Lock(_)));
            held.skip_while(|step| !is_about_it(step)).any(stops)
        })
}

fn hides_rules_in_a_comment(step: &Step) -> bool {
    let (Step::Write(Content { text, .. }) | Step::Append(Content { text, .. })) = step else { return false };
    text.lines().any(|line| line.trim_start().starts_with('#') && line.trim_end().contains('\r'))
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
