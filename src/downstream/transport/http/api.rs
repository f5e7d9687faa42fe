//! Serves the API for a caller with a token, within that caller's rights and allowances.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use axum::Extension;
use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{CACHE_CONTROL, X_CONTENT_TYPE_OPTIONS};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::Value;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::pass::Pass;
use super::response::LastMessage;
use super::server::{HttpServer, ServerEnd};
use super::{body, guard};
use crate::admin::api::{self, ApiContext, ApiFault, LARGEST_BODY, Requester};
use crate::admin::{AdminError, Census, FoundTask, Person, Rerun, StoreDesk, TaskCard, TypedArguments};
use crate::capacity::Hold;
use crate::downstream::reply_body::{self, Placement, ReplyBody};
use crate::proxy::{Allowance, Proxy};

const OFF: &str = "this server has no API, as it doesn't know its callers: it needs [server.tokens] or [server.oidc]";
/// So that a client which comes again at once doesn't spin.
const WAIT_IN_DRAIN: Duration = Duration::from_millis(500);

struct CallersRequest<'a> {
    server: &'a HttpServer,
    proxy: &'a Arc<Proxy>,
    pass: Pass,
}

pub async fn handle(Extension(end): Extension<Arc<ServerEnd>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let cors = guard::cors(&end.server, &head);
    if head.method == Method::OPTIONS && !cors.is_empty() {
        return (StatusCode::NO_CONTENT, cors).into_response();
    }
    let response = match serve(&end, &head, body).await {
        Ok(body) => LastMessage { status: StatusCode::OK, body }.into_response(),
        Err(fault) => fault.into_response(&end.server.proxy().config().secrets),
    };
    (cors, [(CACHE_CONTROL, "no-store"), (X_CONTENT_TYPE_OPTIONS, "nosniff")], response).into_response()
}

async fn serve(end: &ServerEnd, head: &Parts, body: Body) -> Result<ReplyBody, ApiFault> {
    let pass = guard::admit(end, head).await?;
    if !pass.caller.has_token() {
        return Err(ApiFault::NoRoute(OFF));
    }
    let request = CallersRequest { server: &end.server, proxy: end.server.proxy(), pass };
    let (text, room) = api::serve(&request, head, body).await?;
    let no_room = || ApiFault::Admin(AdminError::Unavailable("too many of your replies are unread".into()));
    match reply_body::place(&end.server.dispatcher.service, &request.pass.caller, text, room) {
        Placement::Placed(body) => Ok(body),
        Placement::Spool(spooling) => {
            spawn_blocking(|| spooling.write()).await.ok().and_then(Result::ok).ok_or_else(no_room)
        }
        Placement::NoRoom => Err(no_room()),
    }
}

#[async_trait]
impl ApiContext for CallersRequest<'_> {
    fn requester(&self) -> Requester {
        let config = self.proxy.config();
        let role = self.pass.principal().role(&config);
        Requester {
            caller: self.pass.caller.to_string(),
            groups: self.pass.token.groups.names().into(),
            role: role.map(|role| role.name.to_string()),
            approver: role.is_some_and(|role| role.is_approver),
        }
    }

    fn desk(&self) -> StoreDesk {
        StoreDesk::new(vec![self.proxy.tasks.clone()], Person::of(self.pass.principal(), &self.proxy.config()))
    }

    async fn read_body(&self, body: Body) -> Result<(Vec<u8>, Hold), ApiFault> {
        Ok(body::read_up_to(LARGEST_BODY, self.proxy, &self.pass.caller, body).await?)
    }

    async fn room_for(&self, size: usize) -> Hold {
        self.proxy.allowances.hold(Allowance::Results, &self.pass.caller, size).await
    }

    async fn end_of_waiting(&self) -> Result<(), AdminError> {
        let again = |why: &str| Err(AdminError::Unavailable(format!("the wait has ended, as {why}")));
        let draining = async {
            self.server.dispatcher.service.closing.cancelled().await;
            sleep(WAIT_IN_DRAIN).await;
        };
        tokio::select! {
            () = self.pass.revoked(self.proxy) => again("your token was revoked"),
            () = self.pass.token.expired() => again("your token has expired"),
            () = draining => Ok(()),
        }
    }

    async fn rerun(&self, earlier: FoundTask, changes: TypedArguments) -> Result<TaskCard, AdminError> {
        let size = earlier.live.task().request_size();
        let _room = self.proxy.allowances.hold(Allowance::RequestBytes, &self.pass.caller, size).await;
        let task = Rerun::of(&earlier).await?.start(self.proxy, self.pass.principal(), &changes).await?;
        Ok(self.desk().card(&task))
    }

    async fn finish_removal(&self, _: &StoreDesk) -> Result<(), AdminError> {
        self.server.scrubber.scrub_soon();
        Ok(())
    }

    async fn status(&self) -> Result<Value, AdminError> {
        let mut census = Census::take(std::slice::from_ref(&self.proxy.tasks)).await?;
        census.keep_to_servers(&self.proxy.config());
        Ok(census.to_json_with_configs().await)
    }
}
