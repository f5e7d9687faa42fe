//! The text of one JSON-RPC message, and where its id, method and body lie in it.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use super::json::{self, NotedMember, Object, span_in};
use super::layout::Layout;
use super::{RpcError, code, scan};
use crate::capacity::{Hold, SMALL};

/// Room for a longer id and a line break, so that a reply can be readdressed in place.
const SPARE: usize = 48;

/// One line of valid JSON. A part that the message lacks has an empty range.
#[derive(Clone, Debug, Default)]
pub struct Frame {
    text: String,
    id: Range<usize>,
    /// Without its quotes.
    method: Range<usize>,
    /// `params`, `result` or `error`.
    body: Range<usize>,
    /// The members of the body, if the scan that checked the message could note them.
    layout: Option<Layout>,
    /// Those of a large body that has no layout, once they were looked for.
    members: OnceLock<Box<[NotedMember]>>,
    /// It was read without the member `jsonrpc`.
    pub lacks_version: bool,
    /// The room that its bytes take, which its edited copies share.
    pub hold: Hold,
}

/// What a frame turned out to hold.
pub enum FrameKind {
    Request,
    Notification,
    Result,
    Error,
}

/// Writes the new text of one part of a frame.
pub type WritePart<'a> = &'a dyn Fn(&mut String);

impl Frame {
    /// Checks a message and finds its parts, in one scan.
    pub fn read(text: &str) -> Result<(Self, FrameKind), RpcError> {
        let mut scanned_body = None;
        let members = Object::read_with(text, |key, bytes, start| {
            if !matches!(key, b"params" | b"result" | b"error") || bytes.get(start) != Some(&b'{') {
                return scan::value(bytes, start);
            }
            let (length, layout) = Layout::scan(&bytes[start..])?;
            scanned_body = layout.map(|layout| (start, layout));
            Some(start + length)
        });
        let members = members.ok_or_else(|| unreadable(text))?;
        let text = members.text();
        if let Cow::Owned(line) = json::one_line(text) {
            return Self::read(&line);
        }
        if let Some(key) = members.ambiguous_key(&["id", "method", "params"]) {
            let message = format!("The key {key:?} is there twice, or in the wrong letter case");
            return Err(RpcError::invalid_request(message));
        }

        let id = members.raw("id");
        let (kind, method, body) = match members.raw("method").map(json::string) {
            None => match (members.get("error"), members.raw("result")) {
                (Some(error), _) => (FrameKind::Error, None, Some(error)),
                (None, Some(result)) => (FrameKind::Result, None, Some(result)),
                (None, None) => {
                    return Err(RpcError::invalid_request("A message needs a `method`, a `result` or an `error`"));
                }
            },
            Some(Some(Cow::Borrowed(method))) => (kind_with_method(id)?, Some(method), members.raw("params")),
            // Some encoders escape the slash. Methods are compared as text, so write it plainly.
            Some(Some(method)) if json::encode(&method).len() == method.len() + 2 => {
                return Self::read(&members.edit(&[("method", Some(&json::encode(method)))]));
            }
            Some(_) => return Err(RpcError::invalid_request("`method` must be a plain string")),
        };

        let span = |part: Option<&str>| part.map_or(0..0, |part| span_in(text, part));
        let body = span(body);
        let layout = scanned_body.filter(|(start, _)| *start == body.start).map(|(_, layout)| layout);
        let mut own_text = String::with_capacity(text.len() + SPARE);
        own_text.push_str(text);
        let lacks_version = members.raw("jsonrpc").is_none();
        let frame =
            Self { text: own_text, id: span(id), method: span(method), body, layout, lacks_version, ..Self::default() };
        if frame.layout.is_none() && frame.body.len() > SMALL {
            // Now, since a large message is read off the thread that serves calls.
            frame.fields();
        }
        Ok((frame, kind))
    }

    /// Writes `{"jsonrpc":"2.0","id":…,"method":…,"<body_key>":<body>}`, less what is empty.
    pub fn new(id: &str, method: &str, body_key: &str, body: &str) -> Self {
        let mut text = String::with_capacity(SPARE + 40 + method.len() + body.len());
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
        let id = push("id", "", id);
        let method = push("method", "\"", method);
        let body = push(body_key, "", body);
        text.push('}');
        Self { text, id, method, body, ..Self::default() }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn id(&self) -> &str {
        &self.text[self.id.clone()]
    }

    pub fn method(&self) -> &str {
        &self.text[self.method.clone()]
    }

    pub fn body(&self) -> &str {
        &self.text[self.body.clone()]
    }

    /// The body's members. Empty if the body is not an object.
    pub fn fields(&self) -> Object<'_> {
        match &self.layout {
            Some(layout) => Object::with_layout(self.body(), *layout),
            None if self.body.len() > SMALL && self.body().starts_with('{') => {
                Object::with_noted(self.body(), self.members.get_or_init(|| Object::of(self.body()).note_members()))
            }
            None => Object::of(self.body()),
        }
    }

    /// Appends the text with another id, another body, or both. Every other byte stays.
    pub fn splice(&self, out: &mut String, id: Option<WritePart>, body: Option<WritePart>) {
        let closing_brace = self.text.len().saturating_sub(1);
        // A part that the message lacks goes last, after its key.
        let place = |span: &Range<usize>, key| {
            if span.is_empty() { (closing_brace..closing_brace, key) } else { (span.clone(), "") }
        };
        let mut parts = [(place(&self.id, ",\"id\":"), id), (place(&self.body, ",\"params\":"), body)];
        if parts[1].0.0.start < parts[0].0.0.start {
            parts.swap(0, 1);
        }
        let mut copied = 0;
        for ((span, key), write) in parts {
            let Some(write) = write else { continue };
            out.push_str(&self.text[copied..span.start]);
            out.push_str(key);
            write(out);
            copied = span.end;
        }
        out.push_str(&self.text[copied..]);
    }

    /// The text under another id, and with another body unless that is empty.
    pub fn render(&self, id: &str, body: &str) -> String {
        let body_length = if body.is_empty() { self.body.len() } else { body.len() };
        let mut out = String::with_capacity(self.text.len() - self.body.len() + body_length + SPARE);
        let write_id: WritePart = &|out| out.push_str(id);
        let write_body: WritePart = &|out| out.push_str(body);
        self.splice(&mut out, (!id.is_empty()).then_some(write_id), (!body.is_empty()).then_some(write_body));
        out
    }

    /// Like [`Self::render`] with the same body, which is not copied.
    pub fn into_text(mut self, id: &str) -> String {
        if self.id.is_empty() {
            return self.render(id, "");
        }
        self.text.replace_range(self.id, id);
        self.text
    }

    pub fn with_body(&self, body: &str) -> Self {
        let start = if self.body.is_empty() {
            self.text.len().saturating_sub(1) + ",\"params\":".len()
        } else {
            self.body.start
        };
        let mut frame = Self { text: self.render("", body), hold: self.hold.clone(), ..self.spans() };
        frame.move_body(start..start + body.len());
        frame
    }

    /// Adds a member at the end of a body that has others, without reading or copying the body.
    pub fn push_member(&mut self, key: &str, value: &str) {
        let member = [",\"", key, "\":", value].concat();
        self.text.insert_str(self.body.end - 1, &member);
        self.move_body(self.body.start..self.body.end + member.len());
        self.layout = None;
        self.members.take();
    }

    /// The same ranges, with no text.
    fn spans(&self) -> Self {
        Self { id: self.id.clone(), method: self.method.clone(), body: self.body.clone(), ..Self::default() }
    }

    /// Notes where the body lies now, and shifts the parts that follow it.
    fn move_body(&mut self, body: Range<usize>) {
        for span in [&mut self.id, &mut self.method] {
            if span.start > body.start {
                let start = span.start - self.body.len() + body.len();
                *span = start..start + span.len();
            }
        }
        self.body = body;
    }
}

impl PartialEq for Frame {
    /// The layout is left out, as it is only a note of what the text says.
    fn eq(&self, other: &Self) -> bool {
        (&self.text, &self.id, &self.method, &self.body) == (&other.text, &other.id, &other.method, &other.body)
    }
}

fn kind_with_method(id: Option<&str>) -> Result<FrameKind, RpcError> {
    match id.and_then(|id| id.bytes().next()) {
        None => Ok(FrameKind::Notification),
        Some(b'"' | b'-' | b'0'..=b'9') => Ok(FrameKind::Request),
        Some(_) => Err(RpcError::invalid_request("`id` must be a string or a number")),
    }
}

fn unreadable(text: &str) -> RpcError {
    let cause = json::why_no_object(text);
    if json::is_valid(text) {
        RpcError::invalid_request(format!("The message is {cause}"))
    } else {
        RpcError::new(code::PARSE_ERROR, format!("The message is not JSON: {cause}"))
    }
}
