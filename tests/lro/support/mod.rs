//! What the tests share: a folder to work in, a scriptable upstream, and a host.

pub mod database;
mod disk;
mod fixture;
mod host;
mod samples;
mod sandbox;
#[allow(dead_code, reason = "the tests in one process use the rest")]
pub mod signer;
pub mod source;
mod terminal;
pub mod web;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use disk::SmallDisk;
pub use fixture::ARGS as FIXTURE_ARGS;
pub use host::{Host, Kind, envelope, text};
use rustix::process::{Pid, Signal};
pub use samples::{SECRET, Sample};
pub use sandbox::{KEEP_NOTICES, Ran, Sandbox, Server, upstream};
pub use serde_json::{Value, json};
pub use terminal::Terminal;

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        match probe() {
            Some(found) => return found,
            None if start.elapsed() > PATIENCE => panic!("gave up waiting until {what}"),
            None => std::thread::sleep(Duration::from_millis(10)),
        }
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

#[track_caller]
pub fn assert_has(whole: impl ToString, part: &str) {
    let whole = whole.to_string();
    assert!(whole.contains(part), "{part:?} is not in:\n{whole:.3000}");
}

pub fn signal(pid: u32, signal: Signal) {
    let _ = rustix::process::kill_process(Pid::from_raw(pid as i32).unwrap(), signal);
}

/// A zombie has ended: in a container, no one may be there to collect it. But its files are open until its last
/// thread has gone too.
pub fn is_running(pid: u32) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let is_zombie = status.contains("\nState:\tZ") && status.contains("\nThreads:\t1\n");
    rustix::process::test_kill_process(Pid::from_raw(pid as i32).unwrap()).is_ok() && !is_zombie
}

/// Each file under a path of the project, with its text.
pub fn project_files(path: impl AsRef<Path>) -> Vec<(PathBuf, String)> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| project_files(entry.unwrap().path())).collect(),
        Err(_) if path.extension().is_some_and(|kind| kind == "png") => Vec::new(),
        Err(_) => vec![(path.clone(), std::fs::read_to_string(path).unwrap())],
    }
}

/// Compares with `snapshots/NAME.snap`, less what differs from run to run.
#[track_caller]
pub fn snapshot(name: &str, text: &str) {
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path("../../../snapshots");
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    for (pattern, mask) in [
        (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "<id>"),
        (r"wrapped/[0-9a-f]+/", "wrapped/<digest>/"),
        (r"q-[0-9a-f]{8}-[0-9a-f]{4}", "<key>"),
        (r"\d{4}-\d\d-\d\dT[\d:.]+Z", "<time>"),
        (r#""(ttl|ttlMs|elapsed_seconds)":[1-9]\d*|"(elapsed_seconds)":0"#, r#""$1$2":<number>"#),
        (r#""requestState":"[^"]+""#, r#""requestState":"<signed>""#),
    ] {
        settings.add_filter(pattern, mask);
    }
    settings.bind(|| insta::assert_snapshot!(name, text));
}
