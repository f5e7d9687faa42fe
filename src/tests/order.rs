//! Rows and runs take different ways through the proxy, and neither overtakes the other.

use super::support::*;

/// `other` can't be a row, as its timeout is nearer than a row may live.
const ONE_TOOL_IS_NO_ROW: &str = "tools.other = { mode = 'passthrough', promote_after = 0, timeout = '40ms' }";

fn labels(messages: &[Value]) -> Vec<&str> {
    let label = |message| {
        let message: &Value = message;
        message["params"]["arguments"]["tag"].as_str().or(message["method"].as_str()).unwrap_or("reply")
    };
    messages.iter().map(label).collect()
}

#[tokio::test(start_paused = true)]
async fn the_upstream_gets_messages_in_the_hosts_order() {
    let (_rig, mut host, mut server) = Rig::ready(ONE_TOOL_IS_NO_ROW).await;
    host.begin("other", "run");
    host.begin("work", "row");
    host.send("vendor/method", json!({}));
    host.notify("notifications/roots/list_changed", json!({}));
    host.begin("work", "last");
    let heard = server.peer.drain().await;
    assert_eq!(labels(&heard), ["run", "row", "vendor/method", "notifications/roots/list_changed", "last"]);
}

#[tokio::test(start_paused = true)]
async fn that_holds_for_more_calls_than_tokio_runs_at_a_time() {
    let (_rig, mut host, mut server) = Rig::ready(ONE_TOOL_IS_NO_ROW).await;
    let tags: Vec<_> = (0..500).map(|number| number.to_string()).collect();
    for (tag, tool) in tags.iter().zip(["other", "work", "other"].iter().cycle()) {
        host.begin(tool, tag);
    }
    assert_eq!(labels(&server.peer.drain().await), tags);
}

#[tokio::test(start_paused = true)]
async fn a_cancel_is_ahead_of_the_next_call_and_a_late_reply_goes_nowhere() {
    for age in [MILLISECOND, SECOND] {
        let (_rig, mut host, mut server) = Rig::ready("").await;
        let id = host.begin("work", "first");
        let first = server.call().await;
        sleep(age).await;
        host.cancel(id);
        let next_id = host.begin("work", "second");
        let heard = server.peer.drain().await;
        assert_eq!(labels(&heard), ["notifications/cancelled", "second"], "after {age:?}");
        assert_eq!(heard[0]["params"]["requestId"], first["id"]);

        server.reply(&first, "late");
        server.reply(&heard[1], "in time");
        let replies = host.peer.drain().await;
        assert_eq!((replies.len(), &replies[0]["id"], text(&replies[0])), (1, &json!(next_id), "in time"));
    }
}

#[tokio::test(start_paused = true)]
async fn progress_that_escalates_a_row_is_ahead_of_its_reply() {
    let (_rig, mut host, mut server) = Rig::ready("").await;
    host.send("tools/call", json!({ "name": "work", "_meta": { "progressToken": "mine" } }));
    let call = server.call().await;
    server.report_progress(&call);
    server.report_progress(&call);
    server.reply(&call, "done");
    let heard = host.peer.drain().await;
    assert_eq!(labels(&heard), ["notifications/progress", "notifications/progress", "reply"]);
    assert_eq!(heard[0]["params"]["progressToken"], "mine");
}

#[tokio::test(start_paused = true)]
async fn a_row_fails_with_its_upstream_and_is_not_sent_again() {
    let (mut rig, mut host, mut server) = Rig::ready("").await;
    host.begin("work", "");
    server.call().await;
    drop(server);
    assert_has(text(&host.peer.next().await), "may have run");
    let mut restarted = rig.server().await;
    sleep(MINUTE).await;
    assert_eq!(restarted.peer.drain().await, [] as [Value; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_host_that_leaves_cancels_its_rows() {
    let (_rig, mut host, mut server) = Rig::ready("").await;
    host.begin("work", "");
    let call = server.call().await;
    drop(host);
    assert_eq!(server.peer.next().await["params"]["requestId"], call["id"]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_others_may_join_keeps_its_place() {
    let (_rig, mut host, mut server) = Rig::ready("tools.other.dedupe = true").await;
    host.begin("other", "first");
    host.begin("work", "second");
    assert_eq!(labels(&server.peer.drain().await), ["first", "second"]);
}

#[tokio::test(start_paused = true)]
async fn queued_calls_that_are_cancelled_together_are_never_sent() {
    let (_rig, mut host, mut server) = Rig::ready("tools.work.max_concurrent = 1").await;
    let ids: Vec<_> = (0..40).map(|_| host.begin("work", "queued")).collect();
    assert_eq!(labels(&server.peer.drain().await), ["queued"]);
    for id in ids {
        host.cancel(id);
    }
    assert_eq!(labels(&server.peer.drain().await), ["notifications/cancelled"]);
}

#[tokio::test(start_paused = true)]
async fn a_notification_overtakes_no_question_and_no_reply() {
    let (_rig, mut host, mut server) = Rig::ready("").await;
    let notification = |method| json!({ "jsonrpc": "2.0", "method": method, "params": { "level": "info" } });
    host.send("tools/call", json!({ "name": "work", "_meta": { "progressToken": 1 } }));
    let call = server.call().await;
    server.ask();
    server.peer.send(notification("notifications/elicitation/complete"));
    assert_eq!(labels(&host.peer.drain().await), ["elicitation/create", "notifications/elicitation/complete"]);

    server.reply(&call, "done");
    server.report_progress(&call);
    server.peer.send(notification("notifications/message"));
    let heard = host.peer.drain().await;
    let mut heard = labels(&heard);
    // That withdraws the question.
    heard.retain(|label| *label != "notifications/cancelled");
    assert_eq!(heard, ["reply", "notifications/message"]);
}

#[tokio::test(start_paused = true)]
async fn a_script_gets_all_its_replies_though_some_are_made_at_once() {
    let mut rig = Rig::new(UPSTREAM);
    let script = [
        ("initialize", json!({ "protocolVersion": "2025-06-18" })),
        ("ping", json!({})),
        ("tools/call", json!({ "name": "work" })),
    ];
    let replies = tokio::spawn(FakeHost::run_script(rig.proxy.clone(), script.into()));
    let mut server = rig.server().await;
    let call = server.call().await;
    sleep(10 * SECOND).await;
    server.reply(&call, "done");
    assert_eq!(soon(replies).await.unwrap().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_script_that_has_ended_is_not_waited_for_to_answer() {
    let mut rig = Rig::new(UPSTREAM);
    let script = [
        ("initialize", json!({ "protocolVersion": "2025-11-25", "capabilities": { "elicitation": {} } })),
        ("tools/call", json!({ "name": "work" })),
    ];
    let replies = tokio::spawn(FakeHost::run_script(rig.proxy.clone(), script.into()));
    let mut server = rig.server().await;
    let call = server.call().await;
    server.ask();
    assert_has(server.peer.next().await, "The client can't be reached");
    server.reply(&call, "done");
    assert_has(soon(replies).await.unwrap().concat(), "done");
}

#[tokio::test(start_paused = true)]
async fn a_reload_during_a_drain_keeps_the_upstreams_that_it_still_has_and_starts_none() {
    let (mut rig, mut host, _server) = Rig::ready("").await;
    rig.proxy.drain();
    let added = "upstreams.v = { command = 'old', prefix = 'v_' }";
    for (config, expected) in [
        (format!("{added}\ntools.other.action = 'deny'\nupstreams.u.command = 'both'"), vec!["work"]),
        (added.into(), vec![]),
    ] {
        rig.proxy.upstreams.apply(read_config(&config));
        host.peer.drain().await;
        assert_eq!(names(&host.request("tools/list", json!({})).await), expected);
        assert!(rig.started_servers().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiting_call_is_denied_even_if_its_upstream_is_disabled_with_the_same_edit() {
    let (rig, mut host, mut server) = Rig::ready("defaults.max_concurrent = 1").await;
    host.begin("work", "first");
    host.begin("work", "second");
    let first = server.call().await;
    rig.proxy.upstreams.apply(read_config(&format!("{UPSTREAM}enabled = false\ntools.work.action = 'deny'")));
    assert!(rig.proxy.upstreams.snapshot().catalog.problems.is_empty());
    server.reply(&first, "done");
    assert_has(json!(host.peer.drain().await), "is not allowed here");
    assert_eq!(server.peer.drain().await, [] as [Value; 0]);
}
