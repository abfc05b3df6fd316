//! Connecting to a host that was allowed, at an address that was checked and at no other.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use super::Front;
use super::hold::Pass;
use crate::Event;
use crate::ports::Stream;

/// How long an address that does not answer keeps the next one waiting.
const ATTEMPT_TIME: Duration = Duration::from_secs(3);

pub(super) async fn dial(front: &Front, pass: &Pass) -> io::Result<(Box<dyn Stream>, IpAddr)> {
    let connected = front.before(front.after(front.config.connect_time), try_each(front, pass)).await;
    connected.unwrap_or_else(|| Err(io::ErrorKind::TimedOut.into())).inspect_err(|error| {
        front.session.emit(Event::Unreachable { request: pass.request(), error: error.to_string() });
    })
}

async fn try_each(front: &Front, pass: &Pass) -> io::Result<(Box<dyn Stream>, IpAddr)> {
    let addresses = addresses(front, pass).await?;
    let (&last, others) = addresses.split_last().ok_or(io::ErrorKind::HostUnreachable)?;
    let connect = |address| front.session.ports.net.connect((address, pass.target().port).into());
    for &address in others {
        if let Some(Ok(stream)) = front.before(front.after(ATTEMPT_TIME), connect(address)).await {
            return Ok((stream, address));
        }
    }
    Ok((connect(last).await?, last))
}

async fn addresses(front: &Front, pass: &Pass) -> io::Result<Vec<IpAddr>> {
    let host = &pass.target().host;
    if !pass.checked().is_empty() {
        // A second lookup could answer with a private address.
        Ok(pass.checked().to_vec())
    } else if let Some(address) = host.address() {
        Ok(vec![address])
    } else if host.as_str() == "localhost" {
        Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()])
    } else if front.session.config.network.local_binding {
        front.session.ports.net.lookup(host).await
    } else {
        Err(io::Error::other("no address of the host was checked"))
    }
}
