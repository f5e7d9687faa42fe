//! `/api`: what `lro tasks` does, over HTTP. A shared server and `lro ui` each serve it, behind guards of their own.
//! `docs/api.md` has the routes.
//!
//! Imports run one way: `routes` → `verbs` → `request` → `context` → `fault`, `shapes`.

mod context;
mod fault;
mod request;
mod routes;
pub(super) mod shapes;
mod verbs;

pub use context::{ApiContext, Requester};
pub use fault::ApiFault;
pub use request::{LARGEST_BODY, read_json};
pub use routes::serve;
pub use shapes::{AnswerBody, LARGEST_PAGE, LONGEST_WAIT, RejectBody, RemovedCount, RerunBody, TaskPage, query_of};
