//! `lro serve`

use clap::Args;

use super::{Exit, options};
use crate::app::{self, Process, Result};

/// Serve MCP on stdio or HTTP, in front of a server or of a config's upstreams
#[derive(Args)]
#[command(after_help = "Examples:
  lro serve -- npx -y some-server
  lro serve -c lro.toml --listen 127.0.0.1:8080")]
pub struct Serve {
    /// Serve Streamable HTTP on this address, not stdio. Port 0 takes any free port
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    #[command(flatten)]
    upstreams: options::Upstreams,
}

impl Serve {
    pub fn run(self, process: &mut Process) -> Result<Exit> {
        app::serve(&self.upstreams.source(), self.listen, process).map(|()| Exit::Success)
    }
}
