//! The scripted model. Its response stays open for a whole turn, and each tool call is sent when its step comes.

use std::io::{self, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::Duration;

use serde_json::{Value, json};

use super::network::{read_head, serve_each};
use super::{Input, Inputs};

/// The driver must not wait for ever on a target that has stopped reading.
const LONGEST_WRITE: Duration = Duration::from_secs(60);

/// A response that has begun.
pub(super) struct Response(TcpStream);

/// Starts the model of one session. Returns its port.
pub(super) fn listen(session: usize, inputs: &Inputs) -> io::Result<u16> {
    let (listener, inputs) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?, inputs.clone());
    let port = listener.local_addr()?.port();
    serve_each(listener, move |mut stream| {
        let mut request = BufReader::new(&stream);
        let head = read_head(&mut request)?.to_ascii_lowercase();
        if !head.starts_with("post /v1/responses ") {
            return stream.write_all(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
        }
        let length = head.lines().find_map(|line| line.strip_prefix("content-length:")?.trim().parse().ok());
        io::copy(&mut request.take(length.unwrap_or(0)), &mut io::sink())?;
        stream.set_write_timeout(Some(LONGEST_WRITE))?;
        stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n")?;
        let mut response = Response(stream);
        response.send("response.created", "response", json!({ "id": "response" }));
        drop(inputs.send(Input::Model(session, response)));
        Ok(())
    });
    Ok(port)
}

impl Response {
    pub(super) fn call_tool(&mut self, id: &str, arguments: &Value) {
        let (name, arguments) = ("exec_command", arguments.to_string());
        let call = json!({ "type": "function_call", "call_id": id, "name": name, "arguments": arguments });
        self.send("response.output_item.done", "item", call);
    }

    pub(super) fn end(mut self) {
        let usage = json!({ "input_tokens": 0, "output_tokens": 0, "total_tokens": 0 });
        self.send("response.completed", "response", json!({ "id": "response", "usage": usage }));
    }

    /// If the target has hung up, what follows from that shows in its own messages.
    fn send(&mut self, kind: &str, key: &str, value: Value) {
        let _ =
            self.0.write_all(format!("event: {kind}\ndata: {}\n\n", json!({ "type": kind, key: value })).as_bytes());
    }
}
