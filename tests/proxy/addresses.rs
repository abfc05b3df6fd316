//! Which addresses the proxy connects to. All of it is simulated.

use permitsim_engine::Event;
use permitsim_engine::network::Protocol::{Http, Https};

use crate::rig::{PROTOCOLS, Rig};

#[tokio::test(start_paused = true)]
async fn a_name_that_changes_its_address_after_the_check_gains_nothing() {
    for protocol in PROTOCOLS {
        let (mut rig, pipes) = Rig::simulated(|_, _| ()).await;
        pipes.will_resolve_to(&["8.8.8.8"]);
        pipes.will_resolve_to(&["10.0.0.1"]);
        let _client = rig.ask(protocol, "a.example:80").await;
        rig.accept().await;
        assert_eq!(pipes.tried(), ["8.8.8.8:80"]);
        assert_eq!(pipes.answers.lock().unwrap().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn no_private_address_is_tried() {
    for protocol in PROTOCOLS {
        let (rig, pipes) = Rig::simulated(|_, _| ()).await;
        pipes.will_resolve_to(&["8.8.8.8", "192.168.0.1"]);
        for host in ["mixed.example", "unknown.example", "10.0.0.1", "[::1]", "[::ffff:10.0.0.1]", "LOCALHOST."] {
            rig.ask(protocol, &format!("{host}:80")).await.expect_code(protocol, 403, 2).await;
        }
        assert!(pipes.tried().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn localhost_is_loopback_whatever_the_resolver_says() {
    let (rig, pipes) = Rig::simulated(|network, _| network.allow = vec!["localhost".parse().unwrap()]).await;
    pipes.will_resolve_to(&["10.0.0.1"]);
    assert_eq!(rig.ask(Https, "localhost:80").await.code(Https).await, 502);
    assert_eq!(pipes.tried(), ["127.0.0.1:80", "[::1]:80"]);
}

#[tokio::test(start_paused = true)]
async fn local_binding_lets_a_name_lead_anywhere() {
    let (rig, pipes) = Rig::simulated(|network, _| network.local_binding = true).await;
    let _origin = rig.net.listen("10.0.0.1:80".parse().unwrap()).await.unwrap();
    pipes.will_resolve_to(&["10.0.0.1"]);
    assert_eq!(rig.ask(Https, "intranet.example:80").await.code(Https).await, 200);
    assert_eq!(rig.ask(Https, "unknown.example:80").await.code(Https).await, 502);
}

#[tokio::test(start_paused = true)]
async fn a_kept_connection_serves_only_its_own_host_at_a_checked_address() {
    let (mut rig, pipes) = Rig::simulated(|_, _| ()).await;
    let mut client = rig.connect().await;
    let mut origins = Vec::new();
    for host in ["a.example", "b.example"] {
        pipes.will_resolve_to(&["8.8.8.8"]);
        client.send(rig.head("GET", &format!("http://{host}/"), "")).await;
        origins.push(rig.accept().await);
        assert!(origins.last_mut().unwrap().serve().await.contains(host));
        assert_eq!(client.code(Http).await, 200);
    }
    assert_eq!(origins[0].rest().await, "");
    pipes.will_resolve_to(&["9.9.9.9"]);
    client.send(rig.head("GET", "http://b.example/", "")).await;
    assert_eq!(client.code(Http).await, 502);
    assert_eq!(pipes.tried(), ["8.8.8.8:80", "8.8.8.8:80", "9.9.9.9:80"]);
}

#[tokio::test(start_paused = true)]
async fn an_address_that_fails_gives_way_to_the_next() {
    let (rig, pipes) = Rig::simulated(|_, _| ()).await;
    pipes.silent.lock().unwrap().push("[2001:4860::1]:80".parse().unwrap());
    pipes.will_resolve_to(&["2001:4860::1", "9.9.9.9", "8.8.8.8"]);
    assert_eq!(rig.ask(Https, "a.example:80").await.code(Https).await, 200);
    assert_eq!(pipes.tried(), ["[2001:4860::1]:80", "9.9.9.9:80", "8.8.8.8:80"]);
}

#[tokio::test(start_paused = true)]
async fn a_host_that_cannot_be_reached_is_no_refusal() {
    for protocol in PROTOCOLS {
        let (mut rig, pipes) = Rig::simulated(|_, _| ()).await;
        pipes.silent.lock().unwrap().push("9.9.9.9:81".parse().unwrap());
        rig.ask(protocol, "9.9.9.9:80").await.expect_code(protocol, 502, 5).await;
        rig.ask(protocol, "9.9.9.9:81").await.expect_code(protocol, 504, 6).await;
        for expected in ["connection refused", "timed out"] {
            let error =
                rig.event(|event| if let Event::Unreachable { error, .. } = event { Some(error) } else { None });
            assert_eq!(error.await, expected);
        }
    }
}
