//! An MCP client of any era, on stdio or HTTP, that hides nothing of the wire.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, OnceLock};

use super::{PATIENCE, Value, json, web};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// 2025-06-18, which has no tasks.
    Polling,
    /// 2025-11-25.
    CoreTasks,
    /// 2026-07-28, without the extension.
    NewPolling,
    Extension,
}

pub struct Host {
    pub kind: Kind,
    pub capabilities: Value,
    /// The result of `initialize` or `server/discover`.
    pub greeting: Value,
    /// Every line, after `→` or `←`.
    pub transcript: Vec<String>,
    /// Whether old-era questions are answered as they come.
    pub answers: bool,
    pub process: Option<Child>,
    wire: Wire,
    incoming: Receiver<String>,
    /// Read, and not yet asked for.
    pub backlog: Vec<Value>,
    issued: u64,
}

enum Wire {
    Stdio(Option<ChildStdin>),
    /// Each request goes to the next address.
    Http {
        addresses: Vec<String>,
        token: Option<String>,
        session: Arc<OnceLock<String>>,
        incoming: Sender<String>,
    },
}

/// The text of a reply's first block.
#[track_caller]
pub fn text(reply: &Value) -> &str {
    reply["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("no text in {reply}"))
}

#[track_caller]
pub fn envelope(reply: &Value) -> Value {
    serde_json::from_str(text(reply)).unwrap_or_else(|_| panic!("no envelope in {reply}"))
}

/// A process that is killed while it writes leaves the start of a line, which is no message.
fn whole_lines(output: ChildStdout) -> impl Iterator<Item = String> {
    let mut reader = BufReader::new(output);
    std::iter::from_fn(move || {
        let mut line = String::new();
        reader.read_line(&mut line).ok()?;
        line.strip_suffix('\n').map(String::from)
    })
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Polling, Self::CoreTasks, Self::NewPolling, Self::Extension];

    pub fn is_new(self) -> bool {
        matches!(self, Self::NewPolling | Self::Extension)
    }

    pub fn revision(self) -> &'static str {
        match self {
            Self::Polling => "2025-06-18",
            Self::CoreTasks => "2025-11-25",
            Self::NewPolling | Self::Extension => "2026-07-28",
        }
    }
}

impl Host {
    fn new(kind: Kind, process: Option<Child>, wire: Wire, incoming: Receiver<String>) -> Self {
        let mut capabilities = json!({ "elicitation": {}, "sampling": {}, "roots": {} });
        if kind == Kind::Extension {
            capabilities["extensions"] = json!({ "io.modelcontextprotocol/tasks": {} });
        }
        Self {
            kind,
            capabilities,
            greeting: Value::Null,
            transcript: Vec::new(),
            answers: true,
            process,
            wire,
            incoming,
            backlog: Vec::new(),
            issued: 0,
        }
    }

    pub fn spawn(command: &mut Command, kind: Kind) -> Self {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let stdin = process.stdin.take();
        let stdout = process.stdout.take().unwrap();
        let (sender, incoming) = mpsc::channel();
        std::thread::spawn(move || whole_lines(stdout).try_for_each(|line| sender.send(line)));
        Self::new(kind, Some(process), Wire::Stdio(stdin), incoming)
    }

    pub fn connect(addresses: Vec<String>, kind: Kind, token: Option<&str>) -> Self {
        let (sender, incoming) = mpsc::channel();
        let token = token.map(|token| format!("Bearer {token}"));
        Self::new(kind, None, Wire::Http { addresses, token, session: Arc::default(), incoming: sender }, incoming)
    }

    /// After the handshake.
    pub fn met(mut self) -> Self {
        if self.kind.is_new() {
            self.greeting = self.result("server/discover", json!({}));
        } else {
            let version = self.kind.revision();
            let info = json!({ "name": "host", "version": "1" });
            let params = json!({ "protocolVersion": version, "capabilities": self.capabilities, "clientInfo": info });
            self.greeting = self.result("initialize", params);
            self.notify("notifications/initialized", json!({}));
        }
        self
    }

    pub fn session(&self) -> String {
        let Wire::Http { session, .. } = &self.wire else { panic!("not on HTTP") };
        session.get().unwrap().clone()
    }

    pub fn write(&mut self, line: impl AsRef<[u8]>) {
        let text = String::from_utf8_lossy(line.as_ref()).into_owned();
        self.transcript.push(format!("→ {text}"));
        match &mut self.wire {
            Wire::Stdio(stdin) => drop(stdin.as_mut().unwrap().write_all(&[line.as_ref(), b"\n"].concat())),
            Wire::Http { .. } => self.post("POST /mcp", text),
        }
    }

    /// Opens the old era's stream of messages that belong to no request, and waits until it is open.
    pub fn listen(&mut self) {
        self.post("GET /mcp", String::new());
        self.next(|message| message["stream"] == "open");
    }

    /// A request that gets no answer at all is given the error code 0.
    fn post(&self, target: &'static str, body: String) {
        let Wire::Http { addresses, token, session, incoming } = &self.wire else { panic!("not on HTTP") };
        let message: Value = serde_json::from_str(&body).unwrap_or_default();
        let name = ["name", "uri", "taskId"].iter().find_map(|key| message["params"][key].as_str());
        let headers = [
            ("authorization", token.as_deref()),
            ("mcp-session-id", session.get().map(String::as_str)),
            ("mcp-protocol-version", Some(self.kind.revision())),
            ("mcp-method", message["method"].as_str().filter(|_| self.kind.is_new())),
            ("mcp-name", name.filter(|_| self.kind.is_new())),
        ];
        let headers: Vec<_> = headers.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        let sent = web::send(&addresses[self.issued as usize % addresses.len()], target, &headers, &body);
        let session = session.clone();
        let incoming = incoming.clone();
        std::thread::spawn(move || match sent.and_then(web::Message::read) {
            Ok(response) => {
                response.header("mcp-session-id").map(|id| session.set(id.into()));
                let opened = body.is_empty().then(|| json!({ "stream": "open" }).to_string());
                let closed = body.is_empty().then(|| json!({ "stream": "closed" }).to_string());
                opened.into_iter().chain(response.messages()).chain(closed).try_for_each(|line| incoming.send(line))
            }
            Err(cause) => incoming
                .send(json!({ "id": message["id"], "error": { "code": 0, "message": cause.to_string() } }).to_string()),
        });
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.write(json!({ "jsonrpc": "2.0", "method": method, "params": params }).to_string());
    }

    pub fn send(&mut self, method: &str, mut params: Value) -> u64 {
        if self.kind.is_new() {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = self.kind.revision().into();
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = self.capabilities.clone();
        }
        self.issued += 1;
        self.write(json!({ "jsonrpc": "2.0", "id": self.issued, "method": method, "params": params }).to_string());
        self.issued
    }

    /// The first message that fits. `None` if the connection ends first.
    #[track_caller]
    pub fn try_next(&mut self, fits: impl Fn(&Value) -> bool) -> Option<Value> {
        if let Some(index) = self.backlog.iter().position(&fits) {
            return Some(self.backlog.remove(index));
        }
        loop {
            let line = match self.incoming.recv_timeout(PATIENCE) {
                Err(mpsc::RecvTimeoutError::Timeout) => {
                    panic!("no such message came after:\n{:.5000}", self.transcript.join("\n"))
                }
                line => line.ok()?,
            };
            self.transcript.push(format!("← {line}"));
            let message: Value = serde_json::from_str(&line).unwrap_or_else(|_| panic!("not JSON: {line}"));
            if self.answers && message["method"].is_string() && !message["id"].is_null() {
                self.answer(&message);
            }
            if fits(&message) {
                return Some(message);
            }
            self.backlog.push(message);
        }
    }

    #[track_caller]
    pub fn next(&mut self, fits: impl Fn(&Value) -> bool) -> Value {
        self.try_next(fits).expect("the connection ended")
    }

    pub fn answer(&mut self, question: &Value) {
        self.write(json!({ "jsonrpc": "2.0", "id": question["id"], "result": { "action": "accept" } }).to_string());
    }

    #[track_caller]
    pub fn notice(&mut self, method: &str) -> Value {
        self.next(|message| message["method"] == method)
    }

    pub fn has_heard(&self, method: &str) -> bool {
        self.backlog.iter().any(|message| message["method"] == method)
    }

    #[track_caller]
    pub fn reply(&mut self, id: u64) -> Value {
        self.next(|message| message["id"] == id && message["method"].is_null())
    }

    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.reply(id)
    }

    #[track_caller]
    pub fn result(&mut self, method: &str, params: Value) -> Value {
        let reply = self.request(method, params);
        reply.get("result").unwrap_or_else(|| panic!("{method} failed: {reply}")).clone()
    }

    pub fn begin(&mut self, tool: &str, arguments: Value) -> u64 {
        self.send("tools/call", json!({ "name": tool, "arguments": arguments }))
    }

    /// The reply after as many rounds of questions as it takes.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let mut params = json!({ "name": tool, "arguments": arguments });
        loop {
            let reply = self.request("tools/call", params.clone());
            if reply["result"]["resultType"] != "input_required" {
                return reply;
            }
            params["inputResponses"] = Self::responses(&reply["result"]);
            if let Some(state) = reply["result"].get("requestState") {
                params["requestState"] = state.clone();
            }
        }
    }

    pub fn responses(asking: &Value) -> Value {
        asking["inputRequests"]
            .as_object()
            .unwrap()
            .keys()
            .map(|key| (key.clone(), json!({ "action": "accept" })))
            .collect()
    }

    /// The id of the task that the call becomes, in this host's own way.
    #[track_caller]
    pub fn start(&mut self, tool: &str, arguments: Value) -> String {
        let handle = match self.kind {
            Kind::CoreTasks => {
                self.result("tools/call", json!({ "name": tool, "arguments": arguments, "task": {} }))["task"]["taskId"]
                    .take()
            }
            Kind::Extension => self.call(tool, arguments)["result"]["taskId"].take(),
            Kind::Polling | Kind::NewPolling => envelope(&self.call(tool, arguments))["task_id"].take(),
        };
        handle.as_str().unwrap_or_else(|| panic!("no handle: {:?}", self.transcript.last())).into()
    }

    /// The envelope now.
    #[track_caller]
    pub fn look(&mut self, id: &str) -> Value {
        envelope(&self.call("check_long_running_task", json!({ "id": id, "wait_seconds": 0 })))
    }

    /// The envelope once the task has ended.
    #[track_caller]
    pub fn collect(&mut self, id: &str) -> Value {
        for _ in 0..3 {
            let checked = envelope(&self.call("check_long_running_task", json!({ "id": id, "wait_seconds": 20 })));
            if checked["status"] != "running" {
                return checked;
            }
        }
        panic!("the task does not end: {}", self.look(id));
    }

    pub fn cancel(&mut self, id: &str) -> Value {
        match self.kind {
            Kind::CoreTasks | Kind::Extension => self.request("tasks/cancel", json!({ "taskId": id })),
            Kind::Polling | Kind::NewPolling => self.call("cancel_long_running_task", json!({ "id": id })),
        }
    }

    /// Less `lro`'s own two.
    pub fn tool_names(&mut self) -> Vec<String> {
        let tools = self.result("tools/list", json!({}))["tools"].take();
        let names = tools.as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap().to_string());
        names.filter(|name| !name.ends_with("_long_running_task")).collect()
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().unwrap().id()
    }

    /// Waits for stdout to close and the process to end, and returns its exit status.
    pub fn ended(&mut self) -> Option<i32> {
        self.try_next(|_| false);
        self.process.as_mut().unwrap().wait().unwrap().code()
    }

    pub fn close(&mut self) -> Option<i32> {
        self.wire = Wire::Stdio(None);
        self.ended()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if let Some(process) = &mut self.process {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}
