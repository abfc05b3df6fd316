//! The HTTP messages of clients and origins: how their habits shape them, and writing and reading them.

use std::hash::BuildHasher;
use std::io;

use permitsim_checker::history::Message;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use turmoil::net::TcpStream;

use crate::scenario::{Habit, Peers};

pub(super) type Stream = BufReader<TcpStream>;

/// More than a held request may have read ahead for it alone, and than a tunnel copies at once.
const LARGE_BODY: usize = 70_000;

pub(super) fn buffered(stream: TcpStream) -> Stream {
    BufReader::with_capacity(1024, stream)
}

pub(super) struct Http {
    pub(super) first_line: String,
    fields: Vec<(String, String)>,
    body: Vec<u8>,
}

impl Http {
    pub(super) fn new(first_line: String) -> Self {
        Self { first_line, fields: Vec::new(), body: Vec::new() }
    }

    pub(super) fn add(&mut self, name: &str, value: &str) {
        self.fields.push((name.to_owned(), value.to_owned()));
    }

    pub(super) fn field(&self, wanted: &str) -> Option<&str> {
        self.fields.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value.as_str())
    }

    /// This many more fields, which take about this many bytes.
    pub(super) fn pad(&mut self, fields: usize, bytes: usize) {
        (0..fields).for_each(|number| self.add(&format!("X-{number}"), &"x".repeat(bytes / fields)));
    }

    pub(super) fn add_habitual_fields(&mut self, peers: &Peers) {
        if peers.has(Habit::HopByHopFields) {
            for (name, value) in [
                ("Connection", "keep-alive, X-First"),
                ("connection", "x-SECOND"),
                ("x-first", "1"),
                ("X-Second", "2"),
                ("Keep-Alive", "timeout=5"),
                ("Proxy-Authenticate", "Basic"),
                ("Proxy-Authentication-Info", "a=b"),
                ("Proxy-Connection", "keep-alive"),
                ("TE", "trailers"),
                ("Trailer", "x-sum"),
                ("Upgrade", "websocket"),
            ] {
                self.add(name, value);
            }
        }
        if peers.has(Habit::RepeatedFields) {
            [("Cookie", "a=1"), ("Authorization", "Bearer b"), ("Cookie", "c=3")]
                .into_iter()
                .for_each(|(name, value)| self.add(name, value));
        }
    }

    pub(super) fn add_habitual_body(&mut self, peers: &Peers) {
        let length = if peers.has(Habit::LargeBody) { LARGE_BODY } else { 300 };
        if has_body(peers) {
            // The period is prime, so that a piece in the wrong place shows.
            self.body = (0..251).cycle().take(length).collect();
            if peers.has(Habit::Chunked) {
                self.add("Transfer-Encoding", "chunked");
            } else {
                self.add("Content-Length", &length.to_string());
            }
        }
    }

    pub(super) fn head(&self) -> Vec<u8> {
        let fields = self.fields.iter().flat_map(|(name, value)| [name, ": ", value, "\r\n"]);
        [&self.first_line, "\r\n"].into_iter().chain(fields).chain(["\r\n"]).collect::<String>().into_bytes()
    }

    pub(super) fn framed_body(&self) -> Vec<u8> {
        if self.field("transfer-encoding").is_none() {
            return self.body.clone();
        }
        let chunks = self.body.chunks(1 + self.body.len() / 2).chain([&[][..]]);
        chunks.flat_map(|chunk| [format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat()).collect()
    }

    pub(super) fn bytes(&self) -> Vec<u8> {
        [self.head(), self.framed_body()].concat()
    }

    pub(super) fn described(&self) -> Box<Message> {
        let (first_line, fields, body_length) = (self.first_line.clone(), self.fields.clone(), self.body.len());
        let body_digest = foldhash::quality::FixedState::with_seed(0).hash_one(&self.body) as u32;
        Box::new(Message { first_line, fields, body_length, body_digest })
    }

    /// The first line is taken as it comes, for the checker to judge.
    pub(super) async fn read_head(stream: &mut Stream) -> io::Result<Self> {
        let (mut message, mut block) = (Self::new(read_line(stream).await?), Vec::new());
        let mut lines = 0;
        while block != b"\r\n" && !block.ends_with(b"\r\n\r\n") {
            block.extend((read_line(stream).await? + "\r\n").into_bytes());
            lines += 1;
        }
        let mut fields = vec![httparse::EMPTY_HEADER; lines];
        httparse::parse_headers(&block, &mut fields).map_err(io::Error::other)?;
        for field in fields.iter().filter(|field| !field.name.is_empty()) {
            message.add(field.name, &String::from_utf8_lossy(field.value));
        }
        Ok(message)
    }

    pub(super) async fn read_body(&mut self, stream: &mut Stream) -> io::Result<()> {
        if self.field("transfer-encoding").is_none() {
            let length = self.field("content-length").and_then(|length| length.parse().ok()).unwrap_or(0);
            return self.read_bytes(stream, length).await;
        }
        loop {
            let length = usize::from_str_radix(&read_line(stream).await?, 16).map_err(io::Error::other)?;
            self.read_bytes(stream, length).await?;
            read_line(stream).await?;
            if length == 0 {
                return Ok(());
            }
        }
    }

    async fn read_bytes(&mut self, stream: &mut Stream, length: usize) -> io::Result<()> {
        let read = stream.take(length as u64).read_to_end(&mut self.body).await?;
        if read == length { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }
}

pub(super) fn has_body(peers: &Peers) -> bool {
    [Habit::Body, Habit::LargeBody, Habit::Chunked, Habit::ExpectContinue].into_iter().any(|habit| peers.has(habit))
}

/// In one segment, or in pieces that are cut where most mistakes are.
pub(super) async fn send(stream: &mut Stream, bytes: &[u8], peers: &Peers) -> io::Result<()> {
    let mut cuts = vec![0, bytes.len()];
    if peers.has(Habit::InPieces) && bytes.len() > 2 {
        cuts.splice(1..1, [1, bytes.len() / 2, bytes.len() - 1]);
    }
    for ends in cuts.windows(2) {
        stream.write_all(&bytes[ends[0]..ends[1]]).await?;
    }
    Ok(())
}

async fn read_line(stream: &mut Stream) -> io::Result<String> {
    let mut line = Vec::new();
    stream.read_until(b'\n', &mut line).await?;
    Ok(String::from_utf8_lossy(line.strip_suffix(b"\r\n").ok_or(io::ErrorKind::UnexpectedEof)?).into_owned())
}
