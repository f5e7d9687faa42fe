//! Windows: job objects for process trees. There is no front, so work ends with the process.

use std::ffi::OsStr;
use std::fs::OpenOptions;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use process_wrap::tokio::{ChildWrapper, CommandWrap, JobObject, KillOnDrop};
use tokio::process::{ChildStderr, ChildStdin, Command};

use super::{Input, Output, Signal};

pub struct Front;

impl Front {
    pub fn detach() -> io::Result<Self> {
        Ok(Self)
    }

    pub fn signals(&self) -> io::Result<impl AsyncFnMut() -> Signal + use<>> {
        Ok(async || std::future::pending().await)
    }

    pub fn release(self, _status: u8) {}
}

pub fn stdio() -> io::Result<(Input, Output)> {
    Ok((Box::new(tokio::io::stdin()), Box::new(tokio::io::stdout())))
}

pub struct Signals(tokio::signal::windows::CtrlC);

impl Signals {
    pub fn new() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    pub async fn next(&mut self) -> Signal {
        self.0.recv().await;
        Signal::Stop
    }
}

/// A child and all that it starts. Dropping it kills them.
pub struct ProcessTree(Box<dyn ChildWrapper>);

impl ProcessTree {
    /// Finds `npx.cmd` for `npx`, as a shell would.
    pub fn program(name: &OsStr) -> PathBuf {
        which::which(name).unwrap_or_else(|_| name.into())
    }

    pub fn spawn(command: Command) -> io::Result<Self> {
        CommandWrap::from(command).wrap(KillOnDrop).wrap(JobObject).spawn().map(Self)
    }

    pub fn pipes(&mut self) -> Option<(ChildStdin, Input, ChildStderr)> {
        Some((self.0.stdin().take()?, Box::new(self.0.stdout().take()?), self.0.stderr().take()?))
    }

    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.0.inner_mut().wait().await
    }

    pub fn terminate(&mut self) {
        let _ = self.0.start_kill();
    }
}

/// The user's profile folder is private already.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    std::fs::create_dir_all(path)
}

pub fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.create(true).write(true);
    options
}

/// An open file can't be deleted or replaced.
pub fn file_identity(_path: &Path) -> Option<(u64, u64)> {
    None
}

pub fn user_id() -> String {
    std::env::var("USERNAME").unwrap_or_default()
}

/// For a task's history.
pub fn user_name() -> String {
    format!("{}@{}", user_id(), host_name())
}

pub fn host_name() -> String {
    std::env::var("COMPUTERNAME").unwrap_or_default()
}

pub fn raise_descriptor_limit() {}
