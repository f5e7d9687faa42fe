//! The commands that a person types.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use rustix::process::Signal;

use crate::support::*;

#[test]
fn the_root_config_shows_a_slow_call_being_promoted() {
    let ran =
        Sandbox::empty().run(&["call", "build", "seconds=3", "-c", concat!(env!("CARGO_MANIFEST_DIR"), "/lro.toml")]);
    assert_has(&ran.stderr, "promoted to task");
    assert_has(&ran.stderr, "compiling");
    assert_eq!(ran.json(), json!({ "success": true, "output": "Built in 3 s" }));
}

#[test]
fn the_demo_asks_its_question_in_both_eras() {
    let sandbox = Sandbox::with_config("upstreams.demo = { command = 'lro', args = ['demo'] }");
    for kind in [Kind::Polling, Kind::NewPolling] {
        assert_eq!(text(&sandbox.host(kind).call("ask", json!({}))), "Hello, stranger!");
    }
}

#[test]
fn call_reads_values_by_the_schema_and_exits_by_the_outcome() {
    let sandbox = Sandbox::new("");
    assert_eq!(sandbox.run(&["call", "work", "tag=12", "n=12", "x=[true]", "y=no json"]).ok(), "u:12");
    assert_eq!(
        sandbox.received("tools/call")[0]["params"]["arguments"],
        json!({ "tag": "12", "n": 12, "x": [true], "y": "no json" })
    );
    assert_eq!(sandbox.run(&["call", "work", r#"{"tag": "\u001b[2J\u009b"}"#]).ok(), "u:\x1b[2J\u{9b}");
    let id = sandbox
        .run(&[
            "call",
            "work",
            "--detach",
            r#"{"fail": "x", "result": "{\"content\":[{\"type\":\"text\",\"text\":\"cut \\ud83d\\u001b\"}]}"}"#,
        ])
        .ok();
    assert_has(sandbox.run(&["tasks", "wait", &id]).ok(), "cut \u{fffd}");
    assert_has(sandbox.run(&["tasks", "get", &id]).ok(), "\u{fffd}\\u001b");
    let failed = sandbox.run(&["call", "work", "fail=protocol", "--json"]);
    assert_eq!((failed.status, &failed.json()["code"]), (1, &json!(-32001)));
    assert_has(sandbox.run(&["call", "work", "fail=tool"]).failed(), "It failed");
    for usage in [&["call", "work", "tag"][..], &["call", "work", "{oops"], &["call"], &["tasks"], &["serv"]] {
        assert_eq!(sandbox.run(usage).status, 2, "{usage:?}");
    }
}

#[test]
fn call_masks_a_secret_in_progress() {
    let sandbox = Sandbox::with_config(&(upstream("u", "old") + "env.API_KEY = 'hidden1'"));
    assert_has(sandbox.run(&["call", "work", "progress=it is hidden1"]).stderr, "it is ***");
}

#[test]
fn ctrl_c_cancels_a_call_before_or_after_its_handle() {
    for mode in ["passthrough", "task"] {
        let sandbox = Sandbox::new(&format!("defaults.mode = '{mode}'"));
        let mut call = sandbox.serving(&["call", "work", "gate=never"]).spawn().unwrap();
        sandbox.await_calls(1);
        until("it has its handle", || mode != "task" || sandbox.log().contains("promoted"));
        signal(call.id(), Signal::INT);
        assert_eq!(call.wait().unwrap().code(), Some(1));
        assert_eq!(sandbox.received("notifications/cancelled").len(), 1);
        assert_eq!(sandbox.run(&["tasks", "list"]).ok().contains("⊘ cancelled"), mode == "task");
    }
}

#[test]
fn tasks_are_listed_read_awaited_and_cancelled_by_a_prefix() {
    let sandbox =
        Sandbox::new("defaults = { mode = 'passthrough', on_disconnect = 'cancel' }\nserver.tokens.a = '${NOT_SET}'");
    let detach = |arguments: &[&str]| sandbox.run(&[&["call", "work", "--detach"], arguments].concat()).ok();
    let raw = r#"{"content":[],"big":123456789012345678901234567890}"#;
    let ids =
        [&json!({ "result": raw }).to_string(), "fail=tool", "gate=never", r#"{"gate":"never","progress":"linking"}"#]
            .map(|argument| detach(&[argument]));
    sandbox.run(&["tasks", "wait", &ids[0][..8]]).ok();
    assert_eq!(sandbox.run(&["tasks", "get", &ids[0], "--raw"]).ok(), raw);
    assert_has(sandbox.run(&["tasks", "wait", &ids[1]]).failed(), "It failed");
    sandbox.run(&["tasks", "cancel", &ids[2]]).ok();
    assert_has(sandbox.run(&["tasks", "cancel", &ids[0]]).failed(), "is completed");
    assert_has(sandbox.run(&["tasks", "get", "zz"]).failed(), "no task has the id");

    until("the progress shows", || sandbox.task(&ids[3])["progress"].is_object());
    let table = ids.iter().fold(sandbox.run(&["tasks", "list"]).ok(), |table, id| table.replace(&id[..8], "<prefix>"));
    let without_times = |line: &str| {
        line.split(' ')
            .filter(|word| word.strip_suffix('s').is_none_or(|n| n.parse::<u8>().is_err()))
            .collect::<Vec<_>>()
            .join(" ")
    };
    snapshot(
        "tasks_list",
        &table
            .lines()
            .map(|line| without_times(line).split_whitespace().collect::<Vec<_>>().join(" "))
            .collect::<Vec<_>>()
            .join("\n"),
    );
    let store = sandbox.path("lro/tasks.db");
    let listed = Sandbox::empty().run(&["tasks", "list", "--json", "--store", store.to_str().unwrap()]).json();
    assert!(
        ["task_id", "status", "tool", "upstream", "caller", "created_at"].iter().all(|key| listed[3][key].is_string())
    );

    let mut watch = sandbox.command(&["tasks", "list", "--watch", "--json"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lists = BufReader::new(watch.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_has(lists.next().unwrap(), "running");
    sandbox.run(&["tasks", "cancel", &ids[3]]).ok();
    assert!(lists.any(|list| !list.contains("running")));
    watch.kill().and_then(|()| watch.wait()).unwrap();
}

#[test]
fn tools_are_recorded_and_checked_offline_without_secrets() {
    let config = |mode| {
        format!("defaults.ttl = '1h'\ntools.'w*'.mode = '{mode}'\ntools.other.action = 'deny'")
            + &upstream("u", "old")
            + "env.K = '${KEY}'"
    };
    let sandbox = Sandbox::with_config(&config("task"));
    assert_has(sandbox.run(&["tools"]).failed(), "`KEY` is not set");
    let saved = Ran::from(sandbox.command(&["tools", "--json", "--record", "upstreams.json"]).env("KEY", "k"));
    assert_eq!(saved.json()["rules"]["work"]["set_in"], json!({ "mode": "[tools.\"w*\"]", "ttl": "[defaults]" }));
    sandbox.write("tools.json", format!("\u{feff}{}", saved.stdout.replace('\n', "\r\n")));

    let check = || sandbox.run(&["tools", "--from", "upstreams.json", "--check", "tools.json"]);
    check().ok();
    snapshot("tools_table", &sandbox.run(&["tools", "--from", "upstreams.json"]).ok());
    sandbox.save(&config("auto"));
    let changed = check();
    assert_has(&changed.stdout, "+      \"mode\": \"auto\"");
    changed.failed();
    sandbox.save(&(config("task") + "\n[tools.wrok]\naction = 'deny'"));
    let idle = check().failed();
    assert_has(&idle, "matches no tool");
    assert_has(idle.lines().last().unwrap(), "should guard a tool");
    sandbox.save(&(config("task") + &upstream("v", "old")));
    assert_has(check().failed(), "no upstream `v`");
    assert_eq!(sandbox.starts("u").len(), 1);
}

#[test]
fn validate_needs_no_secrets_and_connect_checks_the_rules() {
    let sandbox = Sandbox::new("store.url = '${DATABASE}'\ntools.wrok.mode = 'task'");
    assert_has(sandbox.run(&["validate", "--strict"]).ok(), "is valid");
    assert_eq!(sandbox.starts("u").len(), 0);
    let connected = sandbox.run(&["validate", "--connect"]);
    assert_has(&connected.stderr, "did you mean `work`?");
    connected.ok();
    sandbox.run(&["validate", "--connect", "--strict"]).failed();
    sandbox.write("guard.toml", "tools.wrok.action = 'deny'".to_string() + &upstream("u", "old"));
    let report = sandbox.run(&["validate", "lro.toml", "guard.toml", "--connect", "--json"]);
    assert_eq!((report.status, &report.json()["files"][0]["valid"]), (1, &json!(true)));
    assert_eq!(report.json()["files"][1]["diagnostics"][0]["line"], 1);
    sandbox.write("rules.toml", "tools.work.action = 'deny'");
    let without_server = sandbox.run(&["validate", "--connect", "rules.toml"]).failed();
    assert!(without_server.contains("there is no upstream") && !without_server.contains("matches no tool"));
    assert_has(sandbox.run(&["serve"]).failed(), "`DATABASE` is not set");
    assert_has(sandbox.run(&["tasks", "list"]).failed(), "`DATABASE` is not set");
}

#[test]
fn init_writes_a_working_config_once() {
    let sandbox = Sandbox::empty();
    sandbox.run(&["init"]).ok();
    sandbox.run(&["validate", "--connect", "--strict"]).ok();
    sandbox.save("mine");
    assert_has(sandbox.run(&["init"]).failed(), "exists already");
    assert_eq!(sandbox.read("lro.toml"), "mine");
}

#[test]
fn logs_can_be_json_and_completions_know_the_verbs() {
    let sandbox = Sandbox::new("");
    let log = sandbox.run(&["call", "work", "stderr=from the upstream", "sleep=50", "--log-format", "json"]).stderr;
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["message"] == "from the upstream" && line["upstream"] == "u"), "{log}");
    assert_eq!(Ran::from(sandbox.command(&["call", "work", "stderr=x"]).env("LRO_LOG", "off")).stderr, "");
    assert_has(sandbox.run(&["completions", "bash"]).ok(), "approve");
}

#[test]
fn a_reader_that_leaves_changes_no_exit_status() {
    let sandbox = Sandbox::with_config("[broken");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(sandbox.serving(&["validate"]).stdout(writer).status().unwrap().code(), Some(1));
}

#[test]
fn on_a_terminal_a_question_is_checked_and_answered_or_cancelled() {
    let sandbox = Sandbox::with_config("upstreams.demo = { command = 'lro', args = ['demo'] }");
    for answer in [Some("\nAda\x1b[2J\n"), None] {
        let mut call = Terminal::run(sandbox.command(&["call", "ask"]));
        call.await_text("What is your name?");
        match answer {
            Some(typed) => call.type_text(typed),
            None => signal(call.process.id(), Signal::INT),
        }
        call.await_text(if answer.is_some() { r"Hello, Ada\u001b[2J!" } else { "cancelled" });
        assert_eq!(call.status() == Some(0), answer.is_some());
    }
}
