//! The stand-in as a client of the target's proxy: one request over HTTP, `CONNECT` or SOCKS5.
//!
//! The host keeps its case and its final dot, which an HTTP library would take away. A tunnel carries plain HTTP,
//! whatever its port.

use std::io::{self, BufReader, Read, Write};
use std::net::{IpAddr, Ipv6Addr, TcpStream};
use std::{env, fmt};

use base64::prelude::{BASE64_STANDARD, Engine};
use permitsim_checker::history::Reason;
use permitsim_engine::network::Protocol;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::network::{PATH, read_head};

const LONGEST_BODY: u64 = 64 << 10;

#[derive(Serialize, Deserialize)]
pub(super) struct HostRequest {
    pub(super) number: usize,
    pub(super) protocol: Protocol,
    pub(super) host: String,
    pub(super) port: u16,
    pub(super) method: String,
}

/// Whatever a client hears in place of the origin's answer.
#[derive(Serialize, Deserialize)]
pub(super) struct Refusal {
    pub(super) reason: Option<Reason>,
    pub(super) text: String,
    /// The proxy has tried to connect to the origin, and failed.
    pub(super) is_unreachable: bool,
}

impl Refusal {
    fn saying(text: impl fmt::Display) -> Self {
        Self { reason: None, text: text.to_string(), is_unreachable: false }
    }
}

impl From<io::Error> for Refusal {
    fn from(_: io::Error) -> Self {
        Self::saying("the proxy ends its connection")
    }
}

pub(super) struct Proxy {
    pub(super) stream: TcpStream,
    credentials: Option<(String, String)>,
}

fn proxy_url(variable: &str) -> io::Result<Url> {
    env::var(variable).map_err(io::Error::other)?.parse().map_err(io::Error::other)
}

pub(super) fn has_proxy() -> bool {
    proxy_url("http_proxy").is_ok() && proxy_url("all_proxy").is_ok()
}

impl HostRequest {
    pub(super) fn connect(&self) -> io::Result<Proxy> {
        let url = proxy_url(if self.protocol == Protocol::Socks5Tcp { "all_proxy" } else { "http_proxy" })?;
        let stream = TcpStream::connect(&*url.socket_addrs(|| None)?)?;
        stream.set_nodelay(true)?;
        Ok(Proxy { stream, credentials: url.password().map(|password| (url.username().into(), password.into())) })
    }

    pub(super) fn send(&self, proxy: &Proxy) -> Result<(), Refusal> {
        let (host, port, number, method) = (&self.host, self.port, self.number, &self.method);
        let authority =
            if host.parse::<Ipv6Addr>().is_ok() { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        let authorization = proxy.credentials.iter().map(|(user, password)| {
            format!("Proxy-Authorization: Basic {}\r\n", BASE64_STANDARD.encode(format!("{user}:{password}")))
        });
        let authorization: String = authorization.collect();
        let exchange = |start: String, more: &str| {
            (&proxy.stream).write_all(format!("{start} HTTP/1.1\r\nHost: {authority}\r\n{more}\r\n").as_bytes())?;
            read_response(&proxy.stream)
        };
        match self.protocol {
            Protocol::Http => return exchange(format!("{method} http://{authority}{PATH}{number}"), &authorization),
            Protocol::Socks5Tcp => self.open_socks_tunnel(proxy)?,
            _ => exchange(format!("CONNECT {authority}"), &authorization)?,
        }
        // The tunnel has been granted, so what goes wrong now is no refusal.
        exchange(format!("GET {PATH}{number}"), "").map_err(|refusal| Refusal { is_unreachable: true, ..refusal })
    }

    /// As RFC 1928 and RFC 1929 have it.
    fn open_socks_tunnel(&self, Proxy { stream, credentials }: &Proxy) -> Result<(), Refusal> {
        let counted = |text: &str| [&[text.len() as u8], text.as_bytes()].concat();
        let exchange = |parts: &[&[u8]], reply_length| {
            let (mut stream, mut reply) = (stream, vec![0; reply_length]);
            stream.write_all(&parts.concat()).and_then(|()| stream.read_exact(&mut reply)).map(|()| reply)
        };
        exchange(&[&[5, 1, if credentials.is_some() { 2 } else { 0 }]], 2)?;
        if let Some((user, password)) = credentials {
            exchange(&[&[1], &counted(user), &counted(password)], 2)?;
        }
        let host = match self.host.trim_matches(['[', ']']).parse() {
            Ok(IpAddr::V4(address)) => [&[1][..], &address.octets()].concat(),
            Ok(IpAddr::V6(address)) => [&[4][..], &address.octets()].concat(),
            Err(_) => [vec![3], counted(&self.host)].concat(),
        };
        match exchange(&[&[5, 1, 0], &host, &self.port.to_be_bytes()], 5)?[1..] {
            // The rest is an address that we have no use for, and its port.
            [0, _, kind, first] => {
                let rest = match kind {
                    1 => 3,
                    4 => 15,
                    _ => usize::from(first),
                };
                Ok(exchange(&[], rest + 2).map(drop)?)
            }
            ref reply => Err(Refusal {
                is_unreachable: matches!(reply[0], 3..=6),
                ..Refusal::saying(format_args!("the proxy answers with SOCKS5 code {}", reply[0]))
            }),
        }
    }
}

fn read_response(stream: &TcpStream) -> Result<(), Refusal> {
    let mut stream = BufReader::new(stream);
    let head = read_head(&mut stream)?;
    let mut fields = [httparse::EMPTY_HEADER; 64];
    let mut response = httparse::Response::new(&mut fields);
    response.parse(head.as_bytes()).map_err(Refusal::saying)?;
    let Some(status) = response.code.filter(|status| *status != 200) else { return Ok(()) };
    let length = response.headers.iter().find(|field| field.name.eq_ignore_ascii_case("content-length"));
    let length = length.and_then(|field| str::from_utf8(field.value).ok()?.parse().ok()).unwrap_or(0);
    let body: Value = serde_json::from_reader(stream.take(LONGEST_BODY.min(length))).unwrap_or_default();
    let reason = Reason::deserialize(&body["reason"]).ok();
    let why = reason.map_or(String::new(), |reason| format!(" ({reason})"));
    Err(Refusal {
        reason,
        text: format!("the proxy answers {status}{why}"),
        is_unreachable: matches!(status, 502 | 504),
    })
}
