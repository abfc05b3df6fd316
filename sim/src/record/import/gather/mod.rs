//! From a transcript's messages to the [`Log`] of each process in it.

mod calls;
mod prompts;

use std::collections::{BTreeMap, BTreeSet};

use serde::de::{DeserializeOwned, Error as _, IgnoredAny};

use super::code_mode::CodeScript;
use super::log::{AtLine, CallNo, Context, Event, Log, PromptNo, PromptSubject, Thread, ThreadNo};
use crate::codex::protocol::{self as wire, Head, OfItem, Params, Response, Settings, ThreadAndTurn};
use crate::codex::wording::{self, ParseFailure};
use crate::record::transcript::{Direction, Reader};

type Read<T = ()> = serde_json::Result<T>;

/// What could not be imported, each with the first line that shows it.
pub(super) type Gaps = BTreeMap<&'static str, usize>;

/// A client's request whose response matters.
enum PendingRequest {
    Initialize,
    Thread,
    Turn(ThreadNo),
    /// With its line.
    Interrupt(usize),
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
    /// The overrides of a `turn/start`, with its id. They count only if the server takes the request.
    proposed: Option<(String, Settings)>,
    script: CodeScript,
    /// The line that first names it, until one says where it came from.
    unexplained: Option<usize>,
}

#[derive(Default)]
pub(super) struct LogBuilder {
    pub(super) log: Log,
    gaps: Gaps,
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

fn is_error(reader: &Reader<'_>) -> Read<bool> {
    Ok(reader.message::<Response<IgnoredAny>>()?.error.is_some())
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
            (Direction::In, Some("turn/start"), Some(id)) => {
                if let Some(thread) = self.known_thread(reader)? {
                    self.now[thread].proposed = Some((id.clone(), params(reader)?));
                    self.awaited.insert(id, PendingRequest::Turn(thread));
                }
            }
            (Direction::In, Some("turn/interrupt"), Some(id)) => {
                if let Some(thread) = self.known_thread(reader)? {
                    self.awaited.insert(id, PendingRequest::Interrupt(self.line));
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

    pub(super) fn finish(mut self) -> (Log, Gaps) {
        let first = self.now.iter().find_map(|thread| thread.unexplained);
        let missing = "the start of this thread is missing, so it gets the default policy and sandbox";
        self.gaps.extend(first.map(|line| (missing, line)));
        (self.log, self.gaps)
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
                if let Some(wire::Initialized { codex_home, user_agent }) = response.result {
                    let version = |agent: String| Some(agent.split_once(" (")?.0.rsplit_once('/')?.1.to_owned());
                    (self.log.home, self.log.version) = (codex_home, user_agent.and_then(version));
                }
            }
            Some(PendingRequest::Turn(thread)) => {
                let proposed = self.now[thread].proposed.take_if(|(request, _)| request == id);
                if let (Some((_, settings)), false) = (proposed, is_error(reader)?) {
                    self.apply(thread, settings);
                }
            }
            Some(PendingRequest::Interrupt(line)) => {
                if let (Some(place), true) =
                    (self.log.events.iter().rposition(|event| event.line == line), is_error(reader)?)
                {
                    self.log.events.remove(place);
                }
            }
            Some(PendingRequest::Thread) => match reader.message::<Response<Settings>>()? {
                Response { result: Some(mut settings), .. } => {
                    let described = settings.thread.take().ok_or_else(|| serde_json::Error::missing_field("thread"))?;
                    let thread = self.open(described);
                    self.now[thread].unexplained = None;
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
            "item/started" | "item/completed" => match &*item::<wire::ItemKind>(reader)?.kind {
                "commandExecution" | "fileChange" => self.item(item(reader)?, method == "item/completed", reader)?,
                "subAgentActivity" | "collabAgentToolCall" => {
                    let parent = self.thread(params::<ThreadAndTurn>(reader)?.thread_id)?;
                    item::<wire::AgentItem>(reader)?.children().into_iter().for_each(|child| self.adopt(parent, child));
                }
                _ => {}
            },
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
                    let is_opening = self
                        .awaited
                        .values()
                        .any(|it| matches!(it, PendingRequest::Initialize | PendingRequest::Thread));
                    if let Some((thread, _)) = latest.filter(|(_, now)| !now.has_had_a_turn && !is_opening) {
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
            ..Thread::default()
        });
        self.thread_with_id.insert(described.id, thread);
        thread
    }

    /// A child's own first messages can overtake the item that announces it.
    fn adopt(&mut self, parent: ThreadNo, id: String) {
        let child = self.thread(Some(id)).expect("it has an id");
        if child <= parent || self.now[child].unexplained.take().is_none() {
            return;
        }
        let (context, environments) = (self.now[parent].context.clone(), self.log.threads[parent].environments.clone());
        for event in self.log.events.iter_mut().rev() {
            match &mut event.what {
                Event::TurnBegan(thread, own) if *thread == child => **own = context.clone(),
                Event::ThreadOpened(thread) if *thread == child => break,
                _ => {}
            }
        }
        self.now[child].context = context.clone();
        self.log.threads[child] = Thread { parent: Some(parent), context, environments, ..Thread::default() };
    }

    fn add_thread(&mut self, thread: Thread) -> ThreadNo {
        self.now.push(ThreadState { context: thread.context.clone(), ..ThreadState::default() });
        self.log.threads.push(thread);
        self.push(Event::ThreadOpened(self.now.len() - 1));
        self.now.len() - 1
    }

    fn apply(&mut self, thread: ThreadNo, settings: Settings) {
        if settings.approvals_reviewer.is_some_and(|reviewer| reviewer != "user") {
            self.gap(super::AUTOMATIC_REVIEWS);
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
        let is_new = !self.thread_with_id.contains_key(&id);
        let thread = self.open(wire::Thread { id, parent_thread_id: None, environments: None });
        if is_new {
            self.now[thread].unexplained = Some(self.line);
        }
        Ok(thread)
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
        if let Some((_, settings)) = self.now[thread].proposed.take() {
            self.apply(thread, settings);
        }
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
}
