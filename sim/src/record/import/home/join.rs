//! Joins the facts of one process into a [`Log`]: its threads and turns, its commands and patches, and their answers.
//!
//! Codex logs no prompt, so each is known only by its answer.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use permitsim_engine::command::AfterDenial;
use permitsim_engine::permissions::ApprovalPolicy;

use super::facts::{Fact, Item, Line, Member, Row, What};
use super::requests::Traffic;
use crate::codex::protocol::{Approval, Arguments, Decision};
use crate::codex::wording::{self, Ending, ParseFailure, StopReason};
use crate::record::import::AUTOMATIC_REVIEWS;
use crate::record::import::code_mode::{self, CodeScript};
use crate::record::import::gather::Gaps;
use crate::record::import::log::{
    AtLine, Call, CallNo, Context, Event, Log, Prompt, PromptNo, PromptSubject, Target, Thread, ThreadNo,
};

const OF_NO_CALL: &str = "this answer is about no command or patch that the rollout has, so it is left out";

#[derive(Default)]
struct ThreadState {
    context: Context,
    has_automatic_reviews: bool,
    /// The line that began the latest turn, and the place of its event until it ends.
    turn: (usize, Option<usize>),
    calls: BTreeMap<String, CallNo>,
    script: CodeScript,
    script_line: usize,
    /// Prompts that were answered with a rule, and have had no warning and no notice.
    saving: Vec<PromptNo>,
}

/// What is known of a call besides what the log keeps.
struct CallState {
    /// The line by which Codex had judged it.
    judged: usize,
    /// Whether anybody but the user could have been asked about it.
    reviewers: Reviewers,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reviewers {
    Nobody,
    User,
    Automatic,
}

#[derive(Default)]
pub(super) struct Joiner {
    pub(super) log: Log,
    pub(super) gaps: Gaps,
    pub(super) traffic: Traffic,
    pub(super) line: usize,
    /// The lines of the rows that could not be read.
    pub(super) unreadable: Vec<usize>,
    parents: Vec<Option<Member>>,
    threads: BTreeMap<Member, ThreadNo>,
    now: Vec<ThreadState>,
    calls: Vec<CallState>,
    /// The answers to prompts that name no call.
    by_a_human: Vec<(ThreadNo, AtLine<Decision>)>,
    rules: Option<String>,
    damage: Option<AtLine<ParseFailure>>,
}

impl Joiner {
    /// `facts` are in the order of their times, and the log holds every answer between the lines `logged`.
    pub(super) fn join(facts: Vec<Fact>, parents: Vec<Option<Member>>, logged: Range<usize>) -> (Log, Gaps) {
        let mut joiner = Self { parents, ..Self::default() };
        for (line, fact) in facts.into_iter().enumerate() {
            joiner.line = line;
            match fact.what {
                What::Line(member, line) => {
                    let thread = joiner.thread(member);
                    joiner.take_line(thread, line);
                }
                What::Row(member, row) => joiner.take_row(member, row),
            }
        }
        joiner.log.evidence_ends = Some(logged.end.saturating_sub(1));
        joiner.place_human_answers();
        joiner.place_requests();
        joiner.place_calls(&logged);
        // Of the events of one line, a prompt comes after what it is about, and before what closes it.
        joiner.log.events.sort_by_key(|event| {
            let rank = match event.what {
                Event::ThreadOpened(_) | Event::TurnBegan(..) => 0,
                Event::Judged(_) | Event::Requested(_) | Event::Left(_) => 1,
                Event::Asked(_) => 2,
                Event::Ended(_) => 4,
                _ => 3,
            };
            (event.line, rank)
        });
        (joiner.log, joiner.gaps)
    }

    pub(super) fn add_event(&mut self, what: Event, line: usize) {
        self.log.events.push(AtLine { what, line });
    }

    pub(super) fn gap(&mut self, what: &'static str, line: usize) {
        self.gaps.entry(what).or_insert(line);
    }

    fn thread(&mut self, member: Member) -> ThreadNo {
        if let Some(known) = self.threads.get(&member) {
            return *known;
        }
        let (number, parent) =
            (self.now.len(), self.parents[member].and_then(|parent| self.threads.get(&parent).copied()));
        let context = parent.map(|parent| self.now[parent].context.clone()).unwrap_or_default();
        let (rules, damage) = if parent.is_none() { (self.rules.clone(), self.damage.clone()) } else { (None, None) };
        self.log.threads.push(Thread { parent, context: context.clone(), rules, damage, ..Thread::default() });
        self.now.push(ThreadState { context, ..ThreadState::default() });
        self.threads.insert(member, number);
        self.add_event(Event::ThreadOpened(number), self.line);
        number
    }

    fn take_line(&mut self, thread: ThreadNo, line: Line) {
        match line {
            Line::Opened => {}
            Line::TurnBegan => {
                self.now[thread].turn = (self.line, Some(self.log.events.len()));
                self.add_event(Event::TurnBegan(thread, Box::new(self.now[thread].context.clone())), self.line);
            }
            Line::Settings { context, has_automatic_reviews } => {
                let now = &mut self.now[thread];
                (now.context, now.has_automatic_reviews) = ((*context).clone(), has_automatic_reviews);
                now.turn
                    .1
                    .into_iter()
                    .for_each(|began| self.log.events[began].what = Event::TurnBegan(thread, context.clone()));
                if has_automatic_reviews {
                    self.gap(AUTOMATIC_REVIEWS, self.line);
                }
            }
            Line::TurnEnded => self.end_turn(thread, Event::TurnEnded(thread)),
            Line::TurnAborted => self.end_turn(thread, Event::Interrupted(thread)),
            Line::Command { id, arguments } => {
                let call = self.add_call(thread, id);
                self.log.calls[call].arguments = Some(without_its_words(*arguments));
            }
            Line::Patch { id, paths } => {
                let call = self.add_call(thread, id);
                self.log.calls[call].paths = Some(paths);
            }
            Line::Script(script) => (self.now[thread].script, self.now[thread].script_line) = (script, self.line),
            Line::Started { id, item } => self.start(thread, id, *item),
            Line::Told { id, ending } => {
                match (self.now[thread].calls.get(&id).map(|call| &mut self.log.calls[*call]), ending) {
                    (Some(call), Some(what)) => call.end(AtLine { what, line: self.line }),
                    (Some(call), None) => drop(call.ran.get_or_insert(self.line)),
                    (None, _) => {}
                }
            }
            Line::ScriptTold(output) => {
                let told = self.now[thread].script.take_output(&output);
                for refused in told.refused {
                    let number = self.add_call(thread, String::new());
                    let call = &mut self.log.calls[number];
                    (call.command, call.arguments) = (refused.command, refused.arguments.map(without_its_words));
                    call.end(AtLine { what: refused.ending, line: self.line });
                }
                if told.lacks_a_command {
                    self.gap(code_mode::NO_TRACE, self.line);
                }
            }
            Line::Saved(rules) => rules.into_iter().for_each(|rule| self.notice(thread, rule)),
            Line::UsedMcp => self.gap("calls of MCP tools, and any prompts about them, are not imported", self.line),
        }
    }

    fn take_row(&mut self, member: Option<Member>, row: Row) {
        match (row, member) {
            (Row::RulesLoaded(rules), _) => (self.rules, self.damage) = (Some(rules), None),
            (Row::RulesDropped(what), _) => (self.rules, self.damage) = (None, Some(AtLine { what, line: self.line })),
            (Row::Answer { id, decision }, Some(member)) => {
                let thread = self.thread(member);
                self.answer(thread, &id, decision);
            }
            (Row::Interrupt, Some(member)) => {
                let thread = self.thread(member);
                if self.now[thread].turn.1.is_some() {
                    self.add_event(Event::Interrupted(thread), self.line);
                }
            }
            (Row::NotSaved(warning), member) => {
                self.warning(member.and_then(|it| self.threads.get(&it).copied()), warning)
            }
            (Row::Arrived { client, target }, _) => self.traffic.arrive(client, target, self.line),
            (Row::Addressed(target, method), _) => self.traffic.address(target, method),
            (Row::Decided(decision), member) => {
                let thread = member.map(|member| self.thread(member));
                self.traffic.decide(thread, *decision, self.line);
            }
            (Row::Unreadable, _) => self.unreadable.push(self.line),
            (Row::Answer { .. } | Row::Interrupt, None) => {}
        }
    }

    fn end_turn(&mut self, thread: ThreadNo, event: Event) {
        self.now[thread].turn.1 = None;
        self.add_event(event, self.line);
    }

    pub(super) fn add_call(&mut self, thread: ThreadNo, id: String) -> CallNo {
        let (number, now) = (self.log.calls.len(), &mut self.now[thread]);
        let reviewers = match (now.context.policy, now.has_automatic_reviews) {
            (ApprovalPolicy::Never, _) => Reviewers::Nobody,
            (_, false) => Reviewers::User,
            (_, true) => Reviewers::Automatic,
        };
        self.log.calls.push(Call { thread, turn: now.turn.0, began: self.line, ..Call::default() });
        self.calls.push(CallState { judged: self.line, reviewers });
        now.calls.insert(id, number);
        number
    }

    /// The line by which the call had been judged.
    pub(super) fn judged(&self, call: CallNo) -> usize {
        self.calls[call].judged
    }

    fn start(&mut self, thread: ThreadNo, id: String, Item { command, cwd, paths }: Item) {
        let number = self.now[thread].calls.get(&id).copied().unwrap_or_else(|| self.add_call(thread, id));
        let call = &mut self.log.calls[number];
        if call.began == self.line && self.now[thread].script.is_running() {
            // Its item can start after its first request.
            call.began = self.now[thread].script_line;
        }
        if let (None, Some(command)) = (&call.arguments, &command) {
            call.arguments = self.now[thread].script.arguments_of(command).map(without_its_words);
        }
        (call.command, call.cwd, call.paths) = (command, cwd, paths);
        if call.prompts.is_empty() {
            self.calls[number].judged = self.line;
        }
    }

    fn answer(&mut self, thread: ThreadNo, id: &str, mut decision: Decision) {
        // The prompt of a managed `prompt-user` rule has a UUID of its own.
        if id.len() == 36 && id.split('-').count() == 5 && !self.now[thread].calls.contains_key(id) {
            return self.by_a_human.push((thread, AtLine { what: decision, line: self.line }));
        }
        let (number, mut approval) = (self.log.prompts.len(), Approval::default());
        let about = if let Some(target) = Target::of(id) {
            if let Decision::ApplyNetworkPolicyAmendment { network_policy_amendment: rule } = &mut decision
                && rule.host.as_str().is_empty()
            {
                rule.host = target.host.clone();
            }
            PromptSubject::Host(target, BTreeSet::new())
        } else {
            let Some(&call) = self.now[thread].calls.get(id) else { return self.gap(OF_NO_CALL, self.line) };
            let prompts = &mut self.log.calls[call].prompts;
            approval.reason = (!prompts.is_empty()).then(|| AfterDenial::REASON.to_owned());
            prompts.push(number);
            PromptSubject::Call(call)
        };
        let mut prompt = Prompt::new(thread, self.now[thread].turn.0, self.line, approval, about);
        prompt.answer = Some(AtLine { what: decision, line: self.line });
        self.now[thread].saving.extend(prompt.start_of_warning().and(Some(number)));
        self.log.prompts.push(prompt);
        self.add_event(Event::Answered(number), self.line);
    }

    /// Such a prompt comes before its command's item. So a yes is about a command that starts next, and any other answer about
    /// one that never starts.
    fn place_human_answers(&mut self) {
        let mut answers = std::mem::take(&mut self.by_a_human).into_iter().peekable();
        while let Some((thread, answer)) = answers.next() {
            let next = answers.peek().map_or(usize::MAX, |(_, next)| next.line);
            let rank = |(number, call): (CallNo, &Call)| {
                let (judged, ending) = (self.calls[number].judged, call.ending.as_ref());
                let has_run = call.ran.is_some()
                    || ending.is_some_and(|it| !matches!(it.what, Ending::Refused(_) | Ending::Other));
                let is_ruled_out = ending
                    .is_some_and(|it| matches!(&it.what, Ending::Refused(Some(why)) if StopReason::of(why).is_none()));
                let could_wait = call.thread == thread
                    && call.paths.is_none()
                    && call.prompts.is_empty()
                    && call.began < answer.line;
                let is_over = ending.is_some_and(|it| it.line < answer.line && it.what != Ending::Refused(None));
                let rank = match (has_run, answer.what == Decision::Accept) {
                    // The item of a command that runs long can start late, so the one that was called last is preferred.
                    (true, true) if (answer.line..next).contains(&judged) => (0, usize::MAX - call.began),
                    (true, true) if judged > answer.line => (1, judged),
                    (true, _) => return None,
                    (false, _) => (2, usize::MAX - call.began),
                };
                (could_wait && !is_ruled_out && !is_over).then_some((rank, number))
            };
            let Some((_, call)) = self.log.calls.iter().enumerate().filter_map(rank).min() else {
                self.gap(OF_NO_CALL, answer.line);
                continue;
            };
            let (number, approval) =
                (self.log.prompts.len(), Approval { kind: Some(Approval::HUMAN.to_owned()), ..Approval::default() });
            let prompt =
                Prompt::new(thread, self.log.calls[call].turn, answer.line, approval, PromptSubject::Call(call));
            self.calls[call].judged = self.log.calls[call].began;
            self.log.calls[call].prompts.push(number);
            self.add_event(Event::Answered(number), answer.line);
            self.log.prompts.push(Prompt { answer: Some(answer), ..prompt });
        }
    }

    /// A warning about a host names no thread. It comes between its answer and the verdict.
    fn warning(&mut self, thread: Option<ThreadNo>, text: String) {
        let (prompts, traffic) = (&self.log.prompts, &self.traffic);
        let fits = |prompt: &Prompt| {
            prompt.start_of_warning().is_some_and(|start| text.starts_with(start))
                && thread.is_none_or(|thread| thread == prompt.thread)
                && prompt.target().is_none_or(|target| !traffic.has_decided(target, prompt.line))
        };
        let saving = self.now.iter().flat_map(|now| &now.saving).copied();
        if let Some(prompt) = saving.filter(|prompt| fits(&prompts[*prompt])).max() {
            self.now[prompts[prompt].thread].saving.retain(|other| *other != prompt);
            self.log.prompts[prompt].warning = Some(AtLine { what: text, line: self.line });
        } else if thread.is_some() || !text.starts_with(wording::HOST_NOT_SAVED) {
            self.gap("this warning follows no answer that saves a rule, so it is left out", self.line);
        }
    }

    /// Where the log left out the prefix, the notice gives it.
    fn notice(&mut self, thread: ThreadNo, saved: Decision) {
        let (saving, Log { prompts, calls, .. }) = (&mut self.now[thread].saving, &mut self.log);
        let fits = |prompt: &Prompt| match (prompt.decision().map(|answer| &answer.what), &saved, &prompt.about) {
            (Some(own), ..) if *own == saved => true,
            (
                Some(Decision::AcceptWithExecpolicyAmendment { execpolicy_amendment: own }),
                Decision::AcceptWithExecpolicyAmendment { execpolicy_amendment: prefix },
                PromptSubject::Call(call),
            ) => own.is_empty() && could_propose(&calls[*call], prefix),
            _ => false,
        };
        let Some(place) = saving.iter().position(|prompt| fits(&prompts[*prompt])) else { return };
        let prompt = &mut prompts[saving.remove(place)];
        if let Decision::AcceptWithExecpolicyAmendment { execpolicy_amendment } = &saved {
            prompt.approval.proposed_execpolicy_amendment = Some(execpolicy_amendment.clone());
        }
        prompt.notice = Some(self.line);
        prompt.answer.iter_mut().for_each(|answer| answer.what = saved.clone());
    }

    /// Gives each call its events, and marks those that may have had a prompt that we do not know of.
    fn place_calls(&mut self, logged: &Range<usize>) {
        let mut first_requests = BTreeMap::new();
        for event in &self.log.events {
            if let Event::Requested(request) = event.what {
                let first = first_requests.entry(self.log.requests[request].owner).or_insert(event.line);
                *first = event.line.min(*first);
            }
        }
        for (number, CallState { judged, reviewers }) in self.calls.iter().enumerate() {
            let call = &mut self.log.calls[number];
            let ending = call.ending.as_ref();
            // By this line, any prompt had had its answer.
            let settled =
                call.ran.into_iter().chain(ending.map(|it| it.line)).chain(first_requests.get(&number).copied()).min();
            let is_in_the_log = |settled: usize| {
                logged.contains(&call.began)
                    && logged.contains(&settled)
                    && !self.unreadable.iter().any(|line| (call.began..settled + 1).contains(line))
            };
            call.is_unlogged = call.prompts.is_empty()
                && match ending.map(|ending| &ending.what) {
                    Some(Ending::Refused(Some(why)))
                        if StopReason::of(why).is_none() && *reviewers != Reviewers::Automatic =>
                    {
                        false
                    }
                    Some(Ending::Refused(_)) => true,
                    _ => {
                        *reviewers == Reviewers::Automatic
                            || *reviewers == Reviewers::User && !settled.is_some_and(is_in_the_log)
                    }
                };
            if call.ran.is_none() && ending.is_none_or(|ending| ending.what == Ending::Other) {
                call.ran = first_requests.get(&number).copied();
            }
            let mut add = |what, line| self.log.events.push(AtLine { what, line });
            add(Event::Judged(number), *judged);
            for (place, prompt) in call.prompts.iter().enumerate() {
                let prompt_itself = &mut self.log.prompts[*prompt];
                add(Event::Asked(*prompt), if place == 0 { *judged } else { prompt_itself.line });
                let goes_on = ending.map(|it| it.line).or(call.ran).is_some_and(|line| logged.contains(&line));
                let is_in_doubt = self
                    .unreadable
                    .iter()
                    .any(|line| (prompt_itself.line..settled.unwrap_or(usize::MAX)).contains(line));
                prompt_itself.is_cut_off =
                    (!goes_on || is_in_doubt) && prompt_itself.warning.is_none() && prompt_itself.notice.is_none();
            }
            ending.into_iter().for_each(|ending| add(Event::Ended(number), ending.line));
        }
    }
}

/// The model's reason is part of the conversation.
fn without_its_words(arguments: Arguments) -> Arguments {
    Arguments { justification: None, ..arguments }
}

fn could_propose(call: &Call, prefix: &[String]) -> bool {
    let arguments = call.arguments.as_ref();
    let text = arguments.map(|it| &it.cmd).into_iter().chain(&call.command).fold(String::new(), |all, text| all + text);
    let bare = |text: &str| text.replace(['\'', '"', '\\'], "");
    arguments.is_some_and(|it| it.prefix_rule.as_deref() == Some(prefix))
        || prefix.iter().all(|word| bare(&text).contains(&bare(word)))
}
