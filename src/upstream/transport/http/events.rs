//! Splits a response into server-sent events. It works on bytes, so that a bad one loses no event.

use std::time::Duration;

use hyper::body::Bytes;
use reqwest::Response;
use reqwest::header::{CONTENT_TYPE, HeaderValue};

use super::arrivals::Arrival;
use crate::protocol::Malformed;
use crate::upstream::error::{UpstreamError, UpstreamErrorKind};

/// The most that a line has besides its value.
const FIELD_NAME: usize = "data: ".len();

pub struct EventReader {
    response: Response,
    /// The most bytes of one event's data.
    limit: usize,
    /// What is left of the last chunk.
    unread: Bytes,
    /// The line so far.
    line: Vec<u8>,
    /// A line feed that comes next belongs to the line before.
    is_after_return: bool,
    event: ServerEvent,
    /// It has neither brought a byte, nor broken.
    is_blank: bool,
}

#[derive(Default)]
pub struct ServerEvent {
    /// Empty if it names none.
    pub kind: Vec<u8>,
    pub data: Vec<u8>,
    /// The start of its data, if that is over the limit. `data` then has only the end.
    pub oversized_head: Option<Vec<u8>>,
    pub id: Option<Vec<u8>>,
    pub retry: Option<Duration>,
}

pub fn is_open_stream(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE).map(HeaderValue::as_bytes);
    response.status().is_success()
        && kind.is_some_and(|kind| kind.to_ascii_lowercase().starts_with(b"text/event-stream"))
}

pub fn too_large(limit: usize) -> UpstreamError {
    UpstreamErrorKind::Refused.because(format!("sent a message over the limit of {limit} bytes (limits.max_message)"))
}

impl EventReader {
    pub fn new(response: Response, limit: usize) -> Self {
        Self {
            response,
            limit,
            unread: Bytes::new(),
            line: Vec::new(),
            is_after_return: false,
            event: ServerEvent::default(),
            is_blank: true,
        }
    }

    /// `None` when the stream has ended or broken. An event that breaks off does not count. One that passes the
    /// limit is an error at once, and the next call returns its two ends.
    pub async fn next(&mut self, arrival: &mut Arrival<'_>) -> Result<Option<ServerEvent>, UpstreamError> {
        arrival.end();
        loop {
            if self.unread.is_empty() {
                let chunk = self.response.chunk().await;
                self.is_blank &= matches!(chunk, Ok(None));
                let Ok(Some(chunk)) = chunk else { return Ok(None) };
                self.unread = chunk;
                continue;
            }
            if std::mem::take(&mut self.is_after_return) && self.unread[0] == b'\n' {
                self.unread = self.unread.slice(1..);
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', &self.unread);
            let part = self.unread.split_to(end.unwrap_or(self.unread.len()));
            if self.event.oversized_head.is_some() {
                self.line.extend_from_slice(&part);
                self.keep_only_the_end();
            } else if self.event.data.len() + self.line.len() + part.len() > self.limit + FIELD_NAME {
                self.begin_to_skip(&part);
                return Err(too_large(self.limit));
            } else {
                arrival.grow(part.len()).await;
                self.line.extend_from_slice(&part);
            }
            if end.is_some() {
                self.is_after_return = self.unread.split_to(1)[0] == b'\r';
                if self.line.is_empty() {
                    return Ok(Some(std::mem::take(&mut self.event)));
                }
                self.event.add(std::mem::take(&mut self.line));
            }
        }
    }

    /// `part` is the piece of a line with which the event passes the limit.
    fn begin_to_skip(&mut self, part: &[u8]) {
        self.line.extend_from_slice(part);
        let data = self.event.data.iter().chain(self.line.strip_prefix(b"data:").unwrap_or_default());
        self.event.oversized_head = Some(data.take(Malformed::WINDOW).copied().collect());
        self.keep_only_the_end();
        self.line.shrink_to_fit();
        self.event.data.shrink_to_fit();
    }

    /// The line keeps its field's name.
    fn keep_only_the_end(&mut self) {
        self.event.data.drain(..self.event.data.len().saturating_sub(Malformed::WINDOW));
        if self.line.len() > FIELD_NAME + Malformed::WINDOW {
            self.line.drain(FIELD_NAME..self.line.len() - Malformed::WINDOW);
        }
    }

    /// After the end: whether the server closed it without a byte.
    pub fn has_ended_empty(&self) -> bool {
        self.is_blank
    }

    /// Whether more than the last event has been read already.
    pub fn has_more(&self) -> bool {
        !self.unread.trim_ascii_start().is_empty()
    }
}

impl ServerEvent {
    pub fn is_message(&self) -> bool {
        matches!(&self.kind[..], b"" | b"message") && !self.data.trim_ascii().is_empty()
    }

    fn add(&mut self, mut line: Vec<u8>) {
        let colon = memchr::memchr(b':', &line).unwrap_or(line.len());
        let start = line.len().min(colon + if line.get(colon + 1) == Some(&b' ') { 2 } else { 1 });
        let (name, value) = (&line[..colon], &line[start..]);
        match name.strip_prefix("\u{feff}".as_bytes()).unwrap_or(name) {
            b"data" if self.data.is_empty() => {
                line.drain(..start);
                self.data = line;
            }
            b"data" => self.data.extend([b"\n", value].concat()),
            b"event" => self.kind = value.into(),
            b"id" => self.id = Some(value.into()),
            b"retry" => self.retry = String::from_utf8_lossy(value).parse().ok().map(Duration::from_millis),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures_util::FutureExt;
    use proptest::prelude::*;

    use super::*;
    use crate::protocol::json::tests::seeded;
    use crate::upstream::transport::http::arrivals::Arrivals;

    fn reader(bytes: &[u8], chunk: usize, limit: usize) -> EventReader {
        let chunks: Vec<_> = bytes.chunks(chunk).map(|chunk| Ok::<_, Infallible>(chunk.to_vec())).collect();
        let body = reqwest::Body::wrap_stream(futures_util::stream::iter(chunks));
        EventReader::new(axum::http::Response::new(body).into(), limit)
    }

    proptest! {
        #![proptest_config(seeded(64))]

        #[test]
        fn any_split_and_any_line_end_give_the_same_events(chunk in 1..40usize, ending in "\n|\r\n|\r") {
            let text = "\u{feff}id: 7\n: comment\nodd\ndata:é\ndata:  b\nretry: 5\n\nevent: ping\ndata\n\ndata: broken off\n";
            let mut events = reader(text.replace('\n', &ending).as_bytes(), chunk, 20);
            let mut next = || events.next(&mut Arrivals::new().begin(None)).now_or_never().unwrap().unwrap();
            let first = next().unwrap();
            prop_assert!(first.is_message());
            prop_assert_eq!((first.data, first.id, first.retry), ("é\n b".into(), Some("7".into()), Some(Duration::from_millis(5))));
            prop_assert!(!next().unwrap().is_message());
            prop_assert!(next().is_none());
        }
    }

    #[test]
    fn an_event_over_the_limit_is_read_past_and_its_ends_are_kept() {
        for (start, head, chunk) in
            [("", " head", 1), ("", " head", 100), ("", " head", 10_000), ("data: {\n", "{ head", 100)]
        {
            let text = format!("{start}data: head{}tail\nid: 7\n\ndata: next\n\n", "x".repeat(9000));
            let mut events = reader(text.as_bytes(), chunk, 2000);
            let mut next = || events.next(&mut Arrivals::new().begin(None)).now_or_never().unwrap();
            assert!(next().is_err());
            let skipped = next().unwrap().unwrap();
            assert!(skipped.oversized_head.unwrap().starts_with(head.as_bytes()));
            assert!(skipped.data.ends_with(b"tail") && skipped.data.len() == Malformed::WINDOW);
            assert_eq!(skipped.id, Some("7".into()));
            assert_eq!(next().unwrap().unwrap().data, b"next");
        }
    }

    #[test]
    fn only_data_counts_towards_the_limit() {
        let comments = ": keep-alive\n".repeat(100);
        let next = |data: &str| {
            reader(format!("{comments}data: {data}\n\n").as_bytes(), 7, 10)
                .next(&mut Arrivals::new().begin(None))
                .now_or_never()
                .unwrap()
        };
        assert!(next("0123456789").is_ok() && next("0123456789a").is_err());
    }
}
