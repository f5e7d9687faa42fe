//! Messages as lines on a pair of byte streams.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::io::AsyncRead;
use tokio::task::{AbortHandle, JoinHandle};

use super::json_log::JsonLogSieve;
use super::link::{Inbox, Medium, Transport, pass_in_order};
use super::salvage;
use crate::protocol::{LineReader, Outbox};
use crate::upstream::error::{UpstreamError, UpstreamErrorKind};
use crate::upstream::outgoing::Outgoing;

/// The sending side. Whoever makes it must write the outbox to the server.
pub struct Pipes(pub Outbox);

impl Transport for Pipes {
    fn medium(&self) -> Medium {
        Medium::Pipes
    }

    fn send(&self, request: &Outgoing) -> Result<Option<AbortHandle>, UpstreamError> {
        if self.0.send_with(request.size(), |out| request.write(out)) {
            Ok(None)
        } else {
            Err(UpstreamErrorKind::NeverArrived.because("it has closed its stdin"))
        }
    }

    fn tell(&self, message: String) -> Option<JoinHandle<()>> {
        self.0.send(message);
        None
    }

    fn holds_state(&self) -> bool {
        true
    }

    fn has_room_for(&self, size: usize) -> bool {
        self.0.has_room_for(size)
    }

    fn room_for(&self, size: usize) -> BoxFuture<'_, ()> {
        self.0.room_for(size).boxed()
    }

    fn room_for_answers(&self, largest: usize) -> BoxFuture<'_, ()> {
        self.0.not_flooded(largest).boxed()
    }
}

/// The receiving side. It ends with the stream.
pub async fn read_messages(stream: impl AsyncRead + Unpin, inbox: Arc<dyn Inbox>) {
    let mut lines = LineReader::with_parser(stream, salvage::parse);
    let mut sieve = JsonLogSieve::default();
    while let Some(packet) = lines.next(|| inbox.max_message()).await {
        for message in packet.into_messages() {
            pass_in_order(&*inbox, sieve.sift(message), None).await;
        }
        if !lines.has_more() {
            inbox.caught_up();
        }
        lines.make_way().await;
    }
}
