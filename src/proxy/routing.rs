//! Finds the upstream that a request is for.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, select_all};
use tokio::time::{Instant, sleep_until, timeout_at};

use super::{Proxy, Route, Snapshot};
use crate::config::{Action, Mode, Rules, nearest};
use crate::protocol::json::{self, Object};
use crate::protocol::{ListKind, Request, RpcError, code};
use crate::upstream::{Health, Upstream};

/// How long a list waits for upstreams that are starting, and how long while none is ready.
const LIST_PATIENCE: [Duration; 2] = [Duration::from_secs(8), Duration::from_secs(20)];
/// How long a `task` call waits to be listed before it gets its handle anyway.
const TASK_PATIENCE: Duration = Duration::from_millis(500);

/// All that a call keeps of the snapshot, so that it holds no other upstream alive.
#[derive(Clone)]
pub struct Routed {
    pub route: Arc<Route>,
    pub upstream: Arc<Upstream>,
}

impl Proxy {
    /// The route of a `tools/call` with these params.
    pub async fn route_tool(&self, params: &Object<'_>, arrived: Instant) -> Result<Routed, RpcError> {
        // The upstream must read the same name and arguments that the rules were checked for.
        if let Some(key) = params.ambiguous_key(&["name", "arguments"]) {
            let message = format!("The key {key:?} is in the params twice, or in the wrong letter case");
            return Err(RpcError::invalid_params(message));
        }
        let name = params.string("name").ok_or_else(|| RpcError::invalid_params("`name` must name a tool"))?;
        let listed = self.snapshot.load().listed(&name);
        match listed {
            Some(routed) => Ok(routed),
            None => Box::pin(self.route_unlisted(&name, arrived)).await,
        }
    }

    /// A name may be unknown because its upstream is still starting, or doesn't list it.
    async fn route_unlisted(&self, name: &str, arrived: Instant) -> Result<Routed, RpcError> {
        let (mut swaps, mut refreshed) = (self.swaps(), false);
        loop {
            let snapshot = self.snapshot();
            if let Some(routed) = snapshot.listed(name) {
                return Ok(routed);
            }
            let guess = snapshot.guess(name);
            if !snapshot.is_settled() {
                // The wait counts towards promotion, if there is one place that the call can go.
                let patience = guess.as_ref().and_then(|guess| match guess.route.rules.mode {
                    Mode::Auto => Some(guess.route.rules.promote_after),
                    Mode::Task => Some(TASK_PATIENCE),
                    Mode::Passthrough => None,
                });
                drop(snapshot);
                tokio::select! {
                    _ = swaps.changed() => continue,
                    () = sleep_until(arrived + patience.unwrap_or_default()), if patience.is_some() => {}
                }
            } else if !std::mem::replace(&mut refreshed, true) {
                join_all(snapshot.upstreams.iter().map(|upstream| upstream.refresh(ListKind::Tools))).await;
                continue;
            }
            return guess.ok_or_else(|| self.snapshot().unknown_tool(name));
        }
    }

    /// The upstreams that may serve a request other than a tool call, the likeliest first, each
    /// with the request as it must be put to it.
    pub async fn route_other(&self, request: &Request) -> Vec<(Routed, Request)> {
        let mut swaps = self.swaps();
        loop {
            let snapshot = self.snapshot();
            let (owners, is_certain) = snapshot.owners(request);
            if is_certain || snapshot.upstreams.len() == 1 || snapshot.is_settled() {
                let routed = |(index, request): (usize, Request)| {
                    let method: Arc<str> = request.method().into();
                    let route = snapshot.catalog.route_to(&snapshot.config, index, method.clone(), method);
                    (
                        snapshot.routed(Route { rules: Rules::unruled(), config: None, upstream_width: None, ..route }),
                        request,
                    )
                };
                return owners.into_iter().map(routed).collect();
            }
            drop(snapshot);
            let _ = swaps.changed().await;
        }
    }

    /// Waits until `deadline` at most for every upstream's first start to succeed or fail.
    pub async fn settle(&self, deadline: Instant) {
        let upstreams = self.snapshot().upstreams.clone();
        let _ = timeout_at(deadline, join_all(upstreams.iter().map(|upstream| upstream.settled()))).await;
    }

    /// The snapshot to answer a list from: with the upstreams that start in time, and up to date.
    pub async fn snapshot_for(&self, kind: ListKind, arrived: Instant) -> Arc<Snapshot> {
        let [some_ready, none_ready] = LIST_PATIENCE.map(|patience| arrived + patience);
        self.settle(some_ready).await;
        let mut upstreams = self.snapshot().upstreams.clone();
        while upstreams.iter().all(|upstream| upstream.state().offer.is_none()) {
            upstreams.retain(|upstream| upstream.state().health == Health::Starting);
            let starts: Vec<_> = upstreams.iter().map(|upstream| Box::pin(upstream.settled())).collect();
            if starts.is_empty() || timeout_at(none_ready, select_all(starts)).await.is_err() {
                break;
            }
        }
        let upstreams = self.snapshot().upstreams.clone();
        join_all(upstreams.iter().map(|upstream| upstream.refresh(kind))).await;
        self.snapshot()
    }
}

impl Snapshot {
    pub(super) fn listed(&self, name: &str) -> Option<Routed> {
        let route = self.catalog.tools.get(name)?.clone();
        Some(Routed { upstream: self.upstreams.get(route.upstream)?.clone(), route })
    }

    pub(super) fn routed(&self, route: Route) -> Routed {
        Routed { upstream: self.upstreams[route.upstream].clone(), route: Arc::new(route) }
    }

    /// The upstreams whose prefix `name` has, each with the rest of the name.
    fn by_prefix<'a>(&self, name: &'a str) -> Vec<(usize, &'a str)> {
        let settings = self.config.upstreams.iter().take(self.upstreams.len()).enumerate();
        settings.filter_map(|(index, settings)| Some((index, name.strip_prefix(&settings.prefix)?))).collect()
    }

    /// The route for a name that no list has, if there is only one upstream that it can be for.
    fn guess(&self, name: &str) -> Option<Routed> {
        // A server might take a near miss for the tool itself, without that tool's rules.
        let folded = json::fold_case(name.trim());
        if self.catalog.tools.keys().any(|listed| json::fold_case(listed) == folded) {
            return None;
        }
        let (mut owners, is_settled) = (self.by_prefix(name), self.is_settled());
        owners.retain(|(index, _)| is_settled || self.upstreams[*index].state().health == Health::Starting);
        let [(index, own_name)] = owners[..] else { return None };
        let route = self.catalog.route_to(&self.config, index, name.into(), own_name.into());
        let can_serve = !is_settled || self.catalog.offers[index].is_some();
        (can_serve && !route.rules.check_args).then(|| self.routed(route))
    }

    pub fn unknown_tool(&self, name: &str) -> RpcError {
        let allowed = self.catalog.tools.iter().filter(|(_, route)| route.rules.action != Action::Deny);
        let hint = nearest(name, allowed.map(|(name, _)| &**name)).map(|name| format!(". Did you mean `{name}`?"));
        let missing = self.upstreams.iter().filter(|upstream| upstream.state().offer.is_none());
        let problems: String =
            missing.map(|upstream| format!("\n{}", upstream.state().problem(&upstream.name))).collect();
        RpcError::new(code::INVALID_PARAMS, format!("Unknown tool: {name:.200}{}{problems}", hint.unwrap_or_default()))
    }

    /// Who may own what a request names, and whether a list says so.
    fn owners(&self, request: &Request) -> (Vec<(usize, Request)>, bool) {
        let params = request.params();
        let is_completion = request.method() == "completion/complete";
        let subject = if is_completion { params.object("ref") } else { params.clone() };
        let is_prompt = request.method() == "prompts/get" || (is_completion && !subject.has("uri"));
        let is_resource = request.method().starts_with("resources/") || is_completion;

        if is_prompt && let Some(name) = subject.string("name") {
            let listed = self.catalog.list(ListKind::Prompts).get(&*name);
            let owners =
                listed.map_or_else(|| self.by_prefix(&name), |listed| vec![(listed.upstream, &*listed.own_key)]);
            let renamed = |(index, own_name): (usize, &str)| {
                let mut edited = subject.edit(&[("name", Some(&json::encode(own_name)))]);
                if is_completion {
                    edited = params.edit(&[("ref", Some(&edited))]);
                }
                (index, if own_name == name { request.clone() } else { request.with_params(&edited) })
            };
            return (self.serving(owners.into_iter().map(renamed).collect()), listed.is_some());
        }
        let owner = subject.string("uri").filter(|_| is_resource).and_then(|uri| self.resource_owner(&uri));
        let owners = owner.map_or(0..self.upstreams.len(), |owner| owner..owner + 1);
        (self.serving(owners.map(|index| (index, request.clone())).collect()), owner.is_some())
    }

    /// Of several candidates, leaves out those that are down, which would only be waited for.
    fn serving(&self, mut candidates: Vec<(usize, Request)>) -> Vec<(usize, Request)> {
        if candidates.len() > 1 {
            candidates.retain(|(index, _)| self.upstreams[*index].server().is_some());
        }
        candidates
    }

    fn resource_owner(&self, uri: &str) -> Option<usize> {
        let templates = self.catalog.list(ListKind::Templates);
        let exact = self.catalog.list(ListKind::Resources).get(uri).or_else(|| templates.get(uri));
        let fitting = || {
            let fits = templates.iter().rev().filter_map(|(template, listed)| Some((fit(template, uri)?, listed)));
            fits.max_by_key(|(fixed, _)| *fixed).map(|(_, listed)| listed)
        };
        exact.or_else(fitting).map(|listed| listed.upstream)
    }
}

/// How many fixed characters a URI template has, if `uri` has them all, in order.
fn fit(template: &str, uri: &str) -> Option<usize> {
    let mut pieces = template.split(['{', '}']).step_by(2);
    let fixed = pieces.clone().map(str::len).sum();
    let rest = uri.strip_prefix(pieces.next()?)?;
    pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1)).map(|_| fixed)
}

#[cfg(test)]
mod tests {
    use super::fit;

    #[test]
    fn a_uri_fits_a_template_by_its_fixed_parts() {
        assert_eq!(fit("db://{table}/rows/{id}", "db://users/rows/7"), Some(11));
        assert_eq!(fit("db://{table}/rows/{id}", "db://users/columns/7"), None);
        assert_eq!(fit("file:///{+path}", "db://users"), None);
    }
}
