//! The ways to reach a server, behind one trait. Only here does `lro` know of pipes or of HTTP.

pub mod http;
pub(super) mod json_log;
mod link;
#[cfg(test)]
pub mod memory;
mod pipes;
mod process;
pub(super) mod salvage;

use std::sync::Arc;

use http::{Authorizers, HttpSettings};
pub use link::{Connector, Inbox, Link, LinkSettings, Medium, Transport};

use super::error::UpstreamError;
use crate::config::TransportConfig;
use crate::os;

/// Reaches servers as their config says: by starting a process, or over the network.
pub struct SystemConnector(pub Arc<dyn Authorizers>);

impl Connector for SystemConnector {
    fn connect(&self, transport: &TransportConfig, settings: &LinkSettings) -> Result<Link, UpstreamError> {
        match transport {
            TransportConfig::Stdio(program) => process::start(program, settings),
            TransportConfig::Http(endpoint) => {
                // Each running call has a connection.
                os::raise_descriptor_limit();
                Ok(http::connect(HttpSettings::of(endpoint, &*self.0)?, settings))
            }
        }
    }
}
