//! What the API needs of whoever serves it.

use async_trait::async_trait;
use axum::body::Body;
use serde::Serialize;
use serde_json::Value;

use super::fault::ApiFault;
use crate::admin::arguments::TypedArguments;
use crate::admin::card::TaskCard;
use crate::admin::error::Result;
use crate::admin::store_desk::StoreDesk;
use crate::admin::stores::FoundTask;
use crate::capacity::Hold;

/// Its JSON form is the API's.
#[derive(Serialize)]
pub struct Requester {
    pub caller: String,
    pub groups: Vec<String>,
    pub role: Option<String>,
    pub approver: bool,
}

/// For one request, whose requester has been admitted.
#[async_trait]
pub trait ApiContext: Send + Sync {
    fn requester(&self) -> Requester;

    /// With the requester's rights as they are now.
    fn desk(&self) -> StoreDesk;

    async fn read_body(&self, body: Body) -> std::result::Result<(Vec<u8>, Hold), ApiFault>;

    /// Waits for the room to read and word so many bytes.
    async fn room_for(&self, _size: usize) -> Hold {
        Hold::default()
    }

    /// Returns when a wait for news must end early. With an error, the requester must come again.
    async fn end_of_waiting(&self) -> Result<()> {
        std::future::pending().await
    }

    /// Returns the new task.
    async fn rerun(&self, earlier: FoundTask, changes: TypedArguments) -> Result<TaskCard>;

    /// Sees to it that the bytes of what this desk has removed are gone, now or soon.
    async fn finish_removal(&self, desk: &StoreDesk) -> Result<()>;

    /// For an approver.
    async fn status(&self) -> Result<Value>;
}
