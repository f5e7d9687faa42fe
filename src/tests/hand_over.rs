//! When each host gets its handle, and what it hears until then.

use std::time::Duration;

use http_body_util::BodyExt;

use super::support::*;
use crate::downstream::http::drain;
use crate::task::{CHECK_TOOL, StoreError};

/// How long a silent call and then a check of it take to be answered, in seconds.
async fn waits(info: ClientInfo, config: &str) -> [f64; 2] {
    let (_rig, mut host, _server) = Rig::ready_for(Era::Old, info, config).await;
    let start = Instant::now();
    host.begin("work", "");
    let handle = envelope(&host.peer.next().await);
    let handed_over = Instant::now();
    assert_eq!(envelope(&host.check_with(json!({ "id": handle["task_id"] })).await)["status"], "running");
    [handed_over - start, handed_over.elapsed()].map(|wait| wait.as_secs_f64())
}

#[tokio::test(start_paused = true)]
async fn a_handle_and_a_check_come_shortly_before_the_limit_of_a_known_host() {
    for (info, rules, expected) in [
        (CODEX, "", [285.0, 285.0]),
        (GEMINI, "", [585.0, 585.0]),
        (OPENCODE, "", [54.0, 54.0]),
        (CLAUDE_CODE, "", [1785.0, 1785.0]),
        (("codex-mcp-client", "1.0.0-beta.1"), "", [285.0, 285.0]),
        (("codex-mcp-client", "0.99.9"), "", [20.0, 20.0]),
        (PYTHON, "", [20.0, 20.0]),
        (PYTHON, "hosts.'m*'.call_limit = '5s'", [4.5, 4.5]),
        (CODEX, "hosts = { codex-mcp-client.call_limit = 100, '*'.call_limit = 50 }", [90.0, 90.0]),
        (CODEX, "defaults.promote_after = 20", [20.0, 285.0]),
        (CODEX, "tools.work.poll_wait = 7", [285.0, 7.0]),
        (CODEX, "defaults.mode = 'task'", [0.0, 285.0]),
    ] {
        assert_eq!(waits(info, &format!("{rules}{UPSTREAM}")).await, expected, "{info:?} {rules}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_held_call_is_stored_at_20_seconds_and_gets_its_plain_result() {
    let (rig, mut host, mut server) = Rig::ready_for(Era::New, CODEX, UPSTREAM).await;
    host.begin("work", "");
    let call = server.call().await;
    sleep(19 * SECOND).await;
    assert!(rig.store.stored().is_empty());
    sleep(2 * SECOND).await;
    assert!(rig.store.stored()[0].listed);
    sleep(4 * MINUTE).await;
    server.reply(&call, "done");
    assert_eq!(text(&host.peer.next().await), "done");
}

#[tokio::test(start_paused = true)]
async fn a_held_call_gets_its_result_while_the_store_is_down() {
    let (rig, mut host, mut server) = Rig::ready_for(Era::New, CODEX, UPSTREAM).await;
    host.begin("work", "");
    let call = server.call().await;
    sleep(MINUTE).await;
    rig.store.set_failure(Some(StoreError::unavailable("it is down")));
    server.reply(&call, "done");
    assert_eq!(text(&host.peer.next().await), "done");
}

#[tokio::test(start_paused = true)]
async fn wait_seconds_is_honoured_up_to_the_limit() {
    let (_rig, mut host, _server) = Rig::ready_for(Era::Old, CODEX, &format!("defaults.mode = 'task'{UPSTREAM}")).await;
    host.begin("work", "");
    let id = envelope(&host.peer.next().await)["task_id"].take();
    for (asked, waited) in [(0, 0), (50, 50), (1000, 285)] {
        let start = Instant::now();
        host.check(&id, asked).await;
        assert_eq!(start.elapsed().as_secs(), waited);
    }
}

#[tokio::test(start_paused = true)]
async fn progress_and_heartbeats_always_rise_and_keep_a_host_waiting() {
    let (_rig, mut host, mut server) = Rig::ready_for(Era::Old, OPENCODE, UPSTREAM).await;
    host.begin_with_token("work", json!({}));
    let call = server.call().await;
    for (after, value) in
        [(31, json!(0)), (1, json!(2)), (1, json!(2)), (16, json!(1)), (1, json!(4)), (1, json!(1e300))]
    {
        sleep(after * SECOND).await;
        let mut progress = FakeServer::progress_for(&call);
        progress["params"]["progress"] = value;
        progress["params"]["total"] = 4.into();
        server.peer.send(progress);
    }
    sleep(10 * MINUTE + SECOND).await;
    server.reply(&call, "done");

    let (progress, reply) = host.progress_and_reply().await;
    assert_eq!(text(&reply), "done");
    let values: Vec<_> = progress.iter().map(|params| params["progress"].as_f64().unwrap()).collect();
    assert_eq!(values.len(), 6 + 3 + 40, "the upstream's, and one for each 15 s of silence");
    assert!(values.is_sorted_by(|one, next| one < next), "{values:?}");
    assert_eq!(progress[3], json!({ "progressToken": "token", "progress": 2, "total": 4 }));
    assert!(progress.iter().all(|params| params["progressToken"] == "token"));
    sleep(MINUTE).await;
    assert_eq!(host.peer.drain().await, [] as [Value; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_check_gets_progress_too() {
    let (_rig, mut host, mut server) =
        Rig::ready_for(Era::Old, OPENCODE, &format!("defaults.mode = 'task'{UPSTREAM}")).await;
    host.begin("work", "");
    let id = envelope(&host.peer.next().await)["task_id"].take();
    let call = server.call().await;
    host.begin_with_token(CHECK_TOOL, json!({ "id": id }));
    sleep(SECOND).await;
    server.report_progress(&call);
    sleep(5 * MINUTE + SECOND).await;
    server.reply(&call, "done");
    let (progress, reply) = host.progress_and_reply().await;
    assert_eq!((&progress[0]["progress"], progress.len()), (&json!(1), 21));
    assert_eq!(envelope(&reply)["result"], "done");
}

#[tokio::test(start_paused = true)]
async fn progress_comes_once_even_if_its_task_shows_it_otherwise() {
    let (_rig, mut host, mut server) = Rig::ready_for(Era::Old, OPENCODE, UPSTREAM).await;
    host.begin_with_token("work", json!({}));
    let call = server.call().await;
    sleep(SECOND).await;
    let mut coloured = FakeServer::progress_for(&call);
    coloured["params"]["message"] = "\u{1b}[32mlinking".into();
    server.peer.send(coloured);
    sleep(SECOND).await;
    server.reply(&call, "done");
    let (progress, _) = host.progress_and_reply().await;
    assert_eq!(progress, [json!({ "progressToken": "token", "progress": 1, "message": "\u{1b}[32mlinking" })]);
}

#[tokio::test(start_paused = true)]
async fn unknown_hosts_and_native_tasks_get_no_heartbeat_and_their_handle_at_20_seconds() {
    for (info, extensions) in [(PYTHON, json!({})), (CLAUDE_CODE, json!({ "io.modelcontextprotocol/tasks": {} }))] {
        let (_rig, mut host, _server) = Rig::ready_for(Era::New, info, UPSTREAM).await;
        host.capabilities["extensions"] = extensions;
        let start = Instant::now();
        host.begin_with_token("work", json!({}));
        let (progress, reply) = host.progress_and_reply().await;
        assert_eq!((progress.len(), start.elapsed()), (0, 20 * SECOND));
        assert_eq!(reply["result"]["resultType"] == "task", info == CLAUDE_CODE);
    }
}

#[tokio::test(start_paused = true)]
async fn a_host_that_hides_a_native_status_is_told_of_an_approval_in_words() {
    for (info, is_native) in [(CLAUDE_CODE, false), (PYTHON, true)] {
        let (_rig, mut host, _server) =
            Rig::ready_for(Era::New, info, &format!("defaults.action = 'approve'{UPSTREAM}")).await;
        host.capabilities["extensions"] = json!({ "io.modelcontextprotocol/tasks": {} });
        host.begin("work", "");
        let reply = host.peer.next().await;
        assert_eq!(reply["result"]["resultType"] == "task", is_native);
        assert_has(&reply, "lro tasks approve");
        if !is_native {
            let start = Instant::now();
            assert_has(host.check_with(json!({ "id": envelope(&reply)["task_id"] })).await, "lro tasks approve");
            assert_eq!(start.elapsed(), 20 * SECOND, "a check must not hide it for half an hour");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_question_reaches_a_held_request_in_both_eras() {
    for era in [Era::Old, Era::New] {
        let (_rig, mut host, mut server) = Rig::ready_for(era, GEMINI, UPSTREAM).await;
        host.begin("work", "");
        let call = server.call().await;
        sleep(MINUTE).await;
        server.ask();
        let question = host.peer.next().await;
        let accept = json!({ "action": "accept" });
        if era == Era::Old {
            host.peer.send(json!({ "jsonrpc": "2.0", "id": question["id"], "result": accept }));
        } else {
            let key = question["result"]["inputRequests"].as_object().unwrap().keys().next().unwrap();
            let state = &question["result"]["requestState"];
            let params = json!({ "name": "work", "arguments": { "tag": "" }, "requestState": state, "inputResponses": { key: accept } });
            host.send("tools/call", params);
        }
        assert_eq!(server.peer.next().await["result"], accept);
        sleep(MINUTE).await;
        server.reply(&call, "done");
        assert_eq!(text(&host.peer.next().await), "done");
    }
}

#[tokio::test(start_paused = true)]
async fn an_unanswered_question_does_not_outlast_the_limit() {
    let (_rig, mut host, mut server) = Rig::ready_for(Era::Old, OPENCODE, UPSTREAM).await;
    let start = Instant::now();
    host.begin("work", "");
    server.call().await;
    server.ask();
    assert_eq!(host.peer.next().await["method"], "elicitation/create");
    assert_eq!(envelope(&host.peer.next().await)["waiting_for"], "input");
    assert_eq!(start.elapsed(), 54 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_held_call_outlives_its_host() {
    let (rig, mut host, mut server) = Rig::ready_for(Era::Old, GEMINI, UPSTREAM).await;
    host.begin("work", "");
    let call = server.call().await;
    sleep(MINUTE).await;
    drop(host);
    sleep(MINUTE).await;
    let short_id = rig.store.stored()[0].id.to_string()[..8].to_string();
    assert_has(&FakeHost::named(&rig.proxy, Era::Old, GEMINI).await.greeting["instructions"], &short_id);
    server.reply(&call, "done");
    sleep(SECOND).await;

    let mut host = FakeHost::named(&rig.proxy, Era::Old, GEMINI).await;
    assert_has(&host.greeting["instructions"], &format!("not collected: {short_id}."));
    assert_eq!(host.check(&json!(short_id), 0).await["result"], "done");
    sleep(SECOND).await;
    let instructions = FakeHost::named(&rig.proxy, Era::Old, GEMINI).await.greeting["instructions"].to_string();
    assert!(instructions.contains(CHECK_TOOL) && !instructions.contains("collected"), "{instructions}");
}

#[tokio::test(start_paused = true)]
async fn a_host_that_lists_once_gets_the_tools_of_a_slow_starter() {
    for (info, start_time, tools) in [(CODEX, 25, 4), (CODEX, 50, 4), (GEMINI, 25, 2)] {
        // With one upstream, the handshake would do the waiting.
        let config =
            ["u", "mute"].map(|name| format!("upstreams.{name} = {{ command = 'manual', protocol = '2025-11-25' }}\n"));
        let mut rig = Rig::new(&config.concat());
        let mut host = FakeHost::named(&rig.proxy, Era::Old, info).await;
        host.send("tools/list", json!({}));
        let mut server = rig.server().await;
        sleep(Duration::from_secs(start_time)).await;
        server.answer_routinely().await;
        server.answer_routinely().await;
        assert_eq!(host.peer.next().await["result"]["tools"].as_array().unwrap().len(), tools, "{info:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn on_http_only_a_known_caller_is_held_and_a_drain_hands_it_its_handle() {
    for (tokens, token, seconds) in [("server.tokens.ci = 'the-token'", Some("the-token"), 60), ("", None, 20)] {
        let rig = Rig::new(&format!("hosts.'*'.call_limit = '10m'\n{tokens}{UPSTREAM}"));
        let mut client = WebClient::new(&rig.proxy);
        client.token = token.map(String::from);
        let session = client.initialize().await.unwrap();
        let start = Instant::now();
        let server = client.server.clone();
        tokio::spawn(async move {
            sleep(MINUTE).await;
            drain(&server).await;
        });
        let response = client.request(Some(&session), "tools/call", json!({ "name": "work" })).await;
        assert_has(String::from_utf8_lossy(&response.collect().await.unwrap().to_bytes()), "Task started");
        assert_eq!(start.elapsed().as_secs(), seconds);
    }
}
