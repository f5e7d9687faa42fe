//! Unix: the front process, process groups, signals and private files.

use std::ffi::OsStr;
use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::os::unix::net::UnixStream as StdStream;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};

use rustix::fs::FileType;
use rustix::process::{self, Pid, Resource};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::signal::unix::{self as signal, SignalKind};

use super::{Input, Output, Signal};

/// The detached process's line to the front, the process that the host started.
pub struct Front(StdStream);

impl Front {
    /// Splits in two, and returns only in the detached half: it has its own session and is no
    /// child of the front, so nothing that the host does to the front reaches it. The front
    /// waits to be told its exit status. Must be called before any thread is started.
    pub fn detach() -> io::Result<Self> {
        let (front_end, detached_end) = StdStream::pair()?;
        if let Some(middle) = fork()? {
            drop(detached_end);
            let _ = process::waitpid(Some(middle), process::WaitOptions::empty());
            std::process::exit(stand_in(front_end).unwrap_or(1).into());
        }
        drop(front_end);
        process::setsid()?;
        if fork()?.is_some() {
            std::process::exit(0);
        }
        Ok(Self(detached_end))
    }

    /// The next signal that the front got. Its end, however it came, is a stop.
    pub fn signals(&self) -> io::Result<impl AsyncFnMut() -> Signal + use<>> {
        let mut line = asynchronous(self.0.try_clone()?)?;
        Ok(async move || match line.read_u8().await {
            Ok(HANGUP) => Signal::Reload,
            _ => Signal::Stop,
        })
    }

    /// Lets go of the host's descriptors, and has the front exit with this status.
    pub fn release(mut self, status: u8) {
        for shared in [rustix::stdio::stdin(), rustix::stdio::stdout()] {
            let _ = rustix::io::ioctl_fionbio(shared, false);
        }
        if let Ok(null) = null() {
            let _ = rustix::stdio::dup2_stdin(&null);
            let _ = rustix::stdio::dup2_stdout(&null);
            let _ = rustix::stdio::dup2_stderr(&null);
        }
        let _ = self.0.write_all(&[status]);
    }
}

const HANGUP: u8 = b'h';

/// The child's id in the parent, and `None` in the child.
#[allow(unsafe_code)]
fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: only a fork can leave the host's process tree without starting the program again.
    // The process has one thread here, so the child inherits no lock that another thread holds.
    match unsafe { libc::fork() } {
        ..0 => Err(io::Error::last_os_error()),
        child => Ok(Pid::from_raw(child)),
    }
}

/// The whole life of the front. Returns its exit status.
fn stand_in(line: StdStream) -> io::Result<u8> {
    let null = null()?;
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stdout(&null)?;
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        let (mut line, mut signals) = (asynchronous(line)?, Signals::new()?);
        loop {
            tokio::select! {
                status = line.read_u8() => return status,
                signal = signals.next() => match signal {
                    Signal::Reload => line.write_u8(HANGUP).await?,
                    Signal::Stop => return Ok(0),
                },
            }
        }
    })
}

fn null() -> io::Result<File> {
    File::options().read(true).write(true).open("/dev/null")
}

fn asynchronous(socket: StdStream) -> io::Result<UnixStream> {
    socket.set_nonblocking(true)?;
    UnixStream::from_std(socket)
}

/// Stdin and stdout. Pipes and sockets are polled; files and terminals need a thread.
pub fn stdio() -> io::Result<(Input, Output)> {
    fn kind(descriptor: impl AsFd) -> io::Result<(FileType, OwnedFd)> {
        let kind = FileType::from_raw_mode(rustix::fs::fstat(&descriptor)?.st_mode);
        Ok((kind, descriptor.as_fd().try_clone_to_owned()?))
    }
    let input: Input = match kind(io::stdin())? {
        (FileType::Fifo, fd) => Box::new(pipe::Receiver::from_owned_fd(fd)?),
        (FileType::Socket, fd) => Box::new(asynchronous(fd.into())?),
        _ => Box::new(tokio::io::stdin()),
    };
    let output: Output = match kind(io::stdout())? {
        (FileType::Fifo, fd) => Box::new(pipe::Sender::from_owned_fd(fd)?),
        (FileType::Socket, fd) => Box::new(asynchronous(fd.into())?),
        _ => Box::new(tokio::io::stdout()),
    };
    Ok((input, output))
}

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

/// A child and all that it starts. Dropping it kills them.
pub struct ProcessTree {
    child: Child,
    group: Pid,
    guard: Option<Child>,
}

impl ProcessTree {
    pub fn program(name: &OsStr) -> PathBuf {
        name.into()
    }

    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let child = command.process_group(0).spawn()?;
        let id = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let group = id.ok_or_else(|| io::Error::other("the process has no id"))?;
        // A killed `lro` can't clean up, so a shell waits for its pipe to close and does it.
        let guard = Command::new("/bin/sh")
            .args(["-c", r#"read -r _; kill -s KILL -- "-$0""#, &group.as_raw_pid().to_string()])
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn();
        Ok(Self { child, group, guard: guard.ok() })
    }

    pub fn pipes(&mut self) -> Option<(ChildStdin, ChildStdout, ChildStderr)> {
        Some((self.child.stdin.take()?, self.child.stdout.take()?, self.child.stderr.take()?))
    }

    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.child.wait().await
    }

    /// Asks every process of the tree to stop.
    pub fn terminate(&mut self) {
        let _ = process::kill_process_group(self.group, process::Signal::TERM);
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        let _ = process::kill_process_group(self.group, process::Signal::KILL);
        if let Some(guard) = &mut self.guard {
            let _ = guard.start_kill();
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
