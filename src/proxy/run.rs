//! A run: the tokio task that takes one admitted call to its outcome. It waits for approval and a
//! slot, sends the call, and tries again where that is safe or asked for.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::admission::{self, can_send_at_once};
use super::attempt::Attempt;
use super::call::ROUND_TTL;
use super::ending::{await_parked, end_task};
use super::refusal::{Refusal, audit};
use super::reporter::Reporter;
use super::route::{Route, RuleInputs};
use super::row::SentRow;
use super::screen::{check_action, screen};
use super::snapshot::Destination;
use super::state::Proxy;
use super::stored_parts::prepare_pages;
use super::tally::Tally;
use crate::config::Action;
use crate::protocol::Response;
use crate::task::{
    Digest, Ending, Failure, LiveTask, Note, OUTAGE_RETRY, Outcome, OwnerEvent, Phase, Reason, StoreError, TaskEvent,
    Ticket,
};
use crate::upstream::{
    CallClient, CallEvents, CallSpec, InUse, Instance, Party, SentCall, UpstreamError, UpstreamErrorKind, WantedNews,
};

/// The pause before a call is tried on an upstream's next connection.
const RECONNECT: Duration = Duration::from_millis(200);
/// How soon a run asks again for an instance that it can only wait for.
const INSTANCE_RETRY: Duration = Duration::from_secs(1);

/// Owned by its tokio task, which lasts until the outcome is stored or the call stops being this
/// process's to run. Requests see it only through its [`LiveTask`].
pub struct Run {
    proxy: Arc<Proxy>,
    live: Arc<LiveTask>,
    reporter: Arc<Reporter>,
    destination: Destination,
    _in_use: InUse,
    party: Party,
    wants_progress: bool,
    /// When its `timeout` ends. Set when the call is first sent.
    deadline: Option<Instant>,
    /// How often it was sent and is known not to have arrived.
    bounces: u32,
    /// Its places under `max_concurrent`, once it has them.
    slots: Option<Vec<Ticket>>,
    /// The first attempt, if a row has made it.
    sent: Option<Box<SentCall>>,
    tally: Option<Box<Tally>>,
    /// It was admitted by another process, whose rules may have been different.
    is_taken_over: bool,
}

impl Run {
    pub fn new(
        proxy: &Arc<Proxy>,
        live: Arc<LiveTask>,
        destination: Destination,
        party: Party,
        wants_progress: bool,
    ) -> Self {
        Self {
            proxy: proxy.clone(),
            reporter: Reporter::new(live.clone(), proxy.logs.clone()),
            live,
            _in_use: destination.upstream.begin_use(destination.key),
            destination,
            party,
            wants_progress,
            deadline: None,
            bounces: 0,
            slots: None,
            sent: None,
            tally: None,
            is_taken_over: false,
        }
    }

    /// If the call need wait for nothing, it is sent before this returns.
    pub fn start(mut self) {
        self.tally = Tally::start(&self.proxy, &self.destination.route, &self.live.task().caller).map(Box::new);
        self.spawn();
    }

    pub fn start_from_row(mut self, row: SentRow, sent_at: Instant) {
        row.call.attach(self.reporter.clone());
        self.sent = Some(Box::new(row.call));
        self.tally = row.tally.map(Box::new);
        self.deadline = self.timeout().map(|limit| sent_at + limit);
        self.spawn();
    }

    pub fn start_taken_over(mut self) {
        self.is_taken_over = true;
        self.start();
    }

    fn spawn(mut self) {
        let proxy = self.proxy.clone();
        proxy.runs.start(self.reporter.clone(), self.destination.clone(), async move {
            let live = self.live.clone();
            let outcome = tokio::select! {
                biased;
                _ = live.when(|task| !live.is_mine(task)) => None,
                never = expire_rounds(&live) => match never {},
                ended = self.carry() => Some(ended.map_or_else(Outcome::Failed, Outcome::Reply)),
            };
            self.slots = None;
            self.reporter.finish_log().await;
            if let Some(tally) = self.tally.take() {
                tally.ended(outcome.as_ref(), &live.task());
            }
            if let Some(outcome) = outcome {
                Box::pin(end_task(&self.proxy, &live, outcome)).await;
            }
            self.finish();
        });
    }

    /// The boxes here keep the future of a waiting call small, as there may be thousands.
    async fn carry(&mut self) -> Result<Response, Failure> {
        if self.is_taken_over {
            Box::pin(self.take_over()).await?;
        }
        loop {
            let sent = match self.sent.take() {
                Some(sent) => sent,
                None => Box::pin(self.send()).await?,
            };
            let replied = async {
                let profile = self.live.task().client.clone();
                sent.reply(CallClient { profile: &profile, wanted: self.wanted_news() }, &self.attempt()).await
            };
            match self.within(self.deadline, Box::pin(replied)).await? {
                Ok(reply) => return Ok(reply),
                Err(error) => Box::pin(self.prepare_retry(error)).await?,
            }
        }
    }

    fn attempt(&self) -> Attempt<'_> {
        Attempt { proxy: &self.proxy, route: &self.destination.route, reporter: &self.reporter }
    }

    fn wanted_news(&self) -> WantedNews {
        if self.live.task().listed {
            WantedNews::ForTask
        } else {
            self.destination.route.wanted_news(self.wants_progress)
        }
    }

    fn request_size(&self) -> usize {
        self.live.task().request_size()
    }

    /// Makes one attempt, after all that must come first.
    async fn send(&mut self) -> Result<Box<SentCall>, Failure> {
        let remote_task = self.live.task().remote.clone();
        let is_marked_sent = remote_task.is_none() && self.live.task().phase == Phase::Sent;
        if is_marked_sent && !can_send_at_once(&self.proxy, &self.destination, self.request_size()) {
            // Admission counted on a send at once, and something has changed since.
            self.report_or_halt(OwnerEvent::Unsent { attempt: 1 }).await;
        }
        let instance = self.await_clearance().await?;
        if let Some(task_id) = remote_task {
            self.start_timeout();
            return Ok(Box::new(instance.follow(self.party, task_id, self.reporter.clone())));
        }
        let request = self.attempt().addressed_request().await?;
        let task = self.live.task();
        if task.phase != Phase::Sent {
            self.report_or_halt(OwnerEvent::Send { attempt: task.attempts + 1 }).await;
        }
        self.start_timeout();
        // Others may have taken the room meanwhile.
        self.within(self.deadline, instance.room_for(request.text().len())).await?;
        let spec = CallSpec {
            request: &request,
            profile: &task.client,
            party: self.party,
            wanted: self.wanted_news(),
            prefers_task: self.live.task().listed,
        };
        Ok(Box::new(instance.send(&spec, self.reporter.clone())))
    }

    fn start_timeout(&mut self) {
        self.deadline = self.deadline.or_else(|| Some(Instant::now() + self.timeout()?));
    }

    /// Waits for approval, then for slots, then for the upstream.
    async fn await_clearance(&mut self) -> Result<Arc<Instance>, Failure> {
        loop {
            if self.live.task().phase == Phase::AwaitingApproval {
                self.await_approval().await?;
            }
            let route = &self.destination.route;
            if self.slots.is_none() && route.has_queue() {
                self.slots = Some(self.take_slots().await.map_err(|refusal| self.refuse(route, &refusal))?);
            }
            let instance = match self.destination.ready_instance(self.request_size()) {
                Some(instance) => instance,
                None => self.within(self.deadline, self.await_instance()).await??,
            };
            if self.live.task().remote.is_some() {
                return Ok(instance);
            }
            // A name that was guessed before its list came must not get round the rules of the tool that it resembles.
            if route.is_unlisted_tool() && instance.lists_a_near_miss(&route.target.own_name) {
                return Err(self.refuse(route, &Refusal::NearMiss(route.target.tool.clone())));
            }
            let current = self.current_route(&instance);
            check_action(&current).map_err(|refusal| self.refuse(&current, &refusal))?;
            if current.rules.action != Action::Approve || self.live.task().approved {
                return Ok(instance);
            }
            // Neither may be held for as long as a person takes.
            drop(instance);
            self.slots = None;
            self.ask_for_approval(&current).await?;
        }
    }

    async fn await_approval(&self) -> Result<(), Failure> {
        let decided = self.live.when(|task| task.phase != Phase::AwaitingApproval);
        let task = match self.timeout() {
            Some(limit) => {
                timeout(limit, decided).await.map_err(|_| Failure::timeout("The wait for approval", limit))?
            }
            None => decided.await,
        };
        if task.approved {
            self.audit_decision(Note::APPROVED, Some("action"));
        }
        Ok(())
    }

    /// The tool's queue first, then the upstream's: one order for all, so that none deadlock.
    async fn take_slots(&self) -> Result<Vec<Ticket>, Refusal> {
        let Route { target, rules, upstream_max_concurrent, .. } = &*self.destination.route;
        let of_tool: Vec<_> = [&*target.upstream, &*target.own_name].into_iter().chain(rules.role_of_queue()).collect();
        let queues = [
            rules.max_concurrent.map(|width| (Digest::of(&of_tool), width)),
            upstream_max_concurrent.map(|width| (Digest::of(&[&*target.upstream]), width)),
        ];
        let mut tickets = Vec::new();
        for (queue, width) in queues.into_iter().flatten() {
            let mut ticket = self.enqueue(queue, width).await?;
            if ticket.must_wait() {
                self.report_or_halt(OwnerEvent::AwaitSlot).await;
            }
            ticket.granted().await;
            tickets.push(ticket);
        }
        Ok(tickets)
    }

    /// A call that has a handle waits for a store that is down. No request is kept waiting by that.
    async fn enqueue(&self, queue: Digest, width: u32) -> Result<Ticket, StoreError> {
        loop {
            match self.proxy.tasks.limiter().enqueue(queue, width).await {
                Err(error) if error.is_retryable() && self.live.task().listed => sleep(OUTAGE_RETRY).await,
                ticket => return ticket,
            }
        }
    }

    async fn await_instance(&self) -> Result<Arc<Instance>, Failure> {
        let mut has_signed_in = false;
        let place_deadline = self.timeout().map(|limit| Instant::now() + limit);
        let instance = loop {
            match self.destination.upstream.await_instance(self.destination.key).await {
                Ok(instance) => break instance,
                // The upstream's own task may well be running, and is worth the whole timeout.
                Err(error) if self.live.task().remote.is_some() => {
                    if error.need.is_some() {
                        self.reporter.show_status(&format!("Waiting. {error}"));
                    }
                    sleep(INSTANCE_RETRY).await;
                }
                // An approval is not spent on a refusal that will pass.
                Err(error) if error.kind == UpstreamErrorKind::NoPlace && self.live.task().approved => {
                    self.reporter.show_status("Waiting for a place under `max_instances`");
                    self.within(place_deadline, sleep(INSTANCE_RETRY)).await?;
                }
                Err(error) if self.live.task().attempts > 0 => {
                    let message = format!("The call was interrupted, and may have run. {error}");
                    return Err(Failure::new(Reason::Interrupted, message));
                }
                Err(error) => {
                    let offered = if has_signed_in { Err(error) } else { self.attempt().offer_sign_in(error).await };
                    offered.map_err(|error| Failure::new(Reason::Unavailable, error.cause))?;
                    has_signed_in = true;
                }
            }
        };
        // An upstream that has stopped reading must not hold a call for ever.
        self.within(self.timeout().map(|limit| Instant::now() + limit), instance.room_for(self.request_size())).await?;
        Ok(instance)
    }

    /// The route as it is now. The call may have waited through a reload, or been admitted by a remembered list.
    fn current_route(&self, instance: &Instance) -> Arc<Route> {
        let admitted = &self.destination.route;
        self.proxy.upstreams.check_config(Instant::now());
        let config = self.proxy.config();
        if admitted.is_from(&config) && !admitted.depends_on_listing() {
            return admitted.clone();
        }
        let rule_inputs = RuleInputs {
            role: self.live.task().principal().role(&config).cloned(),
            is_marked_read_only: instance.marks_read_only(&admitted.target.own_name),
        };
        Arc::new(admitted.under(&config, rule_inputs))
    }

    /// For a call that was admitted before its tool came to need approval.
    async fn ask_for_approval(&self, current: &Route) -> Result<(), Failure> {
        let request = self.attempt().hosts_request().await?;
        screen(current, &request).await.map_err(|refusal| self.refuse(current, &refusal))?;
        admission::store(&self.proxy, &self.live, true).await.map_err(|refusal| self.refuse(current, &refusal))?;
        self.report_or_halt(OwnerEvent::AwaitApproval).await;
        Ok(())
    }

    /// A call that has yet to be sent must pass this process's rules too.
    async fn take_over(&self) -> Result<(), Failure> {
        self.reporter.resume_log().await;
        if self.live.task().remote.is_some() {
            return Ok(());
        }
        let route = &self.destination.route;
        let request = self.attempt().hosts_request().await?;
        screen(route, &request).await.map_err(|refusal| self.refuse(route, &refusal))
    }

    /// An attempt got no reply. Returns the call's failure, unless there may be another.
    async fn prepare_retry(&mut self, error: UpstreamError) -> Result<(), Failure> {
        let task = self.live.task();
        let upstream = &self.destination.upstream.name;
        if task.remote.is_some() && error.kind != UpstreamErrorKind::TaskForgotten {
            tracing::info!(task = %task.id, "`{upstream}` was lost, and its own task will be followed again: {error}");
        } else if let Some(most_bounces) = most_bounces(error.kind) {
            self.bounces += 1;
            if self.bounces > most_bounces {
                let message = format!("The upstream `{upstream}` is not available: {error}");
                return Err(Failure::new(Reason::Unavailable, message));
            }
            self.report_or_halt(OwnerEvent::Unsent { attempt: task.attempts }).await;
        } else if task.may_retry() {
            self.report_or_halt(OwnerEvent::Interrupt).await;
        } else {
            let message = format!(
                "The call was interrupted, and may have run in full or in part: check before you repeat it. \
                 The upstream `{upstream}` was lost: {error}"
            );
            return Err(Failure::new(Reason::Interrupted, message));
        }
        sleep(RECONNECT).await;
        Ok(())
    }

    /// Reports, and goes no further if the task turns out to be cancelled or someone else's. In that
    /// case the run's own watch on the task ends it.
    async fn report_or_halt(&self, event: OwnerEvent) {
        self.live.report(event).await;
        if !self.live.is_mine(&self.live.task()) {
            std::future::pending::<()>().await;
        }
    }

    fn timeout(&self) -> Option<Duration> {
        self.live.task().terms.timeout
    }

    async fn within<T>(&self, deadline: Option<Instant>, work: impl Future<Output = T>) -> Result<T, Failure> {
        let Some(deadline) = deadline else { return Ok(work.await) };
        timeout_at(deadline, work).await.map_err(|_| Failure::timeout("The call", self.timeout().unwrap_or_default()))
    }

    fn refuse(&self, route: &Route, refusal: &Refusal) -> Failure {
        let task = self.live.task();
        refusal.record(&self.proxy, route, &task.caller, task.listed.then_some(task.id));
        refusal.to_failure()
    }

    fn audit_decision(&self, decision: &str, key: Option<&str>) {
        let task = self.live.task();
        let by = task.history.iter().rfind(|note| note.event == decision).and_then(|note| note.by.as_deref());
        audit(decision, &self.destination.route, key, &task.caller, Some(task.id), by);
    }

    fn finish(self) {
        self.proxy.runs.remove(&self.reporter);
        let task = self.live.task();
        prepare_pages(&self.proxy, task.clone());
        if matches!(task.ending(), Some(Ending::Failed(Failure { reason: Reason::Rejected, .. }))) {
            self.audit_decision(Note::REJECTED, Some("action"));
        } else if task.history.last().is_some_and(|note| note.event == Note::CANCELLED) && task.process().is_some() {
            self.audit_decision(Note::CANCELLED, None);
        }
        if task.listed
            && let Some(ending) = task.ending()
            && let Some(metrics) = self.proxy.metrics()
        {
            metrics.task_ended(ending.status());
        }
        await_parked(&self.proxy, self.live);
    }
}

/// How often a call may bounce off an upstream in this way. `None` if it may have arrived.
fn most_bounces(kind: UpstreamErrorKind) -> Option<u32> {
    match kind {
        UpstreamErrorKind::NeverArrived => Some(5),
        // One new session is tried before the server or the token is blamed.
        UpstreamErrorKind::SessionLost | UpstreamErrorKind::Unauthorized => Some(1),
        UpstreamErrorKind::Unreachable => Some(0),
        _ => None,
    }
}

/// Gives up on parked requests that don't come back in time.
async fn expire_rounds(live: &LiveTask) -> Infallible {
    loop {
        let round = live.when(|task| task.parked > 0 && !task.has_ended()).await.round;
        let round_is_over = live.when(|task| task.parked == 0 || task.round != round);
        if Box::pin(timeout(ROUND_TTL, round_is_over)).await.is_err() {
            Box::pin(live.update_until_stored(TaskEvent::Abandon)).await;
        }
    }
}
