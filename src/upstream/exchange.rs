//! The requests of one call on one connection. Dropping it cancels those still unanswered.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::task::{self, Poll};

use smallvec::SmallVec;
use tokio::task::AbortHandle;

use super::connection::{Connection, Line, Wire};
use super::{Fate, Loss, Order};
use crate::protocol::json::{self, Edit, Object};
use crate::protocol::{Era, IMPLEMENTATION, Notification, Profile, Request, Response, Revision, headers, meta};

pub enum Event {
    Reply(u32, Response),
    Progress(Notification),
    /// Any other notification, such as a log message.
    Notice(Notification),
    Question(Request),
    /// The upstream cancelled its question with this id.
    Withdrawn(String),
    /// Of a `subscriptions/listen`.
    Acknowledged,
    Lost(Loss),
}

/// The id of one request: its exchange, and its turn in it. The first turn's id is a plain
/// number, which is also the exchange's progress token.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slot {
    pub line: u64,
    pub turn: u32,
}

impl Slot {
    pub fn parse(id: &str) -> Option<Self> {
        if let Ok(line) = id.parse() {
            return Some(Self { line, turn: 0 });
        }
        let id = id.trim_matches('"');
        let (line, turn) = id.split_once('.').unwrap_or((id, "0"));
        Some(Self { line: line.parse().ok()?, turn: turn.parse().ok()? })
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.turn {
            0 => self.line.fmt(out),
            turn => write!(out, "\"{}.{turn}\"", self.line),
        }
    }
}

/// What `lro` adds to a request as it goes out.
#[derive(Clone, Copy, Default)]
pub struct Extras<'a> {
    /// The era to write it for, where the handshake has not settled one.
    pub era: Option<Era>,
    pub profile: Option<&'a Profile>,
    pub progress: bool,
    pub edits: &'a [Edit<'a>],
}

pub struct Exchange {
    pub connection: Arc<Connection>,
    line: u64,
    turns: u32,
    /// With the HTTP request that carries each.
    unanswered: SmallVec<[(u32, Option<AbortHandle>); 1]>,
}

impl Exchange {
    /// `order` is `None` for `lro`'s own requests.
    pub fn open(connection: &Arc<Connection>, order: Option<&Order>) -> Self {
        let party = order.map(|order| order.party);
        let is_tool_call = order.is_some_and(|order| order.request.method() == "tools/call");
        let mut lines = connection.lines.lock();
        lines.issued += 1;
        let line = lines.issued;
        lines.open.insert(line, Line { party, is_tool_call, ..Line::default() });
        Self { connection: connection.clone(), line, turns: 0, unanswered: SmallVec::new() }
    }

    /// One request of `lro`'s own, and its reply.
    pub async fn ask(connection: &Arc<Connection>, method: &str, params: &str) -> Result<Response, Loss> {
        let mut exchange = Self::open(connection, None);
        exchange.send(&Request::new(method, params), Extras::default());
        exchange.reply().await.map(|(_, response)| response)
    }

    pub fn era(&self) -> Era {
        self.connection.revision.get().map_or(Era::Old, |revision| revision.era())
    }

    /// Lets messages that name the upstream's task find this exchange.
    pub fn follow_task(&self, id: &str) {
        if let Some(line) = self.connection.lines.lock().open.get_mut(&self.line) {
            line.remote_task = Some(id.into());
        }
    }

    /// Sends a request, and returns its turn.
    pub fn send(&mut self, request: &Request, extras: Extras) -> u32 {
        let slot = Slot { line: self.line, turn: self.turns };
        self.turns += 1;
        let (era, params) = (extras.era.unwrap_or_else(|| self.era()), request.params());
        let dressed = self.dress(&params, era, extras);
        let dressed = if dressed == params.text() { "" } else { &dressed };
        let message = match slot.turn {
            0 => request.render(itoa::Buffer::new().format(slot.line), dressed),
            _ => request.render(&slot.to_string(), dressed),
        };
        let connection = &self.connection;
        let carrier = match &connection.wire {
            _ if connection.is_closed() => Err("its connection is closed"),
            Wire::Stdio(outbox) => outbox.send(message).then_some(None).ok_or("it has closed its stdin"),
            Wire::Http(http) => {
                let headers = if era == Era::New { self.headers(request, &params) } else { Vec::new() };
                Ok(Some(http.post(connection, message, Some(slot), headers).abort_handle()))
            }
        };
        match carrier {
            Ok(carrier) => self.unanswered.push((slot.turn, carrier)),
            Err(cause) => {
                connection.deliver(self.line, Event::Lost(Loss { fate: Fate::NeverArrived, cause: cause.into() }));
            }
        }
        slot.turn
    }

    /// Takes out what belongs to the host's side, and puts in what the upstream's era needs.
    fn dress(&self, params: &Object, era: Era, extras: Extras) -> String {
        let mut edits = SmallVec::<[Edit; 6]>::from_slice(extras.edits);
        let host_only: &[_] = match era {
            Era::Old => &["task", "requestState", "inputResponses"],
            Era::New => &["task", "requestState"],
        };
        edits.extend(host_only.iter().map(|key| (*key, None)));

        let mut token = itoa::Buffer::new();
        let token = extras.progress.then(|| token.format(self.line));
        let (mut version, mut info, mut capabilities, mut level) = (None, None, None, None);
        if era == Era::New {
            let nobody = Profile::default();
            version = Some(["\"", Revision::NEWEST.as_str(), "\""].concat());
            info = Some(extras.profile.and_then(|profile| profile.info.as_deref()).unwrap_or(IMPLEMENTATION));
            capabilities = Some(extras.profile.unwrap_or(&nobody).capabilities.for_upstream(true));
            level = extras.profile.and_then(|profile| profile.log_level).map(json::encode);
        }
        params.edit_with_meta(
            &edits,
            &[
                (meta::PROGRESS_TOKEN, token),
                (meta::RELATED_TASK, None),
                (meta::PROTOCOL_VERSION, version.as_deref()),
                (meta::CLIENT_INFO, info),
                (meta::CLIENT_CAPABILITIES, capabilities.as_deref()),
                (meta::LOG_LEVEL, level.as_deref()),
            ],
        )
    }

    fn headers(&self, request: &Request, params: &Object) -> Vec<(String, String)> {
        let name = headers::name_param(request.method()).and_then(|param| params.string(param));
        let tools = self.connection.tools.load();
        let tool = name.as_deref().filter(|_| request.method() == "tools/call").and_then(|name| tools.get(name));
        let mirrored = tool.into_iter().flat_map(|tool| &tool.mirrors);
        let arguments = params.get("arguments").unwrap_or("{}");
        [
            (headers::PROTOCOL_VERSION, Some(Cow::from(Revision::NEWEST.as_str()))),
            (headers::METHOD, Some(request.method().into())),
            (headers::NAME, name.clone()),
        ]
        .into_iter()
        .chain(mirrored.map(|mirror| (mirror.header.as_str(), mirror.value(arguments))))
        .filter_map(|(header, value)| Some((header.into(), headers::encode(&value?).into())))
        .collect()
    }

    pub fn poll_event(&mut self, context: &mut task::Context) -> Poll<Event> {
        let mut lines = self.connection.lines.lock();
        // The line is open until this is dropped.
        let Some(line) = lines.open.get_mut(&self.line) else { return Poll::Pending };
        let Some(event) = line.events.pop_front() else {
            line.reader = Some(context.waker().clone());
            return Poll::Pending;
        };
        if let Event::Reply(turn, _) = &event {
            self.unanswered.retain(|(open, _)| open != turn);
        }
        Poll::Ready(event)
    }

    pub fn put_back(&mut self, event: Event) {
        self.connection.lines.lock().open.entry(self.line).or_default().events.push_front(event);
    }

    pub async fn event(&mut self) -> Event {
        std::future::poll_fn(|context| self.poll_event(context)).await
    }

    /// The next reply with its turn, passing over all else.
    pub async fn reply(&mut self) -> Result<(u32, Response), Loss> {
        loop {
            match self.event().await {
                Event::Reply(turn, response) => return Ok((turn, response)),
                Event::Lost(loss) => return Err(loss),
                _ => {}
            }
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let line = self.connection.lines.lock().open.remove(&self.line).unwrap_or_default();
        // A handshake is never cancelled, and over new-era HTTP hanging up is the cancel.
        let is_open = || self.connection.revision.get().is_some();
        let era = self.era();
        for (turn, carrier) in self.unanswered.drain(..) {
            if is_open() && (era == Era::Old || carrier.is_none()) {
                let id = Slot { line: self.line, turn }.to_string();
                self.connection.tell(Notification::cancelled(&id, "The call is no longer wanted").render());
            }
            carrier.inspect(AbortHandle::abort);
        }
        for event in line.events {
            match event {
                // A reply that crossed the cancel may have started a task that no one will follow.
                Event::Reply(_, response) => super::native::cancel_if_task(&self.connection, &response),
                Event::Question(question) => self.connection.pass_on(question, line.party),
                _ => {}
            }
        }
    }
}
