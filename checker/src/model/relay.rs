//! The model of what passes through the proxy: a tunnel changes nothing, and plain HTTP loses only what was meant for
//! one hop.

use crate::history::Message;

const FOR_ONE_HOP: [&str; 9] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authentication-info",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "upgrade",
];

/// Each hop frames a body in its own way.
const FRAMING: [&str; 2] = ["content-length", "transfer-encoding"];

/// How a message that was passed on as plain HTTP differs from what it should be.
pub(super) fn forwarding_fault(sent: &Message, arrived: &Message) -> Option<String> {
    let connection = sent.fields.iter().filter(|(name, _)| name.eq_ignore_ascii_case("connection"));
    let named: Vec<_> = connection.flat_map(|(_, names)| names.split(',')).map(str::trim).collect();
    let mut due = sent.clone();
    due.fields.retain(|(name, _)| !FOR_ONE_HOP.iter().chain(&named).any(|it| it.eq_ignore_ascii_case(name)));
    if let Some((method, url)) = sent.first_line.split_once(" http://") {
        let (authority, rest) = url.split_at(url.find('/').unwrap_or(0));
        due.first_line = format!("{method} {rest}");
        due.fields.retain(|(name, _)| !name.eq_ignore_ascii_case("host"));
        due.fields.push(("host".to_owned(), authority.to_owned()));
    }
    difference(&without_framing(due), &without_framing(arrived.clone()))
}

/// Only the order of the fields of one name matters.
fn without_framing(mut message: Message) -> Message {
    message.fields.iter_mut().for_each(|(name, _)| name.make_ascii_lowercase());
    message.fields.retain(|(name, _)| !FRAMING.contains(&name.as_str()));
    message.fields.sort_by(|(one, _), (other, _)| one.cmp(other));
    message
}

pub(super) fn difference(due: &Message, arrived: &Message) -> Option<String> {
    let only_in = |one: &'_ Message, other: &Message| one.fields.iter().find(|it| !other.fields.contains(it)).cloned();
    Some(if due.first_line != arrived.first_line {
        format!("with the first line {:?} in place of {:?}", arrived.first_line, due.first_line)
    } else if (due.body_length, due.body_digest) != (arrived.body_length, arrived.body_digest) {
        format!("with another body, of {} bytes where {} were sent", arrived.body_length, due.body_length)
    } else if due.fields == arrived.fields {
        return None;
    } else if let Some((name, value)) = only_in(arrived, due) {
        format!("with the field `{name}: {}`, which it should not have", &value[..value.floor_char_boundary(60)])
    } else if let Some((name, _)) = only_in(due, arrived) {
        format!("without its field `{name}`")
    } else {
        "with its fields repeated or in another order".to_owned()
    })
}
