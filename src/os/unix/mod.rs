//! Unix: the front process, process groups, pipes, signals and private files.

mod front;
mod streams;
mod tree;

use std::fs::{DirBuilder, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

pub use front::Front;
use rustix::process::{self, Resource};
pub use streams::stdio;
use tokio::signal::unix::{self as signal, SignalKind};
pub use tree::ProcessTree;

use super::Signal;

pub struct Signals([signal::Signal; 3]);

impl Signals {
    pub fn new() -> io::Result<Self> {
        Ok(Self([
            signal::signal(SignalKind::interrupt())?,
            signal::signal(SignalKind::terminate())?,
            signal::signal(SignalKind::hangup())?,
        ]))
    }

    pub async fn next(&mut self) -> Signal {
        let [interrupt, terminate, hangup] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => Signal::Stop,
            _ = terminate.recv() => Signal::Stop,
            _ = hangup.recv() => Signal::Reload,
        }
    }
}

/// Creates a folder, and its parents, for this user alone.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Options that create a file for this user alone.
pub fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.mode(0o600).create(true).write(true);
    options
}

/// Differs once another file has taken this one's name.
pub fn file_identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

/// The same for a user whatever the environment, which hosts trim.
pub fn user_id() -> String {
    process::getuid().as_raw().to_string()
}

/// For a task's history.
pub fn user_name() -> String {
    let name = std::env::var("USER").or_else(|_| std::env::var("LOGNAME"));
    format!("{}@{} (uid {})", name.as_deref().unwrap_or("someone"), host_name(), user_id())
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Lets a server hold as many connections as the system allows.
pub fn raise_descriptor_limit() {
    let mut limit = process::getrlimit(Resource::Nofile);
    limit.current = limit.current.max(Some(limit.maximum.unwrap_or(u64::MAX).min(65_536)));
    let _ = process::setrlimit(Resource::Nofile, limit);
}
