//! When each segment on turmoil's two links is due. Latency counts on the scenario's clock, as the proxy's limits do.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use permitsim_checker::history::{Link, LinkChange};

use super::hosts::{Hosts, Side};
use super::traffic::Traffic;

/// The links that turmoil has, each to the sessions' host.
const TRUNKS: [(Link, Side); 2] = [(Link::Clients, Side::Clients), (Link::Origins, Side::Origins)];

#[derive(Default)]
pub(super) struct Links {
    conditions: BTreeMap<Link, Condition>,
    /// For each trunk, its segments in turmoil's order.
    in_flight: [Vec<Segment>; 2],
    /// The trunks that turmoil has partitioned.
    cut: BTreeSet<Link>,
}

#[derive(Clone, Copy, Default)]
struct Condition {
    latency: Duration,
    is_held: bool,
    is_partitioned: bool,
}

struct Segment {
    sent: Duration,
    /// The stretch behind its trunk, if there is one.
    beyond: Option<Link>,
}

impl Links {
    pub(super) fn change(&mut self, link: Link, how: LinkChange) {
        match how {
            LinkChange::Slowed(latency) => self.conditions.entry(link).or_default().latency = latency,
            LinkChange::Held => self.conditions.entry(link).or_default().is_held = true,
            LinkChange::Partitioned => self.conditions.entry(link).or_default().is_partitioned = true,
            LinkChange::Healed => drop(self.conditions.remove(&link)),
            LinkChange::Reset => {}
        }
    }

    pub(super) fn impaired(&self) -> Vec<Link> {
        self.conditions.keys().copied().collect()
    }

    pub(super) fn next_due(&self) -> Option<Duration> {
        let trunks = TRUNKS.iter().zip(&self.in_flight);
        trunks.flat_map(|((trunk, _), segments)| segments.iter().filter_map(|segment| self.due(*trunk, segment))).min()
    }

    /// `None` while it is held.
    fn due(&self, trunk: Link, segment: &Segment) -> Option<Duration> {
        let mut crossed = [Some(trunk), segment.beyond].into_iter().filter_map(|link| self.conditions.get(&link?));
        crossed.try_fold(segment.sent, |due, condition| (!condition.is_held).then(|| due + condition.latency))
    }

    pub(super) fn deliver(&mut self, hosts: &Hosts, now: Duration) {
        each_trunk(hosts, |number, mut theirs| {
            let mut segments = std::mem::take(&mut self.in_flight[number]);
            segments.retain(|segment| {
                let sent = theirs.next().expect("turmoil keeps what it has not delivered");
                let is_due = self.due(TRUNKS[number].0, segment).is_some_and(|due| due <= now);
                if is_due {
                    sent.deliver();
                }
                !is_due
            });
            self.in_flight[number] = segments;
        });
    }

    pub(super) fn catch_up(&mut self, hosts: &Hosts, traffic: &Traffic, now: Duration) {
        for ((trunk, peers), segments) in TRUNKS.into_iter().zip(&mut self.in_flight) {
            let (peers, sessions) = (peers.address(), Side::Sessions.address());
            if !self.conditions.get(&trunk).is_some_and(|condition| condition.is_partitioned) {
                if self.cut.remove(&trunk) {
                    hosts.sim.hold(peers, sessions);
                }
            } else if self.cut.insert(trunk) {
                hosts.sim.partition(peers, sessions);
                segments.clear();
            }
        }
        each_trunk(hosts, |number, theirs| {
            let segments = &mut self.in_flight[number];
            segments.extend(theirs.skip(segments.len()).map(|sent| {
                let (from, to) = sent.pair();
                let own_end = if from.ip() == Side::Sessions.address() { from } else { to };
                let beyond = (TRUNKS[number].0 == Link::Origins).then(|| traffic.dial_from(own_end).link());
                Segment { sent: now, beyond }
            }));
        });
    }
}

fn each_trunk(hosts: &Hosts, mut visit: impl FnMut(usize, turmoil::LinkIter<'_>)) {
    hosts.sim.links(|links| {
        for link in links {
            let joins = |(_, peers): &(Link, Side)| link.pair() == (peers.address(), Side::Sessions.address());
            if let Some(number) = TRUNKS.iter().position(joins) {
                visit(number, link);
            }
        }
    });
}
