//! Expectations on turmoil, where a network request is judged by what its client and the origins saw.

use super::Run;
use crate::scenario::{Expect, Name, Names, matches, names};
use crate::simulator::history::Response;
use crate::simulator::ledger::ClientFacts;

impl Run<'_> {
    /// Returns those that do not hold. Of `allowed`, `denied` and `pending`, it takes the requests that have a client.
    pub(super) fn expect_of_clients(&self, expect: &Expect) -> Vec<String> {
        let (requests, mut unmet) = (&self.ledger.requests, Vec::new());
        let mut check = |name: &Name, wanted: &str, holds: &dyn Fn(&ClientFacts) -> bool| {
            let facts = self.client_facts(name);
            if !facts.is_some_and(holds) {
                let found = facts.map_or("it has no client".to_owned(), |facts| self.describe_client(facts));
                unmet.push(format!("expected {name} to {wanted}, but {found}"));
            }
        };
        let clients = |list: &Option<Names>| -> Vec<_> {
            names(list).iter().filter(|name| self.client_facts(name).is_some()).cloned().collect()
        };
        for name in clients(&expect.allowed) {
            check(&name, "be allowed", &|facts| facts.reached.is_some());
        }
        for name in clients(&expect.denied) {
            let is_turned_away = |facts: &ClientFacts| {
                let asks_why = expect.reason.is_some() || expect.why.is_some();
                facts.request.is_none() && !asks_why && facts.heard.as_ref().is_some_and(|it| *it != Response::Closed)
            };
            check(&name, "be denied", &|facts| {
                facts.reached.is_none() && facts.verdict(requests).map_or(is_turned_away(facts), |got| !got.is_allow())
            });
        }
        for name in clients(&expect.pending) {
            check(&name, "be pending", &|facts| facts.is_undecided(requests));
        }
        for name in names(&expect.unreached) {
            check(name, "reach no origin", &|facts| facts.reached.is_none());
        }
        for (name, pattern) in &expect.reached {
            let is_it = |origin: std::net::SocketAddr| matches(pattern, &origin.to_string());
            check(name, &format!("reach {pattern}"), &|facts| facts.reached.is_some_and(is_it));
        }
        for (name, pattern) in &expect.heard {
            check(name, &format!("hear `{pattern}`"), &|facts| matches(pattern, &heard(facts)));
        }
        unmet
    }

    fn describe_client(&self, facts: &ClientFacts) -> String {
        let request = facts.request.map(|request| &self.ledger.requests[request]);
        let fate = request.map_or("has not come before its session".to_owned(), super::expect::describe_request);
        let origin = facts.reached.map_or("no origin".to_owned(), |origin| origin.to_string());
        format!("it {fate}; it reached {origin}, and heard `{}`", heard(facts))
    }
}

fn heard(facts: &ClientFacts) -> String {
    facts.heard.as_ref().map_or("nothing".to_owned(), Response::to_string)
}
