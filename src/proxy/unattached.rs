//! What belongs to no call: the stdio host's own traffic, and updates to subscribed resources.

use std::sync::{Arc, Weak};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::{Listener, Proxy};
use crate::protocol::{Notification, Request, Response, RpcError, code, json, meta};
use crate::upstream::{Observer, Subscription};

/// The one client, where it can be sent anything at any time.
pub trait Host: Listener {
    fn ask(self: Arc<Self>, request: Request) -> BoxFuture<'static, Response>;
}

/// A client's subscription to a resource. It ends when this is dropped.
pub struct ResourceWatch {
    upstream: Arc<str>,
    uri: String,
    listener: Arc<dyn Listener>,
    _subscription: Arc<Subscription>,
}

impl Proxy {
    pub fn set_host(&self, host: Arc<dyn Host>) {
        *self.host.lock() = Some(host);
    }

    /// Passes a notification of the stdio host's to every upstream.
    pub fn broadcast(&self, notification: &Notification) {
        for server in self.snapshot().upstreams.iter().filter_map(|upstream| upstream.server()) {
            server.notify(notification);
        }
    }

    pub async fn watch_resource(&self, uri: &str, listener: Arc<dyn Listener>) -> Result<Arc<ResourceWatch>, Response> {
        let request = Request::new("resources/subscribe", &json::build().put("uri", uri).end());
        let mut refusal = RpcError::new(code::RESOURCE_NOT_FOUND, format!("Resource not found: {uri}")).into();
        for (routed, _) in self.route_other(&request).await {
            match routed.upstream.subscribe(uri).await {
                Ok(_subscription) => {
                    let upstream = routed.upstream.name.clone();
                    let watch = Arc::new(ResourceWatch { upstream, uri: uri.into(), listener, _subscription });
                    let mut watches = self.resource_watches.lock();
                    watches.retain(|watch| watch.strong_count() > 0);
                    watches.push(Arc::downgrade(&watch));
                    return Ok(watch);
                }
                Err(error) => refusal = error,
            }
        }
        Err(refusal)
    }

    fn resource_updated(&self, upstream: &str, notification: &Notification) {
        let uri = notification.params().string("uri").unwrap_or_default();
        // An update may be about a part of the resource that was subscribed to.
        let covers = |watch: &ResourceWatch| {
            let rest = uri.strip_prefix(&watch.uri).filter(|_| *watch.upstream == *upstream);
            rest.is_some_and(|rest| rest.is_empty() || watch.uri.ends_with('/') || rest.starts_with(['/', '#', '?']))
        };
        let watches: Vec<_> = self.resource_watches.lock().iter().filter_map(Weak::upgrade).collect();
        let mut listeners: Vec<_> = watches.iter().filter(|watch| covers(watch)).map(|watch| &watch.listener).collect();
        listeners.sort_by_key(|listener| Arc::as_ptr(listener).addr());
        listeners.dedup_by(|one, other| Arc::ptr_eq(one, other));
        listeners.into_iter().for_each(|listener| listener.hear(notification));
    }
}

impl Observer for Proxy {
    fn changed(&self) {
        let snapshot = self.snapshot();
        if !snapshot.upstreams.is_empty() {
            self.swap(snapshot.config.clone(), snapshot.upstreams.clone());
        }
    }

    fn notification(&self, upstream: &str, notification: Notification) {
        let params = notification.params();
        let notification = match params.object("_meta").has(meta::SUBSCRIPTION_ID) {
            true => notification.with_params(&params.edit_with_meta(&[], &[(meta::SUBSCRIPTION_ID, None)])),
            false => notification.clone(),
        };
        let host = self.host.lock().clone();
        match (host, notification.method()) {
            (Some(host), _) => host.hear(&notification),
            (None, "notifications/resources/updated") => self.resource_updated(upstream, &notification),
            (None, method) => tracing::debug!(upstream, "{method} is for no client in particular"),
        }
    }

    fn question(&self, request: Request) -> BoxFuture<'static, Response> {
        match self.host.lock().clone() {
            Some(host) => host.ask(request),
            None => std::future::ready(RpcError::internal("The host has gone").into()).boxed(),
        }
    }
}
