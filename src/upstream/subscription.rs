//! One subscription to a resource, shared by the clients that want it and renewed after a restart.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::connection::Connection;
use super::exchange::{Event, Exchange, Extras};
use super::{State, Upstream};
use crate::protocol::{Era, Request, Response, RpcError, json};

/// Unsubscribes when dropped.
pub struct Subscription {
    /// What the upstream first answered.
    answer: watch::Receiver<Option<Result<(), Response>>>,
    _keeper: AbortOnDropHandle<()>,
}

impl Upstream {
    pub async fn subscribe(&self, uri: &str) -> Result<Arc<Subscription>, Response> {
        self.ready().await.map_err(RpcError::internal)?;
        let subscription = {
            let mut all = self.subscriptions.lock();
            all.retain(|_, subscription| subscription.strong_count() > 0);
            all.get(uri).and_then(|known| known.upgrade()).unwrap_or_else(|| {
                let (answers, answer) = watch::channel(None);
                let keeper = tokio::spawn(keep(uri.into(), self.state.clone(), answers));
                let subscription = Arc::new(Subscription { answer, _keeper: AbortOnDropHandle::new(keeper) });
                all.insert(uri.into(), Arc::downgrade(&subscription));
                subscription
            })
        };
        let answer = subscription.answer.clone().wait_for(Option::is_some).await.map(|answer| answer.clone());
        answer.ok().flatten().unwrap_or(Ok(())).map(|()| subscription)
    }
}

async fn keep(uri: String, mut state: watch::Receiver<State>, answers: watch::Sender<Option<Result<(), Response>>>) {
    let connection_of = |state: &State| state.live_server().map(|server| server.connection.clone());
    loop {
        let Ok(Some(connection)) =
            state.wait_for(|state| connection_of(state).is_some()).await.map(|state| connection_of(&state))
        else {
            return;
        };
        let is_replaced = |state: &State| connection_of(state).is_none_or(|now| !Arc::ptr_eq(&now, &connection));
        let hold = async {
            let answer = hold(&connection, &uri, || drop(answers.send_replace(Some(Ok(()))))).await;
            answers.send_if_modified(|first| first.is_none() && first.replace(Err(answer)).is_none());
            tokio::time::sleep(Duration::from_secs(5)).await;
        };
        tokio::select! {
            () = hold => {}
            _ = async { state.wait_for(is_replaced).await.is_ok() } => {}
        }
    }
}

/// Subscribes, and stays so until dropped. Returns only why it could not.
async fn hold(connection: &Arc<Connection>, uri: &str, subscribed: impl Fn()) -> Response {
    let mut exchange = Exchange::open(connection, None);
    let era = exchange.era();
    let request = match era {
        Era::Old => Request::new("resources/subscribe", &json::build().put("uri", uri).end()),
        Era::New => {
            let filter = json::build().put("resourceSubscriptions", [uri]).end();
            Request::new("subscriptions/listen", &json::build().raw("notifications", &*filter).end())
        }
    };
    exchange.send(&request, Extras::default());
    // In the new era, dropping the exchange is the unsubscribe.
    let _unsubscribe = (era == Era::Old).then(|| Unsubscribe(connection.clone(), request.raw_params().into()));
    loop {
        match exchange.event().await {
            Event::Reply(_, reply) if reply.is_error() => return reply,
            Event::Reply(..) if era == Era::New => {
                return RpcError::internal("The upstream ended the subscription").into();
            }
            Event::Reply(..) | Event::Acknowledged => subscribed(),
            Event::Lost(loss) => return RpcError::internal(loss.cause).into(),
            _ => {}
        }
    }
}

struct Unsubscribe(Arc<Connection>, String);

impl Drop for Unsubscribe {
    fn drop(&mut self) {
        let mut exchange = Exchange::open(&self.0, None);
        exchange.send(&Request::new("resources/unsubscribe", &self.1), Extras::default());
        self.0.spawn(async move { drop(exchange.reply().await) });
    }
}
