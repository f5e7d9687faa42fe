//! JSON-RPC messages: the envelope is read, and ids and bodies are spliced into the original text.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::json::{self, Object, span_in};
use super::{Era, RpcError, code, salvage};

/// What one line or one HTTP body holds.
#[derive(Debug)]
pub enum Packet {
    Single(Result<Message, Malformed>),
    Batch(Vec<Result<Message, Malformed>>),
}

#[derive(Clone, Debug)]
pub enum Message {
    Request(Request),
    Notification(Notification),
    Response(Response),
}

/// Something that is not a message, with what could still be learnt from it.
#[derive(Debug)]
pub struct Malformed {
    pub error: RpcError,
    /// The JSON text of its id.
    pub id: Option<String>,
    /// Whether it seems to be the answer to the request with that id.
    pub is_response: bool,
    pub has_method: bool,
    /// How it began, for the log.
    pub excerpt: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Frame {
    /// A `String`, so that its last holder can change it in place.
    text: Arc<String>,
    /// Empty in a notification.
    id: Range<usize>,
    /// Empty in a response. Without its quotes.
    method: Range<usize>,
    /// `params`, `result` or `error`. Empty where there are no params.
    body: Range<usize>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request(Frame);

#[derive(Clone, Debug)]
pub struct Notification(Frame);

#[derive(Clone, Debug, PartialEq)]
pub struct Response {
    frame: Frame,
    is_error: bool,
    /// The era whose wording it is known to follow, so that it can go there unread.
    pub wording: Option<Era>,
}

impl Packet {
    /// The most messages in one batch.
    const MAX_BATCH: usize = 1000;

    pub fn parse(bytes: &[u8]) -> Self {
        let text = match str::from_utf8(bytes) {
            Ok(text) => text.trim_ascii(),
            Err(cause) => {
                let message = format!("The message is not valid UTF-8: {cause}");
                let error = RpcError::new(code::PARSE_ERROR, message);
                return Self::Single(Err(salvage::inspect(error, bytes, bytes)));
            }
        };
        match json::items(text).map(|items| Vec::from_iter(items.take(Self::MAX_BATCH + 1))) {
            None => Self::Single(Message::parse(text)),
            Some(items) if (1..=Self::MAX_BATCH).contains(&items.len()) => {
                Self::Batch(items.into_iter().map(Message::parse).collect())
            }
            Some(_) => {
                let message = format!("A batch must hold 1 to {} messages", Self::MAX_BATCH);
                Self::Single(Err(salvage::inspect(RpcError::invalid_request(message), bytes, &[])))
            }
        }
    }

    pub fn into_messages(self) -> impl Iterator<Item = Result<Message, Malformed>> {
        let (one, many) = match self {
            Self::Single(message) => (Some(message), Vec::new()),
            Self::Batch(messages) => (None, messages),
        };
        one.into_iter().chain(many)
    }
}

impl Message {
    pub fn parse(text: &str) -> Result<Self, Malformed> {
        Self::read(text).map_err(|error| salvage::inspect(error, text.as_bytes(), text.as_bytes()))
    }

    fn read(text: &str) -> Result<Self, RpcError> {
        let envelope = Object::parse(text).map_err(|cause| match json::is_valid(text) {
            true => RpcError::invalid_request(format!("The message is {cause}")),
            false => RpcError::new(code::PARSE_ERROR, format!("The message is not JSON: {cause}")),
        })?;
        let text = envelope.text();
        if let std::borrow::Cow::Owned(line) = json::one_line(text) {
            return Self::read(&line);
        }
        if let Some(key) = envelope.ambiguous_key(&["id", "method", "params"]) {
            let message = format!("The key {key:?} is there twice, or in the wrong letter case");
            return Err(RpcError::invalid_request(message));
        }
        let span = |part: Option<&str>| part.map_or(0..0, |part| span_in(text, part));
        let id = envelope.raw("id");
        let frame = |method, body| {
            let mut own = String::with_capacity(text.len() + Frame::SPARE);
            own.push_str(text);
            Frame { text: own.into(), id: span(id), method, body }
        };

        let Some(method) = envelope.raw("method") else {
            let error = envelope.get("error");
            let body = error
                .or(envelope.raw("result"))
                .ok_or_else(|| RpcError::invalid_request("A message needs a `method`, a `result` or an `error`"))?;
            let frame = frame(0..0, span(Some(body)));
            return Ok(Self::Response(Response { frame, is_error: error.is_some(), wording: None }));
        };
        let method = match json::string(method) {
            Some(std::borrow::Cow::Borrowed(method)) => span(Some(method)),
            // Some encoders escape the slash. Methods are compared as text, so write it plainly.
            Some(name) if json::encode(&name).len() == name.len() + 2 => {
                return Self::read(&envelope.edit(&[("method", Some(&json::encode(name)))]));
            }
            _ => return Err(RpcError::invalid_request("`method` must be a plain string")),
        };
        let frame = frame(method, span(envelope.raw("params")));
        match id.and_then(|id| id.bytes().next()) {
            None => Ok(Self::Notification(Notification(frame))),
            Some(b'"' | b'-' | b'0'..=b'9') => Ok(Self::Request(Request(frame))),
            Some(_) => Err(RpcError::invalid_request("`id` must be a string or a number")),
        }
    }
}

impl Frame {
    /// Room for a longer id and a line break.
    const SPARE: usize = 48;

    /// Writes `{"jsonrpc":"2.0","id":…,"method":…,"<key>":<body>}`, less what is empty.
    fn new(id: &str, method: &str, key: &str, body: &str) -> Self {
        let mut text = String::with_capacity(64 + method.len() + body.len());
        text.push_str(r#"{"jsonrpc":"2.0""#);
        let mut push = |key: &str, quote: &str, value: &str| {
            if value.is_empty() {
                return 0..0;
            }
            text.extend([",\"", key, "\":", quote]);
            let start = text.len();
            text.extend([value, quote]);
            start..start + value.len()
        };
        let (id, method) = (push("id", "", id), push("method", "\"", method));
        let body = push(key, "", body);
        text.push('}');
        Self { text: text.into(), id, method, body }
    }

    fn part(&self, span: &Range<usize>) -> &str {
        &self.text[span.clone()]
    }

    /// The text with another id and body. Every other byte stays.
    fn splice(&self, id: &str, body: &str) -> String {
        let mut out = String::with_capacity(self.text.len() - self.body.len() + body.len() + Self::SPARE);
        let mut parts = [(&self.id, ",\"id\":", id), (&self.body, ",\"params\":", body)];
        let close = self.text.len().saturating_sub(1);
        parts.sort_by_key(|(span, ..)| if span.start < span.end { span.start } else { close });
        let mut copied = 0;
        for (span, lead, value) in parts.into_iter().filter(|(.., value)| !value.is_empty()) {
            if span.start < span.end {
                out.extend([&self.text[copied..span.start], value]);
                copied = span.end;
            } else {
                out.extend([&self.text[copied..close], lead, value]);
                copied = close;
            }
        }
        out + &self.text[copied..]
    }

    fn with_body(&self, body: &str) -> Self {
        let text = self.splice("", body).into();
        let moved = |span: &Range<usize>| match span.start > self.body.start {
            true if !self.body.is_empty() => {
                let start = span.start - self.body.len() + body.len();
                start..start + span.len()
            }
            _ => span.clone(),
        };
        let start = match self.body.is_empty() {
            true => self.text.len().saturating_sub(1) + ",\"params\":".len(),
            false => self.body.start,
        };
        let (id, method) = (moved(&self.id), moved(&self.method));
        Self { text, id, method, body: start..start + body.len() }
    }
}

impl Request {
    /// A request of `lro`'s own. `method` needs no escaping; the id is given when it is sent.
    pub fn new(method: &str, params: &str) -> Self {
        Self(Frame::new("0", method, "params", params))
    }

    /// The JSON text of the id, in which `1` and `"1"` differ.
    pub fn id(&self) -> &str {
        self.0.part(&self.0.id)
    }

    pub fn method(&self) -> &str {
        self.0.part(&self.0.method)
    }

    /// Empty if there are none.
    pub fn raw_params(&self) -> &str {
        self.0.part(&self.0.body)
    }

    pub fn params(&self) -> Object<'_> {
        Object::of(Some(self.raw_params()).filter(|params| !params.is_empty()))
    }

    pub fn with_params(&self, params: &str) -> Self {
        Self(self.0.with_body(params))
    }

    /// The text to send: under this id, and with these params unless they are empty.
    pub fn render(&self, id: &str, params: &str) -> String {
        self.0.splice(id, params)
    }

    pub fn text(&self) -> &str {
        &self.0.text
    }

    pub fn from_text(text: &str) -> Option<Self> {
        match Message::read(text) {
            Ok(Message::Request(request)) => Some(request),
            _ => None,
        }
    }
}

impl Notification {
    pub fn new(method: &str, params: &str) -> Self {
        Self(Frame::new("", method, "params", params))
    }

    pub fn cancelled(id: &str, reason: &str) -> Self {
        let params = json::build().raw("requestId", id).put("reason", reason).end();
        Self::new("notifications/cancelled", &params)
    }

    pub fn method(&self) -> &str {
        self.0.part(&self.0.method)
    }

    pub fn params(&self) -> Object<'_> {
        Object::of(self.0.part(&self.0.body))
    }

    pub fn with_params(&self, params: &str) -> Self {
        Self(self.0.with_body(params))
    }

    pub fn render(&self) -> String {
        self.0.text.to_string()
    }
}

impl Response {
    pub fn result(result: &str) -> Self {
        Self { frame: Frame::new("0", "", "result", result), is_error: false, wording: None }
    }

    pub fn error(error: &str) -> Self {
        Self { frame: Frame::new("0", "", "error", error), is_error: true, wording: None }
    }

    pub fn id(&self) -> &str {
        self.frame.part(&self.frame.id)
    }

    pub fn is_error(&self) -> bool {
        self.is_error
    }

    /// The JSON text of the result or of the error.
    pub fn body(&self) -> &str {
        self.frame.part(&self.frame.body)
    }

    pub fn fields(&self) -> Object<'_> {
        Object::of(self.body())
    }

    pub fn error_code(&self) -> Option<i64> {
        self.is_error.then(|| self.fields().decode("code")).flatten()
    }

    pub fn error_message(&self) -> String {
        self.fields().string("message").unwrap_or(self.body().into()).into_owned()
    }

    pub fn with_body(&self, body: &str) -> Self {
        Self { frame: self.frame.with_body(body), is_error: self.is_error, wording: self.wording }
    }

    /// The text to send in answer to the request with this id.
    pub fn render(&self, id: &str) -> String {
        self.frame.splice(id, self.body())
    }

    /// Adds a member at the end of a body that has others, without reading or copying the body.
    pub fn with_last_member(mut self, key: &str, value: &str) -> Self {
        let (member, Frame { text, id, body, .. }) = (format!(",\"{key}\":{value}"), &mut self.frame);
        Arc::make_mut(text).insert_str(body.end - 1, &member);
        if id.start > body.start {
            *id = id.start + member.len()..id.end + member.len();
        }
        body.end += member.len();
        self
    }

    /// Like [`Self::render`], without a copy of the body.
    pub fn into_reply(self, id: &str) -> String {
        if self.frame.id.is_empty() {
            return self.render(id);
        }
        let mut text = Arc::unwrap_or_clone(self.frame.text);
        text.replace_range(self.frame.id, id);
        text
    }

    pub fn text(&self) -> &str {
        &self.frame.text
    }

    pub fn from_text(text: &str) -> Option<Self> {
        match Message::read(text) {
            Ok(Message::Response(response)) => Some(response),
            _ => None,
        }
    }
}

/// Stored as a string that holds the whole message.
macro_rules! serde_as_text {
    ($($message:ty),*) => {$(
        impl Serialize for $message {
            fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                out.serialize_str(self.text())
            }
        }

        impl<'de> Deserialize<'de> for $message {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                Self::from_text(&String::deserialize(input)?)
                    .ok_or_else(|| de::Error::custom("not a JSON-RPC message"))
            }
        }
    )*};
}

serde_as_text!(Request, Response);

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::protocol::json::tests::{any_value, seeded};

    #[test]
    fn a_response_changes_only_in_its_id() {
        let text = r#"{"result": {"n":1e400, "s":"\ud800"}, "x":[], "jsonrpc":"2.0", "id": 7}"#;
        let sent = Response::from_text(text).unwrap().render(r#""a""#);
        assert_eq!(sent, text.replace(": 7", r#": "a""#));
    }

    #[test]
    fn a_member_is_added_in_place_whichever_side_the_id_is_on() {
        for text in [r#"{"id":1,"result":{"a":1 }}"#, r#"{"result":{"a":1 },"id":1}"#] {
            let sent = Response::from_text(text).unwrap().with_last_member("b", "2").into_reply("77");
            assert_eq!(sent, text.replace("1 }", r#"1 ,"b":2}"#).replace(r#""id":1"#, r#""id":77"#));
        }
    }

    #[test]
    fn an_escaped_method_is_the_same_method() {
        let request = Request::from_text(r#"{"id":1,"method":"tools\/c\u0061ll"}"#).unwrap();
        assert_eq!(request.method(), "tools/call");
    }

    #[test]
    fn what_is_not_a_message_gets_its_code_and_keeps_its_id() {
        for (text, code, id) in [
            (r#"{"id":1,"method":"a","method":"b"}"#, code::INVALID_REQUEST, Some("1")),
            (r#"{"id":"x","method":"a","Params":{}}"#, code::INVALID_REQUEST, Some("\"x\"")),
            (r#"{"id":{},"method":"a"}"#, code::INVALID_REQUEST, None),
            (r#"{"id":2,"method":"a","params":{"#, code::PARSE_ERROR, Some("2")),
            ("42", code::INVALID_REQUEST, None),
            ("hello", code::PARSE_ERROR, None),
        ] {
            let malformed = Message::parse(text).unwrap_err();
            assert_eq!((malformed.error.code, malformed.id.as_deref()), (code, id), "{text}");
        }
    }

    proptest! {
        #![proptest_config(seeded(512))]

        #[test]
        fn splicing_agrees_with_a_parsed_tree(
            order in Just(vec!["id", "method", "params", "extra"]).prop_shuffle(),
            old in prop::option::of(any_value()),
            new in any_value(),
        ) {
            let mut tree = Value::from_iter(order.iter().map(|key| (*key, json!("m"))));
            match old {
                Some(old) => tree["params"] = old,
                None => drop(tree.as_object_mut().unwrap().shift_remove("params")),
            }
            let request = Request::from_text(&format!("{tree:#}")).unwrap();
            let changed = request.with_params(&new.to_string());
            prop_assert_eq!(Request::from_text(changed.text()), Some(changed.clone()));
            let sent = request.render("99", &new.to_string());
            (tree["id"], tree["params"]) = (json!(99), new);
            prop_assert!(!sent.contains('\n'));
            prop_assert_eq!(serde_json::from_str::<Value>(&sent).unwrap(), tree);
        }

        #[test]
        fn damage_anywhere_gives_a_message_or_an_error(at in 0..60usize, byte: u8, cut in 0..70usize) {
            let mut bytes = br#"[{"jsonrpc":"2.0","id":"\u00e9","method":"a\/b","params":{"id":1}}]"#.to_vec();
            bytes[at] = byte;
            for slice in [&bytes[..], &bytes[1..cut.clamp(1, bytes.len() - 1)]] {
                for message in Packet::parse(slice).into_messages() {
                    let reply = match message {
                        Ok(Message::Request(request)) => request.render("1", "{}"),
                        Ok(_) => continue,
                        Err(malformed) => malformed.reply(),
                    };
                    prop_assert!(json::is_valid(&reply), "{reply}");
                }
            }
        }
    }
}
