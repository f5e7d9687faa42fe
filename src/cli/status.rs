//! `lro status`

use std::time::SystemTime;

use clap::Args;

use super::options;
use super::output::{self, BOLD, DIM, GREEN, PLAIN, RED, YELLOW, paint};
use crate::admin::Census;
use crate::app::{self, FailedStart, OpenStores, Result};
use crate::sign_in::{SignIn, SignInStanding};
use crate::task::{Explained, Fact, HostReport, Presence, Serving, Time, UpstreamHealth};

/// Show each live lro on the store: its config, last reload error, upstreams, hosts and tasks; sign-ins; and failed starts
#[derive(Args)]
#[command(after_help = "Example:\n  lro status -c lro.toml")]
pub struct StatusCommand {
    /// Print it as JSON
    #[arg(long)]
    json: bool,
    /// Forget the limits that hosts' time-outs have taught, from each host's next start on
    #[arg(long, conflicts_with = "json")]
    forget_limits: bool,
    #[command(flatten)]
    store: options::StoreOptions,
}

impl StatusCommand {
    pub fn run(self) -> Result<()> {
        if self.forget_limits {
            let forgotten = app::block_on(forget_limits(&self.store))?;
            output::line(&format!(
                "Forgot {}. Restart the hosts that are running.",
                output::count(forgotten, "learned limit")
            ))?;
            return Ok(());
        }
        let failed_starts = FailedStart::recent();
        let (census, counted) = match app::block_on(take_census(&self.store)) {
            Ok(mut census) => {
                let counted = census.uncounted.take().map_or(Ok(()), |error| Err(error.into()));
                (census, counted)
            }
            // What keeps this command from the store may be what kept a server from starting.
            Err(error) if !failed_starts.is_empty() => (Census::default(), Err(error)),
            Err(error) => return Err(error),
        };
        if self.json {
            let mut status = census.to_json();
            status["failed_starts"] = failed_starts.iter().map(FailedStart::to_json).collect();
            output::json(&format!("{status:#}"))?;
            return counted;
        }
        let Census { processes, sign_ins, orphans, .. } = &census;
        let mut parts: Vec<_> = processes.iter().map(|process| describe(process, census.tasks_of(process))).collect();
        if parts.is_empty() && counted.is_ok() {
            parts.push("No lro is running on this store. If yours uses another store, name it with --store.".into());
        }
        parts.extend(sign_ins.iter().filter_map(describe_sign_in));
        parts.extend(failed_starts.iter().map(describe_failure));
        if *orphans > 0 {
            parts.push(format!("Waiting for an lro to take over: {}", output::count(*orphans as u64, "task")));
        }
        output::line(&parts.join("\n\n"))?;
        counted
    }
}

async fn take_census(options: &options::StoreOptions) -> Result<Census> {
    Ok(Census::take(&OpenStores::open(options.find()?).await?.tasks).await?)
}

async fn forget_limits(options: &options::StoreOptions) -> Result<u64> {
    let mut forgotten = 0;
    for tasks in OpenStores::open(options.find()?).await?.tasks {
        let memos = &tasks.store().memos;
        for memo in memos.memos(Time::now()).await?.iter().filter(|memo| matches!(memo.fact, Fact::Limit(_))) {
            forgotten += u64::from(memos.forget(memo.key()).await?);
        }
    }
    Ok(forgotten)
}

fn describe(process: &Presence, tasks: u64) -> String {
    let Presence { version, pid, host, serving, loaded_at, .. } = process;
    let title = format!("lro {version}, pid {pid} on {host}: {serving}");
    if let Some(page) = &process.page {
        return paragraph(&title, &[("address", paint(PLAIN, page))]);
    }
    let age = humantime::parse_rfc3339(loaded_at).ok().and_then(|at| SystemTime::now().duration_since(at).ok());
    let loaded = |file| paint(PLAIN, &format!("{file}, loaded {} ago", output::duration(age.unwrap_or_default())));
    let mut facts = vec![("config", process.config.as_ref().map_or("none".into(), loaded))];
    if let Some(error) = &process.reload_error {
        facts.push(("reload", paint(RED, &format!("✖ {error}"))));
    }
    facts.push(("tasks", format!("{tasks} unfinished")));
    if let Some(file) = &process.log_file {
        facts.push(("log", paint(PLAIN, file)));
    }
    for upstream in &process.upstreams {
        facts.push(("upstream", health(upstream)));
    }
    for host in &process.hosts {
        facts.push(("host", limits(host, serving)));
    }
    for warning in &process.warnings {
        facts.push(("warning", paint(YELLOW, warning)));
    }
    paragraph(&title, &facts)
}

fn describe_failure(FailedStart { at, config, command, error }: &FailedStart) -> String {
    let origins = [("config", config), ("command", command)].into_iter();
    let mut facts: Vec<_> = origins.filter_map(|(label, text)| Some((label, paint(PLAIN, text.as_ref()?)))).collect();
    facts.push(("error", paint(RED, &format!("✖ {error}"))));
    paragraph(&format!("A start failed {} ago", output::duration(Time::now().since(*at))), &facts)
}

/// `None` after a logout, until a server asks again.
fn describe_sign_in(sign_in: &SignIn) -> Option<String> {
    let now = Time::now();
    let facts = match sign_in.standing(now) {
        SignInStanding::SignedOut => return None,
        SignInStanding::Needed(why) => {
            vec![
                ("state", paint(RED, &format!("✖ needed, since {why}"))),
                ("run", paint(PLAIN, &sign_in.login_command)),
            ]
        }
        SignInStanding::SignedIn { issuer, scopes, ends_at } => {
            let life = ends_at.map_or(String::new(), |end| format!(", for {} more", output::duration(end.since(now))));
            let mut facts =
                vec![("state", format!("{GREEN}✔{GREEN:#} signed in{life}")), ("issuer", paint(PLAIN, &issuer))];
            if !scopes.is_empty() {
                facts.push(("scopes", paint(PLAIN, &scopes.join(" "))));
            }
            facts
        }
    };
    Some(paragraph(&format!("Sign-in to {}", sign_in.shown_url), &facts))
}

fn paragraph(title: &str, facts: &[(&str, String)]) -> String {
    let lines: String = facts.iter().map(|(label, fact)| format!("\n  {label:<9} {fact}")).collect();
    paint(BOLD, title) + &lines
}

fn health(
    UpstreamHealth { name, state, protocol, second_protocol, instances, tools, restarts, error }: &UpstreamHealth,
) -> String {
    let (style, mark) = match state.as_str() {
        "ready" => (GREEN, "✔"),
        "idle" => (DIM, "○"),
        "starting" => (YELLOW, "⟳"),
        _ => (RED, "✖"),
    };
    let mut details = format!("{name}: {state}");
    if let Some(protocol) = protocol {
        details += &format!(", {}, {protocol}", output::count(*tools as u64, "tool"));
    }
    if let Some(second) = second_protocol {
        details += &format!(" and {second}");
    }
    if let Some(instances) = instances {
        details += &format!(", running for {}", output::count(*instances as u64, "caller"));
    }
    if *restarts > 0 {
        details += &format!(", {}", output::count(*restarts, "restart"));
    }
    let details = paint(PLAIN, &details);
    let error = error.iter().flat_map(|error| error.lines()).map(|line| format!("\n{:14}{}", "", paint(RED, line)));
    format!("{style}{mark}{style:#} {details}{}", error.collect::<String>())
}

fn limits(host: &HostReport, serving: &Serving) -> String {
    let HostReport { name, version, caller, call_limit, progress_extends, max_result } = host;
    let mut title = format!("{} {version}", if name.is_empty() { "(no name)" } else { name }).trim_end().to_string();
    if let Serving::Http(_) = serving {
        title += &format!(", as {caller}");
    }
    if [call_limit, progress_extends, max_result].iter().all(|limit| limit.value.is_null()) {
        return format!(
            "{} {}",
            paint(PLAIN, &format!("{title}: no limit is known")),
            paint(DIM, &format!("({})", call_limit.why))
        );
    }
    let line = |(key, Explained { value, why }): (&str, &Explained)| {
        let setting = if value.is_null() { format!("{key} is unknown") } else { format!("{key} = {value}") };
        format!("\n{:14}{} {}", "", paint(PLAIN, &format!("{setting:<28}")), paint(DIM, why))
    };
    let keys = [("call_limit", call_limit), ("progress_extends", progress_extends), ("max_result", max_result)];
    paint(PLAIN, &title) + &keys.map(line).concat()
}
