//! From a transcript's messages to the [`Log`] of each process in it.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::{DeserializeOwned, Error as _};

use super::log::{
    AtLine, Call, CallNo, Context, Event, Log, Prompt, PromptNo, PromptSubject, Target, Thread, ThreadNo,
};
use crate::codex::protocol::{
    self as wire, Approval, Decision, Head, Item, OfItem, Params, Response, Settings, ThreadAndTurn,
};
use crate::codex::wording::{self, Ending, ParseFailure};
use crate::record::transcript::{Direction, Reader};

type Read<T = ()> = serde_json::Result<T>;

/// A client's request whose response matters.
enum PendingRequest {
    Initialize,
    Thread,
}

/// What is known of a thread at the line in hand.
#[derive(Default)]
struct ThreadState {
    context: Context,
    has_had_a_turn: bool,
    in_turn: bool,
    turn_id: Option<String>,
    /// The line that began the latest turn.
    turn: usize,
    calls: BTreeMap<String, CallNo>,
    /// The commands that have not ended.
    running: BTreeSet<CallNo>,
    /// Network prompts whose command may not have shown itself yet.
    unplaced: Vec<PromptNo>,
    /// Prompts that were answered with a rule, and have had no warning and no notice.
    saving: Vec<PromptNo>,
}

#[derive(Default)]
pub(super) struct LogBuilder {
    pub(super) log: Log,
    /// What could not be imported, each with the first line that shows it.
    pub(super) gaps: BTreeMap<&'static str, usize>,
    line: usize,
    awaited: BTreeMap<String, PendingRequest>,
    prompt_with_id: BTreeMap<String, PromptNo>,
    thread_with_id: BTreeMap<String, ThreadNo>,
    now: Vec<ThreadState>,
    judged: BTreeSet<CallNo>,
}

fn params<P: DeserializeOwned>(reader: &Reader<'_>) -> Read<P> {
    reader.message::<Params<P>>().map(|message| message.params)
}

fn item<I: DeserializeOwned>(reader: &Reader<'_>) -> Read<I> {
    params::<OfItem<I>>(reader).map(|params| params.item)
}

impl LogBuilder {
    /// Takes the message in hand. Fails if it bears on approvals and cannot be understood.
    pub(super) fn take(&mut self, direction: Direction, head: Head, reader: &Reader<'_>) -> Read {
        self.line = reader.line;
        let id = head.id.map(|id| id.to_string());
        match (direction, head.method.as_deref(), id) {
            (Direction::In, Some("initialize"), Some(id)) => drop(self.awaited.insert(id, PendingRequest::Initialize)),
            (Direction::In, Some("thread/start" | "thread/resume" | "thread/fork"), Some(id)) => {
                self.awaited.insert(id, PendingRequest::Thread);
            }
            (Direction::In, Some("turn/start"), _) => {
                if let Some(thread) = self.known_thread(reader)? {
                    self.apply(thread, params(reader)?);
                }
            }
            (Direction::In, Some("turn/interrupt"), _) => {
                if let Some(thread) = self.known_thread(reader)? {
                    self.push(Event::Interrupted(thread));
                }
            }
            (Direction::In, None, Some(id)) => self.answer(&id, reader),
            (Direction::Out, None, Some(id)) => self.response(&id, reader)?,
            (Direction::Out, Some(method), Some(id)) => self.request(method, id, reader)?,
            (Direction::Out, Some(method), None) => self.notification(method, reader)?,
            _ => {}
        }
        Ok(())
    }

    fn push(&mut self, what: Event) {
        self.log.events.push(self.seen(what));
    }

    fn seen<T>(&self, what: T) -> AtLine<T> {
        AtLine { what, line: self.line }
    }

    fn gap(&mut self, what: &'static str) {
        self.gaps.entry(what).or_insert(self.line);
    }

    fn response(&mut self, id: &str, reader: &Reader<'_>) -> Read {
        match self.awaited.remove(id) {
            Some(PendingRequest::Initialize) => {
                let response: Response<wire::Initialized> = reader.message()?;
                self.log.home = response.result.and_then(|result| result.codex_home);
            }
            Some(PendingRequest::Thread) => match reader.message::<Response<Settings>>()? {
                Response { result: Some(mut settings), .. } => {
                    let described = settings.thread.take().ok_or_else(|| serde_json::Error::missing_field("thread"))?;
                    let thread = self.open(described);
                    self.apply(thread, settings);
                }
                Response { error: Some(error), .. } if error.message.contains(wording::NOT_LOADED) => {
                    self.add_thread(Thread { refusal: Some(error.message), ..Thread::default() });
                }
                _ => {}
            },
            None => {}
        }
        Ok(())
    }

    fn notification(&mut self, method: &str, reader: &Reader<'_>) -> Read {
        match method {
            "thread/started" => {
                if let Some(described) = params::<Settings>(reader)?.thread {
                    self.open(described);
                }
            }
            "thread/settings/updated" => {
                if let Some(thread) = self.known_thread(reader)? {
                    self.apply(thread, params::<wire::SettingsUpdated>(reader)?.thread_settings);
                }
            }
            "thread/closed" => {
                let closed = params::<ThreadAndTurn>(reader)?.thread_id.and_then(|id| self.thread_with_id.remove(&id));
                closed.into_iter().for_each(|thread| self.push(Event::ThreadClosed(thread)));
            }
            "turn/started" => {
                let thread = self.thread(params::<ThreadAndTurn>(reader)?.thread_id)?;
                self.begin_turn(thread, params::<wire::OfTurn>(reader)?.turn.id);
            }
            "turn/completed" => {
                let thread = self.thread(params::<ThreadAndTurn>(reader)?.thread_id)?;
                self.end_turn(thread, params::<wire::OfTurn>(reader)?.turn);
            }
            // It follows the calls of one model response, so what starts later cannot have made an earlier request.
            "thread/tokenUsage/updated" => {
                if let Ok(Some(thread)) = self.known_thread(reader) {
                    self.place_prompts(thread);
                    let prompts = &self.log.prompts;
                    let is_orphan =
                        |about: &PromptSubject| matches!(about, PromptSubject::Host(_, calls) if calls.is_empty());
                    self.now[thread].unplaced.retain(|prompt| is_orphan(&prompts[*prompt].about));
                }
            }
            "item/started" | "item/completed" => {
                if matches!(&*item::<wire::ItemKind>(reader)?.kind, "commandExecution" | "fileChange") {
                    self.item(item(reader)?, method == "item/completed", reader)?;
                }
            }
            "rawResponseItem/completed" => self.raw_item(reader)?,
            "serverRequest/resolved" => {
                let id = params::<wire::Resolved>(reader)?.request_id.to_string();
                if let Some(&prompt) = self.prompt_with_id.get(&id) {
                    self.log.prompts[prompt].withdrawn |= self.log.prompts[prompt].answer.is_none();
                    self.push(Event::Resolved(prompt));
                }
            }
            "warning" => self.warning(params::<wire::Message>(reader)?.message, reader)?,
            "configWarning" => {
                if let Some(damage) = ParseFailure::of(params(reader)?) {
                    self.log.damage = Some(self.seen(damage));
                    // It can come on either side of the response that opens its thread.
                    let latest = self.log.threads.last_mut().zip(self.now.last());
                    if let Some((thread, _)) = latest.filter(|(_, now)| !now.has_had_a_turn && self.awaited.is_empty())
                    {
                        thread.damage.clone_from(&self.log.damage);
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// A thread that the process has loaded is the same session, however often it is announced or resumed.
    fn open(&mut self, described: wire::Thread) -> ThreadNo {
        if let Some(known) = self.thread_with_id.get(&described.id) {
            return *known;
        }
        let parent = described.parent_thread_id.and_then(|id| self.thread_with_id.get(&id).copied());
        let thread = self.add_thread(Thread {
            parent,
            context: parent.map(|parent| self.now[parent].context.clone()).unwrap_or_default(),
            environments: described.environments.into_iter().flatten().map(|one| one.environment_id).collect(),
            damage: self.log.damage.clone().filter(|_| parent.is_none()),
            refusal: None,
        });
        self.thread_with_id.insert(described.id, thread);
        thread
    }

    fn add_thread(&mut self, thread: Thread) -> ThreadNo {
        self.now.push(ThreadState { context: thread.context.clone(), ..ThreadState::default() });
        self.log.threads.push(thread);
        self.push(Event::ThreadOpened(self.now.len() - 1));
        self.now.len() - 1
    }

    fn apply(&mut self, thread: ThreadNo, settings: Settings) {
        if settings.approvals_reviewer.is_some_and(|reviewer| reviewer != "user") {
            self.gap("automatic reviews are not imported, so replay will prompt where the reviewer decided");
        }
        let ThreadState { context, has_had_a_turn, .. } = &mut self.now[thread];
        context.policy = settings.approval_policy.map_or(context.policy, |policy| policy.ours());
        settings.sandbox.into_iter().for_each(|sandbox| context.sandbox = sandbox);
        settings.cwd.into_iter().for_each(|cwd| context.cwd = cwd);
        if !*has_had_a_turn {
            self.log.threads[thread].context = context.clone();
        }
    }

    fn known_thread(&self, reader: &Reader<'_>) -> Read<Option<ThreadNo>> {
        Ok(params::<ThreadAndTurn>(reader)?.thread_id.and_then(|id| self.thread_with_id.get(&id).copied()))
    }

    fn thread(&mut self, id: Option<String>) -> Read<ThreadNo> {
        let id = id.ok_or_else(|| serde_json::Error::missing_field("threadId"))?;
        if !self.thread_with_id.contains_key(&id) {
            self.gap("the start of this thread is missing, so it gets the default policy and sandbox");
        }
        Ok(self.open(wire::Thread { id, parent_thread_id: None, environments: None }))
    }

    /// The thread of a call or a prompt. That of a new turn begins the turn, if no line has.
    fn enter(&mut self, reader: &Reader<'_>) -> Read<ThreadNo> {
        let ThreadAndTurn { thread_id, turn_id } = params(reader)?;
        let thread = self.thread(thread_id)?;
        let now = &self.now[thread];
        if !now.in_turn && (!now.has_had_a_turn || turn_id != now.turn_id) {
            self.begin_turn(thread, turn_id);
        }
        Ok(thread)
    }

    fn begin_turn(&mut self, thread: ThreadNo, id: Option<String>) {
        let now = &mut self.now[thread];
        (now.has_had_a_turn, now.in_turn, now.turn_id, now.turn) = (true, true, id, self.line);
        let context = Box::new(now.context.clone());
        self.push(Event::TurnBegan(thread, context));
    }

    fn end_turn(&mut self, thread: ThreadNo, turn: wire::Turn) {
        let (now, calls) = (&mut self.now[thread], &self.log.calls);
        now.in_turn = false;
        now.unplaced.clear();
        // Only a process can outlive its turn.
        now.running.retain(|call| calls[*call].ran.is_some());
        let interrupted = turn.status.as_deref() == Some("interrupted");
        self.push(if interrupted { Event::Interrupted(thread) } else { Event::TurnEnded(thread) });
    }

    /// Stops looking for the commands of the network prompts that have closed.
    fn place_prompts(&mut self, thread: ThreadNo) {
        let prompts = &self.log.prompts;
        self.now[thread].unplaced.retain(|prompt| prompts[*prompt].answer.is_none() && !prompts[*prompt].withdrawn);
    }

    fn known_call(&self, id: &str, reader: &Reader<'_>) -> Read<Option<CallNo>> {
        Ok(self.known_thread(reader)?.and_then(|thread| self.now[thread].calls.get(id).copied()))
    }

    fn add_call(&mut self, id: &str, reader: &Reader<'_>) -> Read<CallNo> {
        let (thread, call) = (self.enter(reader)?, self.log.calls.len());
        self.log.calls.push(Call { thread, turn: self.now[thread].turn, began: self.line, ..Call::default() });
        self.now[thread].calls.insert(id.to_owned(), call);
        self.now[thread].running.insert(call);
        Ok(call)
    }

    /// The call that has this id and has not ended, or else a new one: a model may use an id twice.
    fn live_call(&mut self, id: &str, reader: &Reader<'_>) -> Read<CallNo> {
        let known = self.known_call(id, reader)?;
        match known.filter(|call| self.now[self.log.calls[*call].thread].running.contains(call)) {
            Some(call) => Ok(call),
            None => self.add_call(id, reader),
        }
    }

    fn item(&mut self, item: Item, is_complete: bool, reader: &Reader<'_>) -> Read {
        // What the user types, and input for a running process, is not put to the policy.
        if matches!(item.source.as_deref(), Some("userShell" | "unifiedExecInteraction")) {
            return Ok(());
        }
        let number = match self.known_call(&item.id, reader)?.filter(|_| is_complete) {
            Some(known) => known,
            None => self.live_call(&item.id, reader)?,
        };
        let ending = is_complete.then(|| Ending::of_item(&item));
        let call = &mut self.log.calls[number];
        (call.command, call.cwd) = (call.command.take().or(item.command), call.cwd.take().or(item.cwd));
        if let Some(changes) = item.changes {
            let touched = |change: wire::Change| [Some(change.path), change.kind.and_then(|kind| kind.move_path)];
            call.paths = Some(changes.into_iter().flat_map(touched).flatten().collect());
        } else if call.began == self.line {
            for prompt in &self.now[call.thread].unplaced {
                if let PromptSubject::Host(_, candidates) = &mut self.log.prompts[*prompt].about {
                    candidates.insert(number);
                }
            }
        }
        self.judge(number);
        if item.process_id.is_some() && !is_complete {
            self.see_running(number);
        }
        ending.into_iter().for_each(|ending| self.end(number, ending));
        Ok(())
    }

    fn raw_item(&mut self, reader: &Reader<'_>) -> Read {
        let wire::ItemKind { kind, name } = item(reader)?;
        match (kind.as_str(), name.as_ref().and_then(|name| name.as_str())) {
            ("function_call", Some("exec_command" | "shell_command")) => {
                let function: wire::FunctionCall = item(reader)?;
                // Arguments that do not parse are the model's mistake, and no command comes of them.
                if let Ok(arguments) = serde_json::from_str(&function.arguments) {
                    let call = self.add_call(&function.call_id, reader)?;
                    self.log.calls[call].arguments = Some(arguments);
                }
            }
            ("function_call_output", _) => {
                let id = item::<wire::CallId>(reader)?.call_id.unwrap_or_default();
                let call = self.known_call(&id, reader)?.filter(|call| self.log.calls[*call].arguments.is_some());
                if let Some((call, told)) =
                    call.and_then(|call| Some((call, item::<wire::FunctionOutput>(reader).ok()?)))
                {
                    self.judge(call);
                    match Ending::of_output(&told.output) {
                        Some(ending) => self.end(call, ending),
                        None => self.see_running(call),
                    }
                }
            }
            ("message", _) => self.notice(reader),
            _ => {}
        }
        Ok(())
    }

    /// Only the server speaks as the developer, so neither the user nor the model can pass for it.
    fn notice(&mut self, reader: &Reader<'_>) {
        let Ok(Some(thread)) = self.known_thread(reader) else { return };
        // Most messages are of no interest, and may be long.
        if self.now[thread].saving.is_empty() || !item::<wire::Speaker>(reader).is_ok_and(|it| it.role == "developer") {
            return;
        }
        let parts = item::<wire::RawMessage>(reader).into_iter().flat_map(|message| message.content);
        for saved in parts.flat_map(|part| wording::saved_by(&part.text)) {
            let (saving, prompts) = (&mut self.now[thread].saving, &mut self.log.prompts);
            let asked_for_it =
                |prompt: &PromptNo| prompts[*prompt].decision().is_some_and(|answer| answer.what == saved);
            if let Some(place) = saving.iter().rposition(asked_for_it) {
                prompts[saving.remove(place)].notice = Some(self.line);
            }
        }
    }

    fn see_running(&mut self, call: CallNo) {
        if self.log.calls[call].ran.is_none() {
            self.log.calls[call].ran = Some(self.line);
            self.push(Event::Ran(call));
        }
    }

    fn judge(&mut self, call: CallNo) {
        if self.judged.insert(call) {
            self.push(Event::Judged(call));
        }
    }

    /// An item and a raw event may both report it. What the model was told of a rejection outranks the item's status.
    fn end(&mut self, number: CallNo, ending: Ending) {
        let (is_rejection, ending) =
            (matches!(ending, Ending::Refused(Some(_)) | Ending::Stopped(_)), self.seen(ending));
        let call = &mut self.log.calls[number];
        let (thread, is_first) = (call.thread, call.ending.is_none());
        if call
            .ending
            .as_ref()
            .is_none_or(|known| known.what != ending.what && (is_rejection || known.what == Ending::Other))
        {
            call.ending = Some(ending);
        }
        if is_first {
            self.now[thread].running.remove(&number);
            self.place_prompts(thread);
            self.push(Event::Ended(number));
        }
    }

    fn request(&mut self, method: &str, id: String, reader: &Reader<'_>) -> Read {
        self.prompt_with_id.remove(&id);
        match method {
            "item/commandExecution/requestApproval" | "item/fileChange/requestApproval" => {}
            "item/permissions/requestApproval" | "execCommandApproval" | "applyPatchApproval" => {
                self.gap("prompts for permissions, and those of the first protocol version, are not imported");
                return Ok(());
            }
            _ => return Ok(()),
        }
        let approval: Approval = params(reader)?;
        if approval.kind.as_deref() == Some("writeStdin") {
            self.gap("prompts about input for a running process are not imported");
            return Ok(());
        }
        let (thread, prompt) = (self.enter(reader)?, self.log.prompts.len());
        let about = match Target::of(&approval.item_id) {
            Some(target) => {
                self.now[thread].unplaced.push(prompt);
                PromptSubject::Host(target, self.now[thread].running.clone())
            }
            None if approval.network_approval_context.is_some() => {
                return Err(serde_json::Error::custom("its itemId is not network#ENVIRONMENT#PROTOCOL#HOST#PORT#UUID"));
            }
            None => {
                let number = self.live_call(&approval.item_id, reader)?;
                let call = &mut self.log.calls[number];
                call.prompts.push(prompt);
                call.command = call.command.take().or_else(|| approval.command.clone());
                if method.contains("fileChange") {
                    call.paths.get_or_insert_default();
                } else if call.command.is_none() && call.arguments.is_none() {
                    return Err(serde_json::Error::missing_field("command"));
                }
                PromptSubject::Call(number)
            }
        };
        let environment = if let PromptSubject::Host(target, _) = &about { Some(&target.environment) } else { None };
        let environments = &mut self.log.threads[thread].environments;
        let environment = environment.or(approval.environment_id.as_ref());
        environments.extend(environment.filter(|named| !environments.contains(named)).cloned());
        let (turn, line) = (self.now[thread].turn, self.line);
        self.log.prompts.push(Prompt {
            thread,
            turn,
            line,
            approval,
            about,
            answer: None,
            withdrawn: false,
            warning: None,
            notice: None,
        });
        self.prompt_with_id.insert(id, prompt);
        self.push(Event::Asked(prompt));
        Ok(())
    }

    fn answer(&mut self, id: &str, reader: &Reader<'_>) {
        let Some(number) = self.prompt_with_id.remove(id) else { return };
        let decided = reader.message::<Response<wire::Decided>>().ok().and_then(|response| response.result);
        let decision = decided.map_or(Decision::Unreadable, |decided| decided.decision);
        let answer = self.seen(decision);
        let prompt = &mut self.log.prompts[number];
        prompt.answer = Some(answer);
        if warning_of(prompt).is_some() {
            self.now[prompt.thread].saving.push(number);
        }
        self.push(Event::Answered(number));
    }

    fn warning(&mut self, text: String, reader: &Reader<'_>) -> Read {
        if ![wording::HOST_NOT_SAVED, wording::PREFIX_NOT_SAVED].iter().any(|start| text.starts_with(start)) {
            return Ok(());
        }
        let thread = self.known_thread(reader)?;
        let fits =
            |prompt: &PromptNo| warning_of(&self.log.prompts[*prompt]).is_some_and(|start| text.starts_with(start));
        let saving = thread.map(|thread| &mut self.now[thread].saving);
        match saving.and_then(|saving| Some(saving.remove(saving.iter().rposition(fits)?))) {
            Some(prompt) => self.log.prompts[prompt].warning = Some(self.seen(text)),
            None => self.gap("this warning follows no answer that saves a rule, so it is left out"),
        }
        Ok(())
    }
}

/// If the prompt's answer saves a rule, how a warning about that would start.
pub(super) fn warning_of(prompt: &Prompt) -> Option<&'static str> {
    match (&prompt.decision()?.what, &prompt.about) {
        (Decision::AcceptWithExecpolicyAmendment { .. }, _) => Some(wording::PREFIX_NOT_SAVED),
        (Decision::ApplyNetworkPolicyAmendment { .. }, PromptSubject::Host(..)) => Some(wording::HOST_NOT_SAVED),
        _ => None,
    }
}
