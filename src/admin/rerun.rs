//! Makes an ended task's call once more. It is a new call in every way: it is the requester's, and passes today's rules.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::arguments::TypedArguments;
use super::error::{AdminError, Result};
use super::stores::FoundTask;
use crate::config::{COMMAND_LINE_UPSTREAM, Config};
use crate::protocol::json::Object;
use crate::protocol::{Capabilities, Notification, NotificationSink, Profile, Request};
use crate::proxy::{
    Call, Promotion, Proxy, Refusal, UpstreamView, Waited, fingerprint, party_of, route_typed_call, start_call,
};
use crate::task::{Caller, LocalOrigin, Owner, Presence, Principal, Serving, Target, Task, TaskId, Tasks};

/// The earlier task, with its request.
pub struct Rerun(Arc<Task>);

/// Whoever asks for a rerun follows its task, and not its notifications.
struct Unheard;

impl NotificationSink for Unheard {
    fn notify(&self, _: &Notification) {}
}

impl Rerun {
    /// Those of a call whose questions a person can answer.
    pub const CAPABILITIES: &str = r#"{"elicitation":{"form":{},"url":{}}}"#;

    pub async fn of(found: &FoundTask) -> Result<Self> {
        let task = found.live.task();
        if !task.has_ended() {
            return Err(AdminError::wrong_state("it would run twice at once, so cancel it or wait for its end", &task));
        }
        let task = found.tasks.with_request(task).await?;
        if !task.request.is_tool_call() {
            return Err(AdminError::WrongState(format!("the store has lost the arguments of the task {}", task.id)));
        }
        Ok(Self(task))
    }

    /// On a shared server, for the earlier task's own caller. Returns the new task.
    pub async fn start(
        &self,
        proxy: &Arc<Proxy>,
        requester: Principal<'_>,
        changes: &TypedArguments,
    ) -> Result<Arc<Task>> {
        let tool = self.tool_in(&proxy.config())?;
        let upstreams = UpstreamView::of_task(&proxy.upstreams, &self.0, requester);
        let destination = route_typed_call(upstreams, &tool).await;
        let destination = destination.map_err(|error| AdminError::WrongState(error.message))?;
        self.check_route(&destination.route.target)?;
        let arguments = self.arguments(&changes.for_tool(destination.route.definition.as_deref()));
        let call = Call {
            caller: requester.caller.clone(),
            groups: requester.groups.clone(),
            party: party_of(requester.caller),
            profile: Self::profile(),
            request: Request::tool_call(&tool, &arguments),
            arrived: Instant::now(),
            wants_progress: false,
            promotion: Promotion::Now,
            sink: Arc::new(Unheard),
        };
        let mut waiter = start_call(proxy, destination, call).await.map_err(refused)?;
        match waiter.wait().await {
            Waited::Refused(refusal) => Err(refused(refusal)),
            _ => Ok(waiter.live.task()),
        }
    }

    /// A server of the command line is known only to the `lro` that its host has started. If one runs, the call is left
    /// for that to take over, under its rules. Returns the new task then.
    pub async fn leave_to_host(&self, tasks: &Tasks, changes: &TypedArguments) -> Result<Option<TaskId>> {
        let Task { caller, target, terms, .. } = &*self.0;
        let serves_it = |process: &Presence| {
            process.serving == Serving::Stdio
                && process.fingerprints.contains(&target.fingerprint)
                && process.hosts.iter().any(|host| host.caller == caller.to_string())
        };
        let liveness = &tasks.store().liveness;
        if *target.upstream != *COMMAND_LINE_UPSTREAM {
            return Ok(None);
        }
        let hosts: Vec<_> = liveness.processes().await?.into_iter().filter(serves_it).collect();
        let Some(first) = hosts.first() else { return Ok(None) };
        if hosts.iter().all(|host| host.outage_of(&target.upstream).is_some()) {
            let cause = first.outage_of(&target.upstream).unwrap_or_default();
            return Err(AdminError::Unavailable(format!("this task's server is not available to its host: {cause}")));
        }
        let arguments = self.arguments(&changes.for_schema(&self.schema_of_earlier_texts()));
        let request = Request::tool_call(&target.tool, &arguments);
        let task = Task::new(caller.clone(), target.clone(), terms.clone(), Self::profile(), request, tasks.process());
        let live = tasks.begin(Task { owner: Owner::Nobody { since: task.created_at }, ..task });
        live.store(true, u32::MAX).await?;
        // That has the others look for such tasks.
        liveness.leave().await;
        Ok(Some(live.id))
    }

    /// In place of the tool's own, so that a text stays one.
    fn schema_of_earlier_texts(&self) -> Value {
        let arguments = Object::of(self.0.arguments());
        let texts = arguments.iter().filter(|(_, value)| value.starts_with('"'));
        json!({ "properties": texts.map(|(key, _)| (key, json!({ "type": "string" }))).collect::<Value>() })
    }

    fn profile() -> Profile {
        Profile { capabilities: Capabilities::new(Self::CAPABILITIES), ..Profile::default() }
    }

    /// How its `lro` was started, if that was by the same local user.
    pub fn origin_for(&self, requester: &Caller) -> Option<&LocalOrigin> {
        self.0.terms.origin.as_deref().filter(|_| self.0.caller.is_same_local_user(requester))
    }

    /// Today's name of the tool, if the config has the same upstream.
    pub fn tool_in(&self, config: &Config) -> Result<String> {
        let target = &self.0.target;
        let Some(upstream) = config.upstreams.iter().find(|upstream| upstream.name == target.upstream) else {
            return Err(self.no_upstream());
        };
        if let Err(cause) = &upstream.launch {
            return Err(AdminError::BadInput(format!("the upstream `{}` can't start here: {cause}", upstream.name)));
        }
        if fingerprint(upstream) != target.fingerprint {
            return Err(self.elsewhere("has another command, arguments, folder or URL now"));
        }
        Ok(format!("{}{}", upstream.prefix, target.own_name))
    }

    fn no_upstream(&self) -> AdminError {
        let Task { target, id, .. } = &*self.0;
        if *target.upstream != *COMMAND_LINE_UPSTREAM {
            return self.elsewhere("is not in this config; name its own with -c");
        }
        AdminError::BadInput(format!(
            "open the host that uses this task's server, in the folder where the task ran, and try again: lro stores \
             no command line, as that may hold secrets. Or give the server as in the host's file, with \
             `lro tasks rerun {:.8} -- COMMAND` or `--upstream-url`",
            id.to_string()
        ))
    }

    /// For where the name of [`Self::tool_in`] has turned out to lead.
    pub fn check_route(&self, routed: &Target) -> Result<()> {
        let target = &self.0.target;
        if routed.fingerprint == target.fingerprint && routed.own_name == target.own_name {
            return Ok(());
        }
        Err(self.elsewhere(&format!("has lost the name `{}` to `{}`", routed.tool, routed.upstream)))
    }

    /// The earlier arguments, with those of the object `changes` in their places.
    pub fn arguments(&self, changes: &str) -> String {
        let changes = Object::of(changes);
        if changes.is_empty() {
            return self.0.arguments().into();
        }
        let edits: Vec<_> = changes.iter().map(|(key, value)| (key, Some(value))).collect();
        Object::of(self.0.arguments()).edit(&edits)
    }

    fn elsewhere(&self, how: &str) -> AdminError {
        let upstream = &self.0.target.upstream;
        AdminError::BadInput(format!(
            "a task is rerun only on the same upstream, and `{upstream}` {how}. `lro call` makes a new call"
        ))
    }
}

fn refused(refusal: Refusal) -> AdminError {
    match refusal {
        Refusal::NoStore(error) => error.into(),
        Refusal::Closing => AdminError::Unavailable(refusal.to_string()),
        Refusal::Arguments { .. } => AdminError::BadInput(refusal.to_string()),
        _ => AdminError::Forbidden(refusal.to_string()),
    }
}
