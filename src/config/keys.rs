//! Every key of the config. The reader's list of known keys and the JSON Schema both come from here.

use serde_json::{Value, json};

use crate::protocol::Revision;

pub struct Key {
    pub name: &'static str,
    shape: Shape,
    about: &'static str,
}

enum Shape {
    Text,
    Flag,
    Count,
    Duration,
    DurationOrNone,
    Size,
    Texts,
    TextsByName,
    Protocol,
    AnySchema,
    OneOf(&'static [&'static str]),
    Table(&'static [Key]),
    Rules,
    RulesByTool,
    Upstreams,
}

const fn key(name: &'static str, shape: Shape, about: &'static str) -> Key {
    Key { name, shape, about }
}

#[rustfmt::skip]
mod table {
    use super::Shape::*;
    use super::{Key, key};

    pub const ROOT: &[Key] = &[
        key("defaults", Rules, "Rules for every tool."),
        key("tools", RulesByTool, "Rules by the name that the host sees, or by a glob."),
        key("upstreams", Upstreams, "The MCP servers behind lro, by name."),
        key("server", Table(SERVER), "Serving on Streamable HTTP."),
        key("store", Table(STORE), "Where tasks are kept."),
        key("limits", Table(LIMITS), "Bounds on messages, tasks and sessions."),
    ];

    pub const RULE: &[Key] = &[
        key("mode", OneOf(&["auto", "task", "passthrough"]), "auto: the result if it comes within promote_after, else a handle. task: a handle at once. passthrough: wait for the result."),
        key("promote_after", Duration, "How long an auto call waits for its result. Default 20s."),
        key("timeout", DurationOrNone, "The longest run of a call, or \"none\". Default 1h."),
        key("ttl", Duration, "How long a result is kept after the task ends. Default 24h."),
        key("poll_interval", Duration, "The interval suggested to clients with native tasks. Default 2s."),
        key("poll_wait", Duration, "How long the check tool waits for the end. Default 20s."),
        key("fallback", OneOf(&["poll", "wait", "reject"]), "What a request that can't take a native task gets: a handle for the check tool, the result however late, or an error."),
        key("on_disconnect", OneOf(&["finish", "cancel"]), "What happens to tasks when the stdio host goes away."),
        key("on_interrupt", OneOf(&["fail", "retry"]), "What happens when the upstream or lro dies mid-call. retry makes 3 attempts in all."),
        key("dedupe", Flag, "A call equal to one of the caller's unfinished calls joins it."),
        key("max_concurrent", Count, "Calls of this tool over the limit wait in arrival order."),
        key("action", OneOf(&["allow", "deny", "approve"]), "deny hides and refuses the tool. approve holds each call for `lro tasks approve`."),
        key("reason", Text, "Shown with a refusal or a wait for approval."),
        key("rate_limit", Table(RATE_LIMIT), "The most calls by one caller in any window."),
        key("check_args", Flag, "Check arguments against the tool's own inputSchema."),
        key("args_schema", AnySchema, "A JSON Schema that the arguments must also meet."),
    ];

    pub const RATE_LIMIT: &[Key] = &[
        key("max", Count, "The number of calls."),
        key("window", Duration, "The length of the window."),
    ];

    pub const UPSTREAM: &[Key] = &[
        key("command", Text, "The program of a stdio server. \"lro\" is the running binary."),
        key("args", Texts, "Its arguments."),
        key("env", TextsByName, "Variables added to its environment."),
        key("cwd", Text, "Its working folder, relative to this file."),
        key("url", Text, "The address of a Streamable HTTP server."),
        key("headers", TextsByName, "Headers sent with each request to it."),
        key("prefix", Text, "Put before the names of its tools and prompts."),
        key("enabled", Flag, "false leaves it out."),
        key("startup_timeout", Duration, "How long it may take to start. Default 60s."),
        key("max_concurrent", Count, "The most calls at once, over all its tools."),
        key("protocol", Protocol, "A revision to pin, or \"auto\"."),
        key("tools", RulesByTool, "Rules by this upstream's own name for a tool, or by a glob."),
    ];

    pub const SERVER: &[Key] = &[
        key("listen", Text, "The address to serve HTTP on, such as 127.0.0.1:8080."),
        key("allowed_hosts", Texts, "Host headers to accept, besides loopback and the server's own address."),
        key("allowed_origins", Texts, "Origin headers to accept, besides loopback."),
        key("allow_anonymous", Flag, "Serve beyond loopback without tokens."),
        key("drain_timeout", Duration, "How long running calls get after SIGTERM. Default 25s."),
        key("tokens", TextsByName, "Bearer tokens by the caller's name."),
    ];

    pub const STORE: &[Key] = &[
        key("path", Text, "A SQLite file, relative to this file."),
        key("url", Text, "A postgres:// URL."),
    ];

    pub const LIMITS: &[Key] = &[
        key("max_message", Size, "The largest message. Default 64MiB."),
        key("max_tasks", Count, "The most unfinished tasks of one caller. Default 10000."),
        key("max_sessions", Count, "The most HTTP sessions. Default 10000."),
    ];
}

pub use table::*;

/// The JSON Schema of `lro.toml`, for editors.
pub fn json_schema() -> Value {
    let mut schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "lro.toml",
        "definitions": { "rules": table_schema(RULE) },
    });
    for (name, value) in table_schema(ROOT).as_object().into_iter().flatten() {
        schema[name] = value.clone();
    }
    schema
}

fn table_schema(keys: &[Key]) -> Value {
    let property = |key: &Key| {
        let mut schema = shape_schema(&key.shape);
        schema["description"] = key.about.into();
        (key.name, schema)
    };
    let properties = Value::from_iter(keys.iter().map(property));
    json!({ "type": "object", "properties": properties, "additionalProperties": false })
}

fn shape_schema(shape: &Shape) -> Value {
    let by_name = |schema: Value| json!({ "type": "object", "additionalProperties": schema });
    let rules = json!({ "allOf": [{ "$ref": "#/definitions/rules" }] });
    let text = json!({ "type": "string" });
    let amount = |examples: &[&str]| json!({ "type": ["string", "number"], "examples": examples });
    match shape {
        Shape::Text => text,
        Shape::Flag => json!({ "type": "boolean" }),
        Shape::Count => json!({ "type": "integer", "minimum": 1 }),
        Shape::Duration => amount(&["500ms", "90s", "1h 30m"]),
        Shape::DurationOrNone => amount(&["90s", "2h", "none"]),
        Shape::Size => amount(&["64MiB"]),
        Shape::Texts => json!({ "type": "array", "items": text }),
        Shape::TextsByName => by_name(text),
        Shape::Protocol => {
            let revisions = Revision::ALL.map(Revision::as_str);
            json!({ "enum": Vec::from_iter(["auto"].into_iter().chain(revisions)) })
        }
        Shape::AnySchema => json!({ "type": "object" }),
        Shape::OneOf(choices) => json!({ "enum": choices }),
        Shape::Table(keys) => table_schema(keys),
        Shape::Rules => rules,
        Shape::RulesByTool => by_name(rules),
        Shape::Upstreams => by_name(table_schema(UPSTREAM)),
    }
}
