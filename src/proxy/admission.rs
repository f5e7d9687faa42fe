//! The way in for a call that is not a row: allowed? already running? within its rate? storable?

use std::sync::Arc;

use super::call::{Call, Promotion};
use super::refusal::Refusal;
use super::route::Route;
use super::screen::screen;
use super::snapshot::Destination;
use super::state::Proxy;
use super::tally::Tally;
use super::tool_metrics::CallOutcome;
use crate::config::{Action, StoreConfig};
use crate::task::{
    Caller, Digest, Inserted, LiveTask, Outcome, OwnerEvent, Phase, RateKey, StoreError, StoreOption, Task, TaskEvent,
    Terms, call_key,
};

pub enum Admitted {
    /// It needs a run.
    New(Arc<LiveTask>),
    /// An equal call is running, and this one waits for that.
    Joined(Arc<LiveTask>),
}

pub async fn admit(proxy: &Proxy, destination: &Destination, call: &Call) -> Result<Admitted, Refusal> {
    let admitted = check_and_record(proxy, destination, call).await;
    let route = &destination.route;
    match &admitted {
        Ok(Admitted::New(_)) => {}
        Ok(Admitted::Joined(live)) => Tally::count(proxy, route, &call.caller, CallOutcome::Joined, Some(&live.task())),
        Err(refusal) => {
            record_refusal(proxy, route, call, refusal);
            // The schema may be a remembered one, which only a start corrects.
            if matches!(refusal, Refusal::Arguments { key: "check_args", .. }) {
                destination.upstream.wake(destination.key);
            }
        }
    }
    admitted
}

/// For a call that takes the place of an equal one. Like a twin, it counts against no rate limit.
pub async fn admit_again(proxy: &Proxy, route: &Arc<Route>, call: &Call) -> Result<(), Refusal> {
    screen(route, &call.request).await.inspect_err(|refusal| record_refusal(proxy, route, call, refusal))
}

fn record_refusal(proxy: &Proxy, route: &Arc<Route>, call: &Call, refusal: &Refusal) {
    refusal.record(proxy, route, &call.caller, None);
    Tally::count(proxy, route, &call.caller, CallOutcome::Refused, None);
}

/// Whether others must be able to find the call from its start.
pub fn must_be_findable(route: &Route, call: &Call) -> bool {
    call.promotion == Promotion::Now || route.rules.action == Action::Approve || route.rules.dedupe
}

async fn check_and_record(proxy: &Proxy, destination: &Destination, call: &Call) -> Result<Admitted, Refusal> {
    let route = &destination.route;
    if proxy.is_closing() {
        return Err(Refusal::Closing);
    }
    screen(route, &call.request).await?;
    if must_be_findable(route, call) {
        return Box::pin(join_or_record(proxy, destination, call)).await;
    }
    charge(proxy, route, &call.caller).await?;
    Ok(Admitted::New(proxy.tasks.begin(new_task(proxy, destination, call))))
}

async fn join_or_record(proxy: &Proxy, destination: &Destination, call: &Call) -> Result<Admitted, Refusal> {
    let route = &destination.route;
    let twin_key = twin_key(route, call).await;
    loop {
        if let Some(key) = twin_key
            && let Some(twin) = join_twin(proxy, key).await?
        {
            return Ok(Admitted::Joined(twin));
        }
        let charged = charge(proxy, route, &call.caller).await?;
        let mut task = Task { twin_key, ..new_task(proxy, destination, call) };
        // Its send must be stored before it happens, and this way that takes no second write.
        if can_send_at_once(proxy, destination, call.request.text().len()) {
            task = marked_sent(task);
        }
        let live = proxy.tasks.begin(task);
        let recorded = make_findable(proxy, &live, call.promotion).await;
        if matches!(recorded, Ok(Inserted::Yes)) {
            return Ok(Admitted::New(live));
        }
        if let Some(key) = charged {
            proxy.tasks.limiter().refund(&key).await;
        }
        // Unless it was refused, an equal call got in first, and is there to join.
        recorded?;
    }
}

async fn join_twin(proxy: &Proxy, key: Digest) -> Result<Option<Arc<LiveTask>>, StoreError> {
    let Some(twin) = proxy.tasks.twin(key).await? else { return Ok(None) };
    Ok(twin.update(TaskEvent::Join).await?.then_some(twin))
}

/// Counts the call against its rate limit, if it has one. Returns the key that it was counted under.
async fn charge(proxy: &Proxy, route: &Route, caller: &Caller) -> Result<Option<RateKey>, Refusal> {
    let Some(limit) = route.rules.rate_limit else { return Ok(None) };
    let key = route.rate_key(caller);
    match proxy.tasks.limiter().charge(&key, limit).await? {
        Some(wait) => Err(Refusal::Rate { max: limit.max, window: limit.window.into(), seconds: wait.as_secs() + 1 }),
        None => Ok(Some(key)),
    }
}

/// Whether a call of this size would have to wait for nothing, and its rules are still those in force.
pub fn can_send_at_once(proxy: &Proxy, destination: &Destination, size: usize) -> bool {
    let route = &destination.route;
    let must_wait = route.has_queue() || route.rules.action == Action::Approve;
    !must_wait && route.is_from(&proxy.upstreams.config().load()) && destination.ready_instance(size).is_some()
}

pub fn new_task(proxy: &Proxy, destination: &Destination, call: &Call) -> Task {
    let route = &destination.route;
    let needs_approval = route.rules.action == Action::Approve;
    let is_local = matches!(call.caller, Caller::Local(_));
    let store = match &proxy.config().store {
        StoreConfig::Sqlite(path) if is_local && needs_approval => Some(path.to_string_lossy().into()),
        _ => None,
    };
    let mut terms = Terms { store, ..Terms::from(&route.rules) };
    if is_local {
        terms.store_option = proxy.store_option.clone();
        terms.origin = Some(proxy.origin.clone());
    } else if call.caller.has_token() {
        terms.store_option = proxy.server_option().map(|server| Arc::new(StoreOption::Server(server)));
    }
    let task = Task::new(
        call.caller.clone(),
        route.target.clone(),
        terms,
        call.profile.clone(),
        call.request.clone(),
        proxy.tasks.process(),
    );
    let phase = if needs_approval { Phase::AwaitingApproval } else { Phase::Ready };
    Task {
        phase,
        groups: call.groups.clone(),
        instance: destination.key.label().map(Box::from),
        created_at: task.created_at - call.arrived.elapsed(),
        ..task
    }
}

/// A new task whose first attempt is on record.
pub fn marked_sent(task: Task) -> Task {
    Task { phase: Phase::Sent, attempts: 1, ..task }
}

/// Stores the task if it is listed from the start, or replicas must find it. Else twins in this
/// process can find it in memory.
async fn make_findable(proxy: &Proxy, live: &Arc<LiveTask>, promotion: Promotion) -> Result<Inserted, Refusal> {
    let task = live.task();
    let is_cluster = proxy.tasks.store().cluster.is_some();
    if let Some(key) = task.twin_key
        && !is_cluster
        && !proxy.tasks.offer_as_twin(live, key)
    {
        return Ok(Inserted::Twin);
    }
    let listed = promotion == Promotion::Now || task.phase == Phase::AwaitingApproval;
    let is_shared = is_cluster && task.twin_key.is_some();
    if !listed && !is_shared {
        return Ok(Inserted::Yes);
    }
    let stored = store(proxy, live, listed).await;
    if let Err(refusal) = &stored {
        // Another call may have joined it meanwhile.
        live.report(OwnerEvent::End(Outcome::Failed(refusal.to_failure()))).await;
    }
    stored
}

/// Stores a call's task, and if `listed`, lists it for its caller. A full store is a refusal.
pub async fn store(proxy: &Proxy, live: &Arc<LiveTask>, listed: bool) -> Result<Inserted, Refusal> {
    let max_tasks = proxy.config().limits.max_tasks;
    match live.store(listed, max_tasks).await? {
        Inserted::Full => Err(Refusal::TooManyTasks(max_tasks)),
        inserted => Ok(inserted),
    }
}

/// The same for calls that `dedupe` may join.
async fn twin_key(route: &Route, call: &Call) -> Option<Digest> {
    if !route.rules.dedupe || !call.caller.is_known() {
        return None;
    }
    Some(call_key(&call.caller, &route.target, &call.request).await)
}
