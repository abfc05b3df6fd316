//! `CONNECT` and SOCKS5.

use permitsim_engine::network::Protocol::{Https, Socks5Tcp};
use permitsim_engine::review::Answer;
use permitsim_engine::rules::Action;
use permitsim_engine::{Event, Objection};
use tokio::io::AsyncWriteExt;

use crate::rig::{Rig, TUNNELS, socks_login};

#[tokio::test]
async fn a_tunnel_carries_early_bytes_and_a_half_close() {
    for protocol in TUNNELS {
        let mut rig = Rig::live(|_, _| ()).await;
        let mut client = rig.ask(protocol, &rig.target).await;
        client.send("early, ").await;
        let prompt = rig.prompt().await;
        client.send("held, ").await;
        rig.assert_origin_untouched().await;
        prompt.send(Answer::Once).unwrap();
        client.expect_code(protocol, 200, 0).await;
        client.send("late").await;
        client.0.shutdown().await.unwrap();

        let mut origin = rig.accept().await;
        assert_eq!(origin.rest().await, "early, held, late");
        origin.send("reply").await;
        drop(origin);
        assert_eq!(client.rest().await, "reply");
    }
}

#[tokio::test]
async fn a_later_deny_leaves_a_tunnel_open() {
    let mut rig = Rig::live(|_, _| ()).await;
    let mut client = rig.ask(Https, &rig.target).await;
    let host = rig.arrival().await.host;
    rig.answer(Answer::Once).await;
    client.expect_code(Https, 200, 0).await;
    let mut origin = rig.accept().await;

    let mut later = rig.ask(Https, &rig.target).await;
    rig.answer(Answer::SaveHost(host, Action::Deny)).await;
    later.expect_code(Https, 403, 2).await;
    client.send("still here").await;
    origin.expect("still here").await;
}

#[tokio::test]
async fn no_event_holds_a_path_a_header_or_a_password() {
    let mut rig = Rig::live(|_, _| ()).await;
    let _client = rig.send(rig.head("GET", &format!("http://{}/secret", rig.target), "X-Key: secret\r\n")).await;
    rig.answer(Answer::declined()).await;
    let password = rig.credentials.password().to_owned();
    let until_it_has_left = |event: Event| {
        let shown = format!("{event:?}");
        assert!(!shown.contains("secret") && !shown.contains(&password), "{shown}");
        matches!(event, Event::Left { .. }).then_some(())
    };
    rig.event(until_it_has_left).await;
}

#[tokio::test]
async fn what_follows_a_refused_connect_is_not_a_request() {
    let mut rig = Rig::live(|_, _| ()).await;
    let mut client = rig.send(rig.head("CONNECT", &rig.target, "") + &rig.get()).await;
    rig.answer(Answer::declined()).await;
    let response = client.message().await;
    assert!(response.starts_with("HTTP/1.1 403 ") && response.contains("x-proxy-error: blocked-by-allowlist"));
    assert_eq!(client.rest().await, "");
    rig.assert_no_prompt();
    rig.assert_origin_untouched().await;
}

#[tokio::test]
async fn an_http_1_0_client_gets_its_tunnel() {
    let mut rig = Rig::open().await;
    let mut client = rig.send(rig.head("CONNECT", &rig.target, "").replace("HTTP/1.1", "HTTP/1.0")).await;
    assert_eq!(client.code(Https).await, 200);
    client.send("hello").await;
    rig.accept().await.expect("hello").await;
}

#[tokio::test]
async fn socks_lets_nobody_in_without_credentials() {
    let mut rig = Rig::open().await;
    let mut client = rig.send([5, 1, 0]).await;
    client.expect([5, 0xff]).await;
    assert_eq!(client.rest().await, "");
    assert_eq!(rig.objection().await, Objection::Credentials);

    let mut client = rig.send([vec![5, 1, 2], socks_login(rig.credentials.user(), "guess")].concat()).await;
    client.expect([5, 2, 1, 1]).await;
    assert_eq!(client.rest().await, "");
    assert_eq!(rig.objection().await, Objection::Credentials);
}

#[tokio::test]
async fn socks_refuses_what_it_cannot_do_with_its_own_codes() {
    let (mut rig, pipes) = Rig::simulated(|_, _| ()).await;
    for (request, code, objection) in [
        (&[5, 3, 0, 1, 0, 0, 0, 0, 0, 0][..], 7, Objection::SocksCommand),
        (&[5, 2, 0, 1, 8, 8, 8, 8, 0, 80], 7, Objection::SocksCommand),
        (&[5, 1, 0, 9], 8, Objection::Target),
        (&[5, 1, 0, 3, 0, 0, 80], 1, Objection::Target),
        (&[5, 1, 0, 3, 3, b'a', 0, 0xff, 0, 80], 1, Objection::Target),
        (&[4, 1, 0, 1, 8, 8, 8, 8, 0, 80], 1, Objection::Malformed),
    ] {
        let mut client = rig.socks().await;
        client.send(request).await;
        assert_eq!(client.code(Socks5Tcp).await, code, "{request:?}");
        assert_eq!(client.rest().await, "");
        assert_eq!(rig.objection().await, objection);
    }
    assert!(pipes.tried().is_empty());
}

#[tokio::test]
async fn socks_takes_addresses_of_both_families_a_byte_at_a_time() {
    let (mut rig, _) = Rig::simulated(|_, _| ()).await;
    let mapped = [&[4][..], &[0; 10], &[0xff, 0xff, 8, 8, 8, 8]].concat();
    for address in [&[1, 8, 8, 8, 8][..], &mapped] {
        let mut client = rig.socks().await;
        for byte in [&[5, 1, 0], address, &[0, 80]].concat() {
            client.send([byte]).await;
            tokio::task::yield_now().await;
        }
        assert_eq!(client.code(Socks5Tcp).await, 0);
        assert_eq!(rig.arrival().await.host.as_str(), "8.8.8.8");
    }
}

#[tokio::test]
async fn a_reset_inside_a_tunnel_is_passed_on_as_one() {
    for protocol in TUNNELS {
        let mut rig = Rig::open().await;
        let mut client = rig.ask(protocol, &rig.target).await;
        client.expect_code(protocol, 200, 0).await;
        let mut origin = rig.accept().await;
        client.send("read, unread").await;
        origin.expect("read").await;
        // Closing a socket that has unread bytes resets it.
        drop(origin);
        let end = crate::rig::soon(tokio::io::AsyncReadExt::read(&mut client.0, &mut [0])).await;
        assert_eq!(end.unwrap_err().kind(), std::io::ErrorKind::ConnectionReset);
    }
}
