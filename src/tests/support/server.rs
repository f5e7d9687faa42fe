//! An upstream that the test plays, one message at a time.

use serde_json::{Value, json};
use tokio::io::DuplexStream;

use super::peer::Peer;

/// The upstream's `command` says how much it does by itself:
///
/// - `old` answers its handshake and its tool list, and refuses `server/discover`;
/// - `typed` is the same, and its tool `other` has an `outputSchema` and asks for long results;
/// - `marked` is the same, and its tool `other` has `readOnlyHint`;
/// - `tasked` is the same, and its tool `other` can only be called as a task;
/// - `both` answers that too;
/// - `ignores-discover` never answers it;
/// - `manual` answers nothing.
///
/// Dropping it is its exit.
pub struct FakeServer {
    pub command: String,
    pub peer: Peer,
}

impl FakeServer {
    pub fn start(command: &str, stream: DuplexStream) -> Self {
        let kind = command.to_string();
        Self { command: command.into(), peer: Peer::new(stream, move |message| routine_reply(&kind, message)) }
    }

    /// Answers the next message, which must be a tool call, with so many bytes of text.
    pub async fn reply_with_bytes(&mut self, bytes: usize) {
        let id = &self.call().await["id"];
        self.peer.send_text(format!(
            r#"{{"id":{id},"result":{{"content":[{{"type":"text","text":"{}"}}]}}}}"#,
            "x".repeat(bytes)
        ));
    }

    /// The next message, which must be a tool call.
    pub async fn call(&mut self) -> Value {
        let call = self.peer.next().await;
        assert_eq!(call["method"], "tools/call", "{call}");
        call
    }

    pub fn reply(&self, call: &Value, text: &str) {
        self.peer.send(Self::result_for(call, text));
    }

    pub fn reply_with(&self, call: &Value, result: &Value) {
        self.peer.send(json!({ "jsonrpc": "2.0", "id": call["id"], "result": result }));
    }

    pub fn result_for(call: &Value, text: &str) -> Value {
        json!({ "jsonrpc": "2.0", "id": call["id"], "result": { "content": [{ "type": "text", "text": text }] } })
    }

    pub fn report_progress(&self, call: &Value) {
        self.peer.send(Self::progress_for(call));
    }

    pub fn progress_for(call: &Value) -> Value {
        let params = json!({ "progressToken": call["params"]["_meta"]["progressToken"], "progress": 1 });
        json!({ "jsonrpc": "2.0", "method": "notifications/progress", "params": params })
    }

    /// A log message that names no call.
    pub fn log(&self, data: &str) {
        let params = json!({ "level": "warning", "data": data });
        self.peer.send(json!({ "jsonrpc": "2.0", "method": "notifications/message", "params": params }));
    }

    /// Returns once the proxy has read all that was sent before.
    pub async fn ping(&mut self) {
        self.peer.send(json!({ "jsonrpc": "2.0", "id": "ping", "method": "ping" }));
        assert_eq!(self.peer.next().await["id"], "ping");
    }

    pub fn ask(&self) {
        let params = json!({ "message": "Go on?", "requestedSchema": { "type": "object", "properties": {} } });
        self.peer.send(json!({ "jsonrpc": "2.0", "id": "question", "method": "elicitation/create", "params": params }));
    }

    /// Answers the next message as an `old` server would.
    pub async fn answer_routinely(&mut self) {
        let message = self.peer.next().await;
        self.peer.send(routine_reply("old", &message).unwrap());
    }
}

pub fn routine_reply(kind: &str, message: &Value) -> Option<Value> {
    let mut capabilities = json!({ "tools": { "listChanged": false } });
    if kind == "tasked" {
        capabilities["tasks"] = json!({ "requests": { "tools": { "call": {} } } });
    }
    let result = match (kind, message["method"].as_str()?) {
        ("manual", _) => return None,
        ("old" | "typed" | "marked" | "tasked", "server/discover") => {
            return Some(
                json!({ "jsonrpc": "2.0", "id": message["id"], "error": { "code": -32601, "message": "No" } }),
            );
        }
        ("both", "server/discover") => json!({ "supportedVersions": ["2026-07-28"], "capabilities": capabilities }),
        (_, "initialize") => {
            json!({ "protocolVersion": message["params"]["protocolVersion"], "capabilities": capabilities })
        }
        (_, "tools/list") => {
            let mut tools = ["work", "other"].map(|name| json!({ "name": name, "inputSchema": { "type": "object" } }));
            if kind == "typed" {
                tools[1]["outputSchema"] = json!({ "type": "object", "required": ["result"] });
                tools[1]["_meta"] = json!({ "anthropic/maxResultSizeChars": 300_000 });
            }
            if kind == "tasked" {
                tools[1]["execution"] = json!({ "taskSupport": "required" });
            }
            if kind == "marked" {
                tools[1]["annotations"] = json!({ "readOnlyHint": true });
            }
            json!({ "tools": tools })
        }
        _ => return None,
    };
    Some(json!({ "jsonrpc": "2.0", "id": message["id"], "result": result }))
}
