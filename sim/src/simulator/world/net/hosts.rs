//! Turmoil's hosts. Their software is whatever the caller lends them for one tick.

use std::cell::RefCell;
use std::net::{IpAddr, Ipv4Addr};
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use tokio::sync::Notify;

/// Each host numbers its connections from here, so a port says which one a segment belongs to.
pub(super) const FIRST_PORT: u16 = 16_384;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Clients,
    Origins,
    Sessions,
}

impl Side {
    /// In the order of their turns. The sessions come last, so that they meet all that a move has done.
    pub(crate) const ALL: [Self; 3] = [Self::Clients, Self::Origins, Self::Sessions];

    /// Known to turmoil alone: neither the engine nor a scenario sees these.
    pub(super) fn address(self) -> IpAddr {
        Ipv4Addr::new(192, 0, 2, 1 + self as u8).into()
    }
}

// Turmoil's sockets work only inside a host, whose software must be `'static`. The run that owns them is not.
scoped_tls_hkt::scoped_thread_local!(static SOFTWARE: for<'a> &'a (dyn Fn(Side) + 'a));

pub(crate) struct Hosts {
    pub(super) sim: turmoil::Sim<'static>,
    bells: [Rc<Notify>; 3],
}

impl Hosts {
    pub(crate) fn new() -> Self {
        let mut sim = turmoil::Builder::new()
            // Both would come from the system. Neither decides anything.
            .rng_seed(0)
            .epoch(SystemTime::UNIX_EPOCH)
            .simulation_duration(Duration::MAX)
            .tick_duration(Duration::from_millis(1))
            .ephemeral_ports(FIRST_PORT..=u16::MAX)
            // Turmoil panics at a full backlog, and no run has this many connections.
            .tcp_capacity(usize::from(u16::MAX))
            .build();
        let bells = Side::ALL.map(|side| {
            let bell = Rc::new(Notify::new());
            let heard = bell.clone();
            // Under tokio's budget, a socket with data could claim to have none.
            sim.host(side.address(), move || tokio::task::unconstrained(take_turns(side, heard.clone())));
            bell
        });
        for peers in [Side::Clients, Side::Origins] {
            sim.hold(peers.address(), Side::Sessions.address());
        }
        Self { sim, bells }
    }

    /// Runs `software` once on each of these hosts. A panic in it comes out here, where turmoil would swallow it.
    pub(crate) fn tick(&mut self, sides: &[Side], software: impl FnMut(Side)) {
        let state = RefCell::new((software, Ok(()), 0));
        let guarded = |side| {
            let (software, result, turns) = &mut *state.borrow_mut();
            if result.is_ok() {
                *result = panic::catch_unwind(AssertUnwindSafe(|| software(side)));
                *turns += 1;
            }
        };
        sides.iter().for_each(|side| self.bells[*side as usize].notify_one());
        let stepped = SOFTWARE.set(&guarded, || self.sim.step());
        let (_, result, turns) = state.into_inner();
        result.unwrap_or_else(|payload| panic::resume_unwind(payload));
        stepped.expect("no host's software ends");
        assert_eq!(turns, sides.len(), "a host missed its turn");
    }
}

async fn take_turns(side: Side, bell: Rc<Notify>) -> turmoil::Result {
    loop {
        bell.notified().await;
        SOFTWARE.with(|software| software(side));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_on_any_host_comes_out_of_its_tick() {
        for faulty in Side::ALL {
            let tick = || Hosts::new().tick(&Side::ALL, |side| assert!(side != faulty, "planted"));
            let payload = panic::catch_unwind(tick).expect_err("it was swallowed");
            assert_eq!(payload.downcast_ref::<&str>(), Some(&"planted"));
        }
    }
}
