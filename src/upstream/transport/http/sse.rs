//! The HTTP+SSE transport of 2024-11-05. One stream brings all that the server says, and its first
//! event names the address to post to. The session lasts as long as that stream.

use std::time::Duration;

use reqwest::{Response, StatusCode};
use tokio::time::{Instant, timeout_at};

use super::events::{EventReader, is_open_stream};
use super::remote::{Remote, may_get_headers};
use super::stream::{self, StreamPosition};
use super::whole::WholeResponse;
use crate::protocol::quote_short;
use crate::upstream::error::{UpstreamError, UpstreamErrorKind};
use crate::upstream::transport::link::Inbox;

const FIRST_EVENT: Duration = Duration::from_secs(5);

/// Switches the remote to this transport, and returns its stream. `None` if the server doesn't speak it.
pub async fn open(remote: &Remote, inbox: &dyn Inbox) -> Result<Option<EventReader>, UpstreamError> {
    let deadline = Instant::now() + FIRST_EVENT;
    let Ok(Ok(response)) = timeout_at(deadline, remote.get(inbox, None)).await else { return Ok(None) };
    if response.status() == StatusCode::UNAUTHORIZED {
        return Err(WholeResponse::read_start(remote, response).await.denial(remote));
    }
    let Ok(Some((events, endpoint))) = timeout_at(deadline, await_endpoint(remote, inbox, response)).await else {
        return Ok(None);
    };
    let url = &remote.settings.url;
    let Some(endpoint) = url.join(&endpoint).ok().filter(|endpoint| may_get_headers(url, endpoint)) else {
        // Its query is left out, as it names the session.
        let shown = quote_short(endpoint.split('?').next().unwrap_or_default(), 200);
        return Err(UpstreamErrorKind::Unusable.because(format!(
            "its HTTP+SSE `endpoint` {shown} is of another origin, where lro won't send its headers; \
             give `url` that origin if you trust it"
        )));
    };
    let _ = remote.sse_endpoint.set(endpoint);
    Ok(Some(events))
}

async fn await_endpoint(remote: &Remote, inbox: &dyn Inbox, response: Response) -> Option<(EventReader, String)> {
    let response = Some(response).filter(is_open_stream)?;
    let mut events = EventReader::new(response, inbox.max_message());
    loop {
        let event = events.next(&mut remote.arrivals.begin(inbox)).await.ok()??;
        if event.kind == b"endpoint" {
            return Some((events, String::from_utf8_lossy(&event.data).trim().into()));
        }
    }
}

pub async fn read(remote: &Remote, mut events: EventReader, inbox: &dyn Inbox) {
    let _ = stream::read_events(remote, &mut events, inbox, None, &mut StreamPosition::default()).await;
    inbox.fail_all("its event stream ended, and with it the session", "");
}
