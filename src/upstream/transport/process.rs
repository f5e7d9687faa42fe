//! A stdio upstream's process: its pipes, its stderr, and its end.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::link::{Inbox, Link, LinkSettings, keep_pace};
use super::pipes::{Pipes, read_messages};
use crate::capacity::off_thread_work_done;
use crate::config::{Program, Secrets};
use crate::os::{Input, ProcessTree};
use crate::protocol::Outbox;
use crate::upstream::error::{UpstreamError, UpstreamErrorKind};

/// How long a process gets to exit after its stdin closes, and again after `SIGTERM`.
const GRACE: Duration = Duration::from_secs(1);
/// How long its last output and its exit status get to arrive once it is failing.
const SETTLE: Duration = Duration::from_millis(250);
const QUOTED_LINES: usize = 8;
const LONGEST_LINE: u64 = 16 * 1024;

/// The last lines of a process's stderr, to quote if it fails.
type StderrTail = Arc<Mutex<VecDeque<String>>>;

struct ServerProcess {
    name: Arc<str>,
    secrets: Secrets,
    stop: CancellationToken,
    outbox: Outbox,
    tree: ProcessTree,
    pipes: (ChildStdin, Input, ChildStderr),
}

pub fn start(program: &Program, settings: &LinkSettings) -> Result<Link, UpstreamError> {
    let spawned = ProcessTree::spawn(program.to_command(&settings.config.private_variables));
    let mut tree = spawned.map_err(|cause| UpstreamErrorKind::Unusable.because(program.explain(&cause)))?;
    let pipes = tree.pipes().ok_or_else(|| UpstreamErrorKind::Unusable.because("its pipes could not be opened"))?;

    let outbox = Outbox::default();
    let process = ServerProcess {
        name: settings.name.clone(),
        secrets: settings.config.secrets.clone(),
        stop: settings.stop.clone(),
        outbox: outbox.clone(),
        tree,
        pipes,
    };
    Ok(Link { transport: Box::new(Pipes(outbox)), run: Box::new(|inbox| process.run(inbox).boxed()) })
}

impl ServerProcess {
    async fn run(self, inbox: Arc<dyn Inbox>) {
        let Self { name, secrets, stop, outbox, mut tree, pipes: (stdin, stdout, stderr) } = self;
        let tail = StderrTail::default();
        let mut reader = tokio::spawn(read_messages(stdout, inbox.clone()));
        let mut logger = tokio::spawn(read_stderr(stderr, name, secrets, tail.clone(), inbox.clone()));
        let mut writer = tokio::spawn(outbox.clone().write_lines(stdin));

        let failure = tokio::select! {
            () = stop.cancelled() => None,
            _ = tree.wait() => Some("it exited"),
            _ = &mut reader => Some("it closed its stdout"),
            _ = &mut writer => Some("it closed its stdin"),
        };
        outbox.close();
        let cause = match failure {
            None => shut_down(&mut tree).await,
            Some(failure) => match timeout(SETTLE, tree.wait()).await {
                Ok(Ok(status)) => format!("it ended with {status}"),
                _ => failure.into(),
            },
        };
        drop(tree);
        inbox.expect_end();
        // Its last reply may be a large one that is still being read, off this thread.
        if !reader.is_finished() && timeout(SETTLE, &mut reader).await.is_err() {
            off_thread_work_done().await;
        }
        for output in [&mut reader, &mut logger].into_iter().filter(|output| !output.is_finished()) {
            let _ = timeout(SETTLE, &mut *output).await;
            output.abort();
        }
        writer.abort();
        let tail = Vec::from(std::mem::take(&mut *tail.lock())).join("\n");
        inbox.fail_all(&cause, &tail);
    }
}

async fn shut_down(tree: &mut ProcessTree) -> String {
    if timeout(GRACE, tree.wait()).await.is_err() {
        tree.terminate();
        let _ = timeout(GRACE, tree.wait()).await;
    }
    "lro stopped it".into()
}

async fn read_stderr(stderr: ChildStderr, name: Arc<str>, secrets: Secrets, tail: StderrTail, inbox: Arc<dyn Inbox>) {
    let mut stderr = BufReader::new(stderr);
    let mut bytes = Vec::new();
    while let Ok(1..) = (&mut stderr).take(LONGEST_LINE).read_until(b'\n', &mut bytes).await {
        let line = secrets.mask(String::from_utf8_lossy(&bytes).trim_end());
        bytes.clear();
        if !line.is_empty() {
            tracing::info!(target: "stderr", upstream = &*name, "{line}");
            let mut tail = tail.lock();
            if tail.len() == QUOTED_LINES {
                tail.pop_front();
            }
            tail.push_back(line.chars().take(400).collect());
        }
        inbox.take_stderr(line);
        keep_pace(&*inbox).await;
    }
}
