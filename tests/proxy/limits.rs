//! Limits, and that they spare whoever stays within them.

use std::time::Duration;

use permitsim_engine::network::Protocol::{Http, Https};
use permitsim_engine::review::Answer;
use permitsim_engine::{Event, Objection};
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, sleep, timeout};

use crate::rig::{PROTOCOLS, Rig, socks_login};

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test]
async fn a_header_past_the_limit_gets_431_however_much_follows() {
    let mut rig = Rig::live(|_, proxy| proxy.header_bytes = 1000).await;
    let head = |rig: &Rig, size: usize| {
        let padding = "x".repeat(size - rig.get().len() - "a: \r\n".len());
        rig.head("GET", &format!("http://{}/", rig.target), &format!("a: {padding}\r\n"))
    };
    for size in [1001, 8 << 20] {
        assert!(rig.send(head(&rig, size)).await.rest().await.starts_with("HTTP/1.1 431 "));
        assert_eq!(rig.objection().await, Objection::HeaderSize);
    }
    let _client = rig.send(head(&rig, 1000)).await;
    rig.prompt().await;
}

#[tokio::test(start_paused = true)]
async fn a_slow_handshake_is_refused_in_its_own_protocol() {
    let (mut rig, _) = Rig::simulated(|_, _| ()).await;
    let logged_in = [vec![5, 1, 2], socks_login(rig.credentials.user(), rig.credentials.password())].concat();
    for (sent, reply) in [
        (&b""[..], &b"HTTP/1.1 408 "[..]),
        (b"GET http://8.8.8.8/ HT", b"HTTP/1.1 408 "),
        (&[5], &[5, 0xff]),
        (&[5, 1, 2], &[5, 2, 1, 1]),
        (&logged_in, &[5, 2, 1, 0, 5, 6]),
    ] {
        let start = Instant::now();
        rig.send(sent).await.expect(reply).await;
        assert_eq!(start.elapsed().as_secs(), 10);
        assert_eq!(rig.objection().await, Objection::HandshakeTime);
    }
}

#[tokio::test(start_paused = true)]
async fn dribbling_buys_no_time_and_each_request_has_its_own() {
    let (mut rig, _) = Rig::simulated(|_, _| ()).await;
    let (mut dribbler, mut idler) = (rig.connect().await, rig.connect().await);
    sleep(Duration::from_secs(8)).await;
    for client in [&mut dribbler, &mut idler] {
        client.send(rig.get()).await;
        rig.accept().await.serve().await;
        client.message().await;
    }
    let start = Instant::now();
    for _ in 0..3 {
        sleep(Duration::from_secs(3)).await;
        dribbler.send("G").await;
    }
    assert_eq!(dribbler.code(Http).await, 408);
    assert_eq!(idler.rest().await, "");
    assert_eq!(start.elapsed().as_secs(), 10);
}

#[tokio::test(start_paused = true)]
async fn no_limit_counts_a_prompt_a_slow_origin_or_a_quiet_tunnel() {
    for protocol in PROTOCOLS {
        let (mut rig, _) = Rig::simulated(|network, _| network.allow.clear()).await;
        let mut client = rig.ask(protocol, &rig.target).await;
        sleep(HOUR).await;
        rig.answer(Answer::Once).await;
        let mut origin = rig.accept().await;
        sleep(HOUR).await;
        if protocol == Http {
            origin.head().await;
            origin.send("HTTP/1.1 200 OK\r\n\r\n").await;
        }
        client.expect_code(protocol, 200, 0).await;
        sleep(HOUR).await;
        origin.send("late").await;
        client.expect(if protocol == Http { "4\r\nlate" } else { "late" }).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_reader_gets_the_tail_of_its_response() {
    let (mut rig, _) = Rig::simulated(|_, _| ()).await;
    let mut client = rig.send(rig.get()).await;
    let mut origin = rig.accept().await;
    origin.head().await;
    let response = format!("HTTP/1.1 200 OK\r\ncontent-length: 10000\r\n\r\n{}", "x".repeat(10_000));
    origin.send(&response).await;
    sleep(HOUR).await;
    assert_eq!(client.rest().await, response);
}

#[tokio::test(start_paused = true)]
async fn a_held_upload_is_read_only_so_far() {
    let (mut rig, _) = Rig::simulated(|network, _| network.allow.clear()).await;
    let mut client = rig.ask(Https, &rig.target).await;
    let _prompt = rig.prompt().await;
    let mebibyte = vec![0; 1 << 20];
    for _ in 0..32 {
        client.send(&mebibyte).await;
    }
    assert!(timeout(HOUR, client.0.write_all(&mebibyte)).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_client_too_many_is_told_so_until_there_is_room() {
    let (mut rig, _) = Rig::simulated(|_, proxy| proxy.connections = 2).await;
    let (first, _second) = (rig.socks().await, rig.socks().await);
    // More than are turned away at one time.
    let mut silent = Vec::new();
    for _ in 0..100 {
        silent.push(rig.connect().await);
    }
    for mut client in silent {
        assert_eq!(client.code(Http).await, 503);
    }
    assert_eq!(rig.send(rig.get()).await.code(Http).await, 503);
    rig.send([5, 1, 2]).await.expect([5, 0xff]).await;
    assert_eq!(rig.objection().await, Objection::Connections);

    drop(first);
    sleep(Duration::from_millis(1)).await;
    assert_eq!(rig.ask(Https, &rig.target).await.code(Https).await, 200);
}

#[tokio::test(start_paused = true)]
async fn a_failed_accept_does_not_end_the_proxy() {
    let (mut rig, pipes) = Rig::simulated(|_, _| ()).await;
    pipes.fail_an_accept(rig.address);
    assert_eq!(rig.ask(Https, &rig.target).await.code(Https).await, 200);
    let warning = rig.event(|event| if let Event::Warning(text) = event { Some(text) } else { None }).await;
    assert_eq!(warning, "The proxy could not accept a connection: too many open files");
}

#[tokio::test]
async fn a_client_for_whose_host_no_descriptor_is_left_waits_its_turn() {
    let mut rig = Rig::live(|_, proxy| proxy.descriptors = Some(2)).await;
    let first = rig.send(rig.get()).await;
    let prompt = rig.prompt().await;
    let mut second = rig.send(rig.get()).await;
    rig.assert_origin_untouched().await;
    prompt.send(permitsim_engine::review::Answer::declined()).unwrap();
    rig.ending().await;
    drop(first);
    // Had it been accepted at once, it would have shared that refusal.
    rig.answer(permitsim_engine::review::Answer::Once).await;
    rig.accept().await.serve().await;
    assert!(second.message().await.starts_with("HTTP/1.1 200 "));
}
