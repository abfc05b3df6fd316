//! SOCKS5 (RFC 1928) with a user name and password (RFC 1929), for TCP connections only.

use std::io;
use std::net::IpAddr;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::ProxyState;
use super::client::{Client, tunnel};
use super::credentials::Bearer;
use super::dial::dial;
use super::hold::{NoPass, hold};
use super::target::Target;
use crate::Objection;
use crate::network::Protocol;
use crate::sync::Arc;

pub(super) const VERSION: u8 = 5;
const PASSWORD_METHOD: u8 = 2;
const PASSWORD_VERSION: u8 = 1;
const CONNECT: u8 = 1;
const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;

const NO_METHOD: [u8; 2] = [VERSION, 0xff];
const WRONG_PASSWORD: [u8; 2] = [PASSWORD_VERSION, 1];

#[derive(Clone, Copy)]
enum Reply {
    Succeeded = 0,
    GeneralFailure = 1,
    NotAllowed = 2,
    NetworkUnreachable = 3,
    HostUnreachable = 4,
    ConnectionRefused = 5,
    TimedOut = 6,
    CommandNotSupported = 7,
    AddressTypeNotSupported = 8,
}

impl Reply {
    /// With the bound address left blank: it is of no use to a client, and would tell it ours.
    fn bytes(self) -> [u8; 10] {
        [VERSION, self as u8, 0, IPV4, 0, 0, 0, 0, 0, 0]
    }
}

/// How a handshake fails.
enum HandshakeFailure {
    ClientGone,
    /// With the bytes that say so at this stage.
    Objection(Objection, Vec<u8>),
}

impl From<io::Error> for HandshakeFailure {
    fn from(_: io::Error) -> Self {
        Self::ClientGone
    }
}

fn object<T>(objection: Objection, reply: &[u8]) -> Result<T, HandshakeFailure> {
    Err(HandshakeFailure::Objection(objection, reply.to_vec()))
}

/// SOCKS5 has no way to say "busy" before the handshake, so this offers no method.
pub(super) async fn turn_away(proxy: &ProxyState, client: &Client) {
    proxy.report(Objection::Connections);
    let _ = client.clone().write_all(&NO_METHOD).await;
}

pub(super) async fn serve(proxy: &ProxyState, client: &Client, deadline: Duration) {
    let mut client = client.clone();
    let (bearer, target) = match handshake(proxy, &mut client, deadline).await {
        Ok(request) => request,
        Err(HandshakeFailure::ClientGone) => return,
        Err(HandshakeFailure::Objection(objection, reply)) => {
            proxy.report(objection);
            return drop(client.write_all(&reply).await);
        }
    };
    let origin = match hold(proxy, &client, &bearer, target, Protocol::Socks5Tcp, None).await {
        Ok(pass) => dial(proxy, &pass).await.map_err(|error| match error.kind() {
            io::ErrorKind::ConnectionRefused => Reply::ConnectionRefused,
            io::ErrorKind::NetworkUnreachable => Reply::NetworkUnreachable,
            io::ErrorKind::TimedOut => Reply::TimedOut,
            _ => Reply::HostUnreachable,
        }),
        Err(NoPass::Refused(_) | NoPass::Revoked) => Err(Reply::NotAllowed),
        Err(NoPass::ClientGone) => return,
    };
    let reply = origin.as_ref().map_or_else(|reply| *reply, |_| Reply::Succeeded);
    if let (Ok(()), Ok((origin, _))) = (client.write_all(&reply.bytes()).await, origin) {
        tunnel(&client, client.clone(), origin).await;
    }
}

async fn handshake(
    proxy: &ProxyState,
    client: &mut Client,
    deadline: Duration,
) -> Result<(Arc<Bearer>, Target), HandshakeFailure> {
    let late = Objection::HandshakeTime;
    proxy.before(deadline, greet(client)).await.unwrap_or_else(|| object(late, &NO_METHOD))?;
    let bearer =
        proxy.before(deadline, log_in(proxy, client)).await.unwrap_or_else(|| object(late, &WRONG_PASSWORD))?;
    let target =
        proxy.before(deadline, request(client)).await.unwrap_or_else(|| object(late, &Reply::TimedOut.bytes()))?;
    Ok((bearer, target))
}

async fn greet(client: &mut Client) -> Result<(), HandshakeFailure> {
    let _version = client.read_u8().await?;
    if !counted(client).await?.contains(&PASSWORD_METHOD) {
        return object(Objection::Credentials, &NO_METHOD);
    }
    Ok(client.write_all(&[VERSION, PASSWORD_METHOD]).await?)
}

async fn log_in(proxy: &ProxyState, client: &mut Client) -> Result<Arc<Bearer>, HandshakeFailure> {
    if client.read_u8().await? != PASSWORD_VERSION {
        return object(Objection::Malformed, &WRONG_PASSWORD);
    }
    let (user, password) = (counted(client).await?, counted(client).await?);
    let Some(bearer) = proxy.keyring.verify(&user, &password) else {
        return object(Objection::Credentials, &WRONG_PASSWORD);
    };
    client.write_all(&[PASSWORD_VERSION, 0]).await?;
    Ok(bearer)
}

async fn request(client: &mut Client) -> Result<Target, HandshakeFailure> {
    let [VERSION, command, _reserved, kind] = fixed(client).await? else {
        return object(Objection::Malformed, &Reply::GeneralFailure.bytes());
    };
    let host = match kind {
        IPV4 => IpAddr::from(fixed::<4>(client).await?).to_string(),
        IPV6 => IpAddr::from(fixed::<16>(client).await?).to_string(),
        NAME => String::from_utf8_lossy(&counted(client).await?).into_owned(),
        _ => return object(Objection::Target, &Reply::AddressTypeNotSupported.bytes()),
    };
    let port = client.read_u16().await?;
    if command != CONNECT {
        return object(Objection::SocksCommand, &Reply::CommandNotSupported.bytes());
    }
    Target::named(&host, port).or_else(|objection| object(objection, &Reply::GeneralFailure.bytes()))
}

async fn fixed<const N: usize>(client: &mut Client) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    client.read_exact(&mut bytes).await?;
    Ok(bytes)
}

/// A length in one byte, then that many.
async fn counted(client: &mut Client) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(bytes)
}
