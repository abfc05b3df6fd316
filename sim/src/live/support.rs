//! Which settings and steps can be done live, as far as can be told before a run.

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use permitsim_checker::internal::basename;
use permitsim_engine::network::{Mode, Protocol, Unlisted};
use permitsim_engine::permissions::{ApprovalPolicy, Profile};
use permitsim_engine::review::Asked;
use permitsim_engine::{EnvironmentId, Routing};

use super::numbered_steps;
use crate::codex::wording::{REJECTED_BY_USER, UNREADABLE_ANSWER};
use crate::scenario::{
    AtPath, Command, Content, DomainLists, Net, Op, Peers, Reply, Request, Script, Step, Symlink, Truncate,
    TurnSettings, With,
};

/// The names under which this program is the stand-in for a shell.
pub(super) const SHELLS: [&str; 3] = ["bash", "sh", "zsh"];
/// Time passes for real.
const LONGEST_ADVANCE: Duration = Duration::from_secs(15);
/// Linux passes no longer argument to a program.
const LONGEST_SCRIPT: usize = 100_000;
const ONE_ENVIRONMENT: &str = "a live session has one environment, `local`";

/// The first reason, with the offset of the step that it is about, if it is about one.
pub(crate) fn why_not_live(script: &Script) -> Option<(Option<usize>, &'static str)> {
    let of_steps = || {
        let mut steps = numbered_steps(script).into_iter();
        steps.find_map(|step| Some((Some(step.offset), why_not_this_step(step, script)?)))
    };
    why_not_these_settings(script).map(|why| (None, why)).or_else(of_steps)
}

fn first<const N: usize>(reasons: [(bool, &'static str); N]) -> Option<&'static str> {
    reasons.into_iter().find_map(|(applies, why)| applies.then_some(why))
}

/// Puts the defaults in the place of those settings of a turn that cannot be had live, and says which.
pub(crate) fn fit_turn(turn: &mut TurnSettings) -> Vec<String> {
    let (reviewer, honours_prefix_rules, profile) = (turn.reviewer, turn.honours_prefix_rules, turn.profile);
    let alone =
        |name, alone: TurnSettings| why_not_this_turn(&alone).map(|why| format!("the {name} is left out: {why}"));
    let left_out = [
        alone("reviewer", TurnSettings { reviewer, ..TurnSettings::default() }).inspect(|_| turn.reviewer = None),
        alone("model", TurnSettings { honours_prefix_rules, ..TurnSettings::default() })
            .inspect(|_| turn.honours_prefix_rules = None),
        alone("permission profile", TurnSettings { profile, ..TurnSettings::default() })
            .inspect(|_| turn.profile = None),
    ];
    left_out.into_iter().flatten().collect()
}

fn why_not_these_settings(script: &Script) -> Option<&'static str> {
    let (network, shell) = (&script.network, script.shell());
    first([
        (script.hooks, "no permission hook can be scripted live"),
        (
            script.system.is_some() || !script.projects.is_empty() || script.ignore_user_and_projects,
            "only the home's rules are on the live disk",
        ),
        (!network.environments.is_empty(), ONE_ENVIRONMENT),
        (network.profile != Profile::default(), "a live proxy is set up for the default profile only"),
        (
            network.unlisted == Unlisted::Refuse
                && (network.managed != DomainLists::default() || !network.review.is_empty()),
            "with managed lists, Codex asks about a host that is on none",
        ),
        (script.lock_deadline.is_some() || script.proxy_connections.is_some(), "Codex has no setting for that limit"),
        (
            !shell.starts_with('/') || !SHELLS.contains(&basename(shell)),
            "a live shell is bash, sh or zsh, by its full path",
        ),
        (shell.contains(|it: char| it == ':' || it.is_control()), "no user can have a shell with such a path"),
        (has_dots(&script.home()) || has_dots(Path::new(shell)), "a live home or shell has no `..` in its path"),
    ])
    .or_else(|| why_not_this_turn(&script.turn))
}

pub(crate) fn why_not_this_step(step: &Step, script: &Script) -> Option<&'static str> {
    match step {
        Step::Start(start) => first([
            (start.parent.is_some(), "no child session can be scripted live"),
            (start.managed.is_some(), "all live sessions have the same managed rules"),
        ]),
        Step::Turn(turn) => why_not_this_turn(turn),
        Step::Refresh(_) | Step::StopProxy(_) | Step::CloseProxy(_) | Step::Copy(_) => {
            Some("no message of the app-server asks for this step")
        }
        Step::Cancel(_) | Step::Discard(_) => Some("only Codex itself can cancel or drop one of its calls"),
        Step::SandboxDenial(_) => Some("the stand-in for a shell never meets the sandbox"),
        Step::EnvironmentPolicy(_) => Some(ONE_ENVIRONMENT),
        Step::Call(call) => first([
            (is_elsewhere(call.environment.as_ref()), ONE_ENVIRONMENT),
            (call.profile.is_some(), "a live call has the profile of its turn"),
        ]),
        Step::Request(request) => why_not_this_request(request, step, script),
        Step::Answer(reply) => why_not_this_answer(reply),
        Step::Command(command) => why_not_this_command(command, script),
        Step::Patch(patch) => {
            let is_odd = |path: &PathBuf| {
                let text = path.to_string_lossy();
                text.contains(char::is_control)
                    || text.ends_with(['/', '.', ' '])
                    || leaves_its_root(&patch.directory().join(path))
            };
            first([
                (is_elsewhere(patch.environment.as_ref()), ONE_ENVIRONMENT),
                (patch.reason.is_some(), "only Codex itself gives a patch a reason"),
                (
                    patch.paths.is_empty() || patch.paths.iter().any(is_odd),
                    "a live patch names one or more plain files",
                ),
            ])
        }
        Step::Advance(span) => {
            (span.0 > LONGEST_ADVANCE).then_some("live time is real, so a step lets at most 15 s pass")
        }
        Step::Fault(fault) => why_not_this_op(fault.op, fault.path.as_deref()),
        Step::Hold(hold) => why_not_this_op(hold.op, hold.path.as_deref()),
        Step::Reset(_)
        | Step::Latency(_)
        | Step::HoldLink(_)
        | Step::Partition(_)
        | Step::Heal(_)
        | Step::ResetLink(_) => Some("the live network has no faults"),
        Step::AppendLate(_) => Some("no edit can be timed to a live rename"),
        Step::Mkdir(at) if at.path.as_deref() == Some("rules") => None,
        Step::Write(Content { path, .. })
        | Step::Append(Content { path, .. })
        | Step::Truncate(Truncate { path, .. })
        | Step::Remove(AtPath { path })
        | Step::Mkdir(AtPath { path })
        | Step::Lock(AtPath { path })
        | Step::Unlock(AtPath { path }) => why_not_this_path(path.as_deref(), script),
        Step::Symlink(Symlink { path, to }) => {
            let link = script.home().join(path.as_deref().unwrap_or("rules/default.rules"));
            why_not_this_path(path.as_deref(), script).or(why_not_this_path(link.with_file_name(to).to_str(), script))
        }
        Step::Restart(_)
        | Step::Crash(_)
        | Step::PowerLoss(_)
        | Step::Close(_)
        | Step::EndTurn(_)
        | Step::Interrupt(_)
        | Step::Finish(_)
        | Step::Drop(_)
        | Step::Disconnect(_)
        | Step::Withdraw(_)
        | Step::Release(_)
        | Step::Dns(_)
        | Step::Race(_)
        | Step::Expect(_) => None,
    }
}

fn is_elsewhere(environment: Option<&EnvironmentId>) -> bool {
    environment.is_some_and(|id| *id != EnvironmentId::default())
}

fn why_not_this_turn(turn: &TurnSettings) -> Option<&'static str> {
    let is_known = |profile| [Profile::default(), Profile::Disabled, Profile::External].contains(&profile);
    first([
        (turn.reviewer.is_some_and(|reviewer| reviewer != Routing::User), "Guardian cannot be scripted live"),
        (
            turn.profiles.is_some() || turn.environments.as_ref().is_some_and(|all| *all != [EnvironmentId::default()]),
            ONE_ENVIRONMENT,
        ),
        (turn.honours_prefix_rules == Some(false), "the scripted model honours prefix rules"),
        (!turn.profile.is_none_or(is_known), "a live profile is `workspace-write`, `danger-full-access` or `external`"),
    ])
}

fn why_not_this_request(request: &Request, step: &Step, script: &Script) -> Option<&'static str> {
    first([
        (is_elsewhere(request.environment.as_ref()), ONE_ENVIRONMENT),
        (request.protocol() == Protocol::Socks5Udp, "the stand-in sends no UDP"),
        (
            script.network.mode == Mode::Limited && request.protocol() != Protocol::Http,
            "in limited mode Codex looks into a tunnel, and the stand-in speaks no TLS",
        ),
        (request.reuses.is_some() || request.peers != Peers::default(), "a live client has no habits and no flaws"),
        (request.port() == 0 || request.host.as_str().is_empty(), "no origin can listen there"),
    ])
    .or_else(|| Net::Turmoil.objection(step))
}

fn why_not_this_answer(reply: &Reply) -> Option<&'static str> {
    let is_odd = |text: &str| ![REJECTED_BY_USER, UNREADABLE_ANSWER].contains(&text);
    first([
        (reply.by.is_some_and(|by| by != Asked::User), "only the user answers live"),
        (
            matches!(reply.with, With::Timeout | With::Pass | With::McpAmendment | With::Lost | With::Error),
            "no client of the app-server can give this answer",
        ),
        (reply.text.as_deref().is_some_and(is_odd), "a client's refusal has no words of its own"),
    ])
}

fn why_not_this_command(command: &Command, script: &Script) -> Option<&'static str> {
    let argv = command.argv(script);
    let Some((_, _, text)) = as_shell_call(&argv, script) else {
        return Some(
            "Codex starts every command as `SHELL -c SCRIPT` or `SHELL -lc SCRIPT`, with a shell that it finds itself",
        );
    };
    first([
        (is_elsewhere(command.environment.as_ref()), ONE_ENVIRONMENT),
        (command.additional_permissions.is_some(), "the scripted model asks for no additional permissions"),
        (text.contains("apply_patch") || text.contains("applypatch"), "Codex would take this script for a patch"),
        (text.is_empty() || text.contains('\0') || text.len() > LONGEST_SCRIPT, "no shell can be handed this script"),
    ])
}

/// The shell, whether it is a login shell, and the script.
pub(super) fn as_shell_call<'a>(argv: &'a [String], script: &Script) -> Option<(&'a str, bool, &'a str)> {
    let [shell, flag, text] = argv else { return None };
    // Codex goes by a shell's name alone. It takes the user's if that has the name, and else the first on the PATH.
    let is_usual =
        shell.strip_prefix("/usr/bin/").is_some_and(|it| SHELLS.contains(&it) && it != basename(script.shell()));
    ((is_usual || shell == script.shell()) && (flag == "-c" || flag == "-lc")).then_some((shell, flag == "-lc", text))
}

/// A scenario says whether a patch is `preapproved`, and Codex works that out from the turn and the place of the files.
pub(crate) fn why_not_this_patch(preapproved: bool, policy: ApprovalPolicy, profile: Profile) -> Option<&'static str> {
    let may_ask = policy != ApprovalPolicy::Never
        && !matches!(policy, ApprovalPolicy::Granular(flags) if !flags.sandbox_approval);
    match preapproved {
        true => (policy == ApprovalPolicy::Untrusted).then_some("under `untrusted`, Codex preapproves no patch"),
        false => (!may_ask || profile != Profile::default()).then_some("in this turn, Codex asks about no patch"),
    }
}

fn why_not_this_op(op: Op, path: Option<&str>) -> Option<&'static str> {
    match op {
        Op::SyncDir if !path.is_some_and(|path| path.ends_with("rules")) => {
            Some("the home itself is not on the live disk; give a `sync-dir` the path `rules`")
        }
        Op::List
        | Op::Read
        | Op::Open
        | Op::Create
        | Op::Lock
        | Op::Write
        | Op::Sync
        | Op::Rename
        | Op::Remove
        | Op::SyncDir => None,
        Op::CreateDir | Op::Stat | Op::Resolve | Op::Recheck => {
            Some("the live disk cannot tell this call from the kernel's own")
        }
        Op::Lookup => Some("live names come from a hosts file, which does not fail"),
    }
}

fn why_not_this_path(path: Option<&str>, script: &Script) -> Option<&'static str> {
    let (path, rules) = (script.home().join(path?), script.home().join("rules"));
    let is_inside = path.starts_with(&rules) && path != rules && !has_dots(&path);
    (!is_inside).then_some("only what is inside the home's `rules` folder is on the live disk")
}

fn has_dots(path: &Path) -> bool {
    path.components().any(|part| part == Component::ParentDir)
}

fn leaves_its_root(path: &Path) -> bool {
    let deeper = |depth: usize, part| match part {
        Component::Normal(_) => Some(depth + 1),
        Component::ParentDir => depth.checked_sub(1),
        _ => Some(depth),
    };
    path.components().try_fold(0, deeper).is_none()
}
