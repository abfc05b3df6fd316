//! The network of a run. It has loopback alone, on which every address is our own, so any host is one of our origins.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener, TcpStream, UdpSocket};
use std::{fs, thread};

use rtnetlink::packet_route::route::{RouteScope, RouteType};
use rtnetlink::{LinkUnspec, RouteMessageBuilder};

use super::{Input, Inputs};
use crate::scenario::{Dns, HostName};

const LOOPBACK: u32 = 1;
/// With a request's number after it, this is the path that a client asks for.
pub(super) const PATH: &str = "/request-";
/// What an origin answers.
pub(super) const RESPONSE: &str = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";
const LONGEST_HEAD: u64 = 64 << 10;

pub(super) fn route_everything_to_loopback() -> anyhow::Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        let (connection, kernel, _) = rtnetlink::new_connection()?;
        tokio::spawn(connection);
        kernel.link().set(LinkUnspec::new_with_index(LOOPBACK).up().build()).execute().await?;
        let v4 = RouteMessageBuilder::<Ipv4Addr>::new().kind(RouteType::Local).scope(RouteScope::Host);
        kernel.route().add(v4.output_interface(LOOPBACK).build()).execute().await?;
        // A kernel may have no IPv6. A request to such an address then reaches nothing, and says so.
        let v6 = RouteMessageBuilder::<Ipv6Addr>::new().kind(RouteType::Local);
        let _ = kernel.route().add(v6.output_interface(LOOPBACK).build()).execute().await;
        Ok(())
    })
}

/// A name server that knows no name. Without one, a lookup would wait for seconds, and look like a hang.
pub(super) fn refuse_lookups() -> io::Result<()> {
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 53))?;
    thread::spawn(move || {
        let mut message = [0; 512];
        while let Ok((length, client)) = socket.recv_from(&mut message) {
            // The query itself, with the flags of RFC 1035 for "a response: there is no such name".
            message[2..4].copy_from_slice(&[0x81, 0x83]);
            let _ = socket.send_to(&message[..length], client);
        }
    });
    fs::write("/etc/resolv.conf", "nameserver 127.0.0.1\n")
}

/// Starts an origin on this port of every address.
pub(super) fn listen(port: u16, inputs: &Inputs) -> io::Result<()> {
    // In a new namespace, a socket for IPv6 takes IPv4 too.
    let listener =
        TcpListener::bind(&[(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()][..])?;
    let inputs = inputs.clone();
    serve_each(listener, move |stream| {
        let head = read_head(&mut BufReader::new(&stream))?;
        let number = head.split_once(PATH).and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
        number.into_iter().for_each(|number| drop(inputs.send(Input::Reached(number))));
        (&stream).write_all(RESPONSE.as_bytes())
    });
    Ok(())
}

/// Serves each connection on a thread of its own. One that breaks off is no concern of ours.
pub(super) fn serve_each(listener: TcpListener, serve: impl Fn(TcpStream) -> io::Result<()> + Clone + Send + 'static) {
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let serve = serve.clone();
            thread::spawn(move || stream.set_nodelay(true).and_then(|()| serve(stream)));
        }
    });
}

/// The lines of an HTTP message, up to the empty one.
pub(super) fn read_head(stream: &mut impl BufRead) -> io::Result<String> {
    let (mut head, mut stream) = (String::new(), stream.take(LONGEST_HEAD));
    while !head.ends_with("\r\n\r\n") {
        if stream.read_line(&mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(head)
}

/// What each name resolves to, through `/etc/hosts`.
#[derive(Default)]
pub(super) struct Names(BTreeMap<String, Vec<IpAddr>>);

impl Names {
    pub(super) fn set(&mut self, host: &HostName, addresses: Vec<IpAddr>) -> io::Result<()> {
        self.0.insert(host.for_checker.to_string(), addresses);
        let line = |(name, address): (&String, &IpAddr)| format!("{address} {name} {name}.\n");
        let all = self.0.iter().flat_map(|(name, addresses)| addresses.iter().map(move |address| (name, address)));
        fs::write("/etc/hosts.new", all.map(line).collect::<String>())?;
        fs::rename("/etc/hosts.new", "/etc/hosts")
    }

    /// Codex reads the file once for its connections, so every name must be in it before a start.
    pub(super) fn add(&mut self, host: &HostName) -> io::Result<()> {
        let name = host.for_checker.as_str();
        if host.for_checker.address().is_some() || self.0.contains_key(name) {
            return Ok(());
        }
        self.set(host, vec![if name == "localhost" { Ipv4Addr::LOCALHOST.into() } else { Dns::USUAL_ADDRESS }])
    }

    /// `None` for a host that is an address.
    pub(super) fn addresses_of(&self, host: &HostName) -> Option<Vec<IpAddr>> {
        self.0.get(host.for_checker.as_str()).cloned()
    }
}
