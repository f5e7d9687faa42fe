//! Finds the messages in what a server has written badly.

use std::borrow::Cow;

use serde_json::value::RawValue;

use crate::protocol::{Malformed, Message, Packet};

/// How many places in a line are tried as the start of a message.
const MOST_STARTS: usize = 8;
/// Text that ends so labels what follows, as a log line does. That is no message, however it looks.
const LABEL_ENDS: [char; 9] = [':', '=', '>', '<', '-', '[', '(', ',', '\''];
/// Those of a progress bar or a rule, which label nothing.
const BAR_ENDS: [&str; 3] = ["----", "====", "====>"];
/// Members that only a client's answers have. Servers log those, and their ids are the server's own.
const ANSWER_MEMBERS: [&str; 3] = ["roots", "role", "action"];
/// What Python writes for numbers that JSON has not.
const NON_FINITE: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

/// As [`Packet::parse`], which is all that a sound packet costs.
pub fn parse(bytes: &[u8]) -> Packet {
    let packet = Packet::parse(bytes);
    if !matches!(packet, Packet::Single(Err(_))) {
        return packet;
    }
    let text = String::from_utf8_lossy(bytes);
    let text = text.trim_start_matches('\u{feff}');
    match Packet::parse(with_finite_numbers(text).as_bytes()) {
        Packet::Single(Err(_)) => among_noise(text).map_or(packet, Packet::Batch),
        mended => mended,
    }
}

/// Stray prints may come before a reply, and anything after it.
fn among_noise(line: &str) -> Option<Vec<Result<Message, Malformed>>> {
    for (start, _) in line.match_indices('{').take(MOST_STARTS) {
        let noise = line[..start].trim_end();
        if noise.ends_with(LABEL_ENDS) && !BAR_ENDS.iter().any(|bar| noise.ends_with(bar)) {
            return None;
        }
        let rest = with_finite_numbers(&line[start..]);
        let values = serde_json::Deserializer::from_str(&rest).into_iter::<&RawValue>();
        let messages = values.map_while(|value| Message::read(value.ok()?.get()).ok());
        let is_meant = |message: &Message| !message.lacks_version() && (noise.is_empty() || is_servers_reply(message));
        let messages: Vec<_> = messages.filter(is_meant).map(Ok).collect();
        if !messages.is_empty() {
            return Some(messages);
        }
    }
    None
}

fn is_servers_reply(message: &Message) -> bool {
    let Message::Response(reply) = message else { return false };
    reply.body().starts_with('{') && !ANSWER_MEMBERS.iter().any(|member| reply.fields().has(member))
}

/// Writes `null` for each, as JavaScript would have.
fn with_finite_numbers(text: &str) -> Cow<'_, str> {
    if !NON_FINITE.iter().any(|word| text.contains(word)) {
        return text.into();
    }
    let mut mended = String::with_capacity(text.len());
    let mut is_in_string = false;
    let mut rest = text;
    while !rest.is_empty() {
        if !is_in_string && let Some(after) = NON_FINITE.iter().find_map(|word| rest.strip_prefix(word)) {
            mended.push_str("null");
            rest = after;
            continue;
        }
        is_in_string ^= rest.starts_with('"');
        let (next, after) = rest.split_at(rest.ceil_char_boundary(if rest.starts_with('\\') { 2 } else { 1 }));
        mended.push_str(next);
        rest = after;
    }
    mended.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_found_and_a_log_line_is_not_taken_for_one() {
        let reply = |result: &str| format!(r#"{{"jsonrpc":"2.0","id":1,"result":{result}}}"#);
        let sound = reply("{}");
        let latin = reply(r#"{"a":"caf?"}"#).bytes().map(|byte| if byte == b'?' { 0xe9 } else { byte }).collect();
        for (line, expected) in [
            (latin, vec!["{\"a\":\"caf\u{fffd}\"}"]),
            (format!("...{sound}").into_bytes(), vec!["{}"]),
            (format!("=====>{sound}").into(), vec!["{}"]),
            (format!("--> {sound}").into(), vec![]),
            (format!("Loading {{50%}} {sound} done").into(), vec!["{}"]),
            (format!("\u{feff}{sound}{sound}").into(), vec!["{}", "{}"]),
            (reply(r#"{"a":[NaN,-Infinity,"\"NaN"]}"#).into(), vec![r#"{"a":[null,null,"\"NaN"]}"#]),
            (r#"{"id":1,"result":{}} (3ms)"#.into(), vec![]),
            (format!("DEBUG sending: {sound}").into(), vec![]),
            (format!(r#"{{"level":"info","payload":{sound}}}"#).into(), vec![]),
            (format!("got {}", reply(r#"{"roots":[]}"#)).into(), vec![]),
            (format!("node says {}", reply("\"0x1\"")).into(), vec![]),
            (r#"got {"jsonrpc":"2.0","id":1,"method":"tools/call"}"#.into(), vec![]),
        ] {
            let body =
                |message| if let Message::Response(reply) = message { reply.body().to_string() } else { panic!() };
            let bodies: Vec<_> = parse(&line).into_messages().flatten().map(body).collect();
            assert_eq!(bodies, expected, "{}", String::from_utf8_lossy(&line));
        }
    }
}
