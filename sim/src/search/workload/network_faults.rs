//! What a workload gains on turmoil: failing links, resets, kept-alive connections and names that change in mid-request.
//!
//! It has dice of its own, so the rest of a workload is drawn as on the other tier.

use std::time::Duration;

use permitsim_checker::read::Host;
use permitsim_engine::network::Protocol;

use super::{hold, race_of, take};
use crate::scenario::{Dns, HostName, Latency, Link, Located, Name, Op, Span, Step};
use crate::search::grammar::addresses::{self, Class};
use crate::simulator::run::Run;
use crate::simulator::world::Seeded;

pub(super) struct NetworkFaults {
    dice: Seeded,
    impaired: Option<Link>,
    awaits_lookup: bool,
}

impl NetworkFaults {
    /// Half of the seeds have none.
    pub(super) fn new(seed: u64) -> Option<Self> {
        let mut dice = Seeded::new(!seed);
        dice.one_in(2).then_some(Self { dice, impaired: None, awaits_lookup: false })
    }

    /// Takes the step, or one like it, maybe after a change to a link.
    pub(super) fn take(&mut self, step: Step, run: &mut Run<'_>) {
        self.change().into_iter().for_each(|change| take(change, run));
        let step = self.vary(step, run);
        if let Step::Request(request) = &step
            && request.peers.origin_flaw.is_some_and(|flaw| flaw.prevents_a_connection())
        {
            // There is another address to try.
            let addresses = (0..2 + self.dice.below(2)).map(|_| addresses::address(&mut self.dice, Class::Public));
            take(Step::Dns(Dns { addresses: addresses.collect(), host: request.host.clone() }), run);
        }
        if run.obstacle(&step).is_none() {
            take(step, run);
        }
        self.rebind(run);
    }

    /// Now and then parks a lookup, and changes a name under it. A race alone seldom hits so short a moment.
    fn rebind(&mut self, run: &mut Run<'_>) {
        let release = Step::Release(Located::made(Op::Lookup));
        if !self.awaits_lookup && self.dice.one_in(16) {
            self.awaits_lookup = true;
            take(hold(Op::Lookup, 1 + self.dice.below(2) as u32), run);
        } else if self.awaits_lookup && run.obstacle(&release).is_none() {
            self.awaits_lookup = false;
            let waiting = run.state().clients.iter().filter(|client| client.heard.is_none());
            if let Some(host) = self.dice.any(waiting).map(|client| client.target.host.clone()) {
                take(self.readdress(host), run);
            }
            take(release, run);
        }
    }

    fn readdress(&mut self, host: Host) -> Step {
        Step::Dns(Dns { host: HostName::new(host.as_str()), addresses: addresses::answer(&mut self.dice) })
    }

    fn change(&mut self) -> Option<Step> {
        if self.impaired.is_some() {
            return self.impaired.take_if(|_| self.dice.one_in(3)).map(Step::Heal);
        }
        let link = *self.dice.pick(&[Link::Clients, Link::Origins]);
        let of = Span(Duration::from_millis(*self.dice.pick(&[20, 1000, 20_000])));
        let change = match self.dice.below(32) {
            0 => return Some(Step::ResetLink(link)),
            1 => Step::Partition(link),
            2 => Step::HoldLink(link),
            3 => Step::Latency(Latency { link, of }),
            _ => return None,
        };
        self.impaired = Some(link);
        Some(change)
    }

    fn vary(&mut self, step: Step, run: &Run<'_>) -> Step {
        match step {
            Step::Disconnect(name) if self.dice.one_in(2) => Step::Reset(name),
            Step::Request(mut request) if request.protocol == Some(Protocol::Http) => {
                let session = run.sessions.meant(request.session.as_ref());
                let earlier = session.and_then(|session| self.dice.any(run.kept_alive(session)));
                request.reuses = earlier.map(|client| Name::made(run.state().names.clients[client].clone()));
                Step::Request(request)
            }
            Step::Answer(ref reply) if self.dice.one_in(3) => {
                let Some(host) = run.state().client(&reply.to).map(|client| client.target.host.clone()) else {
                    return step;
                };
                let rival = match self.dice.below(4) {
                    0 => Step::Disconnect(reply.to.clone()),
                    1 => Step::Reset(reply.to.clone()),
                    _ => self.readdress(host),
                };
                race_of(vec![step, rival])
            }
            _ => step,
        }
    }
}
