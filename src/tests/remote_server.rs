//! An upstream on HTTP whose streams break. A call is posted once: only its stream is resumed.

use axum::http::Method;

use super::support::*;

/// After a host's call has been posted.
async fn posted() -> (Rig, FakeHost, RemoteRequest) {
    let mut rig = Rig::new("defaults.mode = 'passthrough'\nupstreams.u.url = 'http://localhost/mcp'");
    let mut host = FakeHost::old_era(&rig.proxy).await;
    host.send("tools/call", json!({ "name": "work", "_meta": { "progressToken": 7 } }));
    let post = rig.remote_request().await;
    assert_eq!(post.message["method"], "tools/call");
    (rig, host, post)
}

async fn resumption(rig: &mut Rig, after_event: &str) -> RemoteRequest {
    let get = rig.remote_request().await;
    assert_eq!((&get.method, get.headers["last-event-id"].to_str().unwrap()), (&Method::GET, after_event));
    get
}

#[tokio::test(start_paused = true)]
async fn a_stream_is_resumed_after_its_last_event_and_the_pause_that_it_asks_for() {
    let (mut rig, mut host, post) = posted().await;
    let call = post.message.clone();
    let start = Instant::now();
    post.stream("id: a\nretry: 3000\ndata:\n\n".into());
    let get = resumption(&mut rig, "a").await;
    assert_eq!(start.elapsed(), 3 * SECOND);

    // The event that breaks off does not count.
    get.stream(format!("id: b\ndata: {}\n\nid: c\ndata: {{\"jsonrpc", FakeServer::progress_for(&call)));
    assert_eq!(host.peer.next().await["params"]["progressToken"], 7);
    resumption(&mut rig, "b").await.refuse(503);
    resumption(&mut rig, "b").await.stream(format!("id: c\ndata: {}\n\n", FakeServer::result_for(&call, "done")));
    assert_eq!(text(&host.peer.next().await), "done");
    assert!(rig.sends_only_cancels().await);
}

#[tokio::test(start_paused = true)]
async fn a_stream_is_resumed_ever_more_slowly_until_the_calls_timeout() {
    let (mut rig, mut host, post) = posted().await;
    post.stream("id: a\ndata:\n\n".into());
    let start = Instant::now();
    let mut attempts = 0;
    while start.elapsed() < 60 * MINUTE - 10 * SECOND {
        drop(resumption(&mut rig, "a").await);
        attempts += 1;
    }
    assert_eq!(attempts, 364);
    assert_has(text(&host.peer.next().await), "`timeout` of 1h");
    assert!(rig.sends_only_cancels().await);
}

#[tokio::test(start_paused = true)]
async fn a_resumption_that_is_refused_ends_the_call() {
    let (mut rig, mut host, post) = posted().await;
    post.stream("id: a\ndata:\n\n".into());
    resumption(&mut rig, "a").await.refuse(404);
    assert_has(text(&host.peer.next().await), "may have run");
    assert!(rig.sends_only_cancels().await);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_only_accepted_fails_if_there_is_no_stream_for_its_reply() {
    let (mut rig, mut host, post) = posted().await;
    post.refuse(202);
    assert_has(text(&host.peer.next().await), "no stream on which to reply");
    assert!(rig.sends_only_cancels().await);
}

#[tokio::test(start_paused = true)]
async fn a_call_waits_for_a_server_that_cannot_be_reached_until_its_startup_timeout() {
    let (mut rig, mut host, mut post) = posted().await;
    let upstream = rig.proxy.upstreams.snapshot().upstreams[0].clone();
    let start = Instant::now();
    let failed = loop {
        post.fail_to_connect();
        tokio::select! {
            next = rig.remote_request() => post = next,
            reply = host.peer.next() => break reply,
        }
    };
    assert!((60..63).contains(&start.elapsed().as_secs()));
    assert_has(text(&failed), "is not available: refused");
    assert!(!upstream.state(Default::default()).is_ready());

    let ping = rig.remote_request().await;
    assert_eq!(ping.message["method"], "ping");
    ping.refuse(200);
    sleep(SECOND).await;
    assert!(upstream.state(Default::default()).is_ready());
    assert_eq!(upstream.state(Default::default()).restarts, 0);
}

#[tokio::test(start_paused = true)]
async fn a_stream_without_event_ids_is_not_resumed_and_its_call_not_posted_again() {
    let (mut rig, mut host, post) = posted().await;
    post.stream(": nothing yet\n\n".into());
    assert_has(text(&host.peer.next().await), "its stream ended before the reply");
    assert!(rig.sends_only_cancels().await);
}

#[tokio::test(start_paused = true)]
async fn an_event_id_that_fits_in_no_header_ends_the_call() {
    let (_rig, mut host, post) = posted().await;
    post.stream("id: a\u{1}\ndata:\n\n".into());
    assert_has(text(&host.peer.next().await), "its stream ended before the reply");
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_is_too_large_for_the_general_stream_fails_its_own_call_alone() {
    let upstream = "upstreams.u = { url = 'http://localhost/mcp', headers.x-general-stream = 'yes' }";
    let mut rig = Rig::new(&format!("limits.max_message = '64KiB'\ndefaults.mode = 'passthrough'\n{upstream}"));
    let mut host = FakeHost::old_era(&rig.proxy).await;
    let general = rig.remote_request().await;
    host.begin("work", "");
    let accepted = rig.remote_request().await;
    let small = FakeServer::result_for(&accepted.message, "small");
    accepted.refuse(202);
    let id = host.begin("work", "");
    let not_yet_accepted = rig.remote_request().await;
    let large = FakeServer::result_for(&not_yet_accepted.message, &"x".repeat(100_000));

    general.stream(format!("id: a\ndata: {large}\n\n"));
    let failed = host.peer.next().await;
    assert_eq!(failed["id"], id);
    assert_has(failed, "limits.max_message");
    resumption(&mut rig, "a").await.stream(format!("id: b\ndata: {small}\n\n"));
    assert_eq!(text(&host.peer.next().await), "small");
}
