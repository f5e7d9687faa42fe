//! Finds the id of a message that can't be read, so that its call fails rather than hangs.

use std::fmt;

use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

use super::json::Object;
use super::{Response, RpcError};

/// Something that is not a message, with what could still be learnt from it.
#[derive(Debug)]
pub struct Malformed {
    pub error: RpcError,
    /// The JSON text of its id.
    pub id: Option<String>,
    /// Whether it seems to be the answer to the request with that id.
    pub is_response: bool,
    pub has_method: bool,
    pub is_oversized: bool,
    /// Neither end has `jsonrpc`.
    pub lacks_version: bool,
    /// How it began, for the log.
    pub excerpt: String,
}

impl Malformed {
    /// How much of each end of a message is searched.
    pub const WINDOW: usize = 1024;

    /// A message over `limit` bytes, of which only the two ends were kept.
    pub fn oversized(limit: usize, head: &[u8], tail: &[u8]) -> Self {
        let message = format!("The message is over the limit of {limit} bytes (limits.max_message)");
        Self { is_oversized: true, ..Self::inspect(RpcError::invalid_request(message), head, tail) }
    }

    /// The error to send back.
    pub fn reply(&self) -> String {
        let id = self.id.as_deref().filter(|_| !self.is_response);
        Response::from(self.error.clone()).render(id.unwrap_or("null"))
    }

    /// SDKs write the id before the body or after it, so both ends are searched.
    pub fn inspect(error: RpcError, head: &[u8], tail: &[u8]) -> Self {
        let head = String::from_utf8_lossy(&head[..head.len().min(Self::WINDOW)]);
        let tail = String::from_utf8_lossy(&tail[tail.len().saturating_sub(Self::WINDOW)..]);
        let mut found = TopLevel::default();
        // The error is expected: what counts is what the visitor saw before it.
        let _ = serde_json::Deserializer::from_str(&head).deserialize_map(&mut found);
        if found.is_rpc && found.id.is_none() {
            // A key is at the top level if the text from it on closes exactly one object.
            found.id = tail
                .rmatch_indices("\"id\"")
                .take(4)
                .find_map(|(at, _)| Object::of(&*format!("{{{}", &tail[at..])).get("id").map(String::from));
        }
        let is_id = |id: &String| id.starts_with(|c: char| c == '"' || c == '-' || c.is_ascii_digit());
        Self {
            error,
            id: found.id.filter(|_| found.is_rpc).filter(is_id),
            is_response: found.has_outcome && !found.has_method,
            has_method: found.has_method,
            is_oversized: false,
            lacks_version: !head.contains(r#""jsonrpc""#) && !tail.contains(r#""jsonrpc""#),
            excerpt: head.chars().take(200).collect(),
        }
    }
}

#[derive(Default)]
struct TopLevel {
    id: Option<String>,
    /// Tells a message from a line of a JSON log.
    is_rpc: bool,
    has_outcome: bool,
    has_method: bool,
}

impl<'a> Visitor<'a> for &mut TopLevel {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a message")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<(), M::Error> {
        while let Some(key) = map.next_key::<String>()? {
            self.has_outcome |= key == "result" || key == "error";
            self.has_method |= key == "method";
            self.is_rpc |= self.has_outcome || self.has_method || key == "jsonrpc";
            let value: &RawValue = map.next_value()?;
            if key == "id" {
                self.id = Some(value.get().into());
            }
        }
        Ok(())
    }
}
