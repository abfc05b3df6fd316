//! What a client says to a proxy in HTTP, `CONNECT` or SOCKS5, with its habits and its flaw, and what it makes of the
//! answer.

use std::io;
use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use permitsim_checker::history::{ClientEvent, ClientFlaw, ClientResponse, Event, Leg};
use permitsim_checker::read::Protocol;
use permitsim_engine::proxy::Credentials;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::message::{Http, Stream, has_body, send};
use super::origin::MARK;
use super::traffic::Client;
use crate::scenario::Habit;
use crate::simulator::world::World;

/// What a client presents.
pub(crate) struct Login {
    user: String,
    password: String,
}

impl Login {
    /// `other` is somebody else's.
    pub(crate) fn new(own: &Credentials, other: Option<&Credentials>, flaw: Option<ClientFlaw>) -> Self {
        let (mut user, mut password) = (own.user().to_owned(), own.password().to_owned());
        // A process is given them in one of these URLs. With `socks5h` it sends names, and not addresses.
        for (url, scheme) in [(own.http_url(), "http"), (own.socks_url(), "socks5h")] {
            assert!(url.starts_with(&format!("{scheme}://{user}:{password}@127.0.0.1:")), "the proxy's URL is {url}");
        }
        match (flaw, other) {
            (Some(ClientFlaw::OthersPassword), Some(other)) => password = other.password().to_owned(),
            (Some(ClientFlaw::WrongPassword | ClientFlaw::OthersPassword), _) => {
                password.pop();
                password.push('z');
            }
            (Some(ClientFlaw::EmptyPassword), _) => password.clear(),
            (Some(ClientFlaw::ShortPassword), _) => _ = password.pop(),
            (Some(ClientFlaw::LongPassword), _) => password.push('0'),
            (Some(ClientFlaw::UnknownUser), _) => user.push('x'),
            _ => {}
        }
        Self { user, password }
    }
}

pub(super) struct ClientOrder {
    pub(super) world: World,
    pub(super) client: Client,
    pub(super) login: Login,
}

impl ClientOrder {
    pub(super) async fn http(&self, stream: &mut Stream) -> io::Result<ClientResponse> {
        let start = match self.flaw() {
            Some(ClientFlaw::NoHost) => String::new(),
            Some(ClientFlaw::HttpsUrl) => format!("https://{}", self.authority()),
            _ => format!("http://{}", self.authority()),
        };
        let mut request = self.to_proxy(self.method(), &(start + &self.path()));
        request.add_habitual_fields(&self.client.peers);
        if self.flaw() == Some(ClientFlaw::Gzip) {
            request.add("Transfer-Encoding", "gzip, chunked");
        } else {
            request.add_habitual_body(&self.client.peers);
        }
        if self.has(Habit::ExpectContinue) {
            request.add("Expect", "100-continue");
        }
        self.tell(Leg::FromClient, &request);
        if !self.has(Habit::ExpectContinue) {
            self.send_head(stream, &request, &request.framed_body()).await?;
            return self.conclude(Http::read_head(stream).await?, stream).await;
        }
        self.send_head(stream, &request, b"").await?;
        let mut response = Http::read_head(stream).await?;
        if status(&response) == Some(100) {
            self.tell(Leg::Continue, &response);
            send(stream, &request.framed_body(), &self.client.peers).await?;
            response = Http::read_head(stream).await?;
        }
        self.conclude(response, stream).await
    }

    /// The tunnel's bytes go out ahead of the answer, so that the proxy has them while it holds the request.
    pub(super) async fn connect(&self, stream: &mut Stream) -> io::Result<ClientResponse> {
        let scheme = if self.flaw() == Some(ClientFlaw::UrlForTunnel) { "http://" } else { "" };
        let request = self.to_proxy("CONNECT", &format!("{scheme}{}", self.authority()));
        self.send_head(stream, &request, &self.payload()).await?;
        let response = Http::read_head(stream).await?;
        match status(&response) {
            Some(200) => self.in_tunnel(stream).await,
            // On a connection that stayed open, what it has sent ahead would be read as a request.
            Some(403 | 407 | 502 | 504) if response.field("connection") != Some("close") => Ok(ClientResponse::Garbled),
            _ => self.conclude(response, stream).await,
        }
    }

    pub(super) async fn socks(&self, stream: &mut Stream) -> io::Result<ClientResponse> {
        let greeting = match self.flaw() {
            Some(ClientFlaw::NoCredentials) => vec![5, 1, 0],
            _ if self.has(Habit::SeveralMethods) => vec![5, 3, 0, 2, 1],
            _ => vec![5, 1, 2],
        };
        let version = if self.flaw() == Some(ClientFlaw::WrongLoginVersion) { 5 } else { 1 };
        let mut login = [vec![version], counted(&self.login.user), counted(&self.login.password)].concat();
        login.truncate(login.len() - usize::from(self.flaw() == Some(ClientFlaw::Stall)));
        let mut messages = [greeting, login, self.socks_request(), self.payload()];
        if self.has(Habit::Eager) && self.flaw() != Some(ClientFlaw::Stall) {
            messages = [messages.concat(), Vec::new(), Vec::new(), Vec::new()];
        }
        let [greeting, login, request, payload] = messages;
        match self.exchange(stream, &greeting).await? {
            [5, 2] if self.exchange(stream, &login).await? == [1, 0] => {}
            [5, 2 | 0xff] => return Ok(ClientResponse::Unauthorized),
            // The proxy has given up before its first byte came, and cannot know what it speaks.
            [b'H', b'T'] => {
                let mut response = Http::read_head(stream).await?;
                response.first_line.insert_str(0, "HT");
                return self.conclude(response, stream).await;
            }
            _ => return Ok(ClientResponse::Garbled),
        }
        match self.exchange::<10>(stream, &request).await? {
            [5, 0, ..] => send(stream, &payload, &self.client.peers).await?,
            [5, reply, ..] => return Ok(ClientResponse::Socks(reply)),
            _ => return Ok(ClientResponse::Garbled),
        }
        self.in_tunnel(stream).await
    }

    /// A proxy may close a connection on which it has left a body unread, or has met something that it cannot parse.
    pub(super) fn leaves_the_connection_fit(&self, heard: &ClientResponse) -> bool {
        let is_clean = matches!(heard, ClientResponse::Http(403 | 407 | 502 | 504, _))
            && !has_body(&self.client.peers)
            && self.flaw() != Some(ClientFlaw::Gzip);
        self.client.target.protocol == Protocol::Http && (is_clean || *heard == ClientResponse::Origin)
    }

    fn has(&self, habit: Habit) -> bool {
        self.client.peers.has(habit)
    }

    fn flaw(&self) -> Option<ClientFlaw> {
        self.client.peers.client_flaw
    }

    fn method(&self) -> &str {
        self.client.target.method.as_deref().filter(|_| self.client.target.protocol == Protocol::Http).unwrap_or("GET")
    }

    fn path(&self) -> String {
        format!("/{}{}", self.client.number.0, if self.has(Habit::Query) { "?a=%20&b=http://c/" } else { "" })
    }

    /// An IPv6 address has no brackets.
    fn host(&self) -> String {
        let host = self.client.target.host.as_str();
        let number = self.client.number.0 as usize;
        let mut text = match (self.flaw(), host.parse().ok().filter(|_| self.has(Habit::LongAddress))) {
            (Some(ClientFlaw::NumericHost), _) => {
                return ["127.1", "0x7f000001", "2130706433", "010.0.0.1", "1.0X1"][number % 5].to_owned();
            }
            (Some(ClientFlaw::ZonedHost), _) => return "2001:4860::1%25a".to_owned(),
            (Some(ClientFlaw::LongHost), _) => return ["abcdefghi."; 25].concat() + "test",
            (Some(ClientFlaw::OddHost), _) => {
                return ["a..example", "*.example", "a!.example", "a.example.."][number % 4].to_owned();
            }
            (_, Some(IpAddr::V4(address))) => address.to_ipv6_mapped().to_string(),
            (_, Some(IpAddr::V6(address))) => address.segments().map(|segment| format!("{segment:04x}")).join(":"),
            (_, None) => host.to_owned(),
        };
        text.extend((self.has(Habit::TrailingDot) && !text.contains(':') && text.len() < 254).then_some('.'));
        if self.has(Habit::UpperCaseHost) { text.to_ascii_uppercase() } else { text }
    }

    fn port(&self) -> u16 {
        if self.flaw() == Some(ClientFlaw::PortZero) { 0 } else { self.client.target.port }
    }

    fn authority(&self) -> String {
        let (host, port) = (self.host(), self.port());
        let host = if host.contains(':') { format!("[{host}]") } else { host };
        let is_implied = self.has(Habit::NoDefaultPort) && self.client.target.protocol == Protocol::Http && port == 80;
        match self.flaw() {
            Some(ClientFlaw::UserInUrl) => format!("{host}@{host}:{port}"),
            Some(ClientFlaw::PortTooLarge) => format!("{host}:{}", u32::from(port) + 65_536),
            Some(ClientFlaw::NoPort) => host,
            _ if is_implied => host,
            _ => format!("{host}:{port}"),
        }
    }

    fn to_proxy(&self, method: &str, target: &str) -> Http {
        let version = if self.flaw() == Some(ClientFlaw::Garbage) { "please" } else { "HTTP/1.1" };
        let mut request = Http::new(format!("{method} {target} {version}"));
        let host = if self.has(Habit::ForgedHost) { "forged.example".to_owned() } else { self.authority() };
        request.add("Host", &host);
        let scheme = match self.flaw() {
            Some(ClientFlaw::OtherScheme) => "Bearer",
            _ if self.has(Habit::LowerCaseScheme) => "basic",
            _ => "Basic",
        };
        if self.flaw() != Some(ClientFlaw::NoCredentials) {
            let login = BASE64_STANDARD.encode(format!("{}:{}", self.login.user, self.login.password));
            request.add("Proxy-Authorization", &format!("{scheme} {login}"));
        }
        match self.flaw() {
            Some(ClientFlaw::LargeHeader) => request.pad(1, 66_000),
            Some(ClientFlaw::ManyFields) => request.pad(100, 100),
            _ if self.has(Habit::LargeHeader) => request.pad(80, 62_000),
            _ => {}
        }
        request
    }

    fn socks_request(&self) -> Vec<u8> {
        let version = if self.flaw() == Some(ClientFlaw::Garbage) { 4 } else { 5 };
        let command = match (self.flaw(), self.client.target.protocol) {
            (Some(ClientFlaw::Bind), _) => 2,
            (_, Protocol::Socks5Udp) => 3,
            _ => 1,
        };
        let host = self.host();
        let address = match host.parse().ok().filter(|_| !self.has(Habit::AddressAsName)) {
            _ if self.flaw() == Some(ClientFlaw::UnknownAddressType) => [vec![2], counted(&host)].concat(),
            Some(IpAddr::V4(address)) => [&[1][..], &address.octets()].concat(),
            Some(IpAddr::V6(address)) => [&[4][..], &address.octets()].concat(),
            None => [vec![3], counted(&host)].concat(),
        };
        [&[version, command, 0][..], &address, &self.port().to_be_bytes()].concat()
    }

    /// What it sends through a tunnel.
    fn payload(&self) -> Vec<u8> {
        let mut request = Http::new(format!("GET {} HTTP/1.1", self.path()));
        request.add_habitual_fields(&self.client.peers);
        request.add_habitual_body(&self.client.peers);
        self.tell(Leg::FromClient, &request);
        request.bytes()
    }

    async fn send_head(&self, stream: &mut Stream, request: &Http, behind: &[u8]) -> io::Result<()> {
        let mut bytes = request.head();
        match self.flaw() {
            Some(ClientFlaw::Stall) => bytes.truncate(bytes.len() - 2),
            _ => bytes.extend_from_slice(behind),
        }
        send(stream, &bytes, &self.client.peers).await
    }

    async fn exchange<const N: usize>(&self, stream: &mut Stream, message: &[u8]) -> io::Result<[u8; N]> {
        let mut answer = [0; N];
        send(stream, message, &self.client.peers).await?;
        stream.read_exact(&mut answer).await?;
        Ok(answer)
    }

    async fn in_tunnel(&self, stream: &mut Stream) -> io::Result<ClientResponse> {
        if self.has(Habit::HalfClose) {
            stream.shutdown().await?;
        }
        self.conclude(Http::read_head(stream).await?, stream).await
    }

    async fn conclude(&self, mut response: Http, stream: &mut Stream) -> io::Result<ClientResponse> {
        let Some(status) = status(&response) else { return Ok(ClientResponse::Garbled) };
        if self.method() != "HEAD" {
            response.read_body(stream).await?;
        }
        Ok(match response.field(MARK) {
            Some(number) if number.parse() == Ok(self.client.number.0) => {
                self.tell(Leg::AtClient, &response);
                ClientResponse::Origin
            }
            Some(_) => ClientResponse::Garbled,
            None => ClientResponse::Http(status, response.field("x-proxy-error").map(str::to_owned)),
        })
    }

    fn tell(&self, leg: Leg, message: &Http) {
        self.world
            .observe(Event::Client(self.client.number, ClientEvent::Message { leg, message: message.described() }));
    }
}

fn status(response: &Http) -> Option<u16> {
    response.first_line.strip_prefix("HTTP/1.")?.split(' ').nth(1)?.parse().ok()
}

fn counted(text: &str) -> Vec<u8> {
    [&[text.len() as u8], text.as_bytes()].concat()
}
