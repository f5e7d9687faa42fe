//! The one call of `lro call` or `lro tasks rerun`, with the person at the terminal as its host.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::Instant;

use super::exit::Exit;
use super::output::{self, CYAN, YELLOW};
use super::question::{Asking, Keyboard};
use super::spinner::Spinner;
use crate::admin::view::WholeTask;
use crate::admin::{self, PersonsAnswer, Rerun, TypedArguments};
use crate::app::{self, App, Error, Process, Result};
use crate::config::{Action, Config, FirstLoad, NoticeEvent, Source};
use crate::os::{self, Signals};
use crate::protocol::{Capabilities, Notification, NotificationSink, Profile, Request, Revision};
use crate::proxy::{Call, Promotion, Proxy, UpstreamView, Waited, Waiter, party_of, route_typed_call, start_call};
use crate::task::{Groups, LiveTask, Outcome, Principal, Serving, Task, TaskEvent, envelope};
use crate::upstream::{InstanceKey, Introduction};

pub struct TerminalCall {
    pub tool: String,
    pub arguments: TypedArguments,
    /// For a rerun, which is a task at once. `arguments` then change those of this one.
    pub earlier: Option<Rerun>,
    pub manner: CallManner,
    pub source: Source,
    pub json: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum CallManner {
    Awaited,
    /// It is a task at once, and the shell goes on. The process must have detached.
    Detached,
}

/// What the person sees of the call, and types for it.
struct Terminal {
    spinner: Arc<Spinner>,
    keyboard: Option<Keyboard>,
}

/// Shows the call's progress as its task would, with secrets masked.
struct ProgressSink {
    spinner: Arc<Spinner>,
    proxy: Arc<Proxy>,
}

/// What the proxy gives back for the call: its outcome, or the task that it became.
enum CallReturn {
    Ended(Outcome),
    Handle(Arc<LiveTask>),
}

impl TerminalCall {
    pub fn run(self, first: FirstLoad, process: &mut Process) -> Result<Exit> {
        let keyboard = Keyboard::if_present();
        let can_be_asked = self.can_be_asked(&first.config, keyboard.is_some());
        app::block_on(async {
            let mut signals = Signals::new()?;
            let mut front_signals = process.front_signals()?;
            let app = App::start(&self.source, first, Serving::Call, &process.log).await?;
            let mut terminal = Terminal { spinner: Arc::new(Spinner::start(&self.tool, Duration::ZERO)), keyboard };
            if terminal.spinner.is_live {
                process.log.share_terminal();
            }
            let returned = tokio::select! {
                returned = self.call(&app.proxy, can_be_asked, &mut terminal) => returned,
                () = app.stopped(&mut signals) => Ok(CallReturn::Ended(Outcome::Cancelled)),
                _ = front_signals() => Ok(CallReturn::Ended(Outcome::Cancelled)),
            };
            let envelope = match returned {
                Ok(CallReturn::Handle(live)) if self.is_detached() => {
                    terminal.spinner.clear();
                    let task = live.task();
                    drop(live);
                    return detach(&task, self.json, &app, signals, process).await;
                }
                Ok(CallReturn::Handle(live)) => {
                    terminal.note(&self.handle_note(&live.task()));
                    let ended = terminal.follow(&app.proxy, &live, app.stopped(&mut signals)).await;
                    app.proxy.tasks.results.mark_collected(&live.task());
                    ended
                }
                Ok(CallReturn::Ended(outcome)) => Ok(envelope::of_call(&outcome)),
                Err(error) => Err(error),
            };
            terminal.spinner.clear();
            process.log.flush();
            let exit = envelope.and_then(|envelope| Ok(output::outcome(&envelope, self.json)?));
            app.abort().await;
            exit
        })
    }

    fn is_detached(&self) -> bool {
        self.manner == CallManner::Detached
    }

    /// A tool may ask only if someone will learn of its question. Otherwise it had better go on without.
    fn can_be_asked(&self, config: &Config, has_keyboard: bool) -> bool {
        match self.manner {
            _ if self.earlier.is_some() => true,
            CallManner::Awaited => has_keyboard,
            CallManner::Detached => has_keyboard || config.tells_of(NoticeEvent::Question),
        }
    }

    fn handle_note(&self, task: &Task) -> String {
        match self.earlier {
            Some(_) => format!("{CYAN}⟳{CYAN:#} started task {}", task.id),
            None => format!("{CYAN}⟳{CYAN:#} promoted to task {} after {}", task.id, output::duration(task.elapsed())),
        }
    }

    async fn call(&self, proxy: &Arc<Proxy>, can_be_asked: bool, terminal: &mut Terminal) -> Result<CallReturn> {
        let capabilities = Capabilities::new(if can_be_asked { Rerun::CAPABILITIES } else { "{}" });
        let profile = Profile { capabilities, ..Profile::default() };
        let introduction =
            Introduction::Host { revision: Revision::NEWEST_OLD, profile: profile.clone(), initialize: None };
        proxy.upstreams.introduce(introduction);
        let caller = app::local_caller(&self.source);
        let principal = Principal { caller: &caller, groups: Groups::NONE };
        let upstreams = UpstreamView { all: &proxy.upstreams, key: InstanceKey::default(), principal };
        let destination = route_typed_call(upstreams, &self.tool).await;
        let destination = destination.map_err(|error| Error::Other(error.message))?;
        let route = &destination.route;
        let state = destination.upstream.state(destination.key);
        if self.is_detached() && state.lacks_sign_in() && !can_be_asked && route.rules.action != Action::Approve {
            // The task would fail at once, and unseen.
            return Err(Error::Other(state.problem(&destination.upstream.name)));
        }
        if route.definition.is_none() && state.is_ready() {
            let warning = output::block(&proxy.upstreams.snapshot().unknown_tool(&self.tool).message);
            terminal.note(&format!(
                "{YELLOW}{warning}\nIt is sent anyway, as some servers don't list all their tools{YELLOW:#}"
            ));
        }
        let typed = self.arguments.for_tool(route.definition.as_deref());
        let (arguments, promotion) = match (&self.earlier, self.manner) {
            (None, CallManner::Awaited) => (typed, Promotion::by(&route.rules)),
            (None, CallManner::Detached) => (typed, Promotion::Now),
            (Some(rerun), _) => {
                rerun.check_route(&route.target)?;
                (rerun.arguments(&typed), Promotion::Now)
            }
        };
        let call = Call {
            party: party_of(&caller),
            caller,
            groups: Groups::default(),
            profile,
            request: Request::tool_call(&self.tool, &arguments),
            arrived: Instant::now(),
            wants_progress: !self.is_detached(),
            promotion,
            sink: Arc::new(ProgressSink { spinner: terminal.spinner.clone(), proxy: proxy.clone() }),
        };
        match start_call(proxy, destination, call).await {
            Ok(waiter) => terminal.await_run(waiter).await,
            Err(refusal) => Ok(CallReturn::Ended(Outcome::Failed(refusal.to_failure()))),
        }
    }
}

/// Prints the task's id, lets the shell go on, and stays in the background until the task ends.
async fn detach(task: &Task, json: bool, app: &App, mut signals: Signals, process: &mut Process) -> Result<Exit> {
    // The task runs whether or not anyone reads its id.
    let _ = if json { output::json(&envelope::summary(task).end()) } else { output::line(&task.id.to_string()) };
    app.go_to_background();
    process.release(Exit::Success as u8);
    tokio::select! {
        () = app.finish() => {}
        () = app.stopped(&mut signals) => app.abort().await,
    }
    Ok(Exit::Success)
}

impl Terminal {
    async fn await_run(&mut self, mut waiter: Waiter) -> Result<CallReturn> {
        loop {
            match waiter.wait().await {
                Waited::Ended(task) => return Ok(CallReturn::Ended(task.outcome().unwrap_or(Outcome::Cancelled))),
                Waited::Refused(refusal) => return Ok(CallReturn::Ended(Outcome::Failed(refusal.to_failure()))),
                Waited::Promoted => return Ok(CallReturn::Handle(waiter.live.clone())),
                Waited::Asked => self.answer(&waiter.live).await?,
            }
        }
    }

    /// Follows the task to its end, and returns its envelope. `stop` cancels it.
    async fn follow(&mut self, proxy: &Proxy, live: &LiveTask, stop: impl Future<Output = ()>) -> Result<String> {
        let can_answer = self.keyboard.is_some();
        let follow = async {
            let needs_terminal = |task: &Task| task.has_ended() || (can_answer && task.needs_input());
            while !self.spinner.follow(live, needs_terminal).await.has_ended() {
                self.answer(live).await?;
            }
            Result::Ok(())
        };
        tokio::select! {
            ended = follow => ended?,
            () = stop => {
                live.update(TaskEvent::Cancel { by: os::user_name() }).await?;
            }
        }
        Ok(WholeTask::without_request(&proxy.tasks, live.task()).await?.outcome().end())
    }

    /// The tool is told if the person gives no answer.
    async fn answer(&mut self, live: &LiveTask) -> Result<()> {
        let Ok(question) = admin::open_question(&live.task()) else { return Ok(()) };
        let _pause = self.spinner.pause();
        let submit = async |answer| admin::answer(live, &question, answer, &os::user_name()).await;
        let withdrawn = live.when(|task| !task.is_asking(&question.key)).map(|_| Ok(()));
        if let Some(keyboard) = self.keyboard.as_mut().filter(|_| question.is_for_a_person())
            && keyboard.ask(&question, withdrawn, &submit).await? != Asking::InputEnded
        {
            return Ok(());
        }
        match submit(PersonsAnswer::Dismiss).await {
            Ok(()) | Err(admin::AdminError::WrongState(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    fn note(&self, text: &str) {
        let _pause = self.spinner.pause();
        output::note(text);
    }
}

impl NotificationSink for ProgressSink {
    fn notify(&self, notification: &Notification) {
        if notification.method() == "notifications/progress" {
            self.spinner.show(&self.proxy.logs.progress(&notification.params()));
        }
    }
}
