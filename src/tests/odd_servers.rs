//! Servers' habits that depend on time, or that the official client can't bring about. The rest are
//! in `interop/habits`.

use super::support::*;

fn error_for(request: &Value, code: i64, message: &str) -> Value {
    json!({ "jsonrpc": "2.0", "id": request["id"], "error": { "code": code, "message": message } })
}

/// A new-era host, and a new-era server that has given this list.
async fn listed(capabilities: Value, list: Value) -> (Rig, FakeHost, FakeServer) {
    let mut rig = Rig::new("defaults.on_interrupt = 'retry'\nupstreams.u.command = 'manual'");
    let mut host = FakeHost::new_era(&rig.proxy);
    host.send("tools/list", json!({}));
    let mut server = rig.server().await;
    let discover = server.peer.next().await;
    server.reply_with(&discover, &json!({ "supportedVersions": ["2026-07-28"], "capabilities": capabilities }));
    for request in server.peer.drain().await {
        if request["method"] == "tools/list" {
            server.reply_with(&request, &list);
        } else {
            let params = json!({ "_meta": { "io.modelcontextprotocol/subscriptionId": request["id"] } });
            server.peer.send(json!({ "method": "notifications/subscriptions/acknowledged", "params": params }));
        }
    }
    host.peer.next().await;
    (rig, host, server)
}

#[tokio::test(start_paused = true)]
async fn a_list_is_trusted_for_its_ttl_or_else_while_changes_can_arrive() {
    for (announces, ttl, fetches) in [
        (true, json!(null), [false, false]),
        (false, json!(null), [true, true]),
        (true, json!(60_000), [false, true]),
        (false, json!(60_000), [false, true]),
    ] {
        let list = json!({ "tools": [], "ttlMs": ttl });
        let (_rig, mut host, mut server) = listed(json!({ "tools": { "listChanged": announces } }), list.clone()).await;
        for is_fetched in fetches {
            sleep(40 * SECOND).await;
            host.send("tools/list", json!({}));
            let asked = server.peer.drain().await;
            assert_eq!(!asked.is_empty(), is_fetched, "{announces} {ttl}");
            asked.iter().for_each(|request| server.reply_with(request, &list));
            host.peer.next().await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_is_given_up_after_20_seconds_and_fetched_again() {
    let (_rig, mut host, mut server) = listed(json!({ "tools": {} }), json!({ "tools": [] })).await;
    let start = Instant::now();
    host.request("tools/list", json!({})).await;
    let unanswered = server.peer.next().await;
    assert_eq!(server.peer.next().await["params"]["requestId"], unanswered["id"]);
    assert_eq!(start.elapsed().as_secs(), 20);
    assert_eq!(server.peer.next().await["method"], "tools/list");
}

#[tokio::test(start_paused = true)]
async fn only_an_unknown_id_means_that_a_task_is_forgotten() {
    let (_rig, mut host, mut server) = listed(json!({ "tools": {} }), json!({ "tools": [{ "name": "work" }] })).await;
    host.begin("work", "");
    let call = server.call().await;
    server.reply_with(&call, &json!({ "resultType": "task", "taskId": "t", "status": "working" }));
    for (code, message) in [(-32603, "Busy"), (-32000, "Rate limited"), (0, "No"), (-32602, "What task?")] {
        let poll = server.peer.next().await;
        assert_eq!(poll["method"], "tasks/get");
        server.peer.send(error_for(&poll, code, message));
    }
    server.call().await;
}

#[tokio::test(start_paused = true)]
async fn the_first_instance_serves_if_a_second_cannot_start() {
    for is_silent in [false, true] {
        let mut rig = Rig::new("upstreams.u.command = 'manual'");
        let client = WebClient::new(&rig.proxy);
        let mut first = rig.server().await;
        let discover = first.peer.next().await;
        first.reply_with(&discover, &json!({ "supportedVersions": ["2026-07-28"], "capabilities": { "tools": {} } }));
        first.answer_routinely().await;
        sleep(MINUTE).await;
        assert!(rig.started_servers().is_empty(), "no client has needed a second");

        let start = Instant::now();
        let session = client.initialize().await.unwrap();
        let _second = is_silent.then_some(rig.server().await);
        let call = async {
            let call = first.call().await;
            first.reply(&call, "done");
        };
        tokio::join!(client.request(Some(&session), "tools/call", json!({ "name": "work" })), call);
        assert!(start.elapsed() < 6 * SECOND);
        sleep(10 * MINUTE).await;
        assert!(rig.started_servers().is_empty(), "it is not tried again");
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_is_never_ready_is_started_three_times_and_then_on_demand() {
    let mut rig = Rig::new("upstreams.u.command = 'manual'");
    let mut host = FakeHost::old_era(&rig.proxy).await;
    sleep(100 * MINUTE).await;
    assert_eq!(rig.started_servers().len(), 3);
    assert_has(&host.peer.next().await["params"]["data"], "`u` is not available: it was not ready within");
    assert_has(&FakeHost::new_era(&rig.proxy).met().await.greeting["instructions"], "only when a request needs it");

    host.begin("work", "");
    let mut server = rig.server().await;
    server.answer_routinely().await;
    server.answer_routinely().await;
    server.call().await;
}

#[tokio::test(start_paused = true)]
async fn a_link_that_is_declined_ends_the_call_without_sending_it_again() {
    let (_rig, mut host, mut server) = Rig::ready_for(Era::New, PYTHON, UPSTREAM).await;
    host.capabilities = json!({ "elicitation": { "url": {} } });
    host.send("tools/call", json!({ "name": "work" }));
    let mut refusal = error_for(&server.call().await, -32042, "Sign in");
    refusal["error"]["data"] =
        json!({ "elicitations": [{ "mode": "url", "url": "https://example.com", "elicitationId": "e" }] });
    server.peer.send(refusal);
    let asking = host.peer.next().await["result"].take();
    assert_eq!(asking["inputRequests"]["link-0"]["params"], json!({ "mode": "url", "url": "https://example.com" }));

    let answers = json!({ "link-0": { "action": "decline" } });
    let params = json!({ "name": "work", "requestState": asking["requestState"], "inputResponses": answers });
    assert_has(host.request("tools/call", params).await, "they declined");
    assert_eq!(server.peer.drain().await, [] as [Value; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_line_of_a_json_log_on_stdout_is_no_message() {
    let (_rig, mut host, mut server) = Rig::ready("limits.max_message = '64KiB'").await;
    host.begin("work", "");
    let call = server.call().await;
    let id = &call["id"];
    for line in [
        format!(r#"{{"level":"warn","id":{id},"error":"cache miss"}}"#),
        format!(r#"{{"level":"info","id":{id},"error":null}}"#),
        format!(r#"{{"id":{id},"result":{{}},"took":NaN}}"#),
        format!(r#"{{"id":{id},"error":"cache miss"}}"#),
        format!(r#"[{{"id":{id},"name":"a","result":{{}}}}]"#),
        format!(r#"{{"level":"warn","id":{id},"error":"x"}} (3ms)"#),
        format!(r#"{{"level":"warn","id":{id},"error":"{}"}}"#, "x".repeat(100_000)),
        format!(r#"12:00 INFO {{"id":{id},"result":{{}}}}"#),
        r#"{"level":30,"id":"req-7","method":"GET"}"#.into(),
        r#"{"level":30,"method":"GET","url":"/x"}"#.into(),
    ] {
        server.peer.send_text(line.clone());
        assert_eq!([host.peer.drain().await, server.peer.drain().await].concat(), [] as [Value; 0], "{line:.99}");
    }
    server.peer.send(json!({ "jsonrpc": "2.0", "id": id, "result": { "content": [] }, "took": 1 }));
    assert_eq!(host.peer.next().await["result"], json!({ "content": [] }));
}

#[tokio::test(start_paused = true)]
async fn a_server_that_never_says_jsonrpc_may_add_members() {
    let mut rig = Rig::new("upstreams.u = { command = 'manual', protocol = '2025-11-25' }");
    let mut host = FakeHost::new_era(&rig.proxy);
    host.send("tools/list", json!({}));
    let mut server = rig.server().await;
    for _handshake_and_list in 0..2 {
        let reply = routine_reply("old", &server.peer.next().await).unwrap();
        server.peer.send(json!({ "id": reply["id"], "result": reply["result"], "took": 1 }));
    }
    assert_eq!(names(&host.peer.next().await), ["work", "other"]);
}
