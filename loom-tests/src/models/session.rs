//! Whole sessions, through the calls that an embedder makes. All requests are for one host.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Waker};

use futures_lite::future::yield_now;
use loom::future::block_on;

use super::machine::Machine;
use super::race;
use crate::network::{Admission, CallSpec, NetworkRequest, Protocol, Refusal, Verdict};
use crate::permissions::Profile;
use crate::ports::{BoxFuture, Ports, Reviewer};
use crate::review::{Answer, HookVerdict, Review, Subject};
use crate::rules::Action;
use crate::{Outstanding, Session, SessionConfig, TurnConfig};

/// A request's port says how the user will answer it.
#[derive(Clone, Copy, strum::FromRepr)]
#[repr(u16)]
enum Port {
    Once = 1,
    ForSession,
    Always,
    Never,
    Declined,
}

#[derive(Default)]
struct PortReviewer {
    reviews: AtomicUsize,
}

impl Reviewer for PortReviewer {
    fn hook<'a>(&'a self, _: &'a Review) -> BoxFuture<'a, Option<HookVerdict>> {
        self.reviews.fetch_add(1, Ordering::Relaxed);
        Box::pin(async { None })
    }

    /// The answer comes at the second poll.
    fn user<'a>(&'a self, review: &'a Review) -> BoxFuture<'a, Answer> {
        let Subject::Host(key) = review.subject() else { unreachable!("only hosts are asked about") };
        Box::pin(async {
            yield_now().await;
            match Port::from_repr(key.port).expect("no other port is used") {
                Port::Once => Answer::Once,
                Port::ForSession => Answer::ForSession,
                Port::Always => Answer::SaveHost(key.host.clone(), Action::Allow),
                Port::Never => Answer::SaveHost(key.host.clone(), Action::Deny),
                Port::Declined => Answer::declined(),
            }
        })
    }
}

#[derive(Clone)]
struct Agent {
    session: Session,
    machine: Arc<Machine>,
    reviewer: Arc<PortReviewer>,
}

impl Agent {
    fn start() -> Self {
        let (machine, reviewer) = (Arc::<Machine>::default(), Arc::<PortReviewer>::default());
        let mut config = SessionConfig::new("/home");
        config.network.local_binding = true;
        let session = block_on(Session::start(config, Ports::new(machine.clone(), reviewer.clone()))).unwrap();
        session.begin_turn(TurnConfig::default());
        Self { session, machine, reviewer }
    }

    fn request(&self, port: Port) -> Admission {
        self.session.admit(NetworkRequest::new(Protocol::Https, "example.com", port as u16))
    }

    /// A request whose prompt is open. Its next poll takes the answer.
    fn prompted(&self, port: Port) -> Admission {
        let mut admission = self.request(port);
        assert!(poll(&mut admission).is_none());
        admission
    }

    /// Whether a new request is refused at once, as being on the deny list.
    fn denies_the_host(&self) -> bool {
        poll(&mut self.request(Port::Once)) == Some(Verdict::Refused(Refusal::DenyList))
    }

    /// Lets the commits end, and says how many reviews there have been.
    fn end(self) -> usize {
        self.machine.wait_for_tasks();
        assert_eq!(self.session.outstanding(), Outstanding::default());
        self.reviewer.reviews.load(Ordering::Relaxed)
    }
}

fn poll(admission: &mut Admission) -> Option<Verdict> {
    match Pin::new(admission).poll(&mut Context::from_waker(Waker::noop())) {
        std::task::Poll::Ready(verdict) => Some(verdict),
        std::task::Poll::Pending => None,
    }
}

fn is_allowed(admission: Admission) -> bool {
    matches!(block_on(admission), Verdict::Allowed(_))
}

pub fn a_session_grant_spares_a_racing_request_its_review() {
    let agent = Agent::start();
    let (owner, newcomer) = (agent.prompted(Port::ForSession), agent.request(Port::ForSession));
    assert_eq!(race(|| is_allowed(owner), || is_allowed(newcomer)), (true, true));
    assert_eq!(agent.end(), 1, "a key that had been granted was reviewed again");
}

pub fn a_deny_stands_against_a_racing_allow_commit() {
    let agent = Agent::start();
    let (mut allow, mut deny) = (agent.prompted(Port::Always), agent.prompted(Port::Never));
    // Each commit begins on a thread of its own, and outlives its request.
    let _ = poll(&mut allow);
    let _ = poll(&mut deny);
    let at_once = agent.denies_the_host();
    agent.machine.wait_for_tasks();
    assert!(at_once, "the host was open after the user had denied it");
    assert!(agent.denies_the_host(), "the host was open after both commits");
    assert_eq!(agent.end(), 2);
}

pub fn a_deny_stands_against_a_racing_refresh() {
    let agent = Agent::start();
    let (mut deny, session) = (agent.prompted(Port::Never), agent.session.clone());
    let answer_and_look = || {
        let _ = poll(&mut deny);
        agent.denies_the_host()
    };
    let ((), at_once) = race(move || block_on(session.refresh(Profile::default())), answer_and_look);
    assert!(at_once, "the host was open after the user had denied it");
    assert_eq!(agent.end(), 1);
}

pub fn two_finishers_see_one_outcome() {
    let agent = Agent::start();
    let call = agent.session.register_call(CallSpec::default()).unwrap();
    let (request, twin) = (agent.prompted(Port::Declined), call.clone());
    let (is_allowed, (one, other)) = race(|| is_allowed(request), || race(move || twin.finish(), || call.finish()));
    assert!(!is_allowed);
    assert_eq!(one, other);
    assert_eq!(call.finish(), one);
    assert_eq!(agent.end(), 1);
}

pub fn copying_approvals_wipes_none_and_does_not_deadlock() {
    let (target, source) = (Agent::start(), Agent::start());
    let request = target.prompted(Port::ForSession);
    let copy = |to: &Agent, from: &Agent| {
        let (to, from) = (to.session.clone(), from.session.clone());
        move || to.copy_approvals_from(&from)
    };
    let (was_allowed, _) = race(|| is_allowed(request), || race(copy(&target, &source), copy(&source, &target)));
    assert!(was_allowed && is_allowed(target.request(Port::ForSession)));
    assert_eq!(target.end(), 1, "the copy wiped the session's own approval");
}
