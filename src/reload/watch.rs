//! Waits for one save of a file, however it is saved.

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use notify::event::{AccessKind, AccessMode, ModifyKind};
use notify::{Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::watch;

/// A save is often several steps, such as a delete and a write.
const QUIET: Duration = Duration::from_millis(50);
/// How long a writer that keeps the file open may pause before what is there counts as the whole.
const WRITERS_PAUSE: Duration = Duration::from_secs(5);
/// Only Linux says when a writer closes a file.
const REPORTS_CLOSE: bool = cfg!(target_os = "linux");
const MAX_LINKS: usize = 40;

pub struct Watch {
    activity: watch::Receiver<Activity>,
    _watcher: RecommendedWatcher,
}

#[derive(Clone, Copy, PartialEq)]
enum Activity {
    Writing,
    Done,
}

impl Watch {
    pub fn start(file: &Path) -> notify::Result<Self> {
        let steps = steps_to(file);
        // Folders see a rename or a swap. The file itself sees a write through a bind mount.
        let folders = steps.iter().filter_map(|step| step.parent());
        let watched: Vec<_> = folders.chain(steps.last().map(PathBuf::as_path)).map(Path::to_path_buf).collect();
        let (relevant, (report, mut activity)) = ([&steps[..], &watched].concat(), watch::channel(Activity::Done));
        let on_event = move |event: notify::Result<Event>| {
            let Ok(event) = event else { return };
            if event.need_rescan() || event.paths.iter().any(|path| relevant.iter().any(|ours| ours == path)) {
                let before = *report.borrow();
                activity_after(event.kind, before).map(|now| report.send_replace(now));
            }
        };
        let config = notify::Config::default().with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE);
        let mut watcher = RecommendedWatcher::new(on_event, config)?;
        let results = watched.iter().map(|path| watcher.watch(path, RecursiveMode::NonRecursive));
        results.reduce(Result::or).unwrap_or(Ok(()))?;
        if steps != steps_to(file) {
            activity.mark_changed();
        }
        Ok(Self { activity, _watcher: watcher })
    }

    pub async fn saved(mut self) {
        let _ = self.activity.changed().await;
        // A file that never stops changing is still read now and then.
        let latest = tokio::time::Instant::now() + 4 * QUIET;
        loop {
            let pause = match *self.activity.borrow_and_update() {
                Activity::Writing => WRITERS_PAUSE,
                Activity::Done => QUIET.min(latest.saturating_duration_since(tokio::time::Instant::now())),
            };
            if pause.is_zero() || !matches!(tokio::time::timeout(pause, self.activity.changed()).await, Ok(Ok(()))) {
                return;
            }
        }
    }
}

/// `None` for an event that changes nothing.
fn activity_after(event: EventKind, before: Activity) -> Option<Activity> {
    match event {
        EventKind::Modify(ModifyKind::Data(_)) if REPORTS_CLOSE => Some(Activity::Writing),
        EventKind::Modify(ModifyKind::Metadata(_)) => Some(before),
        EventKind::Access(AccessKind::Close(AccessMode::Write)) => Some(Activity::Done),
        EventKind::Access(_) => None,
        _ => Some(Activity::Done),
    }
}

/// Each link on the way to the file, and last the file itself or the first part that is missing.
fn steps_to(file: &Path) -> Vec<PathBuf> {
    let (mut steps, mut reached, mut rest) = (Vec::new(), PathBuf::new(), file.to_path_buf());
    loop {
        let mut parts = rest.components();
        match parts.next() {
            Some(Component::ParentDir) => drop(reached.pop()),
            Some(Component::CurDir) => {}
            Some(part) => reached.push(part),
            None => break,
        }
        rest = match reached.read_link() {
            Ok(target) if steps.len() < MAX_LINKS => {
                steps.push(reached.clone());
                reached.pop();
                target.join(parts.as_path())
            }
            _ if reached.exists() => parts.as_path().into(),
            _ => break,
        };
    }
    steps.push(reached);
    steps
}
