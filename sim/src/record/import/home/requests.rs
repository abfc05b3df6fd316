//! The requests that reached Codex's proxy: when each came, which had a prompt, and which command made it.
//!
//! The client's port joins an arrival to its verdict. The requests of one command share an id, but no row says which command
//! has it, so that is inferred from what was running and how it ended.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;

use super::facts::ProxyDecision;
use super::join::Joiner;
use crate::codex::protocol::{Arguments, Decision};
use crate::codex::wording::{Ending, StopReason};
use crate::record::import::log::{
    AtLine, CallNo, Event, HostRequest, PromptNo, PromptSubject, RequestNo, Target, ThreadNo, Verdict,
};

#[derive(Default)]
pub(super) struct Traffic {
    arrivals: Vec<Arrival>,
    /// By the client's port, the latest.
    latest: BTreeMap<u16, usize>,
    /// The HTTP requests of which no row has yet said where they go.
    unaddressed: VecDeque<usize>,
}

#[derive(Default)]
struct Arrival {
    line: usize,
    target: Option<Target>,
    method: Option<String>,
    /// Known from its verdict or its answer, if it is of this session.
    thread: Option<ThreadNo>,
    execution: Option<String>,
    verdict: Option<AtLine<Verdict>>,
    prompt: Option<PromptNo>,
}

fn is_same(one: &Target, other: &Target) -> bool {
    (one.protocol, &one.host, one.port) == (other.protocol, &other.host, other.port)
}

impl Arrival {
    fn goes_to(&self, target: &Target) -> bool {
        self.target.as_ref().is_some_and(|own| is_same(own, target))
    }

    /// The row of its arrival is missing.
    fn was_unseen(&self) -> bool {
        self.verdict.as_ref().is_some_and(|verdict| verdict.line == self.line)
    }

    fn is_refused(&self) -> bool {
        self.verdict.as_ref().is_some_and(|verdict| !verdict.what.is_allowed)
    }

    fn last_line(&self) -> usize {
        self.verdict.as_ref().map_or(self.line, |verdict| verdict.line)
    }
}

impl Traffic {
    pub(super) fn arrive(&mut self, client: u16, target: Option<Target>, line: usize) {
        self.latest.insert(client, self.arrivals.len());
        self.unaddressed.extend(target.is_none().then_some(self.arrivals.len()));
        self.arrivals.push(Arrival { line, target, ..Arrival::default() });
    }

    pub(super) fn address(&mut self, target: Target, method: String) {
        if let Some(arrival) =
            self.unaddressed.pop_back().map(|number| &mut self.arrivals[number]).filter(|it| it.target.is_none())
        {
            (arrival.target, arrival.method) = (Some(target), Some(method));
        }
    }

    pub(super) fn decide(&mut self, thread: Option<ThreadNo>, decision: ProxyDecision, line: usize) {
        let ProxyDecision { client, execution, target, method, verdict, .. } = decision;
        // A request that the lists allow can still be refused for its method.
        let is_its_own = |number: &usize| {
            let arrival = &self.arrivals[*number];
            arrival.verdict.as_ref().is_none_or(|first| {
                first.what.is_allowed && !verdict.is_allowed && verdict.is_by_the_lists && arrival.goes_to(&target)
            })
        };
        let known = client.and_then(|client| self.latest.get(&client).copied()).filter(is_its_own);
        let number = known.unwrap_or(self.arrivals.len());
        if known.is_none() {
            self.arrivals.push(Arrival { line, ..Arrival::default() });
        }
        self.unaddressed.retain(|other| *other != number);
        let (target, verdict) = (Some(target), Some(AtLine { what: verdict, line }));
        self.arrivals[number] =
            Arrival { line: self.arrivals[number].line, target, method, thread, execution, verdict, prompt: None };
    }

    pub(super) fn has_decided(&self, target: &Target, since: usize) -> bool {
        let is_later = |verdict: &AtLine<Verdict>| verdict.line > since && !verdict.what.is_by_the_lists;
        self.arrivals.iter().any(|arrival| arrival.verdict.as_ref().is_some_and(is_later) && arrival.goes_to(target))
    }
}

impl Joiner {
    pub(super) fn place_requests(&mut self) {
        let mut arrivals = mem::take(&mut self.traffic.arrivals);
        self.match_answers(&mut arrivals);
        arrivals.retain(|arrival| arrival.target.is_some() && (arrival.thread.is_some() || arrival.verdict.is_none()));
        arrivals.sort_by_key(|arrival| (arrival.line, arrival.prompt.is_none()));
        let (owners, mut unanswered) = (self.infer_owners(&arrivals), Vec::new());
        for (arrival, owner) in arrivals.into_iter().zip(owners) {
            // The answer to its prompt may be the row that could not be read.
            let is_in_doubt = arrival.prompt.is_none()
                && arrival.verdict.as_ref().is_some_and(|verdict| !verdict.what.is_by_the_lists)
                && self.unreadable.iter().any(|line| (arrival.line..arrival.last_line()).contains(line));
            match owner {
                _ if is_in_doubt => {
                    self.gap("a request that waited while an unreadable row was written is left out", arrival.line)
                }
                Some(owner) => {
                    unanswered.extend(
                        (arrival.prompt.is_none() && arrival.verdict.is_none())
                            .then_some((arrival.line, self.log.requests.len())),
                    );
                    self.add_request(arrival, owner);
                }
                None => {
                    self.gap("the log has no answer and no verdict for this request, so it is left out", arrival.line)
                }
            }
        }
        self.place_departures(&unanswered);
    }

    /// An answer is about the request for its target that has waited longest, and that no earlier answer covers.
    fn match_answers(&mut self, arrivals: &mut Vec<Arrival>) {
        // By command and target, the line of the latest answer.
        let mut answered = BTreeMap::new();
        self.log.events.sort_by_key(|event| event.line);
        for (number, prompt) in self.log.prompts.iter().enumerate() {
            let Some(target) = prompt.target() else { continue };
            let key = |arrival: &Arrival| {
                (prompt.thread, arrival.execution.clone(), target.protocol, &target.host, target.port)
            };
            // The verdicts that follow from it come before the next answer, and before the next turn.
            let next = self.log.prompts[number + 1..].iter().find(|it| it.target() == Some(target)).map(|it| it.line);
            let later = &self.log.events[self.log.events.partition_point(|event| event.line <= prompt.line)..];
            let turn =
                later.iter().find(|event| matches!(event.what, Event::TurnBegan(its, _) if its == prompt.thread));
            let next = next.into_iter().chain(turn.map(|turn| turn.line)).min().unwrap_or(usize::MAX);
            let waits = |arrival: &Arrival| {
                (arrival.line < prompt.line || arrival.was_unseen() && arrival.line < next)
                    && arrival.prompt.is_none()
                    && arrival.goes_to(target)
                    && arrival.verdict.as_ref().is_none_or(|verdict| {
                        verdict.line > prompt.line
                            && arrival.thread == Some(prompt.thread)
                            && !verdict.what.is_by_the_lists
                    })
            };
            let covering =
                |arrival: &Arrival| answered.get(&key(arrival)).copied().filter(|answer| *answer > arrival.line);
            // One that never got a verdict had most likely gone by then.
            let rank = |arrival: &&mut Arrival| match arrival.verdict {
                Some(_) => (u8::from(covering(arrival).is_some()) * 2, arrival.line),
                None => (1, prompt.line - arrival.line),
            };
            let (thread, own_target) = (Some(prompt.thread), Some(target.clone()));
            let Some(arrival) = arrivals.iter_mut().filter(|it| waits(it)).min_by_key(rank) else {
                arrivals.push(Arrival {
                    line: prompt.line,
                    target: own_target,
                    thread,
                    prompt: Some(number),
                    ..Arrival::default()
                });
                continue;
            };
            // If it seems to have shared an earlier answer, it came just too late for that.
            arrival.line = covering(arrival).map_or(arrival.line, |answer| answer + 1).min(prompt.line);
            (arrival.thread, arrival.target, arrival.prompt) = (thread, own_target, Some(number));
            let own_key = key(arrival);
            let waiters = arrivals.iter_mut().filter(|it| it.was_unseen() && waits(it) && key(it) == own_key);
            waiters.for_each(|waiter| waiter.line = prompt.line);
            answered.insert(own_key, prompt.line);
        }
    }

    /// No row says when a client hung up. It is put as late as it can have been: before the first thing that follows from it.
    fn place_departures(&mut self, arrivals: &[(usize, RequestNo)]) {
        for &(arrived, number) in arrivals {
            let (requests, prompts) = (&self.log.requests, &self.log.prompts);
            let gone = &requests[number];
            let sequels =
                requests.iter().enumerate().filter_map(|(other, request)| match (request.prompt, &request.verdict) {
                    (Some(prompt), _) if other > number && is_same(&request.target, &gone.target) => {
                        Some(prompts[prompt].line)
                    }
                    (None, Some(AtLine { what: Verdict { is_allowed: false, is_by_the_lists: false, .. }, line }))
                        if request.owner == gone.owner =>
                    {
                        Some(*line)
                    }
                    _ => None,
                });
            let end = self.log.calls[gone.owner].ending.as_ref().map(|ending| ending.line);
            let left = sequels
                .chain(self.cuts(self.log.calls[gone.owner].thread))
                .filter(|line| *line > arrived)
                .chain(end)
                .min();
            left.into_iter().for_each(|line| self.add_event(Event::Left(number), line));
        }
    }

    /// For each request, its owner and how many commands could have been that.
    fn infer_owners(&mut self, arrivals: &[Arrival]) -> Vec<Option<(CallNo, usize)>> {
        let mut groups = BTreeMap::<_, Vec<usize>>::new();
        for (number, arrival) in arrivals.iter().enumerate() {
            groups.entry(arrival.execution.as_deref().ok_or(number)).or_default().push(number);
        }
        let is_refused = |arrival: &Arrival| {
            let answer = arrival.prompt.and_then(|prompt| self.log.prompts[prompt].decision());
            arrival.is_refused()
                || answer.is_some_and(|answer| matches!(answer.what, Decision::Decline | Decision::Cancel))
        };
        let first_refusal = |group: &[usize]| {
            group.iter().map(|it| &arrivals[*it]).filter(|it| is_refused(it)).map(Arrival::last_line).min()
        };
        // Those that leave a mark on their command come first, since they are easier to place.
        let mut groups: Vec<_> = groups.into_values().map(|group| (first_refusal(&group), group)).collect();
        groups.sort_by_key(|(refusal, group)| (refusal.is_none(), group[0]));

        let (mut owners, mut taken, mut left) = (vec![None; arrivals.len()], BTreeSet::new(), BTreeSet::new());
        for (refusal, group) in groups {
            let (first, last) = (&arrivals[group[0]], &arrivals[group[group.len() - 1]]);
            let is_unanswered = first.verdict.is_none() && first.prompt.is_none();
            // When a client hangs up, the other requests of its command are refused with no answer.
            let has_no_cause =
                |it: &Arrival| it.prompt.is_none() && !it.verdict.as_ref().is_some_and(|it| it.what.is_by_the_lists);
            let follows_a_departure =
                group.iter().map(|it| &arrivals[*it]).filter(|it| it.is_refused()).all(has_no_cause)
                    && !group.iter().any(|it| arrivals[*it].prompt.is_some() && arrivals[*it].verdict.is_none());
            let running: Vec<_> = (0..self.log.calls.len()).filter(|call| self.could_make(*call, first)).collect();
            let rank = |number: &CallNo| {
                let call = &self.log.calls[*number];
                let (end, stop) =
                    call.ending.as_ref().map_or((usize::MAX, None), |ending| (ending.line, ending.what.stop()));
                let has_left = matches!(stop, Some(StopReason::Disconnected(_) | StopReason::Dropped));
                let fits = match (first.verdict.is_none() && refusal.is_none(), refusal) {
                    (true, _) => has_left && !left.contains(number),
                    (_, Some(refusal)) => stop.is_some() && has_left == follows_a_departure && end > refusal,
                    (_, None) => stop.is_none() || has_left || first.execution.is_none(),
                };
                let is_free = first.execution.is_none() || !taken.contains(number);
                let soonest = if fits && (refusal.is_some() || has_left && first.verdict.is_none()) { end } else { 0 };
                (is_free && (fits || !is_unanswered)).then_some((
                    end < last.line,
                    !fits,
                    soonest,
                    (has_left, self.judged(*number) > first.line, self.judged(*number).abs_diff(first.line)),
                    *number,
                ))
            };
            let owner = match (running.iter().filter_map(rank).min(), first.thread) {
                (Some((.., call)), _) => (call, running.len()),
                (None, Some(thread)) => (self.add_call(thread, String::new()), 0),
                (None, None) => continue,
            };
            taken.extend(first.execution.as_ref().and(Some(owner.0)));
            left.extend(first.verdict.is_none().then_some(owner.0));
            group.iter().for_each(|member| owners[*member] = Some(owner));
        }
        owners
    }

    /// A patch makes no request, nor does a command that is not running. An escalated one gets no proxy.
    fn could_make(&self, number: CallNo, request: &Arrival) -> bool {
        let call = &self.log.calls[number];
        let is_running = call.began < request.line
            && call.prompts.first().is_none_or(|prompt| self.log.prompts[*prompt].line < request.line)
            && call.ending.as_ref().is_none_or(|ending| match ending.what {
                Ending::Refused(_) => false,
                // An interrupt ends the call, and its process goes on.
                Ending::Other if call.command.is_none() => true,
                _ => ending.line > request.line,
            });
        is_running
            && request.thread.is_none_or(|thread| thread == call.thread)
            && call.paths.is_none()
            && !call.arguments.as_ref().is_some_and(Arguments::is_escalated)
    }

    /// The lines at which a thread's turns are cut short.
    fn cuts(&self, thread: ThreadNo) -> impl Iterator<Item = usize> {
        let interrupts =
            self.log.events.iter().filter(move |event| matches!(event.what, Event::Interrupted(its) if its == thread));
        let cancels = self
            .log
            .prompts
            .iter()
            .filter(move |it| it.thread == thread && it.decision().is_some_and(|it| it.what == Decision::Cancel));
        interrupts.map(|event| event.line).chain(cancels.map(|it| it.line))
    }

    fn add_request(
        &mut self,
        Arrival { line, target, method, verdict, prompt, .. }: Arrival,
        (owner, candidates): (CallNo, usize),
    ) {
        let (number, Some(target)) = (self.log.requests.len(), target) else { return };
        let call = &mut self.log.calls[owner];
        let (thread, last) = (call.thread, verdict.as_ref().map_or(line, |verdict| verdict.line));
        // What an interrupt tells the model is not the end of the process.
        call.ending.take_if(|ending| ending.what == Ending::Other && ending.line < last);
        let end = call.ending.as_ref().map(|ending| ending.line);
        self.add_event(Event::Requested(number), line);
        verdict.iter().for_each(|verdict| self.add_event(Event::Decided(number), verdict.line));
        if let Some(prompt) = prompt {
            // It may have waited behind another prompt, so it is expected as late as it is sure to be open.
            let closings = self.cuts(thread).chain(end);
            let asked = closings
                .chain([self.log.prompts[prompt].line])
                .filter(|closing| *closing >= line)
                .min()
                .unwrap_or(line);
            self.add_event(Event::Asked(prompt), asked);
            let prompt = &mut self.log.prompts[prompt];
            prompt.about = PromptSubject::Request(target.clone(), number);
            prompt.is_cut_off = (verdict.is_none()
                || self.unreadable.iter().any(|line| (prompt.line..last).contains(line)))
                && prompt.warning.is_none()
                && prompt.notice.is_none();
        }
        self.log.requests.push(HostRequest { target, method, owner, candidates, prompt, verdict });
    }
}
