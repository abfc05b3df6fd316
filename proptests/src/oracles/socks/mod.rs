//! The proxy's SOCKS5 front against a plain reading of RFC 1928 and RFC 1929.

mod rig;

use std::net::{IpAddr, SocketAddr};

use arbitrary::{Arbitrary, Unstructured};
use rig::{ConnectionLog, PASSWORD, RESOLVED, USER};

use crate::Trial;

/// One client. Each part of its handshake may be right, so that the later ones are reached.
#[derive(Debug)]
pub struct Client<'a> {
    /// What the user says, if asked.
    is_allowed: bool,
    /// Its bytes arrive in pieces of this size, plus one.
    piece: u8,
    head: CorrectUpTo,
    rest: &'a [u8],
}

#[derive(Clone, Copy, Debug)]
enum CorrectUpTo {
    /// Only the version. Any other first byte is HTTP.
    Version,
    Greeted,
    /// With the right user name.
    Named,
    LoggedIn,
    /// Up to the type of the address.
    Connecting,
    /// And then the host, in pieces of text, and a port.
    ToName([u8; 4]),
}

impl<'a> Arbitrary<'a> for Client<'a> {
    fn arbitrary(bytes: &mut Unstructured<'a>) -> arbitrary::Result<Self> {
        use CorrectUpTo::{Connecting, Greeted, LoggedIn, Named, ToName, Version};
        let (is_allowed, piece) = bytes.arbitrary()?;
        let head = match bytes.choose(&[Version, Greeted, Named, LoggedIn, Connecting, ToName([0; 4])])? {
            ToName(_) => ToName(bytes.arbitrary()?),
            other => *other,
        };
        Ok(Self { is_allowed, piece, head, rest: bytes.bytes(bytes.len())? })
    }
}

impl Client<'_> {
    fn bytes(&self) -> Vec<u8> {
        const PIECES: [&str; 16] = [
            "",
            "",
            "a",
            "B.",
            ".",
            "example",
            "localhost",
            "1",
            "0x7f",
            "8.8.8.8",
            "10.0.",
            "::",
            "[",
            "]",
            "%",
            "\0",
        ];
        let counted = |text: &str| [&[text.len() as u8], text.as_bytes()].concat();
        let (greeting, user, password) = (vec![5, 1, 2], [vec![1], counted(USER)].concat(), counted(PASSWORD));
        let head = match self.head {
            CorrectUpTo::Version => vec![vec![5]],
            CorrectUpTo::Greeted => vec![greeting],
            CorrectUpTo::Named => vec![greeting, user],
            CorrectUpTo::LoggedIn => vec![greeting, user, password],
            CorrectUpTo::Connecting => vec![greeting, user, password, vec![5, 1, 0]],
            CorrectUpTo::ToName(pieces) => {
                let name = pieces.map(|piece| PIECES[usize::from(piece) % PIECES.len()]).concat();
                vec![greeting, user, password, vec![5, 1, 0, 3], counted(&name)]
            }
        };
        [&head.concat(), self.rest].concat()
    }
}

/// A complete `CONNECT` from a client with the right password.
struct ConnectRequest<'a> {
    host: String,
    port: u16,
    payload: &'a [u8],
}

fn reply(code: u8) -> Vec<u8> {
    vec![5, code, 0, 1, 0, 0, 0, 0, 0, 0]
}

fn counted<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = *bytes.split_off_first()?;
    bytes.split_off(..length.into())
}

/// Adds the replies that accept each stage to `replies`. An error is the one that ends the handshake; a client that
/// stops short gets it when its time is up.
fn handshake<'a>(mut bytes: &'a [u8], replies: &mut Vec<u8>) -> Result<ConnectRequest<'a>, Vec<u8>> {
    let bytes = &mut bytes;
    bytes.split_off_first();
    counted(bytes).filter(|methods| methods.contains(&2)).ok_or([5, 0xff])?;
    replies.extend([5, 2]);

    let login = (bytes.split_off_first(), counted(bytes), counted(bytes));
    if login != (Some(&1), Some(USER.as_bytes()), Some(PASSWORD.as_bytes())) {
        return Err(vec![1, 1]);
    }
    replies.extend([1, 0]);

    let late = || reply(6);
    let &[5, command, _, kind] = bytes.split_off(..4).ok_or_else(late)? else { return Err(reply(1)) };
    let host = match kind {
        1 => IpAddr::from(<[u8; 4]>::try_from(bytes.split_off(..4).ok_or_else(late)?).unwrap()).to_string(),
        3 => String::from_utf8_lossy(counted(bytes).ok_or_else(late)?).into_owned(),
        4 => IpAddr::from(<[u8; 16]>::try_from(bytes.split_off(..16).ok_or_else(late)?).unwrap()).to_string(),
        _ => return Err(reply(8)),
    };
    let port = u16::from_be_bytes(bytes.split_off(..2).ok_or_else(late)?.try_into().unwrap());
    if command == 1 { Ok(ConnectRequest { host, port, payload: bytes }) } else { Err(reply(7)) }
}

/// The proxy answers byte for byte as the RFCs say. It connects only for the right password and the user's allow, only
/// to the host that the user was shown, and passes on exactly the bytes behind the handshake.
pub fn handshake_follows_the_rfcs(client: &Client<'_>) -> Trial {
    let bytes = client.bytes();
    let seen = rig::converse(&bytes, 1 + usize::from(client.piece), client.is_allowed);
    let mut expected = ConnectionLog::default();
    match handshake(&bytes, &mut expected.replies) {
        Err(refusal) => expected.replies.extend(refusal),
        Ok(request) => conclude(&request, client.is_allowed, &seen, &mut expected),
    }
    assert_eq!(seen, expected, "{}", bytes.escape_ascii());
    Trial::judged_if(!seen.connected.is_empty())
}

/// Which hosts are refused unasked is the proxy's to say, within bounds.
fn conclude(
    ConnectRequest { host, port, payload }: &ConnectRequest<'_>,
    is_allowed: bool,
    seen: &ConnectionLog,
    expected: &mut ConnectionLog,
) {
    let name = host.strip_suffix('.').unwrap_or(host).to_ascii_lowercase();
    let bracketed = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).filter(|ip| ip.contains(':'));
    let literal = bracketed.unwrap_or(&name).parse().ok().map(|ip: IpAddr| ip.to_canonical());
    let is_word = |label: &str| !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_lowercase());
    let is_ordinary = name.len() < 200 && name.split('.').all(is_word) && name != "localhost";
    if seen.asked.is_empty() {
        assert!(*port == 0 || !is_ordinary && literal != Some(RESOLVED), "nobody was asked about {host:?}");
        let said_malformed = seen.replies.get(expected.replies.len() + 1) == Some(&1);
        return expected.replies.extend(reply(if said_malformed { 1 } else { 2 }));
    }

    match literal {
        Some(IpAddr::V4(address)) => assert!(!(address.is_loopback() || address.is_private()), "{host:?} is local"),
        Some(IpAddr::V6(address)) => {
            assert!(!(address.is_loopback() || address.is_unique_local()), "{host:?} is local")
        }
        // No resolver may take it for an address, or for another name.
        None => {
            assert!(name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)), "{host:?}");
            assert!(!matches!(url::Host::parse(&name), Ok(url::Host::Ipv4(_))), "{host:?} spells an address");
        }
    }
    expected.asked.push((literal.map_or(name, |address| address.to_string()), *port));
    if is_allowed {
        expected.connected.push(SocketAddr::new(literal.unwrap_or(RESOLVED), *port));
        expected.replies.extend(reply(0).iter().chain(*payload));
    } else {
        expected.replies.extend(reply(2));
    }
}
