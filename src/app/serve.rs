//! The life of a serving process, on stdio or on HTTP.

use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::running::spawn_chore;
use super::{App, Error, FailedStart, Process, Result, block_on, local_caller};
use crate::admin::page;
use crate::config::{Config, FirstLoad, Source, base_of};
use crate::downstream;
use crate::os::{self, Signal, Signals};
use crate::proxy::take_over_forever;
use crate::task::{Caller, Serving};
use crate::upstream::{Health, InstanceKey};

/// With no task to finish, the host's process lasts this long at most for the upstreams to exit.
const LINGER: Duration = Duration::from_millis(200);

/// It fails only before it has read anything from the host.
pub fn serve_stdio(source: &Source, first: FirstLoad, process: &mut Process) -> Result<()> {
    process.detach(&first.config)?;
    block_on(live_on_stdio(source, first, process))
}

async fn live_on_stdio(source: &Source, first: FirstLoad, process: &mut Process) -> Result<()> {
    let mut own_signals = Signals::new()?;
    let mut front_signals = process.front_signals()?;
    let app = App::start(source, first, Serving::Stdio, &process.log).await?;
    check_command(source, &app).await?;
    FailedStart::forget(source);
    let proxy = &app.proxy;
    let caller = local_caller(source);
    let own = caller.clone();
    spawn_chore(take_over_forever(proxy.clone(), move |caller| *caller == own));

    let life = async {
        let front_gone = async {
            // With no file to reload, a hang-up means what it does to any other server.
            while front_signals().await == Signal::Reload && source.path().is_some() {
                app.reload();
            }
        };
        let (input, output) = os::stdio()?;
        downstream::stdio::serve(proxy, app.hosts.clone(), caller, input, output, front_gone).await;
        proxy.lose_host();
        let mut finish = std::pin::pin!(app.finish());
        if !proxy.runs.listed_tasks().is_empty() || timeout(LINGER, &mut finish).await.is_err() {
            app.go_to_background();
            process.release(0);
            finish.await;
        }
        Ok(())
    };
    tokio::select! {
        ended = life => return ended,
        () = app.stopped(&mut own_signals) => {}
    }
    app.abort().await;
    Ok(())
}

pub async fn serve_http(source: &Source, first: FirstLoad, listen: String, process: &Process) -> Result<()> {
    os::raise_descriptor_limit();
    os::grow_descriptor_table();
    let mut signals = Signals::new()?;
    let listener = bind(&listen, &first.config).await?;
    let url = format!("http://{}/mcp", listener.local_addr()?);
    let app = App::start(source, first, Serving::Http(url.clone()), &process.log).await?;
    check_command(source, &app).await?;
    spawn_chore(take_over_forever(app.proxy.clone(), |caller| !matches!(caller, Caller::Local(_))));
    tracing::info!("listening on {url}");
    if app.proxy.config().server.needs_token {
        tracing::info!("the page is at {}", page::address(base_of(&url)));
    }

    let stop = CancellationToken::new();
    // A second signal cuts the drain short.
    let stopped_twice = async {
        app.stopped(&mut signals).await;
        stop.cancel();
        app.stopped(&mut signals).await;
    };
    tokio::select! {
        served = downstream::http::serve(&app.proxy, app.hosts.clone(), listener, listen, stop.cancelled()) => served?,
        () = stopped_twice => {}
    }
    app.abort().await;
    Ok(())
}

async fn bind(listen: &str, config: &Config) -> Result<TcpListener> {
    let refuse = |cause: &dyn std::fmt::Display| Error::Other(format!("can't listen on {listen}: {cause}"));
    let addresses = tokio::net::lookup_host(listen).await;
    let mut addresses = addresses.map_err(|cause| refuse(&format!("{cause}; write it like 127.0.0.1:8080")))?;
    let address = addresses.next().ok_or_else(|| refuse(&"it has no address"))?;
    if config.server.exposes(address.ip()) {
        return Err(refuse(
            &"anyone on the network could call your tools. Add [server.tokens], \
              listen on 127.0.0.1, or set [server] allow_anonymous = true",
        ));
    }
    let open = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
        // On Windows this option would let a second server take the port.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        socket.listen(4096)
    };
    open().map_err(|cause| refuse(&format!("{cause}; choose another address, or port 0 for any free one")))
}

/// No edit can mend a command line, so a lone server that can't be run is a start-up error.
async fn check_command(source: &Source, app: &App) -> Result<()> {
    let problem = match &app.proxy.upstreams.snapshot().upstreams[..] {
        [sole] if source.given.is_some() => {
            let state = sole.state(InstanceKey::default());
            state.error.filter(|_| state.health == Health::Unusable)
        }
        _ => None,
    };
    let Some(problem) = problem else { return Ok(()) };
    app.abort().await;
    Err(Error::Other(problem))
}
