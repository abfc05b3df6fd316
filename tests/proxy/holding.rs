//! Requests that wait for an answer, and all the ways in which the wait ends.

use permitsim_engine::network::{Call, CallSpec, Protocol, Refusal, Verdict};
use permitsim_engine::review::Answer;
use permitsim_engine::{Ending, Event, Outstanding};

use crate::rig::{PROTOCOLS, Rig, soon};

async fn with_a_call() -> (Rig, Call) {
    let mut rig = Rig::live(|_, _| ()).await;
    let call = rig.session.register_call(CallSpec::default()).unwrap();
    rig.credentials = rig.proxy.as_ref().unwrap().credentials(Some(call.id()), None);
    (rig, call)
}

#[tokio::test]
async fn a_denial_lands_on_the_call_whose_credentials_were_shown() {
    for protocol in PROTOCOLS {
        let (mut rig, call) = with_a_call().await;
        let bystander = rig.session.register_call(CallSpec::default()).unwrap();
        let mut client = rig.ask(protocol, &rig.target).await;
        let request = rig.arrival().await;
        assert_eq!(format!("{}:{}", request.host, request.port), rig.target);
        assert_eq!((request.protocol, request.call), (protocol, Some(call.id())));
        assert_eq!(request.method.as_deref(), (protocol == Protocol::Http).then_some("GET"));

        rig.answer(Answer::declined()).await;
        client.expect_code(protocol, 403, 2).await;
        assert_eq!(rig.ending().await, Ending::Decided(Verdict::Refused(Refusal::NotApproved)));
        assert_eq!(call.finish().unwrap_err().to_string(), "rejected by user");
        assert_eq!(bystander.finish(), Ok(()));
        rig.assert_origin_untouched().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn fifty_requests_share_one_prompt() {
    let mut rig = Rig::live(|_, _| ()).await;
    let mut clients = Vec::new();
    for _ in 0..50 {
        clients.push(rig.send(rig.get()).await);
    }
    for _ in 0..49 {
        rig.event(|event| matches!(event, Event::Waiter { .. }).then_some(())).await;
    }
    rig.answer(Answer::Once).await;
    for _ in 0..50 {
        rig.accept().await.serve().await;
    }
    for client in &mut clients {
        assert_eq!(client.code(Protocol::Http).await, 200);
    }
    rig.assert_no_prompt();
}

#[tokio::test]
async fn a_client_that_hangs_up_takes_its_prompt_along() {
    // Unread bytes hide the end of a stream from hyper, and more than a buffer's worth from a single read.
    for (protocol, unread) in PROTOCOLS.into_iter().flat_map(|protocol| [0, 5, 1 << 20].map(|size| (protocol, size))) {
        let (mut rig, call) = with_a_call().await;
        let mut client = match protocol {
            Protocol::Http => {
                let length = format!("Content-Length: {unread}\r\n");
                rig.send(rig.head("POST", &format!("http://{}/", rig.target), &length)).await
            }
            _ => rig.ask(protocol, &rig.target).await,
        };
        let mut prompt = rig.prompt().await;
        client.send(vec![b'x'; unread]).await;
        let mut waiter = rig.ask(protocol, &rig.target).await;
        rig.event(|event| matches!(event, Event::Waiter { .. }).then_some(())).await;

        drop(client);
        soon(prompt.closed()).await;
        assert_eq!(rig.ending().await, Ending::Disconnected);
        assert_eq!(rig.ending().await, Ending::Decided(Verdict::Refused(Refusal::OwnerDropped)));
        waiter.expect_code(protocol, 403, 2).await;
        assert!(call.finish().unwrap_err().to_string().starts_with("Network request disconnected after "));
        rig.assert_origin_untouched().await;
    }
}

#[tokio::test]
async fn withdrawn_credentials_spare_the_call_and_dropped_ones_do_not() {
    for (protocol, ending) in PROTOCOLS.into_iter().flat_map(|one| [(one, Ending::Withdrawn), (one, Ending::Dropped)]) {
        let (mut rig, call) = with_a_call().await;
        let mut client = rig.ask(protocol, &rig.target).await;
        let prompt = rig.prompt().await;
        let old = std::mem::replace(&mut rig.credentials, rig.proxy.as_ref().unwrap().credentials(None, None));
        if ending == Ending::Withdrawn {
            old.withdraw()
        } else {
            drop(old)
        }
        // The proxy has not run since, so it finds both at once.
        prompt.send(Answer::Once).unwrap();
        client.expect_code(protocol, 407, 2).await;
        assert_eq!(rig.ending().await, ending);
        assert_eq!(call.finish().is_ok(), ending == Ending::Withdrawn);
        rig.assert_origin_untouched().await;
    }
}

#[tokio::test]
async fn a_shutdown_leaves_nothing_open() {
    let (mut rig, call) = with_a_call().await;
    let mut tunnel = rig.ask(Protocol::Https, &rig.target).await;
    rig.answer(Answer::Once).await;
    tunnel.head().await;
    rig.ending().await;
    let (origin, silent, held) = (rig.accept().await, rig.connect().await, rig.send(rig.get()).await);
    let prompt = rig.prompt().await;

    soon(rig.proxy.take().unwrap().shutdown()).await;
    assert!(prompt.is_closed());
    assert_eq!(call.finish(), Ok(()));
    assert_eq!(rig.session.outstanding(), Outstanding::default());
    assert_eq!(rig.ending().await, Ending::Withdrawn);
    for mut wire in [tunnel, origin, silent, held] {
        assert_eq!(wire.rest().await, "");
    }
}

#[tokio::test]
async fn a_dropped_proxy_stops_listening() {
    let (mut rig, _) = Rig::simulated(|_, _| ()).await;
    let mut client = rig.socks().await;
    rig.proxy = None;
    assert_eq!(client.rest().await, "");
    assert!(rig.net.connect(rig.address).await.is_err());
}
