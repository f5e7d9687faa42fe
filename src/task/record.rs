//! What is known about one call. Its JSON form is the store's format: add fields only with a
//! default, and rename none.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Number;

use super::later_fields::LaterFields;
use super::{
    Caller, Departure, Digest, Ending, Failure, Groups, Outcome, Principal, ProcessId, Reason, StoreOption, Target,
    TaskId, Terms, Time, tasks_command,
};
use crate::capacity::SMALL;
use crate::protocol::json::Object;
use crate::protocol::{Profile, Request, Response, shorten};

/// How long a call that never had a handle stays stored, for those who wait on other replicas.
const UNLISTED_TTL: Duration = Duration::from_secs(15 * 60);

/// One call as a plain value. Only [`Task::apply`] moves it from one state to the next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub id: TaskId,
    /// Counts the writes to the store.
    pub version: i64,
    pub caller: Caller,
    /// Those that the caller had when it made the call.
    #[serde(default, skip_serializing_if = "Groups::is_empty")]
    pub groups: Groups,
    pub target: Arc<Target>,
    pub terms: Terms,
    pub client: Profile,
    /// The start of the arguments, for lists.
    pub preview: String,
    /// Equal for calls that `dedupe` lets share one run, which are called twins.
    pub twin_key: Option<Digest>,
    /// Whether its caller has a handle and can find it, rather than still waiting for the reply.
    pub listed: bool,
    /// The requests that wait for it or are parked, and the handles given out. With none left it is cancelled.
    pub holders: u32,
    /// The latest that have left it with holders.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub departures: Vec<Departure>,
    /// Counts the rounds that the client was sent away with, and came back from.
    pub round: u32,
    /// Requests that were answered with questions and have not come back yet.
    pub parked: u32,
    pub owner: Owner,
    pub phase: Phase,
    pub approved: bool,
    /// How often it may have reached the upstream.
    pub attempts: u32,
    /// The id of the upstream's own task for this call.
    pub remote: Option<String>,
    /// Names the instance of the upstream that the call is for, if that is not its first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instance: Option<Box<str>>,
    pub progress: Option<Progress>,
    pub questions: Vec<Question>,
    pub history: Vec<Note>,
    /// It has ended while no process ran it, and none has told of that since.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub untold: bool,
    pub created_at: Time,
    pub updated_at: Time,
    /// The host's request. Stored apart, like `reply`. Neither is loaded for lists, or if it is `only_stored`.
    #[serde(skip)]
    pub request: Request,
    #[serde(skip)]
    pub reply: Option<Response>,
    #[serde(skip)]
    pub only_stored: OnlyStored,
    #[serde(skip)]
    pub later_fields: Option<Arc<LaterFields>>,
}

/// The sizes of the parts that are too large to be kept in memory once the store has them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct OnlyStored {
    pub request: Option<u32>,
    pub reply: Option<u32>,
}

impl OnlyStored {
    pub fn of_sizes(request: usize, reply: usize) -> Self {
        let if_large = |size: usize| (size > SMALL).then(|| size.try_into().unwrap_or(u32::MAX));
        Self { request: if_large(request), reply: if_large(reply) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Owner {
    Process(ProcessId),
    Nobody { since: Time },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    AwaitingApproval,
    AwaitingSlot,
    /// Admitted, and not with the upstream.
    Ready,
    Sent,
    Ended {
        at: Time,
        ending: Ending,
    },
}

/// What an unfinished task is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wait {
    Approval,
    Slot,
    Input,
    Owner,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub key: String,
    pub request: Request,
    pub answer: Option<Response>,
}

/// A line of a task's history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub at: Time,
    pub event: String,
    pub by: Option<String>,
}

/// The events that are looked for in a history. These words are stored.
impl Note {
    pub const APPROVED: &str = "approved";
    pub const REJECTED: &str = "rejected";
    pub const CANCELLED: &str = "cancelled";
}

impl Task {
    pub fn new(
        caller: Caller,
        target: Arc<Target>,
        terms: Terms,
        client: Profile,
        request: Request,
        owner: ProcessId,
    ) -> Self {
        let now = Time::now();
        Self {
            id: TaskId::random(),
            version: 0,
            caller,
            groups: Groups::default(),
            target,
            terms,
            client,
            preview: String::new(),
            twin_key: None,
            listed: false,
            holders: 1,
            departures: Vec::new(),
            round: 0,
            parked: 0,
            owner: Owner::Process(owner),
            phase: Phase::Ready,
            approved: false,
            attempts: 0,
            remote: None,
            instance: None,
            progress: None,
            questions: Vec::new(),
            history: Vec::new(),
            untold: false,
            created_at: now,
            updated_at: now,
            request,
            reply: None,
            only_stored: OnlyStored::default(),
            later_fields: None,
        }
    }

    /// For a task that is stored: the same without its large parts.
    pub(super) fn slimmed(mut self: Arc<Self>) -> Arc<Self> {
        let reply_size = self.reply.as_ref().map_or(0, |reply| reply.text().len());
        let large = OnlyStored::of_sizes(self.request.text().len(), reply_size);
        if large.request.is_some() {
            let task = Arc::make_mut(&mut self);
            task.request = Request::default();
            task.only_stored.request = large.request;
        }
        if large.reply.is_some() {
            let task = Arc::make_mut(&mut self);
            task.reply = None;
            task.only_stored.reply = large.reply;
        }
        self
    }

    /// The next version of an ended task that is removed: no one can find it, and it has nothing of the call.
    /// It counts as having ended `at`, and so expires soon after that.
    pub fn stub(&self, at: Time) -> Self {
        let ending = match self.ending() {
            Some(Ending::Cancelled) => Ending::Cancelled,
            _ => Ending::Failed(Failure::new(Reason::Interrupted, "The task has ended, and was removed")),
        };
        let Self { caller, target, terms, .. } = self.clone();
        Self {
            id: self.id,
            version: self.version + 1,
            owner: self.owner,
            phase: Phase::Ended { at, ending },
            created_at: self.created_at,
            ..Self::new(caller, target, terms, Profile::default(), Request::default(), ProcessId::random())
        }
    }

    /// Whether or not its request is loaded.
    pub fn request_size(&self) -> usize {
        self.only_stored.request.map_or(self.request.text().len(), |size| size as usize)
    }

    /// Whether or not its reply is loaded. Zero if it has none.
    pub fn reply_size(&self) -> usize {
        let only_stored = self.only_stored.reply.unwrap_or(0) as usize;
        self.reply.as_ref().map_or(only_stored, |reply| reply.text().len())
    }

    pub fn principal(&self) -> Principal<'_> {
        Principal { caller: &self.caller, groups: &self.groups }
    }

    pub fn arguments(&self) -> &str {
        self.request.arguments()
    }

    pub fn ending(&self) -> Option<&Ending> {
        match &self.phase {
            Phase::Ended { ending, .. } => Some(ending),
            _ => None,
        }
    }

    pub fn has_ended(&self) -> bool {
        self.ending().is_some()
    }

    pub fn ended_at(&self) -> Option<Time> {
        match self.phase {
            Phase::Ended { at, .. } => Some(at),
            _ => None,
        }
    }

    /// A reply that is only stored must have been loaded.
    pub fn outcome(&self) -> Option<Outcome> {
        Some(match (self.ending()?, &self.reply) {
            (_, Some(reply)) => Outcome::Reply(reply.clone()),
            (Ending::Failed(failure), _) => Outcome::Failed(failure.clone()),
            (Ending::Cancelled, _) => Outcome::Cancelled,
            _ => Outcome::Failed(Failure::new(Reason::Interrupted, "The stored result is damaged")),
        })
    }

    pub fn expires_at(&self) -> Option<Time> {
        Some(self.ended_at()? + if self.listed { self.terms.ttl } else { UNLISTED_TTL })
    }

    /// The time from its creation to its end, or to now.
    pub fn elapsed(&self) -> Duration {
        self.ended_at().unwrap_or_else(Time::now).since(self.created_at)
    }

    pub fn process(&self) -> Option<ProcessId> {
        match self.owner {
            Owner::Process(process) => Some(process),
            Owner::Nobody { .. } => None,
        }
    }

    pub fn open_questions(&self) -> impl Iterator<Item = &Question> {
        self.questions.iter().filter(|question| question.answer.is_none())
    }

    pub fn is_asking(&self, key: &str) -> bool {
        self.open_questions().any(|question| question.key == key)
    }

    pub fn needs_input(&self) -> bool {
        self.open_questions().next().is_some()
    }

    pub fn waiting_for(&self) -> Option<Wait> {
        match self.phase {
            Phase::Ended { .. } => None,
            _ if self.process().is_none() => Some(Wait::Owner),
            Phase::AwaitingApproval => Some(Wait::Approval),
            Phase::AwaitingSlot => Some(Wait::Slot),
            _ => self.needs_input().then_some(Wait::Input),
        }
    }

    /// The last thing that a person has done to it.
    pub fn last_decision(&self) -> Option<&Note> {
        self.history.iter().rfind(|note| note.by.is_some())
    }

    /// The first open question that is for a person, rather than for a model or a host.
    pub fn persons_question(&self) -> Option<&Question> {
        self.open_questions().find(|question| question.is_for_a_person())
    }

    /// What a person types to act on it, from any folder. `verb` is one of `lro tasks`.
    pub fn command(&self, verb: &str) -> String {
        let of_format_1 = || self.terms.store.as_deref().map(|path| StoreOption::Path(path.into()));
        tasks_command(verb, &self.id.to_string(), self.terms.store_option.as_deref().cloned().or_else(of_format_1))
    }

    /// One line on where it stands: the cause once failed, else what it waits for or last said.
    pub fn status_message(&self) -> Option<String> {
        let said = self.progress.as_ref().and_then(|progress| progress.message.clone());
        match (self.ending(), self.waiting_for()) {
            (Some(ending), _) => ending.cause().map(String::from).or(said),
            (None, Some(Wait::Approval)) => {
                let reason = self.terms.reason.as_ref().map(|reason| format!(" ({reason})"));
                Some(format!(
                    "Waiting for a person's approval{}: {}",
                    reason.unwrap_or_default(),
                    self.command("approve")
                ))
            }
            (None, Some(Wait::Slot)) => Some("Waiting for a free slot".into()),
            (None, Some(Wait::Owner)) => Some("Waiting for an lro to take it over".into()),
            (None, _) => said,
        }
    }
}

impl Question {
    pub fn is_for_a_person(&self) -> bool {
        self.request.is_elicitation()
    }

    /// The start of what it asks.
    pub fn message(&self) -> String {
        shorten(&self.whole_message(), 1000)
    }

    pub fn whole_message(&self) -> Cow<'_, str> {
        self.request.params().shown("message").unwrap_or(self.request.method().into())
    }
}

impl Progress {
    pub const LONGEST_MESSAGE: usize = 1000;

    /// From the params of a progress notification.
    pub fn read(params: &Object) -> Self {
        let message = params.shown("message").map(|message| shorten(&message, Self::LONGEST_MESSAGE));
        Self { progress: params.decode("progress"), total: params.decode("total"), message }
    }
}
