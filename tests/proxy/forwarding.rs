//! Plain HTTP: what reaches the origin, and what comes back.

use permitsim_engine::Objection;
use permitsim_engine::network::{Mode, Protocol::Http};
use permitsim_engine::review::Answer;

use crate::rig::{Rig, basic};

#[tokio::test]
async fn only_end_to_end_fields_travel_either_way() {
    let mut rig = Rig::open().await;
    let fields = "Host: forged.example\r\nX-Kept: 1\r\nConnection: X-Hop, keep-alive\r\nConnection: upgrade\r\nx-hop: 1\r\n\
                  Keep-Alive: 5\r\nProxy-Connection: keep-alive\r\nTE: trailers\r\nUpgrade: h2c\r\nAuthorization: mine\r\n";
    let mut client = rig.send(rig.head("GET", &format!("http://{}/a%20b?c=d", rig.target), fields)).await;
    let mut origin = rig.accept().await;
    let head = origin.head().await;
    let mut lines: Vec<_> = head.trim().lines().collect();
    lines.sort();
    assert_eq!(
        lines,
        ["Authorization: mine", "GET /a%20b?c=d HTTP/1.1", &format!("Host: {}", rig.target), "X-Kept: 1"]
    );

    let fields = "Connection: x-hop\r\nX-Hop: 1\r\nProxy-Authenticate: Basic\r\nKeep-Alive: 5\r\nContent-Length: 2\r\n";
    origin.send(format!("HTTP/1.1 404 Not Here\r\n{fields}\r\nno")).await;
    assert_eq!(client.message().await, "HTTP/1.1 404 Not Here\r\nContent-Length: 2\r\n\r\nno");
}

#[tokio::test]
async fn a_response_may_set_hundreds_of_cookies() {
    let mut rig = Rig::open().await;
    let mut client = rig.send(rig.get()).await;
    let mut origin = rig.accept().await;
    origin.head().await;
    origin.send(format!("HTTP/1.1 200 OK\r\n{}Content-Length: 0\r\n\r\n", "Set-Cookie: a=b\r\n".repeat(300))).await;
    assert_eq!(client.head().await.matches("Set-Cookie").count(), 300);
}

#[tokio::test]
async fn a_url_without_a_path_asks_for_the_root() {
    let mut rig = Rig::open().await;
    for (rest, line) in [("", "GET / "), ("?q", "GET /?q "), ("//other.example/", "GET //other.example/ ")] {
        let _client = rig.send(rig.head("GET", &format!("http://{}{rest}", rig.target), "")).await;
        rig.accept().await.expect(line).await;
    }
}

#[tokio::test]
async fn bodies_stream_both_ways_and_credentials_cannot_ride_in_a_trailer() {
    let mut rig = Rig::open().await;
    for method in ["POST", "GET"] {
        let fields = "Transfer-Encoding: chunked\r\nTrailer: proxy-authorization\r\n";
        let mut client = rig.send(rig.head(method, &format!("http://{}/", rig.target), fields) + "2\r\nup\r\n").await;
        let mut origin = rig.accept().await;
        origin.head().await;
        origin.expect("2\r\nup\r\n").await;
        origin.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\ndown\r\n").await;
        client.head().await;
        client.expect("4\r\ndown\r\n").await;
        client.send("0\r\nProxy-Authorization: secret\r\n\r\n").await;
        origin.expect("0\r\n\r\n").await;
        origin.send("0\r\n\r\n").await;
        client.expect("0\r\n\r\n").await;
    }
}

#[tokio::test]
async fn a_large_body_that_was_held_arrives_whole() {
    let mut rig = Rig::live(|_, _| ()).await;
    let body: String = (0..400_000).map(|number| format!("{number} ")).collect();
    let head = rig.head("PUT", &format!("http://{}/", rig.target), &format!("Content-Length: {}\r\n", body.len()));
    let mut client = rig.send(head + &body).await;
    rig.answer(Answer::Once).await;
    assert!(rig.accept().await.serve().await.ends_with(&format!("\r\n\r\n{body}")));
    assert_eq!(client.code(Http).await, 200);
}

#[tokio::test]
async fn a_client_that_expects_100_sends_no_body_unless_allowed() {
    let mut rig = Rig::live(|_, _| ()).await;
    let head = rig.head("PUT", &format!("http://{}/", rig.target), "Expect: 100-continue\r\nContent-Length: 2\r\n");
    for (answer, status) in [(Answer::declined(), 403), (Answer::Once, 100)] {
        let mut client = rig.send(&head).await;
        rig.answer(answer).await;
        assert_eq!(client.code(Http).await, status);
    }
}

#[tokio::test]
async fn every_request_of_a_kept_connection_is_decided_afresh() {
    let mut rig = Rig::live(|_, _| ()).await;
    let mut client = rig.send(rig.get()).await;
    rig.answer(Answer::Once).await;
    let mut origin = rig.accept().await;
    origin.serve().await;
    assert_eq!(client.code(Http).await, 200);

    // Three at once: one to be denied, one without credentials, one to be allowed.
    let url = |path| format!("http://{}/{path}", rig.target);
    let bare = format!("GET {} HTTP/1.1\r\n\r\n", url("bare"));
    client.send(rig.head("GET", &url("denied"), "") + &bare + &rig.head("GET", &url("allowed"), "")).await;
    rig.answer(Answer::declined()).await;
    assert_eq!(client.code(Http).await, 403);
    assert_eq!(client.code(Http).await, 407);
    rig.answer(Answer::Once).await;
    assert!(origin.serve().await.starts_with("GET /allowed "));
    assert_eq!(client.code(Http).await, 200);
    rig.assert_origin_untouched().await;
}

#[tokio::test]
async fn an_origin_that_closes_after_each_response_is_dialled_again() {
    let mut rig = Rig::open().await;
    let mut client = rig.connect().await;
    for _ in 0..2 {
        client.send(rig.get()).await;
        let mut origin = rig.accept().await;
        origin.head().await;
        origin.send("HTTP/1.0 200 OK\r\n\r\nok").await;
        drop(origin);
        client.expect("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n").await;
    }
}

#[tokio::test]
async fn a_request_that_a_kept_origin_swallows_is_not_repeated() {
    let mut rig = Rig::open().await;
    let mut client = rig.send(rig.get()).await;
    let mut origin = rig.accept().await;
    origin.serve().await;
    client.message().await;
    client.send(rig.get()).await;
    origin.head().await;
    drop(origin);
    assert_eq!(client.rest().await, "");
    rig.assert_origin_untouched().await;
}

#[tokio::test]
async fn a_broken_response_never_looks_whole() {
    let mut rig = Rig::open().await;
    let (ok, chunked) = ("HTTP/1.1 200 OK\r\n", "transfer-encoding: chunked\r\n\r\n");
    let gzip = format!("{ok}transfer-encoding: gzip, chunked\r\n\r\n0\r\n\r\n");
    for response in ["", "SSH-2.0\r\n", "HTTP/1.1 101 Switching Protocols\r\n\r\n", &gzip] {
        let mut client = rig.send(rig.get()).await;
        let mut origin = rig.accept().await;
        origin.head().await;
        origin.send(response).await;
        drop(origin);
        assert_eq!(client.code(Http).await, 502, "{response:?}");
    }
    let mut client = rig.send(rig.get()).await;
    let mut origin = rig.accept().await;
    origin.head().await;
    origin.send(format!("{ok}{chunked}2\r\nab\r\n")).await;
    client.expect(format!("{ok}{chunked}2\r\nab\r\n")).await;
    drop(origin);
    assert_eq!(client.rest().await, "");
}

#[tokio::test]
async fn a_refusal_names_the_list_that_made_it() {
    async fn header(rig: &mut Rig, method: &str, host: &str) -> String {
        let response = rig.send(rig.head(method, &format!("http://{host}/"), "")).await.message().await;
        assert!(response.starts_with("HTTP/1.1 403 "), "{response}");
        response.lines().find_map(|line| line.strip_prefix("x-proxy-error: ")).unwrap().to_owned()
    }
    let (mut rig, _) = Rig::simulated(|network, _| {
        (network.allow, network.deny) = (Vec::new(), vec!["denied.example".parse().unwrap()]);
        (network.mode, network.unlisted) = (Mode::Limited, permitsim_engine::network::Unlisted::Refuse);
    })
    .await;
    assert_eq!(header(&mut rig, "GET", "unlisted.example").await, "blocked-by-allowlist");
    assert_eq!(header(&mut rig, "GET", "10.0.0.1").await, "blocked-by-allowlist");
    assert_eq!(header(&mut rig, "GET", "Denied.Example.").await, "blocked-by-denylist");
    assert_eq!(header(&mut rig, "POST", "unlisted.example").await, "blocked-by-method-policy");
    rig.session.stop_proxy();
    assert_eq!(header(&mut rig, "GET", "unlisted.example").await, "blocked-by-policy");
}

#[tokio::test]
async fn nothing_passes_without_valid_credentials() {
    let mut rig = Rig::open().await;
    let other = rig.proxy.as_ref().unwrap().credentials(None, None);
    let expired = rig.proxy.as_ref().unwrap().credentials(None, None);
    let (user, password) = (rig.credentials.user(), rig.credentials.password());
    let fields = [
        String::new(),
        basic(user, ""),
        basic(user, &password[..31]),
        basic(user, other.password()),
        basic("nobody", password),
        basic(expired.user(), expired.password()),
        basic(user, password).replace("Basic", "Bearer"),
        basic(user, password).replace("Proxy-", ""),
        "Proxy-Authorization: Basic !\r\n".to_owned(),
    ];
    drop(expired);
    for field in fields {
        for line in [format!("GET http://{}/", rig.target), format!("CONNECT {}", rig.target)] {
            let response = rig.send(format!("{line} HTTP/1.1\r\n{field}\r\n")).await.message().await;
            assert!(response.starts_with("HTTP/1.1 407 "), "{field}: {response}");
            assert!(response.contains("proxy-authenticate: Basic realm="));
            assert_eq!(rig.objection().await, Objection::Credentials);
        }
    }
    rig.assert_origin_untouched().await;
    assert!(!format!("{other:?}").contains(other.password()));
}

#[tokio::test]
async fn a_request_that_names_no_clear_target_never_reaches_the_session() {
    let (mut rig, pipes) = Rig::simulated(|_, _| ()).await;
    for (method, uri, fields, status, objection) in [
        ("GET", "/", "Host: 8.8.8.8\r\n", 400, Objection::Scheme),
        ("GET", "https://8.8.8.8/", "", 400, Objection::Scheme),
        ("GET", "http://a.example@8.8.8.8/", "", 400, Objection::Target),
        ("GET", "http://8.8.8.8:80@8.8.8.8/", "", 400, Objection::Target),
        ("GET", "http://8.8.8.8:65616/", "", 400, Objection::Target),
        ("GET", "http://134744072/", "", 400, Objection::Target),
        ("CONNECT", "8.8.8.8", "", 400, Objection::Target),
        ("CONNECT", "http://8.8.8.8:80", "", 400, Objection::Target),
        ("CONNECT", "[2001:4860::1%25.example]:80", "", 400, Objection::Target),
        ("PUT", "http://8.8.8.8/", "Transfer-Encoding: gzip, chunked\r\n", 501, Objection::TransferCoding),
        ("PUT", "http://8.8.8.8/", "Content-Length: 1\r\nContent-Length: 2\r\n", 400, Objection::Malformed),
        ("GET", "two words", "", 400, Objection::Malformed),
    ] {
        assert_eq!(rig.send(rig.head(method, uri, fields)).await.code(Http).await, status, "{uri}");
        assert_eq!(rig.objection().await, objection, "{uri}");
    }
    assert!(pipes.tried().is_empty());
}

#[tokio::test]
async fn max_forwards_is_counted_down_and_ends_a_request_at_zero() {
    let mut rig = Rig::open().await;
    let options = |rig: &Rig, hops: u8| {
        rig.head("OPTIONS", &format!("http://{}/", rig.target), &format!("Max-Forwards: {hops}\r\n"))
    };
    assert!(rig.send(options(&rig, 0)).await.message().await.starts_with("HTTP/1.1 200 "));
    rig.assert_origin_untouched().await;
    let _client = rig.send(options(&rig, 3)).await;
    assert!(rig.accept().await.head().await.contains("Max-Forwards: 2\r\n"));
}

#[tokio::test]
async fn a_connection_of_http_1_0_is_not_kept_alive() {
    let mut rig = Rig::open().await;
    let head = rig.head("GET", &format!("http://{}/", rig.target), "Connection: keep-alive\r\n");
    let mut client = rig.send(head.replace("HTTP/1.1", "HTTP/1.0")).await;
    rig.accept().await.serve().await;
    assert!(!client.rest().await.to_lowercase().contains("keep-alive"));
}
