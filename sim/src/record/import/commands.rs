//! The steps for commands and patches.
//!
//! Without raw events a transcript does not say whether a command was escalated, or which prefix it asked for. Those
//! are inferred as the least that explains its prompt, were there no rules.

use std::path::{Component, Path, PathBuf};

use permitsim_checker::internal::{Shape, shape};
use permitsim_engine::command::{self, AfterDenial, Canonical, CommandRequest, Requirement, assess};
use permitsim_engine::permissions::ApprovalPolicy;
use permitsim_engine::rules::Policy;
use serde_json::json;

use super::builder::{StepWriter, one, review_of};
use super::log::{Call, CallNo, Context, Prompt, PromptNo, PromptSubject};
use crate::codex::protocol::{Approval, Decision, SandboxKind};
use crate::codex::wording::Ending;
use crate::scenario::{Command, Expect, ExpectedReview, Name, Patch, SandboxDenial, Step};

/// An approval for the session, and the escalation that was inferred for its command.
pub(super) struct Grant {
    command: Canonical,
    cwd: PathBuf,
    escalated: bool,
}

pub(super) fn is_retry(prompt: &Prompt) -> bool {
    prompt.approval.reason.as_deref() == Some(AfterDenial::REASON)
}

/// The first line which shows that a call was let through, at this prompt or with none.
fn went_ahead(call: &Call, prompt: Option<&Prompt>) -> Option<usize> {
    let end = call.ending.as_ref().map(|ending| ending.line);
    match call.ending.as_ref().map(|ending| &ending.what) {
        Some(Ending::Refused(_)) => None,
        // Whatever else ran may have been the first attempt.
        ending if prompt.is_some_and(is_retry) => end.filter(|_| ending == Some(&Ending::Succeeded)),
        Some(Ending::Succeeded | Ending::Failed | Ending::Stopped(_)) => call.ran.or(end),
        Some(Ending::Other) | None => call.ran,
    }
}

/// Codex names a policy here by its debug text, and our engine as a user writes it.
fn in_either_spelling(why: &str) -> String {
    if why.starts_with("approval policy is ") {
        "approval policy is *; reject command *".to_owned()
    } else {
        why.to_owned()
    }
}

/// Whether a prompt's reason is a rule's, and not the model's justification.
fn is_from_a_rule(reason: &str) -> bool {
    reason.starts_with('`') && ["` requires approval", "` requires human approval"].iter().any(|it| reason.contains(it))
}

impl StepWriter<'_> {
    /// A call that had no prompt before it ran. One that shows no outcome is left out: its prompt may not have come yet.
    pub(super) fn unprompted(&mut self, number: CallNo) {
        let call = &self.log.calls[number];
        let has_outcome = match call.ending.as_ref().map(|ending| &ending.what) {
            // The server turns down or fails a patch for reasons of its own, before any approval.
            ending if call.paths.is_some() => ending == Some(&Ending::Succeeded),
            Some(Ending::Other) => call.command.is_some(),
            ending => ending.is_some() || call.ran.is_some(),
        };
        let has_outcome = has_outcome || call.is_unlogged;
        let is_known = call.paths.is_some() || call.command.is_some() || call.arguments.is_some();
        if has_outcome && is_known && !self.commands.contains_key(&number) && self.enter(call.thread) {
            let name = self.request(number, None);
            if call.is_unlogged {
                self.builder.draft.note_last("no line says whether it had a prompt, so nothing is expected of it");
            } else {
                self.expect_outcome(call, &name, None);
            }
        }
    }

    pub(super) fn ask_about_call(&mut self, number: CallNo, prompt: PromptNo) -> ExpectedReview {
        let (call, prompt) = (&self.log.calls[number], &self.log.prompts[prompt]);
        if call.paths.is_some() {
            return review_of(self.request(number, Some(prompt)));
        }
        let of = if is_retry(prompt) {
            let first = self.commands.get(&number).cloned().unwrap_or_else(|| self.request(number, None));
            let id = self.name('c');
            self.push(Step::SandboxDenial(SandboxDenial { id: id.clone(), of: first }));
            id
        } else {
            self.request(number, Some(prompt))
        };
        if !self.source.shows_prompts() {
            return review_of(of);
        }
        let reason = Some(prompt.approval.reason.clone().unwrap_or_default());
        let proposed = Some(prompt.approval.proposed_execpolicy_amendment.clone().unwrap_or_default());
        ExpectedReview { reason, proposed, ..review_of(of) }
    }

    /// Follows the end of a prompt, if that was about a command or a patch.
    pub(super) fn after_command_prompt(&mut self, number: PromptNo) {
        let prompt = &self.log.prompts[number];
        let PromptSubject::Call(call) = prompt.about else { return };
        // How the call ended says nothing of any but its last prompt.
        if self.log.calls[call].prompts.last() == Some(&number) && self.concluded.insert(number) {
            self.expect_outcome(&self.log.calls[call], &self.requests[&number].clone(), Some(prompt));
        }
    }

    /// Follows a sign that a call went ahead, if its prompt had had no answer by then.
    pub(super) fn expect_if_unanswered(&mut self, call: CallNo) {
        let call = &self.log.calls[call];
        let Some((&number, name)) = call.prompts.last().and_then(|last| self.requests.get_key_value(last)) else {
            return;
        };
        let prompt = &self.log.prompts[number];
        let Some(line) = went_ahead(call, Some(prompt)) else { return };
        if line > prompt.line
            && prompt.decision().is_none_or(|answer| answer.line > line)
            && self.concluded.insert(number)
        {
            self.expect(Expect { allowed: one(name), ..Expect::default() }, [line]);
        }
    }

    fn expect_outcome(&mut self, call: &Call, name: &Name, prompt: Option<&Prompt>) {
        let answer = prompt.and_then(Prompt::decision);
        let mut expect = Expect { prompts: self.prompts_so_far().filter(|_| prompt.is_none()), ..Expect::default() };
        let ending = call.ending.as_ref();
        let line = match (ending.map(|ending| &ending.what), went_ahead(call, prompt)) {
            (Some(Ending::Refused(why)), _) => {
                let is_plain = prompt.is_none() || answer.is_some_and(|answer| answer.what != Decision::Cancel);
                (expect.denied, expect.why) = (one(name), why.as_deref().filter(|_| is_plain).map(in_either_spelling));
                ending.map(|ending| ending.line)
            }
            (_, line @ Some(_)) => {
                expect.allowed = one(name);
                line
            }
            (_, None) => ending.filter(|_| prompt.is_none()).map(|ending| ending.line),
        };
        if let Some(line) = line {
            self.expect(expect, answer.map(|answer| answer.line).into_iter().chain([line]));
        }
    }

    /// Writes the call's `command` or `patch` step.
    fn request(&mut self, number: CallNo, prompt: Option<&Prompt>) -> Name {
        let call = &self.log.calls[number];
        let name = match &call.paths {
            Some(paths) => self.patch(call, paths, prompt),
            None => self.command(call, prompt),
        };
        self.commands.insert(number, name.clone());
        name
    }

    fn patch(&mut self, call: &Call, paths: &[PathBuf], prompt: Option<&Prompt>) -> Name {
        let id = self.name('p');
        let context = &self.sessions[call.thread].context;
        let preapproved = prompt.is_none() && paths.iter().all(|path| may_write(path, context, self.tmpdir.as_deref()));
        let patch = Patch {
            id: id.clone(),
            paths: paths.to_vec(),
            cwd: paths.iter().any(|path| path.is_relative()).then(|| context.cwd.clone()),
            reason: prompt.and_then(|prompt| prompt.approval.reason.clone()),
            preapproved,
            environment: self
                .environment(call.thread, prompt.and_then(|prompt| prompt.approval.environment_id.as_ref())),
            session: self.session(call.thread),
        };
        let inferred = preapproved.then_some("preapproved, since the sandbox may write to these files");
        self.infer(Step::Patch(Box::new(patch)), inferred.as_slice());
        id
    }

    fn command(&mut self, call: &Call, prompt: Option<&Prompt>) -> Name {
        let (id, approval) = (self.name('c'), prompt.map(|prompt| &prompt.approval));
        let (argv, cwd) = self.invocation(call, prompt);
        let mut step = Command {
            id: id.clone(),
            cwd: Some(cwd.clone()).filter(|cwd| !cwd.as_os_str().is_empty()),
            environment: self.environment(call.thread, approval.and_then(|it| it.environment_id.as_ref())),
            session: self.session(call.thread),
            ..Command::default()
        };
        let mut inferred = Vec::new();
        let permissions = if let Some(arguments) = &call.arguments {
            (step.escalated, step.tty) = (arguments.is_escalated(), arguments.tty == Some(true));
            (step.prefix_rule, step.justification) = (arguments.prefix_rule.clone(), arguments.justification.clone());
            arguments.additional_permissions.as_ref()
        } else {
            step.justification = approval.and_then(|it| it.reason.clone()).filter(|reason| !is_from_a_rule(reason));
            step.escalated = self.was_escalated(call, prompt, CommandRequest::new(&argv, cwd));
            inferred.push(if step.escalated { "escalated" } else { "not escalated" });
            let proposed = approval.and_then(|it| it.proposed_execpolicy_amendment.clone());
            step.prefix_rule = proposed.filter(|proposed| !is_proposed_unasked(proposed, &argv));
            inferred.extend(step.prefix_rule.as_ref().and(Some("prefix_rule, from the proposal")));
            approval.and_then(|it| it.additional_permissions.as_ref())
        };
        if approval.is_some_and(|it| it.kind.as_deref() == Some(Approval::HUMAN)) {
            inferred.extend(self.require_a_human(&argv, approval.and_then(|it| it.reason.as_deref())));
        }
        step.additional_permissions = permissions.map(ToString::to_string);
        match &argv[..] {
            [shell, flag, script] if shell == self.builder.draft.script.shell() && flag == "-lc" => {
                step.run = Some(script.clone());
            }
            _ => step.argv = Some(argv),
        }
        self.infer(Step::Command(Box::new(step)), &inferred);
        id
    }

    /// Only a managed rule brings a prompt that a human must answer. Adds one for the command, unless the setup has any.
    fn require_a_human(&mut self, argv: &[String], reason: Option<&str>) -> Option<&'static str> {
        if self.builder.knows_human_rules {
            return None;
        }
        let words = if let Shape::Plain(mut commands) = shape(argv) { commands.swap_remove(0) } else { argv.to_vec() };
        let pattern: Vec<_> = words.iter().map(|word| json!({ "token": word })).collect();
        let mut rule = json!({ "pattern": pattern, "decision": "prompt-user" });
        if let Some((_, why)) = reason.and_then(|reason| reason.split_once("` requires human approval: ")) {
            rule["justification"] = why.into();
        }
        let mut managed = json!(self.builder.draft.script.managed);
        let rules = managed["prefix_rules"].as_array_mut()?;
        if !rules.contains(&rule) {
            rules.push(rule);
        }
        self.builder.draft.script.managed = serde_json::from_value(managed).ok()?;
        self.builder.warn("a managed `prompt-user` rule was in force, and no line holds it; the scenario's `managed` has one for each command that met it".to_owned());
        Some("a managed prompt-user rule for it")
    }

    /// The argv and the working directory. A call that a rule refused has only the model's arguments to go by.
    fn invocation(&mut self, call: &Call, prompt: Option<&Prompt>) -> (Vec<String>, PathBuf) {
        let (approval, arguments) = (prompt.map(|prompt| &prompt.approval), call.arguments.as_ref());
        let script = &mut self.builder.draft.script;
        let own_shell = arguments.and_then(|arguments| arguments.shell.as_deref());
        let argv = match approval.and_then(|it| it.command.as_ref()).or(call.command.as_ref()) {
            Some(quoted) => {
                shlex::split(quoted).filter(|argv| !argv.is_empty()).unwrap_or_else(|| vec![quoted.clone()])
            }
            None => {
                let flag = if arguments.is_some_and(|arguments| arguments.login == Some(false)) { "-c" } else { "-lc" };
                let text = arguments.map_or("", |arguments| &arguments.cmd);
                [own_shell.unwrap_or(script.shell()), flag, text].map(String::from).into()
            }
        };
        let workdir = arguments.and_then(|arguments| arguments.workdir.as_deref());
        let cwd = approval.and_then(|it| it.cwd.clone()).or_else(|| call.cwd.clone());
        let home = &self.sessions[call.thread].context.cwd;
        (argv, cwd.unwrap_or_else(|| workdir.map_or_else(|| home.clone(), |workdir| home.join(workdir))))
    }

    fn was_escalated(&mut self, call: &Call, prompt: Option<&Prompt>, request: CommandRequest) -> bool {
        let session = &mut self.sessions[call.thread];
        let no_rules = Policy::default();
        let mut context = command::Context::new(&no_rules);
        (context.approval_policy, context.profile) = (session.context.policy, session.context.sandbox.profile());
        let plain = assess(&request, &context);
        let grant = session.grants.iter().rfind(|grant| grant.command == plain.canonical && grant.cwd == request.cwd);
        let Some(prompt) = prompt else { return grant.is_some_and(|grant| grant.escalated) };
        let escalated = match prompt.approval.reason.as_deref() {
            _ if prompt.approval.additional_permissions.is_some() => false,
            // An approval for the session would have covered the same call again.
            _ if grant.is_some() => true,
            _ if prompt.approval.kind.as_deref() == Some(Approval::HUMAN) => false,
            Some(reason) if is_from_a_rule(reason) => false,
            _ => !matches!(plain.requirement, Requirement::NeedsApproval { .. }),
        };
        if prompt.decision().is_some_and(|answer| answer.what == Decision::AcceptForSession) {
            session.grants.push(Grant { command: plain.canonical, cwd: request.cwd, escalated });
        }
        escalated
    }
}

/// The user's shell: that of the first command which did not ask for one of its own.
pub(super) fn configured_shell(calls: &[Call]) -> Option<String> {
    let by_default = calls.iter().filter(|call| call.arguments.as_ref().is_none_or(|it| it.shell.is_none()));
    let mut argvs = by_default.filter_map(|call| shlex::split(call.command.as_ref()?));
    argvs.find(|argv| shape(argv) != Shape::Bare).map(|mut argv| argv.swap_remove(0))
}

/// With no prefix asked for, the proposal is the whole of the first command.
fn is_proposed_unasked(proposed: &[String], argv: &[String]) -> bool {
    proposed == argv || matches!(shape(argv), Shape::Plain(commands) if commands[0] == proposed)
}

/// Codex asks about a patch only if the sandbox may not write to its files, or under `untrusted`.
pub(super) fn may_write(path: &Path, Context { policy, sandbox, cwd }: &Context, tmpdir: Option<&Path>) -> bool {
    let path = cwd.join(path);
    let tmp = (!sandbox.exclude_slash_tmp).then(|| Path::new("/tmp"));
    let tmpdir = tmpdir.filter(|_| sandbox.exclude_tmpdir_env_var == Some(false));
    let mut roots = sandbox.writable_roots.iter().chain([cwd]).map(PathBuf::as_path).chain(tmp).chain(tmpdir);
    *policy != ApprovalPolicy::Untrusted
        && match sandbox.kind {
            SandboxKind::ReadOnly => false,
            SandboxKind::WorkspaceWrite => {
                path.components().all(|part| part != Component::ParentDir) && roots.any(|root| path.starts_with(root))
            }
            SandboxKind::DangerFullAccess | SandboxKind::ExternalSandbox => true,
        }
}
