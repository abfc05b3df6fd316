//! Connecting to a host that was allowed, at an address that was checked and at no other.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use super::ProxyState;
use super::hold::Pass;
use crate::Event;
use crate::ports::Resettable;

/// How long an address that does not answer keeps the next one waiting.
const ATTEMPT_TIME: Duration = Duration::from_secs(3);

pub(super) async fn dial(proxy: &ProxyState, pass: &Pass) -> io::Result<(Resettable, IpAddr)> {
    let connected = proxy.before(proxy.after(proxy.config.connect_time), try_each(proxy, pass)).await;
    connected.unwrap_or_else(|| Err(io::ErrorKind::TimedOut.into())).inspect_err(|error| {
        proxy.session.emit(Event::Unreachable { request: pass.request(), error: error.to_string() });
    })
}

async fn try_each(proxy: &ProxyState, pass: &Pass) -> io::Result<(Resettable, IpAddr)> {
    let addresses = addresses(proxy, pass).await?;
    let (&last, others) = addresses.split_last().ok_or(io::ErrorKind::HostUnreachable)?;
    let connect = |address| proxy.session.ports.net.connect_resettable((address, pass.target().port).into());
    for &address in others {
        if let Some(Ok(stream)) = proxy.before(proxy.after(ATTEMPT_TIME), connect(address)).await {
            return Ok((stream, address));
        }
    }
    Ok((connect(last).await?, last))
}

async fn addresses(proxy: &ProxyState, pass: &Pass) -> io::Result<Vec<IpAddr>> {
    let host = &pass.target().host;
    if !pass.checked().is_empty() {
        // A second lookup could answer with a private address.
        Ok(pass.checked().to_vec())
    } else if let Some(address) = host.address() {
        Ok(vec![address])
    } else if host.as_str() == "localhost" {
        Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()])
    } else if proxy.session.config.network.local_binding {
        proxy.session.ports.net.lookup(host).await
    } else {
        Err(io::Error::other("no address of the host was checked"))
    }
}
