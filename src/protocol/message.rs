//! The three kinds of JSON-RPC message. Each keeps the text that it came as, and is cheap to clone.

use std::sync::{Arc, Weak};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::frame::{Frame, FrameKind};
use super::json::{self, Edit, Object};
use super::{Era, RpcError};
use crate::capacity::Hold;

#[derive(Clone, Debug)]
pub enum Message {
    Request(Request),
    Notification(Notification),
    Response(Response),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request(Arc<Frame>);

/// Finds a request for as long as anything else keeps it in memory.
#[derive(Clone, Debug, Default)]
pub struct WeakRequest(Weak<Frame>);

#[derive(Clone, Debug)]
pub struct Notification(Arc<Frame>);

#[derive(Clone, Debug, PartialEq)]
pub struct Response {
    frame: Arc<Frame>,
    is_error: bool,
    /// The era whose wording it is known to follow, so that it can go there unread.
    pub wording: Option<Era>,
}

/// Something that takes notifications and passes them on. It must not wait.
pub trait NotificationSink: Send + Sync {
    fn notify(&self, notification: &Notification);
}

impl Message {
    pub fn into_request(self) -> Option<Request> {
        if let Self::Request(request) = self { Some(request) } else { None }
    }

    pub fn read(text: &str) -> Result<Self, RpcError> {
        let (frame, kind) = Frame::read(text)?;
        let frame = Arc::new(frame);
        Ok(match kind {
            FrameKind::Request => Self::Request(Request(frame)),
            FrameKind::Notification => Self::Notification(Notification(frame)),
            FrameKind::Result => Self::Response(Response { frame, is_error: false, wording: None }),
            FrameKind::Error => Self::Response(Response { frame, is_error: true, wording: None }),
        })
    }

    fn frame(&self) -> &Frame {
        let (Self::Request(Request(frame))
        | Self::Notification(Notification(frame))
        | Self::Response(Response { frame, .. })) = self;
        frame
    }

    pub fn text(&self) -> &str {
        self.frame().text()
    }

    pub fn size(&self) -> usize {
        self.text().len()
    }

    /// Whether it came without the member `jsonrpc`.
    pub fn lacks_version(&self) -> bool {
        self.frame().lacks_version
    }

    /// The room is taken for as long as the message is in memory.
    pub fn keep(&mut self, hold: Hold) {
        let (Self::Request(Request(frame))
        | Self::Notification(Notification(frame))
        | Self::Response(Response { frame, .. })) = self;
        Arc::make_mut(frame).hold = hold;
    }
}

impl WeakRequest {
    pub fn upgrade(&self) -> Option<Request> {
        self.0.upgrade().map(Request)
    }
}

impl Request {
    /// A request of `lro`'s own. `method` needs no escaping; the id is given when it is sent.
    pub fn new(method: &str, params: &str) -> Self {
        Self(Frame::new("0", method, "params", params).into())
    }

    /// `arguments` is JSON text.
    pub fn tool_call(name: &str, arguments: &str) -> Self {
        Self::new("tools/call", &json::build().put("name", name).raw("arguments", arguments).end())
    }

    /// The JSON text of the id, in which `1` and `"1"` differ.
    pub fn id(&self) -> &str {
        self.0.id()
    }

    pub fn method(&self) -> &str {
        self.0.method()
    }

    /// Whether the new era lets it be answered with questions.
    pub fn can_have_rounds(&self) -> bool {
        matches!(self.method(), "tools/call" | "prompts/get" | "resources/read")
    }

    pub fn is_tool_call(&self) -> bool {
        self.method() == "tools/call"
    }

    pub fn is_elicitation(&self) -> bool {
        self.method() == "elicitation/create"
    }

    /// Empty if there are none.
    pub fn raw_params(&self) -> &str {
        self.0.body()
    }

    pub fn params(&self) -> Object<'_> {
        self.0.fields()
    }

    /// The JSON text of a tool call's arguments.
    pub fn arguments(&self) -> &str {
        self.params().get("arguments").unwrap_or("{}")
    }

    pub fn with_params(&self, params: &str) -> Self {
        Self(self.0.with_body(params).into())
    }

    pub fn hold(&self) -> &Hold {
        &self.0.hold
    }

    /// The text is copied if a clone still needs it.
    pub fn holding(mut self, hold: Hold) -> Self {
        Arc::make_mut(&mut self.0).hold = hold;
        self
    }

    pub fn downgrade(&self) -> WeakRequest {
        WeakRequest(Arc::downgrade(&self.0))
    }

    /// The text to send under this id.
    pub fn render(&self, id: &str) -> String {
        self.0.render(id, "")
    }

    /// Appends the text to send under this id, with these changes to its params and their `_meta`.
    pub fn write_edited(&self, out: &mut String, id: &str, edits: &[Edit], meta_edits: &[Edit]) {
        let params = self.params();
        // Params that are absent, or no object, stay so unless something is added to them.
        let stays = params.is_empty() && edits.iter().chain(meta_edits).all(|(_, value)| value.is_none());
        let write_params = |out: &mut String| params.write_edited(out, edits, meta_edits);
        self.0.splice(out, Some(&|out| out.push_str(id)), if stays { None } else { Some(&write_params) });
    }

    pub fn text(&self) -> &str {
        self.0.text()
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
        Self(Frame::new("", method, "params", params).into())
    }

    pub fn cancelled(id: &str, reason: &str) -> Self {
        let params = json::build().raw("requestId", id).put("reason", reason).end();
        Self::new("notifications/cancelled", &params)
    }

    pub fn method(&self) -> &str {
        self.0.method()
    }

    pub fn params(&self) -> Object<'_> {
        self.0.fields()
    }

    pub fn with_params(&self, params: &str) -> Self {
        Self(self.0.with_body(params).into())
    }

    /// The same notification without this key in its `_meta`.
    pub fn without_meta(&self, key: &str) -> Self {
        let params = self.params();
        if !params.object("_meta").has(key) {
            return self.clone();
        }
        self.with_params(&params.edit_with_meta(&[], &[(key, None)]))
    }

    pub fn render(&self) -> String {
        self.0.text().into()
    }
}

impl Response {
    pub fn result(result: &str) -> Self {
        Self { frame: Frame::new("0", "", "result", result).into(), is_error: false, wording: None }
    }

    pub fn error(error: &str) -> Self {
        Self { frame: Frame::new("0", "", "error", error).into(), is_error: true, wording: None }
    }

    pub fn id(&self) -> &str {
        self.frame.id()
    }

    pub fn is_error(&self) -> bool {
        self.is_error
    }

    /// The JSON text of the result or of the error.
    pub fn body(&self) -> &str {
        self.frame.body()
    }

    pub fn fields(&self) -> Object<'_> {
        self.frame.fields()
    }

    pub fn error_code(&self) -> Option<i64> {
        if self.is_error { self.fields().decode("code") } else { None }
    }

    pub fn error_message(&self) -> String {
        self.fields().shown("message").unwrap_or(self.body().into()).into_owned()
    }

    pub fn with_body(&self, body: &str) -> Self {
        Self { frame: self.frame.with_body(body).into(), is_error: self.is_error, wording: self.wording }
    }

    /// Adds a member at the end of a body that has others, without reading or copying the body.
    pub fn with_last_member(mut self, key: &str, value: &str) -> Self {
        Arc::make_mut(&mut self.frame).push_member(key, value);
        self
    }

    pub fn hold(&self) -> &Hold {
        &self.frame.hold
    }

    /// The text is copied if a clone still needs it.
    pub fn holding(mut self, hold: Hold) -> Self {
        Arc::make_mut(&mut self.frame).hold = hold;
        self
    }

    /// The text to send in answer to the request with this id.
    pub fn render(&self, id: &str) -> String {
        self.frame.render(id, "")
    }

    /// Appends what [`Self::render`] returns.
    pub fn write(&self, out: &mut String, id: &str) {
        self.frame.splice(out, Some(&|out| out.push_str(id)), None);
    }

    /// Like [`Self::render`]. The body is not copied unless a clone still needs it.
    pub fn into_reply(self, id: &str) -> String {
        match Arc::try_unwrap(self.frame) {
            Ok(frame) => frame.into_text(id),
            Err(shared) => shared.render(id, ""),
        }
    }

    pub fn text(&self) -> &str {
        self.frame.text()
    }

    pub fn from_text(text: &str) -> Option<Self> {
        match Message::read(text) {
            Ok(Message::Response(response)) => Some(response),
            _ => None,
        }
    }
}

impl From<RpcError> for Response {
    fn from(error: RpcError) -> Self {
        Self::error(&error.to_json())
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
    use crate::protocol::{Packet, code};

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
    fn params_that_are_absent_or_no_object_stay_so_unless_something_is_added() {
        let sent = |params: &str, token| {
            let mut out = String::new();
            let request = Request::from_text(&format!(r#"{{"id":1,"method":"m"{params}}}"#)).unwrap();
            request.write_edited(&mut out, "2", &[("task", None)], &[("token", token)]);
            out.replace(r#"{"id":2,"method":"m""#, "")
        };
        assert_eq!(sent("", None), "}");
        assert_eq!(sent(r#","params":[1]"#, None), r#","params":[1]}"#);
        assert_eq!(sent("", Some("3")), r#","params":{"_meta":{"token":3}}}"#);
        assert_eq!(sent(r#","params":{"_meta":{"token":0},"task":{},"a":1}"#, None), r#","params":{"a":1}}"#);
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
            let malformed = Packet::parse(text.as_bytes()).into_messages().next().unwrap().unwrap_err();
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
            let sent = changed.render("99");
            tree["id"] = json!(99);
            tree["params"] = new;
            prop_assert!(!sent.contains('\n'));
            prop_assert_eq!(serde_json::from_str::<Value>(&sent).unwrap(), tree);
        }

        #[test]
        fn the_noted_layout_of_a_body_agrees_with_a_second_scan(
            members in prop::collection::btree_map("[a-d\"é]{1,2}", any_value(), 0..8),
            key in prop::sample::select(vec!["result", "error"]),
        ) {
            let text = format!("{:#}", json!({ "params": { "other": 1 }, key: members, "id": 1 }));
            let response = Response::from_text(&text).unwrap();
            let scanned = Object::of(response.body());
            prop_assert!(response.fields().iter().eq(scanned.iter()));
            prop_assert_eq!(scanned.iter().count(), members.len());
        }

        #[test]
        fn damage_anywhere_gives_a_message_or_an_error(at in 0..60usize, byte: u8, cut in 0..70usize) {
            let mut bytes = br#"[{"jsonrpc":"2.0","id":"\u00e9","method":"a\/b","params":{"id":1}}]"#.to_vec();
            bytes[at] = byte;
            for slice in [&bytes[..], &bytes[1..cut.clamp(1, bytes.len() - 1)]] {
                for message in Packet::parse(slice).into_messages() {
                    let reply = match message {
                        Ok(Message::Request(request)) => request.with_params("{}").render("1"),
                        Ok(_) => continue,
                        Err(malformed) => malformed.reply(),
                    };
                    prop_assert!(json::is_valid(&reply), "{reply}");
                }
            }
        }
    }
}
