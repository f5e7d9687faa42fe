//! The state machine: a task, an event and the time go in, and the changed task comes out.
//! Every change to a task, by any process, is one of these events.

use super::{Departure, Ending, Failure, Note, Outcome, Owner, Phase, ProcessId, Question, Reason, Task, Time};
use crate::config::OnInterrupt;
use crate::protocol::Response;

const MAX_ATTEMPTS: u32 = 3;
const MAX_HISTORY: usize = 32;
const MAX_DEPARTURES: usize = 32;

/// Something that happens to a task. Any process on the store may apply one.
#[derive(Clone, Debug)]
pub enum TaskEvent {
    /// Its caller gets a handle, and can find it from now on.
    List,
    /// One more request waits for it.
    Join,
    /// A request stops waiting, without a handle.
    Leave(Departure),
    /// A request was answered with the open questions, and will come back.
    Park,
    /// A parked request came back with its answers.
    Resume {
        round: u32,
    },
    /// The parked requests never came back.
    Abandon,
    Answer(Vec<(String, Response)>),
    /// The same from a person, and not through a client.
    AnswerBy {
        by: String,
        key: String,
        answer: Response,
    },
    Cancel {
        by: String,
    },
    Approve {
        by: String,
    },
    Reject {
        by: String,
        reason: Option<String>,
    },
    /// This process was found dead.
    OwnerLost(ProcessId),
    /// Time passed while it had no owner.
    Neglect,
    Claim(ProcessId),
    /// A process takes it on itself to tell of an end that was `untold`.
    Tell,
    /// Counts only while this process is the owner, which fences out one that was replaced.
    Owner(ProcessId, OwnerEvent),
}

/// What the process that runs a call has to say.
#[derive(Clone, Debug)]
pub enum OwnerEvent {
    AwaitApproval,
    AwaitSlot,
    /// Reported before the call is sent, so that a crash never hides an attempt.
    Send {
        attempt: u32,
    },
    /// That attempt is known not to have arrived.
    Unsent {
        attempt: u32,
    },
    /// The upstream made a task of its own.
    Accept(String),
    /// That attempt is lost, with the upstream's task if it had one.
    Interrupt,
    /// The progress held in memory is worth storing.
    Progress,
    Ask(Vec<Question>),
    /// The question has its answer, or needs none any more.
    Withdraw(String),
    /// The owner is stopping, and gives the task up if it can go on elsewhere.
    Release,
    End(Outcome),
}

impl Task {
    /// Whether the event changed anything.
    pub fn apply(&mut self, event: &TaskEvent, now: Time) -> bool {
        let changed = match event {
            // These are about who learns of the outcome, so they count after the end too.
            TaskEvent::List => !std::mem::replace(&mut self.listed, true),
            TaskEvent::Resume { round } => self.resume(*round),
            TaskEvent::Tell => std::mem::take(&mut self.untold),
            _ if self.has_ended() => false,
            _ => self.step(event, now),
        };
        if changed && self.ended_at().is_none_or(|at| at == now) {
            self.updated_at = now;
        }
        changed
    }

    /// Whether sending it again is allowed.
    pub fn may_retry(&self) -> bool {
        self.terms.on_interrupt == OnInterrupt::Retry && self.attempts < MAX_ATTEMPTS
    }

    /// Whether another process could carry it on without running anything twice unasked.
    pub fn can_go_on(&self) -> bool {
        self.listed && (self.phase != Phase::Sent || self.remote.is_some() || self.may_retry())
    }

    fn step(&mut self, event: &TaskEvent, now: Time) -> bool {
        match event {
            TaskEvent::Join => self.holders = self.holders.saturating_add(1),
            TaskEvent::Leave(departure) if !self.departures.contains(departure) => self.leave(*departure, now),
            TaskEvent::Park => self.parked = self.parked.saturating_add(1),
            TaskEvent::Abandon if self.parked > 0 => {
                let parked = std::mem::take(&mut self.parked);
                self.let_go(parked, now);
            }
            TaskEvent::Answer(answers) => return self.answer(answers),
            TaskEvent::AnswerBy { by, key, answer } => {
                let is_taken = self.answer(&[(key.clone(), answer.clone())]);
                if is_taken && self.history.len() < MAX_HISTORY {
                    self.note("answered", Some(by), now);
                }
                return is_taken;
            }
            TaskEvent::Cancel { by } => self.end(&Outcome::Cancelled, Some(by), now),
            TaskEvent::Approve { by } if self.phase == Phase::AwaitingApproval => {
                self.approved = true;
                self.phase = Phase::Ready;
                self.note(Note::APPROVED, Some(by), now);
            }
            TaskEvent::Reject { by, reason } if self.phase == Phase::AwaitingApproval => {
                let reason = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
                let failure = Failure::new(Reason::Rejected, format!("{by} rejected the call{reason}"));
                self.end(&Outcome::Failed(failure), Some(by), now);
            }
            TaskEvent::OwnerLost(process) if self.process() == Some(*process) => self.lose_owner(now),
            TaskEvent::Neglect => return self.neglect(now),
            TaskEvent::Claim(process) if self.process().is_none() => {
                self.owner = Owner::Process(*process);
                self.note("taken over", None, now);
            }
            TaskEvent::Owner(process, report) if self.process() == Some(*process) => {
                return self.apply_from_owner(report, now);
            }
            _ => return false,
        }
        true
    }

    fn apply_from_owner(&mut self, report: &OwnerEvent, now: Time) -> bool {
        let is_asked = |key: &str| self.questions.iter().any(|question| question.key == key);
        match report {
            OwnerEvent::AwaitApproval if !self.approved && self.phase != Phase::AwaitingApproval => {
                self.phase = Phase::AwaitingApproval;
            }
            OwnerEvent::AwaitSlot if self.phase == Phase::Ready => self.phase = Phase::AwaitingSlot,
            OwnerEvent::Send { attempt } if *attempt > self.attempts => {
                self.attempts = *attempt;
                self.phase = Phase::Sent;
                if *attempt > 1 {
                    self.note("sent again", None, now);
                }
            }
            OwnerEvent::Unsent { attempt } if *attempt == self.attempts => {
                self.attempts = attempt.saturating_sub(1);
                self.phase = Phase::Ready;
            }
            OwnerEvent::Accept(remote) => self.remote = Some(remote.clone()),
            OwnerEvent::Interrupt if self.phase == Phase::Sent && self.may_retry() => self.interrupt(now),
            OwnerEvent::Progress => {}
            OwnerEvent::Ask(questions) if !questions.iter().any(|question| is_asked(&question.key)) => {
                self.questions.extend_from_slice(questions);
            }
            OwnerEvent::Withdraw(key) if is_asked(key) => self.questions.retain(|other| other.key != *key),
            OwnerEvent::Release if self.can_go_on() => self.lose_owner(now),
            OwnerEvent::End(outcome) => self.end(outcome, None, now),
            _ => return false,
        }
        true
    }

    /// An earlier round is refused, so that a `requestState` can be used only once.
    fn resume(&mut self, round: u32) -> bool {
        let resumed = self.parked > 0 && round == self.round;
        if resumed {
            self.parked -= 1;
            if self.parked == 0 {
                self.round += 1;
            }
        }
        resumed
    }

    fn leave(&mut self, departure: Departure, now: Time) {
        self.let_go(1, now);
        if self.departures.len() >= MAX_DEPARTURES {
            self.departures.remove(0);
        }
        if !self.has_ended() {
            self.departures.push(departure);
        }
    }

    fn let_go(&mut self, holders: u32, now: Time) {
        self.holders = self.holders.saturating_sub(holders);
        if self.holders == 0 {
            self.end(&Outcome::Cancelled, None, now);
        }
    }

    fn answer(&mut self, answers: &[(String, Response)]) -> bool {
        let mut answered = false;
        for question in self.questions.iter_mut().filter(|question| question.answer.is_none()) {
            question.answer = answers.iter().find(|(key, _)| *key == question.key).map(|(_, answer)| answer.clone());
            answered |= question.answer.is_some();
        }
        answered
    }

    fn interrupt(&mut self, now: Time) {
        self.phase = Phase::Ready;
        self.remote = None;
        self.questions.clear();
        self.note("interrupted", None, now);
    }

    fn lose_owner(&mut self, now: Time) {
        if !self.can_go_on() {
            let message = "The lro process that ran this call stopped. The call may have run, \
                           in full or in part: check before you repeat it";
            self.untold = self.listed;
            return self.end(&Outcome::Failed(Failure::new(Reason::Interrupted, message)), None, now);
        }
        if self.phase == Phase::Sent && self.remote.is_none() {
            self.interrupt(now);
        }
        self.owner = Owner::Nobody { since: now };
        self.questions.clear();
    }

    fn neglect(&mut self, now: Time) -> bool {
        match (self.owner, self.terms.timeout) {
            (Owner::Nobody { since }, Some(limit)) if now.since(since) >= limit => {
                let failure = Failure::timeout("The wait for an lro to take this task over", limit);
                self.end(&Outcome::Failed(failure), None, now);
                true
            }
            _ => false,
        }
    }

    fn end(&mut self, outcome: &Outcome, by: Option<&String>, now: Time) {
        let ending = Ending::of(outcome);
        if by.is_some() {
            self.note(if ending == Ending::Cancelled { Note::CANCELLED } else { Note::REJECTED }, by, now);
        }
        if let Outcome::Reply(reply) = outcome {
            self.reply = Some(reply.clone());
        }
        self.questions.clear();
        self.untold |= self.process().is_none();
        self.phase = Phase::Ended { at: now, ending };
    }

    fn note(&mut self, event: &str, by: Option<&String>, at: Time) {
        if by.is_some() || self.history.len() < MAX_HISTORY {
            self.history.push(Note { at, event: event.into(), by: by.cloned() });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::prelude::*;

    use super::*;
    use crate::protocol::Request;
    use crate::protocol::json::tests::seeded;
    use crate::task::fixtures;

    /// What can happen to a task with two processes about, by number.
    fn event(kind: u8, process: ProcessId, task: &Task) -> TaskEvent {
        let as_owner = |report| TaskEvent::Owner(process, report);
        let by = String::from("someone");
        let reply = Response::result(r#"{"content":[]}"#);
        let timeout = Failure::timeout("The call", Duration::from_secs(1));
        match kind {
            0 => TaskEvent::List,
            1 => TaskEvent::Join,
            2 => TaskEvent::Leave(Departure::random()),
            3 => TaskEvent::Park,
            4 => TaskEvent::Resume { round: task.round },
            5 => TaskEvent::Answer(vec![("q".into(), reply)]),
            6 => TaskEvent::Cancel { by },
            7 => TaskEvent::Approve { by },
            8 => TaskEvent::Reject { by, reason: None },
            9 => TaskEvent::OwnerLost(process),
            10 => TaskEvent::Neglect,
            11 => TaskEvent::Claim(process),
            12 => as_owner(OwnerEvent::Accept("remote".into())),
            13 => as_owner(OwnerEvent::Interrupt),
            14 => as_owner(OwnerEvent::Ask(vec![Question {
                key: "q".into(),
                request: Request::new("roots/list", ""),
                answer: None,
            }])),
            15 => as_owner(OwnerEvent::Release),
            16 => as_owner(OwnerEvent::End(Outcome::Reply(reply))),
            17 => as_owner(OwnerEvent::End(Outcome::Failed(timeout))),
            // A runner sends whatever is not with the upstream already.
            _ if matches!(task.phase, Phase::Ready) => as_owner(OwnerEvent::Send { attempt: task.attempts + 1 }),
            _ => as_owner(OwnerEvent::Progress),
        }
    }

    proptest! {
        #![proptest_config(seeded(4096))]

        #[test]
        fn a_task_ends_once_and_never_runs_twice_unasked(
            steps in prop::collection::vec((0..26u8, any::<bool>()), 0..40),
            retry: bool,
            listed: bool,
        ) {
            let processes = [ProcessId::random(), ProcessId::random()];
            let mut task = Task { listed, ..fixtures::task(processes[0]) };
            task.terms.on_interrupt = if retry { OnInterrupt::Retry } else { OnInterrupt::Fail };
            for (index, (kind, second)) in steps.into_iter().enumerate() {
                let process = processes[usize::from(second)];
                let before = task.clone();
                let event = event(kind, process, &task);
                let changed = task.apply(&event, before.created_at + Duration::from_secs(1 + 600 * index as u64));
                prop_assert!(changed || task == before, "{event:?} changed it silently");
                if before.has_ended() {
                    prop_assert_eq!(&task.phase, &before.phase);
                    prop_assert_eq!(task.outcome(), before.outcome());
                } else if matches!(event, TaskEvent::Cancel { .. }) {
                    prop_assert_eq!(task.outcome(), Some(Outcome::Cancelled));
                }
                if matches!(event, TaskEvent::Owner(..)) && before.process() != Some(process) {
                    prop_assert!(!changed, "a stranger's {event:?} counted");
                }
                let most_attempts = if retry { 3 } else { 1 };
                prop_assert!(task.attempts <= most_attempts);
                prop_assert!(task.has_ended() || task.holders > 0);
                prop_assert_eq!(task.expires_at().is_some(), task.has_ended());
            }
        }
    }

    #[test]
    fn a_request_leaves_only_once_however_often_that_is_written() {
        let mut task = fixtures::task(ProcessId::random());
        let leave = TaskEvent::Leave(Departure::random());
        let mut apply = |event| task.apply(event, Time::now());
        assert!(apply(&TaskEvent::Join) && apply(&leave) && !apply(&leave));
        assert_eq!((task.holders, task.has_ended()), (1, false));
    }

    #[test]
    fn one_state_buys_one_round() {
        let mut task = fixtures::task(ProcessId::random());
        let mut apply = |event| task.apply(&event, Time::now());
        assert!(apply(TaskEvent::Park) && apply(TaskEvent::Resume { round: 0 }) && apply(TaskEvent::Park));
        assert!(!apply(TaskEvent::Resume { round: 0 }));
        assert!(apply(TaskEvent::Resume { round: 1 }));
    }

    #[test]
    fn a_task_without_an_owner_fails_after_its_timeout() {
        let process = ProcessId::random();
        let mut task = Task { listed: true, ..fixtures::task(process) };
        assert!(task.apply(&TaskEvent::OwnerLost(process), Time(0)));
        assert!(!task.apply(&TaskEvent::Neglect, Time(3_599_999)));
        assert!(task.apply(&TaskEvent::Neglect, Time(3_600_000)));
        assert!(task.ending().and_then(Ending::cause).unwrap().contains("`timeout`"));
    }
}
