//! `lro ui`: serves the page and the API on loopback, for whoever has opened one of its links.

use std::ffi::OsString;
use std::net::Ipv4Addr;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::Response;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::{Error, FailedStart, Log, OpenStores, Result};
use crate::admin::api::{self, ApiContext, ApiFault, LARGEST_BODY, Requester, read_json};
use crate::admin::page::{self, LocalGuard, SignInWay, SignInWays};
use crate::admin::{AdminError, Census, FoundTask, StoreDesk, TaskCard, TaskDesk, TypedArguments};
use crate::capacity::{Hold, off_thread};
use crate::config::Secrets;
use crate::os;
use crate::protocol::http::json_response;
use crate::protocol::json;
use crate::task::{Presence, Serving};

type AdminResult<T> = std::result::Result<T, AdminError>;

/// One for the process, held by each request.
pub struct PageServer {
    stores: OpenStores,
    /// Those that make `lro tasks` use the same stores.
    store_flags: Vec<OsString>,
    guard: LocalGuard,
    address: String,
    log: Log,
}

#[derive(Deserialize)]
struct KeyBody {
    key: String,
}

impl PageServer {
    /// On any free port, unless one is named. It serves until the process ends.
    pub async fn start(
        stores: OpenStores,
        store_flags: Vec<OsString>,
        port: Option<u16>,
        log: &Log,
    ) -> Result<Arc<Self>> {
        let port = port.unwrap_or(0);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(|cause| {
            Error::Other(format!("can't listen on 127.0.0.1:{port}: {cause}; leave --port out for any free one"))
        })?;
        let address = page::address(&format!("http://{}", listener.local_addr()?));
        let server = Arc::new(Self { stores, store_flags, guard: LocalGuard::default(), address, log: log.clone() });
        for tasks in &server.stores.tasks {
            // Notices find the page by this.
            let presence =
                Presence { page: Some(server.address.clone()), ..Presence::new(tasks.process(), Serving::Page) };
            if let Err(error) = tasks.store().liveness.announce(presence).await {
                tracing::warn!("notices won't link to this page, as lro {error}");
            }
        }
        let router = Router::new().fallback(handle).with_state(server.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        Ok(server)
    }

    /// It signs one browser in, and shows this task or else what needs the person.
    pub fn new_link(&self, task: Option<&str>, life: Duration) -> String {
        page::link_with_key(&self.address, &self.guard.new_key(life), task)
    }

    pub async fn leave(&self) {
        for tasks in &self.stores.tasks {
            tasks.store().liveness.leave().await;
        }
    }

    async fn serve(&self, head: &Parts, body: Body) -> std::result::Result<Response, ApiFault> {
        LocalGuard::check_site(head)?;
        let path = head.uri.path();
        let text = match (&head.method, page::sign_in_step(path)) {
            (&Method::GET, Some("")) => json::encode(SignInWays { ways: vec![SignInWay::Key], address: None }),
            (&Method::POST, Some("/key")) => {
                let KeyBody { key } = read_json(&self.read_body(body).await?.0)?;
                json!({ "token": self.guard.redeem(&key)? }).to_string()
            }
            _ if path.starts_with("/api/") => {
                self.guard.check_token(head)?;
                api::serve(self, head, body).await?.0
            }
            _ => return page::file(head),
        };
        Ok(json_response(StatusCode::OK, text))
    }
}

async fn handle(State(server): State<Arc<PageServer>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    page::guarded(server.serve(&head, body).await.unwrap_or_else(|fault| fault.into_response(&Secrets::default())))
}

#[async_trait]
impl ApiContext for PageServer {
    fn requester(&self) -> Requester {
        Requester { caller: os::user_name(), groups: Vec::new(), role: None, approver: true }
    }

    fn desk(&self) -> StoreDesk {
        self.stores.desk(&self.log)
    }

    async fn read_body(&self, body: Body) -> std::result::Result<(Vec<u8>, Hold), ApiFault> {
        let too_large = |_| ApiFault::rejected(StatusCode::PAYLOAD_TOO_LARGE, "the body is over the limit of 1 MiB");
        Ok((to_bytes(body, LARGEST_BODY).await.map_err(too_large)?.into(), Hold::default()))
    }

    /// In a process of its own, which has the task's config and folder, and outlives this one.
    async fn rerun(&self, earlier: FoundTask, changes: TypedArguments) -> AdminResult<TaskCard> {
        if json::has_members(&changes.for_tool(None)) {
            return Err(AdminError::BadInput("to change the arguments, use `lro tasks rerun`".into()));
        }
        let failed = |cause| AdminError::Unavailable(format!("can't run `lro tasks rerun`: {cause}"));
        let mut command = tokio::process::Command::new(std::env::current_exe().map_err(failed)?);
        command.args(["tasks", "rerun", "--detach", &earlier.live.id.to_string()]).args(&self.store_flags);
        let ran = command.env("LRO_LOG", "off").stdin(Stdio::null()).output().await.map_err(failed)?;
        if !ran.status.success() {
            let said = String::from_utf8_lossy(&ran.stderr);
            return Err(AdminError::WrongState(said.trim().trim_start_matches("error: ").into()));
        }
        self.desk().find(&String::from_utf8_lossy(&ran.stdout)).await
    }

    async fn finish_removal(&self, desk: &StoreDesk) -> AdminResult<()> {
        desk.finish_removal().await
    }

    async fn status(&self) -> AdminResult<Value> {
        let mut census = Census::take(&self.stores.tasks).await?;
        census.processes.retain(|process| process.page.is_none());
        let mut status = census.to_json_with_configs().await;
        status["failed_starts"] = off_thread(FailedStart::recent).await.iter().map(FailedStart::to_json).collect();
        Ok(status)
    }
}
