//! The few seeds that are large in one way, past the sizes at which code tends to cut a corner.

use permitsim_checker::read::{Decision, Protocol};

use super::edits::write;
use super::swarm::Kind;
use super::vocabulary::Focus;
use super::{Plan, Workload};
use crate::scenario::{Call, Command, HostName, Name, Patch, PatternText, Reply, Request, Script, Start, Step, With};
use crate::search::grammar::invocations::Invocation;
use crate::search::grammar::rules;

/// One seed in this many is large.
const ODDS: usize = 24;

impl Workload {
    pub(super) fn maybe_enlarge(&mut self, script: &mut Script) {
        if !self.dice.one_in(ODDS) {
            return;
        }
        // Past 16, 32, 64, 128, 256 and 1,024. The larger are dearer, and so rarer.
        let size = *self.dice.pick(&[18, 18, 18, 18, 35, 35, 35, 35, 70, 70, 70, 70, 130, 130, 270, 270]);
        let size = if self.dice.one_in(40) { 1100 } else { size };
        let has_hosts = self.words.focus == Focus::Hosts;
        script.sector = None;
        match self.dice.below(12) {
            0 | 1 => self.many_rules(size),
            2 | 3 => {
                let bytes = if size > 1000 { 1_100_000 } else { *self.dice.pick(&[5_000, 9_000, 17_000, 70_000]) };
                let text = format!("{}\n# {}\n{}", self.rules(), "é".repeat(bytes / 2), self.rules());
                self.plan([write(None, text)]);
            }
            4 => {
                for number in 0..size.min(70) {
                    let text = if number % 17 == 0 { self.rules() } else { String::new() };
                    self.plan([write(Some(format!("rules/{number:02}.rules")), text)]);
                }
            }
            5 => self.left += size.min(270),
            6 | 7 => self.many_approvals(size, With::AllowForSession, script),
            8 if self.may_save => self.many_approvals(size.min(70), With::AllowAlways, script),
            9 if has_hosts => {
                for list in [&mut script.network.allow, &mut script.network.deny] {
                    let filler = (0..size).map(|number| format!("{}x{number}.test", ["", "*."][number % 2]));
                    list.splice(..0, filler.filter_map(PatternText::if_valid));
                }
            }
            _ if has_hosts => self.crowd(size.min(270)),
            _ => self.large_commands(size),
        }
    }

    /// The ones that matter stand at both ends and in the middle.
    fn many_rules(&mut self, count: usize) {
        let mut calls: Vec<_> = (0..count).map(|number| self.filler(number)).collect();
        for place in [count, count, count / 2, 0] {
            calls.insert(place, self.words.rule(&mut self.dice));
        }
        let text = rules::file(&calls, &calls[0], false, &mut self.dice);
        self.plan([write(None, text)]);
    }

    /// A rule that shares its first word or its domain with those that matter, and matches nothing.
    fn filler(&mut self, number: usize) -> rules::Call {
        let decision = [Decision::Allow, Decision::Forbidden][number % 2];
        if self.words.focus == Focus::Hosts {
            return rules::Call::Network { host: format!("x{number}.example"), protocol: Protocol::Https, decision };
        }
        let positions = vec![self.words.command(&mut self.dice).words[..1].to_vec(), vec![format!("x{number}")]];
        rules::Call::Prefix { positions, decision, caseless: false, justification: None }
    }

    /// Many things are approved, and then the first and the last are asked for again.
    fn many_approvals(&mut self, count: usize, with: With, script: &mut Script) {
        (script.hooks, script.turn.reviewer) = (false, None);
        self.plan([Step::Start(Start::default())]);
        let (first, session) = (self.asked.len(), Some(Name::made("main")));
        let of_files = with == With::AllowForSession && self.dice.one_in(4);
        for number in 0..count {
            let step = if self.words.focus == Focus::Hosts {
                let request = Request::new(Name::default(), HostName::new(&format!("x{number}.example")));
                self.ask(Step::Request(Box::new(Request { session: session.clone(), ..request })), None)
            } else if of_files {
                let patch =
                    Patch { paths: vec![format!("x{number}").into()], session: session.clone(), ..Patch::default() };
                self.ask(Step::Patch(Box::new(patch)), None)
            } else {
                let invocation = Invocation::numbered(number);
                let command = Command { session: session.clone(), escalated: true, ..invocation.step() };
                self.ask(Step::Command(Box::new(command)), Some(invocation))
            };
            let answer = step.new_request().map(|to| Step::Answer(Box::new(Reply::new(to.clone(), with))));
            self.plan([step].into_iter().chain(answer));
            // Whatever the seed's own requests are granted or denied has to outlast the crowd too.
            if number == 0 {
                let own = if self.words.focus == Focus::Hosts { Kind::Request } else { Kind::Command };
                self.planned.extend([own, Kind::Answer, own, Kind::Answer].map(Plan::Kind));
            }
        }
        self.answered.extend([first, first + count / 2, first + count - 1, first]);
        self.planned.extend([Kind::Echo; 8].map(Plan::Kind));
    }

    /// Many requests for one host key: waiters of one owner, or owners that queue for their prompts.
    fn crowd(&mut self, count: usize) {
        self.plan([Step::Start(Start::default())]);
        let (have_own_calls, session) = (self.dice.one_in(2), Some(Name::made("main")));
        let request =
            Request { session: session.clone(), ..Request::new(Name::default(), self.words.host(&mut self.dice)) };
        for _ in 0..if have_own_calls { count.min(130) } else { count } {
            let call = have_own_calls.then(|| self.new_call());
            self.plan(
                call.clone().map(|id| Step::Call(Box::new(Call { id, session: session.clone(), ..Call::default() }))),
            );
            let step = self.send(Request { call, ..request.clone() });
            self.plan(step);
        }
    }

    fn large_commands(&mut self, size: usize) {
        self.plan([Step::Start(Start::default())]);
        for _ in 0..4 {
            let (command, other) = (self.words.command(&mut self.dice), self.words.command(&mut self.dice));
            let invocation = match self.dice.below(16) {
                0 => Invocation::oversized(command),
                1 => Invocation::bottomless(command),
                2 => Invocation::overtaxing(command, &mut self.dice),
                3 | 4 => Invocation::deep(command, size.min(40), &mut self.dice),
                5..=7 => Invocation::plain(command.lengthened(size, 0)),
                8..=10 => Invocation::plain(command.lengthened(1, *self.dice.pick(&[70, 300, 5_000, 70_000]))),
                _ => Invocation::long(command, &other, size.min(270), &mut self.dice),
            };
            let step = self.run_in(Name::made("main"), invocation);
            self.plan([step]);
            self.planned.extend([Kind::Answer, Kind::Echo, Kind::Echo].map(Plan::Kind));
        }
    }
}
