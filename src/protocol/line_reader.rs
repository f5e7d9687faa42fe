//! Splits a byte stream into messages, one a line.

use tokio::io::{AsyncRead, AsyncReadExt};

use super::{Malformed, Packet};
use crate::capacity::off_thread;

/// What a pipe holds.
const CHUNK: usize = 64 * 1024;
/// Fewer cost more system calls, and more leave the peer idle.
const MOST_LINES_IN_A_ROW: usize = 16;

/// Owns a stream and a buffer, which holds at most one line that is still arriving.
pub struct LineReader<R> {
    reader: R,
    parse: fn(&[u8]) -> Packet,
    buffer: Vec<u8>,
    /// Where the current line begins.
    start: usize,
    /// How far it has been searched for its end.
    scanned: usize,
    /// How much of the buffer was read into.
    filled: usize,
    /// The beginning of a line that passed the limit and is being skipped.
    skipping: Option<Vec<u8>>,
    lines_in_a_row: usize,
}

impl<R: AsyncRead + Unpin> LineReader<R> {
    pub fn new(reader: R) -> Self {
        Self::with_parser(reader, Packet::parse)
    }

    pub fn with_parser(reader: R, parse: fn(&[u8]) -> Packet) -> Self {
        Self { reader, parse, buffer: Vec::new(), start: 0, scanned: 0, filled: 0, skipping: None, lines_in_a_row: 0 }
    }

    /// The next line that isn't blank, or `None` at the end. `limit` gives the longest line in
    /// bytes; a longer one is never held whole.
    pub async fn next(&mut self, limit: impl Fn() -> usize) -> Option<Packet> {
        loop {
            while let Some(offset) = memchr::memchr(b'\n', &self.buffer[self.scanned..self.filled]) {
                let end = self.scanned + offset;
                if end - self.start > Packet::LARGE && self.skipping.is_none() {
                    match Box::pin(self.take_large(end, limit())).await {
                        None => continue,
                        packet => return packet,
                    }
                }
                if let Some(packet) = self.take(end, limit()) {
                    return Some(packet);
                }
            }
            self.make_room(limit());
            match self.reader.read(&mut self.buffer[self.filled..]).await {
                Ok(read @ 1..) => self.filled += read,
                _ => return self.take(self.filled, limit()),
            }
        }
    }

    /// Whether more than the last line has been read already.
    pub fn has_more(&self) -> bool {
        self.start < self.filled
    }

    /// To be awaited after each line. One read can hold a thousand, so it makes way now and then:
    /// what the first have caused is written, and a peer can work on that while the rest are read.
    pub async fn make_way(&mut self) {
        self.lines_in_a_row = if self.has_more() { self.lines_in_a_row + 1 } else { 0 };
        if self.lines_in_a_row == MOST_LINES_IN_A_ROW {
            self.lines_in_a_row = 0;
            tokio::task::yield_now().await;
        }
    }

    fn take(&mut self, end: usize, limit: usize) -> Option<Packet> {
        let line = &self.buffer[self.start..end];
        let packet = match self.skipping.take() {
            Some(head) => Some(Packet::Single(Err(Malformed::oversized(limit, &head, line.trim_ascii())))),
            None => read_line(line, limit, self.parse),
        };
        self.start = self.filled.min(end + 1);
        self.scanned = self.start;
        packet
    }

    /// The buffer goes with the line, and so is given back.
    async fn take_large(&mut self, end: usize, limit: usize) -> Option<Packet> {
        let rest = self.buffer[end + 1..self.filled].to_vec();
        let buffer = std::mem::replace(&mut self.buffer, rest);
        let start = std::mem::take(&mut self.start);
        self.scanned = 0;
        self.filled = self.buffer.len();
        let parse = self.parse;
        off_thread(move || read_line(&buffer[start..end], limit, parse)).await
    }

    fn keep_from(&mut self, start: usize) {
        self.buffer = self.buffer[start..self.filled].to_vec();
        self.start = 0;
        self.filled = self.buffer.len();
    }

    fn make_room(&mut self, limit: usize) {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.filled, 0);
            self.filled -= self.start;
            self.start = 0;
        }
        let held = if self.skipping.is_some() { 0 } else { limit };
        if self.filled > held.saturating_add(Malformed::WINDOW) {
            self.skipping.get_or_insert_with(|| self.buffer[..Malformed::WINDOW].to_vec());
            self.keep_from(self.filled - Malformed::WINDOW);
        }
        self.scanned = self.filled;
        self.buffer.resize(self.buffer.len().max(self.filled + CHUNK), 0);
    }
}

/// `None` if it is blank.
fn read_line(line: &[u8], limit: usize, parse: fn(&[u8]) -> Packet) -> Option<Packet> {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
    if line.len() > limit {
        return Some(Packet::Single(Err(Malformed::oversized(limit, line, line))));
    }
    (!line.is_empty()).then(|| parse(line))
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use proptest::prelude::*;

    use super::*;
    use crate::protocol::Message;
    use crate::protocol::json::tests::seeded;

    proptest! {
        #![proptest_config(seeded(128))]

        #[test]
        fn any_split_gives_the_same_lines_and_a_long_one_fails_alone(
            sizes in prop::collection::vec(0..3000usize, 1..6),
            chunk in 1..5000usize,
            ending in "\n|\r\n|\n\n",
        ) {
            const LIMIT: usize = 2000;
            let line = |(id, size): (usize, &usize)| {
                format!(r#"{{"result":{{"id":"{}"}},"id":{id}}}"#, "é".repeat(*size))
            };
            let sent: Vec<_> = sizes.iter().enumerate().map(line).collect();
            let bytes = sent.join(&ending).into_bytes();
            let nothing: Box<dyn AsyncRead + Unpin> = Box::new(tokio::io::empty());
            let reader = bytes.chunks(chunk.max(20)).fold(nothing, |all, next| Box::new(all.chain(next)));
            let mut lines = LineReader::new(reader);
            for (id, text) in sent.iter().enumerate() {
                match lines.next(|| LIMIT).now_or_never().flatten().unwrap() {
                    Packet::Single(Ok(Message::Response(read))) => {
                        prop_assert!(text.len() <= LIMIT);
                        prop_assert_eq!(read.text(), text);
                    }
                    Packet::Single(Err(malformed)) => {
                        prop_assert!(text.len() > LIMIT && malformed.is_response);
                        prop_assert_eq!(malformed.id, Some(id.to_string()));
                    }
                    other => prop_assert!(false, "{other:?}"),
                }
            }
            prop_assert!(lines.next(|| LIMIT).now_or_never().unwrap().is_none());
        }
    }
}
