//! The steps of a workload that ask for something, and those that answer.

use permitsim_checker::history::{RequestKind, RequestNo};
use permitsim_engine::EnvironmentId;
use permitsim_engine::network::Protocol;
use permitsim_engine::review::Asked;

use super::swarm::Kind;
use super::vocabulary::{COMMANDS, SPELLINGS};
use super::{Workload, request_name};
use crate::scenario::{Command, HostName, Name, Patch, Reply, Request, SandboxDenial, Step, With, for_checker};
use crate::simulator::run::Run;

const PROTOCOLS: [Protocol; 3] = [Protocol::Https, Protocol::Http, Protocol::Socks5Tcp];
const OTHER_PORT: u16 = 8000;

fn words(command: &str) -> Vec<String> {
    command.split(' ').map(str::to_owned).collect()
}

impl Workload<'_> {
    fn new_request(&mut self) -> Name {
        self.requests += 1;
        self.words.requests[self.requests].clone()
    }

    pub(super) fn host(&mut self) -> HostName {
        self.dice.pick(&self.words.hosts[..self.swarm.hosts]).clone()
    }

    pub(super) fn protocol(&mut self) -> Protocol {
        *self.dice.pick(&PROTOCOLS[..self.swarm.protocols])
    }

    pub(super) fn environment(&mut self) -> Option<EnvironmentId> {
        (self.swarm.environments > 1 && self.dice.one_in(2)).then(|| self.dice.pick(&self.words.environments).clone())
    }

    pub(super) fn request(&mut self, session: Name, run: &Run<'_>) -> Step {
        let active = run.sessions.meant(Some(&session)).map(|number| &run.state().sessions[number].active_calls);
        let call = match self.dice.below(12) {
            0 => self.recent_call(run),
            1..=3 => None,
            _ => self
                .dice
                .any(active.into_iter().flatten())
                .map(|call| Name::made(run.state().names.calls[*call].clone())),
        };
        Step::Request(Box::new(Request {
            id: self.new_request(),
            host: self.host(),
            protocol: Some(self.protocol()).filter(|protocol| *protocol != Protocol::Https),
            port: [None, Some(OTHER_PORT)][self.dice.below(self.swarm.ports)],
            method: None,
            reuses: None,
            environment: if call.is_none() || self.dice.one_in(8) { self.environment() } else { None },
            call,
            session: Some(session),
        }))
    }

    /// The same network request again, as from a client that retries.
    pub(super) fn retry(&mut self, first: RequestNo, run: &Run<'_>) -> Option<Step> {
        let (first, names) = (&run.state().requests[first], &run.state().names);
        let RequestKind::Host(target) = &first.kind else { return None };
        Some(Step::Request(Box::new(Request {
            id: self.new_request(),
            host: HostName::new(target.host.as_str()),
            protocol: PROTOCOLS
                .into_iter()
                .find(|it| for_checker::protocol(*it) == target.protocol)
                .filter(|protocol| *protocol != Protocol::Https),
            port: Some(target.port).filter(|port| *port == OTHER_PORT),
            method: None,
            reuses: None,
            environment: target.environment.as_ref().map(|id| EnvironmentId::new(id.as_str())),
            call: target.call.map(|call| Name::made(names.calls[call].clone())),
            session: Some(Name::made(names.sessions[first.session].clone())),
        })))
    }

    pub(super) fn command(&mut self, session: Name) -> Step {
        let command = *self.dice.pick(&COMMANDS[..self.swarm.commands]);
        let mut step = Command { id: self.new_request(), session: Some(session), ..Command::default() };
        if self.swarm.respells && self.dice.one_in(2) {
            let (spelling, other, spells_it) = *self.dice.pick(&SPELLINGS);
            step.run = Some(spelling.replace("{}", command));
            // A program that is given by its path is spelled with it.
            let spelled = if spelling.starts_with('/') { step.run.as_deref() } else { spells_it.then_some(command) };
            step.spells = Some(other.into_iter().chain(spelled).map(words).collect());
        } else {
            step.run = Some(command.to_owned());
        }
        step.escalated = self.dice.one_in(2);
        step.environment = self.environment();
        match self.dice.below(16) {
            0 => step.cwd = Some("sub".into()),
            1 => step.tty = true,
            2 => step.additional_permissions = Some("network".to_owned()),
            3 | 4 => step.prefix_rule = Some(words(command)[..1].to_vec()),
            _ => {}
        }
        Step::Command(Box::new(step))
    }

    pub(super) fn patch(&mut self, session: Name) -> Step {
        let paths: &[&[&str]] = &[&["a"], &["b"], &["a", "b"], &["sub/../a"]];
        Step::Patch(Box::new(Patch {
            id: self.new_request(),
            paths: self.dice.pick(paths).iter().map(Into::into).collect(),
            cwd: None,
            reason: self.dice.one_in(8).then(|| "outside the project".to_owned()),
            preapproved: self.dice.one_in(8),
            environment: self.environment(),
            session: Some(session),
        }))
    }

    pub(super) fn sandbox_denial(&mut self, run: &Run<'_>) -> Option<Step> {
        let of = request_name(self.dice.any(run.sandboxed_commands())?, run);
        Some(Step::SandboxDenial(SandboxDenial { id: self.new_request(), of }))
    }

    pub(super) fn answer(&mut self, kind: Kind, run: &Run<'_>) -> Option<Step> {
        let (request, by) = match kind {
            Kind::LateAnswer => (self.dice.any((0..run.state().requests.len() as u32).map(RequestNo))?, Asked::User),
            _ => run.reviews().pick(|count| self.dice.below(count))?,
        };
        Some(self.reply(kind, request, by, run))
    }

    pub(super) fn reply(&mut self, kind: Kind, request: RequestNo, by: Asked, run: &Run<'_>) -> Step {
        let with = match by {
            Asked::Hook => *self.dice.pick(&[With::Pass, With::Pass, With::Pass, With::AllowOnce, With::Deny]),
            _ => self.swarm.answers.draw(&mut self.dice).unwrap_or(With::AllowAlways),
        };
        let mut reply = Reply { late: kind == Kind::LateAnswer, ..Reply::new(request_name(request, run), with) };
        if kind == Kind::UnproposedAnswer {
            reply.with = *self.dice.pick(&[With::AllowAlways, With::AllowAlways, With::DenyAlways]);
            if reply.with == With::AllowAlways && !self.dice.one_in(3) {
                reply.prefix = Some(words(["git", "make", "ff x"][self.dice.below(3)]));
            } else {
                reply.host = Some(self.dice.pick(&self.words.hosts).clone());
            }
        }
        Step::Answer(Box::new(reply))
    }
}
