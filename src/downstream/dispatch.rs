//! Which part answers which method, in each revision.

use std::sync::Arc;

use futures_util::FutureExt;
use tokio::time::Instant;

use super::session::Session;
use super::turn::{Turn, missing_fields};
use super::{calls, core_tasks, extension_tasks, handshake, listen, listing};
use crate::protocol::{Era, ListKind, Outbox, Request, Response, RpcError};

pub type Reply = Result<Response, RpcError>;

pub async fn answer(session: &Arc<Session>, request: &Request, out: Outbox, arrived: Instant) -> Response {
    let turn = match Turn::new(session, request, out, arrived) {
        Ok(turn) => turn,
        Err(error) => return error.into(),
    };
    if turn.era() == Era::New {
        handshake::meet_new_era_client(&turn).await;
    }
    let reply = match request.method() {
        "tools/call" => calls::call_tool(&turn).await,
        // Boxed, so that a tool call's future is no larger for them.
        _ => answer_other(&turn).boxed().await,
    };
    reply.unwrap_or_else(Response::from)
}

async fn answer_other(turn: &Turn<'_>) -> Reply {
    let (method, has_core_tasks) = (turn.request.method(), turn.revision.has_core_tasks());
    if let Some(kind) = ListKind::ALL.into_iter().find(|kind| kind.method() == method) {
        return listing::list(turn, kind).await;
    }
    match (turn.era(), method) {
        (Era::Old, "initialize") => handshake::initialize(turn).await,
        (Era::Old, "ping") => Ok(Response::result("{}")),
        (Era::Old, "logging/setLevel") => handshake::set_level(turn).await,
        (Era::Old, "resources/subscribe") => listen::subscribe(turn).await,
        (Era::Old, "resources/unsubscribe") => listen::unsubscribe(turn),
        (Era::Old, "tasks/get") if has_core_tasks => core_tasks::get(turn).await,
        (Era::Old, "tasks/result") if has_core_tasks => core_tasks::result(turn).await,
        (Era::Old, "tasks/list") if has_core_tasks => core_tasks::list(turn).await,
        (Era::Old, "tasks/cancel") if has_core_tasks => core_tasks::cancel(turn).await,
        (Era::Old, "server/discover" | "subscriptions/listen") => Err(missing_fields()),

        (Era::New, "server/discover") => Ok(handshake::discover(turn).await),
        (Era::New, "subscriptions/listen") => listen::listen(turn).await,
        (Era::New, "tasks/get") => extension_tasks::get(turn).await,
        (Era::New, "tasks/update") => extension_tasks::update(turn).await,
        (Era::New, "tasks/cancel") => extension_tasks::cancel(turn).await,
        (Era::New, "initialize" | "ping" | "logging/setLevel" | "resources/subscribe" | "resources/unsubscribe") => {
            Err(RpcError::method_not_found(method))
        }

        // An upstream's tasks are lro's, and a near miss must not slip a call past the rules.
        _ if method.starts_with("tasks/") || method.trim().eq_ignore_ascii_case("tools/call") => {
            Err(RpcError::method_not_found(method))
        }
        _ => calls::forward(turn).await,
    }
}
