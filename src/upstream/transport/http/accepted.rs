//! The requests that a server has only accepted. Their replies come on its general stream.

use parking_lot::Mutex;

use crate::upstream::error::{UpstreamError, UpstreamErrorKind};
use crate::upstream::transport::link::Inbox;
use crate::upstream::wire_id::WireId;

/// `None` once it is known that there is no such stream. Some may have been answered.
pub struct AcceptedRequests(Mutex<Option<Vec<WireId>>>);

impl Default for AcceptedRequests {
    fn default() -> Self {
        Self(Mutex::new(Some(Vec::new())))
    }
}

impl AcceptedRequests {
    /// An error if the reply has no way to come.
    pub fn add(&self, inbox: &dyn Inbox, request: WireId) -> Result<(), UpstreamError> {
        let mut all = self.0.lock();
        // Only the old era has that stream, and only after the handshake.
        let all = all.as_mut().filter(|_| inbox.old_version().is_some()).ok_or_else(no_stream)?;
        if all.len() == all.capacity() {
            all.retain(|other| inbox.is_awaited(*other));
        }
        all.push(request);
        Ok(())
    }

    /// The stream has ended, and what it has missed can't be asked for.
    pub fn fail_waiting(&self, inbox: &dyn Inbox) {
        let waiting = self.0.lock().as_mut().map(std::mem::take);
        for request in waiting.into_iter().flatten() {
            inbox.fail_request(request, UpstreamErrorKind::Interrupted.because("its stream ended before the reply"));
        }
    }

    /// The stream will not be opened again.
    pub fn fail(&self, inbox: &dyn Inbox) {
        let all = self.0.lock().take();
        for request in all.into_iter().flatten() {
            inbox.fail_request(request, no_stream());
        }
    }
}

fn no_stream() -> UpstreamError {
    UpstreamErrorKind::Interrupted.because("it accepted the request, and has no stream on which to reply")
}
