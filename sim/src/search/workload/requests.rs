//! The steps of a workload that ask for a host.

use permitsim_checker::history::RequestNo;
use permitsim_engine::network::Protocol;

use super::Workload;
use crate::scenario::{Name, Net, Request, Step};
use crate::search::grammar::hosts;
use crate::simulator::run::Run;

const METHODS: &str = "GET HEAD OPTIONS POST PUT PATCH DELETE TRACE PROPFIND get GETS";

impl Workload {
    pub(super) fn request(&mut self, session: Name, run: &Run<'_>) -> Option<Step> {
        let call = self.call_in(&session, run);
        let protocol = *self.dice.pick(&self.words.protocols);
        // A method makes no tunnel a read.
        let has_method = self.dice.one_in(if protocol == Protocol::Http { 2 } else { 12 });
        let environment = self.words.environment(&mut self.dice).filter(|_| call.is_none() || self.dice.one_in(8));
        let request = Request {
            protocol: Some(protocol).filter(|protocol| *protocol != Protocol::Https),
            port: *self.dice.pick(&self.words.ports),
            method: has_method.then(|| self.dice.word(METHODS).to_owned()),
            environment,
            call,
            session: Some(session),
            ..Request::new(Name::default(), self.words.host(&mut self.dice))
        };
        self.send(request)
    }

    fn call_in(&mut self, session: &Name, run: &Run<'_>) -> Option<Name> {
        let active = run.sessions.meant(Some(session)).map(|number| &run.state().sessions[number].active_calls);
        match self.dice.below(12) {
            0 => self.recent_call(run),
            1..=3 => None,
            _ => self
                .dice
                .any(active.into_iter().flatten())
                .map(|call| Name::made(run.state().names.calls[*call].clone())),
        }
    }

    /// The same network request again, as from a client that retries.
    pub(super) fn retry(&mut self, first: RequestNo, run: &Run<'_>) -> Option<Step> {
        let Step::Request(request) = self.asked.get(self.place_of(first, run)?)?.0.clone() else { return None };
        self.send(*request)
    }

    /// The same, or one that differs in one way. Its call may well be over, so it has whichever is active now.
    pub(super) fn request_like(&mut self, mut request: Request, run: &Run<'_>) -> Option<Step> {
        let host = request.host.for_checker.clone();
        match self.dice.below(12) {
            0 => request.port = Some(*self.dice.pick(&[80, 443, 8000])),
            1 | 2 => {
                request.port = request.port.or(self.dice.one_in(2).then(|| request.port()));
                request.protocol =
                    Some(*self.dice.pick(&[Protocol::Https, Protocol::Http, Protocol::Socks5Tcp, Protocol::Socks5Udp]));
            }
            3 => request.environment = self.words.environment(&mut self.dice),
            4 => request.host = hosts::spelling(&mut self.dice, host.as_str()).into(),
            5 => request.host = hosts::look_alike(&mut self.dice, host.as_str()).into(),
            6 | 7 => request.session = Some(self.session()),
            _ => {}
        }
        request.call = self.call_in(request.session.as_ref()?, run);
        self.send(request)
    }

    /// `None` if no client could send it.
    pub(super) fn send(&mut self, mut request: Request) -> Option<Step> {
        if let Some(variety) = &self.peers {
            request.peers = variety.draw(&request, &mut self.dice);
        }
        let step = Step::Request(Box::new(request));
        (self.net == Net::Direct || self.net.objection(&step).is_none()).then(|| self.ask(step, None))
    }
}
