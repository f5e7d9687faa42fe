//! The one ordered queue through which a connection is written.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::Notify;

/// Past this many waiting bytes, notifications are dropped and new requests wait.
const BACKLOG: usize = 4 * 1024 * 1024;
/// Smaller messages are gathered into one write.
const GATHER: usize = 32 * 1024;

#[derive(Clone, Default)]
pub struct Outbox(Arc<Shared>);

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    filled: Notify,
    drained: Notify,
}

#[derive(Default)]
struct Queue {
    messages: VecDeque<String>,
    bytes: usize,
    closed: bool,
}

impl Outbox {
    /// Queues a message that must arrive. False if the connection has closed.
    pub fn send(&self, message: String) -> bool {
        self.push(message, usize::MAX)
    }

    /// Queues a message that a peer who has stopped reading can do without.
    pub fn offer(&self, message: String) -> bool {
        self.push(message, BACKLOG)
    }

    fn push(&self, message: String, backlog: usize) -> bool {
        let mut queue = self.0.queue.lock();
        if queue.closed || queue.bytes > backlog {
            return false;
        }
        queue.bytes += message.len();
        queue.messages.push_back(message);
        if queue.messages.len() == 1 {
            self.0.filled.notify_one();
        }
        true
    }

    /// Waits while the peer is far behind.
    pub async fn room(&self) {
        loop {
            let drained = self.0.drained.notified();
            if self.has_room() {
                return;
            }
            drained.await;
        }
    }

    pub fn has_room(&self) -> bool {
        let queue = self.0.queue.lock();
        queue.closed || queue.bytes <= BACKLOG
    }

    /// Takes no more. What is queued can still be read.
    pub fn close(&self) {
        self.0.queue.lock().closed = true;
        self.0.filled.notify_one();
        self.0.drained.notify_waiters();
    }

    pub fn is_closed(&self) -> bool {
        self.0.queue.lock().closed
    }

    pub async fn closed(&self) {
        loop {
            let drained = self.0.drained.notified();
            if self.is_closed() {
                return;
            }
            drained.await;
        }
    }

    pub fn try_next(&self) -> Option<String> {
        let mut queue = self.0.queue.lock();
        let message = queue.messages.pop_front()?;
        if queue.bytes > BACKLOG {
            self.0.drained.notify_waiters();
        }
        queue.bytes -= message.len();
        Some(message)
    }

    /// The next message, or `None` once closed and empty. For one reader.
    pub async fn next(&self) -> Option<String> {
        loop {
            let closed = self.is_closed();
            match self.try_next() {
                None if !closed => self.0.filled.notified().await,
                message => return message,
            }
        }
    }

    /// Writes the messages, one a line, until the outbox closes or the peer goes.
    pub async fn write_lines(&self, mut writer: impl AsyncWrite + Unpin) -> io::Result<()> {
        let written = async {
            while let Some(mut lines) = self.next().await {
                lines.reserve(self.0.queue.lock().bytes.min(GATHER) * 9 / 8 + 1);
                lines.push('\n');
                while lines.len() < GATHER
                    && let Some(message) = self.try_next()
                {
                    lines.extend([&message, "\n"]);
                }
                writer.write_all(lines.as_bytes()).await?;
                writer.flush().await?;
            }
            Ok(())
        };
        let result = written.await;
        self.close();
        result
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_peer_that_stops_reading_loses_notifications_but_no_replies() {
        let outbox = Outbox::default();
        assert!(outbox.offer("x".repeat(BACKLOG + 1)));
        assert!(!outbox.offer("dropped".into()));
        assert!(outbox.send("reply".into()));
        assert!(outbox.room().now_or_never().is_none());
        outbox.try_next();
        assert!(outbox.room().now_or_never().is_some());
        assert_eq!(outbox.try_next().as_deref(), Some("reply"));
    }
}
