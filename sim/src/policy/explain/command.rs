//! The explanation of a command: what [`assess`] found, and what it finds for the obvious next tries.

use std::collections::BTreeSet;

use permitsim_engine::command::{
    AfterDenial, Assessment, Basis, CommandRequest, Construct, Context, Danger, Obstacle, Requirement, Segment, assess,
    shell_script,
};
use permitsim_engine::permissions::{ApprovalPolicy, SandboxPermissions};
use permitsim_engine::rules::{Amendment, Decision, Directories};

use super::explanation::{Always, CitedRule, Explanation, Opaque, Outcome, Part, PartKind, ScriptExcerpt};
use super::near_miss;
use crate::helpers::shell::as_typed;
use crate::policy::credentials::{self, Credential};
use crate::policy::words;

/// `shell` is the configured one, if the user named it.
pub(super) fn explain(request: &CommandRequest, context: &Context<'_>, shell: Option<&str>) -> Explanation {
    let assessment = assess(request, context);
    let Assessment { requirement, segments, hidden, .. } = &assessment;
    let outcome = outcome(&assessment);
    let proposal = requirement.amendment().filter(|_| outcome == Outcome::Prompt);
    let parts = (segments.iter().map(|segment| part(PartKind::Segment, segment, context)))
        .chain(hidden.iter().map(|segment| part(PartKind::Inside, segment, context)));
    let deciding = assessment.deciding().and_then(Segment::rule_match).filter(|found| match outcome {
        Outcome::Skip => requirement.bypasses_sandbox(),
        Outcome::Prompt | Outcome::Forbidden => found.decision().restricts(),
    });
    let notes = [
        unread(&assessment),
        unfamiliar_shell(request, &assessment),
        about_the_proposal(request, &assessment, context),
        proposal.and_then(|prefix| still_prompts(prefix, request, context)),
        kept_in_the_sandbox(request, &assessment, context),
        after_denial(&assessment, context),
        as_a_script(request, outcome, context, shell),
    ];
    Explanation {
        outcome,
        reason: requirement.reason().map(str::to_owned),
        proposed_amendment: proposal.map(<[String]>::to_vec),
        bypass_sandbox: requirement.bypasses_sandbox(),
        segments: segments.iter().map(|segment| segment.argv.clone()).collect(),
        canonical: assessment.canonical.words().into_iter().map(str::to_owned).collect(),
        sandboxed: (outcome != Outcome::Forbidden).then_some(assessment.sandboxed),
        deciding_rule: deciding.map(|found| CitedRule::of_prefix(found.rule())),
        parts: parts.collect(),
        opaque: assessment.obstacle.as_ref().map(|obstacle| opaque(obstacle, &request.argv)),
        near_misses: near_miss::find(request, &assessment, context),
        always: proposal.and_then(|prefix| always(prefix, context)),
        notes: notes.into_iter().flatten().collect(),
        overridden: overridden(request, &assessment, context),
        warnings: Vec::from_iter(proposal.and_then(saves_a_credential)),
        credentials: credentials::find(&request.argv),
        ..Explanation::default()
    }
}

/// Also those of one segment that another segment's stricter rule leaves without a say.
fn overridden(request: &CommandRequest, assessment: &Assessment, context: &Context<'_>) -> Vec<CitedRule> {
    let strictest = assessment.deciding().and_then(Segment::rule_match).map(|found| found.decision());
    let directories = Directories { working: &request.cwd, home: context.home };
    let argvs: BTreeSet<_> =
        assessment.segments.iter().chain(&assessment.hidden).map(|segment| &segment.argv).collect();
    let matches =
        argvs.into_iter().flat_map(|argv| context.policy.matches(argv, context.semantics.restrictions, directories));
    let mut weaker: Vec<_> =
        matches.filter(|found| Some(found.decision()) < strictest).map(|it| CitedRule::of_prefix(it.rule())).collect();
    weaker.sort_by(|a, b| (&a.file, a.line, &a.text).cmp(&(&b.file, b.line, &b.text)));
    weaker.dedup();
    weaker
}

/// Why a command stays confined, although a rule allows some of it or it asks to leave.
fn kept_in_the_sandbox(request: &CommandRequest, assessment: &Assessment, context: &Context<'_>) -> Option<String> {
    let is_allowed = |segment: &&Segment| segment.rule_match().is_some_and(|found| !found.decision().restricts());
    let (allowed, others): (Vec<_>, Vec<_>) = assessment.segments.iter().partition(is_allowed);
    let would_leave = !allowed.is_empty() || request.sandbox_permissions == SandboxPermissions::RequireEscalated;
    if !assessment.sandboxed || outcome(assessment) == Outcome::Forbidden || !would_leave {
        None
    } else if context.profile.denies_reads() {
        Some(
            "it stays in the sandbox because the profile denies reads of some paths, which no rule or approval lifts"
                .to_owned(),
        )
    } else {
        let more = if others.len() > 1 { format!(" or {} more", others.len() - 1) } else { String::new() };
        let first = as_typed(&others.first()?.argv);
        Some(format!(
            "it stays in the sandbox because no rule allows `{first}`{more}: only a script whose every segment is allowed leaves it"
        ))
    }
}

fn saves_a_credential(prefix: &[String]) -> Option<String> {
    let Credential { what, .. } = credentials::find(prefix).into_iter().next()?;
    Some(format!(
        "{what} looks like a credential, and \"always\" would write it into the rule file; answer once instead"
    ))
}

fn outcome(assessment: &Assessment) -> Outcome {
    match assessment.requirement {
        Requirement::Skip { .. } => Outcome::Skip,
        Requirement::NeedsApproval { .. } => Outcome::Prompt,
        Requirement::Forbidden { .. } => Outcome::Forbidden,
    }
}

fn part(kind: PartKind, segment: &Segment, context: &Context<'_>) -> Part {
    let unruled = |why: &str| format!("no rule matches, and {why}");
    let why = match &segment.basis {
        Basis::Rule(found) if found.resolved_program().is_some() => {
            format!("{}, by the program's basename", words::rule_at(found.rule().source()))
        }
        Basis::Rule(found) => words::rule_at(found.rule().source()),
        Basis::Heuristic(Some(Danger::ForcedRm)) => unruled("a forced rm counts as dangerous"),
        Basis::Heuristic(Some(_)) => unruled("it is too long or too deeply wrapped to be checked for danger"),
        Basis::Heuristic(None) => unruled(match (segment.decision, context.approval_policy) {
            (Decision::Allow, _) => "the approval policy lets such a command run",
            (_, ApprovalPolicy::Untrusted) => "`untrusted` asks about every such command",
            _ => "it asks to leave the sandbox",
        }),
    };
    Part { kind, text: as_typed(&segment.argv), decision: segment.decision, why }
}

fn opaque(obstacle: &Obstacle, argv: &[String]) -> Opaque {
    let place = shell_script(argv).filter(|_| obstacle.span != (0..0)).and_then(|script| {
        let before = script.get(..obstacle.span.start)?;
        Some(ScriptExcerpt {
            line: 1 + before.matches('\n').count(),
            column: 1 + before.chars().rev().take_while(|letter| *letter != '\n').count(),
            text: script.get(obstacle.span.clone())?.to_owned(),
        })
    });
    Opaque { construct: obstacle.construct, place }
}

fn always(prefix: &[String], context: &Context<'_>) -> Option<Always> {
    let commands = match shell_script(prefix) {
        Some(_) => "this script only, byte for byte, whatever its variables and files then hold".to_owned(),
        None => format!("every command that starts with `{}`, whatever follows", as_typed(prefix)),
    };
    let sandbox = if context.profile.denies_reads() { "" } else { ", outside the sandbox" };
    Some(Always {
        rule: Amendment::Prefix(prefix.to_vec()).line().ok()?,
        scope: format!("{commands}: in any directory{sandbox}, from now on"),
    })
}

fn unread(assessment: &Assessment) -> Option<String> {
    let construct = assessment.unread?;
    Some(format!("it has {construct}, which could hide a command that a rule restricts; that counts as a prompt rule"))
}

fn unfamiliar_shell(request: &CommandRequest, assessment: &Assessment) -> Option<String> {
    let is_judged = shell_script(&request.argv).is_some()
        && matches!(&assessment.segments[..], [first, _, ..] if first.argv == request.argv[..1]);
    let shell = &request.argv[0];
    is_judged.then(|| format!("{shell} is neither the configured shell nor in /bin or /usr/bin, so it is judged too"))
}

fn about_the_proposal(request: &CommandRequest, assessment: &Assessment, context: &Context<'_>) -> Option<String> {
    let Requirement::NeedsApproval { reason, amendment, .. } = &assessment.requirement else { return None };
    let why = match (reason, amendment, context.approval_policy) {
        (_, Some(proposed), _) => {
            let requested = words::list(request.requested_prefix.as_ref().filter(|prefix| *prefix != proposed)?);
            return Some(format!(
                "the requested prefix {requested} is not offered: it must not be empty or banned, must end every \
                 prompt of this command, and no rule may match already"
            ));
        }
        (Some(_), None, _) => "no allow rule can override a prompt rule",
        (None, None, ApprovalPolicy::Granular(flags)) if !flags.sandbox_approval => "sandbox_approval is off",
        (None, None, _) => "the prefix would allow far more than this command, or cannot be saved",
    };
    Some(format!("\"always\" is not offered: {why}"))
}

fn still_prompts(prefix: &[String], request: &CommandRequest, context: &Context<'_>) -> Option<String> {
    let amended = context.policy.with_amendment(&Amendment::Prefix(prefix.to_vec()));
    let mut context = *context;
    context.policy = &amended;
    let next = assess(request, &context).segments.into_iter().find(|segment| segment.decision.restricts())?;
    Some(format!("after \"always\" this command still prompts, for `{}`", as_typed(&next.argv)))
}

fn after_denial(assessment: &Assessment, context: &Context<'_>) -> Option<String> {
    let runs_confined = outcome(assessment) != Outcome::Forbidden && assessment.sandboxed;
    let approved = outcome(assessment) == Outcome::Prompt;
    let next = match runs_confined.then(|| AfterDenial::decide(context.approval_policy, context.profile, approved))? {
        AfterDenial::Retry => "it runs again outside, with no second prompt",
        AfterDenial::Prompt => "a prompt offers to run it again outside",
        _ => return None,
    };
    Some(format!("if the sandbox stops it, {next}"))
}

/// An agent hands its commands to a shell, and the same words can fare differently there.
fn as_a_script(request: &CommandRequest, bare: Outcome, context: &Context<'_>, shell: Option<&str>) -> Option<String> {
    let script = match &request.argv[..] {
        argv if shell_script(argv).is_some() => return None,
        [line] => line.clone(),
        argv => as_typed(argv),
    };
    let shells = shell.map_or_else(|| vec!["bash", "zsh"], |shell| vec![shell]);
    shells.into_iter().find_map(|shell| {
        let (mut request, mut context) = (request.clone(), *context);
        request.argv = [shell, "-lc", &script].map(str::to_owned).into();
        context.shell = Some(shell);
        let assessment = assess(&request, &context);
        let is_bash = shell_script(&request.argv).is_some()
            && assessment.obstacle.as_ref().is_none_or(|obstacle| obstacle.construct != Construct::PowerShell);
        let (wrapped, line) = (outcome(&assessment), as_typed(&request.argv));
        (is_bash && wrapped != bare)
            .then(|| format!("an agent passes commands through a shell, and for `{line}` the outcome is {wrapped}"))
    })
}
