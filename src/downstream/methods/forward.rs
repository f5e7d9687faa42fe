//! Requests for an upstream other than tool calls.

use super::plan::{CallPlan, HandleKind};
use super::waiting::{await_run, start_and_await};
use crate::downstream::host_request::{HostRequest, MethodResult};
use crate::downstream::tasks::rounds::{self, Resumed};
use crate::downstream::wording;
use crate::protocol::{Request, Response, RpcError, code};
use crate::proxy::{Promotion, route_other};

/// Where no list says whose it is, each upstream is tried in turn.
pub async fn forward(request: &HostRequest) -> MethodResult {
    let method = request.method();
    let not_found = match method {
        "resources/read" => Some(RpcError::new(code::RESOURCE_NOT_FOUND, "Resource not found")),
        "prompts/get" | "completion/complete" => {
            Some(RpcError::invalid_params("No upstream has that prompt or resource"))
        }
        _ => None,
    };
    let names_an_item = not_found.is_some();
    let miss = not_found.unwrap_or_else(|| RpcError::method_not_found(method));
    let mut miss = wording::for_host(miss.into(), request, false);
    let mut candidates = route_other(request.upstreams(), &request.message).await;
    let has_choice = candidates.len() > 1;
    let mut resumed = None;
    if request.continues_a_round()
        && let Resumed::Parked(waiter) =
            rounds::resume(request, &request.to_call(&request.message, Promotion::Never)).await?
    {
        // Those before the upstream that asked have been tried.
        let asking_upstream = waiter.live.task().target.upstream.clone();
        candidates
            .drain(..candidates.iter().position(|(other, _)| other.upstream.name == asking_upstream).unwrap_or(0));
        resumed = Some(waiter);
    }
    let mut failure = None;
    for (destination, message) in candidates {
        let reply = match resumed.take() {
            Some(waiter) => await_run(request, &destination.route, waiter, HandleKind::Polling).await?,
            None => {
                let plan = CallPlan { destination, handle_kind: HandleKind::Polling, promotion: Promotion::Never };
                start_and_await(request, &without_answers(request, message), plan).await?
            }
        };
        match reply.error_code() {
            _ if !has_choice || !reply.is_error() => return Ok(reply),
            Some(code::METHOD_NOT_FOUND) => {}
            _ if !names_an_item => return Ok(reply),
            Some(code::INVALID_PARAMS | code::RESOURCE_NOT_FOUND) => miss = reply,
            // Servers have no one way to say that they lack an item, so the next is tried all the same.
            _ if reads_as_a_miss(&reply) => {}
            _ => failure = failure.or(Some(reply)),
        }
    }
    Ok(failure.unwrap_or(miss))
}

fn reads_as_a_miss(error: &Response) -> bool {
    let message = error.error_message().to_ascii_lowercase();
    message.starts_with("unknown ") || message.contains("not found")
}

/// The answers that a request has come back with are for the upstream that asked, and no other.
fn without_answers(request: &HostRequest, message: Request) -> Request {
    if !request.continues_a_round() {
        return message;
    }
    message.with_params(&message.params().edit(&[("inputResponses", None)]))
}
