//! Expectations on turmoil, where a network request is judged by what its client and the origins saw.

use permitsim_checker::history::ClientResponse;

use super::requests::describe_request;
use super::{Expectations, Unmet};
use crate::scenario::{Expect, Name, Names, matches, names};
use crate::simulator::state::ClientState;

impl Expectations<'_> {
    /// Of `allowed`, `denied` and `pending`, it takes the requests that have a client.
    pub(super) fn of_clients(&self, expect: &Expect, unmet: &mut Unmet) {
        let mut check = |name: &Name, wanted: &str, holds: &dyn Fn(&ClientState) -> bool| {
            let client = self.state.client(name);
            if !client.is_some_and(holds) {
                let found = client.map_or("it has no client".to_owned(), |client| self.describe_client(client));
                unmet.0.push(format!("expected {name} to {wanted}, but {found}"));
            }
        };
        let clients = |list: &Option<Names>| -> Vec<_> {
            names(list).iter().filter(|name| self.state.client(name).is_some()).cloned().collect()
        };
        for name in clients(&expect.allowed) {
            check(&name, "be allowed", &|client| client.reached.is_some());
        }
        for name in clients(&expect.denied) {
            let verdict = |client: &ClientState| self.state.requests[client.request?].verdict();
            let is_turned_away = |client: &ClientState| {
                let asks_why = expect.reason.is_some() || expect.why.is_some();
                client.request.is_none()
                    && !asks_why
                    && client.heard.as_ref().is_some_and(|it| *it != ClientResponse::Closed)
            };
            check(&name, "be denied", &|client| {
                client.reached.is_none() && verdict(client).map_or(is_turned_away(client), |verdict| !verdict.allowed)
            });
        }
        for name in clients(&expect.pending) {
            check(&name, "be pending", &|client| self.state.is_undecided(client));
        }
        for name in names(&expect.unreached) {
            check(name, "reach no origin", &|client| client.reached.is_none());
        }
        for (name, pattern) in &expect.reached {
            let is_it = |origin: std::net::SocketAddr| matches(pattern, &origin.to_string());
            check(name, &format!("reach {pattern}"), &|client| client.reached.is_some_and(is_it));
        }
        for (name, pattern) in &expect.heard {
            check(name, &format!("hear `{pattern}`"), &|client| matches(pattern, &heard(client)));
        }
    }

    fn describe_client(&self, client: &ClientState) -> String {
        let request = client.request.map(|request| &self.state.requests[request]);
        let fate = request.map_or("has not come before its session".to_owned(), describe_request);
        let origin = client.reached.map_or("no origin".to_owned(), |origin| origin.to_string());
        format!("it {fate}; it reached {origin}, and heard `{}`", heard(client))
    }
}

fn heard(client: &ClientState) -> String {
    client.heard.as_ref().map_or("nothing".to_owned(), ClientResponse::to_string)
}
