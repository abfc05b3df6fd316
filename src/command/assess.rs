//! The one way in: a request and its context give an assessment, live and in `explain` alike.

use std::collections::{BTreeMap, BTreeSet};

use super::lower::{Construct, Fuel, Obstacle, Opaque, Script};
use super::requirement::{self, Evidence, Requirement};
use super::segment::Segment;
use super::wrapper::{self, Wrapper};
use super::{Canonical, CommandRequest, Context, dangerous, sandbox, see_through};
use crate::permissions::ApprovalPolicy;
use crate::semantics::Restrictions;

/// What must happen before a command runs, and all that led there.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Assessment {
    /// The answer.
    pub requirement: Requirement,
    /// Whether the first attempt, if there is one, runs in the agent's sandbox.
    pub sandboxed: bool,
    /// The command's part of a cache key.
    pub canonical: Canonical,
    /// The commands of a plain script, else the whole argv. An unfamiliar shell comes first, on its own.
    pub segments: Vec<Segment>,
    /// Why the wrapper's script was left whole.
    pub obstacle: Option<Obstacle>,
    /// Commands inside the segments that a forbidden or prompt rule matches. Only under `see-through`.
    pub hidden: Vec<Segment>,
    /// Why there may be more of those. That prompts, as a rule would.
    pub unread: Option<Construct>,
    escalation_refused: bool,
}

impl Assessment {
    /// The strictest of the segments and hidden commands. Among equals, the one whose rule gives the reason. None if
    /// asking to leave the sandbox was refused, whatever the command.
    pub fn deciding(&self) -> Option<&Segment> {
        requirement::deciding(&self.segments, &self.hidden).filter(|_| !self.escalation_refused)
    }
}

/// Decides what must happen before `request` runs. Reads nothing but its arguments.
///
/// ```
/// # use permitsim_engine::command::{CommandRequest, Context, Requirement, assess};
/// # use permitsim_engine::rules::Policy;
/// let request = CommandRequest::new(["/bin/bash", "-lc", "make && rm -rf out"], "/project");
/// let assessment = assess(&request, &Context::new(&Policy::default()));
/// assert!(matches!(assessment.requirement, Requirement::NeedsApproval { .. }));
/// assert_eq!(assessment.requirement.amendment().unwrap(), ["rm", "-rf", "out"]);
/// ```
pub fn assess(request: &CommandRequest, context: &Context<'_>) -> Assessment {
    let without_allows = (!context.honours_prefix_rules).then(|| context.policy.without_allows());
    let context = &Context { policy: without_allows.as_ref().unwrap_or(context.policy), ..*context };
    let argv = request.argv.as_slice();
    let wrapper = Wrapper::of(argv);
    let fuel = &Fuel::full();
    let (commands, opaque) = match wrapper {
        Some(Wrapper::Bash { script, .. }) => match Script::new(script, fuel) {
            Script::Plain(commands) => (commands, None),
            Script::Opaque(opaque) => (Vec::new(), Some(opaque)),
        },
        Some(Wrapper::PowerShell { .. }) | None => (Vec::new(), None),
    };
    let canonical = Canonical::new(argv, wrapper, &commands);
    let may_hide = commands.is_empty() || commands.iter().any(|command| see_through::may_run_others(command));

    let judge = |argv: Vec<String>, context: &Context<'_>| {
        Segment::judge(argv, request, context, |segment| match &opaque {
            Some(script) if segment == request.argv => dangerous::of_script(script, fuel),
            _ => dangerous::of_command(segment, fuel),
        })
    };
    let unfamiliar = wrapper.is_some() && !wrapper::is_familiar(&argv[0], context.shell);
    let shown = if unfamiliar { &argv[..1] } else { argv };
    let whole = commands.is_empty().then(|| argv.to_vec());
    let argvs = unfamiliar.then(|| shown.to_vec()).into_iter().chain(commands).chain(whole);
    let segments: Vec<_> = argvs.map(|argv| judge(argv, context)).collect();

    let sees_through = context.semantics.restrictions == Restrictions::SeeThrough;
    let (hidden, unread) =
        if sees_through && (may_hide || context.disk_ignores_case) && context.policy.has_restrictions() {
            look_inside(&segments, opaque.as_ref(), request, context)
        } else {
            (Vec::new(), None)
        };

    let evidence = Evidence { segments: &segments, hidden: &hidden, unread, shown };
    let mut requirement = requirement::decide(evidence, request, context);
    // This policy shows a rule's prompt where it refuses a heuristic one, so seeing a rule could turn a refusal into a
    // prompt. Seeing through must only ever tighten.
    if let (ApprovalPolicy::Granular(flags), Requirement::NeedsApproval { reason: Some(_), .. }) =
        (context.approval_policy, &requirement)
        && sees_through
        && !flags.sandbox_approval
    {
        let mut literal = *context;
        literal.semantics.restrictions = Restrictions::Literal;
        let segments: Vec<_> = segments.iter().map(|segment| judge(segment.argv.clone(), &literal)).collect();
        let evidence = Evidence { segments: &segments, hidden: &[], unread: None, shown };
        if let refusal @ Requirement::Forbidden { .. } = requirement::decide(evidence, request, &literal) {
            requirement = refusal;
        }
    }

    let obstacle = match wrapper {
        Some(Wrapper::PowerShell { .. }) => Some(Construct::PowerShell.at(0..0)),
        Some(Wrapper::Bash { .. }) | None => opaque.map(|opaque| opaque.obstacle),
    };
    let sandboxed = sandbox::confines_first_attempt(&requirement, request.sandbox_permissions, context.profile);
    let escalation_refused = requirement::refuses_escalation(request, context);
    Assessment { requirement, sandboxed, canonical, segments, obstacle, hidden, unread, escalation_refused }
}

/// The restricted commands that are not among `segments`, and why there may be more.
fn look_inside(
    segments: &[Segment],
    opaque: Option<&Opaque<'_>>,
    request: &CommandRequest,
    context: &Context<'_>,
) -> (Vec<Segment>, Option<Construct>) {
    let mut hidden = Vec::new();
    // By their names in lower case, the programs that restrictions name.
    let mut spellings = BTreeMap::<_, BTreeSet<_>>::new();
    if context.disk_ignores_case {
        for rule in context.policy.prefix_rules().filter(|rule| rule.decision().restricts()) {
            spellings.entry(rule.program().to_lowercase()).or_default().insert(rule.program());
        }
    }
    let mut judge = |argv: &[String]| {
        hidden.extend(Segment::restricted(argv, request, context));
        let names =
            argv.first().filter(|_| !spellings.is_empty()).into_iter().flat_map(|it| [it, wrapper::basename(it)]);
        for program in names.filter_map(|name| spellings.get(&name.to_lowercase())).flatten() {
            hidden.extend(Segment::restricted(&[&[(*program).to_owned()], &argv[1..]].concat(), request, context));
        }
    };
    if context.disk_ignores_case {
        judge(&request.argv);
    }
    let unread = see_through::search(&request.argv, context.disk_ignores_case, &mut judge);
    if !hidden.is_empty() {
        let mut listed: BTreeSet<_> = segments.iter().map(|segment| segment.argv.clone()).collect();
        hidden.retain(|found| listed.insert(found.argv.clone()));
    }
    // If only one of the two readers fails on a script, we cannot tell which is right.
    let failed = |construct: &Construct| matches!(construct, Construct::SyntaxError | Construct::OverLimit);
    (hidden, unread.or(opaque.map(|opaque| opaque.obstacle.construct).filter(failed)))
}
