//! Tells a server's messages from the JSON that it logs on stdout, which may have an `id` or a `method` too.

use crate::protocol::json::Object;
use crate::protocol::{Malformed, Message, RpcError};

/// All that a message has besides `jsonrpc`.
const MESSAGE_MEMBERS: [&str; 5] = ["id", "method", "params", "result", "error"];

/// One for each process. It sifts nothing until the server has shown that its messages have `jsonrpc`.
#[derive(Default)]
pub struct JsonLogSieve {
    names_version: bool,
}

impl JsonLogSieve {
    /// A line of a log comes out as malformed, and about no request.
    pub fn sift(&mut self, read: Result<Message, Malformed>) -> Result<Message, Malformed> {
        let lacks_version = read.as_ref().map_or_else(|malformed| malformed.lacks_version, Message::lacks_version);
        self.names_version |= read.is_ok() && !lacks_version;
        if !(self.names_version && lacks_version) {
            return read;
        }
        let noise = match read {
            Ok(message) if is_otherwise_sound(&message) => return Ok(message),
            Ok(message) => {
                Malformed::inspect(RpcError::invalid_request("It has no `jsonrpc`"), message.text().as_bytes(), &[])
            }
            Err(malformed) => malformed,
        };
        Err(Malformed { id: None, is_response: false, ..noise })
    }
}

fn is_otherwise_sound(message: &Message) -> bool {
    let members = Object::of(message.text());
    members.iter().all(|(key, _)| MESSAGE_MEMBERS.contains(&key))
        && members.get("error").is_none_or(|error| error.starts_with('{'))
}
